"""A slope of zero does not make an optimum: a search also ends on a level ridge, or at a point of inflection.

At both, the Hessian is singular only in the limit, so its last value cannot tell them from a narrow valley. The
objective itself can.
"""

from __future__ import annotations

import math

import numpy as np

from whyloss.fitting.objective.hessians import sizes
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.descent import descend
from whyloss.fitting.solvers.linear_algebra import cholesky
from whyloss.fitting.solvers.newton import rounding_error
from whyloss.fitting.solvers.outcomes import Failure, Solution
from whyloss.fitting.solvers.search.ridges import ridge_direction
from whyloss.fitting.solvers.search.spikes import refuse_spike

_MOVES = 6  # to a lower point, after which the objective is taken to fall for ever
_REACHES = (1 / 64, 1 / 8, 1)  # of a profile, as shares of the longest move
_RISE = 1e-10  # of the objective, at which it is compared with its quadratic model


def confirmed(problem: Problem, solution: Solution, free: np.ndarray, identify: bool) -> Solution:
    """`solution` if the objective rises all around it, or else the optimum that lies beyond it."""
    refuse_spike(problem, solution.theta, free)
    if not identify or _is_evident(problem, solution, free):
        return solution
    _refuse_idle(problem, solution, free)
    _refuse_ridge(problem, solution, free)
    if problem.precision:
        return solution
    first = solution
    for _ in range(_MOVES):
        weakest = _doubtful_direction(problem, solution, free)
        lower = None if weakest is None else _lower_point(problem, solution, free, weakest)
        if lower is None:
            return solution
        solution = descend(problem, lower, free)
        refuse_spike(problem, solution.theta, free)
    drift = (solution.theta - first.theta) / (np.abs(solution.theta) + np.abs(first.theta) + 1e-300)
    raise Failure("runaway", solution.theta, solution.value, drift)


def _is_evident(problem: Problem, solution: Solution, free: np.ndarray) -> bool:
    """Whether the solver's own tests are enough, as they are for weights in a convex loss."""
    if problem.implicit or problem.loss.symmetric:
        return True
    if not problem.loss.plain:
        return False
    if problem.space.only_weights(free):
        return True
    return isinstance(solution.hessian, np.ndarray) and cholesky(solution.hessian).regularity > 1e-3


def _refuse_idle(problem: Problem, solution: Solution, free: np.ndarray) -> None:
    """One unknown on its bound may leave another with no effect, as a share of 1 does a mixture's second part."""
    theta, space = solution.theta, problem.space
    resting = (theta == space.box).any(axis=0)
    if not resting.any():
        return
    value, idle = problem.value(theta), np.zeros(len(theta))
    # Halving alone would not move a location that is all but 0.
    trials = [space.inside(moved, theta) for moved in (theta / 2, theta + 1 + np.abs(problem.small_sample.y).max())]
    for at in free[(space.among(problem.space.scalars) & ~resting)[free]]:
        moves = [np.where(np.arange(len(theta)) == at, trial, theta) for trial in trials if trial[at] != theta[at]]
        idle[at] = bool(moves) and all(problem.value(point) == value for point in moves)
    if idle.any():
        raise Failure("flat", theta, value, idle)


def _refuse_ridge(problem: Problem, solution: Solution, free: np.ndarray) -> None:
    if (direction := ridge_direction(problem, solution.theta, free)) is None:
        return
    theta = solution.theta
    value, gradient, hessian, _ = problem.data_term(theta, 2)
    pressed = (theta == problem.space.box).any(axis=0) & (gradient**2 > 1e-12 * np.abs(value * hessian.diagonal()))
    if (np.abs(direction[pressed]) > 1e-6).any():
        return  # the data holds an unknown against its bound, where the ridge ends
    # Fewer kinds of row than unknowns always have dependent gradients, and may yet have a single optimum.
    few = len(np.unique(problem.small_sample.y)) <= len(free)
    if not (few and cholesky(hessian[np.ix_(free, free)]).regularity > 1e-2):
        raise Failure("flat", theta, solution.value, direction)


def _doubtful_direction(problem: Problem, solution: Solution, free: np.ndarray) -> np.ndarray | None:
    """The direction of least curvature, in the units of `sizes`, unless the objective rises along it as foreseen."""
    hessian, theta = solution.hessian, solution.theta
    if not isinstance(hessian, np.ndarray) or cholesky(hessian).regularity > 0.1:
        return None
    space = problem.space
    loose = ~((theta == space.box).any(axis=0) | (theta == space.kinks).any(axis=0))[free]
    if not loose.any():
        return None
    size = sizes(hessian)[loose]
    curvatures, directions = np.linalg.eigh(hessian[loose][:, loose] / size / size[:, None])
    weakest, move = np.zeros((2, len(theta)))
    weakest[free[loose]] = directions[:, 0]
    if curvatures[0] > 0:
        value = problem.value(theta)
        foreseen = _RISE * abs(value)
        move[free[loose]] = directions[:, 0] / size * math.sqrt(2 * foreseen / curvatures[0])
        if all(abs(problem.value(theta + side * move) - value - foreseen) < foreseen / 2 for side in (-1, 1)):
            return None
    return weakest


def _lower_point(problem: Problem, solution: Solution, free: np.ndarray, weakest: np.ndarray) -> np.ndarray | None:
    """Profile the coordinate that leads along `weakest`: hold it a little way off, and let the others follow."""
    assert solution.hessian is not None
    theta, value, size = solution.theta, problem.value(solution.theta), np.ones(len(weakest))
    size[free] = sizes(solution.hessian)
    at = int(np.argmax(np.abs(weakest)))
    room = np.abs(theta[at] - problem.space.ends[:, at]).min()
    longest = min(room / 2, max(abs(theta[at]) / 2, math.sqrt(abs(value)) / size[at]))
    trend = weakest / size * size[at] / weakest[at]
    noise = rounding_error(value, solution.hessian.diagonal(), theta[free])
    level_sides = [-1, 1]
    for reach in _REACHES:
        for side in list(level_sides):
            starts = [theta + side * reach * longest * trend, theta.copy()]
            starts[1][at] = starts[0][at]
            try:
                reached = descend(problem, min(starts, key=problem.value), free[free != at], identify=False)
                point, rise = reached.theta, reached.value - value
            except Failure as failure:
                point, rise = failure.theta, failure.value - value
            if rise < -noise:
                return point
            if not rise <= noise:
                level_sides.remove(side)
    if level_sides and noise < 1e-8 * abs(value):  # with more rounding error, any objective looks level
        raise Failure("flat", theta, value, weakest)
    return None
