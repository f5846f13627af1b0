"""Suggests keywords to add to the thesaurus."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from onoma.categorization.product_model import ProductFeatures
from onoma.categorization.results import CategorizationResult
from onoma.categorization.sales import SalesWords
from onoma.categorization.thesaurus import Thesaurus
from onoma.text.bag_of_words import build_count_matrix
from onoma.text.hashing import factorize_rows
from onoma.text.language_statistics import ENGLISH, ZIPF_STEPS, load_lexicon
from onoma.text.spans import rank_within_groups
from onoma.text.tfidf import count_document_frequency


@dataclass(frozen=True)
class SuggestionParameters:
    """The criteria for a suggested keyword.

    Attributes:
        min_store_count: The number of stores that must use the word.
        min_purity: The score-weighted fraction of the word's rows in its top category must exceed this.
        purity_exponent: How much the purity counts against the coverage in the ranking.
        max_frequency: A word at least this frequent in English, in Zipf steps, is too general.
        max_count: The maximum number of suggestions per category.
        example_count: The number of example products per suggestion.
    """

    min_store_count: int = 3
    min_purity: float = 0.5
    purity_exponent: int = 3
    max_frequency: float = 5.6 * ZIPF_STEPS
    max_count: int = 25
    example_count: int = 3


_PARAMETERS = SuggestionParameters()


def suggest_keywords(features: ProductFeatures, result: CategorizationResult, thesaurus: Thesaurus) -> pa.Table:
    """Return the thesaurus, followed by the words that several stores use mostly for products of one category.

    The column `rows` counts the rows that contain the word and no existing keyword.
    """
    sales, bags, hits = features.sales, features.sales.bags, features.thesaurus.hits
    # An item is a distinct pair of product and family.
    row_item, first_rows = factorize_rows(sales.product.codes, sales.family.codes)
    product, family = sales.product.codes[first_rows], sales.family.codes[first_rows]
    item_row_count = np.bincount(row_item)
    word_items = (bags.product_matrix[product] + bags.family_matrix[family]).sign().T.tocsr()
    is_uncovered = (np.diff(hits.products.indptr)[product] + np.diff(hits.families.indptr)[family]) == 0

    is_known = result.category >= 0
    shape = len(first_rows), len(result.categories)
    item_scores = build_count_matrix(row_item[is_known], result.category[is_known], shape, result.score[is_known])
    word_scores = (word_items @ item_scores).toarray()
    category = word_scores.argmax(axis=1)
    purity = word_scores.max(axis=1) / (word_items @ item_row_count + 1)
    store_count = count_document_frequency(sales.count_store_words(1))
    uncovered_row_count = word_items @ (item_row_count * is_uncovered)

    words = np.flatnonzero(
        _is_eligible_word(bags, thesaurus)
        & (store_count >= min(_PARAMETERS.min_store_count, sales.store_count))
        & (purity > _PARAMETERS.min_purity)
        & (uncovered_row_count > 0)
    )
    ranking_score = purity**_PARAMETERS.purity_exponent * np.log1p(uncovered_row_count) * np.log1p(store_count)
    words = words[np.lexsort((-ranking_score[words], category[words]))]
    words = words[rank_within_groups(category[words]) < _PARAMETERS.max_count]

    def format_examples(word: np.integer) -> str:
        items = word_items.indices[word_items.indptr[word] : word_items.indptr[word + 1]]
        order = (-item_row_count[items] * is_uncovered[items]).argsort(kind="stable")
        top_items = items[order[: 2 * _PARAMETERS.example_count]]
        return sales.format_products(first_rows[top_items], _PARAMETERS.example_count)

    suggestions = [
        {
            "category": result.categories[category[word]],
            "keyword": bags.words[word],
            "score": score,
            "rows": int(uncovered_row_count[word]),
            "stores": int(store_count[word]),
            "examples": format_examples(word),
        }
        for word, score in zip(words, purity[words].round(2).tolist(), strict=True)
    ]
    return _build_table(thesaurus, suggestions)


def _is_eligible_word(bags: SalesWords, thesaurus: Thesaurus) -> np.ndarray:
    """Return whether each word is alphabetic, not too short or too frequent, and not yet a keyword."""
    is_alphabetic = np.array([word.isalpha() and (len(word) > 2 or not word.isascii()) for word in bags.words], bool)
    is_specific = load_lexicon(ENGLISH).get_word_frequencies(bags.words) < _PARAMETERS.max_frequency
    return is_alphabetic & is_specific & ~np.isin(bags.keys, thesaurus.single_word_keys)


def _build_table(thesaurus: Thesaurus, suggestions: list[dict[str, Any]]) -> pa.Table:
    """Return the thesaurus entries followed by `suggestions`. Optional columns without a value are omitted."""
    rows: list[dict[str, Any]] = [
        {
            "category": entry.category,
            "keyword": entry.keyword,
            thesaurus.settle_by: "|".join(entry.allowed_values) or None,
            "ambiguous": int(entry.is_ambiguous) or None,
        }
        for entry in thesaurus.entries
    ]
    rows += suggestions
    required_names = ("category", "keyword")
    names = (*required_names, thesaurus.settle_by, "ambiguous", "score", "rows", "stores", "examples")
    columns = {name: [row.get(name) for row in rows] for name in names}
    return pa.table({name: values for name, values in columns.items() if any(values) or name in required_names})
