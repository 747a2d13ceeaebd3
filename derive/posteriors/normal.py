"""A normal posterior: exact where the logarithm of the posterior is quadratic, and else Laplace's approximation."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import sympy as sp
from sympy.core.function import ArgumentIndexError

from whyloss.derive.analysis.fisher import has_fixed_support
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.distributions import catalogue
from whyloss.derive.expectations.families import applied
from whyloss.derive.expectations.matching import WORKING_DIGITS, Matcher, agrees
from whyloss.derive.maps.forms import InverseForm
from whyloss.derive.model.assumptions import Unknown
from whyloss.derive.posteriors.coordinates import Coordinates
from whyloss.derive.posteriors.predictive import Predictive, new_density, predictive
from whyloss.derive.steps.derivation import Derivation, Term
from whyloss.derive.steps.rules import FailedStep
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.domains import POSITIVE, REAL
from whyloss.derive.symbolic.equations import roots
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.tidying import for_differentiating, tidied
from whyloss.derive.theory.instances import inverse, small_instance
from whyloss.derive.theory.regression import (
    NormalEquations,
    Regression,
    is_constrained,
    normal_equations,
    regression_value,
)
from whyloss.derive.theory.row_totals import has_plain_rows, over_rows

# The posterior mean and standard deviation of a new row's predictor.
PREDICTOR_MEAN, PREDICTOR_SPREAD = Auxiliary("predictor_mean", real=True), Auxiliary("predictor_sd", positive=True)
_DRAWS = 2


@dataclass(frozen=True)
class Normal:
    """Its mean is the posterior's mode, and its precision is the Hessian of the negative log-posterior there."""

    derivation: Derivation

    @cached_property
    def exact(self) -> bool:
        assumptions = self.derivation.assumptions
        as_stated = all(prior.law.subject(prior.variable) == prior.variable for prior in assumptions.priors)
        unbounded = all(unknown.domain == REAL and not _is_confined(unknown) for unknown in assumptions.unknowns)
        densities = all(factor.law.is_likelihood for factor in assumptions.observed)
        return densities and as_stated and unbounded and all(map(_is_quadratic, self.derivation.terms))

    @cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.derivation.assumptions)

    @cached_property
    def regression(self) -> Regression | None:
        """The model in matrices, if its only unknown is a vector of weights."""
        assumptions = self.derivation.assumptions
        return Regression.of(assumptions) if len(assumptions.unknowns) == 1 else None

    @cached_property
    def equations(self) -> NormalEquations | None:
        """The square to complete, in Bayesian linear regression."""
        equations = normal_equations(self.derivation, self.regression) if self.regression and self.exact else None
        if self.regression and equations:
            _check_square(self.regression, equations)
        return equations

    @cached_property
    def curvature(self) -> sp.Matrix | None:
        """The Hessian of the negative log-posterior in the coordinates, if every unknown is a scalar."""
        assumptions, coordinates = self.derivation.assumptions, self.coordinates
        if not (has_plain_rows(assumptions) and all(unknown.is_scalar for unknown in assumptions.unknowns)):
            return None
        variables = list(coordinates.subjects)
        row, *priors = (for_differentiating(coordinates.written(term.nll)) for term in self.derivation.terms)
        matrix = sp.zeros(len(variables))
        for (a, x), (b, z) in combinations_with_replacement(enumerate(variables), 2):
            try:
                bends = [derivative(derivative(nll, x), z) for nll in (row, sp.Add(*priors))]
            except ArgumentIndexError:
                return None
            if any(bend.has(sp.Derivative, sp.Subs) for bend in bends):
                return None
            data, prior = (tidied(bend, coordinates.knowledge.nonnegative, by_terms=True) for bend in bends)
            matrix[a, b] = matrix[b, a] = over_rows(data, assumptions.per_row) + prior
        return matrix

    @cached_property
    def pull(self) -> sp.Matrix:
        """The gradient of the log-posterior where all the scalar unknowns are 0."""
        variables, per_row = list(self.coordinates.subjects), self.derivation.assumptions.per_row
        row, *priors = (term.nll for term in self.derivation.terms)

        def slope(nll: sp.Expr, x: sp.Symbol) -> sp.Expr:
            return -derivative(nll, x).xreplace(dict.fromkeys(variables, sp.S.Zero))

        return sp.Matrix([over_rows(slope(row, x), per_row) + slope(sp.Add(*priors), x) for x in variables])

    @cached_property
    def predictive(self) -> Predictive | None:
        """Under a normal posterior, a new row's predictor is normal too. So one integral, over that, is enough."""
        assumptions = self.derivation.assumptions
        factor, density = assumptions.likelihood, new_density(assumptions.likelihood)
        if not (self.regression and self.exact) or density is None:
            return None
        eta, law = (
            self.regression.slot.symbol,
            applied(catalogue.by_name()["normal"], [PREDICTOR_MEAN, PREDICTOR_SPREAD]),
        )
        domains = {PREDICTOR_MEAN: REAL, PREDICTOR_SPREAD: POSITIVE} | assumptions.domains
        matcher = Matcher(Knowledge(domains, assumptions.knowledge.requirements), assumptions.distributions)
        return predictive(factor, density, {eta: law}, {eta: REAL}, matcher)


def _is_confined(unknown: Unknown) -> bool:
    return unknown.simplex or unknown.covariance


def _is_quadratic(term: Term) -> bool:
    """Whether a factor's logarithm is a polynomial of at most the second degree in the unknowns, everywhere."""
    factor = term.factor
    if switches(term.nll, factor.variables) or is_constrained(factor):
        return False
    try:
        slopes = {slot: derivative(term.nll, slot.symbol) for slot in factor.slots}
        if any(isinstance(slot.map.form, InverseForm) for slot in factor.slots if slot.is_summary):
            linear = len(slopes) == 1 and all(one.affine for one in factor.slots[0].map.inputs)
            return linear and not any(symbols_of(slope) & factor.variables for slope in slopes.values())
        bends = [derivative(slope, x) for slope in slopes.values() for x in factor.variables]
    except ArgumentIndexError:
        return False
    return all(slot.map.affine for slot in factor.slots) and not any(
        symbols_of(bend) & factor.variables for bend in bends
    )


def _check_square(regression: Regression, equations: NormalEquations) -> None:
    """The log-posterior falls from its value at the mean m by ½(w - m)ᵀS⁻¹(w - m), at any weights w."""
    with mp.workdps(WORKING_DIGITS):
        for seed in range(_DRAWS):
            instance, w = small_instance(regression.assumptions, seed), regression.slot.unknown
            precision, pull = (
                regression_value(side, regression, instance) for side in (equations.precision, equations.pull)
            )
            here, mean = instance.log_density(regression.assumptions.factors), (inverse(precision) @ pull)[:, 0]
            gap = instance.arrays[w] - mean
            instance.put(w, mean)
            if not agrees(instance.log_density(regression.assumptions.factors) - here, gap @ precision @ gap / 2):
                raise FailedStep("Completing the square failed its check. Please report the model.")


def why_not_normal(derivation: Derivation) -> str | None:
    """Why no curvature at the mode describes this posterior, whatever the data; None if it may."""
    assumptions = derivation.assumptions
    if not assumptions.specified:
        return "the model leaves a function unspecified"
    if not all(one.law.is_likelihood for one in assumptions.observed):
        return "the loss is no likelihood"
    if confined := [unknown.symbol.name for unknown in assumptions.unknowns if _is_confined(unknown)]:
        return f"a normal distribution ignores the constraint that ties the entries of {confined[0]} together"
    if not all(map(has_fixed_support, assumptions.observed)):
        return "the support moves with the unknowns, so the mode may lie on its edge"
    if any(prior.law.support.discrete or prior.law.atoms for prior in assumptions.priors if prior.law.of_one_number):
        return "a prior has mass at single points"
    if any(has_kink(derivation, term) for term in derivation.observed):
        return "every row puts a kink in the log-likelihood, which the curvature between the kinks does not show"
    return None


def has_kink(derivation: Derivation, term: Term) -> bool:
    """Whether a term's slope jumps where its cases meet. If that place is not found, it is taken to."""
    values = derivation.assumptions.sampler().draw()
    for switch in switches(term.nll, term.factor.variables):
        x = min(symbols_of(switch) & term.factor.variables, key=str)
        places = roots(switch, x)
        try:
            slope = derivative(term.nll, x)
            with mp.workdps(WORKING_DIGITS):
                step = mp.mpf(10) ** -30
                for place in map(Point(values), places):
                    left, right = (Point(values | {x: place + side * step})(slope) for side in (-1, 1))
                    if abs(right - left) > 1e-12 * (1 + abs(left)):
                        return True
        except (Undefined, ArgumentIndexError):
            return True
        if not places:
            return True
    return False
