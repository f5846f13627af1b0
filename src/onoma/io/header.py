"""Finds the header of a table: the first non-empty row, unless there is positive evidence that it is a title."""

import re
from collections.abc import Collection, Sequence
from statistics import median_high
from typing import NamedTuple

from onoma.documents import normalize_column_name

SAMPLE_ROWS = 100  # The number of leading rows that `find_header` needs.
_MAX_TITLE_ROWS = 50
_MAX_CAPTION_CELLS = 2  # A title, or a label and its value such as "Exported", "May 2024".
_NUMBER = re.compile(r"[-+(]?\d[\d\s.,:/()+-]*")
_YEAR_OR_DATE = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d?){0,2}")


class _Row(NamedTuple):
    position: int
    cells: list[str]  # stripped
    filled_count: int
    first_filled: int
    expected_count: int  # of cells that are an expected column name


def count_expected_names(cells: Sequence[str], expected: Collection[str]) -> int:
    """Return how many of the `expected` column names occur in `cells`."""
    return len(set(map(normalize_column_name, expected)).intersection(map(normalize_column_name, cells)))


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> int | None:
    """Return the index of the header among a table's first `rows`, or None if all of them are empty.

    A cell that equals one of the `expected` column names is evidence only together with the shape of the rows: in a
    rectangular table, the first row is always the header.
    """
    stripped = ([cell.strip() for cell in row] for row in rows)
    filled_rows = [_describe_row(position, cells, expected) for position, cells in enumerate(stripped) if any(cells)]
    if not filled_rows:
        return None
    header = filled_rows[0]
    for index, row in enumerate(filled_rows[1 : _MAX_TITLE_ROWS + 1], 1):
        above, below = filled_rows[:index], filled_rows[index + 1 :]
        if _is_header_under_title(above, row, below) and (header is above[0] or _supersedes(row, header, above[-1])):
            header = row
    return header.position


def _supersedes(row: _Row, candidate: _Row, previous: _Row) -> bool:
    """Return whether an earlier `candidate` for the header is only the last part of the title above `row`."""
    is_set_apart = row.position > previous.position + 1 or row.filled_count > 2 * candidate.filled_count
    return row.filled_count > candidate.filled_count and (is_set_apart or row.expected_count > 0)


def _describe_row(position: int, cells: list[str], expected: Collection[str]) -> _Row:
    filled = [column for column, cell in enumerate(cells) if cell]
    return _Row(position, cells, len(filled), filled[0], count_expected_names(cells, expected))


def _is_header_under_title(above: list[_Row], header: _Row, below: list[_Row]) -> bool:
    """Return whether the rows `above` are a title block and `header` is the real header."""
    if not all(_can_be_title(row, header) for row in above):
        return False
    if not header.expected_count and any(_is_value(cell) for cell in header.cells):
        return False
    title = above[0]
    is_narrower = all(row.filled_count < header.filled_count for row in above)
    if header.position > above[-1].position + 1 and not _is_double_spaced([header, *below]):
        # After an empty row. If the title is as wide as the table, only a column name tells it from a header.
        return is_narrower or (header.expected_count > 0 and len(above) <= _MAX_CAPTION_CELLS)
    if is_narrower and header.expected_count > 1:
        return True  # The rows above label groups of columns, as in a header of two rows.
    data_width = median_high(row.filled_count for row in below) if below else header.filled_count
    if is_narrower and title.filled_count == 1 < data_width and max(header.filled_count, data_width) > 2:
        return True
    is_aligned_cell = title.filled_count == 1 and title.first_filled == header.first_filled and is_narrower
    has_other_shape = is_aligned_cell or all(len(row.cells) != len(header.cells) for row in above)
    return has_other_shape and (header.expected_count > 0 or _heads_numeric_column(header, below))


def _can_be_title(row: _Row, header: _Row) -> bool:
    if row.expected_count >= max(header.expected_count, 1):
        return False
    is_short = row.filled_count <= max(_MAX_CAPTION_CELLS, header.filled_count // 2)
    return is_short or len(row.cells) != len(header.cells)


def _is_value(cell: str) -> bool:
    """Return whether `cell` is a number other than a year or date, which are common as column names."""
    return bool(_NUMBER.fullmatch(cell)) and not _YEAR_OR_DATE.fullmatch(cell)


def _is_double_spaced(rows: list[_Row]) -> bool:
    """Return whether an empty row precedes each of `rows`, in which case empty rows do not separate a title."""
    return len(rows) > 2 and all(row.position == 2 * number for number, row in enumerate(rows, 1))


def _heads_numeric_column(header: _Row, below: list[_Row]) -> bool:
    """Return whether some text cell of `header` has only numbers below it."""
    return bool(below) and any(
        name
        and not _NUMBER.fullmatch(name)
        and all(column < len(row.cells) and _NUMBER.fullmatch(row.cells[column]) for row in below)
        for column, name in enumerate(header.cells)
    )
