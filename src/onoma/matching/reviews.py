"""Represents records by the words of their reviews, and converts review similarities to log-odds."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from onoma.matching.encoding import EncodedRecords
from onoma.text.bag_of_words import BagOfWords, normalize_sparse_rows, sum_rows_by_group
from onoma.text.spans import expand_ranges, rank_within_groups
from onoma.text.sparse_rows import SparseRows, compute_row_dots
from onoma.text.tfidf import compute_idf, count_document_frequency

_SHARED_WORD_COUNT = 5  # The number of words in the `shared_words` column.
_PAIR_BATCH_SIZE = 2000
_MIN_SPREAD = 1e-9  # Prevents division by zero.


@dataclass(frozen=True)
class ReviewParameters:
    """Tuned values of review profiles and review log-odds.

    Attributes:
        field_text_repeats: If the tables share no field, a record's field text counts as this many reviews.
        length_quantile_count: The number of quantiles that approximate the distribution of review lengths.
        min_idf_exponent: The exponent of the IDF in a word's weight, for many records.
        idf_record_count: The record count at which half of the additional exponent, at most 1, applies. Burstiness
            cannot be estimated from few records, so the IDF replaces it.
        burstiness_offset: Added to the burstiness, so that no word has a weight of 0.
        burstiness_exponent: The exponent of the burstiness in a word's weight.
        unshared_word_scale: Scales the weight of a word that one table lacks, which may be specific to its source.
        competitor_count: The number of candidates after a record's best one that define its baseline similarity.
        min_cosine_range: The lower bound of the distance from the baseline to a cosine of 1.
        cosine_scale_offset: Added to half the spread, which stabilizes the scale of cosines.
        log_odds_slope: The increase of the log-odds per unit of standardized similarity.
        max_log_odds: The bound of the magnitude of the log-odds.
    """

    field_text_repeats: int = 3
    length_quantile_count: int = 16
    min_idf_exponent: float = 0.1
    idf_record_count: int = 10
    burstiness_offset: float = 0.01
    burstiness_exponent: float = 0.55
    unshared_word_scale: float = 0.3
    competitor_count: int = 5
    min_cosine_range: float = 0.4
    cosine_scale_offset: float = 0.075
    log_odds_slope: float = 2.8
    max_log_odds: float = 50


PARAMETERS = ReviewParameters()


@dataclass(frozen=True)
class Reviews:
    """The word counts of all reviews."""

    bag_of_words: BagOfWords  # one row per review
    review_record: np.ndarray  # [review]
    record_count: int

    @classmethod
    def from_records(cls, records: EncodedRecords, *, stems: bool = True) -> "Reviews | None":
        """Count the words or `stems` of the reviews. Return None if a table contributes no text."""
        has_reviews = any(len(table.reviews) for table in records.tables)
        use_field_text = stems and has_reviews and not records.shared_field_count
        text_chunks, record_chunks = [], []
        for table, row_record in zip(records.tables, records.row_records, strict=True):
            text_chunks.append(table.reviews)
            record_chunks.append(row_record[table.review_row])
            if use_field_text and table.columns:
                texts = pc.binary_join_element_wise(*(column.fill_null("") for column in table.columns.values()), " ")
                text_chunks += [texts] * PARAMETERS.field_text_repeats
                record_chunks += [row_record] * PARAMETERS.field_text_repeats
        review_record = np.concatenate(record_chunks)
        is_left = review_record < records.left_count
        if not is_left.any() or (is_left.all() and not records.is_single_table):
            return None
        return cls(BagOfWords.from_texts(pa.chunked_array(text_chunks), stems=stems), review_record, len(records))

    def sum_by_record(self, counts: csr_array) -> csr_array:
        """Sum the rows of `counts` [review, word] to [record, word]."""
        return sum_rows_by_group(self.review_record, self.record_count, counts)


@dataclass(frozen=True)
class ReviewProfiles:
    """A weighted word vector per record.

    A word's weight grows with its burstiness: the log-ratio of the number of records in which it would occur by chance
    to the number in which it does.
    """

    weights: csr_array  # [record, word], L2-normalized before the words that one table lacks are dropped
    word_weights: np.ndarray  # [word]
    words: Sequence[str]

    @classmethod
    def from_reviews(cls, reviews: Reviews, records: EncodedRecords) -> "ReviewProfiles":
        counts = reviews.sum_by_record(reviews.bag_of_words.counts.sign())
        left_count = records.left_count
        table_counts = [counts] if records.is_single_table else [counts[:left_count], counts[left_count:]]
        table_frequencies = list(map(count_document_frequency, table_counts))
        min_frequency = 2 if records.is_single_table else 1
        shared_words = np.flatnonzero(np.minimum.reduce(table_frequencies) >= min_frequency)
        frequency = np.sum(table_frequencies, axis=0)
        expected_frequency = sum(map(_compute_expected_frequency, table_counts))
        burstiness = np.maximum(np.log(expected_frequency / frequency), 0) + PARAMETERS.burstiness_offset
        additional_exponent = PARAMETERS.idf_record_count / (len(records) + PARAMETERS.idf_record_count)
        idf = compute_idf(frequency, len(records), count_offset=1)
        idf_factor = idf ** (PARAMETERS.min_idf_exponent + additional_exponent)
        word_weights = idf_factor * burstiness**PARAMETERS.burstiness_exponent
        word_weights[np.setdiff1d(np.arange(len(word_weights)), shared_words)] *= PARAMETERS.unshared_word_scale
        counts.data = (np.log1p(counts.data) * word_weights[counts.indices]).astype(np.float32)
        weights = normalize_sparse_rows(counts)[:, shared_words]
        weights.sort_indices()
        return cls(weights, word_weights[shared_words], [reviews.bag_of_words.words[word] for word in shared_words])

    def compute_similarities(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return the cosine similarity of each pair; NaN if either record has no reviews."""
        rows, is_empty = SparseRows.from_matrix(self.weights), np.diff(self.weights.indptr) == 0
        return np.where(is_empty[left] | is_empty[right], np.nan, compute_row_dots(rows, rows, left, right))

    def list_shared_words(self, left: np.ndarray, right: np.ndarray) -> list[str]:
        """Return the most distinctive shared words of each pair, separated by commas."""
        word_lists = []
        for batch_start in range(0, len(left), _PAIR_BATCH_SIZE):
            batch = slice(batch_start, batch_start + _PAIR_BATCH_SIZE)
            products = self.weights[left[batch]] * self.weights[right[batch]]
            pair = expand_ranges(products.indptr[:-1], products.indptr[1:])[0]
            ranked_words = products.indices[np.lexsort((-products.data * self.word_weights[products.indices], pair))]
            for start, end in pairwise(products.indptr):
                word_lists.append(", ".join(self.words[word] for word in ranked_words[start:end][:_SHARED_WORD_COUNT]))
        return word_lists


def _compute_expected_frequency(counts: csr_array) -> np.ndarray:
    """Return each word's expected document frequency if its occurrences fell on records in proportion to length."""
    lengths = counts.sum(axis=1)
    lengths = lengths[lengths > 0]
    if not len(lengths):
        return np.zeros(counts.shape[1])
    quantile_count = PARAMETERS.length_quantile_count
    length_fractions = np.quantile(lengths, (np.arange(quantile_count) + 0.5) / quantile_count)
    length_fractions /= length_fractions.mean() * len(lengths)
    totals, total_index = np.unique(counts.sum(axis=0), return_inverse=True)
    return -np.expm1(-np.outer(totals, length_fractions)).mean(axis=1)[total_index] * len(lengths)


def compute_review_log_odds(
    left: np.ndarray, right: np.ndarray, similarity: np.ndarray, record_count: int, *, is_cosine: bool = True
) -> np.ndarray:
    """Return the log-odds of each pair, from how far `similarity` exceeds that of its records' competing candidates.

    The unit is the mean spread of those candidates. If `is_cosine` is set, the fixed range of a cosine stabilizes it.
    """
    is_valid = np.isfinite(similarity) & (left != right)
    record, values = np.concatenate([left[is_valid], right[is_valid]]), np.tile(similarity[is_valid], 2)
    order = np.lexsort((-values, record))
    record, values = record[order], values[order]
    rank = rank_within_groups(record)
    is_competitor = (rank >= 1) & (rank <= PARAMETERS.competitor_count)
    competitor_counts = np.bincount(record[is_competitor], minlength=record_count)
    competitor_sums = np.bincount(record[is_competitor], values[is_competitor], record_count)
    default_baseline = 0 if is_cosine else values.min(initial=0)
    record_baseline = np.where(competitor_counts, competitor_sums / np.maximum(competitor_counts, 1), default_baseline)
    gaps = values[:-1] - values[1:]
    spread = gaps[is_competitor[:-1] & is_competitor[1:]].sum() / max(np.count_nonzero(competitor_counts > 1), 1)
    baseline = (record_baseline[left] + record_baseline[right]) / 2
    if is_cosine:
        scale = np.maximum(1 - baseline, PARAMETERS.min_cosine_range) * (PARAMETERS.cosine_scale_offset + spread / 2)
    else:
        scale = max(spread, _MIN_SPREAD)
    log_odds = PARAMETERS.log_odds_slope * ((similarity - baseline) / scale - 1)
    return log_odds.clip(-PARAMETERS.max_log_odds, PARAMETERS.max_log_odds)
