"""The records that every source is parsed into: linked documents, and rows of facts about ids.

User tables of names, descriptions, page views and redirects are converted to facts here, because builds, edits and
dictionaries all read them. The other formats are in `sources/`.
"""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from onoma.documents import Document, normalize_column_name
from onoma.errors import InputError, format_list
from onoma.io.header import SAMPLE_ROWS
from onoma.io.tables import Table

FACT_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        **dict.fromkeys(("title", "name", "description", "url", "qid", "redirect", "same_as"), pa.string()),
        **dict.fromkeys(("count", "views"), pa.int64()),
        "optional": pa.bool_(),  # The row applies only if another row makes the id an entity.
        "id_is_name": pa.bool_(),  # The row is from a table without an id column.
    }
)
NO_ENTITY = ""  # The redirect target of an id that is not an entity, such as a disambiguation page.
# The columns that are recognised in a user table.
TABLE_COLUMNS = (
    "id",
    "entity",
    "name",
    "aliases",
    "count",
    "description",
    "url",
    "qid",
    "same_as",
    "views",
    "from",
    "to",
)
CHUNK_CHARACTERS = 8_000_000  # The target size of a chunk of text.
CHUNK_ROWS = 250_000  # The maximum size of a chunk of facts.

_ID_COLUMNS = ("id", "entity", "name")  # The first one that a table has holds its ids.
_SENTENCE = re.compile(
    r"^\s*(\S[^\n]{15,400}?(?:(?<!\b\w)(?<!\b[A-Z][a-z])[.!?](?=\s+[^\sa-z]|\s*$)|[。।]))", re.MULTILINE
)
_SENTENCE_SEARCH_LENGTH = 3000
_MAX_FIRST_LINE_LENGTH = 300
_MAX_QUOTED_LENGTH = 80  # Of a cell in an error message.


@dataclass(frozen=True)
class SourceRecords:
    """The content of a chunk. A document whose `title` field is an entity's id is the page of that entity."""

    documents: list[Document] = field(default_factory=list)
    facts: pa.Table = field(default_factory=FACT_SCHEMA.empty_table)


class Chunk(Protocol):
    """A part of a source that is cheap to split off and to send to a worker, which parses it."""

    def parse(self) -> SourceRecords: ...


@dataclass(frozen=True)
class FactChunk:
    """A chunk of facts that are already parsed."""

    facts: pa.Table

    def parse(self) -> SourceRecords:
        return SourceRecords(facts=self.facts)


def create_facts_from_rows(rows: Iterable[Mapping[str, Any]]) -> pa.Table:
    """Return `rows` as a table with FACT_SCHEMA. Missing keys become null."""
    return pa.Table.from_pylist(list(rows), FACT_SCHEMA)


def create_facts_from_columns(columns: Mapping[str, Any]) -> pa.Table:
    """Return `columns`, which include `id`, as a table with FACT_SCHEMA. Missing columns become null."""
    row_count = len(columns["id"])
    arrays = {column.name: columns.get(column.name, pa.nulls(row_count, column.type)) for column in FACT_SCHEMA}
    return pa.table(arrays).cast(FACT_SCHEMA)


def extract_first_sentence(text: str) -> str | None:
    """Return the first sentence of `text`, or its first line if it has no sentence. Blank text gives None."""
    match = _SENTENCE.search(text, 0, _SENTENCE_SEARCH_LENGTH)
    sentence = match[1] if match else text.strip().partition("\n")[0][:_MAX_FIRST_LINE_LENGTH]
    return " ".join(sentence.split()) or None


def has_header(text: str) -> bool:
    """Return whether `text`, the start of a file with an unknown extension, contains the header of a user table."""
    cells = re.split(r'[,;|\t\r\n"]+', "\n".join(text.splitlines()[:SAMPLE_ROWS]))
    return not {*_ID_COLUMNS, "from"}.isdisjoint(map(normalize_column_name, cells))


def parse_facts(table: Table) -> pa.Table:
    """Convert a user table of names, descriptions, page views or redirects to facts."""
    if table.has_columns("from", "to"):
        facts = create_facts_from_columns({"id": table.get_texts("from"), "redirect": table.get_texts("to")})
        return _drop_empty_rows(table, facts, "from", "to")
    id_column = next((column for column in _ID_COLUMNS if table.has_columns(column)), None)
    if id_column is None:
        raise InputError(
            f"{table.name} is not a recognised source. Its columns are: {format_list(table.rows.column_names)}. "
            "A table requires 'name' or 'id', or 'from' and 'to' for redirects; documents require 'text' and 'links'."
        )
    texts = {column: table.get_texts(column) for column in ("name", "description", "url", "qid", "same_as")}
    counts = {column: table.get_counts(column) for column in ("count", "views")}
    facts = create_facts_from_columns({"id": table.get_texts(id_column), **texts, **counts})
    facts = _drop_empty_rows(table, facts, id_column)
    if id_column == "name":
        facts = facts.set_column(FACT_SCHEMA.get_field_index("id_is_name"), "id_is_name", pa.repeat(True, len(facts)))
    return pa.concat_tables([facts, parse_aliases(table, id_column)]) if table.has_columns("aliases") else facts


def parse_aliases(table: Table, id_column: str) -> pa.Table:
    """Convert the `aliases` column to facts.

    A cell holds a JSON list of names, a JSON object of counts by name, or names separated by |, ; or line breaks.
    """
    facts = []
    ids, cells = table.get_texts(id_column).to_pylist(), table.get_texts("aliases").to_pylist()
    for row, (entity, cell) in enumerate(zip(ids, cells, strict=True)):
        if cell is None:
            continue
        try:
            aliases = json.loads(cell) if cell[0] in "[{" else re.split(r"[|;\n]", cell)
            counts = aliases if isinstance(aliases, dict) else dict.fromkeys(aliases, 1)
            for name, count in counts.items():
                if name.strip():
                    facts.append({"id": entity, "name": name.strip(), "count": int(count)})
        except (ValueError, TypeError, AttributeError):
            message = f"aliases is {cell[:_MAX_QUOTED_LENGTH]!r}. Use names separated by |, or JSON."
            raise table.make_row_error(row, message) from None
    return create_facts_from_rows(facts)


def _drop_empty_rows(table: Table, facts: pa.Table, *required_columns: str) -> pa.Table:
    """Return the rows of `facts` that have a value. Raise InputError if one lacks a required cell in `table`."""
    has_value = pc.coalesce(*(column.cast(pa.string()) for column in facts.columns)).is_valid()
    for column in required_columns:
        table.get_required_texts(column, has_value)
    return facts.filter(has_value)
