"""The laws of a response that is not seen as it was drawn: transformed, or only known to lie in an interval."""

from dataclasses import dataclass, replace
from functools import cached_property

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.laws import Law
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import derivative
from whyloss.derive.symbolic.domains import POSITIVE, REAL, Domain, Requirement
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.knowledge import Knowledge


@dataclass(frozen=True)
class Transformed(Law):
    """g(y) has the base law, so y has its density at g(y), times |g'(y)|."""

    base: Law
    variable: sp.Symbol
    transform: sp.Expr

    def __post_init__(self) -> None:
        base = self.base
        if not base.of_one_number or base.support.discrete or base.atoms or any(p.own_per_row for p in base.family()):
            raise WhylossError(
                f"A transformed response needs a density of one number, and {base.name} has none throughout. "
                f"Use the distribution of {self.variable} itself, such as LogNormal, or a transformed column."
            )

    def subject(self, variable: sp.Symbol) -> sp.Expr:
        return self.transform.xreplace({self.variable: variable})

    @property
    def stated(self) -> Law:
        return self.base

    @property
    def expressions(self) -> tuple[sp.Expr, ...]:
        return (self.transform, *super().expressions)

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return super().free_symbols - {self.variable}

    @cached_property
    def support(self) -> Domain:
        """Where each factor under a logarithm, a root or a division is positive."""
        y, support = self.variable, REAL
        powers = [power.base for power in self.transform.atoms(sp.Pow) if not (power.exp.is_Integer and power.exp > 0)]
        arguments = [*powers, *(call.args[0] for call in self.transform.atoms(sp.log))]
        factors = {factor.as_base_exp()[0] for one in arguments for factor in sp.Mul.make_args(one) if factor.has(y)}
        for factor in sorted(factors, key=sp.default_sort_key):
            slope = derivative(factor, y)
            if not slope.has(y) and slope.is_number:
                edge = -factor.xreplace({y: 0}) / slope
                if slope > 0:
                    support = replace(support, lower=sp.Max(support.lower, edge))
                else:
                    support = replace(support, upper=sp.Min(support.upper, edge))
        return support

    @cached_property
    def _slope(self) -> tuple[int, sp.Expr]:
        """The sign of g', and its size. A factor that is free of y is required to be positive."""
        y, knowledge = self.variable, Knowledge({self.variable: self.support})
        slope = derivative(self.transform, y)
        sign, sizes = 1, []
        for factor in sp.Mul.make_args(sp.factor(slope) if _is_ratio(slope) else sp.factor_terms(slope)):
            falls = knowledge.nonnegative(-factor)
            if factor.has(y) and not (falls or knowledge.nonnegative(factor)):
                raise WhylossError(
                    f"{self.transform} is not known to rise or to fall throughout, so it may give two values of {y} "
                    "the same result. Use a monotonic transform, such as log(y) or (y^t - 1)/t."
                )
            base, exponent = factor.as_base_exp()
            sign = -sign if falls else sign
            sizes.append(((-base) ** exponent if exponent.is_odd else -factor) if falls else factor)
        return sign, sp.Mul(*sizes)

    def jacobian(self, y: sp.Expr) -> sp.Expr:
        """|g'(y)|."""
        return self._slope[1].xreplace({self.variable: y})

    def density(self, y: sp.Expr) -> sp.Expr:
        return self.base.density(self.subject(y)) * self.jacobian(y)

    def tails(self, t: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        at_most, above = self.base.tails_anywhere(self.subject(t))
        return (at_most, above) if self._slope[0] > 0 else (above, at_most)

    def own_requirements(self, y: sp.Expr) -> tuple[Requirement, ...]:
        factors = sp.Mul.make_args(self._slope[1])
        needs = [
            Requirement(one, POSITIVE, "a factor of the transform") for one in factors if not one.has(self.variable)
        ]
        return (*needs, Requirement(self.subject(y), self.base.support, f"{self.transform} under {self.base.name}"))


def _is_ratio(expr: sp.Expr) -> bool:
    """Whether it is a ratio of polynomials that is small enough to factor."""
    small = tree_size(expr) < 60 and all(power.exp.is_Integer and abs(power.exp) < 5 for power in expr.atoms(sp.Pow))
    return small and not expr.atoms(sp.Function)


@dataclass(frozen=True)
class IntervalCensored(Law):
    """Only the ends of an interval are seen. Equal ends are an exact value, and an infinite end is open.

    Its factor's variable is the lower end, and the upper end is a per-row constant.
    """

    base: Law
    lower: sp.Expr
    upper: sp.Expr

    def __post_init__(self) -> None:
        ends = {self.lower, self.upper}
        if len(ends) < 2 or any(type(end) is not sp.Symbol for end in ends) or ends & self.base.free_symbols:
            raise WhylossError(
                "IntervalCensored takes two names of their own for the ends, "
                "as in IntervalCensored(D, lower=lo, upper=hi)."
            )
        if (self.base.atoms and not self.base.support.discrete) or any(part.ends for part in self.base.family()):
            raise WhylossError(f"IntervalCensored takes a distribution with no point masses, unlike {self.base.name}.")

    @property
    def ends(self) -> tuple[sp.Symbol, ...]:
        return self.lower, self.upper

    @property
    def own_per_row(self) -> frozenset[sp.Symbol]:
        return frozenset({self.upper})

    @property
    def support(self) -> Domain:
        """Of the lower end, which may lie anywhere below the top of the base's support."""
        inner = self.base.support.numeric_part()
        return Domain(upper=inner.upper, upper_closed=inner.discrete and inner.upper_closed, integer=inner.integer)

    @property
    def mean(self) -> sp.Expr | None:
        return self.base.mean

    def own_requirements(self, y: sp.Expr) -> tuple[Requirement, ...]:
        inner = self.base.support
        reached = Domain(inner.lower, lower_closed=inner.lower_closed, integer=inner.integer)
        ordered = Domain(self.lower, lower_closed=True)
        return tuple(Requirement(self.upper, room, f"upper of {self.name}") for room in (reached, ordered))

    def density(self, y: sp.Expr) -> sp.Expr:
        base, inner = self.base, self.base.support
        open_below = y <= (-fn.INFINITE if inner.lower == -sp.oo else inner.lower)
        open_above = self.upper >= (fn.INFINITE if inner.upper == sp.oo else inner.upper)
        before, beyond = base.tails(y - 1 if inner.integer else y), base.tails(self.upper)
        return sp.Piecewise(
            (base.density(y), sp.Eq(y, self.upper)),
            (1, open_below & open_above),
            (beyond[0], open_below),
            (before[1], open_above),
            (beyond[0] - before[0], True),
        )
