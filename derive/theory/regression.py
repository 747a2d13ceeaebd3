"""A model with one vector of weights in one linear predictor, written in matrices."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy as sp

from whyloss.derive.maps.forms import InverseForm
from whyloss.derive.maps.plates import OVER_ROWS
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Assumptions, Factor
from whyloss.derive.model.indexing import indexed
from whyloss.derive.steps.derivation import Derivation, Term
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.domains import REAL
from whyloss.derive.symbolic.tidying import factored
from whyloss.derive.theory.instances import ArrayInstance, matrix_value
from whyloss.derive.theory.row_totals import has_plain_rows

HEIGHT, WIDTH = (sp.Symbol(name, integer=True, positive=True) for name in "nd")
ONES = sp.OneMatrix(WIDTH, 1)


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


def inverted(matrix: sp.MatrixExpr) -> sp.MatrixExpr:
    """The inverse, with any number in front: σ²(XᵀX)⁻¹, and not (XᵀX/σ²)⁻¹."""
    number, rest = matrix.as_coeff_mmul()
    rest = rest.doit(deep=False)
    return (sp.Inverse(rest) if isinstance(rest, sp.MatMul) else rest.I) / number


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


def regression_value(expr: sp.Expr, regression: Regression, instance: ArrayInstance) -> Any:
    """A formula in a regression's matrices, on a small instance."""
    arrays = {str(symbol): array for symbol, array in instance.arrays.items()}
    arrays[regression.design.name] = instance.arrays[regression.slot.row]
    sizes = dict(zip((HEIGHT, WIDTH), arrays[regression.design.name].shape, strict=True))

    def leaf(node: sp.Expr) -> Any:
        if node in regression.entries:
            column = instance.array_of(regression.entries[node], (OVER_ROWS,))
            return column[:, None] if node.cols == 1 else np.diag(column)
        if isinstance(node, sp.MatrixSymbol):
            return arrays[node.name].reshape(len(arrays[node.name]), -1)
        return sizes.get(node) or instance.value(node)

    return matrix_value(expr, leaf)
