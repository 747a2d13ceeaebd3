"""Whether J is unbounded below, whatever the number of rows.

Along an escape, each term of the negative log-posterior grows as rate · log(1/step). The rates are measured in mpmath,
and J is unbounded if they add up to less than 0. One row, or one prior, may be singled out to lie on the peak or the
edge. A likelihood that is unbounded only for special data, such as a perfect fit, is not reported.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import sympy as sp

from whyloss.derive.analysis.escapes import STEP, Setting, anchors, approaches, widenings
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.integrals.limits import order_at_zero
from whyloss.derive.integrals.standard_integrals import NoClosedForm
from whyloss.derive.model.assumptions import Assumptions, Factor
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.cases import Case, Test, branch_at, cases_of
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Values

_HALVINGS, _BITS = (32, 64, 128, 256), 390  # of the step
_SAMPLES, _ROWS, _MOST_ESCAPES = 4, 4, 80
_TOLERANCE = 1e-3
_COSTLY = (fn.gammainc, fn.betainc, sp.besseli)  # at a huge shape or order

Rates = list[tuple[sp.Expr, sp.Symbol | None]]  # each with the index that it is summed over


@dataclass(frozen=True)
class Escape:
    approach: Setting
    companion: Setting | None = None

    @property
    def settings(self) -> list[Setting]:
        return [self.approach, *filter(None, [self.companion])]


@dataclass(frozen=True)
class Unbounded:
    """J falls without limit along the escape: always, or if there are `rates`, where their sum is negative."""

    escape: Escape
    one_row: bool  # whether a row is singled out
    row_case: Case | None  # what that row must satisfy
    rates: Rates
    positive: tuple[sp.Expr, ...] = ()  # the signs that the rates rest on


class _Growth(NamedTuple):
    """Of a term: rate · L + slow · log L, where L is log(1/step)."""

    rate: float
    slow: float


class _Part(NamedTuple):
    """One density along an escape, at one sample."""

    role: str  # "singled", "row" or "prior"
    summed_over: sp.Symbol | None
    density: sp.Expr  # in the step
    values: Values
    growth: _Growth


class _Rejected(ArithmeticError):
    """Some term outgrows every rate, or has no value."""


def unboundedness(assumptions: Assumptions) -> Unbounded | None:
    """The first escape along which J is unbounded; one that needs no condition is preferred."""
    search = _Search(assumptions)
    with mp.workprec(_BITS):
        conditional = None
        for escape in islice(search.escapes(), _MOST_ESCAPES):
            if (found := search.verdict(escape, with_conditions=conditional is None)) is not None and not found.rates:
                return found
            conditional = conditional or found
    return conditional


class _Search:
    def __init__(self, assumptions: Assumptions) -> None:
        self.assumptions, self.likelihood = assumptions, assumptions.likelihood
        self.continuous = not self.likelihood.law.support.discrete
        self.sampler = assumptions.sampler(seed=4)
        self.anchors = cache(lambda factor: list(anchors(factor, assumptions)))

    @cached_property
    def samples(self) -> list[list[Values]]:
        return list(filter(None, (self._rows_like(self.sampler.draw()) for _ in range(_SAMPLES))))

    def _rows_like(self, values: Values) -> list[Values]:
        """A small data set with these constants and unknowns, and with two rows in each case of the data."""
        sampler, per_row = self.sampler, self.assumptions.per_row
        shared = {symbol: value for symbol, value in values.items() if symbol not in per_row}
        try:
            rows = [sampler.draw(shared) for _ in range(_ROWS)]
        except WhylossError:  # these values leave little room for a row
            return []
        free = [symbol for symbol in sampler.domains if symbol in per_row]
        for case in self.data_cases:
            reached = (case.reached(sampler.draw(shared), free, sampler.allows) for _ in range(_ROWS))
            rows += islice(filter(None, reached), max(2 - sum(map(case.holds, rows)), 0))
        return sorted(rows, key=lambda row: row[self.assumptions.response])

    @cached_property
    def data_cases(self) -> list[Case]:
        return [case for case in cases_of(self.likelihood.density) if not case.symbols & self.assumptions.variables]

    def escapes(self) -> Iterator[Escape]:
        assumptions = self.assumptions
        if not (self.continuous or assumptions.priors):  # a probability is at most 1
            return
        for approach in dict.fromkeys(approaches(assumptions)):
            if symbols_of(approach.value) & assumptions.per_row:
                yield Escape(approach)
                wider = (other for other in widenings(assumptions) if other.symbol != approach.symbol)
                yield from (Escape(approach, other) for other in wider)
            # Sitting on one row does not help the others, nor on one prior's peak the rows.
            elif self.samples and self._rows_survive(approach, self.samples[0]):
                if any(approach.symbol in prior.variables for prior in assumptions.priors):
                    yield Escape(approach)
                for factor in assumptions.factors[0 if self.continuous else 1 :]:
                    if approach.symbol in factor.variables:
                        yield from (
                            Escape(approach, one) for one in self.anchors(factor) if one.symbol != approach.symbol
                        )

    def _rows_survive(self, approach: Setting, rows: list[Values]) -> bool:
        for row in (rows[0], rows[-1]):
            with suppress(_Rejected):
                self._part("row", self.likelihood, self._moves(Escape(approach), "row", row)[0], row)
                return True
        return False

    def _singles_out(self, escape: Escape) -> bool:
        return any(({one.symbol} | symbols_of(one.value)) & self.assumptions.per_row for one in escape.settings)

    def _moves(self, escape: Escape, role: str, singled: Values) -> list[dict[sp.Symbol, sp.Expr]]:
        """The slots in terms of the step. Another row has predictors of its own, which may run off either way."""
        per_row, moves = self.assumptions.per_row, dict[sp.Symbol, sp.Expr]()
        for one in escape.settings:
            value = one.value.xreplace(moves)
            if role != "singled":
                value = value.xreplace({s: sp.Rational(singled[s]) for s in symbols_of(value) & per_row})
            if role == "singled" or one.symbol not in per_row or one.right.is_infinite:
                moves[one.symbol] = value
        symbol = escape.approach.symbol
        if role == "row" and symbol in per_row and symbol in moves:
            return [moves, moves | {symbol: -moves[symbol]}]
        return [moves]

    def _part(self, role: str, factor: Factor, moves: dict[sp.Symbol, sp.Expr], values: Values) -> _Part:
        index = None if role == "singled" else factor.index
        if not symbols_of(factor.density) & moves.keys():
            return _Part(role, index, sp.S.One, values, _Growth(0.0, 0.0))
        if any(symbols_of(shape) & moves.keys() for call in factor.density.atoms(*_COSTLY) for shape in call.args[:-1]):
            raise _Rejected
        levels = list[Any]()
        for halvings in _HALVINGS:
            start = Point(values | {STEP: mp.ldexp(1, -halvings)})
            try:
                moved = values | {symbol: start(value) for symbol, value in moves.items()}
                levels.append(-Point(moved)(sp.log(factor.density, evaluate=False)))
            except Undefined:
                raise _Rejected from None
            if not abs(levels[-1]) < 1e6 or (role != "prior" and len(levels) == 1 and not self.sampler.allows(moved)):
                raise _Rejected
        rises = [float(after - before) for before, after in pairwise(levels)]
        early, rate = (
            (b - a) / (halvings * float(mp.ln2)) for (a, b), halvings in zip(pairwise(rises), _HALVINGS, strict=False)
        )
        if abs(rate - early) > _TOLERANCE:
            raise _Rejected
        growth = _Growth(rate, rises[-1] / float(mp.ln2) - rate * _HALVINGS[-2])
        return _Part(role, index, factor.density.xreplace(moves), values, growth)

    def _parts(self, escape: Escape, rows: list[Values], singled: Values) -> list[_Part]:
        parts = []
        if self._singles_out(escape):
            parts.append(self._part("singled", self.likelihood, self._moves(escape, "singled", singled)[0], singled))
            # Near an edge, the sign of this rate may hang on a shape.
            at_edge = symbols_of(escape.approach.value) & self.assumptions.per_row
            if abs(parts[0].growth.rate) < _TOLERANCE or (parts[0].growth.rate > 0 and not at_edge):
                raise _Rejected
        # A row that ties with the one singled out fares as that one does.
        y, others = self.assumptions.response, self._moves(escape, "row", singled)
        for row in (row for row in rows if not parts or row[y] != singled[y]):
            parts += [self._part("row", self.likelihood, moves, row) for moves in others]
        linear = {slot.symbol: slot.unknown for slot in self.likelihood.slots if slot.is_predictor}
        moved = {linear[one.symbol]: one.right.is_infinite for one in escape.settings if one.symbol in linear}
        for prior in self.assumptions.priors:
            if prior.variable in moved and (moved[prior.variable] or prior.constraints):  # it may hold the weights back
                raise _Rejected
            part = self._part("prior", prior, others[0], singled)
            # One element alone runs to a pole of its prior.
            parts.append(part._replace(summed_over=None) if escape.approach.symbol == prior.variable else part)
        return parts

    def _measured(self, escape: Escape, rows: list[Values]) -> list[_Part] | None:
        """An edge meets an outermost row first, so those are singled out, in each case that their other data allow."""
        free = [constant.symbol for constant in self.assumptions.constants if constant.per_row]
        ends = [rows[0], rows[-1]]
        in_cases = (case.reached(row, free, self.sampler.allows) for case in self.data_cases for row in ends)
        for singled in chain(ends, filter(None, in_cases)) if self._singles_out(escape) else rows[:1]:
            with suppress(_Rejected):
                return self._parts(escape, rows, singled)
        return None

    def verdict(self, escape: Escape, with_conditions: bool) -> Unbounded | None:
        one_row = self._singles_out(escape)
        if one_row and not self.continuous:
            return None
        measured = cache(lambda number: self._measured(escape, self.samples[number]))
        if (first := next(filter(None, map(measured, range(len(self.samples)))), None)) is None:
            return None
        cases = (case for case in self.data_cases if one_row and case.holds(first[0].values))
        found = Unbounded(escape, one_row, max(cases, key=lambda case: len(case.tests), default=None), [])
        if (total := _total(first)) is not None and total < 0:
            totals = [_total(parts) if (parts := measured(number)) else None for number in range(len(self.samples))]
            if totals[1:] and all(other is not None and abs(other - total) < _TOLERANCE for other in totals):
                return found
        with suppress(NoClosedForm, Undefined):
            return self._with_conditions(found, first) if with_conditions else None
        return None

    def _with_conditions(self, found: Unbounded, parts: list[_Part]) -> Unbounded | None:
        """The rates as formulas, if their sum can be negative however many rows there are."""
        assumptions, knowledge, signs = self.assumptions, self.assumptions.knowledge, dict[sp.Expr, None]()
        formulas = [(part, _rate(part, signs)) for part in parts]
        by_rows = {rate for part, rate in formulas if part.role == "row"}
        if len(by_rows) != 1:
            return None
        (row,) = by_rows
        others: Rates = [(rate, part.summed_over) for part, rate in formulas if part.role != "row"]
        if found.one_row and symbols_of(row) & assumptions.per_row:
            return None
        # Enough rows outweigh the rest, unless the data or the unknowns can bring each row's rate down to 0.
        least = knowledge.range(row).low
        if least.value > 0 or (least == (0, False) and not symbols_of(row) & assumptions.variables):
            return None
        # The sum over the rows must not count the one that is singled out.
        rates = [*others, (row, self.likelihood.index), *([(-row, None)] if found.one_row else [])]
        needed = [
            sign
            for sign in signs
            if not knowledge.positive(sign) and not symbols_of(sign) & {STEP, *assumptions.per_row}
        ]
        falls = -sp.Add(*(rate for rate, _ in rates))
        if not needed and not any(
            symbols_of(rate) or (rate.is_positive and index is not None) for rate, index in rates
        ):
            return None  # there is no condition to state, and some sample has refuted the plain claim
        falling = Case(tuple(Test(sp.Gt(sign, 0, evaluate=False), True) for sign in (*needed, falls)))
        starts = (row for rows in self.samples for row in rows)
        witnesses = (falling.reached(start, list(self.sampler.domains), self.sampler.allows) for start in starts)
        # The formulas must agree with what is measured where the conditions hold.
        for witness in islice(filter(None, witnesses), _SAMPLES):
            if (rows := self._rows_like(witness)) and (there := self._measured(found.escape, rows)):
                expected = iter(rate for rate, _ in others)
                claims = ((row if part.role == "row" else next(expected), part) for part in there)
                if all(abs(Point(part.values)(rate) - part.growth.rate) < _TOLERANCE for rate, part in claims):
                    return replace(found, rates=rates, positive=tuple(needed))
        return None


def _total(parts: Sequence[_Part]) -> float | None:
    """The rate of J, or its slow rate where that is 0; None if it would rise with the number of rows or elements."""
    repeated = [part.growth for part in parts if part.summed_over is not None or part.role == "row"]
    once = [part.growth for part in parts if part.role != "row"]
    if any(growth.rate > _TOLERANCE for growth in repeated):
        return None
    if abs(rate := sum(growth.rate for growth in once)) > _TOLERANCE:
        return rate
    slow = round(sum(growth.slow for growth in once), 1)
    return slow if all(abs(growth.slow) < _TOLERANCE for growth in repeated) else None


def _rate(part: _Part, signs: dict[sp.Expr, None]) -> sp.Expr:
    """A density that goes as stepʳ has the rate r. Signs are read at the sample, and noted in `signs`."""
    point = Point(part.values | {STEP: mp.ldexp(1, -_HALVINGS[0])})

    def positive(expr: sp.Expr) -> bool:
        if holds := bool(point(expr) > 0):
            signs[expr] = None
        return holds

    return order_at_zero(branch_at(part.density, None, point), STEP, positive)
