"""A sum of squares in one linear predictor, by an orthogonal factorisation that takes the rows block by block."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack, solve_triangular

from whyloss.fitting.data.rows import Block, Totals
from whyloss.fitting.objective.chain import Chain, weighted
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.outcomes import Failure, Solution

_DEPENDENT = 1e-12  # the smallest singular value of the scaled columns that is not put down to rounding


@dataclass(frozen=True)
class Triangle:
    """R of a QR factorisation. The sum of two is that of their rows together."""

    factor: np.ndarray

    @staticmethod
    def of(rows: np.ndarray) -> Triangle:
        width = rows.shape[1]
        factor = np.zeros((width, width))
        factor[: len(rows)] = np.triu(lapack.dgeqrf(rows, lwork=64 * width)[0][:width])
        return Triangle(factor)

    def __add__(self, other: Triangle) -> Triangle:
        return Triangle.of(np.vstack([self.factor, other.factor]))


def _block_triangle(chain: Chain, theta: np.ndarray, free: np.ndarray, block: Block) -> Totals:
    """The Newton step s minimises |Js - r|², where J = √h·X and r = -g/√h. The predictor is the first slot."""
    count = len(chain.links)
    terms = chain.row_terms(2, block.y, chain.slots(theta, block), block)
    root = np.sqrt(weighted(terms[1 + count], block))
    jacobian = chain.jacobian([root, *[0.0] * (count - 1)], block)[:, free]
    return [Triangle.of(np.column_stack([jacobian, -weighted(terms[1], block) / root]))]


def triangle(problem: Problem, theta: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R with RᵀR the Hessian in the weights `free`, and c such that R·s = c for the step s to the minimum."""
    (total,) = problem.data.total(partial(_block_triangle, problem.chain, theta, free))
    total = Triangle(total.factor * np.sqrt(problem.share))
    if problem.structure.penalized:
        _, gradient, hessian = problem.penalty(theta, 2)
        covered = np.flatnonzero(hessian.diagonal()[free] > 0)
        at = free[covered]
        rows = np.zeros((len(at) + 1, len(free) + 1))
        if len(at):
            rows[:-1, covered] = root = np.linalg.cholesky(hessian[at][:, at]).T
            rows[:-1, -1] = -solve_triangular(root, gradient[at], trans="T")
        total += Triangle(rows)
    return total.factor[:-1, :-1], total.factor[:-1, -1]


def least_squares(problem: Problem, theta: np.ndarray, free: np.ndarray) -> Solution:
    theta = theta.copy()
    for refining in (False, True):
        factor, target = triangle(problem, theta, free)
        if not np.isfinite(factor).all() or not np.isfinite(target).all():
            raise Failure("infeasible", theta)
        if not refining:
            size = np.linalg.norm(factor, axis=0)
            _, values, vectors = np.linalg.svd(factor / np.where(size > 0, size, 1))
            if values[-1] <= _DEPENDENT * values[0]:
                direction = np.zeros_like(theta)
                direction[free] = vectors[-1]
                raise Failure("flat", theta, direction=direction)
        theta[free] += lapack.dtrtrs(factor, target)[0]
        if values[-1] > 1e-2 * values[0]:
            break
    return Solution(theta, problem.value(theta), "QR factorisation", factor.T @ factor)
