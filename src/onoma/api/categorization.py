"""The functions behind `onoma categorize`, `onoma tag`, and their `train` commands."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from typing import Any, TypedDict, TypeVar, Unpack, overload

import pyarrow as pa

from onoma import defaults
from onoma.categorization.categorizer import Categorizer
from onoma.categorization.results import RESULT_COLUMNS, CategorizationResult
from onoma.categorization.sales import SALES_COLUMNS, Sales
from onoma.categorization.tagger import Tagger
from onoma.errors import InputError
from onoma.io.artifacts import save_if_requested
from onoma.io.dataframes import DataFrame, Frame, TableSource, TableSources, append_columns, convert_like
from onoma.io.streams import Location
from onoma.io.table_input import apply_column_mapping, list_tables, read_table

AnyEstimator = TypeVar("AnyEstimator", Categorizer, Tagger)

_LABEL_COLUMNS = ("category", "activity")
_PREDICTION_PARAMETERS = ("threshold", "encoding")  # The only parameters that may be combined with `model`.


class _SharedOptions(TypedDict, total=False):
    """The keyword parameters that `categorize` and `tag` share."""

    families: TableSource | None
    method: str
    threshold: float | None
    ask: int | None
    settle_by: str
    stop_words: Collection[str]
    vectors: Location
    columns: Mapping[str, str] | None
    encoding: str | None


class _CategorizeOptions(_SharedOptions, total=False):
    """The keyword parameters of `categorize`, none of which affects its return type."""

    labels: TableSources | None
    model: Categorizer | Location | None
    pivot: bool
    suggest: bool


class _TagOptions(_SharedOptions, total=False):
    """The keyword parameters of `tag`, none of which affects its return type."""

    thesaurus: TableSource | None
    model: Tagger | Location | None
    classifier: str
    select: bool
    search: bool


@overload
def categorize(sales: Frame, thesaurus: TableSource | None = None, **options: Unpack[_CategorizeOptions]) -> Frame: ...
@overload
def categorize(
    sales: Location, thesaurus: TableSource | None = None, **options: Unpack[_CategorizeOptions]
) -> pa.Table: ...
def categorize(
    sales: TableSource,
    thesaurus: TableSource | None = None,
    *,
    labels: TableSources | None = None,
    families: TableSource | None = None,
    model: Categorizer | Location | None = None,
    method: str = defaults.METHOD,
    threshold: float | None = None,
    pivot: bool = False,
    suggest: bool = False,
    ask: int | None = None,
    settle_by: str = defaults.SETTLE_BY,
    stop_words: Collection[str] = (),
    vectors: Location = defaults.VECTORS,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> DataFrame:
    """Assign a category, a score and a reason to every row of a table of sales.

    Each table is a pandas, Polars or Arrow table, or a path.

    Args:
        sales: A table with `store` and `product`; optionally `family`, `family_id`, `barcode`, `quantity` and `vat`.
        thesaurus: A table with `category` and `keyword`.
        labels: A table of sales rows with their `category`. These rows keep their labels.
        families: A table with `family_id` or `family`, and the fixed `category` of that family.
        model: A categorizer from `train_categorize`, or its directory. It replaces the training parameters.
        method: 'default', or the paper's 'thesaurus', which uses only the families and accepts no labels.
        threshold: A row with a lower score gets the category 'unknown'. The default is 0, or that of `model`.
        pivot: Return the quantities by store and category instead of the rows.
        suggest: Return the thesaurus with suggested keywords instead of the rows.
        ask: Return this many rows, chosen for labelling, instead of results.
        settle_by: The column of `sales` and `thesaurus` that resolves ambiguous keywords.
        stop_words: Additional stop words for the name cleaning of the method 'thesaurus'.
        vectors: The word vectors: a word2vec or GloVe file, or a model2vec directory or hub name.
        columns: Maps column names to the headers of `sales` and `labels`, as in `{"product": "Item"}`.
        encoding: The encoding of input files. The default is to detect it.

    Returns:
        A table of the same type as `sales`, or an Arrow table for a path. By default it has the input rows, in order,
        with `category`, `score` and `reason`.

    Raises:
        InputError: A table or parameter is invalid, or the parameters conflict.
        StoreError: The model cannot be loaded.

    Examples:
        >>> rows = onoma.categorize("examples/sales.csv", "examples/thesaurus.csv")
        >>> rows.select(["product", "category", "reason"]).to_pylist()[0]
        {'product': 'Baguette', 'category': 'bakery', 'reason': "keyword 'bread' in its family"}
    """
    result = compute_categorization(
        sales,
        thesaurus,
        labels=labels,
        families=families,
        model=model,
        method=method,
        threshold=threshold,
        pivot=pivot,
        suggest=suggest,
        ask=ask,
        settle_by=settle_by,
        stop_words=stop_words,
        vectors=vectors,
        columns=columns,
        encoding=encoding,
    )
    if not isinstance(result, CategorizationResult):
        return convert_like(result, sales)
    return convert_like(result.pivot, sales) if pivot else append_columns(sales, result.rows, RESULT_COLUMNS)


def compute_categorization(
    sales: TableSource,
    thesaurus: TableSource | None,
    *,
    labels: TableSources | None,
    families: TableSource | None,
    model: Categorizer | Location | None,
    method: str,
    threshold: float | None,
    pivot: bool,
    suggest: bool,
    ask: int | None,
    settle_by: str,
    stop_words: Collection[str],
    vectors: Location,
    columns: Mapping[str, str] | None,
    encoding: str | None,
) -> CategorizationResult | pa.Table:
    """Return a table with `suggest` or `ask`, and otherwise a result that has both the rows and the pivot.

    `categorize` and the command call this. The parameters are those of `categorize`.

    Raises:
        InputError: As for `categorize`.
    """
    if pivot + suggest + (ask is not None) > 1:
        raise InputError("Pass only one of `pivot`, `suggest` and `ask`.")
    sales_rows, label_tables = _read_inputs(sales, labels, columns, settle_by, encoding)
    categorizer = Categorizer(
        thesaurus,
        families=families,
        method=method,
        settle_by=settle_by,
        stop_words=stop_words,
        vectors=vectors,
        encoding=encoding,
    )
    categorizer = _fit_or_load(categorizer, sales_rows, label_tables, model, threshold)
    if ask is not None:
        return categorizer.ask(sales_rows, ask)
    return categorizer.suggest(sales_rows) if suggest else categorizer.categorize(sales_rows)


@overload
def tag(sales: Frame, labels: TableSources | None = None, **options: Unpack[_TagOptions]) -> Frame: ...
@overload
def tag(
    sales: Location | Sequence[TableSource], labels: TableSources | None = None, **options: Unpack[_TagOptions]
) -> pa.Table: ...
def tag(
    sales: TableSource | Sequence[TableSource],
    labels: TableSources | None = None,
    *,
    thesaurus: TableSource | None = None,
    families: TableSource | None = None,
    model: Tagger | Location | None = None,
    method: str = defaults.METHOD,
    threshold: float | None = None,
    ask: int | None = None,
    classifier: str = defaults.TAG_CLASSIFIER,
    select: bool = False,
    search: bool = False,
    settle_by: str = defaults.SETTLE_BY,
    stop_words: Collection[str] = (),
    vectors: Location = defaults.VECTORS,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> DataFrame:
    """Predict the activities of every store from its sales, given the labels of some stores.

    Each table is a pandas, Polars or Arrow table, or a path.

    Args:
        sales: A table of sales as for `categorize`, or a list with one table per store.
        labels: A table with `store` and `activity`. These stores keep their labels.
        thesaurus: A table with `category` and `keyword`.
        families: A table with `family_id` or `family`, and the fixed `category` of that family.
        model: A tagger from `train_tag`, or its directory. It replaces the training parameters.
        method: 'default', or the paper's 'pivot', 'minhash' or 'thesaurus'.
        threshold: The minimum score of a tag. The default is 0.5, or that of `model`. The default method always gives
            each store its best tag.
        ask: Return this many stores, chosen for labelling, instead of results. It works without `labels` too.
        classifier: For the paper's methods, 'forest' or 'svm'.
        select: For the paper's methods, select features with boosted trees.
        search: For the paper's methods, choose the hyperparameters by grid search.
        settle_by: The column of `sales` and `thesaurus` that resolves ambiguous keywords.
        stop_words: Additional stop words for the name cleaning of the methods 'pivot' and 'thesaurus'.
        vectors: The word vectors: a word2vec or GloVe file, or a model2vec directory or hub name.
        columns: Maps column names to the headers of `sales` and `labels`, as in `{"product": "Item"}`.
        encoding: The encoding of input files. The default is to detect it.

    Returns:
        A table of the same type as `sales`, or an Arrow table for a path or a list. By default it has one row per tag,
        with `store`, `activity`, `score` and `products`.

    Raises:
        InputError: A table or parameter is invalid, the parameters conflict, or no store is labelled.
        StoreError: The model cannot be loaded.

    Examples:
        >>> tags = onoma.tag("examples/sales.csv", "examples/activities.csv", thesaurus="examples/thesaurus.csv")
        >>> tags.select(["store", "activity"]).to_pylist()[-1]
        {'store': 's6', 'activity': 'florist'}
    """
    sales_rows, label_tables = _read_inputs(sales, labels, columns, settle_by, encoding)
    tagger = Tagger(
        thesaurus,
        families=families,
        method=method,
        classifier=classifier,
        select=select,
        search=search,
        settle_by=settle_by,
        stop_words=stop_words,
        vectors=vectors,
        encoding=encoding,
    )
    if ask is not None and labels is None and model is None:
        return convert_like(tagger.ask(sales_rows, ask), sales)
    tagger = _fit_or_load(tagger, sales_rows, label_tables, model, threshold)
    if ask is not None:
        return convert_like(tagger.ask(sales_rows, ask, labels=label_tables), sales)
    return convert_like(tagger.tag(sales_rows, labels=label_tables), sales)


def train_categorize(
    sales: TableSource,
    thesaurus: TableSource | None = None,
    *,
    output: Location | None = None,
    labels: TableSources | None = None,
    families: TableSource | None = None,
    method: str = defaults.METHOD,
    threshold: float = defaults.CATEGORIZE_THRESHOLD,
    settle_by: str = defaults.SETTLE_BY,
    stop_words: Collection[str] = (),
    vectors: Location = defaults.VECTORS,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> Categorizer:
    """Fit a categorizer for use on later sales.

    Args:
        sales: A table of sales as for `categorize`.
        thesaurus: A table with `category` and `keyword`.
        output: The directory to save the model to. By default it is not saved.
        labels: A table of sales rows with their `category`.
        families: A table with `family_id` or `family`, and the fixed `category` of that family.
        method: 'default', or the paper's 'thesaurus', which uses only the families and accepts no labels.
        threshold: A row with a lower score gets the category 'unknown'. It is not saved to `output`.
        settle_by: The column of `sales` and `thesaurus` that resolves ambiguous keywords.
        stop_words: Additional stop words for the name cleaning of the method 'thesaurus'.
        vectors: The word vectors: a word2vec or GloVe file, or a model2vec directory or hub name.
        columns: Maps column names to the headers of `sales` and `labels`, as in `{"product": "Item"}`.
        encoding: The encoding of input files. The default is to detect it.

    Returns:
        The fitted categorizer, which is also valid as the `model` parameter of `categorize`.

    Raises:
        InputError: A table or parameter is invalid, or there are no categories.
        OutputError: The model cannot be saved to `output`.

    Examples:
        >>> model = onoma.train_categorize("examples/sales.csv", "examples/thesaurus.csv")
        >>> onoma.categorize("examples/sales.csv", model=model)["category"].to_pylist()[0]
        'bakery'
    """
    sales_rows, label_tables = _read_inputs(sales, labels, columns, settle_by, encoding)
    categorizer = Categorizer(
        thesaurus,
        families=families,
        method=method,
        threshold=threshold,
        settle_by=settle_by,
        stop_words=stop_words,
        vectors=vectors,
        encoding=encoding,
    )
    return save_if_requested(categorizer.fit(sales_rows, labels=label_tables), output)


def train_tag(
    sales: TableSource | Sequence[TableSource],
    labels: TableSources | None = None,
    *,
    output: Location | None = None,
    thesaurus: TableSource | None = None,
    families: TableSource | None = None,
    method: str = defaults.METHOD,
    threshold: float = defaults.TAG_THRESHOLD,
    classifier: str = defaults.TAG_CLASSIFIER,
    select: bool = False,
    search: bool = False,
    settle_by: str = defaults.SETTLE_BY,
    stop_words: Collection[str] = (),
    vectors: Location = defaults.VECTORS,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> Tagger:
    """Fit a tagger for use on later sales.

    Args:
        sales: A table of sales as for `categorize`, or a list with one table per store.
        labels: A table with `store` and `activity`.
        output: The directory to save the model to. By default it is not saved.
        thesaurus: A table with `category` and `keyword`.
        families: A table with `family_id` or `family`, and the fixed `category` of that family.
        method: 'default', or the paper's 'pivot', 'minhash' or 'thesaurus'.
        threshold: The minimum score of a tag. It is not saved to `output`.
        classifier: For the paper's methods, 'forest' or 'svm'.
        select: For the paper's methods, select features with boosted trees.
        search: For the paper's methods, choose the hyperparameters by grid search.
        settle_by: The column of `sales` and `thesaurus` that resolves ambiguous keywords.
        stop_words: Additional stop words for the name cleaning of the methods 'pivot' and 'thesaurus'.
        vectors: The word vectors: a word2vec or GloVe file, or a model2vec directory or hub name.
        columns: Maps column names to the headers of `sales` and `labels`, as in `{"product": "Item"}`.
        encoding: The encoding of input files. The default is to detect it.

    Returns:
        The fitted tagger, which is also valid as the `model` parameter of `tag`.

    Raises:
        InputError: A table or parameter is invalid, or no store is labelled.
        OutputError: The model cannot be saved to `output`.

    Examples:
        >>> onoma.train_tag("examples/sales.csv", "examples/activities.csv").classes_.tolist()
        ['bakery', 'bar', 'cafe', 'florist']
    """
    sales_rows, label_tables = _read_inputs(sales, labels, columns, settle_by, encoding)
    tagger = Tagger(
        thesaurus,
        families=families,
        method=method,
        threshold=threshold,
        classifier=classifier,
        select=select,
        search=search,
        settle_by=settle_by,
        stop_words=stop_words,
        vectors=vectors,
        encoding=encoding,
    )
    return save_if_requested(tagger.fit(sales_rows, labels=label_tables), output)


def _read_inputs(
    sales: TableSource | Sequence[TableSource],
    labels: TableSources | None,
    columns: Mapping[str, str] | None,
    settle_by: str,
    encoding: str | None,
) -> tuple[Sales, Any]:
    """Read `sales` and `labels` exactly once, so that either may be a pipe.

    `labels` may use the headers of `sales` or, as the output of `ask` does, the standard column names.

    Returns:
        The sales, and the label tables or None.
    """
    known_columns = (*SALES_COLUMNS, "activity")
    label_tables = None
    if labels is not None:
        sources = (
            apply_column_mapping(part, columns, known_columns, encoding, if_present=True)
            for part in list_tables(labels)
        )
        label_tables = [read_table(source, expected=known_columns, encoding=encoding) for source in sources]
    sales_columns = {name: header for name, header in (columns or {}).items() if name not in _LABEL_COLUMNS}
    mapped_sales = apply_column_mapping(sales, sales_columns, known_columns, encoding, dictionary_encode=True)
    sales_rows = Sales.from_stores(mapped_sales, encoding)
    if settle_by != defaults.SETTLE_BY:
        sales_rows.table.require_columns(settle_by)
    return sales_rows, label_tables


def _fit_or_load(
    estimator: AnyEstimator,
    sales: Sales,
    labels: TableSources | None,
    model: Any,
    threshold: float | None,
) -> AnyEstimator:
    """Fit `estimator` or, if `model` is a fitted estimator or its directory, return a copy of that model.

    Returns:
        The fitted estimator, with `threshold` and the encoding of `estimator`, unless those are None.

    Raises:
        InputError: `model` is combined with a training parameter.
    """
    overrides = {"threshold": threshold, "encoding": estimator.encoding}
    overrides = {name: value for name, value in overrides.items() if value is not None}
    if model is None:
        return estimator.set_params(**overrides).fit(sales, labels=labels)
    estimator_type = type(estimator)
    default_parameters = estimator_type().get_params()
    conflicts = [
        name
        for name, value in estimator.get_params().items()
        if name not in _PREDICTION_PARAMETERS and not _is_default(value, default_parameters[name])
    ]
    if labels is not None:
        conflicts.append("labels")
    if conflicts:
        raise InputError(
            f"`model` cannot be combined with `{conflicts[0]}`. Omit one of the two, or train a new model."
        )
    loaded = copy(model) if isinstance(model, estimator_type) else estimator_type.load(model)
    return loaded.set_params(**overrides)


def _is_default(value: object, default: object) -> bool:
    """Return whether `value` equals `default`, without calling `==` on a data frame."""
    return value is default or (isinstance(value, str | bool | tuple) and value == default)
