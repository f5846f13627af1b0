"""Determines whether the ids of a user's table refer to existing entities, or only coincide with their ids.

The decision is made once per table and stored, so it does not depend on later versions of the base.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from onoma.errors import InputError, format_list
from onoma.kb.edits import MergedEdits
from onoma.kb.index_cache import open_root_index
from onoma.kb.layer import StoredLayer
from onoma.kb.lookup import find_name_priors, find_stored_rows
from onoma.progress import log_message

AUTO, OWN, EXISTING = ID_SCHEMES = ("auto", "own", "existing")
LOCAL_PREFIX = "local:"  # Distinguishes an own id from an equal id of the base.
_FIRST_ROW_NUMBERS = frozenset("01")
_MAX_LISTED_IDS = 3


@dataclass(frozen=True)
class TableIds:
    """The ids of one table or corpus.

    Attributes:
        source_name: The name of the table in messages.
        names: The names in the table, by id.
        ids_are_names: Whether the ids are derived from names, as in a table without an id column.
        same_as: The id of the base that each id stands for, if the table gives one.
    """

    source_name: str
    names: dict[str, list[str]]
    ids_are_names: bool
    same_as: dict[str, str]

    @classmethod
    def from_facts(cls, source_name: str, facts: Iterable[Mapping[str, Any]]) -> "TableIds":
        """Group rows with the keys `id`, `name`, `same_as` and `id_is_name` by id."""
        names: dict[str, list[str]] = {}
        same_as: dict[str, str] = {}
        ids_are_names = False
        for fact in facts:
            entity_names = names.setdefault(fact["id"], [])
            if fact["name"] is not None:
                entity_names.append(fact["name"])
            ids_are_names |= bool(fact["id_is_name"])
            if fact["same_as"] is not None:
                same_as[fact["id"]] = fact["same_as"]
        return cls(source_name, names, ids_are_names, same_as)


class IdResolver:
    """Resolves `ids` for an edit of `kb` or, if `is_base` is set, for a new layer on it.

    It reads only the edits of those ids and builds no patch, so its cost does not grow with the size of a layer.

    Attributes:
        edits: The merged edits of `ids` and of their prefixed forms.
    """

    def __init__(self, kb: StoredLayer, ids: Collection[str], *, is_base: bool = False) -> None:
        base = kb if is_base else kb.base
        layer_count, layer = 1, base
        while layer:
            layer_count, layer = layer_count + 1, layer.base
        # Each layer can add one prefix to an id.
        candidates = {LOCAL_PREFIX * count + entity for entity in ids for count in range(layer_count + 1)}
        self.edits = MergedEdits.from_kb(kb, candidates)
        self._kb = kb
        self._root = kb.root
        self._is_layer = base is not None
        self._index = open_root_index(kb)
        self._rows = find_stored_rows(kb.root, self._index, candidates - self.edits.own_ids)
        stored_ids = self._index.entities.ids.take(list(self._rows.values())) if self._rows else []
        self._redirects = {entity for entity, target in zip(self._rows, stored_ids, strict=True) if entity != target}
        self._base_ids = set(self._rows)
        if base:
            self._base_ids.update((self.edits if is_base else MergedEdits.from_kb(base, candidates)).entities)
        self._added_names: dict[str, set[str]] = {}
        for entity, name in self.edits.names:
            self._added_names.setdefault(entity, set()).add(name.casefold())

    def has_entity(self, entity: str) -> bool:
        """Return whether `entity` is an id or a redirect in any layer."""
        return entity in self._rows or entity in self.edits.entities

    def assign_own_ids(self, table: TableIds, id_scheme: str) -> dict[str, str]:
        """Return the id to store for each id of `table` that must not resolve to an entity of the base.

        Raises:
            InputError: `id_scheme` is AUTO and cannot be inferred, or row numbers would merge different entities.
        """
        shared_ids = [
            entity
            for entity in table.names
            if self._is_base_id(entity, table) and not self._is_same_entity(entity, table)
        ]
        own_ids = {entity: entity for entity in table.names if not self.has_entity(entity)}
        if id_scheme == EXISTING:
            return own_ids
        distinct_ids = {}
        if shared_ids and (id_scheme == OWN or self._has_own_scheme(table, shared_ids)):
            distinct_ids = {entity: self._make_distinct_id(entity, table) for entity in shared_ids}
        own_ids |= distinct_ids
        if are_row_numbers(table.names):
            name_matches = {}
            for entity, names in table.names.items():
                stored_id = own_ids.get(entity, entity)
                if names and (stored_id in self._added_names or (entity not in own_ids and entity in self._rows)):
                    name_matches[entity] = self._has_name(stored_id, names)
            check_row_numbers(table, name_matches, "the knowledge base")
        if distinct_ids:
            _log_shared_ids(table, distinct_ids)
        return own_ids

    def resolve_same_as(self, table: TableIds, own_ids: Mapping[str, str]) -> dict[str, str]:
        """Return the root's id that each stored id of `table` stands for. `own_ids` is from `assign_own_ids`.

        Raises:
            InputError: A target is unknown or is the target of another id, or an id already denotes a base entity.
        """
        if not table.same_as or not self._is_layer:
            return {}
        current = MergedEdits.from_kb(self._kb).same_as
        rows = find_stored_rows(self._root, self._index, [*table.same_as.values(), *current.values()])
        targets = {}
        for entity, target in table.same_as.items():
            if target not in rows:
                raise InputError(
                    f"{table.source_name}: same_as is {target!r} for {entity!r}, but the bottom layer has no such id. "
                    "`onoma kb show NAME` lists the ids for a name."
                )
            if self._is_same_entity(entity, table):
                continue
            if entity not in own_ids and entity in self._base_ids:
                raise InputError(
                    f"{table.source_name}: {entity!r} has a same_as, but is an id of the base. Pass `id_scheme='own'`."
                )
            targets[own_ids.get(entity, entity)] = target
        ids_by_row: dict[int, str] = {}
        for entity, target in (current | targets).items():
            if target in rows and (other_id := ids_by_row.setdefault(rows[target], entity)) != entity:
                raise InputError(
                    f"{table.source_name}: {other_id!r} and {entity!r} both have {target!r} as same_as. "
                    "Only one id can stand for an entity, so clear the other cell."
                )
        canonical_ids = self._index.entities.ids.take([rows[target] for target in targets.values()])
        return dict(zip(targets, canonical_ids, strict=True))

    def _is_same_entity(self, entity: str, table: TableIds) -> bool:
        """Return whether `table` declares that `entity` stands for the root's entity with the same id."""
        is_stored = entity in self._rows and entity not in self._redirects
        return is_stored and table.same_as.get(entity) == entity and LOCAL_PREFIX + entity not in self.edits.entities

    def _is_base_id(self, entity: str, table: TableIds) -> bool:
        """Return whether `entity` resolves to an entity that the user's tables did not necessarily define."""
        if self._is_layer:
            return entity in self._base_ids
        is_from_corpus = table.ids_are_names and self._root.manifest["documents"] > 0
        return entity in self._redirects or (is_from_corpus and entity in self._rows)

    def _make_distinct_id(self, entity: str, table: TableIds) -> str:
        """Return `entity` with as many prefixes as make it distinct. An unedited redirect is shadowed instead."""
        while self._is_base_id(entity, table) and (entity not in self._redirects or entity in self.edits.entities):
            entity = LOCAL_PREFIX + entity
        return entity

    def _has_own_scheme(self, table: TableIds, shared_ids: list[str]) -> bool:
        """Infer the scheme of `table` by a majority vote of its ids."""
        if table.ids_are_names or (table.same_as and self._is_layer):
            return True
        votes = Counter(self._classify_shared_id(entity, table.names[entity]) for entity in shared_ids)
        other_ids = table.names.keys() - shared_ids
        stored_count = sum(entity in self._rows for entity in other_ids)  # Of a knowledge base without a base.
        votes[EXISTING] += stored_count
        votes[OWN] += len(other_ids) - stored_count
        if votes[OWN] == votes[EXISTING]:
            raise InputError(
                f"{table.source_name} has ids that the knowledge base also has ({_format_ids(shared_ids)}), and may "
                "or may not mean the same entities. Pass `id_scheme='existing'` to update those entities, or "
                "`id_scheme='own'` to add new ones."
            )
        return votes[OWN] > votes[EXISTING]

    def _classify_shared_id(self, entity: str, names: list[str]) -> str | None:
        """Return the scheme that an id of the base is evidence for, or None if it is evidence for neither."""
        if LOCAL_PREFIX + entity in self.edits.entities:
            return OWN
        is_code = entity.isascii() and entity == entity.upper() and " " not in entity
        if not is_code:
            return EXISTING
        if entity in self._redirects:  # Tickers, country codes and other abbreviations are often redirects.
            return EXISTING if entity in self.edits.entities else OWN
        if not names or self._has_name(entity, names):
            return EXISTING
        return OWN if entity.isdigit() else None

    def _has_name(self, entity: str, names: list[str]) -> bool:
        """Return whether any of `names` is already a name of `entity`."""
        if not self._added_names.get(entity, set()).isdisjoint(name.casefold() for name in names):
            return True
        row = self._rows.get(entity)
        return row is not None and any(row in find_name_priors(self._index, name) for name in names)


def are_row_numbers(ids: Iterable[str]) -> bool:
    """Return whether all `ids` are integers without leading zeros."""
    return all(entity.isdecimal() and (entity == "0" or entity[0] != "0") for entity in ids)


def check_row_numbers(table: TableIds, name_matches: Mapping[str, bool], other_name: str) -> None:
    """Raise InputError if the row numbers of `table` denote other entities in the source named `other_name`.

    `name_matches` has each id that both use, and whether they have a name for it in common.
    """
    conflicts = [entity for entity, is_match in name_matches.items() if not is_match]
    is_single_alias = len(conflicts) == 1 and conflicts[0] not in _FIRST_ROW_NUMBERS
    if 2 * len(conflicts) > len(name_matches) and not is_single_alias:
        raise InputError(
            f"The ids of {table.source_name} appear to be row numbers, and {other_name} has other names under the "
            f"same ids ({_format_ids(conflicts)}). To add new entities, give the ids a prefix or remove the id "
            "column. To add the names to the existing entities, pass `id_scheme='existing'`."
        )


def _format_ids(ids: Collection[str]) -> str:
    listed_ids = format_list(list(ids)[:_MAX_LISTED_IDS])
    return f"{listed_ids} and {len(ids) - _MAX_LISTED_IDS:,} more" if len(ids) > _MAX_LISTED_IDS else listed_ids


def _log_shared_ids(table: TableIds, stored_ids: Mapping[str, str]) -> None:
    prefixed_ids = [stored_id for entity, stored_id in stored_ids.items() if stored_id != entity]
    log_message(
        f"{table.source_name} has its own ids, so the existing entities with the same ids "
        f"({_format_ids(stored_ids)}) are unchanged. "
        + (f"Yours are stored as {_format_ids(prefixed_ids)}. " if prefixed_ids else "")
        + "The id scheme 'existing' updates them instead."
    )
