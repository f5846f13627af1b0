"""Writes the queries of `ask` to a file without losing the labels that the file already holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from onoma.active_learning import QueryDocuments, build_query_documents
from onoma.documents import UNANSWERED, Document
from onoma.errors import InputError, OutputError
from onoma.io.atomic import write_json
from onoma.io.document_input import Shard
from onoma.io.document_output import is_json_output
from onoma.io.streams import encode_json_line, open_bytes, parse_json, read_json_records
from onoma.progress import log_message

if TYPE_CHECKING:
    import pyarrow as pa

    from onoma.io.tables import Table

_LABEL_COLUMNS = ("match", "category", "activity")


@dataclass(frozen=True)
class DocumentQueryOutput:
    """A JSON file for `count` new queries about mentions, and the `records` in it that must be kept."""

    path: str
    count: int
    records: Sequence[Any] = ()
    documents: Sequence[Document] = ()

    @classmethod
    def open(cls, path: str, count: int) -> "DocumentQueryOutput":
        """Read the labels in `path`, if there are any. Raise an error if writing queries there would lose data."""
        if not is_json_output(path, for_documents=True):
            raise InputError("`ask` produces documents. Write them to a .jsonl file.")
        if not _has_content(path):
            return cls(path, count)
        try:
            with open_bytes(path) as stream:
                records = [(number, parse_json(line, path, number)) for number, line in read_json_records(stream, path)]
            documents = Shard(path, records).parse_documents()
        except InputError as error:
            raise _make_unreadable_error(error) from None
        links = [link for document in documents for link in document.links]
        if all(link.entity is UNANSWERED for link in links):
            return cls(path, count)
        objects = [record for _, record in records if isinstance(record, dict)]
        has_scores = all("score" in link for record in objects for link in record.get("links") or ())
        if has_scores and not any("scored" in record for record in objects):
            raise _make_results_error(path)
        return cls(path, count, [record for _, record in records], documents)

    @property
    def request_count(self) -> int:
        """The number of queries to select, so that `count` remain after dropping those that the file has."""
        return _add_existing(self.count, sum(len(document.links) for document in self.documents))

    def write(self, queries: QueryDocuments) -> None:
        """Write the kept records, followed by the `count` best of `queries` that are not among them."""
        known_spans = {(document.text, *link[:2]) for document in self.documents for link in document.links}
        new_queries = [
            (index, link)
            for index, link in queries.ranking
            if (queries.sources[index].text, *link[:2]) not in known_spans
        ][: self.count]
        records = [document.to_json() for document in build_query_documents(queries.sources, new_queries)]
        write_json(map(encode_json_line, [*self.records, *records]), self.path)
        if self.records:
            _log_appended(self.path, len(new_queries))


@dataclass(frozen=True)
class TableQueryOutput:
    """A file for `count` new queries about rows, and the `existing` table in it that must be kept."""

    path: str
    count: int
    existing: "Table | None" = None

    @classmethod
    def open(cls, path: str, count: int, label_column: str) -> "TableQueryOutput":
        """Read the labels in `path`, if there are any. Raise an error if writing queries there would lose data."""
        from onoma.io.table_input import read_table

        if not _has_content(path):
            return cls(path, count)
        try:
            table = read_table(path, expected=_LABEL_COLUMNS)
        except InputError as error:
            raise _make_unreadable_error(error) from None
        filled = [name for name in (*_LABEL_COLUMNS, "links") if table.get_texts(name).null_count < len(table)]
        if not filled:
            return cls(path, count)
        is_result = label_column != "match" and table.has_columns("score") and not table.has_columns("suggestion")
        if is_result or label_column not in filled:
            raise _make_results_error(path)
        if table.header_line > 1 or table.name != path or table.parts:
            raise OutputError(
                f"Adding queries to {path} would lose its title or other sheets. Choose another `output`."
            )
        return cls(path, count, table)

    @property
    def request_count(self) -> int:
        """The number of queries to select, so that `count` remain after dropping those that the file has."""
        return _add_existing(self.count, len(self.existing or ()))

    def write(self, queries: "pa.Table") -> None:
        """Write the kept rows, followed by the first `count` of `queries` that are not among them."""
        from onoma.io.table_output import write_table
        from onoma.io.tables import Table, concatenate_tables

        if self.existing is None:
            write_table(queries, self.path)
            return
        # The columns before the label identify a query.
        label_index = next(index for index, name in enumerate(queries.column_names) if name in _LABEL_COLUMNS)

        def list_keys(table: Table) -> list[tuple[str | None, ...]]:
            columns = (table.get_labels(name).to_pylist() for name in queries.column_names[:label_index])
            return list(zip(*columns, strict=True))

        known_keys, query_keys = set(list_keys(self.existing)), list_keys(Table.from_arrow(queries, "the queries"))
        new_rows = queries.filter(np.array([key not in known_keys for key in query_keys], bool))[: self.count]
        write_table(concatenate_tables([self.existing, Table.from_arrow(new_rows, "the queries")]).rows, self.path)
        _log_appended(self.path, len(new_rows))


def _has_content(path: str) -> bool:
    return path != "-" and Path(path).is_file() and Path(path).stat().st_size > 0


def _add_existing(count: int, existing_count: int) -> int:
    return count + existing_count if count > 0 else count  # An invalid count is passed on, for the task to reject.


def _make_unreadable_error(error: InputError) -> OutputError:
    return OutputError(f"The existing output may hold labels, so it is not overwritten, but it cannot be read. {error}")


def _make_results_error(path: str) -> OutputError:
    return OutputError(f"{path} holds results or another task's labels. Delete it, or choose another `output`.")


def _log_appended(path: str, count: int) -> None:
    log_message(f"Kept the labels in {path}, and appended {count:,} new item(s).")
