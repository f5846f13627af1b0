"""A disk cache of derived arrays, which are built once and then memory-mapped."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from onoma.io.arrays import map_arrays
from onoma.io.artifacts import lock_directory, recreate_directory, remove_other_versions
from onoma.io.atomic import flush_to_disk, translate_write_errors

Record = TypeVar("Record")


def try_map_arrays(record_type: type[Record], directory: Path) -> Record | None:
    """Map the arrays in `directory`. Return None if any is missing or truncated, or if the record is invalid.

    A record type can define a `validate` method that raises ValueError for arrays that kernels cannot safely read.
    """
    try:
        record = map_arrays(record_type, directory)
        if hasattr(record, "validate"):
            record.validate()
    except (OSError, ValueError, EOFError):
        return None
    return record


def load_or_build(record_type: type[Record], directory: Path, write: Callable[[Path], None]) -> Record:
    """Map the arrays in `directory`, calling `write` to create them if necessary. Its name must end in a digest."""
    if record := try_map_arrays(record_type, directory):
        return record
    with translate_write_errors(f"the index in {directory.parent} (ONOMA_CACHE moves the cache)"):
        directory.parent.mkdir(parents=True, exist_ok=True)
        with lock_directory(directory.parent):
            if not try_map_arrays(record_type, directory):  # Another process may have built it in the meantime.
                staging_directory = recreate_directory(directory.with_name(f"draft-{record_type.__name__.lower()}"))
                write(staging_directory)
                for path in staging_directory.glob("*.npy"):
                    flush_to_disk(path)
                recreate_directory(directory).rmdir()
                staging_directory.rename(directory)
                remove_other_versions(directory)
            return map_arrays(record_type, directory)
