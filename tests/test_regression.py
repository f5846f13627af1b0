import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import log_softmax

from onoma.regression import fit_logistic_regression

SEEDS = st.integers(0, 10_000)


@given(SEEDS, st.integers(1, 200), st.integers(1, 25))
def test_constrained_regression_reaches_the_loss_of_scipy(seed, sample_count, feature_count):
    rng = np.random.default_rng(seed)
    features = rng.random((sample_count, feature_count)) + rng.random((sample_count, 1))
    signs = rng.integers(-1, 2, feature_count)
    targets = features @ rng.normal(size=feature_count) + rng.normal(size=sample_count) > 0
    prior_weights, l2_penalty = 5 * rng.normal(size=feature_count), rng.uniform(0.04, 1.5, feature_count)
    sample_weights, offset = rng.random(sample_count), 0.5

    def compute_loss(weights):
        log_odds = features @ weights + offset
        log_loss = sample_weights @ (np.logaddexp(0, log_odds) - targets * log_odds)
        return log_loss + l2_penalty @ (weights - prior_weights) ** 2 / 2

    weights = fit_logistic_regression(
        features,
        targets,
        sample_weights=sample_weights,
        offset=offset,
        prior_weights=prior_weights,
        l2_penalty=l2_penalty,
        signs=signs,
    )
    bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in signs]
    assert (weights * signs >= 0).all()
    assert compute_loss(weights) <= minimize(compute_loss, prior_weights, bounds=bounds).fun + 1e-3


@given(SEEDS)
def test_grouped_samples_minimize_the_softmax_loss(seed):
    rng = np.random.default_rng(seed)
    features, targets = rng.normal(size=(12, 2)), np.eye(3, dtype=bool)[rng.integers(0, 3, 4)].ravel()

    def compute_loss(weights):
        return -log_softmax((features @ weights).reshape(4, 3), axis=1).ravel()[targets].sum() + weights @ weights / 2

    weights = fit_logistic_regression(features, targets, l2_penalty=1, is_group_start=np.arange(12) % 3 == 0)
    assert weights == pytest.approx(minimize(compute_loss, np.zeros(2)).x, abs=1e-3)
