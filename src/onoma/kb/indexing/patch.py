"""Builds the patch that applies a knowledge base's merged edits to the index of its root.

A patched name has its senses from the root's index, minus the hidden ones, plus the added ones.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from onoma.io.database import binary_to_matrix, column_to_numpy, matrix_to_binary
from onoma.kb.aliases import generate_name_variants
from onoma.kb.descriptions import embed_descriptions
from onoma.kb.edits import ALL_ENTITIES, MergedEdits
from onoma.kb.index import GAIN_RANGE, INFLECTED, LISTED, MAX_SENSES, SENSE_STATS, Index, Senses, Words
from onoma.kb.indexing.entities import compute_link_stats, compute_title_features, is_concept, parse_qids
from onoma.kb.indexing.name_features import (
    compute_entropy_bytes,
    compute_max_inner_gaps,
    compute_phrase_gain,
    compute_title_similarities,
    find_closing_marks,
    get_pseudo_counts,
)
from onoma.kb.indexing.words import compute_surprisal
from onoma.kb.patch import Patch
from onoma.kb.priors import PRIOR_FIELDS, SMALL_CORPUS, boost_entity_stats, boost_name_stats, boost_sense_stats
from onoma.kb.quantization import dequantize_fraction, quantize_count, quantize_fraction, quantize_signed
from onoma.text.embeddings import CODE_BYTES, decode_vectors, encode_vectors
from onoma.text.hashing import combine_keys, factorize_keys
from onoma.text.phrases import hash_texts
from onoma.text.spans import rank_within_groups
from onoma.text.strings import StringArray
from onoma.text.tokenizer import Tokens, tokenize

_NAME_SCHEMA = pa.schema({"row": pa.int32(), "name": pa.string(), "count": pa.int64()})
_DETAIL_SCHEMA = pa.schema({**dict.fromkeys(("title", "description", "qid"), pa.string()), "vector": pa.binary()})
_LINK_COLUMNS = ("in_links", "out_links", "length", "after_article", "after_locative")


@dataclass(frozen=True)
class PatchParameters:
    """The weighting of edits against the statistics of the root.

    Attributes:
        explicit_prior: The prior mass that added senses take from an existing name, if one of them is explicit.
        variant_prior: The same, if all of them are generated variants.
        min_prior_total: The lower bound on the total of a name's existing priors when they are renormalized.
        min_link_probability: An explicit name with a lower link probability in the root loses its link count.
        corpus_size: The number of segments that is assumed when the gain of an added name is computed.
        base_vector_weight: The weight of an edited entity's existing vector.
    """

    explicit_prior: float = 0.8
    variant_prior: float = 0.05
    min_prior_total: float = 1e-3
    min_link_probability: float = 0.5
    corpus_size: float = 1e7
    base_vector_weight: float = 0.7


_PARAMETERS = PatchParameters()


class _EntityArrays(NamedTuple):
    """The index values of the edited entities."""

    stats: np.ndarray  # ENTITY_STATS [entity]
    codes: np.ndarray  # uint8 [entity, CODE_BYTES]
    title_keywords: np.ndarray  # uint16 [entity, TITLE_KEYWORD_COUNT]
    qid: np.ndarray  # uint32 [entity]


class _Aliases(NamedTuple):
    """The added names and generated variants of the edited entities. Each array has an element per alias."""

    key: np.ndarray
    entity: np.ndarray  # the row in the patched index
    weight: np.ndarray
    stats: np.ndarray  # SENSE_STATS
    surprisal: np.ndarray
    inner_gap: np.ndarray
    closing_mark: np.ndarray


class _SenseFilter:
    """Determines which (name, entity) pairs `edits` hide. `rows_by_id` maps entity ids to index rows."""

    def __init__(self, edits: MergedEdits, rows_by_id: dict[str, int]) -> None:
        hidden_rows = [rows_by_id[entity] for entity in edits.hidden_entities if entity in rows_by_id]
        self._hidden_entities = np.array(hidden_rows, np.int64)
        self._hidden_name_keys, hidden_name_entities = _hash_names(edits.hidden_names, rows_by_id)
        self._hidden_pairs = combine_keys(self._hidden_name_keys, hidden_name_entities)
        self._added_pairs = combine_keys(*_hash_names(edits.names, rows_by_id))

    def is_visible(self, name_keys: np.ndarray, entities: np.ndarray) -> np.ndarray:
        """Return whether each pair of a name key and an entity row remains a sense."""
        pairs = combine_keys(name_keys, entities)
        wildcard_pairs = combine_keys(name_keys, np.full(len(name_keys), -1))
        is_name_hidden = np.isin(pairs, self._hidden_pairs) | np.isin(wildcard_pairs, self._hidden_pairs)
        return ~np.isin(entities, self._hidden_entities) & (~is_name_hidden | np.isin(pairs, self._added_pairs))

    def find_affected_keys(self, base: Index) -> np.ndarray:
        """Return the keys of the names that can lose a sense of `base`."""
        hidden_senses = np.zeros(0, np.int64)
        if len(self._hidden_entities):  # Avoids reading all senses otherwise.
            hidden_senses = np.flatnonzero(np.isin(base.senses.entity, self._hidden_entities))
        name_rows = base.names.sense_start.searchsorted(hidden_senses, "right") - 1
        hidden_keys = self._hidden_name_keys
        return np.concatenate([base.names.phrases.table.keys[name_rows], hidden_keys[hidden_keys > 0]])


def build_patch(base: Index, edits: MergedEdits, stored_rows: dict[str, int]) -> Patch:
    """Return the patch that applies `edits` to `base`. `stored_rows` has the rows of the edited ids in `base`."""
    existing_ids = [entity for entity in edits.entities if entity in stored_rows]
    new_ids = [entity for entity in edits.entities if entity not in stored_rows]
    ids = [*existing_ids, *new_ids]
    existing_count = len(existing_ids)
    rows_by_id = stored_rows | {entity: row for row, entity in enumerate(new_ids, len(base.entities.stats))}
    entity_rows = np.array([rows_by_id[entity] for entity in ids], np.int64)

    details, names = _tabulate_edits(edits, ids, stored_rows)
    entities = _compute_entity_arrays(base, details, names, entity_rows[:existing_count])
    aliases, tokens = _collect_aliases(base.words, details["title"], names, entities.stats, entity_rows, existing_count)
    name_keys, name_stats, senses = _merge_senses(base, aliases, _SenseFilter(edits, rows_by_id))

    encoded_ids = [entity.encode() for entity in new_ids]
    id_offsets = np.array(list(accumulate(map(len, encoded_ids), initial=0)), np.uint32)
    renamed_ids = {stored_rows[entity]: entity for entity in edits.same_as if entity in stored_rows}
    renamed_rows = sorted(renamed_ids)
    return Patch(
        new_word_keys=np.unique(tokens.key[base.words.table.find_rows(tokens.key) < 0]),
        alias_word_keys=tokens.key.copy(),
        alias_offsets=tokens.token_offsets.astype(np.int64),
        name_keys=name_keys,
        name_stats=name_stats,
        sense_offsets=np.append(0, np.cumsum(name_stats["senses"], dtype=np.int64)),
        senses=senses,
        new_ids=StringArray(np.frombuffer(b"".join(encoded_ids), np.uint8), id_offsets),
        renamed_rows=np.array(renamed_rows, np.int64),
        renamed_ids=StringArray.from_texts([renamed_ids[row] for row in renamed_rows]),
        entity_rows=entity_rows,
        entity_stats=entities.stats,
        codes=entities.codes,
        title_keywords=entities.title_keywords,
        qid=entities.qid,
    )


def _tabulate_edits(edits: MergedEdits, ids: list[str], stored_rows: dict[str, int]) -> tuple[pa.Table, pa.Table]:
    """Return the details of each of `ids`, and the added names with the index of their entity in `ids` as `row`."""
    first_names = dict(reversed(edits.names.keys()))
    detail_rows = []
    for entity in ids:
        details = edits.entities[entity]
        default_title = edits.same_as.get(entity, entity) if entity in stored_rows else first_names.get(entity, entity)
        detail_rows.append({**details, "title": details.get("title") or default_title})
    rows = {entity: row for row, entity in enumerate(ids)}
    name_rows = [{"row": rows[entity], "name": name, "count": count} for (entity, name), count in edits.names.items()]
    return pa.Table.from_pylist(detail_rows, _DETAIL_SCHEMA), pa.Table.from_pylist(name_rows, _NAME_SCHEMA)


def _compute_entity_arrays(base: Index, details: pa.Table, names: pa.Table, existing_rows: np.ndarray) -> _EntityArrays:
    """Return the index values for the rows of `details`.

    The first entities are at `existing_rows` in `base`, and keep their statistics and title keywords.
    """
    existing = slice(len(existing_rows))
    zero_counts = dict.fromkeys(_LINK_COLUMNS, np.zeros(len(details)))
    entities = pa.table({**zero_counts, "has_page": details["description"].is_valid()})
    listed_names = names.append_column("linked", pa.repeat(False, len(names)))
    stats = compute_link_stats(entities, listed_names, column_to_numpy(names, "row"))
    boost_entity_stats(stats)

    has_vector = details["vector"].is_valid().to_numpy().astype(bool)
    has_description = details["description"].is_valid().to_numpy().astype(bool)
    vectors = embed_descriptions(details, base.words)
    vectors[has_vector] = decode_vectors(binary_to_matrix(details["vector"], CODE_BYTES))
    base_vectors = _PARAMETERS.base_vector_weight * decode_vectors(base.entities.codes[existing_rows])
    vectors[existing] = vectors[existing] * (has_description | has_vector)[existing, None] + base_vectors
    encoded_vectors = pa.chunked_array([matrix_to_binary(encode_vectors(vectors))])
    title_keywords, codes = compute_title_features(details["title"], encoded_vectors, base.words, stats)

    stats[existing] = base.entities.stats[existing_rows]
    boost_entity_stats(stats[existing])
    title_keywords[existing] = base.entities.title_keywords[existing_rows]
    qids = parse_qids(details["qid"]).copy()
    qids[existing] = np.where(qids[existing], qids[existing], base.entities.qid[existing_rows])
    return _EntityArrays(stats, codes, title_keywords, qids)


def _collect_aliases(
    words: Words,
    titles: pa.ChunkedArray,
    names: pa.Table,
    entity_stats: np.ndarray,
    entity_rows: np.ndarray,
    existing_count: int,
) -> tuple[_Aliases, Tokens]:
    """Return the added `names` and the title variants of the entities after `existing_count`, with their tokens."""
    new_titles = titles[existing_count:]
    top_ranks = np.zeros(len(new_titles))  # Added entities get every kind of variant.
    variants = generate_name_variants(new_titles, top_ranks, is_concept(entity_stats[existing_count:]))
    texts = pa.chunked_array([*names["name"].chunks, *variants["name"].chunks], pa.string())
    title_rows = np.concatenate([column_to_numpy(names, "row"), column_to_numpy(variants, "row") + existing_count])
    origins = np.concatenate([np.full(len(names), LISTED), column_to_numpy(variants, "origin")])
    tokens = tokenize(texts.to_pylist())
    sense_stats = np.zeros(len(title_rows), SENSE_STATS)
    sense_stats["origin"] = origins
    for field, values in compute_title_similarities(texts, tokens, titles, title_rows).items():
        sense_stats[field] = values
    aliases = _Aliases(
        key=hash_texts(tokens),
        entity=entity_rows[title_rows],
        weight=np.pad(column_to_numpy(names, "count"), (0, len(variants))) + get_pseudo_counts(origins),
        stats=sense_stats,
        surprisal=compute_surprisal(words, tokens),
        inner_gap=compute_max_inner_gaps(tokens),
        closing_mark=find_closing_marks(tokens),
    )
    return aliases, tokens


def _hash_names(pairs: Iterable[tuple[str, str]], rows_by_id: dict[str, int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the name keys and entity rows of (id, name) `pairs`. ALL_ENTITIES has row -1; unknown ids are skipped."""
    known_pairs = [(entity, name) for entity, name in pairs if entity in rows_by_id or entity == ALL_ENTITIES]
    keys = hash_texts(tokenize([name for _, name in known_pairs]))
    return keys, np.array([rows_by_id.get(entity, -1) for entity, _ in known_pairs], np.int64)


def _merge_senses(base: Index, aliases: _Aliases, sense_filter: _SenseFilter) -> tuple[np.ndarray, np.ndarray, Senses]:
    """Return the keys, NAME_STATS records and senses of every name that gains or loses a sense."""
    aliases = _deduplicate_aliases(aliases, sense_filter.is_visible(aliases.key, aliases.entity) & (aliases.key > 0))
    keys = np.unique(np.concatenate([aliases.key, sense_filter.find_affected_keys(base)]))
    name_count = len(keys)
    alias_names = keys.searchsorted(aliases.key)
    base_rows = base.names.phrases.table.find_rows(keys)
    name_stats = base.names.stats[np.maximum(base_rows, 0)]
    name_stats[base_rows < 0] = 0

    # Select the existing senses of these names that are neither hidden nor replaced by an alias.
    sense_counts = name_stats["senses"].astype(np.int64)
    existing_names = np.arange(name_count).repeat(sense_counts)
    row_shifts = base.names.sense_start[base_rows] - np.cumsum(sense_counts) + sense_counts
    existing_rows = row_shifts[existing_names] + np.arange(sense_counts.sum())
    existing_pairs = keys[existing_names], base.senses.entity[existing_rows]
    is_replaced = np.isin(combine_keys(*existing_pairs), combine_keys(aliases.key, aliases.entity))
    is_kept = sense_filter.is_visible(*existing_pairs) & ~is_replaced
    existing_rows, existing_names = existing_rows[is_kept], existing_names[is_kept]
    existing_stats = base.senses.stats[existing_rows]

    has_explicit_alias = np.bincount(alias_names, aliases.stats["origin"] >= INFLECTED, name_count) > 0
    _redistribute_priors(aliases, alias_names, existing_stats, existing_names, has_explicit_alias)
    _update_name_stats(name_stats, aliases, alias_names, has_explicit_alias, base_rows < 0)

    sense_names = np.concatenate([alias_names, existing_names])
    entities = np.concatenate([aliases.entity, base.senses.entity[existing_rows]])
    sense_stats = np.concatenate([aliases.stats, existing_stats])
    order = np.lexsort((-sense_stats["weight"].astype(int), sense_names))
    order = order[rank_within_groups(sense_names[order]) < MAX_SENSES]
    name_stats["senses"] = np.bincount(sense_names[order], minlength=name_count)
    name_stats["entropy"] = compute_entropy_bytes(sense_names, dequantize_fraction(sense_stats["prior"]), name_count)
    return keys, name_stats, Senses(entities[order].astype(np.int32), sense_stats[order])


def _deduplicate_aliases(aliases: _Aliases, is_selected: np.ndarray) -> _Aliases:
    """Merge the selected aliases of each (name, entity) pair into one, with the highest origin and the total weight."""
    order = np.flatnonzero(is_selected)
    order = order[np.argsort(-aliases.stats["origin"][order].astype(int), kind="stable")]
    pair_indices, first_indices = factorize_keys(combine_keys(aliases.key, aliases.entity)[order])
    distinct = _Aliases(*(column[order[first_indices]] for column in aliases))
    return distinct._replace(weight=np.bincount(pair_indices, aliases.weight[order]))


def _redistribute_priors(
    aliases: _Aliases,
    alias_names: np.ndarray,
    existing_stats: np.ndarray,
    existing_names: np.ndarray,
    has_explicit_alias: np.ndarray,
) -> None:
    """Divide each name's prior mass between its `aliases` and its existing senses, in place.

    `alias_names` and `existing_names` hold the name index of each alias and of each record in `existing_stats`.
    """
    name_count = len(has_explicit_alias)
    has_existing_sense = np.bincount(existing_names, minlength=name_count) > 0
    has_alias = np.bincount(alias_names, minlength=name_count) > 0
    alias_mass = np.select(
        [~has_existing_sense, has_explicit_alias, has_alias],
        [1, _PARAMETERS.explicit_prior, _PARAMETERS.variant_prior],
        0,
    )
    for field in ("weight", *PRIOR_FIELDS):
        fractions = dequantize_fraction(existing_stats[field])
        totals = np.maximum(np.bincount(existing_names, fractions, name_count), _PARAMETERS.min_prior_total)
        fractions *= ((1 - alias_mass) / totals)[existing_names]
        existing_stats[field] = (existing_stats[field] > 0) * quantize_fraction(fractions)
    weight_fractions = alias_mass[alias_names] * aliases.weight / np.bincount(alias_names, aliases.weight)[alias_names]
    aliases.stats["weight"] = quantize_fraction(weight_fractions)
    aliases.stats["count"] = quantize_count(0)
    boost_sense_stats(aliases.stats, aliases.stats["origin"] >= INFLECTED, weight_fractions)


def _update_name_stats(
    stats: np.ndarray, aliases: _Aliases, alias_names: np.ndarray, has_explicit_alias: np.ndarray, is_new: np.ndarray
) -> None:
    """Update the NAME_STATS records `stats` for the added `aliases`, in place."""
    name_count = len(stats)
    surprisal = np.zeros(name_count)
    surprisal[alias_names] = aliases.surprisal
    stats["inner_gap"][alias_names] = aliases.inner_gap
    stats["closing_mark"][alias_names] = aliases.closing_mark
    # The root's counts for an explicit name describe other uses of the same words, so they are discarded.
    stats["unlinked"][has_explicit_alias] = 0
    stats["lower_in_text"][has_explicit_alias] = 0
    is_rarely_linked = stats["link_probability"] < quantize_fraction(_PARAMETERS.min_link_probability)
    stats["links"][has_explicit_alias & is_rarely_linked] = 0
    boost_name_stats(stats, has_explicit_alias, surprisal)
    counts = np.full(name_count, SMALL_CORPUS.pseudo_links)
    gain = compute_phrase_gain(counts, np.ones(name_count), surprisal, _PARAMETERS.corpus_size)
    gain_bytes = np.where(has_explicit_alias | is_new, quantize_signed(gain / GAIN_RANGE), 0)
    stats["gain"] = np.maximum(stats["gain"], gain_bytes)
