"""Learns the weights of the measures by self-training on the most probable matches and their competing candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from onoma.boosting import sigmoid
from onoma.matching.assignment import compute_primary_log_odds
from onoma.matching.clustering import NO_PAIR_SCORE
from onoma.matching.comparison import ComparedPairs
from onoma.matching.encoding import EncodedRecords
from onoma.matching.measures import CONFLICTING_NUMBERS, MAX_BYTE, MEASURE_COUNT, MISSING_CODE, MISSING_NUMBERS, PRESENT
from onoma.matching.model import list_weight_names
from onoma.regression import fit_logistic_regression

# The features of a whole pair, in column order, with the sign constraints of their weights.
_PAIR_FEATURE_SIGNS = {"heuristic_log_odds": 1, "agreement": 1, "review_log_odds": 1, "has_reviews": 0}
_PAIR_FEATURES = tuple(_PAIR_FEATURE_SIGNS)
_NEGATIVE_MEASURES = (CONFLICTING_NUMBERS, MISSING_NUMBERS, MISSING_CODE)
_SCORING_BATCH_SIZE = 10_000


@dataclass(frozen=True)
class TrainingParameters:
    """Tuned values of the linear model and its self-training. Counts of examples are sums of sample weights.

    Attributes:
        heuristic_scale: Divides the heuristic log-odds, so that the feature has the range of the others.
        max_review_log_odds: Bounds and divides the review log-odds.
        missing_agreement: The agreement feature of a pair that has no field in common.
        information_cap_slope: Without reviews, a score is at most this multiple of the excess information plus
            `information_cap_offset`.
        information_cap_offset: See `information_cap_slope`.
        intercept_penalty_divisor: Divides the L2 penalty of the intercept.
        round_count: The number of self-training rounds.
        l2_penalty: The penalty on the squared distance from the heuristic weights.
        min_positive_log_odds: The log-odds above which a pair is a positive example.
        max_positive_count: The maximum number of positive examples.
        min_example_count: Self-training stops if either class has fewer examples.
        positive_bias: Log-odds added to the positives and the intercept. Without it each round would be stricter than
            the previous one.
        negative_margin: Where duplicates are possible, a negative must be this far below the record's positive.
        max_negative_log_odds: Where duplicates are possible, a negative must also be below these heuristic log-odds.
        max_score_drop: The maximum mean decrease of the positives' scores relative to the heuristic.
        large_sample_count: The positive count at which the large-sample adjustments reach half their range.
        large_sample_bias: Subtracted from the intercept for a large sample, which needs no `positive_bias`.
        small_sample_count: The positive count at which the learned weights get half of `base_learned_fraction`.
        base_learned_fraction: The fraction of the learned weights in the mixture with the heuristic ones.
        large_sample_learned_fraction: Added to that fraction for a large sample.
    """

    heuristic_scale: float = 12.0
    max_review_log_odds: float = 8
    missing_agreement: float = 0.5
    information_cap_slope: float = 2
    information_cap_offset: float = 2
    intercept_penalty_divisor: float = 20
    round_count: int = 2
    l2_penalty: float = 0.8
    min_positive_log_odds: float = -2
    max_positive_count: int = 15_000
    min_example_count: int = 8
    positive_bias: float = 1.5
    negative_margin: float = 3
    max_negative_log_odds: float = 1.5
    max_score_drop: float = 1
    large_sample_count: int = 7000
    large_sample_bias: float = 3
    small_sample_count: int = 5
    base_learned_fraction: float = 0.6
    large_sample_learned_fraction: float = 0.4


PARAMETERS = TrainingParameters()


@dataclass(frozen=True)
class DesignMatrix:
    """The features of pairs: those of the whole pair, then the selected `measures` of each shared field.

    Rows are built on demand. A weight vector has one weight per feature, followed by the intercept.
    """

    pairs: ComparedPairs
    heuristic_log_odds: np.ndarray
    field_names: Sequence[str]
    measures: Sequence[int]

    @classmethod
    def from_pairs(
        cls, records: EncodedRecords, pairs: ComparedPairs, measures: Sequence[int] = range(MEASURE_COUNT)
    ) -> "DesignMatrix":
        """Create the matrix of `pairs`. The first of `measures` must be PRESENT."""
        return cls(pairs, pairs.compute_heuristic_log_odds(), records.shared_field_names, measures)

    @property
    def weight_names(self) -> list[str]:
        return list_weight_names(_PAIR_FEATURES, self.field_names, self.measures)

    @property
    def heuristic_weights(self) -> np.ndarray:
        """The weights that reproduce the heuristic log-odds."""
        weights = np.zeros(len(self.weight_names))
        weights[_PAIR_FEATURES.index("heuristic_log_odds")] = PARAMETERS.heuristic_scale
        return weights

    def _build_blocks(self, indices: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """Return the pair features, and the measures as bytes, of the pairs at `indices`."""
        review_log_odds, review_bound = self.pairs.review_log_odds[indices], PARAMETERS.max_review_log_odds
        columns = {
            "heuristic_log_odds": self.heuristic_log_odds[indices] / PARAMETERS.heuristic_scale,
            "agreement": np.nan_to_num(self.pairs.agreement[indices], nan=PARAMETERS.missing_agreement),
            "review_log_odds": np.nan_to_num(review_log_odds).clip(-review_bound, review_bound) / review_bound,
            "has_reviews": np.isfinite(review_log_odds),
        }
        measures = self.pairs.measures[indices]
        if len(self.measures) < MEASURE_COUNT:
            measures = measures[:, :, self.measures]
        pair_features = np.column_stack([columns[name] for name in _PAIR_FEATURES])
        return pair_features, measures.reshape(len(pair_features), len(self.field_names) * len(self.measures))

    def build_rows(self, indices: np.ndarray) -> np.ndarray:
        """Return the features of the pairs at `indices`, without an intercept column."""
        pair_features, measures = self._build_blocks(indices)
        return np.hstack([pair_features, measures / MAX_BYTE])

    def score_pairs(self, weights: np.ndarray) -> np.ndarray:
        """Return the score of each pair under `weights`, in log-odds."""
        scores = np.full(len(self.pairs), weights[-1], np.float32)
        pair_weights = weights[: len(_PAIR_FEATURES)].astype(np.float32)
        measure_weights = (weights[len(_PAIR_FEATURES) : -1] / MAX_BYTE).astype(np.float32)
        for start in range(0, len(scores), _SCORING_BATCH_SIZE):
            batch = slice(start, start + _SCORING_BATCH_SIZE)
            for block, block_weights in zip(self._build_blocks(batch), (pair_weights, measure_weights), strict=True):
                scores[batch] += np.einsum("ij,j->i", block.astype(np.float32, copy=False), block_weights)
        # Records that share too little information identify no entity, however well they agree.
        max_scores = (
            PARAMETERS.information_cap_slope * self.pairs.excess_information + PARAMETERS.information_cap_offset
        )
        return np.where(np.isnan(self.pairs.review_log_odds), np.minimum(scores, max_scores), scores)

    def fit_weights(
        self,
        indices: np.ndarray,
        is_match: np.ndarray,
        prior_weights: np.ndarray,
        l2_penalty: float,
        *,
        offset: np.ndarray | float = 0,
        sample_weights: np.ndarray | float = 1,
    ) -> np.ndarray:
        """Fit a logistic regression on the pairs at `indices`, regularized towards `prior_weights`.

        The signs are constrained, so that a higher similarity never lowers the score.
        """
        rows, measure_count = self.build_rows(indices), len(self.measures)
        sample_count, feature_count = rows.shape
        # A field's measures are centred on the pairs that have it, so that they are neutral for pairs that lack it.
        centring = np.eye(feature_count + 1)
        for present_column in range(len(_PAIR_FEATURES), feature_count, measure_count):
            columns = slice(present_column + 1, present_column + measure_count)
            centring[present_column, columns] = -rows[:, columns].sum(axis=0) / max(rows[:, present_column].sum(), 1)
        measure_signs = [
            0 if measure == PRESENT else -1 if measure in _NEGATIVE_MEASURES else 1 for measure in self.measures
        ]
        centred_weights = fit_logistic_regression(
            np.column_stack([rows, np.ones(sample_count)]) @ centring,
            is_match,
            sample_weights=sample_weights,
            offset=offset,
            prior_weights=np.linalg.solve(centring, prior_weights),
            l2_penalty=np.append(np.full(feature_count, l2_penalty), l2_penalty / PARAMETERS.intercept_penalty_divisor),
            signs=np.array([*_PAIR_FEATURE_SIGNS.values(), *measure_signs * len(self.field_names), 0]),
        )
        return centring @ centred_weights


def self_train_weights(design: DesignMatrix, records: EncodedRecords, duplicates: str) -> np.ndarray:
    """Return weights that separate probable matches from their competing candidates, mixed with the heuristic ones.

    A competing candidate is a negative example however similar it is, which adds information that the heuristic lacks.
    """
    left, right = design.pairs.left, design.pairs.right
    weights = heuristic_weights = design.heuristic_weights
    for _ in range(PARAMETERS.round_count if records.shared_field_count else 0):
        log_odds = compute_primary_log_odds(records, left, right, design.score_pairs(weights), duplicates)
        positives = np.flatnonzero(log_odds > PARAMETERS.min_positive_log_odds)
        positives = positives[:: len(positives) // PARAMETERS.max_positive_count + 1]
        probability = sigmoid(log_odds[positives] + PARAMETERS.positive_bias)
        negative_weights = _compute_negative_weights(design, len(records), positives, probability, duplicates)
        negative_weights *= log_odds == NO_PAIR_SCORE
        negatives = np.flatnonzero(negative_weights)
        positive_count = probability.sum()
        if min(positive_count, negative_weights.sum()) < PARAMETERS.min_example_count:
            break
        examples = np.concatenate([positives, negatives])
        learned = design.fit_weights(
            examples,
            np.arange(len(examples)) < len(positives),
            heuristic_weights,
            PARAMETERS.l2_penalty,
            sample_weights=np.concatenate([probability, negative_weights[negatives]]),
        )
        saturation = positive_count / (positive_count + PARAMETERS.large_sample_count)
        # With few positives, the fitted intercept would classify even the best pairs as negatives.
        score_drops = design.heuristic_log_odds[positives] - design.build_rows(positives) @ learned[:-1] - learned[-1]
        bias = max(PARAMETERS.positive_bias, np.average(score_drops, weights=probability) - PARAMETERS.max_score_drop)
        learned[-1] += bias - PARAMETERS.large_sample_bias * saturation**2
        learned_fraction = (
            PARAMETERS.base_learned_fraction * positive_count / (positive_count + PARAMETERS.small_sample_count)
            + PARAMETERS.large_sample_learned_fraction * saturation
        )
        weights = learned_fraction * learned + (1 - learned_fraction) * heuristic_weights
    return weights


def _compute_negative_weights(
    design: DesignMatrix, record_count: int, positives: np.ndarray, probability: np.ndarray, duplicates: str
) -> np.ndarray:
    """Return each pair's weight as a negative example: the `probability` of the best positive that it competes with."""
    heuristic, left, right = design.heuristic_log_odds, design.pairs.left, design.pairs.right
    max_log_odds, match_probability = np.full(record_count, NO_PAIR_SCORE), np.zeros(record_count)
    # If the other table may contain duplicates, only a candidate far below the positive is a reliable negative.
    duplicate_limit = np.minimum(heuristic[positives] - PARAMETERS.negative_margin, PARAMETERS.max_negative_log_odds)
    for endpoints, other_side in ((left, "right"), (right, "left")):
        max_log_odds[endpoints[positives]] = duplicate_limit if duplicates in ("auto", "both", other_side) else np.inf
        match_probability[endpoints[positives]] = probability
    return np.maximum(
        match_probability[left] * (heuristic < max_log_odds[left]),
        match_probability[right] * (heuristic < max_log_odds[right]),
    )
