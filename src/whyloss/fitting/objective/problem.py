"""The objective on given data, as the solvers see it. Its data term is always a plain sum."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from types import ModuleType
from typing import Any

import numpy as np

from whyloss.fitting.analysis.formulas import evaluated
from whyloss.fitting.analysis.parameters import Parameters
from whyloss.fitting.analysis.structure import Structure
from whyloss.fitting.data.rows import Block, Data, Rows, Totals, added
from whyloss.fitting.data.threads import team
from whyloss.fitting.objective.breaks import Breaks
from whyloss.fitting.objective.chain import Chain

_SMALL_SAMPLE = 2048  # rows that starting values look at
_COPIED = 60_000  # entries of the design, up to which it is copied with its intercept
_SMALL = 15_000  # entries of the design, below which a Hessian costs little more than calling numpy does
ROUGH = 5e-3  # a precision that is enough for a starting value
_BESIDE = 1e-150  # how far from a kink at 0 its one-sided slopes are taken


@dataclass(frozen=True)
class Problem:
    structure: Structure
    parameters: Parameters
    chain: Chain
    data: Data
    numbers: Mapping[str, Any]
    lambdas: Mapping[str, float]
    full_weight: float  # of all the rows, of which `data` may be a part
    share: float = 1.0  # multiplies the data term, so that a sample stands for the whole
    precision: float | None = None  # set where the optimum is only a means to an end

    def threads(self) -> AbstractContextManager[Any]:
        """BLAS leaves tiny products unthreaded by itself, and its threads pay for large factorisations."""
        size = self.parameters.size
        return team() if self.data.count * size > 4000 and size < 1000 else nullcontext()

    def only_weights(self, free: np.ndarray) -> bool:
        return bool(free[-1] < self.parameters.size - len(self.structure.scalars))

    def on_sample(self, size: int) -> Problem:
        sample = self.data.sample(size)
        return replace(
            self, data=sample, share=self.share * self.data.total_weight / sample.total_weight, precision=ROUGH
        )

    @cached_property
    def small_sample(self) -> Rows:
        """A few rows that stand for all of them, where starting values and diagnoses need only a rough answer."""
        return self.data.sample(max(_SMALL_SAMPLE, 4 * self.parameters.size))

    @property
    def sample_size(self) -> int:
        """How many rows to fit first, or 0 if that would not pay."""
        size = max(1000, 20 * self.parameters.size, self.data.count // 24)
        return size if 4.5 * size <= self.data.count else 0

    @cached_property
    def hessian_cost(self) -> float:
        """What a Hessian costs, counted in passes over the data for a gradient."""
        size = self.parameters.size
        return 0.0 if self.data.count * size < _SMALL or not isinstance(self.data, Rows) else 1 + size / 60

    @property
    def tolerance(self) -> float:
        if self.precision:
            return self.precision
        if self.structure.quadratic:
            return 1e-12
        return 1e-10 if self.hessian_cost == 0 else 1e-8

    def scale(self, total_weight: float) -> float:
        """What multiplies the data term in J."""
        return evaluated(self.structure.derivation.data.coefficient, {}, total_weight)

    @cached_property
    def _penalty_arguments(self) -> tuple[float, list[Any]]:
        layout, parameters = self.structure.layout, self.parameters
        arguments: list[Any] = [np.asarray(self.numbers[name], float)[()] for name in self.structure.penalty_constants]
        arguments += [self.lambdas[name] for name in self.structure.lambdas]
        if layout.penalty_needs_total_weight:
            arguments.append(self.full_weight)
        if layout.penalty_needs_columns:
            arguments.append(parameters.widths)
        return 1 / self.scale(self.full_weight), [*arguments, parameters.intercepts]

    def penalty(self, theta: np.ndarray, order: int, module: ModuleType | None = None) -> Totals:
        if not self.structure.penalized:
            return [np.zeros(theta.shape * rank)[()] for rank in range(order + 1)]
        factor, arguments = self._penalty_arguments
        totals = (module or self.structure.module).penalty_term(order, theta, *arguments)
        return totals if factor == 1 else [factor * total for total in totals]

    @cached_property
    def _columns(self) -> tuple[Block, np.ndarray] | None:
        if not isinstance(self.data, Rows) or self.data.count * self.parameters.size > _COPIED:
            return None
        if self.structure.quadratic:  # which takes one pass
            return None
        columns = self.chain.columns(self.data.whole)
        return None if columns is None else (self.data.whole, columns)

    def data_term(self, theta: np.ndarray, order: int, single: bool = False) -> Totals:
        if self._columns is None:
            totals = self.data.total(partial(self.chain.data_term, order, theta, single=single))
        else:
            totals = self.chain.small_data_term(order, theta, *self._columns)
        return totals if self.share == 1 else [self.share * total for total in totals]

    def value(self, theta: np.ndarray) -> float:
        value = float(self.data_term(theta, 0)[0] + self.penalty(theta, 0)[0])
        return value if math.isfinite(value) else math.inf

    def local_model(
        self, theta: np.ndarray, order: int, single: bool
    ) -> tuple[float, np.ndarray, Any, Breaks | None] | None:
        """The value, gradient, Hessian (if `order` is 2) and breaks; None where the objective is not finite."""
        totals, breaks = self.data_term(theta, order, single), None
        if (
            (self.structure.switches or self.parameters.has_breaks)
            and math.isfinite(totals[0])
            and not math.isfinite(totals[-1].sum())
        ):
            # Exactly on a row's kink or on a bound, a derivative may be 0/0. Those next to it serve as well.
            lower, upper = self.parameters.box
            shaken = theta + 1e-12 * (np.abs(theta) + 1e-3 * np.abs(theta).max() + 1e-50)
            inset = 1e-8 * np.minimum(upper - lower, 1)
            totals[1:] = self.data_term(np.clip(shaken, lower + inset, upper - inset), order)[1:]
        if self.structure.penalized or self.parameters.has_breaks:
            penalty, breaks = self.one_sided_penalty(theta, order)
            totals = added([totals, penalty])
        return (
            (float(totals[0]), totals[1], totals[2] if order == 2 else None, breaks)
            if math.isfinite(totals[0])
            else None
        )

    def one_sided_penalty(self, theta: np.ndarray, order: int) -> tuple[Totals, Breaks | None]:
        """The priors' terms, taken just to the right of any kink that a coordinate rests on."""
        if not self.parameters.has_breaks:
            return self.penalty(theta, order), None
        breaks = self._breaks(theta) if self.structure.prior_jumps is None else self._fixed_breaks
        resting = theta == breaks.kink
        totals = self.penalty(np.where(resting, _beside(theta, 1), theta), order)
        if order == 2 and self.structure.prior_curvature_varies and resting.any():
            # The curvature of |w|^q is unbounded next to 0, and would hold a coordinate there whatever its slope.
            at = np.flatnonzero(resting)
            totals[2][at, at] = self.penalty(theta + resting, 2)[2][at, at]
        return totals, breaks

    @cached_property
    def _fixed_breaks(self) -> Breaks:
        box, kinks, size = self.parameters.box, self.parameters.kinks, self.parameters.size
        breaks = Breaks(box[0], box[1], np.full(size, np.nan), np.zeros(size))
        numbers = {**self.numbers, **{f"λ {name}": value for name, value in self.lambdas.items()}}
        for number, formula in enumerate((self.structure.prior_jumps or {}).values()):
            if (jump := evaluated(formula, numbers, self.full_weight) * self._penalty_arguments[0]) > 0:
                inside = (kinks[number] > breaks.lower) & (kinks[number] < breaks.upper)
                breaks.kink[inside], breaks.jump[inside] = kinks[number][inside], jump
        return breaks

    def _breaks(self, theta: np.ndarray) -> Breaks:
        kinks, (lower, upper) = self.parameters.kinks, self.parameters.box
        if not len(kinks):
            return Breaks(lower, upper, np.full(len(theta), np.nan), np.zeros(len(theta)))
        kink = kinks[0]
        for other in kinks[1:]:
            kink = np.where(np.isnan(kink) | (np.abs(other - theta) < np.abs(kink - theta)), other, kink)
        kinked = (kink > lower) & (kink < upper)
        right, left = (self.penalty(np.where(kinked, _beside(kink, side), theta), 1)[1] for side in (1, -1))
        kinked &= right - left > 1e-9 * (np.abs(right) + np.abs(left)) + 1e-30
        return Breaks(lower, upper, np.where(kinked, kink, np.nan), np.where(kinked, right - left, 0))


def _beside(place: np.ndarray, side: int) -> np.ndarray:
    return place + side * (np.abs(place) * 1e-15 + _BESIDE)
