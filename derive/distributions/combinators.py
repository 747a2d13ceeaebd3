"""The ways to build one distribution from another. Each works through `Law` alone, so they nest."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.laws import Law
from whyloss.derive.distributions.responses import IntervalCensored
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.domains import PROBABILITY, Domain, Requirement


def _between(lower_tails: tuple[sp.Expr, sp.Expr], upper_tails: tuple[sp.Expr, sp.Expr]) -> sp.Expr:
    """The mass between two points, from (mass before, mass after) at each."""
    if lower_tails[0] == 0:
        return upper_tails[0]
    return lower_tails[1] if upper_tails[1] == 0 else upper_tails[0] - lower_tails[0]


def _is_fixed(end: sp.Expr) -> bool:
    return bool(end.is_number and end.is_finite)


@dataclass(frozen=True)
class _Limited(Law):
    base: Law
    lower: sp.Expr = -sp.oo
    upper: sp.Expr = sp.oo

    def __post_init__(self) -> None:
        if not self.own_limits:
            raise WhylossError(f"{self.name} needs lower=, upper= or both.")
        if self.base.support.values and not self.base.support.integer:
            raise WhylossError(f"{self.name} takes an interval or whole numbers, not {self.base.support}.")

    @property
    def own_limits(self) -> tuple[sp.Expr, ...]:
        return tuple(limit for limit in (self.lower, self.upper) if limit not in (sp.oo, -sp.oo))

    def _binds(self, limit: sp.Expr, end: sp.Expr) -> bool:
        """Whether a limit cuts anything off."""
        return limit in self.own_limits and limit != end

    @property
    def support(self) -> Domain:
        support = self.base.support
        also = tuple(at for at in support.also if (at >= self.lower) is not sp.false)
        support = replace(support, also=also)
        if support.values:
            if any(limit.free_symbols for limit in self.own_limits):
                raise WhylossError(f"{self.name} of the finite set {support} needs numbers for its limits.")
            return Domain.of(*(value for value in support.values if self.lower <= value <= self.upper))
        if self._binds(self.lower, support.lower):
            support = replace(support, lower=self.lower, lower_closed=True)
        if self._binds(self.upper, support.upper):
            support = replace(support, upper=self.upper, upper_closed=True)
        return support

    @property
    def unlimited_support(self) -> Domain:
        return self.base.unlimited_support

    def own_requirements(self, y: sp.Expr) -> tuple[Requirement, ...]:
        inner = self.base.support
        # A limit at its own end of a continuous support cuts nothing off, as an entry at time 0 does.
        # One at the far end would leave no mass on its near side.
        for_lower = replace(inner, lower_closed=inner.lower_closed or _is_fixed(inner.lower), upper_closed=False)
        for_upper = replace(inner, upper_closed=inner.upper_closed or _is_fixed(inner.upper), lower_closed=False)
        ranges = (inner, inner) if inner.discrete else (for_lower, for_upper)
        sides = zip(("lower", "upper"), (self.lower, self.upper), (inner.lower, inner.upper), ranges, strict=True)
        needs = [
            Requirement(limit, room, f"{side} of {self.name}")
            for side, limit, end, room in sides
            if self._binds(limit, end)
        ]
        if len(self.own_limits) == 2:
            needs.append(Requirement(self.upper, Domain(lower=self.lower), f"upper of {self.name}"))
        return tuple(needs)


@dataclass(frozen=True)
class Censored(_Limited):
    """A value at a limit stands for all the mass at or beyond it."""

    def _atoms(self, t: sp.Expr, elsewhere: sp.Expr) -> sp.Expr:
        inner, cases = self.base.support, []
        if self._binds(self.lower, inner.lower):
            cases.append((self.base.tails_anywhere(self.lower)[0], sp.Eq(t, self.lower)))
        if self._binds(self.upper, inner.upper):
            cases.append((self.base.strict_tails(self.upper)[1], sp.Eq(t, self.upper)))
        return sp.Piecewise(*cases, (elsewhere, True))

    def density(self, y: sp.Expr) -> sp.Expr:
        return self._atoms(y, self.base.density(y))

    def atom(self, t: sp.Expr) -> sp.Expr:
        return fn.where(self.support.contains(t), self._atoms(t, self.base.atom(t)), 0)

    def tails(self, t: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        return self.base.tails(t)


@dataclass(frozen=True)
class Truncated(_Limited):
    """The base distribution, renormalised between the limits, which are included."""

    @property
    def _ends(self) -> tuple[tuple[sp.Expr, sp.Expr], tuple[sp.Expr, sp.Expr]]:
        before = (sp.S.Zero, sp.S.One) if self.lower == -sp.oo else self.base.strict_tails(self.lower)
        return before, (sp.S.One, sp.S.Zero) if self.upper == sp.oo else self.base.tails_anywhere(self.upper)

    def density(self, y: sp.Expr) -> sp.Expr:
        return self.base.density(y) / _between(*self._ends)

    def atom(self, t: sp.Expr) -> sp.Expr:
        return fn.where(self.support.contains(t), self.base.atom(t) / _between(*self._ends), 0)

    def tails(self, t: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        (first, last), here = self._ends, self.base.tails(t)
        return _between(first, here) / _between(first, last), _between(here, last) / _between(first, last)


@dataclass(frozen=True)
class RightCensored(Law):
    """The density where the event was seen, and the survival function where it was not."""

    base: Law
    event: sp.Expr

    def __post_init__(self) -> None:
        if self.base.support.discrete:
            raise WhylossError(
                f"RightCensored takes a continuous distribution: for {self.base.name}, > and ≥ differ. "
                f"Use Censored({self.base.name}(...), upper=limit), with a limit for each row."
            )

    @property
    def support(self) -> Domain:
        return self.base.support

    @property
    def unlimited_support(self) -> Domain:
        return self.base.unlimited_support

    def density(self, y: sp.Expr) -> sp.Expr:
        return fn.where(sp.Eq(self.event, 1), self.base.density(y), self.base.tails(y)[1])

    def atom(self, t: sp.Expr) -> sp.Expr:
        return self.base.atom(t)

    def tails(self, t: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        return self.base.tails(t)

    def own_requirements(self, y: sp.Expr) -> tuple[Requirement, ...]:
        return (Requirement(self.event, Domain.of(0, 1), "event of RightCensored"),)

    @property
    def own_per_row(self) -> frozenset[sp.Symbol]:
        return frozenset(self.event.free_symbols)


@dataclass(frozen=True)
class ZeroInflated(Law):
    """An extra zero with probability q, otherwise the base distribution."""

    base: Law
    q: sp.Expr

    @property
    def _own_zero(self) -> sp.Expr:
        """The mass at zero that is kept from the base distribution."""
        return self.base.atom(sp.S.Zero)

    @property
    def _kept(self) -> sp.Expr:
        """The share of the base distribution that is kept."""
        return sp.S.One

    @property
    def support(self) -> Domain:
        inner = self.base.support
        if inner.values:
            return Domain.of(0, *inner.values)
        if inner.contains(sp.S.Zero) is sp.true:
            return inner
        if inner.lower == int(inner.integer):
            return replace(inner, lower=sp.S.Zero, lower_closed=True)
        return replace(inner, also=(sp.S.Zero,))

    def _with_zero(self, y: sp.Expr, elsewhere: sp.Expr) -> sp.Expr:
        return fn.where(sp.Eq(y, 0), self.q + (1 - self.q) * self._own_zero, (1 - self.q) * elsewhere / self._kept)

    def density(self, y: sp.Expr) -> sp.Expr:
        return self._with_zero(y, sp.S.Zero if y == 0 else self.base.density(y))

    def atom(self, t: sp.Expr) -> sp.Expr:
        return self._with_zero(t, self.base.atom(t))

    def tails(self, t: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        at_most, above = self.base.tails_anywhere(t)
        share, removed = (1 - self.q) / self._kept, 1 - self._kept
        return (
            fn.where(t >= 0, self.q + share * (at_most - removed), share * at_most),
            fn.where(t >= 0, share * above, self.q + share * (above - removed)),
        )

    @property
    def mean(self) -> sp.Expr | None:
        return None if self.base.mean is None else (1 - self.q) * self.base.mean / self._kept

    def own_requirements(self, y: sp.Expr) -> tuple[Requirement, ...]:
        return (Requirement(self.q, PROBABILITY, f"q of {self.name}"),)


@dataclass(frozen=True)
class Hurdle(ZeroInflated):
    """Zero with probability q, otherwise the base distribution without its zero."""

    @property
    def _own_zero(self) -> sp.Expr:
        return sp.S.Zero

    @property
    def _kept(self) -> sp.Expr:
        return 1 - self.base.atom(sp.S.Zero)


@dataclass(frozen=True)
class Mixture(Law):
    """The first distribution with probability q, otherwise the second. For more, give a share for all but the last."""

    shares: tuple[sp.Expr, ...]  # they sum to 1
    parts: tuple[Law, ...]

    def __post_init__(self) -> None:
        for first, second in pairwise(self.parts):
            if first.support.discrete != second.support.discrete:
                raise WhylossError(
                    f"Mixture cannot add a probability to a density ({first.name} and {second.name}). "
                    "Mix only discrete or only continuous distributions, or use Hurdle for a mass at zero."
                )

    def _mixed(self, values: Iterable[sp.Expr]) -> sp.Expr:
        return sp.Add(*(share * value for share, value in zip(self.shares, values, strict=True)))

    @property
    def support(self) -> Domain:
        return reduce(_union, (part.support for part in self.parts))

    def density(self, y: sp.Expr) -> sp.Expr:
        support = self.support
        mixed = self._mixed(law.density(y) if law.support == support else law.density_anywhere(y) for law in self.parts)
        # Where one part has an atom, the others' densities count for nothing.
        atoms = dict.fromkeys(at for law in self.parts for at in law.atoms if not law.support.discrete)
        return sp.Piecewise(*((self.atom(at), sp.Eq(y, at)) for at in atoms), (mixed, True))

    def atom(self, t: sp.Expr) -> sp.Expr:
        return self._mixed(part.atom(t) for part in self.parts)

    def tails(self, t: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        at_most, above = zip(*(part.tails_anywhere(t) for part in self.parts), strict=True)
        return self._mixed(at_most), self._mixed(above)

    @property
    def mean(self) -> sp.Expr | None:
        means = [part.mean for part in self.parts]
        return None if None in means else self._mixed(means)

    def own_requirements(self, y: sp.Expr) -> tuple[Requirement, ...]:
        needs = [Requirement(share, PROBABILITY, "q of Mixture") for share in self.shares[:-1]]
        return (
            (*needs, Requirement(self.shares[-1], PROBABILITY, "the last share of Mixture")) if needs[1:] else (*needs,)
        )


def _union(a: Domain, b: Domain) -> Domain:
    if a == b:
        return a
    if a.values and b.values:
        return Domain.of(*a.values, *b.values)
    lower, upper = sp.Min(a.lower, b.lower), sp.Max(a.upper, b.upper)
    return Domain(
        lower,
        upper,
        any(side.lower_closed and lower.has(side.lower) for side in (a, b)),
        any(side.upper_closed and upper.has(side.upper) for side in (a, b)),
        a.integer and b.integer,
        also=tuple(dict.fromkeys(a.also + b.also)),
    )


# name: (class, its arguments in call order, how many are required, description). D, D1 and D2 are distributions.
COMBINATORS: dict[str, tuple[type[Law], tuple[str, ...], int, str]] = {
    law.__name__: (law, arguments, required, str(law.__doc__).splitlines()[0])
    for law, arguments, required in (
        (Censored, ("D", "lower", "upper"), 1),
        (RightCensored, ("D", "event"), 2),
        (IntervalCensored, ("D", "lower", "upper"), 3),
        (Truncated, ("D", "lower", "upper"), 1),
        (ZeroInflated, ("D", "q"), 2),
        (Hurdle, ("D", "q"), 2),
        (Mixture, ("q", "D1", "D2"), 3),
    )
}
