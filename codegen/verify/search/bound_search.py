"""Choose bounds that leave out every point at which a module misses, and as little else as they can."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from whyloss.codegen.kernels.ranges import Bound
from whyloss.codegen.verify.report import Comparison
from whyloss.codegen.verify.search.probes import NEAR_MISS, Probe
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.precise import Point, Undefined

_LARGE_LIMITS = (
    3.0,
    5.0,
    10.0,
    20.0,
    30.0,
    50.0,
    100.0,
    200.0,
    300.0,
    500.0,
    *(10.0**power for power in range(3, 301)),
)
_SMALL_LIMITS = (0.3, *(float(f"1e-{power}") for power in range(1, 301)))
_ORDINARY_REGIONS = ("ordinary", "several weighted rows")
_TYPICAL_ROWS, _MISSES_FOR_A_PAIR = 10_000, 4


@dataclass(frozen=True)
class Outcome:
    probe: Probe
    worst: Comparison | None
    inputs: frozenset[sp.Symbol]  # those that every function that comes close to missing here takes

    @property
    def share(self) -> float:
        return self.worst.share if self.worst else 0.0


class _Option(NamedTuple):
    bound: Bound
    left_out: Any  # for each point
    mended: Any  # those of them at which every function that misses can test the bound


def measured(expr: sp.Expr, point: Point) -> float:
    try:
        return float(point(expr))
    except Undefined:
        return math.nan


class BoundSearch:
    """Takes one bound at a time: that which leaves out the most misses for each good point that goes with them."""

    def __init__(
        self, formulas: Sequence[sp.Expr], per_row: frozenset[sp.Symbol], inputs_of_all: frozenset[sp.Symbol]
    ) -> None:
        """`inputs_of_all` are those that every function takes. J lacks the constants of the terms that it drops."""
        self.inputs_of_all = inputs_of_all
        self.formulas, self.per_row, self._sizes = formulas, per_row, dict[Probe, list[float]]()

    def __call__(self, outcomes: Sequence[Outcome], in_pairs: bool) -> tuple[tuple[Bound, ...], list[Comparison]]:
        """The bounds, and the misses that no bound can leave out. `in_pairs` lets a bound have an exception."""
        shares = np.array([outcome.share for outcome in outcomes])
        ordinary = np.array([outcome.probe.region in _ORDINARY_REGIONS for outcome in outcomes])
        # Real data in other units look like the points whose predictor was made likely.
        likely = np.array([bool(outcome.probe.recipe and outcome.probe.recipe.matched) for outcome in outcomes])
        worth = np.select([shares > NEAR_MISS, ordinary, likely], [0.0, 30.0, 3.0], 0.5)
        unwanted = waiting = shares > 1
        whole_worth = worth
        options, chosen = list(self._options(outcomes, unwanted, ordinary)), list[_Option]()
        while useful := [option for option in options if (option.mended & waiting).any()]:
            merits = [self._merit(one.bound, (one.mended & waiting).sum(), worth[one.left_out].sum()) for one in useful]
            chosen.append(useful[np.argmax(merits)])
            waiting, worth = waiting & ~chosen[-1].mended, np.where(chosen[-1].left_out, 0.0, worth)
        for option in chosen[:]:  # a later bound may do an earlier one's work
            others = [other.mended for other in chosen if other is not option]
            if others and not (option.mended & unwanted & ~np.any(others, axis=0)).any():
                chosen = [other for other in chosen if other is not option]
        lost = ordinary & np.any([np.zeros_like(ordinary), *(option.left_out for option in chosen)], axis=0)
        if 2 * lost.sum() > ordinary.sum():  # a range that leaves out most ordinary points is no range
            waiting = waiting | ordinary
        left = [outcomes[at].worst for at in np.flatnonzero(waiting & (shares > 1)).tolist()]
        near = (shares > NEAR_MISS) & ~ordinary & ~np.any([unwanted, *(option.left_out for option in chosen)], axis=0)
        bounds = []
        for option in chosen:
            bound = self._with_margin(option.bound, outcomes, near)
            own_misses = option.left_out & (shares > NEAR_MISS)
            exception = _exception(option, options, own_misses, whole_worth) if in_pairs else None
            always = frozenset.intersection(*(outcomes[at].inputs for at in np.flatnonzero(own_misses).tolist()))
            bounds.append(replace(bound, otherwise=exception, beside=always - self.inputs_of_all))
        return _joined(bounds), [miss for miss in left if miss]

    def _with_margin(self, bound: Bound, outcomes: Sequence[Outcome], near: Any) -> Bound:
        """Tightened a little, if points just inside it come close to missing."""
        position = self.formulas.index(bound.expr)
        sizes = (self._sizes[outcomes[at].probe][position] for at in np.flatnonzero(near).tolist())
        tighter = [
            one for size in sizes if size for one in _excluding(bound.expr, size) if one.is_upper == bound.is_upper
        ]
        return _joined([bound, *(one for one in tighter if 0.1 <= one.limit / bound.limit <= 10)])[0]

    def _options(self, outcomes: Sequence[Outcome], unwanted: Any, ordinary: Any) -> Iterator[_Option]:
        for probe in (outcome.probe for outcome in outcomes if outcome.probe not in self._sizes):
            point = Point(probe.values)
            self._sizes[probe] = [measured(formula, point) for formula in self.formulas]
        sizes = np.array([self._sizes[outcome.probe] for outcome in outcomes]).reshape(len(outcomes), -1)
        slight = np.array([outcome.share < 100 for outcome in outcomes])
        for formula, column in zip(self.formulas, sizes.T, strict=True):
            testable = np.array([symbols_of(formula) <= outcome.inputs for outcome in outcomes])
            # An ordinary point may be left out only if it just misses, or a function's argument is far from ordinary.
            testable &= ~ordinary | slight | (np.abs(column) > 100)
            for bound in dict.fromkeys(
                one for size in column[unwanted & testable] for one in _excluding(formula, size)
            ):
                left_out = ~np.array([bound.admits(size) for size in column.tolist()])
                yield _Option(bound, left_out, left_out & testable)

    def _merit(self, bound: Bound, mended: int, lost: float) -> float:
        symbols = symbols_of(bound.expr)
        # A limit near 1 refuses much that real data hold, however few of these points lie beyond it.
        merit = mended / (lost + 3 + 60 / math.log10(bound.limit) ** 2)
        # Among many rows, some residual or predictor is near 0, so a gap there would refuse ordinary data.
        is_gap_among_rows = not bound.is_upper and not symbols.isdisjoint(self.per_row)
        return merit / (4 + _TYPICAL_ROWS * bound.limit) if is_gap_among_rows else merit


def _exception(option: _Option, options: Sequence[_Option], misses: Any, worth: Any) -> Bound | None:
    """A second bound that the same misses all break. Only where both are broken need a point be left out."""
    if misses.sum() < _MISSES_FOR_A_PAIR:
        return None
    others = [one for one in options if one.bound.expr != option.bound.expr and not (misses & ~one.mended).any()]
    freed = [worth[option.left_out & ~one.left_out].sum() for one in others]
    return others[np.argmax(freed)].bound if others and max(freed) >= 2 else None


def _excluding(formula: sp.Expr, size: float) -> list[Bound]:
    """The loosest bounds at round numbers that leave out this size with some room."""
    if size == 0:
        return [Bound(formula, 1e-8, is_upper=False)]
    large = [limit for limit in _LARGE_LIMITS if 1.2 * limit < size]
    small = [limit for limit in _SMALL_LIMITS if limit > 2 * abs(size)]
    return [Bound(formula, limit, True) for limit in large[-1:]] + [
        Bound(formula, limit, False, allows_zero=True) for limit in small[-1:]
    ]


def _joined(bounds: Sequence[Bound]) -> tuple[Bound, ...]:
    """Two bounds of one kind on one formula become the stricter."""
    found: dict[tuple[object, ...], Bound] = {}
    for bound in bounds:
        kind = bound.expr, bound.is_upper, bound.otherwise, bound.beside
        before = found.get(kind, bound)
        limit = (min if bound.is_upper else max)(bound.limit, before.limit)
        found[kind] = replace(bound, limit=limit, allows_zero=bound.allows_zero and before.allows_zero)
    return tuple(found.values())
