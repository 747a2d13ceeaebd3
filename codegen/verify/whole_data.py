"""What verification asks of a module's functions of the whole data, on one trial."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from whyloss.codegen.kernels.ranges import LOSS, prior_key
from whyloss.codegen.verify.claims import Call, Caller, Claim
from whyloss.codegen.verify.reference import Array, Effort, Formula, Jet, Placement, Reference
from whyloss.codegen.verify.report import describe
from whyloss.codegen.verify.survey import Survey
from whyloss.codegen.verify.trials import Trial
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.maps.forms import Determinant
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.maps.summaries import Summary
from whyloss.derive.model.assumptions import Constant, Factor
from whyloss.derive.symbolic.precise import Point

_ORDERS = ("kept", "gradient", "hessian")


class Piece(NamedTuple):
    """A row's or an element's jet, the derivatives of its coordinates in the unknowns, and how often it counts."""

    jet: Jet
    jacobian: Array
    weight: float


class WholeData:
    def __init__(self, survey: Survey, module: Any, trial: Trial) -> None:
        self.survey, self.module, self.trial = survey, module, trial
        self.layout, self.trials, self.assumptions = survey.layout, survey.trials, survey.trials.assumptions
        self.rows = np.arange(len(trial.data)) if trial.repeats is None else trial.repeats
        self.values = self._constants()
        self.y = np.array([row[self.layout.response] for row in trial.data])[self.rows]
        self.designs = [design[self.rows] for design in trial.designs.values()]
        self.weights = None if trial.weights is None else trial.weights[self.rows]
        self.counts = np.bincount(self.rows, self.weights, len(trial.data)).astype(float)
        self.jacobians = [self.trials.jacobian(trial, row) for row in range(len(trial.data))]
        self.coordinates = np.array([jacobian @ trial.unknowns for jacobian in self.jacobians])
        names = self.layout.names
        self.options = {names.ours("weights"): self.weights, names.ours("unpenalized"): trial.unpenalized}

    @property
    def point(self) -> str:
        trial = self.trial
        if len(trial.data) > 1:
            return f"{len(self.y)} rows, {len(trial.unknowns)} unknowns"
        last = {slot.symbol: trial.spans[slot.unknown][-1] for slot in self.trials.elements}
        covered = {name: trial.unknowns[at] for name, at in last.items() if at not in trial.unpenalized}
        row = self.trials.row_values(trial, 0)
        hidden = {symbol for prior in self.assumptions.priors for symbol in prior.law.summary_domains}
        return describe({name: x for name, x in (row | covered).items() if name not in hidden})

    @property
    def is_in_range(self) -> bool:
        survey, trial = self.survey, self.trial
        points = [(LOSS, self.trials.row_values(trial, row)) for row in range(len(trial.data))]
        for number, term in self.layout.numbered_priors if self.layout.is_plain else ():
            if prior_key(number) in survey.ranges:
                points += [(prior_key(number), values) for _, values in self.trials.prior_values(trial, term.factor)]
        return not trial.feasible or all(survey.covers(key, values) for key, values in points)

    @property
    def row_arguments(self) -> list[Any]:
        return [self.y, *self._predictors(), *self._given(self._row_constants)]

    def call(self, function: str, *leading: Array) -> Any:
        """One of the functions that take J's constants and the penalty weights."""
        return getattr(self.module, function)(*leading, *self._objective_arguments, **self.options)

    @property
    def _objective_arguments(self) -> list[Any]:
        return [*self.designs, self.y, *self._given(self.layout.objective_constants), *self._lambdas]

    def claims(self, effort: Effort) -> Iterator[Claim]:
        module, w, claim = self.module, self.trial.unknowns, Caller(self.module)

        def of_objective(function: str, part: int | None = None) -> Call:
            return Call(function, [w, *self._objective_arguments], self.options, part)

        if not self.trial.feasible:
            if hasattr(module, "objective") and self.layout.is_plain:
                yield claim("objective", of_objective("objective"), np.inf, 0.0)
            return
        jets = [self._row_reference(row).jet(effort) for row in range(len(self.trial.data))]

        def by_row(part: str) -> list[Array]:
            sides = [one.exact for one in jets], [one.allowed for one in jets]
            return [np.array([getattr(parts, part) for parts in side])[self.rows] for side in sides]

        row = self.row_arguments
        yield claim("nll", Call("nll", row, {}), *by_row("value"))
        yield claim("nll_derivatives, first", Call("nll_derivatives", row, {}, 0), *by_row("gradient"))
        yield claim("nll_derivatives, second", Call("nll_derivatives", row, {}, 1), *by_row("hessian"))
        if not (hasattr(module, "objective") and self.layout.is_plain):
            return
        rows = [Piece(*piece) for piece in zip(jets, self.jacobians, self.counts, strict=True)]
        priors = list(self._prior_pieces(effort))
        term, point = self.layout.derivation.data, Point(self.trial.data[0] | {ROW_COUNT: self.counts.sum()})
        factor = float(point(term.coefficient / term.weight))
        value, gradient, hessian = (_assembled(rows + priors, part, factor) for part in _ORDERS)
        every = [w, *self.designs, self.y, *self._given(self.assumptions.constants)]
        whole_density = _assembled(rows + priors, "value", 1.0)
        yield claim("neg_log_posterior", Call("neg_log_posterior", every, self.options), *whole_density)
        yield claim("objective", of_objective("objective"), *value)
        yield claim("objective", of_objective("value_and_gradient", 0), *value)
        yield claim("gradient", of_objective("gradient"), *gradient)
        yield claim("gradient", of_objective("value_and_gradient", 1), *gradient)
        yield claim("hessian", of_objective("hessian"), *hessian)
        if hasattr(module, "data_term") and len(self.trial.data) == len(self.rows) > 1:
            yield from self._unchecked_pieces(rows, priors, factor, 1 / float(point(term.weight)))

    def _unchecked_pieces(
        self, rows: Sequence[Piece], priors: Sequence[Piece], factor: float, unscaled: float
    ) -> Iterator[Claim]:
        from scipy import sparse

        module, layout, w = self.module, self.layout, self.trial.unknowns
        rest = self.y, *self._given(layout.data_constants), self.weights
        layouts = [self.designs, [*map(np.asfortranarray, self.designs)], [*map(sparse.csr_array, self.designs)]]
        for order, part in enumerate(_ORDERS):
            yield Claim(
                "data_term",
                lambda order=order: [module.data_term(order, w, *each, *rest)[order] for each in layouts],  # type: ignore[misc]
                *_assembled(rows, part, unscaled),
            )
        extras: list[Any] = [self.counts.sum()] if layout.penalty_needs_total_weight else []
        extras += [tuple(design.shape[1] for design in self.designs)] if layout.penalty_needs_columns else []
        for order, part in enumerate(_ORDERS) if priors else ():
            yield Claim(
                "penalty_term",
                lambda order=order: module.penalty_term(  # type: ignore[misc]
                    order, w, *self._given(layout.penalty_constants), *self._lambdas, *extras, self.trial.unpenalized
                )[order],
                *_assembled(priors, part, factor),
            )
        constants = self._given(self._row_constants)
        verdicts = (_refuses(module.check_data, y, *constants) for y in (self.y, np.full_like(self.y, np.nan)))
        yield Claim("check_data", lambda: list(verdicts), np.array([0.0, 1.0]), np.zeros(2))

    @property
    def _row_constants(self) -> Sequence[Constant]:
        return self.layout.among(self.assumptions.likelihood.law.free_symbols)

    def _given(self, constants: Sequence[Any]) -> list[Any]:
        return [self.values[constant.symbol] for constant in constants]

    @cached_property
    def _lambdas(self) -> list[float]:
        values = self.values | {ROW_COUNT: self.counts.sum()}
        known = {self.layout.names(symbol): value for symbol, value in values.items()}
        wanted = inspect.signature(self.module.penalty_weights).parameters
        return list(self.module.penalty_weights(**{name: known[name] for name in wanted}).values())

    def _constants(self) -> dict[sp.Symbol, Any]:
        trial = self.trial
        values: dict[sp.Symbol, Any] = dict(trial.data[0])
        for constant in self.assumptions.constants:
            if constant.per_row:
                values[constant.symbol] = np.array([row[constant.symbol] for row in trial.data])[self.rows]
        for prior in self.assumptions.priors:
            for symbol, axes in prior.law.array_constants.items():
                index = np.arange(len(trial.covered(prior.variable)))
                values[symbol] = 0.25 - 0.5 * index if axes == 1 else 1.5 * 0.5 ** np.abs(index[:, None] - index)
        return values

    def _predictors(self) -> list[Array]:
        """The rows' coordinates as `nll` takes them."""
        found = []
        for operand, entries in self.trials.by_operand(list(self.coordinates[self.rows].T)).items():
            columns = np.transpose(entries)
            if operand.along is None:
                found.append(columns[:, 0].copy())
            else:
                found.append(columns.copy() if operand.per_row else columns[0].copy())
        return found

    def _row_reference(self, row: int) -> Reference:
        data, subject = self.trial.data[row], self.survey.subjects[LOSS]
        if not self.trials.classed:
            return self.survey.reference(LOSS, self.trials.row_values(self.trial, row))
        rounded = [constant.symbol for constant in self.assumptions.constants if not constant.domain.discrete]
        return Reference(subject.formula, self.trials.placement(data), self.coordinates[row], data, rounded)

    def _prior_pieces(self, effort: Effort) -> Iterator[Piece]:
        trial, unit = self.trial, np.eye(len(self.trial.unknowns))
        for number, term in self.layout.numbered_priors:
            if not term.factor.has_summaries:
                for places, values in self.trials.prior_values(trial, term.factor):
                    yield Piece(self.survey.reference(prior_key(number), values).jet(effort), unit[places], 1.0)
            elif places := trial.covered(term.factor.variable):
                place = _summarised(term.factor, self.values)
                reference = Reference(Formula.of(term), place, trial.unknowns[places].tolist(), trial.data[0], ())
                yield Piece(reference.jet(effort), unit[places], 1.0)


def _refuses(function: Callable[..., Any], *arguments: Any) -> bool:
    try:
        function(*arguments)
    except ValueError:
        return True
    return False


def _summarised(prior: Factor, values: dict[sp.Symbol, Any]) -> Placement:
    """The values of what a prior on a whole vector is written in, at that vector's entries."""
    forms = prior.law.forms(prior.slots)

    def place(entries: Sequence[Any]) -> dict[sp.Symbol, Any]:
        found = {one.symbol: one.map.precise(entries, values) for one in prior.slots if isinstance(one.map, Summary)}
        for symbol in forms.keys() - found.keys():
            form = forms[symbol]
            is_determinant = isinstance(form, Determinant)
            found[symbol] = mp.det(mp.matrix(values[form.args[0]].tolist())) if is_determinant else len(entries)
        return found

    return place


def _assembled(pieces: Sequence[Piece], part: str, factor: float) -> tuple[Any, Any]:
    """One part of the jets, carried to the unknowns and summed, with the allowance carried likewise."""

    def carried(values: Array, jacobian: Array) -> Any:
        if part == "hessian":
            return np.einsum("ka,kl,lb->ab", jacobian, values, jacobian)
        return np.einsum("ka,k->a", jacobian, values) if part == "gradient" else values

    with np.errstate(all="ignore"):
        exact = factor * sum(one.weight * carried(getattr(one.jet.exact, part), one.jacobian) for one in pieces)
        allowed = factor * sum(
            one.weight * carried(getattr(one.jet.allowed, part), np.abs(one.jacobian)) for one in pieces
        )
    if not np.all(np.abs(exact) < 1e300):
        raise OverflowError
    return exact, np.nan_to_num(allowed, nan=np.inf, posinf=np.inf)  # 0·inf, beside a kink
