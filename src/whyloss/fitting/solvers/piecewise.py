"""Objectives whose kinks or edges move with the unknowns, to the exact optimum, by piecewise-quadratic models.

For absolute and pinball loss the model is the objective itself, a linear programme, so one round is enough.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.data.rows import Rows
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.hinged_model import HingedModel, Proposal
from whyloss.fitting.solvers.outcomes import Failure, Solution
from whyloss.fitting.solvers.restriction import newton_over

_ROUNDS = 200


def piecewise(problem: Problem, theta: np.ndarray, free: np.ndarray) -> Solution:
    """Take turns between the unknowns that move the kinks and those, such as a scale, in which the loss is smooth."""
    if not isinstance(problem.data, Rows):
        raise WhylossError(
            "This objective has a kink or an edge that moves with the unknowns, and partitioned data needs a smooth "
            "one. Use smooth noise, such as Huber or StudentT, or load the data into memory."
        )
    moves_kinks, value = problem.space.among(problem.loss.moving_corners), problem.value(theta)
    for kink in problem.penalty.moving_kinks:
        moves_kinks |= kink.covered | kink.drivers | ~problem.space.among(problem.space.scalars)
    moves_kinks = moves_kinks[free]
    if not math.isfinite(value):
        raise Failure("infeasible", theta)
    for _ in range(_ROUNDS):
        solution = _descend(problem, problem.data, theta, value, free[moves_kinks])
        if moves_kinks.all():
            return solution
        theta = newton_over(replace(problem, precision=None), solution.theta, free[~moves_kinks]).theta
        value = problem.value(theta)
        if solution.value - value <= 1e-14 * abs(value):
            return replace(solution, theta=theta, value=value)
    raise Failure("stalled", theta, value)


def _descend(problem: Problem, rows: Rows, theta: np.ndarray, value: float, free: np.ndarray) -> Solution:
    """Damping shortens the steps wherever the model proves a poor guide."""
    damping, model = 0.0, HingedModel(problem, rows, theta, value, free)
    for _ in range(_ROUNDS):
        if damping > 1e10:
            break
        if (proposal := model.minimum(damping)) is None or proposal.gain < -1e-9 * abs(value) - 1e-300:
            damping = max(100 * damping, 1e-3)
            continue
        rounding, undamped_gain = 1e-14 * abs(value) + 1e-300, proposal.gain * (1 + damping)
        length, target, reached = 1.0, proposal.target, problem.value(proposal.target)
        if undamped_gain <= rounding:
            lower = reached < value or (reached <= value + rounding and not problem.loss.edges)
            return _finish(problem, *((target, reached) if lower else (theta, value)), proposal)
        while not reached < value - 1e-4 * length * proposal.gain and length > 1e-9:
            length /= 2
            target = theta + length * (proposal.target - theta)
            reached = problem.value(target)
        if not reached < value:
            if undamped_gain <= 1e-10 * abs(value) or (damping < 1 and np.allclose(proposal.target, theta, 1e-12, 0)):
                return _finish(problem, theta, value, proposal)
            damping = max(100 * damping, 1e-3)
            continue
        if length == 1 and damping == 0 and abs(value - reached - proposal.gain) <= 1e-11 * proposal.gain + rounding:
            return _finish(problem, target, reached, proposal)  # the model was the objective
        if length < 1 or value - reached < proposal.gain / 4:
            damping = max(8 * damping, 1e-3)
        else:
            damping = damping / 8 if damping > 1e-5 else 0.0
        theta, value = target, reached
        model = HingedModel(problem, rows, theta, value, free)
    raise Failure("stalled", theta, value)


def _finish(problem: Problem, theta: np.ndarray, value: float, proposal: Proposal) -> Solution:
    if unreachable := [edge.label for edge in proposal.edges if not edge.closed]:
        raise Failure("edge", theta, value, label=unreachable[0])
    reason = "the likelihood has kinks" if problem.loss.switches else None
    reason = f"the optimum is on the boundary for {proposal.edges[0].label}" if proposal.edges else reason
    return Solution(theta, value, "an interior-point method, finished exactly", None, reason, proposal.unique)
