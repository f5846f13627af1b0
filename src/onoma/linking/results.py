"""Converts the cascade's arrays to links. Python objects are created only here, and only for the selected spans."""

from collections.abc import Iterable, Sequence
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from onoma.documents import (
    Alternative,
    Document,
    Link,
    apply_predictions,
    list_link_spans,
    make_named_tuples,
    round_scores,
)
from onoma.kb.index import CLOSING_MARKS
from onoma.kb.knowledge_base import KnowledgeBase
from onoma.linking.cascade import Cascade, Ranking
from onoma.linking.decoding import resolve_overlaps
from onoma.linking.features.schema import CLOSING_MARK_COLUMN, view_as_matrix
from onoma.linking.model import GIVEN_SPANS
from onoma.text.spans import build_links

_MAX_ALTERNATIVES = 3
_MIN_ALTERNATIVE_PROBABILITY = 0.02  # Within its span.
# The code point for each value of the `closing_mark` feature. The value 0 matches no character.
_CLOSING_MARK_CODES = np.array([0xFFFFFFFF, *map(ord, CLOSING_MARKS)], np.uint32)


class Predictions(NamedTuple):
    """The links of a batch of passages, and the ranking that they come from."""

    links: Sequence[Sequence[Link]]  # per passage
    ranking: Ranking
    span_indices: np.ndarray  # the span in `ranking` of every link, in order; -1 for an input span without candidates


def predict_links(
    cascade: Cascade, passages: Sequence[Document], *, kind: str, spans: bool, threshold: float
) -> Predictions:
    """Run `cascade` once over `passages`. With `spans`, the mentions are the passages' links and `kind` is unused."""
    if spans:
        return _link_input_spans(cascade, passages, threshold)
    return _link_detected_spans(cascade, passages, kind, threshold)


def _link_detected_spans(cascade: Cascade, passages: Sequence[Document], kind: str, threshold: float) -> Predictions:
    """Return the non-overlapping links that reach `threshold`."""
    texts = [passage.text for passage in passages]
    ranking = cascade.rank_texts(texts)
    scores = round_scores(cascade.predict_confidence(ranking, kind))
    span_indices = np.flatnonzero(resolve_overlaps(ranking.spans, scores, threshold))
    tokens, end_token = ranking.batch.tokens, ranking.spans.end[span_indices]
    text_index, start, end = tokens.token_ranges_to_spans(ranking.spans.start[span_indices], end_token)
    closing_mark = _CLOSING_MARK_CODES[view_as_matrix(ranking.rows)[span_indices, CLOSING_MARK_COLUMN]]
    # A period before a comma ends an abbreviation, as in "Mobile, Ala., said".
    next_position = tokens.end[end_token - 1]
    closing_mark[(tokens.codes[next_position] == ord(".")) & (tokens.codes[next_position + 1] == ord(","))] = ord(".")
    end = end + tokens.ends_with(end_token, closing_mark)
    links = build_links(texts, text_index, start, end, _build_link_columns(cascade.kb, ranking, scores, span_indices))
    return Predictions(links, ranking, span_indices)


def _link_input_spans(cascade: Cascade, passages: Sequence[Document], threshold: float) -> Predictions:
    """Return each link of `passages` with its entity, which is None if no candidate reaches `threshold`."""
    input_spans = list_link_spans(passages)
    ranking = cascade.rank_texts([passage.text for passage in passages], input_spans)
    ranked_inputs = np.flatnonzero(ranking.spans.input_index >= 0)
    span_indices = np.full(len(input_spans), -1)
    span_indices[ranking.spans.input_index[ranked_inputs]] = ranked_inputs
    scores = round_scores(cascade.predict_confidence(ranking, GIVEN_SPANS))
    rows = zip(*_build_link_columns(cascade.kb, ranking, scores, span_indices[span_indices >= 0]), strict=False)
    predictions = (next(rows) if span >= 0 else None for span in span_indices.tolist())
    return Predictions(apply_predictions(passages, predictions, threshold, ("qid",)), ranking, span_indices)


def _build_link_columns(
    kb: KnowledgeBase, ranking: Ranking, scores: np.ndarray, span_indices: np.ndarray
) -> list[Iterable[Any]]:
    """Return the entity ids, scores, alternatives and extra fields of the spans at `span_indices`."""
    entities, offsets, probability = kb.index.entities, ranking.candidates.offsets, ranking.probability
    link_count = len(span_indices)
    # These arrays are [link, 1 + alternative], with the best candidate in column 0.
    positions = offsets[span_indices, None] + np.arange(1 + _MAX_ALTERNATIVES)
    top_candidates = ranking.order[np.minimum(positions, len(probability) - 1)]
    top_probability = probability[top_candidates]
    top_entities = ranking.candidates.entity[top_candidates]
    top_scores = round_scores(scores[span_indices, None] * top_probability / top_probability[:, :1])
    is_alternative = (positions < offsets[span_indices + 1, None]) & (top_probability >= _MIN_ALTERNATIVE_PROBABILITY)
    is_alternative[:, 0] = False

    ids = entities.ids.take(np.concatenate([top_entities[:, 0], top_entities[is_alternative]]))
    alternatives = make_named_tuples(Alternative, ids[link_count:], top_scores[is_alternative].tolist())
    alternative_offsets = [0, *is_alternative.sum(axis=1).cumsum().tolist()]
    alternatives_by_link = [alternatives[start:end] for start, end in pairwise(alternative_offsets)]
    fields = (
        [{"qid": f"Q{qid}"} if qid else None for qid in entities.qid[top_entities[:, 0]].tolist()]
        if kb.has_qids
        else repeat(None)
    )
    return [ids[:link_count], scores[span_indices].tolist(), alternatives_by_link, fields]
