"""The closed forms."""

import numpy as np
from scipy import linalg

from whyloss.codegen.runtime.arrays import Values
from whyloss.codegen.runtime.inputs import Array


def _least_squares(name: str, design: Array, target: Values, curvature: Array, *priors: tuple[Array, Values]) -> Array:
    """Minimise Σ curvature·(design·w - target)² + Σ |rows·(w - center)|², for each prior's (rows, center).

    A QR factorisation, block by block, solves the normal equations without squaring their condition number.
    """
    (count, size), roots = design.shape, np.sqrt(curvature)
    targets = np.broadcast_to(target, (count,))
    triangle: Values = np.zeros((size + 1, size + 1))
    step = max(4_096, 4 * size)
    for start in range(0, count, step):
        block = np.column_stack([design[start : start + step], targets[start : start + step]])
        triangle = np.linalg.qr(np.vstack([block * roots[start : start + step, None], triangle]), mode="r")
    for rows, center in priors:
        triangle = np.linalg.qr(np.vstack([triangle, np.column_stack([rows, rows @ center])]), mode="r")
    upper, lengths = triangle[:size, :size], np.linalg.norm(triangle[:, :size], axis=0)
    if not lengths.all() or np.linalg.cond(upper / lengths) > 1e-2 / np.finfo(np.float64).eps:
        raise ValueError(
            f"The columns of {name} are collinear, so the minimiser is not unique. Drop one, or add a prior."
        )
    solution: Array = linalg.solve_triangular(upper, triangle[:size, size])
    return solution


def _prior_rows(size: int, at: Values, whitener: Values, center: Values) -> tuple[Array, Array]:
    """A quadratic prior on the weights at `at`, as extra rows of the design."""
    picked = np.eye(size)[at]
    return np.dot(whitener, picked), np.broadcast_to(center, (len(picked),)) @ picked


def _present(term: Values, weights: Array | None) -> Array:
    """The values of the rows that have any weight."""
    return term if weights is None else term[weights > 0.0]
