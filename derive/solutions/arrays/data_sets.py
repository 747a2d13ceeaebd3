"""A small random data set of a model with arrays, on which its formulas are evaluated in mpmath as they are written."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import sympy as sp

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.maps.array_forms import At, TraceOfRatio
from whyloss.derive.maps.forms import Determinant, Dot, Entry, InverseForm, SumAlong
from whyloss.derive.maps.plates import OVER_ROWS, ROW_COUNT, Plate, over_columns
from whyloss.derive.model.assumptions import Variable
from whyloss.derive.solutions.arrays.readings import reading_of
from whyloss.derive.solutions.results import ALL_ROWS
from whyloss.derive.steps.derivation import Derivation, Term
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Sampler

LENGTH = 2  # of every plate but the rows
Place = Mapping[Plate, int]  # a position along some plates
Array = dict[tuple[int, ...], Any]
_FORMS = (At, Entry, Dot, SumAlong, InverseForm, Determinant, TraceOfRatio)


def positions(count: int) -> Iterator[tuple[int, ...]]:
    return product(range(LENGTH), repeat=count)


class DataSet:
    def __init__(self, derivation: Derivation, rows: int, seed: int) -> None:
        self.derivation, self.assumptions, self.rows = derivation, derivation.assumptions, rows
        assumptions, self.random = self.assumptions, random.Random(seed)
        variables = (*assumptions.named, *assumptions.observations)
        self.plates: dict[sp.Symbol, tuple[Plate, ...]]
        self.plates = {row: (OVER_ROWS, over_columns(row)) for row in assumptions.rows}
        self.plates |= {one.symbol: one.plates for one in variables}
        self.along = {(plate.index, plate.size): plate for plates in self.plates.values() for plate in plates}
        self.forms = {symbol: form for factor in assumptions.factors for symbol, form in factor.forms.items()}
        self.forms = {symbol: form for symbol, form in self.forms.items() if symbol != form} | derivation.lambdas
        self.numbers = {size: LENGTH for _, size in self.along if size.is_Symbol} | {ROW_COUNT: rows, ALL_ROWS: rows}
        self.arrays = self._drawn(assumptions.sampler(seed), variables)

    def places(self, plates: Sequence[Plate]) -> Iterator[dict[Plate, int]]:
        ranges = [range(self.rows if plate == OVER_ROWS else LENGTH) for plate in plates]
        return (dict(zip(plates, at, strict=True)) for at in product(*ranges))

    def objective(self) -> Any:
        return mp.fsum(self.total(term, term.coefficient * term.body) for term in self.derivation.terms)

    def total(self, term: Term, body: sp.Expr) -> Any:
        return mp.fsum(self.value(body, place) for place in self.places(term.factor.plates))

    def value(self, expr: sp.Expr, place: Place) -> Any:
        if expr in self.forms:
            return self.value(self.forms[expr], place)
        if expr in self.numbers:
            return mp.mpf(self.numbers[expr])
        if expr.is_Symbol and expr in self.plates:
            return self.arrays[expr][tuple(place[plate] for plate in self.plates[expr])]
        if isinstance(expr, _FORMS):
            return self._of_arrays(expr, place)
        if expr.is_Symbol and expr.free_symbols:
            return mp.mpf({one.index: at for one, at in place.items()}[expr])
        return Point({part: self.value(part, place) for part in _leaves(expr)})(expr)

    def matrix(self, form: sp.Expr, place: Place) -> Any:
        if form == 1:
            return mp.eye(LENGTH)
        read = reading_of(form, self.assumptions)
        assert read is not None
        at = {**place, **{plate: int(self.value(label, place)) for plate, label in read.labels}}
        lead = tuple(at[plate] for plate in self.plates[read.array][:-2])
        return mp.matrix([[self.arrays[read.array][(*lead, a, b)] for b in range(LENGTH)] for a in range(LENGTH)])

    def vector(self, expr: sp.Expr, place: Place, over: Plate) -> Any:
        return mp.matrix([self.value(expr, {**place, over: at}) for at in range(LENGTH)])

    def _of_arrays(self, form: sp.Expr, place: Place) -> Any:
        first, *rest = form.args
        if isinstance(form, SumAlong):
            return mp.fsum(self.vector(first, place, self.along[tuple(rest)]))
        if isinstance(form, Determinant):
            return mp.det(self.matrix(first, place))
        if isinstance(form, (InverseForm, TraceOfRatio)):
            inverse = self.matrix(rest[0], place) ** -1
            if isinstance(form, TraceOfRatio):
                ratio = self.matrix(first, place) * inverse
                return mp.fsum(ratio[at, at] for at in range(LENGTH))
            read = reading_of(rest[0], self.assumptions)
            assert read is not None
            gap = self.vector(first, place, read.free[-1])
            return mp.fdot(gap, inverse * gap)
        if (read := reading_of(form, self.assumptions)) is None:
            raise Undefined
        at = {**place, **{plate: int(self.value(label, place)) for plate, label in read.labels}}
        if read.row is None:
            return self.value(read.array, at)
        over = self.plates[read.array][-1]
        return mp.fdot(self.vector(read.array, at, over), self.vector(read.row, at, over))

    def _drawn(self, sampler: Sampler, variables: Sequence[Variable]) -> dict[sp.Symbol, Array]:
        """The data of a row come from draws that share its constants. Labels take every level in turn."""
        lengths = {symbol: float(LENGTH) for symbol, form in self.forms.items() if form in self.numbers}
        first = sampler.draw({symbol: size for symbol, size in lengths.items() if symbol in sampler.domains})
        shared = {symbol: value for symbol, value in first.items() if symbol not in self.assumptions.per_row}
        draws = {}
        for row in range(self.rows):
            draws[row, 0] = sampler.draw(shared)
            whole_row = {one.symbol: draws[row, 0][one.symbol] for one in variables if one.plates == (OVER_ROWS,)}
            draws[row, 1] = sampler.draw(shared | whole_row)
        arrays: dict[sp.Symbol, Array] = {}
        labels = [one.symbol for one in self.assumptions.labels]
        for one in variables:
            cells = [tuple(place.values()) for place in self.places(one.plates)] if one.per_row else []
            if one.symbol in labels:
                arrays[one.symbol] = {at: (at[0] >> labels.index(one.symbol)) % LENGTH for at in cells}
            elif one.per_row:
                arrays[one.symbol] = {at: mp.mpf(draws[at[0], sum(at[1:]) % 2][one.symbol]) for at in cells}
            elif one.is_scalar:
                arrays[one.symbol] = {(): mp.mpf(first[one.symbol])}
            else:
                arrays[one.symbol] = self.random_array(one)
        for row in self.plates.keys() - arrays.keys():
            arrays[row] = {}
        for row in (row for row in self.assumptions.rows if not arrays[row]):
            arrays[row] = {(at, j): mp.mpf(self.random.gauss(0, 1)) for at in range(self.rows) for j in range(LENGTH)}
        return arrays

    def random_array(self, variable: Variable) -> Array:
        sampler = Sampler({variable.symbol: variable.domain}, seed=self.random.randrange(1_000))
        drawn = {at: mp.mpf(sampler.draw()[variable.symbol]) for at in positions(len(variable.plates))}
        if variable.covariance or variable.plates[-2:-1] == variable.plates[-1:] != ():
            drawn = {at: 2 + abs(x) if at[-1] == at[-2] else mp.mpf(3) / 4 for at, x in drawn.items()}
        return normalised(drawn) if variable.simplex else drawn


def normalised(array: Array) -> Array:
    """Shares along the last axis."""
    return {at: x / mp.fsum(array[(*at[:-1], k)] for k in range(LENGTH)) for at, x in array.items()}


def _leaves(expr: sp.Basic) -> set[sp.Basic]:
    """The symbols and the operations on arrays that a scalar formula is made of."""
    if isinstance(expr, _FORMS) or (expr.is_Symbol and symbols_of(expr)):
        return {expr}
    return set().union(*map(_leaves, expr.args))
