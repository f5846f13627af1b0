"""Active learning: selects the products and stores to label next."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from onoma.active_learning import SHORTLIST_FACTOR, select_diverse_rows
from onoma.categorization.product_model import ProductFeatures, ProductModel
from onoma.categorization.results import CategorizationResult
from onoma.categorization.ridge import apply_idf, compute_smoothed_idf
from onoma.categorization.store_model import StoreFeatures
from onoma.documents import round_scores
from onoma.text.embeddings import normalize_rows
from onoma.text.hashing import factorize_rows

_LISTED_PRODUCT_COUNT = 12  # The number of best-selling products that a store query lists.


def select_product_queries(
    features: ProductFeatures, model: ProductModel | None, result: CategorizationResult, count: int
) -> pa.Table:
    """Return up to `count` unlabelled rows that are uncertain, frequent and different from each other."""
    sales = features.sales
    group, rows = factorize_rows(sales.product.codes, sales.family.codes)
    is_unlabelled = features.thesaurus.votes.fixed_category[rows] < 0
    if model is not None:
        is_unlabelled &= model.find_labels(sales, rows) < 0
    rows, row_count = rows[is_unlabelled], np.bincount(group)[is_unlabelled]
    utility = (1 - result.score[rows]) ** 2 * np.log1p(row_count)
    shortlist = (-utility).argsort(kind="stable")[: SHORTLIST_FACTOR * count]
    rows = rows[shortlist]
    product_embeddings = sales.bags.product_matrix[sales.product.codes[rows]] @ features.words.embeddings
    family_embeddings = sales.bags.family_matrix[sales.family.codes[rows]] @ features.words.embeddings
    embeddings = normalize_rows(product_embeddings + family_embeddings)
    rows = rows[select_diverse_rows(utility[shortlist], embeddings, sales.store.codes[rows], count)]

    input_columns = {"store": sales.store, "product": sales.product, "family": sales.family}
    columns = {name: column.take(rows) for name, column in input_columns.items() if sales.table.has_columns(name)}
    columns["category"] = pa.nulls(len(rows), pa.string())
    columns["suggestion"] = result.category_names.take(rows)
    columns["score"] = round_scores(result.score[rows])
    return pa.table(columns)


def select_store_queries(
    features: StoreFeatures,
    labelled_stores: Sequence[int],
    count: int,
    probabilities: np.ndarray | None = None,
    suggestions: Sequence[str] = (),
) -> pa.Table:
    """Return up to `count` unlabelled stores that are different from each other.

    Uncertain stores are preferred or, without `probabilities`, those with many distinct words. `suggestions` holds
    the predicted activities of each store.
    """
    sales, word_counts = features.sales, features.word_counts
    if probabilities is None:
        utility = np.log1p(np.diff(word_counts.indptr)) ** 0.5
    else:
        utility = (probabilities * (1 - probabilities)).mean(axis=1)
    embeddings = normalize_rows(apply_idf(word_counts, compute_smoothed_idf(word_counts)) @ features.words.embeddings)
    unlabelled = np.setdiff1d(np.arange(sales.store_count), labelled_stores)
    stores = unlabelled[select_diverse_rows(utility[unlabelled], embeddings[unlabelled], unlabelled, count)]

    def format_best_sellers(store: np.integer) -> str:
        rows = np.flatnonzero(sales.store.codes == store)
        top_rows = rows[(-sales.quantity[rows]).argsort(kind="stable")[: 2 * _LISTED_PRODUCT_COUNT]]
        return sales.format_products(top_rows, _LISTED_PRODUCT_COUNT)

    columns = {"store": sales.store.values.take(stores), "activity": pa.nulls(len(stores), pa.string())}
    if suggestions:
        columns["suggestion"] = pa.array([suggestions[store] for store in stores], pa.string())
    columns["products"] = pa.array(list(map(format_best_sellers, stores)), pa.string())
    return pa.table(columns)
