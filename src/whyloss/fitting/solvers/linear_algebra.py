"""Solve with a Hessian, and judge whether it is singular: by Cholesky's method, or by conjugate gradients."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from whyloss.fitting.objective.hessians import Hessian, Implicit, part, sizes

SINGULAR = 1e-13  # in a Hessian with a unit diagonal, a smaller eigenvalue is rounding error
_RIDGE = 1e-11
_PROBES = 6
_LEAST_SEEN = 1e-9  # an eigenvalue below which a small residual no longer shows that a solution is accurate


class Cholesky(NamedTuple):
    upper: np.ndarray
    regularity: float  # the least share of a diagonal entry that earlier columns leave unexplained; 0 if indefinite

    def solved(self, right: np.ndarray) -> np.ndarray:
        return lapack.dpotrs(self.upper, right)[0]


def cholesky(matrix: np.ndarray) -> Cholesky:
    upper, failed = lapack.dpotrf(matrix)
    return Cholesky(upper, 0.0 if failed else float(np.minimum.reduce(upper.diagonal() ** 2 / matrix.diagonal())))


def made_positive(hessian: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """A positive definite stand-in, and the direction of most negative curvature (scaled to curvature -1), if any."""
    size = sizes(hessian)
    ridged = hessian + np.diag(_RIDGE * size**2)
    if cholesky(ridged).regularity > 0:
        return ridged, None
    values, vectors = np.linalg.eigh(hessian / size / size[:, None])
    scaled = vectors * size[:, None] * np.sqrt(np.maximum(np.abs(values), _RIDGE * np.abs(values).max()))
    return scaled @ scaled.T, vectors[:, 0] / size / np.sqrt(-values[0]) if values[0] < -1e-8 else None


class Approximation(NamedTuple):
    solution: np.ndarray
    error: float  # the residual, as a share of the right side; inf if a direction curved downwards


def conjugate_gradients(hessian: Implicit, right: np.ndarray, accuracy: float, floor: float = 0.0) -> Approximation:
    """Solve hessian·x = right, until the residual is that share of `right`, or its square is below `floor`."""
    solution, residual = np.zeros_like(right), right
    direction = hessian.rough_inverse(residual)
    square = first = residual @ direction
    if abs(first) <= floor:
        return Approximation(solution, 0.0)
    for _ in range(max(200, len(right) // 3)):
        image = hessian @ direction
        curvature = direction @ image
        if not curvature > 0:
            return Approximation(solution if solution.any() else direction, math.inf)
        solution, residual = solution + square / curvature * direction, residual - square / curvature * image
        guess, before = hessian.rough_inverse(residual), square
        square = residual @ guess
        if abs(square) <= max(accuracy**2 * first, floor):
            return Approximation(solution, math.sqrt(abs(square / first)))
        direction = guess + square / before * direction
    raise np.linalg.LinAlgError("The Hessian is too ill-conditioned for conjugate gradients.")


def flat_direction(hessian: Hessian) -> np.ndarray | None:
    """A direction with no upward curvature, in the units of `sizes`, if there is one."""
    if isinstance(hessian, Implicit):
        return _implicit_flat_direction(hessian)
    if not len(hessian) or cholesky(hessian).regularity > 1e-6:
        return None
    size = sizes(hessian)
    values, vectors = np.linalg.eigh(hessian / size / size[:, None])
    return vectors[:, 0] if values[0] <= SINGULAR else None


def _implicit_flat_direction(hessian: Implicit) -> np.ndarray | None:
    """No flat direction can involve a coordinate that a prior curves."""
    unheld = np.flatnonzero(hessian.added <= SINGULAR * hessian.diagonal())
    rest = part(hessian, unheld)
    flat = _lost_by_products(rest) if isinstance(rest, Implicit) else flat_direction(rest)
    if flat is None:
        return None
    direction = np.zeros(len(hessian))
    direction[unheld] = flat
    return direction


def _lost_by_products(hessian: Implicit) -> np.ndarray | None:
    """Solving H·x = H·z recovers all of a random z but its part along the flat directions, which is about 1 long."""
    size = sizes(hessian)
    lost = np.random.default_rng(0).normal(size=len(hessian)) / size
    curvature = 1.0
    for _ in range(_PROBES):
        image, length = hessian @ lost, np.linalg.norm(lost * size)
        if length < 1e-4:
            if curvature < _LEAST_SEEN:
                break
            return None
        if (curvature := abs(lost @ image) / length**2) <= SINGULAR:
            return lost * size / length
        recovered = conjugate_gradients(hessian, image, 1e-7)
        if math.isinf(recovered.error):
            break
        lost = lost - recovered.solution
    raise np.linalg.LinAlgError("Products with the Hessian cannot show that it is safely positive definite.")
