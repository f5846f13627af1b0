"""Decorators that compile functions with Numba, and utilities for the compiled code.

Compiled code never allocates: callers pass in the output and scratch arrays. It can therefore run without reference
counting, which would otherwise cost more than the work itself whenever a loop passes arrays to a helper.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import literal_unroll, njit, types
from numba.core import cgutils, config, event
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, register_jitable

from onoma.cache_directory import get_cache_directory
from onoma.errors import OutputError
from onoma.progress import log_message

Columns = TypeVar("Columns")
Function = TypeVar("Function", bound=Callable[..., Any])

_COMPILE_OPTIONS: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}


class _CompilationListener(event.Listener):
    """Logs a message when the first kernel of this process has to be compiled."""

    has_logged = False

    def on_start(self, start_event: event.Event) -> None:
        if not self.has_logged and str(start_event.data["dispatcher"].__module__).startswith("onoma."):
            self.has_logged = True
            log_message("Compiling the kernels for this processor. This happens once, and takes under a minute.")

    def on_end(self, end_event: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationListener())


@cache
def _compute_source_digest() -> str:
    """Hash the content of every source file of the package."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class _KernelCache(FunctionCache):
    """Numba's disk cache, invalidated by any change to the package's source.

    Numba itself checks only the kernel's own file, although helpers and constants from other files are compiled in.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # The version is compared before the index is unpickled, which fails if it names a type that no longer exists.
        cache_file: Any = self._cache_file
        cache_file._source_stamp = (_compute_source_digest(), vars(config)["BOUNDSCHECK"])
        cache_file._version = (cache_file._version, cache_file._source_stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base class first initializes the whole compiler, which costs 60 MB and a third of a second.
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def _create_cache(function: Callable[..., Any]) -> _KernelCache:
    try:
        return _KernelCache(function)
    except RuntimeError:  # Neither the installation nor Numba's directory in the user's home is writable.
        numba_config, directory = vars(config), get_cache_directory()
        previous, numba_config["CACHE_DIR"] = numba_config["CACHE_DIR"], str(directory / "kernels")
        try:
            return _KernelCache(function)
        except RuntimeError:
            raise OutputError(f"Cannot write in {directory}. Set ONOMA_CACHE to a writable directory.") from None
        finally:
            numba_config["CACHE_DIR"] = previous


def kernel(function: Function) -> Function:
    """Compile a loop over a whole batch that is called from Python. It is cached on disk and releases the GIL."""
    dispatcher: Any = njit(nogil=True, **_COMPILE_OPTIONS)(function)
    dispatcher._cache = _create_cache(function)
    return cast(Function, dispatcher)


def kernel_helper(function: Function) -> Function:
    """Make a function callable from kernels. Called from Python, it runs uncompiled."""
    return cast(Function, register_jitable(forceinline=True, **_COMPILE_OPTIONS)(function))


def inlined_helper(function: Function) -> Function:
    """Declare a helper that returns an array view, which requires inlining. It cannot be called from Python."""
    return cast(Function, njit(inline="always", **_COMPILE_OPTIONS)(function))


def fastmath_helper(function: Function) -> Function:
    """Declare a helper whose floating-point sums may be reordered, which allows vector instructions."""
    return cast(Function, register_jitable(fastmath={"reassoc", "contract"}, **_COMPILE_OPTIONS)(function))


def _define_prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data, int32 = context.make_array(array)(context, builder, arguments[0]).data, ir.IntType(32)
        element = builder.gep(data, [context.cast(builder, arguments[1], index, types.intp)])
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        for_reading, high_locality, data_cache = int32(0), int32(3), int32(1)
        builder.call(function, [builder.bitcast(element, cgutils.voidptr_t), for_reading, high_locality, data_cache])

    return types.void(array, index), generate_code


# In a kernel, `prefetch(array, index)` starts loading that element into the CPU cache. Any index is safe.
prefetch = cast(Callable[[np.ndarray, Any], None], intrinsic(_define_prefetch))


def collect_rows(columns_type: type[Columns], capacity: int, fill: Callable[[Columns], int]) -> Columns:
    """Return a named tuple of int32 columns whose length is not known in advance.

    `fill` writes the rows that fit and returns the total row count. It runs again if that exceeds `capacity`.
    """
    while True:
        columns = np.empty((len(columns_type._fields), capacity), np.int32)  # type: ignore[attr-defined]
        row_count = fill(columns_type(*columns))
        if row_count <= capacity:
            return columns_type(*columns[:, :row_count])
        capacity = row_count + row_count // 8


@kernel_helper
def append_row(columns: Any, row_count: int, row: tuple[Any, ...]) -> int:
    """Write `row` at index `row_count` if it fits, and return the new count. For the `fill` of `collect_rows`."""
    if row_count < len(columns[0]):
        column = 0
        for value in literal_unroll(row):
            columns[column][row_count] = value
            column += 1  # noqa: SIM113 (Numba cannot unroll `enumerate`)
    return row_count + 1
