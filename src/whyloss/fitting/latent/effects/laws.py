"""The distribution of a group's effects u, as a function of the coordinates t in which they are integrated out."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from whyloss.codegen.runtime.chain_rule import _Derivatives, _named
from whyloss.fitting.latent.search import Coordinates


class Loading(NamedTuple):
    """theta[position] times t[coordinate] is a term of u[entry]. With no coordinate, it is a term by itself."""

    position: int
    entry: int
    coordinate: int | None


class EffectLaw(ABC):
    """The last axis of t and u runs over a group's `size` effects."""

    size: int
    loadings: Sequence[Loading] = ()
    positions: Sequence[int] = ()  # of the unknowns that the density of t depends on

    @abstractmethod
    def effects(self, theta: np.ndarray, t: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def energy(self, theta: np.ndarray, t: np.ndarray, order: int) -> _Derivatives:
        """-log of the density of t, with its derivatives in the unknowns at `positions`."""

    @abstractmethod
    def joined(
        self, theta: np.ndarray, t: np.ndarray, slope: np.ndarray, curvature: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and Hessian in t of the energy plus a loss, given those of the loss in u."""

    def start(self, theta: np.ndarray) -> np.ndarray:
        return np.zeros(self.size)


class NormalEffects(EffectLaw):
    """u = centre + root·t for a standard normal t. A scale of 0 is then an ordinary point, and its sign is free."""

    def __init__(self, centre: np.ndarray, root: np.ndarray, loadings: Sequence[Loading]) -> None:
        """`centre` and `root` are the parts that are known."""
        self.size, self.loadings, self._centre, self._root = len(centre), loadings, centre, root

    def centre_and_root(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centre, root = self._centre.copy(), self._root.copy()
        for position, entry, coordinate in self.loadings:
            if coordinate is None:
                centre[entry] += theta[position]
            else:
                root[entry, coordinate] += theta[position]
        return centre, root

    def effects(self, theta: np.ndarray, t: np.ndarray) -> np.ndarray:
        centre, root = self.centre_and_root(theta)
        return centre + (t * root[0, 0] if self.size == 1 else t @ root.T)

    def energy(self, theta: np.ndarray, t: np.ndarray, order: int) -> _Derivatives:
        return _Derivatives((np.einsum("...a,...a", t, t) + self.size * math.log(2 * math.pi)) / 2, [], {})

    def joined(
        self, theta: np.ndarray, t: np.ndarray, slope: np.ndarray, curvature: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        _, root = self.centre_and_root(theta)
        return slope @ root + t, np.einsum("ab,gac,cd->gbd", root, curvature, root) + np.eye(self.size)


class OtherEffects(EffectLaw):
    """One effect with any density. t is its logarithm or log-odds, where its support has ends."""

    size = 1

    def __init__(self, nll: Callable[..., Sequence[Any]], positions: Sequence[int], ends: np.ndarray) -> None:
        """nll(order, u, *unknowns) gives -log of the density, and its derivatives in all of those."""
        self._nll, self.positions, self._coordinates = nll, positions, Coordinates(ends)

    def effects(self, theta: np.ndarray, t: np.ndarray) -> np.ndarray:
        return self._coordinates.unknowns(t)

    def _terms(self, theta: np.ndarray, t: np.ndarray, order: int) -> _Derivatives:
        u = self.effects(theta, t).ravel()
        terms = self._nll(order, u, *theta[list(self.positions)])
        return _named([np.broadcast_to(term, u.shape).reshape(t.shape[:-1]) for term in terms], 1 + len(self.positions))

    def energy(self, theta: np.ndarray, t: np.ndarray, order: int) -> _Derivatives:
        terms, (stretch, _) = self._terms(theta, t, order), self._coordinates.slopes(t[..., 0])
        second = {(a - 1, b - 1): term for (a, b), term in terms.second.items() if a}
        return _Derivatives(terms.value - np.log(stretch), terms.first[1:], second)

    def joined(
        self, theta: np.ndarray, t: np.ndarray, slope: np.ndarray, curvature: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        terms, (stretch, bend) = self._terms(theta, t, 2), self._coordinates.slopes(t[:, 0])
        in_t = (slope[:, 0] + terms.first[0]) * stretch
        # -log(stretch) has the slope -bend, and the curvature (1 - bend²)/2 in a log-odds, or 0 in a logarithm.
        own = (1 - bend**2) / 2 if self._coordinates.is_bounded else 0.0
        second = (curvature[:, 0, 0] + terms.second[0, 0]) * stretch**2 + in_t * bend + own
        return (in_t - bend)[:, None], second[:, None, None]
