"""Starting values for unknowns that have an entry for each level: every level begins where all rows together would."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from whyloss.fitting.data.rows import Rows
from whyloss.fitting.objective.chain import Operand
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.search.starts import Starts

_POWER_STEPS = 8
_LENGTHS = 2.0 ** np.arange(-8, 9)


def indexed_starts(problem: Problem, given: np.ndarray, free: np.ndarray) -> Iterator[np.ndarray]:
    """`given` has the values of the held coordinates, any starting values, and NaN."""
    operands = problem.chain.operands
    pooled = replace(problem, chain=replace(problem.chain, operands=tuple(map(_pooled, operands))))
    factors = [one.span for operand in operands if operand.partner for one in (operand, operand.partner)]
    is_factor = np.zeros(len(given), bool)
    for span in factors:
        is_factor[span] = True
    starts = Starts(pooled, given, free[~is_factor[free]])
    theta = (
        starts.base if starts.zero_will_do() and problem.loss.convex else starts.tuned(starts.natural, starts.levels)
    )
    theta = theta.copy()
    for operand in operands:
        if operand.labels and not operand.partner:
            table = theta[operand.span].reshape(-1, operand.width)
            np.copyto(table, table[0].copy(), where=starts.open[operand.span].reshape(table.shape))
    for slot, operand in enumerate(operands):
        if operand.partner:
            theta = np.where(np.isnan(given), _with_factors(problem, theta, slot, operand, operand.partner), given)
    yield theta


def _pooled(operand: Operand) -> Operand:
    """The operand, as if every row were at the first level. A product is then its first entry."""
    if not operand.labels:
        return operand
    width = 1 if operand.partner else operand.width
    return Operand(slice(operand.span.start, operand.span.start + width), operand.design, operand.is_vector)


def _with_factors(problem: Problem, theta: np.ndarray, slot: int, first: Operand, second: Operand) -> np.ndarray:
    """Factors of 0 are a saddle. The ways down from it are the leading singular vectors of the rows' slopes."""
    chain, random = problem.chain, np.random.default_rng(0)
    rows = problem.data if isinstance(problem.data, Rows) else problem.small_sample
    block = rows.whole
    slopes = np.nan_to_num(
        chain.row_derivatives(1, block.y, chain.slots(theta, block), block).first[slot], posinf=0, neginf=0
    )
    shape = tuple((one.span.stop - one.span.start) // one.width for one in (first, second))
    pull: Any = sparse.csr_array((-slopes, (first.level_of(block), second.level_of(block))), shape)
    right = random.normal(size=(shape[1], first.width))
    for _ in range(_POWER_STEPS):
        left = np.linalg.qr(pull @ right)[0]
        right = np.linalg.qr(pull.T @ left)[0]
    turn_left, strengths, turn_right = np.linalg.svd(left.T @ (pull @ right))
    move = np.zeros(len(theta))
    move[first.span] = (left @ turn_left * np.sqrt(strengths)).ravel()
    move[second.span] = (right @ turn_right.T * np.sqrt(strengths)).ravel()
    # A factor that may not be negative starts near its neutral value instead, unlike the others of its row.
    shaken = np.where(move != 0, theta * random.uniform(0.5, 1, len(theta)), theta)
    return min((problem.space.inside(theta + length * move, shaken) for length in _LENGTHS), key=problem.value)
