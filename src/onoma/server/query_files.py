"""Reads and writes the files that `ask` produces. A label changes its own cell or link and nothing else."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from onoma.documents import UNANSWERED, normalize_column_name
from onoma.errors import InputError
from onoma.io.atomic import write_json
from onoma.io.document_input import Shard
from onoma.io.streams import JSON_EXTENSIONS, encode_json_line, get_extension, open_bytes, parse_json, read_json_records
from onoma.io.table_input import read_table
from onoma.io.table_output import write_table
from onoma.io.tables import Table
from onoma.kb.knowledge_base import KnowledgeBase

_CONTEXT_CHARACTERS = 400
_PROMPTS = {
    "match": "Are these the same thing?",
    "category": "Which category is this?",
    "activity": "What does this store do?",
}


class QueryFile(Protocol):
    """A file of queries. `describe` returns the JSON from which the page renders one of them."""

    labels: list[Any]  # UNANSWERED for a query without a label

    def describe(self, index: int) -> dict[str, Any]: ...

    def write(self, labels: Sequence[Any], path: Path) -> None: ...


def _make_choice(value: Any, title: str, detail: str = "", key: str | None = None) -> dict[str, Any]:
    return {"value": value, "title": title, "detail": detail, "key": key}


def _align_pair_columns(cells: dict[str, str]) -> list[list[str]]:
    """Return (column, left cell, right cell) rows. Columns without a namesake are paired in order."""
    left, right = (
        {name[len(side) :]: cell for name, cell in cells.items() if normalize_column_name(name).startswith(side)}
        for side in ("left_", "right_")
    )
    pairs = [(name, name) for name in left if name in right]
    pairs += zip_longest([name for name in left if name not in right], [name for name in right if name not in left])
    return [
        [" / ".join(dict.fromkeys(filter(None, pair))), left.get(pair[0], ""), right.get(pair[1], "")] for pair in pairs
    ]


class MentionQueries:
    """Documents, each of whose links is a query."""

    def __init__(self, records: list[tuple[int, Any]], name: str, kb: KnowledgeBase | None) -> None:
        documents = Shard(name, records).parse_documents()
        self._records, self._kb = [record for _, record in records], kb
        self._queries = [(document, link) for document in documents for link in document.links]
        self._link_records = [link for record in self._records for link in record.get("links") or ()]
        self.labels = [link.entity for _, link in self._queries]

    def describe(self, index: int) -> dict[str, Any]:
        (document, link), alternatives = self._queries[index], self._link_records[index].get("alternatives")
        scores = {
            str(alternative["entity"]): alternative.get("score")
            for alternative in (alternatives if isinstance(alternatives, list) else ())
            if isinstance(alternative, dict) and "entity" in alternative
        }
        entities, choices = self._kb.lookup.get_entities(scores) if self._kb else {}, []
        for entity, score in scores.items():
            title, description = (
                (entities[entity].title, entities[entity].description) if entity in entities else (None, None)
            )
            details = [f"{score:.2f}" if isinstance(score, float) else None, description]
            choices.append(_make_choice(entity, title or entity, "  ".join(filter(None, details))))
        before = document.text[max(link.start - _CONTEXT_CHARACTERS, 0) : link.start]
        return {
            "prompt": "What does this mean here?",
            "passage": [before, link.mention, document.text[link.end : link.end + _CONTEXT_CHARACTERS]],
            "group": link.mention.casefold(),
            "choices": [*choices, _make_choice(None, "None of these", key="n")],
            "placeholder": "another id",
        }

    def write(self, labels: Sequence[Any], path: Path) -> None:
        for link, label in zip(self._link_records, labels, strict=True):
            link["entity"] = label
            if label is UNANSWERED:
                del link["entity"]
        write_json(map(encode_json_line, self._records), path)


class RowQueries:
    """A table, each of whose rows is a query about a pair, a product or a store."""

    def __init__(self, table: Table) -> None:
        self._label_column_name = next((column for column in _PROMPTS if table.has_columns(column)), "")
        if not self._label_column_name:
            raise InputError(
                f"{table.name} has no column match, category or activity. Create a file to label with --ask."
            )
        self.has_title = table.header_line > 1
        self._table, self._label_column = table, table.find_column(self._label_column_name)
        self.labels = [
            UNANSWERED if cell is None else cell for cell in table.get_texts(self._label_column_name).to_pylist()
        ]

    def describe(self, index: int) -> dict[str, Any]:
        (row,) = self._table.rows.slice(index, 1).to_pylist()
        cells = {name: "" if cell is None else str(cell) for name, cell in row.items() if name != self._label_column}
        common = {"prompt": _PROMPTS[self._label_column_name], "group": ""}
        if self._label_column_name == "match":
            return common | {
                "rows": _align_pair_columns(cells),
                "choices": [_make_choice("yes", "The same", key="y"), _make_choice("no", "Different", key="n")],
            }
        suggestion = cells.pop(self._table.find_column("suggestion"), "")
        return common | {
            "rows": [[name, cell] for name, cell in cells.items() if normalize_column_name(name) != "score"],
            "choices": [_make_choice(suggestion, suggestion, "suggested")] if suggestion not in ("", "unknown") else [],
            "placeholder": "another category"
            if self._label_column_name == "category"
            else "activities, separated by |",
        }

    def write(self, labels: Sequence[Any], path: Path) -> None:
        cells = pa.array([None if label in (UNANSWERED, None) else str(label) for label in labels], pa.string())
        rows = self._table.rows
        write_table(rows.set_column(rows.column_names.index(self._label_column), self._label_column, cells), path)


def read_queries(path: Path, encoding: str | None, kb: KnowledgeBase | None) -> QueryFile:
    if get_extension(path) in JSON_EXTENSIONS:
        with open_bytes(path) as stream:
            lines = read_json_records(stream, str(path), encoding)
            records = [(number, parse_json(line, str(path), number)) for number, line in lines]
        if any(isinstance(record, dict) and "links" in record for _, record in records):
            return MentionQueries(records, str(path), kb)
    return RowQueries(
        read_table(path, expected=(*_PROMPTS, "left_id", "right_id", "store", "product"), encoding=encoding)
    )
