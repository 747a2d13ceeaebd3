"""Compare the module that is written with mpmath evaluation of the original densities."""

import inspect
import warnings
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import sympy as sp

from whyloss.codegen.layout import Layout
from whyloss.codegen.targets import as_numpy
from whyloss.codegen.verify.constant_claims import constant_claims
from whyloss.codegen.verify.reference import Array, Jet, Placement, jet
from whyloss.codegen.verify.report import Comparison, Report
from whyloss.codegen.verify.trials import CLASS_COUNT, Trial, Trials
from whyloss.derive import vector_laws as vectors
from whyloss.derive.derivation import Derivation, Term
from whyloss.derive.multiprecision import mp
from whyloss.derive.precise import Point, Undefined
from whyloss.derive.totals import ROW_COUNT

_MOST_SECOND_LOOKS = 20


def verify(derivation: Derivation, module: ModuleType, target: str = "numpy") -> Report:
    verifier = _Verifier(derivation, as_numpy(module, target))
    comparisons: list[Comparison] = []
    passed_over: list[tuple[str, str]] = []
    second_looks = 0
    for trial in verifier.trials:
        try:
            found = verifier.compare(trial, careful=False)
            # Agreement between two independent computations settles a point; only a miss needs more digits.
            if not all(one.ok for one in found) and (second_looks := second_looks + 1) <= _MOST_SECOND_LOOKS:
                found = verifier.compare(trial, careful=True)
            comparisons += found
        except OverflowError:
            passed_over.append((verifier.describe(trial), "the exact answer is infinite or above 1e300"))
        except Undefined:
            passed_over.append((verifier.describe(trial), "mpmath has no value for the density there"))
    return Report(derivation.assumptions.statements, target, tuple(comparisons), tuple(passed_over))


class _Verifier:
    def __init__(self, derivation: Derivation, module: Any) -> None:
        self.derivation, self.assumptions, self.module = derivation, derivation.assumptions, module
        self.layout, self.trials = Layout(derivation), Trials(derivation.assumptions)

    def describe(self, trial: Trial) -> str:
        if len(trial.data) > 1:
            return f"{len(trial.data)} rows, {len(trial.unknowns)} unknowns"
        slots = self.trials.placement(trial.data[0])(list(self.trials.jacobian(trial, 0) @ trial.unknowns))
        ends = {slot.symbol: trial.unknowns[trial.spans[slot.unknown][-1]] for slot in self.trials.elements}
        covered = {name: value for name, value in ends.items() if trial.spans[name][-1] not in trial.unpenalized}
        values = {name: value for name, value in trial.data[0].items() if name not in vectors.SUMMARY_DOMAINS}
        return ", ".join(f"{name}={float(value):.7g}" for name, value in {**slots, **covered, **values}.items())

    def compare(self, trial: Trial, careful: bool) -> list[Comparison]:
        where, found = self.describe(trial), []
        for quantity, compute, exact, allowed in self._claims(trial, careful):
            try:
                with warnings.catch_warnings(action="error", category=RuntimeWarning):
                    got = compute()
                found.append(Comparison.of(quantity, trial.region, where, got, exact, allowed))
            except Exception as error:  # on valid input, any error is a miss
                found.append(Comparison(quantity, trial.region, where, np.nan, np.nan, 0.0, f"raised {error!r}"))
        return found

    def _claims(self, trial: Trial, careful: bool) -> Iterator[tuple[str, Any, Any, Any]]:
        """(quantity, what computes it, its exact value, the error allowed)."""
        module, layout = self.module, self.layout
        values = self._constants(trial)
        y = np.array([row[layout.response] for row in trial.data])
        data = [*trial.designs.values(), y]
        options = {layout.names.ours("weights"): trial.weights, layout.names.ours("unpenalized"): trial.unpenalized}
        weights = np.ones(len(y)) if trial.weights is None else trial.weights

        def whole(function: str, leading: Sequence[Array] = (trial.unknowns,)) -> Any:
            known = {
                layout.names.shown(symbol): value
                for symbol, value in (values | {ROW_COUNT: weights.sum()}).items()
                if symbol.is_Symbol
            }
            lambdas = module.penalty_weights(
                **{name: known[name] for name in inspect.signature(module.penalty_weights).parameters}
            )
            constants = [values[constant.symbol] for constant in layout.objective_constants]
            return getattr(module, function)(*leading, *data, *constants, *lambdas.values(), **options)

        if not trial.feasible:
            if hasattr(module, "objective"):
                yield "objective", lambda: whole("objective"), np.inf, 0.0
            return
        jacobians = [self.trials.jacobian(trial, row) for row in range(len(y))]
        coordinates = np.array([jacobian @ trial.unknowns for jacobian in jacobians])
        jets = [
            jet(self.derivation.data, self.trials.placement(row), at, row, careful)
            for row, at in zip(trial.data, coordinates, strict=True)
        ]
        pieces = [*zip(jets, jacobians, weights, strict=True), *self._prior_pieces(trial, values, careful)]
        row_arguments = [
            y,
            *self._predictors(coordinates),
            *(values[c.symbol] for c in self.assumptions.likelihood_constants),
        ]

        def by_row(part: int) -> tuple[Array, Array]:
            return np.array([one.exact[part] for one in jets]), np.array([one.allowed[part] for one in jets])

        yield "nll", lambda: module.nll(*row_arguments), *by_row(0)
        yield "nll_derivatives, first", lambda: module.nll_derivatives(*row_arguments)[0], *by_row(2)
        yield "nll_derivatives, second", lambda: module.nll_derivatives(*row_arguments)[1], *by_row(3)
        yield from constant_claims(layout, module, trial, row_arguments, careful)
        if not hasattr(module, "objective"):
            return
        data_term = self.derivation.data
        factor = float(Point(trial.data[0] | {ROW_COUNT: weights.sum()})(data_term.coefficient / data_term.weight))
        every = [values[constant.symbol] for constant in self.assumptions.constants]
        posterior, value, gradient, hessian = (_assembled(pieces, part, factor if part else 1.0) for part in range(4))
        yield (
            "neg_log_posterior",
            lambda: module.neg_log_posterior(trial.unknowns, *data, *every, **options),
            *posterior,
        )
        yield "objective", lambda: [whole("objective"), whole("value_and_gradient")[0]], *value
        yield "gradient", lambda: [whole("gradient"), whole("value_and_gradient")[1]], *gradient
        yield "hessian", lambda: whole("hessian"), *hessian
        if hasattr(module, "solve") and len(y) > 1:
            yield from self._closed_form(whole, np.abs(gradient[0]).max())

    @staticmethod
    def _closed_form(whole: Any, slope: float) -> Iterator[tuple[str, Any, Any, Any]]:
        """No small step from the closed form may lower J, which has just been verified."""
        try:
            best = np.asarray(whole("solve", ()))
        except ValueError:  # its stated condition fails on these data
            return
        steps = 1e-5 * np.vstack([np.diag(np.abs(best) + 1e-3), -np.diag(np.abs(best) + 1e-3)])
        least = whole("objective", [best])
        lowest = min(least, *(whole("objective", [best + step]) for step in steps))
        yield "solve", lambda: least, lowest, 1e-13 * (abs(lowest) + slope)

    def _constants(self, trial: Trial) -> dict[sp.Symbol, Any]:
        values: dict[sp.Symbol, Any] = dict(trial.data[0])
        for constant in self.assumptions.constants:
            if constant.kind == "per_row":
                values[constant.symbol] = np.array([row[constant.symbol] for row in trial.data])
        for prior in self.assumptions.priors:
            if isinstance(prior.law, vectors.MultivariateNormal):
                index = np.arange(len(set(trial.spans[prior.variable]) - set(trial.unpenalized)))
                values[prior.law.covariance] = 1.5 * 0.5 ** np.abs(index[:, None] - index)
                values[prior.law.center] = (
                    0.25 - 0.5 * index if prior.law.center.is_Symbol else float(prior.law.center) + 0 * index
                )
        return values

    def _predictors(self, coordinates: Array) -> list[Array]:
        """A row's coordinates as `nll` takes them."""
        columns, found = list(coordinates.T), []
        for slot in self.layout.slots:
            if slot.kind == "chosen":
                found.append(coordinates)
            elif slot.kind == "cut_below":
                found.append(np.array([columns.pop(0)[0] for _ in range(CLASS_COUNT - 1)]))
            elif slot.kind in ("linear", "scalar"):
                found.append(columns.pop(0))
        return found

    def _prior_pieces(
        self, trial: Trial, values: dict[sp.Symbol, Any], careful: bool
    ) -> Iterator[tuple[Jet, Array, float]]:
        unit = np.eye(len(trial.unknowns))
        for term in self.derivation.penalties:
            variable, slots = term.factor.variable, term.factor.slots
            covered = [at for at in trial.spans[variable] if at not in trial.unpenalized]
            if not covered:
                continue
            if isinstance(term.factor.law, vectors.MultivariateNormal):
                groups, place = [covered], _distance(term, values)
            else:
                groups = [
                    [at if slot.unknown == variable else trial.spans[slot.unknown][0] for slot in slots]
                    for at in covered
                ]
                place = _direct([slot.symbol for slot in slots])
            for group in groups:
                yield jet(term, place, list(trial.unknowns[group]), trial.data[0], careful), unit[group], 1.0


def _direct(symbols: list[sp.Symbol]) -> Placement:
    return lambda coordinates: dict(zip(symbols, coordinates, strict=True))


def _distance(term: Term, values: dict[sp.Symbol, Any]) -> Placement:
    center, covariance = (mp.matrix(values[argument].tolist()) for argument in term.factor.law.expressions)

    def place(coordinates: Sequence[Any]) -> dict[sp.Symbol, Any]:
        gap = mp.matrix(list(coordinates)) - center
        distance = mp.fdot(gap, mp.lu_solve(covariance, gap))
        return {vectors.DISTANCE: distance, vectors.DETERMINANT: mp.det(covariance), vectors.DIMENSION: len(gap)}

    return place


def _assembled(pieces: Sequence[tuple[Jet, Array, float]], part: int, factor: float) -> tuple[Any, Any]:
    """One part of the jets, carried to the unknowns and summed, with the allowance carried likewise."""
    rule = "ka,k->a" if part == 2 else "ka,kl,lb->ab"

    def carried(values: Array, jacobian: Array) -> Any:
        return values if part < 2 else np.einsum(rule, *(jacobian, values, jacobian)[:part])

    with np.errstate(all="ignore"):
        exact = factor * sum(weight * carried(one.exact[part], jacobian) for one, jacobian, weight in pieces)
        allowed = factor * sum(
            weight * carried(one.allowed[part], np.abs(jacobian)) for one, jacobian, weight in pieces
        )
    if not np.all(np.abs(exact) < 1e300):
        raise OverflowError
    return exact, np.nan_to_num(allowed, nan=np.inf, posinf=np.inf)  # 0·inf, beside a kink
