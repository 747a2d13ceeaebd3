"""The step of one Newton iteration: the minimum of a quadratic, with a kink and two bounds on each coordinate."""

import numpy as np
from scipy.linalg import lapack

from whyloss.fitting.objective.breaks import Breaks

SINGULAR = 1e-13  # in a Hessian with a unit diagonal, a smaller eigenvalue is rounding error
_RIDGE = 1e-11


def cholesky(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """The upper factor, and the least share of a diagonal entry that earlier columns leave unexplained."""
    factor, failed = lapack.dpotrf(matrix)
    return factor, 0.0 if failed else float(np.minimum.reduce(factor.diagonal() ** 2 / matrix.diagonal()))


def solved(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    return lapack.dpotrs(factor, right)[0]


def sizes(matrix: np.ndarray) -> np.ndarray:
    """The scales that give a symmetric matrix a unit diagonal."""
    size = np.sqrt(np.abs(matrix.diagonal()))
    return np.where(size > 0, size, 1.0)


def flat_direction(hessian: np.ndarray) -> np.ndarray | None:
    """A direction with no upward curvature, in the units of `sizes`, if there is one."""
    if not len(hessian) or cholesky(hessian)[1] > 1e-6:
        return None
    size = sizes(hessian)
    values, vectors = np.linalg.eigh(hessian / size / size[:, None])
    return vectors[:, 0] if values[0] <= SINGULAR else None


def made_positive(hessian: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """A positive definite stand-in, and the direction of most negative curvature (scaled to curvature -1), if any."""
    size = sizes(hessian)
    ridged = hessian + np.diag(_RIDGE * size**2)
    if cholesky(ridged)[1] > 0:
        return ridged, None
    values, vectors = np.linalg.eigh(hessian / size / size[:, None])
    scaled = vectors * size[:, None] * np.sqrt(np.maximum(np.abs(values), _RIDGE * np.abs(values).max()))
    return scaled @ scaled.T, vectors[:, 0] / size / np.sqrt(-values[0]) if values[0] < -1e-8 else None


def broken_minimum(hessian: np.ndarray, gradient: np.ndarray, theta: np.ndarray, breaks: Breaks) -> np.ndarray:
    """The minimiser, by active sets, with coordinates exactly on their kinks and bounds. `hessian` is definite."""
    lower, upper, kink, jump = breaks
    began_left = theta < kink
    # The kinks' own slopes, relative to the side on which each coordinate began.
    to_right, to_left = np.where(began_left, jump, 0.0), np.where(began_left, 0.0, -jump)
    point, smooth, balanced = theta, gradient, False
    for _ in range(20 * len(theta) + 50):
        rising = smooth + np.where(point < kink, to_left, to_right)
        falling = smooth + np.where(point <= kink, to_left, to_right)
        up, down = (rising < 0) & (point < upper), (falling > 0) & (point > lower)
        resting = breaks.resting(point)
        leaving = (resting & (up | down)).nonzero()[0]
        if balanced and not len(leaving):
            break
        slope = np.where(down, falling, rising)
        moving = ~resting
        most = max(16, 2 * int(np.count_nonzero(moving)))
        if len(leaving) > most:
            leaving = leaving[np.argsort(-np.abs(slope / sizes(hessian))[leaving])[:most]]
        moving[leaving] = True
        while len(index := moving.nonzero()[0]):
            local, pull, freed = hessian.take(index, 0).take(index, 1), slope[index], resting[index]
            step = -solved(lapack.dpotrf(local)[0], pull)
            if not len(wrong := index[freed & (step * pull >= 0)]):
                break
            moving[wrong] = False
        if not len(index) or (balanced and not np.count_nonzero(freed)):
            break
        here, ahead = point[index], kink[index]
        left = (here < ahead) | ((here == ahead) & (step < 0))
        low = np.where(left, lower[index], np.fmax(lower[index], ahead))
        high = np.where(left, np.fmin(upper[index], ahead), upper[index])
        target, balanced = _within(here, step, low, high, local, pull)
        point = point.copy()
        point[index] = target
        if balanced and len(index) == len(point):
            break
        smooth = gradient + hessian @ (point - theta)
    return point


def _within(
    here: np.ndarray, step: np.ndarray, low: np.ndarray, high: np.ndarray, hessian: np.ndarray, slope: np.ndarray
) -> tuple[np.ndarray, bool]:
    """A lower point on the projection of the step into a box, and whether that is the whole step."""
    wall = np.where(step < 0, low, high)
    room = np.abs((wall - here) / step)
    first = np.fmin.reduce(room)
    if not first < 1:
        return np.minimum(np.maximum(here + step, low), high), True
    safe = first * (1 - first / 2) * (slope @ step)
    for length in (1, 0.5, 0.1):
        trial = np.where(room <= length, wall, here + length * step)
        move = trial - here
        if length > first and move @ (slope + hessian @ move / 2) < safe:
            return trial, False
    return np.where(room <= first, wall, here + first * step), False
