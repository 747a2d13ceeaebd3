"""The maps and checks of a torch or JAX module whose rows hold vectors or matrices. It is written for numpy.

An argument's own axes come last, after any axes of rows. A covariance is held as its Cholesky factor, its root.
"""

# What is written here as numpy's becomes the library's own, so the two kinds of array never meet.
# mypy: disable-error-code="arg-type, assignment"

import math
from collections.abc import Sequence

import numpy as np

from whyloss.codegen.runtime.arrays import Values
from whyloss.codegen.runtime.networks.jax_arrays import Numbers, _detached, _log_sum_exp, _root, _solved, _wide
from whyloss.codegen.runtime.networks.jax_autodiff import _on_entries
from whyloss.codegen.runtime.networks.shared import _cast


def _with_axes(sizes: dict[str, int], name: str, value: Numbers, like: Values, *axes: str) -> Values:
    """An array that ends in these axes, whose sizes must agree with those known, and are noted if they are new."""
    array = _wide(value, like)
    own = tuple(array.shape[-len(axes) :])
    if len(own) < len(axes) or any(sizes.setdefault(axis, size) != size for axis, size in zip(axes, own, strict=True)):
        raise ValueError(f"{name} must end in the axes {axes}, with sizes {sizes}, but has shape {tuple(array.shape)}.")
    return array


def _shared(name: str, value: Numbers, like: Values, *shape: int) -> Values:
    """A constant of this shape that all rows share. A number may stand for a vector."""
    array = _wide(value, like)
    if tuple(array.shape) != shape and (array.ndim or len(shape) > 1):
        raise ValueError(f"{name} is shared by all rows and must have shape {shape}, but has {tuple(array.shape)}.")
    return np.broadcast_to(array, shape)


def _sums_to_one(shares: Values, like: Values) -> Values:
    """As nearly as the caller's precision can."""
    return np.abs(shares.sum(-1) - 1.0) <= max(1e-6, 32 * np.finfo(like.dtype).eps)


def _is_covariance(matrices: Values, like: Values) -> Values:
    """Whether each is symmetric, as nearly as the caller's precision can be, and positive definite."""
    matrices = _detached(matrices)
    scales = np.sqrt(np.einsum("...ii->...i", matrices))
    allowed = max(1e-12, 32 * np.finfo(like.dtype).eps) * scales[..., None] * scales[..., None, :]
    is_even = np.abs(matrices - matrices.swapaxes(-1, -2)) <= allowed
    return (is_even & np.isfinite(_root(matrices))).all(-1).all(-1)


def _cleared(values: Values, is_valid: Values, filler: Values) -> Values:
    """With a filler for what is not valid, so that padding puts no NaN in the gradient of what the rows share."""
    return np.where(is_valid.reshape(tuple(is_valid.shape) + (1,) * (values.ndim - is_valid.ndim)), values, filler)


def _positions(size: int, like: Values) -> Values:
    return _cast(list(range(size)), like)


def _identity(size: int, like: Values) -> Values:
    return np.diag(np.ones_like(_positions(size, like)))


def _sum_along(terms: Values, size: int) -> Values:
    """The sum over a last axis of this size. A term that is the same all along it counts that many times."""
    return terms.sum(-1) if terms.shape[-1:] == (size,) else size * (terms[..., 0] if terms.ndim else terms)


def _log_softmax(scores: Values) -> Values:
    """scores - log Σ exp(scores). The largest cancels exactly, so a probability near 1 keeps its digits."""
    top = np.argmax(_detached(scores), -1)
    gaps = scores - np.where(_positions(scores.shape[-1], scores) == top[..., None], scores, 0.0).sum(-1)[..., None]
    return gaps - np.log1p(np.exp(_log_sum_exp(gaps, top)))[..., None]


def _mahalanobis(gap: Values, root: Values) -> Values:
    """gap @ inv(covariance) @ gap."""
    return (_solved(root, gap) ** 2).sum(-1)


def _log_det(root: Values) -> Values:
    """log det of the covariance: twice the sum of the logarithms on its root's diagonal."""
    return 2.0 * np.log(np.einsum("...ii->...i", root)).sum(-1)


def _inverse_trace(root: Values, other_root: Values | None) -> Values:
    """The trace of other @ inv(covariance), or of inv(covariance) alone."""
    columns = _identity(root.shape[-1], root) if other_root is None else other_root.swapaxes(-1, -2)
    return _mahalanobis(columns, root[..., None, :, :]).sum(-1)


def _quadratic_form(values: Values, center: Numbers, covariance: Values) -> Values:
    """(v - m)ᵀ·S⁻¹·(v - m), for a prior on the values."""
    size, mean = len(values), _wide(center, values)
    if mean.shape not in ((), (size,)) or covariance.shape != (size, size):
        raise ValueError(
            f"The prior covers {size} weights, so its mean and covariance must have shapes ({size},) and "
            f"({size}, {size}); they have {tuple(mean.shape)} and {tuple(covariance.shape)}."
        )
    return _mahalanobis(_wide(values, values) - mean, _root(covariance))


def _log_determinant(covariance: Values) -> Values:
    return _log_det(_root(covariance))


def _guard(order: int, loss: Values, holds: Values, otherwise: Values) -> tuple[Values, ...]:
    """A kernel that passes a loss on where a condition holds. Elsewhere there is no derivative."""
    slope = np.where(holds > 0.0, 1.0, np.nan)
    return (np.where(holds > 0.0, loss, otherwise), slope, 0.0 * slope)[: order + 1]


def _where_feasible(holds: Values, loss: Values) -> Values:
    """inf where a constraint on the predictors fails."""
    return _on_entries({("loss",): _guard}, loss=loss, holds=holds, otherwise=math.inf)


def _where_valid(holds: Values, loss: Values) -> Values:
    """NaN in a row that is outside the domain."""
    return _on_entries({("loss",): _guard}, loss=loss, holds=holds, otherwise=math.nan)


def _curvature_guard(order: int, loss: Values, holds: Values) -> tuple[Values, ...]:
    """A kernel that passes a loss on, with a second derivative only where a condition holds."""
    return (1.0 * loss, 1.0, np.where(holds > 0.0, 0.0, np.nan))[: order + 1]


def _with_curvature_where(holds: Values, loss: Values) -> Values:
    """NaN for the second derivatives of a row in which they were not verified."""
    return _on_entries({("loss",): _curvature_guard}, loss=loss, holds=holds)


def _class_first(values: Values, axes: int, rows: int) -> Values:
    """With the first of its own `axes`, the classes, moved in front of this many axes of rows."""
    padded = values.reshape((1,) * (rows + axes - values.ndim) + tuple(values.shape))
    return np.moveaxis(padded, rows, 0)


def _mixed(losses: Values) -> Values:
    """-log Σ exp(-loss) over the first axis: the loss of a row whose class is not seen."""
    least = np.amin(_detached(losses), 0)
    gaps = np.where(np.isfinite(least), least - losses, 0.0)  # padding must put no NaN in the gradient
    return _where_feasible(least != np.inf, least - np.log(np.exp(gaps).sum(0)))


def _flattened(values: Values, axes: int) -> Values:
    """With the last `axes` made into one."""
    rows = values.ndim - axes
    return values.reshape(*values.shape[:rows], math.prod(values.shape[rows:]))


def _taken_apart(joined: Values, shapes: Sequence[tuple[int, ...]]) -> list[Values]:
    """The arrays of these shapes whose entries lie side by side along the last axis."""
    parts, start = [], 0
    for shape in shapes:
        parts.append(joined[..., start : start + math.prod(shape)].reshape((*joined.shape[:-1], *shape)))
        start += math.prod(shape)
    return parts
