"""A table with its provenance, and typed access to its columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma.documents import find_key
from onoma.errors import InputError, format_list
from onoma.io.value_parsing import cast_to_text, parse_numbers

_TRUE_WORDS, _FALSE_WORDS = (
    "yes y true t 1 1.0 wahr vrai ja oui".split(),
    "no n false f 0 0.0 falsch faux nein non".split(),
)
_GROUPED_COUNT = r"^\d{1,3}(?:[,.'’ \x{00a0}\x{202f}]\d{3})+$"


_UNNAMED_INDEX = re.compile(r"|column_1|Unnamed: 0(?:\.\d+)?|__index_level_0__|\.\.\.1")


class FactorizedColumn(NamedTuple):
    """A column as its distinct `values` in order of appearance, and a code per row. A blank has code len(values)."""

    codes: np.ndarray
    values: pa.Array

    def take(self, rows: np.ndarray | slice) -> pa.Array:
        return self.values.take(pa.array(self.codes[rows], mask=self.codes[rows] == len(self.values)))


@dataclass(frozen=True)
class Table:
    """Rows with their source's name and line numbers. Column names are matched ignoring case and spacing."""

    rows: pa.Table
    name: str
    line_numbers: np.ndarray
    headers: Sequence[str] | None = None  # The original headers, if columns were renamed.
    header_line: int = 1
    index_labels: Sequence[Any] | None = None  # The index of a pandas frame.
    parts: Sequence[tuple[int, str]] = ()  # The first row and the name of each file or sheet, if there are several.

    @classmethod
    def from_arrow(cls, rows: pa.Table, name: str) -> "Table":
        """Wrap a table whose line numbers are its row numbers."""
        return cls(rows, name, np.arange(1, len(rows) + 1, dtype=np.int32))

    def __len__(self) -> int:
        return len(self.rows)

    def find_column(self, column: str) -> str | None:
        """Return the name of `column` as this table spells it, or None."""
        return find_key(self.rows.column_names, column)

    def has_columns(self, *columns: str) -> bool:
        return all(self.find_column(column) is not None for column in columns)

    def rename_columns(self, columns: Mapping[str, str]) -> "Table":
        """Rename the headers that are values of `columns` to their keys. Missing headers are ignored."""
        renames = {key: name for name, header in columns.items() if (key := self.find_column(header))}
        displaced = {key: f"original_{key}" for name in renames.values() if (key := self.find_column(name))}
        return replace(
            self, rows=self.rows.rename_columns(displaced | renames), headers=self.headers or self.rows.column_names
        )

    def require_columns(self, *columns: str, may_rename: bool = False) -> None:
        if missing := [column for column in columns if not self.has_columns(column)]:
            raise InputError(
                f"{self.name} has no column {' or '.join(map(repr, missing))}. "
                f"Its columns are: {format_list(self.rows.column_names) or 'none'}. It needs: {', '.join(columns)}."
                + f" Map your header to it with `columns={{{missing[0]!r}: 'HEADER'}}`."
                * may_rename
            )

    def get_required_texts(self, column: str, where: Any = True) -> pa.ChunkedArray:
        """Return `get_texts(column)`. Raise InputError if a row in the mask `where` is blank."""
        self.require_columns(column)
        values = self.get_texts(column)
        if (row := pc.index(pc.and_(values.is_null(), where), True).as_py()) >= 0:
            raise self.make_empty_cell_error(row, column)
        return values

    def make_empty_cell_error(self, row: int, column: str) -> InputError:
        return self.make_row_error(row, f"{column} is empty. Fill it in, or delete the row.")

    def make_row_error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.describe_row(row)}: {message}")

    def describe_row(self, row: int) -> str:
        """Return the source and the line of `row`, for a message."""
        name = next((name for start, name in reversed(self.parts) if start <= row), self.name)
        return f"{name}, line {self.line_numbers[row]}"

    def filter_rows(self, mask: np.ndarray) -> "Table":
        """Keep the rows of a single source for which `mask` is true."""
        return replace(self, rows=self.rows.filter(mask), line_numbers=self.line_numbers[mask])

    def find_index_columns(self) -> list[str]:
        """Return the unnamed columns of row numbers, such as the index that pandas writes."""
        names = [name for name in self.rows.column_names if _UNNAMED_INDEX.fullmatch(name)]
        return [name for name in names if _is_row_numbers(self.get_texts(name))]

    def get_texts(self, column: str) -> pa.ChunkedArray:
        """Return a column as trimmed text, with null for blank cells. A missing column is all null."""
        key = self.find_column(column)
        if key is None:
            return pa.chunked_array([pa.nulls(len(self), pa.string())])
        values = pc.utf8_trim_whitespace(cast_to_text(self.rows[key]))
        return pc.if_else(pc.equal(values, ""), None, values)

    def get_labels(self, column: str, *, required: bool = False) -> pa.ChunkedArray:
        """Return `get_texts(column)` in Unicode form NFC, since macOS writes accents as separate characters."""
        return pc.utf8_normalize(self.get_required_texts(column) if required else self.get_texts(column), "NFC")

    def factorize(self, column: str) -> FactorizedColumn:
        """Return `get_labels(column)` in factorized form. Each distinct text is normalized only once."""
        key = self.find_column(column)
        if key is None or not len(self):
            return FactorizedColumn(np.zeros(len(self), np.int32), pa.array([], pa.string()))
        is_text = pa.types.is_dictionary(self.rows[key].type) or pa.types.is_string(self.rows[key].type)
        cells = (self.rows[key] if is_text else self.get_texts(key)).dictionary_encode().combine_chunks()
        codes = (
            cells.indices.fill_null(len(cells.dictionary)).to_numpy() if cells.null_count else cells.indices.to_numpy()
        )
        first_rows = np.full(len(cells.dictionary) + 1, len(codes), np.int32)
        np.minimum.at(first_rows, codes, np.arange(len(codes), dtype=np.int32))
        used = first_rows[:-1].argsort()[: np.count_nonzero(first_rows[:-1] < len(codes))]
        distinct = Table.from_arrow(pa.table({key: cells.dictionary.take(used)}), self.name).get_labels(key)
        trimmed = distinct.combine_chunks().dictionary_encode()
        final_codes = np.full(len(cells.dictionary) + 1, len(trimmed.dictionary), np.int32)
        final_codes[used] = trimmed.indices.fill_null(len(trimmed.dictionary)).to_numpy()
        return FactorizedColumn(final_codes[codes], trimmed.dictionary)

    def get_numbers(self, column: str) -> np.ndarray:
        """Return a column of numbers with any decimal mark, and NaN for blank cells."""
        key = self.find_column(column)
        if key is not None and (pa.types.is_integer(self.rows[key].type) or pa.types.is_floating(self.rows[key].type)):
            return np.array(self.rows[key].cast(pa.float64(), safe=False))
        codes, values = self.factorize(column)
        numbers, is_ambiguous = parse_numbers(values)
        for is_invalid, remedy in (
            (np.isnan(numbers), "It must be a number."),
            (
                is_ambiguous,
                "The column does not show whether that is a decimal mark. Write thousands without it, or add a 0.",
            ),
        ):
            if is_invalid.any():
                row = int(np.argmax(codes == is_invalid.argmax()))
                raise self.make_row_error(row, f"{column} is {values[codes[row]].as_py()!r}. {remedy}")
        return np.append(numbers, np.nan)[codes]

    def get_booleans(self, column: str) -> pa.ChunkedArray:
        """Return a column of yes and no, with null for blank cells."""
        texts = self.get_texts(column)
        word_index = pc.index_in(pc.utf8_lower(texts), pa.array(_TRUE_WORDS + _FALSE_WORDS))
        if (invalid_row := pc.index(pc.and_(word_index.is_null(), texts.is_valid()), True).as_py()) >= 0:
            raise self.make_row_error(
                invalid_row, f"{column} is {texts[invalid_row].as_py()!r}. Write yes or no, or leave it empty."
            )
        return pc.less(word_index, len(_TRUE_WORDS))

    def get_counts(self, column: str) -> pa.ChunkedArray:
        """Return a column of non-negative integers, in which '1,200' and '1.200' can only mean 1200."""
        texts = self.get_texts(column)
        digits = pc.replace_substring_regex(texts, r"[.,](?:0{1,2}|0{4,})$", "")
        is_grouped = pc.match_substring_regex(digits, _GROUPED_COUNT)
        digits = pc.if_else(is_grouped, pc.replace_substring_regex(digits, r"\D", ""), digits)
        is_valid = pc.match_substring_regex(digits, r"^\+?(?:\d{1,15}|\d(?:[.,]\d+)?[eE]\+?(?:0?\d|1[0-4]))$")
        if (invalid_row := pc.index(is_valid, False).as_py()) >= 0:
            raise self.make_row_error(
                invalid_row, f"{column} is {texts[invalid_row].as_py()!r}. It must be a whole number, 0 or more."
            )
        return pc.round(pc.replace_substring(digits, ",", ".").cast(pa.float64())).cast(pa.int64())


def _is_row_numbers(texts: pa.ChunkedArray) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, r"^(?:0|[1-9]\d{0,8})$"), skip_nulls=False).as_py())


def concatenate_tables(tables: Sequence[Table], name: str | None = None) -> Table:
    """Stack tables as text, aligning columns by name. Cells of a column that a table lacks are null."""
    if len(tables) == 1:
        return tables[0]
    columns: list[str] = []
    for table in tables:
        columns += [column for column in table.rows.column_names if find_key(columns, column) is None]

    def align_columns(table: Table) -> pa.Table:
        keys = map(table.find_column, columns)
        missing = pa.nulls(len(table), pa.string())
        return pa.table([missing if key is None else cast_to_text(table.rows[key]) for key in keys], columns)

    starts = np.cumsum([0, *map(len, tables)]).tolist()
    parts = [
        (start + offset, part_name)
        for start, table in zip(starts, tables, strict=False)
        for offset, part_name in table.parts or [(0, table.name)]
    ]
    return Table(
        pa.concat_tables(map(align_columns, tables)),
        name or " and ".join(table.name for table in tables),
        np.concatenate([table.line_numbers for table in tables]),
        header_line=tables[0].header_line,
        parts=parts,
    )
