"""`KnowledgeBase`: opens a stored layer, and provides its index and entity lookup on first use."""

import os
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onoma.errors import StoreError
from onoma.io.streams import Location
from onoma.kb.edits import EditStore, MergedEdits
from onoma.kb.layer import KB_FORMAT, StoredLayer

if TYPE_CHECKING:
    from onoma.kb.index import Index
    from onoma.kb.index_cache import Indexes
    from onoma.kb.lookup import EntityLookup, Sense

DEFAULT_KB = "default"
BUNDLED_DIRECTORY = Path(__file__).resolve().parent.parent / "bundled"
_BUNDLED_KB_DIRECTORY = BUNDLED_DIRECTORY / "kb"
_MAX_LAYER_DEPTH = 16
_SHARED_INSTANCE_COUNT = 4
# The manifest keys that a root layer must have, with their types.
_ROOT_MANIFEST_TYPES = {
    "entities": int,
    "documents": int,
    "links": int,
    "sources": list,
    "settings": dict,
    "vectors": dict,
}


class KnowledgeBase(StoredLayer):
    """A knowledge base at the time it was opened. Later edits and builds require a new instance.

    An instance is pickled as its path, so that worker processes reopen it.

    Args:
        path: The directory of a knowledge base. None and 'default' select the bundled one.

    Attributes:
        path: The resolved directory.
        manifest: The content of its manifest.json.

    Raises:
        StoreError: The directory is missing, corrupt, not a knowledge base or in a newer format.

    Examples:
        >>> kb = onoma.KnowledgeBase()
        >>> kb
        KnowledgeBase('default')
        >>> kb.senses("Vermont")[0].entity
        'Vermont'
    """

    def __init__(self, path: Location | None = None) -> None:
        layer = _open_layer(path)
        super().__init__(layer.path, layer.manifest, layer.base, layer.edit_revision, layer.is_bundled)

    @classmethod
    def coerce(cls, source: "KnowledgeBase | Location | None") -> "KnowledgeBase":
        """Convert the value of a `kb` parameter to a knowledge base.

        Args:
            source: A knowledge base, its directory, or None for the bundled one.

        Returns:
            `source` itself if it is a knowledge base. Otherwise a shared instance of the current version.

        Raises:
            StoreError: The knowledge base cannot be opened.
        """
        return source if isinstance(source, KnowledgeBase) else _open_shared(source)

    def __reduce__(self) -> tuple[Any, ...]:
        """Return the call that reopens the knowledge base from its path."""
        return _open_shared, (None if self.is_bundled else self.path,)

    def __repr__(self) -> str:
        """Return the expression that opens this knowledge base."""
        return f"KnowledgeBase({DEFAULT_KB if self.is_bundled else str(self.path)!r})"

    @cached_property
    def index(self) -> "Index":
        """The memory-mapped index with the edits applied. It is rebuilt if it is missing, stale or inconsistent."""
        return self._indexes.edited

    @property
    def root_index(self) -> "Index":
        """The memory-mapped index of the bottom layer, without any edits."""
        return self._indexes.root

    @cached_property
    def _indexes(self) -> "Indexes":
        from onoma.kb.index_cache import open_indexes

        return open_indexes(self)

    @cached_property
    def lookup(self) -> "EntityLookup":
        """The lookup of entity details by id, name or title prefix."""
        from onoma.kb.lookup import EntityLookup

        return EntityLookup(self, MergedEdits.from_kb(self))

    def senses(self, name: str) -> "list[Sense]":
        """List the entities that a name can refer to.

        Args:
            name: A name, in any letter case, or an entity id.

        Returns:
            The senses, most probable first, or an empty list. Each has the attributes `entity`, `prior`, `links`,
            `views`, `title`, `description`, `url` and `qid`.

        Raises:
            StoreError: The index cannot be derived because the tables or edits are corrupt.
        """
        return self.lookup.get_senses(name)

    def summarize(self) -> dict[str, Any]:
        """Summarize the size, sources and settings of the knowledge base.

        Returns:
            The record that `onoma kb show` prints.

        Raises:
            StoreError: The tables or edits are corrupt.
        """
        root_manifest = self.root.manifest
        edited_entities, edited_names, _ = EditStore(self.path).read_edits()
        return {
            "path": str(self.path),
            "format": self.manifest["format"],
            "extends": self.manifest.get("extends"),
            "entities": len(self.index.entities.stats) if self.has_edits else root_manifest["entities"],
            "edited_entities": len(edited_entities),
            "edited_names": len(edited_names),
            "documents": root_manifest["documents"],
            "corpora": ", ".join(dict.fromkeys(source["corpus"] for source in root_manifest["sources"])),
            "vectors": root_manifest["vectors"]["name"],
            "language": root_manifest["settings"]["language"],
            "credit": root_manifest["settings"]["credit"],
        }

    def get_relative_reference(self, directory: Path) -> str:
        """Return the manifest value by which a layer extends this knowledge base.

        Args:
            directory: The directory of the extending layer.

        Returns:
            'default' for the bundled knowledge base. Otherwise a relative path, so that both can be moved together.

        Raises:
            StoreError: `directory` is this knowledge base or one that it extends.
        """
        layer: StoredLayer | None = self
        while layer:
            if layer.path == directory.resolve():
                raise StoreError(f"The knowledge base at {directory} cannot extend itself. Choose another directory.")
            layer = layer.base
        return DEFAULT_KB if self.is_bundled else Path(os.path.relpath(self.path, directory.resolve())).as_posix()

    def find_entity_row(self, entity: str) -> int:
        """Find an entity in the index, without following redirects.

        Args:
            entity: The entity id.

        Returns:
            The row in `index.entities`, or -1.
        """
        if entity in self._added_rows:
            return self._added_rows[entity]
        return self.root_index.entities.ids.find(entity, self.root.manifest["entities"])

    @cached_property
    def _added_rows(self) -> dict[str, int]:
        """The index rows of the entities that edits and layers add or rename, by id."""
        rows = [*self._indexes.renamed_rows, *range(self.root.manifest["entities"], len(self.index.entities.stats))]
        return dict(zip(self.index.entities.ids.take(rows), rows, strict=True))


def _open_layer(location: Location | None, depth: int = 0) -> StoredLayer:
    """Return the layer at `location` with those that it extends. `depth` is the number of layers above it."""
    directory = _BUNDLED_KB_DIRECTORY if location is None or location == DEFAULT_KB else Path(location)
    manifest = KB_FORMAT.read_manifest(directory)
    path = directory.resolve()
    extends = manifest.get("extends")
    has_root_keys = all(isinstance(manifest.get(key), key_type) for key, key_type in _ROOT_MANIFEST_TYPES.items())
    if extends is None and not has_root_keys:
        raise KB_FORMAT.make_corruption_error(directory, "its manifest is incomplete")
    if depth > _MAX_LAYER_DEPTH:
        raise StoreError(f"The knowledge base at {directory} extends itself, or more than {_MAX_LAYER_DEPTH} others.")
    base = None if extends is None else _open_layer(DEFAULT_KB if extends == DEFAULT_KB else path / extends, depth + 1)
    return StoredLayer(path, manifest, base, EditStore(path).read_revision(), path == _BUNDLED_KB_DIRECTORY)


def _open_shared(location: Location | None) -> KnowledgeBase:
    """Return the current version of a knowledge base. Repeated calls, as in workers, share one memory mapping."""
    layer = _open_layer(location)
    return _open_version(layer.path, layer.version)


@lru_cache(_SHARED_INSTANCE_COUNT)
def _open_version(path: Path, version: tuple[Any, ...]) -> KnowledgeBase:
    """Return the knowledge base at `path`. `version` only serves as part of the cache key."""
    return KnowledgeBase(path)
