"""The score and the observed information, in the user's own unknowns."""

import sympy as sp
from sympy.core.function import ArgumentIndexError

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.model.indexing import indexed
from whyloss.derive.model.totals import ElementOf, total
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.calculus import derivative
from whyloss.derive.symbolic.functions import Auxiliary

# For one unknown: each slot that it moves, with the slot's derivative in it.
Chain = list[tuple[sp.Symbol, sp.Expr]]


def score(derivation: Derivation) -> sp.Matrix:
    return sp.Matrix([_differentiated(derivation, chain) for chain in _chains(derivation, "l")])


def information(derivation: Derivation) -> sp.Matrix:
    rows, columns = _chains(derivation, "l"), _chains(derivation, "m")
    return sp.Matrix([[-_differentiated(derivation, a, b) for b in columns] for a in rows])


def _chains(derivation: Derivation, index: str) -> list[Chain]:
    assumptions, element = derivation.assumptions, Auxiliary(index, integer=True, positive=True)
    slots = list(dict.fromkeys(slot for factor in assumptions.observed for slot in factor.slots))
    if assumptions.latent:
        raise WhylossError("The score of a model with latent variables is no single formula. See the document.")
    for slot in slots:
        is_linear = slot.row and slot.is_predictor and not (slot.map.along or slot.map.labels)
        if not (slot.is_shared or is_linear):
            raise WhylossError(
                f"{slot.unknown} is neither a number nor the weights of w @ x, so its score is no single formula. "
                "See the document, or call the derivatives of the compiled module."
            )
    return [
        [
            (slot.symbol, ElementOf(slot.row, element) if slot.row else sp.S.One)
            for slot in slots
            if slot.unknown == unknown.symbol
        ]
        for unknown in derivation.assumptions.unknowns
    ]


def _differentiated(derivation: Derivation, *chains: Chain) -> sp.Expr:
    totals = []
    for term in derivation.observed:
        body = -term.weight * term.body
        try:
            for chain in chains:
                body = sp.Add(*(derivative(body, slot) * factor for slot, factor in chain))
        except ArgumentIndexError as error:
            raise WhylossError(f"SymPy has no derivative for this model ({error}). Make that argument known.") from None
        totals.append(total(body, term.index))
    return indexed(sp.Add(*totals), derivation.assumptions)
