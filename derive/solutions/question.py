"""One unknown's part of a problem: the slope of J in it, and the range that it may take."""

from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from whyloss.derive.maps.plates import ROWS
from whyloss.derive.model.totals import MaxOver, MinOver
from whyloss.derive.solutions.separation import digammas_cancelled, summed
from whyloss.derive.solutions.signs import above_zero, sign_of
from whyloss.derive.solutions.totals import Totals
from whyloss.derive.symbolic.calculus import derivative, symbols_of
from whyloss.derive.symbolic.domains import Requirement
from whyloss.derive.symbolic.knowledge import Knowledge


@dataclass(frozen=True)
class Bound:
    """inwards·(unknown - value) must be positive, or if `closed`, not negative."""

    value: sp.Expr
    inwards: int
    closed: bool
    source: Requirement


@dataclass(frozen=True)
class Question:
    """Where is J least in `unknown`, for any values of the other `waiting` unknowns? Formulas use `totals`."""

    unknown: sp.Symbol
    row: sp.Expr
    penalty: sp.Expr
    waiting: frozenset[sp.Symbol]
    gaps: tuple[Requirement, ...]  # those that may decide this unknown
    totals: Totals
    settled: tuple[tuple[sp.Symbol, sp.Expr], ...] = ()  # the estimates that `gaps` may hold

    @cached_property
    def row_slope(self) -> sp.Expr:
        return derivative(self.row, self.unknown)

    @cached_property
    def penalty_slope(self) -> sp.Expr:
        slope = digammas_cancelled(derivative(self.penalty, self.unknown))
        squares = [part for part in sp.ordered(slope.atoms(sp.Pow)) if part.base.is_Add and part.exp == 2]
        return slope.xreplace({part: self.totals.symbol(part) for part in squares if not self.moves(part)})

    @cached_property
    def data_score(self) -> sp.Expr:
        return summed(self.row_slope, self.unknown, self.waiting, self.totals)

    @property
    def score(self) -> sp.Expr:
        return self.data_score + self.penalty_slope

    @property
    def is_separated(self) -> bool:
        """Whether no total of the score holds the unknown."""
        names = symbols_of(self.data_score) - {self.unknown}
        return not any(self.unknown in symbols_of(self.totals.spelt(name)) for name in names)

    @cached_property
    def bounds(self) -> tuple[Bound, ...]:
        """The ends that the linear constraints give. One that varies by row counts where it is tightest."""
        found = {}
        for need in self.gaps:
            gap = need.expr
            rate = derivative(gap, self.unknown)
            inwards = sign_of(rate, self.totals.problem.data_knowledge)
            if inwards and self.unknown not in symbols_of(rate):
                end = self._tightest(sp.expand_mul(-gap.xreplace({self.unknown: 0}) / rate), inwards)
                end = sp.expand_mul(end.xreplace(dict(self.settled)))
                found[need] = Bound(end, inwards, need.domain.lower_closed, need)
        return tuple(found.values())

    @cached_property
    def own_bounds(self) -> tuple[Bound, ...]:
        """Those that hold whatever the other waiting unknowns are."""
        return tuple(bound for bound in self.bounds if not self.moves(bound.value))

    def moves(self, expr: sp.Expr) -> bool:
        return bool(self.totals.problem.unknowns_in(self.totals.spelt(expr)) & self.waiting)

    def gap_to(self, bound: Bound, value: sp.Expr) -> Requirement:
        return above_zero(bound.inwards * (value - bound.value), bound.closed)

    def inside(self, knowledge: Knowledge) -> Knowledge:
        """What also holds strictly inside the allowed region."""
        ends = (above_zero(self.gap_to(bound, self.unknown).expr) for bound in self.bounds)
        return knowledge.given(*self.totals.problem.constraints, *ends)

    def _tightest(self, end: sp.Expr, inwards: int) -> sp.Expr:
        """max(y/2 - c) = max(y)/2 - c."""
        totals = self.totals
        if not totals.varies(end):
            return end
        shift, rest = end.as_independent(*totals.problem.per_row, as_Add=True)
        scale, own = rest.as_independent(*totals.problem.per_row, as_Add=False)
        if not (sign := sign_of(scale, totals.problem.data_knowledge)):
            scale, own, sign = sp.S.One, rest, 1
        return shift + scale * totals.symbol((MaxOver if sign == inwards else MinOver)(own, ROWS))
