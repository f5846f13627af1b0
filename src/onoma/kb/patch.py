"""The layout of a patch, and its application to a memory-mapped index.

A patch holds the effect of a knowledge base's edits and layers. It is applied to private copy-on-write pages when the
knowledge base is opened. The linker then reads a single index, and only the modified pages stop being shared between
processes. `indexing/patch.py` builds patches.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from onoma.io.arrays import assemble_arrays, flatten_arrays, map_with_capacity
from onoma.kb.index import ENTITY_STATS, NAME_STATS, SENSE_STATS, TITLE_KEYWORD_COUNT, Entities, Index, Senses
from onoma.text.embeddings import CODE_BYTES
from onoma.text.hashing import KeyTable
from onoma.text.phrases import hash_phrases
from onoma.text.strings import StringArray
from onoma.text.validation import check_array, check_max_count, check_offsets, check_strings

_MAX_LOAD_FACTOR = 0.8  # A hash table that would be fuller after the insertions is reallocated.


class Patch(NamedTuple):
    """The rows to replace in an index, or to append to it."""

    new_word_keys: np.ndarray  # uint64 [new word]
    alias_word_keys: np.ndarray  # uint64: the word keys of the added names and variants, concatenated
    alias_offsets: np.ndarray  # int64 [alias + 1], in `alias_word_keys`
    name_keys: np.ndarray  # uint64 [name]: the names whose statistics and senses are replaced or new
    name_stats: np.ndarray  # NAME_STATS [name]
    sense_offsets: np.ndarray  # int64 [name + 1], in `senses`
    senses: Senses
    new_ids: StringArray
    renamed_rows: np.ndarray  # int64 [renamed entity], ascending: the entities whose id is replaced by an own id
    renamed_ids: StringArray
    entity_rows: np.ndarray  # int64 [entity]: the index rows of the modified entities, then of the new ones
    entity_stats: np.ndarray  # ENTITY_STATS [entity]
    codes: np.ndarray  # uint8 [entity, CODE_BYTES]
    title_keywords: np.ndarray  # uint16 [entity, TITLE_KEYWORD_COUNT]
    qid: np.ndarray  # uint32 [entity]

    def validate(self) -> None:
        """Raise ValueError if the dtypes, shapes or final offsets are inconsistent. The check takes constant time."""
        check_array("new_word_keys", self.new_word_keys, np.uint64)
        word_count = check_array("alias_word_keys", self.alias_word_keys, np.uint64)
        check_offsets("alias_offsets", self.alias_offsets, np.int64, word_count)

        name_count = check_array("name_keys", self.name_keys, np.uint64)
        check_array("name_stats", self.name_stats, NAME_STATS, name_count)
        sense_count = check_array("senses.entity", self.senses.entity, np.int32)
        check_array("senses.stats", self.senses.stats, SENSE_STATS, sense_count)
        check_offsets("sense_offsets", self.sense_offsets, np.int64, sense_count, name_count)

        entity_count = check_array("entity_rows", self.entity_rows, np.int64)
        check_max_count("new_ids", check_strings("new_ids", self.new_ids), entity_count)
        check_array("renamed_rows", self.renamed_rows, np.int64, check_strings("renamed_ids", self.renamed_ids))
        check_array("entity_stats", self.entity_stats, ENTITY_STATS, entity_count)
        check_array("codes", self.codes, np.uint8, entity_count, CODE_BYTES)
        check_array("title_keywords", self.title_keywords, np.uint16, entity_count, TITLE_KEYWORD_COUNT)
        check_array("qid", self.qid, np.uint32, entity_count)


def apply_patch(base: Index, directory: Path, patch: Patch) -> Index:
    """Return `base` with `patch` applied. `base` is mapped from `directory`, and neither is modified."""
    added_rows = _count_added_rows(base, patch)
    arrays = {
        path: map_with_capacity(directory / f"{path}.npy", len(array) + added_rows.get(path, 0))
        for path, array in flatten_arrays(base)
    }
    _insert_keys(arrays, "words.table", len(base.words.table.keys), patch.new_word_keys)
    name_rows = _insert_keys(arrays, "names.phrases.table", len(base.names.stats), patch.name_keys)
    index = assemble_arrays(Index, arrays.__getitem__)

    # Hashing the aliases registers them and their prefixes in the filter.
    offsets = patch.alias_offsets
    hash_phrases(patch.alias_word_keys, offsets[:-1], offsets[1:], index.names.phrases.prefix_filter)
    base_sense_count = len(base.senses.entity)
    index.names.stats[name_rows] = patch.name_stats
    index.names.sense_start[name_rows] = base_sense_count + patch.sense_offsets[:-1]
    index.senses.entity[base_sense_count:] = patch.senses.entity
    index.senses.stats[base_sense_count:] = patch.senses.stats
    _write_entities(index.entities, base.entities, patch)
    if len(patch.renamed_rows):
        ids = _replace_strings(index.entities.ids, patch.renamed_rows, patch.renamed_ids)
        return index._replace(entities=index.entities._replace(ids=ids))
    return index


def _replace_strings(strings: StringArray, rows: np.ndarray, replacements: StringArray) -> StringArray:
    """Return a copy of `strings` in which the ascending `rows` hold `replacements`."""
    parts, position = [], 0
    for row, start, end in zip(rows, replacements.offsets[:-1], replacements.offsets[1:], strict=True):
        parts += [strings.utf8[position : strings.offsets[row]], replacements.utf8[start:end]]
        position = strings.offsets[row + 1]
    lengths = np.diff(strings.offsets, prepend=np.uint32(0))
    lengths[rows + 1] = np.diff(replacements.offsets)
    return StringArray(np.concatenate([*parts, strings.utf8[position:]]), np.cumsum(lengths, dtype=np.uint32))


def _count_added_rows(base: Index, patch: Patch) -> dict[str, int]:
    """Return the number of rows that `patch` appends to each array of `base`, by dotted path."""
    name_count = int((base.names.phrases.table.find_rows(patch.name_keys) < 0).sum())
    entity_count = len(patch.new_ids.offsets) - 1
    entity_arrays = ("ids.offsets", "stats", "codes", "title_keywords", "qid", "document_offsets")
    return {
        "words.table.keys": len(patch.new_word_keys),
        **dict.fromkeys(("names.phrases.table.keys", "names.stats", "names.sense_start"), name_count),
        **dict.fromkeys(("senses.entity", "senses.stats"), len(patch.senses.entity)),
        **{f"entities.{path}": entity_count for path in entity_arrays},
        "entities.ids.utf8": len(patch.new_ids.utf8),
    }


def _insert_keys(arrays: dict[str, np.ndarray], path: str, used_count: int, keys: np.ndarray) -> np.ndarray:
    """Insert `keys` into the hash table at `path`, which holds `used_count` keys, and return their rows."""
    table = KeyTable(arrays[f"{path}.keys"], arrays[f"{path}.slots"])
    if len(table.keys) > _MAX_LOAD_FACTOR * len(table.slots):
        existing_keys = table.keys[:used_count]
        table = KeyTable.with_capacity(len(table.keys))
        table.insert(existing_keys, 0)
        arrays[f"{path}.keys"], arrays[f"{path}.slots"] = table
    return table.insert(keys, used_count)


def _write_entities(entities: Entities, base: Entities, patch: Patch) -> None:
    """Write the modified and new entities of `patch` into `entities`, the extended copy of `base`."""
    rows = patch.entity_rows
    entities.stats[rows] = patch.entity_stats
    entities.codes[rows] = patch.codes
    entities.title_keywords[rows] = patch.title_keywords
    entities.qid[rows] = patch.qid
    base_entity_count, base_byte_count = len(base.stats), len(base.ids.utf8)
    entities.document_offsets[base_entity_count:] = len(entities.documents)  # No document links to a new entity.
    entities.ids.utf8[base_byte_count:] = patch.new_ids.utf8
    entities.ids.offsets[base_entity_count:] = base_byte_count + patch.new_ids.offsets
