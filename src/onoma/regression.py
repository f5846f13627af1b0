"""L2-regularized logistic regression solved by SciPy's L-BFGS-B.

scikit-learn's estimator has no offset, prior mean or sign constraints.
"""

from typing import Any

import numpy as np

from onoma.boosting import sigmoid

_HISTORY_SIZE = 30  # The correction pairs that L-BFGS keeps. Correlated features converge slowly with fewer.


def fit_logistic_regression(
    features: Any,
    targets: np.ndarray,
    *,
    l2_penalty: np.ndarray | float,
    sample_weights: np.ndarray | float = 1,
    offset: np.ndarray | float = 0,
    prior_weights: np.ndarray | None = None,
    signs: np.ndarray | None = None,
    is_group_start: np.ndarray | None = None,
) -> np.ndarray:
    """Return the weights that minimize the log loss plus `sum(l2_penalty * (weights - prior_weights) ** 2) / 2`.

    Args:
        features: A dense or sparse matrix [sample, feature]. There is no implicit intercept.
        targets: bool [sample].
        l2_penalty: A scalar, or [feature].
        sample_weights: A scalar, or [sample].
        offset: Added to the log-odds.
        prior_weights: The centre of the penalty, and the starting point. The default is 0.
        signs: [feature]: 1 constrains a weight to be at least 0, -1 to be at most 0, and 0 leaves it free.
        is_group_start: bool [sample]. If given, the consecutive samples of each group compete in a softmax.
    """
    from scipy.optimize import Bounds, minimize

    prior = np.zeros(features.shape[1]) if prior_weights is None else prior_weights

    def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = features @ weights + offset
        if is_group_start is None:
            probability, log_normalizer = sigmoid(log_odds), np.logaddexp(0, log_odds)
        else:
            group_sums = np.logaddexp.reduceat(log_odds, np.flatnonzero(is_group_start))[is_group_start.cumsum() - 1]
            probability, log_normalizer = np.exp(log_odds - group_sums), group_sums * is_group_start
        penalty_gradient = l2_penalty * (weights - prior)
        loss = np.sum(sample_weights * (log_normalizer - targets * log_odds))
        gradient = features.T @ (sample_weights * (probability - targets))
        return loss + penalty_gradient @ (weights - prior) / 2, gradient + penalty_gradient

    bounds = None if signs is None else Bounds(np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf))
    options = {"maxcor": _HISTORY_SIZE}
    return minimize(compute_loss_and_gradient, prior, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
