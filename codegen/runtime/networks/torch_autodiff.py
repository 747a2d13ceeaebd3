"""How PyTorch's autograd is handed the derived kernels. It never looks inside a row's formula."""

# PyTorch sets a context's members at run time, and a sum of tensors is typed as perhaps 0.
# mypy: disable-error-code="attr-defined, misc"

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.function import FunctionCtx

from whyloss.codegen.runtime.networks.shared import Kernel, Names, _derivatives
from whyloss.codegen.runtime.networks.torch_arrays import Numbers, _as_tensor, _holds, _is_whole, _wide, _within


def _each_row(kernels: dict[Names, Kernel], inputs: dict[str, Tensor], valid: Tensor | None, like: Tensor) -> Tensor:
    """A formula for each row. Each kernel is listed under the arguments that it differentiates in.

    `valid` is None where all rows are ordinary, and the caller's precision then serves. The rest takes float64.
    """
    wide = torch.float32 if like.is_mps else torch.float64
    dtype = torch.float32 if valid is None and like.dtype != torch.float64 else wide
    moving = [name for name, value in inputs.items() if value.requires_grad and torch.is_grad_enabled()]

    def at_once(kernel: Kernel, variables: Names, *values: Tensor) -> list[Tensor | None]:
        losses, *slopes = _computed(partial(kernel, 1 if moving else 0), dtype, valid, values)
        return [losses, *[slopes[variables.index(name)] if name in moving else None for name in inputs]]

    def slopes(*values: Tensor) -> list[Tensor | None]:
        found = _apply(_Term(kernels, tuple(inputs), wide).further(moving), valid, *values)
        return [found[moving.index(name)] if name in moving else None for name in inputs]

    for variables, kernel in () if torch.compiler.is_compiling() else kernels.items():
        if set(variables).issuperset(moving):
            with suppress(RuntimeError):  # which is how torch.func and forward mode refuse this quicker way
                return _Fused.apply(partial(at_once, kernel, variables), slopes, *inputs.values())
            break
        dtype = wide  # only the first kernel was tried in float32
    return _apply(_Term(kernels, tuple(inputs), wide), valid, *inputs.values())[0]


def _on_entries(kernels: dict[Names, Kernel], /, **inputs: Numbers) -> Tensor:
    """A formula for each entry of arrays that have been checked already, in float64."""
    tensor = next(value for value in inputs.values() if isinstance(value, Tensor))
    arrays = {name: _wide(value, tensor) for name, value in inputs.items()}
    return _each_row(kernels, arrays, None, next(iter(arrays.values())))


def _computed(formula: Callable, dtype: torch.dtype, valid: Tensor | None, inputs: Sequence[Tensor]) -> list[Tensor]:
    """What a formula gives in this dtype. The first result covers all the rows, and a row that is not valid is NaN."""
    found = formula(*[value if value.dtype == dtype else value.to(dtype) for value in inputs])
    found = [one if isinstance(one, Tensor) else _as_tensor(one, inputs[0], dtype) for one in found]
    if valid is None:
        return [torch.broadcast_tensors(found[0], *inputs)[0], *found[1:]]
    mask = torch.ones_like(valid, dtype=dtype) if _holds(valid) else torch.where(valid, 1.0, torch.nan).to(dtype)
    return [one * mask for one in found]


def _over_classes(kernel: Kernel, general: Callable, labels: Tensor, scores: Tensor) -> Tensor | None:
    """A formula in the observed class's score and log Σ exp of the others, fused with both. None if it cannot be."""

    def at_once(labels: Tensor, scores: Tensor) -> list[Tensor | None]:
        index = labels.long().unsqueeze(-1)
        others = scores.exp().scatter_(-1, index, 0.0)
        total = others.sum(-1, keepdim=True)
        losses, slope_observed, slope_others = kernel(1, index, scores.gather(-1, index), total.log())
        return [losses, None, others.mul_(slope_others / total).scatter_(-1, index, slope_observed)]

    def slopes(labels: Tensor, scores: Tensor) -> list[Tensor | None]:
        return [None, torch.func.grad(lambda scores: general(labels, scores).sum())(scores)]

    are_labels = labels.shape == scores.shape[:-1] and _within(labels, 0, scores.shape[-1] - 1) and _is_whole(labels)
    if are_labels and not labels.requires_grad and _within(scores, -35.0, 35.0):  # so that no share overflows
        with suppress(RuntimeError):
            return _Fused.apply(at_once, slopes, labels, scores).squeeze(-1)
    return None


class _Fused(torch.autograd.Function):
    """A formula's values and slopes from one pass. `slopes` gives those again, in a way that autograd can follow."""

    @staticmethod
    def forward(context: FunctionCtx, at_once: Callable, slopes: Callable, *inputs: Tensor) -> Tensor:
        context.slopes, (values, *known) = slopes, at_once(*inputs)
        context.save_for_backward(*inputs, *known)
        return values

    @staticmethod
    def backward(context: FunctionCtx, upstream: Tensor) -> tuple[Tensor | None, ...]:
        saved, count = context.saved_tensors, len(context.needs_input_grad) - 2
        slopes = context.slopes(*saved[:count]) if torch.is_grad_enabled() else saved[count:]
        return None, None, *[None if slope is None else _times(upstream, slope) for slope in slopes]


def _times(step: Tensor, slope: Tensor) -> Tensor:
    """Their product, which is 0 where the step is, even if that row holds padding and its slope is NaN."""
    return step * (slope if _within(slope, -1e38, 1e38) else slope.masked_fill((step == 0.0) & ~slope.isfinite(), 0.0))


@dataclass(frozen=True)
class _Term:
    """A formula in the arguments called `names`, or those of its derivatives that are `wanted`."""

    kernels: dict[Names, Kernel]
    names: Names
    dtype: torch.dtype
    wanted: tuple[Names, ...] = ((),)

    def further(self, names: Sequence[str]) -> "_Term":
        """The derivatives of these in each of `names`."""
        return replace(self, wanted=tuple((*taken, name) for taken in self.wanted for name in names))

    def values(self, valid: Tensor, *inputs: Tensor) -> list[Tensor]:
        """What is wanted, for each row."""

        def formula(*values: Tensor) -> list[Tensor]:
            return _derivatives(self.kernels.items(), self.wanted, dict(zip(self.names, values, strict=True)))

        return _computed(formula, self.dtype, valid, inputs)


class _Backward(torch.autograd.Function):
    """A term's values, whose derivatives are those of the next term. It serves torch.func and second derivatives."""

    generate_vmap_rule = True

    @staticmethod
    def forward(term: _Term, valid: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(term.values(valid, *inputs))

    @staticmethod
    def setup_context(context: FunctionCtx, inputs: tuple, output: tuple[Tensor, ...]) -> None:
        context.term = inputs[0]
        context.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(context: FunctionCtx, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        term, (valid, *inputs) = context.term, context.saved_tensors
        moving = [name for name, needed in zip(term.names, context.needs_input_grad[2:], strict=True) if needed]
        further = term.further(moving)
        gradients: dict[str, Tensor] = {}
        # Compiled code is differentiated only once.
        slopes = further.values(valid, *inputs) if torch.compiler.is_compiling() else _apply(further, valid, *inputs)
        for at, slope in enumerate(slopes):
            step, name = upstream[at // len(moving)], moving[at % len(moving)]
            if step is not None:
                gradients[name] = gradients.get(name, 0.0) + _times(step, slope)
        return None, None, *[gradients.get(name) for name in term.names]


class _BothWays(_Backward):
    """The same, in forward mode too."""

    @staticmethod
    def setup_context(context: FunctionCtx, inputs: tuple, output: tuple[Tensor, ...]) -> None:
        _Backward.setup_context(context, inputs, output)
        context.save_for_forward(*inputs[1:])
        context.set_materialize_grads(False)

    @staticmethod
    def jvp(context: FunctionCtx, *tangents: Tensor | None) -> tuple[Tensor, ...]:
        term, (valid, *saved) = context.term, context.saved_tensors
        steps = {name: step for name, step in zip(term.names, tangents[2:], strict=True) if step is not None}
        # PyTorch turns forward mode off in here, which would make forward-over-forward derivatives silently 0.
        is_tracked = torch.is_grad_enabled()
        with torch.inference_mode(False), torch.set_grad_enabled(is_tracked):
            inputs = [forward_ad.unpack_dual(tensor).primal for tensor in saved]
            slopes = iter(_apply(term.further(list(steps)), valid, *inputs))
            return tuple(sum(_times(step, next(slopes)) for step in steps.values()) for _ in term.wanted)


def _apply(term: _Term, valid: Tensor | None, *inputs: Tensor) -> tuple[Tensor, ...]:
    """A term's values, each in the shape of all the rows. torch.compile cannot trace a rule for forward mode."""
    rows = torch.broadcast_tensors(*inputs)[0]
    valid = torch.ones_like(rows, dtype=torch.bool) if valid is None else valid.expand(rows.shape)
    return (_Backward if torch.compiler.is_compiling() else _BothWays).apply(term, valid, *inputs)
