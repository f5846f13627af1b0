"""The words of the index: their statistics, their vectors and the spelling index."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from onoma.io.database import Database, binary_to_matrix, column_to_numpy
from onoma.kb import tables
from onoma.kb.index import MIN_CORRECTED_LENGTH, WORD_FRACTIONS, WORD_STATS, Words
from onoma.kb.quantization import BYTE_VALUES, MAX_BYTE
from onoma.text.edit_distance import Spellings
from onoma.text.embeddings import DIMENSIONS
from onoma.text.function_words import get_roles
from onoma.text.fuzzy import FuzzyIndex
from onoma.text.hashing import KeyTable, factorize_keys
from onoma.text.phrases import hash_phrases
from onoma.text.pretrained import load_default_vectors
from onoma.text.tokenizer import Tokens, tokenize

MAX_VECTOR_WORDS = 70_000  # The most frequent words have vectors.
_MAX_SPELLING_WORDS = 60_000  # The most frequent words of names are targets of spelling correction.
_NEUTRAL_INFORMALITY = 128  # The byte for a word with equal corpus and general frequencies.
_MIN_STORED_FREQUENCY = 30  # The lower bound for surprisal, which also applies to words without statistics.


def sort_by_frequency(word_table: pa.Table) -> pa.Table:
    """Sort rows of the words table by the larger of their two frequencies, descending."""
    return word_table.take(np.argsort(-_get_max_stored_frequency(word_table).astype(np.int64), kind="stable"))


def decode_word_frequencies(word_table: pa.Table) -> np.ndarray:
    """Return the larger of each row's two frequencies, as a fraction of running text."""
    return tables.decode_frequency(_get_max_stored_frequency(word_table))


def load_words(tables_directory: Path) -> Words:
    """Load the words with their statistics and vectors. The spelling index is empty until `add_spelling_index`."""
    word_table, keys = _read_distinct_words(tables_directory)
    stats = np.zeros(len(word_table), WORD_STATS)
    for column in ("frequency", "general_frequency"):
        stats[column] = column_to_numpy(word_table, column)
    informality = _NEUTRAL_INFORMALITY + stats["general_frequency"].astype(int) - stats["frequency"]
    stats["informality"] = np.clip(informality, 1, MAX_BYTE)
    stats["role"] = get_roles(keys)
    for column in WORD_FRACTIONS:
        stats[column] = np.nan_to_num(column_to_numpy(word_table, column, np.float32) + 1)  # Null becomes 0.
    return Words(
        KeyTable.from_keys(keys),
        stats,
        _load_word_vectors(word_table, tables_directory),
        FuzzyIndex.build(Spellings.from_words([]), edits=1),
        np.zeros(0, np.int32),
    )


def add_spelling_index(words: Words, tables_directory: Path, occurs_in_name: np.ndarray, database: Database) -> Words:
    """Return `words` with the data for spelling correction.

    The most frequent words where `occurs_in_name` holds become correction targets. The keys in the database table
    `unknown_name_words` are appended to the vocabulary, so that those words are not corrected.
    """
    word_table, _ = _read_distinct_words(tables_directory)
    candidate_rows = np.flatnonzero(occurs_in_name[: len(word_table)])[: 2 * _MAX_SPELLING_WORDS]
    spellings = dict(zip(candidate_rows.tolist(), word_table["word"].take(candidate_rows).to_pylist(), strict=True))
    target_rows = [row for row, word in spellings.items() if _is_correction_target(word)][:_MAX_SPELLING_WORDS]
    unknown_words = database.query_table("SELECT DISTINCT key FROM unknown_name_words ORDER BY key")
    return words._replace(
        table=KeyTable.from_keys(np.concatenate([words.table.keys, column_to_numpy(unknown_words, "key")])),
        spelling_index=FuzzyIndex.build(Spellings.from_words([spellings[row] for row in target_rows]), edits=1),
        spelling_row=np.array(target_rows, np.int32),
    )


def get_word_stats(words: Words, rows: np.ndarray, field: str) -> np.ndarray:
    """Return the WORD_STATS `field` for each of `rows`, or 0 for the rows without statistics."""
    has_stats = (rows >= 0) & (rows < len(words.stats))
    return words.stats[field][rows * has_stats] * has_stats


def compute_surprisal(words: Words, tokens: Tokens) -> np.ndarray:
    """Return the negative log probability of each text under a unigram model, in nats: float32 [text]."""
    stored_frequency = get_word_stats(words, words.table.find_rows(tokens.key), "frequency")
    surprisal_by_byte = -np.log(tables.decode_frequency(np.maximum(np.arange(BYTE_VALUES), _MIN_STORED_FREQUENCY)))
    text_count = len(tokens.token_offsets) - 1
    return np.bincount(tokens.get_text_indices(), surprisal_by_byte[stored_frequency], text_count).astype(np.float32)


def _get_max_stored_frequency(word_table: pa.Table) -> np.ndarray:
    return np.maximum(column_to_numpy(word_table, "frequency"), column_to_numpy(word_table, "general_frequency"))


def _read_distinct_words(tables_directory: Path) -> tuple[pa.Table, np.ndarray]:
    """Return the most frequent row for each distinct key of the words table, in descending frequency, and the keys."""
    word_table = sort_by_frequency(tables.read_kb_table(tables_directory, "words"))
    keys = _hash_words(word_table["word"].to_pylist())
    _, first_rows = factorize_keys(keys)
    return word_table.take(first_rows), keys[first_rows]


def _hash_words(words: list[str]) -> np.ndarray:
    """Return the keys of case-folded `words`, which include phrases if the vectors were trained."""
    # The tokenizer produces the possessive token only after another word.
    is_possessive = np.array([word == "'s" for word in words], bool)
    tokens = tokenize(["it's" if word == "'s" else word for word in words])
    return hash_phrases(tokens.key, tokens.token_offsets[:-1] + is_possessive, tokens.token_offsets[1:])


def _load_word_vectors(word_table: pa.Table, tables_directory: Path) -> np.ndarray:
    """Return the stored vectors or, if there are none, the projected default vectors: int8 [word, DIMENSIONS]."""
    vector_rows = np.flatnonzero(word_table["vector"].is_valid().to_numpy())
    if len(vector_rows):
        vectors = np.zeros((vector_rows[-1] + 1, DIMENSIONS), np.int8)
        vectors[vector_rows] = binary_to_matrix(word_table["vector"], DIMENSIONS).view(np.int8)
        return vectors
    embeddings = load_default_vectors().embed(word_table["word"][:MAX_VECTOR_WORDS].to_pylist())
    frequencies = decode_word_frequencies(word_table)[:MAX_VECTOR_WORDS]
    return tables.read_projection(tables_directory).compute_word_vectors(embeddings, frequencies)


def _is_correction_target(word: str) -> bool:
    """Return whether `word` is alphabetic and within one deletion of the length at which words are corrected."""
    return len(word) >= MIN_CORRECTED_LENGTH - 1 and word.isalpha()
