"""Fine-tunes a model on any number of user labels.

Two corrections to the model's scores are learned: regularized offsets for the labelled names, and small trees that
generalize to other names. The trees' hyperparameters are cross-validated (Pangloss 3.8.2), and adding no trees is one
of the options, which limits the effect of label noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onoma.active_learning import collect_labels
from onoma.boosting import Forest
from onoma.documents import Document
from onoma.linking.chunking import split_passages
from onoma.linking.label_offsets import LabelOffset
from onoma.linking.linker import Linker
from onoma.linking.model import GIVEN_SPANS, PRUNER, RANKER, Model
from onoma.linking.training.examples import (
    NOT_IN_KB,
    Examples,
    TrainingSet,
    build_abstain_examples,
    build_ranking_examples,
)
from onoma.linking.training.fitting import compute_abstain_loss, compute_ranking_loss, fit_forest
from onoma.progress import log_message, track_progress
from onoma.regression import fit_logistic_regression
from onoma.text.bag_of_words import build_count_matrix
from onoma.text.hashing import factorize_rows


@dataclass(frozen=True)
class FineTuningParameters:
    """The tuned values of fine-tuning.

    Attributes:
        fold_count: The number of cross-validation folds.
        min_loss_reduction: The reduction in total negative log-likelihood that new trees must achieve.
        offset_variance: The variance of the normal prior on the offset of a (name, entity) pair.
        bias_variance: The variance of the normal prior on the global bias of an abstain model.
        min_offset: Offsets of a smaller magnitude are discarded.
        offset_decimals: The precision to which offsets are stored.
    """

    fold_count: int = 4
    min_loss_reduction: float = 3.0
    offset_variance: float = 6.0
    bias_variance: float = 0.03
    min_offset: float = 0.1
    offset_decimals: int = 3


_PARAMETERS = FineTuningParameters()
# The XGBoost parameters that cross-validation selects from, in order of increasing capacity.
_COMMON_TREE_PARAMETERS = {"colsample_bytree": 0.5, "lambda": 5, "max_bin": 64, "nthread": 1}
_TREE_PARAMETER_GRID: list[dict[str, Any]] = [
    {**_COMMON_TREE_PARAMETERS, "rounds": 15, "max_depth": 2, "eta": 0.1, "min_child_weight": 2, "gamma": 1},
    {**_COMMON_TREE_PARAMETERS, "rounds": 50, "max_depth": 3, "eta": 0.08, "min_child_weight": 2, "gamma": 0.5},
    {**_COMMON_TREE_PARAMETERS, "rounds": 100, "max_depth": 5, "eta": 0.08, "min_child_weight": 3, "gamma": 0},
]


def fine_tune_model(linker: Linker, documents: Sequence[Document]) -> Model:
    """Return the model of `linker`, fine-tuned on the labelled `documents` for its kind and for input spans."""
    passages = [passage for document in documents for _, passage in split_passages(document)]
    training_set = TrainingSet(passages, linker.kb, (linker.kind, GIVEN_SPANS), spellings={})
    labels = collect_labels(passages)
    if unknown_ids := sorted({str(entity) for entity in labels if training_set.encode_label(entity) == NOT_IN_KB}):
        log_message(
            f"The knowledge base lacks {len(unknown_ids)} of the labels' entity ids, such as {unknown_ids[0]!r}. "
            "They count as 'none of these'; `onoma kb add` adds entities."
        )
    model = linker.model
    stages = (RANKER, linker.kind, GIVEN_SPANS)
    for stage in track_progress(stages, "Training", len(stages)):
        if stage == RANKER:
            model = _fine_tune_ranking(model, training_set)
        else:
            model = _fine_tune_abstain_model(model, training_set, stage)
    return model


def _fine_tune_ranking(model: Model, training_set: TrainingSet) -> Model:
    # The offsets apply before pruning, which could otherwise drop the correct candidate.
    pruner_examples = _apply_forest(model.forests.pruner, build_ranking_examples([training_set], model, pruned=False))
    tuned_model = _add_label_offsets(model, PRUNER, pruner_examples, training_set, pairwise=True)
    ranker_examples = build_ranking_examples([training_set], model, pruned=True)
    return tuned_model.replace_forest(RANKER, _extend_forest(model.forests.ranker, ranker_examples, pairwise=True))


def _fine_tune_abstain_model(model: Model, training_set: TrainingSet, stage: str) -> Model:
    examples = build_abstain_examples([training_set], model, stage)
    forest = _extend_forest(model.get_forest(stage), examples, pairwise=False)
    tuned_model = model.replace_forest(stage, forest)
    return _add_label_offsets(tuned_model, stage, _apply_forest(forest, examples), training_set, pairwise=False)


def _apply_forest(forest: Forest, examples: Examples) -> Examples:
    """Return `examples` with the predictions of `forest` added to their base margin."""
    return examples._replace(base_margin=examples.base_margin + forest.predict(examples.matrix))


def _extend_forest(forest: Forest, examples: Examples, *, pairwise: bool) -> Forest:
    """Return `forest` with a bias correction unless `pairwise`, and more trees if cross-validation favours them."""
    if not len(examples.label):
        return forest
    examples = _apply_forest(forest, examples)
    if not pairwise:
        shared_index = np.zeros(len(examples.label), int)
        bias = _fit_offsets(examples, shared_index, _PARAMETERS.bias_variance, pairwise=False)[0]
        forest = forest.rescale(1, bias)
        examples = examples._replace(base_margin=examples.base_margin + bias)
    parameters = _select_tree_parameters(examples, pairwise=pairwise)
    return forest if parameters is None else forest.concatenate(fit_forest(examples, parameters, pairwise=pairwise))


def _select_tree_parameters(examples: Examples, *, pairwise: bool) -> dict[str, Any] | None:
    """Return the parameters with the lowest cross-validated loss, or None if none is clearly better than no trees."""
    fold_count = _PARAMETERS.fold_count
    compute_loss = compute_ranking_loss if pairwise else compute_abstain_loss
    span_count = examples.is_group_start.sum()
    # The rows of one document are correlated, so folds split by document unless there are too few documents.
    has_enough_documents = len(set(examples.document_index.tolist())) >= fold_count
    split_units = examples.document_index if has_enough_documents else np.cumsum(examples.is_group_start)
    row_fold = np.unique(split_units, return_inverse=True)[1] % fold_count
    if row_fold.max() < fold_count - 1:
        return None
    best_parameters = None
    best_loss = compute_loss(examples, examples.base_margin) * span_count - _PARAMETERS.min_loss_reduction
    for parameters in _TREE_PARAMETER_GRID:
        scores = examples.base_margin.copy()
        for fold in range(fold_count):
            is_held_out = row_fold == fold
            forest = fit_forest(examples.take(~is_held_out), parameters, pairwise=pairwise)
            scores[is_held_out] += forest.predict(examples.matrix[is_held_out])
        if (loss := compute_loss(examples, scores) * span_count) < best_loss:
            best_parameters, best_loss = parameters, loss
    return best_parameters


def _fit_offsets(examples: Examples, offset_index: np.ndarray, variance: float, *, pairwise: bool) -> np.ndarray:
    """Return each row's maximum a posteriori offset under a zero-mean normal prior with `variance`.

    Rows with the same `offset_index` have the same offset.
    """
    row_count = len(offset_index)
    offsets = fit_logistic_regression(
        build_count_matrix(np.arange(row_count), offset_index, (row_count, offset_index.max() + 1)),
        examples.label,
        l2_penalty=1 / variance,
        offset=examples.base_margin,
        is_group_start=examples.is_group_start if pairwise else None,
    )
    return offsets[offset_index].astype(np.float32)


def _add_label_offsets(
    model: Model, stage: str, examples: Examples, training_set: TrainingSet, *, pairwise: bool
) -> Model:
    """Return `model` with an offset at `stage` fitted for each (name, entity) pair of `examples`."""
    if not len(examples.label):
        return model
    pair_index, first_rows = factorize_rows(examples.name_key, examples.entity)
    offsets = _fit_offsets(examples, pair_index, _PARAMETERS.offset_variance, pairwise=pairwise)
    rows = first_rows[np.abs(offsets[first_rows]) >= _PARAMETERS.min_offset]
    entity_ids = training_set.kb.index.entities.ids.take(examples.entity[rows])
    spellings = training_set.spellings or {}
    entries = [
        LabelOffset(stage, spellings[key], entity, round(offset, _PARAMETERS.offset_decimals))
        for key, entity, offset in zip(
            examples.name_key[rows].tolist(), entity_ids, offsets[rows].tolist(), strict=True
        )
        if key in spellings
    ]
    return replace(model, label_offsets=(*model.label_offsets, *entries))
