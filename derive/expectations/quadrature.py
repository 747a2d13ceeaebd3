"""A distribution as finitely many weighted points, against which an expectation in closed form is confirmed."""

from collections.abc import Iterable, Iterator
from itertools import count, pairwise
from typing import Any, NamedTuple

import sympy as sp

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.distributions.laws import Law
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Values

CONFIRMED_DIGITS = 6
# A density may be singular at a finite end, which the nodes approach only as near as the precision allows.
_DIGITS, _REACH = 35, 66  # the nodes come within exp(-66) of an end
_MOST_SUMMANDS, _NEGLIGIBLE = 3_000, 1e-200


class Node(NamedTuple):
    point: Point
    mass: Any
    coarse: bool = False  # whether a rule with twice the spacing has it too


def crossings(switch: sp.Expr, y: sp.Symbol) -> list[sp.Expr]:
    """The zeros in y of a switch that is linear, but for one absolute value; for a band, the upper one first."""
    folds = {size: size.args[0] * derivative(size.args[0], y) for size in switch.atoms(sp.Abs) if size.has(y)}
    lines = [switch.xreplace({size: sign * inner for size, inner in folds.items()}) for sign in (1, -1)]
    slopes = {line: derivative(line, y) for line in lines if len(folds) < 2}
    return [
        sp.expand(-line.xreplace({y: 0}) / slope) for line, slope in slopes.items() if slope != 0 and not slope.has(y)
    ]


def confirms(found: Any, exact: Any, scale: Any) -> bool:
    """Whether quadrature agrees with a formula, relative to the size of what was averaged."""
    return bool(abs(found - exact) <= 10**-CONFIRMED_DIGITS * abs(scale))


class Quadrature:
    """Expectations over y under a law, whose other symbols have `values`. It raises Undefined if mass goes missing.

    A continuous support is cut at the density's kinks, at the law's arguments and at the zeros of `cuts`. Each piece
    gets a double-exponential rule with `fineness` nodes to the unit.
    """

    def __init__(
        self, law: Law, y: sp.Symbol, values: Values, cuts: Iterable[sp.Expr] = (), fineness: int = 16
    ) -> None:
        self.y, self.density, support = y, law.density(y), law.support
        with mp.workdps(_DIGITS):
            self.base = base = Point({symbol: value for symbol, value in values.items() if symbol != y})
            lower, upper = base(support.lower), base(support.upper)
            if support.values:
                nodes = [self._node(base(at), 1) for at in support.values]
            elif support.integer:
                nodes = list(self._summands(lower, upper))
            else:
                kinks = (
                    at for switch in (*switches(self.density, frozenset({y})), *cuts) for at in crossings(switch, y)
                )
                arguments = (value for value in law.expressions if not value.has(sp.oo, -sp.oo))
                marks = {mark for mark in map(base, (*kinks, *arguments)) if lower < mark < upper}
                nodes = [self._node(base(at), 1) for at in law.atoms]
                for piece in pairwise(sorted({lower, upper, *(marks or self._middle(lower, upper))})):
                    nodes += [self._node(*place) for place in _rule(*piece, fineness)]
        self.nodes = [node for node in nodes if node.mass > _NEGLIGIBLE]
        if not confirms(self(sp.S.One), 1, 1):
            raise Undefined

    @staticmethod
    def _middle(lower: Any, upper: Any) -> list[Any]:
        return [mp.zero] if mp.isinf(lower) and mp.isinf(upper) else []

    def _node(self, at: Any, weight: Any, coarse: bool = False) -> Node:
        point = self.base.moved({self.y: at}, lambda expr: self.y not in symbols_of(expr))
        try:
            mass = weight * point(self.density)
        except Undefined:  # beyond what mpmath can hold; any mass lost there shows in the total
            mass = mp.zero
        self.base = point  # the next node keeps all of this one's work that does not involve y
        return Node(point, mass, coarse)

    def _summands(self, lower: Any, upper: Any) -> Iterator[Node]:
        first, before = int(max(lower, -_MOST_SUMMANDS // 2)), mp.zero
        for at in count(first):
            yield (node := self._node(at, 1))
            dying = at > max(first + 20, 0) and node.mass < min(1e-18, before)
            if at >= upper or dying or at > first + _MOST_SUMMANDS:
                return
            before = node.mass

    def __call__(self, quantity: sp.Expr) -> Any:
        with mp.workdps(_DIGITS):
            return mp.fsum(node.mass * node.point(quantity) for node in self.nodes)


def _rule(lower: Any, upper: Any, fineness: int) -> Iterator[tuple[Any, Any, bool]]:
    """Each node and its weight: tanh-sinh between two ends, and exp-sinh on a half line."""
    bounded = mp.isfinite(lower) and mp.isfinite(upper)
    rate = mp.pi if bounded else mp.pi / 2
    last = int(mp.asinh(_REACH / rate) * fineness)
    for step in range(-last, last + 1):
        u = mp.mpf(step) / fineness
        growth, slope = mp.exp(rate * mp.sinh(u)), rate * mp.cosh(u) / fineness
        if bounded:
            gap = (upper - lower) * growth / (1 + growth)
            yield lower + gap, slope * gap / (1 + growth), step % 2 == 0
        else:
            yield lower + growth if mp.isfinite(lower) else upper - growth, slope * growth, step % 2 == 0
