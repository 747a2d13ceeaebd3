"""The parts of the evidence lower bound: the KL divergence of q from the prior, and q as a function of fixed noise."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import sympy as sp

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.distributions.laws import Applied, Law
from whyloss.derive.expectations.expectation import Expectation
from whyloss.derive.expectations.families import applied
from whyloss.derive.expectations.matching import WORKING_DIGITS, agrees
from whyloss.derive.expectations.parameters import plainest
from whyloss.derive.expectations.quadrature import Quadrature, confirms
from whyloss.derive.integrals.standard_integrals import NoClosedForm
from whyloss.derive.model.assumptions import Assumptions, Factor, Variable
from whyloss.derive.steps.algebra import Algebra
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Sampler, Values

_DRAWS = 3


@dataclass(frozen=True)
class Reparameterisation:
    """z = location + scale·ε, where the distribution of ε has none of q's parameters."""

    location: sp.Expr
    scale: sp.Expr
    noise: Applied


@dataclass(frozen=True)
class Halves:
    entropy: sp.Expr  # -E log q
    cross_entropy: sp.Expr  # -E log p


@dataclass(frozen=True)
class Bound:
    """For a vector of independent elements, each formula is that of one element."""

    assumptions: Assumptions
    prior: Factor
    q: Law
    parameters: tuple[Variable, ...]

    @property
    def variable(self) -> sp.Symbol:
        return self.prior.variable

    @cached_property
    def knowledge(self) -> Knowledge:
        """What holds of q's parameters, of the prior's, and of a draw from q."""
        z, known = self.variable, self.assumptions.domains
        domains = {symbol: known[symbol] for symbol in sorted(symbols_of(self.prior.density) - {z}, key=str)}
        domains |= {one.symbol: one.domain for one in self.parameters} | {z: self.q.support}
        needs = [need for need in self.prior.requirements if z not in need.free_symbols]
        return Knowledge(domains, [*needs, *self.q.requirements(z)])

    def _settings(self) -> Iterator[Values]:
        sampler = Sampler(self.knowledge.domains, self.knowledge.requirements, seed=8)
        return (sampler.draw() for _ in range(_DRAWS))

    @property
    def is_covered(self) -> bool:
        """Whether the prior is positive wherever q is. If it is not, the divergence is infinite."""
        inner, outer = self.q.support, self.prior.law.support
        gaps = [(inner.lower, outer.lower, 1), (inner.upper, outer.upper, -1)]
        return not outer.discrete and all(
            end.is_infinite or (not own.is_infinite and self.knowledge.nonnegative(inwards * (own - end)))
            for own, end, inwards in gaps
        )

    @cached_property
    def halves(self) -> Halves | None:
        """The two expectations under q whose difference is the divergence."""
        if not self.is_covered:
            return None
        z, expectation = self.variable, Expectation(self.q, self.variable, self.knowledge)
        algebra = Algebra(self.knowledge, frozenset({z}), frozenset())

        def averaged(density: sp.Expr) -> sp.Expr:
            terms = (term.as_independent(z, as_Add=False) for term in sp.Add.make_args(algebra.negative_log(density)))
            return sp.Add(*(sp.expand_mul(c * self._mean(part, expectation), deep=False) for c, part in terms))

        with suppress(NoClosedForm):
            return Halves(averaged(self.q.density(z)), averaged(self.prior.density))
        return None

    def _mean(self, quantity: sp.Expr, expectation: Expectation) -> sp.Expr:
        """E(z - a)² is kept as (E z - a)² + Var z, which loses no digits where the two centres are close."""
        z, (base, power) = self.variable, quantity.as_base_exp()
        if power == 2 and z not in symbols_of(derivative(base, z)):
            variance = plainest(expectation((z - expectation(z)) ** 2), self.knowledge)
            return base.xreplace({z: expectation(z)}) ** 2 + derivative(base, z) ** 2 * variance
        return plainest(expectation(quantity), self.knowledge)

    @cached_property
    def kl(self) -> sp.Expr | None:
        """KL(q ‖ p) = E_q[log q - log p], confirmed by quadrature. None where no closed form is found."""
        if self.halves is None:
            return None
        z, kl = self.variable, self.halves.cross_entropy - self.halves.entropy
        ratio = sp.log(self.q.density(z)) - sp.log(self.prior.density)
        for values in self._settings():
            with suppress(Undefined):
                rule = Quadrature(self.q, z, values, cuts=switches(self.prior.density, frozenset({z})))
                if confirms(rule(ratio), Point(values)(kl), rule(abs(ratio))):
                    return kl
        return None

    @cached_property
    def reparameterisation(self) -> Reparameterisation | None:
        """None unless q is a location-scale family, or a scale family, in its own parameters."""
        if not isinstance(self.q, Applied):
            return None
        values, own = self.q.values, {one.symbol for one in self.parameters}
        moving = [at for at, value in enumerate(values) if symbols_of(value) & own]
        for order in permutations(moving) if 0 < len(moving) <= 2 else ():
            *shifts, stretch = order
            standard = [sp.S.One if at == stretch else sp.S.Zero if at in shifts else x for at, x in enumerate(values)]
            location = sp.Add(*(values[at] for at in shifts))
            for scale in (values[stretch], 1 / values[stretch]):
                found = Reparameterisation(location, scale, applied(self.q.distribution, standard))
                if self._has_same_density(found):
                    return found
        return None

    def _has_same_density(self, found: Reparameterisation) -> bool:
        z = self.variable
        changed = found.noise.density((z - found.location) / found.scale) / found.scale
        with mp.workdps(WORKING_DIGITS), suppress(Undefined):
            points = [Point(values) for values in self._settings()]
            return all(agrees(point(sp.log(changed)), point(sp.log(self.q.density(z)))) for point in points)
        return False


def bounds_of(derivation: Derivation) -> list[Bound]:
    """One for each statement q(z) ~ ..."""
    assumptions = derivation.assumptions
    priors = {factor.variable: factor for factor in assumptions.factors}
    return [Bound(assumptions, priors[one.variable], one.law, one.parameters) for one in assumptions.variational]


def bound_of(derivation: Derivation) -> Bound:
    """That of the first variational statement."""
    return bounds_of(derivation)[0]
