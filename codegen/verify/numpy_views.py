"""Another target's module behind the numpy module's interface, so that one verification serves them all."""

import inspect
from collections.abc import Callable
from functools import cache
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from whyloss.codegen.verify.boosters import per_row_functions, through_objective

_TRACED = ("objective", "gradient", "value_and_gradient", "hessian", "neg_log_posterior", "nll", "nll_derivatives")
_VIEWED = (*_TRACED, "solve", "mean", "kl")


def as_numpy(module: ModuleType, target: str) -> Any:
    """The module's functions as they would be in a numpy module."""
    views = {"jax": of_jax, "torch": of_torch, "xgboost": through_objective, "lightgbm": through_objective}
    return views[target](module) if target in views else module


def elementwise_view(module: ModuleType, target: str) -> Any:
    """The same for many rows with constants of their own, which a booster's objective and metric cannot take."""
    return per_row_functions(module) if target in ("xgboost", "lightgbm") else as_numpy(module, target)


def _view(module: ModuleType, target: str, run: Callable[..., Any], *extras: Callable[..., Any]) -> SimpleNamespace:
    """`extras` are further functions, which use the library's autodiff as a caller would."""

    def viewed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            result = run(function, *arguments, **options)
            return tuple(map(np.asarray, result)) if isinstance(result, tuple) else np.asarray(result)[()]

        return call

    functions = {name: viewed(getattr(module, name)) for name in _VIEWED if hasattr(module, name)}
    functions |= {extra.__name__: viewed(extra) for extra in extras}
    return SimpleNamespace(**functions, penalty_weights=getattr(module, "penalty_weights", None), autodiff=target)


def _total_nll(module: ModuleType, places: tuple[int, ...], arguments: Any) -> Callable[..., Any]:
    """The sum of `nll`, and `nll` itself, as a function of the arguments at these places."""

    def total(moving: Any) -> Any:
        losses = module.nll(*(dict(enumerate(arguments)) | dict(zip(places, moving, strict=True))).values())
        return losses.sum(), losses

    return total


def of_torch(module: ModuleType) -> SimpleNamespace:
    import torch

    def with_slopes(places: tuple[int, ...], *arguments: Any) -> Any:
        """`nll` and its backward pass, in the arguments' own dtype."""
        tensors = [torch.tensor(value, requires_grad=place in places) for place, value in enumerate(arguments)]
        losses = module.nll(*tensors)
        return losses.detach(), *torch.autograd.grad(losses.sum(), [tensors[place] for place in places])

    def in_arguments(places: tuple[int, ...], *row: Any) -> Any:
        """The gradient and Hessian of one row's `nll`."""
        point = torch.tensor([float(np.ravel(row[place])[0]) for place in places], dtype=torch.float64)
        slopes = torch.func.grad(lambda at: _total_nll(module, places, row)(at)[0])
        return slopes(point), torch.func.jacrev(slopes)(point)

    return _view(
        module, "torch", lambda function, *given, **named: function(*given, **named), with_slopes, in_arguments
    )


def of_jax(module: ModuleType) -> SimpleNamespace:
    """Under jit, whose rewrites of the arithmetic are thus verified too, and in float64 unless given float32."""
    import jax

    def with_slopes(places: tuple[int, ...], *arguments: Any) -> Any:
        slopes, losses = jax.grad(_total_nll(module, places, arguments), has_aux=True)([arguments[at] for at in places])
        return losses, *slopes

    def in_arguments(places: tuple[int, ...], *row: Any) -> Any:
        point = jax.numpy.stack([jax.numpy.ravel(row[place])[0] for place in places])
        slopes = jax.grad(lambda at: _total_nll(module, places, row)(at)[0])
        return slopes(point), jax.jacrev(slopes)(point)

    @cache
    def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
        parameters = inspect.signature(function).parameters.values()
        options = [one.name for one in parameters if one.kind == one.KEYWORD_ONLY]
        static = 0 if function in (with_slopes, in_arguments) else ()
        return (
            function
            if function.__name__ == "solve"
            else jax.jit(function, static_argnums=static, static_argnames=options[1:])
        )

    def run(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        with jax.enable_x64(not any(getattr(one, "dtype", None) == np.float32 for one in arguments)):
            return compiled(function)(*arguments, **options)

    return _view(module, "jax", run, with_slopes, in_arguments)
