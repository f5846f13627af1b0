"""Score offsets for specific (name, entity) pairs, which fine-tuning learns from labels.

The forests cannot represent these, since no feature identifies a name.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onoma.kb.knowledge_base import KnowledgeBase
from onoma.text.hashing import KeyTable, combine_keys
from onoma.text.phrases import hash_texts
from onoma.text.tokenizer import tokenize


class LabelOffset(NamedTuple):
    """An `offset` that is added to the score of `stage` where `entity` is a candidate of `name`."""

    stage: str
    name: str
    entity: str
    offset: float


class LabelOffsetTable:
    """Label offsets indexed for one knowledge base. Offsets of entities that it lacks have no effect."""

    def __init__(self, entries: Sequence[LabelOffset], kb: KnowledgeBase) -> None:
        entity_rows = np.array([kb.find_entity_row(entry.entity) for entry in entries], np.int64)
        name_keys = hash_texts(tokenize([entry.name for entry in entries]))
        offsets = np.array([entry.offset for entry in entries])
        self._positive_names = KeyTable.from_keys(name_keys[(offsets > 0) & (entity_rows >= 0)])
        self._pairs = KeyTable.with_capacity(len(entries))
        pair_rows = self._pairs.insert(combine_keys(name_keys, entity_rows), 0)
        # The extra last element stays 0, and is the offset of pairs that are not in the table (row -1).
        self._offsets_by_stage = {entry.stage: np.zeros(len(entries) + 1, np.float32) for entry in entries}
        for entry, pair_row in zip(entries, pair_rows, strict=True):
            self._offsets_by_stage[entry.stage][pair_row] += entry.offset

    def has_positive_offset(self, name_keys: np.ndarray) -> np.ndarray:
        """Return whether each of `name_keys` has a positive offset for some entity."""
        return self._positive_names.find_rows(name_keys) >= 0

    def get_offsets(self, stage: str, name_keys: np.ndarray, entity_rows: np.ndarray) -> np.ndarray | float:
        """Return the offset of each (name, entity) pair at `stage`, or the scalar 0 if that stage has none."""
        if stage not in self._offsets_by_stage:
            return 0
        return self._offsets_by_stage[stage][self._pairs.find_rows(combine_keys(name_keys, entity_rows))]
