"""The derivative of a term in a typical entry of each of its operands, through any sums over a vector's entries."""

from collections.abc import Sequence

import sympy as sp

from whyloss.derive.analysis.abbreviations import Abbreviations
from whyloss.derive.analysis.entry_derivatives import HERE, entry_derivatives
from whyloss.derive.analysis.spot_checks import SpotChecker
from whyloss.derive.analysis.term_derivatives import term_derivatives
from whyloss.derive.maps.forms import SumAlong
from whyloss.derive.maps.plates import Plate
from whyloss.derive.maps.predictors import Map
from whyloss.derive.maps.slots import Slot
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic.calculus import derivative
from whyloss.derive.symbolic.named_functions import Indicator

Slopes = list[tuple[Map, sp.Expr]]  # the derivative of a term in a typical entry of each map's value


def operand_derivatives(
    term: Term, slots: Sequence[Slot], names: Abbreviations, checker: SpotChecker
) -> dict[Slot, sp.Expr] | None:
    """`slots` names the maps. None if a derivative has no closed form, or passes through a matrix."""
    by_map = {slot.map: slot for slot in slots}
    waiting, found = _outer_slopes(term, names, checker), dict[Slot, sp.Expr]()
    if waiting is None:
        return None
    while waiting:
        # All that reaches a map is added up before it is passed on, so the deepest maps go last.
        map_ = max((one for one, _ in waiting), key=_depth)
        slope = sp.Add(*(part for one, part in waiting if one == map_))
        waiting = [pair for pair in waiting if pair[0] != map_]
        if not map_.inputs:
            found[by_map.get(map_) or Slot(map_.unknown, map_)] = slope
        elif (inner := _passed_on(map_, slope, by_map, checker)) is None:
            return None
        else:
            waiting += inner
    return found


def _depth(map_: Map) -> int:
    return 1 + max(map(_depth, map_.inputs), default=0)


def _outer_slopes(term: Term, names: Abbreviations, checker: SpotChecker) -> Slopes | None:
    slots = term.factor.slots
    if term.factor.law.has_classes and len(slots) > 1:  # its slots summarise one vector of scores
        (scores,), found = slots[0].map.inputs, entry_derivatives(term, checker)
        here = {HERE.position: scores.plates[-1].index, HERE.entry: scores.form}
        return [(scores, found.first.xreplace({HERE.share: found.share}).xreplace(here))]
    first = term_derivatives(term, names, checker, order=1).first
    return [(slot.map, first[at]) for at, slot in enumerate(slots)] if len(first) == len(slots) else None


def _passed_on(map_: Map, slope: sp.Expr, slots: dict[Map, Slot], checker: SpotChecker) -> Slopes | None:
    """One step of the chain rule: from the slope in a map's value to the slopes in its inputs."""
    if (formula := map_.entry_formula) is not None:
        own = {source: derivative(formula, slots[source].symbol) for source in map_.inputs}
        checker.slopes((formula, slots[source].symbol, part) for source, part in own.items())
        plate = map_.plates[-1]
        # A number that all entries share collects the slopes of them all.
        return [(one, slope * part if plate in one.plates else _sum(slope * part, plate)) for one, part in own.items()]
    source, *others = map_.inputs
    if others or not source.plates:
        return None
    plate = source.plates[-1]
    if (position := getattr(map_, "picked", None)) is not None:
        return [(source, slope * Indicator(sp.Eq(position, plate.index)))]
    if map_.form == SumAlong(source.form, plate.index, plate.size):
        return [(source, slope)]
    if map_.form == source.form - sp.log(SumAlong(sp.exp(source.form), plate.index, plate.size)):
        # A log-probability has the Jacobian I - 1·pᵀ, so the slope aₖ becomes aₖ - pₖ·Σ a.
        return [(source, slope - sp.exp(slots[map_].symbol) * _sum(slope, plate))]
    return None


def _sum(body: sp.Expr, plate: Plate) -> sp.Expr:
    number, rest = body.as_coeff_Mul()
    return number * SumAlong(rest, plate.index, plate.size)
