"""What the kernels and the shared routines need from PyTorch's tensors."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

Numbers = Tensor | ArrayLike


def _like(*values: Numbers) -> Tensor:
    """A tensor with the results' dtype and device: the first of floating point, or in float32 under autocast."""
    for value in values:
        if isinstance(value, Tensor) and value.is_floating_point():
            return value.float() if value.dtype.itemsize < 4 and torch.is_autocast_enabled(value.device.type) else value
    return torch.zeros((), dtype=torch.float64)


def _as_tensor(value: Numbers, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """On the device of `like`. With no `dtype`, a signed tensor keeps its own, and all else is as wide as can be."""
    if dtype is None and not (isinstance(value, Tensor) and value.dtype.is_signed):
        dtype = torch.float32 if like.is_mps else torch.float64
    if isinstance(value, (int, float)):
        return torch.full((), value, dtype=dtype, device=like.device)
    return (value if isinstance(value, Tensor) else torch.tensor(np.array(value, float))).to(like.device, dtype)


def _wide(value: Numbers, like: Tensor) -> Tensor:
    """In float64, on the device of `like`. Apple's GPUs have only float32."""
    return _as_tensor(value, like, torch.float32 if like.is_mps else torch.float64)


def _on_host(value: Numbers | None) -> np.ndarray | None:
    array = value.detach().cpu().double().numpy() if isinstance(value, Tensor) else value
    return None if array is None else np.asarray(array, dtype=np.float64)


def _within(values: Tensor, low: float, high: float) -> bool:
    """Whether all the values are known to lie between these. They are not read where that would stall a GPU."""
    if values.is_cpu and not torch.compiler.is_compiling() and not torch.jit.is_tracing():
        with suppress(RuntimeError):  # there are none, or vmap hides them
            least, most = values.detach().aminmax()
            return low <= least.item() and most.item() <= high
    return False


def _is_whole(values: Tensor) -> bool:
    """Whether all the values are known to be whole numbers."""
    return not values.is_floating_point() or _within(values.frac(), 0.0, 0.0)


def _holds(condition: Tensor) -> bool:
    """Whether a condition is known to hold in every row."""
    return _within(condition.byte(), 1, 1)


def _branch(condition: Tensor, if_true: Callable, if_false: Callable, *data: Tensor) -> Tensor | tuple[Tensor, ...]:
    """Each row's own case. Where the rows can be read, `if_true` is computed only for those that need it."""
    flags, like = condition.byte(), data[-1]
    if _within(flags, 0, 0):
        return if_false(*data)
    if _within(flags, 1, 1):
        return if_true(*data)
    arrays = [value for value in data if isinstance(value, Tensor) and value.ndim]
    if not _within(flags, 0, 1) or any(array.shape != condition.shape for array in arrays):
        return _joined(if_true(*data), if_false(*data), like, lambda a, b: torch.where(condition, a, b))
    rows = condition.nonzero(as_tuple=True)
    picked = [value[rows] if isinstance(value, Tensor) and value.ndim else value for value in data]
    return _joined(if_true(*picked), if_false(*data), like, lambda a, b: b.expand(flags.shape).index_put(rows, a))


def _joined(one: Tensor | tuple, other: Tensor | tuple, like: Tensor, join: Callable) -> Tensor | tuple:
    """Join the results of two cases, which may each be several."""
    if isinstance(one, tuple):
        return tuple(_joined(a, b, like, join) for a, b in zip(one, other, strict=True))
    return join(_as_tensor(one, like, like.dtype), _as_tensor(other, like, like.dtype))


def _log_factorial(counts: Tensor) -> Tensor:
    """log Γ(counts + 1). Many small counts are quicker to look up."""
    if torch.compiler.is_compiling() or counts.numel() < 2_000 or not _within(counts, 0, 499):
        return torch.lgamma(counts + 1.0)
    table = torch.arange(1.0, 501.0, dtype=counts.dtype, device=counts.device).lgamma()
    return table.index_select(0, counts.int().flatten()).reshape(counts.shape)


def _softplus(t: Tensor) -> Tensor:
    """log(1 + eᵗ), which above 40 is t to the last digit."""
    return torch.nn.functional.softplus(t, threshold=40.0)


def _as_labels(labels: Tensor, classes: int) -> Tensor:
    """NaN beyond the last class."""
    return labels if _within(labels, 0, classes - 1) else torch.where(labels < classes, labels, torch.nan)


def _centered(scores: Tensor) -> Tensor:
    """Less each row's largest, where they are large enough for that to save digits. The loss does not change."""
    if _within(scores, -60.0, 60.0):
        return scores
    return scores - scores.detach().amax(-1, keepdim=True).nan_to_num(0.0, 0.0, 0.0)


def _gather(vectors: Tensor, positions: Tensor) -> Tensor:
    """The entry at each row's position. Before the first entry lies -inf, and after the last, inf."""
    size = vectors.shape[-1]
    if not _within(positions, 0, size - 1):
        vectors = torch.nn.functional.pad(vectors, (1, 0), value=-torch.inf)
        vectors = torch.nn.functional.pad(vectors, (0, 1), value=torch.inf)
        positions = (positions + 1).nan_to_num().clamp(0, size + 1)
    if vectors.ndim == 1:
        return vectors.index_select(0, positions.long().flatten()).reshape(positions.shape)
    vectors, index = _side_by_side_with(vectors, positions)
    return vectors.gather(-1, index).squeeze(-1)


def _log_sum_exp(vectors: Tensor, skipped: Tensor) -> Tensor:
    """log Σ exp of all entries but one. Leaving that one out keeps the digits of a probability near 1."""
    is_moderate = _within(vectors, -60.0, 60.0)  # so that exp neither overflows nor underflows
    vectors, index = _side_by_side_with(vectors, skipped.nan_to_num().clamp(0, vectors.shape[-1] - 1))
    others = vectors.scatter(-1, index, -torch.inf)
    if is_moderate:
        return others.exp().sum(-1).log()
    is_finite = others.detach().amax(-1, keepdim=True).isfinite()  # padding must put no NaN in the gradient
    return torch.where(is_finite, others, others.detach()).logsumexp(-1)


def _side_by_side_with(vectors: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
    """A vector and an index into it for each row, where either may be shared among the rows."""
    index = positions.long().unsqueeze(-1)
    if vectors.shape[:-1] == positions.shape:
        return vectors, index
    vectors, index = torch.broadcast_tensors(vectors, index)
    return vectors, index[..., :1]


def _detached(values: Tensor) -> Tensor:
    return values.detach()


def _root(covariance: Tensor) -> Tensor:
    """The lower triangular L for which L @ L.T is the covariance, or NaN if there is none."""
    root, failure = torch.linalg.cholesky_ex(0.5 * (covariance + covariance.mT))
    return root * torch.where(failure == 0, 1.0, torch.nan)[..., None, None]


def _solved(root: Tensor, vectors: Tensor) -> Tensor:
    """The solution of root @ x = vector, for each vector along the last axis."""
    if root.ndim == 2:
        rows = vectors.reshape(-1, vectors.shape[-1])
        return torch.linalg.solve_triangular(root.mT, rows, upper=True, left=False).reshape(vectors.shape)
    return torch.linalg.solve_triangular(root, vectors[..., None], upper=False)[..., 0]


def _jacobian(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return torch.func.jacrev(function)


def _with_gradient(function: Callable[[Tensor], Tensor], at: Tensor) -> tuple[Tensor, Tensor]:
    gradient, value = torch.func.grad_and_value(function)(at)
    return value, gradient


def _keep(module: torch.nn.Module, name: str, value: Numbers | None) -> None:
    """A Parameter is then learned. Other arrays become buffers, which move with the module and are saved with it."""
    if value is None or isinstance(value, (int, float, torch.nn.Parameter)):
        setattr(module, name, value)
    else:
        module.register_buffer(name, value if isinstance(value, Tensor) else torch.tensor(np.array(value, float)))


def _either(name: str, passed: Numbers | None, kept: Numbers | None) -> Numbers:
    """A constant as the call gives it, or else as the module keeps it."""
    value = kept if passed is None else passed
    if value is None:
        raise ValueError(f"{name} has no value. Pass it to Loss(...), or with each call.")
    return value
