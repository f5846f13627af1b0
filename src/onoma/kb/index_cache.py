"""The cache of arrays derived from a knowledge base. A change to its tables or edits invalidates them."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from onoma.cache_directory import get_cache_directory
from onoma.errors import StoreError
from onoma.io.arrays import reserve_capacity, save_arrays
from onoma.io.artifacts import compute_digest
from onoma.io.cache import load_or_build, try_map_arrays
from onoma.kb.edits import MergedEdits
from onoma.kb.index import INDEX_VERSION, Index
from onoma.kb.layer import StoredLayer
from onoma.kb.patch import Patch, apply_patch
from onoma.progress import log_message

Record = TypeVar("Record")

_DEFAULT_MEMORY_LIMIT = 700 << 20  # Bytes for DuckDB when an index is built on first use.
_MIN_ENTITIES_TO_LOG = 50_000  # Smaller knowledge bases are indexed without a noticeable delay.


class Indexes(NamedTuple):
    """The index of a knowledge base before and after its edits."""

    root: Index  # Its ids are sorted, which those of `edited` are not if any is renamed.
    edited: Index
    renamed_rows: list[int]  # The rows of the root's entities that have an own id in `edited`.


def open_index(kb: StoredLayer, memory_limit: int = _DEFAULT_MEMORY_LIMIT) -> Index:
    """Map the index of the root of `kb` and apply the edits. `memory_limit` is in bytes, and applies to a rebuild."""
    return open_indexes(kb, memory_limit).edited


def open_indexes(kb: StoredLayer, memory_limit: int = _DEFAULT_MEMORY_LIMIT) -> Indexes:
    """Map the index of the root of `kb`, with and without the edits."""
    index, directory = _load_index(kb.root, memory_limit)
    if not kb.has_edits:
        return Indexes(index, index, [])
    patch, _ = load_derived_arrays(kb, Patch, kb.version, lambda output: _write_patch(kb, index, output))
    return Indexes(index, apply_patch(index, directory, patch), patch.renamed_rows.tolist())


def open_root_index(kb: StoredLayer) -> Index:
    """Map the index of the root of `kb`, without any edits."""
    return _load_index(kb.root, _DEFAULT_MEMORY_LIMIT)[0]


def _load_index(root: StoredLayer, memory_limit: int) -> tuple[Index, Path]:
    return load_derived_arrays(
        root, Index, root.manifest["content"], lambda output: _write_index(root, output, memory_limit)
    )


def load_derived_arrays(
    kb: StoredLayer, record_type: type[Record], version: object, write_arrays: Callable[[Path], None]
) -> tuple[Record, Path]:
    """Map the `record_type` arrays for `version`, and return them with their directory.

    If they are missing or invalid, `write_arrays` first writes them into the directory that it receives. They are
    stored in the knowledge base or, if that is bundled or read-only, in the user's cache.
    """
    name = f"{record_type.__name__.lower()}-{compute_digest([version, INDEX_VERSION])}"
    directory = kb.path / "derived" / name
    if record := try_map_arrays(record_type, directory):
        return record, directory
    if kb.is_bundled or not os.access(kb.path, os.W_OK):
        directory = get_cache_directory() / compute_digest(version) / name
    return load_or_build(record_type, directory, write_arrays), directory


# The writers import their builders lazily, because mapping a built index must not load PyArrow or DuckDB.


def _write_index(root: StoredLayer, output_directory: Path, memory_limit: int) -> None:
    root.verify()
    entity_count = root.manifest["entities"]
    if entity_count >= _MIN_ENTITIES_TO_LOG:
        log_message(f"Indexing {entity_count:,} entities into {output_directory.parent}. This happens once.")
    from onoma.kb.indexing.builder import build_index
    from onoma.text.pretrained import load_default_vectors

    checksum = root.manifest["vectors"].get("checksum")
    if checksum is not None and checksum != load_default_vectors().compute_checksum():
        raise StoreError(
            f"The knowledge base at {root.path} was built with other default word vectors than those installed. "
            "Install the version of wordllama that it was built with, or rebuild it."
        )
    build_index(root.tables_directory, output_directory, root.manifest["links"], memory_limit)
    reserve_capacity(output_directory)


def _write_patch(kb: StoredLayer, index: Index, output_directory: Path) -> None:
    from onoma.kb.indexing.patch import build_patch
    from onoma.kb.lookup import find_stored_rows

    edits = MergedEdits.from_kb(kb)
    ids = {*edits.entities, *edits.hidden_entities, *(entity for entity, _ in edits.hidden_names)} - edits.own_ids
    rows = find_stored_rows(kb.root, index, [*ids, *edits.same_as.values()])
    stored_rows = {entity: rows[entity] for entity in ids if entity in rows}
    stored_rows |= {entity: rows[target] for entity, target in edits.same_as.items() if target in rows}
    save_arrays(build_patch(index, edits, stored_rows), output_directory)
