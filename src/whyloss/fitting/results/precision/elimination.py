"""The diagonal of a large Hessian's inverse, where most unknowns can be eliminated at little cost.

With an interior I that is easy to invert and a small border B, S = H_BB - H_BI·H_II⁻¹·H_IB is all that is factorised.
The interior is the levels of a grouping, which meet each other only in small blocks, or the slopes of wide data.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from whyloss.fitting.data.rows import dense
from whyloss.fitting.objective.curvature import RowCurvature
from whyloss.fitting.objective.hessians import Implicit, formed, part

_LARGEST_BORDER = 3000
_LARGEST_BLOCK = 32
_CHUNK = 1 << 22  # entries


class _Split(NamedTuple):
    interior: np.ndarray  # whether each coordinate belongs to it
    diagonal: np.ndarray  # of H_II⁻¹
    log_determinant: float  # of H_II
    solved: Callable[[Any], Any]  # multiplies by H_II⁻¹
    carried: Any  # H_II⁻¹·H_IB, dense or sparse
    schur: np.ndarray  # S


class Elimination:
    """Raises LinAlgError unless the Hessian is positive definite."""

    def __init__(self, split: _Split) -> None:
        self._split, self._carried, self._schur = (
            split,
            split.carried,
            linalg.cho_factor(split.schur, check_finite=False),
        )

    @staticmethod
    def of(hessian: Implicit) -> Elimination | None:
        """None if the Hessian has no such interior."""
        if not isinstance(curvature := hessian.curvature, RowCurvature):
            return None
        split = _by_rows(hessian, curvature) or _by_blocks(hessian, curvature)
        return split and Elimination(split)

    def diagonal(self) -> np.ndarray:
        interior, carried = self._split.interior, self._carried
        inverse = linalg.cho_solve(self._schur, np.eye(carried.shape[1]))
        step = _CHUNK // max(len(inverse), 1)
        chunks = (carried[at : at + step] for at in range(0, carried.shape[0], step))
        diagonal = np.empty(len(interior))
        diagonal[interior] = self._split.diagonal + np.concatenate([(dense(c) * (c @ inverse)).sum(1) for c in chunks])
        diagonal[~interior] = inverse.diagonal()
        return diagonal

    @property
    def log_determinant(self) -> float:
        return float(self._split.log_determinant + 2 * np.log(self._schur[0].diagonal()).sum())

    def variance(self, vector: np.ndarray) -> float:
        """vector·H⁻¹·vector."""
        inner = vector[self._split.interior]
        rest = vector[~self._split.interior] - inner @ self._carried
        return float(inner @ self._split.solved(inner) + rest @ linalg.cho_solve(self._schur, rest))


def _by_rows(hessian: Implicit, curvature: RowCurvature) -> _Split | None:
    """For slopes under a ridge P, (AᵀA + P)⁻¹ = P⁻¹ - P⁻¹Aᵀ(I + A·P⁻¹Aᵀ)⁻¹A·P⁻¹, with A the weighted rows."""
    (span, regressors), weights = curvature.links[0], curvature.rows.second[0, 0]
    interior = (hessian.index >= span.start + regressors.has_ones) & (hessian.index < span.stop) & (hessian.added > 0)
    alone = curvature.couplings is None and all(link.span.start >= span.stop for link in curvature.links[1:])
    if not (alone and len(weights) < interior.sum() and (~interior).sum() <= _LARGEST_BLOCK and weights.min() > 0):
        return None
    ridge = hessian.added[interior]
    rows = dense(regressors.columns(hessian.index[interior] - span.start).matrix) * np.sqrt(weights)[:, None] / ridge
    lower = np.linalg.cholesky(np.eye(len(rows)) + (rows * ridge) @ rows.T)
    rows = linalg.solve_triangular(lower, rows, lower=True, overwrite_b=True)
    diagonal = 1 / ridge - np.einsum("ij,ij->j", rows, rows)
    if not (diagonal * ridge > 1e-8).all() or lower.diagonal().max() > 1e4:  # the differences have lost their digits
        return None
    # H_IB is Aᵀ·b. Going through b, and not through H_II⁻¹, keeps the digits of a small S.
    border = np.flatnonzero(~interior)
    moves = (np.arange(hessian.size) == at for at in hessian.index[border])
    changes = np.reshape([curvature.slope_changes(move)[0] for move in moves], (len(border), len(weights)))
    b = (changes / np.sqrt(weights)).T
    whitened = linalg.solve_triangular(lower, b, lower=True)
    schur = formed(part(hessian, border)) - b.T @ b + whitened.T @ whitened
    volume = np.log(ridge).sum() + 2 * np.log(lower.diagonal()).sum()
    return _Split(
        interior, diagonal, volume, lambda right: right / ridge - rows @ right @ rows, rows.T @ whitened, schur
    )


def _by_blocks(hessian: Implicit, curvature: RowCurvature) -> _Split | None:
    """The interior is the coordinates that meet few others, if they fall into small blocks."""
    if not any(sparse.issparse(link.design.matrix) for link in curvature.links):
        return None
    whole = (curvature.sparse()[hessian.index][:, hessian.index] + sparse.diags_array(hessian.added)).tocsr()
    neighbours = np.diff(whole.indptr)
    for most in 4 ** np.arange(1, 7):
        interior = neighbours <= most
        if not interior.any() or np.count_nonzero(~interior) > _LARGEST_BORDER:
            continue
        if found := _block_inverse(whole[interior][:, interior]):
            inverse, volume = found
            border = whole[:, ~interior]
            carried = inverse @ border[interior]
            schur = dense(border[~interior] - border[interior].T @ carried)
            return _Split(interior, inverse.diagonal(), volume, inverse.__matmul__, carried, schur)
    return None


def _block_inverse(matrix: Any) -> tuple[Any, float] | None:
    """The inverse and log-determinant of a sparse matrix that is block diagonal in some order, if no block is large."""
    block_of = connected_components(matrix, directed=False)[1]
    lengths, order = np.bincount(block_of)[block_of], np.argsort(block_of, kind="stable")
    if lengths.max() > _LARGEST_BLOCK:
        return None
    inverse: Any = sparse.csr_array(matrix.shape)
    volume = 0.0
    for length in np.unique(lengths):
        members = order[lengths[order] == length].reshape(-1, length)
        rows, columns = (part.ravel() for part in np.broadcast_arrays(members[:, :, None], members[:, None, :]))
        root = np.linalg.inv(np.linalg.cholesky(matrix[rows, columns].reshape(-1, length, length)))
        inverse += sparse.csr_array(((root.swapaxes(1, 2) @ root).ravel(), (rows, columns)), matrix.shape)
        volume -= 2 * np.log(root.diagonal(axis1=1, axis2=2)).sum()
    return inverse, volume
