"""A design matrix whose column of ones is never stored, so that the caller's array is read in place."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from whyloss.codegen.runtime.chain_rule import _gram, _Link
from whyloss.fitting.data.rows import Matrix, dense, with_intercept

_LEAST_SYMMETRIC = 12  # columns, from which it pays to let BLAS see that a Gram matrix is symmetric


class Regressors:
    """The columns of `matrix`, after one of ones if `has_ones`. A scalar unknown multiplies the ones alone."""

    __array_ufunc__ = None  # so that numpy leaves `row @ regressors` to this class
    __slots__ = ("_transposed", "has_ones", "matrix", "width")

    def __init__(self, matrix: Matrix | None, has_ones: bool) -> None:
        self.matrix, self.has_ones = matrix, has_ones
        self._transposed: Matrix = None
        self.width = has_ones + (0 if matrix is None else matrix.shape[1])

    def __matmul__(self, weights: np.ndarray) -> np.ndarray:
        """The ones alone give a single number, which stands for every row's."""
        if self.matrix is None:
            return weights[0]
        if not self.has_ones:
            return self.matrix @ weights
        product = self.matrix @ weights[1:]
        product += weights[0]
        return product

    def __rmatmul__(self, rows: np.ndarray) -> np.ndarray:
        if not self.has_ones:
            return self._stored_totals(rows)
        total = np.add.reduce(rows, axis=-1, keepdims=True)
        return total if self.matrix is None else np.concatenate([total, self._stored_totals(rows)], axis=-1)

    def _stored_totals(self, rows: np.ndarray) -> np.ndarray:
        if type(self.matrix) is np.ndarray:
            return rows @ self.matrix
        if self._transposed is None:  # SciPy would build and check it anew for each product
            self._transposed = self.matrix.T  # type: ignore[union-attr]
        return (self._transposed @ rows.T).T

    def by_entry(self, weights: np.ndarray) -> np.ndarray:
        """A vector of predictors, from its flat weights, with a line for each entry, and a column for each row."""
        table = weights.reshape(-1, self.width)
        product = np.ascontiguousarray(table[:, self.has_ones :] @ self.matrix.T)  # type: ignore[union-attr]
        if self.has_ones:
            product += table[:, :1]
        return product

    def squares(self, middle: np.ndarray) -> np.ndarray:
        """Σ middle·column² for each column, and for each row of `middle` if it has several."""
        matrix: Any = self.matrix
        if type(matrix) is np.ndarray and middle.ndim == 1:  # with no copy of the matrix
            if _is_even(middle):
                stored = middle[0] * np.einsum("ij,ij->j", matrix, matrix)
            else:
                stored = np.einsum("i,ij,ij->j", middle, matrix, matrix)
            return np.append(middle.sum(), stored) if self.has_ones else stored
        if isinstance(matrix, np.ndarray):
            matrix = np.square(matrix)
        elif matrix is not None:
            matrix = sparse.csr_array((matrix.data**2, matrix.indices, matrix.indptr), matrix.shape)
        return middle @ Regressors(matrix, self.has_ones)

    def columns(self, index: np.ndarray) -> Regressors:
        """Those at `index`, which rises."""
        has_ones = self.has_ones and 0 in index[:1]
        return Regressors(None if self.matrix is None else self.matrix[:, index[has_ones:] - self.has_ones], has_ones)

    def as_sparse(self, rows: int) -> Matrix:
        stored = np.empty((rows, 0)) if self.matrix is None else self.matrix
        return sparse.csr_array(with_intercept(stored) if self.has_ones else stored)

    def scaled(self, by: np.ndarray, into: np.ndarray) -> None:
        """Add each row, times its entry of `by`, to that row of `into`."""
        if self.has_ones:
            into[:, 0] += by
        if self.matrix is not None:
            into[:, self.has_ones :] += dense(self.matrix) * np.reshape(by, (-1, 1))


def linked(span: slice, regressors: Any) -> Any:
    """The chain rule's link for a predictor. Its design is declared as an array, for which `Regressors` stands."""
    return _Link(span, regressors)


def scattered(values: np.ndarray, positions: np.ndarray, width: int) -> Regressors:
    """The sparse design in which each row has these values at these positions."""
    starts = np.arange(0, values.size + 1, values.shape[1])
    return Regressors(sparse.csr_array((values.ravel(), positions.ravel(), starts), (len(values), width)), False)


def gram(left: Regressors, middle: np.ndarray, right: Regressors, rough: bool = False) -> np.ndarray:
    """leftᵀ·diag(middle)·right. With `rough`, a wide one is summed in single precision, which is twice as fast."""
    if not (left.width and right.width):
        return np.zeros((left.width, right.width))
    if not (left.has_ones or right.has_ones):
        return _stored_gram(left.matrix, middle, right.matrix, rough)
    if left.matrix is None:
        return (middle @ right)[None, :]
    if right.matrix is None:
        return (middle @ left)[:, None]
    whole = np.empty((left.width, right.width))
    whole[left.has_ones :, right.has_ones :] = _stored_gram(left.matrix, middle, right.matrix, rough)
    if left.has_ones:
        whole[0] = middle @ right
    if right.has_ones:
        whole[:, 0] = whole[0] if left is right else middle @ left
    return whole


def _is_even(values: np.ndarray) -> bool:
    return bool(values[0] == values[-1] and (values == values[0]).all())


def _stored_gram(left: Matrix, middle: np.ndarray, right: Matrix, rough: bool) -> np.ndarray:
    if _is_even(middle):
        return middle[0] * dense(left.T @ right)
    if type(left) is not np.ndarray or type(right) is not np.ndarray:
        return _gram(left, middle, right)
    if left is not right or left.shape[1] < _LEAST_SYMMETRIC:
        return (left.T * middle) @ right
    # BLAS sees the symmetry of rootᵀ·root, and does half the work.
    root = left.astype(np.float32 if rough else float)
    root *= np.sqrt(np.abs(middle)).astype(root.dtype, copy=False)[:, None]
    product = (root.T @ root).astype(float, copy=False)
    if middle.min() < 0:
        root = root[middle < 0]
        product -= 2 * (root.T @ root)
    return product
