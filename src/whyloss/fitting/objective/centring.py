"""Columns far from zero, such as years, are nearly collinear with the intercept. The solvers see them centred."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from whyloss.fitting.objective.problem import Problem

_FAR = 100  # a column's distance from 0, in units of its range


class Centring:
    def __init__(self, problem: Problem, wanted: bool) -> None:
        self.problem, self.original = problem, problem.data
        self.moves: list[tuple[int, np.ndarray]] = []  # an intercept's position, and the shifts of the columns after it
        space, operands = problem.space, problem.chain.operands
        products = {(operand.span.start, operand.design) for operand in operands if operand.design is not None}
        if not (wanted and space.intercept and products) or len(dict(products)) < len(products):
            return
        shifts = [_shift(matrix) for matrix in problem.small_sample.whole.designs]
        for span, design, *_ in operands:
            if design is not None and (shift := shifts[design]) is not None:
                self.moves += [(at, shift) for at in range(span.start, span.stop, len(shift) + 1)]
        if self.moves:
            # Each intercept must be free to absorb its design's shift, unless the slopes are held at zero with it.
            intercepts = np.array([at for at, _ in self.moves])
            if (np.isin(intercepts + 1, space.free) & ~np.isin(intercepts, space.free)).any():
                self.moves = []
        if self.moves:
            self.problem = replace(problem, data=self.original.shifted(shifts))

    def undone(self, centred: np.ndarray) -> np.ndarray:
        """Unknowns, or each column of a matrix of them, in terms of the original columns."""
        original = centred.copy()
        for at, shift in self.moves:
            original[at] -= shift @ centred[at + 1 : at + 1 + len(shift)]
        return original

    def redone(self, original: np.ndarray) -> np.ndarray:
        """The inverse of `undone`, which changes only intercepts, and by amounts that only the slopes decide."""
        return original + (original - self.undone(original))


def _shift(matrix: np.ndarray) -> np.ndarray | None:
    if not isinstance(matrix, np.ndarray) or not np.count_nonzero(abs(matrix[0]) > _FAR * abs(matrix[0] - matrix[-1])):
        return None
    some = matrix[:: 1 + len(matrix) // 48]
    low, high = some.min(axis=0), some.max(axis=0)
    far = (np.abs(low) > _FAR * (high - low)) & (high > low)
    return np.where(far, some[len(some) // 2], 0) if far.any() else None
