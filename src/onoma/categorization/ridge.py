"""Ridge regression over texts. A word is represented by its identity, its character n-grams and its embedding.

All three are linear in the word, so a model reduces to one row of scores per word. That makes it fast on millions of
names, lets it score out-of-vocabulary words, and shows which words contribute to a prediction.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from onoma.jit import kernel
from onoma.text.bag_of_words import normalize_sparse_rows
from onoma.text.edit_distance import Spellings
from onoma.text.hashing import EMPTY_KEY, KeyTable, factorize_keys, finalize_hash, hash_character
from onoma.text.pretrained import load_vectors
from onoma.text.tfidf import compute_idf, count_document_frequency
from onoma.text.validation import check_shape

_MIN_NGRAM_LENGTH, _MAX_NGRAM_LENGTH = 3, 5
_NON_ALPHABETIC_WEIGHT = 0.2  # Scales the embeddings of codes and sizes, which carry little meaning.
_DEFAULT_ITERATION_COUNT = 25  # Of conjugate gradients.
_WHITENING_SAMPLE_SIZE = 3000  # The approximate number of rows from which the embedding covariance is estimated.
_NGRAM_SAMPLE_SIZE = 300  # The number of rows from which the n-gram norm is estimated.
_MAX_CONDITION_NUMBER = 1000  # Smaller eigenvalues are clipped before whitening.
_MIN_BLOCK_NORM = 0.05  # Limits the scaling of a nearly empty feature block.
_MIN_SAMPLE_WEIGHT = 1e-9  # Avoids a division by zero for a sample without words.
_MIN_DENOMINATOR = 1e-20  # Avoids a division by zero once a class has converged.

# Field paths and the array keys under which models store them. The keys are part of the file format.
LINEAR_MODEL_STORED_KEYS = {
    "word_keys": "word_keys",
    "word_idf": "rarity",
    "word_weights": "word_weights",
    "ngram_keys": "run_keys",
    "ngram_idf": "run_rarity",
    "ngram_weights": "run_weights",
    "embedding_weights": "vector_weights",
    "extra_weights": "extra_weights",
}


class BlockWeights(NamedTuple):
    """The relative weights of the three feature blocks."""

    words: float
    ngrams: float
    embeddings: float


@dataclass(frozen=True)
class WordFeatures:
    """The features of the distinct words of a table."""

    keys: np.ndarray  # uint64 [word]
    ngram_counts: csr_array  # [word, n-gram]
    ngram_keys: np.ndarray  # uint64 [n-gram]
    embeddings: np.ndarray  # [word, dimension]

    @classmethod
    def from_words(cls, words: Sequence[str], keys: np.ndarray, vectors_source: str) -> "WordFeatures":
        embeddings = embed_words(words, vectors_source)
        embeddings[[not word.isalpha() for word in words]] *= _NON_ALPHABETIC_WEIGHT
        return cls(keys, *count_character_ngrams(words), embeddings)


class LinearModel(NamedTuple):
    """A fitted model. The last row of each word and n-gram array is for an out-of-vocabulary item."""

    word_keys: np.ndarray  # uint64 [word]
    word_idf: np.ndarray  # [word + 1]
    word_weights: np.ndarray  # [word + 1, class]
    ngram_keys: np.ndarray  # uint64 [n-gram]
    ngram_idf: np.ndarray  # [n-gram + 1]
    ngram_weights: np.ndarray  # [n-gram + 1, class]
    embedding_weights: np.ndarray  # [dimension + 1, class]; the last row is added for every word
    extra_weights: np.ndarray  # [extra column, class]

    @classmethod
    def create_empty(cls, words: WordFeatures, class_count: int) -> "LinearModel":
        """Create a model whose scores are all 0."""
        keys, idf, zeros = np.zeros(0, np.uint64), np.ones(1, np.float32), np.zeros((1, class_count), np.float32)
        return cls(keys, idf, zeros, keys, idf, zeros, zeros.repeat(words.embeddings.shape[1] + 1, axis=0), zeros)

    def validate(self, class_count: int, extra_count: int, vectors_source: str) -> None:
        """Raise ValueError unless the arrays fit each other, the two counts and the word vectors."""
        word_count, ngram_count = self.word_keys.size, self.ngram_keys.size
        dimension = embed_words([], vectors_source).shape[1]
        check_shape("word_keys", self.word_keys, np.uint64, (word_count,))
        check_shape("word_idf", self.word_idf, np.floating, (word_count + 1,))
        check_shape("word_weights", self.word_weights, np.floating, (word_count + 1, class_count))
        check_shape("ngram_keys", self.ngram_keys, np.uint64, (ngram_count,))
        check_shape("ngram_idf", self.ngram_idf, np.floating, (ngram_count + 1,))
        check_shape("ngram_weights", self.ngram_weights, np.floating, (ngram_count + 1, class_count))
        check_shape("embedding_weights", self.embedding_weights, np.floating, (dimension + 1, class_count))
        check_shape("extra_weights", self.extra_weights, np.floating, (extra_count, class_count))

    def compute_tfidf(self, matrix: csr_array, words: WordFeatures) -> csr_array:
        """Weight `matrix` [text, word] by the IDF of the training data, and normalize its rows."""
        return apply_idf(matrix, self.word_idf[KeyTable.from_keys(self.word_keys).find_rows(words.keys)])

    def score_words(self, words: WordFeatures) -> np.ndarray:
        """Return the scores [word, class]."""
        word_rows = KeyTable.from_keys(self.word_keys).find_rows(words.keys)
        ngram_rows = KeyTable.from_keys(self.ngram_keys).find_rows(words.ngram_keys)
        ngrams = apply_idf(words.ngram_counts, self.ngram_idf[ngram_rows])
        column_count = len(self.ngram_weights)
        columns = ngram_rows[ngrams.indices] % column_count  # Maps -1 to the last row of the weights.
        model_ngrams = csr_array((ngrams.data, columns, ngrams.indptr), (len(word_rows), column_count))
        return (
            self.word_weights[word_rows]
            + model_ngrams @ self.ngram_weights
            + words.embeddings @ self.embedding_weights[:-1]
            + self.embedding_weights[-1]
        )


class DesignMatrix:
    """The design matrix in factored form. Its column blocks are words, n-grams, embeddings and extra columns.

    Args:
        rows: The TF-IDF matrix [example, word].
        words: The features of the columns of `rows`.
        idf: The IDF [word + 1] with which `rows` was weighted.
        extra: Dense columns [example, extra column], such as a constant.
        block_weights: The relative weights of the first three blocks.
        whitening: From 0, which only centres and rotates the embeddings, to 1, which whitens them fully.
    """

    def __init__(
        self,
        rows: csr_array,
        words: WordFeatures,
        idf: np.ndarray,
        extra: np.ndarray,
        block_weights: BlockWeights,
        whitening: float,
    ) -> None:
        used_words = np.unique(rows.indices)
        self._rows = rows[:, used_words]
        self._extra = extra.astype(np.float32)
        self._word_keys = words.keys[used_words]
        self._word_idf = idf[np.append(used_words, -1)]

        ngram_counts = words.ngram_counts[used_words]
        shared_ngrams = np.flatnonzero(count_document_frequency(ngram_counts) > 1)
        ngram_idf = compute_smoothed_idf(ngram_counts)
        self._ngram_keys = words.ngram_keys[shared_ngrams]
        self._ngram_idf = ngram_idf[np.append(shared_ngrams, -1)]
        self._ngrams = apply_idf(ngram_counts, ngram_idf)[:, shared_ngrams]

        sample = self._rows[:: rows.shape[0] // _WHITENING_SAMPLE_SIZE + 1]
        self._mean = sample.sum(axis=0) @ words.embeddings[used_words] / max(sample.sum(), _MIN_SAMPLE_WEIGHT)
        centred_embeddings = words.embeddings[used_words] - self._mean
        sample_embeddings = sample @ centred_embeddings
        eigenvalues, eigenvectors = np.linalg.eigh(sample_embeddings.T @ sample_embeddings)
        min_eigenvalue = max(eigenvalues[-1], 1) / _MAX_CONDITION_NUMBER
        self._basis = eigenvectors * eigenvalues.clip(min_eigenvalue) ** (-whitening / 2)
        self._basis *= np.sqrt(len(eigenvalues) / np.sum(self._basis**2))
        self._embeddings = (centred_embeddings @ self._basis).astype(np.float32)

        ngram_sample = sample[:_NGRAM_SAMPLE_SIZE]
        ngram_norm = _compute_rms_norm((ngram_sample @ self._ngrams).data, ngram_sample.shape[0])
        embedding_norm = _compute_rms_norm(sample_embeddings @ self._basis, sample.shape[0])
        self._word_scale = np.float32(block_weights.words)
        self._ngram_scale = np.float32(block_weights.ngrams / ngram_norm)
        self._embedding_scale = np.float32(block_weights.embeddings / embedding_norm)
        self._block_ends = np.cumsum([len(used_words), len(shared_ngrams), self._embeddings.shape[1]])

    def multiply(self, weights: np.ndarray) -> np.ndarray:
        """Return the product of the matrix and `weights` [column, class]."""
        word_weights, ngram_weights, embedding_weights, extra_weights = self._split_weights(weights)
        word_scores = word_weights + self._ngrams @ ngram_weights + self._embeddings @ embedding_weights
        return self._rows @ word_scores + self._extra @ extra_weights

    def multiply_transposed(self, values: np.ndarray) -> np.ndarray:
        """Return the product of the transposed matrix and `values` [example, class]."""
        word_values = self._rows.T @ values
        blocks = [
            self._word_scale * word_values,
            self._ngrams.T @ (self._ngram_scale * word_values),
            self._embeddings.T @ (self._embedding_scale * word_values),
            self._extra.T @ values,
        ]
        return np.vstack(blocks)

    def solve_ridge(
        self,
        targets: np.ndarray,
        sample_weights: np.ndarray,
        l2_penalty: float,
        iteration_count: int = _DEFAULT_ITERATION_COUNT,
    ) -> np.ndarray:
        """Solve the weighted ridge regression for all columns of `targets` at once, by conjugate gradients."""
        sample_weights = sample_weights.astype(np.float32)
        residual = self.multiply_transposed(sample_weights * targets.astype(np.float32))
        weights, direction = np.zeros_like(residual), residual.copy()
        squared_norm = np.einsum("ij,ij->j", residual, residual)
        for _ in range(iteration_count):
            product = self.multiply_transposed(sample_weights * self.multiply(direction))
            product = product + np.float32(l2_penalty) * direction
            step_size = squared_norm / np.einsum("ij,ij->j", direction, product).clip(_MIN_DENOMINATOR)
            weights += step_size * direction
            residual -= step_size * product
            previous_squared_norm, squared_norm = squared_norm, np.einsum("ij,ij->j", residual, residual)
            direction = residual + squared_norm / previous_squared_norm.clip(_MIN_DENOMINATOR) * direction
        return weights

    def build_model(self, weights: np.ndarray) -> LinearModel:
        """Convert the result of `solve_ridge` to a model, folding the scales and the whitening into its weights."""
        word_weights, ngram_weights, embedding_weights, extra_weights = self._split_weights(weights)
        embedding_weights = self._basis @ embedding_weights
        padding = ((0, 1), (0, 0))
        return LinearModel(
            word_keys=self._word_keys,
            word_idf=self._word_idf,
            word_weights=np.pad(word_weights, padding),
            ngram_keys=self._ngram_keys,
            ngram_idf=self._ngram_idf,
            ngram_weights=np.pad(ngram_weights, padding),
            embedding_weights=np.vstack([embedding_weights, -self._mean @ embedding_weights]).astype(np.float32),
            extra_weights=extra_weights,
        )

    def _split_weights(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Split `weights` into the four blocks, and apply each block's scale."""
        words, ngrams, embeddings, extra = np.split(weights, self._block_ends)
        return self._word_scale * words, self._ngram_scale * ngrams, self._embedding_scale * embeddings, extra


def embed_words(words: Sequence[str], vectors_source: str) -> np.ndarray:
    """Return the embeddings [word, dimension]. A placeholder word gives an empty input the right dimension."""
    return load_vectors(vectors_source).embed([*words, "the"])[:-1]


def count_character_ngrams(words: Sequence[str]) -> tuple[csr_array, np.ndarray]:
    """Return the counts [word, n-gram] of the space-padded words' 3- to 5-grams, and the keys of the n-grams."""
    spellings = Spellings.from_words([f" {word} " for word in words])
    ngram_lengths = range(_MIN_NGRAM_LENGTH, _MAX_NGRAM_LENGTH + 1)
    ngrams_per_word = sum((spellings.get_all_lengths() - length + 1).clip(0) for length in ngram_lengths)
    offsets = np.append(0, np.cumsum(ngrams_per_word))
    keys = np.empty(offsets[-1], np.uint64)
    _hash_ngrams(spellings, keys)
    ngram, first_rows = factorize_keys(keys)
    counts = csr_array((np.ones(len(ngram), np.float32), ngram, offsets), (len(words), len(first_rows)))
    counts.sum_duplicates()
    return counts, keys[first_rows]


def compute_smoothed_idf(matrix: csr_array) -> np.ndarray:
    """Return the float32 IDF of each column of `matrix`, followed by that of an out-of-vocabulary term."""
    document_frequency = np.append(count_document_frequency(matrix), 0)
    idf = compute_idf(document_frequency, matrix.shape[0], count_offset=1, frequency_offset=1, idf_offset=1)
    return idf.astype(np.float32)


def apply_idf(matrix: csr_array, idf: np.ndarray) -> csr_array:
    """Return `matrix` with its columns weighted by `idf` and its rows L2-normalized."""
    values = matrix.data * idf[matrix.indices]
    return normalize_sparse_rows(csr_array((values, matrix.indices.copy(), matrix.indptr), matrix.shape))


def _compute_rms_norm(values: np.ndarray, row_count: int) -> float:
    """Return the root mean square of the row norms of a matrix with the entries `values`."""
    return max(float(np.sqrt(np.sum(values**2) / row_count)), _MIN_BLOCK_NORM)


@kernel
def _hash_ngrams(words: Spellings, keys: np.ndarray) -> None:
    count = 0
    for word in range(len(words.offsets) - 1):
        for start in range(words.offsets[word], words.offsets[word + 1]):
            key = EMPTY_KEY
            for position in range(start, min(start + _MAX_NGRAM_LENGTH, words.offsets[word + 1])):
                key = hash_character(key, words.letters[position])
                if position - start + 1 >= _MIN_NGRAM_LENGTH:
                    keys[count] = finalize_hash(key)
                    count += 1
