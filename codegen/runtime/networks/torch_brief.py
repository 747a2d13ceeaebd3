"""A brief stand-in for `torch_autodiff`. The formula is smooth, so autograd can take whatever is not fused."""

from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor

from whyloss.codegen.runtime.networks.torch_autodiff import _Fused


def _each_row(kernel: Callable, inputs: list[Tensor], count: int, valid: Tensor | None, like: Tensor) -> Tensor:
    """A smooth formula, with slopes in `count` inputs after the first. Unless `valid` is None, it takes float64."""
    dtype = torch.float32 if like.is_mps or (valid is None and like.dtype != torch.float64) else torch.float64

    def at_once(*values: Tensor) -> list:
        found = kernel(*[value.to(dtype) for value in values])
        losses, *slopes = found if valid is None else [one * torch.where(valid, 1.0, torch.nan) for one in found]
        return [losses, None, *slopes, *[None for _ in values[1 + count :]]]

    if not any(value.requires_grad for value in (inputs[0], *inputs[1 + count :])):
        with suppress(RuntimeError):  # which is how torch.func and forward mode refuse this quicker way
            return _Fused.apply(at_once, lambda *values: at_once(*values)[1:], *inputs)
    return at_once(*inputs)[0]
