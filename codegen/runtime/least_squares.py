"""The closed forms: least squares, and the statistics of the rows that scalar estimates are written in."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from whyloss.codegen.runtime.arrays import Values
from whyloss.codegen.runtime.chain_rule import _total, _weighted
from whyloss.codegen.runtime.inputs import Array


def _least_squares(name: str, design: Array, target: Values, weights: Array, *priors: Array) -> Array:
    """Minimise sum(weights * (design @ w - target)**2) and the priors' rows by QR, which forms no X.T @ X."""
    size, step, targets = design.shape[1], 4_096 + 4 * design.shape[1], np.broadcast_to(target, len(design))
    triangle = np.asarray(np.linalg.qr(np.vstack([*priors, np.zeros((size + 1, size + 1))]), mode="r"))
    for rows in (slice(start, start + step) for start in range(0, len(design), step)):
        block = np.column_stack([design[rows], targets[rows]]) * np.sqrt(weights[rows, None])
        triangle = np.asarray(np.linalg.qr(np.vstack([block, triangle]), mode="r"))
    upper, lengths = triangle[:size, :size], np.abs(triangle[:, :size]).max(axis=0)
    if not lengths.all() or np.linalg.cond(upper / lengths) > 1e-2 / np.finfo(np.float64).eps:
        raise ValueError(f"The columns of {name} are collinear, so no minimiser is unique. Drop one, or add a prior.")
    return np.asarray(linalg.solve_triangular(upper, triangle[:size, size]))


def _prior_rows(size: int, at: Values, root: Values, center: Values) -> Array:
    """The penalty |root @ (w[at] - center)|**2, as rows of the design with their targets."""
    return np.dot(root, np.column_stack([np.eye(size)[at], np.broadcast_to(center, len(at))]))


def _centred_least_squares(
    name: str, design: Array, target: Values, weights: Array, intercept: int, *priors: Array
) -> Array:
    """Least squares with a column of ones at `intercept`. Taking out the means keeps the digits of distant data."""
    means = np.array([_average(column, weights, len(design)) for column in design.T])
    means[intercept], mean_target = 0.0, _average(target, weights, len(design))
    solution = _least_squares(name, design - means, target - mean_target, weights, *priors)
    solution[intercept] += mean_target - means @ solution
    return solution


def _average(values: Values, weights: Array | None, rows: int) -> np.float64:
    """The weighted mean. A second pass corrects its rounding, so that equal values have no spread about it."""
    total = rows if weights is None else weights.sum()
    if not total:
        raise ValueError("A mean needs at least one row with a positive weight.")
    rough = _total(values, weights, rows) / total
    return rough + _total(values - rough, weights, rows) / total


def _total_of_powers(term: Values, weights: Array | None, rows: int) -> np.float64:
    """A sum whose terms can leave the range of a float although the data are within it."""
    total = _total(term, weights, rows)
    if not np.isfinite(total) or 0.0 < abs(total) < 1e-290:
        raise ValueError(f"A sum in the closed form is {total:.3g}, beyond the accurate range. Rescale the data.")
    return total


def _present(term: Values, weights: Array | None, rows: int) -> Array:
    """The values of the rows that have any weight."""
    values = np.broadcast_to(term, rows)
    return values if weights is None else values[weights > 0.0]


def _quantile(values: Values, level: Values, weights: Array | None, rows: int) -> np.float64:
    """Where the share of the weight passes `level`; if it equals that between two values, their midpoint."""
    kept, shares = _present(values, weights, rows), _present(_weighted([1.0], weights, rows)[0], weights, rows)
    if not len(kept):
        raise ValueError("A quantile needs at least one row with a positive weight.")
    order = np.argsort(kept)
    reached = np.cumsum(shares[order])
    low, high = (np.searchsorted(reached[:-1], level * reached[-1], side) for side in ("left", "right"))
    return np.float64(0.5 * kept[order[low]] + 0.5 * kept[order[high]])


def _inside(end: np.float64, inwards: float, allowed: Callable[[np.float64], Array]) -> np.float64:
    """An end of a range, moved inwards if rounding has left a row outside the support."""
    step = inwards * np.abs(np.spacing(end))
    while np.isfinite(end).all() and not allowed(end).all():
        end, step = end + step, 2.0 * step
    return end
