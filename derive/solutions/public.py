"""A solution in SymPy's own sums and matrices, by the name of each unknown."""

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from whyloss.derive.maps.plates import OVER_ROWS, ROW_COUNT
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.model.indexing import indexed
from whyloss.derive.solutions.arrays.public import typical_entries
from whyloss.derive.solutions.results import Column, Estimate, LeastSquares, Pull
from whyloss.derive.solutions.solver import solution_of
from whyloss.derive.solutions.statistics import for_one_row
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.functions import Auxiliary


def public_solution(derivation: Derivation) -> dict[str, sp.Expr]:
    """A vector is a column matrix. An estimate may hold the symbols of other unknowns."""
    assumptions, solution = derivation.assumptions, solution_of(derivation)
    found: dict[sp.Symbol, sp.Expr] = {}
    # Where a variable is latent, these are the estimates from data that nobody has.
    stages = (*solution.stages, *solution.alternating) if solution.attained and not assumptions.latent else ()
    for stage in stages:
        if stage.scope is not None:
            found |= typical_entries(stage, assumptions)
        elif isinstance(stage, Estimate):
            value = for_one_row(stage.value) if assumptions.single_observation else stage.value
            found[stage.unknown] = indexed(value, assumptions)
        elif isinstance(stage, LeastSquares):
            found |= _Matrices(stage, assumptions).solved()
    return {one.symbol.name: found[one.symbol] for one in assumptions.unknowns if one.symbol in found}


class _Matrices:
    """(ZᵀAZ + pulls)⁻¹(ZᵀA·target + pulls·centres), where Z has a block of columns for each unknown."""

    def __init__(self, block: LeastSquares, assumptions: Assumptions) -> None:
        self.block, self.assumptions = block, assumptions
        self.rows = indexed(ROW_COUNT, assumptions)
        self.sizes = {
            one.symbol: indexed(one.plates[0].size, assumptions) if one.plates else sp.S.One
            for one in assumptions.unknowns
        }

    def solved(self) -> dict[sp.Symbol, sp.Expr]:
        block, several = self.block, len(self.block.columns) > 1
        designs = [self._design(column) for column in block.columns]
        design = sp.BlockMatrix([designs]) if several else designs[0]
        left = sp.Transpose(design) * self._scaling(block.weight)
        matrix, right = left * design, left * self._vector(block.target)
        for pull in block.pulls:
            place = self._picker(pull.unknown)
            matrix += place * self._metric(pull) * place.T
            right += place * self._metric(pull) * self._center(pull)
        whole = sp.MatMul(sp.Inverse(matrix), right)
        found = {}
        for column in block.columns:
            part = sp.MatMul(self._picker(column.unknown).T, whole) if several else whole
            found[column.unknown] = part if column.row is not None else MatrixElement(part, 0, 0)
        return found

    def _vector(self, expr: sp.Expr) -> sp.MatrixExpr:
        """A formula's value in each row."""
        if expr == 1:
            return sp.OneMatrix(self.rows, 1)
        if expr in self.assumptions.per_row and not isinstance(expr, Auxiliary):
            return sp.MatrixSymbol(expr.name, self.rows, 1)
        row, column = sp.symbols("row_ column_", integer=True)
        entry = indexed(expr, self.assumptions).xreplace({indexed(OVER_ROWS.index, self.assumptions): row + 1})
        return sp.FunctionMatrix(self.rows, 1, sp.Lambda((row, column), entry))

    def _scaling(self, expr: sp.Expr) -> sp.MatrixExpr:
        return sp.Identity(self.rows) if expr == 1 else sp.DiagMatrix(self._vector(expr))

    def _design(self, column: Column) -> sp.MatrixExpr:
        if column.row is None:
            return self._vector(column.factor)
        design = sp.MatrixSymbol(column.row.name.upper(), self.rows, self.sizes[column.unknown])
        return self._scaling(column.factor) * design

    def _picker(self, unknown: sp.Symbol) -> sp.MatrixExpr:
        """The columns of the identity at an unknown's places among them all."""
        size = self.sizes[unknown]
        parts = [
            [sp.Identity(size) if other == unknown else sp.ZeroMatrix(self.sizes[other], size)]
            for other in self.block.unknowns
        ]
        return sp.BlockMatrix(parts) if len(parts) > 1 else parts[0][0]

    def _metric(self, pull: Pull) -> sp.MatrixExpr:
        size = self.sizes[pull.unknown]
        shape = sp.Identity(size) if pull.covariance is None else sp.MatrixSymbol(pull.covariance.name, size, size).I
        return indexed(pull.strength, self.assumptions) * shape

    def _center(self, pull: Pull) -> sp.MatrixExpr:
        size = self.sizes[pull.unknown]
        if any(one.symbol == pull.center and one.plates for one in self.assumptions.constants):
            return sp.MatrixSymbol(pull.center.name, size, 1)
        return indexed(pull.center, self.assumptions) * sp.OneMatrix(size, 1)
