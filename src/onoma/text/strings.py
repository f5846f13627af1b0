"""An array of strings that can be memory-mapped."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from onoma.jit import kernel
from onoma.text.hashing import hash_word

if TYPE_CHECKING:
    import pyarrow as pa

_SEPARATOR = 0xFF  # This byte never occurs in UTF-8.


class StringArray(NamedTuple):
    utf8: np.ndarray  # uint8
    offsets: np.ndarray  # uint32 [string + 1]

    @classmethod
    def from_texts(cls, texts: "pa.Array | Sequence[str]") -> "StringArray":
        import pyarrow as pa

        array = pa.array(texts, pa.string())
        _, offsets, data = array.buffers()
        start = np.frombuffer(offsets, np.uint32)[array.offset : array.offset + len(array) + 1]
        return cls(np.frombuffer(data or b"", np.uint8)[start[0] : start[-1]].copy(), start - start[0])

    def hash_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the key of the string in each of `rows`."""
        keys = np.empty(len(rows), np.uint64)
        _hash_strings(self, rows.astype(np.int64), keys)
        return keys

    def take(self, rows: np.ndarray | Sequence[int]) -> list[str]:
        rows = np.asarray(rows, np.int64)
        joined = np.empty(int((self.offsets[rows + 1] - self.offsets[rows]).sum()) + len(rows), np.uint8)
        _join_strings(self, rows, joined)
        return str(joined.data, "utf-8", "surrogateescape").split("\udcff")[:-1]

    def find(self, text: str, count: int) -> int:
        """Return the row of `text` among the first `count` strings, which are sorted, or -1."""
        encoded = text.encode("utf-8", "replace")
        row = bisect_left(range(count), encoded, key=self._get_bytes)
        return row if row < count and self._get_bytes(row) == encoded else -1

    def _get_bytes(self, row: int) -> bytes:
        return self.utf8[self.offsets[row] : self.offsets[row + 1]].tobytes()


@kernel
def _hash_strings(strings: StringArray, rows: np.ndarray, keys: np.ndarray) -> None:
    for i, row in enumerate(rows):
        keys[i] = hash_word(strings.utf8[strings.offsets[row] : strings.offsets[row + 1]])


@kernel
def _join_strings(strings: StringArray, rows: np.ndarray, joined: np.ndarray) -> None:
    size = 0
    for row in rows:
        for i in range(strings.offsets[row], strings.offsets[row + 1]):
            joined[size] = strings.utf8[i]
            size += 1
        joined[size] = _SEPARATOR
        size += 1
