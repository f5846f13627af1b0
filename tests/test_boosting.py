import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st

from onoma.boosting import Forest, convert_to_forest, train_booster, train_forest

pytestmark = pytest.mark.kernels


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(1, 7), st.integers(2, 300), st.booleans())
def test_kernel_matches_xgboost(seed, depth, size, is_ranker):
    random = np.random.default_rng(seed)
    rows, unseen = random.integers(0, 256, (2, size, 5), np.uint8)
    labels = rows[:, 0] // 2 + random.integers(0, 128, size) > rows[:, 1]
    groups = np.arange(size) // 4 if is_ranker else None
    booster = train_booster(rows, labels, {"rounds": 6, "max_depth": depth, "nthread": 1}, groups=groups)
    expected = booster.predict(xgboost.DMatrix(unseen, base_margin=np.zeros(size)), output_margin=True)
    assert convert_to_forest(booster, depth).predict(unseen) == pytest.approx(expected, abs=1e-5)


def test_concatenated_forests_sum_their_scores():
    rows = np.random.default_rng(0).integers(0, 256, (200, 3), np.uint8)
    shallow, deep = (train_forest(rows, rows[:, 0] > rows[:, 1], {"rounds": 3, "max_depth": depth}) for depth in (2, 4))
    expected = 2 * shallow.predict(rows) + 1 + deep.predict(rows)
    assert shallow.rescale(2, 1).concatenate(deep).predict(rows) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("field", "array"),
    [
        ("split_feature", np.full((1, 2), 3, np.uint8)),
        ("split_feature", np.zeros((1, 2), np.int64)),
        ("split_threshold", np.zeros((2, 2), np.uint8)),
        ("leaf_value", np.zeros((1, 4), np.float32)),
    ],
)
def test_validation_rejects_trees_that_the_kernel_would_read_out_of_bounds(field, array):
    Forest.constant().validate(3)
    with pytest.raises(ValueError, match="tree"):
        Forest.constant()._replace(**{field: array}).validate(3)
