"""Least squares on a model's residual, by Levenberg-Marquardt. It goes further from a poor start than Newton does."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from whyloss.fitting.data.rows import Rows
from whyloss.fitting.objective.hessians import sizes
from whyloss.fitting.objective.loss_traits import Curve
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.linear_algebra import cholesky

_DRAWS, _PURSUED = 150, 8  # random starts in a round, and how many of the best are handed on
_POWERS = (1, 1, 1, 0, 0, -1, -1, -1, -2, -3)  # of a data value, that an unknown may have as its unit
_FAR = 1e100  # stands for a residual that overflows, so that the step to it is refused


class CurveFit:
    def __init__(self, problem: Problem, curve: Curve, free: np.ndarray, rows: Rows) -> None:
        self.problem, self.curve, self.free, self.rows = problem, curve, free, rows
        self.at, self.linear = (free[problem.space.among(names)[free]] for names in (curve.unknowns, curve.linear))
        self.root = 1.0 if rows.weights is None else np.sqrt(rows.weights)

    def on_few_rows(self, random: np.random.Generator) -> CurveFit:
        """A handful of rows has a fair chance to hold no outlier, or to come from one part of a mixture."""
        index = random.choice(self.rows.count, min(self.rows.count, len(self.at) + 2), replace=False)
        return CurveFit(self.problem, self.curve, self.free, self.rows.take(index))

    def _terms(self, theta: np.ndarray) -> tuple[Any, ...]:
        chain, block = self.problem.chain, self.rows.whole
        return chain.formula(self.curve.residual(), block.y, chain.slots(theta, block), block)

    def residual(self, theta: np.ndarray) -> np.ndarray:
        residual = self._terms(theta)[0] * self.root
        return np.where(np.abs(residual) < _FAR, residual, _FAR)

    def jacobian(self, theta: np.ndarray, at: np.ndarray) -> np.ndarray:
        slopes = [slope * self.root for slope in self._terms(theta)[1:]]
        jacobian = self.problem.chain.jacobian(slopes, self.rows.whole)[:, at]
        return jacobian if np.vdot(jacobian, jacobian) < _FAR else np.where(np.abs(jacobian) < _FAR, jacobian, 0)

    def cost(self, theta: np.ndarray) -> float:
        return float(np.sum(self.residual(theta) ** 2))

    def projected(self, theta: np.ndarray, at: np.ndarray | None = None) -> np.ndarray:
        """`theta`, with the best values of the unknowns in which the residual is linear."""
        at = self.linear if at is None else at
        if not len(at):
            return theta
        jacobian = self.jacobian(theta, at)
        residual, target = self.residual(theta), theta.copy()
        system = cholesky(gram := jacobian.T @ jacobian)
        if system.regularity > 1e-4:
            target[at] -= system.solved(residual @ jacobian)
        else:
            target[at] -= np.linalg.lstsq(jacobian / sizes(gram), residual)[0] / sizes(gram)
        return self.problem.space.inside(target, theta)

    def solved(self, theta: np.ndarray) -> np.ndarray:
        return self.projected(theta) if len(self.linear) == len(self.at) else self.descended(theta, "lm", 30)

    def descended(self, theta: np.ndarray, method: str, evaluations: int, projecting: bool = False) -> np.ndarray:
        """`projecting` solves for the linear unknowns at each point, and searches over the others (Kaufman, 1975)."""
        from scipy.optimize import least_squares

        at = np.setdiff1d(self.at, self.linear) if projecting else self.at
        if not len(at):
            return self.projected(theta)

        def whole(values: np.ndarray) -> np.ndarray:
            point = theta.copy()
            point[at] = values
            return self.projected(point) if projecting else point

        def residual(values: np.ndarray) -> np.ndarray:
            return self.residual(whole(values))

        def jacobian(values: np.ndarray) -> np.ndarray:
            point = whole(values)
            slopes = self.jacobian(point, at)
            if projecting and len(self.linear):
                basis = np.linalg.qr(self.jacobian(point, self.linear))[0]
                slopes -= basis @ (basis.T @ slopes)
            return slopes

        ends = self.problem.space.ends[:, at]
        method = "trf" if np.isfinite(ends).any() or self.rows.count < len(at) else method
        scale: Any = "jac" if method == "lm" else np.where(theta[at] != 0, np.abs(theta[at]), 1)
        options: dict[str, Any] = {"bounds": ends, "method": method, "x_scale": scale, "max_nfev": evaluations}
        found = least_squares(residual, theta[at], jacobian, xtol=1e-13, ftol=1e-13, gtol=1e-15, **options)
        return self.problem.space.inside(whole(found.x), theta)

    def from_start(self, theta: np.ndarray, missing: np.ndarray) -> list[np.ndarray]:
        """Where three methods lead from the user's values. One that does no better than an earlier one is left out."""
        theta = self.projected(theta, self.linear[missing[self.linear]])
        found: list[np.ndarray] = []
        best = np.inf
        for method, projecting in (("trf", False), ("lm", False), ("trf", True)):
            reached = self.descended(theta, method, 1500 if method == "lm" else 300, projecting)
            if (cost := self.cost(reached)) < best * (1 - 1e-7):
                found, best = [reached, *found], cost
        return found

    def from_nowhere(self, theta: np.ndarray, random: np.random.Generator) -> Iterator[np.ndarray]:
        """Random values on the scales of the data, ranked by how well the linear unknowns can then do.

        Later rounds redraw only part of the best point so far, since the terms of a sum can be found one at a time.
        """
        searched = np.setdiff1d(self.at, [*self.linear, *self._slopes])
        theta = theta.copy()
        theta[searched] = np.where(theta[searched] == 0, 1, theta[searched])
        found = [self.descended(theta, "trf", 30, projecting=True)]
        for number in range(len(searched)):
            parts = (random.permutation(searched)[: random.integers(1, 4) if number else None] for _ in range(_DRAWS))
            # Where a term has all but vanished, its coefficient is so large that no projection from it keeps a digit.
            best = found[0].copy()
            best[self.linear] = theta[self.linear]
            draws = sorted((self.projected(self._redrawn(best, at, random)) for at in parts), key=self.cost)
            pursued = (self.descended(point, "trf", 25, projecting=True) for point in draws[:3] + draws[3:60:14])
            found = sorted([*found, *pursued], key=self.cost)
        for point in found[:_PURSUED]:
            yield self.descended(point, "lm", 500)

    def _redrawn(self, theta: np.ndarray, positions: np.ndarray, random: np.random.Generator) -> np.ndarray:
        block, point = self.rows.whole, theta.copy()
        columns = [*block.constants.values(), block.y]
        for at in positions:
            column = columns[int(random.random() ** 3 * len(columns))]
            power, spread, sign = (pool[random.integers(len(pool))] for pool in (_POWERS, (0.2, 2), (1, 1, 1, -1)))
            column, power = self._dimensions.get(at, (column, power))
            observed = column[random.integers(len(block.y))]
            point[at] = sign * (observed or 1.0) ** power * np.exp(random.normal(0, spread))
        return self.problem.space.inside(point, theta)

    @cached_property
    def _dimensions(self) -> dict[int, tuple[np.ndarray, float]]:
        """By position, the column and its power that give an unknown its unit, where the model shows them."""
        block, found = self.rows.whole, {}
        for name, units in self.problem.loss.column_units.items():
            for slot, unit in units.items():
                if unit.power and (at := self.problem.chain.level(slot)) is not None:
                    found[at] = block.constants[name], unit.power
        return found

    @property
    def _slopes(self) -> list[int]:
        chain = self.problem.chain
        return [at for slot in self.problem.loss.predictors for at in range(chain.size)[chain.slopes(slot)]]
