"""A posterior of vectors or matrices that has a name, and its check against the densities as they were defined."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy as sp

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.distributions.laws import Law
from whyloss.derive.expectations.matching import WORKING_DIGITS, agrees
from whyloss.derive.maps.forms import Entry
from whyloss.derive.maps.plates import OVER_ROWS, Plate
from whyloss.derive.model.assumptions import Assumptions, Unknown
from whyloss.derive.steps.rules import FailedStep
from whyloss.derive.theory.instances import ArrayInstance, density_in_forms, matrix_value, small_instance

_DRAWS = 3


@dataclass(frozen=True)
class ArrayPart:
    """One unknown's distribution, given those of the later parts. It is written in the names of `updated`."""

    unknown: Unknown
    law: Law
    parameters: dict[str, sp.Expr]  # in the order of the call
    joined: int  # how many of the unknown's last axes one draw covers; along the others, draws are independent
    mean: sp.Expr | None = None
    kernel: sp.Expr | None = None  # the logarithm of one element's factor, where the density is a product of those

    def log_density(self, instance: ArrayInstance) -> Any:
        plates = self.unknown.plates
        density = density_in_forms(self.law, self.unknown.symbol, plates[-1] if self.joined else None)
        return instance.total(sp.log(density, evaluate=False), plates[: len(plates) - self.joined])


@dataclass(frozen=True)
class Moment:
    """A statistic of the response vectors: their mean, or else their sum of outer products about `centre`."""

    centre: sp.MatrixExpr | None = None

    def of(self, rows: np.ndarray, weights: np.ndarray, centre: Any) -> np.ndarray:
        """The sum over some rows; for the mean, before the division by their number."""
        if self.centre is None:
            return (weights @ rows)[:, None]
        gaps = rows - centre.T
        return gaps.T * weights @ gaps


@dataclass
class ArrayConjugate:
    """A name in `updated` stands for a formula in the typical element, or for one in SymPy's matrices."""

    assumptions: Assumptions
    parts: list[ArrayPart] = field(default_factory=list)
    updated: dict[sp.Symbol, sp.Expr] = field(default_factory=dict)
    plates: dict[sp.Basic, tuple[Plate, ...]] = field(default_factory=dict)  # of those names, and of the totals in them
    moments: dict[sp.MatrixSymbol, Moment] = field(default_factory=dict)  # each after those that it needs

    @property
    def draws_a_class(self) -> bool:
        """Whether a row's probability is one of the unknown shares, so that a new row's is that share's mean."""
        (factor, *others), part = self.assumptions.observed, self.parts[0]
        share = Entry(part.unknown.symbol, factor.variable)
        return not others and part.mean is not None and factor.forms.get(factor.density) == share

    def in_matrices(self, expr: sp.Expr) -> sp.Expr:
        """A parameter with the names in it written out, and with each covariance as a matrix."""
        plates = self.plates | {one.symbol: one.plates for one in self.assumptions.unknowns}
        matrices = {
            name: sp.MatrixSymbol(name.name, own[0].size, own[0].size if own[1:] else 1)
            for name, own in plates.items()
            if own
        }
        expr = (
            sp.MatMul(*(matrices.get(factor, factor) for factor in expr.args))
            if expr.has(*matrices) and expr.is_Mul
            else matrices.get(expr, expr)
        )
        for name, formula in reversed(self.updated.items()):
            expr = expr.xreplace({matrices.get(name, name): formula})
        return expr

    def matrix(self, expr: sp.Expr, instance: ArrayInstance, moments: dict[sp.MatrixSymbol, Any]) -> Any:
        arrays = {str(symbol): array for symbol, array in instance.arrays.items()}
        exact = any(array.dtype == object for array in arrays.values())

        def leaf(node: sp.Expr) -> Any:
            if not isinstance(node, sp.MatrixSymbol):
                return instance.value(node) if exact else float(instance.value(node))
            array = moments[node] if node in moments else arrays[node.name]
            return array.reshape(len(array), -1)

        return matrix_value(expr, leaf)

    def put_matrix(self, name: sp.Symbol, instance: ArrayInstance, moments: dict[sp.MatrixSymbol, Any]) -> None:
        value = self.matrix(self.updated[name], instance, moments)
        instance.put(name, value[:, 0] if len(self.plates[name]) == 1 else value, self.plates[name])

    def with_parameters(self, instance: ArrayInstance) -> ArrayInstance:
        """Give the names their values on a small instance."""
        moments: dict[sp.MatrixSymbol, Any] = {}
        rows, count = instance.arrays[self.assumptions.response], instance.length(OVER_ROWS.size)
        for symbol, moment in self.moments.items():
            centre = None if moment.centre is None else self.matrix(moment.centre, instance, moments)
            moments[symbol] = moment.of(rows, np.ones(count, int), centre) / (count if centre is None else 1)
        for name, formula in self.updated.items():
            if formula.is_Matrix:
                self.put_matrix(name, instance, moments)
            else:
                instance.put(name, instance.array_of(formula, self.plates[name]), self.plates[name])
        return instance

    def check(self) -> None:
        """Likelihood times prior over posterior is the same for all values of the unknowns."""
        unknowns = [unknown.symbol for unknown in self.assumptions.unknowns]
        with mp.workdps(WORKING_DIGITS):
            instance, evidences = self.with_parameters(small_instance(self.assumptions)), []
            for seed in range(1, _DRAWS + 1):
                drawn = instance.redrawn(unknowns, seed)
                posterior = mp.fsum(part.log_density(drawn) for part in self.parts)
                evidences.append(drawn.log_density(self.assumptions.factors) - posterior)
            if not all(agrees(evidence, evidences[0]) for evidence in evidences):
                raise FailedStep("The posterior failed its check against Bayes' rule. Please report the model.")
