"""Parallel execution: maps a function over shards on threads, processes or a Dask cluster, preserving order."""

import os
import shutil
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, TypeVar, cast

from onoma import defaults
from onoma.errors import InputError, OnomaError, OutputError, import_extra, require_positive

Shard = TypeVar("Shard")
Value = TypeVar("Value")
Result = TypeVar("Result")

_CONNECT_TIMEOUT_SECONDS = 15
_PENDING_SHARDS_PER_WORKER = 2
_PARENT_POLL_SECONDS = 0.5
_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Shared(Generic[Value]):
    """A large value that all shards need. Local worker processes load it once from `path` and map its arrays."""

    value: Value | None
    path: Path | None = None

    def get(self) -> Value:
        return cast(Value, self.value if self.path is None else _load_shared(self.path))


@lru_cache(1)
def _load_shared(path: Path) -> Any:
    import joblib

    # Unpickling is safe: this run wrote the file, in a directory that only its user can open.
    return joblib.load(path, mmap_mode="c")


@dataclass(frozen=True)
class Pool:
    """Runs shards on an executor, or in the calling thread if there is none.

    Attributes:
        executor: The threads, processes or cluster.
        worker_count: The number of shards that run at the same time.
        local_worker_count: The number of cores that the user has granted on this machine.
        shared_directory: The temporary directory through which `share` passes values to worker processes.
    """

    executor: Executor | None = None
    worker_count: int = 1
    local_worker_count: int = 1
    shared_directory: str | None = None

    @contextmanager
    def share(self, value: Value) -> Iterator[Shared[Value]]:
        """Make `value` available to the workers without sending a copy with every shard."""
        if self.shared_directory is None:
            yield Shared(value)
            return
        import joblib

        with TemporaryDirectory(dir=self.shared_directory) as directory:
            path = Path(directory, "shared")
            try:
                joblib.dump(value, path)
            except OSError as error:
                raise OutputError(f"Cannot write the workers' data in {directory} ({error}). Set TMPDIR.") from error
            yield Shared(None, path)

    def restrict_to_process(self) -> "Pool":
        """Return this pool if it uses threads, else a serial one. For work whose data is too large to send."""
        return self if isinstance(self.executor, ThreadPoolExecutor) else Pool()

    def split_range(self, count: int, shard_size: int) -> list[slice]:
        """Split `range(count)` into slices of about `shard_size`.

        A cluster gets one slice per worker, since each of its shards carries a copy of the shared values.
        """
        is_cluster = self.worker_count > self.local_worker_count
        shard_count = self.worker_count if is_cluster else max(-(-count // shard_size), self.worker_count)
        return [slice(count * i // shard_count, count * (i + 1) // shard_count) for i in range(shard_count)]

    def map(self, function: Callable[[Shard], Result], shards: Iterable[Shard]) -> Iterator[Result]:
        """Yield the results in shard order. Few shards are pending at a time, so memory use is constant."""
        if self.executor is None:
            yield from map(function, shards)
            return
        pending: deque[Future[Result]] = deque()
        try:
            for shard in shards:
                pending.append(self.executor.submit(function, shard))
                if len(pending) > _PENDING_SHARDS_PER_WORKER * self.worker_count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except BrokenExecutor as error:
            raise OnomaError("A worker died, possibly from lack of memory. Run again with fewer `workers`.") from error


@contextmanager
def open_pool(workers: int = defaults.WORKERS, cluster: str | None = None, *, threads: bool = False) -> Iterator[Pool]:
    """Start local processes, or connect to the Dask scheduler at `cluster`. `threads` suits pure kernel work."""
    require_positive("workers", workers)
    if cluster is not None:
        with _connect_to_cluster(cluster, workers) as pool:
            yield pool
        return
    if workers == 1:
        yield Pool()
        return
    if threads:
        with ThreadPoolExecutor(workers) as executor:
            yield Pool(executor, workers, workers)
        return
    # Unlike multiprocessing, loky neither forks a multithreaded process nor imports the user's script again.
    from loky import ProcessPoolExecutor

    # loky restarts a worker whose memory use has grown, which is harmless here.
    warnings.filterwarnings("ignore", "A worker (was restarted|stopped) while some jobs")
    with TemporaryDirectory(prefix="onoma-") as directory:
        executor = ProcessPoolExecutor(
            workers,
            env={**_SINGLE_THREAD_ENVIRONMENT, "ONOMA_QUIET": "1"},
            initializer=exit_with_parent,
            initargs=(os.getpid(), directory),
        )
        try:
            _start_with_sigint_blocked(executor)
            yield Pool(executor, workers, workers, directory)
        finally:
            executor.shutdown(kill_workers=True)


def exit_with_parent(parent_id: int, temporary_directory: str | None = None) -> None:
    """Make this worker process delete `temporary_directory` and exit if the process `parent_id` is killed."""

    def watch_parent() -> None:
        while os.getppid() == parent_id:
            time.sleep(_PARENT_POLL_SECONDS)
        if temporary_directory is not None:
            shutil.rmtree(temporary_directory, ignore_errors=True)
        os._exit(1)

    if os.name == "posix":  # Elsewhere, an orphan's parent id does not change.
        threading.Thread(target=watch_parent, daemon=True).start()


@contextmanager
def _connect_to_cluster(address: str, local_worker_count: int) -> Iterator[Pool]:
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler responds at {address}. Start one with `dask scheduler`.") from error
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # Shards carry data by design.
        try:
            client.wait_for_workers(1, timeout=_CONNECT_TIMEOUT_SECONDS)
            yield Pool(client.get_executor(pure=False), sum(client.nthreads().values()), local_worker_count)
        except (TimeoutError, CancelledError, distributed.KilledWorker) as error:
            raise OnomaError(
                f"The cluster at {address} has no workers, or keeps losing them. Check them, and run this again."
            ) from error


def _start_with_sigint_blocked(executor: Executor) -> None:
    """Start the workers so that they inherit a blocked SIGINT. Only the parent handles Ctrl-C."""
    if hasattr(signal, "pthread_sigmask"):
        previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            executor.submit(int)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
