"""The E step for a standard normal vector z, where each element of a row is normal about W[k] @ z plus an offset."""

from dataclasses import dataclass

import sympy as sp

from whyloss.derive.analysis.spot_checks import SpotChecker
from whyloss.derive.maps.plates import Plate
from whyloss.derive.solutions.results import LeastSquares
from whyloss.derive.solutions.solver import solution_of
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.calculus import derivative, symbols_of


@dataclass(frozen=True)
class Factors:
    """-log of a row's joint density is |z|²/2 + Σ precision·(offset - predictor)²/2, `over` its elements."""

    vector: sp.Symbol
    loadings: sp.Symbol
    over: Plate
    predictor: sp.Symbol  # W[k] @ z
    offset: sp.Expr
    precision: sp.Expr


def latent_factors(derivation: Derivation) -> Factors | None:
    """None unless the model has that form, and the loadings' M step is a regression."""
    assumptions, data = derivation.assumptions, derivation.data
    hidden = [term for term in derivation.observed if term.factor.variable in assumptions.latent]
    if not (len(hidden) == len(assumptions.latent) == 1 and len(derivation.observed) == 2) or assumptions.variational:
        return None
    z = hidden[0].factor.variable
    blocks = [stage for stage in solution_of(derivation).stages if isinstance(stage, LeastSquares)]
    pairs = [(block, column) for block in blocks for column in block.columns if column.row == z and column.factor == 1]
    if len(pairs) != 1 or derivative(hidden[0].nll, z) != z or len(data.factor.plates) != 2:
        return None
    ((block, column),) = pairs
    precision, offset = derivative(derivative(data.nll, column.symbol), column.symbol), block.residual + column.symbol
    if symbols_of(precision) & assumptions.per_row:
        return None
    SpotChecker(assumptions).slopes([(data.nll, column.symbol, precision * (column.symbol - offset))])
    return Factors(z, column.unknown, data.factor.plates[1], column.symbol, offset, precision)
