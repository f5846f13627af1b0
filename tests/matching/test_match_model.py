"""Checks the stored format of the match model."""

import numpy as np
import pytest

import onoma
from onoma.matching.model import MODEL_FORMAT, MatchModel


def test_weights_have_the_released_names(make_records):
    model = onoma.train_match(make_records(range(20), "l")[["id", "d"]])
    measure_names = "present least_found most_found information spelling numbers_shared numbers_clash".split()
    measure_names += ["number_missing", "code_shared", "code_missing", "closeness"]
    pair_feature_names = ["plain odds", "agreement", "reviews", "has reviews"]
    assert list(model.weights) == [*pair_feature_names, *(f"d: {name}" for name in measure_names), "intercept"]


@pytest.mark.parametrize("model", [MatchModel("default", {"intercept": 1.5}), MatchModel("wmd", {}, 0.8)])
def test_saved_model_loads_unchanged(model, tmp_path):
    model.save(tmp_path / "model")
    assert MatchModel.load(tmp_path / "model") == model


@pytest.mark.parametrize(
    ("names", "weights", "distance"),
    [
        (["intercept"], [1.0, 2.0], None),
        (["intercept"], [[1.0]], None),
        (["intercept"], [np.nan], None),
        (["intercept"], ["1"], None),
        ([1], [1.0], None),
        (["intercept"], [1.0], "far"),
    ],
)
def test_invalid_model_raises_store_error(names, weights, distance, tmp_path):
    arrays = {"names": np.array(names), "weights": np.array(weights)}
    MODEL_FORMAT.save(tmp_path / "model", arrays, {"method": "default", "distance": distance}, {})
    with pytest.raises(onoma.StoreError, match="ValueError"):
        onoma.Matcher(model=tmp_path / "model")
