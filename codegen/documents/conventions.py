"""The objective as a document states it: with no λ for a plain number, and with ½ before each square on request."""

from dataclasses import replace

import sympy as sp

from whyloss.derive.analysis.entry_derivatives import summaries_of
from whyloss.derive.maps.summaries import ENTRY
from whyloss.derive.steps.derivation import Derivation, Term
from whyloss.derive.steps.rules import derive

_HALVED_SCALES = {"sum": "half", "mean": "half-mean"}


def as_stated(derivation: Derivation, halves: bool) -> Derivation:
    """It has the same minimiser as `derivation`."""
    if halves and _is_quadratic(derivation.data) and derivation.scale in _HALVED_SCALES:
        derivation = derive(derivation.assumptions, _HALVED_SCALES[derivation.scale])
    lambdas, penalties = dict(derivation.lambdas), []
    for term in derivation.penalties:
        lam = term.coefficient
        if lam in lambdas and not lambdas[lam].free_symbols:
            term = replace(term, coefficient=lambdas.pop(lam))
        elif lam in lambdas and halves and _is_quadratic(term):
            lambdas[lam], term = 2 * lambdas[lam], replace(term, coefficient=lam / 2)
        penalties.append(term)
    if tuple(penalties) == derivation.penalties:
        return derivation
    steps = tuple(step for step in derivation.steps if lambdas or step.rule != "name lambda")
    return replace(derivation, steps=steps, penalties=tuple(penalties), lambdas=lambdas)


def _is_quadratic(term: Term) -> bool:
    body = term.body.xreplace({symbol: summary.term(ENTRY) for symbol, summary in summaries_of(term).items()})
    variables = [ENTRY, *(slot.symbol for slot in term.factor.slots)]
    return bool(body.is_polynomial(*variables)) and sp.total_degree(body, *variables) == 2
