"""Hand-written losses to try `whyloss check` on. Most take the response and the linear predictor."""

import numpy as np


def log_loss(y, eta):
    return np.logaddexp(0, eta) - y * eta


def clipped_log_loss(y, eta):
    p = np.clip(1 / (1 + np.exp(-eta)), 1e-15, 1 - 1e-15)
    return -y * np.log(p) - (1 - y) * np.log(1 - p)


def squared_error_gradient(y, eta):
    return 2 * (eta - y)


def unit_hessian(y, eta):
    return np.ones_like(eta)


def poisson_objective(scores, data):
    """As xgboost.train and lightgbm.train call it."""
    mean = np.exp(np.clip(scores, -30, 30))
    return mean - data.get_label(), mean
