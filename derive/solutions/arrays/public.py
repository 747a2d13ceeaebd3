"""The typical entry of an array's estimate, in SymPy's own sums."""

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from whyloss.derive.maps.forms import SumAlong
from whyloss.derive.maps.plates import OVER_ROWS, ROW_COUNT, ROWS, Plate
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.model.indexing import indexed
from whyloss.derive.model.totals import MaxOver, MinOver, SumOver
from whyloss.derive.solutions.results import (
    ALL_ROWS,
    Column,
    Estimate,
    LeastSquares,
    QuantileOver,
    Scatter,
    Spread,
    Stage,
)
from whyloss.derive.symbolic.functions import where
from whyloss.derive.symbolic.tidying import rebuilt


def typical_entries(stage: Stage, assumptions: Assumptions) -> dict[sp.Symbol, sp.Expr]:
    """A row belongs to the level k where a Piecewise on its label says so. Weights are a column matrix."""
    entry = _Entry(stage, assumptions)
    if isinstance(stage, Estimate):
        return {stage.unknown: entry.public(stage.value)}
    return {stage.unknown: entry.covariance(stage)} if isinstance(stage, Scatter) else entry.regression(stage)


class _Entry:
    def __init__(self, stage: Stage, assumptions: Assumptions) -> None:
        assert stage.scope is not None
        self.scope, self.assumptions = stage.scope, assumptions
        self.plates = {one.symbol: one.plates for one in assumptions.named}
        self.belongs = sp.And(*(sp.Eq(label, plate.index) for plate, label in self.scope.labels))

    def public(self, expr: sp.Expr) -> sp.Expr:
        counted = expr.xreplace({ROW_COUNT: SumOver(1, ROWS)} if self.scope.labels or self.scope.summed else {})
        return indexed(rebuilt(counted, self._over_own_cells).xreplace({ALL_ROWS: ROW_COUNT}), self.assumptions)

    def covariance(self, stage: Scatter) -> sp.Expr:
        first = self._index(stage.over)
        second = sp.Symbol(f"{first}2", integer=True)

        def entry(spread: Spread) -> sp.Expr:
            weight = indexed(spread.weight, self.assumptions)
            if spread.gap is not None:
                gap = indexed(spread.gap, self.assumptions)
                return weight * gap * gap.xreplace({first: second})
            known = sp.KroneckerDelta if spread.matrix == 1 else lambda *at: sp.IndexedBase(str(spread.matrix))[at]
            return weight * known(first, second)

        return (self._summed(entry(stage.rows)) + sp.Add(*map(entry, stage.priors))) / self.public(stage.count)

    def regression(self, block: LeastSquares) -> dict[sp.Symbol, sp.Expr]:
        columns = block.columns
        gram = sp.BlockMatrix([[self._moments(block, left, right) for right in columns] for left in columns])
        moments = sp.BlockMatrix([[self._moments(block, column, None)] for column in columns])
        solved = sp.MatMul(sp.Inverse(gram), moments) if columns[1:] else gram.blocks[0].I * moments.blocks[0]
        found, start = {}, sp.S.Zero
        for column in columns:
            stop = start + self._width(column)
            if column.row is None:
                found[column.unknown] = MatrixElement(solved, start, 0)
            else:
                found[column.unknown] = sp.MatrixSlice(solved, (start, stop), (0, 1)) if columns[1:] else solved
            start = stop
        return found

    def _over_own_cells(self, node: sp.Basic) -> sp.Basic:
        if isinstance(node, SumOver):
            body = node.args[0]
            for plate in self.scope.summed:
                body = SumAlong(body, plate.index, plate.size)
            return SumOver(where(self.belongs, body, 0), ROWS)
        if isinstance(node, (MaxOver, MinOver)):
            return node.func(where(self.belongs, node.args[0], -sp.oo if isinstance(node, MaxOver) else sp.oo), ROWS)
        if isinstance(node, QuantileOver):
            return QuantileOver(node.args[0], where(self.belongs, node.args[1], 0), *node.args[2:])
        return node

    def _index(self, plate: Plate) -> sp.Symbol:
        return indexed(SumAlong(plate.size, plate.index, plate.size), self.assumptions).variables[0]

    def _summed(self, public: sp.Expr) -> sp.Expr:
        """The sum over the entry's rows of a formula that is already in SymPy's forms."""
        rows = indexed(SumOver(OVER_ROWS.index, ROWS), self.assumptions).limits
        return sp.Sum(where(indexed(self.belongs, self.assumptions), public, 0), *rows)

    def _width(self, column: Column) -> sp.Expr:
        return sp.S.One if column.row is None else indexed(self.plates[column.unknown][-1].size, self.assumptions)

    def _at(self, column: Column, expr: sp.Expr, place: sp.Symbol) -> sp.Expr:
        """A formula at one of a column's coefficients, counted from 0."""
        public = indexed(expr, self.assumptions)
        if column.row is None:
            return public
        plate = self.plates[column.unknown][-1]
        return public.xreplace({self._index(plate): place + plate.first})

    def _design(self, column: Column, place: sp.Symbol) -> sp.Expr:
        if column.row is None or not column.row.is_Symbol:
            return self._at(column, column.factor * (column.row or 1), place)
        row = indexed(OVER_ROWS.index, self.assumptions)
        return indexed(column.factor, self.assumptions) * sp.IndexedBase(column.row.name)[row, place + 1]

    def _moments(self, block: LeastSquares, left: Column, right: Column | None) -> sp.MatrixExpr:
        """A block of the normal equations' matrix, or without `right`, of their right side."""
        places = sp.symbols("row_ column_", integer=True)
        other = indexed(block.target, self.assumptions) if right is None else self._design(right, places[1])
        entry = self._summed(indexed(block.weight, self.assumptions) * self._design(left, places[0]) * other)
        for pull in (pull for pull in block.pulls if pull.unknown == left.unknown):
            if right is None:
                entry += self._at(left, pull.strength * pull.center, places[0])
            elif right == left:
                entry += self._at(left, pull.strength, places[0]) * sp.KroneckerDelta(*places)
        return sp.FunctionMatrix(
            self._width(left), 1 if right is None else self._width(right), sp.Lambda(places, entry)
        )
