"""Integrate unknowns out of a density, one at a time, and so find the distribution of a new response."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import permutations

import sympy as sp

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.distributions.distribution import Distribution
from whyloss.derive.distributions.laws import Applied, Law
from whyloss.derive.expectations.matching import WORKING_DIGITS, Match, Matcher, agrees
from whyloss.derive.expectations.parameters import plainest
from whyloss.derive.expectations.splitting import exponentiated
from whyloss.derive.model.assumptions import Factor
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.domains import Domain
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.tidying import reading_cost
from whyloss.derive.theory.exponential_family import censoring_flags

_LONGEST_DENSITY = 110


@dataclass(frozen=True)
class Predictive:
    """The distribution of the response of a new row, whose own constants stand as they do in the likelihood."""

    density: sp.Expr
    law: Applied | None  # None where it has no name
    given: dict[sp.Symbol, Applied]  # each variable's distribution once that response is seen


def families_in(law: Law) -> list[Distribution]:
    return [part.distribution for part in law.family() if isinstance(part, Applied)]


def integrated(
    log_kernel: sp.Expr,
    supports: Mapping[sp.Symbol, Domain],
    preferred: Mapping[sp.Symbol, Sequence[Distribution]],
    matcher: Matcher,
) -> dict[sp.Symbol, Match] | None:
    """Each variable's distribution given those after it. The last match's total is the integral over all of them."""
    for order in permutations(supports):
        found, rest = {}, log_kernel
        for at, x in enumerate(order):
            tied = any(x in supports[later].free_symbols for later in order[at + 1 :])
            if tied or (match := matcher(rest, x, supports[x], preferred[x])) is None:
                break
            found[x], rest = match, match.log_total
        else:
            return found
    return None


def new_density(factor: Factor) -> sp.Expr | None:
    """The density of a new response, which is not censored; None if it has cases that no one family could follow."""
    density = factor.density.xreplace(dict.fromkeys(censoring_flags(factor), sp.S.One))
    tests = density.atoms(sp.Rel)
    on_listed_values = factor.law.support.values and all(symbols_of(test) == {factor.variable} for test in tests)
    return density if factor.law.normalized and (on_listed_values or not tests) else None


def predictive(
    factor: Factor,
    density: sp.Expr,
    laws: Mapping[sp.Symbol, Law],
    supports: Mapping[sp.Symbol, Domain],
    matcher: Matcher,
) -> Predictive | None:
    """∫ density·Π laws over `supports`, named by the matcher where it has a name."""
    log_joint = sp.Add(sp.log(density), *(sp.log(law.density(x)) for x, law in laws.items()))
    matches = integrated(log_joint, supports, {x: families_in(law) for x, law in laws.items()}, matcher)
    if matches is None:
        return None
    log_density, support = [*matches.values()][-1].log_total, factor.law.support
    if support.free_symbols & laws.keys() or support.free_symbols & factor.variables:
        support = support.numeric_part()
    named = matcher(log_density, factor.variable, replace(support, also=()), families_in(factor.law))
    with mp.workdps(WORKING_DIGITS), suppress(Undefined):
        points = [Point(setting) for setting in matcher.settings]
        shown = plainest(exponentiated(sp.expand_mul(log_density, deep=False)), matcher.knowledge)
        readable = reading_cost(shown) <= _LONGEST_DENSITY
        if named and all(agrees(point(named.log_total), 0) for point in points):
            stated = named.law.density(factor.variable)
            shown = min(shown, stated, key=reading_cost) if readable else stated
        elif readable:
            named = None
        else:
            return None
        if all(agrees(mp.log(point(shown)), point(log_density)) for point in points):
            return Predictive(shown, named.law if named else None, {x: match.law for x, match in matches.items()})
    return None
