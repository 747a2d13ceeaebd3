"""Name the distribution that a kernel belongs to, and so integrate the kernel.

The logarithms of the kernel and of a candidate density are split into terms. Pairing terms of the same shape gives
equations for the candidate's parameters. A solution counts only once it has been checked at 50 digits.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, permutations, product

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.distributions.distribution import Distribution
from whyloss.derive.distributions.laws import Applied
from whyloss.derive.expectations.families import Family, applied, candidates, family_of
from whyloss.derive.expectations.parameters import plainest, solutions
from whyloss.derive.expectations.splitting import CONSTANT, Splitter, Terms, exponentiated, joined
from whyloss.derive.integrals.standard_integrals import NoClosedForm
from whyloss.derive.steps.step_checks import DIGITS
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.domains import Domain, Requirement
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Sampler, Values, holds
from whyloss.derive.symbolic.tidying import factored

WORKING_DIGITS = DIGITS + 40
_MOST_PAIRINGS, _SETTINGS, _PLACES = 200, 3, 3
Equations = list[sp.Expr]  # each is to be 0


@dataclass(frozen=True)
class Match:
    """kernel(x) = exp(log_total)·law.density(x), so `log_total` is the logarithm of the kernel's integral or sum."""

    law: Applied
    log_total: sp.Expr

    def log_total_at(self, values: Sequence[sp.Expr]) -> sp.Expr:
        """`log_total`, with other formulas or names standing for the law's parameters."""
        return self.log_total + _log_constant(self.law) - _log_constant(applied(self.law.distribution, values))


def agrees(found: mp.mpf, exact: mp.mpf) -> bool:
    """Whether two numbers are equal to the digits at which every step is checked."""
    return bool(abs(found - exact) <= (1 + abs(exact)) * mp.mpf(10) ** -DIGITS)


def _log_constant(law: Applied) -> sp.Expr:
    family = family_of(law.distribution)
    bindings = dict(zip(family.parameters, map(fn.held, law.values), strict=True))
    return family.log_terms.get(CONSTANT, sp.S.Zero).xreplace(bindings)


class Matcher:
    """`own` are the user's distributions. `settings` are values of a kernel's other symbols at which to check it.

    Without settings, they are drawn from the domains in `knowledge`.
    """

    def __init__(self, knowledge: Knowledge, own: Iterable[Distribution] = (), settings: Sequence[Values] = ()) -> None:
        self.knowledge, self.own, self._given = knowledge, tuple(own), settings

    @cached_property
    def settings(self) -> Sequence[Values]:
        sampler = Sampler(self.knowledge.domains, self.knowledge.requirements, seed=6)
        return self._given or [sampler.draw() for _ in range(_SETTINGS)]

    def __call__(
        self, log_kernel: sp.Expr, x: sp.Symbol, support: Domain, first: Iterable[Distribution] = ()
    ) -> Match | None:
        """The distribution of x on `support` with a density proportional to exp(log_kernel). `first` are preferred."""
        return self.among(candidates(support, first, self.own), log_kernel, x, support)

    def among(
        self, entries: Iterable[Distribution], log_kernel: sp.Expr, x: sp.Symbol, support: Domain
    ) -> Match | None:
        """The first of these distributions that fits."""
        inside = support if support.discrete else replace(support, lower_closed=False, upper_closed=False)
        splitter = Splitter([x], self.knowledge.given(Requirement(x, inside, "")))
        try:
            terms = splitter.terms(log_kernel)
        except NoClosedForm:
            return None
        for entry in entries:
            # A faulty entry of the user's is reported when a model uses it.
            with suppress(NoClosedForm, WhylossError):
                for match in self._proposals(family_of(entry), terms, splitter, support):
                    if self._holds(match, log_kernel, x, inside):
                        return match
        return None

    def _proposals(self, family: Family, terms: Terms, splitter: Splitter, support: Domain) -> Iterator[Match]:
        (x,) = splitter.variables
        pairing = _Pairing(family, splitter)
        ends = [(family.support.lower, support.lower), (family.support.upper, support.upper)]
        same_ends = [own - end for own, end in ends if own != end]
        if support.values:
            # On a few points, functions of many shapes agree. So compare the odds of each against the first.
            start, *others = (joined(terms).xreplace({x: value}) for value in support.values)
            least, *masses = (family.density.xreplace({family.variable: value}) for value in support.values)
            odds = (plainest(exponentiated(other - start), self.knowledge) for other in others)
            systems = iter([[mass / least - ratio for mass, ratio in zip(masses, odds, strict=True)]])
        else:
            systems = pairing.of_sums(_varying(family.log_terms), _varying(terms))
        for equations in islice(systems, _MOST_PAIRINGS):
            for found in solutions([*same_ends, *equations], family.parameters, self.knowledge):
                law = applied(family.distribution, (found[parameter] for parameter in family.parameters))
                if support.values:
                    yield Match(law, start - sp.log(law.density(support.values[0])))
                else:
                    yield Match(law, terms.get(CONSTANT, sp.S.Zero) - _log_constant(law))

    def _holds(self, match: Match, log_kernel: sp.Expr, x: sp.Symbol, support: Domain) -> bool:
        sampler, law = Sampler({x: support}, seed=7), match.law
        with mp.workdps(WORKING_DIGITS), suppress(Undefined):
            for setting, _ in product(self.settings, range(_PLACES)):
                point = Point(sampler.draw({symbol: value for symbol, value in setting.items() if symbol != x}))
                if not all(holds(need, point) for need in law.requirements(x)):
                    return False
                if not agrees(mp.log(point(law.density(x))) + point(match.log_total), point(log_kernel)):
                    return False
            return True
        return False


def _varying(terms: Terms) -> Terms:
    return {function: coefficient for function, coefficient in terms.items() if function != CONSTANT}


class _Pairing:
    """The ways in which a family's formula can equal a kernel's, each as equations in the family's parameters."""

    def __init__(self, family: Family, splitter: Splitter) -> None:
        self.family, self.splitter = family, splitter

    def _possible(self, equations: Iterable[sp.Expr]) -> Iterator[Equations]:
        """The equations that are left to solve; nothing if one of them is false whatever the parameters."""
        left = []
        for equation in equations:
            if symbols_of(equation) & self.family.parameters.keys():
                left.append(equation)
            elif equation != 0 and factored(fn.released(equation)) != 0:
                return
        yield left

    def of_sums(self, ours: Terms, theirs: Terms) -> Iterator[Equations]:
        """Each of the family's terms joins one of the kernel's, or else vanishes."""
        choices = [
            [*((target, needs) for target in theirs for needs in self._of_functions(function, target)), (None, [])]
            for function in ours
        ]
        reachable = {target for options in choices for target, _ in options}
        if any(factored(coefficient) != 0 for target, coefficient in theirs.items() if target not in reachable):
            return
        for chosen in islice(product(*choices), _MOST_PAIRINGS):
            gaps = {target: -coefficient for target, coefficient in theirs.items()}
            vanishing = []
            for coefficient, (target, _) in zip(ours.values(), chosen, strict=True):
                if target is None:
                    vanishing.append(coefficient)
                else:
                    gaps[target] += coefficient
            yield from self._possible(chain(*(needs for _, needs in chosen), gaps.values(), vanishing))

    def _of_functions(self, ours: sp.Expr, theirs: sp.Expr) -> Iterator[Equations]:
        if CONSTANT in (ours, theirs):
            yield from self._possible([sp.S(int(ours != theirs))])
        elif ours.as_base_exp()[0] == self.family.variable and theirs.as_base_exp()[0] in self.splitter.variables:
            yield from self._of_arguments([ours.as_base_exp()[1]], [theirs.as_base_exp()[1]])
        elif ours.func is not theirs.func or len(ours.args) != len(theirs.args) or isinstance(ours, sp.Piecewise):
            return
        elif ours.is_Mul:
            for order in permutations(theirs.args):
                yield from self._of_arguments(ours.args, order)
        else:
            yield from self._of_arguments(ours.args, theirs.args)

    def _of_arguments(self, ours: Sequence[sp.Expr], theirs: Sequence[sp.Expr]) -> Iterator[Equations]:
        pairs = zip(map(self.family.splitter.terms, ours), map(self.splitter.terms, theirs), strict=True)
        for systems in product(*(list(self.of_sums(*pair)) for pair in pairs)):
            yield list(chain(*systems))
