"""Maps clusters of encoded records back to input rows, and builds the output tables with their evidence columns."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pyarrow as pa

from onoma.boosting import sigmoid
from onoma.documents import round_scores
from onoma.matching.blocking import decode_pairs, encode_pairs
from onoma.matching.clustering import NO_PAIR_SCORE
from onoma.matching.comparison import ComparedPairs, compute_field_agreements
from onoma.matching.encoding import EncodedRecords
from onoma.matching.pipeline import MatchProblem, MatchSolution
from onoma.matching.records import RecordTable
from onoma.progress import log_message
from onoma.text.hashing import factorize_rows
from onoma.text.spans import compute_group_offsets, expand_ranges, rank_within_groups

MAX_PAIRS_PER_ENTITY = 100_000
_AGREE_THRESHOLD = 0.7  # A field with at least this agreement is listed in the `agree` column.
_CLASH_THRESHOLD = 0.4  # A field with less agreement is listed in the `clash` column.
_MIN_DISTANCE_LOG_ODDS = -100  # Admits all pairs of a distance method except labelled non-matches.
_SENTINEL_KEY = 2**62  # Greater than every pair key.


def assign_row_entities(problem: MatchProblem, solution: MatchSolution) -> tuple[np.ndarray, np.ndarray]:
    """Return the entity of each row of all tables, and for each record the log-odds that its equal rows match."""
    records = problem.records
    row_record = np.concatenate(records.row_records)
    repeated = np.flatnonzero(np.bincount(row_record) > 1)
    self_pairs = ComparedPairs.from_records(records, repeated, repeated, None, problem.pool)
    self_log_odds = np.full(len(records), NO_PAIR_SCORE)
    self_log_odds[repeated] = self_pairs.compute_heuristic_log_odds()
    side_allows_duplicates = [
        records.is_single_table or problem.duplicates in ("auto", "both", side) for side in ("left", "right")
    ]
    allows_duplicates = np.where(np.arange(len(records)) < records.left_count, *side_allows_duplicates)
    is_matched = np.bincount(solution.cluster)[solution.cluster] > 1
    is_one_entity = allows_duplicates & ((self_log_odds >= problem.min_log_odds) | is_matched)
    # Otherwise the n-th row of a record is paired with the n-th row of its match.
    order = row_record.argsort(kind="stable")
    row_rank = np.empty(len(row_record), np.int64)
    row_rank[order] = rank_within_groups(row_record[order])
    return factorize_rows(solution.cluster[row_record], row_rank * ~is_one_entity[row_record])[0], self_log_odds


def _enumerate_row_pairs(row_entity: np.ndarray, left_row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of rows with the same entity: across two tables, or within the only one."""
    order, offsets = row_entity.argsort(kind="stable"), compute_group_offsets(row_entity, 0)
    position, entity = np.arange(len(row_entity)), row_entity[order]
    left_counts = np.bincount(row_entity[:left_row_count], minlength=len(offsets) - 1)
    is_linkage = left_row_count < len(row_entity)
    end = offsets[entity + 1]
    if is_linkage:
        start = np.where(order < left_row_count, (offsets[:-1] + left_counts)[entity], end)
        pair_counts = left_counts * (np.diff(offsets) - left_counts)
    else:
        start = position + 1
        pair_counts = left_counts * (left_counts - 1) // 2
    is_oversized = pair_counts > MAX_PAIRS_PER_ENTITY
    if is_oversized.any():
        log_message(
            f"{is_oversized.sum():,} cluster(s) would produce over {MAX_PAIRS_PER_ENTITY:,} pairs each, so each of "
            "their rows is paired with the first only. `clusters` (--clusters) lists all their rows."
        )
        end = np.where(is_oversized[entity] & (position > offsets[entity]), np.minimum(end, start + is_linkage), end)
    left_positions, right_positions = expand_ranges(start, end)
    return order[left_positions], order[right_positions]


def build_pair_table(
    problem: MatchProblem, solution: MatchSolution, row_entity: np.ndarray, self_log_odds: np.ndarray
) -> pa.Table:
    """Return the matched pairs, ordered by the input position of the left row and then of the right row."""
    records = problem.records
    row_record = np.concatenate(records.row_records)
    source_row = np.concatenate([table.source_row for table in records.tables])
    left_rows, right_rows = _enumerate_row_pairs(row_entity, len(records.tables[0]))
    if records.is_single_table:
        is_ordered = source_row[left_rows] < source_row[right_rows]
        left_rows, right_rows = np.where(is_ordered, [left_rows, right_rows], [right_rows, left_rows])
    order = np.lexsort((source_row[right_rows], source_row[left_rows]))
    left_rows, right_rows = left_rows[order], right_rows[order]
    keys, key_index = np.unique(encode_pairs(row_record[left_rows], row_record[right_rows]), return_inverse=True)
    left, right = decode_pairs(keys)
    log_odds = np.where(left == right, self_log_odds[left], NO_PAIR_SCORE)
    scores = round_scores(sigmoid(np.maximum(log_odds, _look_up_log_odds(problem, solution, left, right))))
    evidence = build_evidence_columns(problem, solution, left, right)
    return pa.table(
        {
            **build_id_columns(records, left_rows, right_rows),
            "score": scores[key_index],
            **{name: column.take(key_index) for name, column in evidence.items()},
        }
    )


def build_cluster_table(tables: Sequence[RecordTable], row_entity: np.ndarray) -> pa.Table:
    """Return the entity of every row, in input order. Entities are numbered from 1 in order of appearance."""
    table_index = np.arange(len(tables)).repeat(list(map(len, tables)))
    order = np.lexsort((np.concatenate([table.source_row for table in tables]), table_index))
    table_names = ["left", "right"] if len(tables) <= 2 else list(map(str, range(1, len(tables) + 1)))
    entities = pa.array(factorize_rows(row_entity[order])[0] + 1).cast(pa.string())
    ids = pa.concat_arrays([table.ids for table in tables]).take(order)
    return pa.table({"table": pa.array(table_names).take(table_index), "id": ids, "entity": entities})


def build_id_columns(records: EncodedRecords, left_rows: np.ndarray, right_rows: np.ndarray) -> dict[str, pa.Array]:
    """Return the columns `left_id` and `right_id`. Rows are numbered across both tables."""
    ids = pa.concat_arrays([table.ids for table in records.tables])
    return {"left_id": ids.take(left_rows), "right_id": ids.take(right_rows)}


def _look_up_log_odds(
    problem: MatchProblem, solution: MatchSolution, left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """Return the log-odds of pairs. A pair that matches only transitively gets the minimum of its cluster."""
    min_log_odds = problem.min_log_odds if solution.model.distance is None else _MIN_DISTANCE_LOG_ODDS
    cluster = solution.cluster
    matches = np.flatnonzero((cluster[solution.left] == cluster[solution.right]) & (solution.log_odds >= min_log_odds))
    cluster_minimum = np.full(len(cluster), np.inf)
    np.minimum.at(cluster_minimum, cluster[solution.left[matches]], solution.log_odds[matches].astype(np.float64))
    transitive_log_odds = np.nan_to_num(cluster_minimum[cluster[left]], posinf=NO_PAIR_SCORE)
    match_keys = np.append(encode_pairs(solution.left[matches], solution.right[matches]), _SENTINEL_KEY)
    keys = encode_pairs(left, right)
    index = match_keys.searchsorted(keys)
    return np.where(match_keys[index] == keys, np.append(solution.log_odds[matches], 0)[index], transitive_log_odds)


def collect_measures(problem: MatchProblem, solution: MatchSolution, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the measures of pairs. Only pairs that `solution` does not contain are compared."""
    records, pool = problem.records, problem.pool
    if solution.measures is None or not len(solution.measures):
        return ComparedPairs.from_records(records, left, right, None, pool).measures
    candidate_keys, keys = encode_pairs(solution.left, solution.right), encode_pairs(left, right)
    index = candidate_keys.searchsorted(keys).clip(max=len(candidate_keys) - 1)
    measures, is_new = solution.measures[index], candidate_keys[index] != keys
    measures[is_new] = ComparedPairs.from_records(records, left[is_new], right[is_new], None, pool).measures
    return measures


def build_evidence_columns(
    problem: MatchProblem, solution: MatchSolution, left: np.ndarray, right: np.ndarray
) -> dict[str, pa.Array]:
    """Return the columns `agree` and `clash` if there are shared fields, and `shared_words` if there are reviews."""
    records, columns = problem.records, {}
    if records.shared_field_count:
        agreement = compute_field_agreements(records, collect_measures(problem, solution, left, right))
        columns["agree"] = _join_selected_names(agreement >= _AGREE_THRESHOLD, records.shared_field_names)
        columns["clash"] = _join_selected_names(agreement < _CLASH_THRESHOLD, records.shared_field_names)
    if problem.profiles:
        columns["shared_words"] = pa.array(problem.profiles.list_shared_words(left, right), pa.string())
    return columns


def _join_selected_names(mask: np.ndarray, names: Sequence[str]) -> pa.Array:
    """Return for each row of `mask` the comma-separated `names` that it selects."""
    codes, first_rows = factorize_rows(*mask.T)
    return pa.array([", ".join(compress(names, row)) for row in mask[first_rows].tolist()], pa.string()).take(codes)
