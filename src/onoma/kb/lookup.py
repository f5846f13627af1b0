"""Lookup of entities by id, by name or by title prefix: their index rows, and their details for display."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma.kb import tables
from onoma.kb.aliases import format_wiki_url
from onoma.kb.edits import MergedEdits, Row
from onoma.kb.index import Index
from onoma.kb.layer import StoredLayer
from onoma.kb.quantization import dequantize_fraction
from onoma.text.phrases import hash_texts
from onoma.text.tokenizer import tokenize

_DETAIL_COLUMNS = ["title", "description", "url", "qid", "in_links", "views"]
_PRIOR_DECIMALS = 3
_MAX_BINARY_SEARCHES = 2000  # For more ids, one scan of all stored ids is faster.


class IndexedKb(Protocol):
    """The members of `KnowledgeBase` that lookups use."""

    @property
    def root(self) -> StoredLayer: ...

    @property
    def index(self) -> Index: ...

    @property
    def root_index(self) -> Index: ...

    def find_entity_row(self, entity: str) -> int: ...


@dataclass(frozen=True)
class Sense:
    """An entity that a name can refer to.

    Attributes:
        entity: The entity id.
        prior: The fraction of the name's links and table counts that refer to this entity.
        links: The number of documents that link to the entity by any name.
        views: The number of page views.
        title: The title, if it differs from the id.
        description: A short description.
        url: The address of the entity's page.
        qid: The Wikidata id.
    """

    entity: str
    prior: float
    links: int
    views: int
    title: str | None
    description: str | None
    url: str | None
    qid: str | None


def find_stored_rows(root: StoredLayer, index: Index, ids: Iterable[str]) -> dict[str, int]:
    """Return the index row of each of `ids` that is in the tables of `root`, following redirects."""
    direct_rows = _find_direct_rows(index, root.manifest["entities"], list(set(ids)))
    rows = {entity: row for entity, row in direct_rows.items() if row >= 0}
    if missing_ids := [entity.encode("utf-8", "replace") for entity in direct_rows.keys() - rows.keys()]:
        redirects = tables.read_redirects(root.tables_directory)
        matches = redirects.filter(pc.is_in(redirects["source"], pa.array(missing_ids, pa.string()))).to_pydict()
        rows.update(zip(matches["source"], matches["entity"], strict=True))
    return rows


def _find_direct_rows(index: Index, stored_count: int, ids: list[str]) -> dict[str, int]:
    """Return the row of each of `ids` among the first `stored_count` entities, or -1."""
    strings = index.entities.ids
    if len(ids) <= _MAX_BINARY_SEARCHES:
        return {entity: strings.find(entity, stored_count) for entity in ids}
    offsets = strings.offsets[: stored_count + 1].astype(np.int64)
    stored_ids = pa.LargeStringArray.from_buffers(stored_count, pa.py_buffer(offsets), pa.py_buffer(strings.utf8))
    encoded_ids = pa.array([entity.encode("utf-8", "replace") for entity in ids], pa.large_string())
    return dict(zip(ids, pc.index_in(encoded_ids, stored_ids).fill_null(-1).to_numpy().tolist(), strict=True))


def find_name_priors(index: Index, name: str) -> dict[int, float]:
    """Return the prior of each sense of `name`, by entity row."""
    name_row = index.names.phrases.table.find_rows(hash_texts(tokenize([name])))[0]
    if name_row < 0:
        return {}
    sense_rows = index.names.sense_start[name_row] + np.arange(index.names.stats["senses"][name_row])
    fractions = dequantize_fraction(index.senses.stats["prior"][sense_rows]).tolist()
    return dict(zip(index.senses.entity[sense_rows].tolist(), fractions, strict=True))


def find_entity_rows(kb: IndexedKb, ids: Iterable[str]) -> dict[str, int]:
    """Return the index row of each of `ids` that is in `kb`, including added entities and following redirects."""
    direct_rows = {entity: kb.find_entity_row(entity) for entity in set(ids)}
    redirected_rows = find_stored_rows(
        kb.root, kb.root_index, (entity for entity, row in direct_rows.items() if row < 0)
    )
    return {entity: row for entity, row in direct_rows.items() if row >= 0} | redirected_rows


class EntityLookup:
    """Reads the details of the entities of `kb`, with its merged `edits` applied."""

    def __init__(self, kb: IndexedKb, edits: MergedEdits) -> None:
        self._kb = kb
        self._stored_count = kb.root.manifest["entities"]
        self._hidden_rows = set(find_entity_rows(kb, edits.hidden_entities).values())
        rows = find_entity_rows(kb, edits.entities)
        self._edited_details: dict[int, Row] = {}
        for entity, details in edits.entities.items():  # Several ids can resolve to one row.
            if entity in rows:
                self._edited_details.setdefault(rows[entity], {}).update(details)
        self._added_names = [(name.lower(), rows[entity]) for entity, name in edits.names if entity in rows]
        for entity, name in edits.names:
            if rows.get(entity, -1) >= self._stored_count:
                self._edited_details[rows[entity]].setdefault("title", name if name != entity else None)

    def get_entities(self, ids: Iterable[str]) -> dict[str, Sense]:
        """Return the details of each of `ids` that exists and is not hidden, following redirects."""
        rows = find_entity_rows(self._kb, ids)
        senses = self._read_senses(dict.fromkeys(sorted(rows.values()), 0.0))
        return {entity: senses[row] for entity, row in rows.items() if row in senses}

    def get_senses(self, name: str) -> list[Sense]:
        """Return the entities that `name`, a name or an id, can refer to, most probable first."""
        return list(self._read_senses(self._find_priors(name)).values())

    def complete_prefix(self, prefix: str, skip: int, count: int) -> list[Sense]:
        """Return `count` completions of `prefix`, after the first `skip`.

        The senses of `prefix` come first, then the entities with an added name that starts with it, then those whose
        title starts with it in descending popularity.
        """
        lower_prefix = pc.utf8_lower(pa.scalar(prefix.encode("utf-8", "replace"), pa.string())).as_py()
        title_rows = np.flatnonzero(pc.starts_with(self._lower_titles, lower_prefix).to_numpy())
        stats = self._kb.index.entities.stats[title_rows]
        title_rows = title_rows[(-stats["in_links"].astype(int) - stats["views"]).argsort(kind="stable")]
        title_rows = title_rows[: skip + count + len(self._hidden_rows)]
        added_rows = [row for name, row in self._added_names if name.startswith(lower_prefix)]
        priors = self._find_priors(prefix)
        distinct_rows = dict.fromkeys([*priors, *sorted(added_rows), *title_rows.tolist()])
        page_rows = [row for row in distinct_rows if row not in self._hidden_rows][skip : skip + count]
        return list(self._read_senses({row: priors.get(row, 0.0) for row in page_rows}).values())

    @cached_property
    def _lower_titles(self) -> pa.ChunkedArray:
        entities = tables.read_kb_table(self._kb.root.tables_directory, "entities", ["title", "id"])
        return pc.utf8_lower(pc.coalesce(entities["title"], entities["id"]))

    def _find_priors(self, name: str) -> dict[int, float]:
        """Return the prior of each sense of `name` by entity row. An entity that only has `name` as its id gets 0."""
        priors = find_name_priors(self._kb.index, name)
        for entity_row in find_entity_rows(self._kb, [name]).values():
            priors.setdefault(entity_row, 0.0)
        return priors

    def _read_senses(self, priors: Mapping[int, float]) -> dict[int, Sense]:
        """Return a Sense for each entity row in `priors` that is not hidden, in the same order."""
        root = self._kb.root
        visible_rows = [row for row in priors if row not in self._hidden_rows]
        stored_rows = [row for row in visible_rows if row < self._stored_count]
        records = tables.read_rows(root.tables_directory, "entities", stored_rows, _DETAIL_COLUMNS)
        stored_details = dict(zip(stored_rows, records, strict=True))
        url_prefix = root.manifest["settings"].get("url_prefix")
        root_ids = dict(zip(stored_rows, self._kb.root_index.entities.ids.take(stored_rows), strict=True))
        senses = {}
        for row, entity in zip(visible_rows, self._kb.index.entities.ids.take(visible_rows), strict=True):
            details = {**stored_details.get(row, {}), **self._edited_details.get(row, {})}
            root_id = root_ids.get(row, entity)
            default_url = format_wiki_url(url_prefix, root_id) if url_prefix and row in stored_details else None
            senses[row] = Sense(
                entity=entity,
                prior=round(priors[row], _PRIOR_DECIMALS),
                links=details.get("in_links", 0),
                views=details.get("views", 0),
                title=details.get("title") or (root_id if root_id != entity else None),
                description=details.get("description"),
                url=details.get("url") or default_url,
                qid=details.get("qid"),
            )
        return senses
