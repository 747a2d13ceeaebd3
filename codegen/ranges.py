"""The range in which a formula was confirmed, where that is not its whole domain."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.stabiliser import Stabiliser
from whyloss.derive.calculus import symbols_of
from whyloss.derive.knowledge import Knowledge

LOSS, MEAN = "loss", "mean"


def prior_key(number: str) -> str:
    return f"prior{number}"


@dataclass(frozen=True)
class Bound:
    """`expr` is at most `limit` or, if not `is_upper`, at least that far from 0."""

    expr: sp.Expr
    limit: float
    is_upper: bool
    allows_zero: bool = False

    def holds(self, value: float) -> bool:
        if self.is_upper:
            return not value > self.limit
        return not abs(value) < self.limit or (self.allows_zero and value == 0)

    @property
    def measure(self) -> sp.Expr:
        """What the words and the error speak of: η rather than -η."""
        flipped = self.expr.could_extract_minus_sign() and not self.expr.is_Add
        return -self.expr if flipped else self.expr

    def condition(self) -> sp.Expr:
        """In computed form. It assumes nothing of the inputs, and a value that is not a number passes."""
        value = Stabiliser(Knowledge({}), frozenset()).value(self.expr)
        limit = sp.Rational(repr(self.limit))
        if self.is_upper:
            return p.Not(p.Less(limit, value))
        away = p.Not(p.Less(sp.Abs(value, evaluate=False), limit))
        return p.Either(away, p.Equal(value, 0)) if self.allows_zero else away

    def demand(self) -> str:
        """What follows "must be"."""
        if not self.is_upper:
            return f"at least {self.limit:g} in size{', or 0' if self.allows_zero else ''}"
        return f"at most {self.limit:g}" if self.measure == self.expr else f"at least {-self.limit:g}"


# The bounds of the likelihood, of its mean and of each prior. Those that need none are absent.
Ranges = Mapping[str, tuple[Bound, ...]]


def bounds_on(ranges: Ranges, key: str, inputs: Collection[sp.Symbol]) -> list[Bound]:
    """Those that a function of these inputs must test."""
    return [bound for bound in ranges.get(key, ()) if symbols_of(bound.expr) <= set(inputs)]


def in_words(ranges: Ranges, formula: Callable[[sp.Expr], str]) -> list[str]:
    return [
        f"{formula(bound.measure)}: {bound.demand()}{' (for `mean` only)' if key == MEAN else ''}"
        for key, bounds in ranges.items()
        for bound in bounds
    ]
