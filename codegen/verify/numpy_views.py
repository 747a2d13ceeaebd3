"""Another target's module behind the numpy module's interface, so that one verification serves them all."""

import inspect
from collections.abc import Callable
from functools import cache
from itertools import cycle
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

_TRACED = ("objective", "gradient", "value_and_gradient", "hessian", "neg_log_posterior", "nll", "nll_derivatives")


def as_numpy(module: ModuleType, target: str) -> Any:
    """The module's functions as they would be in a numpy module."""
    views = {"jax": of_jax, "torch": of_torch, "xgboost": of_booster, "lightgbm": of_booster}
    return views[target](module) if target in views else module


def elementwise_view(module: ModuleType, target: str) -> Any:
    """The same for many rows with constants of their own, which a booster's objective and metric cannot take."""
    if target not in ("xgboost", "lightgbm"):
        return as_numpy(module, target)

    def mean(*values: Any) -> Any:
        scores, constants = _scores_and_constants(module, values)
        return module.mean(scores[:, 0] if scores.shape[1] == 1 else scores, **constants)

    return SimpleNamespace(nll=module.nll, nll_derivatives=module.nll_derivatives, mean=mean)


def at_initial_score(module: ModuleType, weights: Any, y: Any, *values: Any) -> tuple[Any, Callable[[Any], float]]:
    """A booster's start for these rows, and its metric as a function of one score that they all share."""
    _, constants = _scores_and_constants(module, values)

    def metric(score: Any) -> float:
        result = module.make_metric(**constants)(y, np.tile(score, (len(y), 1)), weights)
        return float(result[1] if isinstance(result, tuple) else result)

    return np.atleast_1d(module.initial_score(y, weights=weights, **constants)), metric


def _scores_and_constants(module: ModuleType, values: Any) -> tuple[Any, dict[str, Any]]:
    """The arguments of a booster's `nll` after the response, as its objective takes them."""
    _, *names = inspect.signature(module.nll).parameters
    given = inspect.signature(module.make_objective).parameters
    named = dict(zip(names, values, strict=True))
    scores = np.column_stack([value for name, value in named.items() if name not in given])
    return scores, {name: named[name] for name in given}


def _view(module: ModuleType, run: Callable[..., Any]) -> SimpleNamespace:
    def viewed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            result = run(function, *arguments, **options)
            return tuple(map(np.asarray, result)) if isinstance(result, tuple) else np.asarray(result)[()]

        return call

    term = module._nll_term()
    smooth = term.kernels[-1][0]

    def in_constants(point: Any, *row: Any) -> Any:
        """The gradient and Hessian of one row's `nll`, by autodiff, where the names in `smooth` are at `point`."""

        def loss(at: Any) -> Any:
            values = dict(zip(term.names, row, strict=True)) | dict(zip(smooth, at, strict=True))
            return module.nll(*values.values()).sum()

        slopes, point = module._jacobian(loss), module._wide(point, None)
        return slopes(point), module._jacobian(slopes)(point)

    functions = {name: viewed(getattr(module, name)) for name in (*_TRACED, "solve", "mean") if hasattr(module, name)}
    return SimpleNamespace(
        **functions, penalty_weights=module.penalty_weights, smooth=smooth, in_constants=viewed(in_constants)
    )


def of_torch(module: ModuleType) -> SimpleNamespace:
    return _view(module, lambda function, *arguments, **options: function(*arguments, **options))


def of_jax(module: ModuleType) -> SimpleNamespace:
    """In float64 and under jit, whose rewrites of the arithmetic are thus verified too."""
    import jax

    @cache
    def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
        options = [one.name for one in inspect.signature(function).parameters.values() if one.kind == one.KEYWORD_ONLY]
        return function if function.__name__ == "solve" else jax.jit(function, static_argnames=options[1:])

    def run(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        with jax.enable_x64(True):
            return compiled(function)(*arguments, **options)

    return _view(module, run)


def of_booster(module: ModuleType) -> SimpleNamespace:
    """The metric gives the losses, and the objective the slopes and every curvature that it calls exact."""
    _, *names = inspect.signature(module.nll).parameters
    given = inspect.signature(module.make_objective).parameters

    def nll(y: Any, *values: Any) -> Any:
        scores, constants = _scores_and_constants(module, values)
        found = [module.make_metric(**constants)(y, scores, only) for only in np.eye(len(y))]
        return [result[1] if isinstance(result, tuple) else result for result in found]

    def nll_derivatives(y: Any, *values: Any) -> Any:
        scores, constants = _scores_and_constants(module, values)
        first, second = module.nll_derivatives(y, *values)
        if not np.isfinite(second).all():  # as at a cusp, where the objective refuses to give a step
            return first, second
        slopes, curvatures = (part.reshape(scores.shape) for part in module.make_objective(**constants)(y, scores))
        first = first.reshape(len(y), -1)
        second = second.reshape(*first.shape, -1)
        # A column of scores has its place among the derivatives, which cover scalar unknowns and cutpoints too.
        per_row = module.make_objective(**constants).per_row
        widths = [
            np.size(value) // (len(y) if name in per_row or name not in given else 1)
            for name, value in zip(names, values, strict=True)
        ]
        places = np.flatnonzero(np.repeat([name not in given for name in names], widths))
        for column, (place, kind) in enumerate(zip(places, cycle(module.CURVATURES))):
            first[:, place] = slopes[:, column]
            if kind == "exact" or not np.all(curvatures[:, column] >= 0.0):
                second[:, place, place] = curvatures[:, column] if kind == "exact" else np.nan
        return first, second

    return SimpleNamespace(nll=nll, nll_derivatives=nll_derivatives)
