"""A formula in SymPy's own Sum, Product and Indexed, so that `.subs` and `.doit` mean what they say."""

from collections.abc import Mapping

import sympy as sp

from whyloss.derive.maps.array_forms import At, TraceOfRatio
from whyloss.derive.maps.forms import Applied, Determinant, Dot, Entry, InverseForm, SumAlong
from whyloss.derive.maps.plates import OVER_CLASSES, OVER_ROWS, ROW_COUNT, ROWS, Plate
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.model.totals import ElementOf, ProductOver, SumOver
from whyloss.derive.symbolic.accumulated import Accumulated
from whyloss.derive.symbolic.functions import Auxiliary, released


def indexed(expr: sp.Expr, assumptions: Assumptions, densities: Mapping[sp.Symbol, sp.Expr] | None = None) -> sp.Expr:
    """`densities` gives the formula of each symbol that stands for a density."""
    return _Indexing(assumptions, densities or {})(released(expr))


def _base(symbol: sp.Symbol) -> sp.IndexedBase:
    return sp.IndexedBase(sp.Symbol(symbol.name, **symbol.assumptions0))


class _Indexing:
    def __init__(self, assumptions: Assumptions, densities: Mapping[sp.Symbol, sp.Expr]) -> None:
        self.taken = {one.name for one in assumptions.rows}
        variables = (*assumptions.named, *assumptions.observations)
        self.taken |= {variable.symbol.name for variable in variables}
        self.plates = {variable.symbol: variable.plates for variable in variables} | {ROWS: (OVER_ROWS,)}
        self.summed_over = assumptions.plates_of
        self.several_designs = len(assumptions.rows) > 1
        self.counters = {
            symbol
            for plates in self.plates.values()
            for plate in plates
            for symbol in (plate.index, *plate.size.free_symbols)
        }
        self.formulas = {symbol: released(density) for symbol, density in densities.items()}
        for factor in assumptions.factors:
            self.formulas |= factor.forms
        if assumptions.single_observation:
            self.formulas[ROW_COUNT] = sp.S.One
            self.plates = {symbol: plates for symbol, plates in self.plates.items() if OVER_ROWS not in plates}

    def free(self, name: str, **facts: bool) -> sp.Symbol:
        """A symbol of ours, under a name that the user has not taken."""
        return self.free(name + "_", **facts) if name in self.taken else sp.Symbol(name, **facts)

    def counter(self, name: str) -> sp.Symbol:
        name = "d" if name.startswith("d_") and not self.several_designs else name
        return self.free(name, integer=True, positive=True)

    def index(self, plate: Plate) -> sp.Symbol:
        """The index of a plate that counts from 1 is j, except over rows."""
        return self.counter("j" if plate.first and plate != OVER_ROWS else plate.index.name)

    def span(self, plate: Plate) -> tuple[sp.Symbol, int, sp.Expr]:
        return self.index(plate), plate.first, self(plate.size) + plate.first - 1

    def __call__(self, node: sp.Basic) -> sp.Basic:
        if node in self.formulas:
            return self(self.formulas[node])
        if self.plates.get(node):
            return _base(node)[tuple(map(self.index, self.plates[node]))]
        if node in self.counters:
            return self.counter(node.name)
        if isinstance(node, (SumOver, ProductOver)):
            body, index = node.args
            # Built directly: the constructors fold nested cases, which can take minutes.
            spans = [sp.Tuple(*self.span(plate)) for plate in reversed(self.summed_over(index))]
            built = sp.Expr.__new__(sp.Sum if isinstance(node, SumOver) else sp.Product, self(body), *spans)
            built.is_commutative = True
            return built
        if isinstance(node, sp.Function) and node.args[-1:] == (ROWS,):  # an extreme or a quantile
            return node.func(*map(self, node.args[:-1]), sp.Tuple(*self.span(OVER_ROWS)))
        if isinstance(node, (Applied, At, Dot, ElementOf, Entry, InverseForm, SumAlong, Determinant, TraceOfRatio)):
            return self._of_vectors(node)
        if isinstance(node, Accumulated):
            return node.func(*map(self, node.args)).written
        if isinstance(node, Auxiliary):
            return self.free(node.name, **node.assumptions0)
        if not node.args:
            return node
        arguments = [self(argument) for argument in node.args]
        # Left unevaluated, since SymPy would ask for the sign of each Sum.
        inert = isinstance(node, (sp.Function, sp.Pow, sp.Rel)) and any(part.has(sp.Sum) for part in arguments)
        return node.func(*arguments, evaluate=False) if inert else node.func(*arguments)

    def _of_vectors(self, node: sp.Basic) -> sp.Expr:
        i = self.index(OVER_ROWS)
        match node, node.args:
            case ElementOf(), (row, position):
                return _base(row)[i, self(position)]
            case Entry(), (sp.Symbol() as vector, position):
                plate, *others = self.plates[vector]
                return _base(vector)[(self(position) + plate.first, *map(self.index, others))]
            case Entry(), (output, position):
                return sp.Function(output.args[0].name, real=True)(*self(output).args, self(position))
            case At(), (array, *positions):
                return _base(array)[(*map(self, positions), *map(self.index, self.plates[array][len(positions) :]))]
            case Dot(), (weights, row):
                span = self.span(self.plates[weights.args[0] if weights.args else weights][-1])
                return sp.Sum(self(weights) * _base(row)[i, span[0]], span)
            case SumAlong(), (body, index, size):
                plate = next(plate for plate in self._all_plates() if (plate.index, plate.size) == (index, size))
                return sp.Sum(self(body), self.span(plate))
            case InverseForm(), (gap, covariance):
                plate, matrix = self.plates[_name(covariance)][-1], self._matrix(covariance)
                j, first, last = self.span(plate)
                k = self.counter(f"{j}2" if any(one.name == "k" for one in self.counters) else "k")
                body = self(gap) * matrix.I[j - first, k - first] * self(gap).xreplace({j: k})
                return sp.Sum(body, (j, first, last), (k, first, last))
            case TraceOfRatio(), (other, covariance):
                inverse = self._matrix(covariance).I
                return sp.Trace(inverse if other == 1 else self._matrix(other) * inverse)
            case Applied(), (function, *arguments):
                given = (one if self.plates.get(one) else _base(one)[i] for one in arguments)
                return sp.Function(function.name, real=True)(*given)
        return sp.Determinant(self._matrix(node.args[0]))

    def _all_plates(self) -> list[Plate]:
        return [*(plate for plates in self.plates.values() for plate in plates), OVER_CLASSES]

    def _matrix(self, matrix: sp.Expr) -> sp.MatrixSymbol:
        """SymPy cannot index a stack of matrices, so the labels of Sigma[y] become part of a name."""
        name = f"{matrix.args[0]}[{', '.join(str(self(at)) for at in matrix.args[1:])}]" if matrix.args else matrix.name
        return sp.MatrixSymbol(name, *(self(plate.size) for plate in self.plates[_name(matrix)][-2:]))


def _name(array: sp.Expr) -> sp.Symbol:
    return array.args[0] if array.args else array
