"""Another target's module behind the numpy module's interface, so that one verification serves them all."""

import inspect
from collections.abc import Callable
from functools import cache
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from whyloss.codegen.verify.boosters import per_row_functions, through_objective

_TRACED = ("objective", "gradient", "value_and_gradient", "hessian", "neg_log_posterior", "nll", "nll_derivatives")


def as_numpy(module: ModuleType, target: str) -> Any:
    """The module's functions as they would be in a numpy module."""
    views = {"jax": of_jax, "torch": of_torch, "xgboost": through_objective, "lightgbm": through_objective}
    return views[target](module) if target in views else module


def elementwise_view(module: ModuleType, target: str) -> Any:
    """The same for many rows with constants of their own, which a booster's objective and metric cannot take."""
    return per_row_functions(module) if target in ("xgboost", "lightgbm") else as_numpy(module, target)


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
