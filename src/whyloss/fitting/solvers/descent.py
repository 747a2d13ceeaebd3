"""Choose a solver from the problem's traits, and follow it downhill from one point."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from whyloss.fitting.objective.hessians import MOST_FORMED, Hessian
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.hinges import is_kinked
from whyloss.fitting.solvers.least_squares import is_least_squares, least_squares
from whyloss.fitting.solvers.linear_algebra import cholesky
from whyloss.fitting.solvers.outcomes import Failure, Solution
from whyloss.fitting.solvers.piecewise import piecewise
from whyloss.fitting.solvers.restriction import newton_over

_FACTORISED = 2_000_000  # rows × unknowns²; beyond it QR is kept for ill-conditioned data, being several times slower


def descend(
    problem: Problem, theta: np.ndarray, free: np.ndarray, hessian: Hessian | None = None, identify: bool = True
) -> Solution:
    """The optimum over the coordinates `free` that lies downhill from `theta`."""
    loss = problem.loss
    if not len(free):
        return Solution(theta, problem.value(theta), "no search")
    moves_corners = bool(loss.moving_corners) and problem.space.among(loss.moving_corners)[free].any()
    if moves_corners and loss.switches and (loss.piecewise_linear or is_kinked(problem, theta)):
        return piecewise(problem, theta, free)
    if any(kink.drivers[free].any() for kink in problem.penalty.moving_kinks):
        return piecewise(problem, theta, free)
    if problem.implicit:
        try:
            return newton_over(problem, theta, free, None, identify)
        except Failure as failure:
            if failure.kind != "stalled" or problem.space.size > MOST_FORMED:
                raise
            problem = replace(problem, always_formed=True)  # a factorisation copes with far worse conditioning
    squares = is_least_squares(problem, free)
    if squares and problem.data.count * len(free) ** 2 <= _FACTORISED and problem.expansion is None:
        return least_squares(problem, theta, free)
    try:
        solution = newton_over(problem, theta, free, hessian if isinstance(hessian, np.ndarray) else None, identify)
    except Failure as failure:
        if moves_corners and failure.kind in ("stalled", "flat"):
            return piecewise(problem, failure.theta, free)
        if not squares:
            raise
    else:
        if not squares or cholesky(solution.hessian).regularity > 1e-7:  # type: ignore[arg-type]
            return solution
    return least_squares(problem, theta, free)
