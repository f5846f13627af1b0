"""Reads the sheets of a workbook as text: ids as they are displayed, and other numbers at full precision."""

import io
import re
import warnings
import zipfile
from collections.abc import Collection
from datetime import datetime, time
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from onoma.errors import InputError, format_list
from onoma.io.archives import open_archive
from onoma.io.csv import Cells
from onoma.io.header import SAMPLE_ROWS, find_header

MAX_EXPANDED_BYTES = 1_000_000_000
_MAX_EXACT_INTEGER = 2**53
# One part of a number format: quoted text, an escaped character, a colour or locale, padding, or a single character.
_FORMAT_TOKEN = re.compile(r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|\[[^]<>=]*\]|[_*].|(?P<code>.)')
_FORMAT_LITERALS = frozenset(" -+():")


def read_sheets(data: bytes, name: str, sheet_name: str | None, expected: Collection[str]) -> dict[str, Cells]:
    """Return the cells of the sheet `sheet_name` or, without one, of every visible sheet that is not empty."""
    has_id_formats = _has_id_formats(data, name)
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {}
        for title in _select_sheets(workbook, name, sheet_name):
            sheet = workbook.get_sheet_by_name(title, load_merged_cells=False)
            if sheet.start is None:
                continue
            (top, left), rows = sheet.start, sheet.to_python()
            # Empty rows matter only to the search for the header, and a stray cell can add a million of them.
            kept = [index for index, row in enumerate(rows) if index < SAMPLE_ROWS or row.count("") < len(row)]
            rows_by_line = {top + 1 + index: list(map(_format_value, rows[index])) for index in kept}
            if has_id_formats:
                _apply_id_formats(data, title, left, rows_by_line)
            texts = list(rows_by_line.values())
            if (header_index := find_header(texts[:SAMPLE_ROWS], expected)) is not None:
                columns = [pa.array(column, pa.string()) for column in zip(*texts, strict=True)]
                table = pa.table(columns, list(map(str, range(len(columns)))))
                sheets[title] = Cells(table, np.array(list(rows_by_line)), header_index)
    except CalamineError as error:
        raise InputError(f"{name} is not a readable workbook ({error}). Save it again as .xlsx.") from error
    if not sheets:
        raise InputError(f"{name} is empty. A table needs a header row.")
    return sheets


def _select_sheets(workbook: CalamineWorkbook, name: str, sheet_name: str | None) -> list[str]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if sheet_name is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    titles = [sheet.name for sheet in sheets]
    if selected := [title for title in titles if title.casefold() == sheet_name.casefold()]:
        return selected[:1]
    raise InputError(f"{name} has no sheet {sheet_name!r}. Its sheets are: {format_list(titles)}.")


def _format_value(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) <= _MAX_EXACT_INTEGER:
        return str(int(value))
    if isinstance(value, float):
        return np.format_float_positional(value, trim="-") if abs(value) > 1 and "e" in str(value) else str(value)
    return str(value.date() if isinstance(value, datetime) and value.time() == time() else value)


def _has_id_formats(data: bytes, name: str) -> bool:
    """Check the size of a zipped workbook, and return whether any of its number formats is one for ids."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return False
    from lxml import etree

    with open_archive(io.BytesIO(data), name, MAX_EXPANDED_BYTES) as archive:
        if "xl/styles.xml" not in archive.namelist():
            return False
        styles = etree.fromstring(archive.read("xl/styles.xml"), etree.XMLParser(recover=True, resolve_entities=False))
    formats = () if styles is None else styles.iterfind("{*}numFmts/{*}numFmt")
    return any(_parse_id_format(number_format.get("formatCode", "")) for number_format in formats)


def _apply_id_formats(data: bytes, title: str, left: int, rows: dict[int, list[str]]) -> None:
    """Apply the id formats to the integers in `rows`, which are keyed by line and start at column `left`.

    Only openpyxl exposes the formats. It is about ten times slower, so it reads only workbooks that have such formats.
    """
    import openpyxl

    with warnings.catch_warnings(action="ignore"):
        sheet = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)[title]
        width = len(rows[min(rows)])
        for line, cells in enumerate(sheet.iter_rows(1, max(rows), left + 1, left + width), 1):
            row = rows.get(line, [])
            for column, cell in enumerate(cells if row else ()):
                if (
                    cell.data_type == "n"
                    and row[column].isdecimal()
                    and (parts := _parse_id_format(cell.number_format))
                ):
                    row[column] = _format_id(row[column], parts)


@lru_cache(256)
def _parse_id_format(code: str) -> tuple[tuple[bool, str], ...]:
    """Split a format such as 00000 or "INV-"0 into (is digit placeholder, text). Other formats give no parts."""
    parts: list[tuple[bool, str]] = []
    for token in _FORMAT_TOKEN.finditer(code):
        character = token["code"]
        if character == ";":
            break
        if character and character not in "0#" and character not in _FORMAT_LITERALS:
            return ()
        parts.append((character in ("0", "#"), character or token["quoted"] or token["escaped"] or ""))
    placeholders = [index for index, (is_placeholder, _) in enumerate(parts) if is_placeholder]
    prefix = "".join(text for _, text in parts[: placeholders[0]]) if placeholders else ""
    is_id = parts.count((True, "0")) > 1 or any(map(str.isalpha, prefix))
    return tuple(parts) if is_id else ()


def _format_id(digits: str, parts: tuple[tuple[bool, str], ...]) -> str:
    """Fill the placeholders from the right. The leftmost one takes all remaining digits."""
    leftmost = next(index for index, (is_placeholder, _) in enumerate(parts) if is_placeholder)
    pieces = []
    for index, (is_placeholder, text) in reversed(list(enumerate(parts))):
        if is_placeholder:
            taken, digits = (digits, "") if index == leftmost else (digits[-1:], digits[:-1])
            text = taken or text.replace("#", "")
        pieces.append(text)
    return "".join(reversed(pieces)).strip()
