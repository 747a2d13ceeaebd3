"""The limit of a formula at an end of an interval, from its leading term. Unlike `sp.limit`, this always ends quickly.

Where leading terms cancel, the next is guessed. So the caller must confirm the result numerically.
"""

from collections.abc import Callable
from typing import NamedTuple

import sympy as sp

from whyloss.derive.integrals.standard_integrals import IsPositive, NoClosedForm
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.tidying import factored

_STEP = fn.Auxiliary("distance", positive=True)  # the distance from the end, or the reciprocal of the distance out
_BEYOND = fn.Auxiliary("beyond", positive=True)  # the order of an exponential, which is above every power

# The values at the ends of the range of the last argument, where SymPy does not know them.
_AT_ENDS: dict[type, Callable[[sp.Expr], sp.Expr | None]] = {
    fn.Phi: {-sp.oo: sp.S.Zero, sp.oo: sp.S.One}.get,
    sp.erfc: {sp.oo: sp.S.Zero}.get,
    fn.sigmoid: {-sp.oo: sp.S.Zero, sp.oo: sp.S.One}.get,
    fn.softplus: {-sp.oo: sp.S.Zero, sp.oo: sp.oo}.get,
    fn.gammainc: {sp.S.Zero: sp.S.Zero, sp.oo: sp.S.One}.get,
    fn.betainc: {sp.S.Zero: sp.S.Zero, sp.S.One: sp.S.One}.get,
}


class _Leading(NamedTuple):
    """factor · stepᵒʳᵈᵉʳ. A logarithm has order 0 and an infinite factor."""

    factor: sp.Expr
    order: sp.Expr = sp.S.Zero


def limit(expr: sp.Expr, x: sp.Symbol, end: sp.Expr, side: int, positive: IsPositive) -> sp.Expr:
    """As x comes to `end` from above (`side` is 1) or below (-1). It raises NoClosedForm if that is not evident."""
    near = -side / _STEP if end in (sp.oo, -sp.oo) else end + side * _STEP
    found = _Approach(positive).value(expr.xreplace({x: near}))
    if found.has(sp.nan, sp.zoo, sp.I, sp.AccumBounds) or (found.has(sp.oo, -sp.oo) and not found.is_Number):
        raise NoClosedForm
    return found


def order_at_zero(expr: sp.Expr, x: sp.Symbol, positive: IsPositive) -> sp.Expr:
    """The power of x that `expr` goes as, when x falls to 0. It raises NoClosedForm if there is none."""
    order = _Approach(positive).leading(expr.xreplace({x: _STEP})).order
    if order.has(_BEYOND, sp.nan):
        raise NoClosedForm
    return sp.expand_mul(order)


class _Approach:
    def __init__(self, positive: IsPositive) -> None:
        self.positive = positive

    def sign(self, expr: sp.Expr) -> int:
        expr = sp.Poly(expr, _BEYOND).LC() if expr.has(_BEYOND) else expr
        if expr.is_Number and expr is not sp.nan:
            return int(sp.sign(expr))
        for form in (expr, factored(expr)):
            if form == 0 or self.positive(form) or self.positive(-form):
                return 0 if form == 0 else 1 if self.positive(form) else -1
        raise NoClosedForm

    def value(self, expr: sp.Expr) -> sp.Expr:
        factor, order = self.leading(expr)
        if (direction := self.sign(order)) > 0:
            return sp.S.Zero
        if direction < 0 or factor.has(sp.oo, -sp.oo):
            return self.sign(factor.xreplace({sp.oo: sp.S.One, -sp.oo: -sp.S.One})) * sp.oo
        return factor

    def leading(self, expr: sp.Expr) -> _Leading:
        if expr == _STEP:
            return _Leading(sp.S.One, sp.S.One)
        if _STEP not in symbols_of(expr):
            return _Leading(expr)
        if expr.is_Add:
            return self._of_sum([self.leading(term) for term in expr.args])
        if expr.is_Mul:
            factors, orders = zip(*map(self.leading, expr.args), strict=True)
            return _Leading(sp.Mul(*factors), sp.Add(*orders))
        if expr.is_Pow and _STEP not in symbols_of(expr.exp):
            factor, order = self.leading(expr.base)
            if factor.has(sp.oo, -sp.oo):
                return self._settled(self.value(expr.base) ** (expr.exp if expr.exp.is_Number else self.sign(expr.exp)))
            return _Leading(factor**expr.exp, order * expr.exp)
        if expr.is_Pow or isinstance(expr, sp.exp):
            base, power = expr.as_base_exp()
            exponent = self.value(power * sp.log(base))
            if exponent in (sp.oo, -sp.oo):
                return _Leading(sp.S.One, -sp.sign(exponent) * (1 - self.leading(power).order) * _BEYOND)
            return _Leading(sp.exp(exponent) if _STEP in symbols_of(base) else base ** self.value(power))
        if isinstance(expr, sp.log):
            factor, order = self.leading(expr.args[0])
            return _Leading(-self.sign(order) * sp.oo) if self.sign(order) else self._settled(sp.log(factor))
        if not isinstance(expr, sp.Function) or isinstance(expr, sp.Piecewise):
            raise NoClosedForm
        arguments = [self.value(argument) for argument in expr.args]
        if expr.func in (fn.gammainc, fn.betainc) and arguments[0] == 0:
            return _Leading(sp.S.One)
        if (expr.func in (fn.gammainc, fn.betainc, sp.beta) and sp.oo in arguments[: len(arguments) - 1]) or (
            expr.func is fn.betainc and arguments[1] == 0
        ):
            return _Leading(sp.S.One, _BEYOND)
        if expr.func in _AT_ENDS and (known := _AT_ENDS[expr.func](arguments[-1])) is not None:
            # A Gaussian tail outweighs the exponential of a line.
            return _Leading(sp.S.One, 3 * _BEYOND) if known == 0 else _Leading(known)
        found = expr.func(*arguments)
        return _Leading(sp.S.One) if isinstance(found, sp.AccumBounds) else self._settled(found)

    @staticmethod
    def _settled(value: sp.Expr) -> _Leading:
        return _Leading(sp.S.One, sp.S.One) if value == 0 else _Leading(value)

    def _of_sum(self, terms: list[_Leading]) -> _Leading:
        least = terms[0].order
        for term in terms[1:]:
            # Of two terms that both vanish, either may stand for the sum.
            if not (self.sign(least) > 0 and self.sign(term.order) > 0 and (term.order - least).free_symbols):
                least = term.order if self.sign(term.order - least) < 0 else least
        factor = sp.Add(*(term.factor for term in terms if sp.expand_mul(term.order - least) == 0))
        return _Leading(sp.S.One, least + 1) if sp.expand_mul(factor) == 0 else _Leading(factor, least)
