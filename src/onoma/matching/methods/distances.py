"""The paper's review documents (sections 4.2, 5.1 and 5.2) and the distances between them (4.3 and 5.3)."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from onoma import defaults
from onoma.errors import InputError, import_extra
from onoma.jit import kernel
from onoma.matching.encoding import EncodedRecords
from onoma.matching.reviews import Reviews
from onoma.text.bag_of_words import factorize_words
from onoma.text.embeddings import normalize_rows
from onoma.text.language_statistics import ENGLISH, ZIPF_STEPS, load_lexicon
from onoma.text.pretrained import load_vectors
from onoma.text.spans import expand_ranges
from onoma.text.sparse_rows import SparseRows, compute_row_dots
from onoma.text.tfidf import compute_idf, count_document_frequency
from onoma.text.tokenizer import tokenize

# TF-IDF, logarithmic TF-IDF, normalized term frequency, and presence.
WEIGHTING_SCHEMES = ("nt", "lt", "nd", "binary")
TRAIN_VECTORS = "train"  # The value of `vectors` that trains them on the reviews.

_STOP_WORD_FREQUENCY = 5.7 * ZIPF_STEPS  # Words with at least this Zipf frequency are stop words.
_DOMAIN_VECTOR_DIMENSIONS = 50
_DOMAIN_VECTOR_EPOCHS = 3
_WORD_BATCH_SIZE = 512
# Lower bounds are reduced by their maximum float32 rounding error.
_VECTOR_BOUND_TOLERANCE = 1e-4  # Relative.
_WMD_BOUND_TOLERANCE = 2e-3  # Absolute: the error of a distance near 0 that is derived from a dot product.


@dataclass(frozen=True)
class DocumentOptions:
    """The parameters of `Matcher` that define the review documents."""

    weights: str = defaults.MATCH_WEIGHTS
    top_words: int = defaults.MATCH_TOP_WORDS
    min_count: int = defaults.MATCH_MIN_COUNT
    vectors: str = defaults.VECTORS


class Distances(Protocol):
    """A distance between review documents, with a cheaper lower bound."""

    @property
    def documents(self) -> csr_array:
        """The term weights [record, word]."""

    def compute_lower_bounds(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return a matrix of lower bounds on the distances between the documents `rows` and `columns`."""

    def compute_distances(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return the exact distance of each pair of non-empty documents."""


def build_review_documents(reviews: Reviews, options: DocumentOptions) -> tuple[csr_array, list[str]]:
    """Return the term weights [record, word] and the words, without stop words and rare words."""
    counts, words = reviews.sum_by_record(reviews.bag_of_words.counts), reviews.bag_of_words.words
    is_stop_word = load_lexicon(ENGLISH).get_word_frequencies(words) >= _STOP_WORD_FREQUENCY
    vocabulary = np.flatnonzero((counts.sum(axis=0) >= options.min_count) & ~is_stop_word)
    if not len(vocabulary):
        raise InputError(f"Only stop words occur {options.min_count} times in the reviews. Lower `min_count`.")
    counts = counts[:, vocabulary]
    entry_counts = np.diff(counts.indptr)
    idf = compute_idf(count_document_frequency(counts), int(np.count_nonzero(entry_counts)))[counts.indices]
    weights = {
        "nt": lambda: counts.data * idf,
        "lt": lambda: (1 + np.log(counts.data)) * idf,
        "nd": lambda: counts.data / counts.sum(axis=1).repeat(entry_counts),
        "binary": lambda: np.ones(len(counts.data)),
    }[options.weights]()
    documents = csr_array((weights.astype(np.float32), counts.indices, counts.indptr), counts.shape)
    documents.eliminate_zeros()
    documents.sort_indices()
    return documents, [words[word] for word in vocabulary]


def keep_top_words(documents: csr_array, count: int) -> csr_array:
    """Keep the `count` highest weights of each row (section 6.2). Ties go to the word that occurs first."""
    row, entry = expand_ranges(documents.indptr[:-1], documents.indptr[1:])
    is_kept = np.zeros(len(row), bool)
    is_kept[np.lexsort((-documents.data, row))] = entry - documents.indptr[row] < count
    return csr_array((documents.data[is_kept], (row[is_kept], documents.indices[is_kept])), documents.shape)


def create_distances(method: str, records: EncodedRecords, reviews: Reviews, options: DocumentOptions) -> Distances:
    """Build the review documents and return the distance for `method`: 'wmd', 'euclidean' or 'jaccard'."""
    if method == "jaccard":
        options = DocumentOptions("binary", min_count=options.min_count)
    documents, words = build_review_documents(reviews, options)
    if method != "wmd":
        return VectorDistances(documents, is_jaccard=method == "jaccard")
    if options.vectors == TRAIN_VECTORS:
        vectors = train_domain_vectors(records, words)
    else:
        vectors = load_vectors(options.vectors).embed(words)
    embedded_words = np.flatnonzero(vectors.any(axis=1))
    documents = keep_top_words(documents[:, embedded_words], options.top_words)
    return WordMoversDistances(documents, normalize_rows(vectors[embedded_words]))


def train_domain_vectors(records: EncodedRecords, words: list[str]) -> np.ndarray:
    """Train skip-gram vectors of `words` on the reviews, for WMD-D. A single thread makes the result deterministic."""
    gensim = import_extra("gensim.models", "word2vec")
    sentences = []
    for table in records.tables:
        tokens = tokenize(table.reviews.to_pylist())
        token_word, _, spellings = factorize_words(tokens)
        is_in_vocabulary = np.isin(spellings, words)[token_word]
        kept_spellings = np.array(spellings, object)[token_word[is_in_vocabulary]]
        sentence_ends = np.append(0, is_in_vocabulary.cumsum())[tokens.token_offsets[1:-1]]
        sentences += [sentence.tolist() for sentence in np.split(kept_spellings, sentence_ends)]
    model = gensim.Word2Vec(
        sentences,
        vector_size=_DOMAIN_VECTOR_DIMENSIONS,
        sg=1,
        min_count=1,
        epochs=_DOMAIN_VECTOR_EPOCHS,
        workers=1,
        seed=0,
    )
    return model.wv[words]


@dataclass(frozen=True)
class VectorDistances:
    """The Euclidean distance between term-weight vectors, or the Jaccard distance between binary ones."""

    documents: csr_array
    is_jaccard: bool

    def compute_lower_bounds(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        dots = (self.documents[rows] @ self.documents[columns].T).toarray()
        return self._convert_dots(dots, rows[:, None], columns[None]) * (1 - _VECTOR_BOUND_TOLERANCE)

    def compute_distances(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        documents = SparseRows.from_matrix(self.documents)
        return self._convert_dots(compute_row_dots(documents, documents, left, right), left, right)

    def _convert_dots(self, dots: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Convert the dot products of the documents `left` and `right` to distances."""
        squared_norms = np.add.reduceat(np.append(self.documents.data**2, np.float32(0)), self.documents.indptr[:-1])
        norm_sums = squared_norms[left] + squared_norms[right]
        return 1 - dots / (norm_sums - dots) if self.is_jaccard else np.sqrt(np.maximum(norm_sums - 2 * dots, 0))


@dataclass(frozen=True)
class WordMoversDistances:
    """The Word Mover's Distance (WMD) over unit-length word vectors."""

    documents: csr_array
    vectors: np.ndarray  # float32 [word, dimension]

    def compute_lower_bounds(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the relaxed WMD of Kusner et al., in which each word moves entirely to its nearest word."""
        forward, backward = self._compute_relaxed_costs(rows, columns), self._compute_relaxed_costs(columns, rows)
        return np.maximum(forward, backward.T) - np.float32(_WMD_BOUND_TOLERANCE)

    def compute_distances(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Solve the transport problem (paper, equation 1) between each pair of non-empty documents exactly."""
        import ot
        from scipy.spatial.distance import cdist

        costs = np.empty(len(left))
        for pair, (source, target) in enumerate(zip(left.tolist(), right.tolist(), strict=True)):
            (supply, source_vectors), (demand, target_vectors) = self._get_words(source), self._get_words(target)
            unit_costs = cdist(source_vectors, target_vectors)
            costs[pair] = ot.emd2(supply, demand, unit_costs, check_marginals=False)
        return costs

    def _get_words(self, document: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of a document's words, which sum to 1, and their vectors, both in double precision."""
        entries = slice(*self.documents.indptr[document : document + 2])
        weights, vectors = self.documents.data[entries].astype(float), self.vectors[self.documents.indices[entries]]
        return weights / weights.sum(), vectors.astype(float)

    def _compute_relaxed_costs(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return [source, target]: the cost of moving each source word to the nearest word of the target."""
        source_documents, target_documents = self.documents[sources], self.documents[targets]
        source_words, target_words = np.unique(source_documents.indices), np.unique(target_documents.indices)
        source_weights = csr_array(source_documents / source_documents.sum(axis=1)[:, None]).tocsc()
        target_rows = SparseRows.from_matrix(target_documents[:, target_words])
        target_vectors = self.vectors[target_words]
        costs = np.zeros((len(sources), len(targets)), np.float32)
        for start in range(0, len(source_words), _WORD_BATCH_SIZE):
            words = source_words[start : start + _WORD_BATCH_SIZE]
            max_cosines = np.full((len(targets), len(words)), -1, np.float32)
            _compute_max_cosines(target_rows, target_vectors @ self.vectors[words].T, max_cosines)
            costs += source_weights[:, words] @ np.sqrt(np.maximum(2 - 2 * max_cosines.T, 0))
        return costs


@kernel
def _compute_max_cosines(documents: SparseRows, cosines: np.ndarray, max_cosines: np.ndarray) -> None:
    """Set each row of `max_cosines` to the elementwise maximum of the rows of `cosines` for a document's words."""
    for document in range(len(max_cosines)):
        maxima = max_cosines[document]
        for word in documents.column[documents.offsets[document] : documents.offsets[document + 1]]:
            word_cosines = cosines[word]
            for index in range(len(maxima)):
                maxima[index] = max(maxima[index], word_cosines[index])
