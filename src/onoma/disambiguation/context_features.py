"""Computes the features of a name's context in a document: word stems, adjacent words and embeddings."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from onoma.disambiguation.corpus import CONTEXT_WINDOW_SIZE, Corpus
from onoma.text.bag_of_words import build_count_matrix, normalize_sparse_rows
from onoma.text.edit_distance import Spellings
from onoma.text.embeddings import normalize_rows
from onoma.text.hashing import factorize_keys
from onoma.text.pretrained import load_vectors
from onoma.text.stems import hash_stems
from onoma.text.tfidf import compute_idf


@dataclass(frozen=True)
class ContextParameters:
    """Tuned values of the context features. A decay is the distance, in tokens, at which a word's weight is halved.

    Attributes:
        stem_weight: The relative weight of shared stems in the similarity.
        adjacent_weight: The relative weight of shared adjacent words.
        local_embedding_weight: The relative weight of the embedding of nearby words.
        global_embedding_weight: The relative weight of the embedding of the whole context.
        stem_decay: The decay of stems.
        local_embedding_decay: The decay of the local embedding.
        global_embedding_decay: The decay of the global embedding.
        function_word_zipf: The Zipf frequency from which a word has no weight.
        zipf_bounds: The bounds of the Zipf frequency from which a word's IDF in the language is estimated.
        zero_idf_zipf: The Zipf frequency at which that estimate would be 0.
        idf_per_zipf: Its increase per Zipf unit below `zero_idf_zipf`.
        max_embedded_words: The number of words, by descending document frequency, that are embedded.
        common_word_zipf: The Zipf frequency above which a word contributes to the mean vector.
        mean_vector_pseudocount: Shrinks the mean vector towards 0 if there are few common words.
        embedding_weight_exponent: The exponent of a word's weight in its contribution to an embedding.
        prefix_stem_length: In languages other than English, words are truncated to this length.
    """

    stem_weight: float = 2
    adjacent_weight: float = 0.3
    local_embedding_weight: float = 0.3
    global_embedding_weight: float = 0.75
    stem_decay: float = 20
    local_embedding_decay: float = 3
    global_embedding_decay: float = 50
    function_word_zipf: float = 6.1
    zipf_bounds: tuple[float, float] = (2.5, 7.5)
    zero_idf_zipf: float = 7.6
    idf_per_zipf: float = 1.6
    max_embedded_words: int = 100_000
    common_word_zipf: float = 4
    mean_vector_pseudocount: int = 20
    embedding_weight_exponent: float = 0.2
    prefix_stem_length: int = 6

    @property
    def block_scales(self) -> np.ndarray:
        """The factors of the four unit-length feature blocks, with which a dot product is their weighted mean."""
        weights = np.array(
            [self.stem_weight, self.adjacent_weight, self.local_embedding_weight, self.global_embedding_weight]
        )
        return np.sqrt(weights / weights.sum()).astype(np.float32)


PARAMETERS = ContextParameters()


class ContextFeatures(NamedTuple):
    """One row per document. The similarity of two rows is the sum of their sparse and dense dot products."""

    lexical: csr_array
    embeddings: np.ndarray
    length: np.ndarray  # the mean number of context tokens per mention

    def compute_similarities(self) -> np.ndarray:
        return (self.lexical @ self.lexical.T).toarray() + self.embeddings @ self.embeddings.T


@dataclass(frozen=True)
class ContextEncoder:
    """The word weights and vectors of a corpus, from which the features of any mention are computed."""

    corpus: Corpus
    idf: np.ndarray  # float32 [word], in the corpus
    stem_weight: np.ndarray  # float32 [stem]: the geometric mean of the IDFs in the corpus and in the language
    word_stem: np.ndarray  # [word]
    vector_row: np.ndarray  # [word]
    vectors: np.ndarray  # The last row is zero, for words without a vector.

    @classmethod
    def from_corpus(cls, corpus: Corpus, vectors_source: str) -> "ContextEncoder":
        idf = compute_idf(
            corpus.document_frequency, corpus.document_count, count_offset=1, frequency_offset=1, idf_offset=1
        )
        zipf = corpus.zipf_frequency
        language_idf = PARAMETERS.idf_per_zipf * (PARAMETERS.zero_idf_zipf - zipf.clip(*PARAMETERS.zipf_bounds))
        word_weight = (np.sqrt(idf * language_idf) * (zipf < PARAMETERS.function_word_zipf)).astype(np.float32)
        vector_row, vectors = _embed_words(corpus, word_weight, vectors_source)
        words = corpus.words if corpus.is_english else [word[: PARAMETERS.prefix_stem_length] for word in corpus.words]
        word_stem = factorize_keys(hash_stems(Spellings.from_words(words))[0])[0]
        stem_weight = np.zeros(len(word_weight) + 1, np.float32)
        np.maximum.at(stem_weight, word_stem, word_weight)
        return cls(corpus, idf.astype(np.float32), stem_weight, word_stem, vector_row, vectors)

    def compute_features(self, mentions: np.ndarray, mention_row: np.ndarray) -> ContextFeatures:
        """Compute one row per document. `mention_row` is the output row of each of `mentions`, ascending from 0."""
        mention_index, token, distance = self.corpus.find_context_tokens(mentions, CONTEXT_WINDOW_SIZE)
        row, word = mention_row[mention_index], self.corpus.token_word[token]
        row_count, stem_count = int(mention_row[-1]) + 1, len(self.stem_weight)

        def count_with_decay(column: np.ndarray, column_count: int, decay: float) -> csr_array:
            counts = build_count_matrix(row, column, (row_count, column_count), 1 / (1 + np.abs(distance) / decay))
            counts.data = np.where(counts.data > 1, 1 + np.log(counts.data), counts.data)
            return counts

        stems = count_with_decay(self.word_stem[word], stem_count, PARAMETERS.stem_decay)
        stems.data *= self.stem_weight[stems.indices]
        is_adjacent = np.abs(distance) == 1
        adjacent_column = 2 * word[is_adjacent] + (distance[is_adjacent] > 0)  # One column per word and side.
        adjacent_words = build_count_matrix(row[is_adjacent], adjacent_column, (row_count, 2 * stem_count))
        adjacent_words.data = self.idf[adjacent_words.indices // 2]
        local_embedding, global_embedding = (
            normalize_rows(count_with_decay(self.vector_row[word], len(self.vectors), decay) @ self.vectors)
            for decay in (PARAMETERS.local_embedding_decay, PARAMETERS.global_embedding_decay)
        )
        stem_scale, adjacent_scale, local_scale, global_scale = PARAMETERS.block_scales
        lexical = hstack(
            [normalize_sparse_rows(stems) * stem_scale, normalize_sparse_rows(adjacent_words) * adjacent_scale], "csr"
        )
        lexical.eliminate_zeros()
        embeddings = np.hstack([local_embedding * local_scale, global_embedding * global_scale])
        return ContextFeatures(lexical, embeddings, np.bincount(row, minlength=row_count) / np.bincount(mention_row))


def _embed_words(corpus: Corpus, word_weight: np.ndarray, vectors_source: str) -> tuple[np.ndarray, np.ndarray]:
    """Return each word's row, and the centred and weighted vectors followed by a zero row."""
    embedded_count = min(np.count_nonzero(word_weight), PARAMETERS.max_embedded_words)
    embedded_words = (-corpus.document_frequency * (word_weight > 0)).argsort(kind="stable")[:embedded_count]
    vector_row = np.full(len(word_weight), len(embedded_words))
    vector_row[embedded_words] = np.arange(len(embedded_words))
    # The last word is a placeholder, whose weight of 0 produces the zero row.
    vectors = load_vectors(vectors_source).embed([*(corpus.words[word] for word in embedded_words), "the"])
    norms = np.linalg.norm(vectors, axis=1)
    vectors = normalize_rows(vectors)
    # The mean vector of common words carries no information about the topic.
    is_common = np.append(corpus.zipf_frequency[embedded_words] > PARAMETERS.common_word_zipf, False) & (norms > 0)
    vectors -= vectors[is_common].sum(axis=0) / (is_common.sum() + PARAMETERS.mean_vector_pseudocount)
    vectors *= (norms * np.append(word_weight[embedded_words], 0) ** PARAMETERS.embedding_weight_exponent)[:, None]
    return vector_row, vectors
