"""The ways in which the unknowns can run off: towards an end, an edge or a pole, perhaps sitting on a data point."""

from collections.abc import Iterator
from dataclasses import dataclass

import sympy as sp

from whyloss.derive.distributions.laws import Applied
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Assumptions, Factor
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.equations import roots

STEP = fn.Auxiliary("step", positive=True)  # it tends to 0 along an escape


@dataclass(frozen=True)
class Setting:
    """`symbol` takes `value`, which makes `left` equal to `right`, or tend to it."""

    symbol: sp.Symbol
    value: sp.Expr
    left: sp.Expr
    right: sp.Expr


def approaches(assumptions: Assumptions) -> Iterator[Setting]:
    """One slot at a time, to each place where a density may blow up."""
    for symbol, slot in _slots(assumptions).items():
        domain = assumptions.domains[symbol]
        if slot.is_predictor and len(assumptions.likelihood.slots) > 1:  # it may be the logarithm of a scale
            yield from (Setting(symbol, -side * sp.log(STEP), symbol, side * sp.oo) for side in (-1, 1))
        for end, inwards in ((domain.lower, 1), (domain.upper, -1)):
            if end.is_finite:
                yield Setting(symbol, end + inwards * STEP, symbol, end)
        if domain.lower.is_finite and not domain.upper.is_finite:
            yield Setting(symbol, 1 / STEP, symbol, sp.oo)
    for factor in assumptions.factors:
        for gap in _gaps(factor, assumptions):
            for symbol in (symbol for symbol in _slots(assumptions) if symbol in symbols_of(gap)):
                for value in roots(gap - STEP, symbol):
                    if (place := value.xreplace({STEP: sp.S.Zero})).has(sp.zoo, sp.nan, sp.oo, -sp.oo):
                        continue
                    yield Setting(symbol, value, symbol, place)


def anchors(factor: Factor, assumptions: Assumptions) -> Iterator[Setting]:
    """One slot at a time, put where a narrowing density keeps its peak on its variable."""
    variable = factor.variable
    pairs = [] if factor is assumptions.likelihood else [(variable, sp.S.Zero)]
    for node in sp.preorder_traversal(factor.density):
        if node.is_Add and variable in symbols_of(node):
            own, rest = node.as_independent(variable, as_Add=True)[::-1]
            pairs.append((-rest, own))
        elif node.is_Pow and symbols_of(node.exp) and variable in symbols_of(node.base):
            pairs.append((node.base, sp.S.One))
    means = (part.mean for part in factor.law.family() if isinstance(part, Applied))
    pairs += [(mean, variable) for mean in means if mean is not None]
    found = {
        (symbol, value): None
        for left, right in dict.fromkeys(pairs)
        for symbol in _slots(assumptions)
        if factor is assumptions.likelihood or symbol == variable
        for value in roots(left - right, symbol)
    }
    return (Setting(symbol, value, symbol, value) for symbol, value in found)


def widenings(assumptions: Assumptions) -> Iterator[Setting]:
    """A scale that grows slowly can keep a point near an edge inside the bulk."""
    for symbol, slot in _slots(assumptions).items():
        domain = assumptions.domains[symbol]
        if slot.is_shared and domain.lower.is_finite and not domain.upper.is_finite:
            yield Setting(symbol, -sp.log(STEP), symbol, sp.oo)


def _slots(assumptions: Assumptions) -> dict[sp.Symbol, Slot]:
    slots = (slot for factor in assumptions.factors for slot in factor.slots)
    return {slot.symbol: slot for slot in slots if not slot.is_summary}


def _gaps(factor: Factor, assumptions: Assumptions) -> list[sp.Expr]:
    """The distances to the edges of a support, and the bases of powers, that the unknowns can bring to 0."""
    gaps = [
        inwards * (need.expr - value)
        for need in factor.constraints
        for end, inwards in ((need.domain.lower, 1), (need.domain.upper, -1))
        for value in ([case.expr for case in end.args] if isinstance(end, sp.Piecewise) else [end])
        if value not in (sp.oo, -sp.oo)
    ]
    for node in sp.preorder_traversal(factor.density):
        if node.is_Pow and not assumptions.knowledge.nonnegative(node.exp):
            gaps.append(node.base)
    moving = (gap for gap in gaps if symbols_of(gap) & factor.variables and factor.variable in symbols_of(gap))
    return [gap for gap in dict.fromkeys(moving) if assumptions.knowledge.range(gap).low.value <= 0]
