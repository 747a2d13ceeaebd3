"""What verification asks, besides, of a module that can be differentiated in its constants."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from whyloss.codegen.layout import Layout
from whyloss.codegen.verify.reference import jet
from whyloss.codegen.verify.trials import Trial
from whyloss.derive.assumptions import Slot


def constant_claims(
    layout: Layout, module: Any, trial: Trial, row_arguments: Sequence[Any], careful: bool
) -> Iterator[tuple[str, Any, Any, Any]]:
    """The derivatives of one row's `nll` in the predictors and the constants together."""
    names, data, slots = getattr(module, "smooth", ()), layout.derivation.data, layout.slots
    constants = [one for one in layout.assumptions.likelihood_constants if layout.names.shown(one.symbol) in names]
    row = trial.data[0]
    # At the edge of a constant's domain there is no derivative to compare.
    inside = all(float(one.domain.lower) < row[one.symbol] < float(one.domain.upper) for one in constants)
    if (
        len(trial.data) > 1
        or not constants
        or not inside
        or any(slot.kind not in ("linear", "scalar") for slot in slots)
    ):
        return
    moving = (*slots, *(Slot(one.symbol, "scalar", one.symbol) for one in constants))
    symbols = [slot.symbol for slot in moving]
    point = [float(value[0]) for value in row_arguments[1 : 1 + len(slots)]] + [row[one.symbol] for one in constants]
    term = replace(data, factor=replace(data.factor, slots=moving))
    exact = jet(term, lambda at: dict(zip(symbols, at, strict=True)), point, row, careful)
    computed = cache(lambda: module.in_constants(point, *row_arguments))
    yield "nll, first in the constants", lambda: computed()[0], exact.exact[2], exact.allowed[2]
    yield "nll, second in the constants", lambda: computed()[1], exact.exact[3], exact.allowed[3]
