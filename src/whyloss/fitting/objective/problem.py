"""The objective on given data, in numbers. Its data term is always a plain sum."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from whyloss.codegen.runtime.summaries import _through_summaries
from whyloss.fitting.data.rows import Block, Data, Rows
from whyloss.fitting.data.threads import team
from whyloss.fitting.objective.chain import Chain
from whyloss.fitting.objective.curvature import RowCurvature, VectorCurvature
from whyloss.fitting.objective.hessians import MOST_FORMED, Curvature, Implicit
from whyloss.fitting.objective.loss_traits import LossTraits
from whyloss.fitting.objective.penalty import Penalty
from whyloss.fitting.objective.protocol import Derivatives
from whyloss.fitting.objective.space import Space

_SMALL_SAMPLE = 2048  # rows that starting values look at
_COPIED = 60_000  # entries of the design, up to which it is copied with its intercept
_SMALL = 15_000  # entries of the design, below which a Hessian costs little more than calling numpy does
_LEAST_IMPLICIT = 250  # unknowns, below which a Hessian is always cheap enough to form
ROUGH = 5e-3  # a precision that is enough for a starting value


class Expansion(NamedTuple):
    """A quadratic, by its derivatives at one point."""

    centre: np.ndarray
    derivatives: Derivatives

    def at(self, theta: np.ndarray, order: int) -> Derivatives:
        value, gradient, hessian, _ = self.derivatives
        move = theta - self.centre
        change = hessian @ move
        return Derivatives(value + move @ (gradient + change / 2), gradient + change, hessian if order == 2 else None)


@dataclass(frozen=True)
class Problem:
    loss: LossTraits
    space: Space
    chain: Chain
    penalty: Penalty
    data: Data
    numbers: Mapping[str, Any]
    full_weight: float  # of all the rows, of which `data` may be a part
    share: float = 1.0  # multiplies the data term, so that a sample stands for the whole
    precision: float | None = None  # set where the optimum is only a means to an end
    always_formed: bool = False  # whether a Hessian must be an array, however large
    expansion: Expansion | None = None  # stands for a quadratic data term, so that no row is read again

    @property
    def lambdas(self) -> Mapping[str, float]:
        return self.penalty.lambdas

    def threads(self) -> AbstractContextManager[Any]:
        """BLAS leaves tiny products unthreaded by itself, and its threads pay for large factorisations."""
        size = self.space.size
        return team() if self.data.count * size > 4000 and size < 1000 and not self.implicit else nullcontext()

    def on_sample(self, size: int) -> Problem:
        sample = self.data.sample(size)
        share = self.share * self.data.total_weight / sample.total_weight
        return replace(self, data=sample, share=share, precision=ROUGH, expansion=None)

    def expanded(self, centre: np.ndarray) -> Problem:
        """The same problem, if its data term is quadratic in all that moves from `centre`."""
        return replace(self, expansion=Expansion(centre, self.data_term(centre, 2)))

    @cached_property
    def small_sample(self) -> Rows:
        """A few rows that stand for all of them, where starting values and diagnoses need only a rough answer."""
        return self.data.sample(_SMALL_SAMPLE if self.implicit else max(_SMALL_SAMPLE, 4 * self.space.size))

    @property
    def sample_size(self) -> int:
        """How many rows to fit first, or 0 if that would not pay."""
        size = max(1000, 20 * self.space.size, self.data.count // 24)
        return (
            size
            if 4.5 * size <= self.data.count and not (self.implicit or self.loss.indexed or self.loss.arrays)
            else 0
        )

    @cached_property
    def implicit(self) -> bool:
        """Whether products with the Hessian cost less than forming it does, and are all that the search needs."""
        loss, data, size = self.loss, self.data, self.space.size
        if size < _LEAST_IMPLICIT or self.always_formed or loss.arrays or not isinstance(data, Rows):
            return False
        operands = self.chain.operands
        if not (loss.plain or loss.indexed) or loss.moving_corners or self.penalty.curvatures is None:
            return False
        if not loss.elementwise:
            return len(operands) == 1 and operands[0].design is not None and self.space.first_scalar == size
        return (
            loss.indexed or size > MOST_FORMED or data.count < size or not all(design.dense for design in data.designs)
        )

    @cached_property
    def hessian_cost(self) -> float:
        """What a Hessian costs, counted in passes over the data for a gradient."""
        size = self.space.size
        cheap = self.data.count * size < _SMALL or self.implicit or self.expansion is not None
        return 0.0 if cheap or not isinstance(self.data, Rows) else 1 + size / 60

    @property
    def tolerance(self) -> float:
        if self.precision:
            return self.precision
        if self.implicit:
            return 1e-8
        if self.loss.quadratic:
            return 1e-12
        return 1e-10 if self.hessian_cost == 0 else 1e-8

    @cached_property
    def _small(self) -> tuple[Chain, Block] | None:
        """A small design with its ones stored, since a copy costs less than more calls of numpy do."""
        data = self.data
        if not isinstance(data, Rows) or data.count * self.space.size > _COPIED or not self.chain.intercept:
            return None
        if self.loss.quadratic or self.loss.arrays:  # which may take only one pass
            return None
        return replace(self.chain, intercept=False), data.with_ones

    def data_term(self, theta: np.ndarray, order: int, rough: bool = False) -> Derivatives:
        if self.expansion is not None:
            return self.expansion.at(theta, order)
        if self._small is not None:
            chain, block = self._small
            totals = chain.data_term(order, theta, block)
        elif self.implicit and order < 2 and isinstance(self.data, Rows) and self.loss.elementwise:
            totals = self.chain.data_term(order, theta, self.data.whole)  # a block of a sparse matrix would be a copy
        else:
            totals = self.data.total(partial(self.chain.data_term, order, theta, rough=rough))
        return Derivatives(*totals).times(self.share)

    def _implicit_data_term(self, theta: np.ndarray) -> Derivatives:
        """The data term, with a Hessian that is not formed."""
        chain, data = self.chain, self.data
        assert isinstance(data, Rows)
        block = data.whole
        if self.share != 1:
            block = block._replace(weights=self.share * (np.ones(data.count) if data.weights is None else data.weights))
        links = chain.links(block, chain.moving, theta)
        curvature: Curvature
        if chain.elementwise:
            rows = chain.moving_derivatives(2, theta, block)
            curvature, rows = (
                RowCurvature(rows, links, chain.couplings(rows, block), chain.size, data),
                rows._replace(second={}),
            )
        else:
            rows, jacobians = chain.through_summaries(2, theta, block)
            curvature = VectorCurvature(rows, jacobians, links[0], chain.size)
            rows = _through_summaries(rows._replace(second={}), jacobians)
        value, gradient = chain.summed(rows, links)
        return Derivatives(
            value, gradient, Implicit(curvature, chain.size, np.arange(chain.size), np.zeros(chain.size))
        )

    def value(self, theta: np.ndarray) -> float:
        value = float(self.data_term(theta, 0).value + self.penalty.at(theta, 0).value)
        return value if math.isfinite(value) else math.inf

    def derivatives(self, theta: np.ndarray, order: int, rough: bool = False) -> Derivatives:
        """Those of the whole objective, with its breaks, and with the kind of Hessian that costs least."""
        found = self.cheapest_data_term(theta, order, rough)
        if (self.loss.switches or self.space.has_breaks) and math.isfinite(found.value) and not _has_slopes(found):
            # Exactly on a row's kink or on a bound, a derivative may be 0/0. Those next to it serve as well.
            lower, upper = self.space.box
            shaken = theta + 1e-12 * (np.abs(theta) + 1e-3 * np.abs(theta).max() + 1e-50)
            inset = 1e-8 * np.minimum(upper - lower, 1)
            nearby = self.cheapest_data_term(np.clip(shaken, lower + inset, upper - inset), order)
            found = nearby._replace(value=found.value)
        if self.loss.penalized or self.space.has_breaks:
            return found.plus(self.penalty.one_sided(theta, order, self.implicit))
        return found

    def cheapest_data_term(self, theta: np.ndarray, order: int, rough: bool = False) -> Derivatives:
        return self._implicit_data_term(theta) if order == 2 and self.implicit else self.data_term(theta, order, rough)


def _has_slopes(found: Derivatives) -> bool:
    return math.isfinite(found.gradient.sum() + (0 if found.hessian is None else found.hessian.diagonal().sum()))
