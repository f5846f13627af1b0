"""Finds the total and subtotal rows of a report, which are not records."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma.documents import normalize_column_name
from onoma.io.value_parsing import cast_to_text, parse_numbers

_PLAIN_LABELS = "totals?|sum|summe|gesamt|totale|totaal|итого|всего|合计|合計"
_EXPLICIT_LABELS = (
    "(?:sub|grand|sous)[ -]?(?:totals?|totale|totaal)|zwischensumme|gesamtsumme|(?:gesamt)?ergebnis|total général|"
    "小计|小計|总计"
)
_LABEL = f"(?:{_EXPLICIT_LABELS}|{_PLAIN_LABELS})"
# A label alone, or before or after the name of its group, as in "North Total" and "Total for North".
_TOTAL_CELL = rf"(?i)^\s*(?:{_LABEL}(?::? +(?:for +)?(?P<after>.+?))?|(?P<before>.+?) +{_LABEL}):?\s*$"
_RELATIVE_TOLERANCE = 1e-4  # Allows for the rounding of displayed values.
_DECIMALS = 2


def find_total_rows(rows: pa.Table) -> np.ndarray:
    """Return the indices of the rows that are labelled as a total and hold the sum of rows above them.

    The label alone is not enough, since Total is also a company and a toothpaste.
    """
    labels = _find_labelled_rows(rows)
    if not labels:
        return np.zeros(0, np.int64)
    candidates = np.array(sorted(labels))
    label_columns = np.array([labels[row][0] for row in candidates])
    is_total, has_several_rows = np.zeros((2, len(candidates)), bool)
    for index, name in enumerate(rows.column_names):
        if index > label_columns.min() and normalize_column_name(name) != "id":
            is_sum, row_counts = _match_sums(_parse_column(rows.column(index)), candidates)
            is_total |= is_sum & (index > label_columns)
            has_several_rows |= is_sum & (row_counts > 1)
    # One equal number may be a coincidence, unless the label is explicit or the report has other totals.
    is_explicit = np.array([labels[row][1] for row in candidates])
    return candidates[is_total & (is_explicit | has_several_rows.any())]


def _find_labelled_rows(rows: pa.Table) -> dict[int, tuple[int, bool]]:
    """Map each row with a total label to the label's column, and to whether the label cannot be a name."""
    labels: dict[int, tuple[int, bool]] = {}
    for index, column in enumerate(rows.columns[:-1]):
        candidates = _find_matching_cells(column)
        candidates = candidates[candidates > 0]
        records = zip(*(_take_texts(rows, candidates - offset) for offset in (0, 1)), strict=True)
        for row, (cells, previous_cells) in zip(candidates.tolist(), records, strict=True):
            label = re.match(_TOTAL_CELL, cells[index])
            group = label and (label["before"] or label["after"])
            if row in labels or not label or (group and group not in previous_cells):
                continue
            others = (pair for column, pair in enumerate(zip(cells, previous_cells, strict=True)) if column != index)
            # The other text cells are empty or repeat the group's key. A record would have values of its own.
            if all(
                cell == previous or not any(map(str.isalpha, cell)) or _is_amount(cell) for cell, previous in others
            ):
                labels[row] = index, bool(group or re.search(f"(?i){_EXPLICIT_LABELS}", cells[index]))
    return labels


def _find_matching_cells(column: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_dictionary(column.type):
        column = column.unify_dictionaries()
        codes = _find_matching_cells(pa.chunked_array([column.chunk(0).dictionary])) if len(column) else ()
        if not len(codes):
            return np.zeros(0, np.int64)
        return np.flatnonzero(np.isin(column.combine_chunks().indices.fill_null(-1), codes))
    if column.type not in (pa.string(), pa.large_string(), pa.string_view()):
        return np.zeros(0, np.int64)
    return np.flatnonzero(pc.match_substring_regex(cast_to_text(column), _TOTAL_CELL).fill_null(False))


def _take_texts(rows: pa.Table, indices: np.ndarray) -> list[tuple[str, ...]]:
    if not len(indices):
        return []
    columns = (cast_to_text(column.take(indices)).fill_null("") for column in rows.columns)
    return list(zip(*(pc.utf8_trim_whitespace(column).to_pylist() for column in columns), strict=True))


def _is_amount(cell: str) -> bool:
    return not np.isnan(parse_numbers(pa.array([cell]))[0][0])


def _parse_column(column: pa.ChunkedArray) -> np.ndarray:
    cells = pc.utf8_trim_whitespace(cast_to_text(column).fill_null("")).combine_chunks().dictionary_encode()
    return parse_numbers(cells.dictionary)[0][cells.indices.to_numpy()]


def _match_sums(numbers: np.ndarray, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each candidate is the sum of the records since an earlier one, and the size of its own group."""
    values, records = numbers[candidates], np.nan_to_num(numbers)
    records[candidates] = 0
    running_sums = records.cumsum()[candidates]
    previous_sums = np.append(0, running_sums[:-1])
    is_group_sum = np.isclose(running_sums - previous_sums, values, rtol=_RELATIVE_TOLERANCE)
    is_grand_total = np.isclose(running_sums, values, rtol=_RELATIVE_TOLERANCE)
    is_nested_sum = np.isin((running_sums - values).round(_DECIMALS), previous_sums.round(_DECIMALS))
    row_counts = np.where(is_grand_total, candidates, np.diff(candidates, prepend=-1) - 1)
    return (is_group_sum | is_grand_total | is_nested_sum) & (values != 0), row_counts
