"""Small random arrays that satisfy a model's domains and requirements."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from whyloss.codegen.targets.plan import Operand, Plan
from whyloss.codegen.verify.arrays.expansion import INFINITIES, Expansion, Written, entry_symbols
from whyloss.codegen.verify.reference import Array, Reference
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.maps.plates import CLASS_COUNT, OVER_ROWS, Plate, over_columns
from whyloss.derive.model.assumptions import Unknown, Variable
from whyloss.derive.symbolic.domains import REAL
from whyloss.derive.symbolic.precise import Point
from whyloss.derive.symbolic.sampling import Sampler, Values, holds

_ATTEMPTS = 60
_SIZES = {"element": 3, "level": 4, "factor": 2, "column": 2}  # unequal, so that a wrong axis shows

Arrays = dict[sp.Symbol, Array]


@dataclass(frozen=True)
class DataSet:
    params: Array
    shared: Arrays  # the constants that all rows share
    rows: Sequence[Arrays]
    weights: Array


class ArrayTrials:
    def __init__(self, plan: Plan) -> None:
        self.plan, assumptions = plan, plan.assumptions
        has_elements = any(plate.noun == "element" for plate in plan.plates)
        self.sizes = {
            symbol: _SIZES.get(plate.noun, 2 if has_elements else 3)
            for plate in plan.plates
            for symbol in plate.size.free_symbols
        }
        for label in assumptions.labels:
            if label.levels and label.domain.upper.is_finite:
                self.sizes[label.levels.size] = int(label.domain.upper) + 1
        designs = [row for row in assumptions.rows if row not in plan.names]
        seen = [one for one in plan.observations if one != plan.layout.latent_class]
        self.seen = sorted(seen, key=lambda one: one.symbol == assumptions.response)
        self.per_row: list[Variable] = [Variable(row, REAL, (OVER_ROWS, over_columns(row))) for row in designs]
        self.per_row += [one for one in assumptions.constants if one.per_row] + self.seen
        self.shared = [one for one in assumptions.constants if not one.per_row]
        self.symbols = {one.symbol: self._symbols(one) for one in (*self.per_row, *self.shared)}
        self._random, self._sampler = np.random.default_rng(3), Sampler({}, seed=3)
        self._written: dict[Any, Written] = {}

    def shape(self, plates: Iterable[Plate]) -> tuple[int, ...]:
        return tuple(int(plate.size.xreplace(self.sizes)) for plate in plates if plate != OVER_ROWS)

    def _symbols(self, variable: Variable) -> Any:
        return entry_symbols(variable.symbol.name, self.shape(variable.plates))

    def levels(self, variable: Variable) -> int | None:
        """How many values a label takes. A class that cutpoints order is one too."""
        if variable.levels:
            return self.shape([variable.levels])[0]
        is_response = variable.symbol == self.plan.layout.response and variable.domain.integer
        is_class = is_response and any(slot.map.entrywise for slot in self.plan.layout.slots)
        return self.sizes.get(CLASS_COUNT) if is_class and variable.plates == (OVER_ROWS,) and self._picks else None

    @cached_property
    def _picks(self) -> bool:
        """Whether the response is a position in some vector."""
        layout = self.plan.layout
        return any(slot.map.entrywise and slot.map.form.has(layout.response) for slot in layout.slots)

    # The unknowns and the operands, in symbols

    @cached_property
    def flat(self) -> dict[sp.Symbol, Any]:
        """Each unknown's entries as the flat array holds them."""
        found = {}
        for unknown in self.plan.assumptions.unknowns:
            shape = self.shape(unknown.plates)
            if unknown.covariance:
                shape = (*shape[:-2], shape[-1] * (shape[-1] + 1) // 2)
            found[unknown.symbol] = entry_symbols(f"flat {unknown.symbol}", shape)
        return found

    @cached_property
    def coordinates(self) -> list[sp.Symbol]:
        return [symbol for entries in self.flat.values() for symbol in entries.ravel()]

    @cached_property
    def unknowns(self) -> dict[sp.Symbol, Any]:
        """Each unknown in its own shape, from the flat array."""
        found = {}
        for unknown in self.plan.assumptions.unknowns:
            entries = self.flat[unknown.symbol]
            if unknown.simplex:
                entries = entries / entries.sum(-1, keepdims=True)
            elif unknown.covariance:
                root = np.full(self.shape(unknown.plates), sp.S.Zero, dtype=object)
                places = [(i, j) for i in range(root.shape[-1]) for j in range(i + 1)]
                for at, (i, j) in enumerate(places):
                    root[..., i, j] = entries[..., at][()]
                entries = root @ root.swapaxes(-1, -2)
            found[unknown.symbol] = entries
        return found

    @cached_property
    def operands(self) -> dict[Operand, Any]:
        return {one: entry_symbols(f"{one.name} ", self.shape(one.axes)) for one in self.plan.operands}

    def expansion(self, row: Mapping[sp.Symbol, Array], by_operands: bool) -> Expansion:
        """At a row's labels: in the flat array, or in the operands' own entries."""
        labels = {one.symbol: np.array(int(row[one.symbol])) for one in self.per_row if self._is_label(one, row)}
        if not by_operands:
            return Expansion(self.plan, self.sizes, self.symbols | self.unknowns | labels)
        # Only the symmetric part of a covariance counts.
        given = {one: (x + x.swapaxes(-1, -2)) / 2 if one.covariance else x for one, x in self.operands.items()}
        return Expansion(self.plan, self.sizes, self.symbols | labels, given)

    def _is_label(self, variable: Variable, row: Mapping[sp.Symbol, Array]) -> bool:
        return variable.symbol in row and self.levels(variable) is not None

    def written(self, row: Mapping[sp.Symbol, Array], by_operands: bool) -> Written:
        key = by_operands, *(int(row[one.symbol]) for one in self.per_row if self._is_label(one, row))
        if key not in self._written:
            self._written[key] = self.expansion(row, by_operands).row()
        return self._written[key]

    def numbers(self, arrays: Mapping[sp.Symbol, Array]) -> Values:
        """The value of each entry's symbol."""
        return INFINITIES | {
            symbol: float(value)
            for name, array in arrays.items()
            for symbol, value in zip(self.symbols[name].ravel(), array.ravel(), strict=True)
        }

    def reference(self, written: Written, moving: Sequence[sp.Symbol], numbers: Values) -> Reference:
        """With derivatives in `moving`. Every other real number counts as rounded."""
        whole = (one for one in (*self.per_row, *self.shared) if one.domain.discrete)
        exact = {*INFINITIES, *(symbol for one in whole for symbol in self.symbols[one.symbol].ravel())}
        data = {symbol: value for symbol, value in numbers.items() if symbol not in moving}
        return Reference(
            written.formula(moving),
            lambda coordinates: dict(zip(moving, coordinates, strict=True)),
            [numbers[symbol] for symbol in moving],
            data,
            data.keys() - exact,
        )

    # Draws

    def draw(self, variable: Variable | Operand, shape: tuple[int, ...]) -> Array:
        random = self._random
        if variable.covariance:
            root = np.tril(random.uniform(-0.8, 0.8, shape), -1) + np.eye(shape[-1]) * random.uniform(0.6, 1.6, shape)
            return np.round(root @ root.swapaxes(-1, -2), 4)
        if variable.simplex:
            entries = random.uniform(0.3, 2.0, shape)
            return entries / entries.sum(-1, keepdims=True)
        symbol = variable.symbol
        sampler = Sampler({symbol: variable.domain}, seed=int(random.integers(2**31)))
        entries = np.reshape([sampler.draw()[symbol] for _ in np.ndindex(shape)], shape)
        return np.sort(entries) if getattr(variable, "increasing", False) else entries

    def _flat_entries(self, unknown: Unknown) -> np.ndarray:
        entries = self.draw(unknown, self.shape(unknown.plates))
        if unknown.covariance:
            return np.linalg.cholesky(entries)[(..., *np.tril_indices(entries.shape[-1]))]
        return 1.5 * entries if unknown.simplex else entries  # the flat array's need not sum to 1

    def draw_shared(self) -> Arrays:
        return {one.symbol: self.draw(one, self.shape(one.plates)) for one in self.shared}

    def draw_row(self, known: Values, labels: Mapping[sp.Symbol, int], by_operands: bool) -> Arrays | None:
        """A row that meets every requirement, given the other numbers. None if none is found."""
        for _ in range(_ATTEMPTS):
            row = {symbol: np.array(float(label)) for symbol, label in labels.items()}
            for variable in (one for one in self.per_row if one.symbol not in row):
                row[variable.symbol] = self.draw(variable, self.shape(variable.plates))
                if variable in self.seen and not variable.simplex:
                    self._draw_in_support(variable, row, known, by_operands)
            if _meets(self.written(row, by_operands), known | self.numbers(row)):
                return row
        return None

    def _draw_in_support(self, variable: Variable, row: Arrays, known: Values, by_operands: bool) -> None:
        """Draw again, often on an edge of the support, if its ends are numbers or constants. Atoms lie there."""
        factor = next(one for one in self.plan.assumptions.observed if one.variable == variable.symbol)
        support = factor.law.support
        if not support.free_symbols <= self.symbols.keys() & (row.keys() | {one.symbol for one in self.shared}):
            return
        expansion, point = self.expansion(row, by_operands), Point(known | self.numbers(row))
        plates = [plate for plate in variable.plates if plate != OVER_ROWS]
        sampler = Sampler(
            {factor.variable: support}, on_edges=[factor.variable], seed=int(self._random.integers(2**31))
        )
        for place in np.ndindex(row[variable.symbol].shape):
            index = dict(zip(plates, place, strict=True))
            ends = {symbol: float(point(expansion.of(symbol, index))) for symbol in support.free_symbols}
            try:
                row[variable.symbol][place] = sampler.draw(ends, attempts=10)[factor.variable]
            except WhylossError:  # these ends leave no room, and the row will be refused
                return

    def labels(self, count: int) -> list[dict[sp.Symbol, int]]:
        """For each of some rows. The levels come equally often."""
        columns = {one.symbol: levels for one in self.per_row if (levels := self.levels(one))}
        shuffled = {symbol: self._random.permutation(np.arange(count) % levels) for symbol, levels in columns.items()}
        return [{symbol: int(labels[row]) for symbol, labels in shuffled.items()} for row in range(count)]

    def data_set(self, count: int) -> DataSet:
        def attempt() -> DataSet | None:
            params = np.concatenate([self._flat_entries(one).ravel() for one in self.plan.assumptions.unknowns])
            shared, rows = self.draw_shared(), []
            known = self.numbers(shared) | dict(zip(self.coordinates, params.tolist(), strict=True))
            if not _meets(self.expansion({}, False).terms(self.plan.derivation.penalties), known):
                return None
            for labels in self.labels(count):
                if (row := self.draw_row(known, labels, by_operands=False)) is None:
                    return None
                rows.append(row)
            return DataSet(params, shared, rows, self._random.uniform(0.5, 3.0, count))

        return first_found(attempt)

    @cached_property
    def few_rows(self) -> DataSet:
        """A row of a mixture has every unknown in it, and so costs as much as several."""
        return self.data_set(2 if self.plan.layout.latent_class else 4)


def first_found(attempt: Callable[[], Any]) -> Any:
    for _ in range(_ATTEMPTS):
        if (found := attempt()) is not None:
            return found
    raise WhylossError("Found no vectors that satisfy all of this model's requirements. Check that they can hold.")


def _meets(written: Written, numbers: Values) -> bool:
    point = Point(numbers)
    return all(holds(need, point) for need in written.requirements)
