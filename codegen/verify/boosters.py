"""What verification asks of a booster's module: its objective, its metric, its start and its mean."""

import inspect
from collections.abc import Iterator, Sequence
from itertools import combinations, cycle
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from whyloss.codegen.targets.booster_targets import mean_before_censoring
from whyloss.codegen.verify.reference import ABSOLUTE, RELATIVE, Array, jet
from whyloss.codegen.verify.trials import CLASS_COUNT
from whyloss.codegen.verify.whole_data import Claim, WholeData
from whyloss.derive.symbolic.precise import Point


def through_objective(module: ModuleType) -> SimpleNamespace:
    """The metric gives the losses, and the objective the slopes and every curvature that it calls exact."""
    _, *names = inspect.signature(module.nll).parameters
    given = inspect.signature(module.make_objective).parameters

    def nll(y: Any, *values: Any) -> Any:
        scores, constants = _scores_and_constants(module, values)
        return [_mean_loss(module, constants, y, scores, only) for only in np.eye(len(y))]

    def nll_derivatives(y: Any, *values: Any) -> Any:
        scores, constants = _scores_and_constants(module, values)
        first, second = module.nll_derivatives(y, *values)
        if not np.isfinite(second).all():  # as at a cusp, where the objective refuses to give a step
            return first, second
        objective = module.make_objective(**constants)
        slopes, curvatures = (part.reshape(scores.shape) for part in objective(y, scores))
        first = first.reshape(len(y), -1)
        second = second.reshape(*first.shape, -1)
        # A column of scores has its place among the derivatives, which cover scalar unknowns and cutpoints too.
        widths = [
            np.size(value) // (len(y) if name not in given or name in objective.per_row else 1)
            for name, value in zip(names, values, strict=True)
        ]
        places = np.flatnonzero(np.repeat([name not in given for name in names], widths))
        for column, (place, kind) in enumerate(zip(places, cycle(module.CURVATURES))):
            first[:, place] = slopes[:, column]
            if kind == "exact":
                second[:, place, place] = curvatures[:, column]
            elif not np.all(curvatures[:, column] >= 0.0):  # all that is claimed of a stand-in
                second[:, place, place] = np.nan
        return first, second

    return SimpleNamespace(nll=nll, nll_derivatives=nll_derivatives)


def per_row_functions(module: ModuleType) -> SimpleNamespace:
    """For many rows that each have their own constants and their own result, which a metric would average."""

    def mean(*values: Any) -> Any:
        scores, constants = _scores_and_constants(module, values)
        return module.mean(scores[:, 0] if scores.shape[1] == 1 else scores, **constants)

    return SimpleNamespace(nll=module.nll, nll_derivatives=module.nll_derivatives, mean=mean)


def start_claim(module: ModuleType, whole: WholeData) -> Claim:
    """No small step from the start, in one score or in two, may lower the metric, which has been verified.

    A few rows need not have a best constant, and then this raises the module's ValueError.
    """
    y, *values = whole.row_arguments
    _, constants = _scores_and_constants(module, values)
    start = np.atleast_1d(module.initial_score(y, whole.weights, **constants))

    def metric(score: Array) -> float:
        return _mean_loss(module, constants, y, np.tile(score, (len(y), 1)), whole.weights)

    axes = list(np.diag(1e-3 * (np.abs(start) + 1.0)))
    steps = axes + [one + side * other for one, other in combinations(axes, 2) for side in (-1, 1)]
    least = metric(start)
    lowest = min(least, *(metric(start + side * step) for step in steps for side in (-1, 1)))
    return Claim("initial_score", lambda: least, lowest, RELATIVE * abs(lowest))


def mean_claims(module: ModuleType, whole: WholeData) -> Iterator[Claim]:
    """The means that only a booster's module has: the probability of each class, and a mean before censoring."""
    trial, likelihood = whole.trial, whole.assumptions.likelihood
    rows = range(len(trial.data))
    if likelihood.has_summaries:
        if len(rows) == 1:  # each of these rows costs a reference for every class
            return
        exact = np.array([[_probability(whole, row, label) for label in range(CLASS_COUNT)] for row in rows])
    elif whole.layout.mean is None and (mean := mean_before_censoring(likelihood)) is not None:
        exact = np.array([float(Point(whole.trials.row_values(trial, row))(mean)) for row in rows])
    else:
        return
    if np.isfinite(exact).all():
        _, *values = whole.row_arguments
        yield Claim("mean", lambda: per_row_functions(module).mean(*values), exact, RELATIVE * np.abs(exact) + ABSOLUTE)


def _probability(whole: WholeData, row: int, label: int) -> float:
    data = whole.trial.data[row] | {whole.assumptions.response: float(label)}
    found = jet(whole.layout.derivation.data, whole.trials.placement(data), list(whole.coordinates[row]), data, False)
    return float(np.exp(-found.exact.value))


def _mean_loss(module: ModuleType, constants: dict[str, Any], y: Any, scores: Any, weights: Any) -> float:
    result = module.make_metric(**constants)(y, scores, weights)
    return float(result[1] if isinstance(result, tuple) else result)


def _scores_and_constants(module: ModuleType, values: Sequence[Any]) -> tuple[Any, dict[str, Any]]:
    """The arguments of a booster's `nll` after the response, as its objective takes them."""
    _, *names = inspect.signature(module.nll).parameters
    given = inspect.signature(module.make_objective).parameters
    named = dict(zip(names, values, strict=True))
    scores = np.column_stack([value for name, value in named.items() if name not in given])
    return scores, {name: named[name] for name in given}
