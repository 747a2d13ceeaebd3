"""What a fit's posterior needs of the data: a few totals, and the evidence. A saved fit keeps just these."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import sympy as sp

from whyloss.derive.base.deadline import bounded
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.model.totals import MaxOver, SumOver
from whyloss.derive.posteriors.conjugate import Conjugate
from whyloss.derive.posteriors.coordinates import stated_subject
from whyloss.derive.posteriors.inference import Form, posterior_of
from whyloss.derive.posteriors.normal import Normal
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic.calculus import derivative
from whyloss.derive.symbolic.precise import Point
from whyloss.derive.theory.instances import ArrayInstance
from whyloss.derive.theory.row_totals import outermost_totals
from whyloss.fitting.analysis.formulas import Formula, evaluated, generated
from whyloss.fitting.data.rows import Block, Data
from whyloss.fitting.derived_model import DerivedModel
from whyloss.fitting.results.estimate import Estimate

DIGITS = 40  # the totals are floats, but a formula in them may cancel
MOST_SAVED_EVIDENCE = 10_000  # unknowns
_FORMS: WeakKeyDictionary[DerivedModel, Form] = WeakKeyDictionary()


class PosteriorData(NamedTuple):
    totals: dict[str, Any]  # by the text of each total's formula
    log_evidence: Callable[[], float | None]

    def plain(self, unknowns: int) -> dict[str, Any]:
        """For a saved fit. The evidence takes a step for each unknown, so that of a very large model is left out."""
        return {"totals": self.totals, "log_evidence": self.log_evidence() if unknowns <= MOST_SAVED_EVIDENCE else None}

    @staticmethod
    def from_plain(plain: Mapping[str, Any]) -> PosteriorData:
        return PosteriorData(dict(plain["totals"]), partial(plain.__getitem__, "log_evidence"))


def form_of(model: DerivedModel) -> Form:
    if model not in _FORMS:
        _FORMS[model] = bounded(partial(posterior_of, model.derivation), "Deriving this posterior")
    return _FORMS[model]


class Numbers:
    """Evaluates the derivation's formulas at a fit's constants, scalar estimates and totals."""

    def __init__(self, estimate: Estimate, prior_scales: Mapping[str, float], total_weight: float) -> None:
        self.estimate, self.assumptions = estimate, estimate.model.derivation.assumptions
        self.constants = {**estimate.parameters.coding.binding.numbers, **prior_scales}
        self.known: dict[sp.Basic, Any] = {ROW_COUNT: total_weight} | {
            constant.symbol: self.constants[constant.symbol.name]
            for constant in self.assumptions.constants
            if np.ndim(self.constants.get(constant.symbol.name, [])) == 0
        }
        estimates = estimate.by_name(estimate.theta)
        self.mode = {one.symbol: estimates[one.symbol.name] for one in self.assumptions.unknowns if one.is_scalar}

    def instance(self) -> ArrayInstance:
        """The estimates that the priors cover, and the shared constants, as arrays."""
        parameters, instance = self.estimate.parameters, ArrayInstance(self.assumptions)
        estimates = self.estimate.by_name(self.estimate.theta)
        for unknown in self.assumptions.unknowns:
            name = unknown.symbol.name
            if unknown.row:
                covered = self.estimate.theta[parameters.covered(name)]
                estimates[name] = covered.reshape(*parameters.shapes[name][:-1], -1)
            instance.put(unknown.symbol, np.asarray(estimates[name], float))
        for constant in self.assumptions.constants:
            if constant.symbol.name in self.constants and not constant.per_row:
                shape = [instance.lengths.get(one.size) or parameters.sizes[one.size.name] for one in constant.plates]
                instance.put(
                    constant.symbol, np.broadcast_to(np.asarray(self.constants[constant.symbol.name], float), shape)
                )
        instance.lengths[ROW_COUNT] = self.known[ROW_COUNT]
        return instance

    def require_priors(self) -> None:
        for constant in self.assumptions.constants:
            if not constant.per_row and constant.symbol.name not in self.constants:
                raise WhylossError(
                    f"The prior is incomplete: lam does not settle the value of {constant.symbol}. "
                    f"Bind {constant.symbol} in place of giving lam."
                )

    def adopt(self, form: Conjugate, totals: Mapping[str, float]) -> None:
        """Take in the totals, and so the values of the posterior's named parameters."""
        self.require_priors()
        for total in needed_totals(form):
            if str(total) not in totals:
                raise WhylossError("This fit was saved without the totals that its posterior needs. Fit again.")
            self.known[total] = totals[str(total)]
        with mp.workdps(DIGITS):
            point = Point(self.known)
            self.known |= {name: point(value) for name, value in form.updated.items()}


def needed_totals(form: Conjugate) -> list[sp.Expr]:
    formulas = sp.Tuple(*form.updated.values())
    return sorted(set(outermost_totals(formulas)), key=sp.default_sort_key)


def measured_totals(form: Conjugate, numbers: Numbers, data: Data) -> dict[str, float]:
    return {str(total): _measured(total, numbers, data) for total in needed_totals(form)}


def _measured(total: sp.Expr, numbers: Numbers, data: Data) -> float:
    """One pass over the rows. A total within it, such as the mean that it is centred on, takes a pass before."""
    body = total.args[0]
    inner = {one: sp.Rational(_measured(one, numbers, data)) for one in outermost_totals(body)}
    body = body.xreplace(inner | {ROW_COUNT: sp.Rational(numbers.known[ROW_COUNT])})
    formula = generated(numbers.estimate.model.derivation, body, order=0)
    slots = [numbers.mode[slot.symbol] for slot in numbers.assumptions.likelihood.slots]
    names = [constant.symbol.name for constant in numbers.assumptions.likelihood_constants]
    shared = {name: numbers.constants.get(name) for name in names}
    with np.errstate(all="ignore"):
        (parts,) = data.total(partial(_of_block, formula, slots, shared, isinstance(total, SumOver)))
    if isinstance(total, SumOver):
        return math.fsum(parts)
    return float(max(parts) if isinstance(total, MaxOver) else min(parts))


def _of_block(formula: Formula, slots: list[float], shared: dict[str, Any], summed: bool, block: Block) -> list[Any]:
    """The block's sum, or else its two extremes. They come as a list, since adding blocks then joins the lists."""
    constants = (block.constants.get(name, number) for name, number in shared.items())
    values = np.broadcast_to(formula(block.y, *slots, *constants)[0], block.y.shape)
    if block.weights is not None:
        counted = block.weights > 0
        values = values[counted] * block.weights[counted] if summed else values[counted]
    if summed or not len(values):
        return [[float(values.sum())] if summed else []]
    return [[values.min(), values.max()]]


def log_prior(numbers: Numbers) -> float:
    """At the estimate, with every constant."""
    numbers.require_priors()
    return -math.fsum(_prior_nll(term, numbers) for term in numbers.estimate.model.derivation.penalties)


def _prior_nll(term: Term, numbers: Numbers) -> float:
    factor, estimate = term.factor, numbers.estimate
    simple = all(slot.symbol == slot.unknown for slot in factor.slots) and not factor.given
    if not simple or not term.nll.free_symbols <= {factor.variable, *numbers.known, *numbers.mode}:
        return -float(numbers.instance().log_density([factor]))
    others = numbers.constants | {symbol.name: value for symbol, value in numbers.mode.items()}
    name = factor.variable.name
    values = [numbers.mode[factor.variable]] if not factor.plates else estimate.theta[estimate.parameters.covered(name)]
    return math.fsum(evaluated(term.nll, others | {name: value}) for value in values)


def stated_slopes(numbers: Numbers) -> dict[str, tuple[float, float]]:
    """For each unknown whose prior is on a function of it, that function's value and slope at the estimate."""
    point, found = Point(numbers.mode), {}
    for unknown in numbers.mode:
        if (subject := stated_subject(numbers.assumptions, unknown)) != unknown:
            found[unknown.name] = float(point(subject)), float(point(derivative(subject, unknown)))
    return found


def log_peak(form: Conjugate | Normal, numbers: Numbers, log_determinant: Callable[[], float]) -> float:
    """The logarithm of the posterior's density at its mode. `log_determinant` gives that of the fit's covariance."""
    if isinstance(form, Normal):
        stretch = math.fsum(math.log(abs(slope)) for _, slope in stated_slopes(numbers).values())
        size = len(numbers.estimate.parameters.free)
        return -(size * math.log(2 * math.pi) + log_determinant()) / 2 - stretch
    with mp.workdps(DIGITS):
        point = Point(numbers.known | form.coordinates.values(numbers.mode))
        return float(mp.fsum(mp.log(point(part.law.density(part.variable))) for part in form.parts))
