"""Coherence features: how related a candidate is to the other probable entities of its text."""

from typing import Any, NamedTuple

import numpy as np

from onoma.jit import kernel, kernel_helper, prefetch
from onoma.kb.index import TITLE_KEYWORD_COUNT, Entities
from onoma.kb.quantization import quantize_count, quantize_fraction, quantize_signed
from onoma.linking.candidates import Candidates
from onoma.linking.features.context import Context
from onoma.linking.mention_detection import Spans
from onoma.linking.text_batch import TextBatch
from onoma.text.embeddings import DIMENSIONS, add_scaled, dot, normalize_in_place, set_scaled
from onoma.text.hashing import KeyTable, extend_phrase_hash, find_or_insert


class CoherenceParameters(NamedTuple):
    """The tuned values of the coherence features.

    Attributes:
        min_vote: The minimum joint probability of a candidate that contributes to co-occurrence.
        max_excluded: The maximum number of representative mentions that are excluded from one span's context.
        neighbours_per_side: The number of adjacent mentions on each side for `neighbour_similarity`.
        neighbour_window: The number of spans on each side that are searched for those mentions.
        max_support: The value at which `support` saturates.
        max_cooccurrence: The value at which `cooccurrence` saturates.
        max_document_vote: The value at which `max_document_vote` saturates.
        keyword_match_levels: The number of steps from no matched title keyword to all of them.
        context_weight_scale: Scales `context_weight` to the range of its quantizer.
    """

    min_vote: float = 0.01
    max_excluded: int = 4
    neighbours_per_side: int = 2
    neighbour_window: int = 8
    max_support: int = 3
    max_cooccurrence: int = 2
    max_document_vote: int = 3
    keyword_match_levels: int = 6
    context_weight_scale: int = 10


_PARAMETERS = CoherenceParameters()
_VOTE_SCALE = 1 << 16  # Votes are fixed-point integers, so subtracting them restores exactly 0.
_MAX_VOTE_TABLE_BITS = 20
_KEYWORD_MASK = np.uint64(0xFFFF)  # The bits of a word's key that `Entities.title_keywords` stores.
_PREFETCH_STEP = 4  # In candidates.


class _Workspace(NamedTuple):
    """Scratch arrays of `_add_coherence_features`."""

    document_votes: np.ndarray  # int32 [corpus document, modulo the length]: the votes of the entities it links to
    is_in_text: np.ndarray  # uint16 [word key & _KEYWORD_MASK]
    excluded: np.ndarray  # int64: representative mentions that must not support the current span
    neighbour_forms: np.ndarray  # int64
    text_centroid: np.ndarray  # float32 [dimension]
    context_centroid: np.ndarray  # float32 [dimension]: `text_centroid` without the excluded mentions


def add_coherence_features(
    entities: Entities, document_count: int, batch: TextBatch, spans: Spans, candidates: Candidates, context: Context
) -> None:
    """Fill the `coherence` group. `document_count` is the size of the corpus in which co-occurrence was counted."""
    candidate_count = len(candidates.entity)
    table = KeyTable.with_capacity(2 * candidate_count)
    table_rows = np.empty((2, candidate_count), np.int32)
    _add_support_features(batch, spans, candidates, context, table, table_rows, np.zeros((3, 2 * candidate_count)))
    workspace = _Workspace(
        document_votes=np.zeros(1 << min(document_count.bit_length(), _MAX_VOTE_TABLE_BITS), np.int32),
        is_in_text=np.zeros(int(_KEYWORD_MASK) + 1, np.uint16),
        excluded=np.empty(_PARAMETERS.max_excluded, np.int64),
        neighbour_forms=np.empty(2 * _PARAMETERS.neighbours_per_side, np.int64),
        text_centroid=np.empty(DIMENSIONS, np.float32),
        context_centroid=np.empty(DIMENSIONS, np.float32),
    )
    _add_coherence_features(entities, batch, spans, candidates, context, workspace)


@kernel
def _add_support_features(
    batch: TextBatch,
    spans: Spans,
    candidates: Candidates,
    context: Context,
    table: KeyTable,
    table_rows: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill `support`, the entity's votes from the text's other forms, and `agreement`, its mean probability per form.

    `table` has a row for each (text, entity) and (form, entity) pair, and `table_rows` holds each candidate's two rows.
    """
    vote_sums, probability_sums, form_counts = sums[0], sums[1], sums[2]
    row_count = 0
    for span in range(len(spans.start)):
        form_counts[context.form[span]] += 1
        for candidate in range(candidates.offsets[span], candidates.offsets[span + 1]):
            probability = context.candidate_probability[candidate]
            for level, group in enumerate((2 * batch.text_index[spans.start[span]], 2 * context.form[span] + 1)):
                key = extend_phrase_hash(np.uint64(group), np.uint64(candidates.entity[candidate]))
                row = find_or_insert(table, key, row_count)
                table_rows[level, candidate] = row
                row_count += row == row_count
                vote_sums[row] += probability * context.mention_probability[span] * context.is_mention[span]
                probability_sums[row] += probability
    for span in range(len(spans.start)):
        for candidate in range(candidates.offsets[span], candidates.offsets[span + 1]):
            features = candidates.rows[candidate].coherence
            text_row, form_row = table_rows[0, candidate], table_rows[1, candidate]
            features.support = quantize_fraction((vote_sums[text_row] - vote_sums[form_row]) / _PARAMETERS.max_support)
            features.agreement = quantize_fraction(probability_sums[form_row] / form_counts[context.form[span]])


@kernel_helper
def _add_votes(
    entities: Entities, candidates: Candidates, context: Context, span: int, sign: int, document_votes: np.ndarray
) -> None:
    """Add the votes of `span` to the corpus documents that link to its candidates. A `sign` of -1 subtracts them."""
    mask = np.uint32(len(document_votes) - 1)
    for candidate in range(candidates.offsets[span], candidates.offsets[span + 1]):
        vote = context.mention_probability[span] * context.candidate_probability[candidate]
        entity = candidates.entity[candidate]
        documents = entities.documents[entities.document_offsets[entity] : entities.document_offsets[entity + 1]]
        if vote >= _PARAMETERS.min_vote:
            increment = sign * np.int64(_VOTE_SCALE * vote / np.sqrt(len(documents) + 1))
            for i in range(len(documents)):
                document_votes[np.uint32(documents[i]) & mask] += increment


@kernel_helper
def _find_excluded_and_neighbours(
    spans: Spans, context: Context, span: int, text_start: int, text_end: int, workspace: _Workspace
) -> tuple[int, int]:
    """Fill `workspace.excluded` and `workspace.neighbour_forms` for `span`, and return both counts.

    The excluded mentions are the representatives of the span's form and of the mentions that overlap it.
    [text_start, text_end) is the range of the text's spans.
    """
    excluded_count = neighbour_count = 0
    form = context.form[span]
    if context.representative[form] >= 0:
        workspace.excluded[0] = context.representative[form]
        excluded_count = 1
    for direction in (-1, 1):
        max_neighbour_count = neighbour_count + _PARAMETERS.neighbours_per_side
        for distance in range(1, _PARAMETERS.neighbour_window + 1):
            other = span + direction * distance
            if not text_start <= other < text_end or neighbour_count == max_neighbour_count:
                break
            if not context.is_mention[other] or context.form[other] == form:
                continue
            if spans.start[other] >= spans.end[span] or spans.end[other] <= spans.start[span]:
                workspace.neighbour_forms[neighbour_count] = context.form[other]
                neighbour_count += 1
                continue
            representative = context.representative[context.form[other]]
            should_append = excluded_count < _PARAMETERS.max_excluded
            for i in range(excluded_count):
                should_append &= workspace.excluded[i] != representative
            if should_append:
                workspace.excluded[excluded_count] = representative
                excluded_count += 1
    return excluded_count, neighbour_count


@kernel_helper
def _add_cooccurrence_features(entities: Entities, entity: int, document_votes: np.ndarray, features: Any) -> None:
    documents = entities.documents[entities.document_offsets[entity] : entities.document_offsets[entity + 1]]
    mask = np.uint32(len(document_votes) - 1)
    total_vote = max_vote = 0
    for i in range(len(documents)):
        vote = document_votes[np.uint32(documents[i]) & mask]
        total_vote += vote
        max_vote = max(max_vote, vote)
    if len(documents):
        # The sum, over the text's other entities, of the cosine between the two sets of documents.
        divisor = _PARAMETERS.max_cooccurrence * _VOTE_SCALE * np.sqrt(len(documents) + 1)
        features.cooccurrence = quantize_fraction(total_vote / divisor)
        features.max_document_vote = quantize_fraction(max_vote / (_PARAMETERS.max_document_vote * _VOTE_SCALE))


@kernel_helper
def _add_keyword_features(keywords: np.ndarray, span_keys: np.ndarray, is_in_text: np.ndarray, features: Any) -> None:
    """Count the title `keywords` that the span lacks, such as "planet" or "Texas", and those found in the text."""
    keyword_count = match_count = 0
    for i in range(TITLE_KEYWORD_COUNT):
        is_outside_span = keywords[i] > 0
        for key in span_keys:
            is_outside_span &= key & _KEYWORD_MASK != keywords[i]
        keyword_count += is_outside_span
        match_count += is_outside_span and is_in_text[keywords[i]] > 0
    features.keyword_count = keyword_count
    features.keyword_match_level = (
        1 + _PARAMETERS.keyword_match_levels * match_count // keyword_count if keyword_count else 0
    )


@kernel_helper
def _prefetch_entities(entities: Entities, candidate_entities: np.ndarray, candidate: int) -> None:
    """Prefetch for later candidates in two stages, since the address of the documents depends on their offset."""
    if candidate + 2 * _PREFETCH_STEP < len(candidate_entities):
        entity = candidate_entities[candidate + 2 * _PREFETCH_STEP]
        prefetch(entities.document_offsets, entity)
        prefetch(entities.title_keywords, TITLE_KEYWORD_COUNT * np.int64(entity))
        prefetch(entities.documents, entities.document_offsets[candidate_entities[candidate + _PREFETCH_STEP]])


@kernel
def _add_coherence_features(
    entities: Entities, batch: TextBatch, spans: Spans, candidates: Candidates, context: Context, workspace: _Workspace
) -> None:
    tokens, document_votes = batch.tokens, workspace.document_votes
    for text_index in range(len(context.span_offsets) - 1):
        text_start, text_end = context.span_offsets[text_index], context.span_offsets[text_index + 1]
        text_keys = tokens.key[tokens.token_offsets[text_index] : tokens.token_offsets[text_index + 1]]

        # Accumulate the words, votes and centroid of the whole text.
        for key in text_keys:
            workspace.is_in_text[key & _KEYWORD_MASK] = 1
        workspace.text_centroid[:] = 0
        text_weight = 0.0
        for span in range(text_start, text_end):
            if context.representative[context.form[span]] == span:
                weight = np.float64(context.mention_probability[span])
                _add_votes(entities, candidates, context, span, 1, document_votes)
                add_scaled(workspace.text_centroid, context.form_embeddings[context.form[span]], weight)
                text_weight += weight

        # Score each span's candidates with its excluded mentions temporarily subtracted.
        for span in range(text_start, text_end):
            excluded_count, neighbour_count = _find_excluded_and_neighbours(
                spans, context, span, text_start, text_end, workspace
            )
            set_scaled(workspace.context_centroid, workspace.text_centroid, 1.0)
            context_weight = text_weight
            for excluded in workspace.excluded[:excluded_count]:
                weight = np.float64(context.mention_probability[excluded])
                _add_votes(entities, candidates, context, excluded, -1, document_votes)
                add_scaled(workspace.context_centroid, context.form_embeddings[context.form[excluded]], -weight)
                context_weight -= weight
            normalize_in_place(workspace.context_centroid)
            quantized_weight = quantize_count(_PARAMETERS.context_weight_scale * max(context_weight, 0.0))
            span_keys = tokens.key[spans.start[span] : spans.end[span]]
            for candidate in range(candidates.offsets[span], candidates.offsets[span + 1]):
                features, entity = candidates.rows[candidate].coherence, candidates.entity[candidate]
                embedding = context.candidate_embeddings[candidate]
                _prefetch_entities(entities, candidates.entity, candidate)
                _add_cooccurrence_features(entities, entity, document_votes, features)
                _add_keyword_features(entities.title_keywords[entity], span_keys, workspace.is_in_text, features)
                features.context_weight = quantized_weight
                features.entity_similarity = quantize_signed(dot(embedding, workspace.context_centroid))
                for form in workspace.neighbour_forms[:neighbour_count]:
                    cosine = dot(embedding, context.form_embeddings[form])
                    features.neighbour_similarity = max(features.neighbour_similarity, quantize_signed(cosine))
            for excluded in workspace.excluded[:excluded_count]:
                _add_votes(entities, candidates, context, excluded, 1, document_votes)

        # Reset the workspace for the next text.
        for span in range(text_start, text_end):
            if context.representative[context.form[span]] == span:
                _add_votes(entities, candidates, context, span, -1, document_votes)
        for key in text_keys:
            workspace.is_in_text[key & _KEYWORD_MASK] = 0
