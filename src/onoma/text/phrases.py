"""The phrase index: finds every indexed phrase in a batch of tokens, and the most probable segmentation."""

from typing import Any, NamedTuple

import numpy as np

from onoma.jit import append_row, collect_rows, kernel, kernel_helper, prefetch
from onoma.text.hashing import KeyTable, extend_phrase_hash, find_row, get_bucket, prefetch_slot
from onoma.text.tokenizer import LINE, Tokens

MAX_PHRASE_TOKENS = 24  # Bounds the work for each token, so scanning takes linear time.
_FILTER_BITS_PER_PHRASE = 24
_MIN_FILTER_BYTES = 1 << 13
_PREFETCH_DISTANCE = 12  # In tokens.


class PhraseIndex(NamedTuple):
    table: KeyTable
    # Pangloss's first-token filter (section 4), for prefixes of any length. A key's byte has one bit set
    # if it may be a prefix of a phrase, and one if it may be a phrase. A false positive costs one lookup.
    prefix_filter: np.ndarray  # uint8

    @classmethod
    def from_keys(cls, keys: np.ndarray, prefix_filter: np.ndarray) -> "PhraseIndex":
        return cls(KeyTable.from_keys(keys), prefix_filter)


class PhraseMatches(NamedTuple):
    """Phrases in a batch, ordered by first token and then by length."""

    start: np.ndarray  # int32
    end: np.ndarray  # int32
    phrase: np.ndarray  # int32: the row in the index


def allocate_prefix_filter(phrase_count: int) -> np.ndarray:
    return np.zeros(max(_MIN_FILTER_BYTES, phrase_count * _FILTER_BITS_PER_PHRASE // 8), np.uint8)


_NO_FILTER = np.zeros(0, np.uint8)


def hash_phrases(
    word_keys: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    prefix_filter: np.ndarray = _NO_FILTER,
    max_tokens: int = MAX_PHRASE_TOKENS,
) -> np.ndarray:
    """Return the key of each range [start, end) of `word_keys`, or 0 if the range is empty or too long.

    The phrases and their prefixes are added to `prefix_filter`, if one is given.
    """
    keys = np.zeros(len(start), np.uint64)
    _hash_phrases(word_keys, start.astype(np.int64), end.astype(np.int64), prefix_filter, max_tokens, keys)
    return keys


def hash_texts(tokens: Tokens, prefix_filter: np.ndarray = _NO_FILTER) -> np.ndarray:
    """Return the key of each whole text, taken as one phrase."""
    return hash_phrases(tokens.key, tokens.token_offsets[:-1], tokens.token_offsets[1:], prefix_filter)


def mark_phrases(keys: np.ndarray, prefix_filter: np.ndarray) -> None:
    """Add keys that were computed elsewhere to `prefix_filter`, as complete phrases."""
    hash_phrases(keys, np.arange(len(keys)), np.arange(len(keys)) + 1, prefix_filter)


def scan_phrases(
    index: PhraseIndex,
    word_keys: np.ndarray,
    gaps: np.ndarray,
    barrier: int = LINE,
    max_tokens: int = MAX_PHRASE_TOKENS,
) -> PhraseMatches:
    """Find all phrases, including overlapping ones, that cross no gap as wide as `barrier`."""
    return collect_rows(
        PhraseMatches,
        2 * len(word_keys) + 64,
        lambda matches: _scan(index, word_keys, gaps, barrier, max_tokens, matches),
    )


def select_segmentation(matches: PhraseMatches, gain: np.ndarray, token_count: int) -> np.ndarray:
    """Return a mask of the matches in the most probable segmentation (SegPhrase's Viterbi step; Pangloss 3.4).

    A match's `gain` is its log-probability minus that of its separate words. Words that no selected phrase
    covers are segments of their own, so their one-word matches are selected too.
    """
    is_selected = np.zeros(len(matches.start), np.bool_)
    _run_viterbi(
        matches, gain.astype(np.float64), np.zeros(token_count + 1), np.full(token_count + 1, -1, np.int32), is_selected
    )
    return is_selected


@kernel_helper
def get_filter_bits(prefix_filter: np.ndarray, key: Any) -> tuple[int, Any, Any]:
    """Return the key's byte index, its bit as a prefix, and its bit as a complete phrase."""
    bit_index = np.int64(key & np.uint64(15))
    return get_bucket(key, len(prefix_filter)), 1 << (bit_index & 3), 16 << (bit_index >> 2)


@kernel
def _hash_phrases(
    word_keys: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    prefix_filter: np.ndarray,
    max_tokens: int,
    keys: np.ndarray,
) -> None:
    for i in range(len(start)):
        if 0 < end[i] - start[i] <= max_tokens:
            key = word_keys[start[i]]
            for token in range(start[i] + 1, end[i]):
                if len(prefix_filter):
                    byte, prefix_bit, _ = get_filter_bits(prefix_filter, key)
                    prefix_filter[byte] |= prefix_bit
                key = extend_phrase_hash(key, word_keys[token])
            if len(prefix_filter):
                byte, _, phrase_bit = get_filter_bits(prefix_filter, key)
                prefix_filter[byte] |= phrase_bit
            keys[i] = key


@kernel_helper
def _prefetch_token(index: PhraseIndex, word_keys: np.ndarray, token: int) -> None:
    if token + 1 < len(word_keys):
        prefetch_slot(index.table, word_keys[token])
        prefetch(index.prefix_filter, get_bucket(word_keys[token], len(index.prefix_filter)))
        prefetch(
            index.prefix_filter,
            get_bucket(extend_phrase_hash(word_keys[token], word_keys[token + 1]), len(index.prefix_filter)),
        )


@kernel
def _scan(
    index: PhraseIndex, word_keys: np.ndarray, gaps: np.ndarray, barrier: int, max_tokens: int, matches: PhraseMatches
) -> int:
    count = 0
    for start in range(len(word_keys)):
        _prefetch_token(index, word_keys, start + _PREFETCH_DISTANCE)
        key = word_keys[start]
        for end in range(start + 1, start + max_tokens + 1):
            byte, prefix_bit, phrase_bit = get_filter_bits(index.prefix_filter, key)
            phrase = find_row(index.table, key) if index.prefix_filter[byte] & phrase_bit else -1
            if phrase >= 0:
                count = append_row(matches, count, (start, end, phrase))
            if gaps[end] >= barrier or not index.prefix_filter[byte] & prefix_bit:
                break
            key = extend_phrase_hash(key, word_keys[end])
    return count


@kernel
def _run_viterbi(
    matches: PhraseMatches, gain: np.ndarray, best_gain: np.ndarray, best_match: np.ndarray, is_selected: np.ndarray
) -> None:
    # Backwards, so that best_gain[t] is the gain of the tokens from t on, whatever texts came before.
    match = len(matches.start) - 1
    for token in range(len(best_gain) - 2, -1, -1):
        best_gain[token] = best_gain[token + 1]
        while match >= 0 and matches.start[match] == token:
            if matches.end[match] == token + 1:
                if best_match[token] < 0:
                    best_match[token] = match
            elif gain[match] + best_gain[matches.end[match]] > best_gain[token]:
                best_gain[token], best_match[token] = gain[match] + best_gain[matches.end[match]], match
            match -= 1
    token = 0
    while token < len(best_gain) - 1:
        match = best_match[token]
        if match >= 0:
            is_selected[match] = True
        token = matches.end[match] if match >= 0 else token + 1
