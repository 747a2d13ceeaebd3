"""The curvature that a booster is given for each predictor: it divides by it, so it must be positive."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import sympy as sp

from whyloss.codegen.kernels.row_terms import Cases, Derivatives, differentiate
from whyloss.derive.analysis.fisher import fisher_information
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.calculus import derivative, symbols_of
from whyloss.derive.symbolic.domains import POSITIVE, Requirement
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.precise import Point, Undefined

_FAR, _FADED = 1_000, 1e-4


@dataclass(frozen=True)
class Curvature:
    kind: Literal["exact", "fisher", "bound"]
    information: sp.Expr | None = None


def curvatures(derivation: Derivation) -> dict[sp.Symbol, Curvature]:
    """The exact one where that is provably positive, else the Fisher information, else a bound."""
    data, assumptions = derivation.data, derivation.assumptions
    information = cache(lambda: fisher_information(derivation))
    # A row with no exposure or no trials has no slope either, so it does not count against the exact curvature.
    knowledge = assumptions.knowledge
    for constant in assumptions.likelihood_constants:
        if constant.domain.lower == 0 and not constant.domain.values and not constant.domain.upper.is_finite:
            knowledge = knowledge.given(Requirement(constant.symbol, POSITIVE, ""))
    found = {}
    for position, slot in enumerate(data.factor.slots):
        if not slot.is_predictor:
            continue
        terms = differentiate(data.nll, (slot.symbol,), knowledge, response=assumptions.response, orders=(1, 2))
        positive = _positive(terms, knowledge)
        matrix = information() if not positive or _fades(derivation, slot.symbol) else None
        entry = None if matrix is None else matrix[position, position]
        # A Fisher information that moves with the predictor may fade just as the exact curvature does.
        if entry is not None and not (positive and slot.symbol in symbols_of(entry)):
            found[slot.symbol] = Curvature("fisher", entry)
        else:
            found[slot.symbol] = Curvature("exact" if positive else "bound")
    return found


def _positive(terms: Cases | Derivatives, knowledge: Knowledge) -> bool:
    if isinstance(terms, Cases):
        return _positive(terms.if_true, knowledge) and _positive(terms.if_false, knowledge)
    slope, curvature = terms.stages[1][0], terms.stages[2][0]
    # A case in which the loss is constant, as with nothing in stock, asks for no step.
    return slope == 0 or knowledge.positive(curvature)


def _fades(derivation: Derivation, predictor: sp.Symbol) -> bool:
    """Whether the curvature dies away on both sides, as log cosh's does: a large residual then meets a zero."""
    if derivation.assumptions.response_domain.discrete:
        return False
    curvature = derivative(derivative(derivation.data.nll, predictor), predictor)
    values = derivation.assumptions.sampler().draw()
    try:
        with mp.workdps(30):
            near, *far = (abs(Point(values | {predictor: at})(curvature)) for at in (values[predictor], -_FAR, _FAR))
    except Undefined:
        return False
    return bool(max(far) < _FADED * near)
