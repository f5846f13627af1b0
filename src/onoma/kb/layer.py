"""The stored state of a knowledge base: its directory, its manifest and the layers that it extends."""

from pathlib import Path
from typing import Any

from onoma.io.artifacts import ArtifactFormat

KB_FORMAT = ArtifactFormat("knowledge base", 1, "tables", "Build one with `onoma kb build`, or omit `kb`.")


class StoredLayer:
    """A knowledge-base directory at the time it was opened, without its index.

    Attributes:
        path: The resolved directory.
        manifest: The content of its manifest.json.
        base: The layer that it extends, if any.
        edit_revision: The revision of its edits, or None if it has never been edited.
        is_bundled: Whether it is the knowledge base that is installed with onoma.
        version: A value that changes whenever the tables or the edits of any layer change.
    """

    def __init__(
        self,
        path: Path,
        manifest: dict[str, Any],
        base: "StoredLayer | None",
        edit_revision: str | None,
        is_bundled: bool,
    ) -> None:
        self.path = path
        self.manifest = manifest
        self.base = base
        self.edit_revision = edit_revision
        self.is_bundled = is_bundled
        self.version: tuple[Any, ...] = (manifest["content"], edit_revision, base and base.version)

    @property
    def root(self) -> "StoredLayer":
        """The bottom layer, from whose tables the index is derived."""
        return self.base.root if self.base else self

    @property
    def tables_directory(self) -> Path:
        """The directory of this layer's Parquet files."""
        return self.path / self.manifest["content"]

    @property
    def has_edits(self) -> bool:
        """Whether any layer or edit modifies the tables of the root."""
        return self.base is not None or self.edit_revision is not None

    @property
    def has_qids(self) -> bool:
        """Whether any entity can have a Wikidata id."""
        return self.has_edits or bool(self.manifest.get("qids"))

    def verify(self) -> None:
        """Compare this layer's files with their checksums.

        Raises:
            StoreError: A file has changed since it was written.
        """
        KB_FORMAT.verify(self.path, self.manifest)
