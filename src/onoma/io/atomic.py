"""Atomic output: a file is either written completely or left unchanged."""

import glob
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from onoma.errors import OutputError
from onoma.io.streams import STANDARD_STREAM, Location, get_extension, is_url, split_sheet_name, wrap_compression

_MAX_NAME_LENGTH = 100
_TOKEN_BYTES = 4


@contextmanager
def translate_write_errors(target: Location) -> Iterator[None]:
    """Convert an OSError in the block to an OutputError that names `target`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(
            f"Cannot write {target}: {error.strerror or error}. Check the directory, its permissions and free space."
        ) from error


@contextmanager
def open_output(location: Location) -> Iterator[IO[bytes]]:
    """Open a stream, compressed as its extension says, that replaces `location` if the block raises no error."""
    if is_url(location):
        raise OutputError(f"Cannot write to the URL {location}. Pass a local path.")
    with translate_write_errors("standard output" if location == STANDARD_STREAM else location):
        if location == STANDARD_STREAM:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif Path(location).exists() and not Path(location).is_file():  # A pipe or device cannot be replaced.
            with Path(location).open("wb") as device:
                yield device
        else:
            with (
                _replace_atomically(Path(location).resolve()) as temporary_path,
                temporary_path.open("wb") as raw,
                wrap_compression(raw, location, "wb") as stream,
            ):
                yield stream


def write_json(lines: Iterable[bytes], location: Location) -> None:
    """Write chunks of complete JSON Lines. If `location` ends in .json, they become one array."""
    with open_output(location) as stream:
        if get_extension(location) != ".json":
            stream.writelines(lines)
            return
        stream.write(b"[")
        for index, chunk in enumerate(filter(None, lines)):
            stream.write((b",\n" if index else b"\n") + chunk[:-1].replace(b"\n", b",\n"))
        stream.write(b"\n]\n")


@contextmanager
def _replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path next to `path`, which replaces it if the block raises no error."""
    prefix = f".{path.name[:_MAX_NAME_LENGTH]}."
    _remove_abandoned_files(path.parent, prefix)
    temporary_path = path.with_name(f"{prefix}{secrets.token_hex(_TOKEN_BYTES)}.part")
    try:
        with temporary_path.open("xb") as lock_holder:
            _try_lock(lock_holder)
            if path.exists():
                shutil.copymode(path, temporary_path)
            yield temporary_path
            flush_to_disk(temporary_path)
            if sys.platform == "win32":  # Windows cannot rename an open file.
                lock_holder.close()
            temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _remove_abandoned_files(directory: Path, prefix: str) -> None:
    """Delete the temporary files of killed runs. A running writer holds a lock on its own."""
    for path in directory.glob(f"{glob.escape(prefix)}{'[0-9a-f]' * 2 * _TOKEN_BYTES}.part"):
        with suppress(OSError):
            with path.open("rb") as file:
                is_abandoned = _try_lock(file)
            if is_abandoned:
                path.unlink()


def _try_lock(file: IO[bytes]) -> bool:
    """Lock `file` until it is closed. Windows needs no lock, since it refuses to delete an open file."""
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def flush_to_disk(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def reject_overwrite(output: Location | None, inputs: Iterable[Location]) -> None:
    """Raise OutputError if `output` is the same file as one of `inputs`."""
    if output is None or not Path(output).is_file():
        return
    for source in inputs:
        path = Path(split_sheet_name(source)[0])
        if path.exists() and path.samefile(output):
            raise OutputError(f"The output {output} is also an input. Choose another name for it.")
