"""User edits: their SQLite storage, and their combined effect across the layers of a knowledge base.

Edits are stored beside the tables, not in them, so that they persist across rebuilds.
"""

import json
import secrets
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onoma.errors import StoreError
from onoma.kb.layer import StoredLayer

Row = dict[str, Any]

ALL_ENTITIES = ""  # The id under which a name is hidden for every entity.
_EDITS_FILE = "edits.sqlite"
_DETAIL_COLUMNS = ("title", "description", "url", "qid")
_LOCK_TIMEOUT_SECONDS = 120
_REVISION_BYTES = 8

_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS revision (value TEXT NOT NULL)",
    """CREATE TABLE IF NOT EXISTS entities (
        id TEXT PRIMARY KEY, title TEXT, description TEXT, url TEXT, qid TEXT, hidden INTEGER NOT NULL DEFAULT 0)""",
    """CREATE TABLE IF NOT EXISTS names (
        id TEXT, name TEXT, count INTEGER NOT NULL DEFAULT 1, hidden INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (id, name))""",
    "CREATE TABLE IF NOT EXISTS own_ids (id TEXT PRIMARY KEY, same_as TEXT)",
)
_UPSERT_ENTITY = f"""
    INSERT INTO entities (id, title, description, url, qid, hidden) VALUES (:id, :title, :description, :url, :qid, 0)
    ON CONFLICT DO UPDATE SET hidden = 0,
    {", ".join(f"{column} = coalesce(excluded.{column}, {column})" for column in _DETAIL_COLUMNS)}"""
# An update keeps the rowid, because the first name of an added entity is its title.
_UPSERT_NAME = """
    INSERT INTO names (id, name, count, hidden) VALUES (:id, :name, max(coalesce(:count, 1), 1), 0)
    ON CONFLICT DO UPDATE SET count = excluded.count"""
_UPSERT_OWN_ID = (
    "INSERT INTO own_ids VALUES (?, ?) ON CONFLICT DO UPDATE SET same_as = coalesce(excluded.same_as, same_as)"
)
_DELETE_NAME = "DELETE FROM names WHERE id = :id AND name = :name"
_HIDE_ENTITY = "INSERT INTO entities (id, hidden) VALUES (?, 1) ON CONFLICT DO UPDATE SET hidden = 1"
_HIDE_NAME = "REPLACE INTO names (id, name, hidden) VALUES (?, ?, 1)"


@dataclass(frozen=True)
class EditStore:
    """The SQLite database of edits in the knowledge base at `directory`. The first write creates it."""

    directory: Path

    def read_revision(self) -> str | None:
        """Return a token that changes with every edit, or None if there are no edits."""
        (rows,) = self._read_tables("revision")
        return rows[0]["value"] if rows else None

    def read_edits(self, ids: Collection[str] | None = None) -> tuple[list[Row], list[Row], list[Row]]:
        """Return the edited entities, the edited names in the order in which they apply, and the own ids.

        With `ids`, only the rows that affect those are returned.
        """
        selected_ids = None if ids is None else [ALL_ENTITIES, *ids]
        entities, names, own_ids = self._read_tables("entities", "names", "own_ids", ids=selected_ids)
        return entities, names, own_ids

    def add_facts(self, facts: Iterable[Mapping[str, Any]], own_ids: Mapping[str, str | None]) -> None:
        """Insert or update, and unhide, the entity and name of each row. Null details keep their current values.

        The keys of `own_ids` are never looked up in the root. A value is the root's entity that the id stands for.
        """
        facts = list(facts)
        names = [fact for fact in facts if fact["name"] is not None]
        with self._open_transaction() as connection:
            connection.executemany(_UPSERT_ENTITY, facts)
            connection.executemany(_UPSERT_OWN_ID, own_ids.items())
            # A restored name is inserted again, so that it follows the row that hides it.
            hidden_rows = connection.execute("SELECT id, name FROM names WHERE hidden")
            hidden_pairs = {(entity, name.casefold()) for entity, name in hidden_rows}
            restored_names = [
                fact
                for fact in names
                if any((entity, fact["name"].casefold()) in hidden_pairs for entity in (fact["id"], ALL_ENTITIES))
            ]
            connection.executemany(_DELETE_NAME, restored_names)
            connection.executemany(_UPSERT_NAME, names)

    def hide_entries(self, entities: Iterable[str], names: Iterable[tuple[str, str]]) -> None:
        """Hide `entities`, which are ids, and `names`, which are (id, name) pairs."""
        with self._open_transaction() as connection:
            connection.executemany(_HIDE_ENTITY, zip(entities))
            connection.executemany(_HIDE_NAME, names)

    @contextmanager
    def _connect(self, mode: str) -> Iterator[sqlite3.Connection]:
        """Open the database in the SQLite URI `mode`, and convert its errors to StoreError."""
        path = self.directory / _EDITS_FILE
        uri = f"{path.as_uri()}?mode={mode}"
        try:
            connection = sqlite3.connect(uri, timeout=_LOCK_TIMEOUT_SECONDS, uri=True, isolation_level=None)
            with closing(connection):
                connection.row_factory = sqlite3.Row
                yield connection
        except sqlite3.Error as error:
            raise StoreError(
                f"The edits in {path} cannot be accessed: {error}. "
                "Check the disk and the file permissions, or restore the file."
            ) from error

    @contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection]:
        """Open a write transaction with a new revision. It blocks other writers, and rolls back after a crash."""
        with self._connect("rwc") as connection:
            connection.execute("BEGIN IMMEDIATE")
            for statement in (*_SCHEMA, "DELETE FROM revision"):
                connection.execute(statement)
            connection.execute("INSERT INTO revision VALUES (?)", [secrets.token_hex(_REVISION_BYTES)])
            yield connection
            connection.execute("COMMIT")

    def _read_tables(self, *table_names: str, ids: list[str] | None = None) -> list[list[Row]]:
        """Return the rows of each table, or those for `ids`, from one snapshot. A missing table is empty."""
        if (self.directory / _EDITS_FILE).exists():
            # Write access lets SQLite roll back the journal of a crashed writer.
            with self._connect("rw") as connection:
                connection.execute("BEGIN")
                stored_tables = {row["name"] for row in connection.execute("SELECT name FROM sqlite_master")}
                if stored_tables:
                    # Any other missing table is corruption, and raises an error.
                    missing_tables = {"own_ids"} - stored_tables
                    return [
                        [] if name in missing_tables else _select_rows(connection, name, ids) for name in table_names
                    ]
        return [[] for _ in table_names]


def _select_rows(connection: sqlite3.Connection, table_name: str, ids: list[str] | None) -> list[Row]:
    """Return the rows of a table, or only those for `ids`, in insertion order."""
    condition, parameters = "", []
    if ids is not None:
        condition, parameters = "WHERE id IN (SELECT value FROM json_each(?))", [json.dumps(ids)]
    cursor = connection.execute(f"SELECT * FROM {table_name} {condition} ORDER BY rowid", parameters)
    columns = [column[0] for column in cursor.description]
    return [dict(zip(columns, row, strict=False)) for row in cursor]


@dataclass
class MergedEdits:
    """All modifications of a root's tables by the layers above it and by edits. Later ones override earlier ones.

    Attributes:
        entities: The non-null details of each added or modified entity, by id.
        names: The count of each added name, by (id, name).
        hidden_entities: The ids of the hidden entities.
        hidden_names: The hidden (id, name) pairs. An entry in `names` takes precedence.
        own_ids: The ids of added entities that never resolve to an id or redirect of the root.
        same_as: The id of the root's entity that an own id stands for, by own id.
    """

    entities: dict[str, Row] = field(default_factory=dict)
    names: Counter[tuple[str, str]] = field(default_factory=Counter)
    hidden_entities: set[str] = field(default_factory=set)
    hidden_names: set[tuple[str, str]] = field(default_factory=set)
    own_ids: set[str] = field(default_factory=set)
    same_as: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_kb(cls, kb: StoredLayer, ids: Collection[str] | None = None) -> "MergedEdits":
        """Merge the layers of `kb` from the bottom up, for all entities or only for `ids`."""
        merged = cls.from_kb(kb.base, ids) if kb.base else cls()
        if kb.base and kb.manifest["files"]:
            merged._merge_tables(kb, ids)
        merged._merge_edits(EditStore(kb.path), ids)
        return merged

    def contains_fact(self, fact: Mapping[str, Any]) -> bool:
        """Return whether the edits already have the name, count and details of `fact`, for a visible entity."""
        details = self.entities.get(fact["id"])
        return (
            details is not None
            and fact["id"] not in self.hidden_entities
            and all(fact[column] in (None, details.get(column)) for column in _DETAIL_COLUMNS)
            and (fact["name"] is None or self.names[fact["id"], fact["name"]] == max(fact["count"] or 1, 1))
        )

    def _update_entity(self, row: Row) -> None:
        details = {column: row[column] for column in (*_DETAIL_COLUMNS, "vector") if row.get(column) is not None}
        self.entities.setdefault(row["id"], {}).update(details)
        self.hidden_entities.discard(row["id"])

    def _merge_tables(self, layer: StoredLayer, ids: Collection[str] | None) -> None:
        # Opening a built index must not import PyArrow.
        import pyarrow as pa
        import pyarrow.compute as pc

        from onoma.kb import tables

        directory = layer.tables_directory
        layer.verify()
        tables.validate_entity_references(directory)
        entities = tables.read_kb_table(directory, "entities", ["id", *_DETAIL_COLUMNS, "vector"])
        source_ids = stored_ids = entities["id"]
        titles = entity_titles = pc.coalesce(entities["title"], source_ids)
        is_own = pa.repeat(False, len(entities))
        if tables.get_table_path(directory, "own_ids").name in layer.manifest["files"]:
            own_ids = tables.read_kb_table(directory, "own_ids")
            equivalences = own_ids.filter(own_ids["same_as"].is_valid()).to_pydict()
            self.same_as.update(zip(equivalences["id"], equivalences["same_as"], strict=True))
            own_rows = pc.index_in(source_ids, own_ids["source"])
            is_own = own_rows.is_valid()
            stored_ids = pc.coalesce(own_ids["id"].take(own_rows), source_ids)
            is_new = pc.and_(is_own, own_ids["same_as"].take(own_rows).is_null())
            entity_titles = pc.if_else(is_new, titles, None)  # An entity of the base keeps its title.
        entities = entities.drop_columns(["id", "title"]).append_column("id", stored_ids)
        entities = entities.append_column("title", entity_titles).append_column("is_own", is_own)
        names = tables.read_kb_table(directory, "names")
        name_texts = pc.coalesce(names["name"], titles.take(names["entity"]))
        names = pa.table({"id": stored_ids.take(names["entity"]), "name": name_texts, "count": names["count"]})
        if ids is not None:
            selected_ids = pa.array(list(ids), pa.string())
            entities, names = (rows.filter(pc.is_in(rows["id"], selected_ids)) for rows in (entities, names))
        for row in entities.to_pylist():
            self._update_entity(row)
            if row["is_own"]:
                self.own_ids.add(row["id"])
        for row in names.to_pylist():
            self.names[row["id"], row["name"]] += row["count"]

    def _merge_edits(self, store: EditStore, ids: Collection[str] | None) -> None:
        entities, names, own_ids = store.read_edits(ids)
        self.own_ids.update(row["id"] for row in own_ids)
        self.same_as.update((row["id"], row["same_as"]) for row in own_ids if row["same_as"] is not None)
        for row in entities:
            self._update_entity(row)
            if row["hidden"]:
                self.hidden_entities.add(row["id"])
        for row in names:
            pair = row["id"], row["name"]
            if row["hidden"]:
                self.hidden_names.add(pair)
                for added_pair in [key for key in self.names if _is_hidden_by(key, pair)]:
                    del self.names[added_pair]
            else:
                self.names[pair] = row["count"]


def count_edit_bytes(kb: StoredLayer) -> int:
    """Return the stored size of the edits, and of the layers' entities and names, from which a patch is built."""
    path = kb.path / _EDITS_FILE
    size = path.stat().st_size if path.exists() else 0
    if not kb.base:
        return size
    files = kb.manifest["files"]
    table_size = sum(files[name]["bytes"] for name in ("entities.parquet", "names.parquet") if name in files)
    return size + table_size + count_edit_bytes(kb.base)


def _is_hidden_by(pair: tuple[str, str], hidden_pair: tuple[str, str]) -> bool:
    """Return whether hiding `hidden_pair` also hides `pair`. Both are (id, name) pairs."""
    (entity, name), (hidden_entity, hidden_name) = pair, hidden_pair
    return hidden_entity in (ALL_ENTITIES, entity) and hidden_name.casefold() == name.casefold()
