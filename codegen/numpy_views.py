"""Another target's module behind the numpy module's interface, so that one verification serves them all."""

import inspect
from collections.abc import Callable
from functools import cache
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

_TRACED = ("objective", "gradient", "value_and_gradient", "hessian", "neg_log_posterior", "nll", "nll_derivatives")


def _view(module: ModuleType, run: Callable[..., Any]) -> SimpleNamespace:
    def viewed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            result = run(function, *arguments, **options)
            return tuple(map(np.asarray, result)) if isinstance(result, tuple) else np.asarray(result)[()]

        return call

    functions = {name: viewed(getattr(module, name)) for name in (*_TRACED, "solve", "mean") if hasattr(module, name)}
    return SimpleNamespace(**functions, penalty_weights=module.penalty_weights)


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
