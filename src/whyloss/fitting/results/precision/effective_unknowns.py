"""How many unknowns the data determines under a prior: the trace of H⁻¹·H_data, which is that of the hat matrix."""

from __future__ import annotations

import numpy as np
from scipy.linalg import null_space, pinvh

from whyloss.fitting.data.rows import Rows
from whyloss.fitting.objective.hessians import sizes
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.hinges import hinges
from whyloss.fitting.solvers.linear_algebra import cholesky
from whyloss.fitting.solvers.outcomes import Solution

_ON_CORNER = 1e-11  # a gap that is a smaller share of its terms is 0 but for rounding


def effective_unknowns(
    problem: Problem, solution: Solution, hessian: np.ndarray, prior_hessian: np.ndarray, loose: np.ndarray
) -> float:
    """The Hessians, of the data term and of the priors, are in the coordinates `loose`."""
    count = 0
    if solution.irregular and len(normals := _corner_normals(problem, solution.theta)[:, loose]):
        # A row on its kink or its edge is infinitely stiff, so it takes up one whole unknown.
        size = sizes(normals.T @ normals)
        along = null_space(np.linalg.qr(normals / size, "r"), 1e-9) / size[:, None]
        count += len(size) - along.shape[1]
        hessian, prior_hessian = along.T @ np.nan_to_num(hessian, posinf=0) @ along, along.T @ prior_hessian @ along
    return count + hat_trace(hessian, prior_hessian)


def hat_trace(hessian: np.ndarray, prior_hessian: np.ndarray) -> float:
    if not len(hessian):
        return 0.0
    size = sizes(hessian + prior_hessian)
    hessian, whole = (part / size / size[:, None] for part in (hessian, hessian + prior_hessian))
    system = cholesky(whole)
    if system.regularity > 0 and not prior_hessian.any():
        return float(len(whole))
    return float(np.trace(system.solved(hessian)) if system.regularity > 0 else np.sum(pinvh(whole) * hessian))


def _corner_normals(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """The gradient of each gap that the estimate has closed."""
    assert isinstance(problem.data, Rows)
    found = [np.zeros((0, len(theta)))]
    for block in problem.data.blocks():
        slots = problem.chain.slots(theta, block)
        for hinge in hinges(problem, theta, block)[0]:
            terms = sum(np.abs(slope * slot) for slope, slot in zip(hinge.slopes, slots, strict=True))
            closed = (np.abs(hinge.gap) <= _ON_CORNER * np.mean(terms + np.abs(hinge.gap))) & (hinge.cap > 0)
            found.append(problem.chain.jacobian(hinge.slopes, block)[closed])
    return np.vstack(found)
