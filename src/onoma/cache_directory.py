"""The directory for derived indexes and compiled kernels."""

import os
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

_OWNER_ONLY = 0o700


def get_cache_directory() -> Path:
    """Return the directory that ONOMA_CACHE names, or else the default one."""
    return Path(os.environ.get("ONOMA_CACHE") or _get_default_directory())


@cache
def _get_default_directory() -> Path:
    """Return the user's cache directory or, if that is not writable, a private temporary one."""
    from platformdirs import user_cache_path

    with suppress(OSError):
        if os.access(directory := user_cache_path("onoma", ensure_exists=True), os.W_OK):
            return directory
    # Compiled code is loaded from this directory, so no other user may have write access to it.
    with suppress(OSError, AttributeError):
        directory = Path(tempfile.gettempdir(), f"onoma-{os.getuid()}")
        directory.mkdir(_OWNER_ONLY, exist_ok=True)
        status = directory.lstat()
        if status.st_uid == os.getuid() and status.st_mode == stat.S_IFDIR | _OWNER_ONLY:
            return directory
    return Path(tempfile.mkdtemp(prefix="onoma-"))
