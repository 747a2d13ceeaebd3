"""The minima of a sum of squares plus λ times a ridge, for a whole path of λ from one eigendecomposition."""

from __future__ import annotations

import numpy as np

from whyloss.fitting.data.rows import Rows
from whyloss.fitting.objective.hessians import sizes
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.least_squares import is_least_squares, weighted_rows

_LARGEST = 2000  # the lesser of rows and unknowns, beyond which a fit for each λ may cost less
_RESOLVED = 1e-10  # the least λ, as a share of the largest eigenvalue, that rounding does not disturb


def ridge_path(problem: Problem, theta: np.ndarray, free: np.ndarray, multiples: np.ndarray) -> np.ndarray | None:
    """A row for each multiple of the problem's penalty, with the minimum. None where this method does not apply."""
    penalty, data = problem.penalty, problem.data
    if not is_least_squares(problem, free) or penalty.curvatures is None or min(data.count, len(free)) > _LARGEST:
        return None
    prior = penalty.at(theta, 2, diagonal=True)
    ridge = prior.hessian.diagonal()[free]
    covered, others = free[ridge > 0], free[ridge == 0]
    centre = theta.copy()
    centre[covered] -= prior.gradient[covered] / ridge[ridge > 0]
    if isinstance(data, Rows) and data.count < len(free):
        rows = np.sqrt(problem.share) * weighted_rows(
            problem.chain, problem.loss.predictors[0], centre, free, data.whole
        )
    else:
        rows = _equivalent_rows(problem, centre, free)
    if not np.isfinite(rows).all():
        return None
    # What the unpenalised columns can explain is taken out of the others, and out of the target.
    unpenalised, root = rows[:, :-1][:, ridge == 0], np.sqrt(ridge[ridge > 0])
    rows = rows.compress(np.append(ridge > 0, True), 1)
    explained = np.linalg.pinv(unpenalised) @ rows
    rows -= unpenalised @ explained
    columns, target = rows[:, :-1] / root, rows[:, -1]
    values, vectors = np.linalg.eigh(columns @ columns.T)
    if not multiples.min() > _RESOLVED * values[-1]:
        return None
    steps = (target @ vectors / (values + multiples[:, None])) @ vectors.T @ columns / root
    path = np.repeat(centre[:, None], len(multiples), axis=1)
    path[covered] += steps.T
    path[others] += explained[:, -1:] - explained[:, :-1] @ steps.T
    return path.T


def _equivalent_rows(problem: Problem, theta: np.ndarray, free: np.ndarray) -> np.ndarray:
    """[J r] with at most one row for each unknown, such that JᵀJ and -Jᵀr are the data term's Hessian and gradient."""
    _, gradient, hessian, _ = problem.data_term(theta, 2)
    hessian = hessian[np.ix_(free, free)]
    if not np.isfinite(hessian).all():
        return np.full((1, 1), np.nan)
    size = sizes(hessian)
    values, vectors = np.linalg.eigh(hessian / size / size[:, None])
    kept = values > len(values) * np.finfo(float).eps * values[-1]
    root, directions = np.sqrt(values[kept]), vectors.T[kept]
    return np.column_stack([root[:, None] * directions * size, -directions @ (gradient[free] / size) / root])
