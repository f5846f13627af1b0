"""The linker's model: its forests, settings and label offsets, and their serialization."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from onoma.boosting import FOREST_STORED_KEYS, Forest
from onoma.errors import StoreError
from onoma.io.artifacts import (
    ModelFormat,
    encode_arrays,
    encode_json_lines,
    nest_stored_keys,
    read_arrays,
    read_json_lines,
)
from onoma.io.streams import Location
from onoma.kb.knowledge_base import BUNDLED_DIRECTORY
from onoma.linking.features.schema import FEATURE_NAMES
from onoma.linking.label_offsets import LabelOffset
from onoma.linking.stored_names import (
    LABEL_OFFSETS_FILE,
    STORED_FEATURE_NAMES,
    STORED_LABEL_OFFSET_KEYS,
    STORED_SETTING_KEYS,
    STORED_STAGE_NAMES,
)

MODEL_FORMAT = ModelFormat("link", 1)

# Stage names, which are the fields of `Forests`.
MENTION_DETECTOR, PRUNER, RANKER = "mention_detector", "pruner", "ranker"
KINDS = ("all", "names")
GIVEN_SPANS = "given_spans"  # The task for `spans=True`, where only the entity is uncertain. It is not a `kind`.

_STORED_ARRAY_KEYS = {
    path: key
    for stage, stored_stage in STORED_STAGE_NAMES.items()
    for path, key in nest_stored_keys(stage, stored_stage, FOREST_STORED_KEYS).items()
}


@dataclass(frozen=True)
class Settings:
    """The hyperparameters that are stored with a model.

    Attributes:
        near_window: The number of words on each side of a span in its near context.
        wide_window: The number of words on each side of a span in its wide context.
        min_topic_size: The minimum number of surface forms in a topic.
        min_mention_probability: Spans that the mention detector scores lower are dropped.
        min_candidate_ratio: Candidates below this fraction of their span's highest probability are pruned.
        all_threshold: The default threshold for `kind='all'`. For calibrated scores, the threshold that maximizes F1
            is about half of that F1.
        names_threshold: The default threshold for `kind='names'`.
    """

    near_window: int = 6
    wide_window: int = 46
    min_topic_size: int = 6
    min_mention_probability: float = 0.05
    min_candidate_ratio: float = 0.04
    all_threshold: float = 0.2
    names_threshold: float = 0.3

    def get_threshold(self, kind: str) -> float:
        """Return the default threshold for `kind`."""
        return self.names_threshold if kind == "names" else self.all_threshold

    def validate(self) -> None:
        """Raise ValueError unless the window sizes, from which a kernel computes token indices, are valid."""
        for size in (self.near_window, self.wide_window):
            if not isinstance(size, int) or not 0 <= size <= np.iinfo(np.int32).max:
                raise ValueError(f"the window size {size!r} is not a non-negative 32-bit integer")


class Forests(NamedTuple):
    """The forest of each stage, in cascade order. The last three are the abstain models, one per task."""

    mention_detector: Forest
    pruner: Forest
    ranker: Forest
    all: Forest
    names: Forest
    given_spans: Forest


@dataclass(frozen=True)
class Model:
    """A trained linker model. It is independent of the knowledge base.

    Attributes:
        forests: The boosted trees of each stage.
        settings: The hyperparameters and default thresholds.
        label_offsets: The score offsets of specific names, from fine-tuning.
    """

    forests: Forests
    settings: Settings
    label_offsets: tuple[LabelOffset, ...] = ()

    def get_forest(self, stage: str) -> Forest:
        """Return the forest of `stage`."""
        return getattr(self.forests, stage)

    def replace_forest(self, stage: str, forest: Forest) -> "Model":
        """Return a copy of the model with `forest` at `stage`."""
        return replace(self, forests=self.forests._replace(**{stage: forest}))

    def save(self, location: Location) -> None:
        """Save the model.

        Args:
            location: A directory that is new, is empty or holds a link model.

        Raises:
            OutputError: The directory cannot be written or has other content.
        """
        details = {
            "settings": _rename_keys(asdict(self.settings), STORED_SETTING_KEYS),
            "features": [STORED_FEATURE_NAMES[name] for name in FEATURE_NAMES],
        }
        files = {LABEL_OFFSETS_FILE: encode_json_lines(map(_encode_label_offset, self.label_offsets))}
        MODEL_FORMAT.save(Path(location), encode_arrays(self.forests, _STORED_ARRAY_KEYS), details, files)

    @classmethod
    def load(cls, location: Location | None = None) -> "Model":
        """Load a model.

        Args:
            location: The model's directory. The default is the bundled model.

        Returns:
            The model.

        Raises:
            StoreError: The model is missing or corrupt, or requires a newer version of onoma.
        """
        if location is None:
            return _load_bundled_model()
        with MODEL_FORMAT.open(Path(location)) as (manifest, directory):
            stored_forests = read_arrays(Forests, directory, _STORED_ARRAY_KEYS)
            columns = _find_feature_columns(manifest["features"], location)
            for forest in stored_forests:
                forest.validate(len(columns))
            forests = [forest._replace(split_feature=columns[forest.split_feature]) for forest in stored_forests]
            settings = Settings(**_rename_keys(dict(manifest["settings"]), _invert_map(STORED_SETTING_KEYS)))
            settings.validate()
            label_offsets = tuple(map(_decode_label_offset, read_json_lines(directory / LABEL_OFFSETS_FILE)))
            return cls(Forests(*forests), settings, label_offsets)


@cache
def _load_bundled_model() -> Model:
    return Model.load(BUNDLED_DIRECTORY / "link")


def _find_feature_columns(stored_features: Sequence[str], location: Location) -> np.ndarray:
    """Return the current column of each of `stored_features`, since later versions may add and reorder features."""
    columns = {STORED_FEATURE_NAMES[name]: column for column, name in enumerate(FEATURE_NAMES)}
    if unknown := sorted(set(stored_features) - columns.keys()):
        raise StoreError(f"The model at {location} uses features that this version lacks: {unknown}. Upgrade onoma.")
    return np.array([columns[feature] for feature in stored_features], np.uint8)


def _encode_label_offset(entry: LabelOffset) -> dict[str, Any]:
    return _rename_keys(entry._replace(stage=STORED_STAGE_NAMES[entry.stage])._asdict(), STORED_LABEL_OFFSET_KEYS)


def _decode_label_offset(row: Mapping[str, Any]) -> LabelOffset:
    entry = LabelOffset(**{field: row[key] for field, key in STORED_LABEL_OFFSET_KEYS.items()})
    return entry._replace(stage=_invert_map(STORED_STAGE_NAMES)[entry.stage])


def _rename_keys(record: Mapping[str, Any], new_keys: Mapping[str, str]) -> dict[str, Any]:
    return {new_keys[key]: value for key, value in record.items()}


def _invert_map(mapping: Mapping[str, str]) -> dict[str, str]:
    return {value: key for key, value in mapping.items()}
