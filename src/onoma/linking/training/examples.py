"""Converts labelled documents to training examples for each stage of the cascade."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from onoma.documents import UNANSWERED, Document, batch_documents
from onoma.kb.knowledge_base import KnowledgeBase
from onoma.kb.lookup import find_entity_rows
from onoma.linking.cascade import Cascade, SpanFeatures
from onoma.linking.features.schema import FEATURE_NAMES, view_as_matrix
from onoma.linking.mention_detection import Spans
from onoma.linking.model import GIVEN_SPANS, Model
from onoma.linking.text_batch import TextBatch
from onoma.text.characters import fold_text
from onoma.text.spans import mark_covered

# The relative weight of a wiki link to an entity without page views. Editors link obscure pages and outdated titles
# far more often than other writers mention them.
_OBSCURE_ENTITY_WEIGHT = 0.2
_BATCH_CHARACTERS = 200_000
# The label of a span is the row of its entity or one of these codes. Comparisons rely on their descending order.
NOT_IN_KB, ANY_ENTITY, NO_ENTITY, NO_MENTION, UNLABELLED = range(-1, -6, -1)


@dataclass(frozen=True)
class TrainingSet:
    """Labelled documents, and how to train on them.

    Attributes:
        documents: The labelled documents.
        kb: The knowledge base to compute the features with.
        tasks: The abstain models that the labels are valid for: 'all', 'names' and GIVEN_SPANS.
        weight: The weight of each example.
        is_sparse: Whether most concepts are left unlinked, as on a wiki. This is a feature, so that the trees learn to
            discount those negative examples.
        spellings: If not None, it is filled with the spelling of each name key in the examples.
    """

    documents: Sequence[Document]
    kb: KnowledgeBase
    tasks: tuple[str, ...]
    weight: float = 1
    is_sparse: bool = False
    spellings: dict[int, str] | None = None

    @cached_property
    def _entity_rows(self) -> dict[str, int]:
        ids = (link.entity for document in self.documents for link in document.links if isinstance(link.entity, str))
        return find_entity_rows(self.kb, ids)

    def encode_label(self, entity: object) -> int:
        """Return the entity row or the label code for the `entity` of a link."""
        if isinstance(entity, str):
            return self._entity_rows.get(entity, NOT_IN_KB)
        return ANY_ENTITY if entity is True else UNLABELLED if entity is UNANSWERED else NO_ENTITY


class Examples(NamedTuple):
    """The training rows of one stage."""

    matrix: np.ndarray  # uint8 [row, feature]
    label: np.ndarray  # bool [row]
    weight: np.ndarray  # float32 [row]
    document_index: np.ndarray  # int64 [row]: unique across training sets, for splitting into folds
    is_group_start: np.ndarray  # bool [row]: the first candidate of its span
    base_margin: np.ndarray  # float32 [row]: the score before the stage's trees
    name_key: np.ndarray  # uint64 [row]: the phrase hash of the span
    entity: np.ndarray  # int32 [row]

    def take(self, selection: np.ndarray) -> "Examples":
        """Return the rows that the mask or indices in `selection` select."""
        return Examples(*(column[selection] for column in self))


_EMPTY_EXAMPLES = Examples(
    np.zeros((0, len(FEATURE_NAMES)), np.uint8),
    *(np.zeros(0, dtype) for dtype in (bool, np.float32, int, bool, np.float32, np.uint64, np.int32)),
)


@dataclass(frozen=True)
class _LabelledBatch:
    """The documents of a training set that pass through the cascade together."""

    training_set: TrainingSet
    cascade: Cascade
    documents: Sequence[Document]
    document_offset: int

    @cached_property
    def _links(self) -> np.ndarray:
        """Rows of (text, start, end, label)."""
        rows = [
            (text_index, link.start, link.end, self.training_set.encode_label(link.entity))
            for text_index, document in enumerate(self.documents)
            for link in document.links
        ]
        return np.array(rows, np.int64).reshape(-1, 4)

    def find_spans(self, *, use_input_spans: bool) -> SpanFeatures:
        """Return the spans of the documents. With `use_input_spans`, the labelled links are the input spans."""
        texts = [document.text for document in self.documents]
        return self.cascade.find_spans(texts, self._links[:, :-1] if use_input_spans else None)

    def compute_labels(self, batch: TextBatch, spans: Spans, *, use_input_spans: bool) -> np.ndarray:
        """Return the entity row or the label code of each of `spans`."""
        link_labels = self._links[:, -1]
        if use_input_spans:
            return np.append(link_labels, UNLABELLED)[spans.input_index]
        scored_ranges = [
            (text_index, *np.clip(scored_range, 0, len(document.text)))
            for text_index, document in enumerate(self.documents)
            for scored_range in document.scored
        ]
        start, end = batch.tokens.spans_to_token_ranges(self._links[:, :-1])
        is_scored = mark_covered(*batch.tokens.spans_to_token_ranges(scored_ranges), len(batch.word_row))
        # A null label or an unlabelled query is no evidence about other spans over the same tokens.
        is_inconclusive = link_labels <= NO_ENTITY
        is_scored &= ~mark_covered(start[is_inconclusive], end[is_inconclusive], len(is_scored))
        label_by_range = dict(zip(zip(start.tolist(), end.tolist(), strict=True), link_labels.tolist(), strict=True))
        default_labels = np.where(is_scored[spans.start], NO_MENTION, UNLABELLED).tolist()
        span_ranges = zip(spans.start.tolist(), spans.end.tolist(), strict=True)
        return np.array(list(map(label_by_range.get, span_ranges, default_labels)), np.int64)

    def build_examples(
        self, batch: TextBatch, spans: Spans, matrix: np.ndarray, label: np.ndarray, entity: np.ndarray | None = None
    ) -> Examples:
        """Return one example for each of `spans`, each in a separate group and with a base margin of 0."""
        row_count, name_keys = len(label), spans.compute_keys(batch)
        if self.training_set.spellings is not None:
            _record_spellings(self.training_set.spellings, batch, spans, name_keys)
        return Examples(
            matrix=matrix,
            label=label,
            weight=np.full(row_count, self.training_set.weight, np.float32),
            document_index=(self.document_offset + batch.text_index[spans.start]).astype(int),
            is_group_start=np.ones(row_count, bool),
            base_margin=np.zeros(row_count, np.float32),
            name_key=name_keys,
            entity=np.zeros(row_count, np.int32) if entity is None else entity,
        )

    def add_sparsity_feature(self, rows: np.ndarray) -> None:
        """Set the `is_sparsely_labelled` feature of `rows`, which is 0 outside training."""
        rows["stage"]["is_sparsely_labelled"] = self.training_set.is_sparse


def _record_spellings(spellings: dict[int, str], batch: TextBatch, spans: Spans, name_keys: np.ndarray) -> None:
    """Add the folded text of each new name key to `spellings`, from a span without typos where there is one."""
    tokens = batch.tokens
    typo_counts = np.concatenate([[0], np.cumsum(batch.is_corrected)])
    has_no_typo = typo_counts[spans.end] == typo_counts[spans.start]
    for span in np.unique(name_keys * has_no_typo, return_index=True)[1]:
        codes = tokens.codes[tokens.start[spans.start[span]] : tokens.end[spans.end[span] - 1]]
        spellings.setdefault(int(name_keys[span]), fold_text("".join(map(chr, codes))))


def _collect_examples(
    training_sets: Sequence[TrainingSet], model: Model, generate: Callable[[_LabelledBatch], Iterator[Examples]]
) -> Examples:
    """Return the concatenated examples that `generate` yields for each batch of `training_sets`."""
    parts, document_offset = [_EMPTY_EXAMPLES], 0
    for training_set in training_sets:
        for documents in batch_documents(training_set.documents, _BATCH_CHARACTERS):
            parts += generate(_LabelledBatch(training_set, Cascade(training_set.kb, model), documents, document_offset))
            document_offset += len(documents)
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def build_mention_examples(training_sets: Sequence[TrainingSet], model: Model) -> Examples:
    """Return the detected spans, labelled by whether they are mentions."""

    def generate_examples(labelled: _LabelledBatch) -> Iterator[Examples]:
        if "all" not in labelled.training_set.tasks:
            return
        batch, spans, rows = labelled.find_spans(use_input_spans=False)
        labels = labelled.compute_labels(batch, spans, use_input_spans=False)
        labelled.add_sparsity_feature(rows)
        examples = labelled.build_examples(batch, spans, view_as_matrix(rows), labels >= ANY_ENTITY)
        yield examples.take(labels != UNLABELLED)

    return _collect_examples(training_sets, model, generate_examples)


def build_ranking_examples(training_sets: Sequence[TrainingSet], model: Model, *, pruned: bool) -> Examples:
    """Return the candidates of the mentions that have several, including the correct one (Pangloss 3.8.1).

    With `pruned` they are the ranker's input, otherwise the pruner's.
    """

    def generate_examples(labelled: _LabelledBatch) -> Iterator[Examples]:
        if GIVEN_SPANS not in labelled.training_set.tasks:
            return
        scored = labelled.cascade.find_candidates(labelled.find_spans(use_input_spans=True))
        batch, spans, candidates, scores = labelled.cascade.prune_candidates(scored) if pruned else scored
        span_index, span_count = candidates.span_index, len(spans.start)
        is_correct = candidates.entity == labelled.compute_labels(batch, spans, use_input_spans=True)[span_index]
        is_usable = (np.bincount(span_index, is_correct, span_count) > 0) & (np.diff(candidates.offsets) > 1)
        examples = labelled.build_examples(
            batch, spans.take(span_index), candidates.matrix, is_correct, candidates.entity
        )
        if labelled.training_set.is_sparse:
            has_views = candidates.rows["entity"]["views"] > 0
            target_has_views = np.bincount(span_index, is_correct & has_views, span_count)[span_index] > 0
            examples.weight[~target_has_views] *= _OBSCURE_ENTITY_WEIGHT
        examples = examples._replace(is_group_start=np.diff(span_index, prepend=-1) > 0, base_margin=scores)
        yield examples.take(is_usable[span_index])

    return _collect_examples(training_sets, model, generate_examples)


def build_abstain_examples(training_sets: Sequence[TrainingSet], model: Model, task: str) -> Examples:
    """Return each span's best candidate, labelled by whether linking it is correct for `task` (Pangloss 3.8.3)."""

    def generate_examples(labelled: _LabelledBatch) -> Iterator[Examples]:
        if task not in labelled.training_set.tasks:
            return
        cascade, use_input_spans = labelled.cascade, task == GIVEN_SPANS
        scored = cascade.find_candidates(labelled.find_spans(use_input_spans=use_input_spans))
        ranking = cascade.rank_candidates(cascade.prune_candidates(scored))
        labels = labelled.compute_labels(ranking.batch, ranking.spans, use_input_spans=use_input_spans)
        if task == "all":
            labelled.add_sparsity_feature(ranking.rows)
        entity = ranking.best_entity
        matrix = view_as_matrix(ranking.rows)
        examples = labelled.build_examples(ranking.batch, ranking.spans, matrix, entity == labels, entity)
        examples.base_margin[:] = cascade.compute_offsets(ranking, task)
        yield examples.take((labels != UNLABELLED) & (labels != ANY_ENTITY))

    return _collect_examples(training_sets, model, generate_examples)
