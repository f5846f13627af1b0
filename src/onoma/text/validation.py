"""Constant-time consistency checks for stored and memory-mapped arrays.

Kernels do not check bounds, so the arrays of an index are checked when they are mapped. The checks read the headers
and single elements only, and raise ValueError.
"""

import numpy as np
from numpy.typing import DTypeLike

from onoma.text.fuzzy import FuzzyIndex
from onoma.text.hashing import KeyTable
from onoma.text.strings import StringArray
from onoma.text.tokenizer import MAX_WORD_LENGTH


def check_array(
    name: str, array: np.ndarray, dtype: DTypeLike, row_count: int | None = None, column_count: int | None = None
) -> int:
    """Check the dtype, shape and memory order of `array`, and return its number of rows.

    A `row_count` of None accepts any length. A `column_count` of None requires a one-dimensional array.
    """
    row_shape = () if column_count is None else (column_count,)
    if array.dtype != np.dtype(dtype):
        raise ValueError(f"{name} has dtype {array.dtype}; expected {np.dtype(dtype)}.")
    if array.ndim == 0 or array.shape[1:] != row_shape or not array.flags.c_contiguous:
        raise ValueError(f"{name} has shape {array.shape}; expected contiguous rows of shape {row_shape}.")
    if row_count is not None and len(array) != row_count:
        raise ValueError(f"{name} has {len(array)} rows; expected {row_count}.")
    return len(array)


def check_shape(name: str, array: np.ndarray, dtype: type, shape: tuple[int, ...]) -> None:
    """Check an array that only NumPy reads, and that may therefore have any memory order and subtype of `dtype`."""
    if array.shape != shape or not np.issubdtype(array.dtype, dtype):
        raise ValueError(f"{name} is {array.dtype} {array.shape}; expected {dtype.__name__} {shape}.")


def check_offsets(
    name: str, offsets: np.ndarray, dtype: DTypeLike, value_count: int, row_count: int | None = None
) -> int:
    """Check that `offsets` delimit rows from 0 to `value_count`, and return the number of rows."""
    offset_count = check_array(name, offsets, dtype, None if row_count is None else row_count + 1)
    if offset_count == 0 or offsets[0] != 0 or offsets[-1] != value_count:
        raise ValueError(f"{name} does not start at 0 and end at {value_count}.")
    return offset_count - 1


def check_max_count(name: str, count: int, max_count: int) -> None:
    """Check that the array `name`, which has `count` rows, has at most `max_count`."""
    if count > max_count:
        raise ValueError(f"{name} has {count} rows; expected at most {max_count}.")


def check_key_table(name: str, table: KeyTable) -> int:
    """Check a hash table, and return its number of keys."""
    key_count = check_array(f"{name}.keys", table.keys, np.uint64)
    slot_count = check_array(f"{name}.slots", table.slots, np.int32)
    check_max_count(f"{name}.keys", key_count, slot_count - 1)  # Probing terminates only at an empty slot.
    return key_count


def check_strings(name: str, strings: StringArray) -> int:
    """Check a string array, and return its number of strings."""
    byte_count = check_array(f"{name}.utf8", strings.utf8, np.uint8)
    return check_offsets(f"{name}.offsets", strings.offsets, np.uint32, byte_count)


def check_fuzzy_index(name: str, index: FuzzyIndex) -> int:
    """Check a fuzzy word index, and return its number of words."""
    letter_count = check_array(f"{name}.words.letters", index.words.letters, np.uint32)
    word_count = check_offsets(f"{name}.words.offsets", index.words.offsets, np.int32, letter_count)
    check_array(f"{name}.letter_masks", index.letter_masks, np.uint32, word_count)
    check_array(f"{name}.words_by_length", index.words_by_length, np.int32, word_count)
    check_array(f"{name}.length_offsets", index.length_offsets, np.int32, MAX_WORD_LENGTH + 2)
    if index.length_offsets[-1] > word_count:
        raise ValueError(f"{name}.length_offsets ends beyond the {word_count} words.")
    entry_count = check_array(f"{name}.entries", index.entries, np.uint32)
    if not check_offsets(f"{name}.bucket_offsets", index.bucket_offsets, np.int32, entry_count):
        raise ValueError(f"{name} has no buckets.")
    return word_count
