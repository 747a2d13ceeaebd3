"""The rows on which functions are audited, each with its exact loss, gradient and Hessian."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import product
from typing import Any

import numpy as np
import sympy as sp

from whyloss.audit.constants import Constants
from whyloss.audit.ladders import Steps, across_kinks, at_own_scale, rungs, towards_ends
from whyloss.codegen.verify.reference import Array, Jet, jet
from whyloss.codegen.verify.trials import CLASS_COUNT, Trials
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.maps import plates
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.steps.derivation import Derivation, Term
from whyloss.derive.symbolic.calculus import switches
from whyloss.derive.symbolic.cases import Case, cases_of
from whyloss.derive.symbolic.domains import REAL, Domain
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Values

_RESIDUALS = (0.0, 1e-6, -1e-6, 1e-3, -1e-3, 0.04, -0.04, 0.3, -0.3)
_GROUPS, _LADDERS, _ORDINARY_ROWS = 12, 4, 4
_CUTPOINTS = ((-0.7, 0.9), (0.2, 0.45), (-4.0, 6.5))
_NUDGE, _TRACE = 1e-13, 2.0**-106


@dataclass(frozen=True)
class Row:
    data: Values  # the response and every constant
    coordinates: tuple[float, ...]  # the predictors, flat
    group: int  # rows of a group share their data
    position: int  # in the columns of per-row constants
    reach: float  # how far out it lies; 0 for an ordinary row
    jet: Jet


@dataclass(frozen=True)
class _Operand:
    """An argument after the response: a number, or a vector of `size` numbers."""

    name: str
    per_row: bool
    domain: Domain = REAL
    symbol: sp.Symbol | None = None  # of a number
    size: int | None = None

    @property
    def is_shared_vector(self) -> bool:
        return self.size is not None and not self.per_row


def _operands(assumptions: Assumptions) -> list[_Operand]:
    symbols = {slot.map: slot.symbol for slot in assumptions.likelihood.slots}
    found = []
    for operand in assumptions.likelihood.operands:
        if operand.along is None:
            symbol = symbols[operand]
            found.append(_Operand(symbol.name, operand.per_row, assumptions.domains[symbol], symbol))
        else:
            size = int(operand.along.size.subs(plates.CLASS_COUNT, CLASS_COUNT))
            found.append(_Operand("eta" if operand.per_row else operand.unknown.name, operand.per_row, size=size))
    return found


@lru_cache(maxsize=16)
def _remembered(term: Term, constants: Hashable) -> dict[Hashable, Jet]:
    """Room for the exact values, which are most of an audit's work and the same for the next function."""
    return {}


class Rows:
    def __init__(self, derivation: Derivation, constants: Constants, within: float = math.inf) -> None:
        self.term, self.assumptions, self.constants = derivation.data, constants.assumptions, constants
        self.response = self.assumptions.response
        self._jets = _remembered(self.term, tuple(constants.fixed.items()))
        self._trials, self._sampler = Trials(self.assumptions), self.assumptions.sampler(seed=2)
        self.within, self._classed = within, self.term.factor.has_summaries
        self._operands = _operands(self.assumptions)
        # Each argument after the response, with the number of coordinates that it holds if it is a vector.
        self.predictors = {operand.name: operand.size for operand in self._operands}
        self._owners = [operand for operand in self._operands for _ in range(operand.size or 1)]  # by coordinate
        self.width = len(self._owners)
        self.shared_vector = next((operand.name for operand in self._operands if operand.is_shared_vector), None)
        self.objective_scale = float(
            Point(constants.fixed | {plates.ROW_COUNT: 1})(self.term.coefficient / self.term.weight)
        )

        self.all: list[Row] = []
        self.unreached: list[Case] = []
        for group, (position, data, places) in enumerate(self._groups()):
            self._add(group, position, data, places)
        self._visit_cases()
        self.ordinary = np.array([row.reach == 0 for row in self.all])
        self.smooth = np.array([np.isfinite(row.jet.allowed[3]).all() for row in self.all])
        self.groups = np.array([row.group for row in self.all])
        if self.ordinary.sum() < _GROUPS:
            wider = ", or a larger `within`" if within < math.inf else ""
            raise WhylossError(
                f"With these constants the loss is almost nowhere finite. Give more moderate values{wider}."
            )

    def _add(self, group: int, position: int, data: Values, places: dict[tuple[float, ...], float]) -> None:
        for coordinates, reach in places.items():
            with suppress(OverflowError, Undefined):  # float64 cannot hold the answer, so nothing is asked
                if self._allows(data, coordinates):
                    self.all.append(Row(data, coordinates, group, position, reach, self._jet(data, coordinates)))

    def _visit_cases(self) -> None:
        """Give each case of the density a group that climbs every rung, unless it has one already."""
        climbed = [row for row in self.all if row.group < _LADDERS // self.width]
        for case in cases_of(self.term.factor.density):
            if any(case.holds(self._values(row)) for row in climbed):
                continue
            if (found := self._reach(case, self._has_density)) is not None:
                (position, values), first = found, len(self.all)
                self._add(self.all[-1].group + 1 if self.all else 0, position, *self._around(values))
                climbed += self.all[first:]
            # Where the density is zero there is nothing to compare.
            elif self._reach(case, self._sampler.allows) or case.is_ruled_out(self.assumptions.knowledge):
                continue
            if not any(case.holds(self._values(row)) for row in self.all):
                self.unreached.append(case)

    def _values(self, row: Row) -> Values:
        return {**row.data, **self._trials.placement(row.data)(row.coordinates)}

    def _has_density(self, values: Values) -> bool:
        with suppress(Undefined):
            return self._sampler.allows(values) and bool(0 < Point(values)(self.term.factor.density) < np.inf)
        return False

    def _reach(self, case: Case, allowed: Callable[[Values], bool]) -> tuple[int, Values] | None:
        """A position in the columns of per-row constants, and values there that fall in the case."""
        given = self.constants.at(0)
        free = [slot.symbol for slot in self.term.factor.slots]
        free += [symbol for symbol in (self.response, *self.constants.symbols) if symbol not in given]
        for position, start in {row.group: (row.position, row) for row in self.all[::-1] if not row.reach}.values():
            if (values := case.reached(self._values(start), free, allowed)) is not None:
                return position, {symbol: float(value) for symbol, value in values.items()}
        return None

    def _around(self, values: Values) -> tuple[Values, dict[tuple[float, ...], float]]:
        """The data among these values, and the reach of each set of coordinates at which to try them."""
        data = {symbol: values[symbol] for symbol in (self.response, *self.constants.symbols)}
        reach = 5 * float(np.log10(max(map(abs, (1.0, *(values[s] for s in data if s in self.assumptions.per_row))))))
        places = {self._coordinates(values, 0): max(reach, 1.0)}
        with suppress(WhylossError):  # the data may allow few values of the predictors
            for _ in range(_ORDINARY_ROWS):
                places[self._coordinates(self._sampler.draw(data), 0)] = reach if reach > 10 else 0.0
        return data, {at: max(far, reach) for at, far in self._ladders(data, list(places), 0)} | places

    def arguments(self, coordinates: Sequence[float]) -> dict[str, Any]:
        waiting = list(coordinates)
        return {
            name: waiting.pop(0) if size is None else [waiting.pop(0) for _ in range(size)]
            for name, size in self.predictors.items()
        }

    def inputs(self, row: Row) -> dict[str, Any]:
        varying = [s for s in self.constants.symbols if s not in (*self.constants.fixed, *self.constants.absent)]
        own = {symbol.name: row.data[symbol] for symbol in varying}
        return {self.response.name: row.data[self.response], **self.arguments(row.coordinates), **own}

    @property
    def coverage(self) -> str:
        ranges = []
        for name in (self.response.name, *self.predictors):
            values = [self.inputs(row)[name] for row in self.all]
            ranges.append(f"{name} from {np.min(values):.10g} to {np.max(values):.10g}")
        return f"{len(self.all)} points ({', '.join(ranges)})"

    @cached_property
    def filler(self) -> tuple[Array, Array]:
        """A valid response and coordinates for each position in the columns of per-row constants."""
        columns, first = self.constants.columns, self.all[0]
        responses = np.full(self.constants.length, first.data[self.response])
        coordinates = np.tile(first.coordinates, (len(responses), 1))
        if any(need.free_symbols & columns.keys() for need in self.term.factor.requirements):
            table = np.column_stack(list(columns.values()))
            _, positions, kinds = np.unique(table, axis=0, return_index=True, return_inverse=True)
            drawn = [self._sampler.draw(self.constants.at(position)) for position in positions]
            responses = np.array([values[self.response] for values in drawn])[kinds.ravel()]
            coordinates = np.array([self._coordinates(values, 0) for values in drawn])[kinds.ravel()]
        return responses, coordinates

    def surroundings(self, row: Row) -> list[Jet]:
        """The row with more digits, and its closest neighbours: at a kink, any slope between the two sides is right."""
        found = []
        for index, direction in [(0, 0), *product(range(self.width), (-1, 1))]:
            nearby = list(row.coordinates)
            nearby[index] += direction * _NUDGE * (abs(nearby[index]) or 1)
            with suppress(OverflowError, Undefined):
                found.append(self._jet(row.data, nearby, careful=not direction))
        return found or [row.jet]

    def _jet(self, data: Values, coordinates: Sequence[float], careful: bool = False) -> Jet:
        key = (*data.values(), *coordinates, careful)
        if key not in self._jets:
            found = jet(self.term, self._trials.placement(data), coordinates, data, careful)
            # Second differences of a straight line leave a trace of rounding, which is no curvature.
            sizes = np.array([abs(x) or 1.0 for x in coordinates])
            trace = _TRACE * (1 + abs(found.exact[0])) / np.outer(sizes, sizes)
            found.exact[3][np.abs(found.exact[3]) < trace * (not careful)] = 0.0
            self._jets[key] = found
        return self._jets[key]

    def _allows(self, data: Values, coordinates: Sequence[float]) -> bool:
        if any(owner.per_row and abs(x) > self.within for owner, x in zip(self._owners, coordinates, strict=True)):
            return False
        if self._classed or (all(one.domain == REAL for one in self._operands) and not self.term.factor.constraints):
            return True
        return self._sampler.allows({**data, **self._trials.placement(data)(coordinates)})

    def _coordinates(self, drawn: Values, group: int) -> tuple[float, ...]:
        found: list[float] = []
        for operand in self._operands:
            if operand.is_shared_vector:
                values = list(_CUTPOINTS[group // CLASS_COUNT % len(_CUTPOINTS)])
            elif operand.symbol is None:
                values = [round(self._sampler.random.uniform(-2.5, 2.5), 3) for _ in range(operand.size or 1)]
            else:
                values = [drawn[operand.symbol]]
            # The remainder brings a predictor that was drawn too large into the range.
            found += [math.fmod(value, self.within) for value in values] if operand.per_row else values
        return tuple(found)

    def _groups(self) -> Iterator[tuple[int, Values, dict[tuple[float, ...], float]]]:
        """(position, data, the reach of each set of coordinates), ordinary data first."""
        domain = self.assumptions.response_domain
        labels = list(map(float, range(CLASS_COUNT) if self._classed else domain.values))
        edges = [(domain.lower, domain.lower_closed), (domain.upper, domain.upper_closed)]
        first = labels[::-1] or [float(at) for at in (*(end for end, closed in edges if closed), *domain.also)]
        ordinary = (first * _GROUPS if labels else [*first, *[None] * _GROUPS])[: max(_GROUPS, len(first))]
        far = [] if labels else [(y, reach) for y, reach in towards_ends(domain) if not domain.integer or y == int(y)]
        columns = self.constants.columns.values()
        positions = [int(pick(column)) for column in columns for pick in (np.argmin, np.argmax)]
        positions += self._sampler.random.sample(range(self.constants.length), min(self.constants.length, _GROUPS))
        for group, (y, reach) in enumerate([*((y, 0.0) for y in ordinary), *far]):
            position = positions[group % len(positions)]
            fixed = self.constants.at(position) | ({} if y is None else {self.response: y})
            try:
                drawn = self._sampler.draw(fixed, attempts=60 if y is not None else 400)
                data = {symbol: drawn[symbol] for symbol in (self.response, *self.constants.symbols)}
                draws = [drawn, *(self._sampler.draw(data) for _ in range(2 if reach else _ORDINARY_ROWS - 1))]
            except WhylossError:  # these constants rule this response out
                continue
            places = {self._coordinates(values, group): reach for values in draws}
            if not reach:
                places = places | dict(self._ladders(data, list(places), group)) | places
            yield position, data, places

    def _ladders(
        self, data: Values, starts: list[tuple[float, ...]], group: int
    ) -> Iterator[tuple[tuple[float, ...], float]]:
        """Move one coordinate at a time. The first groups climb every rung, and the others share them out."""
        for index, owner in enumerate(self._owners):
            if owner.is_shared_vector:
                continue
            steps = rungs()
            if owner.domain != REAL or self.term.factor.constraints:
                steps += towards_ends(owner.domain)
            if not self._classed:
                steps += [(data[self.response] + residual, 1.0) for residual in _RESIDUALS]
            stride = 1 if group < _LADDERS // self.width else 4 * self.width
            start = starts[index % len(starts)]
            steps = steps[group % stride :: stride]
            if group < 2 and not self._classed:
                steps += self._particular(data, start, index)
            if owner.per_row and self.within < math.inf:
                steps += [(side * self.within, max(self.within, 1.0)) for side in (-1, 1)]
            for value, reach in steps:
                yield (*start[:index], value, *start[index + 1 :]), reach

    def _particular(self, data: Values, start: tuple[float, ...], index: int) -> Steps:
        """The steps that depend on this density's own scale and kinks."""
        factor, place = self.term.factor, self._trials.placement(data)

        def along(formula: sp.Expr, value: float) -> float:
            try:
                return float(Point({**data, **place((*start[:index], value, *start[index + 1 :]))})(formula))
            except Undefined:
                return np.nan

        steps = at_own_scale(partial(along, sp.log(factor.density, evaluate=False)), start[index])
        for switch in switches(factor.density, factor.variables):
            centres = (data[self.response], start[index])
            steps += next(filter(None, (across_kinks(partial(along, switch), centre) for centre in centres)), [])
        return steps
