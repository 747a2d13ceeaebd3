"""Evaluate a formula in mpmath exactly as it is written, with none of the rewriting that it is used to check."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, reduce
from itertools import count
from typing import Any, NamedTuple

import sympy as sp

from whyloss.derive.base.multiprecision import mp, remembered
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.accumulated import Accumulated
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.incomplete import Tail, beta_tail, gamma_tail, log_gamma
from whyloss.derive.symbolic.precise_rules import Rule, Unsettled, integration_rule, summation_rule

_GAP_BITS = 24
_LARGEST_EXPONENT_BITS, _LARGEST_SHAPE_BITS = 20_000, 5_000
_LARGE_ORDER = 200


class Undefined(ArithmeticError):
    """The formula has no real value here."""


class TooLarge(Undefined):
    """A part of the formula is beyond what even mpmath can hold."""


class Near(NamedTuple):
    """head + offset, kept apart so that 1 - Φ(700) survives without 100,000 digits."""

    head: Any
    offset: Any


def plain(value: Any) -> Any:
    return value.head + value.offset if isinstance(value, Near) else value


def _add(*values: Any) -> Any:
    parts = [part for value in values for part in (value if isinstance(value, Near) else (value,))]
    parts.sort(key=mp.mag, reverse=True)
    head = parts[0]
    for position, part in enumerate(parts[1:], 1):
        if head and part and mp.mag(part) < mp.mag(head) - _GAP_BITS:
            return Near(head, mp.fsum(parts[position:]))
        head += part
    return head


def _times(a: Any, b: Any) -> Any:
    if not isinstance(a, Near):
        return Near(a * b.head, a * b.offset) if isinstance(b, Near) else a * b
    head, offset = b if isinstance(b, Near) else (b, 0)
    return Near(a.head * head, a.offset * (head + offset) + a.head * offset)


def _exp(value: Any) -> Any:
    x = plain(value)
    if mp.isfinite(x) and mp.mag(x) > _LARGEST_EXPONENT_BITS:
        raise TooLarge
    return Near(mp.one, mp.expm1(x)) if x and mp.mag(x) < -_GAP_BITS else mp.exp(x)


def _log(value: Any) -> Any:
    if isinstance(value, Near) and value.head > 0:
        return _add(mp.log(value.head), mp.log1p(value.offset / value.head))
    return mp.log(plain(value))


def _power(base: Any, exponent: Any) -> Any:
    exponent = plain(exponent)
    if mp.mag(exponent) > _LARGEST_EXPONENT_BITS:
        raise TooLarge
    if isinstance(base, Near) and base.head:
        return _times(_power(base.head, exponent), _exp(exponent * mp.log1p(base.offset / base.head)))
    base = plain(base)
    if base > 0 and exponent and not (mp.isint(exponent) and abs(exponent) < 100):
        return _exp(exponent * mp.log(base))
    return mp.inf if not base and exponent < 0 else base**exponent


def _one_minus(value: Any) -> Any:
    return _add(mp.one, _times(value, -mp.one))


def _erfc(x: Any) -> Any:
    if x < 0:
        return _add(mp.mpf(2), -_erfc(-x))
    if mp.mag(x) > mp.prec:  # the next term is below the precision, and mp.erfc would overflow a float
        return plain(_exp(-x * x)) / (x * mp.sqrt(mp.pi))
    # At many digits, mpmath sums a long series where a continued fraction is quick.
    return mp.erfc(x) if x < 4 or (mp.prec < 400 and x < 1e100) else gamma_tail(mp.mpf(0.5), x * x).mass


def _odd_to_one(function: Callable[[Any], Any], gap: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """An odd function that tends to 1, from its distance to 1."""
    return lambda x: function(x) if abs(x) < 3 else _times(_one_minus(gap(abs(x))), mp.sign(x))


def _lower(tail: Tail) -> Any:
    return tail.mass if tail.is_lower else _one_minus(tail.mass)


def _gammainc(a: Any, x: Any) -> Any:
    if x < 0 or a <= 0:
        raise Undefined
    if x in (0, mp.inf):
        return mp.one if x else mp.zero
    if max(mp.mag(x), abs(mp.mag(a))) > _LARGEST_SHAPE_BITS:
        raise TooLarge
    return _lower(gamma_tail(a, x))


def _betainc(a: Any, b: Any, x: Any) -> Any:
    a, b, x, rest = plain(a), plain(b), plain(x), plain(_one_minus(x))
    if x <= 0 or rest <= 0:
        return mp.one if x > 0 else mp.zero
    if min(a, b) <= 0:
        raise Undefined
    if max(abs(mp.mag(a)), abs(mp.mag(b))) > _LARGEST_SHAPE_BITS:
        raise TooLarge
    return _lower(beta_tail(a, b, x, rest))


def _besseli(order: Any, x: Any) -> Any:
    """At a large order, by the trapezoid rule on a circle through the saddle point, where mpmath's series stall."""
    if order < _LARGE_ORDER or x < mp.sqrt(order):
        return mp.besseli(order, x)
    radius = mp.hypot(order, x)
    with mp.extraprec(mp.mag(radius)):
        radius = mp.hypot(order, x)
        step = 1 / (3 * mp.sqrt(radius))  # the integrand is a bell of width 1/√radius
        angles = (k * step for k in range(1, 48))
        heights = (mp.exp(radius * (mp.cos(t) - 1)) * mp.cos(order * (mp.sin(t) - t)) for t in angles)
        return plain(_exp(radius - order * mp.asinh(order / x))) * step * (mp.fsum(heights) + 0.5) / mp.pi


def _besselk(order: Any, x: Any) -> Any:
    """By the trapezoid rule on ∫ exp(ν·u - x·cosh u) du/2, which at a whole order is far quicker than mpmath."""
    if x <= 0:
        raise Undefined
    if mp.mag(x) < -40:
        return mp.besselk(order, x)
    peak, radius = mp.asinh(order / x), mp.hypot(order, x)
    # The rule's error is smooth in x, so differences keep its digits as long as its nodes stay put. A float needs 20.
    # A check of a formula needs more, and gets them when it tries again at a far higher precision.
    digits = max(20, mp.dps // 15)
    centre, step = mp.mpf(float(peak)), mp.mpf(12 / digits / math.sqrt(float(min(radius, 1e300)) + 9))
    total = mp.zero
    with mp.extraprec(max(0, mp.mag(radius))):
        top = order * peak - x * mp.cosh(peak)
        for side in (1, -1):
            start, ratio = centre + min(side, 0) * step, mp.exp(side * step)
            grown = mp.exp(start)
            for u in count(start, side * step):
                part = mp.exp(order * u - x * (grown + 1 / grown) / 2 - top)
                total, grown = total + part, grown * ratio
                if part < mp.mpf(10) ** -(digits + 2):
                    break
    return plain(_exp(order * peak - radius)) * total * step / 2


def _zeta(power: Any, start: Any = 1) -> Any:
    if power <= 1 or start <= 0:
        raise Undefined
    if power * mp.log1p(1 / mp.mpf(start)) > mp.prec:  # the third term is below the precision of the second
        return _add(_power(mp.mpf(start), -power), plain(_power(mp.mpf(start) + 1, -power)))
    return mp.zeta(power, start)


@remembered(4096)  # the terms of a series meet the same ones at each nearby point
def _gamma(x: Any) -> Any:
    return mp.gamma(x) if x <= 0 or (x < 100 and mp.isint(x)) else plain(_exp(log_gamma(x)))


def _binomial(n: Any, k: Any) -> Any:
    return _gamma(n + 1) / _gamma(k + 1) / _gamma(n - k + 1) if min(n, k, n - k) > -1 else mp.binomial(n, k)


def _bounded(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that costs as much as exp of its last argument."""

    def guarded(*values: Any) -> Any:
        if mp.mag(values[-1]) > _LARGEST_EXPONENT_BITS:
            raise TooLarge
        return function(*values)

    return guarded


# These see the two parts of a Near.
_EXACT: dict[Any, Callable[..., Any]] = {
    sp.Add: _add,
    sp.Mul: lambda *values: reduce(_times, values),
    sp.Pow: _power,
    sp.exp: _exp,
    sp.log: _log,
    fn.betainc: _betainc,
}
_PLAIN: dict[Any, Callable[..., Any]] = {
    **{getattr(sp, name): getattr(mp, name) for name in ("atan", "asinh", "sign", "floor", "asin", "acos")},
    **{getattr(sp, name): _bounded(getattr(mp, name)) for name in ("sin", "cos", "tan", "sinh", "cosh")},
    sp.besseli: _bounded(_besseli),
    sp.besselk: _bounded(_besselk),
    fn.zeta: _zeta,
    sp.Abs: abs,
    sp.Max: max,
    sp.Min: min,
    sp.gamma: _gamma,
    sp.factorial: lambda x: _gamma(x + 1),
    sp.polygamma: lambda order, x: mp.psi(int(order), x),
    sp.loggamma: log_gamma,
    sp.beta: lambda a, b: _gamma(a) * _gamma(b) / _gamma(a + b),
    sp.binomial: _binomial,
    sp.erfc: _erfc,
    sp.erf: _odd_to_one(mp.erf, _erfc),
    sp.tanh: _odd_to_one(mp.tanh, lambda x: 2 / (1 + plain(_exp(2 * x)))),
    fn.sigmoid: lambda x: _power(_add(mp.one, _exp(-x)), -mp.one),
    fn.softplus: lambda x: _log(_add(mp.one, _exp(x))),
    fn.Phi: lambda x: _times(_erfc(-x / mp.sqrt(2)), mp.mpf(0.5)),
    fn.gammainc: _gammainc,
    sp.Lt: operator.lt,
    sp.Le: operator.le,
    sp.Gt: operator.gt,
    sp.Ge: operator.ge,
    sp.Eq: operator.eq,
    sp.Ne: operator.ne,
    sp.And: lambda *values: all(values),
    sp.Or: lambda *values: any(values),
    sp.Not: operator.not_,
    sp.ITE: lambda condition, a, b: a if condition else b,
}
SUPPORTED = frozenset({*_EXACT, *_PLAIN, sp.Piecewise})


class Point:
    """Values for the symbols, and every subexpression evaluated there so far, at mpmath's current precision."""

    def __init__(self, values: Mapping[sp.Basic, Any]) -> None:
        self.known: dict[sp.Basic, Any] = {symbol: mp.mpf(value) for symbol, value in values.items()}

    def __call__(self, expr: sp.Basic) -> Any:
        """The real value of a formula, or the truth of a condition."""
        try:
            return plain(self._value(expr))
        except (ZeroDivisionError, ValueError, OverflowError, mp.libmp.NoConvergence) as error:
            raise Undefined from error

    def as_datum(self, expr: sp.Basic) -> Any:
        """The value to compare data with: a limit typed as 0.9 is met by the float 0.9."""
        return self(expr) if symbols_of(expr) else mp.mpf(float(self(expr)))

    def moved(self, changes: Mapping[sp.Basic, Any], unaffected: Callable[[sp.Basic], bool]) -> "Point":
        """A point that differs in some symbols, and keeps the work that does not involve them."""
        other = Point(changes)
        other.known |= {expr: value for expr, value in self.known.items() if unaffected(expr)}
        return other

    def _value(self, expr: sp.Basic) -> Any:
        if expr not in self.known:
            value = self._compute(expr)
            if isinstance(head := value.head if isinstance(value, Near) else value, mp.mpc) or head != head:
                raise Undefined
            self.known[expr] = value
        return self.known[expr]

    def _compute(self, expr: sp.Basic) -> Any:
        if expr.func in _EXACT:
            return _EXACT[expr.func](*map(self._value, expr.args))
        if expr.is_Relational:
            return _PLAIN[expr.func](*map(self.as_datum, expr.args))
        if expr.func in _PLAIN:
            return _PLAIN[expr.func](*(plain(self._value(argument)) for argument in expr.args))
        if isinstance(expr, Accumulated):
            return _total(expr.func, tuple(plain(self._value(argument)) for argument in expr.args))
        if isinstance(expr, sp.Piecewise):
            return next((self._value(value) for value, condition in expr.args if self._value(condition)), mp.nan)
        if expr is sp.true or expr is sp.false:
            return bool(expr)
        if isinstance(expr, fn.Literal):
            return self._value(expr.value)
        if expr.is_Rational:
            return mp.mpf(expr.p) / expr.q
        if expr.is_Number or expr.is_NumberSymbol:
            return mp.mpf(expr._to_mpmath(mp.prec))
        raise Undefined(f"no value for {expr}")


@cache
def _fixed_parts(kind: type[Accumulated]) -> list[sp.Basic]:
    """The parts of a term that are the same at every node."""
    parts = (part for part in sp.preorder_traversal(kind.term) if isinstance(part, sp.Expr))
    return [part for part in parts if kind.index not in symbols_of(part)]


def _term_of(kind: type[Accumulated], inputs: Sequence[Any]) -> Callable[[Any], Any]:
    given = Point(dict(zip(kind.inputs, inputs, strict=True)))
    for part in _fixed_parts(kind):  # type: ignore[arg-type]  # a class is hashable
        with suppress(Undefined):  # perhaps in a case that is not reached
            given(part)

    def term(index: Any) -> Any:
        point = Point({kind.index: index})
        point.known |= given.known
        try:
            value = point(kind.term)
        except TooLarge:  # an exponent far beyond the peak
            return mp.zero
        if value < 0:
            raise Undefined
        return value

    return term


@remembered(256)
def _rule(kind: type[Accumulated], arguments: tuple[Any, ...]) -> Rule:
    lower, upper, *inputs = arguments
    find = summation_rule if kind.discrete else integration_rule
    try:
        return find(cache(_term_of(kind, inputs)), lower, upper)
    except Unsettled:
        raise TooLarge from None


@remembered(256)
def _total(kind: type[Accumulated], arguments: tuple[Any, ...]) -> Any:
    """Nearby points share a rule. Its error is then smooth, and differences between them keep its digits."""
    if arguments[0] > arguments[1] or (arguments[0] == arguments[1] and not kind.discrete):
        return mp.zero
    # A step away from 0 is no change either, for an input that can be 0.
    inputs = zip(kind.inputs, arguments[2:], strict=True)
    near = [value if symbol.is_positive or mp.mag(value) > -60 else 0 for symbol, value in inputs]
    rounded = tuple(mp.fadd(argument, 0, prec=53) for argument in (*arguments[:2], *near))
    sizes = (abs(mp.mag(argument)) for argument in rounded if argument and mp.isfinite(argument))
    term = _term_of(kind, arguments[2:])
    with mp.workprec(100 + 2 * min(max(sizes, default=0), 1_100)):
        rule = _rule(kind, rounded)
    return mp.fsum(weight * term(node) for node, weight in rule)
