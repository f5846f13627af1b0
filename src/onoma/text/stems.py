"""A plural stemmer for the regular English and Latin endings."""

import numpy as np

from onoma.jit import kernel, kernel_helper
from onoma.text.edit_distance import Spellings, get_letters
from onoma.text.hashing import EMPTY_KEY, finalize_hash, hash_character, hash_characters

_A, _E, _H, _I, _O, _S, _U, _X, _Y, _Z = map(ord, "aehiosuxyz")
_MIN_STEM_LENGTH = 3


def hash_stems(words: Spellings) -> tuple[np.ndarray, np.ndarray]:
    """Return the key of each word's stem, and whether the word looks plural. An unchanged word keeps its key.

    "Marie" and "Mary" share a stem too, so two words are only forms of each other if one looks plural.
    """
    stems, is_plural = np.empty(len(words.offsets) - 1, np.uint64), np.empty(len(words.offsets) - 1, np.bool_)
    _hash_all_stems(words, stems, is_plural)
    return stems, is_plural


@kernel_helper
def _find_stem(word: np.ndarray) -> tuple[int, int, bool]:
    """Return the length of the prefix to keep, a letter to append or 0, and whether the word looks plural."""
    length = len(word)
    if length <= _MIN_STEM_LENGTH:
        return length, 0, False
    last, previous = word[-1], word[-2]
    if last == _S and previous == _I and word[-3] == _S:  # psychosis, psychoses
        return length - 2, 0, False
    if last == _E and previous == _A:  # vertebrae
        return length - 1, 0, True
    is_plural = last == _S and previous != _S and previous != _U and previous != _I
    length -= is_plural
    if length > _MIN_STEM_LENGTH and word[length - 1] == _E:
        previous = word[length - 2]
        if previous == _I:  # cities, movies
            return length - 2, _Y, is_plural
        if previous == _S or previous == _X or previous == _Z or previous == _H or previous == _O:  # boxes, diseases
            length -= 1
    return length, 0, is_plural


@kernel
def _hash_all_stems(words: Spellings, stems: np.ndarray, is_plural: np.ndarray) -> None:
    for row in range(len(stems)):
        word = get_letters(words, row)
        length, appended_letter, is_plural[row] = _find_stem(word)
        key = hash_characters(EMPTY_KEY, word[:length])
        stems[row] = finalize_hash(hash_character(key, appended_letter) if appended_letter else key)
