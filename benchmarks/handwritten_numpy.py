"""The losses of `losses.py` as a careful person writes them in numpy: stable in the tails, with the inputs checked."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special


class Handwritten(NamedTuple):
    in_support: Callable[[Any], Any]
    loss_and_slope: Callable[[Any, Any], Any]  # of a row's term of J
    derivatives: Callable[[Any, Any], Any]  # of -log p


def value_and_gradient(loss: Handwritten, w: Any, X: Any, y: Any, lam: float | None) -> tuple[float, Any]:
    X = np.asarray(X, dtype=np.float64)
    w = _checked(w, X.shape[1:], np.isfinite)
    y, eta = _checked(y, X.shape[:1], loss.in_support), _checked(X @ w, X.shape[:1], np.isfinite)
    losses, slope = loss.loss_and_slope(y, eta)
    if lam is None:
        return float(losses.sum()), slope @ X
    return float(losses.sum() + lam * np.abs(w).sum()), slope @ X + lam * np.sign(w)


def nll_derivatives(loss: Handwritten, y: Any, eta: Any) -> Any:
    return loss.derivatives(_checked(y, np.shape(eta), loss.in_support), _checked(eta, np.shape(y), np.isfinite))


def _checked(value: Any, shape: tuple[int, ...], allowed: Callable[[Any], Any]) -> Any:
    array = np.asarray(value, dtype=np.float64)
    if array.shape != shape or not np.all(allowed(array)):
        raise ValueError("bad input")
    return array


def _is_label(y: Any) -> Any:
    return (y == 0.0) | (y == 1.0)


def _is_count(y: Any) -> Any:
    return (y >= 0.0) & (y < np.inf) & (np.floor(y) == y)


def _softplus_and_sigmoid(t: Any) -> Any:
    decay = np.exp(-np.abs(t))
    return np.maximum(t, 0.0) + np.log1p(decay), np.where(t > 0.0, 1.0, decay) / (1.0 + decay)


def _sigmoid_and_slope(t: Any) -> Any:
    decay = np.exp(-np.abs(t))
    share = 1.0 / (1.0 + decay)
    return np.where(t > 0.0, 1.0, decay) * share, decay * share**2


def _logistic(y: Any, eta: Any) -> Any:
    sign = 1.0 - 2.0 * y
    loss, miss = _softplus_and_sigmoid(sign * eta)
    return loss, sign * miss


def _logistic_derivatives(y: Any, eta: Any) -> Any:
    sign = 1.0 - 2.0 * y
    miss, curvature = _sigmoid_and_slope(sign * eta)
    return sign * miss, curvature


def _poisson(y: Any, eta: Any) -> Any:
    mean = np.exp(eta)
    return mean - y * eta, mean - y


def _poisson_derivatives(y: Any, eta: Any) -> Any:
    mean = np.exp(eta)
    return mean - y, mean


def _mills(margin: Any) -> Any:
    return np.sqrt(2.0 / np.pi) / special.erfcx(-margin / np.sqrt(2.0))


def _probit(y: Any, eta: Any) -> Any:
    sign = 2.0 * y - 1.0
    margin = sign * eta
    log_p = special.log_ndtr(margin)
    return -log_p, -sign * np.exp(-0.5 * margin**2 - log_p) / np.sqrt(2.0 * np.pi)


def _probit_derivatives(y: Any, eta: Any) -> Any:
    sign = 2.0 * y - 1.0
    ratio = _mills(sign * eta)
    return -sign * ratio, ratio * (ratio + sign * eta)


def _student(y: Any, eta: Any) -> Any:
    residual = eta - y
    square = residual**2
    return np.log1p(square / 4.0), 2.0 * residual / (4.0 + square)


def _student_derivatives(y: Any, eta: Any) -> Any:
    residual = eta - y
    square = residual**2
    scale = 4.0 + square
    return 5.0 * residual / scale, 5.0 * (4.0 - square) / scale**2


def _negative_binomial(y: Any, eta: Any) -> Any:
    softplus, share = _softplus_and_sigmoid(eta - np.log(3.0))
    return (y + 3.0) * softplus - y * eta, (y + 3.0) * share - y


def _negative_binomial_derivatives(y: Any, eta: Any) -> Any:
    share, slope = _sigmoid_and_slope(eta - np.log(3.0))
    return (y + 3.0) * share - y, (y + 3.0) * slope


def _absolute(y: Any, eta: Any) -> Any:
    residual = eta - y
    return np.abs(residual), np.sign(residual)


def _squared(y: Any, eta: Any) -> Any:
    residual = eta - y
    return residual**2, 2.0 * residual


def _lomax(y: Any, eta: Any) -> Any:
    softplus, share = _softplus_and_sigmoid(np.log(y) - eta)
    return eta + 4.0 * softplus, 1.0 - 4.0 * share


def _lomax_derivatives(y: Any, eta: Any) -> Any:
    share, slope = _sigmoid_and_slope(np.log(y) - eta)
    return 1.0 - 4.0 * share, 4.0 * slope


HANDWRITTEN = {
    "logistic": Handwritten(_is_label, _logistic, _logistic_derivatives),
    "Poisson": Handwritten(_is_count, _poisson, _poisson_derivatives),
    "probit": Handwritten(_is_label, _probit, _probit_derivatives),
    "Student-t": Handwritten(np.isfinite, _student, _student_derivatives),
    "negative binomial": Handwritten(_is_count, _negative_binomial, _negative_binomial_derivatives),
    "absolute error": Handwritten(np.isfinite, _absolute, lambda y, eta: (np.sign(eta - y), np.zeros(len(y)))),
    "lasso": Handwritten(np.isfinite, _squared, lambda y, eta: (eta - y, np.ones(len(y)))),
    "Lomax (user's)": Handwritten(lambda y: (y >= 0.0) & (y < np.inf), _lomax, _lomax_derivatives),
}
