"""Estimates in closed form, where the stationarity equations solve."""

from dataclasses import dataclass, replace
from itertools import product

import sympy as sp

from whyloss.derive.maps.plates import ROW_COUNT, ROWS
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.model.totals import MaxOver, MinOver, SumOver
from whyloss.derive.steps.derivation import Derivation, Term
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.domains import NON_NEGATIVE, POSITIVE, REAL, Domain, Requirement
from whyloss.derive.symbolic.equations import roots
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.tidying import as_polynomials, factored, rebuilt, term_counts

_LARGEST_EQUATION, _MOST_PIECES = 120, 200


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
        waiting.remove(estimate.unknown)
        needs = _constraints(derivation, estimate, frozenset(waiting))
        estimates.append(replace(estimate, conditions=tuple(dict.fromkeys([*estimate.conditions, *needs]))))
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
    totals = _Totals(score, assumptions)
    domain = assumptions.domains[unknown]
    root = _lone_root(totals.named(score), unknown, domain, totals.typical)
    if root is None or symbols_of(totals.spelt(root)) & unsolved:
        return None

    def written(expr: sp.Expr) -> sp.Expr:
        return _by_linearity(totals.spelt(expr), assumptions.per_row)

    conditions = _conditions(unknown, domain, root, totals.named(score), totals)
    needs = [replace(need, expr=written(need.expr)) for need in conditions]
    needs = [need for need in needs if need.domain != POSITIVE or not totals.certain.positive(need.expr)]
    # A condition on a later unknown would have to hold for all of its values, and not only at its estimate.
    if any(need.free_symbols & unsolved for need in needs) or any(map(totals.rule_out, conditions)):
        return None
    return Estimate(unknown, score, written(root), tuple(needs))


class _Totals:
    """Each total of a score as a symbol, with the sign that its terms share."""

    def __init__(self, score: sp.Expr, assumptions: Assumptions) -> None:
        nodes = sorted(score.atoms(SumOver), key=sp.default_sort_key)
        self.names = {node: Auxiliary(f"total{number}", real=True) for number, node in enumerate(nodes)}
        known, checks = assumptions.knowledge, [need for factor in assumptions.factors for need in factor.data_checks]
        signed = [(sign * name, sign * node.args[0]) for node, name in self.names.items() for sign in (1, -1)]
        signs = [
            Requirement(total, POSITIVE if known.positive(term) else NON_NEGATIVE, "")
            for total, term in signed
            if known.nonnegative(term)
        ]
        self.certain = Knowledge(assumptions.domains, [*checks, *signs])
        self.typical = self.certain.given(*(replace(need, domain=POSITIVE) for need in signs))  # no total is 0

    def named(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(self.names)

    def spelt(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace({name: node for node, name in self.names.items()})

    def rule_out(self, need: Requirement) -> bool:
        return self.certain.decide(need.domain.contains(need.expr)) is sp.false


def _lone_root(score: sp.Expr, unknown: sp.Symbol, domain: Domain, knowledge: Knowledge) -> sp.Expr | None:
    """The one zero of the score that can lie inside the domain."""
    found = [factored(root) for root in roots(score, unknown)]
    if len(found) == 2 and domain.lower == 0 and knowledge.positive(-factored(sp.expand_mul(found[0] * found[1]))):
        # They have opposite signs, so only the greater is positive.
        gap = factored(found[0] - found[1])
        found = [root for root, sign in zip(found, (1, -1), strict=True) if not knowledge.positive(-sign * gap)]
    for end, outwards in ((domain.lower, -1), (domain.upper, 1)):
        found = [root for root in found if not (end.is_finite and knowledge.nonnegative(outwards * (root - end)))]
    return found[0] if len(found) == 1 else None


def _conditions(
    unknown: sp.Symbol, domain: Domain, root: sp.Expr, score: sp.Expr, totals: _Totals
) -> list[Requirement]:
    """The root must be real and lie in the domain, with J curving upwards; for a ratio, that is a matter of signs."""
    label, knowledge = f"the estimate of {unknown}", totals.typical

    def open_questions(*exprs: sp.Expr) -> list[Requirement]:
        bare = (_without_positive_factors(expr, totals.certain) for expr in exprs)
        return [Requirement(expr, POSITIVE, label) for expr in dict.fromkeys(bare) if not totals.certain.positive(expr)]

    partial = (e for e in sp.preorder_traversal(root) if isinstance(e, sp.log) or (e.is_Pow and not e.exp.is_Integer))
    real = open_questions(*(e.args[0] for e in partial if isinstance(e, sp.log) or not knowledge.positive(e.args[0])))
    # Squaring both sides of √θ = t loses the sign of t.
    left_over = factored(score.xreplace({unknown: root}))
    for size, sign in product(sorted(left_over.atoms(sp.Abs), key=sp.default_sort_key), (1, -1)):
        if factored(left_over.xreplace({size: sign * size.args[0]})) == 0:
            real += open_questions(sign * size.args[0])
    # A lone stationary point is the minimum exactly when J curves upwards there. At a zero of f, (f/g)′ is f′/g.
    above, below = as_polynomials(score, sp.together).as_numer_denom()
    rise = as_polynomials(rebuilt(derivative(above, unknown).xreplace({unknown: root}), _powers_joined), sp.expand)
    within = knowledge.given(Requirement(unknown, replace(domain, lower_closed=False, upper_closed=False), ""))
    curvature = factored(rise * _without_positive_factors(factored(below), within).xreplace({unknown: root}))
    inside = [Requirement(root, domain, label)] if domain != REAL else []
    if knowledge.given(*real).positive(curvature):
        return [*real, *inside]
    for sign in (1, -1) if domain.lower.is_finite else ():
        top, bottom = (sign * part for part in root.as_numer_denom())
        gaps = [top - domain.lower * bottom, domain.upper * bottom - top if domain.upper.is_finite else bottom]
        signs = [Requirement(gap, POSITIVE, label) for gap in (*gaps, bottom)]
        if not any(map(totals.rule_out, signs)) and knowledge.given(*real, *signs).positive(curvature):
            return [*real, *open_questions(*gaps)]
    return [*real, *inside, *(replace(need, label=f"the curvature at {label}") for need in open_questions(curvature))]


def _powers_joined(node: sp.Basic) -> sp.Basic:
    """(aᵇ)ᶜ = a^(bc), where the inner power is real only for a positive base."""
    if node.is_Pow and node.base.is_Pow and not node.base.exp.is_Integer:
        return node.base.base ** sp.expand_mul(node.base.exp * node.exp)
    return node


def _without_positive_factors(expr: sp.Expr, knowledge: Knowledge) -> sp.Expr:
    """A formula with the same sign."""
    factors = [factor for factor in sp.Mul.make_args(expr) if not knowledge.positive(factor)]
    negative = [factor for factor in factors if knowledge.positive(-factor)]
    return (-1) ** len(negative) * sp.Mul(*(factor for factor in factors if factor not in negative))


def _constraints(derivation: Derivation, estimate: Estimate, unsolved: frozenset[sp.Symbol]) -> list[Requirement]:
    """What the densities ask of this unknown and those before it, beyond their own domains."""
    assumptions, found = derivation.assumptions, []
    checks = [need for factor in assumptions.factors for need in factor.data_checks]
    knowledge = Knowledge(assumptions.domains, checks)
    for need in (need for factor in assumptions.factors for need in factor.constraints):
        if estimate.unknown not in need.free_symbols or need.free_symbols & unsolved:
            continue
        if need.expr == assumptions.response and not estimate.stationary:
            continue
        domain = need.domain
        for end, closed, inwards in ((domain.lower, domain.lower_closed, 1), (domain.upper, domain.upper_closed, -1)):
            if end in (sp.oo, -sp.oo):
                continue
            gap = _without_positive_factors(inwards * (need.expr - end), knowledge)
            if not (knowledge.nonnegative(gap) if closed else knowledge.positive(gap)):
                least = MinOver(gap, ROWS) if symbols_of(gap) & assumptions.per_row else gap
                found.append(Requirement(least, NON_NEGATIVE if closed else POSITIVE, need.label))
    return found


def _by_linearity(expr: sp.Expr, per_row: frozenset[sp.Symbol]) -> sp.Expr:
    """Σk + Σ(n - k) = Σn, wherever that makes a formula shorter."""

    def opened(body: sp.Expr, index: sp.Symbol) -> sp.Expr:
        pieces = (term.as_independent(*per_row, as_Add=False) for term in sp.Add.make_args(body))
        return sp.Add(*(number * (ROW_COUNT if rest == 1 else SumOver(rest, index)) for number, rest in pieces))

    return min(expr, expr.replace(SumOver, opened), key=tree_size)


def _separated(slope: sp.Expr, unknown: sp.Symbol, per_row: frozenset[sp.Symbol]) -> sp.Expr | None:
    """Σ slope, with the unknown taken out of every sum; None if it cannot be."""
    pieces, waiting = list[sp.Expr](), [slope]
    for _ in range(_MOST_PIECES):
        if not waiting:
            return sp.Add(*pieces)
        factors = sp.Mul.make_args(waiting.pop())
        varying = [factor for factor in factors if symbols_of(factor) & per_row]
        mixed = next((factor for factor in varying if unknown in symbols_of(factor)), None)
        if mixed is None:
            shared = sp.Mul(*(factor for factor in factors if factor not in varying))
            flags = [factor for factor in varying if isinstance(factor, sp.Piecewise)]
            if flags and not all(factor.is_polynomial(*per_row) for factor in varying if factor not in flags):
                break  # a case's formula may have no value in the other rows
            body = sp.powsimp(sp.Mul(*varying), combine="exp")
            pieces.append(shared * (ROW_COUNT if body == 1 else SumOver(body, ROWS)))
        elif (parts := _opened(mixed, unknown)) != [mixed]:
            waiting += [sp.Mul(part, *(factor for factor in factors if factor != mixed)) for part in parts]
        else:
            break
    return None


def _opened(factor: sp.Expr, unknown: sp.Symbol) -> list[sp.Expr]:
    """Terms that add up to a factor, and come nearer to keeping the unknown apart from the data."""
    if isinstance(factor, sp.Piecewise) and not switches(factor, frozenset({unknown})):
        # Each case counts only its own rows.
        return [
            value * sp.Piecewise(*((int(other == at), case.cond) for other, case in enumerate(factor.args)))
            for at, (value, _) in enumerate(factor.args)
        ]
    if term_counts(factor)[0] > _MOST_PIECES:
        return [factor]
    return list(sp.Add.make_args(sp.expand(factor, deep=False)))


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
