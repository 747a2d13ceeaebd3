"""What `tensors` and the primitives need from PyTorch."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.autograd import forward_ad

from whyloss.codegen.runtime.arrays import Values

Tensor: TypeAlias = torch.Tensor


def _like(*values: Values) -> Tensor:
    """A number with the results' type and device: those of the first floating-point tensor."""
    tensors = [value for value in values if isinstance(value, torch.Tensor)]
    for tensor in tensors:
        if tensor.is_floating_point():
            return torch.zeros((), dtype=tensor.dtype, device=tensor.device)
    return _wide(0.0, tensors[0] if tensors else None)


def _converted(value: Values, dtype: torch.dtype, device: torch.device | None) -> Tensor:
    if isinstance(value, torch.Tensor):
        return value.to(device, dtype)
    if isinstance(value, (int, float)):
        return torch.full((), value, dtype=dtype, device=device)
    return torch.tensor(np.array(value, dtype=np.float64), dtype=dtype, device=device)


def _wide(value: Values, like: Values) -> Tensor:
    """In float64, on the device of `like`. Apple's GPUs have only float32."""
    device = like.device if isinstance(like, torch.Tensor) else None
    return _converted(value, torch.float32 if device and device.type == "mps" else torch.float64, device)


def _narrowed(value: Values, like: Tensor) -> Tensor:
    return _converted(value, like.dtype, like.device)


def _on_host(value: Values) -> Values:
    array = value.detach().cpu().double().numpy() if isinstance(value, torch.Tensor) else value
    return None if array is None else np.asarray(array, dtype=np.float64)


def _indices(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, device=like.device)


def _where(condition: Values, if_true: Values, if_false: Values) -> Tensor:
    """Between two plain numbers, torch.where would round to float32."""
    holds = condition if torch.is_tensor(condition) else torch.tensor(condition)
    return torch.where(holds, _wide(if_true, holds), if_false)


def _maximum(a: Values, b: Values) -> Tensor:
    return torch.maximum(_wide(a, a if torch.is_tensor(a) else b), _wide(b, b if torch.is_tensor(b) else a))


def _minimum(a: Values, b: Values) -> Tensor:
    return -_maximum(-1.0 * a, -1.0 * b)


def _jacobian(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return torch.func.jacrev(function)


def _with_gradient(function: Callable[[Tensor], Tensor], at: Tensor) -> tuple[Tensor, Tensor]:
    gradient, value = torch.func.grad_and_value(function)(at)
    return value, gradient


class _Backward(torch.autograd.Function):
    """A term's values, with its own derivatives as their rule for autograd."""

    generate_vmap_rule = True

    @staticmethod
    def forward(term: Values, *inputs: Tensor) -> Any:
        return term.values(*inputs)

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        context.term = inputs[0]
        context.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(context: Any, *upstream: Any) -> Any:
        term = context.term
        moving = [name for name, needed in zip(term.names, context.needs_input_grad[2:], strict=True) if needed]
        further, inputs = term.further(moving), context.saved_tensors
        # Compiled code is differentiated only once.
        slopes = further.values(*inputs) if torch.compiler.is_compiling() else _apply(further, *inputs)
        gradients = {
            name: sum(a * b for a, b in zip(upstream, slopes[k :: len(moving)], strict=True) if a is not None)
            for k, name in enumerate(moving)
            if any(a is not None for a in upstream)
        }
        return None, None, *[gradients.get(name) for name in term.names]


class _BothWays(_Backward):
    """The same, in forward mode too."""

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        _Backward.setup_context(context, inputs, output)
        context.save_for_forward(*inputs[1:])
        context.set_materialize_grads(False)

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Any:
        term = context.term
        moving = {name: step for name, step in zip(term.names, tangents[2:], strict=True) if step is not None}
        # PyTorch turns forward mode off in here, which would make forward-over-forward derivatives silently 0.
        with forward_ad._set_fwd_grad_enabled(True):
            inputs = [forward_ad.unpack_dual(tensor).primal for tensor in context.saved_tensors]
            slopes = iter(_apply(term.further(list(moving)), *inputs))
            return tuple(sum(next(slopes) * step for step in moving.values()) for _ in term.wanted)


def _apply(term: Values, *inputs: Tensor) -> Any:
    """torch.compile cannot trace a rule for forward mode."""
    return (_Backward if torch.compiler.is_compiling() else _BothWays).apply(term, *inputs)
