"""Reads the labels of sales rows and of stores."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onoma.categorization.sales import SALES_COLUMNS, Sales
from onoma.documents import normalize_column_name
from onoma.errors import InputError
from onoma.io.table_input import list_tables, read_table, read_tables
from onoma.io.tables import Table
from onoma.progress import log_message
from onoma.text.hashing import KeyTable, factorize_keys

_PLACEHOLDER_STORE = "(labels)"  # The store of appended label rows that have none.


def read_row_labels(sales: Sales, y: Any, labels: Any, encoding: str | None) -> tuple[Sales, np.ndarray, list[str]]:
    """Combine `y`, a category or None per row, with `labels`, which is a table or a list of them.

    Returns:
        `sales` extended by the labelled rows that it lacks, the indices of the labelled rows, and their categories.
    """
    targets = [] if y is None else [_parse_target(value) for value in y]
    if y is not None and len(targets) != len(sales):
        raise InputError(f"`y` has {len(targets):,} categories for {len(sales):,} rows. Pass one per row, or None.")
    target_rows = [row for row, target in enumerate(targets) if target is not None]
    categories = list(filter(None, targets))
    if labels is None:
        return sales, np.array(target_rows, np.int64), categories

    rows, earlier_labels = np.array(target_rows, np.int64), dict[int, dict[str, str]]()
    for source in list_tables(labels):
        table = read_table(source, expected=SALES_COLUMNS, required=("product", "category"), encoding=encoding)
        table.require_columns("product", "category")
        label_sales, label_categories = Sales.from_table(table, requires_store=False), table.get_labels("category")
        label_rows = np.flatnonzero(label_categories.is_valid().to_numpy())
        label_rows, sales_rows = _find_sales_rows(sales, label_sales, label_rows)
        missing_rows = label_rows[sales_rows < 0]
        if len(missing_rows):
            sales_rows[sales_rows < 0] = len(sales) + np.arange(len(missing_rows))
            sales = _append_rows(sales, label_sales, missing_rows)
        new_categories = label_categories.take(label_rows).to_pylist()
        _reject_conflicts(
            table, zip(label_rows.tolist(), sales_rows.tolist(), new_categories, strict=True), earlier_labels
        )
        rows, categories = np.append(rows, sales_rows), categories + new_categories
    return sales, rows, categories


def _reject_conflicts(
    table: Table, labels: Iterable[tuple[int, int, str]], earlier_labels: dict[int, dict[str, str]]
) -> None:
    """Check `labels` (row of `table`, sales row, category) against those of earlier tables, and add them to those.

    Within one table, equal rows may have different categories, since they may be different products.
    """
    new_labels: dict[int, dict[str, str]] = {}
    for row, sales_row, category in labels:
        if (earlier := earlier_labels.get(sales_row)) and category not in earlier:
            other_category, location = next(iter(earlier.items()))
            raise table.make_row_error(row, f"{location} labels this product {other_category!r}. Delete one label.")
        new_labels.setdefault(sales_row, {})[category] = table.describe_row(row)
    earlier_labels |= new_labels


def read_store_labels(sales: Sales, y: Any, labels: Any, encoding: str | None) -> dict[int, set[str]]:
    """Return the activities by store index, from `y` (activities or None per store) and the table `labels`.

    A cell of `labels` may hold several activities separated by |. An empty cell is an unlabelled query.
    """
    if y is not None and len(y) != sales.store_count:
        raise InputError(f"`y` has {len(y):,} entries for {sales.store_count:,} stores. Pass one per store, or None.")
    activities = {
        store: {target} if isinstance(target, str) else set(map(str, target))
        for store, target in enumerate(() if y is None else y)
        if target is not None
    }
    if labels is None:
        return activities
    table = read_tables(labels, ("store", "activity"), encoding)
    stores = pc.index_in(table.get_labels("store", required=True), sales.store.values)
    if stores.null_count:
        example = table.get_texts("store")[pc.index(stores.is_null(), True).as_py()].as_py()
        log_message(f"{stores.null_count:,} row(s) of {table.name} refer to stores without sales, such as {example!r}.")
    for store, cell in zip(stores.to_pylist(), table.get_labels("activity").to_pylist(), strict=True):
        if store is not None and cell is not None:
            activities.setdefault(store, set()).update(filter(None, map(str.strip, cell.split("|"))))
    return dict(sorted(activities.items()))


def _parse_target(value: Any) -> str | None:
    """Return the category in an element of `y`, or None for None, NaN and the empty string."""
    return None if value is None or value != value or value == "" else str(value)


def _find_sales_rows(sales: Sales, label_sales: Sales, label_rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair each of the `label_rows` of `label_sales` with the last equal row of `sales`, or with -1.

    Labels without a family column apply to every family of their product, so they are repeated for each.

    Returns:
        The label row and the sales row of each pair.
    """
    has_columns = label_sales.table.has_columns
    include_store, include_family = has_columns("store"), has_columns("family")
    label_keys = label_sales.hash_rows(label_rows, include_store=include_store, include_family=include_family)
    label_group, first_rows = factorize_keys(label_keys)
    sales_keys = sales.hash_rows(slice(None), include_store=include_store, include_family=include_family)
    sales_group = KeyTable.from_keys(label_keys[first_rows]).find_rows(sales_keys)
    matched_rows = np.flatnonzero(sales_group >= 0)[::-1]
    last_rows = matched_rows[factorize_keys(sales.hash_rows(matched_rows, include_store=include_store))[1]]
    rows_by_group: dict[int, list[int]] = {}
    for row in np.sort(last_rows).tolist():
        rows_by_group.setdefault(int(sales_group[row]), []).append(row)
    matches = [rows_by_group.get(group, [-1]) for group in label_group.tolist()]
    return np.repeat(label_rows, list(map(len, matches))), np.fromiter(chain.from_iterable(matches), np.int64)


def _append_rows(sales: Sales, other: Sales, rows: np.ndarray) -> Sales:
    """Return `sales` followed by the store, product and family of the `rows` of `other`."""
    columns = {
        "store": pa.chunked_array([sales.store.take(slice(None)), other.store.take(rows)]),
        "product": pa.chunked_array([sales.product.take(slice(None)), other.product.take(rows)]),
        "family": pa.chunked_array([sales.family.take(slice(None)), other.family.take(rows)]),
    }
    columns["store"] = columns["store"].fill_null(_PLACEHOLDER_STORE)
    for name in sales.table.rows.column_names:
        if normalize_column_name(name) not in columns:
            column = sales.table.rows[name]
            columns[name] = pa.chunked_array([*column.chunks, pa.nulls(len(rows), column.type)])
    line_numbers = np.append(sales.table.line_numbers, other.table.line_numbers[rows])
    return Sales.from_table(Table(pa.table(columns), sales.table.name, line_numbers))
