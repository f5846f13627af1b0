"""Document-term count matrices."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from onoma.text.edit_distance import Spellings
from onoma.text.hashing import combine_keys, factorize_keys
from onoma.text.stems import hash_stems
from onoma.text.tokenizer import TOUCHING, Tokens, is_unspaced, tokenize

if TYPE_CHECKING:
    import pyarrow as pa

_BATCH_BYTES = 2_000_000
_MIN_NORM = 1e-12


class BagOfWords(NamedTuple):
    counts: csr_array  # float32 [text, word]
    words: list[str]  # Folded. For a stem, its first spelling.
    keys: np.ndarray  # uint64 [word]

    @classmethod
    def from_texts(cls, texts: "pa.Array | pa.ChunkedArray", *, stems: bool = False) -> "BagOfWords":
        """Count words. With `stems`, a plural counts as its singular.

        In a script without spaces, both single characters and character bigrams are counted.
        """
        batches, batch_keys, spellings = [], [], []
        batch_size = max(_BATCH_BYTES * len(texts) // (texts.nbytes + 1), 1)
        for start in range(0, max(len(texts), 1), batch_size):
            tokens = tokenize(texts.slice(start, batch_size).fill_null("").to_pylist())
            word_ids, keys, words = factorize_words(tokens, stems=stems)
            text_ids = tokens.get_text_indices()
            if len(characters := np.flatnonzero(_starts_bigram(tokens))):
                character_ids, first_occurrences = factorize_keys(tokens.key[characters])
                text_ids = np.append(text_ids, text_ids[characters])
                word_ids = np.append(word_ids, character_ids + len(keys))
                keys = np.append(keys, tokens.key[characters[first_occurrences]])
                words += tokens.get_words(characters[first_occurrences])
            batches.append(build_count_matrix(text_ids, word_ids, (len(tokens.token_offsets) - 1, len(keys))))
            batch_keys.append(keys)
            spellings += words
        all_keys = np.concatenate(batch_keys)
        global_ids, first_occurrences = factorize_keys(all_keys)
        batch_columns = np.split(global_ids, np.cumsum(list(map(len, batch_keys))))
        blocks = [
            csr_array((batch.data, columns[batch.indices], batch.indptr), (batch.shape[0], len(first_occurrences)))
            for batch, columns in zip(batches, batch_columns, strict=False)
        ]
        counts = vstack(blocks, "csr")
        counts.sum_duplicates()
        return cls(counts, [spellings[index] for index in first_occurrences], all_keys[first_occurrences])


def build_count_matrix(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int], weights: Any = 1) -> csr_array:
    """Return the float32 matrix that sums `weights` at each (row, column)."""
    return csr_array((np.broadcast_to(np.asarray(weights, np.float32), len(rows)), (rows, columns)), shape)


def sum_rows_by_group(groups: np.ndarray, group_count: int, matrix: Any) -> Any:
    """Sum the rows of a dense or sparse matrix by their entry in `groups`."""
    return build_count_matrix(groups, np.arange(len(groups)), (group_count, len(groups))) @ matrix


def normalize_sparse_rows(matrix: csr_array) -> csr_array:
    """Scale each row to unit L2 norm, in place. Zero rows stay zero."""
    matrix.data /= np.sqrt((matrix * matrix).sum(axis=1)).clip(_MIN_NORM).repeat(np.diff(matrix.indptr))
    return matrix


def factorize_words(tokens: Tokens, *, stems: bool = False) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return each token's word id, and the key and spelling of each word.

    In a script without spaces, a character's word is the bigram that it starts.
    """
    is_bigram = _starts_bigram(tokens)
    keys = np.where(is_bigram, combine_keys(tokens.key, np.roll(tokens.key, -1)), tokens.key)
    word_ids, first_tokens = factorize_keys(keys)
    spellings, bigrams = tokens.get_words(first_tokens), np.flatnonzero(is_bigram[first_tokens])
    for word, second_character in zip(bigrams.tolist(), tokens.get_words(first_tokens[bigrams] + 1), strict=True):
        spellings[word] += second_character
    return word_ids, hash_stems(Spellings.from_words(spellings))[0] if stems else keys[first_tokens], spellings


def _starts_bigram(tokens: Tokens) -> np.ndarray:
    unspaced = is_unspaced(tokens)
    return np.append(unspaced[:-1] & unspaced[1:] & (tokens.gap[1:-1] == TOUCHING), False)[: len(unspaced)]
