"""Reads and validates a table of records and its reviews."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma import defaults
from onoma.errors import InputError, format_list
from onoma.io.dataframes import TableSource
from onoma.io.table_input import read_table
from onoma.io.tables import Table
from onoma.progress import log_message

_NULL_PLACEHOLDERS = pa.array(["n/a", "null", "nan", "unknown", "-", "--", "?"])


@dataclass(frozen=True)
class RecordTable:
    """The rows of one input table, sorted by id so that the input order cannot affect the result."""

    name: str
    ids: pa.Array
    source_row: np.ndarray  # [row]: its index in the input table
    columns: dict[str, pa.Array]  # strings, with null for a missing value
    reviews: pa.Array
    review_row: np.ndarray  # [review], ascending: the row that it describes

    def __len__(self) -> int:
        return len(self.ids)

    def find_rows(self, table: Table, column: str) -> np.ndarray:
        """Return the row of each id in `column` of `table`. Raise InputError for an unknown id."""
        ids = table.get_required_texts(column)
        rows = pc.index_in(ids, self.ids)
        if rows.null_count:
            unknown_row = pc.index(rows.is_null(), True).as_py()
            remainder = f" Nor are those of {rows.null_count - 1:,} more rows." if rows.null_count > 1 else ""
            raise table.make_row_error(
                unknown_row,
                f"the id {ids[unknown_row].as_py()!r} is not in {self.name}.{remainder} "
                "Check that both files use the same ids.",
            )
        return rows.to_numpy()


def read_records(
    source: TableSource,
    reviews: TableSource | None = None,
    *,
    id_column: str = defaults.ID_COLUMN,
    text_column: str = defaults.TEXT_COLUMN,
    encoding: str | None = None,
) -> RecordTable:
    """Read the table `source` and its optional `reviews`. Empty columns are dropped."""
    table = read_table(source, expected=(id_column,), encoding=encoding)
    if not len(table):
        raise InputError(f"{table.name} has no records. Pass a table with one row per record.")
    ids = _read_ids(table, id_column, is_required=reviews is not None or id_column != defaults.ID_COLUMN)
    source_row = pc.sort_indices(ids).to_numpy().astype(np.int64)
    ids = ids.take(source_row)
    _reject_duplicate_ids(table, ids, source_row)
    ignored_columns = {table.find_column(id_column), *table.find_index_columns()}
    columns = {
        name: _read_column(table, name).take(source_row)
        for name in table.rows.column_names
        if name not in ignored_columns
    }
    if empty_names := [name for name, values in columns.items() if values.null_count == len(values)]:
        log_message(f"Ignoring the empty column(s) {format_list(empty_names)} of {table.name}.")
    columns = {name: values for name, values in columns.items() if name not in empty_names}
    records = RecordTable(table.name, ids, source_row, columns, pa.array([], pa.string()), np.zeros(0, np.int32))
    if reviews is not None:
        review_table = read_table(
            reviews, expected=(id_column, text_column), required=(text_column,), encoding=encoding
        )
        records = _attach_reviews(records, review_table, id_column, text_column)
    if not columns and not len(records.reviews):
        raise InputError(f"{table.name} has nothing to compare except ids. Add columns, or pass its reviews.")
    return records


def _attach_reviews(records: RecordTable, review_table: Table, id_column: str, text_column: str) -> RecordTable:
    """Return `records` with the non-empty reviews of `review_table`, sorted by row."""
    review_table.require_columns(id_column, text_column)
    texts = review_table.get_texts(text_column).combine_chunks()
    review_row = records.find_rows(review_table, id_column)[texts.is_valid().to_numpy(zero_copy_only=False)]
    if not records.columns and not len(review_row):
        raise InputError(
            f"{review_table.name} contains no reviews, and {records.name} contains only ids. Add data to one of them."
        )
    order = review_row.argsort(kind="stable")
    return replace(records, reviews=texts.drop_null().take(order), review_row=review_row[order])


def _read_ids(table: Table, column: str, is_required: bool) -> pa.Array:
    """Return the ids in `column`, or else the labels of a pandas index, or else row numbers if those are allowed."""
    if is_required:
        table.require_columns(column)
    if not table.has_columns(column) and table.index_labels is not None:
        ids = pa.array(list(map(str, table.index_labels)), pa.string())
        if len(ids.unique()) < len(ids):
            raise InputError(f"{table.name} has no column {column!r}, and its index repeats. Call reset_index() on it.")
        return ids
    if not table.has_columns(column):
        log_message(
            f"{table.name} has no column {column!r}, so its rows are numbered from 1. "
            "`id_column` (--id-column) selects another column."
        )
        return pa.array(np.arange(1, len(table) + 1)).cast(pa.string())
    return table.get_required_texts(column).combine_chunks()


def _reject_duplicate_ids(table: Table, sorted_ids: pa.Array, source_row: np.ndarray) -> None:
    """Raise InputError at the first line that repeats an id. `source_row` maps `sorted_ids` to rows of `table`."""
    duplicates = np.flatnonzero(pc.equal(sorted_ids[1:], sorted_ids[:-1]).to_numpy(zero_copy_only=False))
    if len(duplicates):
        index = duplicates[source_row[duplicates + 1].argmin()]
        location = table.describe_row(source_row[index]).removeprefix(f"{table.name}, ")
        message = f"the id {sorted_ids[index].as_py()!r} is on {location} too. Give each row a unique id."
        raise table.make_row_error(source_row[index + 1], message)


def _read_column(table: Table, column: str) -> pa.Array:
    """Return `column` as strings, with placeholders such as 'n/a' replaced by null."""
    values = table.get_texts(column).combine_chunks()
    return pc.if_else(pc.is_in(pc.ascii_lower(values), _NULL_PLACEHOLDERS), None, values)
