"""The posterior as users get it: a family and its parameters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from whyloss.derive.base.deadline import bounded
from whyloss.derive.distributions.laws import Applied
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.model.indexing import indexed
from whyloss.derive.posteriors.arrays import ArrayConjugate, ArrayPart
from whyloss.derive.posteriors.conjugate import Conjugate, Part
from whyloss.derive.posteriors.coordinates import stated_subject
from whyloss.derive.posteriors.inference import posterior_of, why_no_evidence
from whyloss.derive.posteriors.normal import PREDICTOR_MEAN, PREDICTOR_SPREAD, Normal
from whyloss.derive.posteriors.predictive import Predictive
from whyloss.derive.solutions.totals import REDUCTIONS
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.named_functions import Indicator
from whyloss.derive.symbolic.tidying import in_notation
from whyloss.derive.theory.instances import place_on
from whyloss.derive.theory.public import published, subject_name
from whyloss.derive.theory.regression import WIDTH

Value = Callable[[sp.Expr], Any]  # turns a formula of ours into what users get


@dataclass(frozen=True)
class Posterior:
    """A distribution of the unknowns, or of a new response. A model gives it in SymPy, and a fit in numbers.

    `parameters` are in the order of the family's call. If `exact` is false, this is Laplace's approximation.
    Where several unknowns have a family each, `parameters` holds each one's distribution, given those after it.
    """

    family: str
    parameters: dict[str, Any]
    exact: bool = True
    of: tuple[str, ...] = ()  # what it is the distribution of, in order
    mean: Any = None  # None where it is not derived, or does not exist
    predictive: Posterior | None = field(default=None, repr=False)  # None where it has no name
    log_evidence: Any = field(default=None, repr=False)  # a model's, where it has a closed form


def named_law(law: Applied, of: str, value: Value, mean: Any = None) -> Posterior:
    return Posterior(law.name, {name.name: value(own) for name, own in law.bindings.items()}, of=(of,), mean=mean)


def normal_law(mean: Any, covariance: Any, exact: bool, of: tuple[str, ...], scalar: bool) -> Posterior:
    """Of one number if `scalar`, and otherwise of a vector."""
    if scalar:
        root = sp.sqrt(covariance) if isinstance(covariance, sp.Basic) else covariance**0.5
        return Posterior("Normal", {"mu": mean, "sigma": root}, exact, of, mean)
    return Posterior("MultivariateNormal", {"m": mean, "S": covariance}, exact, of, mean)


def conjugate_law(posterior: Conjugate, value: Value, mean: Callable[[Part], Any]) -> Posterior:
    """Without the predictive and the evidence."""
    names = [subject_name(posterior.coordinates.subjects[part.variable]) for part in posterior.parts]
    laws = [named_law(part.law, name, value, mean(part)) for part, name in zip(posterior.parts, names, strict=True)]
    return _product(dict(zip(names, laws, strict=True)))


def array_law(posterior: ArrayConjugate, value: Callable[[sp.Expr, ArrayPart], Any]) -> Posterior:
    """Each parameter has an entry for every element or level. The predictive is that of a class drawn by the shares."""
    laws, factors = {}, posterior.assumptions.observed
    for part in posterior.parts:
        name, mean = part.unknown.symbol.name, None if part.mean is None else value(part.mean, part)
        parameters = {key: value(own, part) for key, own in part.parameters.items()}
        laws[name] = Posterior(part.law.name, parameters, of=(name,), mean=mean)
    law = _product(laws)
    if posterior.draws_a_class:
        return replace(law, predictive=Posterior(factors[0].law.name, {"p": law.mean}, of=(factors[0].variable.name,)))
    return law


def _product(laws: dict[str, Posterior]) -> Posterior:
    if len(laws) == 1:
        return next(iter(laws.values()))
    return Posterior(" × ".join(law.family for law in laws.values()), dict(laws), of=tuple(laws))


def predictive_law(found: Predictive | None, assumptions: Assumptions, value: Value) -> Posterior | None:
    if found is None or found.law is None:
        return None
    mean = None if found.law.mean is None else value(found.law.mean)
    return named_law(found.law, assumptions.response.name, value, mean)


def public_posterior(derivation: Derivation) -> Posterior:
    def work() -> Posterior:
        posterior = posterior_of(derivation)
        if isinstance(posterior, ArrayConjugate):
            return array_law(posterior, lambda expr, _: _in_arrays(expr, posterior))
        return _of_conjugate(posterior, derivation) if isinstance(posterior, Conjugate) else _of_normal(posterior)

    return bounded(work, "Deriving this posterior")


def _of_conjugate(posterior: Conjugate, derivation: Derivation) -> Posterior:
    assumptions = derivation.assumptions

    def value(expr: sp.Expr) -> sp.Expr:
        """Only the totals get indices, so a per-row constant outside them is the new row's."""
        new_row = {name: sp.Dummy() for name in assumptions.per_row & expr.free_symbols if not expr.has(*REDUCTIONS)}
        spelt = posterior.spelt(expr.xreplace(new_row)).xreplace(posterior.coordinates.subjects)
        return published(spelt, assumptions).xreplace({dummy: name for name, dummy in new_row.items()})

    def mean(part: Part) -> sp.Expr | None:
        found = posterior.mean(part)
        if found is None or not found.provisos:
            return None if found is None else value(found.value)
        return value(fn.where(sp.And(*(gap > 0 for gap in found.provisos)), found.value, sp.nan))

    return replace(
        conjugate_law(posterior, value, mean),
        predictive=predictive_law(posterior.predictive, assumptions, value),
        log_evidence=None if why_no_evidence(assumptions) else value(posterior.log_evidence),
    )


def _in_arrays(expr: sp.Expr, posterior: ArrayConjugate) -> sp.Expr:
    """A formula for the typical element, in SymPy's sums; or else one in matrices."""
    assumptions = posterior.assumptions
    if posterior.moments:
        return posterior.in_matrices(expr)
    places = {place_on(plate): plate.index for unknown in assumptions.unknowns for plate in unknown.plates}
    # Not as cases, which SymPy's Sum would pull out of an inner sum.
    spelt = expr.xreplace(posterior.updated).replace(Indicator, lambda test: sp.KroneckerDelta(*test.args))
    return indexed(spelt.xreplace(places), assumptions)


def _of_normal(posterior: Normal) -> Posterior:
    assumptions, subjects = posterior.derivation.assumptions, posterior.coordinates.subjects
    names = tuple(subject_name(stated_subject(assumptions, unknown.symbol)) for unknown in assumptions.unknowns)
    if posterior.regression and posterior.equations:
        return _of_regression(posterior, names)
    if posterior.curvature is None:
        mode, hessian = sp.MatrixSymbol("mode", WIDTH, 1), sp.MatrixSymbol("H", WIDTH, WIDTH)
        return normal_law(mode, hessian.I, posterior.exact, names, scalar=False)
    hats = {one.symbol: sp.Symbol(f"{one.symbol}_hat", **one.symbol.assumptions0) for one in assumptions.unknowns}
    modes = sp.ImmutableMatrix([subject.xreplace(hats) for subject in subjects.values()])
    hessian = sp.ImmutableMatrix(posterior.curvature).applyfunc(
        lambda entry: published(in_notation(entry).xreplace(subjects), assumptions).xreplace(hats)
    )
    if posterior.exact:
        pull = sp.ImmutableMatrix(posterior.pull).applyfunc(lambda entry: published(entry, assumptions))
        modes = pull / hessian[0] if len(names) == 1 else sp.MatMul(sp.Inverse(hessian), pull)
    if len(names) == 1:
        return normal_law(modes[0], 1 / hessian[0], posterior.exact, names, scalar=True)
    return normal_law(modes, sp.Inverse(hessian), posterior.exact, names, scalar=False)


def _of_regression(posterior: Normal, names: tuple[str, ...]) -> Posterior:
    regression, equations, derivation = posterior.regression, posterior.equations, posterior.derivation
    assert regression and equations and regression.slot.row is not None
    covariance = published(equations.precision.I, derivation.assumptions, regression)
    mean = sp.MatMul(covariance, published(equations.pull, derivation.assumptions, regression))
    row = sp.MatrixSymbol(regression.slot.row.name, WIDTH, 1)
    predictor = {
        PREDICTOR_MEAN: MatrixElement(sp.MatMul(row.T, mean), 0, 0),
        PREDICTOR_SPREAD: sp.sqrt(MatrixElement(sp.MatMul(row.T, covariance, row), 0, 0)),
    }
    predictive = predictive_law(posterior.predictive, derivation.assumptions, lambda expr: expr.xreplace(predictor))
    return replace(normal_law(mean, covariance, True, names, scalar=False), predictive=predictive)
