"""Opens ZIP containers, such as workbooks and Word documents, after checking their expanded size."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

from onoma.errors import InputError
from onoma.io.streams import make_size_error


@contextmanager
def open_archive(
    stream: IO[bytes], name: str, max_bytes: int, is_counted: Callable[[str], bool] = bool
) -> Iterator[zipfile.ZipFile]:
    """Open a ZIP file whose members expand to at most `max_bytes`. `is_counted` selects the members by name."""
    try:
        with zipfile.ZipFile(stream) as archive:
            if sum(member.file_size for member in archive.infolist() if is_counted(member.filename)) > max_bytes:
                raise make_size_error(f"{name}, when expanded,", max_bytes)
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise InputError(f"{name} is damaged or encrypted ({error}). Save it again without a password.") from error
