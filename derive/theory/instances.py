"""An array for each of a model's variables, at which any formula in its forms has a value.

This follows the definitions entry by entry, and owes nothing to the algebra that it is used to check.
"""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import reduce
from itertools import cycle, product
from operator import add
from typing import Any, Self

import numpy as np
import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.distributions.laws import Law
from whyloss.derive.maps.array_forms import At, TraceOfRatio
from whyloss.derive.maps.arrays import Elementwise
from whyloss.derive.maps.forms import Determinant, Dot, Entry, InverseForm, SumAlong
from whyloss.derive.maps.plates import OVER_ROWS, ROW_COUNT, Plate, over_columns
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Assumptions, Factor, Variable
from whyloss.derive.model.totals import SumOver
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.domains import REAL, Domain
from whyloss.derive.symbolic.functions import Auxiliary, Literal
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Sampler, holds
from whyloss.derive.symbolic.tidying import in_notation

Position = dict[sp.Expr, int]  # the place on each plate, under the plate's size
_ROWS, _LENGTHS, _ATTEMPTS = 4, (3, 2), 60


class Solved(sp.Function):
    """Solved(vector, matrix): the typical element of matrix⁻¹·vector."""

    nargs = 2
    is_real = True


_OPERATIONS = (At, Entry, Dot, SumAlong, SumOver, InverseForm, Determinant, TraceOfRatio, Solved)


def place_on(plate: Plate) -> sp.Symbol:
    """The position of the typical element on a plate. Two plates may share an index, but never this."""
    return Auxiliary(f"place on {plate.size}", nonnegative=True)


def inverse(matrix: np.ndarray) -> np.ndarray:
    if matrix.dtype != object:
        return np.linalg.inv(matrix)
    return np.array(mp.inverse(mp.matrix(matrix.tolist())).tolist(), object)


def determinant(matrix: np.ndarray) -> Any:
    """Of a covariance. It comes as an mpmath number, which cannot overflow."""
    return mp.det(mp.matrix(matrix.tolist())) if matrix.dtype == object else mp.exp(np.linalg.slogdet(matrix)[1])


def matrix_value(expr: sp.Expr, leaf: Callable[[sp.Expr], Any]) -> Any:
    """A formula in SymPy's matrices. `leaf` gives each matrix symbol as a 2-D array, and each number and size."""
    if isinstance(expr, sp.MatrixSymbol) or not expr.is_Matrix:
        return leaf(expr)
    if isinstance(expr, (sp.Identity, sp.OneMatrix, sp.ZeroMatrix)):
        shape = [int(leaf(size)) for size in expr.shape]
        entries = np.eye(shape[0], dtype=int) if expr.is_Identity else np.full(shape, int(not expr.is_ZeroMatrix))
        return entries * leaf(sp.S.One)
    parts = [matrix_value(argument, leaf) for argument in expr.args]
    if isinstance(expr, sp.Transpose):
        return parts[0].T
    if isinstance(expr, sp.MatPow):
        return reduce(np.matmul, [inverse(parts[0]) if expr.exp < 0 else parts[0]] * abs(int(expr.exp)))
    if isinstance(expr, sp.MatAdd):
        return reduce(add, parts)
    matrices = reduce(np.matmul, (part for part in parts if isinstance(part, np.ndarray)))
    return reduce(np.multiply, (part for part in parts if not isinstance(part, np.ndarray)), matrices)


class _Bare:
    """Lets a law name its summaries where its arguments are plain arrays."""

    def __init__(self, along: Plate) -> None:
        self.along = along

    def vector(self, expr: sp.Expr, further: Sequence[Slot] = ()) -> Elementwise:
        return Elementwise(expr, tuple(further), (self.along,))

    def sign(self, expr: sp.Expr) -> Domain:
        return REAL

    def matrix(self, symbol: sp.Symbol) -> Elementwise:
        return Elementwise(symbol, (), (self.along, self.along))


def density_in_forms(law: Law, variable: sp.Symbol, along: Plate | None) -> sp.Expr:
    """A law's density with its summaries written out. `along` is the plate of a vector's or a matrix's entries."""
    slots = [one.slot for one in law.summaries(variable, _Bare(along))] if along else []
    return law.density(variable).xreplace(law.forms(slots))


class ArrayInstance:
    """The arrays hold floats or mpmath numbers, with an axis for each plate."""

    def __init__(self, assumptions: Assumptions) -> None:
        self.assumptions = assumptions
        designs = (Variable(row, REAL, (OVER_ROWS, over_columns(row))) for row in assumptions.rows)
        listed = (*designs, *assumptions.constants, *assumptions.unknowns, *assumptions.observations)
        self.variables = {one.symbol: one for one in listed}
        self.plates = {symbol: one.plates for symbol, one in self.variables.items()}
        self.forms = {symbol: form for factor in assumptions.factors for symbol, form in factor.forms.items()}
        self.arrays: dict[sp.Basic, np.ndarray] = {}
        self.lengths: dict[sp.Expr, int] = {}

    def put(self, symbol: sp.Basic, array: Any, plates: tuple[Plate, ...] | None = None) -> None:
        """Give a variable its array; with `plates`, a new symbol or a total."""
        self.plates = self.plates if plates is None else self.plates | {symbol: plates}
        self.arrays = self.arrays | {symbol: np.asarray(array)}
        if np.ndim(array):
            self.lengths = self.lengths | dict(
                zip((one.size for one in self.plates[symbol]), np.shape(array), strict=True)
            )

    def length(self, size: sp.Expr) -> int:
        return self.lengths.get(size) or int(size.xreplace({name: sp.S(n) for name, n in self.lengths.items()}))

    def positions(self, plates: Iterable[Plate], at: Position | None = None) -> Iterator[Position]:
        sizes = [plate.size for plate in plates]
        for places in product(*(range(self.length(size)) for size in sizes)):
            yield (at or {}) | dict(zip(sizes, places, strict=True))

    def array_of(self, expr: sp.Expr, plates: tuple[Plate, ...], at: Position | None = None) -> np.ndarray:
        """A formula in the typical element, for every element."""
        values = [self.value(expr, position) for position in self.positions(plates, at)]
        return np.array(values, object).reshape([self.length(plate.size) for plate in plates])

    def total(self, expr: sp.Expr, plates: Iterable[Plate], at: Position | None = None) -> Any:
        return mp.fsum(self.value(expr, position) for position in self.positions(plates, at))

    def log_density(self, factors: Iterable[Factor]) -> Any:
        """That of some factors together, as they were defined."""
        return mp.fsum(self.total(sp.log(factor.density, evaluate=False), factor.plates) for factor in factors)

    def point(self, expr: sp.Basic, at: Position) -> Point:
        return Point({node: self._node(node, at) for node in set(_array_nodes(expr))})

    def value(self, expr: sp.Expr, at: Position | None = None) -> Any:
        return self.point(expr, at or {})(expr)

    def _node(self, node: sp.Basic, at: Position) -> Any:
        if node in self.arrays or isinstance(node, At):
            return self._selected(node, at, 0)[()]
        if node.is_Symbol:
            return self._symbol(node, at)
        first, *rest = node.args
        if isinstance(node, SumOver):
            return self.total(in_notation(first), [OVER_ROWS], at)
        if isinstance(node, SumAlong):
            index, size = rest
            return mp.fsum(self.value(first, at | {size: k, index: k}) for k in range(self.length(size)))
        if isinstance(node, Entry):
            return self.value(first, at | {self._axes(first)[0].size: int(self.value(rest[0], at))})
        if isinstance(node, Dot):
            return self.total(first * rest[0], self._axes(first)[-1:], at)
        matrix = self._selected(node.args[-1], at, 2)
        if isinstance(node, Determinant):
            return determinant(matrix)
        if isinstance(node, TraceOfRatio):
            return np.trace(inverse(matrix) if first == 1 else self._selected(first, at, 2) @ inverse(matrix))
        along = self._axes(node.args[-1])[-1]
        vector = self.array_of(first, (along,), at).astype(matrix.dtype)
        solved = inverse(matrix) @ vector
        return solved[at[along.size]] if isinstance(node, Solved) else vector @ solved

    def _symbol(self, symbol: sp.Symbol, at: Position) -> Any:
        if symbol in self.forms:
            return self.value(self.forms[symbol], at)
        if symbol in self.lengths:
            return self.lengths[symbol]
        places = {f"place on {size}": place for size, place in at.items()}
        if symbol not in at and symbol.name not in places:
            raise Undefined(f"no value for {symbol}")
        return at[symbol] if symbol in at else places[symbol.name]

    def _axes(self, array: sp.Basic) -> tuple[Plate, ...]:
        return self.plates[array] if array in self.plates else self._axes(array.args[0])

    def _selected(self, array: sp.Basic, at: Position, kept: int) -> np.ndarray:
        """All but the last `kept` axes stand at the labels given, or else at the typical element."""
        symbol, *picks = array.args if isinstance(array, At) else [array]
        whole, plates = self.arrays[symbol], self.plates[symbol]
        labels = {axis: int(self.value(pick, at)) for axis, pick in enumerate(picks) if pick in self.arrays}
        places = [labels.get(axis, at.get(plate.size, 0)) for axis, plate in enumerate(plates[: whole.ndim - kept])]
        return np.asarray(whole[tuple(places)], whole.dtype)

    def redrawn(self, symbols: Iterable[sp.Symbol], seed: int) -> Self:
        """A copy with random arrays for these variables, at which every requirement holds."""
        for attempt in range(_ATTEMPTS):
            other, source = copy(self), random.Random(seed * _ATTEMPTS + attempt)
            for symbol in symbols:
                other.put(symbol, other._drawn(self.variables[symbol], source))
            if other._is_valid():
                return other
        raise WhylossError("Found no small arrays that satisfy this model's requirements. Check its arguments.")

    def _drawn(self, variable: Variable, source: random.Random) -> np.ndarray:
        shape = [self.length(plate.size) for plate in variable.plates]
        if variable.levels:
            labels = np.arange(np.prod(shape, dtype=int)) % self.length(variable.levels.size)
            return np.array(source.sample(labels.tolist(), len(labels)), object).reshape(shape)
        sampler = Sampler({variable.symbol: variable.domain}, seed=source.getrandbits(30))
        entries = [mp.mpf(sampler.draw()[variable.symbol]) for _ in range(np.prod(shape, dtype=int))]
        array = np.array(entries, object).reshape(shape)
        if variable.simplex:
            return array / array.sum(axis=-1, keepdims=True)
        is_matrix = len(shape) > 1 and variable.plates[-1] == variable.plates[-2]
        return array @ array.swapaxes(-1, -2) + np.eye(shape[-1], dtype=int) if is_matrix else array

    def _is_valid(self) -> bool:
        for factor in self.assumptions.factors:
            for need in factor.requirements:
                formulas = sp.Tuple(need.expr, need.domain.lower, need.domain.upper)
                plates = {
                    plate for name in symbols_of(formulas.xreplace(self.forms)) for plate in self.plates.get(name, ())
                }
                if not all(holds(need, self.point(formulas, at)) for at in self.positions(plates)):
                    return False
        return True


def small_instance(assumptions: Assumptions, seed: int = 0) -> ArrayInstance:
    """Four random rows, with two or three entries on every other plate. Make it at the precision of the check."""
    instance = ArrayInstance(assumptions)
    plates = [
        *(one.levels for one in assumptions.labels if one.levels),
        *(p for own in instance.plates.values() for p in own),
    ]
    sizes = sorted({symbol for plate in plates for symbol in plate.size.free_symbols} - {ROW_COUNT}, key=str)
    instance.lengths = dict(zip(sizes, cycle(_LENGTHS))) | {ROW_COUNT: 1 if assumptions.single_observation else _ROWS}
    return instance.redrawn(list(instance.variables), seed)


def _array_nodes(expr: sp.Basic) -> Iterator[sp.Basic]:
    if isinstance(expr, _OPERATIONS) or (expr.is_Symbol and not isinstance(expr, Literal)):
        yield expr
    else:
        for argument in expr.args:
            yield from _array_nodes(argument)
