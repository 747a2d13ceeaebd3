"""The Fisher information of one row, where its expectation has a closed form."""

import math
from contextlib import suppress
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import sympy as sp
from sympy.core.function import ArgumentIndexError

from whyloss.derive.analysis.abbreviations import Abbreviations
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.distributions.laws import Applied
from whyloss.derive.expectations.expectation import Expectation
from whyloss.derive.expectations.quadrature import Quadrature, confirms
from whyloss.derive.integrals.standard_integrals import NoClosedForm
from whyloss.derive.model.assumptions import Factor
from whyloss.derive.steps.algebra import Algebra
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.tidying import for_differentiating, reading_cost

_LONGEST_TIDIED = 120
_MOST_SLOTS, _LARGEST_TERM, _DRAWS = 5, 150, 3
Triangle = dict[tuple[int, int], sp.Expr]  # the upper triangle of a symmetric matrix


class _Inner(NamedTuple):
    """The information in some functions of the slots, from which the chain rule gives it in the slots."""

    arguments: list[sp.Expr]
    entries: Triangle


def has_fixed_support(factor: Factor) -> bool:
    """Whether the support stays put as the unknowns move. The score has mean 0 only if it does."""
    return not factor.law.support.free_symbols & factor.variables


def fisher_information(derivation: Derivation) -> sp.ImmutableMatrix | None:
    """E[∇nll ∇nllᵀ] of one row, in the likelihood's slots; None where no closed form is found.

    It is confirmed by quadrature of that definition. If the density lacks a factor, it rests on the stated mean.
    """
    names = Abbreviations(derivation, ["link"])
    entries = abbreviated_information(derivation, names)
    if entries is None:
        return None
    size = len(derivation.data.factor.slots)
    return sp.ImmutableMatrix(size, size, lambda a, b: names.evaluable(entries[min(a, b), max(a, b)]))


def abbreviated_information(derivation: Derivation, names: Abbreviations, longest: float = math.inf) -> Triangle | None:
    """The upper triangle of the same matrix, in a document's abbreviations; None too if it is longer than `longest`."""
    factor = derivation.data.factor
    law, slots = factor.law, [slot.symbol for slot in factor.slots]
    if factor.has_summaries or not has_fixed_support(factor) or len(slots) > _MOST_SLOTS:
        return None
    try:
        arguments, inner = _in_own_parameters(derivation, law) if isinstance(law, Applied) else _in_slots(derivation)
        shown = [for_differentiating(names.shortened(argument)) for argument in arguments]
        jacobian = [[names.tidied(names.derivative(argument, x)) for x in slots] for argument in shown]
    except (NoClosedForm, ArgumentIndexError):
        return None
    inner = {at: for_differentiating(names.shortened(value)) for at, value in inner.items()}
    entries, places = {}, list(product(range(len(arguments)), repeat=2))
    for a, b in combinations_with_replacement(range(len(slots)), 2):
        entry = sp.Add(*(jacobian[p][a] * inner[min(p, q), max(p, q)] * jacobian[q][b] for p, q in places))
        entries[a, b] = names.tidied(entry) if reading_cost(entry) <= _LONGEST_TIDIED else entry
        if reading_cost(entries[a, b]) > longest or entry.has(sp.Derivative, sp.Subs):
            return None
    exact = {at: names.evaluable(value) for at, value in entries.items()}
    return entries if not law.normalized or _confirmed(derivation, exact) else None


def _in_own_parameters(derivation: Derivation, law: Applied) -> _Inner:
    """In a distribution's own parameters the links play no part, and the expectation is at its simplest."""
    definition, assumptions = law.distribution.definition, derivation.assumptions
    moving = [name for name, value in law.bindings.items() if symbols_of(value) & assumptions.variables]
    plain = (value if value.is_Rational and fn.held(value) == value else name for name, value in law.bindings.items())
    own = Applied(law.name, (), law.distribution, tuple(plain))
    y = definition.variable
    knowledge = Knowledge({**definition.parameters, y: definition.support})
    nll = Algebra(knowledge, frozenset(moving), frozenset({y})).negative_log(own.density(y))

    def bound(expr: sp.Expr) -> sp.Expr:
        return fn.released(expr.xreplace({name: fn.held(value) for name, value in law.bindings.items()}))

    def positive(expr: sp.Expr) -> bool:
        return assumptions.knowledge.positive(bound(expr))

    found = _information(Expectation(own, y, knowledge, positive, thorough=False), nll, moving)
    return _Inner([law.bindings[name] for name in moving], {at: bound(value) for at, value in found.items()})


def _in_slots(derivation: Derivation) -> _Inner:
    factor, knowledge = derivation.data.factor, derivation.assumptions.knowledge
    slots = [slot.symbol for slot in factor.slots]
    expectation = Expectation(factor.law, factor.variable, knowledge, thorough=False)
    return _Inner(slots, _information(expectation, derivation.data.nll, slots))


def _information(expectation: Expectation, nll: sp.Expr, variables: list[sp.Symbol]) -> Triangle:
    """The expected curvature; at a kink, which has a curvature of its own, the expected product of slopes."""
    if tree_size(nll) > _LARGEST_TERM:
        raise NoClosedForm
    slopes = [derivative(for_differentiating(nll), x) for x in variables]
    kinked = switches(nll, frozenset(variables))
    found = {}
    for a, b in combinations_with_replacement(range(len(variables)), 2):
        curvature = derivative(slopes[a], variables[b])
        if curvature.has(sp.Derivative, sp.Subs):
            raise NoClosedForm
        # Cases that join smoothly have no kink. Should they not, the quadrature will disagree.
        banded = expectation.in_a_band(curvature) if expectation.law.normalized else None
        found[a, b] = banded or expectation(slopes[a] * slopes[b] if kinked else curvature)
    return found


def _confirmed(derivation: Derivation, entries: Triangle) -> bool:
    """Whether quadrature agrees at one of a few random settings; at the others it may not have converged."""
    data, sampler = derivation.data, derivation.assumptions.sampler(seed=4)
    slopes = [derivative(data.nll, slot.symbol) for slot in data.factor.slots]
    for _ in range(_DRAWS):
        values = sampler.draw()
        with suppress(Undefined):
            expect, point = Quadrature(data.factor.law, data.factor.variable, values), Point(values)
            if all(
                confirms(expect(slopes[a] * slopes[b]), point(value), mp.sqrt(point(entries[a, a] * entries[b, b])))
                for (a, b), value in entries.items()
            ):
                return True
    return False
