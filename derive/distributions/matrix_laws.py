"""The laws that hold a covariance matrix. Their densities are formulas in its determinant and its inverse."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.element_laws import VectorLaw, dimension, dimension_slot
from whyloss.derive.distributions.laws import ArrayArgument, Arrays, Law, Summarised
from whyloss.derive.distributions.vector_definitions import Shape
from whyloss.derive.maps.arrays import InverseTrace, LogDeterminant, Mahalanobis, Total
from whyloss.derive.maps.forms import Determinant
from whyloss.derive.maps.plates import Plate
from whyloss.derive.maps.slots import Slot
from whyloss.derive.maps.summaries import QuadraticForm
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.domains import NON_NEGATIVE, POSITIVE, REAL, Domain, Requirement

DISTANCE = fn.Auxiliary("squared_distance", nonnegative=True)  # (w - m)ᵀ S⁻¹ (w - m)
DETERMINANT = fn.Auxiliary("determinant", positive=True)  # det S
DIMENSION = fn.Auxiliary("dimension", positive=True)


def _log_determinant(matrix: sp.Symbol) -> sp.Symbol:
    return fn.Auxiliary(f"log_det_{matrix}", real=True)


def _log_determinant_slot(matrix: sp.Symbol, arrays: Arrays) -> Summarised:
    return Summarised(Slot(_log_determinant(matrix), LogDeterminant(arrays.matrix(matrix), arrays.along)))


@dataclass(frozen=True)
class JointNormal(VectorLaw):
    """A vector with mean m and covariance S, which may be a matrix's name times a number. As a prior: Tikhonov."""

    center: sp.Expr
    scale: sp.Expr
    covariance: sp.Symbol

    @property
    def variable_shape(self) -> Shape:
        return Shape.VECTOR

    @property
    def support(self) -> Domain:
        return REAL

    @property
    def array_arguments(self) -> list[ArrayArgument]:
        return [ArrayArgument(self.center, Shape.VECTOR), ArrayArgument(self.covariance, Shape.COVARIANCE)]

    def own_requirements(self, y: sp.Expr) -> tuple[Requirement, ...]:
        return (Requirement(self.scale, POSITIVE, "the factor of a covariance"),)

    def moved_by(self, signal: sp.Expr) -> Law:
        center = self.center + signal
        return replace(self, arguments=((None, center), *self.arguments[1:]), center=center)

    def element_mean(self, y: sp.Symbol, along: Plate) -> sp.Expr:
        return self.center

    def _distance(self, y: sp.Expr) -> sp.Symbol:
        return fn.Auxiliary(f"distance_{y}", nonnegative=True)

    def density(self, y: sp.Expr) -> sp.Expr:
        exponent = -self._distance(y) / (2 * self.scale) - _log_determinant(self.covariance) / 2
        return sp.exp(exponent) / (2 * sp.pi * self.scale) ** (dimension(y) / 2)

    def summaries(self, y: sp.Symbol, arrays: Arrays) -> list[Summarised]:
        distance = Mahalanobis(arrays.vector(y - self.center), arrays.along, arrays.matrix(self.covariance))
        return [
            Summarised(Slot(self._distance(y), distance), NON_NEGATIVE),
            _log_determinant_slot(self.covariance, arrays),
            dimension_slot(y, arrays.along),
        ]


@dataclass(frozen=True)
class MultivariateNormal(JointNormal):
    """The prior on weights whose mean and covariance are known names, so that one quadratic form is all that moves."""

    def own_requirements(self, y: sp.Expr) -> tuple[Requirement, ...]:
        return ()

    def density(self, y: sp.Expr) -> sp.Expr:
        return sp.exp(-DISTANCE / 2) / ((2 * sp.pi) ** (DIMENSION / 2) * sp.sqrt(DETERMINANT))

    @property
    def array_constants(self) -> dict[sp.Symbol, int]:
        return dict.fromkeys(self.center.free_symbols, 1) | {self.covariance: 2}

    @property
    def summary_domains(self) -> dict[sp.Symbol, Domain]:
        return {DISTANCE: NON_NEGATIVE, DETERMINANT: POSITIVE, DIMENSION: POSITIVE}

    def summaries(self, y: sp.Symbol, arrays: Arrays) -> list[Summarised]:
        return [Summarised(Slot(DISTANCE, QuadraticForm(arrays.vector(y), self.center, self.covariance)), NON_NEGATIVE)]

    def forms(self, slots: Sequence[Slot]) -> dict[sp.Symbol, sp.Expr]:
        size = slots[0].map.operand.plates[-1].size
        return super().forms(slots) | {DETERMINANT: Determinant(self.covariance), DIMENSION: size}


@dataclass(frozen=True)
class InverseWishart(VectorLaw):
    """The prior of a covariance, with nu degrees of freedom and the scale matrix S, which may be a multiple of I."""

    degrees: sp.Expr
    scale: sp.Expr
    matrix: sp.Symbol | None  # None for the identity

    @property
    def variable_shape(self) -> Shape:
        return Shape.COVARIANCE

    @property
    def support(self) -> Domain:
        return REAL

    @property
    def array_arguments(self) -> list[ArrayArgument]:
        return [] if self.matrix is None else [ArrayArgument(self.matrix, Shape.COVARIANCE)]

    def own_requirements(self, y: sp.Expr) -> tuple[Requirement, ...]:
        label = f"nu of {self.name}"
        return (
            Requirement(self.degrees, POSITIVE, label),
            Requirement(self.degrees, Domain(lower=dimension(y) - 1), label),
            Requirement(self.scale, POSITIVE, "the factor of a scale matrix"),
        )

    def _trace(self, y: sp.Expr) -> sp.Symbol:
        return fn.Auxiliary(f"trace_{y}", positive=True)

    def _log_gammas(self, y: sp.Expr) -> sp.Symbol:
        return fn.Auxiliary(f"log_gammas_{y}", real=True)

    def density(self, y: sp.Expr) -> sp.Expr:
        nu, d = self.degrees, dimension(y)
        of_matrix = 0 if self.matrix is None else _log_determinant(self.matrix)
        kernel = -(nu + d + 1) * _log_determinant(y) / 2 - self.scale * self._trace(y) / 2
        normaliser = (self.scale / 2) ** (nu * d / 2) / sp.pi ** (d * (d - 1) / 4)
        return normaliser * sp.exp(kernel + nu * of_matrix / 2 - self._log_gammas(y))

    def summaries(self, y: sp.Symbol, arrays: Arrays) -> list[Summarised]:
        along, other = arrays.along, None if self.matrix is None else arrays.matrix(self.matrix)
        log_gammas = Total(arrays.vector(sp.loggamma((self.degrees - along.index) / 2)), along)
        return [
            _log_determinant_slot(y, arrays),
            Summarised(Slot(self._trace(y), InverseTrace(arrays.matrix(y), along, other)), POSITIVE),
            *([] if self.matrix is None else [_log_determinant_slot(self.matrix, arrays)]),
            Summarised(Slot(self._log_gammas(y), log_gammas)),
            dimension_slot(y, along),
        ]


def split_matrix(expr: sp.Expr, likely: Sequence[sp.Symbol], law: str) -> tuple[sp.Expr, sp.Symbol]:
    """(number, matrix) for their product. Among several names, the matrix is the one in `likely`."""
    names = [factor for factor in sp.Mul.make_args(expr) if factor.is_Symbol and factor.free_symbols]
    names = names if len(names) == 1 else [name for name in names if name in likely]
    if len(names) != 1 or (expr / names[0]).has(names[0]):
        raise WhylossError(
            f"The matrix of {law} must be a name, or a number times one, such as Sigma, S/k or tau^2 * I; got {expr}. "
            "For a diagonal covariance, write y[k] ~ Normal(mu[k], sigma[k])."
        )
    return expr / names[0], names[0]
