"""The range in which a formula was confirmed, where that is not its whole domain."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.stabiliser import Stabiliser
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.knowledge import Knowledge

LOSS, MEAN, DIVERGENCE = "loss", "mean", "divergence"
ROW = "row"  # the key of bounds on the entries of a row's vectors


def prior_key(number: str) -> str:
    return f"prior{number}"


@dataclass(frozen=True)
class Bound:
    """`expr` is at most `limit` or, if not `is_upper`, at least that far from 0. Failing that, `otherwise` holds."""

    expr: sp.Expr
    limit: float
    is_upper: bool
    allows_zero: bool = False
    otherwise: "Bound | None" = None  # for misses that take two extremes at once
    beside: frozenset[sp.Symbol] = frozenset()  # only a function that also takes these misses beyond it
    for_curvature: bool = False  # only second derivatives miss beyond it

    @property
    def symbols(self) -> frozenset[sp.Symbol]:
        return symbols_of(self.expr) | self.beside | (self.otherwise.symbols if self.otherwise else frozenset())

    def holds(self, measure: Callable[[sp.Expr], float]) -> bool:
        return self.admits(measure(self.expr)) or (self.otherwise is not None and self.otherwise.holds(measure))

    def admits(self, value: float) -> bool:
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
        beyond = p.Less(limit, value) if self.is_upper else p.Less(sp.Abs(value, evaluate=False), limit)
        tests = [p.Not(beyond), *([p.Equal(value, 0)] if self.allows_zero else [])]
        return p.Either(*tests, *([self.otherwise.condition()] if self.otherwise else []))

    def demand(self, formula: Callable[[sp.Expr], str]) -> str:
        """What follows "must be"."""
        if self.is_upper:
            own = f"at most {self.limit:g}" if self.measure == self.expr else f"at least {-self.limit:g}"
        else:
            own = f"at least {self.limit:g} in size{', or 0' if self.allows_zero else ''}"
        other = self.otherwise
        return f"{own} (unless {formula(other.measure)} is {other.demand(formula)})" if other else own


# The bounds of the likelihood, of its mean and of each prior. Those that need none are absent.
Ranges = Mapping[str, tuple[Bound, ...]]


def bounds_on(ranges: Ranges, key: str, inputs: Collection[sp.Symbol]) -> list[Bound]:
    """Those that a function of these inputs must test."""
    return [bound for bound in ranges.get(key, ()) if bound.symbols <= set(inputs)]


def in_words(ranges: Ranges, formula: Callable[[sp.Expr], str]) -> list[str]:
    return [
        f"{formula(bound.measure)}: {bound.demand(formula)}{_scope(key, bound)}"
        for key, bounds in ranges.items()
        for bound in bounds
    ]


def _scope(key: str, bound: Bound) -> str:
    if key == MEAN:
        return " (for `mean` only)"
    limits = {"for second derivatives only": bound.for_curvature, "not for J": bool(bound.beside)}
    return "".join(f" ({words})" for words, applies in limits.items() if applies)
