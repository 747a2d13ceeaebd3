"""The data term's Hessian, held as each row's second derivatives. Its memory is linear in the rows and the unknowns."""

from __future__ import annotations

from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from whyloss.codegen.runtime.chain_rule import _Derivatives, _gradient, _hessian
from whyloss.codegen.runtime.summaries import _Jacobian
from whyloss.fitting.data.rows import Rows, dense
from whyloss.fitting.objective.hessians import Inverse
from whyloss.fitting.objective.regressors import gram, linked

_MOST_SPARSE_ROWS = 1000  # beyond which products with a sparse design cost less than a dense matrix of its rows
_MOST_WHITENED = 600  # columns, beyond which their Gram matrix costs more than it saves
_CHUNK = 4096  # rows


def _slope_changes(rows: _Derivatives, moves: list[np.ndarray]) -> list[np.ndarray]:
    """Each row's Hessian in its slots, times a move of each slot."""
    slots = range(len(moves))
    return [reduce(np.add, (rows.second[min(a, b), max(a, b)] * moves[b] for b in slots)) for a in slots]


class RowCurvature:
    """`rows` has the derivatives of `data`, weighted, in the slots that `links` lead to. See `Chain.couplings`."""

    def __init__(self, rows: _Derivatives, links: list[Any], couplings: Any, size: int, data: Rows) -> None:
        self.rows, self.links, self.couplings, self.size, self.data = rows, links, couplings, size, data

    @cached_property
    def diagonal(self) -> np.ndarray:
        """It is only a scale where two slots of a row read one position, as s[a] and s[b] do if a is b."""
        diagonal = np.zeros(self.size)
        for slot, (span, regressors) in enumerate(self.links):
            diagonal[span] += regressors.squares(self.rows.second[slot, slot])
        return diagonal

    def slope_changes(self, move: np.ndarray) -> list[np.ndarray]:
        """How a move of the unknowns changes each row's slope in each slot."""
        move = np.asarray(move, float)
        return _slope_changes(self.rows, [regressors @ move[span] for span, regressors in self.links])

    def product(self, vector: np.ndarray) -> np.ndarray:
        """H·v is the gradient of the change that the move v makes to the rows' slopes."""
        product = _gradient(self.rows._replace(first=self.slope_changes(vector)), self.links, self.size)
        return product if self.couplings is None else product + self.couplings @ vector + vector @ self.couplings

    def formed(self, index: np.ndarray) -> np.ndarray:
        links = []
        for span, regressors in self.links:
            start, stop = np.searchsorted(index, [span.start, span.stop])
            links.append(linked(slice(start, stop), regressors.columns(index[start:stop] - span.start)))
        hessian = _hessian(self.rows, links, len(index), gram)
        if self.couplings is not None:
            hessian += (self.couplings + self.couplings.T).tocsr()[index][:, index].toarray()
        return hessian

    def sparse(self) -> Any:
        """The Hessian as a sparse matrix, where no slot is a product of unknowns."""
        jacobians = []
        for span, regressors in self.links:
            own = regressors.as_sparse(self.data.count)
            placed = own.data, own.indices + span.start, own.indptr
            jacobians.append(sparse.csr_array(placed, (self.data.count, self.size)))
        whole = sparse.csr_array((self.size, self.size))
        for (a, b), curvature in self.rows.second.items():
            block = jacobians[a].T @ (sparse.diags_array(curvature) @ jacobians[b])
            whole += block if a == b else block + block.T
        return whole

    def inverse(self, index: np.ndarray, added: np.ndarray) -> Inverse | None:
        """With fewer rows than columns and one ridge on all the slopes, an n × n system gives the inverse.

        With s² the rows' curvatures, H·(b, w) = (r₀, r) is solved by w = (r - Xᵀ(s·v))/ridge, where
        (I + s·XXᵀ·s/ridge)·v = s·(b + X·r/ridge), and b makes s @ v equal to r₀.
        """
        (span, regressors), *others = self.links
        matrix, has_ones, ridge = regressors.matrix, regressors.has_ones, added[-1]
        wide = self.data.count < len(index) and (isinstance(matrix, np.ndarray) or self.data.count <= _MOST_SPARSE_ROWS)
        is_design = len(self.data.designs) == 1 and matrix is self.data.whole.designs[0]
        whole = is_design and not others and len(index) == regressors.width and index[0] == span.start
        if not (wide and whole and ridge > 0 and (added[has_ones:] == ridge).all()):
            return None
        root = np.sqrt(np.abs(self.rows.second[0, 0]))
        upper, failed = lapack.dpotrf(np.eye(len(root)) + root[:, None] * self.data.row_products * (root / ridge))
        if failed:
            return None
        by_level = lapack.dpotrs(upper, root)[0]

        def solved(right: np.ndarray) -> np.ndarray:
            dual, level = lapack.dpotrs(upper, root * (matrix @ right[has_ones:]) / ridge)[0], right[:0]
            if has_ones:
                level = (right[:1] - root @ dual) / (root @ by_level)
                dual += level * by_level
            return np.concatenate([level, (right[has_ones:] - (root * dual) @ matrix) / ridge])

        return solved


class VectorCurvature:
    """The same for one vector of predictors, as class scores are, which the rows see through summaries.

    A row's K × K Hessian is diag(own) + Σ image·slopeᵀ over the summaries, so a product costs K and not K².
    """

    def __init__(self, rows: _Derivatives, jacobians: list[_Jacobian], link: Any, size: int) -> None:
        (self.span, self.regressors), self.size = link, size
        self.slopes = [jacobian.slope for jacobian in jacobians]
        self.own: np.ndarray = np.zeros(self.slopes[0].shape)
        self.images = _slope_changes(rows, self.slopes)
        for first, jacobian, image in zip(rows.first, jacobians, self.images, strict=True):
            self.own += first * jacobian.own
            image += first * jacobian.shared

    def _placed(self, by_entry: np.ndarray) -> np.ndarray:
        whole = np.zeros(self.size)
        whole[self.span] = by_entry.ravel()
        return whole

    @cached_property
    def diagonal(self) -> np.ndarray:
        return self._placed(self.regressors.squares(self.own + sum(map(np.multiply, self.images, self.slopes))))

    def product(self, vector: np.ndarray) -> np.ndarray:
        moves = self.regressors.by_entry(vector[self.span])
        summary_moves = [np.einsum("kn,kn->n", slope, moves) for slope in self.slopes]
        changes = self.own * moves
        for image, move in zip(self.images, summary_moves, strict=True):
            changes += np.multiply(image, move, out=moves)
        return self._placed(changes @ self.regressors)

    def formed(self, index: np.ndarray) -> np.ndarray:
        entries, columns = np.divmod(index - self.span.start, self.regressors.width)
        used, places = np.unique(columns, return_inverse=True)
        picked, hessian = self.regressors.columns(used), np.zeros((len(index), len(index)))
        for start in range(0, self.own.shape[1], _CHUNK):
            at = slice(start, start + _CHUNK)
            stored = dense(picked.matrix[at])
            values = (np.column_stack([np.ones(len(stored)), stored]) if picked.has_ones else stored).T[places]
            hessian += np.where(entries[:, None] == entries, (values * self.own[entries, at]) @ values.T, 0)
            for image, slope in zip(self.images, self.slopes, strict=True):
                hessian += (values * image[entries, at]) @ (values * slope[entries, at]).T
        return (hessian + hessian.T) / 2

    def inverse(self, index: np.ndarray, added: np.ndarray) -> Inverse | None:
        """That of C ⊗ G + ridge·I, where C is the mean of the rows' Hessians and G is the design's Gram matrix."""
        regressors, (count, rows) = self.regressors, self.own.shape
        entries = np.unique((index - self.span.start) // regressors.width)
        if regressors.width > _MOST_WHITENED or len(index) < len(entries) * regressors.width - 1:
            return None
        pairs = zip(self.images, self.slopes, strict=True)
        mean = (np.diag(self.own.sum(axis=1)) + sum(image @ slope.T for image, slope in pairs)) / rows
        by_entry, left = np.linalg.eigh(mean[np.ix_(entries, entries)])
        by_column, right = np.linalg.eigh(gram(regressors, np.ones(rows), regressors))
        curvatures = np.abs(np.outer(by_entry, by_column)) + np.median(added)
        if not curvatures.min() > 1e-10 * curvatures.max():
            return None

        def solved(vector: np.ndarray) -> np.ndarray:
            table = np.zeros((count, regressors.width))
            table.ravel()[index - self.span.start] = vector
            table[entries] = left @ (left.T @ table[entries] @ right / curvatures) @ right.T
            return table.ravel()[index - self.span.start]

        return solved
