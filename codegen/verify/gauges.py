"""The quantities whose size decides how extreme a point is: the inputs, and the gaps between them that can close."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations

import sympy as sp

from whyloss.codegen.verify.subjects import Subject
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.equations import roots
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.precise import Point
from whyloss.derive.symbolic.sampling import Values

SMALL, LARGE = (1e-8, 1e-5, 1e-2), (1e2, 1e4, 1e6, 1e9, 1e12)
TAILS = (4.5, 9.5, 19.25, 38.5, 95.0, 290.0, 700.0)
_NEAR_ZERO = (0.0, 1.5e-8, 1.5e-6, 1.5e-4)
_LARGEST_FORMULA = 24


@dataclass(frozen=True)
class Gauge:
    """`expr` takes any of the `sizes` when `symbol`, in which it is linear, is set to suit."""

    expr: sp.Expr
    symbol: sp.Symbol
    sizes: tuple[float, ...]
    only_jointly: bool = False

    def solved(self, row: Values, size: float) -> float:
        rest = float(Point(row | {self.symbol: 0.0})(self.expr))
        return (size - rest) / float(derivative(self.expr, self.symbol))


def gauges(subject: Subject) -> list[Gauge]:
    found = [gauge for symbol in subject.domains for gauge in _of_input(subject, symbol)]
    seen = {signed for gauge in found if not gauge.only_jointly for signed in (gauge.expr, -gauge.expr)}
    for gap in (linear for typed in _gaps(subject) for linear in _with_same_zeros(typed, subject)):
        movable = [
            symbol
            for symbol, domain in subject.domains.items()
            if not domain.discrete and derivative(gap, symbol).is_number and derivative(gap, symbol) != 0
        ]
        if movable and gap not in seen:
            seen |= {gap, -gap}
            found += [Gauge(gap, movable[-1], _NEAR_ZERO), Gauge(-gap, movable[-1], _NEAR_ZERO[1:])]
    return found


def _with_same_zeros(gap: sp.Expr, subject: Subject) -> list[sp.Expr]:
    """A gap such as p/(1 - p) - 1 is linear in none of its symbols, and is swept as p - 1/2."""
    symbols = [one for one, domain in subject.domains.items() if one in symbols_of(gap) and not domain.discrete]
    is_linear = any(derivative(gap, symbol).is_number for symbol in symbols)
    if is_linear or len(symbols) != 1 or subject.layout.assumptions.knowledge.nonzero(gap):
        return [gap]
    return [symbols[0] - root for root in roots(gap, symbols[0]) if root.is_real and tree_size(root) < _LARGEST_FORMULA]


def _of_input(subject: Subject, symbol: sp.Symbol) -> Iterator[Gauge]:
    domain = subject.domains[symbol].numeric_part()
    lower, upper = domain.lower, domain.upper
    if domain.values or (symbol == subject.layout.response and not subject.formula.expr.has(symbol)):
        return
    small = () if domain.integer else SMALL
    if symbol in subject.predictors:  # each is also taken far out by itself, among the whole-data trials
        yield from (Gauge(signed, symbol, TAILS[1:4], only_jointly=True) for signed in (symbol, -symbol))
    elif lower.is_finite and upper.is_finite:
        yield from (Gauge(gap, symbol, small) for gap in (symbol - lower, upper - symbol) if small)
    elif lower.is_finite or upper.is_finite:
        gap = symbol - lower if lower.is_finite else upper - symbol
        closed = not domain.integer and (domain.lower_closed or domain.upper_closed)
        yield Gauge(gap, symbol, ((0.0,) if closed else ()) + small + LARGE)
    else:
        yield Gauge(symbol, symbol, (0.0, *small[:1], *LARGE[::2]))
        yield Gauge(-symbol, symbol, (*small[1:2], *LARGE[1::3]))


def _gaps(subject: Subject) -> list[sp.Expr]:
    """Differences whose vanishing is a singularity, a kink, or the end of a support or of a window."""
    expr, found = subject.formula.expr, list[sp.Expr]()
    for power in _ordered(expr.atoms(sp.Pow)):
        if power.exp.is_negative:
            found += sp.Mul.make_args(power.base)
    poles = list(found)
    found += switches(expr, frozenset(subject.slots))
    ends = [(need.expr, need.domain) for need in subject.requirements] + list(subject.domains.items())
    found += [gap for at, domain in ends for gap in (at - domain.lower, domain.upper - at) if domain.free_symbols]
    return [
        gap
        for gap in found
        if (gap.is_Add or gap in poles) and not gap.has(sp.oo, -sp.oo, sp.Piecewise, sp.Abs, sp.Max, sp.Min)
    ]


def measures(subject: Subject) -> list[sp.Expr]:
    """What a range may be stated in: the gauges, and also what functions are called on, which is free of units."""
    calls = _ordered(subject.formula.expr.atoms(sp.Function))
    arguments = [argument for call in calls for argument in call.args]
    exponents = (sp.expand_mul(call.args[0], deep=False) for call in calls if isinstance(call, sp.exp))
    arguments += [term for exponent in exponents for term in sp.Add.make_args(exponent)]
    arguments += [argument for power in _ordered(subject.formula.expr.atoms(sp.Pow)) for argument in power.args]
    arguments += [
        sp.factor_terms(sp.expand_mul(one.args[-1] - other.args[-1]))  # the width of a window
        for one, other in combinations(calls, 2)
        if one.func == other.func and isinstance(one.args[-1], sp.Expr) and one.args[:-1] == other.args[:-1]
    ]
    formulas = [
        signed
        for part in arguments
        if isinstance(part, sp.Expr) and symbols_of(part) and tree_size(part) <= _LARGEST_FORMULA
        if (part.is_Add or part.is_Mul) and all(isinstance(call, sp.exp) for call in part.atoms(sp.Function))
        for signed in (part, -part)
    ]
    return list(dict.fromkeys([gauge.expr for gauge in gauges(subject)] + formulas))


def is_extreme(size: float) -> bool:
    return size != 0 and math.isfinite(size) and not 0.1 < abs(size) < 4.4


def _ordered(parts: Iterable[sp.Basic]) -> list[sp.Basic]:
    return sorted(parts, key=sp.default_sort_key)
