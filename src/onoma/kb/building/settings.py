"""The settings of a build."""

from dataclasses import dataclass
from typing import Any

from onoma import defaults
from onoma.kb.tables import DEFAULT_COMPRESSION_LEVEL
from onoma.text.language_statistics import ENGLISH

TRAINED_VECTORS = "train"


@dataclass(frozen=True)
class BuildSettings:
    """The settings that affect a knowledge base's tables. They are recorded in its manifest.

    Attributes:
        vectors: The source of the word vectors, or TRAINED_VECTORS to train them on the corpus.
        language: The language code of the sources.
        infer_redirects: Whether to infer redirects if no source has any.
        keep_descriptions: Whether to store the descriptions, in addition to using them for the vectors.
        max_entities: The maximum number of entities. The most popular are kept.
        max_vectors: The maximum number of stored entity vectors. Less popular entities use their title's vector.
        compression_level: The Zstandard level of the Parquet files.
        credit: The attribution of the sources.
        url_prefix: The prefix that makes an entity id a URL.
    """

    vectors: str = defaults.VECTORS
    language: str = ENGLISH
    infer_redirects: bool = defaults.INFER_REDIRECTS
    keep_descriptions: bool = True
    max_entities: int | None = None
    max_vectors: int | None = None
    compression_level: int = DEFAULT_COMPRESSION_LEVEL
    credit: str | None = None
    url_prefix: str | None = None

    def to_manifest(self) -> dict[str, Any]:
        """Return the `settings` object of the manifest. Its keys are part of the stored format."""
        return {
            "vectors": self.vectors,
            "language": self.language,
            "infer_redirects": self.infer_redirects,
            "keep_descriptions": self.keep_descriptions,
            "most_entities": self.max_entities,
            "most_vectors": self.max_vectors,
            "compression_level": self.compression_level,
            "credit": self.credit,
            "url_prefix": self.url_prefix,
        }
