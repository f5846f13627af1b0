"""The trained match model, which applies to other tables with the same columns, and its stored format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onoma.errors import InputError
from onoma.io.artifacts import ModelFormat, encode_arrays, read_arrays
from onoma.io.streams import Location
from onoma.matching import measures

MODEL_FORMAT = ModelFormat("match", 1)

# The values of these maps are stored in users' models, and must not change. A measure's weight is stored under
# "field: measure".
_STORED_KEYS = {"names": "names", "weights": "weights"}
_STORED_PAIR_FEATURE_NAMES = {
    "heuristic_log_odds": "plain odds",
    "agreement": "agreement",
    "review_log_odds": "reviews",
    "has_reviews": "has reviews",
}
_STORED_MEASURE_NAMES = {
    measures.PRESENT: "present",
    measures.MIN_COVERAGE: "least_found",
    measures.MAX_COVERAGE: "most_found",
    measures.SHARED_INFORMATION: "information",
    measures.EDIT_SIMILARITY: "spelling",
    measures.SHARED_NUMBERS: "numbers_shared",
    measures.CONFLICTING_NUMBERS: "numbers_clash",
    measures.MISSING_NUMBERS: "number_missing",
    measures.SHARED_CODE: "code_shared",
    measures.MISSING_CODE: "code_missing",
    measures.AMOUNT_SIMILARITY: "closeness",
}
_STORED_INTERCEPT_NAME = "intercept"
_FIELD_SEPARATOR = ": "


def list_weight_names(
    pair_features: Sequence[str], field_names: Sequence[str], field_measures: Sequence[int]
) -> list[str]:
    """Return the stored names of the weights of `pair_features`, of each field's measures, and of the intercept."""
    return [
        *(_STORED_PAIR_FEATURE_NAMES[feature] for feature in pair_features),
        *(
            f"{field_name}{_FIELD_SEPARATOR}{_STORED_MEASURE_NAMES[measure]}"
            for field_name in field_names
            for measure in field_measures
        ),
        _STORED_INTERCEPT_NAME,
    ]


class _ModelArrays(NamedTuple):
    """The arrays of a stored model."""

    names: np.ndarray  # str [weight]
    weights: np.ndarray  # float64 [weight]

    def validate(self) -> None:
        """Raise ValueError unless there is one finite weight for each name."""
        if self.names.ndim != 1 or self.weights.shape != self.names.shape:
            raise ValueError(f"names has the shape {self.names.shape}, and weights {self.weights.shape}")
        if self.names.dtype.kind != "U" or self.weights.dtype.kind != "f" or not np.isfinite(self.weights).all():
            raise ValueError("names must be strings, and weights finite floats")


@dataclass(frozen=True)
class MatchModel:
    """The result of `train_match`.

    Attributes:
        method: The method that the model was trained for.
        weights: The weight of each feature by name. It is empty if `distance` is set.
        distance: The maximum distance of a match, for the paper's methods on tables that share no field.
    """

    method: str
    weights: Mapping[str, float]
    distance: float | None = None

    @classmethod
    def _from_arrays(cls, method: str, arrays: _ModelArrays, distance: float | None) -> "MatchModel":
        arrays.validate()
        if not isinstance(method, str) or not isinstance(distance, int | float | None):
            raise ValueError(f"method is {method!r} and distance is {distance!r}; expected a string and a number")
        return cls(method, dict(zip(arrays.names.tolist(), arrays.weights.tolist(), strict=True)), distance)

    def select_weights(self, names: Sequence[str]) -> np.ndarray:
        """Return the weights in the order of `names`.

        Args:
            names: The weight names of the tables to match.

        Returns:
            The weight of each name, or 0 if the model has none.

        Raises:
            InputError: The model has weights that are not in `names`, or has no weights.
        """
        if missing := sorted({name.rpartition(_FIELD_SEPARATOR)[0] for name in self.weights.keys() - set(names)}):
            raise InputError(f"The model compares {', '.join(missing)}, which these tables do not share. Retrain it.")
        if not self.weights:
            raise InputError("The model was trained on reviews only, but these tables share fields. Retrain it.")
        return np.array([self.weights.get(name, 0) for name in names])

    def save(self, location: Location) -> None:
        """Save the model.

        Args:
            location: A directory that is new, empty or holds a match model.

        Raises:
            OutputError: The directory cannot be written.
        """
        arrays = _ModelArrays(np.array(list(self.weights), str), np.array(list(self.weights.values())))
        settings = {"method": self.method, "distance": self.distance}
        MODEL_FORMAT.save(Path(location), encode_arrays(arrays, _STORED_KEYS), settings, {})

    @classmethod
    def load(cls, location: Location) -> "MatchModel":
        """Load a saved model.

        Args:
            location: The model's directory.

        Returns:
            The model.

        Raises:
            StoreError: The model is missing, corrupt or in a newer format.
        """
        with MODEL_FORMAT.open(Path(location)) as (manifest, directory):
            arrays = read_arrays(_ModelArrays, directory, _STORED_KEYS)
            return cls._from_arrays(manifest["method"], arrays, manifest["distance"])
