"""Simplices and covariances, between the form in which a module takes them and the one that users know.

A module divides a simplex's entries by their sum, and takes a covariance as the lower triangle of its Cholesky factor.
The natural form has the same positions, which hold the shares, and the lower triangle of the covariance itself.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.model.assumptions import Unknown


class Arrays:
    def __init__(
        self, unknowns: Sequence[Unknown], spans: Mapping[str, slice], shapes: Mapping[str, tuple[int, ...]]
    ) -> None:
        self.simplices: list[np.ndarray] = []  # the positions of each, with its shares on the last axis
        self.squares: dict[str, np.ndarray] = {}  # those of each covariance, as symmetric matrices
        for unknown in (one for one in unknowns if one.simplex or one.covariance):
            name = unknown.symbol.name
            at = np.arange(spans[name].start, spans[name].stop).reshape(shapes[name])
            if unknown.simplex:
                self.simplices.append(at)
            else:
                row, column = np.indices(2 * [math.isqrt(2 * at.shape[-1])])
                larger, lesser = np.maximum(row, column), np.minimum(row, column)
                self.squares[name] = at[..., larger * (larger + 1) // 2 + lesser]
        self.covariances = list(self.squares.values())

    def __bool__(self) -> bool:
        return bool(self.simplices or self.squares)

    def natural(self, theta: np.ndarray) -> np.ndarray:
        natural = theta.copy()
        for at in self.simplices:
            natural[at] /= theta[at].sum(axis=-1, keepdims=True)
        for at in self.covariances:
            lower = np.tril(theta[at])
            natural[at] = lower @ lower.swapaxes(-1, -2)
        return natural

    def natural_moves(self, theta: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """How the natural form changes with each column of `moves`, to first order."""
        if not self:
            return moves
        changes = moves.T.copy()
        for at in self.simplices:
            total = theta[at].sum(axis=-1, keepdims=True)
            changes[:, at] = (changes[:, at] - theta[at] / total * changes[:, at].sum(axis=-1, keepdims=True)) / total
        for at in self.covariances:
            half = np.tril(changes[:, at]) @ np.tril(theta[at]).swapaxes(-1, -2)
            changes[:, at] = half + half.swapaxes(-1, -2)
        return changes.T

    def flat(self, natural: np.ndarray, neutral: np.ndarray | None = None) -> np.ndarray:
        """The inverse of `natural`, for all that is not NaN. A simplex begins with the entry that `neutral` has."""
        theta = natural.copy()
        for at in self.simplices if neutral is not None else ():
            theta[at] *= neutral[at[..., :1]] / natural[at[..., :1]]  # type: ignore[index]
        for name, at in self.squares.items():
            if not np.isnan(natural[at]).any():
                rows, columns = np.tril_indices(at.shape[-1])
                try:
                    theta[at[..., rows, columns]] = np.linalg.cholesky(natural[at])[..., rows, columns]
                except np.linalg.LinAlgError:
                    raise WhylossError(f"{name} must be positive definite. Choose another value.") from None
        return theta

    def empty_shares(self, theta: np.ndarray) -> np.ndarray:
        return np.concatenate([np.zeros(0, np.intp), *(at[theta[at] == 0] for at in self.simplices)])
