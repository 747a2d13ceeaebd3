"""Newton's method for a marginal likelihood, whose value and derivatives agree only as far as its integrals do."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from whyloss.fitting.objective.protocol import Derivatives

_MOST_STEPS, _MOST_HALVINGS = 150, 12
_LONGEST_STEP = 2.0  # in a logarithm or a log-odds
_TRUSTED_GAIN = 1e-4  # a step that promises less is taken unchecked, since the value may not resolve it


class Coordinates:
    """Each unknown's logarithm or log-odds between the `ends` of its domain, or itself where it has none."""

    def __init__(self, ends: np.ndarray) -> None:
        self.lower, self.upper = ends
        self.has_lower, self.has_upper = np.isfinite(ends)
        self.is_bounded = self.has_lower | self.has_upper

    def _by_ends(self, both: np.ndarray, lower: np.ndarray, upper: np.ndarray, neither: np.ndarray) -> np.ndarray:
        return np.select(
            [self.has_lower & self.has_upper, self.has_lower, self.has_upper], [both, lower, upper], neither
        )

    def of(self, theta: np.ndarray) -> np.ndarray:
        above, below = np.log(theta - self.lower), np.log(self.upper - theta)
        return self._by_ends(above - below, above, -below, theta)

    def unknowns(self, t: np.ndarray) -> np.ndarray:
        between = self.lower + (self.upper - self.lower) * special.expit(t)
        return self._by_ends(between, self.lower + np.exp(t), self.upper - np.exp(-t), t)

    def slopes(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first derivative of `unknowns`, and the second over the first."""
        share, ones = special.expit(t), np.ones_like(t)
        first = self._by_ends((self.upper - self.lower) * share * special.expit(-t), np.exp(t), np.exp(-t), ones)
        return first, self._by_ends(1 - 2 * share, ones, -ones, 0 * ones)


class Point(NamedTuple):
    theta: np.ndarray
    derivatives: Derivatives


class Descent(NamedTuple):
    """`point` is the last that was evaluated, and `ahead` lies one more Newton step on."""

    point: Point
    ahead: np.ndarray
    has_converged: bool


def descend(
    function: Callable[[np.ndarray], Derivatives], point: Point, coordinates: Coordinates, free: np.ndarray, gain: float
) -> Descent:
    """Move the coordinates `free` downhill, until a step promises less than `gain` or none helps."""
    for _ in range(_MOST_STEPS):
        t = coordinates.of(point.theta)
        step, promise, is_minimum = _step(point.derivatives, *coordinates.slopes(t), free)
        step /= max(1.0, np.abs(step[coordinates.is_bounded]).max(initial=0.0) / _LONGEST_STEP)
        if promise < gain and is_minimum:
            return Descent(point, _moved(point.theta, coordinates.unknowns(t + step), free), True)
        # Near a rough optimum, a step that fails has met the error of the integrals, which no shorter one escapes.
        for _ in range(2 if promise < 100 * gain else _MOST_HALVINGS):
            theta = _moved(point.theta, coordinates.unknowns(t + step), free)
            found = function(theta)
            allowed = _TRUSTED_GAIN if promise < _TRUSTED_GAIN and is_minimum else 0.0
            if found.value < point.derivatives.value + allowed and np.isfinite(found.hessian).all():
                break
            step /= 3.0
        else:
            break
        point = Point(theta, found)
    return Descent(point, point.theta, False)


def _moved(theta: np.ndarray, target: np.ndarray, free: np.ndarray) -> np.ndarray:
    moved = theta.copy()
    moved[free] = target[free]
    return moved


def _step(found: Derivatives, first: np.ndarray, bend: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, float, bool]:
    """Newton's step with each curvature taken in size, the gain that it promises, and whether all were positive."""
    gradient = (found.gradient * first)[free]
    hessian = (found.hessian * np.outer(first, first))[np.ix_(free, free)] + np.diag(gradient * bend[free])
    units = np.sqrt(np.abs(hessian.diagonal())) + 1e-150
    curvatures, directions = np.linalg.eigh(hessian / np.outer(units, units))
    slopes = directions.T @ (gradient / units)
    moves = -slopes / np.maximum(np.abs(curvatures), 1e-12)
    # At a saddle the slope vanishes, so the step must be given a length.
    moves = np.where(curvatures < -1e-8, np.copysign(np.maximum(np.abs(moves), 0.1), moves), moves)
    step = np.zeros(len(first))
    step[free] = directions @ moves / units
    return step, float(-slopes @ moves / 2), bool(curvatures.min(initial=1.0) > -1e-8)
