"""Compares pairs of records, and combines their measures into heuristic log-odds that need no training."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from onoma.jit import kernel, kernel_helper
from onoma.matching.encoding import FIELD_SAMPLE_SIZE, EncodedRecords, RecordArrays
from onoma.matching.measures import (
    AMOUNT_SIMILARITY,
    CONFLICTING_NUMBERS,
    EDIT_SIMILARITY,
    MAX_BYTE,
    MAX_COVERAGE,
    MAX_INFORMATION,
    MEASURE_COUNT,
    MIN_COVERAGE,
    MISSING_CODE,
    PRESENT,
    SHARED_CODE,
    SHARED_INFORMATION,
    compute_measures,
)
from onoma.matching.schema_matching import NUMBER
from onoma.parallel import Pool, Shared
from onoma.progress import track_progress

_PAIR_BATCH_SIZE = 100_000
# `weight` is the field's weight in the mean agreement. `scale` is 1, or `long_field_scale` for a long field.
_FIELD_PROFILE = np.dtype([(name, np.float32) for name in ("weight", "scale", "is_phrase", "is_amount")])


class AgreementParameters(NamedTuple):
    """Tuned values of a field's agreement, from 0 to 1, and of its Fellegi-Sunter match weight, in log-odds.

    Attributes:
        max_field_weight: The upper bound of the mean information by which a field is weighted.
        long_field_scale: Scales the weight and the information of a long field.
        phrase_information: The mean information above which a field is a phrase, in which numbers and codes matter.
        phrase_information_factor: In a small table that limit is this multiple of log(record count).
        min_decimal_fraction: A numeric field is an amount if more than this fraction of its values have decimals.
        min_coverage_weight: The weight of MIN_COVERAGE in the agreement.
        max_coverage_weight: The weight of MAX_COVERAGE in the agreement.
        equal_amount_coverage: The coverage above which two amounts count as equal.
        amount_similarity_weight: Scales AMOUNT_SIMILARITY to the agreement of unequal amounts.
        edit_similarity_offset: The EDIT_SIMILARITY that corresponds to an agreement of 0.
        edit_similarity_slope: The increase of the agreement per unit of EDIT_SIMILARITY.
        conflicting_numbers_penalty: Subtracted from the agreement of phrases with conflicting numbers.
        missing_code_penalty: Subtracted from the agreement of phrases that each have a code that the other lacks.
        shared_code_bonus: The fraction of a phrase's disagreement that a shared code cancels.
        neutral_agreement: The agreement at which the match weight is 0.
        agreement_range: The distance above `neutral_agreement` at which the match weight reaches its full value.
        disagreement_range: The distance below `neutral_agreement` at which it reaches `min_match_weight`.
        max_match_weight: The upper bound of a field's match weight.
        min_match_weight: The match weight of a field that disagrees completely.
    """

    max_field_weight: int = 25
    long_field_scale: float = 0.12
    phrase_information: int = 12
    phrase_information_factor: float = 1.5
    min_decimal_fraction: float = 0.1
    min_coverage_weight: float = 0.6
    max_coverage_weight: float = 0.4
    equal_amount_coverage: float = 0.99
    amount_similarity_weight: float = 0.8
    edit_similarity_offset: float = 0.4
    edit_similarity_slope: float = 1.5
    conflicting_numbers_penalty: float = 0.12
    missing_code_penalty: float = 0.15
    shared_code_bonus: float = 0.5
    neutral_agreement: float = 0.5
    agreement_range: float = 0.4
    disagreement_range: float = 0.2
    max_match_weight: int = 11
    min_match_weight: int = -4


@dataclass(frozen=True)
class HeuristicParameters:
    """Tuned values of the heuristic log-odds.

    Attributes:
        neutral_agreement: The mean agreement at which the log-odds are 0.
        agreement_slope: The increase of the log-odds per unit of mean agreement.
        max_match_weight_fraction: The weight of the Fellegi-Sunter estimate when the fields are fully independent.
        match_weight_slope: Scales the total match weight to log-odds.
        match_weight_offset: Subtracted from the scaled match weight.
        match_weight_bounds: The bounds of the resulting Fellegi-Sunter estimate.
        review_weight: The weight of the review log-odds when a pair also has field evidence.
        max_review_log_odds: The bound of their magnitude in that case.
        combined_evidence_bonus: Added when a pair has both kinds of evidence.
        no_evidence_log_odds: The log-odds of a pair with neither kind of evidence.
    """

    neutral_agreement: float = 0.62
    agreement_slope: float = 12
    max_match_weight_fraction: float = 0.7
    match_weight_slope: float = 0.4
    match_weight_offset: float = 1
    match_weight_bounds: tuple[float, float] = (-8, 6)
    review_weight: float = 0.7
    max_review_log_odds: float = 5
    combined_evidence_bonus: float = 0.4
    no_evidence_log_odds: float = -20


AGREEMENT = AgreementParameters()
HEURISTIC = HeuristicParameters()


@dataclass(frozen=True)
class ComparedPairs:
    """Pairs of records with their measures and summary scores."""

    left: np.ndarray
    right: np.ndarray
    measures: np.ndarray  # uint8 [pair, field, measure]
    agreement: np.ndarray  # the weighted mean, from 0 to 1, over the fields that both have; NaN if there are none
    excess_information: np.ndarray  # the shared IDF minus the amount that identifies one record
    match_weight: np.ndarray  # the Fellegi-Sunter log-odds, which assume independent fields
    review_log_odds: np.ndarray  # NaN unless both records have reviews
    match_weight_fraction: float  # the weight of `match_weight` in the heuristic log-odds

    def __len__(self) -> int:
        return len(self.left)

    @classmethod
    def from_records(
        cls,
        records: EncodedRecords,
        left: np.ndarray,
        right: np.ndarray,
        review_log_odds: np.ndarray | None,
        pool: Pool,
    ) -> "ComparedPairs":
        """Compare the `records` at the indices `left` with those at `right`."""
        measures = np.empty((len(left), records.shared_field_count, MEASURE_COUNT), np.uint8)
        batches = pool.split_range(len(left), _PAIR_BATCH_SIZE)
        with pool.share(records.arrays) as arrays:
            compare_batch = partial(_compare_batch, arrays, records.is_long, records.shared_field_count)
            results = pool.map(compare_batch, ((left[batch], right[batch]) for batch in batches))
            for batch, batch_measures in zip(batches, track_progress(results, "Comparing", len(batches)), strict=True):
                measures[batch] = batch_measures
        agreement, shared_information, match_weight = np.empty((3, len(left)), np.float32)
        _summarize_measures(measures, _build_field_profiles(records), agreement, shared_information, match_weight)
        if review_log_odds is None:
            review_log_odds = np.full(len(left), np.nan, np.float32)
        # In a small table every IDF is low, so the margin over log(record count) is smaller.
        required_information = np.float32(np.log(len(records)) + min(np.log10(len(records)) - 2, 1))
        return cls(
            left=left,
            right=right,
            measures=measures,
            agreement=agreement,
            excess_information=shared_information - required_information,
            match_weight=match_weight - required_information,
            review_log_odds=review_log_odds.astype(np.float32, copy=False),
            match_weight_fraction=HEURISTIC.max_match_weight_fraction * records.field_independence,
        )

    def compute_heuristic_log_odds(self) -> np.ndarray:
        """Return the log-odds that each pair is a match, without weights learned from the tables."""
        by_agreement = HEURISTIC.agreement_slope * (self.agreement - HEURISTIC.neutral_agreement)
        by_match_weight = HEURISTIC.match_weight_slope * self.match_weight - HEURISTIC.match_weight_offset
        by_match_weight = by_match_weight.clip(*HEURISTIC.match_weight_bounds)
        by_fields = by_agreement + self.match_weight_fraction * (by_match_weight - by_agreement)
        by_fields = np.minimum(by_fields, self.excess_information)
        by_reviews = np.clip(self.review_log_odds, -HEURISTIC.max_review_log_odds, HEURISTIC.max_review_log_odds)
        combined = by_fields + HEURISTIC.review_weight * by_reviews + HEURISTIC.combined_evidence_bonus
        log_odds = np.where(np.isnan(combined), np.fmax(by_fields, self.review_log_odds), combined)
        return np.nan_to_num(log_odds, nan=HEURISTIC.no_evidence_log_odds)


def _compare_batch(
    arrays: Shared[RecordArrays], is_long: np.ndarray, field_count: int, pairs: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    return compute_measures(arrays.get(), is_long, field_count, *pairs)


def compute_field_agreements(records: EncodedRecords, measures: np.ndarray) -> np.ndarray:
    """Return the agreement [pair, field] for `measures`; NaN where a record lacks the field."""
    agreements = np.full(measures.shape[:2], np.nan, np.float32)
    _fill_field_agreements(measures, _build_field_profiles(records), agreements)
    return agreements


def _build_field_profiles(records: EncodedRecords) -> np.ndarray:
    """Return a `_FIELD_PROFILE` for each shared field. A field is weighted by the mean information of its values."""
    arrays, profiles = records.arrays, np.zeros(records.shared_field_count, _FIELD_PROFILE)
    phrase_information = min(AGREEMENT.phrase_information, AGREEMENT.phrase_information_factor * np.log(len(records)))
    for field, profile in enumerate(profiles):
        information = records.mean_information[field]
        profile["scale"] = AGREEMENT.long_field_scale if records.is_long[field] else 1
        profile["weight"] = min(information, AGREEMENT.max_field_weight) * profile["scale"]
        profile["is_phrase"] = information > phrase_information
        values = arrays.value[:: len(records) // FIELD_SAMPLE_SIZE + 1, field]
        amounts = np.abs(arrays.amount[values[values >= 0]])
        has_decimals = len(amounts) and np.mean(amounts > np.floor(amounts)) > AGREEMENT.min_decimal_fraction
        profile["is_amount"] = records.fields[field].kind == NUMBER and has_decimals
    return profiles


@kernel_helper
def _compute_agreement(measures: np.ndarray, profile: np.ndarray) -> float:
    """Return the agreement of one field of one pair."""
    coverage = (
        AGREEMENT.min_coverage_weight * measures[MIN_COVERAGE] + AGREEMENT.max_coverage_weight * measures[MAX_COVERAGE]
    ) / MAX_BYTE
    if profile["is_amount"]:  # Prices differ between sources, so partly equal digits are no evidence.
        by_ratio = AGREEMENT.amount_similarity_weight * measures[AMOUNT_SIMILARITY] / MAX_BYTE
        return max(coverage * (coverage > AGREEMENT.equal_amount_coverage), by_ratio)
    edit_similarity = measures[EDIT_SIMILARITY] / MAX_BYTE
    agreement = max(coverage, AGREEMENT.edit_similarity_slope * (edit_similarity - AGREEMENT.edit_similarity_offset))
    if profile["is_phrase"]:
        number_penalty = AGREEMENT.conflicting_numbers_penalty * measures[CONFLICTING_NUMBERS]
        code_penalty = AGREEMENT.missing_code_penalty * measures[MISSING_CODE]
        penalty = (number_penalty + code_penalty) / MAX_BYTE * (profile["scale"] == 1)
        bonus = AGREEMENT.shared_code_bonus * (measures[SHARED_CODE] / MAX_BYTE) ** 2 * (1 - agreement)
        return agreement - penalty + bonus
    return agreement


@kernel
def _fill_field_agreements(measures: np.ndarray, profiles: np.ndarray, agreements: np.ndarray) -> None:
    for pair in range(len(measures)):
        for field in range(len(profiles)):
            if measures[pair, field, PRESENT]:
                agreements[pair, field] = _compute_agreement(measures[pair, field], profiles[field])


@kernel
def _summarize_measures(
    measures: np.ndarray,
    profiles: np.ndarray,
    mean_agreement: np.ndarray,
    shared_information: np.ndarray,
    match_weight: np.ndarray,
) -> None:
    """Fill the last three arrays with each pair's aggregates over the fields that both of its records have."""
    for pair in range(len(measures)):
        agreement_sum = weight_sum = information_sum = match_weight_sum = 0.0
        for field in range(len(profiles)):
            field_measures, profile = measures[pair, field], profiles[field]
            if not field_measures[PRESENT]:
                continue
            agreement = _compute_agreement(field_measures, profile)
            information = profile["scale"] * MAX_INFORMATION * (field_measures[SHARED_INFORMATION] / MAX_BYTE) ** 2
            agreement_sum += profile["weight"] * agreement
            weight_sum += profile["weight"]
            information_sum += information
            if agreement > AGREEMENT.neutral_agreement:
                strength = min((agreement - AGREEMENT.neutral_agreement) / AGREEMENT.agreement_range, 1)
                full_weight = min(max(information, agreement * profile["weight"] / 2), AGREEMENT.max_match_weight)
                match_weight_sum += full_weight * strength
            else:
                strength = min((AGREEMENT.neutral_agreement - agreement) / AGREEMENT.disagreement_range, 1)
                match_weight_sum += AGREEMENT.min_match_weight * profile["scale"] * strength
        mean_agreement[pair] = agreement_sum / weight_sum if weight_sum else np.nan
        shared_information[pair] = information_sum
        match_weight[pair] = match_weight_sum
