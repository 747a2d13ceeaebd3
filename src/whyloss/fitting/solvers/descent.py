"""Choose a solver from the problem's structure, and follow it downhill from one point."""

from __future__ import annotations

import numpy as np

from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.blockwise_qr import least_squares
from whyloss.fitting.solvers.hinges import is_kinked
from whyloss.fitting.solvers.newton import newton
from whyloss.fitting.solvers.outcomes import Failure, Solution
from whyloss.fitting.solvers.piecewise import piecewise
from whyloss.fitting.solvers.quadratic_model import cholesky

_FACTORISED = 2_000_000  # rows × unknowns²; beyond it QR is kept for ill-conditioned data, being several times slower


def descend(
    problem: Problem, theta: np.ndarray, free: np.ndarray, hessian: np.ndarray | None = None, identify: bool = True
) -> Solution:
    """The optimum over the coordinates `free` that lies downhill from `theta`."""
    structure, parameters = problem.structure, problem.parameters
    if not len(free):
        return Solution(theta, problem.value(theta), "no search")
    moves_kinks = (
        bool(structure.kink_and_edge_unknowns) and parameters.among(structure.kink_and_edge_unknowns)[free].any()
    )
    if moves_kinks and structure.switches and (structure.piecewise_linear or is_kinked(problem, theta)):
        return piecewise(problem, theta, free)
    squares = _is_least_squares(problem, free)
    if squares and problem.data.count * len(free) ** 2 <= _FACTORISED:
        return least_squares(problem, theta, free)
    try:
        solution = newton(problem, theta, free, hessian, identify)
    except Failure as failure:
        if moves_kinks and failure.kind in ("stalled", "flat"):
            return piecewise(problem, failure.theta, free)
        if not squares:
            raise
    else:
        if not squares or cholesky(solution.hessian)[1] > 1e-7:  # type: ignore[arg-type]
            return solution
    return least_squares(problem, theta, free)


def _is_least_squares(problem: Problem, free: np.ndarray) -> bool:
    structure, parameters = problem.structure, problem.parameters
    if not (structure.quadratic and problem.only_weights(free)):
        return False
    if np.count_nonzero(np.isfinite(parameters.kinks.take(free, 1))):
        return False
    priors = (term for term in structure.derivation.penalties if term.factor.variable.name not in structure.scalars)
    shaped = structure.prior_curvature_varies and any(priors)
    return not (shaped or np.isfinite(parameters.ends[:, free]).any())
