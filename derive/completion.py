"""The formulas that a definition leaves out, found from those that it gives."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import sympy as sp

from whyloss.derive import functions as fn
from whyloss.derive.calculus import derivative
from whyloss.derive.deadline import attempt
from whyloss.derive.definition_checks import check_tail
from whyloss.derive.errors import WhylossError
from whyloss.derive.precise import SUPPORTED

if TYPE_CHECKING:
    from whyloss.derive.distribution import Definition

SEARCH_SECONDS, _TIDY_SECONDS = 8.0, 2.5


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
    total = _accumulate(definition, definition.formulas["hazard"], lambda found: ("survival", sp.exp(-found)))
    if total is None:
        raise WhylossError('SymPy found no closed form for the integral of the hazard. Add survival = "...".')
    return sp.exp(-total)


def search_cdf(definition: Definition, density: sp.Expr) -> sp.Expr | None:
    """The CDF, if SymPy finds one in time and it agrees with the density."""
    y, support = definition.variable, definition.support
    if support.values:
        return sp.Add(*(fn.where(y >= value, density.subs(y, value), 0) for value in support.values))
    return _accumulate(definition, density, lambda found: ("cdf", found), density)


def _accumulate(
    definition: Definition,
    integrand: sp.Expr,
    meaning: Callable[[sp.Expr], tuple[str, sp.Expr]],
    density: sp.Expr | None = None,
) -> sp.Expr | None:
    """The integral or sum of `integrand` up to the variable, confirmed numerically."""
    y, support = definition.variable, definition.support
    t = sp.Dummy("t", **y.assumptions0)
    body = integrand.xreplace({y: t}).replace(lambda e: isinstance(e, fn.RealFunction), lambda e: e.rewrite(sp.exp))

    def by_antiderivative(**method: bool) -> sp.Expr:
        primitive = sp.integrate(body, t, conds="none", **method)
        if primitive.has(sp.Integral):
            return primitive
        return primitive.xreplace({t: y}) - sp.limit(primitive, t, support.lower, "+")

    integrals: list[Callable[[], sp.Expr]] = [
        lambda: by_antiderivative(manual=True),
        lambda: sp.integrate(body, (t, support.lower, y), conds="none"),
        by_antiderivative,
    ]
    methods = [lambda: sp.summation(body, (t, support.lower, y))] if support.integer else integrals
    end = time.monotonic() + SEARCH_SECONDS
    for method in methods:
        # Each leaves some time for the rest. The first is the likeliest, and often needs over two seconds.
        if (raw := attempt((end - time.monotonic()) * (1 if method is methods[-1] else 0.6), method)) is None:
            continue
        for found in map(_in_our_functions, _generic_branches(raw)):
            unsupported = {call.func for call in found.atoms(sp.Function)} - SUPPORTED
            if unsupported or found.has(sp.Integral, sp.Sum, sp.Limit, sp.I, sp.oo, sp.nan, sp.zoo):
                continue
            key, formula = meaning(found)
            try:
                check_tail(definition, integrand * formula if density is None else density, key, formula)
            except WhylossError:
                continue
            return found
    return None


def _generic_branches(expr: sp.Expr) -> list[sp.Expr]:
    """`expr` without SymPy's special cases for single parameter values, then as it is."""
    generic = expr.replace(lambda e: isinstance(e, (sp.Eq, sp.Ne)), lambda e: sp.S(isinstance(e, sp.Ne)))
    return list(dict.fromkeys([generic, expr]))


def _in_our_functions(expr: sp.Expr) -> sp.Expr:
    expr = expr.replace(sp.lowergamma, lambda a, x: sp.gamma(a) * fn.gammainc(a, x))
    expr = expr.replace(sp.uppergamma, lambda a, x: sp.gamma(a) * (1 - fn.gammainc(a, x)))
    tidy = attempt(_TIDY_SECONDS, lambda: sp.powsimp(sp.expand_mul(sp.expand_func(expr))))
    return expr if tidy is None else tidy
