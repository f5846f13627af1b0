"""Parses CSV and TSV with any common separator, title rows, empty rows and short rows."""

import csv
import io
import re
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from onoma.errors import InputError
from onoma.io.header import SAMPLE_ROWS, count_expected_names, find_header

_SEPARATORS = ",\t;|"
_SAMPLE_BYTES = 200_000
_MAX_BLOCK_BYTES = 1 << 26
_SEPARATOR_HINT = re.compile(rb'"?sep=([\t -~])"?\r?\n')
_COLUMN_NAME = re.compile(r"[^\W\d][\w -]{0,39}")


class Cells(NamedTuple):
    """A grid of text, before its header is applied."""

    rows: pa.Table  # with the title rows, if there are any
    line_numbers: np.ndarray  # [row]: the line on which the row begins
    header_index: int


class _Dialect(NamedTuple):
    separator: str
    is_quoted: bool = True  # Otherwise a quote is an ordinary character.


def read_cells(data: bytes, name: str, expected: Collection[str]) -> Cells:
    """Parse the UTF-8 `data` of the file `name`. The `expected` column names help to choose separator and header."""
    separators, skipped_lines = _SEPARATORS, 0
    if data.startswith(b"```"):  # Copied from Markdown.
        data, skipped_lines = data.partition(b"\n")[2].rstrip().removesuffix(b"```"), 1
    if hint := _SEPARATOR_HINT.match(data):
        separators, skipped_lines, data = hint[1].decode(), skipped_lines + 1, data[hint.end() :]
    if not data.endswith(b"\n"):
        data += b"\n"
    sample = data[:_SAMPLE_BYTES].decode("utf-8", "ignore").replace("\0", "")
    separator = max(separators, key=lambda candidate: _score_separator(sample, candidate, expected))
    dialect = _Dialect(separator, _is_quoted(data, sample, separator, expected, name, skipped_lines))
    first_rows = _split_rows(sample, dialect)
    header_index = find_header(first_rows, expected)
    if header_index is None:
        raise InputError(f"{name} is empty. A table needs a header row.")
    width = len(first_rows[header_index])
    rows = _parse_rows(data, name, dialect, width)
    line_numbers = np.arange(skipped_lines + 1, skipped_lines + 1 + len(rows), dtype=np.int32)
    for column in filter(_contains_line_break, rows.columns):
        line_numbers[1:] += pc.count_substring(column, "\n").to_numpy()[:-1].cumsum()
    for column in rows.columns[width:]:
        if (row := pc.index(pc.not_equal(pc.utf8_trim_whitespace(column), ""), True, header_index).as_py()) >= 0:
            raise InputError(
                f"{name}, line {line_numbers[row]}: the row has more cells than the header's {width}. "
                f"Put quotes around text that contains {separator!r}."
            )
    return Cells(rows.select(range(width)), line_numbers, header_index)


def resembles_table(text: str, column: str) -> bool:
    """Return whether `text` is delimited rows, not prose: its header names `column`, or it is rectangular."""
    sample = text[:_SAMPLE_BYTES].replace("\0", "")
    for separator in _SEPARATORS:
        rows = _split_rows(sample, _Dialect(separator))
        header_index = find_header(rows, [column])
        header, *below = [[]] if header_index is None else filter(None, rows[header_index:])
        complete_rows = below[:-1] if len(sample) == _SAMPLE_BYTES else below
        is_rectangular = bool(complete_rows) and all(len(row) == len(header) for row in complete_rows)
        if count_expected_names(header, [column]) and (is_rectangular or (below and header_index == 0)):
            return True
        is_prose = f"{separator} " in sample.partition("\n")[0] or not all(map(_COLUMN_NAME.fullmatch, header))
        if is_rectangular and len(header) > 1 and header_index == 0 and not is_prose:
            return True
    return False


def _score_separator(sample: str, separator: str, expected: Collection[str]) -> tuple[bool, int, float, int]:
    """Rate a separator, above all by whether it gives most rows the width of the header."""
    rows = _split_rows(sample, _Dialect(separator))
    header_index = find_header(rows, expected)
    if header_index is None:
        return False, 0, 0, 0
    header, widths = rows[header_index], [len(row) for row in rows if row]
    consistency = widths.count(len(header)) / len(widths) if len(header) > 1 else 0
    return consistency > 1 / 2, count_expected_names(header, expected), consistency, len(header)


def _is_quoted(
    data: bytes, sample: str, separator: str, expected: Collection[str], name: str, skipped_lines: int
) -> bool:
    """Decide whether a quote at the start of a cell is syntax or text. Raise InputError if neither reading is safe.

    Spreadsheets quote cells, but standard TSV has no quoting, and Arrow would drop stray quotes or join rows at them.
    """
    if b'"' not in data:
        return True
    escaped = re.escape(separator)
    quoted_cell, plain_cell = r'"[^"]*(?:""[^"]*)*" *', rf'[^"{escaped}\r\n][^{escaped}\r\n]*'
    cell = rf"(?:{quoted_cell}|{plain_cell})?[{escaped}\r\n]"
    is_well_formed = _matches_whole(data, f"(?:{cell})*")
    if is_well_formed and separator != "\t":
        return True
    rows = _split_rows(sample, _Dialect(separator, is_quoted=False))
    header_index = find_header(rows, expected) or 0
    header, line_end = rows[header_index], r"(?:\r\n|\r|\n)"
    literal_row = f"[^{escaped}\r\n]*(?:{escaped}[^{escaped}\r\n]*){{{len(header) - 1}}}"
    is_rectangular = _matches_whole(data, rf"(?:[^\r\n]*{line_end}){{{header_index}}}(?:(?:{literal_row})?[\r\n])*")
    has_quoted_header = any(cell.startswith('"') for cell in header)
    if is_well_formed:
        # A writer that quotes leaves no bare quote, and its cells of several lines do not resemble complete rows.
        strict_cell = rf'(?:"[^"\r\n]*(?:""[^"\r\n]*)*"|[^"{escaped}\r\n]*)[{escaped}\r\n]'
        return (
            has_quoted_header or len(header) == 1 or not is_rectangular or _matches_whole(data, f"(?:{strict_cell})*")
        )
    has_open_quote = not _matches_whole(
        data, rf'(?:(?:"[^"{escaped}\r\n]*"[^{escaped}\r\n]*|{plain_cell})?[{escaped}\r\n])*'
    )
    is_literal = (
        (is_rectangular or not has_open_quote) if separator == "\t" else (is_rectangular and not has_open_quote)
    )
    if is_literal and not has_quoted_header:
        return False
    valid_prefix = re.match(f"(?:{cell})*+".encode(), data)
    line = skipped_lines + data.count(b"\n", 0, valid_prefix.end() if valid_prefix else 0) + 1
    raise InputError(
        f"{name}, line {line}: a quote opens here and is not closed at the end of its cell. "
        'Close it, and write quotes inside a quoted cell twice ("").'
    )


def _matches_whole(data: bytes, pattern: str) -> bool:
    """Match `pattern` against all of `data` without copying it. Arrow's RE2 is linear, and much faster than `re`."""
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    array = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])
    return pc.match_substring_regex(array, rf"\A(?:{pattern})\z")[0].as_py()


def _contains_line_break(column: pa.ChunkedArray) -> bool:
    """Search the column's data buffer, which is much faster than searching each cell."""
    return any(b"\n" in bytes(chunk.buffers()[2] or b"") for chunk in column.chunks)


def _split_rows(text: str, dialect: _Dialect) -> list[list[str]]:
    """Return the first SAMPLE_ROWS rows of `text`."""
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=dialect.separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if dialect.is_quoted else csv.QUOTE_NONE,
    )
    return list(islice(reader, SAMPLE_ROWS))


def _parse_rows(data: bytes, name: str, dialect: _Dialect, width: int) -> pa.Table:
    """Parse the rows of `width` cells with Arrow. The few other rows are padded and inserted in order."""
    ragged_rows: dict[int, list[str]] = {}

    def collect_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
        ragged_rows[row.number - 1] = _split_rows(row.text, dialect)[0]
        return "skip"

    columns = [str(column) for column in range(width)]
    block_size = min(len(data) + 1, _MAX_BLOCK_BYTES)
    try:
        rows = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False, column_names=columns, block_size=block_size),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char='"' if dialect.is_quoted else False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=collect_ragged_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string())),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"{name} cannot be read as a table ({error}). Check its quotes.") from error
    if not ragged_rows:
        return rows
    columns = [str(column) for column in range(max(width, *map(len, ragged_rows.values())))]
    padded = {
        column: [row[index] if index < len(row) else "" for row in ragged_rows.values()]
        for index, column in enumerate(columns)
    }
    for column in columns[width:]:
        rows = rows.append_column(column, pa.repeat("", len(rows)))
    regular_positions = np.delete(np.arange(len(rows) + len(ragged_rows)), list(ragged_rows))
    positions = np.concatenate([regular_positions, list(ragged_rows)])
    return pa.concat_tables([rows, pa.table(padded)]).take(np.argsort(positions))
