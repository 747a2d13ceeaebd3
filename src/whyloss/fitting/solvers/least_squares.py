"""A sum of squares in one linear predictor, by an orthogonal factorisation that takes the rows block by block."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack, solve_triangular

from whyloss.fitting.data.rows import Block, Totals
from whyloss.fitting.objective.chain import Chain
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.outcomes import Failure, Solution

_DEPENDENT = 1e-12  # the smallest singular value of the scaled columns that is not put down to rounding


@dataclass(frozen=True)
class Triangle:
    """R of a QR factorisation. The sum of two is that of their rows together."""

    upper: np.ndarray

    @staticmethod
    def of(rows: np.ndarray) -> Triangle:
        width = rows.shape[1]
        upper = np.zeros((width, width))
        upper[: len(rows)] = np.triu(lapack.dgeqrf(rows, lwork=64 * width)[0][:width])
        return Triangle(upper)

    def __add__(self, other: Triangle) -> Triangle:
        return Triangle.of(np.vstack([self.upper, other.upper]))


def weighted_rows(chain: Chain, predictor: int, theta: np.ndarray, free: np.ndarray, block: Block) -> np.ndarray:
    """[J r], where the Newton step s minimises |Js - r|². For slopes g and curvatures h, J = √h·X and r = -g/√h."""
    rows = chain.row_derivatives(2, block.y, chain.slots(theta, block), block)
    root = np.sqrt(rows.second[predictor, predictor])
    jacobian = chain.jacobian([root if slot == predictor else 0.0 for slot in range(len(rows.first))], block)
    return np.column_stack([jacobian.take(free, 1), -rows.first[predictor] / root])


def _block_triangle(chain: Chain, predictor: int, theta: np.ndarray, free: np.ndarray, block: Block) -> Totals:
    return [Triangle.of(weighted_rows(chain, predictor, theta, free, block))]


def triangle(problem: Problem, theta: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R with RᵀR the Hessian in the weights `free`, and c such that R·s = c for the step s to the minimum."""
    (total,) = problem.data.total(partial(_block_triangle, problem.chain, problem.loss.predictors[0], theta, free))
    total = Triangle(total.upper * np.sqrt(problem.share))
    if problem.loss.penalized:
        _, gradient, hessian, _ = problem.penalty.at(theta, 2)
        covered = np.flatnonzero(hessian.diagonal()[free] > 0)
        at = free[covered]
        rows = np.zeros((len(at) + 1, len(free) + 1))
        if len(at):
            rows[:-1, covered] = root = np.linalg.cholesky(hessian[at][:, at]).T
            rows[:-1, -1] = -solve_triangular(root, gradient[at], trans="T")
        total += Triangle(rows)
    return total.upper[:-1, :-1], total.upper[:-1, -1]


def is_least_squares(problem: Problem, free: np.ndarray) -> bool:
    """What `least_squares` needs: that the objective is a sum of squares in these coordinates, with no breaks."""
    loss, space = problem.loss, problem.space
    if not (loss.quadratic and space.only_weights(free)) or np.count_nonzero(np.isfinite(space.kinks.take(free, 1))):
        return False
    shaped = loss.prior_curvature_varies and not loss.penalized <= set(space.scalars)
    return not (shaped or np.isfinite(space.ends[:, free]).any())


def least_squares(problem: Problem, theta: np.ndarray, free: np.ndarray) -> Solution:
    theta = theta.copy()
    for refining in (False, True):
        upper, target = triangle(problem, theta, free)
        if not np.isfinite(upper).all() or not np.isfinite(target).all():
            raise Failure("infeasible", theta)
        if not refining:
            size = np.linalg.norm(upper, axis=0)
            _, values, vectors = np.linalg.svd(upper / np.where(size > 0, size, 1))
            if values[-1] <= _DEPENDENT * values[0]:
                direction = np.zeros_like(theta)
                direction[free] = vectors[-1]
                raise Failure("flat", theta, direction=direction)
        theta[free] += lapack.dtrtrs(upper, target)[0]
        if values[-1] > 1e-2 * values[0]:
            break
    return Solution(theta, problem.value(theta), "QR factorisation", upper.T @ upper)
