"""One continuous latent number in each row, integrated out by matching its kernel."""

from dataclasses import dataclass, replace
from functools import cached_property

import sympy as sp

from whyloss.derive.distributions.laws import Applied, Unnamed
from whyloss.derive.expectations.matching import Matcher
from whyloss.derive.integrals.standard_integrals import NoClosedForm
from whyloss.derive.maps.plates import OVER_ROWS
from whyloss.derive.model.assumptions import Assumptions, Factor
from whyloss.derive.posteriors.coordinates import narrowed
from whyloss.derive.posteriors.predictive import new_density, predictive
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.steps.rules import derive
from whyloss.derive.symbolic.domains import Requirement
from whyloss.derive.symbolic.knowledge import Knowledge

_SETTINGS = 3


@dataclass(frozen=True)
class Marginal:
    """The distribution of a row's response, with its latent variable integrated out."""

    complete: Derivation
    latent: Factor
    density: sp.Expr
    law: Applied | None  # None where it has no name
    given: Applied  # of the latent variable, given the response

    @cached_property
    def derivation(self) -> Derivation:
        """The same unknowns under the marginal likelihood, as a model with nothing latent."""
        assumptions, z = self.complete.assumptions, self.latent.variable
        response, y = assumptions.likelihood, assumptions.response
        symbols = sorted(self.density.free_symbols - {y}, key=str)
        support = response.law.support
        support = support.numeric_part() if z in support.free_symbols else support
        law = self.law or Unnamed("Marginal", tuple((None, symbol) for symbol in symbols), y, self.density, support)
        needs = [need for factor in assumptions.observed for need in factor.requirements if z not in need.free_symbols]
        needs += [need for need in law.requirements(y) if need.free_symbols]
        factor = replace(
            response,
            law=law,
            density=law.density(y),
            slots=tuple(dict.fromkeys((*response.slots, *self.latent.slots))),
            requirements=tuple(dict.fromkeys([*needs, *_at_a_typical_value(response, self.latent)])),
        )
        seen = tuple(one for one in assumptions.observations if one.symbol != z)
        parts = tuple((name, value) for name, value in assumptions.parts if not value.has(z))
        marginal = replace(assumptions, observed=(factor,), observations=seen, latent=(), parts=parts, noise=None)
        return derive(marginal, self.complete.scale)


def _at_a_typical_value(response: Factor, latent: Factor) -> list[Requirement]:
    """What the response's law asks of the unknowns whatever the latent value is, as μ ≥ 0 is for μ·z."""
    z, found = latent.variable, []
    for need in response.requirements:
        factor, rest = need.expr.as_independent(z, as_Add=False)
        if z in need.expr.free_symbols and factor.free_symbols and rest.is_positive and need.domain.lower == 0:
            found.append(Requirement(factor, replace(need.domain, upper=sp.oo, upper_closed=False), need.label))
    return found


def latent_number(assumptions: Assumptions) -> Factor | None:
    """The factor of the latent variable, if that is one continuous number in each row, on which one number depends."""
    hidden = [factor for factor in assumptions.observed if factor.variable in assumptions.latent]
    if len(assumptions.latent) != 1 or len(hidden) != 1 or len(assumptions.observed) != 2 or assumptions.variational:
        return None
    plain = all(factor.plates == (OVER_ROWS,) and factor.law.of_one_number for factor in assumptions.observed)
    return hidden[0] if plain and not hidden[0].law.support.discrete and not hidden[0].law.atoms else None


def marginal_of(derivation: Derivation) -> Marginal | None:
    """None where there is no such variable, or its integral has no closed form."""
    assumptions = derivation.assumptions
    latent, response = latent_number(assumptions), assumptions.likelihood
    if latent is None or new_density(response) != response.density or not assumptions.specified:
        return None
    z, sampler = latent.variable, assumptions.sampler(seed=6)
    if z in assumptions.rows:
        return None
    before = Knowledge(assumptions.domains, latent.requirements)
    try:
        supports = narrowed({z: latent.law.support}, response.requirements, before, frozenset())
    except NoClosedForm:
        return None
    knowledge = assumptions.knowledge.given(*_at_a_typical_value(response, latent))
    matcher = Matcher(knowledge, assumptions.distributions, [sampler.draw() for _ in range(_SETTINGS)])
    found = predictive(response, response.density, {z: latent.law}, supports, matcher)
    return Marginal(derivation, latent, found.density, found.law, found.given[z]) if found else None
