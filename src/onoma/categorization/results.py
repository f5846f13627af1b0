"""The result of categorization: each row's category, score and reason, and the pivot of stores by categories."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from onoma.categorization.methods.thesaurus_bt import Votes
from onoma.categorization.product_model import ProductFeatures, ProductModel
from onoma.categorization.sales import Sales
from onoma.categorization.thesaurus import UNKNOWN_CATEGORY, Thesaurus
from onoma.documents import normalize_column_name, round_scores
from onoma.jit import kernel
from onoma.text.hashing import factorize_rows
from onoma.text.sparse_rows import SparseRows

RESULT_COLUMNS = ("category", "score", "reason")
_QUANTITY_DECIMALS = 6  # Rounding removes the floating-point noise of summed quantities.

# Reason codes, in order of precedence. A keyword reason replaces the codes from _GROUP_PRIOR on.
_NO_WORDS, _LABEL, _FIXED_FAMILY, _NAME_KEYWORD, _FAMILY_KEYWORD, _VOTED_KEYWORD, _GROUP_PRIOR, _WORD = range(8)
_KEYWORD_LOCATIONS = {
    _NAME_KEYWORD: "its name",
    _FAMILY_KEYWORD: "its family",
    _VOTED_KEYWORD: "its family in other stores",
}
_CONSTANT_REASONS = {
    _NO_WORDS: "no words",
    _LABEL: "label",
    _FIXED_FAMILY: "global family",
    _GROUP_PRIOR: "like the products beside it",
}


@dataclass(frozen=True)
class CategorizationResult:
    """The categories of a table of sales. `rows` and `pivot` are the result as Arrow tables."""

    sales: Sales
    categories: Sequence[str]
    category: np.ndarray  # [row]: an index into `categories`, or -1 for unknown
    score: np.ndarray  # [row]
    compute_reasons: Callable[[], pa.Array]  # Deferred, because the pivot does not need the reasons.

    @property
    def category_names(self) -> pa.Array:
        """The name of each row's category."""
        return _build_dictionary_array(self.category % (len(self.categories) + 1), [*self.categories, UNKNOWN_CATEGORY])

    @cached_property
    def rows(self) -> pa.Table:
        """The input rows with `category`, `score` and `reason`. Input columns of those names get a prefix."""
        table = self.sales.table
        input_names = [
            f"original_{name}" if normalize_column_name(name) in RESULT_COLUMNS else name
            for name in table.headers or table.rows.column_names
        ]
        columns = [*table.rows.columns, self.category_names, round_scores(self.score), self.compute_reasons()]
        return pa.table(columns, [*input_names, *RESULT_COLUMNS])

    @property
    def pivot(self) -> pa.Table:
        """The quantities sold, net of returns, with one row per store and one column per category."""
        store_count, column_count = self.sales.store_count, len(self.categories) + 1
        cell = self.sales.store.codes * np.int64(column_count) + self.category % column_count
        totals = np.bincount(cell, self.sales.quantity, store_count * column_count).reshape(store_count, column_count)
        columns: dict[str, np.ndarray] = {}  # Merges a category that is named "unknown" with the unknown rows.
        for name, column in zip([*self.categories, UNKNOWN_CATEGORY], totals.T.round(_QUANTITY_DECIMALS), strict=True):
            columns[name] = columns.get(name, 0) + column
        return pa.table([self.sales.store.values, *columns.values()], ["store", *columns])


def categorize_by_votes(sales: Sales, thesaurus: Thesaurus, votes: Votes) -> CategorizationResult:
    """Return the result of ThesaurusBT."""
    is_fixed = votes.fixed_category >= 0

    def format_reason(product: int) -> str:
        if (entry := votes.entry[product]) >= 0:
            store_count = votes.store_count[product]
            return f"keyword {thesaurus.entries[entry].keyword!r} in its family in {store_count} store(s)"
        if (keyword := votes.unresolved_keyword[product]) >= 0:
            categories = ", ".join(thesaurus.entries[sense].category for sense in thesaurus.senses[[keyword]].indices)
            return f"keyword {thesaurus.entries[keyword].keyword!r} is ambiguous: {categories}"
        return "no keyword in its families"

    def compute_reasons() -> pa.Array:
        unresolved_keyword = np.where(votes.entry < 0, votes.unresolved_keyword, 0)
        group, first_products = factorize_rows(votes.entry, votes.store_count, unresolved_keyword)
        reasons = [*map(format_reason, first_products), _CONSTANT_REASONS[_FIXED_FAMILY]]
        return _build_dictionary_array(np.where(is_fixed, len(first_products), group[votes.product]), reasons)

    category = np.where(is_fixed, votes.fixed_category, votes.get_row_categories(thesaurus))
    score = np.where(is_fixed, 1, votes.agreement.astype(np.float32)[votes.product])
    return CategorizationResult(sales, thesaurus.categories, category, score, compute_reasons)


def categorize_by_model(
    features: ProductFeatures, model: ProductModel, thesaurus: Thesaurus, categories: Sequence[str], threshold: float
) -> CategorizationResult:
    """Return the result of the default method. Rows without words or with a score below `threshold` are unknown."""
    sales = features.sales
    predicted = np.empty(len(sales), np.int16)
    score = np.empty(len(sales), np.float32)
    reason_code = np.empty(len(sales), np.uint8)
    product_lengths, family_lengths = (
        np.diff(sales.bags.product_matrix.indptr),
        np.diff(sales.bags.family_matrix.indptr),
    )
    for rows, probabilities, independent_probabilities in features.predict_batches(model):
        predicted[rows], score[rows] = probabilities.argmax(axis=1), probabilities.max(axis=1)
        conditions = {
            _LABEL: model.find_labels(sales, rows) >= 0,
            _FIXED_FAMILY: features.thesaurus.votes.fixed_category[rows] >= 0,
            _NO_WORDS: product_lengths[sales.product.codes[rows]] + family_lengths[sales.family.codes[rows]] == 0,
            _GROUP_PRIOR: independent_probabilities.argmax(axis=1) != predicted[rows],
        }
        reason_code[rows] = np.select(list(conditions.values()), list(conditions), _WORD)
    category = predicted.copy()
    category[(reason_code == _NO_WORDS) | (score < threshold)] = -1
    score[reason_code == _NO_WORDS] = 0

    def compute_reasons() -> pa.Array:
        codes, details = _refine_reasons(features, model, thesaurus, len(categories), predicted, reason_code)
        is_unknown = category < 0

        def format_reason(row: int) -> str:
            code = codes[row]
            if code in _KEYWORD_LOCATIONS:
                reason = f"keyword {thesaurus.entries[details[row]].keyword!r} in {_KEYWORD_LOCATIONS[code]}"
            elif code == _WORD:
                reason = f"the word {sales.bags.words[details[row]]!r}"
            else:
                reason = _CONSTANT_REASONS[code]
            return (
                f"perhaps {categories[predicted[row]]}: {reason}" if is_unknown[row] and code != _NO_WORDS else reason
            )

        group, first_rows = factorize_rows(codes, details, (predicted + 1) * is_unknown)
        return _build_dictionary_array(group, list(map(format_reason, first_rows)))

    return CategorizationResult(sales, categories, category, score, compute_reasons)


def _refine_reasons(
    features: ProductFeatures,
    model: ProductModel,
    thesaurus: Thesaurus,
    category_count: int,
    predicted: np.ndarray,
    reason_code: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the final reason code of each row, and the index of the keyword or word that the reason quotes."""
    sales, hits, votes = features.sales, features.thesaurus.hits, features.thesaurus.votes
    codes, details = reason_code.copy(), np.zeros(len(predicted), np.int32)
    keyword_categories = np.zeros((len(thesaurus.entries), category_count), np.float32)
    keyword_categories[thesaurus.entry_keyword, thesaurus.entry_category] = 1
    for code, keyword in (
        (_NAME_KEYWORD, _find_top_terms(hits.products, sales.product.codes, keyword_categories, predicted)[0]),
        (_FAMILY_KEYWORD, _find_top_terms(hits.families, sales.family.codes, keyword_categories, predicted)[0]),
        (_VOTED_KEYWORD, np.where(features.thesaurus.voted_category == predicted, votes.entry[votes.product], -1)),
    ):
        is_applicable = (keyword >= 0) & (codes >= _GROUP_PRIOR)
        codes[is_applicable], details[is_applicable] = code, keyword[is_applicable]

    word_scores = model.linear.score_words(features.words)
    product_tfidf = model.linear.compute_tfidf(sales.bags.product_matrix, features.words)
    product_word, product_contribution = _find_top_terms(product_tfidf, sales.product.codes, word_scores, predicted)
    family_tfidf = model.linear.compute_tfidf(sales.bags.family_matrix, features.words)
    family_word, family_contribution = _find_top_terms(family_tfidf, sales.family.codes, word_scores, predicted)
    word = np.where(family_contribution > 2 * product_contribution, family_word, product_word)
    codes[(codes == _WORD) & (word < 0)] = _GROUP_PRIOR
    details[codes == _WORD] = word[codes == _WORD]
    return codes, details


def _build_dictionary_array(codes: np.ndarray, values: Sequence[str]) -> pa.Array:
    """Return `values[codes]` as a dictionary-encoded array. `values` may contain duplicates."""
    encoded_values = pa.array(values, pa.string()).dictionary_encode()
    return pa.DictionaryArray.from_arrays(encoded_values.indices.to_numpy()[codes], encoded_values.dictionary)


def _find_top_terms(
    matrix: csr_array, text: np.ndarray, term_scores: np.ndarray, category: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each row, the term of its `text` that contributes most to its `category` (or -1), and how much.

    `matrix` is [text, term] and `term_scores` is [term, category].
    """
    term, contribution = np.full(len(text), -1, np.int32), np.zeros(len(text), np.float32)
    sparse_rows = SparseRows.from_matrix(matrix)
    _fill_top_terms(sparse_rows, text.astype(np.int32), term_scores.astype(np.float32), category, term, contribution)
    return term, contribution


@kernel
def _fill_top_terms(
    matrix: SparseRows,
    text: np.ndarray,
    term_scores: np.ndarray,
    category: np.ndarray,
    top_term: np.ndarray,
    top_contribution: np.ndarray,
) -> None:
    for row in range(len(text)):
        for entry in range(matrix.offsets[text[row]], matrix.offsets[text[row] + 1]):
            contribution = matrix.value[entry] * term_scores[matrix.column[entry], category[row]]
            if contribution > top_contribution[row]:
                top_term[row], top_contribution[row] = matrix.column[entry], contribution
