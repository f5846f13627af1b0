"""Semantic similarity (Pangloss 3.7.1): compares each candidate's embedding with the words around its span."""

from typing import NamedTuple

import numpy as np

from onoma.jit import kernel, kernel_helper, prefetch
from onoma.kb.index import Index
from onoma.kb.quantization import quantize_count, quantize_signed
from onoma.linking.candidates import Candidates
from onoma.linking.mention_detection import Spans
from onoma.linking.text_batch import TextBatch
from onoma.text.embeddings import (
    CODE_BYTES,
    DIMENSIONS,
    add_scaled,
    add_word_vectors,
    decode_into,
    dot,
    normalize_in_place,
    set_scaled,
)

_WINDOW_COUNT = 3
_NEAR, _WIDE, _DOCUMENT = range(_WINDOW_COUNT)
# These scale a feature to the range of its quantizer.
_NORM_SCALE = 10
_DISTANCE_SCALE = 4
_PREFETCH_DISTANCE = 8  # In candidates.


class _Workspace(NamedTuple):
    """The state of the sliding windows, and scratch vectors."""

    sums: np.ndarray  # float32 [window, dimension]: integer values, so sliding accumulates no rounding error
    bounds: np.ndarray  # int64 [window, 2]: token ranges
    centroids: np.ndarray  # float32 [window, dimension]
    mention_vector: np.ndarray  # float32 [dimension]
    entity_vector: np.ndarray  # float32 [dimension]


def add_similarity_features(
    index: Index, batch: TextBatch, spans: Spans, candidates: Candidates, near_window: int, wide_window: int
) -> None:
    """Compare each candidate with `near_window` words on each side, with `wide_window` words and with the text."""
    vectors = np.zeros((2 * _WINDOW_COUNT + 2, DIMENSIONS), np.float32)
    workspace = _Workspace(
        sums=vectors[:_WINDOW_COUNT],
        bounds=np.zeros((_WINDOW_COUNT, 2), np.int64),
        centroids=vectors[_WINDOW_COUNT:-2],
        mention_vector=vectors[-2],
        entity_vector=vectors[-1],
    )
    window_sizes = np.array([near_window, wide_window, len(batch.word_row)])
    _add_similarity_features(index, batch, spans, candidates, window_sizes, workspace)


@kernel_helper
def _slide_window(index: Index, batch: TextBatch, total: np.ndarray, bounds: np.ndarray, start: int, end: int) -> None:
    """Update `total` from the sum of the word vectors in `bounds` to that of the token range [start, end)."""
    if start >= bounds[1]:
        total[:] = 0
        bounds[:] = start
    add_word_vectors(total, index.words.vectors, batch.word_row, bounds[0], start, -1.0)
    add_word_vectors(total, index.words.vectors, batch.word_row, bounds[1], end, 1.0)
    add_word_vectors(total, index.words.vectors, batch.word_row, end, bounds[1], -1.0)
    bounds[0], bounds[1] = start, end


@kernel
def _add_similarity_features(
    index: Index,
    batch: TextBatch,
    spans: Spans,
    candidates: Candidates,
    window_sizes: np.ndarray,
    workspace: _Workspace,
) -> None:
    mention_vector, entity_vector = workspace.mention_vector, workspace.entity_vector
    last_candidate = len(candidates.entity) - 1
    for span in range(len(spans.start)):
        start, end = spans.start[span], spans.end[span]
        text_index = batch.text_index[start]
        text_start, text_end = batch.tokens.token_offsets[text_index], batch.tokens.token_offsets[text_index + 1]
        mention_vector[:] = 0
        add_word_vectors(mention_vector, index.words.vectors, batch.word_row, start, end, 1.0)
        wide_norm = document_norm = 0.0
        for window in range(_WINDOW_COUNT):
            total, centroid = workspace.sums[window], workspace.centroids[window]
            window_start = max(text_start, start - window_sizes[window])
            window_end = min(text_end, end + window_sizes[window])
            _slide_window(index, batch, total, workspace.bounds[window], window_start, window_end)
            set_scaled(centroid, total, 1.0)
            add_scaled(centroid, mention_vector, -1.0)
            # After the loop, these hold the norms of the last two windows.
            wide_norm, document_norm = document_norm, normalize_in_place(centroid)
        normalize_in_place(mention_vector)
        wide_word_count = workspace.bounds[_WIDE, 1] - workspace.bounds[_WIDE, 0] - (end - start)
        wide_mean_norm = wide_norm / max(wide_word_count, 1)
        quantized_document_norm = quantize_count(_NORM_SCALE * document_norm)
        for candidate in range(candidates.offsets[span], candidates.offsets[span + 1]):
            features = candidates.rows[candidate].similarity
            later_entity = candidates.entity[min(candidate + _PREFETCH_DISTANCE, last_candidate)]
            prefetch(index.entities.codes, CODE_BYTES * np.int64(later_entity))
            decode_into(entity_vector, index.entities.codes[candidates.entity[candidate]])
            wide_cosine = dot(entity_vector, workspace.centroids[_WIDE])
            features.mention = quantize_signed(dot(entity_vector, mention_vector))
            features.near_window = quantize_signed(dot(entity_vector, workspace.centroids[_NEAR]))
            features.wide_window = quantize_signed(wide_cosine)
            features.document = quantize_signed(dot(entity_vector, workspace.centroids[_DOCUMENT]))
            # The Euclidean distance to the window's mean vector, minus 1.
            distance = np.sqrt(max(1 + wide_mean_norm * (wide_mean_norm - 2 * wide_cosine), 0.0)) - 1
            features.wide_distance = quantize_signed(_DISTANCE_SCALE * distance)
            features.wide_word_count = min(wide_word_count, 255)
            features.document_norm = quantized_document_norm
