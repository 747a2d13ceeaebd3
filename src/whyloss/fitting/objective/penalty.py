"""The priors' part of the objective, at given λs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyloss.fitting.data.rows import Totals
from whyloss.fitting.objective.breaks import Breaks
from whyloss.fitting.objective.hessians import Diagonal
from whyloss.fitting.objective.protocol import Derivatives
from whyloss.fitting.objective.space import Space

# How far from a kink its one-sided slopes are taken: at 0, and as a share of the terms that place it.
_BESIDE_ZERO, _BESIDE = 1e-150, 1e-14


class MovingKink(NamedTuple):
    """A prior's kink whose place depends on other unknowns, as that of w ~ Laplace(2·m, 1) does."""

    covered: np.ndarray  # whether each position has this kink
    drivers: np.ndarray  # whether each position moves it
    place: Callable[[np.ndarray], Derivatives]  # with its gradient


@dataclass(frozen=True)
class Penalty:
    space: Space
    lambdas: Mapping[str, float]
    totals: Callable[[int, np.ndarray], Totals] | None = None  # the module's `penalty_term`; None without priors
    curvatures: Callable[[np.ndarray], np.ndarray] | None = np.zeros_like  # its Hessian, if that is diagonal
    rescaling: float = 1.0  # from J to an objective whose data term is a plain sum
    jumps: Sequence[float] | None = ()  # in the slope of J at each fixed kink, if they are the same everywhere
    moving_kinks: Sequence[MovingKink] = ()
    curvature_varies: bool = False

    def at(self, theta: np.ndarray, order: int, diagonal: bool = False) -> Derivatives:
        """With `diagonal`, the Hessian is a `Diagonal`."""
        if order == 2 and diagonal:
            assert self.curvatures is not None
            return self.at(theta, 1)._replace(hessian=Diagonal(self.rescaling * self.curvatures(theta)))
        if self.totals is None:
            gradient = np.zeros(len(theta)) if order else None
            return Derivatives(0.0, gradient, np.zeros((len(theta), len(theta))) if order == 2 else None)
        return Derivatives(*self.totals(order, theta)).times(self.rescaling)

    def one_sided(self, theta: np.ndarray, order: int, diagonal: bool = False) -> Derivatives:
        """The derivatives just to the right of any kink that a coordinate rests on, with the breaks."""
        if not self.space.has_breaks:
            return self.at(theta, order, diagonal)
        breaks, nudge = self._nearest_breaks(theta) if self.jumps is None else self._fixed_breaks
        resting = theta == breaks.kink
        value, gradient, hessian, _ = self.at(np.where(resting, theta + nudge, theta), order, diagonal)
        if order == 2 and self.curvature_varies and resting.any():
            # The curvature of |w|^q is unbounded next to 0, and would hold a coordinate there whatever its slope.
            away = self.at(theta + resting, 2, diagonal).hessian.diagonal()
            (hessian.entries if diagonal else np.einsum("ii->i", hessian))[resting] = away[resting]
        return Derivatives(value, gradient, hessian, breaks)

    @cached_property
    def _fixed_breaks(self) -> tuple[Breaks, np.ndarray]:
        (lower, upper), size = self.space.box, self.space.size
        breaks = Breaks(lower, upper, np.full(size, np.nan), np.zeros(size))
        for places, jump in zip(self.space.kinks, self.jumps or (), strict=True):
            if jump > 0:
                inside = (places > lower) & (places < upper)
                breaks.kink[inside], breaks.jump[inside] = places[inside], jump * self.rescaling
        return breaks, _BESIDE * np.abs(breaks.kink) + _BESIDE_ZERO

    def _nearest_breaks(self, theta: np.ndarray) -> tuple[Breaks, np.ndarray]:
        """Each coordinate's nearest kink, and a distance from it that leaves no doubt about the side."""
        lower, upper = self.space.box
        candidates = [(places, np.abs(places)) for places in self.space.kinks]
        for moving in self.moving_kinks:
            place = moving.place(theta)
            terms = abs(place.value) + np.abs(place.gradient) @ np.abs(theta)
            places = np.where(np.abs(theta - place.value) <= _BESIDE * terms / 2, theta, place.value)
            candidates.append((np.where(moving.covered, places, np.nan), terms))
        kink, nudge = np.full(len(theta), np.nan), np.zeros(len(theta))
        if not candidates:
            return Breaks(lower, upper, kink, nudge), nudge
        for places, terms in candidates:
            nearer = np.isnan(kink) | (np.abs(places - theta) < np.abs(kink - theta))
            kink, nudge = np.where(nearer, places, kink), np.where(nearer, _BESIDE * terms + _BESIDE_ZERO, nudge)
        kinked = (kink > lower) & (kink < upper)
        right, left = (self.at(np.where(kinked, kink + side * nudge, theta), 1).gradient for side in (1, -1))
        kinked &= right - left > 1e-9 * (np.abs(right) + np.abs(left)) + 1e-30
        return Breaks(lower, upper, np.where(kinked, kink, np.nan), np.where(kinked, right - left, 0)), nudge
