"""Reads labelled pairs from a table with the columns `left_id`, `right_id` and `match`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onoma.io.dataframes import TableSources
from onoma.io.table_input import read_tables
from onoma.matching.records import RecordTable

_LABEL_COLUMNS = ("left_id", "right_id", "match")


class PairLabels(NamedTuple):
    """Labelled pairs. `left` and `right` index the rows of their tables or, after encoding, the encoded records."""

    left: np.ndarray
    right: np.ndarray
    is_match: np.ndarray

    @classmethod
    def create_empty(cls) -> "PairLabels":
        return cls(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, bool))


def read_labels(source: TableSources, tables: Sequence[RecordTable], encoding: str | None) -> PairLabels:
    """Read the labels of pairs of rows of `tables`, each pair once. Rows with an empty `match` are skipped."""
    label_table = read_tables(source, _LABEL_COLUMNS, encoding)
    left = tables[0].find_rows(label_table, "left_id")
    right = tables[-1].find_rows(label_table, "right_id")
    labels = label_table.get_booleans("match").cast("int8").fill_null(-1).to_numpy()
    is_linkage = len(tables) > 1
    first_rows: dict[tuple[int, ...], int] = {}
    for row in np.flatnonzero(labels >= 0).tolist():
        pair = (left[row], right[row]) if is_linkage else tuple(sorted((left[row], right[row])))
        first_row = first_rows.setdefault(pair, row)
        if labels[first_row] != labels[row]:
            location = label_table.describe_row(first_row)
            raise label_table.make_row_error(row, f"{location} has the opposite label for this pair. Delete one.")
    rows = np.array([row for pair, row in first_rows.items() if is_linkage or pair[0] != pair[1]], np.int64)
    return PairLabels(left[rows], right[rows], labels[rows] > 0)
