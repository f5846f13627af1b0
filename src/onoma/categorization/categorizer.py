"""`Categorizer`: assigns a category to every row of a table of sales."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from onoma import defaults
from onoma.categorization.estimator import Estimator
from onoma.categorization.keyword_suggestions import suggest_keywords
from onoma.categorization.labels import read_row_labels
from onoma.categorization.methods.thesaurus_bt import count_votes
from onoma.categorization.product_model import (
    PRODUCT_MODEL_STORED_KEYS,
    ProductFeatures,
    ProductModel,
    train_product_model,
)
from onoma.categorization.queries import select_product_queries
from onoma.categorization.results import CategorizationResult, categorize_by_model, categorize_by_votes
from onoma.categorization.sales import Sales, SalesSource
from onoma.categorization.thesaurus import UNKNOWN_CATEGORY
from onoma.errors import InputError, require_positive
from onoma.io.artifacts import ModelFormat, encode_arrays, read_arrays
from onoma.io.dataframes import TableSources
from onoma.io.streams import Location
from onoma.text.pretrained import resolve_vectors_fingerprint

if TYPE_CHECKING:
    from sklearn.utils import Tags

MAX_CATEGORIES = 2000


class Categorizer(Estimator):
    """A scikit-learn classifier of sales rows. A row's category also depends on the other rows of its table.

    Args:
        thesaurus: A table with `category` and `keyword`, or its path.
        families: A table with `family_id` or `family`, and the fixed `category` of that family.
        method: 'default', or the paper's 'thesaurus', which uses only the families and accepts no labels.
        threshold: A row with a lower score gets the category 'unknown'.
        settle_by: The column of the sales and the thesaurus that resolves ambiguous keywords.
        stop_words: Additional stop words for the name cleaning of the method 'thesaurus'.
        vectors: The word vectors: a word2vec or GloVe file, or a model2vec directory or hub name.
        encoding: The encoding of input files. The default is to detect it.

    Attributes:
        categories_: The categories of the thesaurus, followed by the new ones of the labels.
        classes_: The values that `predict` can return: `categories_` and 'unknown'.

    Examples:
        >>> categorizer = onoma.Categorizer("examples/thesaurus.csv").fit("examples/sales.csv")
        >>> categorizer.predict("examples/sales.csv")[[0, -1]].tolist()
        ['bakery', 'flowers']
    """

    METHODS = ("default", "thesaurus")
    FORMAT = ModelFormat("categorize", 1)

    def fit(
        self, X: SalesSource, y: Iterable[str | None] | None = None, *, labels: TableSources | None = None
    ) -> "Categorizer":
        """Fit the categorizer to a table of sales, using the thesaurus and any labels.

        Args:
            X: A table of sales, or its path.
            y: The category of each row of `X`, or None for an unlabelled row.
            labels: A table of sales rows with their `category`, or its path.

        Returns:
            This categorizer.

        Raises:
            InputError: A table or parameter is invalid, or there are no categories or more than 2,000.
        """
        self._prepare_fit()
        self.categories_ = list(self.thesaurus_.categories)
        self.model_: ProductModel | None = None
        if self.method == "thesaurus":
            if labels is not None:
                raise InputError("`method='thesaurus'` does not accept `labels`. Omit one of the two.")
            self._check_category_count()
        else:
            sales, rows, label_names = read_row_labels(Sales.from_table(X, self.encoding), y, labels, self.encoding)
            self.categories_ = list(dict.fromkeys([*self.categories_, *label_names]))
            self._check_category_count()
            category_indices = {name: index for index, name in enumerate(self.categories_)}
            targets = np.array([category_indices[name] for name in label_names], np.int64)
            with threadpool_limits(1):  # The rounding of BLAS results depends on the thread count.
                self.model_ = train_product_model(self._get_features(sales), rows, targets, len(self.categories_))
        self._set_classes()
        return self

    def categorize(self, sales: SalesSource) -> CategorizationResult:
        """Categorize a table of sales.

        Args:
            sales: A table of sales, or its path.

        Returns:
            A result with two Arrow tables: `rows`, the input with `category`, `score` and `reason`; and `pivot`, the
            quantities by store and category.

        Raises:
            InputError: The table is invalid, or the categorizer is not fitted.
        """
        self._require_fitted()
        sales = Sales.from_table(sales, self.encoding)
        if self.model_ is None:
            if not (sales.table.has_columns("family") or sales.table.has_columns("family_id")):
                raise InputError(
                    f"{sales.table.name} has no column 'family', which `method='thesaurus'` requires. "
                    "Add the column, or use the default method."
                )
            result = categorize_by_votes(sales, self.thesaurus_, count_votes(sales, self.thesaurus_, self.stop_words))
            result.category[result.score < self.threshold] = -1
            return result
        with threadpool_limits(1):
            features = self._get_features(sales)
            return categorize_by_model(features, self.model_, self.thesaurus_, self.categories_, self.threshold)

    def predict(self, X: SalesSource) -> np.ndarray:
        """Predict the category of each row.

        Args:
            X: A table of sales, or its path.

        Returns:
            An object array with one element of `classes_` per row.

        Raises:
            InputError: The table is invalid, or the categorizer is not fitted.
        """
        return np.array([*self.categories_, UNKNOWN_CATEGORY], object)[self.categorize(X).category]

    def score(self, X: SalesSource, y: Sequence[str]) -> float:
        """Compute the accuracy of `predict`.

        Args:
            X: A table of sales, or its path.
            y: The true category of each row.

        Returns:
            The fraction of the rows that are predicted correctly.

        Raises:
            InputError: The table is invalid, or the categorizer is not fitted.
        """
        return float(np.mean(self.predict(X) == np.asarray(y, object)))

    def suggest(self, sales: SalesSource) -> pa.Table:
        """Suggest new keywords.

        Args:
            sales: A table of sales, or its path.

        Returns:
            The thesaurus followed by ranked new keywords. After editing, the table is a valid `thesaurus`.

        Raises:
            InputError: The table is invalid, or the categorizer is not fitted.
        """
        self._require_fitted()
        sales = Sales.from_table(sales, self.encoding)
        return suggest_keywords(self._get_features(sales), self.categorize(sales), self.thesaurus_)

    def ask(self, sales: SalesSource, count: int) -> pa.Table:
        """Select the most informative rows to label.

        Args:
            sales: A table of sales, or its path.
            count: The maximum number of rows.

        Returns:
            The rows, with an empty `category`. Once that is filled in, the table is valid as `labels`.

        Raises:
            InputError: The table is invalid, `count` is below 1, or the categorizer is not fitted.
        """
        require_positive("ask", count)
        self._require_fitted()
        sales = Sales.from_table(sales, self.encoding)
        return select_product_queries(self._get_features(sales), self.model_, self.categorize(sales), count)

    def save(self, location: Location) -> None:
        """Save the fitted categorizer, including its thesaurus.

        Args:
            location: The directory to save to.

        Raises:
            InputError: The categorizer is not fitted.
            OutputError: The directory cannot be written.
        """
        self._require_fitted()
        arrays = {} if self.model_ is None else encode_arrays(self.model_, PRODUCT_MODEL_STORED_KEYS)
        manifest_fields = {"method": self.method, "stop_words": list(self.stop_words)}
        self._save_model(location, arrays, manifest_fields, {"categories": self.categories_})

    @classmethod
    def load(
        cls, location: Location, *, threshold: float = defaults.CATEGORIZE_THRESHOLD, encoding: str | None = None
    ) -> "Categorizer":
        """Load a saved categorizer.

        Args:
            location: The directory that `save` or `train_categorize` wrote.
            threshold: A row with a lower score gets the category 'unknown'.
            encoding: The encoding of input files. The default is to detect it.

        Returns:
            The fitted categorizer.

        Raises:
            StoreError: The model is missing or corrupt, or its word vectors have changed.
        """  # noqa: DOC501 (`_open_model` converts ValueError)
        categorizer = cls(threshold=threshold, encoding=encoding)
        with categorizer._open_model(location) as (stored, directory):
            categorizer._set_stored_method(stored["method"])
            categorizer.stop_words = stored["stop_words"]
            categorizer.categories_ = stored["categories"]
            thesaurus_categories = categorizer.thesaurus_.categories
            if categorizer.categories_[: len(thesaurus_categories)] != thesaurus_categories:
                raise ValueError("the categories do not start with those of the thesaurus")
            categorizer.model_ = None
            if categorizer.method == "default":
                categorizer.vectors = resolve_vectors_fingerprint(stored["vectors"])
                categorizer.model_ = read_arrays(ProductModel, directory, PRODUCT_MODEL_STORED_KEYS)
                categorizer.model_.validate(len(categorizer.categories_), categorizer.vectors)
        categorizer._set_classes()
        return categorizer

    def __sklearn_tags__(self) -> "Tags":
        """Return scikit-learn's estimator tags, which mark this as a classifier."""
        from sklearn.utils import ClassifierTags

        return replace(super().__sklearn_tags__(), estimator_type="classifier", classifier_tags=ClassifierTags())

    def _check_category_count(self) -> None:
        if not 0 < len(self.categories_) <= MAX_CATEGORIES:
            raise InputError(
                f"There are {len(self.categories_):,} categories. "
                f"Pass `thesaurus` or `labels` with 1 to {MAX_CATEGORIES:,} categories."
            )

    def _set_classes(self) -> None:
        self.classes_ = np.array(list(dict.fromkeys([*self.categories_, UNKNOWN_CATEGORY])), object)

    def _get_features(self, sales: Sales) -> ProductFeatures:
        category_count = len(self.categories_)
        return sales.get_or_compute(ProductFeatures.from_sales, self.thesaurus_, category_count, str(self.vectors))
