"""The data flow of Pangloss (section 3.2) for a batch of texts, as a cascade of four models.

    mention detector    scores every matched name, and drops the improbable mentions
    pruner              scores their candidates on the cheap features, and drops the implausible ones
    ranker              orders the remaining candidates, with topic and coherence features added
    abstain model       scores each span's best candidate

Each method returns the feature rows that the next model reads, which are also that model's training input.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from onoma.boosting import sigmoid
from onoma.kb.knowledge_base import KnowledgeBase
from onoma.kb.priors import compute_link_penalties
from onoma.kb.quantization import quantize_fraction
from onoma.linking.candidates import Candidates, generate_candidates
from onoma.linking.decoding import add_ranking_features, compute_span_softmax, select_plausible_candidates
from onoma.linking.features.coherence import add_coherence_features
from onoma.linking.features.context import estimate_context
from onoma.linking.features.mention import compute_mention_features
from onoma.linking.features.schema import (
    BOOSTED_NAME_COLUMN,
    LINK_PROBABILITY_COLUMN,
    MENTION_PROBABILITY_COLUMN,
    PRUNER_MARGIN_COLUMNS,
    RANKER_MARGIN_COLUMNS,
    UNKNOWN_PERSON_COLUMN,
    add_margin_features,
    take_rows,
    view_as_matrix,
)
from onoma.linking.features.similarity import add_similarity_features
from onoma.linking.features.topics import add_topic_features
from onoma.linking.label_offsets import LabelOffsetTable
from onoma.linking.mention_detection import Spans, detect_spans, merge_input_spans
from onoma.linking.model import GIVEN_SPANS, PRUNER, Model
from onoma.linking.preprocessing import preprocess_texts
from onoma.linking.text_batch import TextBatch
from onoma.text.tokenizer import TextSpans

# Added to the mention log-odds of a capitalised name that the user listed. The mention detector would otherwise treat
# "PTO" or "Checkout" as ordinary office vocabulary.
_BOOSTED_NAME_BONUS = np.float32(1.5)
# Subtracted from the link log-odds of the surname of a person whom the knowledge base lacks.
_UNKNOWN_PERSON_PENALTY = np.float32(5)


class SpanFeatures(NamedTuple):
    """Spans and their feature rows: the input of the mention detector."""

    batch: TextBatch
    spans: Spans
    rows: np.ndarray  # FEATURE_ROW [span]


class ScoredCandidates(NamedTuple):
    """Spans with at least one candidate each: the input of the pruner and of the ranker."""

    batch: TextBatch
    spans: Spans
    candidates: Candidates
    scores: np.ndarray  # float32 [candidate]: the sum over the previous stages


class Ranking(NamedTuple):
    """Spans with ranked candidates: the input of the abstain model."""

    batch: TextBatch
    spans: Spans
    candidates: Candidates
    probability: np.ndarray  # float32 [candidate]: within its span
    order: np.ndarray  # int64 [candidate]: by span, then by descending probability
    rows: np.ndarray  # FEATURE_ROW [span]: the best candidate's

    @property
    def best_entity(self) -> np.ndarray:
        """The entity of each span's best candidate."""
        return self.candidates.entity[self.order[self.candidates.offsets[:-1]]]


@dataclass(frozen=True)
class Cascade:
    """The stages of `model`, applied with the index of `kb`."""

    kb: KnowledgeBase
    model: Model

    @cached_property
    def _label_offsets(self) -> LabelOffsetTable | None:
        return LabelOffsetTable(self.model.label_offsets, self.kb) if self.model.label_offsets else None

    @cached_property
    def _link_penalties(self) -> np.ndarray:
        return compute_link_penalties(self.kb.root.manifest)

    def rank_texts(self, texts: Sequence[str], input_spans: TextSpans | None = None) -> Ranking:
        """Run all stages before the abstain model. `input_spans` holds (text, start, end) rows of known mentions."""
        return self.rank_candidates(self.prune_candidates(self.find_candidates(self.find_spans(texts, input_spans))))

    def find_spans(self, texts: Sequence[str], input_spans: TextSpans | None) -> SpanFeatures:
        """Return the spans of `texts` that may be mentions, including `input_spans`, with their features."""
        index = self.kb.index
        batch = preprocess_texts(index, texts)
        spans = detect_spans(index, batch)
        if input_spans is not None:
            spans = merge_input_spans(index, batch, spans, *batch.tokens.spans_to_token_ranges(input_spans))
        return SpanFeatures(batch, spans, compute_mention_features(index, batch, spans))

    def find_candidates(self, span_features: SpanFeatures) -> ScoredCandidates:
        """Apply the mention detector, and return the remaining spans' candidates with the pruner's features."""
        index, settings, label_offsets = self.kb.index, self.model.settings, self._label_offsets
        batch, spans, rows = span_features
        matrix = view_as_matrix(rows)
        bonus = _BOOSTED_NAME_BONUS * matrix[:, BOOSTED_NAME_COLUMN]
        log_odds = self.model.forests.mention_detector.predict(matrix) + bonus
        probability = np.maximum(sigmoid(log_odds), spans.input_index >= 0)
        matrix[:, MENTION_PROBABILITY_COLUMN] = quantize_fraction(probability)
        has_positive_offset = label_offsets is not None and label_offsets.has_positive_offset(spans.compute_keys(batch))
        kept = np.flatnonzero((probability >= settings.min_mention_probability) | has_positive_offset)
        spans = spans.take(kept)

        candidates = generate_candidates(index, batch, spans, take_rows(rows, kept))
        has_candidates = candidates.offsets[1:] > candidates.offsets[:-1]
        if not has_candidates.all():
            spans = spans.take(np.flatnonzero(has_candidates))
            candidates = candidates._replace(offsets=np.unique(candidates.offsets))
        add_similarity_features(index, batch, spans, candidates, settings.near_window, settings.wide_window)
        add_margin_features(candidates.matrix, candidates.offsets, PRUNER_MARGIN_COLUMNS)
        scores = np.zeros(len(candidates.entity), np.float32)
        if label_offsets:
            name_keys = spans.compute_keys(batch)[candidates.span_index]
            scores += label_offsets.get_offsets(PRUNER, name_keys, candidates.entity)
        return ScoredCandidates(batch, spans, candidates, scores)

    def prune_candidates(self, scored: ScoredCandidates) -> ScoredCandidates:
        """Apply the pruner, and return the remaining candidates with the ranker's features."""
        index, settings = self.kb.index, self.model.settings
        batch, spans, candidates, scores = scored
        scores = scores + self.model.forests.pruner.predict(candidates.matrix)
        probability, kept = select_plausible_candidates(scores, spans, candidates, settings.min_candidate_ratio)
        candidates = candidates.take(kept)
        context = estimate_context(index, batch, spans, candidates, probability[kept])
        add_topic_features(index.words, batch, spans, candidates, context, settings.min_topic_size)
        add_coherence_features(index.entities, self.kb.root.manifest["documents"], batch, spans, candidates, context)
        add_margin_features(candidates.matrix, candidates.offsets, RANKER_MARGIN_COLUMNS)
        return ScoredCandidates(batch, spans, candidates, scores[kept])

    def rank_candidates(self, scored: ScoredCandidates) -> Ranking:
        """Apply the ranker, and return the ranking with the abstain model's features."""
        batch, spans, candidates, scores = scored
        scores = scores + self.model.forests.ranker.predict(candidates.matrix)
        probability, order = compute_span_softmax(scores, candidates.offsets)
        rows = take_rows(candidates.rows, order[candidates.offsets[:-1]])
        add_ranking_features(spans, candidates.offsets, probability, order, rows)
        return Ranking(batch, spans, candidates, probability, order, rows)

    def predict_confidence(self, ranking: Ranking, task: str) -> np.ndarray:
        """Return the probability that each span is a mention of its best candidate, by the abstain model of `task`."""
        log_odds = self.model.get_forest(task).predict(view_as_matrix(ranking.rows))
        return sigmoid(log_odds + self.compute_offsets(ranking, task))

    def compute_offsets(self, ranking: Ranking, task: str) -> np.ndarray:
        """Return per-span log-odds offsets: unknown-person penalty, label offsets and knowledge-base link penalty."""
        matrix = view_as_matrix(ranking.rows)
        offsets = -_UNKNOWN_PERSON_PENALTY * matrix[:, UNKNOWN_PERSON_COLUMN]
        if self._label_offsets:
            name_keys = ranking.spans.compute_keys(ranking.batch)
            offsets += self._label_offsets.get_offsets(task, name_keys, ranking.best_entity)
        return offsets if task == GIVEN_SPANS else offsets - self._link_penalties[matrix[:, LINK_PROBABILITY_COLUMN]]
