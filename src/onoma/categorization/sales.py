"""A sales table with factorized columns, and the words of its distinct products and families."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, Union

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from onoma.documents import normalize_column_name
from onoma.errors import InputError, format_list
from onoma.io.dataframes import TableSource
from onoma.io.table_input import read_table
from onoma.io.tables import FactorizedColumn, Table
from onoma.io.totals import find_total_rows
from onoma.io.value_parsing import parse_numbers
from onoma.progress import log_message
from onoma.text.bag_of_words import BagOfWords, build_count_matrix
from onoma.text.hashing import combine_keys
from onoma.text.strings import StringArray

Result = TypeVar("Result")
SalesSource = Union[TableSource, "Sales"]
StoreSalesSource = Union[TableSource, Sequence[TableSource], np.ndarray, "Sales"]  # Also one table per store.

SALES_COLUMNS = ("store", "product", "family", "family_id", "barcode", "quantity", "vat", "category")
_QUANTITY_HEADER = re.compile(
    r"(?:(?:total|sales?|sold|order|ordered|net|item|product|num|no|number|of)_?)*"
    r"(?:quantity|quantities|qty|qnty|units|pieces|pcs|count|items|menge|anzahl|stück|stückzahl|quantit[éeàa]|qt[ée]|"
    r"cantidad|unidades|quantidade|qtde?|aantal|antal|ilość|количество|кол_во|数量)"
    r"(?:_?(?:sold|ordered|shipped|total|purchased))?|sold"
)


class SalesWords(NamedTuple):
    """The words of each distinct product and family. The last row of each matrix is for an empty cell."""

    product_matrix: csr_array  # binary [product + 1, word]
    family_matrix: csr_array  # binary [family + 1, word]
    words: list[str]
    keys: np.ndarray  # uint64 [word]: the hash of its stem


@dataclass(frozen=True)
class Sales:
    """A table of sales. In each factorized column, the code of an empty cell is the number of distinct values."""

    table: Table
    store: FactorizedColumn
    product: FactorizedColumn
    family: FactorizedColumn
    _cache: dict[Any, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.table)

    @classmethod
    def from_table(cls, source: Any, encoding: str | None = None, *, requires_store: bool = True) -> "Sales":
        """Read a table or its path. A Sales instance is returned unchanged."""
        if isinstance(source, Sales):
            return source
        table = read_table(
            source, expected=SALES_COLUMNS, required=("product",), encoding=encoding, dictionary_encode=True
        )
        table = _resolve_quantity_column(table)
        table.require_columns(*(["store"] if requires_store else []), "product", may_rename=True)
        sales = cls(table, table.factorize("store"), table.factorize("product"), table.factorize("family"))
        if requires_store and not len(table):
            raise InputError(f"{table.name} has no sales. Pass a table with one row per store and product.")
        if requires_store and (is_empty := sales.store.codes == sales.store_count).any():
            raise table.make_empty_cell_error(is_empty.argmax(), "store")
        return sales

    @classmethod
    def from_stores(cls, source: Any, encoding: str | None) -> "Sales":
        """Read a table of sales, or a sequence with one table per store. In a sequence, the index is the store id."""
        if not isinstance(source, list | tuple | np.ndarray):
            return cls.from_table(source, encoding)
        store_tables = []
        for index, store_source in enumerate(source):
            table = _resolve_quantity_column(read_table(store_source, expected=SALES_COLUMNS, encoding=encoding))
            columns = {normalize_column_name(name): table.get_texts(name) for name in table.rows.column_names}
            if not len(table):
                raise InputError(f"The store at index {index} has no sales. Remove it from the list.")
            store_tables.append(pa.table({**columns, "store": pa.repeat(str(index), len(table))}))
        return cls.from_table(Table.from_arrow(pa.concat_tables(store_tables, promote_options="default"), "the stores"))

    @property
    def store_count(self) -> int:
        return len(self.store.values)

    @cached_property
    def bags(self) -> SalesWords:
        """The bags of words of the distinct products and families."""
        empty_cell = pa.nulls(1, pa.string())
        texts = pa.chunked_array([self.product.values, empty_cell, self.family.values, empty_cell])
        bags = BagOfWords.from_texts(texts, stems=True)
        matrix, family_start = bags.counts.sign(), len(self.product.values) + 1
        return SalesWords(matrix[:family_start], matrix[family_start:], bags.words, bags.keys)

    @cached_property
    def quantity(self) -> np.ndarray:
        """The quantity of each row: 1 if it is missing, negative for returns, and 0 for a subtotal row."""
        quantity = np.nan_to_num(self.table.get_numbers("quantity"), nan=1)
        if self.table.has_columns("quantity"):  # Data frames and Parquet files still have their subtotal rows.
            quantity[find_total_rows(self.table.rows)] = 0
        return quantity

    def get_or_compute(self, compute: Callable[..., Result], *arguments: Any) -> Result:
        """Return `compute(self, *arguments)`, caching the last result. Fitting and predicting often share a table."""
        if compute not in self._cache or self._cache[compute][0] != arguments:
            self._cache[compute] = arguments, compute(self, *arguments)
        return self._cache[compute][1]

    def count_store_words(self, weights: np.ndarray | float) -> csr_array:
        """Return [store, word]: the summed `weights` of the rows that have the word in their product or family."""

        def count_words(column: FactorizedColumn, matrix: csr_array) -> csr_array:
            shape = self.store_count, matrix.shape[0]
            return build_count_matrix(self.store.codes, column.codes, shape, weights) @ matrix

        return count_words(self.product, self.bags.product_matrix) + count_words(self.family, self.bags.family_matrix)

    def format_products(self, rows: np.ndarray, max_count: int) -> str:
        """Join the first `max_count` distinct product names in `rows`."""
        return "; ".join(list(dict.fromkeys(filter(None, self.product.take(rows).to_pylist())))[:max_count])

    def hash_rows(self, rows: np.ndarray | slice, *, include_store: bool, include_family: bool = True) -> np.ndarray:
        """Hash the literal product, and optionally family and store, of `rows`. Keys are comparable across tables."""
        store_keys, product_keys, family_keys = self._value_keys
        return combine_keys(
            product_keys[self.product.codes[rows]],
            family_keys[self.family.codes[rows]] * np.uint64(include_family),
            store_keys[self.store.codes[rows]] * np.uint64(include_store),
        )

    @cached_property
    def _value_keys(self) -> list[np.ndarray]:
        """The hashes of the distinct stores, products and families, each followed by 0 for an empty cell."""
        return [
            np.append(StringArray.from_texts(values).hash_rows(np.arange(len(values))), np.uint64(0))
            for values in (self.store.values, self.product.values, self.family.values)
        ]


def _resolve_quantity_column(table: Table) -> Table:
    """Rename a column such as Qty or Units Sold to `quantity`, if the table has no column of that name."""
    if table.has_columns("quantity"):
        return table
    # A unit in brackets and a full stop are ignored, as in "Qty. (pcs)".
    names = {name: normalize_column_name(re.sub(r"\(.*\)|\[.*\]|[.#]", "", name)) for name in table.rows.column_names}
    headers = [name for name, normalized in names.items() if _QUANTITY_HEADER.fullmatch(normalized)]
    headers = [name for name in headers if not np.isnan(parse_numbers(table.factorize(name).values)[0]).all()]
    if len(headers) > 1:
        raise InputError(
            f"{table.name} has several columns that may be the quantity: {format_list(headers)}. "
            f"Choose one with `columns={{'quantity': {headers[0]!r}}}`."
        )
    if headers:
        log_message(f"{table.name}: reading the column {headers[0]!r} as the quantity.")
    return table.rename_columns({"quantity": headers[0]}) if headers else table
