"""Category log-odds from the thesaurus alone: keyword hits, embedding similarity to keywords, and ThesaurusBT votes."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from onoma.categorization.methods.thesaurus_bt import Votes, count_votes
from onoma.categorization.ridge import WordFeatures, apply_idf, compute_smoothed_idf, embed_words
from onoma.categorization.sales import Sales
from onoma.categorization.thesaurus import KeywordHits, Thesaurus
from onoma.text.bag_of_words import BagOfWords, build_count_matrix, sum_rows_by_group
from onoma.text.embeddings import normalize_rows

_WORD_BATCH_SIZE = 20_000


@dataclass(frozen=True)
class ThesaurusParameters:
    """The tuned values of the thesaurus features.

    Attributes:
        keyword_weight: The log-odds of a one-word keyword.
        similarity_weight: The log-odds per unit of cosine similarity to a category.
        vote_weight: The log-odds of a unanimous vote.
        settled_vote_weight: The log-odds of a unanimous vote for an ambiguous keyword that `settle_by` resolved.
        idf_exponent: Dampens the IDF with which the words of a name are averaged.
        mean_smoothing: Added to the word count, which shrinks the mean embedding of a small table toward 0.
    """

    keyword_weight: float = 2.6
    similarity_weight: float = 5.0
    vote_weight: float = 1.5
    settled_vote_weight: float = 8.0
    idf_exponent: float = 0.3
    mean_smoothing: int = 50


_PARAMETERS = ThesaurusParameters()


@dataclass(frozen=True)
class ThesaurusFeatures:
    """The thesaurus's evidence for one table of sales."""

    product_log_odds: np.ndarray  # [product + 1, category]
    family_log_odds: np.ndarray  # [family + 1, category]
    hits: KeywordHits
    votes: Votes
    voted_category: np.ndarray  # [row]: the category from ThesaurusBT, or -1
    vote_log_odds: np.ndarray  # [product of `votes`]

    @classmethod
    def from_sales(
        cls, sales: Sales, words: WordFeatures, thesaurus: Thesaurus, category_count: int, vectors_source: str
    ) -> "ThesaurusFeatures":
        bags = sales.bags
        hits = thesaurus.find_keywords(bags)
        votes = count_votes(sales, thesaurus, family_hits=hits.families)
        similarity = np.zeros((len(words.keys), category_count), np.float32)
        if thesaurus.entries:
            similarity[:, : len(thesaurus.categories)] = _compute_category_similarity(words, thesaurus, vectors_source)
        idf = compute_smoothed_idf(bags.product_matrix)[:-1]
        term_weights = idf**_PARAMETERS.idf_exponent * np.linalg.norm(words.embeddings, axis=1)
        keyword_matrix = build_keyword_matrix(thesaurus, category_count)

        def compute_log_odds(matrix: csr_array, keyword_hits: csr_array) -> np.ndarray:
            similarity_scores = apply_idf(matrix, term_weights) @ similarity
            keyword_scores = (keyword_hits @ keyword_matrix).sqrt().toarray()
            return _PARAMETERS.similarity_weight * similarity_scores + _PARAMETERS.keyword_weight * keyword_scores

        has_settle_column = sales.table.has_columns(thesaurus.settle_by)
        is_settled = [entry.is_ambiguous and has_settle_column for entry in thesaurus.entries]
        entry_weights = np.where([*is_settled, False], _PARAMETERS.settled_vote_weight, _PARAMETERS.vote_weight)
        return cls(
            product_log_odds=compute_log_odds(bags.product_matrix, hits.products),
            family_log_odds=compute_log_odds(bags.family_matrix, hits.families),
            hits=hits,
            votes=votes,
            voted_category=votes.get_row_categories(thesaurus),
            vote_log_odds=entry_weights[votes.entry] * votes.agreement,
        )

    def add_votes(self, log_odds: np.ndarray, rows: np.ndarray, weight: float) -> None:
        """Add the votes on the products of `rows`, times `weight`, to `log_odds` [row, category] in place."""
        voted = np.flatnonzero(self.voted_category[rows] >= 0)
        voted_rows = rows[voted]
        log_odds[voted, self.voted_category[voted_rows]] += weight * self.vote_log_odds[self.votes.product[voted_rows]]


def build_keyword_matrix(thesaurus: Thesaurus, category_count: int) -> csr_array:
    """Return the weights [keyword, category]. A multi-word keyword counts double; an ambiguous one is split evenly."""
    senses = thesaurus.senses.tocoo()
    length_weights = np.diff(thesaurus.bags.counts.indptr).clip(max=2)
    weights = length_weights[senses.row] / np.diff(thesaurus.senses.indptr)[senses.row]
    shape = len(thesaurus.entries), category_count
    return build_count_matrix(senses.row, thesaurus.entry_category[senses.col], shape, weights)


def _compute_category_similarity(words: WordFeatures, thesaurus: Thesaurus, vectors_source: str) -> np.ndarray:
    """Return [word, category]: the mean of the cosines to the category's centroid and to its nearest keyword.

    The name of a category counts as one of its keywords.
    """
    keyword_texts = [*(entry.keyword for entry in thesaurus.entries), *thesaurus.categories]
    keywords = BagOfWords.from_texts(pa.array(keyword_texts, pa.string()))
    category_count = len(thesaurus.categories)
    keyword_category = np.append(thesaurus.entry_category, np.arange(category_count))
    mean = words.embeddings.sum(axis=0) / (len(words.embeddings) + _PARAMETERS.mean_smoothing)
    keyword_embeddings = normalize_rows(keywords.counts @ (embed_words(keywords.words, vectors_source) - mean))
    centroids = normalize_rows(sum_rows_by_group(keyword_category, category_count, keyword_embeddings))
    order = keyword_category.argsort(kind="stable")
    category_starts = keyword_category[order].searchsorted(np.arange(category_count))
    similarity = np.empty((len(words.keys), category_count), np.float32)
    for start in range(0, len(similarity), _WORD_BATCH_SIZE):
        embeddings = normalize_rows(words.embeddings[start : start + _WORD_BATCH_SIZE] - mean)
        nearest_cosine = np.maximum.reduceat(embeddings @ keyword_embeddings[order].T, category_starts, axis=1)
        similarity[start : start + _WORD_BATCH_SIZE] = (embeddings @ centroids.T + nearest_cosine) / 2
    return similarity
