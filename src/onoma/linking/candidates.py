"""Candidate generation (Pangloss 3.5): lists the entities that each span may refer to."""

from typing import NamedTuple

import numpy as np

from onoma.jit import kernel, kernel_helper, prefetch
from onoma.kb.index import MAX_SENSES, Index
from onoma.kb.quantization import quantize_fraction
from onoma.linking.english_rules import find_unknown_persons, is_unknown_person
from onoma.linking.features.schema import take_rows, view_as_matrix
from onoma.linking.mention_detection import Spans
from onoma.linking.text_batch import TextBatch, get_word_role
from onoma.text.tokenizer import LOWER


class CandidateParameters(NamedTuple):
    """The tuned values of candidate generation. Probabilities and sense weights are quantized.

    Attributes:
        senses_per_antecedent: The number of senses that a short form inherits from each antecedent.
        max_nested_names: The number of names inside an input span that contribute candidates.
        senses_per_nested_name: The number of senses that each of those names contributes.
        probable_mention_threshold: The mention probability from which `min_sense_weight` applies.
        min_sense_weight: The minimum weight of a detected span's senses, other than its first.
        improbable_min_sense_weight: The same minimum below `probable_mention_threshold`.
        indirect_weight_divisor: Divides the weight of a sense that comes from an antecedent or a nested name.
    """

    senses_per_antecedent: int = 2
    max_nested_names: int = 4
    senses_per_nested_name: int = 5
    probable_mention_threshold: int = int(quantize_fraction(0.3))
    min_sense_weight: int = int(quantize_fraction(0.001))
    improbable_min_sense_weight: int = int(quantize_fraction(0.03))
    indirect_weight_divisor: int = 4


_PARAMETERS = CandidateParameters()
_MAX_CANDIDATES_PER_SPAN = (
    MAX_SENSES
    + 2 * _PARAMETERS.senses_per_antecedent
    + _PARAMETERS.max_nested_names * _PARAMETERS.senses_per_nested_name
)
_FULL_COVERAGE = 100  # In percent.
_PREFETCH_DISTANCE = 12  # In candidates.


class Candidates(NamedTuple):
    """Candidate entities and their feature rows, grouped by span."""

    offsets: np.ndarray  # int64 [span + 1]
    entity: np.ndarray  # int32
    rows: np.ndarray  # FEATURE_ROW

    @property
    def span_index(self) -> np.ndarray:
        """The span of each candidate."""
        return np.arange(len(self.offsets) - 1).repeat(self.offsets[1:] - self.offsets[:-1])

    @property
    def matrix(self) -> np.ndarray:
        """`rows` as a uint8 [candidate, feature] view."""
        return view_as_matrix(self.rows)

    def take(self, sorted_indices: np.ndarray) -> "Candidates":
        """Return the candidates at `sorted_indices`, which must be ascending."""
        offsets = sorted_indices.searchsorted(self.offsets)
        return Candidates(offsets, self.entity[sorted_indices], take_rows(self.rows, sorted_indices))


class _Sources(NamedTuple):
    """The origin of each candidate."""

    span: np.ndarray  # int32
    sense: np.ndarray  # int32
    antecedent_level: np.ndarray  # int32: 2 for the nearest antecedent's first sense, 1 for other inherited ones, or 0
    coverage_percent: np.ndarray  # int32: the part of the span's characters that the sense's name covers


def generate_candidates(index: Index, batch: TextBatch, spans: Spans, span_rows: np.ndarray) -> Candidates:
    """Return the candidates of `spans`. Each row is the span's row plus the sense, entity and source features."""
    sources = _Sources(*np.empty((len(_Sources._fields), len(span_rows) * _MAX_CANDIDATES_PER_SPAN), np.int32))
    offsets = np.empty(len(span_rows) + 1, np.int64)
    _collect_senses(index, batch, spans, span_rows, sources, offsets)
    rows = take_rows(span_rows, sources.span[: offsets[-1]])
    entity = index.senses.entity[sources.sense[: offsets[-1]]]
    _compute_source_features(index, batch, spans, sources, offsets, np.empty(len(batch.word_row), np.int32), rows)
    return Candidates(offsets, entity, rows)


@kernel_helper
def _add_sense(
    index: Index, sources: _Sources, span_offset: int, count: int, sense: int, antecedent_level: int, coverage: int
) -> int:
    """Append `sense` unless the candidates [span_offset, count) contain its entity, and return the new count."""
    for candidate in range(span_offset, count):
        if index.senses.entity[sources.sense[candidate]] == index.senses.entity[sense]:
            sources.antecedent_level[candidate] = max(sources.antecedent_level[candidate], antecedent_level)
            return count
    sources.sense[count] = sense
    sources.antecedent_level[count] = antecedent_level
    sources.coverage_percent[count] = coverage
    return count + 1


@kernel_helper
def _add_nested_names(
    index: Index, batch: TextBatch, start: int, end: int, sources: _Sources, span_offset: int, count: int
) -> int:
    """Append the senses of the longest names inside the token range, and return the new count.

    An input span need not be a known name: "the Beatles", "Gov. Brown".
    """
    matches, tokens = batch.matches, batch.tokens
    low, high = 0, len(matches.start)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if matches.start[middle] < start else (low, middle)
    span_length = tokens.end[end - 1] - tokens.start[start]
    # A priority holds the match's length in its high bits and its index in its low bits, so none are equal.
    previous_priority = np.int64(1) << 62
    for _ in range(_PARAMETERS.max_nested_names):
        best_name, best_priority, coverage = -1, np.int64(-1), 0
        for match in range(low, len(matches.start)):
            match_start, match_end = matches.start[match], matches.end[match]
            if match_start >= end:
                break
            token_count = match_end - match_start
            is_nested = (
                match_end <= end and token_count < end - start and index.names.stats[matches.phrase[match]].senses
            )
            if is_nested and (token_count > 1 or not get_word_role(index, batch.word_row[match_start])):
                match_length = np.int64(tokens.end[match_end - 1] - tokens.start[match_start])
                priority = (match_length << 32) + match
                if best_priority < priority < previous_priority:
                    best_name, best_priority = matches.phrase[match], priority
                    coverage = max(1, _FULL_COVERAGE * match_length // span_length)
        if best_name < 0:
            break
        previous_priority = best_priority
        for rank in range(min(index.names.stats[best_name].senses, _PARAMETERS.senses_per_nested_name)):
            sense = index.names.sense_start[best_name] + rank
            count = _add_sense(index, sources, span_offset, count, sense, 0, coverage)
    return count


@kernel
def _collect_senses(
    index: Index, batch: TextBatch, spans: Spans, span_rows: np.ndarray, sources: _Sources, offsets: np.ndarray
) -> None:
    """Fill `sources` and `offsets` with the senses of each span's name, antecedents and nested names."""
    count = 0
    for span in range(len(span_rows)):
        offsets[span] = span_offset = count
        is_input = spans.input_index[span] >= 0
        is_probable = span_rows[span].stage.mention_probability >= _PARAMETERS.probable_mention_threshold
        min_weight = _PARAMETERS.min_sense_weight if is_probable else _PARAMETERS.improbable_min_sense_weight
        for rank in range(span_rows[span].name.senses):
            sense = index.names.sense_start[spans.name[span]] + rank
            if rank and not is_input and index.senses.stats[sense].weight < min_weight:
                break
            sources.sense[count] = sense
            sources.antecedent_level[count] = 0
            sources.coverage_percent[count] = _FULL_COVERAGE
            count += 1
        for antecedent in range(2):
            name = spans.antecedents[span, antecedent]
            sense_count = min(index.names.stats[name].senses, _PARAMETERS.senses_per_antecedent) if name >= 0 else 0
            for rank in range(sense_count):
                level = 2 - antecedent if rank == 0 else 1
                count = _add_sense(index, sources, span_offset, count, index.names.sense_start[name] + rank, level, 0)
        if is_input:
            count = _add_nested_names(index, batch, spans.start[span], spans.end[span], sources, span_offset, count)
        sources.span[span_offset:count] = span
    offsets[-1] = count


@kernel
def _compute_source_features(
    index: Index,
    batch: TextBatch,
    spans: Spans,
    sources: _Sources,
    offsets: np.ndarray,
    first_name_token: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Fill the `sense`, `entity` and `source` groups of `rows`. `first_name_token` is scratch space."""
    find_unknown_persons(index, batch, first_name_token)
    for candidate in range(len(rows)):
        row, span, sense = rows[candidate], sources.span[candidate], sources.sense[candidate]
        later_sense = sources.sense[min(candidate + _PREFETCH_DISTANCE, len(rows) - 1)]
        prefetch(index.entities.stats, index.senses.entity[later_sense])
        entity = index.senses.entity[sense]
        row.sense = index.senses.stats[sense]
        row.entity = index.entities.stats[entity]
        source = row.source
        source.rank = candidate - offsets[span]
        is_single_token = spans.end[span] == spans.start[span] + 1
        if is_single_token and not (sources.antecedent_level[candidate] or row.name.is_boosted):
            source.is_unknown_person = is_unknown_person(index, batch, first_name_token, spans.start[span], entity)
        source.antecedent_level = sources.antecedent_level[candidate]
        source.coverage_percent = sources.coverage_percent[candidate]
        source.case_prior = row.sense.lower_prior if row.form.first_shape == LOWER else row.sense.capital_prior
        if sources.coverage_percent[candidate] == _FULL_COVERAGE:
            # Equation 3. Fractions are quantized as square roots, so their product is too.
            source.joint_prior = np.int64(row.sense.prior) * row.name.link_probability // 255
        else:
            # The priors of another name must not compete with those of the span's name.
            source.joint_prior = source.case_prior = 0
            row.sense.weight //= _PARAMETERS.indirect_weight_divisor
            row.sense.prior = row.sense.min_prior = row.sense.lower_prior = row.sense.capital_prior = 0
