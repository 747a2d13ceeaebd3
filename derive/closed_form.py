"""Estimates in closed form, where the stationarity equations solve."""

from dataclasses import dataclass, replace

import sympy as sp

from whyloss.derive.calculus import derivative, switches, symbols_of
from whyloss.derive.derivation import Derivation, Term
from whyloss.derive.domains import POSITIVE, REAL, Domain, Requirement
from whyloss.derive.expressions import tree_size
from whyloss.derive.knowledge import Knowledge
from whyloss.derive.totals import ROW_COUNT, ROWS, SumOver

_LARGEST_EQUATION = 120


@dataclass(frozen=True)
class Quadratic:
    """A term that equals (curvature/2)·(slot - target)² plus a constant, with its coefficient included."""

    term: Term
    curvature: sp.Expr
    target: sp.Expr  # unused for a multivariate prior, whose target is its mean and whose metric is S⁻¹


@dataclass(frozen=True)
class NormalEquations:
    """J is quadratic in one weight vector: (XᵀAX + Σ C) w = XᵀA·target + Σ C·target."""

    data: Quadratic
    penalties: tuple[Quadratic, ...]


class MaxOver(sp.Function):
    """MaxOver(body, index)."""

    is_real = True


class MinOver(sp.Function):
    """MinOver(body, index)."""

    is_real = True


@dataclass(frozen=True)
class Estimate:
    """`value` is in the data's totals, and in the estimates before it."""

    unknown: sp.Symbol
    score: sp.Expr  # dJ/d(unknown), which is 0 at `value` unless the estimate lies on the edge of the support
    value: sp.Expr
    conditions: tuple[Requirement, ...]  # under which `value` is the minimiser
    stationary: bool = True


def closed_form(derivation: Derivation) -> NormalEquations | tuple[Estimate, ...] | None:
    kinds = [unknown.kind for unknown in derivation.assumptions.unknowns]
    if kinds == ["weights"]:
        return _normal_equations(derivation)
    if set(kinds) == {"scalar"} and len(kinds) <= 3 and not any(_has_kinks(term) for term in derivation.terms):
        return _scalar_estimates(derivation)
    return None


def _has_kinks(term: Term) -> bool:
    return bool(switches(term.body, term.factor.variables))


def _normal_equations(derivation: Derivation) -> NormalEquations | None:
    found = []
    for term in derivation.terms:
        if len(term.factor.slots) != 1 or term.factor.constraints or _has_kinks(term):
            return None
        slot = term.factor.slots[0]
        if not term.body.is_polynomial(slot.symbol):
            return None
        slope = derivative(term.coefficient * term.body, slot.symbol)
        curvature = 2 * slope if slot.kind == "distance" else derivative(slope, slot.symbol)
        if curvature.has(slot.symbol) or not derivation.assumptions.knowledge.positive(curvature):
            return None
        found.append(Quadratic(term, curvature, sp.expand_mul(-slope.xreplace({slot.symbol: 0}) / curvature)))
    return NormalEquations(found[0], tuple(found[1:]))


def _scalar_estimates(derivation: Derivation) -> tuple[Estimate, ...] | None:
    """Solve one unknown at a time, each in terms of those before it, so that σ̂² keeps its centred form."""
    waiting = [unknown.symbol for unknown in derivation.assumptions.unknowns]
    estimates: list[Estimate] = []
    while waiting:
        solved = (_estimate(derivation, unknown, frozenset(waiting) - {unknown}) for unknown in waiting)
        if (estimate := next((found for found in solved if found), None)) is None:
            return None
        estimates.append(estimate)
        waiting.remove(estimate.unknown)
    return tuple(estimates)


def _estimate(derivation: Derivation, unknown: sp.Symbol, unsolved: frozenset[sp.Symbol]) -> Estimate | None:
    assumptions = derivation.assumptions
    slopes = [term.coefficient * derivative(term.body, unknown) for term in derivation.terms]
    if sum(map(tree_size, slopes)) > _LARGEST_EQUATION:
        return None
    edges = [need for need in derivation.data.factor.constraints if unknown in need.domain.free_symbols]
    if edges:
        return _on_edge(derivation, unknown, edges, slopes)
    summed = _separated(slopes[0], unknown, assumptions.per_row)
    if summed is None:
        return None
    score = summed + sp.Add(*slopes[1:])
    # Each total becomes a symbol, with the sign that its terms share.
    totals = {node: sp.Dummy(real=True) for node in sorted(score.atoms(SumOver), key=sp.default_sort_key)}
    free = sp.Dummy(real=True)
    equation = sp.numer(sp.together(score.xreplace(totals).xreplace({unknown: free})))
    if equation.is_polynomial(free) and sp.degree(equation, free) > 2:
        return None
    signs = {name: POSITIVE for node, name in totals.items() if assumptions.knowledge.nonnegative(node.args[0])}
    knowledge = Knowledge(assumptions.domains | signs)
    domain = assumptions.domains[unknown]
    roots = [sp.factor(root) for root in sp.solve(equation, free, check=False, simplify=False)]
    roots = [root for root in roots if domain.lower == -sp.oo or not knowledge.nonnegative(domain.lower - root)]
    if len(roots) != 1 or roots[0].has(sp.I, sp.LambertW):
        return None
    back = {name: node for node, name in totals.items()}
    value = roots[0].xreplace(back)
    if symbols_of(value) & unsolved:
        return None
    # A lone stationary point is the minimum exactly when J curves upwards there.
    curvature = sp.factor(derivative(score.xreplace(totals), unknown).xreplace({unknown: roots[0]}))
    conditions = _conditions(unknown, domain, roots[0], curvature, knowledge)
    needs = tuple(replace(need, expr=_by_linearity(need.expr.xreplace(back))) for need in conditions)
    return Estimate(unknown, score, _by_linearity(value), needs)


def _conditions(
    unknown: sp.Symbol, domain: Domain, root: sp.Expr, curvature: sp.Expr, knowledge: Knowledge
) -> list[Requirement]:
    """The root must lie in the domain, with J curving upwards; for a ratio, that is a matter of signs."""
    label = f"the estimate of {unknown}"
    inside = [Requirement(root, domain, label)] if domain != REAL else []
    if knowledge.positive(curvature):
        return inside
    top, bottom = root.as_numer_denom()
    if domain.lower.is_finite:
        gaps = [top - domain.lower * bottom, domain.upper * bottom - top if domain.upper.is_finite else bottom]
        signs = [Requirement(gap, POSITIVE, label) for gap in gaps]
        if knowledge.given(*signs, Requirement(bottom, POSITIVE, label)).positive(curvature):
            return [need for need in signs if not knowledge.positive(need.expr)]
    return [*inside, Requirement(curvature, POSITIVE, f"the curvature at {label}")]


def _by_linearity(expr: sp.Expr) -> sp.Expr:
    """Σk + Σ(n - k) = Σn, wherever that makes a formula shorter."""

    def opened(body: sp.Expr, index: sp.Symbol) -> sp.Expr:
        pieces = (term.as_coeff_Mul() for term in sp.Add.make_args(body))
        return sp.Add(*(number * (ROW_COUNT if rest == 1 else SumOver(rest, index)) for number, rest in pieces))

    return min(expr, expr.replace(SumOver, opened), key=tree_size)


def _separated(slope: sp.Expr, unknown: sp.Symbol, per_row: frozenset[sp.Symbol]) -> sp.Expr | None:
    """Σ slope, with the unknown taken out of every sum; None if it cannot be."""
    pieces, waiting = [], [slope]
    while waiting:
        term = waiting.pop()
        factors = sp.Mul.make_args(term)
        mixed = [factor for factor in factors if unknown in symbols_of(factor) and symbols_of(factor) & per_row]
        if not mixed:
            body = sp.Mul(*(factor for factor in factors if symbols_of(factor) & per_row))
            pieces.append(term / body * (ROW_COUNT if body == 1 else SumOver(body, ROWS)))
        elif (opened := sp.expand(mixed[0], deep=False)).is_Add:
            waiting += [term / mixed[0] * part for part in opened.args]
        else:
            return None
    return sp.Add(*pieces)


def _on_edge(
    derivation: Derivation, unknown: sp.Symbol, edges: list[Requirement], slopes: list[sp.Expr]
) -> Estimate | None:
    """An end of the support, when J falls as that end closes in on the data."""
    y, support = derivation.assumptions.response, derivation.data.factor.law.support
    edges = [need for need in edges if need.expr == y]
    if len(edges) != 1 or derivation.penalties:
        return None
    rising = (
        1
        if support.upper == unknown and support.upper_closed
        else -1
        if support.lower == unknown and support.lower_closed
        else 0
    )
    if not derivation.assumptions.knowledge.positive(rising * slopes[0]):
        return None
    value = (MaxOver if rising > 0 else MinOver)(y, ROWS)
    inside = Requirement(value, derivation.assumptions.domains[unknown], f"the estimate of {unknown}")
    return Estimate(unknown, SumOver(slopes[0], ROWS), value, (inside,), stationary=False)


def for_one_row(expr: sp.Expr) -> sp.Expr:
    """A formula in totals, for a single observation."""
    return expr.xreplace({node: node.args[0] for node in expr.atoms(SumOver, MaxOver, MinOver)} | {ROW_COUNT: 1})
