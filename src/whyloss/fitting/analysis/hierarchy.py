"""Priors whose own spread is unknown. The joint mode is no estimate of such a spread, so a fit integrates them out.

Narrowing a prior raises its density at all the values that it covers, and they follow it to its centre. The mode
therefore lies at or near a spread of 0, whatever the data says.
"""

from __future__ import annotations

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.model.assumptions import Assumptions, Factor
from whyloss.derive.symbolic.calculus import derivative, switches
from whyloss.derive.symbolic.precise import Point

_DRAWS = 4


def to_integrate(assumptions: Assumptions) -> list[str]:
    """The weights whose prior has an unknown spread, and which the model does not yet list as latent.

    An unknown that the likelihood has too, as in w ~ Normal(0, sigma/2), is held in place by the data.
    """
    observed = {unknown for operand in assumptions.operands for unknown in operand.unknowns}
    scalars, found = {unknown.symbol for unknown in assumptions.unknowns if unknown.is_scalar}, []
    for prior in (prior for prior in assumptions.priors if prior.variable not in assumptions.latent):
        for name in (unknown for slot in prior.slots for unknown in slot.map.unknowns):
            if name == prior.variable or name in observed or _only_shifts(assumptions, prior, name):
                continue
            is_smooth = not (prior.law.support.free_symbols or switches(prior.density, prior.variables))
            if prior.variable in scalars or prior.variable not in observed or not is_smooth:
                raise WhylossError(
                    f"{name} sets the spread of the prior on {prior.variable}, and cannot be estimated along with it: "
                    f"their joint mode shrinks that spread towards 0, whatever the data says. Make {name} a constant, "
                    'with no prior. Then bind it to a number, or choose the penalty weight with lam="cv" (--lam cv).'
                )
            found.append(prior.variable.name)
    return list(dict.fromkeys(found))


def _only_shifts(assumptions: Assumptions, prior: Factor, unknown: sp.Symbol) -> bool:
    """A location moves all of a density at one rate, so its slope is one multiple of the variable's everywhere."""
    by_unknown, by_variable = (derivative(prior.density, symbol) for symbol in (unknown, prior.variable))
    sampler = assumptions.sampler()
    for _ in range(_DRAWS):
        values = sampler.draw()
        others = {symbol: value for symbol, value in values.items() if symbol != prior.variable}
        here, there = Point(values), Point(sampler.draw(others))
        left, right = here(by_unknown) * there(by_variable), there(by_unknown) * here(by_variable)
        if abs(left - right) > 1e-9 * abs(left) or (here(by_unknown) and not here(by_variable)):
            return False
    return True
