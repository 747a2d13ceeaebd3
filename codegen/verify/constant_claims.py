"""What verification asks, besides, of a torch or JAX module: derivatives in the constants, and answers in float32."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from whyloss.codegen.targets.networks.dialects import JaxDialect, TorchDialect
from whyloss.codegen.targets.networks.float32 import allowance, nudged
from whyloss.codegen.targets.networks.terms import Term
from whyloss.codegen.targets.plan import Plan
from whyloss.codegen.verify.reference import Effort, jet
from whyloss.codegen.verify.survey import Survey
from whyloss.codegen.verify.whole_data import Claim, WholeData
from whyloss.derive.maps.predictors import Identity
from whyloss.derive.maps.slots import Slot

_LARGEST_IN_FLOAT32 = 1e30


def constant_claims(whole: WholeData, effort: Effort) -> Iterator[Claim]:
    """None for a module of another target."""
    target = getattr(whole.module, "autodiff", None)
    if target is None or not whole.trial.feasible or not whole.layout.scalar_rows:
        return
    term = _nll(whole.survey, target)
    yield from _in_float32(whole.module, term, whole.row_arguments, "nll")
    if len(whole.trial.data) == 1:
        yield from _in_constants(whole, term, effort)
    elif not term.plan.summaries and (box := term.trial.ordinary_range):
        with np.errstate(all="ignore"):
            rows = list(term.trial.rows(box, seed=1).values())  # not those that found the range
        yield from _in_float32(whole.module, term, rows, "nll over its ordinary range")


@lru_cache(maxsize=2)
def _nll(survey: Survey, target: str) -> Term:
    plan = Plan(survey.layout.derivation, None, survey.ranges)
    return Term(plan, plan.nll, TorchDialect if target == "torch" else JaxDialect)


def _in_constants(whole: WholeData, term: Term, effort: Effort) -> Iterator[Claim]:
    """The derivatives of one row's `nll` in the predictors and the constants together."""
    layout, row, variables = whole.layout, whole.trial.data[0], term.kernels[-1].variables
    constants = [one for one in layout.assumptions.likelihood_constants if one.symbol in variables]
    # At the edge of a constant's domain there is no derivative to compare.
    inside = all(float(one.domain.lower) < row[one.symbol] < float(one.domain.upper) for one in constants)
    if not constants or not inside or term.plan.summaries:
        return
    data, arguments = layout.derivation.data, whole.row_arguments
    moving = (*layout.slots, *(Slot(one.symbol, Identity(one.symbol)) for one in constants))
    symbols = [slot.symbol for slot in moving]
    places = tuple(term.formula.inputs.index(symbol) for symbol in symbols)
    point = [float(np.ravel(arguments[place])[0]) for place in places]
    in_all = replace(data, factor=replace(data.factor, slots=moving))
    exact = jet(in_all, lambda at: dict(zip(symbols, at, strict=True)), point, row, effort > Effort.PLAIN)
    computed = cache(lambda: whole.module.in_arguments(places, *arguments))
    yield Claim("nll, first in the constants", lambda: computed()[0], exact.exact.gradient, exact.allowed.gradient)
    yield Claim("nll, second in the constants", lambda: computed()[1], exact.exact.hessian, exact.allowed.hessian)


def _in_float32(module: Any, term: Term, arguments: Sequence[Any], name: str) -> Iterator[Claim]:
    """The value and the backward pass, against those in float64, which the other claims compare with mpmath."""
    places = tuple(range(1, 1 + len(term.plan.operands)))
    with np.errstate(all="ignore"):
        narrow = [np.asarray(value, dtype=np.float32) for value in arguments]
    wide = [value.astype(np.float64) for value in narrow]
    exact, moved = module.with_slopes(places, *wide), []
    for place in places:
        # Every other entry moves, since a loss may ignore what all of a vector's entries do together.
        is_moved = np.arange(wide[place].shape[-1]) % 2 == 0 if term.plan.operands[place - 1].is_vector else True
        nearby = np.where(is_moved, nudged(wide[place]), wide[place])
        moved.append(module.with_slopes(places, *wide[:place], nearby, *wide[place + 1 :]))
    computed = cache(lambda: module.with_slopes(places, *narrow))

    for at, truth in enumerate(exact):
        # A row that float32 cannot hold has no answer to compare.
        loss = np.abs(exact[0]) if exact[0].shape == truth.shape else np.abs(exact[0]).max()
        is_held = (np.abs(truth) < _LARGEST_IN_FLOAT32) & (loss < _LARGEST_IN_FLOAT32)

        def got(at: int = at, is_held: Any = is_held) -> Any:
            found = computed()[at]
            return (np.where(np.isfinite(found), found, exact[at]) if term.may_overflow else found)[is_held]

        if is_held.any():
            allowed = allowance(truth, at == 0, [other[at] for other in moved])
            yield Claim(f"{name} in float32{', first' if at else ''}", got, truth[is_held], allowed[is_held])
