"""Reads the names of a dictionary from tables, Python collections and knowledge bases."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma.errors import InputError
from onoma.extraction.dictionary_builder import NameTable
from onoma.io.dataframes import is_dataframe
from onoma.io.formats import get_format
from onoma.io.streams import Location, describe_location, read_text
from onoma.io.table_input import read_table
from onoma.io.tables import Table
from onoma.kb.edits import ALL_ENTITIES, MergedEdits
from onoma.kb.knowledge_base import KnowledgeBase
from onoma.kb.records import has_header, parse_aliases
from onoma.kb.tables import read_kb_table
from onoma.text.hashing import find_first_occurrences

DICTIONARY_COLUMNS = ("id", "entity", "name", "aliases", "count")
_NAME_HEADERS = ("name", "names", "term", "terms", "keyword", "keywords")  # Accepted in a one-column table.


def read_names(source: Any, encoding: str | None = None) -> NameTable:
    """Read a table or its path, an iterable of names or (id, name) pairs, or a mapping from id to names."""
    if isinstance(source, str | os.PathLike):
        return _parse_table(_read_file(source, encoding))
    if isinstance(source, Table) or is_dataframe(source):
        return _parse_table(read_table(source))
    try:
        if isinstance(source, Mapping):
            source = [
                (entity, name)
                for entity, names in source.items()
                for name in ([names] if isinstance(names, str) else names)
            ]
        pairs = [(item, item) if isinstance(item, str) else item for item in source]
        rows = pa.table({"id": [entity for entity, _ in pairs], "name": [name for _, name in pairs]})
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f"The {type(source).__name__} cannot be read as a dictionary ({error}). Pass a table, a path, "
            "a list of names, a list of (id, name) pairs, or a dict from id to names."
        ) from error
    return _parse_table(Table.from_arrow(rows, "the dictionary"))


def read_kb_names(kb: KnowledgeBase) -> NameTable:
    """Return every name of `kb`, with its edits applied."""
    kb.root.verify()
    entities = read_kb_table(kb.root.tables_directory, "entities", ["id", "title"])
    names = read_kb_table(kb.root.tables_directory, "names")
    ids, titles = entities["id"], pc.coalesce(entities["title"], entities["id"])
    entity_titles = titles.take(names["entity"])
    name_texts = pc.coalesce(names["name"], entity_titles)
    is_title = pc.equal(name_texts, entity_titles)
    name_rows = {"id": ids.take(names["entity"]), "name": name_texts, "count": names["count"], "preferred": is_title}
    missing_titles = np.setdiff1d(np.arange(len(ids)), names["entity"].filter(is_title).to_numpy())
    title_rows = {
        "id": ids.take(missing_titles),
        "name": titles.take(missing_titles),
        "count": np.ones(len(missing_titles), np.int64),
        "preferred": np.ones(len(missing_titles), bool),
    }
    rows = pa.concat_tables([pa.table(name_rows), pa.table(title_rows)])
    if kb.has_edits:
        rows = _apply_edits(rows, MergedEdits.from_kb(kb))
    return _build_name_table(f"the knowledge base at {kb.path}", rows)


def _read_file(location: Location, encoding: str | None) -> Table:
    """Read a table, or a plain-text file with one name per line."""
    if get_format(location) == "text":
        text = read_text(location, encoding)
        if not has_header(text.lstrip().partition("\n")[0]):
            rows = pa.table({"name": pa.array(text.splitlines(), pa.string())})
            return Table.from_arrow(rows, describe_location(location))
    table = read_table(location, expected=DICTIONARY_COLUMNS, required=("name",), encoding=encoding)
    headers = table.rows.column_names
    if len(headers) == 1 and not table.has_columns("name") and Path(location).suffix != ".parquet":
        if headers[0].casefold() not in _NAME_HEADERS:
            raise InputError(
                f"{table.name}, line {table.header_line}: {headers[0]!r} may be a header or a name. "
                "Add the header 'name' as the first row, or save the names as a .txt file."
            )
        return table.rename_columns({"name": headers[0]})
    return table


def _parse_table(table: Table) -> NameTable:
    """Convert a user's table. The first name of each entity is its preferred name."""
    table.require_columns("name", may_rename=True)
    id_column = next(column for column in ("id", "entity", "name") if table.has_columns(column))
    names = table.get_texts("name")
    ids = table.get_required_texts(id_column, names.is_valid())
    rows = pa.table({"id": ids, "name": names, "count": table.get_counts("count")})
    if table.has_columns("aliases"):
        rows = pa.concat_tables([rows, parse_aliases(table, id_column).select(rows.column_names)])
    rows = rows.filter(pc.and_(rows["name"].is_valid(), rows["id"].is_valid()))
    entity = pc.dictionary_encode(rows["id"].combine_chunks()).indices.to_numpy()
    is_first = np.zeros(len(entity), bool)
    is_first[find_first_occurrences(entity)] = True
    return _build_name_table(table.name, rows.append_column("preferred", pa.array(is_first)))


def _build_name_table(source: str, rows: pa.Table) -> NameTable:
    return NameTable(
        source=source,
        id=rows["id"].combine_chunks(),
        name=rows["name"].combine_chunks(),
        usage_count=np.maximum(rows["count"].fill_null(1).to_numpy(), 1) - 1,
        is_preferred=rows["preferred"].to_numpy().astype(bool),
        is_learned=np.zeros(len(rows), bool),
    )


def _apply_edits(rows: pa.Table, edits: MergedEdits) -> pa.Table:
    """Return `rows` with the names that `edits` adds, and without the names and entities that it hides."""

    def is_in(values: pa.ChunkedArray, value_set: Iterable[str]) -> pa.ChunkedArray:
        return pc.is_in(values, pa.array(list(value_set), pa.string()))

    own_ids = {target: entity for entity, target in edits.same_as.items()}

    def replace_ids(table: pa.Table) -> pa.Table:
        indices = pc.index_in(table["id"], pa.array(list(own_ids), pa.string()))
        ids = pc.coalesce(pa.array(list(own_ids.values()), pa.string()).take(indices), table["id"])
        return table.set_column(table.schema.get_field_index("id"), "id", ids)

    rows = replace_ids(rows)
    hidden_pairs = [(own_ids.get(entity, entity), name.lower()) for entity, name in edits.hidden_names]
    lowercase_names = pc.utf8_lower(rows["name"])
    is_hidden = pc.or_(
        is_in(lowercase_names, (name for entity, name in hidden_pairs if entity == ALL_ENTITIES)),
        is_in(pc.binary_join_element_wise(rows["id"], lowercase_names, "\n"), map("\n".join, hidden_pairs)),
    )
    added_rows = [
        {"id": entity, "name": name, "count": count, "preferred": name == edits.entities.get(entity, {}).get("title")}
        for (entity, name), count in edits.names.items()
    ]
    rows = pa.concat_tables([pa.Table.from_pylist(added_rows, rows.schema), rows.filter(pc.invert(is_hidden))])
    hidden_ids = {own_ids.get(entity, entity) for entity in edits.hidden_entities}
    rows = replace_ids(rows)
    return rows.filter(pc.invert(is_in(rows["id"], hidden_ids)))
