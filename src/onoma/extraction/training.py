"""Trains a model on labelled documents: new names, label counts, and trees that correct the heuristic scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onoma.active_learning import collect_labels
from onoma.boosting import Booster
from onoma.documents import UNANSWERED, Document, batch_documents
from onoma.extraction.dictionary import Dictionary
from onoma.extraction.dictionary_builder import NameTable, compile_dictionary
from onoma.extraction.label_statistics import LabelStatistics, count_labels
from onoma.extraction.model import ExtractModel, compute_model_inputs
from onoma.extraction.preprocessing import TextBatch
from onoma.extraction.scoring import ScoredCandidates, score_candidates
from onoma.progress import log_message, track_progress
from onoma.text.spans import sum_ranges

# XGBoost's parameters, and the number of boosting rounds.
BOOSTER_SETTINGS = {
    "rounds": 300,
    "max_depth": 5,
    "eta": 0.06,
    "min_child_weight": 0.5,
    "colsample_bytree": 0.3,
    "lambda": 5,
}
_FOLD_COUNT = 5
_SHRINKAGE_COUNT = 100  # With this many labelled candidates, the trees have half of their full weight.


class _TrainingBatch(NamedTuple):
    """Labelled candidates of one fold, and the dictionary that produced them."""

    fold: int
    dictionary: Dictionary
    scored: ScoredCandidates
    labels: np.ndarray  # bool [candidate]


def train_model(name_table: NameTable, documents: Sequence[Document], language: str | None) -> ExtractModel:
    """Train a model for the dictionary `name_table` on labelled `documents`.

    Each fold is scored with the names and label counts of the other folds, so the trees learn how those generalize.
    """
    labelled_ids = {entity for entity in collect_labels(documents) if isinstance(entity, str)}
    known_ids = set(name_table.id.to_pylist())
    if unknown_ids := sorted(labelled_ids - known_ids):
        log_message(f"{len(unknown_ids):,} id(s) of the labels are not in the dictionary, such as {unknown_ids[0]!r}.")
    folds = [documents[fold::_FOLD_COUNT] for fold in range(min(_FOLD_COUNT, len(documents)))]
    fold_names = [_list_labelled_names(fold) for fold in folds]

    batches = []
    for fold in track_progress(range(len(folds)), "Reading the labels", len(folds)):
        other_names = [pair for pairs in fold_names[:fold] + fold_names[fold + 1 :] for pair in pairs]
        dictionary = compile_dictionary(name_table.add_learned_names(other_names))
        for document_batch in batch_documents(folds[fold]):
            batches.append(_TrainingBatch(fold, dictionary, *_label_candidates(document_batch, dictionary, language)))

    batch_counts = [(batch.fold, count_labels(batch.scored, batch.dictionary, batch.labels)) for batch in batches]
    out_of_fold_statistics = [
        LabelStatistics.from_batches(counts for batch_fold, counts in batch_counts if batch_fold != fold)
        for fold in range(len(folds))
    ]
    booster = _fit_booster(batches, out_of_fold_statistics)
    learned_names = dict.fromkeys(pair for pairs in fold_names for pair in pairs if pair[0] in known_ids)
    label_statistics = LabelStatistics.from_batches(counts for _, counts in batch_counts)
    return ExtractModel(tuple(learned_names), label_statistics, booster)


def _fit_booster(batches: Sequence[_TrainingBatch], out_of_fold_statistics: Sequence[LabelStatistics]) -> Booster:
    inputs = (
        compute_model_inputs(batch.scored, batch.dictionary, out_of_fold_statistics[batch.fold]) for batch in batches
    )
    batch_features, base_margins = zip(*inputs, strict=True)
    columns = {name: np.concatenate([features[name] for features in batch_features]) for name in batch_features[0]}
    labels = np.concatenate([batch.labels for batch in batches])
    booster = Booster.fit(columns, labels, BOOSTER_SETTINGS, np.concatenate(base_margins))
    # A few labels, selected for being uncertain, are not representative of the other candidates.
    shrinkage = len(labels) / (len(labels) + _SHRINKAGE_COUNT)
    return booster._replace(forest=booster.forest.rescale(shrinkage, 0))


def _list_labelled_names(documents: Sequence[Document]) -> list[tuple[str, str]]:
    """Return the (id, mention) pair of each link that has an id. Lone surrogates are replaced."""
    links = (link for document in documents for link in document.links)
    return [
        (link.entity, link.mention.encode("utf-8", "replace").decode()) for link in links if type(link.entity) is str
    ]


def _label_candidates(
    documents: Sequence[Document], dictionary: Dictionary, language: str | None
) -> tuple[ScoredCandidates, np.ndarray]:
    """Return the candidates that lie within labelled text, and whether each is correct."""
    scored = score_candidates(TextBatch.from_texts([document.text for document in documents], language), dictionary)
    tokens = scored.batch.tokens

    def to_token_ranges(spans: list[tuple[int, int, int]]) -> list[tuple[int, int]]:
        start, end = tokens.spans_to_token_ranges(spans)
        return list(zip(start.tolist(), end.tolist(), strict=True))

    links = [(index, link) for index, document in enumerate(documents) for link in document.links]
    link_ranges = to_token_ranges([(index, link.start, link.end) for index, link in links])
    gold = set(zip(link_ranges, (link.entity for _, link in links), strict=True))
    labelled_regions = [
        (index, start, min(end, len(document.text)))
        for index, document in enumerate(documents)
        for start, end in document.scored
    ]
    is_unlabelled = np.ones(len(tokens.key), bool)
    for start, end in [*to_token_ranges(labelled_regions), *link_ranges]:
        is_unlabelled[start:end] = False
    for start, end in (token_range for token_range, entity in gold if entity is UNANSWERED):
        is_unlabelled[start:end] = True
    scored = scored.take(np.flatnonzero(sum_ranges(is_unlabelled, scored.candidates.start, scored.candidates.end) == 0))

    spans = zip(scored.candidates.start.tolist(), scored.candidates.end.tolist(), strict=True)
    ids = dictionary.ids.take(dictionary.get_entities(scored.candidates.form))
    labels = [(span, entity) in gold or (span, True) in gold for span, entity in zip(spans, ids, strict=True)]
    return scored, np.array(labels, bool)
