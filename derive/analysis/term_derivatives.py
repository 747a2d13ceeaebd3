"""The first and second derivatives of one row's or one element's term, made readable and then checked."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import sympy as sp
from sympy.core.function import ArgumentIndexError

from whyloss.derive.analysis.abbreviations import Abbreviations
from whyloss.derive.analysis.spot_checks import SpotChecker
from whyloss.derive.distributions.vector_laws import CHOSEN, OTHERS
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import derivative
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.tidying import Indicator, for_differentiating, in_notation, reading_cost, with_indicators

MOST_SLOTS_FOR_HESSIAN = 5
_LARGEST_FORMULA = 1_500
_LONGEST_FACTOR, _LONGEST_TERM, _LONGEST_DERIVATIVE = 22, 45, 50

CLASS, OTHER_CLASS = fn.Auxiliary("class", real=True), fn.Auxiliary("other_class", real=True)
SHARE, OTHER_SHARE = fn.Auxiliary("share", positive=True), fn.Auxiliary("other_share", positive=True)


@dataclass(frozen=True)
class Derivatives:
    """In the term's slots, by position. An entry is missing if it has no closed form or is too long to read."""

    first: dict[int, sp.Expr]
    second: dict[tuple[int, int], sp.Expr]  # the upper triangle


def term_derivatives(
    term: Term, names: Abbreviations, checker: SpotChecker, factor: sp.Expr = sp.S.One, by_terms: bool = False
) -> Derivatives:
    """The derivatives of factor·body."""
    slots = [slot.symbol for slot in term.factor.slots]
    body = factor * for_differentiating(names.shortened(with_indicators(term.body, names.assumptions.knowledge)))

    def differentiated(expr: sp.Expr | None, x: sp.Symbol) -> sp.Expr | None:
        try:
            slope = None if expr is None else names.derivative(expr, x)
        except ArgumentIndexError:  # such as a Bessel function's derivative in its order
            return None
        if slope is None or slope.has(sp.Derivative, sp.Subs) or tree_size(slope) > _LARGEST_FORMULA:
            return None
        return names.tidied(slope, by_terms)

    first = {a: slope for a, x in enumerate(slots) if (slope := differentiated(body, x)) is not None}
    for slope in first.values():
        for part in slope.args if slope.is_Mul else ():  # it would come back several times in the second derivative
            if part.is_Add and reading_cost(part) > _LONGEST_FACTOR and names.shortened(part) == part:
                names.add(part, "long")
    first = {a: names.shortened(slope, ["long"]) for a, slope in first.items()}
    first = dict(zip(first, names.name_long_parts(list(first.values()), _LONGEST_TERM), strict=True))
    pairs = combinations_with_replacement(range(len(slots)) if len(slots) <= MOST_SLOTS_FOR_HESSIAN else (), 2)
    second = {(a, b): slope for a, b in pairs if (slope := differentiated(first.get(a), slots[b])) is not None}
    second = dict(zip(second, names.name_long_parts(list(second.values()), _LONGEST_DERIVATIVE), strict=True))
    exact = {a: names.evaluable(slope) for a, slope in first.items()}
    checker.slopes(
        [(factor * term.body, slots[a], slope) for a, slope in exact.items()]
        + [(exact[a], slots[b], names.evaluable(slope)) for (a, b), slope in second.items()]
    )
    return Derivatives(first, second)


def class_derivatives(term: Term, checker: SpotChecker) -> tuple[sp.Expr, sp.Expr]:
    """∂/∂η_k and ∂²/∂η_k∂η_l of a term in every class's score, with SHARE for exp(η_k)/Σ exp(η)."""
    y, total = term.factor.variable, sp.Dummy(positive=True)
    body = term.body.xreplace({sp.exp(OTHERS): total - sp.exp(CHOSEN)})
    first = derivative(body, CHOSEN) * Indicator(sp.Eq(y, CLASS)) + derivative(body, total) * total * SHARE
    second = derivative(first, SHARE) * SHARE * (Indicator(sp.Eq(CLASS, OTHER_CLASS)) - OTHER_SHARE)

    scores = sp.symbols("score:3", cls=fn.Auxiliary, real=True)
    shares = [sp.exp(score) / sp.Add(*map(sp.exp, scores)) for score in scores]
    whole = term.body.xreplace({CHOSEN: scores[0], OTHERS: sp.log(sp.Add(*map(sp.exp, scores[1:])))})

    def at(formula: sp.Expr, k: int, other: int = 0) -> sp.Expr:
        classes = {y: sp.S.Zero, CLASS: sp.S(k), OTHER_CLASS: sp.S(other)}
        return in_notation(formula.xreplace(classes | {SHARE: shares[k], OTHER_SHARE: shares[other]}))

    claims = [(whole, scores[k], at(first, k)) for k in range(3)]
    claims += [(at(first, k), scores[other], at(second, k, other)) for k in range(3) for other in range(3)]
    checker.slopes(claims, [dict(zip(scores, (0.3, -1.2, 0.9), strict=True))])
    return first, second
