"""The default method: blocking, comparison, training, assignment and clustering."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onoma import defaults
from onoma.errors import InputError
from onoma.matching import assignment
from onoma.matching.assignment import assign_matches
from onoma.matching.blocking import decode_distinct_pairs, encode_pairs, find_field_candidates, find_review_candidates
from onoma.matching.clustering import LABELLED_SCORE, NO_PAIR_SCORE, cluster_records
from onoma.matching.comparison import ComparedPairs
from onoma.matching.encoding import EncodedRecords
from onoma.matching.labels import PairLabels
from onoma.matching.model import MatchModel
from onoma.matching.reviews import ReviewProfiles, compute_review_log_odds
from onoma.matching.training import DesignMatrix, self_train_weights
from onoma.parallel import Pool

EPSILON = 1e-9  # Keeps probabilities and distances away from 0, where their logarithm is infinite.


@dataclass(frozen=True)
class FineTuningParameters:
    """Tuned values of fitting the weights to labels.

    Attributes:
        round_count: The number of rounds of assignment and regression.
        l2_penalty: The penalty on the squared distance from the previous weights.
        excluded_pair_offset: The log-odds offset of a labelled pair that the assignment excluded.
    """

    round_count: int = 2
    l2_penalty: float = 1.5
    excluded_pair_offset: float = -2


PARAMETERS = FineTuningParameters()


@dataclass(frozen=True)
class MatchProblem:
    """The inputs of a method. `labels` index the encoded records."""

    records: EncodedRecords
    profiles: ReviewProfiles | None
    labels: PairLabels
    duplicates: str
    threshold: float | None
    model: MatchModel | None
    pool: Pool

    @property
    def min_log_odds(self) -> float:
        """The threshold as log-odds."""
        threshold = defaults.MATCH_THRESHOLD if self.threshold is None else self.threshold
        probability = min(max(threshold, EPSILON), 1 - EPSILON)
        return float(np.log(probability / (1 - probability)))

    @property
    def label_keys(self) -> np.ndarray:
        return encode_pairs(self.labels.left, self.labels.right)

    @property
    def label_scores(self) -> np.ndarray:
        return np.where(self.labels.is_match, LABELLED_SCORE, -LABELLED_SCORE)

    def collect_pairs(self, *candidate_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct candidate and labelled pairs, in ascending order."""
        return decode_distinct_pairs([*candidate_keys, self.label_keys])


class MatchSolution(NamedTuple):
    """The output of a method. Pairs are in ascending order."""

    left: np.ndarray  # [pair]
    right: np.ndarray  # [pair]
    log_odds: np.ndarray  # [pair]
    cluster: np.ndarray  # [record]
    duplicates: str
    model: MatchModel
    measures: np.ndarray | None = None  # [pair, field, measure]


def run_default_method(problem: MatchProblem) -> MatchSolution:
    """Find and compare the candidate pairs of `problem`, and classify them."""
    records, profiles = problem.records, problem.profiles
    review_candidates = find_review_candidates(records, profiles, problem.pool) if profiles else []
    left, right = problem.collect_pairs(*find_field_candidates(records, problem.pool), *review_candidates)
    review_log_odds = None
    if profiles:
        review_log_odds = compute_review_log_odds(left, right, profiles.compute_similarities(left, right), len(records))
    pairs = ComparedPairs.from_records(records, left, right, review_log_odds, problem.pool)
    return classify_pairs(problem, DesignMatrix.from_pairs(records, pairs), "default")


def classify_pairs(problem: MatchProblem, design: DesignMatrix, method: str) -> MatchSolution:
    """Take the weights from the model or from self-training, fit them to the labels, then assign and cluster."""
    records, left, right = problem.records, design.pairs.left, design.pairs.right
    duplicates = "both" if records.is_single_table else problem.duplicates
    if problem.model is None:
        weights = self_train_weights(design, records, duplicates)
    elif problem.model.method != method:
        raise InputError(f"The model was trained for `method={problem.model.method!r}`, not {method!r}.")
    else:
        weights = problem.model.select_weights(design.weight_names)
    labelled = encode_pairs(left, right).searchsorted(problem.label_keys)
    if len(labelled):
        weights = _fine_tune_weights(problem, design, weights, labelled, duplicates)
    scores = design.score_pairs(weights)
    scores[labelled] = problem.label_scores
    log_odds, duplicates = assign_matches(records, left, right, scores, duplicates)
    # Pairs below the threshold count against merging two clusters only if any record may match any other.
    is_edge = (log_odds >= problem.min_log_odds) | (log_odds == -LABELLED_SCORE)
    edges = np.flatnonzero(is_edge | ((log_odds > NO_PAIR_SCORE) & (duplicates == "both")))
    edge_log_odds = log_odds[edges]
    edge_weights = np.where(
        np.abs(edge_log_odds) == LABELLED_SCORE, edge_log_odds, edge_log_odds - problem.min_log_odds
    )
    cluster = cluster_records(left[edges], right[edges], edge_weights, len(records))
    model = MatchModel(method, dict(zip(design.weight_names, weights.tolist(), strict=True)))
    return MatchSolution(left, right, log_odds, cluster, duplicates, model, design.pairs.measures)


def _fine_tune_weights(
    problem: MatchProblem, design: DesignMatrix, weights: np.ndarray, labelled: np.ndarray, duplicates: str
) -> np.ndarray:
    """Fit `weights` to the pairs at the indices `labelled`. The assignment's margin and prior terms are the offset."""
    score_weight = assignment.PARAMETERS.score_weight
    for _ in range(PARAMETERS.round_count):
        scores = design.score_pairs(weights)
        log_odds = assign_matches(problem.records, design.pairs.left, design.pairs.right, scores, duplicates).log_odds
        offset = np.where(log_odds > NO_PAIR_SCORE, log_odds - score_weight * scores, PARAMETERS.excluded_pair_offset)
        scaled_weights = design.fit_weights(
            labelled, problem.labels.is_match, score_weight * weights, PARAMETERS.l2_penalty, offset=offset[labelled]
        )
        weights = scaled_weights / score_weight
    return weights
