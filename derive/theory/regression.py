"""A model with one vector of weights in one linear predictor, written in matrices."""

import random
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from operator import add, mul
from typing import Any

import sympy as sp

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.maps.forms import Determinant, InverseForm
from whyloss.derive.maps.plates import OVER_ROWS
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Assumptions, Factor
from whyloss.derive.model.indexing import indexed
from whyloss.derive.steps.derivation import Derivation, Term
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.domains import REAL
from whyloss.derive.symbolic.precise import Point
from whyloss.derive.symbolic.tidying import factored
from whyloss.derive.theory.row_totals import has_plain_rows, small_data_set

HEIGHT, WIDTH = (sp.Symbol(name, integer=True, positive=True) for name in "nd")
ONES = sp.OneMatrix(WIDTH, 1)
_ROWS, _COLUMNS = 4, 2  # of the instance on which formulas are checked


@dataclass
class Regression:
    """`entries` gives the formula in one row of each vector and diagonal matrix that has been made."""

    assumptions: Assumptions
    slot: Slot
    entries: dict[sp.MatrixSymbol, sp.Expr] = field(default_factory=dict)

    @classmethod
    def of(cls, assumptions: Assumptions) -> "Regression | None":
        """None unless there is exactly one such predictor, and any other unknowns are scalars."""
        slots = [slot for slot in assumptions.likelihood.slots if not slot.is_shared]
        if not has_plain_rows(assumptions):
            return None
        if len(slots) != 1 or not (slots[0].is_predictor and slots[0].map.affine and slots[0].row is not None):
            return None
        return cls(assumptions, slots[0])

    def _free(self, name: str) -> str:
        taken = {one.symbol.name for one in self.assumptions.named} | {matrix.name for matrix in self.entries}
        return self._free(name + "_") if name in taken else name

    @property
    def weights(self) -> sp.MatrixSymbol:
        return sp.MatrixSymbol(self.slot.unknown.name, WIDTH, 1)

    @property
    def design(self) -> sp.MatrixSymbol:
        return sp.MatrixSymbol(self._free("X"), HEIGHT, WIDTH)

    def _named(self, name: str, formula: sp.Expr, columns: sp.Expr) -> sp.MatrixSymbol:
        for matrix, known in self.entries.items():
            if known == formula and matrix.cols == columns:
                return matrix
        matrix = sp.MatrixSymbol(self._free(name), HEIGHT, columns)
        self.entries[matrix] = formula
        return matrix

    def vector(self, formula: sp.Expr) -> sp.MatrixExpr:
        """The column of each row's value."""
        return self._named(formula.name if formula == self.assumptions.response else "t", formula, sp.S.One)

    def weighted(self, weight: sp.Expr, right: sp.MatrixExpr) -> sp.MatrixExpr:
        """Xᵀ·diag(weight)·right, with what the rows share in front."""
        shared, own = weight.as_independent(*self.assumptions.per_row, as_Add=False)
        return shared * self.design.T * (right if own == 1 else self._named("A", own, HEIGHT) * right)

    def spelt_out(self) -> dict[sp.MatrixSymbol, sp.MatrixExpr]:
        """Each vector and diagonal matrix of ours, from its entries. The response keeps its name."""
        row, column = sp.symbols("row_ column_", integer=True)
        found = {}
        for matrix, formula in self.entries.items():
            entry = indexed(formula, self.assumptions).xreplace({indexed(OVER_ROWS.index, self.assumptions): row + 1})
            vector = sp.FunctionMatrix(HEIGHT, 1, sp.Lambda((row, column), entry))
            if formula != self.assumptions.response or matrix.cols != 1:
                found[matrix] = vector if matrix.cols == 1 else sp.DiagMatrix(vector)
        return found


@dataclass(frozen=True)
class Parabola:
    """A negative log density that is ½·curvature·(slot - centre)² plus a term without the slot."""

    curvature: sp.Expr
    centre: sp.Expr

    @classmethod
    def of(cls, term: Term, slot: Slot) -> "Parabola | None":
        slope = derivative(term.nll, slot.symbol)
        curvature = derivative(slope, slot.symbol)
        if is_constrained(term.factor, [slot.symbol]) or curvature == 0 or slot.symbol in symbols_of(curvature):
            return None
        if switches(term.nll, frozenset({slot.symbol})):
            return None
        return cls(factored(curvature), sp.expand_mul(factored(-slope.xreplace({slot.symbol: 0}) / curvature)))


def is_constrained(factor: Factor, variables: Iterable[sp.Symbol] | None = None) -> bool:
    """Whether the factor rules out some values of these slots; by default, of any."""
    chosen = factor.variables if variables is None else frozenset(variables)
    return any(need.free_symbols & chosen and need.domain != REAL for need in factor.constraints)


@dataclass(frozen=True)
class NormalEquations:
    """-log posterior = ½·wᵀ(data_precision + prior_precision)w - wᵀ(data_pull + prior_pull), plus a constant."""

    row: Parabola
    data_precision: sp.MatrixExpr
    data_pull: sp.MatrixExpr
    prior_precision: sp.MatrixExpr
    prior_pull: sp.MatrixExpr

    @property
    def precision(self) -> sp.MatrixExpr:
        return self.data_precision + self.prior_precision

    @property
    def pull(self) -> sp.MatrixExpr:
        return self.data_pull + self.prior_pull


@dataclass(frozen=True)
class NormalPrior:
    """-log prior = ½·wᵀ·precision·w - wᵀ·pull, plus a constant. Without a prior, both are zero."""

    precision: sp.MatrixExpr = sp.ZeroMatrix(WIDTH, WIDTH)
    pull: sp.MatrixExpr = sp.ZeroMatrix(WIDTH, 1)


def normal_prior(derivation: Derivation, weights: sp.Symbol) -> NormalPrior | None:
    """All of the priors together, if each is a normal one on the weights."""
    total = NormalPrior()
    for term in derivation.penalties:
        slot, *others = term.factor.slots
        if others or slot.unknown != weights:
            return None
        form, slope = slot.map.form, derivative(term.nll, slot.symbol)
        if term.factor.given or term.factor.inner_slots:
            return None
        if isinstance(form, InverseForm) and slot.symbol not in symbols_of(slope):
            gap, covariance = form.args
            precision = 2 * slope * sp.MatrixSymbol(covariance.name, WIDTH, WIDTH).I
            centre = weights - gap
            mean = sp.MatrixSymbol(centre.name, WIDTH, 1) if centre.is_Symbol else centre * ONES
        elif slot.is_element and (parabola := Parabola.of(term, slot)):
            precision, mean = parabola.curvature * sp.Identity(WIDTH), parabola.centre * ONES
        else:
            return None
        total = NormalPrior(total.precision + precision, total.pull + precision * mean)
    return total


def normal_equations(derivation: Derivation, regression: Regression) -> NormalEquations | None:
    """None unless the negative log-posterior is quadratic in the weights."""
    row, prior = Parabola.of(derivation.data, regression.slot), normal_prior(derivation, regression.slot.unknown)
    if row is None or prior is None:
        return None
    gram = regression.weighted(row.curvature, regression.design)
    pull = regression.weighted(row.curvature, regression.vector(row.centre))
    return NormalEquations(row, gram, pull, prior.precision, prior.pull)


def array_summaries(factor: Factor, determinants: dict[str, Any], size: int) -> dict[sp.Symbol, Any]:
    """The values of the symbols by which a prior's density refers to its known matrices and to its own length."""
    forms = factor.law.forms(factor.slots)
    return {
        symbol: determinants[form.args[0].name] if isinstance(form, Determinant) else size
        for symbol, form in forms.items()
        if symbol not in factor.variables
    }


class SmallRegression:
    """A few random rows and columns, on which a formula in matrices is compared with the densities themselves."""

    def __init__(self, regression: Regression, seed: int = 0) -> None:
        self.regression, self.assumptions = regression, regression.assumptions
        self._random = random.Random(seed)
        self.rows = small_data_set(self.assumptions, seed, _ROWS)
        self.matrices = {regression.design.name: self.draw(_ROWS, _COLUMNS)}
        for factor in self.assumptions.priors:
            for symbol, axes in factor.law.array_constants.items():
                root = self.draw(_COLUMNS, _COLUMNS)
                self.matrices[symbol.name] = root * root.T if axes == 2 else root[:, 0]

    def draw(self, rows: int = _COLUMNS, columns: int = 1) -> Any:
        return mp.matrix([[self._random.uniform(-1, 1) for _ in range(columns)] for _ in range(rows)])

    def points(self, weights: Any) -> list[Point]:
        predictors = self.matrices[self.regression.design.name] * weights
        return [Point(row | {self.regression.slot.symbol: predictors[at]}) for at, row in enumerate(self.rows)]

    def log_joint(self, weights: Any) -> Any:
        """log p(data | w) + log p(w), from the densities as they were defined."""
        densities = [point(self.assumptions.likelihood.density) for point in self.points(weights)]
        for prior in self.assumptions.priors:
            (slot,), arrays = prior.slots, {symbol: self.matrices[symbol.name] for symbol in prior.law.array_constants}
            determinants = {symbol.name: mp.det(array) for symbol, array in arrays.items() if array.cols > 1}
            known = self.rows[0] | array_summaries(prior, determinants, _COLUMNS)
            values = [self._distance(slot.map.form, weights)] if slot.is_summary else list(weights)
            densities += [Point(known | {slot.symbol: value})(prior.density) for value in values]
        return mp.fsum(map(mp.log, densities))

    def _distance(self, form: InverseForm, weights: Any) -> Any:
        gap, covariance = form.args
        centre = self.regression.slot.unknown - gap
        offset = weights - (self.matrices[centre.name] if centre.is_Symbol else Point({})(centre))
        return mp.fdot(offset, mp.lu_solve(self.matrices[covariance.name], offset))

    def value(self, expr: sp.Expr, weights: Any) -> Any:
        """A formula in matrices, at these weights."""
        if expr == self.regression.weights:
            return weights
        if expr in self.regression.entries:
            column = [point(self.regression.entries[expr]) for point in self.points(weights)]
            return mp.matrix(column) if expr.cols == 1 else mp.diag(column)
        if isinstance(expr, sp.MatrixSymbol):
            return self.matrices[expr.name]
        if not expr.is_Matrix:
            return Point(self.rows[0])(expr)
        if isinstance(expr, sp.Identity):
            return mp.eye(_COLUMNS)
        if isinstance(expr, (sp.OneMatrix, sp.ZeroMatrix)):
            shape = [1 if size == 1 else _COLUMNS for size in expr.shape]
            return mp.ones(*shape) if isinstance(expr, sp.OneMatrix) else mp.zeros(*shape)
        parts = [self.value(argument, weights) for argument in expr.args]
        if isinstance(expr, sp.Transpose):
            return parts[0].T
        if isinstance(expr, sp.MatPow):
            return parts[0] ** int(expr.exp)
        return reduce(add if isinstance(expr, sp.MatAdd) else mul, parts)
