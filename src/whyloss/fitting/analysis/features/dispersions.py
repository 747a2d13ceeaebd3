"""Dispersions: scalars, such as Normal's sigma, that multiply the rest of the data term, so cannot move its minimum."""

from __future__ import annotations

import sympy as sp

from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.calculus import derivative, symbols_of
from whyloss.derive.symbolic.domains import POSITIVE


def _terms(expr: sp.Expr, symbol: sp.Symbol) -> list[sp.Expr]:
    """The terms of a sum, with each product opened at its one bracket that holds `symbol`."""
    found = []
    for term in sp.Add.make_args(expr):
        inner = [part for part in sp.Mul.make_args(term) if part.is_Add and symbol in symbols_of(part)]
        if term.is_Mul and len(inner) == 1:
            found += [term / inner[0] * part for part in _terms(inner[0], symbol)]
        else:
            found.append(term)
    return found


def _split(derivation: Derivation, scalar: sp.Symbol, moving: frozenset[sp.Symbol]) -> tuple[sp.Expr, sp.Expr] | None:
    """(multiple, own) with body = multiple·rest + own, where only `rest` has any of `moving`, and it lacks `scalar`."""
    terms = _terms(derivation.data.body, scalar)
    own = [term for term in terms if not symbols_of(term) & moving]
    joint = sp.factor_terms(sp.Add(*(term for term in terms if term not in own)))
    multiple, rest = joint.as_independent(*moving, *derivation.assumptions.per_row, as_Add=False)
    separates = scalar not in symbols_of(rest) and derivation.assumptions.knowledge.nonzero(multiple)
    return (multiple, sp.Add(*own)) if separates else None


def is_dispersion(derivation: Derivation, scalar: sp.Symbol) -> bool:
    likelihood = derivation.assumptions.likelihood
    others = likelihood.variables - {scalar}
    tied = any(scalar in need.free_symbols and need.free_symbols & others for need in likelihood.constraints)
    return bool(others) and not tied and _split(derivation, scalar, others) is not None


def dispersion_estimate(derivation: Derivation, scalar: sp.Symbol) -> tuple[sp.Symbol, sp.Expr] | None:
    """A symbol for the mean data term at some value of a dispersion, and its optimum in terms of the two."""
    assumptions = derivation.assumptions
    parts = _split(derivation, scalar, assumptions.likelihood.variables - {scalar} | assumptions.per_row)
    # With own = 0 at the held value, 1, the mean keeps all its digits.
    if parts is None or assumptions.domains[scalar] != POSITIVE or parts[1].subs(scalar, 1) != 0:
        return None
    (multiple, own), mean, rest = parts, sp.Dummy("mean loss", positive=True), sp.Dummy("rest", positive=True)
    number, power = sp.numer(sp.together(derivative(multiple * rest + own, scalar))).as_independent(scalar, as_Add=True)
    coefficient, exponent = power.as_coeff_exponent(scalar)
    if coefficient.has(scalar) or exponent == 0 or not assumptions.knowledge.positive(-number / coefficient):
        return None
    return mean, ((-number / coefficient) ** (1 / exponent)).xreplace({rest: (mean - own) / multiple})
