"""The maps that reduce a vector to a number, in numpy, and the chain rule through any of them.

A vector is an array of shape (n, K), with one for each row, or of shape (K,) where all rows share it. Derivatives in
its entries have the entries first, as in (K, n), which numpy adds up many times faster.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg, sparse

from whyloss.codegen.runtime.arrays import Values
from whyloss.codegen.runtime.chain_rule import _Derivatives, _gram, _named
from whyloss.codegen.runtime.inputs import Array, _require


class _Jacobian(NamedTuple):
    """How a summary s changes with the entries v of one of the operands.

    ds/dv[k] is slope[k], and the second derivative in v[k] and v[l] is own[k] * (k == l) + shared[k] * slope[l].
    """

    operand: int
    slope: Array
    own: Values = 0.0
    shared: Values = 0.0


def _entries(vector: Array) -> tuple[NDArray[np.intp], Array]:
    """The positions in a vector and its entries, as columns that meet a value for each row."""
    entries = np.ascontiguousarray(np.atleast_2d(vector).T)
    return np.arange(len(entries))[:, None], entries


def _gather(vector: Array, position: Array) -> Array:
    """Each row's entry at its position. Before the first entry lies -inf, and after the last, inf."""
    at, size = position.astype(np.intp), vector.shape[-1]
    inside = np.clip(at, 0, size - 1)
    entry = vector[inside] if vector.ndim == 1 else vector[np.arange(len(at)), inside]
    return np.where(at == inside, entry, np.copysign(np.inf, position))


def _log_sum_exp(vector: Array, skipped: Array) -> Array:
    """log(sum(exp(v))) over all of a row's entries but one. With the largest taken out, nothing overflows."""
    positions, entries = _entries(vector)
    included = np.where(positions == skipped, -np.inf, entries)
    largest = included.max(axis=0)
    return largest + np.log(np.exp(included - largest).sum(axis=0))


def _in_order(vector: Array) -> Array:
    """Entries that do not increase leave no class any room. As NaN, they fail every row's constraint."""
    return vector if np.all(vector[1:] > vector[:-1]) else np.full_like(vector, np.nan)


def _require_class(name: str, labels: Array, classes: int) -> None:
    if classes < 2:
        raise ValueError(f"There must be 2 or more classes for {name}, but there is room for {classes}.")
    _require(labels < classes, name, labels, f"a class from 0 to {classes - 1}")


def _require_whole_rows(name: str, unknowns: Array, columns: int) -> None:
    if not columns or len(unknowns) % columns or len(unknowns) < 2 * columns:
        raise ValueError(f"{name} must have {columns} weights for each of 2 or more classes, but has {len(unknowns)}.")


def _cholesky(covariance: Array) -> Array:
    """The lower triangle L for which L @ L.T is the covariance."""
    try:
        if np.abs(covariance - covariance.T).max(initial=0.0) > 1e-12 * np.abs(covariance).max(initial=0.0):
            raise linalg.LinAlgError
        return linalg.cholesky(covariance, lower=True)
    except linalg.LinAlgError:
        raise ValueError("The covariance of a prior must be symmetric and positive definite.") from None


def _whitened(vector: Array, center: Values, covariance: Array) -> tuple[Array, Array]:
    """inv(L) @ (vector - center), whose entries are independent, and inv(L)."""
    whitener = linalg.solve_triangular(_cholesky(covariance), np.eye(len(vector)), lower=True)
    return whitener @ (vector - center), whitener


def _quadratic_form(vector: Array, center: Values, covariance: Array) -> Values:
    """(vector - center) @ inv(covariance) @ (vector - center)."""
    entries = linalg.solve_triangular(_cholesky(covariance), vector - center, lower=True, check_finite=False)
    return entries @ entries


def _log_determinant(covariance: Array) -> np.float64:
    return 2.0 * np.log(_cholesky(covariance).diagonal()).sum()


def _prior_array(name: str, value: ArrayLike, size: int, axes: int) -> Array:
    """A constant with `axes` axes over the weights that a prior covers. A number may stand for a vector."""
    array = np.asarray(value, dtype=np.float64)
    if array.shape != (size,) * axes and (axes > 1 or array.ndim):
        raise ValueError(f"The prior covers {size} weights, so {name} needs shape {(size,) * axes}, not {array.shape}.")
    _require(np.isfinite(array), name, array, "finite")
    return array


def _picks(position: Array, size: int) -> Values:
    """The design of a gather from a shared vector: a sparse matrix with a 1 at each row's position, if it has one."""
    at = position.astype(np.intp)
    inside = np.clip(at, 0, size - 1)
    return sparse.csr_array((1.0 * (at == inside), inside, np.arange(len(at) + 1)), shape=(len(at), size))


def _through_summaries(rows: _Derivatives, jacobians: Sequence[_Jacobian]) -> _Derivatives:
    """From derivatives in the summaries to those in their vectors' entries, with shapes (K, n) and (K, K, n)."""
    first: dict[int, Array] = {}
    for slope, jacobian in zip(rows.first, jacobians, strict=False):
        first[jacobian.operand] = first.get(jacobian.operand, 0.0) + slope * jacobian.slope
    second: dict[tuple[int, int], Array] = {}
    for (a, left), (b, right) in product(enumerate(jacobians), repeat=2):
        if rows.second and left.operand <= right.operand:
            block = rows.second[min(a, b), max(a, b)] * (left.slope[:, None] * right.slope)
            if a == b and (np.any(left.own) or np.any(left.shared)):
                block = block + rows.first[a] * _summary_curvature(left)
            second[left.operand, right.operand] = second.get((left.operand, right.operand), 0.0) + block
    return _Derivatives(rows.value, list(first.values()), second)


def _summary_curvature(jacobian: _Jacobian) -> Array:
    """A summary's own second derivatives. Their two parts may cancel, so they meet before any other term does."""
    curvature = np.broadcast_to(jacobian.shared, jacobian.slope.shape)[:, None] * jacobian.slope
    diagonal = np.arange(len(curvature))
    curvature[diagonal, diagonal] += jacobian.own
    return curvature


def _block_gram(left: Array, middle: Array, right: Array, gram: Callable = _gram) -> Array:
    """`gram` for each pair of entries of two vectors of predictors, as one matrix."""
    blocks: dict[tuple[int, int], Array] = {}
    for a, b in np.ndindex(middle.shape[:2]):
        is_mirror = (b, a) in blocks and left is right and np.array_equal(middle[a, b], middle[b, a])
        blocks[a, b] = blocks[b, a] if is_mirror else gram(left, middle[a, b], right)
    return np.block([[blocks[a, b] for b in range(middle.shape[1])] for a in range(len(middle))])


def _add_summary_prior(
    totals: list[Array],
    factor: Values,
    terms: Sequence[Values],
    covered: NDArray[np.intp],
    jacobian: _Jacobian,
    transform: Array,
) -> None:
    """Add factor times a term in one summary, whose entries change as transform @ unknowns[covered] does."""
    entries = _through_summaries(_named(terms, 1), [jacobian._replace(slope=jacobian.slope[:, None])])
    totals[0] += factor * entries.value
    if entries.first:
        totals[1][covered] += factor * entries.first[0][:, 0] @ transform
    if entries.second:
        totals[2][np.ix_(covered, covered)] += factor * transform.T @ entries.second[0, 0][..., 0] @ transform
