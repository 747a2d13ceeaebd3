"""Starting values, found from the data and the generated loss alone."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from whyloss.fitting.data.rows import Block, Rows, dense
from whyloss.fitting.objective.loss_traits import Unit
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.search.curve_fits import CurveFit

_PROBES = 40  # rows, spread over the response's quantiles
_RATIOS = np.array([1 / 30, 1 / 8, 1 / 3, 0.6, 1, 1.7, 3, 8, 30])
_OFFSETS = np.array([-16, -8, -4, -2, -1, -0.4, 0, 0.4, 1, 2, 4, 8, 16])
_FRACTIONS = np.array([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98])


class _Lengths(NamedTuple):
    """The typical sizes of the response."""

    spread: float
    mean: float
    places: np.ndarray  # within the data, and beyond each end of it


class Starts:
    """Proposals for the coordinates `free` that `given` leaves as NaN, the most promising first."""

    def __init__(self, problem: Problem, given: np.ndarray, free: np.ndarray) -> None:
        self.problem, self.loss, self.space, self.free = problem, problem.loss, problem.space, free
        self.open = np.zeros(len(given), bool)
        self.open[free] = np.isnan(given[free])
        self.base = np.where(np.isnan(given), self.space.neutral, given)
        # By slot, the position of each level that is still to be chosen.
        levels = enumerate(map(problem.chain.level, range(len(problem.chain.operands))))
        self.levels = {slot: at for slot, at in levels if at is not None and self.open[at] and self.loss.elementwise}

    @cached_property
    def random(self) -> np.random.Generator:
        return np.random.default_rng(0)

    def from_given(self) -> list[np.ndarray]:
        """The user's own start, completed, and the curve fits that it leads to."""
        fits = [theta for fit in self._curve_fits() for theta in fit.from_start(self.natural, self.open)]
        return [self.tuned(theta, self._outside_curves) for theta in fits] + [self.tuned(self.natural, self.levels)]

    def automatic(self) -> Iterator[np.ndarray]:
        loss = self.loss
        if loss.nonlinear:
            for fit in self._curve_fits():
                yield from (
                    self.tuned(theta, self._outside_curves) for theta in fit.from_nowhere(self.natural, self.random)
                )
        if loss.convex and self.zero_will_do():
            yield self.base
        fits = [] if loss.convex else self._curve_fits(always=True)
        if direct := len(fits) == 1 and len(fits[0].linear) == len(fits[0].at):
            yield self.tuned(fits[0].solved(self.natural), self._outside_curves)
        # Where the loss is convex and every level is on the data's scale, Newton's steps do better than more sweeps.
        sweeps = 1 if loss.plain and self.levels and self.levels.keys() <= loss.units.keys() else 3
        flat = self.natural if direct and self.zero_will_do() else self.tuned(self.natural, self.levels, sweeps)
        yield flat
        if not self.space.intercept and loss.elementwise:
            yield from self._level_by_slopes()
        fits = self._curve_fits(always=True)
        if len(fits) == 1 and not direct:
            yield self.tuned(fits[0].solved(flat), self.levels)
        while True:
            if len(self._locations) > 1:
                yield self._placed(fits)
            theta = self._scattered(flat)
            for fit in fits:
                theta = fit.on_few_rows(self.random).solved(theta)
            yield self.tuned(
                theta, self._outside_curves if self.random.random() < 0.5 and fits else self.levels, sweeps=1
            )

    def zero_will_do(self) -> bool:
        """Whether intercepts of 0 will do, with no search: it costs an iteration at most, and those are cheap."""
        loss, y = self.loss, self.problem.small_sample.y
        if loss.edges or any(at not in self.space.intercepts for at in self.levels.values()):
            return False
        anywhere = loss.quadratic or loss.piecewise_linear or loss.finite_outcomes
        return bool(anywhere) or self.problem.hessian_cost == 0 and 0.3 < np.abs(y).sum() / len(y) < 4

    def _curve_fits(self, always: bool = False) -> list[CurveFit]:
        curves = self.loss.curves if always or self.loss.nonlinear else ()
        fits = [CurveFit(self.problem, curve, self.free, self.problem.small_sample) for curve in curves]
        return [fit for fit in fits if len(fit.at)]

    @property
    def _outside_curves(self) -> dict[int, int]:
        fitted = self.space.among({name for curve in self.loss.curves for name in curve.unknowns})
        return {slot: at for slot, at in self.levels.items() if not fitted[at]}

    def closed_form(self) -> np.ndarray | None:
        problem, solve = self.problem, self.loss.closed_form
        if solve and self.open.all() and isinstance(problem.data, Rows):
            with suppress(ValueError):  # its conditions fail, and the search will say how
                return solve(problem.data, problem.numbers, problem.lambdas)
        return None

    @cached_property
    def _probes(self) -> tuple[Block, np.ndarray]:
        """A few rows that stand for all, and their weights. The two extremes are there to keep a start feasible."""
        data = self.problem.data
        rows = data if self.loss.edges and isinstance(data, Rows) else self.problem.small_sample
        order = np.argsort(rows.y)
        weights = np.ones(min(rows.count, _PROBES + 2))
        if rows.count > _PROBES + 2:
            order = order[np.append((2 * np.arange(_PROBES) + 1) * rows.count // (2 * _PROBES), [0, -1])]
            weights[-2:] = _PROBES / rows.count
        block = rows.take(order).whole
        return block, weights if block.weights is None else weights * block.weights

    @cached_property
    def _lengths(self) -> _Lengths:
        y, weights = self._probes[0].y, self._probes[1]
        low, high, mean = y.min(), y.max(), y @ weights / weights.sum()
        spread = np.abs(y - mean) @ weights / weights.sum() or abs(mean) or 1.0
        places = y[[len(y) // 8, len(y) // 2, -1 - len(y) // 8]]
        return _Lengths(spread, mean, np.array([*places, mean, low - spread, high + spread, low / 2]))

    def _guesses(self, unit: Unit | None) -> np.ndarray:
        """Values that a slot may well have. Without its unit, those of a location, a scale, a rate and their links."""
        spread, mean, places = self._lengths
        if unit is not None:
            return places[:0] if unit.is_pure_number else unit.of(np.array([spread, abs(mean), *places]))
        sizes = np.array([abs(mean), spread, spread**2, mean**2])
        logs = np.log(sizes[:2])
        return np.concatenate([sizes, 1 / sizes, logs, -logs, places])

    @cached_property
    def natural(self) -> np.ndarray:
        """`base`, with each level that has a unit on the scale of the data. Every start then scales with the data."""
        theta = self.base.copy()
        for slot, at in self.levels.items():
            if (unit := self.loss.units.get(slot)) and not unit.is_pure_number:
                is_location = unit.power and np.isinf(self.space.ends[:, at]).all()
                theta[at] = unit.of(np.float64(self._lengths.mean if is_location else self._lengths.spread))
        return self.space.inside(theta, self.base)

    def _stride(self, slot: int) -> float:
        """A moderate change in a slot that has no ends."""
        unit = self.loss.units.get(slot)
        return self._lengths.spread**unit.power if unit else 1.0

    def _candidates(self, slot: int, current: float) -> np.ndarray:
        lower, upper = self.space.ends[:, self.levels[slot]]
        if np.isfinite(lower) and np.isfinite(upper):
            near = lower + (upper - lower) * _FRACTIONS
        elif np.isfinite(lower) or np.isfinite(upper):
            end = lower if np.isfinite(lower) else upper
            near = end + (current - end) * _RATIOS
        else:
            near = current + self._stride(slot) * _OFFSETS
        values = np.concatenate([[current], near, self._guesses(self.loss.units.get(slot))])
        return values[(values > lower) & (values < upper) | (values == current)]

    def _losses(self, slots: list[np.ndarray]) -> np.ndarray:
        """The data term on the probe rows, for each line of the slots' values. An infeasible row costs dearly."""
        block, weights = self._probes
        losses = self.problem.chain.loss_table(slots, block)
        return np.where(np.isfinite(losses), losses, 1e290) @ weights

    def tuned(self, theta: np.ndarray, levels: dict[int, int], sweeps: int = 3) -> np.ndarray:
        """`theta`, with each level in turn set to the best of a few values."""
        if not levels:
            return theta
        theta, slots, settled = theta.copy(), self.problem.chain.slots(theta, self._probes[0]), 0
        turns = len(levels) * sweeps if len(levels) > 1 else 1
        for slot, at in islice(cycle(levels.items()), turns):
            values, rest = self._candidates(slot, theta[at]), slots[slot] - theta[at]
            losses = self._losses([*slots[:slot], rest + values[:, None], *slots[slot + 1 :]])
            best = values[np.argmin(losses)]
            settled = settled + 1 if best == theta[at] else 1
            theta[at], slots[slot] = best, rest + best
            if settled >= len(levels):
                break
        return self._feasible(theta, levels) if self.loss.has_moving_support else theta

    def _feasible(self, theta: np.ndarray, levels: dict[int, int]) -> np.ndarray:
        """`theta`, or the nearest change of one level that takes in the rows which the probes did not stand for."""
        if np.isfinite(self.problem.value(theta)):
            return theta
        for slot, at in levels.items():
            for value in sorted(self._candidates(slot, theta[at]), key=lambda value: abs(value - theta[at])):
                trial = np.where(np.arange(len(theta)) == at, value, theta)
                if np.isfinite(self.problem.value(trial)):
                    return trial
        return theta

    def _level_by_slopes(self) -> Iterator[np.ndarray]:
        """With no intercept, the weights that come nearest to a constant predictor, at several heights."""
        theta, block = self.natural.copy(), self.problem.small_sample.whole
        for slot, (slopes, design, *_) in enumerate(self.problem.chain.operands):
            if design is not None and self.open[slopes].all():
                ones = np.linalg.lstsq(dense(block.designs[design]), np.ones(len(block.y)))[0]
                slots = self.problem.chain.slots(theta, self._probes[0])
                guesses = self._guesses(self.loss.units.get(slot))
                heights = np.concatenate([self._stride(slot) * _OFFSETS, guesses[np.isfinite(guesses)]])
                slots[slot] = heights[:, None] * (self._probes[0].designs[design] @ ones)
                theta[slopes] = heights[np.argmin(self._losses(slots))] * ones
        yield self.tuned(self.space.inside(theta, self.natural), self.levels)

    @cached_property
    def _locations(self) -> dict[int, Unit]:
        """The levels that have no ends and move with the response, by position."""
        free_ends = np.isinf(self.space.ends).all(axis=0)
        units = {at: self.loss.units.get(slot) for slot, at in self.levels.items() if free_ends[at]}
        return {at: unit for at, unit in units.items() if unit and not unit.is_pure_number}

    def _placed(self, fits: list[CurveFit]) -> np.ndarray:
        """A start for the parts of a mixture: narrow ones, on responses that lie far apart, as k-means++ seeds them."""
        theta, y = self.natural.copy(), self.problem.small_sample.y
        distances = np.full(len(y), np.inf)
        for at, location in self._locations.items():
            chances = distances**2 if 0 < distances.max() < np.inf else np.ones(len(y))
            observed = self.random.choice(y, p=chances / chances.sum())
            theta[at], distances = location.of(observed), np.minimum(distances, np.abs(y - observed))
        narrowing = self.random.choice([1 / 8, 1 / 3])
        for slot, at in self.levels.items():
            if at not in self._locations and (unit := self.loss.units.get(slot)):
                theta[at] *= narrowing**unit.power
        for fit in fits:
            theta = fit.on_few_rows(self.random).solved(theta)
        return self.space.inside(theta, self.natural)

    def _scattered(self, flat: np.ndarray) -> np.ndarray:
        theta, block = flat.copy(), self.problem.small_sample.whole
        for slot, at in self.levels.items():
            observed, unit = self.random.choice(block.y), self.loss.units.get(slot)
            if unit is not None:
                observed = np.nan if unit.is_pure_number else unit.of(observed)
            usable = self.space.ends[0, at] < observed < self.space.ends[1, at]
            wanted = usable and self.random.random() < 0.4
            theta[at] = observed if wanted else self.random.choice(self._candidates(slot, flat[at]))
        for slot, (_, design, is_vector, *_) in enumerate(self.problem.chain.operands):
            slopes = self.problem.chain.slopes(slot)
            if design is not None and not is_vector and (width := block.designs[design].shape[1]):
                size = np.sqrt((block.designs[design] ** 2).mean(axis=0) * width)
                draws = self.random.normal(0, 0.5 * self._stride(slot), width)
                theta[slopes] += self.open[slopes] * draws / np.where(size > 0, size, 1)
        return self.space.inside(theta, self.natural)
