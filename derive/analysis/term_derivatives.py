"""The first and second derivatives of one row's or one element's term, made readable and then checked."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import sympy as sp
from sympy.core.function import ArgumentIndexError

from whyloss.derive.analysis.abbreviations import Abbreviations
from whyloss.derive.analysis.spot_checks import SpotChecker
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic.calculus import derivative, symbols_of
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.tidying import for_differentiating, reading_cost, with_indicators

MOST_SLOTS_FOR_HESSIAN = 5
_LARGEST_FORMULA = 1_500
_LONGEST_FACTOR, _LONGEST_TERM, _LONGEST_DERIVATIVE = 22, 45, 50
_LONGEST_LINK_STEP = 30


@dataclass(frozen=True)
class Derivatives:
    """In the term's slots, by position. An entry is missing if it has no closed form or is too long to read."""

    first: dict[int, sp.Expr]
    second: dict[tuple[int, int], sp.Expr]  # the upper triangle


def term_derivatives(
    term: Term,
    names: Abbreviations,
    checker: SpotChecker,
    factor: sp.Expr = sp.S.One,
    by_terms: bool = False,
    order: int = 2,
) -> Derivatives:
    """The derivatives of factor·body."""
    slots = [slot.symbol for slot in term.factor.slots]
    body = for_differentiating(names.shortened(with_indicators(term.body, names.assumptions.knowledge)))
    body = sp.Piecewise(*((factor * value, test) for value, test in body.args)) if body.is_Piecewise else factor * body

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
    pairs = combinations_with_replacement(
        range(len(slots)) if order == 2 and len(slots) <= MOST_SLOTS_FOR_HESSIAN else (), 2
    )
    second = {(a, b): slope for a, b in pairs if (slope := differentiated(first.get(a), slots[b])) is not None}
    second = dict(zip(second, names.name_long_parts(list(second.values()), _LONGEST_DERIVATIVE), strict=True))
    exact = {a: names.evaluable(slope) for a, slope in first.items()}
    checker.slopes(
        [(factor * term.body, slots[a], slope) for a, slope in exact.items()]
        + [(exact[a], slots[b], names.evaluable(slope)) for (a, b), slope in second.items()]
    )
    return Derivatives(first, second)


@dataclass(frozen=True)
class LinkDerivatives:
    """The factors of the chain rule, for a term that sees the unknowns only through one named `link`."""

    link: sp.Symbol
    outer: sp.Expr  # of the term in the link
    inner: tuple[sp.Expr, ...]  # of the link in each slot


def link_derivatives(term: Term, names: Abbreviations, checker: SpotChecker) -> LinkDerivatives | None:
    """None unless the factors are short."""
    density = names.shortened(term.density, ["part", "link"])
    moving = [symbol for symbol in symbols_of(density) if names.depends_on(symbol) & term.factor.variables]
    if len(moving) != 1 or moving[0] not in names.entries or density.has(sp.Piecewise):
        return None
    (link,), slots = moving, [slot.symbol for slot in term.factor.slots]
    # The term is -log(density)/weight and a constant, and the logarithm of a product goes factor by factor.
    powers = (factor.as_base_exp() for factor in sp.Mul.make_args(density))
    outer = -sp.Add(*(derivative(power * sp.log(base), link) for base, power in powers)) / term.weight
    if outer.has(sp.Derivative, sp.Subs) or reading_cost(outer) > 3 * _LONGEST_LINK_STEP:
        return None
    outer, inner = names.tidied(outer), tuple(names.tidied(names.derivative(link, slot)) for slot in slots)
    curved = any(names.depends_on(slope) & term.factor.variables for slope in inner)
    if not curved or reading_cost(outer) + max(map(reading_cost, inner)) > _LONGEST_LINK_STEP:
        return None
    checker.slopes(
        (formula, slot, names.evaluable(factor * slope))
        for slot, slope in zip(slots, inner, strict=True)
        for formula, factor in ((names.evaluable(link), 1), (term.body, outer))
    )
    return LinkDerivatives(link, outer, inner)
