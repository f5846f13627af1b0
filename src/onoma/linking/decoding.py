"""Converts scores to decisions: among the candidates of a span, and among overlapping spans."""

import numpy as np

from onoma.jit import kernel
from onoma.kb.quantization import quantize_fraction
from onoma.linking.candidates import Candidates
from onoma.linking.mention_detection import Spans
from onoma.text.spans import select_non_overlapping

_MAX_RANKED_CANDIDATES = 16  # Per span.
# Divides the pruning threshold of input spans. They are few and certainly mentions, so they can keep more candidates.
_INPUT_SPAN_THRESHOLD_DIVISOR = 5


def compute_span_softmax(scores: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each candidate's probability within its span, and the candidates ordered by span and descending score.

    A tie goes to the earlier candidate, which is the sense with the higher weight.
    """
    probability, order = np.empty(len(scores), np.float32), np.empty(len(scores), np.int64)
    _compute_span_softmax(scores, offsets, probability, order)
    return probability, order


def resolve_overlaps(spans: Spans, scores: np.ndarray, threshold: float) -> np.ndarray:
    """Return a mask of non-overlapping spans that reach `threshold`, selected greedily. The earlier span wins a tie."""
    eligible = (scores >= threshold).nonzero()[0]
    return select_non_overlapping(spans.start, spans.end, eligible[(-scores[eligible]).argsort(kind="stable")])


def select_plausible_candidates(
    scores: np.ndarray, spans: Spans, candidates: Candidates, min_ratio: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each candidate's probability, and the indices of those with `min_ratio` of their span's highest."""
    probability, order = compute_span_softmax(scores, candidates.offsets)
    is_kept = np.zeros(len(scores), np.bool_)
    _mark_plausible_candidates(spans, candidates, probability, order, min_ratio, is_kept)
    return probability, is_kept.nonzero()[0]


@kernel
def _compute_span_softmax(scores: np.ndarray, offsets: np.ndarray, probability: np.ndarray, order: np.ndarray) -> None:
    for span in range(len(offsets) - 1):
        start, end = offsets[span], offsets[span + 1]
        for candidate in range(start, end):  # A stable insertion sort.
            position = candidate
            while position > start and scores[order[position - 1]] < scores[candidate]:
                order[position] = order[position - 1]
                position -= 1
            order[position] = candidate
        total = 0.0
        for candidate in range(start, end):
            probability[candidate] = np.exp(scores[candidate] - scores[order[start]])
            total += probability[candidate]
        for candidate in range(start, end):
            probability[candidate] /= total


@kernel
def _mark_plausible_candidates(
    spans: Spans,
    candidates: Candidates,
    probability: np.ndarray,
    order: np.ndarray,
    min_ratio: float,
    is_kept: np.ndarray,
) -> None:
    """Fill `is_kept` and the `pruner_probability` feature."""
    for span in range(len(spans.start)):
        start, end = candidates.offsets[span], candidates.offsets[span + 1]
        ratio = min_ratio if spans.input_index[span] < 0 else min_ratio / _INPUT_SPAN_THRESHOLD_DIVISOR
        min_probability = probability[order[start]] * ratio
        for candidate in order[start : min(end, start + _MAX_RANKED_CANDIDATES)]:
            is_kept[candidate] = probability[candidate] >= min_probability
            candidates.rows[candidate].stage.pruner_probability = quantize_fraction(probability[candidate])


@kernel
def add_ranking_features(
    spans: Spans, offsets: np.ndarray, probability: np.ndarray, order: np.ndarray, rows: np.ndarray
) -> None:
    """Add to each span's row the probabilities of its two best candidates and of the spans that overlap it."""
    for span in range(len(rows)):
        stage = rows[span].stage
        stage.candidate_count = offsets[span + 1] - offsets[span]
        stage.ranker_probability = 1 + 254 * probability[order[offsets[span]]]  # Linear, on the bytes 1 to 255.
        stage.runner_up_probability = (
            quantize_fraction(probability[order[offsets[span] + 1]]) if stage.candidate_count > 1 else 0
        )
        for later_span in range(span + 1, len(rows)):
            if spans.start[later_span] >= spans.end[span]:
                break
            other = rows[later_span].stage
            stage.max_overlap_probability = max(stage.max_overlap_probability, other.mention_probability)
            other.max_overlap_probability = max(other.max_overlap_probability, stage.mention_probability)
