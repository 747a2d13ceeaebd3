"""The formulas that a definition leaves out, found from those that it gives."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.definition_checks import check_tail
from whyloss.derive.integrals.standard_integrals import NoClosedForm
from whyloss.derive.symbolic import accumulated as totals
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import derivative
from whyloss.derive.symbolic.expressions import tree_size

if TYPE_CHECKING:
    from whyloss.derive.distributions.definition import Definition
    from whyloss.derive.integrals.accumulation import Accumulated


def density_from(definition: Definition, cdf: sp.Expr, survival: sp.Expr) -> sp.Expr:
    y, support = definition.variable, definition.support
    if support.values:
        masses = [cdf.subs(y, value) for value in support.values]
        steps = zip(support.values, masses, [0, *masses], strict=False)
        return sp.Piecewise(*((up_to - before, sp.Eq(y, value)) for value, up_to, before in steps), (0, True))
    if support.integer:
        step = survival.subs(y, y - 1) - survival
        starts_at_zero = support.lower == -sp.oo or cdf.subs(y, support.lower - 1) == 0
        return step if starts_at_zero else fn.where(sp.Eq(y, support.lower), cdf.subs(y, support.lower), step)
    if "hazard" in definition.formulas:
        return definition.formulas["hazard"] * survival
    return sp.factor_terms(derivative(cdf, y))


def survival_from_hazard(definition: Definition) -> sp.Expr:
    """S = exp(-∫h)."""
    if definition.support.discrete:
        raise WhylossError("a hazard alone cannot define a discrete distribution. Give its density or survival.")
    hazard = definition.formulas["hazard"]
    with suppress(NoClosedForm):
        survival = sp.exp(-_accumulated(definition, hazard).below)
        if _agrees(definition, hazard * survival, "survival", survival):
            return survival
    raise WhylossError('no closed form was found for the integral of the hazard. Add survival = "...".')


def search_tails(definition: Definition, density: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """P(Y ≤ y) and P(Y > y), if they are found and agree with the density."""
    y, support = definition.variable, definition.support
    if support.values:
        cdf = sp.Add(*(fn.where(y >= value, density.subs(y, value), 0) for value in support.values))
        return cdf, fn.complement(cdf)
    with suppress(NoClosedForm):
        cdf, survival, total = _accumulated(definition, density)
        if definition.atoms:
            continuous = 1 - sum(definition.atoms.values())
            cdf, survival = _with_atoms(definition, cdf, continuous - cdf if survival is None else survival)
        elif survival is None or total is None:
            survival = fn.complement(cdf)
        elif tree_size(cdf / total) < tree_size(cdf):  # the total is 1, though its formula may not show it
            cdf, survival = cdf / total, survival / total
        if support.integer and support.upper != sp.oo:  # the formulas need not reach the last value
            cdf, survival = fn.where(y < support.upper, cdf, 1), fn.where(y < support.upper, survival, 0)
        if _agrees(definition, density, "cdf", cdf) and _agrees(definition, density, "survival", survival):
            return cdf, survival
    return None


def accumulated_tails(definition: Definition, density: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """P(Y ≤ y) and P(Y > y) as sums or integrals of the density, for where no closed form is found."""
    y, support = definition.variable, definition.support
    if any(total.has(y) for total in density.atoms(totals.Accumulated)):
        raise WhylossError(
            "censoring and truncating need a CDF, and its density is itself a sum. "
            'Define the distribution with cdf = "..." or survival = "..." beside its density.'
        )
    index, first_above = sp.Dummy(**y.assumptions0), y + 1 if support.discrete else y
    term = density.xreplace({y: index})
    cdf = totals.accumulated(term, index, support.lower, y, support.discrete)
    survival = totals.accumulated(term, index, first_above, support.upper, support.discrete)
    if support.discrete and support.upper != sp.oo:
        survival = fn.where(y < support.upper, survival, 0)
    return _with_atoms(definition, cdf, survival)


def _with_atoms(definition: Definition, cdf: sp.Expr, survival: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    y = definition.variable
    for place, mass in definition.atoms.items():
        cdf, survival = cdf + fn.where(y >= place, mass, 0), survival + fn.where(y < place, mass, 0)
    return cdf, survival


def _accumulated(definition: Definition, formula: sp.Expr) -> Accumulated:
    from whyloss.derive.integrals.accumulation import accumulate  # few models need it, so start-up does not wait for it

    return accumulate(formula, definition.variable, definition.support, definition.parameters)


def _agrees(definition: Definition, density: sp.Expr, key: str, formula: sp.Expr) -> bool:
    try:
        check_tail(definition, density, key, formula)
    except WhylossError:
        return False
    return True
