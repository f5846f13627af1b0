"""The fuzzy word index: finds the indexed words within a few edits of a query, by symmetric deletion.

Two words within k edits have prefixes that are equal after at most k deletions from each. The index stores each word
under all deletion variants of its prefix, and a search verifies the candidates with the exact edit distance.
"""

from typing import Any, NamedTuple

import numpy as np

from onoma.jit import append_row, collect_rows, kernel, kernel_helper
from onoma.text.edit_distance import Spellings, allocate_pattern, compute_edit_distance, get_letters, set_pattern
from onoma.text.hashing import EMPTY_KEY, finalize_hash, get_bucket, hash_character
from onoma.text.tokenizer import MAX_WORD_LENGTH

PREFIX_LENGTH = 7
WORD_LENGTHS = np.arange(MAX_WORD_LENGTH + 1)
MAX_TYPO_EDITS = (WORD_LENGTHS >= 4).astype(int) + (WORD_LENGTHS >= 8)  # By the length of the longer word.
_MAX_INDEXED_EDITS = 1 + (WORD_LENGTHS > PREFIX_LENGTH)  # What an index built for two edits is guaranteed to find.
_MAX_VARIANTS = 1 + PREFIX_LENGTH + PREFIX_LENGTH * (PREFIX_LENGTH - 1) // 2
_SEEN_CACHE_SIZE = 1024  # A word occurs in many buckets of one query, so verified pairs are cached.


class FuzzyMatches(NamedTuple):
    """Pairs of a query and an indexed word, ordered by query."""

    query: np.ndarray  # int32
    word: np.ndarray  # int32
    edits: np.ndarray  # int32


class FuzzyWorkspace(NamedTuple):
    """Scratch arrays for one search."""

    pattern: np.ndarray
    variant_keys: np.ndarray
    seen_pairs: np.ndarray

    @classmethod
    def allocate(cls) -> "FuzzyWorkspace":
        return cls(allocate_pattern(), np.empty(_MAX_VARIANTS, np.uint64), np.full(_SEEN_CACHE_SIZE, -1, np.int64))


class FuzzyIndex(NamedTuple):
    words: Spellings
    letter_masks: np.ndarray  # uint32 [word]: a bit for each letter of the word
    bucket_offsets: np.ndarray  # int32 [bucket + 1]
    entries: np.ndarray  # uint32: each bucket's word ids, ascending; the bits above an id are from the variant's key
    words_by_length: np.ndarray  # int32: the word ids, shortest word first
    length_offsets: np.ndarray  # int32 [length + 1], into `words_by_length`

    @classmethod
    def build(cls, words: Spellings, edits: int) -> "FuzzyIndex":
        """Index folded words for searches of one edit (edits=1) or of any number (edits=2)."""
        lengths = words.get_all_lengths()
        by_length = np.minimum(lengths, MAX_WORD_LENGTH + 1).astype(np.uint8).argsort(kind="stable").astype(np.int32)
        length_offsets = lengths[by_length].searchsorted(np.arange(MAX_WORD_LENGTH + 2)).astype(np.int32)
        entries = np.empty(len(lengths) * (1 + PREFIX_LENGTH if edits == 1 else _MAX_VARIANTS), np.uint32)
        bucket_offsets = np.zeros(2 * edits * len(lengths) + 2, np.int32)
        index = cls(words, np.empty(len(lengths), np.uint32), bucket_offsets, entries, by_length, length_offsets)
        _fill_buckets(index, edits, FuzzyWorkspace.allocate().variant_keys)
        return index._replace(entries=entries[: bucket_offsets[-1]])

    def search(
        self, queries: Spellings, max_edits: np.ndarray, query_max_edits: np.ndarray | None = None
    ) -> FuzzyMatches:
        """Find all pairs of different words within `max_edits[longer length]` and `query_max_edits[query]` edits.

        More than one edit under 8 letters, or more than two otherwise, requires a scan of all words of each length.
        """
        if query_max_edits is None:
            query_max_edits = np.full(len(queries.offsets), MAX_WORD_LENGTH)
        limits, scratch = (max_edits.astype(np.int64), query_max_edits.astype(np.int64)), FuzzyWorkspace.allocate()
        capacity = 16 * len(queries.offsets) + 256
        return collect_rows(FuzzyMatches, capacity, lambda matches: _search(self, queries, *limits, scratch, matches))


@kernel_helper
def _hash_variants(word: np.ndarray, edits: int, keys: np.ndarray) -> int:
    """Write the keys of the prefix's deletion variants and return their count. Only a full prefix loses two letters."""
    length, count = min(len(word), PREFIX_LENGTH), 0
    for deleted in range(-1, length):
        for also_deleted in range(-1, max(0, deleted) if edits > 1 and length == PREFIX_LENGTH else 0):
            key = EMPTY_KEY
            for position in range(length):
                if position != deleted and position != also_deleted:
                    key = hash_character(key, np.uint64(word[position]))
            keys[count] = finalize_hash(key)
            count += 1
    return count


@kernel_helper
def _get_id_mask(index: FuzzyIndex) -> int:
    """Return the mask of the bits of an entry that hold the word id."""
    mask = 1
    while mask < len(index.letter_masks):
        mask = 2 * mask + 1
    return mask


@kernel_helper
def _compute_letter_mask(word: np.ndarray) -> int:
    mask = 0
    for letter in word:
        mask |= 1 << (letter & 31)
    return mask


@kernel_helper
def _lacks_too_many_letters(letters: Any, other_letters: Any, max_edits: int) -> bool:
    """Test a lower bound of the distance between two letter masks: an edit introduces at most one letter."""
    missing = other_letters & ~letters
    for _ in range(max_edits):
        missing &= missing - 1
    return missing != 0


@kernel_helper
def _locate_bucket(index: FuzzyIndex, key: Any) -> tuple[int, int, int]:
    """Return the range of the bucket's entries, and the fingerprint whose high bits the entries of `key` have."""
    bucket = get_bucket(key, len(index.bucket_offsets) - 1)
    return index.bucket_offsets[bucket], index.bucket_offsets[bucket + 1], np.int64(np.uint32(key))  # type: ignore[return-value]


@kernel_helper
def find_closest_word(index: FuzzyIndex, word: np.ndarray, scratch: FuzzyWorkspace) -> int:
    """Return the id of the closest indexed word within one edit, or -1. Ties go to the lowest id."""
    best, min_distance, id_mask = -1, 1, _get_id_mask(index)
    set_pattern(scratch.pattern, word)
    for key in scratch.variant_keys[: _hash_variants(word, 1, scratch.variant_keys)]:
        start, end, fingerprint = _locate_bucket(index, key)
        for entry in index.entries[start:end]:
            if entry ^ fingerprint <= id_mask:
                word_id = entry & id_mask
                distance = compute_edit_distance(scratch.pattern, len(word), get_letters(index.words, word_id), False)
                if distance < min_distance or (distance == min_distance and (best < 0 or word_id < best)):
                    best, min_distance = word_id, distance
    return best


@kernel
def _fill_buckets(index: FuzzyIndex, edits: int, keys: np.ndarray) -> None:
    # A counting sort. Buckets are filled from their ends, which leaves each offset at its bucket's start.
    offsets, id_mask = index.bucket_offsets, _get_id_mask(index)
    for word in range(len(index.letter_masks)):
        index.letter_masks[word] = _compute_letter_mask(get_letters(index.words, word))
        for key in keys[: _hash_variants(get_letters(index.words, word), edits, keys)]:
            offsets[get_bucket(key, len(offsets) - 1)] += 1
    for bucket in range(len(offsets) - 1):
        offsets[bucket + 1] += offsets[bucket]
    for word in range(len(index.letter_masks) - 1, -1, -1):
        for key in keys[: _hash_variants(get_letters(index.words, word), edits, keys)]:
            bucket = get_bucket(key, len(offsets) - 1)
            offsets[bucket] -= 1
            index.entries[offsets[bucket]] = np.int64(np.uint32(key)) & ~id_mask | word


@kernel_helper
def _search_buckets(
    index: FuzzyIndex,
    word: np.ndarray,
    query: int,
    max_edits: np.ndarray,
    limit: int,
    scratch: FuzzyWorkspace,
    matches: FuzzyMatches,
    count: int,
) -> int:
    """Append the matches of one query that the deletion variants find, and return the new row count."""
    query_start, id_mask, letters = count, _get_id_mask(index), _compute_letter_mask(word)
    limit = min(limit, 2, max_edits[min(len(word) + 2, MAX_WORD_LENGTH)])
    for key in scratch.variant_keys[: _hash_variants(word, limit, scratch.variant_keys) if limit else 0]:
        start, end, fingerprint = _locate_bucket(index, key)
        for entry in index.entries[start:end]:
            word_id = entry & id_mask
            pair = (np.int64(query) << 32) + word_id
            if entry ^ fingerprint > id_mask or scratch.seen_pairs[word_id % _SEEN_CACHE_SIZE] == pair:
                continue
            scratch.seen_pairs[word_id % _SEEN_CACHE_SIZE] = pair
            other_letters = np.int64(index.letter_masks[word_id])
            if _lacks_too_many_letters(letters, other_letters, limit):
                continue
            if _lacks_too_many_letters(other_letters, letters, limit):
                continue
            other = get_letters(index.words, word_id)
            longer = max(len(word), len(other))
            if longer > MAX_WORD_LENGTH:
                continue
            if not abs(len(word) - len(other)) <= max_edits[longer] <= _MAX_INDEXED_EDITS[longer]:
                continue
            edits = compute_edit_distance(scratch.pattern, len(word), other, False)
            is_new = 0 < edits <= min(limit, max_edits[longer])
            for earlier in matches.word[query_start : count if is_new else query_start]:
                is_new &= earlier != word_id
            if is_new:
                count = append_row(matches, count, (query, word_id, edits))
    return count


@kernel
def _search(
    index: FuzzyIndex,
    queries: Spellings,
    max_edits: np.ndarray,
    query_max_edits: np.ndarray,
    scratch: FuzzyWorkspace,
    matches: FuzzyMatches,
) -> int:
    count = 0
    scratch.seen_pairs[:] = -1
    for query in range(len(queries.offsets) - 1):
        word = get_letters(queries, query)
        if not 0 < len(word) <= MAX_WORD_LENGTH:
            continue
        set_pattern(scratch.pattern, word)
        count = _search_buckets(index, word, query, max_edits, query_max_edits[query], scratch, matches, count)
        # Lengths that allow more edits than the buckets cover are scanned.
        letters = _compute_letter_mask(word)
        for length in range(1, MAX_WORD_LENGTH + 1):
            longer = max(len(word), length)
            limit = min(max_edits[longer], query_max_edits[query])
            if max_edits[longer] > _MAX_INDEXED_EDITS[longer] and abs(len(word) - length) <= limit:
                for word_id in index.words_by_length[index.length_offsets[length] : index.length_offsets[length + 1]]:
                    if not _lacks_too_many_letters(letters, np.int64(index.letter_masks[word_id]), limit):
                        other = get_letters(index.words, word_id)
                        edits = compute_edit_distance(scratch.pattern, len(word), other, False)
                        count = append_row(matches, count, (query, word_id, edits)) if 0 < edits <= limit else count
    return count
