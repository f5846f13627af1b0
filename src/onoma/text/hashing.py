"""64-bit hashes (keys) of words and phrases, and a hash table from key to row that can be memory-mapped.

Keys do not depend on a vocabulary, so shards and knowledge bases agree on them without coordination. The probability
of any collision among ten million phrases is about three in a million.
"""

from typing import Any, NamedTuple

import numpy as np

from onoma.jit import kernel, kernel_helper, prefetch

EMPTY_KEY = np.uint64(0xCBF29CE484222325)  # The FNV-1a offset basis.
_FNV_PRIME = np.uint64(0x100000001B3)
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # The multiplier of Fibonacci hashing.
_HALF_BITS = np.uint64(32)
_FINAL_SHIFT = np.uint64(29)
_SLOTS_PER_KEY = 1.5
_SLOT_PREFETCH_DISTANCE, _KEY_PREFETCH_DISTANCE = 16, 8


@kernel_helper
def hash_character(state: Any, character: Any) -> Any:
    return (state ^ np.uint64(character)) * _FNV_PRIME


@kernel_helper
def hash_characters(state: Any, characters: np.ndarray) -> Any:
    for character in characters:
        state = hash_character(state, character)
    return state


@kernel_helper
def finalize_hash(state: Any) -> Any:
    state = (state ^ (state >> _HALF_BITS)) * _GOLDEN_RATIO
    return state ^ (state >> _FINAL_SHIFT)


@kernel_helper
def hash_word(characters: np.ndarray) -> Any:
    return finalize_hash(hash_characters(EMPTY_KEY, characters))


@kernel_helper
def extend_phrase_hash(phrase_key: Any, word_key: Any) -> Any:
    """Return the key of a phrase with one more word. A phrase of one word has that word's key."""
    return finalize_hash(phrase_key * _GOLDEN_RATIO + word_key)


@kernel_helper
def get_bucket(key: Any, bucket_count: int) -> int:
    """Map `key` uniformly to an index below `bucket_count`."""
    return np.int64(((key >> _HALF_BITS) * np.uint64(bucket_count)) >> _HALF_BITS)  # type: ignore[return-value]


class KeyTable(NamedTuple):
    """A fixed-capacity hash table with linear probing. Rows are numbered in insertion order."""

    keys: np.ndarray  # uint64 [row]
    slots: np.ndarray  # int32 [slot]: row + 1, or 0 if the slot is empty

    @classmethod
    def with_capacity(cls, capacity: int) -> "KeyTable":
        return cls(np.zeros(capacity, np.uint64), np.zeros(int(capacity * _SLOTS_PER_KEY) + 2, np.int32))

    @classmethod
    def from_keys(cls, keys: np.ndarray) -> "KeyTable":
        """Build the table in which each of the distinct `keys` has its index as its row."""
        table = cls.with_capacity(len(keys))
        table.insert(keys, 0)
        return table

    def insert(self, keys: np.ndarray, row_count: int) -> np.ndarray:
        """Return the row of each key. New keys get rows from `row_count` on; IndexError if they exceed the capacity."""
        rows = np.empty(len(keys), np.int32)
        _insert_keys(self, _ensure_contiguous(keys), row_count, rows)
        return rows

    def find_rows(self, keys: np.ndarray) -> np.ndarray:
        """Return the row of each key, or -1."""
        rows = np.empty(len(keys), np.int32)
        _find_keys(self, _ensure_contiguous(keys), rows)
        return rows


def factorize_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Assign ids to distinct keys in order of appearance. Return each key's id, and each id's first index."""
    ids = KeyTable.with_capacity(len(keys)).insert(keys, 0)
    return ids, find_first_occurrences(ids)


def find_first_occurrences(ids: np.ndarray) -> np.ndarray:
    """Return the first index of each id, for ids that were assigned in order of appearance."""
    running_max, is_first = np.maximum.accumulate(ids), np.ones(len(ids), bool)
    is_first[1:] = running_max[1:] > running_max[:-1]
    return np.flatnonzero(is_first)


def factorize_rows(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Apply `factorize_keys` to rows whose `columns` hold keys or integers."""
    return factorize_keys(combine_keys(*columns) if len(columns) > 1 else combine_keys(*columns, *columns))


def combine_keys(keys: np.ndarray, *other_columns: np.ndarray) -> np.ndarray:
    """Return one key per row of two or more columns of keys or integers."""
    for column in other_columns:
        keys = (keys.astype(np.uint64) * _GOLDEN_RATIO + column.astype(np.uint64)) * _GOLDEN_RATIO
    return keys


def _ensure_contiguous(keys: np.ndarray) -> np.ndarray:
    return keys if keys.flags.carray else keys.copy()  # Any other layout would compile the kernel again.


@kernel_helper
def find_slot(table: KeyTable, key: Any) -> int:
    """Return the slot that holds `key`, or the empty slot where it would be inserted."""
    slot = get_bucket(key, len(table.slots))
    while table.slots[slot] and table.keys[table.slots[slot] - 1] != key:
        slot = slot + 1 if slot + 1 < len(table.slots) else 0
    return slot


@kernel_helper
def find_row(table: KeyTable, key: Any) -> int:
    """Return the row of `key`, or -1."""
    return table.slots[find_slot(table, key)] - 1


@kernel_helper
def find_or_insert(table: KeyTable, key: Any, row_count: int) -> int:
    """Return the row of `key`, which equals `row_count` if the key is new."""
    slot = find_slot(table, key)
    if not table.slots[slot]:
        if row_count >= len(table.keys):
            raise IndexError("the KeyTable is full")
        table.keys[row_count], table.slots[slot] = key, row_count + 1
    return table.slots[slot] - 1


@kernel_helper
def prefetch_slot(table: KeyTable, key: Any) -> None:
    prefetch(table.slots, get_bucket(key, len(table.slots)))


@kernel_helper
def _prefetch_next_keys(table: KeyTable, keys: np.ndarray, i: int) -> None:
    if i + _SLOT_PREFETCH_DISTANCE < len(keys):
        prefetch_slot(table, keys[i + _SLOT_PREFETCH_DISTANCE])
        prefetch(table.keys, table.slots[get_bucket(keys[i + _KEY_PREFETCH_DISTANCE], len(table.slots))] - 1)


@kernel
def _insert_keys(table: KeyTable, keys: np.ndarray, row_count: int, rows: np.ndarray) -> None:
    for i in range(len(keys)):
        _prefetch_next_keys(table, keys, i)
        rows[i] = find_or_insert(table, keys[i], row_count)
        row_count += rows[i] == row_count


@kernel
def _find_keys(table: KeyTable, keys: np.ndarray, rows: np.ndarray) -> None:
    for i in range(len(keys)):
        _prefetch_next_keys(table, keys, i)
        rows[i] = find_row(table, keys[i])
