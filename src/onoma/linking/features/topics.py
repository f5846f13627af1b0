"""Topic features, the "theme centroids" of Pangloss 3.7.1.

The surface forms of a text are clustered, and each candidate is compared with the centroid of each cluster.
"""

from typing import NamedTuple

import numpy as np

from onoma.jit import kernel, kernel_helper
from onoma.kb.index import Words
from onoma.kb.quantization import quantize_signed
from onoma.linking.candidates import Candidates
from onoma.linking.features.context import Context
from onoma.linking.features.hdbscan import HdbscanWorkspace, cluster_points
from onoma.linking.mention_detection import Spans
from onoma.linking.text_batch import TextBatch
from onoma.text.embeddings import DIMENSIONS, add_scaled, add_word_vectors, dot, normalize_in_place, set_scaled
from onoma.text.hashing import find_row


class TopicParameters(NamedTuple):
    """The tuned values of the topic features.

    Attributes:
        max_points: The number of highest-weighted forms of a text that are clustered, since clustering is quadratic.
        term_weight_offset: Added to the norm of a phrase's vector, which stands in for its IDF.
        phrase_vector_weight: The weight of a form's phrase vector relative to its expected entity embedding. It is
            below 1 because the entities of a name are more informative than its words.
        max_cosine: The upper bound on the cosine of two points, which keeps their density finite.
    """

    max_points: int = 48
    term_weight_offset: float = 0.3
    phrase_vector_weight: float = 0.7
    max_cosine: float = 0.9


_PARAMETERS = TopicParameters()
_MIN_NORM = 1e-6  # Prevents division by zero.


class _Workspace(NamedTuple):
    """The points and topics of one text. A point is a surface form that takes part in clustering."""

    point_span: np.ndarray  # int64 [point]
    point_weight: np.ndarray  # float64 [point]: tf-idf, as in equation 1
    point_vectors: np.ndarray  # float32 [point, dimension]
    topic_sums: np.ndarray  # float32 [topic, dimension]
    topic_norm: np.ndarray  # float64 [topic]
    form_topic: np.ndarray  # int64 [form]: or -1
    form_point: np.ndarray  # int64 [form]
    scratch_vector: np.ndarray  # float32 [dimension]


def add_topic_features(
    words: Words, batch: TextBatch, spans: Spans, candidates: Candidates, context: Context, min_topic_size: int
) -> None:
    """Fill the topic features of the `similarity` group. A topic has at least `min_topic_size` surface forms."""
    capacity = _PARAMETERS.max_points
    vectors = np.empty((2 * capacity + 1, DIMENSIONS), np.float32)
    form_topic, form_point = np.full((2, len(context.representative)), -1)
    workspace = _Workspace(
        point_span=np.empty(capacity, np.int64),
        point_weight=np.empty(capacity),
        point_vectors=vectors[:capacity],
        topic_sums=vectors[capacity:-1],
        topic_norm=np.empty(capacity),
        form_topic=form_topic,
        form_point=form_point,
        scratch_vector=vectors[-1],
    )
    clustering = HdbscanWorkspace.allocate(capacity)
    _add_topic_features(words, batch.word_row, spans, candidates, context, min_topic_size, workspace, clustering)


@kernel_helper
def _embed_phrase(
    words: Words, word_row: np.ndarray, spans: Spans, context: Context, span: int, vector: np.ndarray
) -> float:
    """Set `vector` to the normalized phrase vector if one was trained, else to the normalized sum of the word vectors.

    Return the norm before normalization.
    """
    vector[:] = 0
    phrase_row = find_row(words.table, context.key[span]) if spans.end[span] - spans.start[span] > 1 else -1
    if 0 <= phrase_row < len(words.vectors):
        for i in range(len(vector)):
            vector[i] = words.vectors[phrase_row, i]
    else:
        add_word_vectors(vector, words.vectors, word_row, spans.start[span], spans.end[span], 1.0)
    return normalize_in_place(vector)


@kernel_helper
def _select_points(
    words: Words, word_row: np.ndarray, spans: Spans, context: Context, text_index: int, workspace: _Workspace
) -> int:
    """Fill the points of `workspace` with the text's highest-weighted forms, and return their count."""
    point_count = 0
    for span in range(context.span_offsets[text_index], context.span_offsets[text_index + 1]):
        form = context.form[span]
        if context.representative[form] != span:
            continue
        norm = _embed_phrase(words, word_row, spans, context, span, workspace.scratch_vector)
        term_weight = min(1.0, _PARAMETERS.term_weight_offset + norm)
        weight = np.sqrt(context.mention_count[form]) * term_weight * context.mention_probability[span]
        point = point_count
        if point_count == _PARAMETERS.max_points:  # Replace the point with the lowest weight.
            point = 0
            for other in range(point_count):
                point = other if workspace.point_weight[other] < workspace.point_weight[point] else point
            if workspace.point_weight[point] >= weight:
                continue
        point_count = min(point_count + 1, _PARAMETERS.max_points)
        workspace.point_span[point] = span
        workspace.point_weight[point] = weight
        set_scaled(workspace.point_vectors[point], workspace.scratch_vector, _PARAMETERS.phrase_vector_weight)
        add_scaled(workspace.point_vectors[point], context.form_embeddings[form], 1.0)
        normalize_in_place(workspace.point_vectors[point])
    return point_count


@kernel_helper
def _find_topics(
    context: Context, point_count: int, min_topic_size: int, workspace: _Workspace, clustering: HdbscanWorkspace
) -> int:
    """Cluster the points, fill the topics of `workspace` and return their count."""
    vectors = workspace.point_vectors
    for i in range(point_count):
        for j in range(i):
            # In high dimensions all Euclidean distances are similar, which would always yield a single cluster.
            cosine = min(max(np.float64(dot(vectors[i], vectors[j])), 0.0), _PARAMETERS.max_cosine)
            clustering.density[i, j] = clustering.density[j, i] = (cosine / (1 - cosine)) ** 2
    cluster_points(clustering, point_count, min_topic_size)
    topic_count = 0
    for label in range(point_count):
        if clustering.label[label] == label:
            topic_sum = workspace.topic_sums[topic_count]
            topic_sum[:] = 0
            for point in range(point_count):
                if clustering.label[point] == label:
                    add_scaled(topic_sum, vectors[point], workspace.point_weight[point])
                    form = context.form[workspace.point_span[point]]
                    workspace.form_topic[form] = topic_count
                    workspace.form_point[form] = point
            workspace.topic_norm[topic_count] = max(np.sqrt(dot(topic_sum, topic_sum)), _MIN_NORM)
            topic_count += 1
    return topic_count


@kernel
def _add_topic_features(
    words: Words,
    word_row: np.ndarray,
    spans: Spans,
    candidates: Candidates,
    context: Context,
    min_topic_size: int,
    workspace: _Workspace,
    clustering: HdbscanWorkspace,
) -> None:
    held_out_centroid = workspace.scratch_vector
    for text_index in range(len(context.span_offsets) - 1):
        point_count = _select_points(words, word_row, spans, context, text_index, workspace)
        topic_count = _find_topics(context, point_count, min_topic_size, workspace, clustering)
        if not topic_count:
            continue
        for span in range(context.span_offsets[text_index], context.span_offsets[text_index + 1]):
            span_topic, point = workspace.form_topic[context.form[span]], workspace.form_point[context.form[span]]
            if span_topic >= 0:  # The form is held out of its topic, or it would support its candidates.
                set_scaled(held_out_centroid, workspace.topic_sums[span_topic], 1.0)
                add_scaled(held_out_centroid, workspace.point_vectors[point], -workspace.point_weight[point])
                normalize_in_place(held_out_centroid)
            for candidate in range(candidates.offsets[span], candidates.offsets[span + 1]):
                embedding = context.candidate_embeddings[candidate]
                max_cosine, min_cosine, cosine_sum = -1.0, 1.0, 0.0
                for topic in range(topic_count):
                    cosine = (
                        dot(embedding, held_out_centroid)
                        if topic == span_topic
                        else dot(embedding, workspace.topic_sums[topic]) / workspace.topic_norm[topic]
                    )
                    max_cosine = max(max_cosine, cosine)
                    min_cosine = min(min_cosine, cosine)
                    cosine_sum += cosine
                features = candidates.rows[candidate].similarity
                features.topic_count = topic_count
                features.max_topic = quantize_signed(max_cosine)
                features.min_topic = quantize_signed(min_cosine)
                features.mean_topic = quantize_signed(cosine_sum / topic_count)
