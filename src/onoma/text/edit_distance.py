"""Words as arrays of folded letters, and the bit-parallel edit distance between them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from onoma.jit import inlined_helper, kernel, kernel_helper
from onoma.text.characters import CHARACTER_TABLE, CharacterTable, to_code_points
from onoma.text.tokenizer import MAX_WORD_LENGTH, Tokens, write_folded_letters

_PATTERN_SLOTS = 128  # A power of two above MAX_WORD_LENGTH.
_MAX_FOLDED_LETTERS = 3  # Per character.
_ONE = np.uint64(1)


class Spellings(NamedTuple):
    letters: np.ndarray  # uint32: the folded words, concatenated
    offsets: np.ndarray  # int32 [word + 1]

    @classmethod
    def from_words(cls, words: Sequence[str]) -> "Spellings":
        return cls(to_code_points("".join(words)), np.cumsum([0, *map(len, words)], dtype=np.int32))

    @classmethod
    def from_tokens(cls, tokens: Tokens, indices: np.ndarray) -> "Spellings":
        # The unused part of the buffer is never touched, so it takes no physical memory.
        capacity = _MAX_FOLDED_LETTERS * int((tokens.end[indices] - tokens.start[indices]).sum())
        spellings = cls(np.empty(capacity, np.uint32), np.zeros(len(indices) + 1, np.int32))
        _fold_tokens(tokens, indices.astype(np.int64), CHARACTER_TABLE, spellings)
        return spellings._replace(letters=spellings.letters[: spellings.offsets[-1]])

    def get_all_lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def get_lengths(self, indices: np.ndarray) -> np.ndarray:
        return self.offsets[indices + 1] - self.offsets[indices]

    def get_words(self, indices: np.ndarray) -> list[str]:
        ranges = zip(self.offsets[indices].tolist(), self.offsets[indices + 1].tolist(), strict=True)
        return [str(self.letters[start:end].data, "utf-32-le", "surrogatepass") for start, end in ranges]


def allocate_pattern() -> np.ndarray:
    """Allocate a pattern: a hash table from each letter of one word (row 0) to the mask of its positions (row 1)."""
    return np.zeros((2, _PATTERN_SLOTS), np.uint64)


@inlined_helper
def get_letters(words: Spellings, word: int) -> np.ndarray:
    return words.letters[words.offsets[word] : words.offsets[word + 1]]


@kernel_helper
def _find_pattern_slot(pattern: np.ndarray, letter: Any) -> int:
    slot = np.int64(letter) & (_PATTERN_SLOTS - 1)
    while pattern[1, slot] and pattern[0, slot] != letter:
        slot = (slot + 1) & (_PATTERN_SLOTS - 1)
    return slot  # type: ignore[return-value]


@kernel_helper
def set_pattern(pattern: np.ndarray, word: np.ndarray) -> None:
    """Load a word of 1 to MAX_WORD_LENGTH letters into `pattern`, for `compute_edit_distance`."""
    pattern[1, :] = 0
    for position in range(min(len(word), MAX_WORD_LENGTH)):
        slot = _find_pattern_slot(pattern, word[position])
        pattern[0, slot] = word[position]
        pattern[1, slot] |= _ONE << np.uint64(position)


@kernel_helper
def compute_edit_distance(pattern: np.ndarray, length: int, other: np.ndarray, as_substring: bool) -> int:
    """Return the optimal string alignment distance from the pattern of `length` letters to `other` (Hyyrö 2003).

    With `as_substring`, return the distance to the closest substring of `other`. The bit vectors hold the positive and
    negative vertical and horizontal differences of one column of the dynamic-programming matrix.
    """
    vertical_plus, vertical_minus, diagonal_zero = ~np.uint64(0), np.uint64(0), np.uint64(0)
    previous_matches, last_bit = np.uint64(0), _ONE << np.uint64(length - 1)
    distance, min_distance = length, length
    for letter in other:
        matches = pattern[1, _find_pattern_slot(pattern, letter)]
        transposed = ((~diagonal_zero & matches) << _ONE) & previous_matches
        diagonal_zero = ((matches & vertical_plus) + vertical_plus) ^ vertical_plus
        diagonal_zero |= matches | vertical_minus | transposed
        horizontal_plus = vertical_minus | ~(diagonal_zero | vertical_plus)
        horizontal_minus = diagonal_zero & vertical_plus
        distance += int((horizontal_plus & last_bit) != 0) - int((horizontal_minus & last_bit) != 0)
        horizontal_plus = (horizontal_plus << _ONE) | np.uint64(not as_substring)
        vertical_plus = (horizontal_minus << _ONE) | ~(diagonal_zero | horizontal_plus)
        vertical_minus = horizontal_plus & diagonal_zero
        previous_matches, min_distance = matches, min(min_distance, distance)
    return min_distance if as_substring else distance


@kernel
def _fold_tokens(tokens: Tokens, indices: np.ndarray, characters: CharacterTable, spellings: Spellings) -> None:
    for word, token in enumerate(indices):
        buffer = spellings.letters[spellings.offsets[word] :]
        length = write_folded_letters(tokens.codes, tokens.start[token], tokens.end[token], characters, buffer)
        spellings.offsets[word + 1] = spellings.offsets[word] + length
