"""The maps between vectors and matrices, on arrays that may be tracked. Rows, where there are any, come first.

A covariance is held as its Cholesky factor, here called its root: the lower triangle L for which it is L @ L.T.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from whyloss.codegen.runtime.arrays import Values
from whyloss.codegen.runtime.chain_rule import _Derivatives
from whyloss.codegen.runtime.inputs import Array
from whyloss.codegen.runtime.vectors.tracking import (
    _elementwise,
    _matrix,
    _order,
    _places,
    _rearranged,
    _summed_to,
    _Tracked,
    _value,
)


def _positions(size: int) -> Array:
    return np.arange(size, dtype=np.float64)


def _sum_along(terms: Values, size: int) -> Values:
    """The sum over a last axis of this size. A term that is the same all along it counts that many times."""
    shape = np.shape(_value(terms))
    if shape[-1:] == (size,):
        return terms.sum(-1)
    return size * (terms[..., 0] if shape else terms)


def _entry(vector: Values, position: Values) -> Values:
    """Each row's entry at its position. Before the first entry lies -inf, and after the last, inf."""
    at, size = np.asarray(position).astype(np.intp), vector.shape[-1]
    rows = np.broadcast_shapes(vector.shape[:-1], at.shape)
    inside = np.broadcast_to(np.clip(at, 0, size - 1), rows)

    def pick(array: np.ndarray) -> np.ndarray:
        return np.take_along_axis(np.broadcast_to(array, (*rows, size)), inside[..., None], -1)[..., 0]

    entry = _rearranged(vector, pick)
    return entry if np.all(at == inside) else entry + np.where(at == inside, 0.0, np.copysign(np.inf, at))


def _log_one_plus(array: Values) -> Values:
    slope = 1.0 / (1.0 + _value(array))
    return _elementwise([array], _Derivatives(np.log1p(_value(array)), [slope], {(0, 0): -(slope**2)}))


def _largest_and_rest(vector: Values, included: Values = True) -> tuple[Values, Values]:
    """log(sum(exp(v))) in two parts: the largest entry, and log1p of the others relative to it. Nothing overflows."""
    top = np.argmax(np.where(included, _value(vector), -np.inf), axis=-1)
    largest = _entry(vector, top)
    others = included & (np.arange(vector.shape[-1]) != top[..., None]) & np.isfinite(_value(largest))[..., None]
    gaps = vector - largest[..., None]
    shares = np.where(others, np.exp(_value(gaps)), 0.0)
    rest = _elementwise([gaps], _Derivatives(shares, [shares], {(0, 0): shares})).sum(-1)
    return largest, _log_one_plus(rest)


def _log_sum_exp_but(vector: Values, skipped: Values) -> Values:
    """log(sum(exp(v))) over all of a row's entries but one."""
    largest, rest = _largest_and_rest(vector, np.arange(vector.shape[-1]) != np.asarray(skipped)[..., None])
    return largest + rest


def _log_softmax(vector: Values) -> Values:
    """v - log(sum(exp(v))). The largest entry cancels exactly, so a probability near 1 keeps its digits."""
    largest, rest = _largest_and_rest(vector)
    return (vector - largest[..., None]) - rest[..., None]


def _side_by_side_classes(losses: Sequence[Values]) -> Values:
    """A row's values in each class, along a last axis."""
    values = np.stack(np.broadcast_arrays(*map(_value, losses)), axis=-1)
    if not _order(*losses):
        return values

    def pull(slope: Array) -> list[Array]:
        return [_summed_to(loss.shape, slope[..., at]) for at, loss in enumerate(losses)]

    def local(slope: Array) -> tuple[list, dict]:
        places = _places(values)
        return [_matrix(1.0, places[..., at], _places(loss), values, loss) for at, loss in enumerate(losses)], {}

    return _Tracked(values, _order(*losses), losses, pull, local)


def _logarithm(array: Values) -> Values:
    inverse = np.divide(1.0, _value(array))
    return _elementwise([array], _Derivatives(np.log(_value(array)), [inverse], {(0, 0): -(inverse**2)}))


def _mixed(classes: Sequence[tuple[Values, Values]]) -> Values:
    """-log(sum(share * exp(-loss))) over the classes, each of which gives its (share, loss).

    The likeliest class is taken out, so nothing overflows. The others' shares stay factors, so they may be 0.
    """
    shares, losses = (_side_by_side_classes(side) for side in zip(*classes, strict=True))
    joint = _value(losses) - np.log(_value(shares))
    top = np.argmin(joint, axis=-1)
    share, loss = _entry(shares, top), _entry(losses, top)
    others = (np.arange(len(classes)) != top[..., None]) & np.isfinite(joint.min(axis=-1, keepdims=True))
    gaps = (loss - _logarithm(share))[..., None] - losses
    ratios = np.where(others, np.exp(_value(gaps)), 0.0)
    terms = np.where(others, np.exp(joint.min(axis=-1, keepdims=True) - joint), 0.0)  # share * ratio, even at 0 * inf
    rest = _elementwise([shares, gaps], _Derivatives(terms, [ratios, terms], {(0, 1): ratios, (1, 1): terms})).sum(-1)
    return loss - _logarithm(share) - _log_one_plus(rest)


def _where_feasible(holds: Values, loss: Values) -> Values:
    """Where a constraint fails, the loss is inf, and its derivatives, which do not exist, are NaN."""
    if np.all(holds):
        return loss
    slope = np.where(holds, 1.0, np.nan)
    return _elementwise([loss], _Derivatives(np.where(holds, _value(loss), np.inf), [slope], {(0, 0): 0.0 * slope}))


def _substituted(root: Array, vectors: Array, transposed: bool = False) -> Array:
    """The solution of root @ x = vector, or of root.T @ x = vector, for each vector along the last axis."""
    if root.ndim == 2:
        columns = vectors.reshape(-1, len(root)).T
        solved = linalg.solve_triangular(
            root, columns, trans="T" if transposed else "N", lower=True, check_finite=False
        )
        return solved.T.reshape(vectors.shape)
    if transposed:  # in reverse order, an upper triangle is a lower one
        return _substituted(root.swapaxes(-1, -2)[..., ::-1, ::-1], vectors[..., ::-1])[..., ::-1]
    solved = np.array(np.broadcast_arrays(vectors, root[..., 0])[0], dtype=np.float64)
    for j in range(root.shape[-1]):
        solved[..., j] = (solved[..., j] - (root[..., j, :j] * solved[..., :j]).sum(-1)) / root[..., j, j]
    return solved


def _solved(root: Array, vectors: Values) -> Values:
    """`_substituted`, for a fixed root and vectors that may be tracked."""
    solution = _substituted(root, _value(vectors))
    if not _order(vectors):
        return solution

    def pull(slope: Array) -> list[Array]:
        return [_summed_to(vectors.shape, _substituted(root, slope, transposed=True))]

    def local(slope: Array) -> tuple[list, dict]:
        columns = _substituted(root[..., None, :, :], np.eye(root.shape[-1]))
        return [_matrix(columns, _places(solution)[..., None, :], _places(vectors)[..., None], solution, vectors)], {}

    return _Tracked(solution, vectors.order, [vectors], pull, local)


def _decorrelated(root: Values, gap: Values) -> Values:
    """The solution z of root @ z = gap. Each round of refinement makes one more order of its derivatives exact."""
    if not _order(root):
        return _solved(root, gap)
    solution = _substituted(root.value, _value(gap))
    for _ in range(root.order):
        is_one_product = root.ndim == solution.ndim == 2
        fitted = solution @ root.T if is_one_product else (root @ solution[..., None])[..., 0]
        solution = solution + _solved(root.value, gap - fitted)
    return solution


def _mahalanobis(gap: Values, root: Values) -> Values:
    """gap @ inv(covariance) @ gap."""
    solution = _decorrelated(root, gap)
    return (solution * solution).sum(-1)


def _log_det(root: Values) -> Values:
    """log det of the covariance: twice the sum of the logarithms on its root's diagonal."""
    at = np.arange(root.shape[-1])
    return 2.0 * _logarithm(root[..., at, at]).sum(-1)


def _inverse_trace(root: Values, other_root: Values | None) -> Values:
    """The trace of other @ inv(covariance), or of inv(covariance) alone."""
    columns = np.eye(root.shape[-1]) if other_root is None else other_root.swapaxes(-1, -2)
    return _mahalanobis(columns, root[..., None, :, :]).sum(-1)


def _root(name: str, covariance: Values) -> Values:
    """The root of a covariance, or of each in a stack."""
    matrix = np.asarray(_value(covariance))
    scales = np.sqrt(np.abs(matrix.diagonal(axis1=-2, axis2=-1)))
    try:
        if np.any(np.abs(matrix - matrix.swapaxes(-1, -2)) > 1e-12 * scales[..., None] * scales[..., None, :]):
            raise np.linalg.LinAlgError
        root = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ValueError(f"{name} must be symmetric and positive definite, but is singular or worse.") from None
    if not _order(covariance):
        return root
    # For a change E in the root's own units, the root becomes root @ (I + F - lower(F @ F.T)), where F = lower(E).
    change, lower = covariance - matrix, np.tri(matrix.shape[-1]) - 0.5 * np.eye(matrix.shape[-1])
    halfway = _solved(root[..., None, :, :], 0.5 * (change + change.swapaxes(-1, -2)))
    first = _solved(root[..., None, :, :], halfway.swapaxes(-1, -2)) * lower
    return root + root @ (first - (first @ first.swapaxes(-1, -2)) * lower)
