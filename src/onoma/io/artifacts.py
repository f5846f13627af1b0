"""Artifacts: the versioned directories that store knowledge bases and models.

An artifact holds `manifest.json` and a subdirectory of files that the manifest names. A new version is written next
to the old one and becomes current when the manifest is replaced, so a crash never leaves a mixture of both.
"""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile

import numpy as np

from onoma.errors import OutputError, StoreError
from onoma.io.arrays import assemble_arrays, flatten_arrays
from onoma.io.atomic import flush_to_disk, open_output, translate_write_errors
from onoma.io.streams import Location, encode_json_line

MANIFEST_FILE = "manifest.json"
LOCK_FILE = ".onoma.lock"
_ARRAYS_FILE = "trees.npz"
_DIGEST_LENGTH = 12

Record = TypeVar("Record")


@dataclass(frozen=True)
class ArtifactFormat:
    """One kind of artifact, and the newest format `version` of it that this release reads and writes."""

    kind: str
    version: int
    content_prefix: str  # Of the subdirectory's name.
    remedy: str  # The next step, for error messages.

    def read_manifest(self, directory: Path) -> dict[str, Any]:
        """Return the manifest, after checking that its files exist and have the recorded sizes."""
        if not directory.is_dir():
            raise StoreError(f"There is no {self.kind} at {directory}: no such directory. {self.remedy}")
        if not (directory / MANIFEST_FILE).exists():
            raise StoreError(f"{directory} is not a {self.kind}: it has no {MANIFEST_FILE}. {self.remedy}")
        try:
            manifest = json.loads((directory / MANIFEST_FILE).read_bytes())
            if manifest["kind"] != self.kind:
                raise StoreError(f"{directory} holds a {manifest['kind']}, not a {self.kind}. {self.remedy}")
            if manifest["format"] > self.version:
                raise StoreError(
                    f"{directory} has format {manifest['format']}, and this onoma reads up to {self.version}. "
                    "Upgrade onoma."
                )
            for name, file_info in manifest["files"].items():
                path = directory / manifest["content"] / name
                if not path.is_file() or path.stat().st_size != file_info["bytes"]:
                    raise self.make_corruption_error(directory, f"{name} is missing or has the wrong size")
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise self.make_corruption_error(directory, f"{MANIFEST_FILE} cannot be read ({error!r})") from error
        return manifest

    def verify(self, directory: Path, manifest: Mapping[str, Any]) -> None:
        """Compare every file with its checksum."""
        for name, file_info in manifest["files"].items():
            if _describe_file(directory / manifest["content"] / name) != file_info:
                raise self.make_corruption_error(directory, f"{name} has changed since it was written")

    def make_corruption_error(self, directory: Path, reason: str) -> StoreError:
        return StoreError(f"The {self.kind} at {directory} is damaged: {reason}. Restore it from a copy. {self.remedy}")

    @contextmanager
    def lock_for_writing(self, directory: Path) -> Iterator[None]:
        """Lock `directory`, which must be new, empty or an artifact of this kind."""
        with translate_write_errors(directory):
            if directory.exists() and not self._is_replaceable(directory):
                raise OutputError(f"{directory} exists and is not a {self.kind}. Choose a new or empty directory.")
            directory.mkdir(parents=True, exist_ok=True)
            with lock_directory(directory):
                yield

    def _is_replaceable(self, directory: Path) -> bool:
        if not directory.is_dir():
            return False
        try:
            return json.loads((directory / MANIFEST_FILE).read_bytes())["kind"] == self.kind
        except (OSError, ValueError, KeyError, TypeError):
            return (directory / LOCK_FILE).exists() or not any(directory.iterdir())

    def publish(self, directory: Path, staging_directory: Path, metadata: Mapping[str, Any]) -> None:
        """Make the files in `staging_directory` the current content. The caller holds `lock_for_writing`."""
        files = {}
        for path in sorted(staging_directory.iterdir()):
            flush_to_disk(path)
            files[path.name] = _describe_file(path)
        content = directory / f"{self.content_prefix}-{compute_digest([files, metadata])}"
        content.mkdir(exist_ok=True)
        for name in files:
            (staging_directory / name).replace(content / name)
        staging_directory.rmdir()
        manifest = {"kind": self.kind, "format": self.version, **metadata, "content": content.name, "files": files}
        with open_output(directory / MANIFEST_FILE) as stream:
            stream.write(json.dumps(manifest, indent=1).encode() + b"\n")
        remove_other_versions(content)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    from filelock import FileLock

    with FileLock(directory / LOCK_FILE, is_singleton=True):
        yield


def recreate_directory(path: Path) -> Path:
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    return path


def remove_other_versions(current: Path) -> None:
    """Delete the directories whose names differ from that of `current` only in the digest."""
    for other in current.parent.glob(current.name.rpartition("-")[0] + "-" + "[0-9a-f]" * _DIGEST_LENGTH):
        if other != current:
            shutil.rmtree(other, ignore_errors=True)


def compute_digest(value: Any) -> str:
    """Return a short hash of a JSON-serializable value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:_DIGEST_LENGTH]


def _describe_file(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return {"bytes": path.stat().st_size, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}


class ModelFormat:
    """The artifact of one task's model: arrays, manifest metadata and any further files."""

    def __init__(self, task: str, version: int) -> None:
        remedy = f"Train one with `onoma train {task}`, or omit `model`."
        self._format = ArtifactFormat(f"{task} model", version, "trees", remedy)

    def save(
        self, directory: Path, arrays: Mapping[str, np.ndarray], metadata: Mapping[str, Any], files: Mapping[str, bytes]
    ) -> None:
        with self._format.lock_for_writing(directory):
            staging_directory = recreate_directory(directory / "draft")
            try:
                np.savez_compressed(staging_directory / _ARRAYS_FILE, allow_pickle=False, **arrays)
                for name, content in files.items():
                    (staging_directory / name).write_bytes(content)
                self._format.publish(directory, staging_directory, metadata)
            finally:
                shutil.rmtree(staging_directory, ignore_errors=True)

    @contextmanager
    def open(self, directory: Path) -> Iterator[tuple[dict[str, Any], Path]]:
        """Yield the manifest and the content directory. A parsing error in the block is reported as corruption."""
        manifest = self._format.read_manifest(directory)
        self._format.verify(directory, manifest)
        try:
            yield manifest, directory / manifest["content"]
        except (KeyError, IndexError, TypeError, ValueError, BadZipFile) as error:
            raise self._format.make_corruption_error(directory, repr(error)) from error


def save_if_requested(model: Record, location: Location | None) -> Record:
    """Save `model` if `location` is given, and return it."""
    if location is not None:
        model.save(location)  # type: ignore[attr-defined]
    return model


def encode_json_lines(rows: Iterable[Any]) -> bytes:
    return b"".join(map(encode_json_line, rows))


def read_json_lines(path: Path) -> list[Any]:
    return list(map(json.loads, path.read_bytes().splitlines()))


def encode_arrays(record: Any, stored_keys: Mapping[str, str]) -> dict[str, np.ndarray]:
    """Return the arrays of a nested named tuple by stored key. `stored_keys` maps each dotted field path to its key."""
    return {stored_keys[path]: array for path, array in flatten_arrays(record)}


def read_arrays(record_type: type[Record], directory: Path, stored_keys: Mapping[str, str]) -> Record:
    """Load the record that was saved through `encode_arrays` with the same `stored_keys`."""
    with np.load(directory / _ARRAYS_FILE) as arrays:
        return assemble_arrays(record_type, lambda path: arrays[stored_keys[path]])


def nest_stored_keys(field: str, stored_key: str, stored_keys: Mapping[str, str]) -> dict[str, str]:
    """Return the key map of a record that is held in `field` of another record and stored under `stored_key`."""
    return {f"{field}.{path}": f"{stored_key}.{key}" for path, key in stored_keys.items()}
