"""A normal latent variable under a normal response that is linear in it, integrated out by completing the square.

Each unit (a row, a group, or all the data) is y = B·z + c + ε, with z ~ N(m, G) and ε ~ N(0, R).
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy as sp

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.distributions import catalogue
from whyloss.derive.expectations.matching import WORKING_DIGITS, Matcher, agrees
from whyloss.derive.expectations.splitting import Splitter
from whyloss.derive.integrals.standard_integrals import NoClosedForm
from whyloss.derive.maps.array_forms import At
from whyloss.derive.maps.forms import Dot, InverseForm
from whyloss.derive.maps.plates import OVER_ROWS, Plate
from whyloss.derive.model.assumptions import Assumptions, Factor
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.steps.rules import FailedStep
from whyloss.derive.symbolic.calculus import derivative, symbols_of
from whyloss.derive.symbolic.domains import REAL
from whyloss.derive.symbolic.tidying import factored
from whyloss.derive.theory.instances import ArrayInstance, Position, determinant, inverse, matrix_value, small_instance
from whyloss.derive.theory.regression import inverted

SEEN = sp.Symbol("seen", integer=True, positive=True)  # the number of responses in a unit


@dataclass(frozen=True)
class Entries:
    """A matrix by its typical entry. Its rows follow a unit's responses, or else the latent variable's elements."""

    formula: sp.Expr
    by_response: bool
    columns: Plate | None = None
    diagonal: bool = False


@dataclass(frozen=True)
class Normal:
    mean: sp.MatrixExpr
    covariance: sp.MatrixExpr


@dataclass
class LinearGaussian:
    assumptions: Assumptions
    prior: Factor
    label: sp.Symbol | None  # the one that groups the rows, if the units are groups
    across: Plate  # of a unit's responses
    along: Plate | None  # of the latent variable's elements; None if it is one number
    entries: dict[sp.MatrixSymbol, Entries] = field(default_factory=dict)
    response: sp.MatrixExpr = field(init=False)
    loading: sp.MatrixExpr = field(init=False)
    noise: Normal = field(init=False)  # of c + ε
    latent: Normal = field(init=False)

    @property
    def width(self) -> sp.Expr:
        return self.along.size if self.along else sp.S.One

    @property
    def marginal(self) -> Normal:
        covariance = self.loading * self.latent.covariance * self.loading.T + self.noise.covariance
        return Normal(self.loading * self.latent.mean + self.noise.mean, covariance)

    @property
    def precision(self) -> sp.MatrixExpr:
        """Of the latent variable, given its unit's responses."""
        return self.loading.T * inverted(self.noise.covariance) * self.loading + inverted(self.latent.covariance)

    @property
    def pull(self) -> sp.MatrixExpr:
        """That precision times the latent variable's mean given the responses."""
        data = self.loading.T * inverted(self.noise.covariance) * (self.response - self.noise.mean)
        return data + inverted(self.latent.covariance) * self.latent.mean

    def matrix(self, name: str, entries: Entries) -> sp.MatrixSymbol:
        height = SEEN if entries.by_response else self.width
        width = height if entries.diagonal else entries.columns.size if entries.columns else 1
        if entries.formula.is_Symbol or entries.formula == 1:
            name = "ones" if entries.formula == 1 else entries.formula.name
            name = name.upper() if entries.formula in self.assumptions.rows else name
        symbol = sp.MatrixSymbol(name, height, width)
        self.entries[symbol] = entries
        return symbol


def linear_gaussian(derivation: Derivation) -> LinearGaussian | None:
    """None for any other model."""
    try:
        model = _Reader(derivation).read()
    except NoClosedForm:
        return None
    _check(model)
    return model


class _Reader:
    def __init__(self, derivation: Derivation) -> None:
        self.derivation, self.assumptions = derivation, derivation.assumptions
        assumptions, self.factor = derivation.assumptions, derivation.assumptions.likelihood
        priors = [factor for factor in assumptions.factors if factor.variable in assumptions.latent]
        if len(priors) != 1 or len(assumptions.seen) != 1 or assumptions.variational or not assumptions.specified:
            raise NoClosedForm
        self.prior, self.z = priors[0], priors[0].variable
        self.forms = {symbol: form for factor in assumptions.factors for symbol, form in factor.forms.items()}
        self.variable = next(one for one in (*assumptions.unknowns, *assumptions.observations) if one.symbol == self.z)

    def _normal(self, factor: Factor) -> tuple[sp.Expr, sp.Expr]:
        """The mean and the variance, if the density is a normal one in its variable."""
        sampler = self.assumptions.sampler(seed=6)
        matcher = Matcher(self.assumptions.knowledge, (), [sampler.draw(), sampler.draw()])
        match = None
        if factor.law.of_one_number and factor.law.support == REAL and not factor.law.atoms:
            match = matcher.among([catalogue.by_name()["normal"]], sp.log(factor.density), factor.variable, REAL)
        if match is None:
            raise NoClosedForm
        return match.law.values[0], factored(match.law.values[1] ** 2)

    def read(self) -> LinearGaussian:
        (mean, variance), z = self._normal(self.factor), self.z
        slots = [x for x in sorted(symbols_of(mean), key=str) if self.forms.get(x, x).has(z)]
        if len(slots) != 1 or variance.xreplace(self.forms).has(z) or derivative(mean, slots[0]).has(slots[0]):
            raise NoClosedForm
        form, slope = self.forms.get(slots[0], slots[0]), derivative(mean, slots[0]).xreplace(self.forms)
        own, other = sorted(form.args, key=lambda side: not side.has(z)) if isinstance(form, Dot) else (form, sp.S.One)
        model = self._shaped(own, isinstance(form, Dot))
        model.response = model.matrix("y", Entries(self.factor.variable, True))
        model.loading = model.matrix("B", Entries(slope * other, True, model.along))
        offset = sp.expand_mul(mean.xreplace({slots[0]: 0})).xreplace(self.forms)
        model.noise = Normal(self._vector(model, "c", offset, True), self._diagonal(model, "R", variance, True))
        model.latent = self._latent(model)
        return model

    def _shaped(self, own: sp.Expr, is_vector: bool) -> LinearGaussian:
        """What the units are follows from where the latent variable repeats."""
        plates, response = self.variable.plates, self.factor.plates
        leading, along = (plates[:-1], plates[-1]) if is_vector else (plates, None)
        if leading == (OVER_ROWS,) and own == self.z and len(response) == 2:
            return LinearGaussian(self.assumptions, self.prior, None, response[1], along)
        grouped = isinstance(own, At) and len(own.args) == 2 and len(leading) == 1
        if response == (OVER_ROWS,) and (grouped or (own == self.z and not leading)):
            return LinearGaussian(self.assumptions, self.prior, own.args[1] if grouped else None, OVER_ROWS, along)
        raise NoClosedForm

    def _varies(self, expr: sp.Expr) -> bool:
        named = (*self.assumptions.named, *self.assumptions.observations)
        return bool(symbols_of(expr) & {*self.assumptions.rows, *(one.symbol for one in named if one.plates)})

    def _vector(self, model: LinearGaussian, name: str, formula: sp.Expr, by_response: bool) -> sp.MatrixExpr:
        if self._varies(formula):
            return model.matrix(name, Entries(formula, by_response))
        if by_response and formula != 0:
            return formula * model.matrix("ones", Entries(sp.S.One, True))
        return formula * sp.OneMatrix(SEEN if by_response else model.width, 1)

    def _diagonal(self, model: LinearGaussian, name: str, formula: sp.Expr, by_response: bool) -> sp.MatrixExpr:
        formula = formula.xreplace(self.forms)
        if self._varies(formula):
            return model.matrix(name, Entries(formula, by_response, diagonal=True))
        return formula * sp.Identity(SEEN if by_response else model.width)

    def _latent(self, model: LinearGaussian) -> Normal:
        distances = [symbol for symbol, form in self.prior.forms.items() if isinstance(form, InverseForm)]
        if not distances:
            mean, variance = self._normal(self.prior)
            return Normal(
                self._vector(model, "m", mean.xreplace(self.forms), False), self._diagonal(model, "G", variance, False)
            )
        gap, matrix = self.prior.forms[distances[0]].args
        weight = -2 * Splitter(distances, self.assumptions.knowledge).log_terms(self.prior.density)[distances[0]]
        if distances[1:] or (self.z - gap).has(self.z) or not matrix.is_Symbol:
            raise NoClosedForm
        covariance = model.matrix("G", Entries(matrix, False, model.along))
        return Normal(self._vector(model, "m", self.z - gap, False), covariance / weight)


def _check(model: LinearGaussian) -> None:
    """p(y | z)·p(z) = p(y)·p(z | y), where the left side comes from the densities as they were defined."""

    def log_normal(gap: np.ndarray, covariance: np.ndarray) -> Any:
        return -((gap.T @ inverse(covariance) @ gap)[0, 0] + mp.log(determinant(covariance * (2 * mp.pi)))) / 2

    with mp.workdps(WORKING_DIGITS):
        for seed in range(2):
            instance, total = small_instance(model.assumptions, seed), mp.zero
            for unit in _units(model, instance):
                covariance = inverse(unit(model.precision))
                total += log_normal(unit(model.response - model.marginal.mean), unit(model.marginal.covariance))
                total += log_normal(
                    unit.array(Entries(model.prior.variable, False)) - covariance @ unit(model.pull), covariance
                )
            if not agrees(total, instance.log_density([model.assumptions.likelihood, model.prior])):
                raise FailedStep("Integrating out the latent variable failed its check. Please report the model.")


@dataclass(frozen=True)
class _Unit:
    """One unit of a small instance, on which a formula in the matrices has a value."""

    model: LinearGaussian
    instance: ArrayInstance
    at: Position
    responses: list[Position]

    def __call__(self, expr: sp.MatrixExpr) -> np.ndarray:
        return matrix_value(expr, self._leaf)

    def _leaf(self, node: sp.Expr) -> Any:
        if node in self.model.entries:
            return self.array(self.model.entries[node])
        return self.instance.value(node, self.at | {SEEN: len(self.responses)})

    def array(self, entries: Entries) -> np.ndarray:
        instance, along = self.instance, self.model.along
        if not entries.by_response and entries.columns:
            return instance.arrays[entries.formula]
        rows = self.responses if entries.by_response else list(instance.positions(filter(None, [along]), self.at))
        columns = (entries.columns,) if entries.columns else ()
        array = np.array([instance.array_of(entries.formula, columns, at).reshape(-1) for at in rows], object)
        return np.diag(array[:, 0]) if entries.diagonal else array


def _units(model: LinearGaussian, instance: ArrayInstance) -> Iterator[_Unit]:
    plates = instance.plates[model.prior.variable]
    for at in instance.positions(plates[:-1] if model.along else plates):
        responses = list(instance.positions([model.across], at))
        if model.label is not None:
            responses = [row for row in responses if instance.value(model.label, row) == at[plates[0].size]]
        yield _Unit(model, instance, at, responses)
