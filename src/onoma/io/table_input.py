"""Reads tables: CSV, TSV, Excel, Parquet, JSON Lines, and data frames."""

import io
import json
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma.documents import find_key, normalize_column_name
from onoma.errors import InputError, format_list, require_choice
from onoma.io.csv import Cells, read_cells
from onoma.io.dataframes import get_index_labels, to_arrow
from onoma.io.formats import TABLE_FORMATS, detect_format, get_format
from onoma.io.header import count_expected_names
from onoma.io.streams import (
    Location,
    convert_to_utf8,
    describe_location,
    open_bytes,
    parse_json,
    read_bytes,
    read_json_records,
    split_sheet_name,
)
from onoma.io.tables import Table, concatenate_tables
from onoma.io.totals import find_total_rows
from onoma.progress import log_message

# Text that a spreadsheet would evaluate. Writing prefixes an apostrophe, and reading removes it.
FORMULA_PATTERN = r"'*(?:[=@\t\r]|[+-][\d\s().,/+-]*[^\d\s().,/+-])"
_MAX_LISTED_LINES = 10


def read_table(
    source: Any,
    *,
    expected: Collection[str] = (),
    required: Collection[str] = (),
    encoding: str | None = None,
    dictionary_encode: bool = False,
) -> Table:
    """Read a file or data frame.

    The `expected` column names help to find the header under title rows. A workbook's sheets that lack one of the
    `required` columns are skipped. With `dictionary_encode`, a CSV or Parquet file stores each distinct text once.
    """
    if isinstance(source, Table):
        return source
    if not isinstance(source, str | os.PathLike):
        return replace(Table.from_arrow(to_arrow(source), "the table"), index_labels=get_index_labels(source))
    if get_format(source) == "json":
        with open_bytes(source) as stream:
            name = describe_location(source)
            return parse_json_table(read_json_records(stream, name, encoding), name)
    return parse_table([read_bytes(source)], source, None, expected, required, encoding, dictionary_encode)


def read_tables(sources: Any, columns: Collection[str], encoding: str | None) -> Table:
    """Read one table or a list of them, each of which must have `columns`, as a single table."""
    tables = [
        read_table(source, expected=columns, required=columns, encoding=encoding) for source in list_tables(sources)
    ]
    for table in tables:
        table.require_columns(*columns)
    return concatenate_tables(tables)


def list_tables(sources: Any) -> list[Any]:
    """Return a list of tables as it is, and put a single table in a list."""
    return list(sources) if isinstance(sources, list | tuple) and sources else [sources]


def parse_table(
    buffer: list[bytes],
    location: Location,
    format_name: str | None,
    expected: Collection[str],
    required: Collection[str],
    encoding: str | None,
    dictionary_encode: bool = False,
) -> Table:
    """Parse the content of `location`, which is the only item of `buffer` and is removed to free its memory early."""
    name = describe_location(location)
    format_name = format_name or get_format(location)
    if format_name not in TABLE_FORMATS:
        format_name = detect_format(buffer[0])
    if format_name == "parquet":
        return _parse_parquet(buffer.pop(), name, dictionary_encode)
    if format_name == "xlsx":
        return _parse_workbook(buffer.pop(), location, expected, required)
    if format_name == "json" and buffer[0].strip():
        return parse_json_table(read_json_records(io.BufferedReader(io.BytesIO(buffer.pop())), name, encoding), name)
    table = _apply_header(read_cells(convert_to_utf8(buffer.pop(), name, encoding), name, expected), name)
    columns = list(map(_unescape_formulas, table.rows.columns))
    if dictionary_encode:
        columns = [column.dictionary_encode() for column in columns]
    table = replace(table, rows=pa.table(columns, list(map(_unescape_name, table.rows.column_names))))
    pa.default_memory_pool().release_unused()
    return drop_total_rows(table)


def apply_column_mapping(
    source: Any,
    columns: Mapping[str, str] | None,
    known: Collection[str],
    encoding: str | None,
    *,
    if_present: bool = False,
    dictionary_encode: bool = False,
) -> Any:
    """Return a source for `read_table` in which the headers in `columns` are renamed to their `known` names."""
    if not columns or source is None:
        return source
    for name in columns:
        require_choice("columns", name, known)
    required = () if if_present else tuple(columns.values())
    expected = (*known, *columns.values())
    table = read_table(
        source, expected=expected, required=required, encoding=encoding, dictionary_encode=dictionary_encode
    )
    table.require_columns(*required)
    return table.rename_columns(columns)


def parse_json_table(lines: Iterable[tuple[int, str]], name: str) -> Table:
    """Parse JSON Lines as a table of text. Nested values stay JSON."""
    line_numbers, records = [], []
    for number, line in lines:
        record = parse_json(line, name, number)
        if not isinstance(record, dict):
            raise InputError(f"{name}, line {number}: a row must be a JSON object with a key for each column.")
        line_numbers.append(number)
        records.append(record)

    def encode_cell(value: Any) -> bytes | None:
        text = value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)
        return None if text is None else text.encode("utf-8", "replace")

    keys = dict.fromkeys(key for record in records for key in record)
    for key in keys:
        if key.encode("utf-8", "replace").decode() != key:
            number = next(number for number, record in zip(line_numbers, records, strict=True) if key in record)
            raise InputError(f"{name}, line {number}: the key {key!r} contains a lone surrogate. Rename it.")
    columns = {key: pa.array([encode_cell(record.get(key)) for record in records], pa.string()) for key in keys}
    return Table(pa.table(columns), name, np.array(line_numbers, np.int64))


def drop_total_rows(table: Table) -> Table:
    """Remove and report the rows that sum the rows above them."""
    totals = find_total_rows(table.rows)
    if not len(totals):
        return table
    lines = format_list(list(map(str, table.line_numbers[totals])), _MAX_LISTED_LINES)
    log_message(f"{table.name}: skipped line(s) {lines}, which are totals of the rows above.")
    is_record = np.ones(len(table), bool)
    is_record[totals] = False
    return table.filter_rows(is_record)


def _parse_parquet(data: bytes, name: str, dictionary_encode: bool) -> Table:
    import pyarrow.parquet

    try:
        content = pa.BufferReader(data)
        schema = pyarrow.parquet.read_schema(content)
        encoded_columns = [field.name for field in schema if dictionary_encode and not field.type.num_fields]
        return Table.from_arrow(pyarrow.parquet.ParquetFile(content, read_dictionary=encoded_columns).read(), name)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} is not a valid Parquet file ({error}). Write it again.") from error


def _parse_workbook(data: bytes, location: Location, expected: Collection[str], required: Collection[str]) -> Table:
    """Read the sheets that can hold the table as one. They must all have the same columns."""
    from onoma.io.workbook import read_sheets

    path, sheet_name = split_sheet_name(location)
    name = describe_location(path)
    sheets = read_sheets(data, name, sheet_name, expected)
    headers = {title: _get_header(cells) for title, cells in sheets.items()}

    def rank_sheet(title: str) -> tuple[bool, bool]:
        """Rank a sheet by whether it has the required columns, and by whether it is a table and not a note."""
        header, cells = headers[title], sheets[title]
        is_table = len(cells.rows) > cells.header_index + 1 and (
            len(header) > 1 or count_expected_names(header, expected) > 0
        )
        return count_expected_names(header, required) == len(required), is_table

    best_rank = max(map(rank_sheet, sheets))
    selected = [title for title in sheets if rank_sheet(title) == best_rank]
    if len({frozenset(map(normalize_column_name, headers[title])) for title in selected}) > 1:
        choices = "; ".join(f"{title} ({format_list(headers[title], _MAX_LISTED_LINES)})" for title in selected)
        raise InputError(f"{name} has sheets with different columns: {choices}. Select one as {name}#{selected[0]}.")
    if skipped := [title for title in sheets if title not in selected]:
        log_message(f"{name}: read sheet(s) {format_list(selected)}, and skipped {format_list(skipped)}.")
    is_qualified = sheet_name is not None or len(sheets) > 1
    tables = [_apply_header(sheets[title], f"{name}#{title}" if is_qualified else name) for title in selected]
    return concatenate_tables(list(map(drop_total_rows, tables)), name)


def _get_header(cells: Cells) -> list[str]:
    return [name for column in cells.rows.columns if (name := column[cells.header_index].as_py().strip())]


def _unescape_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.any(pc.starts_with(column, "'")).as_py():
        return column
    return pc.replace_substring_regex(column, f"^'({FORMULA_PATTERN})", r"\1")


def _unescape_name(name: str) -> str:
    return _unescape_formulas(pa.chunked_array([[name]]))[0].as_py() if name.startswith("'") else name


def _is_blank(values: pa.ChunkedArray) -> np.ndarray:
    return pc.equal(pc.utf8_trim_whitespace(values), "").to_numpy().astype(bool, copy=False)


def _find_blank_rows(rows: pa.Table) -> np.ndarray:
    is_blank = np.ones(len(rows), bool)
    for index, values in enumerate(rows.columns):
        is_blank[is_blank] = _is_blank(values.filter(is_blank) if index else values)
    return is_blank


def _apply_header(cells: Cells, name: str) -> Table:
    """Name the columns, report the title rows, and drop empty rows and unnamed empty columns."""
    header_index, header_line = cells.header_index, int(cells.line_numbers[cells.header_index])
    columns: dict[str, pa.ChunkedArray] = {}
    for position, column in enumerate(cells.rows.columns, 1):
        header, values = column[header_index].as_py().strip(), column.slice(header_index + 1)
        if header and find_key(columns, header) is not None:
            raise InputError(f"{name}, line {header_line}: two columns are named {header!r}. Rename one.")
        if header or not _is_blank(values).all():
            columns[header or f"column_{position}"] = values
    if header_index and not _find_blank_rows(cells.rows.slice(0, header_index)).all():
        log_message(f"{name}: the header is on line {header_line}. Skipped the title in the line(s) above it.")
    table = Table(pa.table(columns), name, cells.line_numbers[header_index + 1 :], header_line=header_line)
    is_blank = _find_blank_rows(table.rows)
    return table.filter_rows(~is_blank) if is_blank.any() else table
