"""What the domains imply about an expression's sign and range. SymPy cannot say "between 0 and 1"."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import sympy as sp

from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.accumulated import Accumulated
from whyloss.derive.symbolic.domains import Domain, Requirement


class End(NamedTuple):
    value: float
    reached: bool = False


class Range(NamedTuple):
    low: End = End(-math.inf)
    high: End = End(math.inf)

    def meet(self, other: "Range") -> "Range":
        return Range(max(self.low, other.low, key=lambda end: (end.value, not end.reached)), min(self.high, other.high))


def hull(ends: Iterable[End]) -> Range:
    listed = list(ends)
    return Range(min(listed, key=lambda end: (end.value, not end.reached)), max(listed))


def point(value: float) -> Range:
    return Range(End(value, math.isfinite(value)), End(value, math.isfinite(value)))


ANY = Range()
ABOVE_ZERO = Range(low=End(0.0))
FROM_ZERO = Range(low=End(0.0, True))
BELOW_ZERO = Range(high=End(0.0))
INSIDE_UNIT = Range(End(0.0), End(1.0))


def _sum(a: Range, b: Range) -> Range:
    return Range(*(End(x.value + y.value, x.reached and y.reached) for x, y in zip(a, b, strict=True)))


def _product(a: Range, b: Range) -> Range:
    def corner(x: End, y: End) -> End:
        if x.value == 0 or y.value == 0:
            return End(0.0, End(0.0, True) in (x, y))
        return End(x.value * y.value, x.reached and y.reached)

    return hull(corner(x, y) for x in a for y in b)


def _monotone(function: Callable[[float], float], inner: Range) -> Range:
    ends = (End(function(end.value), end.reached) for end in inner)
    return hull(End(end.value, end.reached and math.isfinite(end.value)) for end in ends)


def _magnitude(inner: Range) -> Range:
    ends = [End(abs(end.value), end.reached) for end in inner]
    return hull(ends + [End(0.0, True)] * (inner.low.value < 0 < inner.high.value))


def _exp(x: float) -> float:
    return math.exp(x) if x < 709 else math.inf


def _log(x: float) -> float:
    return math.log(x) if x > 0 else -math.inf


def _power(x: float, exponent: float) -> float:
    try:
        return float(x**exponent)
    except (OverflowError, ZeroDivisionError):
        return math.inf


_MONOTONE: dict[type, Callable[[float], float]] = {
    sp.exp: _exp,
    sp.log: _log,
    sp.atan: math.atan,
    sp.tanh: math.tanh,
    sp.asinh: math.asinh,
    sp.sinh: lambda x: (_exp(x) - _exp(-x)) / 2,
    sp.erf: math.erf,
    sp.erfc: math.erfc,
    fn.sigmoid: lambda x: 1 / (1 + _exp(-x)),
    fn.softplus: lambda x: max(x, 0) + math.log1p(_exp(-abs(x))),
    fn.Phi: lambda x: math.erfc(-x / math.sqrt(2)) / 2,
}


class Knowledge:
    """Interval arithmetic over the symbols' domains, sharpened by the model's requirements."""

    def __init__(self, domains: Mapping[sp.Symbol, Domain], requirements: Iterable[Requirement] = ()) -> None:
        self.domains, self.requirements = dict(domains), tuple(requirements)
        self._facts: dict[sp.Expr, Range] = {}
        self._ranges: dict[sp.Expr, Range] = {}
        for need in (*(Requirement(*item, "") for item in self.domains.items()), *self.requirements):
            domain = need.domain
            if domain.also:
                self._learn(need.expr, hull([*self._extent(domain), *(End(float(at), True) for at in domain.also)]))
                continue
            if domain.lower != -sp.oo:
                self._learn(need.expr - domain.lower, FROM_ZERO if domain.lower_closed else ABOVE_ZERO)
            if domain.upper != sp.oo:
                self._learn(domain.upper - need.expr, FROM_ZERO if domain.upper_closed else ABOVE_ZERO)
            if domain.free_symbols:
                self._learn(need.expr, self._extent(domain))
        gaps = [(expr, fact) for expr, fact in self._facts.items() if expr.is_Add and fact.low.value >= 0]
        for (first, a), (second, b) in combinations(gaps, 2):  # y ≤ U and U ≤ n give y ≤ n
            if len(first.args) == len(second.args) == len((first + second).args) == 2 and (first + second).is_Add:
                self._learn(first + second, _sum(a, b))

    def given(self, *requirements: Requirement) -> "Knowledge":
        return Knowledge(self.domains, (*self.requirements, *requirements))

    def _extent(self, domain: Domain) -> Range:
        low, high = self.range(domain.lower).low, self.range(domain.upper).high
        return Range(
            End(low.value, low.reached and domain.lower_closed), End(high.value, high.reached and domain.upper_closed)
        )

    def _learn(self, expr: sp.Expr, known: Range) -> None:
        number, rest = expr.as_independent(*expr.free_symbols, as_Add=True)
        if rest.free_symbols:
            shifted = _sum(known, self.range(-number))
            for key, fact in ((rest, shifted), (-rest, _product(shifted, point(-1.0)))):
                self._facts[key] = self._facts.get(key, ANY).meet(fact)
            self._ranges.clear()

    def range(self, expr: sp.Expr) -> Range:
        if expr not in self._ranges:
            self._ranges[expr] = self._structural(expr).meet(self._facts.get(expr, ANY))
        return self._ranges[expr]

    def _structural(self, expr: sp.Expr) -> Range:
        if expr.is_Number or expr.is_NumberSymbol:
            return point(float(expr))
        if isinstance(expr, fn.Literal):
            return point(float(expr.value))
        if expr.is_Symbol:
            return ABOVE_ZERO if expr.is_positive else FROM_ZERO if expr.is_nonnegative else ANY
        if isinstance(expr, sp.Piecewise):
            return hull(end for value, _ in expr.args for end in self.range(value))
        if hasattr(expr, "known_range"):
            return expr.known_range(self)
        if expr.is_Add:
            number, rest = expr.as_coeff_Add()
            if number:
                return _sum(self.range(number), self.range(rest))
            found = reduce(_sum, map(self.range, expr.args))
            for part, fact in self._facts.items():  # n - y ≥ 0 says something of n - y + b
                if part.is_Add and set(part.args) < set(expr.args):
                    found = found.meet(_sum(fact, self.range(expr - part)))
            return found
        inner = [self.range(argument) for argument in expr.args]
        if expr.is_Mul:
            return reduce(_product, inner)
        if expr.is_Pow:
            return self._power(expr.exp, *inner)
        if expr.func in _MONOTONE:
            return _monotone(_MONOTONE[expr.func], inner[0])
        if expr.func is sp.Abs:
            return _magnitude(inner[0])
        if expr.func is sp.cosh:
            return _monotone(lambda x: (_exp(x) + _exp(-x)) / 2, _magnitude(inner[0]))
        if expr.func in (sp.sin, sp.cos, sp.sign):
            return Range(End(-1.0, True), End(1.0, True))
        if expr.func in (sp.Max, sp.Min):
            pick = max if expr.func is sp.Max else min
            return Range(*(End(pick(end.value for end in ends), True) for ends in zip(*inner, strict=True)))
        if expr.func in (fn.gammainc, fn.betainc):
            return Range(End(0.0, not self.positive(expr.args[-1])), End(1.0, expr.func is fn.betainc))
        if expr.func in (sp.gamma, sp.beta, sp.factorial, sp.besseli) and all(part.low.value >= 0 for part in inner):
            return ABOVE_ZERO if expr.func is not sp.besseli or self.positive(expr.args[1]) else FROM_ZERO
        if expr.func in (sp.besselk, fn.zeta) or isinstance(expr, Accumulated):
            return ABOVE_ZERO  # wherever a density may use it
        if expr.func is sp.binomial and self.positive(expr.args[0] - expr.args[1] + 1):
            return ABOVE_ZERO if self.nonnegative(expr.args[1]) and self.positive(expr.args[0] + 1) else ANY
        return ANY

    def _power(self, exponent: sp.Expr, base: Range, power: Range) -> Range:
        if exponent.is_Integer and exponent % 2 == 0:
            base = _magnitude(base)
        elif exponent.is_Integer and base.low.value < 0:
            if base.high.value > 0:
                return ANY
            return _product(self._power(exponent, _magnitude(base), power), point(-1.0))
        elif base.low.value < 0:
            return FROM_ZERO if exponent.is_Rational else ANY  # a real root is never negative
        if exponent.is_Rational:
            return _monotone(lambda x: _power(x, float(exponent)), base)
        found = _monotone(_exp, _product(_monotone(_log, base), power))
        return Range(End(0.0, True), found.high) if base.low == End(0.0, True) else found

    def positive(self, expr: sp.Expr) -> bool:
        low = self.range(expr).low
        return low.value > 0 or low == End(0.0, False)

    def nonnegative(self, expr: sp.Expr) -> bool:
        return self.range(expr).low.value >= 0

    def nonzero(self, expr: sp.Expr) -> bool:
        return self.positive(expr) or self.positive(-expr)

    def integer(self, expr: sp.Expr) -> bool:
        if expr.is_Add or expr.is_Mul:
            return all(map(self.integer, expr.args))
        if isinstance(expr, fn.Literal):
            return bool(expr.value.is_Integer)
        return bool(expr.is_Integer) or (expr in self.domains and self.domains[expr].integer)

    def decide(self, condition: sp.Basic) -> sp.Basic:
        """`condition`, with each comparison that the domains settle replaced by true or false."""
        if isinstance(condition, (sp.And, sp.Or, sp.Not)):
            return condition.func(*map(self.decide, condition.args))
        if isinstance(condition, (sp.Eq, sp.Ne)):
            return sp.S(isinstance(condition, sp.Ne)) if self.nonzero(condition.lhs - condition.rhs) else condition
        if condition.is_Relational:
            gap, strict = condition.gts - condition.lts, condition.rel_op in "<>"
            if self.positive(gap) if strict else self.nonnegative(gap):
                return sp.true
            if self.nonnegative(-gap) if strict else self.positive(-gap):
                return sp.false
        return condition

    def settled(self, expr: sp.Expr) -> sp.Expr:
        """`expr` without the branches and absolute values that the domains rule out."""
        if not expr.has(sp.Piecewise, sp.Abs):
            return expr
        if isinstance(expr, sp.Piecewise):
            return sp.Piecewise(*((self.settled(value), self.decide(condition)) for value, condition in expr.args))
        arguments = [self.settled(argument) for argument in expr.args]
        return arguments[0] if expr.func is sp.Abs and self.nonnegative(arguments[0]) else expr.func(*arguments)
