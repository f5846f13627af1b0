"""Writes tables in the format that the file's extension names."""

import io
from collections.abc import Callable, Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from onoma.errors import OutputError
from onoma.io.atomic import open_output, write_json
from onoma.io.streams import JSON_EXTENSIONS, Location, encode_json_line, get_extension
from onoma.io.table_input import FORMULA_PATTERN
from onoma.io.value_parsing import cast_to_text

MAX_EXCEL_ROWS, MAX_EXCEL_CELL_LENGTH = 1_048_575, 32_767
_MAX_EXCEL_NUMBER = 1e15
_JSON_BATCH_ROWS = 10_000


def _is_number(data_type: pa.DataType) -> bool:
    return pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_decimal(data_type)


def _convert_columns(rows: pa.Table, is_supported: Callable[[pa.ChunkedArray], bool]) -> Iterator[pa.ChunkedArray]:
    """Convert the columns that the format does not support to text, and NaN to null."""
    for values in rows.columns:
        if pa.types.is_dictionary(values.type) and values.type.value_type != pa.string():
            values = values.cast(values.type.value_type)
        if pa.types.is_floating(values.type):
            values = pc.if_else(pc.is_nan(values), None, values)
        yield values if pa.types.is_dictionary(values.type) or is_supported(values) else cast_to_text(values)


def _is_supported_by_excel(values: pa.ChunkedArray) -> bool:
    """Return whether Excel preserves the values: it keeps 15 digits, and no time zone."""
    if _is_number(values.type):
        return not pc.any(pc.greater_equal(pc.abs(values.cast(pa.float64(), safe=False)), _MAX_EXCEL_NUMBER)).as_py()
    return pa.types.is_boolean(values.type) or pa.types.is_date(values.type)


def write_table(rows: pa.Table, location: Location) -> None:
    extension = get_extension(location)
    if extension in JSON_EXTENSIONS:
        write_json(
            (encode_json_line(row) for batch in rows.to_batches(_JSON_BATCH_ROWS) for row in batch.to_pylist()),
            location,
        )
        return
    with open_output(location) as stream:
        if extension == ".parquet":
            import pyarrow.parquet

            pyarrow.parquet.write_table(rows, stream, compression="zstd")
        elif extension == ".xlsx":
            _write_workbook(rows, stream)
        else:
            _write_delimited(rows, stream, "\t" if extension == ".tsv" else ",")


def _write_delimited(rows: pa.Table, stream: IO[bytes], separator: str) -> None:
    import pyarrow.csv

    def escape_formulas(values: Any) -> Any:
        if pa.types.is_dictionary(values.type):
            parts = (
                pa.DictionaryArray.from_arrays(part.indices, escape_formulas(part.dictionary)) for part in values.chunks
            )
            return pa.chunked_array(parts, values.type)
        return (
            pc.replace_substring_regex(values, f"^({FORMULA_PATTERN})", r"'\1")
            if pa.types.is_string(values.type)
            else values
        )

    header = escape_formulas(pa.chunked_array([rows.column_names], pa.string())).to_pylist()
    columns = _convert_columns(rows, lambda values: _is_number(values.type) or pa.types.is_boolean(values.type))
    options = pyarrow.csv.WriteOptions(delimiter=separator)
    pyarrow.csv.write_csv(pa.table(list(map(escape_formulas, columns)), header), stream, options)


def _write_workbook(rows: pa.Table, stream: IO[bytes]) -> None:
    import xlsxwriter

    content = io.BytesIO()
    options = {"in_memory": True, "strings_to_urls": False, "default_date_format": "yyyy-mm-dd"}
    with xlsxwriter.Workbook(content, options) as book:
        sheet = book.add_worksheet()
        # By default, XlsxWriter writes text in braces as an array formula.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        for position, (name, values) in enumerate(
            zip(rows.column_names, _convert_columns(rows, _is_supported_by_excel), strict=True)
        ):
            if len(rows) > MAX_EXCEL_ROWS or sheet.write_column(0, position, [name, *values.to_pylist()]):
                raise OutputError(
                    f"Excel holds {MAX_EXCEL_ROWS:,} rows of {MAX_EXCEL_CELL_LENGTH:,} characters per cell, "
                    "and this result is larger. Write .csv or .parquet."
                )
    stream.write(content.getvalue())
