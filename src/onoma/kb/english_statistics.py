"""English word and phrase statistics from the bundled knowledge base, for tasks that use no knowledge base."""

from functools import cache
from typing import NamedTuple

import numpy as np

from onoma.kb.knowledge_base import KnowledgeBase
from onoma.text.hashing import KeyTable, factorize_keys
from onoma.text.language_statistics import build_english_ngrams, load_language_arrays
from onoma.text.ngrams import NGramModel
from onoma.text.phrases import hash_texts
from onoma.text.tokenizer import tokenize

_CASE_PSEUDO_COUNT = 0.25  # Added to both the capitalised and the lower-case occurrences of a phrase.


class EnglishStatistics(NamedTuple):
    """The vocabulary of the bundled knowledge base, in descending frequency.

    Each array has an extra last row, which row -1 selects for unknown words and phrases.
    """

    table: KeyTable
    stats: np.ndarray  # WORD_STATS [word + 1]
    vectors: np.ndarray  # int8 [frequent word + 1, DIMENSIONS]
    vector_norms: np.ndarray  # float32 [frequent word + 1]: at least 1
    ngrams: NGramModel
    phrases: KeyTable
    phrase_capitalised: np.ndarray  # float32 [phrase + 1]: the fraction of capitalised occurrences; -1 if unknown

    def get_vector_rows(self, rows: np.ndarray) -> np.ndarray:
        """Convert `rows` of `table` to rows of `vectors`, with -1 for the words that have no vector."""
        return np.where(rows < len(self.vectors), rows, -1)


@cache
def load_english_statistics() -> EnglishStatistics:
    """Map the statistics from the cache directory, building them on first use."""
    return load_language_arrays(EnglishStatistics, "english", _build_english_statistics, KnowledgeBase().version)


def _build_english_statistics() -> EnglishStatistics:
    from onoma.kb.indexing.words import load_words

    words = load_words(KnowledgeBase().tables_directory)
    stats = np.append(words.stats, np.zeros(1, words.stats.dtype))
    vectors = np.pad(words.vectors, ((0, 1), (0, 0)))
    norms = np.maximum(np.linalg.norm(vectors.astype(np.float32), axis=1), 1)
    return EnglishStatistics(words.table, stats, vectors, norms, build_english_ngrams(), *_build_phrase_statistics())


def _build_phrase_statistics() -> tuple[KeyTable, np.ndarray]:
    """Return the `phrases` and `phrase_capitalised` fields, summed over all corpora."""
    from onoma.kb import tables

    rows = tables.read_kb_table(KnowledgeBase().tables_directory, "phrases")
    keys = hash_texts(tokenize(rows["phrase"].to_pylist()))
    phrase_indices, first_rows = factorize_keys(keys)
    occurrences = np.bincount(phrase_indices, rows["occurrences"].fill_null(0))
    lower_case = np.bincount(phrase_indices, rows["lower_case"].fill_null(0))
    capitalised = (occurrences - lower_case + _CASE_PSEUDO_COUNT) / (occurrences + 2 * _CASE_PSEUDO_COUNT)
    return KeyTable.from_keys(keys[first_rows]), np.append(capitalised, -1).astype(np.float32)
