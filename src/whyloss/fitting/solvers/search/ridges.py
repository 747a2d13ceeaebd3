"""Unknowns that the rows cannot tell apart, such as t and the intercept in t·exp(w @ x).

Every row's loss is then constant along some curve, so the rows' gradients are linearly dependent. That holds at any
point and to the last digits, while the Hessian is singular only at the exact optimum.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from whyloss.fitting.data.rows import Block, Data, Totals
from whyloss.fitting.objective.chain import Chain
from whyloss.fitting.objective.loss_traits import Edge
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.least_squares import Triangle

_DEPENDENT = 1e-9  # the smallest singular value of the scaled gradients that is not put down to rounding
_JITTER = 1e-3


def ridge_direction(problem: Problem, theta: np.ndarray, free: np.ndarray) -> np.ndarray | None:
    """A direction in which no row's loss changes, among the unknowns that no prior acts on; None if there is none."""
    loss = problem.loss
    _, pull, prior_hessian, _ = problem.penalty.one_sided(theta, 2)
    at = free[((pull == 0) & (prior_hessian.diagonal() == 0))[free]]
    if not loss.elementwise or len(at) < 2:
        return None
    # Away from the optimum itself, where the gradient of a row that fits perfectly is 0.
    point = _jittered(problem, theta, at)
    edges = loss.edges if loss.has_moving_support else ()
    gradients = partial(_gradients, problem.chain, edges, point, at)
    rows: Data
    for rows in (problem.small_sample, problem.data):
        upper = rows.total(gradients)[0].upper
        size = np.linalg.norm(upper, axis=0)
        if not np.isfinite(size).all():
            return None
        _, values, vectors = np.linalg.svd(upper / np.where(size > 0, size, 1))
        if values[-1] > _DEPENDENT * values[0]:
            return None
    direction = np.zeros_like(theta)
    direction[at] = vectors[-1]
    return direction


def _jittered(problem: Problem, theta: np.ndarray, at: np.ndarray) -> np.ndarray:
    """A point nearby at which the objective is finite, or else `theta`."""
    value, _, hessian = problem.small_sample.total(partial(problem.chain.data_term, 2, theta))
    # A small share of a location that is far from 0 could take the density away from all the data.
    reach = np.fmin(np.maximum(np.abs(theta), 1e-30), np.sqrt((1 + abs(value)) / np.abs(hessian.diagonal())))
    move = np.zeros_like(theta)
    move[at] = _JITTER * np.cos(np.arange(len(at))) * reach[at]
    for _ in range(4):
        point = problem.space.inside(theta + move, theta)
        if np.isfinite(problem.small_sample.total(partial(problem.chain.data_term, 0, point))[0]):
            return point
        move /= -30
    return theta


def _gradients(chain: Chain, edges: tuple[Edge, ...], theta: np.ndarray, at: np.ndarray, block: Block) -> Totals:
    """The gradients of each row's loss and of its distance from each edge, which also pins the unknowns down."""
    slots = chain.slots(theta, block)
    slopes: list[Any] = [chain.row_derivatives(1, block.y, slots, block._replace(weights=None)).first]
    slopes += [chain.formula(edge.formula, block.y, slots, block)[1:] for edge in edges]
    parts = [chain.jacobian(by_slot, block)[:, at] for by_slot in slopes]
    return [Triangle.of(np.vstack([part / (np.abs(part).max() or 1) for part in parts]))]
