"""A fit's posterior and evidence, in numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import sympy as sp

from whyloss.derive.base.deadline import bounded
from whyloss.derive.base.errors import WhylossError, listed
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.posteriors.arrays import ArrayConjugate, ArrayPart
from whyloss.derive.posteriors.conjugate import Conjugate, Part
from whyloss.derive.posteriors.coordinates import stated_subject
from whyloss.derive.posteriors.inference import Form, why_no_evidence
from whyloss.derive.posteriors.normal import PREDICTOR_MEAN, PREDICTOR_SPREAD, Normal
from whyloss.derive.posteriors.public import Posterior, array_law, conjugate_law, normal_law, predictive_law
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import holds
from whyloss.derive.theory.instances import ArrayInstance
from whyloss.derive.theory.public import subject_name
from whyloss.fitting.analysis.parameters import Parameters
from whyloss.fitting.data.rows import Data
from whyloss.fitting.derived_model import DerivedModel
from whyloss.fitting.results.estimate import Estimate
from whyloss.fitting.results.findings import Findings
from whyloss.fitting.results.posteriors.arrays import (
    elementwise,
    log_prior_over_posterior,
    measured_arrays,
    put_parameters,
)
from whyloss.fitting.results.posteriors.measures import (
    DIGITS,
    MOST_SAVED_EVIDENCE,
    Numbers,
    PosteriorData,
    form_of,
    log_peak,
    log_prior,
    measured_totals,
    stated_slopes,
)
from whyloss.fitting.solvers.outcomes import Failure


@dataclass(frozen=True)
class Weights:
    """A normal posterior of weights, from which a design row's predictor has its mean and its spread."""

    row: str
    mean: np.ndarray
    covariance: np.ndarray
    intercept: bool

    def predictor(self, design: Any) -> dict[str, Any]:
        design, width = np.asarray(design, float), len(self.mean) - self.intercept
        if design.shape[-1:] != (width,):
            raise WhylossError(f"{self.row} must have {width} columns, without an intercept; got {design.shape}.")
        if self.intercept:
            design = np.insert(design, 0, 1.0, axis=-1)
        variance = np.einsum("...j,...j", design @ self.covariance, design)
        return {PREDICTOR_MEAN.name: design @ self.mean, PREDICTOR_SPREAD.name: np.sqrt(variance)}


@dataclass(frozen=True)
class Predictive(Posterior):
    """A parameter that depends on the new row is a SymPy formula, which `at` turns into numbers."""

    weights: Weights | None = field(default=None, repr=False)

    def at(self, **row: Any) -> Posterior:
        """The distribution for given features and per-row constants. Arrays give one for each row."""
        if self.weights:
            if self.weights.row not in row:
                raise WhylossError(f"The predictive distribution depends on {self.weights.row}. Pass it to `at`.")
            row = row | self.weights.predictor(row[self.weights.row])
        parameters = {name: _at(value, row) for name, value in self.parameters.items()}
        return Posterior(self.family, parameters, self.exact, self.of, _at(self.mean, row))


def _at(value: Any, row: Mapping[str, Any]) -> Any:
    if not isinstance(value, sp.Basic):
        return value
    symbols = sorted(value.free_symbols, key=str)
    if missing := [symbol.name for symbol in symbols if symbol.name not in row]:
        raise WhylossError(f"The predictive distribution depends on {listed(missing)}. Pass each to `at`.")

    def one(*numbers: float) -> float:
        try:
            return float(Point(dict(zip(symbols, numbers, strict=True)))(value))
        except Undefined:
            raise WhylossError(f"The predictive distribution has no value at {listed(map(str, numbers))}.") from None

    return np.vectorize(one, otypes=[float])(*(np.asarray(row[symbol.name], float) for symbol in symbols))[()]


def _numbers(fit: Findings) -> Numbers:
    if cancelled := fit._record.cancelled:
        raise WhylossError(
            f"With lam given, {listed(cancelled)} was estimated after the rest, so this fit is no posterior mode. "
            f"Bind {listed(cancelled)} to a number, or bind the prior's constants in place of lam."
        )
    return Numbers(fit._estimate, fit.prior_scales, fit._record.total_weight)


def _usable_form(fit: Findings) -> Form:
    form = form_of(fit.model)
    if isinstance(form, Normal) and fit.withheld:
        raise WhylossError(
            f"The posterior has no closed form, and Laplace's approximation means nothing here, because {fit.withheld}."
        )
    return form


def _adopted(form: Conjugate, fit: Findings, totals: Mapping[str, float]) -> Numbers:
    numbers = _numbers(fit)
    numbers.adopt(form, totals)
    point = Point(numbers.known | form.coordinates.values(numbers.mode))
    for need in (need for part in form.parts for need in part.law.requirements(part.variable)):
        if not holds(need, point):
            raise WhylossError(
                f"These data give no proper posterior: {need.label} is not {need.domain.phrase}. "
                "Give every unknown a proper prior."
            )
    return numbers


def measure(fit: Findings, data: Data, log_determinant: Callable[[], float]) -> PosteriorData:
    """By Bayes' rule at the mode, evidence = likelihood·prior/posterior. No large totals cancel in that form."""
    form, numbers, totals = _usable_form(fit), _numbers(fit), dict[str, Any]()
    if isinstance(form, Conjugate):
        totals = measured_totals(form, numbers, data)
        numbers = _adopted(form, fit, totals)
    elif isinstance(form, ArrayConjugate):
        numbers.require_priors()
        totals = measured_arrays(form, numbers.instance(), data)

    def evidence() -> float | None:
        if why_no_evidence(numbers.assumptions):
            return None
        with suppress(WhylossError, Undefined), mp.workdps(DIGITS):  # `log_evidence` says why
            if isinstance(form, ArrayConjugate):
                ratio = log_prior_over_posterior(form, _with_parameters(form, numbers, totals))
            else:
                ratio = log_prior(numbers) - log_peak(form, numbers, log_determinant)
            return fit.log_likelihood + ratio if math.isfinite(ratio) else None
        return None

    return PosteriorData(totals, evidence)


def _with_parameters(form: ArrayConjugate, numbers: Numbers, totals: Mapping[str, Any]) -> ArrayInstance:
    numbers.require_priors()
    instance = numbers.instance()
    put_parameters(form, instance, totals)
    return instance


def _of_arrays(form: ArrayConjugate, instance: ArrayInstance) -> Posterior:
    unknowns = {unknown.symbol for unknown in form.assumptions.unknowns}

    def value(expr: sp.Expr, part: ArrayPart) -> Any:
        if expr in form.updated:
            array = instance.arrays[expr]
            return array if array.ndim else float(array)
        if expr.free_symbols & unknowns:  # a formula in a later unknown, which it is conditional on
            return expr.xreplace({x: float(instance.arrays[x]) for x in expr.free_symbols - unknowns})
        return elementwise(expr, instance, part.unknown.plates)

    return array_law(form, value)


def log_evidence(fit: Findings, measured: Callable[[], PosteriorData]) -> float:
    _usable_form(fit)
    numbers = _numbers(fit)
    if reason := why_no_evidence(numbers.assumptions):
        raise WhylossError(
            f"The evidence is not defined, because {reason}. Give each unknown one proper prior, or bind it."
        )
    numbers.require_priors()
    if (value := measured().log_evidence()) is None:
        raise WhylossError(
            "The evidence cannot be computed: a density has no finite logarithm at the estimate, or else this fit "
            f"was saved with more than {MOST_SAVED_EVIDENCE:,} unknowns, and so without it."
        )
    return value


def posterior(fit: Findings, measured: Callable[[], PosteriorData]) -> Posterior:
    form = _usable_form(fit)
    _numbers(fit)  # a cause that lies in the fit is named before any in what was saved of it
    totals = measured().totals
    if isinstance(form, Normal):
        return _normal(form, fit)
    if isinstance(form, ArrayConjugate):
        return _of_arrays(form, _with_parameters(form, _numbers(fit), totals))
    numbers = _adopted(form, fit, totals)
    return bounded(partial(_conjugate, form, numbers), "Deriving this posterior")


def without_a_mode(failure: Failure, model: DerivedModel, parameters: Parameters, data: Data) -> WhylossError | None:
    """The error for a search that ran to an open end, where the posterior is nonetheless proper and has a name."""
    if failure.kind not in ("edge", "runaway", "unbounded"):
        return None
    with suppress(WhylossError, Undefined):
        if isinstance(form := form_of(model), Conjugate) and len(form.parts) == 1:
            numbers = Numbers(Estimate(model, parameters, failure.theta, None), {}, data.total_weight)
            numbers.adopt(form, measured_totals(form, numbers, data))
            (part,), point = form.parts, Point(numbers.known)
            if all(holds(need, point) for need in part.law.requirements(part.variable)):
                values = ", ".join(f"{float(point(value)):.10g}" for value in part.law.values)
                return WhylossError(
                    f"The posterior of {subject_name(form.coordinates.subjects[part.variable])} is "
                    f"{part.law.name}({values}), which has no mode inside its support, so there is no estimate to "
                    "give. Use that distribution as it is, or choose a prior whose density falls to 0 at the ends."
                )
    return None


def _value(numbers: Numbers, subjects: Mapping[sp.Symbol, sp.Expr], expr: sp.Expr) -> Any:
    """A float; or a formula, if that depends on another unknown or on a new row."""
    with mp.workdps(DIGITS):
        if expr.free_symbols <= numbers.known.keys():
            return float(Point(numbers.known)(expr))
    known = {symbol: sp.Float(float(numbers.known[symbol])) for symbol in expr.free_symbols & numbers.known.keys()}
    return fn.released(expr).xreplace(known).xreplace(subjects)


def _conjugate(form: Conjugate, numbers: Numbers) -> Posterior:
    value = partial(_value, numbers, form.coordinates.subjects)

    def mean(part: Part) -> Any:
        found = form.mean(part)
        exists = found and all(isinstance(gap, float) and gap > 0 for gap in map(value, found.provisos))
        return value(found.value) if found and exists else None

    predictive = predictive_law(form.predictive, numbers.assumptions, value)
    return replace(conjugate_law(form, value, mean), predictive=predictive and Predictive(**vars(predictive)))


def _normal(form: Normal, fit: Findings) -> Posterior:
    numbers, estimate, names = _numbers(fit), fit._estimate, list(fit.names)
    mean, stretch = estimate.theta[estimate.shown], np.ones(len(names))
    for unknown in numbers.mode:
        if stated := stated_slopes(numbers).get(unknown.name):
            at = names.index(unknown.name)
            mean[at], stretch[at] = stated
            names[at] = subject_name(stated_subject(numbers.assumptions, unknown))
    covariance = fit.covariance * np.outer(stretch, stretch)
    if len(numbers.mode) == len(names) == 1:
        return normal_law(float(mean[0]), float(covariance[0, 0]), form.exact, tuple(names), scalar=True)
    law = normal_law(mean, covariance, form.exact, tuple(names), scalar=False)
    found = bounded(lambda: form.predictive, "Deriving this posterior")
    predictive = predictive_law(found, numbers.assumptions, partial(_value, numbers, {}))
    if predictive is None or form.regression is None:
        return law
    weights = Weights(str(form.regression.slot.row), mean, covariance, len(mean) > _covered(fit))
    return replace(law, predictive=Predictive(**vars(predictive), weights=weights))


def _covered(fit: Findings) -> int:
    """How many weights the prior covers. That is all but the intercept."""
    parameters = fit._estimate.parameters
    (name,) = parameters.spans
    return len(fit._estimate.theta[parameters.covered(name)])
