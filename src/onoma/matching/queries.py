"""Selects the most uncertain pairs for labelling, and builds a table that shows both records of each."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma.active_learning import SHORTLIST_FACTOR, select_diverse_rows
from onoma.boosting import sigmoid
from onoma.documents import round_scores
from onoma.matching.clustering import LABELLED_SCORE, NO_PAIR_SCORE
from onoma.matching.encoding import EncodedRecords
from onoma.matching.pipeline import EPSILON, MatchProblem, MatchSolution
from onoma.matching.results import build_evidence_columns, build_id_columns, collect_measures

_REVIEW_EXCERPT_LENGTH = 400
_MAX_BOUNDARY_DISTANCE = 20  # In log-odds. It keeps the uncertainty of every pair above 0.


def build_query_table(problem: MatchProblem, solution: MatchSolution, count: int) -> pa.Table:
    """Return up to `count` diverse, unlabelled pairs near the decision boundary, with an empty `match` column."""
    records, log_odds = problem.records, solution.log_odds.astype(np.float64)
    max_distance = solution.model.distance
    boundary = problem.min_log_odds if max_distance is None else -np.log(max(max_distance, EPSILON))
    unlabelled = np.flatnonzero((log_odds > NO_PAIR_SCORE) & (np.abs(log_odds) < LABELLED_SCORE))
    shortlist = unlabelled[np.abs(log_odds[unlabelled] - boundary).argsort(kind="stable")[: count * SHORTLIST_FACTOR]]
    left, right, log_odds = solution.left[shortlist], solution.right[shortlist], log_odds[shortlist]
    measures = collect_measures(problem, solution, left, right)
    features = np.column_stack([log_odds, measures.reshape(len(left), measures[:1].size)])
    uncertainty = 1 / np.cosh((log_odds - boundary).clip(-_MAX_BOUNDARY_DISTANCE, _MAX_BOUNDARY_DISTANCE) / 2)
    selected = select_diverse_rows(uncertainty, features, left, count)
    left, right = left[selected], right[selected]

    first_row = np.unique(np.concatenate(records.row_records), return_index=True)[1]
    right_offset = 0 if records.is_single_table else len(records.tables[0])
    return pa.table(
        {
            **build_id_columns(records, first_row[left], first_row[right]),
            "match": pa.nulls(len(left), pa.string()),
            "score": pa.array(round_scores(sigmoid(log_odds[selected]))),
            **_build_record_columns(records, first_row[left], first_row[right] - right_offset),
            **build_evidence_columns(problem, solution, left, right),
        }
    )


def _build_record_columns(
    records: EncodedRecords, left_rows: np.ndarray, right_rows: np.ndarray
) -> dict[str, pa.Array]:
    """Return the values of both rows, field by field, and then an excerpt of each row's first review."""
    sides = ("left", 0, left_rows), ("right", -1, right_rows)
    columns = {
        f"{prefix}_{column.name}": column.values.take(rows)
        for field in records.fields
        for prefix, side, rows in sides
        for column in field.columns[side]
        if column.name != "id"
    }
    for prefix, side, rows in sides:
        table = records.tables[side]
        if len(table.reviews):
            first_review = table.review_row.searchsorted(rows).clip(max=len(table.reviews) - 1)
            reviews = table.reviews.take(pa.array(first_review, mask=table.review_row[first_review] != rows))
            columns[f"{prefix}_review"] = pc.utf8_slice_codeunits(reviews, 0, _REVIEW_EXCERPT_LENGTH)
    return columns
