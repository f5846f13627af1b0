"""Trains the cascade from scratch, one stage at a time, each on the output of the previous stages."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onoma.boosting import Forest, train_forest
from onoma.linking.features.schema import FEATURE_NAMES, find_columns
from onoma.linking.model import GIVEN_SPANS, KINDS, MENTION_DETECTOR, PRUNER, RANKER, Forests, Model, Settings
from onoma.linking.training.examples import (
    Examples,
    TrainingSet,
    build_abstain_examples,
    build_mention_examples,
    build_ranking_examples,
)
from onoma.progress import track_progress

# XGBoost parameters, plus the number of boosting `rounds`. The first two stages see the most rows, so they are small.
_COMMON_PARAMETERS = {"subsample": 0.8, "colsample_bytree": 0.5, "max_bin": 64, "min_child_weight": 10, "lambda": 10}
_SMALL_FOREST_PARAMETERS = {**_COMMON_PARAMETERS, "rounds": 40, "max_depth": 5, "eta": 0.3, "colsample_bytree": 0.8}
_LARGE_FOREST_PARAMETERS = {**_COMMON_PARAMETERS, "rounds": 200, "max_depth": 6, "eta": 0.07}
_PARAMETERS_BY_STAGE: dict[str, dict[str, Any]] = {
    MENTION_DETECTOR: _SMALL_FOREST_PARAMETERS,
    PRUNER: _SMALL_FOREST_PARAMETERS,
    RANKER: _LARGE_FOREST_PARAMETERS,
    "all": _LARGE_FOREST_PARAMETERS,
    "names": _LARGE_FOREST_PARAMETERS,
    GIVEN_SPANS: {**_COMMON_PARAMETERS, "rounds": 100, "max_depth": 6, "eta": 0.08},
}

_RANKING_STAGES = (PRUNER, RANKER)
# Ranking is trained on input spans, so it must not depend on whether a span was an input or detected.
_FEATURES_HIDDEN_FROM_RANKING = ("stage.mention_probability",)

# The score is constrained to be non-decreasing in these features, which limits overfitting to one corpus.
_MONOTONE_FEATURES = (
    "*.near_window",
    "*.wide_window",
    "*.document",
    "*.max_topic",
    "*.cooccurrence",
    "*.max_document_vote",
    "*.support",
    "*.entity_similarity",
    "*.neighbour_similarity",
    "*.views",
    "*.weight",
    "sense.*prior",
    "source.case_prior",
    "source.antecedent_level",
    "stage.mention_probability",
    "stage.pruner_probability",
    "stage.ranker_probability",
)


def train_model(
    training_sets: Sequence[TrainingSet],
    settings: Settings,
    *,
    excluded_features: Sequence[str] = (),
    initial_model: Model | None = None,
    stages: Sequence[str] = Forests._fields,
) -> Model:
    """Train the forests of `stages` and take the others from `initial_model`.

    Features that match a glob pattern in `excluded_features` are not used.
    """
    forests = initial_model.forests if initial_model else Forests(*[Forest.constant()] * len(Forests._fields))
    model = Model(forests, settings)
    for stage in track_progress(stages, "Training", len(stages)):
        is_ranking = stage in _RANKING_STAGES
        hidden_features = _FEATURES_HIDDEN_FROM_RANKING if is_ranking else ()
        examples = _build_stage_examples(stage, training_sets, model)
        examples.matrix[:, list(find_columns(*excluded_features, *hidden_features))] = 0
        model = model.replace_forest(stage, fit_forest(examples, _PARAMETERS_BY_STAGE[stage], pairwise=is_ranking))
    return model


def _build_stage_examples(stage: str, training_sets: Sequence[TrainingSet], model: Model) -> Examples:
    if stage == MENTION_DETECTOR:
        return build_mention_examples(training_sets, model)
    if stage in (*KINDS, GIVEN_SPANS):
        return build_abstain_examples(training_sets, model, stage)
    return build_ranking_examples(training_sets, model, pruned=stage == RANKER)


def fit_forest(examples: Examples, parameters: Mapping[str, Any], *, pairwise: bool) -> Forest:
    """Return trees that are boosted from `examples.base_margin`: a ranker if `pairwise`, otherwise a classifier."""
    monotone_columns = set(find_columns(*_MONOTONE_FEATURES))
    constraints = tuple(int(column in monotone_columns) for column in range(len(FEATURE_NAMES)))
    return train_forest(
        examples.matrix,
        examples.label,
        {**parameters, "monotone_constraints": constraints},
        weights=examples.weight[examples.is_group_start] if pairwise else examples.weight,
        groups=np.cumsum(examples.is_group_start) if pairwise else None,
        base_margin=examples.base_margin,
    )


def compute_ranking_loss(examples: Examples, scores: np.ndarray) -> float:
    """Return the weighted mean negative log-probability of the correct candidate."""
    group_starts = np.flatnonzero(examples.is_group_start)
    losses = np.logaddexp.reduceat(scores, group_starts) - scores[examples.label]
    return float(np.average(losses, weights=examples.weight[group_starts]))


def compute_abstain_loss(examples: Examples, scores: np.ndarray) -> float:
    """Return the weighted mean logistic loss."""
    return float(np.average(np.logaddexp(0, np.where(examples.label, -scores, scores)), weights=examples.weight))
