"""The Fisher information of one row, where its expectation has a closed form."""

import math
from collections.abc import Callable
from itertools import combinations_with_replacement, count, pairwise, product
from typing import Any

import sympy as sp
from sympy.core.function import ArgumentIndexError

from whyloss.derive.analysis.abbreviations import Abbreviations
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.distributions.laws import Applied, Law
from whyloss.derive.distributions.vector_laws import VectorLaw
from whyloss.derive.integrals.standard_integrals import NoClosedForm, U, over_positive_axis, over_real_line
from whyloss.derive.steps.algebra import Algebra
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.domains import Domain
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Values
from whyloss.derive.symbolic.tidying import for_differentiating, reading_cost, term_counts, tidied

CONFIRMED_DIGITS = 6
_LONGEST_TIDIED = 120
_MOST_SLOTS, _LARGEST_TERM, _MOST_TERMS, _MOST_SUMMANDS, _DRAWS = 5, 150, 20, 3_000, 3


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


def abbreviated_information(
    derivation: Derivation, names: Abbreviations, longest: float = math.inf
) -> dict[tuple[int, int], sp.Expr] | None:
    """The upper triangle of the same matrix, in a document's abbreviations; None too if it is longer than `longest`."""
    factor = derivation.data.factor
    law, slots = factor.law, [slot.symbol for slot in factor.slots]
    if isinstance(law, VectorLaw) or law.support.free_symbols & factor.variables or len(slots) > _MOST_SLOTS:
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


Inner = tuple[list[sp.Expr], dict[tuple[int, int], sp.Expr]]  # some functions of the slots, and the information in them


def _in_own_parameters(derivation: Derivation, law: Applied) -> Inner:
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

    expectation = _Expectation(own, y, knowledge, lambda expr: assumptions.knowledge.positive(bound(expr)))
    found = expectation.information(nll, moving)
    return [law.bindings[name] for name in moving], {at: bound(value) for at, value in found.items()}


def _in_slots(derivation: Derivation) -> Inner:
    factor, knowledge = derivation.data.factor, derivation.assumptions.knowledge
    slots = [slot.symbol for slot in factor.slots]
    expectation = _Expectation(factor.law, factor.variable, knowledge, knowledge.positive)
    return slots, expectation.information(derivation.data.nll, slots)


def _crossings(switch: sp.Expr, y: sp.Symbol) -> list[sp.Expr]:
    """The zeros in y of a switch that is linear, but for one absolute value; for a band, the upper one first."""
    folds = {size: size.args[0] * derivative(size.args[0], y) for size in switch.atoms(sp.Abs) if size.has(y)}
    lines = [switch.xreplace({size: sign * inner for size, inner in folds.items()}) for sign in (1, -1)]
    slopes = {line: derivative(line, y) for line in lines if len(folds) < 2}
    return [
        sp.expand(-line.xreplace({y: 0}) / slope) for line, slope in slopes.items() if slope != 0 and not slope.has(y)
    ]


class _Expectation:
    def __init__(self, law: Law, y: sp.Symbol, knowledge: Knowledge, positive: Callable[[sp.Expr], bool]) -> None:
        self.law, self.y, self.knowledge, self.positive = law, y, knowledge, positive

    def information(self, nll: sp.Expr, variables: list[sp.Symbol]) -> dict[tuple[int, int], sp.Expr]:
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
            banded = self._in_a_band(curvature) if self.law.normalized else None
            found[a, b] = banded or self.of(slopes[a] * slopes[b] if kinked else curvature)
        return found

    def _in_a_band(self, quantity: sp.Expr) -> sp.Expr | None:
        """The expectation of a quantity that has one value in a band around a centre and another outside it."""
        tests = sorted(quantity.atoms(sp.Rel), key=sp.default_sort_key)
        has_cdf = isinstance(self.law, Applied) and "cdf" in self.law.distribution.definition.formulas
        if not has_cdf or len(tests) != 1 or isinstance(tests[0], (sp.Eq, sp.Ne)):
            return None
        inside, outside = (quantity.xreplace({tests[0]: truth}) for truth in (sp.true, sp.false))
        ends = _crossings(tests[0].gts - tests[0].lts, self.y)
        if len(ends) != 2 or self.y in symbols_of(inside) | symbols_of(outside) or not tests[0].lts.has(self.y):
            return None
        upper, lower = (self.knowledge.settled(self.law.tails(end)[0]) for end in ends)
        return outside + (inside - outside) * (upper - lower)

    def of(self, quantity: sp.Expr) -> sp.Expr:
        y, law = self.y, self.law
        if y not in symbols_of(quantity):
            return quantity
        if law.support.values and law.normalized:
            total = sp.Add(*((law.density(y) * quantity).xreplace({y: value}) for value in law.support.values))
            return tidied(total, self.knowledge.nonnegative)
        points = {
            test: place for place in law.atoms for test in (sp.Eq(y, place), sp.Eq(place, y)) if quantity.has(test)
        }
        elsewhere = quantity.xreplace(dict.fromkeys(points, sp.false))
        slope = derivative(elsewhere, y)
        if y in symbols_of(slope) and elsewhere.is_rational_function(y) and term_counts(elsewhere)[0] <= _MOST_TERMS:
            elsewhere = sp.factor(elsewhere)
            slope = derivative(elsewhere, y)
        if (
            not switches(elsewhere, frozenset({y}))
            and y not in symbols_of(slope)
            and (slope == 0 or law.mean is not None)
        ):
            # Linear in y, but for a few points.
            gaps = (law.atom(at) * (quantity.xreplace({y: at}) - elsewhere.xreplace({y: at})) for at in points.values())
            total = sp.Add(elsewhere.xreplace({y: 0 if slope == 0 else law.mean}), *gaps)
            return tidied(total, self.knowledge.nonnegative) if isinstance(law, Applied) else total
        if law.support.discrete or not law.normalized or law.atoms:
            raise NoClosedForm
        return tidied(self._integral(law.density(y), quantity, law.support), self.knowledge.nonnegative)

    def _integral(self, density: sp.Expr, quantity: sp.Expr, support: Domain) -> sp.Expr:
        """In a standard variable: the scaled residual of y or of log y, or else the distance from the lower end."""
        y, t = self.y, sp.Dummy("t", real=True)
        if support.upper != sp.oo:
            raise NoClosedForm
        inside = y if support.lower == -sp.oo else sp.log(y)
        sums = sorted(density.atoms(sp.Add), key=sp.default_sort_key)
        gaps = [gap if inside in gap.args else -gap for gap in sums if {inside, -inside} & set(gap.args)]
        gaps = [gap for gap in gaps if y not in symbols_of(gap - inside)]
        if not gaps and support.lower != -sp.oo:
            return over_positive_axis((density * quantity).xreplace({y: support.lower + U}), self.positive)
        place = inside - gaps[0] + t if gaps else t
        change = {y: place} if inside == y else {inside: place, y: sp.exp(place)}
        slope = 1 if inside == y else sp.exp(place)
        return over_real_line(
            sp.powsimp(density.xreplace(change) * slope) * quantity.xreplace(change), t, self.positive
        )


def _confirmed(derivation: Derivation, entries: dict[tuple[int, int], sp.Expr]) -> bool:
    """Whether quadrature agrees at one of a few random settings; at the others it may not have converged."""
    data, sampler = derivation.data, derivation.assumptions.sampler(seed=4)
    slopes = [derivative(data.nll, slot.symbol) for slot in data.factor.slots]
    # A density may be singular at a finite upper end, which the nodes approach only as near as the precision allows.
    with mp.workdps(15 if data.factor.law.support.upper == sp.oo else 35):
        for _ in range(_DRAWS):
            values = sampler.draw()
            try:
                expect, point = _quadrature(derivation, values), Point(values)
                close = (
                    abs(expect(slopes[a] * slopes[b]) - point(value))
                    <= 10**-CONFIRMED_DIGITS * mp.sqrt(abs(point(entries[a, a]) * point(entries[b, b])))
                    for (a, b), value in entries.items()
                )
                if all(close) and abs(expect(sp.S.One) - 1) < 10**-CONFIRMED_DIGITS:
                    return True
            except Undefined:
                continue
    return False


def _quadrature(derivation: Derivation, values: Values) -> Callable[[sp.Expr], Any]:
    """A function that gives the expectation of a formula over the response."""
    factor, base = derivation.data.factor, Point(values)
    y, law, support = factor.variable, factor.law, factor.law.support
    points: dict[Any, Point] = {}

    def weighted(quantity: sp.Expr, at: Any) -> Any:
        if at not in points:
            points[at] = base.moved({y: at}, lambda expr: y not in symbols_of(expr))
        mass = points[at](factor.density)
        return mass * points[at](quantity) if mass > 1e-200 else 0

    lower, upper = base(support.lower), base(support.upper)
    masses = [base(at) for at in support.values or (() if support.discrete else law.atoms)]
    if support.integer and not support.values:
        for at in count(int(max(lower, -_MOST_SUMMANDS // 2))):
            masses.append(at)
            small = len(masses) > 20 and at > 0 and weighted(sp.S.One, at) < min(1e-14, weighted(sp.S.One, at - 1))
            if at >= upper or small or len(masses) > _MOST_SUMMANDS:
                break
    marks = {values[y], *(base(value) for value in law.expressions if not value.has(sp.oo, -sp.oo))}
    marks |= {base(at) for switch in switches(factor.density, frozenset({y})) for at in _crossings(switch, y)}
    edges = sorted({lower, upper, *(mark for mark in marks if lower < mark < upper)})

    def expect(quantity: sp.Expr) -> Any:
        def inside(at: Any) -> Any:
            try:
                return weighted(quantity, at) if at not in edges else 0
            except Undefined:  # beyond what mpmath can hold; any mass lost there shows in the total
                return 0

        pieces = () if support.discrete else pairwise(edges)
        integral = mp.fsum(mp.quad(inside, piece, maxdegree=4) for piece in pieces)
        return integral + mp.fsum(weighted(quantity, at) for at in masses)

    return expect
