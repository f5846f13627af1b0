"""Converts pair scores to match log-odds, given each pair's competing candidates and the estimated match rate.

A record's primary match comes from a one-to-one assignment. Additional matches are scored separately, because the
duplicate rate of a table is independent of the match rate. Both rates are estimated by expectation-maximization.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onoma.boosting import sigmoid
from onoma.matching.clustering import LABELLED_SCORE, NO_PAIR_SCORE, assign_one_to_one, compute_best_scores
from onoma.matching.encoding import EncodedRecords

DUPLICATE_MODES = ("auto", "none", "left", "right", "both")

# Expectation-maximization runs on a histogram of the evidence.
_EM_ITERATIONS = 30
_MAX_EVIDENCE = 20
_HISTOGRAM_RANGE = (-_MAX_EVIDENCE, 20.001)  # The upper edge lies just above the clipped values.
_HISTOGRAM_BINS = 400
_HALF_BIN_WIDTH = _MAX_EVIDENCE / _HISTOGRAM_BINS


@dataclass(frozen=True)
class AssignmentParameters:
    """Tuned values of the assignment. A margin is a pair's score minus that of its best competing candidate.

    Attributes:
        score_weight: The weight of a pair's score in its log-odds.
        margin_weight: The weight of its margin.
        min_margin: The lower bound of the margin.
        max_margin: The upper bound of the margin. Half of it is neutral.
        min_competitor_score: The lower bound of a competing candidate's score.
        independent_competitor_bonus: Raises that bound for independent fields. Such records rarely have a close
            competitor, so the absence of one is weak evidence.
        primary_penalty: Subtracted from the evidence of a primary match.
        many_to_many_penalty: Also subtracted if both tables may contain duplicates.
        match_pseudocount: Added to the expected number of matches in a rate estimate.
        duplicate_miss_pseudocount: Added to the expected number of non-matches in the duplicate rate of one table.
        match_prior_bounds: The bounds of the prior log-odds of a primary match. With them, a clear match is accepted
            even if it is the only one.
        duplicate_prior_bounds: The same for an additional match.
        one_side_duplicate_prior: The prior above which `duplicates='auto'` selects one table.
        both_sides_duplicate_prior: The prior that both tables must exceed for it to select 'both'.
        undeclared_duplicate_penalty: Subtracted from the evidence of an additional match with `duplicates='auto'`.
        max_deficit: The upper bound of a deficit, which is how far an additional match scores below the best pair.
        one_side_deficit_weight: The penalty per unit of deficit if one table contains duplicates.
        both_sides_deficit_weight: The same if both do.
        max_reference_score: In that case, the upper bound of the best score from which deficits are measured.
    """

    score_weight: float = 0.7
    margin_weight: float = 0.42
    min_margin: float = -2
    max_margin: float = 6.5
    min_competitor_score: float = -20
    independent_competitor_bonus: float = 18
    primary_penalty: float = 0.4
    many_to_many_penalty: float = 0.5
    match_pseudocount: float = 0.5
    duplicate_miss_pseudocount: float = 10
    match_prior_bounds: tuple[float, float] = (-3.0, 3.5)
    duplicate_prior_bounds: tuple[float, float] = (-4.0, 1.0)
    one_side_duplicate_prior: float = -2.8
    both_sides_duplicate_prior: float = -2.0
    undeclared_duplicate_penalty: float = 0.6
    max_deficit: float = 10
    one_side_deficit_weight: float = 0.05
    both_sides_deficit_weight: float = 0.25
    max_reference_score: float = 8


PARAMETERS = AssignmentParameters()


class Assignment(NamedTuple):
    """The result of `assign_matches`."""

    log_odds: np.ndarray  # [pair]; NO_PAIR_SCORE for a pair that a better one excludes
    duplicates: str  # the duplicate mode, with 'auto' resolved


class _AdditionalMatches(NamedTuple):
    """The pairs that would add a duplicate from one table to a primary match."""

    pairs: np.ndarray
    log_odds: np.ndarray
    prior: float


def assign_matches(
    records: EncodedRecords, left: np.ndarray, right: np.ndarray, scores: np.ndarray, duplicates: str
) -> Assignment:
    """Return the log-odds of each pair. Scores of plus or minus LABELLED_SCORE are labels, and are preserved."""
    graph = _CandidateGraph(records, left, right, scores)
    if records.is_single_table:
        duplicates = "both"
    sides = [duplicates] if duplicates in ("left", "right") else []
    penalty = 0.0
    if duplicates == "auto":
        sides, penalty = ["left", "right"], PARAMETERS.undeclared_duplicate_penalty
        duplicates = graph.infer_duplicate_mode()
    log_odds = graph.score_primary_matches(duplicates)
    if duplicates == "both":
        log_odds = graph.score_many_to_many(log_odds)
    else:
        # Both sides are scored before either updates `log_odds`.
        for additional in [graph.score_additional_matches(log_odds, side, penalty) for side in sides]:
            log_odds[additional.pairs] = additional.log_odds
    return Assignment(np.where(np.abs(scores) >= LABELLED_SCORE, scores, log_odds), duplicates)


def compute_primary_log_odds(
    records: EncodedRecords, left: np.ndarray, right: np.ndarray, scores: np.ndarray, duplicates: str
) -> np.ndarray:
    """Return the log-odds of the primary matches, and NO_PAIR_SCORE for other pairs. It is faster than assigning."""
    graph = _CandidateGraph(records, left, right, scores)
    return graph.score_primary_matches("both" if duplicates == "auto" else duplicates)


def _estimate_prior_log_odds(
    evidence: np.ndarray, trial_count: float, bounds: tuple[float, float], miss_pseudocount: float = 1
) -> float:
    """Estimate the prior log-odds of a match in `trial_count` trials. Trials without `evidence` are non-matches."""
    counts, edges = np.histogram(evidence.clip(-_MAX_EVIDENCE, _MAX_EVIDENCE), _HISTOGRAM_BINS, _HISTOGRAM_RANGE)
    prior = 0.0
    for _ in range(_EM_ITERATIONS):
        match_count = counts @ sigmoid(edges[:-1] + _HALF_BIN_WIDTH + prior)
        miss_count = max(trial_count - match_count, 0)
        prior = np.log((match_count + PARAMETERS.match_pseudocount) / (miss_count + miss_pseudocount))
    return min(max(prior, bounds[0]), bounds[1])


def _compute_margin_evidence(scores: np.ndarray, competitor_scores: np.ndarray) -> np.ndarray:
    margin = (scores - competitor_scores).clip(PARAMETERS.min_margin, PARAMETERS.max_margin)
    return PARAMETERS.margin_weight * (margin - PARAMETERS.max_margin / 2)


class _CandidateGraph:
    """Scored pairs, their one-to-one assignment, and each record's assigned and best competing score."""

    def __init__(self, records: EncodedRecords, left: np.ndarray, right: np.ndarray, scores: np.ndarray) -> None:
        self.left, self.right, self.scores = left, right, scores
        self.record_count = len(records)
        right_count = len(records) - records.left_count
        self.max_match_count = len(records) / 2 if records.is_single_table else min(records.left_count, right_count)
        self.min_competitor_score = (
            PARAMETERS.min_competitor_score + PARAMETERS.independent_competitor_bonus * records.field_independence**2
        )
        self.is_assigned = assign_one_to_one(left, right, scores, len(records)) & (scores > -LABELLED_SCORE)
        self.assigned_score = self._compute_record_maxima(scores, self.is_assigned)
        self.competitor_score = self._compute_record_maxima(scores, ~self.is_assigned)

    def _compute_record_maxima(self, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return compute_best_scores(self.left, self.right, values, mask, self.record_count)

    def infer_duplicate_mode(self) -> str:
        """Return 'none', 'left', 'right' or 'both', from the estimated duplicate rate of each table."""
        priors = {}
        for side in ("left", "right"):
            log_odds = self.score_primary_matches(side)
            additional = self.score_additional_matches(log_odds, side, PARAMETERS.undeclared_duplicate_penalty)
            priors[side] = additional.prior if (additional.log_odds > 0).any() else NO_PAIR_SCORE
        if min(priors.values()) > PARAMETERS.both_sides_duplicate_prior:
            return "both"
        best_side = max(priors, key=priors.__getitem__)
        return best_side if priors[best_side] > PARAMETERS.one_side_duplicate_prior else "none"

    def score_primary_matches(self, duplicates: str) -> np.ndarray:
        """Return the log-odds of the assigned pairs. Candidates from a table with `duplicates` do not compete."""
        scores = self.scores[self.is_assigned]
        left_competitor = self.competitor_score[self.left[self.is_assigned]]
        right_competitor = self.competitor_score[self.right[self.is_assigned]]
        if duplicates == "left":
            competitor = left_competitor
        elif duplicates == "right":
            competitor = right_competitor
        else:
            competitor = np.maximum(left_competitor, right_competitor)
        margin_evidence = _compute_margin_evidence(scores, np.maximum(competitor, self.min_competitor_score))
        if duplicates == "both":
            margin_evidence = margin_evidence.clip(0) - PARAMETERS.many_to_many_penalty
        evidence = PARAMETERS.score_weight * scores - PARAMETERS.primary_penalty + margin_evidence
        prior = _estimate_prior_log_odds(evidence, self.max_match_count, PARAMETERS.match_prior_bounds)
        log_odds = np.full(len(self.scores), NO_PAIR_SCORE, np.float32)
        log_odds[self.is_assigned] = evidence + prior
        return log_odds

    def score_additional_matches(self, primary_log_odds: np.ndarray, side: str, penalty: float) -> _AdditionalMatches:
        """Score the best pair of each unmatched record of `side`, if the pair's other record is matched."""
        duplicate, anchor = (self.left, self.right) if side == "left" else (self.right, self.left)
        is_matched = self._compute_record_maxima(primary_log_odds, self.is_assigned) > 0
        is_best = self.scores >= np.maximum(self.assigned_score, self.competitor_score)[duplicate]
        pairs = np.flatnonzero(is_matched[anchor] & ~is_matched[duplicate] & is_best)
        pairs = pairs[np.unique(duplicate[pairs], return_index=True)[1]]
        is_other_pair = np.ones(len(self.scores), bool)
        is_other_pair[pairs] = False
        scores = self.scores[pairs]
        competitor_scores = self._compute_record_maxima(self.scores, is_other_pair)[duplicate[pairs]]
        deficit = (self.assigned_score[anchor[pairs]] - scores).clip(0, PARAMETERS.max_deficit)
        evidence = (
            PARAMETERS.score_weight * scores
            - penalty
            - PARAMETERS.one_side_deficit_weight * deficit
            + _compute_margin_evidence(scores, competitor_scores)
        )
        anchor_evidence = np.full(self.record_count, NO_PAIR_SCORE, np.float32)
        np.maximum.at(anchor_evidence, anchor[pairs], evidence)
        prior = _estimate_prior_log_odds(
            anchor_evidence[anchor_evidence > NO_PAIR_SCORE],
            is_matched.sum() / 2,
            PARAMETERS.duplicate_prior_bounds,
            PARAMETERS.duplicate_miss_pseudocount,
        )
        return _AdditionalMatches(pairs, evidence + prior, prior)

    def score_many_to_many(self, primary_log_odds: np.ndarray) -> np.ndarray:
        """Return `primary_log_odds` with every other pair of a matched record scored, less a deficit penalty."""
        is_matched = self._compute_record_maxima(primary_log_odds, self.is_assigned) > 0
        best_score = np.maximum(self.assigned_score, self.competitor_score).clip(max=PARAMETERS.max_reference_score)
        is_additional = (primary_log_odds <= 0) & (is_matched[self.left] | is_matched[self.right])
        reference_score = np.maximum(best_score[self.left], best_score[self.right])
        deficit = (reference_score - self.scores).clip(0, PARAMETERS.max_deficit)
        evidence = PARAMETERS.score_weight * self.scores - PARAMETERS.both_sides_deficit_weight * deficit
        record_evidence = self._compute_record_maxima(evidence, is_additional)[is_matched]
        prior = _estimate_prior_log_odds(record_evidence, is_matched.sum(), PARAMETERS.duplicate_prior_bounds)
        return np.where(is_additional, evidence + prior, primary_log_odds)
