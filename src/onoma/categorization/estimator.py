"""The base class of `Categorizer` and `Tagger`: their parameters, their thesaurus, and scikit-learn's protocol.

It does not inherit from scikit-learn, whose import would double the run time of a typical command.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from onoma import defaults
from onoma.categorization.thesaurus import Thesaurus
from onoma.errors import InputError, require_choice, require_fraction
from onoma.io.artifacts import ModelFormat
from onoma.io.dataframes import TableSource
from onoma.io.streams import Location
from onoma.text.pretrained import compute_vectors_fingerprint

if TYPE_CHECKING:
    from sklearn.utils import Tags

_METADATA_FILE = "known.json"  # Holds the class names and the thesaurus.


@dataclass(eq=False)
class Estimator:
    """The parameters that `Categorizer` and `Tagger` share. `Categorizer` documents them."""

    METHODS: ClassVar[tuple[str, ...]]
    FORMAT: ClassVar[ModelFormat]

    thesaurus: TableSource | None = None
    _: KW_ONLY
    families: TableSource | None = None
    method: str = defaults.METHOD
    threshold: float = defaults.CATEGORIZE_THRESHOLD
    settle_by: str = defaults.SETTLE_BY
    stop_words: Collection[str] = ()
    vectors: Location = defaults.VECTORS
    encoding: str | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's parameters, as scikit-learn requires.

        Args:
            deep: Ignored, because there are no nested estimators.

        Returns:
            The value of each parameter by name.
        """
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **parameters: Any) -> Self:
        """Set constructor parameters, as scikit-learn requires.

        Args:
            **parameters: The new values by parameter name.

        Returns:
            This estimator.

        Raises:
            InputError: A name is not a parameter.
        """
        for name in parameters:
            require_choice("parameter", name, self.get_params())
        vars(self).update(parameters)
        return self

    def __sklearn_tags__(self) -> "Tags":
        """Return scikit-learn's estimator tags."""
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def __sklearn_is_fitted__(self) -> bool:
        """Return whether the estimator was fitted or loaded."""
        return hasattr(self, "classes_")

    def _prepare_fit(self) -> None:
        """Validate the shared parameters and read the thesaurus."""
        require_choice("method", self.method, self.METHODS)
        require_fraction("threshold", self.threshold)
        self.thesaurus_ = Thesaurus.from_tables(self.thesaurus, self.families, self.settle_by, self.encoding)

    def _require_fitted(self) -> None:
        require_fraction("threshold", self.threshold)
        if not self.__sklearn_is_fitted__():
            raise InputError(f"This {type(self).__name__} is not fitted. Call `fit` first.")

    def _save_model(
        self,
        location: Location,
        arrays: Mapping[str, np.ndarray],
        manifest_fields: Mapping[str, Any],
        metadata: Mapping[str, Any],
    ) -> None:
        """Save the arguments, which are mappings by stored key, with the thesaurus and the vectors' fingerprint."""
        content = json.dumps({**metadata, "thesaurus": self.thesaurus_.to_json()}).encode()
        manifest_fields = {**manifest_fields, "vectors": compute_vectors_fingerprint(self.vectors)}
        self.FORMAT.save(Path(location), arrays, manifest_fields, {_METADATA_FILE: content})

    @contextmanager
    def _open_model(self, location: Location) -> Iterator[tuple[dict[str, Any], Path]]:
        """Load the thesaurus. Yield the manifest merged with the metadata, and the directory of the arrays."""
        with self.FORMAT.open(Path(location)) as (manifest, directory):
            metadata = json.loads((directory / _METADATA_FILE).read_bytes())
            self.thesaurus_ = Thesaurus.from_json(metadata["thesaurus"])
            yield manifest | metadata, directory

    def _set_stored_method(self, method: str) -> None:
        """Set `method`. Raise ValueError, which `_open_model` reports as corruption, if it is unknown."""
        if method not in self.METHODS:
            raise ValueError(f"the method {method!r} is unknown")
        self.method = method
