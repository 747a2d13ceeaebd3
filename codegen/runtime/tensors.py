"""What the jax and torch modules share. Like the primitives, it is written for numpy and respelled.

Autodiff never looks inside a row's term: `_apply`, in each vocabulary, hands it the derived kernels instead.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from whyloss.codegen.runtime.arrays import Values
from whyloss.codegen.runtime.jax_vocabulary import _apply, _indices, _jacobian, _narrowed, _wide


@dataclass(frozen=True)
class _Term:
    """Some derivatives of an elementwise function, each given by the names of the arguments that it is taken in."""

    names: tuple[str, ...]
    is_valid: Callable[..., Values]
    kernels: tuple[tuple[tuple[str, ...], Callable[..., Values]], ...]  # each after the names that it differentiates in
    wanted: tuple[tuple[str, ...], ...] = ((),)

    def further(self, names: Sequence[str]) -> "_Term":
        """The derivatives of these in each of `names`."""
        for name in names:
            if name not in self.kernels[-1][0]:
                raise ValueError(f"There is no derivative in {name}. Detach it, or stop its gradient.")
        if self.wanted and len(self.wanted[0]) == 2:
            raise ValueError("Derivatives beyond the second are not available.")
        wanted = tuple((*taken, name) for taken in self.wanted for name in names)
        return _Term(self.names, self.is_valid, self.kernels, wanted)

    def values(self, absent: Values, *arguments: Values) -> tuple[Values, ...]:
        """NaN where the arguments are not valid. An absent row is always finite, so its weight of 0 removes it."""
        valid, found, computed = self.is_valid(*arguments), [], {}
        for taken in self.wanted:
            names, kernel = [choice for choice in self.kernels if all(name in choice[0] for name in taken)][0]
            if names not in computed:
                computed[names] = kernel(len(taken), *arguments)
            layout = [(), *[(a,) for a in names], *[(a, b) for i, a in enumerate(names) for b in names[i:]]]
            value = computed[names][layout.index(tuple(name for name in names for other in taken if other == name))]
            value = np.where(valid, value, np.nan)
            found.append(np.where(absent & ~np.isfinite(value), 0.0, value))
        return tuple(found)


def _each_row(term: _Term, weights: Values, *arguments: Values) -> Values:
    """The term of each row, times its weight if there are weights."""
    factor = _wide(1.0, arguments[0]) if weights is None else weights
    (values,) = _apply(term, factor == 0.0, *arguments)
    return values if weights is None else values * np.where(weights >= 0.0, weights, np.nan)


def _chosen(condition: Values, if_true: Values, if_false: Values) -> Values:
    """Both cases are computed for every row, since a shape may not depend on the data."""
    if isinstance(if_true, tuple):
        return tuple(np.where(condition, a, b) for a, b in zip(if_true, if_false, strict=True))
    return np.where(condition, if_true, if_false)


def _on_nodes(value: Values) -> Values:
    """A row's value, ready to meet all the nodes of a quadrature rule."""
    return value[..., None]


def _node_sum(values: Values) -> Values:
    return values.sum(-1)


def _ive(order: Values, x: Values) -> Values:
    """e⁻ˣ·I_order(x), for the orders 0, 1 and 2."""
    zero, one = special.i0e(x), special.i1e(x)
    return np.where(order == 0.0, zero, np.where(order == 1.0, one, zero - 2.0 * one / x))


def _as_rows(like: Values, names: str, *values: Values) -> list[Values]:
    """Arguments that broadcast to the shape of one of them. A single column counts as (n,), never as n × n."""
    arrays = [_wide(value, like) for value in values]
    if all(array.ndim < 2 or array.shape[1:] == (1,) for array in arrays):
        arrays = [array[:, 0] if array.ndim == 2 else array for array in arrays]
    for whole in arrays:
        if any(array.ndim > whole.ndim for array in arrays):
            continue
        if all(array.shape[axis] in (1, whole.shape[axis]) for array in arrays for axis in range(-array.ndim, 0)):
            return [np.broadcast_to(arrays[0], whole.shape), *arrays[1:]]
    shapes = ", ".join(str(tuple(array.shape)) for array in arrays)
    raise ValueError(f"{names} must have one shape, or be single numbers, but have shapes {shapes}.")


def _as_column(name: str, value: Values, like: Values, rows: int | None = None) -> Values:
    column = _wide(value, like)
    if column.ndim == 0 or column.shape[1:] == (1,):
        column = column.reshape(-1)
    if column.ndim != 1 or rows not in (None, len(column)):
        wanted = "rows" if rows is None else rows
        raise ValueError(f"{name} must have shape ({wanted},), but has {tuple(column.shape)}.")
    return column


def _as_constant(name: str, value: Values, like: Values, rows: int | None = None) -> Values:
    """One number or, given `rows`, one for each row."""
    array = _wide(value, like)
    if array.ndim and rows is None:
        raise ValueError(
            f"{name} is one number for all rows, but has shape {tuple(array.shape)}. Derive with per_row to vary it."
        )
    return _as_column(name, array, like, rows) if array.ndim else array


def _as_matrix(name: str, value: Values, like: Values, rows: int) -> Values:
    """In the caller's precision: only values for each row are worth widening."""
    matrix = _narrowed(value, like)
    if matrix.ndim != 2 or len(matrix) != rows:
        raise ValueError(f"{name} must have shape ({rows}, columns), but has {tuple(matrix.shape)}.")
    return matrix


def _product(design: Values, weights: Values) -> Values:
    return _wide(design @ _narrowed(weights, design), design)


def _as_labels(name: str, labels: Values, vectors: Values, classes: int) -> Values:
    """NaN beyond the last class."""
    if vectors.shape[:-1] not in ((), labels.shape):
        raise ValueError(f"{name} has shape {tuple(labels.shape)}, which does not go with {tuple(vectors.shape)}.")
    return np.where(labels < classes, labels, np.nan)


def _class_summaries(name: str, labels: Values, scores: Values) -> tuple[Values, Values, Values]:
    """The labels, the observed class's score, and log Σ exp of the others."""
    labels = _as_labels(name, labels, scores, scores.shape[-1])
    chosen = _indices(scores.shape[-1], scores) == labels[..., None]
    return labels, np.where(chosen, scores, 0.0).sum(-1), special.logsumexp(np.where(chosen, -np.inf, scores), -1)


def _cut_summaries(name: str, labels: Values, cuts: Values) -> tuple[Values, Values, Values]:
    """The labels, and the cutpoints below and above them. Cutpoints out of order leave no class any room."""
    count = cuts.shape[-1]
    labels = _as_labels(name, labels, cuts, count + 1)
    offsets = _indices(count, cuts) - labels[..., None]
    below = np.where(labels == 0.0, -np.inf, np.where(offsets == -1.0, cuts, 0.0).sum(-1))
    above = np.where(labels == count, np.inf, np.where(offsets == 0.0, cuts, 0.0).sum(-1))
    return labels, below, above - np.where((cuts[..., 1:] > cuts[..., :-1]).all(-1), 0.0, np.inf)


def _row_derivatives(losses: Callable[[Values], Values], labels: Values, *parts: Values) -> tuple[Values, Values]:
    """Each row's gradient and Hessian in the last axis of `parts`, joined. No row depends on another."""
    at: Values = np.concatenate([np.broadcast_to(part, (*labels.shape, part.shape[-1])) for part in parts], -1)
    slopes = _jacobian(lambda at: losses(at).sum())
    second: Values = _jacobian(lambda at: slopes(at).reshape(-1, at.shape[-1]).sum(0))(at)
    return slopes(at), np.moveaxis(second, 0, -2)


def _distance(names: str, values: Values, mean: Values, covariance: Values) -> tuple[Values, Values]:
    """The squared Mahalanobis distance of `values` from the mean, and the covariance's log-determinant."""
    size, mean, covariance = len(values), _wide(mean, values), _wide(covariance, values)
    if mean.shape not in ((), (size,)) or covariance.shape != (size, size):
        raise ValueError(
            f"The prior covers {size} weights, so {names} must have shapes ({size},) and ({size}, {size}); "
            f"they have {tuple(mean.shape)} and {tuple(covariance.shape)}."
        )
    root = np.linalg.cholesky(0.5 * (covariance + covariance.T))
    gap = np.linalg.solve(root, values - mean)
    return gap @ gap, 2.0 * np.log(root.diagonal()).sum()
