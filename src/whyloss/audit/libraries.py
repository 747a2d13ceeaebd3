"""Present a function on torch's or JAX's arrays, and its derivatives by autodiff, as functions on numpy's."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from whyloss.codegen.verify.reference import Array
from whyloss.derive.base.errors import WhylossError, did_you_mean, quoted
from whyloss.derive.base.extras import require

Call = Callable[..., Any]


class Library(Protocol):
    def run(self, function: Call, *arguments: Any, **keywords: Any) -> Any:
        """Call a function with the library's arrays in place of numpy's, and give its result in numpy's."""

    def slopes(self, function: Call, predictors: Sequence[Any]) -> Sequence[Any]:
        """The derivative of the sum of function(*predictors) in each predictor. It can be differentiated again."""


class _Torch:
    def __init__(self) -> None:
        require("torch", "torch", "Auditing a torch loss")
        import torch

        self.torch = torch

    def run(self, function: Call, *arguments: Any, **keywords: Any) -> Any:
        def tensor(value: Any) -> Any:
            return self.torch.as_tensor(np.array(value))

        def plain(result: Any) -> Any:
            if not isinstance(result, self.torch.Tensor):
                return result
            # numpy has no bfloat16, and float16 has about as few digits.
            return (result.half() if result.dtype == self.torch.bfloat16 else result).numpy(force=True)

        with self.torch.enable_grad():
            result = function(*map(tensor, arguments), **{name: tensor(value) for name, value in keywords.items()})
        return tuple(map(plain, result)) if isinstance(result, (tuple, list)) else plain(result)

    def slopes(self, function: Call, predictors: Sequence[Any]) -> Sequence[Any]:
        predictors = [predictor.requires_grad_() for predictor in predictors]
        total = function(*predictors).sum()
        if not total.requires_grad:  # nothing leads back to the predictors, so training would not move them
            return [self.torch.zeros_like(predictor) for predictor in predictors]
        return self.torch.autograd.grad(total, predictors, create_graph=True, materialize_grads=True)


class _Jax:
    def __init__(self) -> None:
        require("jax", "jax", "Auditing a JAX loss")
        import jax

        self.jax = jax

    def run(self, function: Call, *arguments: Any, **keywords: Any) -> Any:
        with self.jax.enable_x64(True):
            arguments, keywords = self.jax.tree.map(self.jax.numpy.asarray, (arguments, keywords))
            return self.jax.tree.map(np.asarray, function(*arguments, **keywords))

    def slopes(self, function: Call, predictors: Sequence[Any]) -> Sequence[Any]:
        found: Sequence[Any] = self.jax.grad(lambda at: function(*at).sum())(tuple(predictors))
        return found


_LIBRARIES: dict[str, Callable[[], Library]] = {"torch": _Torch, "jax": _Jax}


def library_named(name: object) -> Library | None:
    """None stands for numpy, which needs no conversion and has no autodiff."""
    spelled = str(name).lower().removeprefix("py")
    if name is None or spelled == "numpy":
        return None
    if spelled not in _LIBRARIES:
        raise WhylossError(f"library is numpy, torch or jax, not {quoted(name)}.{did_you_mean(spelled, _LIBRARIES)}")
    return _LIBRARIES[spelled]()


def autodiff_gradient(library: Library, loss: Call) -> Call:
    """The gradient, with a line for each row and a column for each coordinate."""

    def slopes(response: Any, *predictors: Any, **constants: Any) -> Sequence[Any]:
        return library.slopes(lambda *at: loss(response, *at, **constants), predictors)

    def gradient(response: Any, *predictors: Any, **constants: Any) -> Array:
        return _side_by_side(library.run(slopes, response, *predictors, **constants), np.size(response))

    return gradient


def autodiff_hessian(library: Library, loss: Call) -> Call:
    """A matrix for each row. Rows do not affect each other, so one pass gives the same line of every matrix."""

    def hessian(response: Any, *predictors: Any, **constants: Any) -> Array:
        rows = np.size(response)
        places = [(at, entry) for at, one in enumerate(predictors) for entry in range(np.size(one) // rows)]

        def line(at: int, entry: int) -> Array:
            def slope(response: Any, *predictors: Any, **constants: Any) -> Any:
                slopes = library.slopes(lambda *moved: loss(response, *moved, **constants), predictors)
                return slopes[at].reshape(rows, -1)[:, entry]

            found: Array = autodiff_gradient(library, slope)(response, *predictors, **constants)
            return found

        return np.stack([line(*place) for place in places], axis=1)

    return hessian


def _side_by_side(slopes: Sequence[Array], rows: int) -> Array:
    return np.hstack([np.reshape(slope, (rows, -1)) for slope in slopes])
