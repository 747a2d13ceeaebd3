"""A Hessian is an array or, where that would be too large, something that multiplies vectors as the array would."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

Inverse = Callable[[np.ndarray], np.ndarray]  # multiplies a vector by a matrix's inverse, or nearly
MOST_FORMED = 10_000  # unknowns, whose Hessian is 0.8 GB
_LARGEST_PART = 400  # coordinates of a part that is cheaper to form than to solve by products


class Curvature(Protocol):
    """The Hessian of a data term, held as each row's second derivatives."""

    @property
    def diagonal(self) -> np.ndarray: ...
    def product(self, vector: np.ndarray) -> np.ndarray: ...

    def formed(self, index: np.ndarray) -> np.ndarray:
        """The array of these coordinates."""

    def inverse(self, index: np.ndarray, added: np.ndarray) -> Inverse | None:
        """A better guide to the inverse of that array plus diag(added) than its diagonal is, if there is one."""


class Diagonal(NamedTuple):
    """The Hessian of priors that hold for each element apart."""

    entries: np.ndarray

    def diagonal(self) -> np.ndarray:
        return self.entries


@dataclass(frozen=True)
class Implicit:
    """The coordinates `index` of a data term's Hessian, plus diag(added)."""

    curvature: Curvature
    size: int  # of all the coordinates
    index: np.ndarray
    added: np.ndarray

    def __len__(self) -> int:
        return len(self.index)

    def __add__(self, other: Diagonal) -> Implicit:
        return replace(self, added=self.added + other.entries)

    def __matmul__(self, vector: np.ndarray) -> np.ndarray:
        whole = np.zeros(self.size)
        whole[self.index] = vector
        return self.curvature.product(whole)[self.index] + self.added * vector

    def diagonal(self) -> np.ndarray:
        return self.curvature.diagonal[self.index] + self.added

    @cached_property
    def rough_inverse(self) -> Inverse:
        squares = sizes(self) ** 2
        return self.curvature.inverse(self.index, self.added) or (lambda vector: vector / squares)


Hessian = np.ndarray | Implicit


def sizes(hessian: Hessian) -> np.ndarray:
    """The scales that give a symmetric matrix a unit diagonal."""
    size = np.sqrt(np.abs(hessian.diagonal()))
    return np.where(size > 0, size, 1.0)


def part(hessian: Hessian, index: np.ndarray) -> Hessian:
    """The rows and columns at `index`, which rises. A small part is an array."""
    if len(index) == len(hessian):
        return hessian
    if not len(index):
        return np.zeros((0, 0))
    if isinstance(hessian, np.ndarray):
        return hessian.take(index, 0).take(index, 1)
    smaller = replace(hessian, index=hessian.index[index], added=hessian.added[index])
    return formed(smaller) if len(index) <= _LARGEST_PART else smaller


def formed(hessian: Hessian) -> np.ndarray:
    if isinstance(hessian, np.ndarray):
        return hessian
    array = hessian.curvature.formed(hessian.index)
    np.einsum("ii->i", array)[:] += hessian.added
    return array


def plus_diagonal(hessian: Hessian, entries: np.ndarray) -> Hessian:
    return hessian + Diagonal(entries) if isinstance(hessian, Implicit) else hessian + np.diag(entries)
