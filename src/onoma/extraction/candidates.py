"""Candidate generation: the spans that match a name as listed, spell-corrected, or inflected and reordered.

Both searches follow hashes through the phrase index, so their cost does not grow with the dictionary.
"""

from typing import Any, NamedTuple

import numpy as np

from onoma.extraction.dictionary import (
    BAG_SEED,
    MAX_BAG_SIZE,
    MAX_FORMS_PER_KEY,
    WILDCARD_KEY,
    Dictionary,
    FormIndex,
    Forms,
)
from onoma.extraction.preprocessing import MAX_NAME_TOKENS, TextBatch, Vocabulary
from onoma.extraction.spelling_candidates import COMMON_WORD_FREQUENCY, Corrections
from onoma.jit import append_row, collect_rows, kernel, kernel_helper
from onoma.text.edit_distance import Spellings, get_letters
from onoma.text.hashing import EMPTY_KEY, extend_phrase_hash, finalize_hash, find_row, hash_characters
from onoma.text.phrases import get_filter_bits
from onoma.text.tokenizer import BOUNDARY, COMMA, NUMBER, POSSESSIVE, SPACE

# Bit flags for the ways in which a mention differs from its name.
TYPO = 1 << 0
JOINED_WORDS = 1 << 1
SPLIT_WORD = 1 << 2
PLURAL = 1 << 3
NUMERAL = 1 << 4
WORD_ORDER = 1 << 5
STOP_WORDS = 1 << 6
ABBREVIATION = 1 << 7
WORD_COUNT = 1 << 8  # 2ED only
WORD_SUBSTITUTION = 1 << 9  # Rescored 2ED only

EXTRA_CAPACITY = 64  # Rows added to the initial size of a kernel's output, so that short texts need no second pass.
_MAX_CORRECTIONS = 2  # Corrected words per name.
_MAX_WORD_PARTS = 5  # Tokens of a word that is spelled out, as in U.S.A.
_STACK_CAPACITY = 4096
_NO_KEY = np.uint64(0)

# A state of the depth-first search: an interpretation of some tokens that is a prefix of a name.
_STATE_DTYPE = np.dtype(
    [
        ("key", np.uint64),
        ("end", np.int32),
        ("changes", np.int32),
        ("edit_count", np.int32),
        ("correction_count", np.int32),
        ("typo_token", np.int32),
        ("correction", np.int32),
    ]
)


class Candidates(NamedTuple):
    """Token ranges, each with a dictionary form that it may match."""

    start: np.ndarray
    end: np.ndarray
    form: np.ndarray
    changes: np.ndarray  # bit flags
    edit_count: np.ndarray
    typo_token: np.ndarray  # the most frequent corrected token, or -1
    correction: np.ndarray  # that token's row in the Corrections, or -1

    def take(self, rows: np.ndarray) -> "Candidates":
        return Candidates(*(column[rows] for column in self))

    def concatenate(self, other: "Candidates") -> "Candidates":
        return Candidates(*map(np.concatenate, zip(self, other, strict=True)))


class _TokenArrays(NamedTuple):
    """The arrays of a TextBatch that the kernels read."""

    key: np.ndarray
    word: np.ndarray
    gap: np.ndarray
    shape: np.ndarray
    is_unspaced: np.ndarray
    frequency: np.ndarray  # [word]


def find_candidates(batch: TextBatch, dictionary: Dictionary, corrections: Corrections) -> Candidates:
    """Return the results of the word-sequence search, followed by those of the bag-of-stems search."""
    tokens = _TokenArrays(
        batch.tokens.key, batch.word, batch.gap, batch.tokens.shape, batch.is_unspaced, batch.frequency
    )
    index, words = dictionary.form_index, dictionary.words
    capacity = 2 * len(batch.word) + EXTRA_CAPACITY
    stack = np.zeros(_STACK_CAPACITY, _STATE_DTYPE)
    is_known_stem = words.stems.find_rows(batch.vocabulary.stem) >= 0

    def search_sequences(output: Candidates) -> int:
        return _search_sequences(tokens, batch.spellings, corrections, index, stack, output)

    def search_bags(output: Candidates) -> int:
        return _search_bags(tokens, batch.vocabulary, is_known_stem, words.vocabulary, dictionary.forms, index, output)

    sequence_candidates = collect_rows(Candidates, capacity, search_sequences)
    return sequence_candidates.concatenate(collect_rows(Candidates, capacity, search_bags))


@kernel_helper
def _find_form_range(index: FormIndex, key: Any) -> tuple[int, int]:
    """Return the range of `index.form` that holds the forms with `key`."""
    byte, _, phrase_bit = get_filter_bits(index.phrases.prefix_filter, key)
    row = find_row(index.phrases.table, key) if index.phrases.prefix_filter[byte] & phrase_bit else -1
    if row < 0:
        return 0, 0
    return index.offsets[row], min(index.offsets[row + 1], index.offsets[row] + MAX_FORMS_PER_KEY)


@kernel_helper
def _push_state(stack: np.ndarray, size: int, index: FormIndex, key: Any, end: Any, changes: Any, typos: Any) -> int:
    """Push a state if the prefix filter accepts `key` as a name or a prefix, and return the new stack size.

    `typos` is the tuple (edit_count, correction_count, typo_token, correction).
    """
    byte, prefix_bit, phrase_bit = get_filter_bits(index.phrases.prefix_filter, key)
    if size == len(stack) or not index.phrases.prefix_filter[byte] & (prefix_bit | phrase_bit):
        return size
    state = stack[size]
    state.key, state.end, state.changes = key, end, changes
    state.edit_count, state.correction_count, state.typo_token, state.correction = typos
    return size + 1


@kernel_helper
def _extend_key(key: Any, word_key: Any) -> Any:
    return word_key if key == _NO_KEY else extend_phrase_hash(key, word_key)


@kernel_helper
def _push_split_words(
    stack: np.ndarray,
    size: int,
    index: FormIndex,
    tokens: _TokenArrays,
    spellings: Spellings,
    key: Any,
    token: Any,
    changes: Any,
    typos: Any,
) -> int:
    """Push the states that read two tokens from `token` on as one word, or more if they are single letters."""
    word_hash, max_length = EMPTY_KEY, 0
    for last in range(token, token + _MAX_WORD_PARTS):
        letters = get_letters(spellings, tokens.word[last])
        max_length = max(max_length, len(letters))
        if last > token + 1 and max_length > 1:
            break
        word_hash = hash_characters(word_hash, letters)
        if last > token:
            next_key = _extend_key(key, finalize_hash(word_hash))
            size = _push_state(stack, size, index, next_key, last + 1, changes | SPLIT_WORD, typos)
        gap = tokens.gap[last + 1]
        if gap > SPACE or gap == POSSESSIVE or tokens.shape[last] == tokens.shape[last + 1] == NUMBER:
            break
    return size


@kernel
def _search_sequences(
    tokens: _TokenArrays,
    spellings: Spellings,
    corrections: Corrections,
    index: FormIndex,
    stack: np.ndarray,
    output: Candidates,
) -> int:
    """Run a depth-first search from each token over the words and their corrections. Return the row count."""
    count = 0
    for start in range(len(tokens.key)):
        root = stack[0]
        root.key, root.end, root.changes, root.edit_count, root.correction_count = _NO_KEY, start, 0, 0, 0
        root.typo_token = root.correction = -1
        size = 1
        while size:
            size -= 1
            state = stack[size]
            key, token, changes = state.key, np.int64(state.end), np.int64(state.changes)
            edit_count, correction_count = np.int64(state.edit_count), np.int64(state.correction_count)
            typo_token, correction = np.int64(state.typo_token), np.int64(state.correction)
            if token > start:
                if token > start + 1 or corrections.is_standalone[correction] or correction < 0:
                    range_start, range_end = _find_form_range(index, key)
                    for form in index.form[range_start:range_end]:
                        row = start, token, form, changes, edit_count, typo_token, correction
                        count = append_row(output, count, row)
                byte, prefix_bit, _ = get_filter_bits(index.phrases.prefix_filter, key)
                can_extend = tokens.gap[token] < BOUNDARY and token - start < MAX_NAME_TOKENS
                if not (can_extend and index.phrases.prefix_filter[byte] & prefix_bit):
                    continue
            word = tokens.word[token]
            if correction_count < _MAX_CORRECTIONS and not tokens.is_unspaced[token]:
                is_most_frequent = typo_token < 0 or tokens.frequency[word] > tokens.frequency[tokens.word[typo_token]]
                # Two typos in one name are accepted only if neither produces a common word.
                most_frequent_word = word if is_most_frequent else tokens.word[typo_token]
                can_correct = typo_token < 0 or tokens.frequency[most_frequent_word] < COMMON_WORD_FREQUENCY
                for option in range(corrections.offsets[word], corrections.offsets[word + can_correct]):
                    next_key = _extend_key(key, corrections.key[option])
                    if corrections.second_key[option]:
                        next_key, change = extend_phrase_hash(next_key, corrections.second_key[option]), JOINED_WORDS
                        typos = edit_count, correction_count + 1, typo_token, correction
                    else:
                        change = TYPO
                        next_edit_count = edit_count + corrections.edit_count[option]
                        if is_most_frequent:
                            typos = next_edit_count, correction_count + 1, token, np.int64(option)
                        else:
                            typos = next_edit_count, correction_count + 1, typo_token, correction
                    size = _push_state(stack, size, index, next_key, token + 1, changes | change, typos)
                typos = edit_count, correction_count + 1, typo_token, correction
                size = _push_split_words(stack, size, index, tokens, spellings, key, token, changes, typos)
            elif correction_count == 0:
                typos = edit_count + 1, correction_count + _MAX_CORRECTIONS, token, correction
                size = _push_state(stack, size, index, _extend_key(key, WILDCARD_KEY), token + 1, changes | TYPO, typos)
            typos = edit_count, correction_count, typo_token, correction
            size = _push_state(stack, size, index, _extend_key(key, tokens.key[token]), token + 1, changes, typos)
    return count


@kernel_helper
def _compute_changes(
    text_words: np.ndarray, text_vocabulary: Vocabulary, name_words: np.ndarray, name_vocabulary: Vocabulary
) -> int:
    """Return the change flags from `name_words` to `text_words`, which have equal stems; 0 if they are no variant."""
    changes, previous_position, used_positions, stop_word_sum = 0, -1, 0, _NO_KEY
    for word in text_words:
        stem = text_vocabulary.stem[word]
        if not stem:
            stop_word_sum += text_vocabulary.key[word]
            continue
        position = 0
        while position < len(name_words) and (
            name_vocabulary.stem[name_words[position]] != stem or used_positions >> position & 1
        ):
            position += 1
        if position == len(name_words):
            return 0
        name_word = name_words[position]
        if name_vocabulary.key[name_word] != text_vocabulary.key[word]:
            is_plural = text_vocabulary.is_plural[word] or name_vocabulary.is_plural[name_word]
            if not is_plural and not (text_vocabulary.is_numeral[word] or name_vocabulary.is_numeral[name_word]):
                return 0
            changes |= PLURAL if is_plural else NUMERAL
        changes |= WORD_ORDER if position < previous_position else 0
        previous_position, used_positions = position, used_positions | 1 << position
    for word in name_words:
        stop_word_sum -= _NO_KEY if name_vocabulary.stem[word] else name_vocabulary.key[word]
    return changes | (STOP_WORDS if stop_word_sum else 0)


@kernel
def _search_bags(
    tokens: _TokenArrays,
    text_vocabulary: Vocabulary,
    is_known_stem: np.ndarray,
    name_vocabulary: Vocabulary,
    forms: Forms,
    index: FormIndex,
    output: Candidates,
) -> int:
    """Find the spans that have the same bag of stems as a form. Return the row count."""
    count = 0
    for start in range(len(tokens.key)):
        key, stem_count = BAG_SEED, 0
        for last in range(start, min(start + 2 * MAX_BAG_SIZE, len(tokens.key))):
            stem = text_vocabulary.stem[tokens.word[last]]
            is_boundary = last > start and tokens.gap[last] > COMMA
            is_rejected = not is_known_stem[tokens.word[last]] if stem else last == start
            if is_boundary or stem_count == MAX_BAG_SIZE or is_rejected:
                break
            if not stem:
                continue
            key, stem_count = key + stem, stem_count + 1
            range_start, range_end = _find_form_range(index, key)
            for form in index.form[range_start:range_end]:
                name_words = forms.word[forms.word_offsets[form] : forms.word_offsets[form + 1]]
                changes = _compute_changes(tokens.word[start : last + 1], text_vocabulary, name_words, name_vocabulary)
                if changes:
                    count = append_row(output, count, (start, last + 1, form, changes, 0, -1, -1))
    return count
