"""Spelling corrections for the words of a text: a similar dictionary word, or a split into two dictionary words."""

from typing import NamedTuple

import numpy as np

from onoma.extraction.dictionary import WordIndex
from onoma.extraction.preprocessing import TextBatch
from onoma.jit import append_row, collect_rows, kernel, kernel_helper
from onoma.kb.english_statistics import load_english_statistics
from onoma.text.edit_distance import Spellings, get_letters
from onoma.text.fuzzy import MAX_TYPO_EDITS
from onoma.text.hashing import EMPTY_KEY, KeyTable, finalize_hash, find_row, hash_character, hash_word
from onoma.text.language_statistics import ZIPF_STEPS, get_frequencies_by_language
from onoma.text.spans import compute_group_offsets

# Edit kinds, from the most to the least plausible. Trained models use these values as a feature.
APOSTROPHE, DOUBLING, TRANSPOSITION, VOWEL, ENDING, LETTER, BEGINNING, DIGIT = range(1, 9)

COMMON_WORD_FREQUENCY = 3.5 * ZIPF_STEPS  # A word at least this frequent is rarely a typo.
_MAX_FREQUENCY_DROP = 2.5 * ZIPF_STEPS  # A common word is not corrected to one that is this much rarer.
_MIN_STANDALONE_LENGTH = 5  # A shorter word is corrected only within a name of several words.
_MIN_VARIANT_SIMILARITY = 0.45  # The cosine above which two words may be spelling variants.
_MAX_SPLIT_LENGTH = 32  # Longer words are not split.
_APOSTROPHE_CODE, _ZERO_CODE, _NINE_CODE = map(ord, "'09")
_VOWEL_CODES = np.array([*map(ord, "aeiouy")], np.uint32)


class Corrections(NamedTuple):
    """One row per correction of each word, and a final sentinel row that index -1 selects."""

    offsets: np.ndarray  # int64 [word + 1]
    key: np.ndarray  # uint64
    second_key: np.ndarray  # uint64; 0 unless the word is split
    edit_count: np.ndarray  # int32
    is_standalone: np.ndarray  # Whether it may match a one-word name, where no other word supports it.
    edit_kind: np.ndarray  # uint8
    frequency: np.ndarray  # uint8: of the dictionary word
    similarity: np.ndarray  # float32: the cosine of the two words' vectors; NaN if one has none


class _Splits(NamedTuple):
    """Text words that are the concatenation of the dictionary words `left` and `right`."""

    word: np.ndarray
    left: np.ndarray
    right: np.ndarray


def find_corrections(batch: TextBatch, words: WordIndex, *, exhaustive: bool) -> Corrections:
    """Find the corrections of each word. `exhaustive` keeps improbable ones, for spans known to be mentions."""
    max_edits = 1 + (exhaustive | (batch.frequency < COMMON_WORD_FREQUENCY))
    neighbours = words.fuzzy_index.search(batch.spellings, MAX_TYPO_EDITS, max_edits)
    keys = words.table.keys
    text_frequency = batch.frequency[neighbours.query]
    corrected_frequency = get_frequencies_by_language(keys[neighbours.word], batch.language[neighbours.query])
    is_rare = text_frequency < COMMON_WORD_FREQUENCY
    is_plural = batch.vocabulary.stem[neighbours.query] == words.vocabulary.stem[neighbours.word]
    is_plural &= batch.vocabulary.is_plural[neighbours.query] | words.vocabulary.is_plural[neighbours.word]
    kept = np.flatnonzero(exhaustive | is_rare | (text_frequency < corrected_frequency + _MAX_FREQUENCY_DROP))
    kept = kept[~is_plural[kept]]  # The bag-of-stems search finds plurals.
    text_word, dictionary_word = neighbours.query[kept], neighbours.word[kept]

    edit_kind = np.empty(len(kept), np.uint8)
    _classify_edits(batch.spellings, words.fuzzy_index.words, text_word, dictionary_word, edit_kind)
    corrected_english_row = load_english_statistics().table.find_rows(keys[dictionary_word])
    similarity = _compute_similarities(batch.english_row[text_word], corrected_english_row)
    max_length = np.maximum(
        batch.spellings.get_all_lengths()[text_word], words.fuzzy_index.words.get_lengths(dictionary_word)
    )
    is_inflection = (edit_kind == ENDING) & (batch.language[text_word] != 0)
    is_plausible = is_rare[kept] | (similarity > _MIN_VARIANT_SIMILARITY) | is_inflection
    is_standalone = exhaustive | ((max_length >= _MIN_STANDALONE_LENGTH) & is_plausible)

    word_count = len(batch.frequency)
    splits = collect_rows(_Splits, word_count, lambda output: _find_splits(batch.spellings, words.table, output))
    source_word = np.concatenate([text_word, splits.word])
    order = np.append(source_word.argsort(kind="stable"), len(source_word))

    def build_column(typo_values: np.ndarray, split_values: np.ndarray | float, sentinel: float = 0) -> np.ndarray:
        dtype = typo_values.dtype
        split_column = np.broadcast_to(split_values, len(splits.word)).astype(dtype)
        return np.concatenate([typo_values, split_column, np.full(1, sentinel, dtype)])[order]

    return Corrections(
        offsets=compute_group_offsets(source_word, word_count),
        key=build_column(keys[dictionary_word], keys[splits.left]),
        second_key=build_column(np.zeros(len(kept), np.uint64), keys[splits.right]),
        edit_count=build_column(neighbours.edits[kept], 0),
        is_standalone=build_column(is_standalone, True),
        edit_kind=build_column(edit_kind, 0),
        frequency=build_column(corrected_frequency[kept], 0),
        similarity=build_column(similarity, np.nan, np.nan),
    )


def _compute_similarities(left_rows: np.ndarray, right_rows: np.ndarray) -> np.ndarray:
    """Return the cosine of each pair of rows in the English statistics, or NaN if a word has no vector."""
    english = load_english_statistics()
    similarity = np.full(len(left_rows), np.nan, np.float32)
    pairs = np.flatnonzero((english.get_vector_rows(left_rows) >= 0) & (english.get_vector_rows(right_rows) >= 0))
    left_rows, right_rows = left_rows[pairs], right_rows[pairs]
    dot_products = np.einsum("ij,ij->i", english.vectors[left_rows], english.vectors[right_rows], dtype=np.int32)
    similarity[pairs] = dot_products / (english.vector_norms[left_rows] * english.vector_norms[right_rows])
    return similarity


@kernel_helper
def _is_vowel(letter: int) -> bool:
    is_vowel = False
    for vowel in _VOWEL_CODES:
        is_vowel |= letter == vowel
    return is_vowel


@kernel_helper
def _is_digit(letter: int) -> bool:
    return _ZERO_CODE <= letter <= _NINE_CODE


@kernel_helper
def _classify_edit(text_word: np.ndarray, name_word: np.ndarray) -> int:
    """Return the edit kind, judged by what remains of two words without their common prefix and suffix."""
    prefix_length, suffix_length, min_length = 0, 0, min(len(text_word), len(name_word))
    while prefix_length < min_length and text_word[prefix_length] == name_word[prefix_length]:
        prefix_length += 1
    while suffix_length < min_length - prefix_length and text_word[-1 - suffix_length] == name_word[-1 - suffix_length]:
        suffix_length += 1
    inserted = text_word[prefix_length : len(text_word) - suffix_length]
    deleted = name_word[prefix_length : len(name_word) - suffix_length]
    vowel_count = inserted_digit_count = deleted_digit_count = 0
    for letter in inserted:
        vowel_count += _is_vowel(letter)
        inserted_digit_count += _is_digit(letter)
    for letter in deleted:
        vowel_count += _is_vowel(letter)
        deleted_digit_count += _is_digit(letter)
    # A digit that replaces a letter is a typo. Any other change of digits produces a different number.
    if deleted_digit_count or (inserted_digit_count and (suffix_length == 0 or not len(deleted))):
        return DIGIT
    if len(inserted) + len(deleted) == 1:
        letter = inserted[0] if len(inserted) else deleted[0]
        if letter == _APOSTROPHE_CODE:
            return APOSTROPHE
        if prefix_length and letter == text_word[prefix_length - 1]:
            return DOUBLING
    if len(inserted) == len(deleted) == 2 and inserted[0] == deleted[1] and inserted[1] == deleted[0]:
        return TRANSPOSITION
    if prefix_length == 0:
        return BEGINNING
    if suffix_length == 0 and prefix_length >= min_length - 2:
        return ENDING
    return VOWEL if vowel_count == len(inserted) + len(deleted) else LETTER


@kernel
def _classify_edits(
    text_spellings: Spellings,
    name_spellings: Spellings,
    text_word: np.ndarray,
    name_word: np.ndarray,
    edit_kind: np.ndarray,
) -> None:
    for pair in range(len(text_word)):
        text_letters = get_letters(text_spellings, text_word[pair])
        edit_kind[pair] = _classify_edit(text_letters, get_letters(name_spellings, name_word[pair]))


@kernel
def _find_splits(spellings: Spellings, table: KeyTable, output: _Splits) -> int:
    count = 0
    for word in range(len(spellings.offsets) - 1):
        letters, prefix_hash = get_letters(spellings, word), EMPTY_KEY
        for position in range(1, len(letters) if len(letters) <= _MAX_SPLIT_LENGTH else 0):
            prefix_hash = hash_character(prefix_hash, letters[position - 1])
            left = find_row(table, finalize_hash(prefix_hash))
            if left < 0 or (_is_digit(letters[position - 1]) and _is_digit(letters[position])):
                continue
            right = find_row(table, hash_word(letters[position:]))
            if right >= 0:
                count = append_row(output, count, (word, left, right))
    return count
