"""A problem as a function of some of its coordinates, with the others held."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from whyloss.fitting.objective.hessians import Hessian, part
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.objective.protocol import Derivatives, Traits
from whyloss.fitting.solvers.newton import newton
from whyloss.fitting.solvers.outcomes import Failure, Solution


class Restriction:
    """An `Objective` in the coordinates `free`. The others keep their values in `held`."""

    def __init__(self, problem: Problem, held: np.ndarray, free: np.ndarray) -> None:
        self.problem, self.held, self.free = problem, held, free
        loss, space = problem.loss, problem.space
        quadratic = loss.quadratic and not loss.prior_curvature_varies and space.only_weights(free)
        self.traits = Traits(
            tolerance=problem.tolerance,
            usual_size=problem.full_weight,
            hessian_cost=problem.hessian_cost,
            rough_hessians=problem.hessian_cost > 0 and len(free) > 12 and problem.data.count > 5000 and not quadratic,
            quadratic=quadratic,
            has_corners=bool(loss.moving_corners),
            has_minimum=loss.symmetric and bool(loss.penalized),
            open_ends=space.open_ends(free),
        )

    def whole(self, theta: np.ndarray) -> np.ndarray:
        if len(theta) == len(self.held):
            return theta
        whole = self.held.copy()
        whole[self.free] = theta
        return whole

    def value(self, theta: np.ndarray) -> float:
        return self.problem.value(self.whole(theta))

    def derivatives(self, theta: np.ndarray, order: int, rough: bool) -> Derivatives:
        found, free = self.problem.derivatives(self.whole(theta), order, rough), self.free
        if len(free) == len(self.held):
            return found
        hessian = None if found.hessian is None else part(found.hessian, free)
        return Derivatives(found.value, found.gradient[free], hessian, found.breaks and found.breaks.at(free))


def newton_over(
    problem: Problem, theta: np.ndarray, free: np.ndarray, hessian: Hessian | None = None, identify: bool = True
) -> Solution:
    """Newton's method on the coordinates `free`. Only the solution's Hessian leaves out the others."""
    objective = Restriction(problem, theta, free)
    try:
        solution = newton(objective, theta[free], hessian, identify and not problem.loss.symmetric)
    except Failure as failure:
        direction = np.zeros_like(theta)
        direction[free] = failure.direction
        raise Failure(failure.kind, objective.whole(failure.theta), failure.value, direction) from None
    return solution if len(free) == len(theta) else replace(solution, theta=objective.whole(solution.theta))
