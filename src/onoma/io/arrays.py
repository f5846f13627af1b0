"""Nested named tuples of arrays, stored as one .npy file per array and memory-mapped."""

import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import numpy as np
from numpy.lib import format as npy

Record = TypeVar("Record")

_CAPACITY_FACTOR = 1.25


def flatten_arrays(record: Any, prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Yield each array with its dotted field path, such as 'names.table.keys'."""
    for name, value in zip(record._fields, record, strict=True):
        if isinstance(value, tuple):
            yield from flatten_arrays(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def assemble_arrays(record_type: type[Record], get_array: Callable[[str], np.ndarray], prefix: str = "") -> Record:
    """Build a record from its dotted field paths; the inverse of `flatten_arrays`."""
    return record_type(
        *(
            get_array(prefix + name)
            if field_type is np.ndarray
            else assemble_arrays(field_type, get_array, f"{prefix}{name}.")
            for name, field_type in get_type_hints(record_type).items()
        )
    )


def save_arrays(record: Any, directory: Path, prefix: str = "") -> None:
    for name, array in flatten_arrays(record, prefix):
        np.save(directory / f"{name}.npy", np.ascontiguousarray(array), allow_pickle=False)


def map_arrays(record_type: type[Record], directory: Path, prefix: str = "") -> Record:
    """Map a record copy-on-write: processes share the pages, and Numba gets the writable type it compiled for."""
    return assemble_arrays(
        record_type, lambda name: np.asarray(np.load(directory / f"{name}.npy", mmap_mode="c")), prefix
    )


def reserve_capacity(directory: Path) -> None:
    """Extend each array file with a sparse tail of zeros, for `map_with_capacity`."""
    for path in directory.glob("*.npy"):
        os.truncate(path, int(path.stat().st_size * _CAPACITY_FACTOR))


def map_with_capacity(path: Path, row_count: int) -> np.ndarray:
    """Return a private map of the array, zero-padded to `row_count`. It is copied only if the file is too small."""
    stored = np.load(path, mmap_mode="c")
    shape = (row_count, *stored.shape[1:])
    if 0 < stored.itemsize * math.prod(shape) <= path.stat().st_size - stored.offset:
        return np.asarray(np.memmap(path, stored.dtype, "c", stored.offset, shape))
    return np.concatenate([stored, np.zeros((row_count - len(stored), *shape[1:]), stored.dtype)])


class ArrayWriter:
    """Writes the arrays of a directory in chunks, so that none has to fit in memory."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.row_counts: dict[str, int] = {}

    def append(self, name: str, chunk: np.ndarray) -> None:
        is_new = name not in self.row_counts
        self.row_counts[name] = self.row_counts.get(name, 0) + len(chunk)
        header = {**npy.header_data_from_array_1_0(chunk), "fortran_order": False}
        with (self._directory / f"{name}.npy").open("wb" if is_new else "r+b") as file:
            # NumPy pads the header so that the first dimension can grow in place.
            npy.write_array_header_1_0(file, {**header, "shape": (self.row_counts[name], *chunk.shape[1:])})
            file.seek(0, os.SEEK_END)
            file.write(chunk.tobytes())

    def append_ragged(self, name: str, offsets_name: str, values: np.ndarray, lengths: np.ndarray) -> None:
        """Append variable-length rows: their concatenated `values` to `name`, and their offsets to `offsets_name`."""
        if offsets_name not in self.row_counts:
            self.append(offsets_name, np.zeros(1, np.uint32))
        self.append(offsets_name, (self.row_counts.get(name, 0) + np.cumsum(lengths)).astype(np.uint32))
        self.append(name, values)
