"""What verification asks, besides, of a module that can be differentiated in its constants."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from whyloss.codegen.verify.reference import Effort, jet
from whyloss.codegen.verify.whole_data import Claim, WholeData
from whyloss.derive.maps.predictors import Identity
from whyloss.derive.maps.slots import Slot


def constant_claims(whole: WholeData, effort: Effort) -> Iterator[Claim]:
    """The derivatives of one row's `nll` in the predictors and the constants together."""
    layout, module, trial, row_arguments = whole.layout, whole.module, whole.trial, whole.row_arguments
    names, data, slots = getattr(module, "smooth", ()), layout.derivation.data, layout.slots
    constants = [one for one in layout.assumptions.likelihood_constants if layout.names.shown(one.symbol) in names]
    row = trial.data[0]
    # At the edge of a constant's domain there is no derivative to compare.
    inside = all(float(one.domain.lower) < row[one.symbol] < float(one.domain.upper) for one in constants)
    if (
        len(trial.data) > 1
        or not trial.feasible
        or not constants
        or not inside
        or any(slot.is_summary for slot in slots)
    ):
        return
    moving = (*slots, *(Slot(one.symbol, Identity(one.symbol)) for one in constants))
    symbols = [slot.symbol for slot in moving]
    point = [float(value[0]) for value in row_arguments[1 : 1 + len(slots)]] + [row[one.symbol] for one in constants]
    term = replace(data, factor=replace(data.factor, slots=moving))
    exact = jet(term, lambda at: dict(zip(symbols, at, strict=True)), point, row, effort > Effort.PLAIN)
    computed = cache(lambda: module.in_constants(point, *row_arguments))
    yield Claim("nll, first in the constants", lambda: computed()[0], exact.exact.gradient, exact.allowed.gradient)
    yield Claim("nll, second in the constants", lambda: computed()[1], exact.exact.hessian, exact.allowed.hessian)
