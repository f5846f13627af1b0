"""Blocking: selects each record's nearest neighbours in the other table, by fields and by reviews, as candidates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from onoma.matching.blocking_keys import build_blocking_keys
from onoma.matching.comparison import ComparedPairs
from onoma.matching.encoding import EncodedRecords
from onoma.matching.reviews import ReviewProfiles
from onoma.parallel import Pool, Shared
from onoma.progress import track_progress
from onoma.text.sparse_top_k import Neighbours, TopKSearch

_QUERY_BATCH_SIZE = 100_000


class SearchBudget(NamedTuple):
    """Limits on the number of posting-list entries that a search reads."""

    total: int
    min_per_record: int
    max_per_record: int

    def divide_among(self, record_count: int) -> int:
        return min(max(self.total // record_count, self.min_per_record), self.max_per_record)


@dataclass(frozen=True)
class BlockingParameters:
    """Tuned values of candidate selection.

    Attributes:
        neighbour_count: The number of neighbours that a search returns per record.
        field_budget: The budget of the search by blocking keys.
        review_budget: The budget of the search by review profiles.
        min_lookups: A word is frequent if a record's budget covers fewer than this many posting lists of its length.
        min_relative_similarity: The minimum similarity of a candidate, as a fraction of the record's best.
        sample_size: The number of records that calibrate the similarity cutoff, and that keep `sample_neighbour_count`
            neighbours regardless of it, as examples of non-matches.
        sample_neighbour_count: See `sample_size`.
        max_unfiltered_records: The record count up to which there is no cutoff.
        small_table_cutoff: The cutoff below `min_calibrated_records`.
        reference_similarity: `small_table_cutoff` is scaled down if the median best similarity is lower than this.
        min_calibrated_records: The record count from which the cutoff is calibrated on a sample.
        min_plausible_log_odds: The heuristic log-odds above which a sampled pair is a plausible match.
        min_plausible_pairs: Calibration requires more plausible matches than this.
        cutoff_quantile: The fraction of plausible matches that the calibrated cutoff excludes.
        fallback_cutoff: The cutoff if there are too few plausible matches.
    """

    neighbour_count: int = 10
    field_budget: SearchBudget = SearchBudget(300_000_000, 150, 3000)  # noqa: RUF009 (immutable)
    review_budget: SearchBudget = SearchBudget(2_000_000_000, 10_000, 2_000_000)  # noqa: RUF009
    min_lookups: int = 3
    min_relative_similarity: float = 0.45
    sample_size: int = 4000
    sample_neighbour_count: int = 3
    max_unfiltered_records: int = 500
    small_table_cutoff: float = 0.1
    reference_similarity: float = 0.4
    min_calibrated_records: int = 30_000
    min_plausible_log_odds: float = -1.5
    min_plausible_pairs: int = 300
    cutoff_quantile: float = 0.003
    fallback_cutoff: float = 0.15


PARAMETERS = BlockingParameters()


def encode_pairs(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return an int64 key for each unordered pair of records. Keys sort by the lower record, then the higher."""
    return (np.minimum(left, right).astype(np.int64) << 32) + np.maximum(left, right)


def decode_pairs(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and the higher record of each key from `encode_pairs`."""
    return (keys >> 32).astype(np.int32), keys.astype(np.int32)


def decode_distinct_pairs(key_arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct pairs in `key_arrays`, in ascending order."""
    keys = np.sort(np.concatenate(key_arrays))  # Several times faster than np.unique, which hashes.
    return decode_pairs(keys[np.diff(keys, prepend=-1) > 0])


def find_field_candidates(records: EncodedRecords, pool: Pool) -> list[np.ndarray]:
    """Return arrays of the keys of pairs whose blocking keys are similar. A pair may occur more than once."""
    if not records.shared_field_count:
        return []
    budget = PARAMETERS.field_budget.divide_among(len(records))
    max_frequency = budget // PARAMETERS.min_lookups
    key_arrays, cutoff = [], None
    for queries, (neighbours, similarity) in _search_neighbours(
        records, build_blocking_keys(records, max_frequency, pool.restrict_to_process()), budget, pool
    ):
        is_candidate = (neighbours >= 0) & (similarity >= PARAMETERS.min_relative_similarity * similarity[:, :1])
        if cutoff is None:
            cutoff = _estimate_similarity_cutoff(records, queries, neighbours, similarity, is_candidate)
        is_candidate &= similarity >= cutoff
        is_sampled = queries % (len(records) // PARAMETERS.sample_size + 1) == 0
        is_candidate[is_sampled, : PARAMETERS.sample_neighbour_count] = True
        query, rank = np.nonzero(is_candidate & (neighbours >= 0))
        key_arrays.append(encode_pairs(queries[query], neighbours[query, rank]))
    return key_arrays


def _estimate_similarity_cutoff(
    records: EncodedRecords,
    queries: np.ndarray,
    neighbours: np.ndarray,
    similarity: np.ndarray,
    is_candidate: np.ndarray,
) -> float:
    """Return the key similarity below which almost no pair in a sample is a plausible match."""
    if len(records) < PARAMETERS.min_calibrated_records:
        scale = min(1, np.median(similarity[:, 0]) / PARAMETERS.reference_similarity)
        return PARAMETERS.small_table_cutoff * (len(records) > PARAMETERS.max_unfiltered_records) * scale
    is_sampled = np.arange(len(queries)) % (len(queries) // PARAMETERS.sample_size + 1) == 0
    query, rank = np.nonzero(is_candidate & is_sampled[:, None])
    pairs = ComparedPairs.from_records(records, queries[query], neighbours[query, rank], None, Pool())
    is_plausible = pairs.compute_heuristic_log_odds() > PARAMETERS.min_plausible_log_odds
    if is_plausible.sum() <= PARAMETERS.min_plausible_pairs:
        return PARAMETERS.fallback_cutoff
    return float(np.quantile(similarity[query, rank][is_plausible], PARAMETERS.cutoff_quantile))


def find_review_candidates(records: EncodedRecords, profiles: ReviewProfiles, pool: Pool) -> list[np.ndarray]:
    """Return arrays of the keys of pairs whose review profiles are similar. A pair may occur more than once."""
    budget = PARAMETERS.review_budget.divide_among(len(records))
    return [
        encode_pairs(queries[np.nonzero(neighbours >= 0)[0]], neighbours[neighbours >= 0])
        for queries, (neighbours, _) in _search_neighbours(records, profiles.weights, budget, pool)
    ]


def _search_neighbours(
    records: EncodedRecords, matrix: csr_array, budget: int, pool: Pool
) -> Iterator[tuple[np.ndarray, Neighbours]]:
    """Yield batches of query records with their nearest rows of `matrix`, searching in both directions."""
    left, right = slice(0, records.left_count), slice(records.left_count, len(records))
    if records.is_single_table:
        directions, operands = [(left, left)], [[matrix]]
    else:
        directions, operands = [(left, right), (right, left)], [[matrix[left], matrix[right]]]
        operands.append(operands[0][::-1])
    del matrix  # The slices are copies, so this lowers the peak memory.
    searches = pool.restrict_to_process().map(lambda matrices: TopKSearch.from_matrices(*matrices), operands)
    # The library holds the GIL, so its own threads replace those of a local pool.
    search_pool, thread_count = (Pool(), pool.worker_count) if pool.restrict_to_process() is pool else (pool, 1)
    for queries, targets in directions:
        batches = pool.split_range(queries.stop - queries.start, _QUERY_BATCH_SIZE)
        with pool.share(next(searches)) as search:
            results = search_pool.map(partial(_search_batch, search, budget, thread_count), batches)
            tracked_results = track_progress(results, "Finding candidates", len(batches))
            for batch, (row, similarity) in zip(batches, tracked_results, strict=True):
                neighbours = np.where(row >= 0, row + targets.start, -1)
                yield queries.start + np.arange(batch.start, batch.stop), Neighbours(neighbours, similarity)


def _search_batch(search: Shared[TopKSearch], budget: int, thread_count: int, batch: slice) -> Neighbours:
    return search.get().find_nearest(PARAMETERS.neighbour_count, budget, batch.start, batch.stop, thread_count)
