"""The default tagger: one class-balanced logistic regression per activity, on a store's words and categories."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from onoma.boosting import sigmoid
from onoma.categorization.ridge import (
    BlockWeights,
    DesignMatrix,
    LinearModel,
    WordFeatures,
    apply_idf,
    compute_smoothed_idf,
)
from onoma.categorization.sales import Sales
from onoma.categorization.thesaurus import Thesaurus
from onoma.categorization.thesaurus_features import build_keyword_matrix
from onoma.text.bag_of_words import build_count_matrix
from onoma.text.embeddings import normalize_rows
from onoma.text.spans import compute_group_offsets
from onoma.text.tfidf import count_document_frequency

_SUPPORTING_PRODUCT_COUNT = 3  # The number of products that a tag lists.


class StoreParameters(NamedTuple):
    """The tuned values of the default tagger.

    Attributes:
        block_weights: The weights of words, character n-grams and embeddings.
        category_weight: The weight of the store's normalized category totals.
        intercept_scale: The value of the constant column.
        l2_penalty: The ridge penalty.
        penalty_store_count: With fewer labelled stores, the penalty shrinks in proportion.
        iteration_count: The number of iteratively reweighted least-squares steps.
        max_log_odds: Clips the log-odds within those steps, which keeps the variance positive.
        pruning_store_count: In a table with more stores, the words of a single store are dropped as noise.
    """

    block_weights: BlockWeights = BlockWeights(words=0.55, ngrams=0.55, embeddings=0.42)
    category_weight: float = 0.45
    intercept_scale: float = 2
    l2_penalty: float = 1.1
    penalty_store_count: int = 200
    iteration_count: int = 3
    max_log_odds: float = 8
    pruning_store_count: int = 50


_PARAMETERS = StoreParameters()


class RowScores(NamedTuple):
    """Activity scores of sales rows in factored form: row i has the scores `table[codes[i]]`."""

    table: np.ndarray  # [distinct value, activity]
    codes: np.ndarray  # [row]


@dataclass(frozen=True)
class StoreFeatures:
    """The features of each store in a table of sales."""

    sales: Sales
    words: WordFeatures
    word_counts: csr_array  # [store, word], on a logarithmic scale
    product_categories: csr_array  # binary [product + 1, category], from keyword hits
    family_categories: csr_array  # binary [family + 1, category]
    extra_columns: np.ndarray  # [store, category + 1]: the normalized category totals, and a constant

    @classmethod
    def from_sales(cls, sales: Sales, thesaurus: Thesaurus, vectors_source: str) -> "StoreFeatures":
        # The square root lets best-sellers count more without hiding the rest of the assortment.
        row_weights = np.sqrt(sales.quantity.clip(0)) if sales.table.has_columns("quantity") else np.ones(len(sales))
        store_count, category_count = sales.store_count, len(thesaurus.categories)
        word_counts = sales.count_store_words(row_weights)
        min_document_frequency = 2 if store_count > _PARAMETERS.pruning_store_count else 1
        word_counts.data *= count_document_frequency(word_counts)[word_counts.indices] >= min_document_frequency
        word_counts.eliminate_zeros()
        word_counts.data = np.where(word_counts.data > 1, 1 + np.log(word_counts.data), word_counts.data)

        hits, keyword_matrix = thesaurus.find_keywords(sales.bags), build_keyword_matrix(thesaurus, category_count)
        product_categories = (hits.products @ keyword_matrix).sign()
        family_categories = (hits.families @ keyword_matrix).sign()
        fixed_category = thesaurus.find_fixed_categories(sales)
        is_fixed = fixed_category >= 0
        category_totals = build_count_matrix(
            sales.store.codes[is_fixed], fixed_category[is_fixed], (store_count, category_count), row_weights[is_fixed]
        )
        for column, categories in ((sales.product, product_categories), (sales.family, family_categories)):
            shape = store_count, categories.shape[0]
            value_totals = build_count_matrix(sales.store.codes, column.codes, shape, row_weights * ~is_fixed)
            category_totals = category_totals + value_totals @ categories
        category_columns = _PARAMETERS.category_weight * normalize_rows(np.sqrt(category_totals.toarray()))
        intercept = np.full(store_count, _PARAMETERS.intercept_scale, np.float32)
        extra_columns = np.column_stack([category_columns, intercept])
        words = WordFeatures.from_words(sales.bags.words, sales.bags.keys, vectors_source)
        return cls(sales, words, word_counts, product_categories, family_categories, extra_columns)

    def train_model(self, labelled_stores: np.ndarray, label_matrix: np.ndarray) -> LinearModel:
        """Fit the boolean `label_matrix` [labelled store, activity] by iteratively reweighted least squares."""
        parameters = _PARAMETERS
        idf = compute_smoothed_idf(self.word_counts)
        rows = apply_idf(self.word_counts, idf)[labelled_stores]
        extra_columns = self.extra_columns[labelled_stores]
        design = DesignMatrix(rows, self.words, idf, extra_columns, parameters.block_weights, whitening=0)
        positive_fraction = (label_matrix.sum(axis=0) + 0.5) / (len(label_matrix) + 1)
        class_weights = np.where(label_matrix, 0.5 / positive_fraction, 0.5 / (1 - positive_fraction))
        l2_penalty = parameters.l2_penalty * min(len(label_matrix) / parameters.penalty_store_count, 1)
        log_odds = np.zeros(label_matrix.shape)
        for _ in range(parameters.iteration_count):
            probability = sigmoid(log_odds.clip(-parameters.max_log_odds, parameters.max_log_odds))
            variance = probability * (1 - probability)
            targets = log_odds + (label_matrix - probability) / variance
            weights = design.solve_ridge(targets, class_weights * variance, l2_penalty)
            log_odds = design.multiply(weights)
        return design.build_model(weights)

    def predict_probabilities(self, model: LinearModel) -> np.ndarray:
        """Return the probabilities [store, activity]."""
        word_log_odds = model.compute_tfidf(self.word_counts, self.words) @ model.score_words(self.words)
        return sigmoid(word_log_odds + self.extra_columns @ model.extra_weights)

    def score_rows(self, model: LinearModel) -> list[RowScores]:
        """Return the contributions of each row's product and of its family to each activity."""
        word_scores, sales = model.score_words(self.words), self.sales

        def score_values(matrix: csr_array, categories: csr_array) -> np.ndarray:
            category_scores = categories @ model.extra_weights[:-1]
            return model.compute_tfidf(matrix, self.words) @ word_scores + _PARAMETERS.category_weight * category_scores

        return [
            RowScores(score_values(sales.bags.product_matrix, self.product_categories), sales.product.codes),
            RowScores(score_values(sales.bags.family_matrix, self.family_categories), sales.family.codes),
        ]


def list_supporting_products(
    sales: Sales, row_scores: Sequence[RowScores], stores: np.ndarray, activities: np.ndarray
) -> pa.Array:
    """Return, for each pair of store and activity, the products with the highest summed score times log quantity."""
    order = sales.store.codes.argsort(kind="stable")
    store_offsets = compute_group_offsets(sales.store.codes, 0)
    product_lists = []
    for store, activity in zip(stores.tolist(), activities.tolist(), strict=True):
        rows = order[store_offsets[store] : store_offsets[store + 1]]
        log_quantity = np.log1p(sales.quantity[rows].clip(0))
        scores = sum(table[codes[rows], activity] for table, codes in row_scores) * log_quantity
        best = (-scores).argsort(kind="stable")[: 2 * _SUPPORTING_PRODUCT_COUNT]
        product_lists.append(sales.format_products(rows[best[scores[best] > 0]], _SUPPORTING_PRODUCT_COUNT))
    return pa.array(product_lists, pa.string())
