"""Saving, loading and validation of link models."""

import json
from dataclasses import fields, replace

import numpy as np
import pytest

import onoma
from onoma.kb.knowledge_base import BUNDLED_DIRECTORY
from onoma.linking.features.schema import FEATURE_NAMES
from onoma.linking.label_offsets import LabelOffset
from onoma.linking.model import GIVEN_SPANS, PRUNER, Forests, Model, Settings
from onoma.linking.stored_names import (
    STORED_FEATURE_NAMES,
    STORED_LABEL_OFFSET_KEYS,
    STORED_SETTING_KEYS,
    STORED_STAGE_NAMES,
)


def read_manifest(directory):
    return json.loads((directory / "manifest.json").read_text())


def update_manifest(directory, **changes):
    (directory / "manifest.json").write_text(json.dumps(read_manifest(directory) | changes))


@pytest.fixture
def model_directory(tmp_path):
    """A copy of the bundled model."""
    Model.load().save(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("stored_names", "python_names"),
    [
        (STORED_FEATURE_NAMES, FEATURE_NAMES),
        (STORED_STAGE_NAMES, Forests._fields),
        (STORED_SETTING_KEYS, [field.name for field in fields(Settings)]),
        (STORED_LABEL_OFFSET_KEYS, LabelOffset._fields),
    ],
    ids=["features", "stages", "settings", "label_offsets"],
)
def test_every_python_name_has_a_unique_stored_name(stored_names, python_names):
    assert sorted(stored_names) == sorted(python_names)
    assert len(set(stored_names.values())) == len(stored_names)


def test_saved_manifest_uses_the_released_names(model_directory):
    saved, released = read_manifest(model_directory), read_manifest(BUNDLED_DIRECTORY / "link")
    assert saved["settings"] == released["settings"]
    assert set(saved["features"]) >= set(released["features"])


def test_label_offsets_round_trip_under_their_stored_names(tmp_path):
    entries = (LabelOffset(PRUNER, "java", "Java", 1.5), LabelOffset(GIVEN_SPANS, "denver", "Denver", -2.0))
    replace(Model.load(), label_offsets=entries).save(tmp_path)
    lines = (tmp_path / read_manifest(tmp_path)["content"] / "habits.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == [
        {"stage": "shortlister", "name": "java", "entity": "Java", "offset": 1.5},
        {"stage": "given", "name": "denver", "entity": "Denver", "offset": -2.0},
    ]
    assert Model.load(tmp_path).label_offsets == entries


def test_corrupt_or_newer_model_is_rejected(model_directory):
    arrays_path = model_directory / read_manifest(model_directory)["content"] / "trees.npz"
    arrays_path.write_bytes(arrays_path.read_bytes()[::-1])
    with pytest.raises(onoma.StoreError, match="damaged"):
        onoma.Linker(model=model_directory)
    update_manifest(model_directory, format=99)
    with pytest.raises(onoma.StoreError, match="Upgrade onoma"):
        onoma.Linker(model=model_directory)


def test_unknown_feature_is_rejected(model_directory):
    update_manifest(model_directory, features=[*read_manifest(model_directory)["features"], "form.future"])
    with pytest.raises(onoma.StoreError, match=r"form\.future.*Upgrade onoma"):
        Model.load(model_directory)


@pytest.mark.parametrize("stage", Forests._fields)
@pytest.mark.parametrize(
    ("field", "corrupt_array"),
    [
        ("split_feature", lambda array: np.full_like(array, len(FEATURE_NAMES))),
        # Remapping would turn these into valid uint8 columns, so only validation before it detects them.
        ("split_feature", lambda array: np.full(array.shape, -1, np.int8)),
        ("split_threshold", lambda array: array[:, :-1]),
        ("leaf_value", lambda array: array.astype(np.float64)),
    ],
    ids=["feature_out_of_range", "negative_feature", "wrong_shape", "wrong_dtype"],
)
def test_invalid_forest_is_rejected(tmp_path, stage, field, corrupt_array):
    model = Model.load()
    forest = model.get_forest(stage)
    model.replace_forest(stage, forest._replace(**{field: corrupt_array(getattr(forest, field))})).save(tmp_path)
    with pytest.raises(onoma.StoreError, match="ValueError"):
        Model.load(tmp_path)


@pytest.mark.parametrize("size", [-1, 2.5, "6", 2**63])
def test_invalid_window_size_is_rejected(tmp_path, size):
    replace(Model.load(), settings=Settings(near_window=size)).save(tmp_path)
    with pytest.raises(onoma.StoreError, match="window size"):
        Model.load(tmp_path)
