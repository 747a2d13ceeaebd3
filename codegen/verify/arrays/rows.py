"""The per-row functions of a model with vectors: at ordinary rows, and with some entries far out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from whyloss.codegen.kernels.ranges import Bound
from whyloss.codegen.targets.plan import Operand
from whyloss.codegen.verify.arrays.trials import Arrays, ArrayTrials, first_found
from whyloss.codegen.verify.claims import Call, Caller, Claim, compared_claims
from whyloss.codegen.verify.reference import Array, Effort, Reference
from whyloss.codegen.verify.report import Comparison, describe
from whyloss.derive.model.assumptions import Variable
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Values, holds

_ORDINARY_ROWS, _MOST_MOVING = 3, 12
_PREDICTORS, _LARGE, _SMALL = (
    (4.5, 9.5, 19.25, 38.5, 95.0, 290.0, 700.0),
    (1e2, 1e4, 1e6, 1e9),
    (1e-2, 1e-4, 1e-6, 1e-8),
)


@dataclass(frozen=True, eq=False)
class RowPoint:
    """One row. Derivatives are compared in the entries `moving`, since each costs as many evaluations as there are."""

    trials: ArrayTrials
    region: str
    data: Arrays
    operands: dict[Operand, Array]
    moving: Sequence[int]
    limit: Bound | None = None  # what would leave this point out, and admit the one before it on its ladder

    @cached_property
    def _entries(self) -> Values:
        pairs = ((self.trials.operands[operand].ravel(), values.ravel()) for operand, values in self.operands.items())
        return {symbol: float(value) for pair in pairs for symbol, value in zip(*pair, strict=True)}

    @cached_property
    def _reference(self) -> Reference:
        symbols, numbers = list(self._entries), self.trials.numbers(self.data) | self._entries
        return self.trials.reference(self.trials.written(self.data, True), [symbols[at] for at in self.moving], numbers)

    @property
    def is_valid(self) -> bool:
        point = Point(self.trials.numbers(self.data) | self._entries)
        return all(holds(need, point) for need in self.trials.written(self.data, True).requirements)

    @property
    def point(self) -> str:
        shown = self._entries | self.trials.numbers(self.data)
        return describe({symbol.name.replace(" ", ""): x for symbol, x in shown.items() if np.isfinite(x)})

    def is_within(self, bounds: Sequence[Bound]) -> bool:
        arrays = self.data | {operand.symbol: values for operand, values in self.operands.items()}
        return all(
            bound.admits(float(bound.expr.xreplace({symbol: sp.Float(value)})))
            for bound in bounds
            for symbol in bound.symbols
            for value in arrays[symbol].ravel()
        )

    def claims(self, module: Any, effort: Effort) -> Iterator[Claim]:
        plan, jet, claim = self.trials.plan, self._reference.jet(effort), Caller(module)
        by_name = {plan.names(symbol): values for symbol, values in self.data.items()}
        by_name |= {operand.name: values for operand, values in self.operands.items()}
        shared = plan.spelled(self.trials.shared)
        arguments = [by_name[name] if name in shared else by_name[name][None] for name in plan.signatures["nll"]]
        yield claim("nll", Call("nll", arguments, {}), jet.exact.value, jet.allowed.value)
        if not hasattr(module, "nll_derivatives"):
            return
        at = list(self.moving)
        for part, name, places in ((0, "first", (0, at)), (1, "second", (0, *np.ix_(at, at)))):
            exact, allowed = (side[2 + part] for side in (jet.exact, jet.allowed))
            whole = claim(f"nll_derivatives, {name}", Call("nll_derivatives", arguments, {}, part), exact, allowed)
            if len(at) == len(self._entries):
                yield whole
            else:
                yield whole._replace(compute=lambda one=whole, at=places: np.asarray(one.compute())[at], call=None)  # type: ignore[misc]

    def compared(self, module: Any) -> list[Comparison]:
        """Raises OverflowError or Undefined where there is no exact answer to compare."""
        for effort in Effort:
            found = compared_claims(self.region, self.point, list(self.claims(module, effort)))
            if all(one.ok for one in found):
                break
        return found


class RowSurvey:
    def __init__(self, trials: ArrayTrials) -> None:
        self.trials = trials

    @cached_property
    def points(self) -> list[RowPoint]:
        """The ordinary rows first. On each ladder, the milder values come first."""
        trials = self.trials
        ordinary = [first_found(lambda labels=one: self._ordinary(labels)) for one in trials.labels(_ORDINARY_ROWS)]  # type: ignore[misc]
        count = len(ordinary[0].moving)
        # The first row is compared in every entry or, where they are many, in each group of them in turn.
        groups = -(-count // _MOST_MOVING)
        points = [replace(ordinary[0], moving=range(first, count, groups)) for first in range(groups)]
        points += [replace(one, moving=_some(count, turn)) for turn, one in enumerate(ordinary[1:])]
        start = 0
        for operand in trials.plan.operands:
            for turn, (region, values, limit) in enumerate(_ladders(operand, ordinary[0].operands[operand], True)):
                base = ordinary[turn % len(ordinary)]
                moving = _some(count, turn, start)
                points.append(RowPoint(trials, region, base.data, base.operands | {operand: values}, moving, limit))
            start += ordinary[0].operands[operand].size
        for variable in (*trials.seen, *trials.plan.row_constants):
            if trials.levels(variable) is None:
                for turn, (region, values, limit) in enumerate(_ladders(variable, ordinary[0].data[variable.symbol])):
                    data = ordinary[0].data | {variable.symbol: values}
                    points.append(RowPoint(trials, region, data, ordinary[0].operands, _some(count, turn), limit))
        return [point for point in points if point.is_valid]

    def _ordinary(self, labels: dict[sp.Symbol, int]) -> RowPoint | None:
        trials, shared = self.trials, self.trials.draw_shared()
        operands = {one: trials.draw(one, trials.shape(one.axes)) for one in trials.plan.operands}
        point = RowPoint(trials, "ordinary", shared, operands, range(sum(map(np.size, operands.values()))))
        row = trials.draw_row(trials.numbers(shared) | point._entries, labels, by_operands=True)
        return None if row is None else replace(point, data=shared | row)

    def confirmed(self, draft: Any) -> tuple[tuple[Bound, ...], list[Comparison]]:
        """Bounds on single entries that leave out every miss, and the misses that no bound can leave out."""
        bounds, faults = list[Bound](), []
        for point in self.points:
            if not point.is_within([bound for bound in bounds if not bound.for_curvature]):
                continue
            try:
                misses = [one for one in point.compared(draft) if not one.ok]
            except (OverflowError, Undefined):
                continue
            in_curvature = all(one.quantity.endswith("second") for one in misses)
            if not misses or (in_curvature and not point.is_within(bounds)):
                continue
            if point.limit is None:
                faults += misses
                continue
            new = replace(point.limit, for_curvature=in_curvature)
            bounds = [bound for bound in bounds if replace(bound, limit=new.limit) != new] + [new]
        return tuple(bounds), faults


def _some(count: int, turn: int, first: int | None = None) -> list[int]:
    """Up to three of `count` entries, and other ones at each turn."""
    start = turn % count if first is None else first
    return sorted({start, (start + 1) % count, (start + 2 + turn) % count})


def _ladders(
    variable: Variable | Operand, ordinary: Array, is_operand: bool = False
) -> Iterator[tuple[str, Array, Bound | None]]:
    """An array with its first entry far out, and with all of them so: (region, the array, a bound that refuses it)."""
    symbol, domain = variable.symbol, variable.domain
    if variable.covariance:
        for size in (_SMALL[-1], _LARGE[-1]):
            yield f"{symbol} {'large' if size > 1 else 'small'}", size * ordinary, None
        yield f"{symbol} nearly singular", 1e-6 * ordinary + np.ones_like(ordinary), None
        return
    if domain.values or getattr(variable, "increasing", False):
        return
    lower, upper = float(domain.lower), float(domain.upper)
    sizes = _PREDICTORS if is_operand and lower == -np.inf else _LARGE
    ladders = [("large", sizes, 1.0)] if upper == np.inf and not variable.simplex else []
    ladders += [("in the lower tail", sizes, -1.0)] if lower == -np.inf else []
    ladders += [("small", _SMALL, 1.0)] if lower == 0 and not domain.integer else []
    for name, rungs, sign in ladders:
        for before, size in zip((None, *rungs), rungs, strict=False):
            limit = None if before is None else Bound(int(sign) * symbol, before, size > 1, allows_zero=size < 1)
            for values in _with_extreme(ordinary, sign * size, variable.simplex, domain.integer):
                yield f"{symbol} {name}", values, limit


def _with_extreme(ordinary: Array, extreme: float, is_simplex: bool, is_whole: bool) -> Iterator[Array]:
    one, every = ordinary.copy(), np.full(ordinary.shape, extreme)
    one.flat[0] = extreme
    if is_simplex:  # the last entry takes what is left
        for shares in (one, every):
            shares[..., -1] = 1.0 - shares[..., :-1].sum(-1)
    else:  # the entries stay apart, and on the mild side of the extreme
        spread = np.linspace(1.0, 0.99 if abs(extreme) > 1 else 1.5, ordinary.size).reshape(ordinary.shape)
        every = np.round(every * spread) if is_whole else every * spread
    yield from (one, every) if ordinary.size > 1 else (one,)
