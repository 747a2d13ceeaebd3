"""What the xgboost and lightgbm modules share."""

import zlib
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from whyloss.codegen.runtime.arrays import Values
from whyloss.codegen.runtime.chain_rule import _named
from whyloss.codegen.runtime.inputs import Array, _require, _shaped
from whyloss.codegen.runtime.summaries import _Jacobian

_MOST_ROUNDS = 100
_NO_BEST_SCORE = (
    "No finite score inside the model's domain fits these labels best, as when a class never occurs or every count "
    "is 0. Choose the initial score yourself."
)


def _unpacked(first: ArrayLike, second: object, weights: ArrayLike | None) -> tuple[Array, Array, Array | None]:
    """(labels, scores, weights), from the native (scores, data set) or scikit-learn's (labels, scores, weights)."""
    if hasattr(second, "get_label") and hasattr(second, "get_weight"):
        labels, weights = second.get_label(), second.get_weight()
        return _unpacked(labels, first, weights)
    labels = _shaped("y", first, (None,))
    return labels, np.asarray(second, dtype=np.float64), _sample_weights(weights, len(labels))


def _sample_weights(weights: ArrayLike | None, rows: int) -> Array | None:
    if weights is None or not np.size(weights):
        return None
    checked = _shaped("weights", weights, (rows,))
    _require(np.isfinite(checked) & (checked >= 0.0), "weights", checked, "finite and not negative")
    return checked


def _score_columns(scores: ArrayLike, count: int) -> Array:
    """The scores of each of several predictors."""
    if np.shape(scores)[1:] != (count,):
        raise ValueError(
            f"The scores must have shape (n, {count}), but have {np.shape(scores)}. Set num_class={count}."
        )
    return np.transpose(scores)


def _restored(y: Array, *limits: Values) -> Array:
    """Boosters keep labels in float32, which moves one that lay exactly at a limit to just beside it."""
    with np.errstate(over="ignore"):
        for limit in limits:
            if np.any((rounded := np.asarray(limit, dtype=np.float32)) != limit):
                y = np.where(y == rounded, limit, y)
    return y


def _fingerprint(labels: Array) -> tuple[int, int]:
    """What tells data sets apart: scikit-learn's interface shows nothing of one but its labels, in float32."""
    return len(labels), zlib.crc32(labels.astype(np.float32).data)


def _in_every_row(terms: Sequence[Values], rows: int) -> list[Array]:
    return [term if np.ndim(term) else np.full(rows, term) for term in terms]


def _curvature_bound(loss: Array, slope: Array, curvature: Array) -> Array:
    """max(|h|, g**2/(1 + 2*max(L, 0))). With it, a step aims to remove at most the row's loss, plus 1/2."""
    with np.errstate(all="ignore"):
        return np.maximum(np.abs(curvature), slope * (slope / (1.0 + 2.0 * np.maximum(loss, 0.0))))


def _information_or_bound(information: Array, losses: Callable[[], Array], slope: Array, curvature: Array) -> Array:
    """The Fisher information, or the bound on a row so far out that the information is lost to rounding."""
    usable = (information > 0.0) & (information < np.inf)
    if usable.all():
        return np.full(len(slope), information)
    return np.where(usable, information, _curvature_bound(losses(), slope, curvature))


def _class_steps(terms: Sequence[Array], jacobians: Sequence["_Jacobian"]) -> tuple[Array, Array]:
    """The chain rule from derivatives in the summaries to the gradient, and the Hessian's diagonal, in the scores."""
    rows = _named([np.nan, *terms], len(jacobians))
    slope, curvature = np.zeros((2, *jacobians[0].slope.shape))
    for first, jacobian in zip(rows.first, jacobians, strict=True):
        slope += first * jacobian.slope
        curvature += first * (jacobian.own + jacobian.shared * jacobian.slope)
    for (a, left), (b, right) in product(enumerate(jacobians), repeat=2):
        curvature += rows.second[min(a, b), max(a, b)] * left.slope * right.slope
    return slope.T, curvature.T


def _weighted_steps(scores: Array, slope: Array, curvature: Array, weights: Array | None) -> tuple[Array, Array]:
    """The libraries leave the sample weights to a custom objective. A row of weight 0 is absent."""
    if weights is not None:
        slope, curvature = ((np.where(weights > 0.0, term.T, 0.0) * weights).T for term in (slope, curvature))
    hint = " Start from the initial score, lower the learning rate, or use a link that cannot leave the domain."
    finite = np.isfinite(slope) & np.isfinite(curvature)
    _require(finite, "eta", scores.reshape(slope.shape), "where the loss has finite derivatives", hint)
    return slope, curvature


def _refuse_transformed(mean_loss: Callable[[Array], float], scores: Array) -> None:
    """A built-in objective hands a metric exp, sigmoid or softmax of its scores. Undone, those fit the labels."""
    if not np.all(scores > 0.0) or np.all(scores == scores[0]):
        return
    inverses = (np.log, special.logit) if np.all(scores < 1.0) else (np.log,)
    for undone in (inverse(scores) for inverse in inverses):
        try:
            loss, shifted = mean_loss(undone), [mean_loss(undone + shift) for shift in (-0.5, 0.5)]
        except ValueError:  # outside the confirmed range
            continue
        if loss < mean_loss(scores) and loss <= min(shifted) + 1e-9:
            raise ValueError(
                "This metric needs raw scores, but these look like a built-in objective's transformed predictions. "
                "Train with make_objective. If they are raw scores, start them from initial_score."
            )


def _best_constant(losses: Callable, steps: Callable, y: Array, weights: Array | None, count: int) -> Array:
    """The `count` scores, the same for every row, at a minimum of the mean loss."""
    shares = np.ones(len(y)) if weights is None else weights
    present = shares > 0.0
    if not present.any():
        raise ValueError("An initial score needs at least one row with a positive weight.")

    def averaged(function: Callable, at: Array) -> Array:
        try:
            values = function(np.broadcast_to(at, (len(y), count)))
        except ValueError:  # outside the confirmed range
            return np.full(count, np.nan)
        return np.atleast_1d(np.average(values[present], axis=0, weights=shares[present]))

    def loss(at: Array) -> float:
        return float(np.nan_to_num(averaged(losses, at)[0], nan=np.inf, posinf=np.inf))

    def slopes(at: Array) -> Array:
        return averaged(lambda scores: steps(scores)[0], at)

    # The scores start a little apart, since the components of a mixture would otherwise stay equal.
    levels = [0.0, 0.5, -0.5, 2.0 * y.max(), 2.0 * y.min(), np.median(y)]
    with np.errstate(all="ignore"):
        best = min((level + 0.1 * np.arange(count) for level in levels), key=loss)
        for _ in range(_MOST_ROUNDS):
            before = loss(best)
            for direction in np.eye(count):
                best = _least_along(direction, best, loss, slopes)
            if count == 1 or before - loss(best) <= 1e-12 * abs(before):
                return best
            # One score at a time finds their scales and their kinks, but creeps along a valley.
            best = min(best, optimize.minimize(loss, best, jac=slopes, tol=1e-9).x, key=loss)
    raise ValueError(_NO_BEST_SCORE)


def _least_along(direction: Array, start: Array, loss: Callable, slopes: Callable) -> Array:
    """A minimum downhill from `start`, where the slope along one axis changes sign. At a kink it jumps there."""
    axis, level = np.argmax(direction), loss(start)
    highest = level + 1e-12 * (abs(level) + 1.0)

    def moved(score: float) -> Array:
        return np.where(direction, score, start)

    def slope(score: float) -> float:
        return float(slopes(moved(score))[axis])

    near, downhill = start[axis], -np.sign(slope(start[axis]))
    step = downhill
    while near + step != near and abs(step) < 1e300:
        score, there = near + step, slope(near + step)
        if has_turned := np.sign(there) == downhill:
            score = optimize.brentq(slope, near, score, xtol=1e-15 * abs(step), maxiter=500)
        if not np.isfinite(there) or loss(moved(score)) > highest:
            step /= 2.0  # it left the domain, or crossed a ridge
        elif has_turned:
            return moved(score)
        else:
            near, step = score, 2.0 * step
    if downhill:
        raise ValueError(_NO_BEST_SCORE)
    return start
