"""What the xgboost and lightgbm modules share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from whyloss.codegen.runtime.arrays import Values
from whyloss.codegen.runtime.inputs import Array, _column, _floats, _require, _row_weights
from whyloss.codegen.runtime.vectors import _class_curvature


def _unpacked(first: Values, second: Values, weights: Values) -> tuple[Array, Array, Array | None]:
    """(y, eta, weights), from the native (eta, data set) or scikit-learn's (y, eta, weights)."""
    if hasattr(second, "get_label"):
        first, second, weights = second.get_label(), first, second.get_weight()
        weights = weights if weights is not None and len(weights) else None
    y = _column("y", first)
    return y, _floats("eta", second), _row_weights("weights", weights, len(y))


def _scores(eta: Values, rows: int, count: int) -> Array:
    scores = _floats("eta", eta)
    if scores.shape != (rows, count):
        raise ValueError(
            f"eta must have shape ({rows}, {count}), a column for each predictor, but has {scores.shape}. "
            f"Set num_class={count}."
        )
    return scores.T


def _restored(y: Array, *limits: Values) -> Array:
    """Boosters keep labels in float32, which moves one that lay exactly at a limit to just beside it."""
    with np.errstate(over="ignore"):
        for limit in limits:
            y = np.where(y == np.asarray(limit, dtype=np.float32), limit, y)
    return y


def _fingerprint(labels: Values) -> bytes:
    """What tells data sets apart: through scikit-learn's interface, a metric sees nothing of one but its labels."""
    y = _column("y", labels.get_label() if hasattr(labels, "get_label") else labels)
    return y.astype(np.float32).tobytes()


def _stand_in(losses: Callable[[], Array], slope: Array, curvature: Array, information: Values = 0.0) -> Array:
    """The information where there is any. With the bound, a step aims to remove at most the row's loss, plus ½."""
    usable = (information > 0.0) & (information < np.inf)
    if np.all(usable):
        return np.full(len(slope), information)
    bound = np.maximum(np.abs(curvature), slope * (slope / (1.0 + 2.0 * np.maximum(losses(), 0.0))))
    return np.where(usable, information, bound)


def _class_diagonal(terms: Values, gradients: tuple[Array, Array]) -> Array:
    return np.column_stack([_class_curvature(terms, gradients, k, k) for k in range(gradients[0].shape[1])])


def _weighted_steps(eta: Array, slope: Array, curvature: Array, weights: Array | None) -> tuple[Array, Array]:
    """The libraries leave the weights to a custom objective."""
    if weights is not None:
        factor = weights.reshape(-1, *[1] * (slope.ndim - 1))
        slope, curvature = (np.where(factor > 0.0, term, 0.0) * factor for term in (slope, curvature))
    finite = np.isfinite(slope) & np.isfinite(curvature)
    hint = " Start from `initial_score`, lower the learning rate, or use a link that cannot leave the domain."
    _require(finite, "eta", eta.reshape(slope.shape), "where the loss has finite derivatives", hint)
    return slope, curvature


def _least_along(slope: Callable[[float], float], start: float) -> float:
    """Where a slope changes sign, downhill from `start`. At a kink it jumps there, which serves as well."""
    first = slope(start)
    near, step = start, -np.sign(first)
    while first and near + step != near and abs(step) < 1e300:
        there = slope(near + step)
        if not np.isfinite(there):
            step /= 2.0
        elif np.sign(there) == -np.sign(first):
            return float(optimize.brentq(slope, near, near + step, xtol=1e-300, rtol=1e-15, maxiter=5_000))
        else:
            near, step = near + step, 2.0 * step
    if first:
        raise ValueError(
            "No finite score inside the model's domain fits these labels best, as when a class never occurs or every "
            "count is 0. Choose the initial score yourself."
        )
    return start


@np.errstate(all="ignore")
def _best_constant(
    losses: Callable[..., Any], slopes: Callable[..., Any], y: Array, weights: Values, count: int
) -> Array:
    """The `count` predictors, the same for every row, that minimise the mean loss."""
    shares = _row_weights("weights", weights, len(y))
    shares = np.ones(len(y)) if shares is None else shares
    present = shares > 0.0
    if not present.any():
        raise ValueError("An initial score needs at least one row with a positive weight.")

    def averaged(function: Callable[..., Any], at: Array) -> Any:
        return np.average(function(np.broadcast_to(at, (len(y), count)))[present], axis=0, weights=shares[present])

    def gradient(at: Array) -> Any:
        return np.atleast_1d(averaged(slopes, at))

    def along(k: int, at: Array) -> float:
        return _least_along(lambda score: gradient(np.where(np.arange(count) == k, score, at))[k], at[k])

    guesses = np.outer([0.0, 0.5, -0.5, 2.0 * y.max(), 2.0 * y.min(), np.median(y)], np.ones(count))
    best: Array = guesses[np.argmin(np.nan_to_num([averaged(losses, at) for at in guesses], nan=np.inf))]
    for sweep in range(2 if count > 1 else 1):
        if sweep:  # one predictor at a time finds their scales, but creeps along a valley
            best = optimize.minimize(partial(averaged, losses), best, jac=gradient, tol=1e-9).x
        for k in range(count):
            best[k] = along(k, best)
    return best
