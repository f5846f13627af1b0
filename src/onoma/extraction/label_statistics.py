"""Label counts by surface form, entity and context. They carry the lexical information that the trees do not see."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from onoma.boosting import sigmoid
from onoma.extraction.dictionary import Dictionary
from onoma.extraction.features import Features
from onoma.extraction.preprocessing import MAX_NAME_TOKENS, hash_surface_forms
from onoma.extraction.scoring import ScoredCandidates
from onoma.text.hashing import KeyTable, combine_keys, factorize_keys
from onoma.text.phrases import hash_phrases
from onoma.text.strings import StringArray
from onoma.text.tokenizer import COMMA, Tokens, tokenize

# The ways to group candidates for counting: by some words at or beside the span, by the entity, or by both.
GROUPINGS = (
    "mention_entity",
    "surface_form",
    "entity",
    "previous_word",
    "previous_bigram",
    "next_word",
    "mention_next_word",
)
_ENTITY_GROUPINGS = ("mention_entity", "entity")
_PRIOR_STRENGTH = 0.7  # The heuristic score counts as this many labelled examples.
_EXPECTED_COUNT_DECIMALS = 3


class LabelCount(NamedTuple):
    """The label counts of the candidates that share `words` and `entity` under one of the GROUPINGS."""

    grouping: str
    words: str
    entity: str  # Empty if the grouping ignores the entity.
    total_count: int
    positive_count: int
    expected_count: float  # The sum of the heuristic probabilities.


@dataclass(frozen=True)
class LabelStatistics:
    """The label counts of a training set."""

    counts: Sequence[LabelCount]

    @classmethod
    def from_batches(cls, batches: Iterable[Sequence[LabelCount]]) -> "LabelStatistics":
        """Sum the results of several calls of `count_labels`."""
        sums: dict[tuple[str, str, str], LabelCount] = {}
        for batch in batches:
            for count in batch:
                key = count.grouping, count.words, count.entity
                previous = sums.get(key) or LabelCount(*key, 0, 0, 0)
                sums[key] = count._replace(
                    total_count=previous.total_count + count.total_count,
                    positive_count=previous.positive_count + count.positive_count,
                    expected_count=round(previous.expected_count + count.expected_count, _EXPECTED_COUNT_DECIMALS),
                )
        return cls(tuple(sums.values()))

    def compute_features(self, scored: ScoredCandidates, dictionary: Dictionary) -> tuple[Features, np.ndarray]:
        """Return the count features, and the log-odds updated by the labels of the same mention and entity."""
        table, counts = self._count_table
        prior = sigmoid(scored.log_odds)
        features = {}
        for grouping in GROUPINGS:
            total, positive, expected = counts[:, table.find_rows(_hash_candidates(grouping, scored, dictionary))]
            features[f"{grouping}_count"] = total
            features[f"{grouping}_positive_rate"] = (positive + prior) / (total + 1)
            features[f"{grouping}_lift"] = np.log((positive + 1) / (expected + 1))
            if grouping == "mention_entity":
                odds = (positive + _PRIOR_STRENGTH * prior) / (total - positive + _PRIOR_STRENGTH * (1 - prior))
                log_odds = np.where(total > 0, np.log(odds), scored.log_odds)
        return features, log_odds

    @cached_property
    def _count_table(self) -> tuple[KeyTable, np.ndarray]:
        """The group keys, and their total, positive and expected counts as [3, key + 1]. The last column is 0."""
        key_arrays, values = [], []
        for grouping in GROUPINGS:
            counts = [count for count in self.counts if count.grouping == grouping]
            tokens = tokenize([count.words for count in counts])
            entity_keys = StringArray.from_texts([count.entity for count in counts]).hash_rows(np.arange(len(counts)))
            offsets = tokens.token_offsets
            key_arrays.append(_hash_groups(grouping, tokens, offsets[:-1], offsets[1:], entity_keys))
            values += [(count.total_count, count.positive_count, count.expected_count) for count in counts]
        keys = np.concatenate(key_arrays)
        group, first_rows = factorize_keys(keys)
        sums = [np.bincount(group, column, len(first_rows) + 1) for column in np.reshape(values, (-1, 3)).T]
        return KeyTable.from_keys(keys[first_rows]), np.array(sums)


def count_labels(scored: ScoredCandidates, dictionary: Dictionary, labels: np.ndarray) -> list[LabelCount]:
    """Count the candidates and their boolean `labels` under every grouping."""
    batch, candidates, tokens = scored.batch, scored.candidates, scored.batch.tokens
    counts = []
    for grouping in GROUPINGS:
        group, first_rows = factorize_keys(_hash_candidates(grouping, scored, dictionary))
        start, end = (bound[first_rows] for bound in _get_token_ranges(grouping, scored))
        text_index = batch.text_index[candidates.start[first_rows]]
        text_offset = tokens.text_offsets[text_index]
        character_start = tokens.start[np.minimum(start, len(batch.word) - 1)] - text_offset
        character_end = np.where(end > start, tokens.end[end - 1] - text_offset, character_start)
        spans = zip(text_index, character_start, character_end, strict=True)
        phrases = [batch.texts[index][span_start:span_end] for index, span_start, span_end in spans]
        ids = dictionary.ids.take(dictionary.get_entities(candidates.form[first_rows]))
        sums = (np.bincount(group, weights).tolist() for weights in (None, labels, sigmoid(scored.log_odds)))
        for words, entity_id, total, positive, expected in zip(phrases, ids, *sums, strict=True):
            entity = entity_id if grouping in _ENTITY_GROUPINGS else ""
            expected_count = round(expected, _EXPECTED_COUNT_DECIMALS)
            counts.append(LabelCount(grouping, words, entity, total, int(positive), expected_count))
    return counts


def _get_token_ranges(grouping: str, scored: ScoredCandidates) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and end of the tokens by which `grouping` identifies each candidate."""
    start, end, gap = scored.candidates.start, scored.candidates.end, scored.batch.gap
    context_start, context_end = start - (gap[start] < COMMA), end + (gap[end] < COMMA)
    token_ranges = {
        "mention_entity": (start, end),
        "surface_form": (start, end),
        "entity": (start, start),
        "previous_word": (context_start, start),
        "previous_bigram": (context_start - (gap[context_start] < COMMA), start),
        "next_word": (end, context_end),
        "mention_next_word": (start, context_end),
    }
    return token_ranges[grouping]


def _hash_groups(
    grouping: str, tokens: Tokens, start: np.ndarray, end: np.ndarray, entity_keys: np.ndarray
) -> np.ndarray:
    if grouping == "surface_form":
        word_keys = hash_surface_forms(tokens, start, end)
    else:
        word_keys = hash_phrases(tokens.key, start, end, max_tokens=MAX_NAME_TOKENS + 1)
    entity_keys = entity_keys * np.uint64(grouping in _ENTITY_GROUPINGS)
    return combine_keys(word_keys, entity_keys, np.full(len(word_keys), GROUPINGS.index(grouping)))


def _hash_candidates(grouping: str, scored: ScoredCandidates, dictionary: Dictionary) -> np.ndarray:
    entity_keys = dictionary.ids.hash_rows(dictionary.get_entities(scored.candidates.form))
    return _hash_groups(grouping, scored.batch.tokens, *_get_token_ranges(grouping, scored), entity_keys)
