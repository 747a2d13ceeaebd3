"""A factor's log density as pieces, each a scalar formula that is summed over some plates."""

from dataclasses import dataclass

import sympy as sp

from whyloss.derive.maps.forms import SumAlong
from whyloss.derive.maps.plates import Plate
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.tidying import distributed


@dataclass(frozen=True)
class Piece:
    formula: sp.Expr
    plates: tuple[Plate, ...]


def pieces_of(term: Term) -> list[Piece]:
    """A multiple of a sum over elements becomes a piece over that plate too, written in the typical element."""
    factor, forms = term.factor, term.factor.forms
    sums = {
        slot.symbol: plate
        for slot in factor.slots
        if isinstance(form := forms.get(slot.symbol), SumAlong) and slot.is_summary
        for plate in slot.map.inputs[0].plates
        if plate.size == form.args[2]
    }
    inner = {forms[slot.symbol]: slot.symbol for slot in factor.inner_slots if slot.symbol in forms}
    found: dict[tuple[Plate, ...], sp.Expr] = {}
    for part in distributed(-term.nll, lambda total: bool(symbols_of(total) & sums.keys())):
        multiple, total = part.as_independent(*sums, as_Add=False) if sums else (part, None)
        plates = factor.plates
        if along := sums.get(total):
            part, plates = multiple * forms[total].args[0].xreplace(inner), (*plates, along)
        found[plates] = found.get(plates, sp.S.Zero) + part
    return [Piece(formula, plates) for plates, formula in found.items()]
