"""Validates output paths and writes tables and records to them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onoma.errors import InputError, OutputError
from onoma.io.atomic import open_output, reject_overwrite, write_json
from onoma.io.document_output import is_json_output
from onoma.io.streams import STANDARD_STREAM, encode_json_line, get_extension

if TYPE_CHECKING:
    import pyarrow as pa


def check_outputs(
    outputs: Sequence[str | None],
    inputs: Sequence[str | None],
    *,
    labels: Sequence[str] | None = None,
    is_query: bool = False,
    for_documents: bool = False,
) -> None:
    """Reject unusable combinations of paths before any work is done. Entries that are None are ignored.

    `labels` are inputs too, but queries may be appended to one of them.

    Raises:
        InputError: Standard input is named twice.
        OutputError: An output would overwrite an input or another output.
    """
    if [*inputs, *(labels or ())].count(STANDARD_STREAM) > 1:
        raise InputError("Standard input can be read only once. Pass a file for all inputs but one.")
    inputs = inputs if is_query else [*inputs, *(labels or ())]
    paths = list(filter(None, outputs))
    for index, output in enumerate(paths):
        reject_overwrite(output, list(filter(None, inputs)))
        is_json_output(output, for_documents=for_documents)
        if any(Path(output).resolve() == Path(other).resolve() for other in paths[:index]):
            raise OutputError(f"{output} is the path of two outputs. Give each its own file.")


def save_table(table: "pa.Table", output: str) -> None:
    """Write `table` in the format of the extension of `output`; CSV if it has none."""
    from onoma.io.table_output import write_table

    write_table(table, output)


def save_rows(rows: Sequence[Mapping[str, Any]], output: str) -> None:
    """Write `rows` in the format of the extension of `output`; JSON Lines if it has none."""
    if is_json_output(output):
        write_json(map(encode_json_line, rows), output)
    else:
        import pyarrow as pa

        save_table(pa.Table.from_pylist(rows), output)


def save_record(record: Mapping[str, Any], output: str) -> None:
    """Write a single row. A .json file holds the object itself, not an array."""
    if get_extension(output) == ".json":
        with open_output(output) as stream:
            stream.write(encode_json_line(record))
    else:
        save_rows([record], output)
