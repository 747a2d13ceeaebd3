"""The objective near a point, as a convex quadratic plus a hinge for every kink, edge and bound."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from whyloss.fitting.data.rows import Block, Rows, Totals
from whyloss.fitting.objective.breaks import Breaks
from whyloss.fitting.objective.loss_traits import Edge
from whyloss.fitting.objective.penalty import MovingKink
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.hinges import hinges
from whyloss.fitting.solvers.interior_point import Minimum, hinged_minimum
from whyloss.fitting.solvers.linear_algebra import cholesky, flat_direction, made_positive
from whyloss.fitting.solvers.outcomes import Failure

_WALL = 1e4  # an edge is a hinge this much steeper than the objective
_STEEPEST = 1e30  # and so is a cusp, whose slope is all but infinite
_EPSILON = float(np.finfo(float).eps)


class Proposal(NamedTuple):
    target: np.ndarray
    gain: float
    edges: list[Edge]  # those that the target lies on
    unique: bool


class _Stop(NamedTuple):
    """A kink or a bound of the coordinate `at`."""

    at: int
    place: float
    side: float
    cap: float
    moving: MovingKink | None = None


class _Hinges(NamedTuple):
    """The rows' hinges, one kind after another, and then the stops."""

    gap: np.ndarray
    normals: np.ndarray
    cap: np.ndarray

    @property
    def kinks(self) -> np.ndarray:
        return np.where(self.cap > _STEEPEST, 0, self.cap)


class HingedModel:
    def __init__(self, problem: Problem, rows: Rows, theta: np.ndarray, value: float, free: np.ndarray) -> None:
        self.problem, self.rows, self.theta, self.value, self.free = problem, rows, theta, value, free
        # A start from a sample is near enough that only the rows nearest their kinks can change sides.
        self.sampled = problem.sample_size if problem.loss.switches and not problem.loss.edges else 0
        gradient, hessian, self.sums, gaps = rows.total(self._survey)
        _, prior_gradient, prior_hessian, breaks = problem.penalty.one_sided(theta, 2)
        if breaks is not None:
            # Nothing can pull a coordinate out of a cusp, and its slope would drown all the others.
            loose = free[(theta != breaks.kink)[free] | (breaks.jump[free] < _STEEPEST)]
            self.free = free = loose if len(loose) else free
        self.gradient, hessian = (gradient + prior_gradient)[free], (hessian + prior_hessian)[free][:, free]
        if not math.isfinite(self.gradient.sum() + hessian.sum()):
            raise Failure("stalled", theta, value)
        if hessian.any() and not cholesky(hessian).regularity > 0:
            hessian = made_positive(hessian)[0] if (hessian - np.diag(hessian.diagonal())).any() else np.abs(hessian)
        self.hessian, self.distance = hessian, np.concatenate(gaps)
        self.stops = [] if breaks is None else _stops(breaks, theta, free, problem.penalty.moving_kinks)

    def _survey(self, block: Block) -> Totals:
        """The gradient and Hessian, the total hinge on each side as (gap, *normal), and each row's nearest gap."""
        chain = self.problem.chain
        if not (self.problem.loss.switches or self.problem.loss.edges):  # only a prior has kinks
            _, gradient, hessian = chain.data_term(2, self.theta, block)
            return [self.problem.share * gradient, self.problem.share * hessian, 0, [np.zeros(0)]]
        found, (y, *slots), moved = hinges(self.problem, self.theta, block)
        rows = chain.row_derivatives(2, y, slots, block)
        if self.problem.loss.piecewise_linear:
            gradient, hessian = chain.gradient(rows.first, block), np.zeros((chain.size, chain.size))
        else:
            # Next to its kink, a row's hinge stands for its curvature, which may be unbounded there.
            rows = rows._replace(second={pair: np.where(moved, 0, term) for pair, term in rows.second.items()})
            _, gradient, hessian = chain.summed(rows, chain.links(block, range(len(slots))))
        sums = np.zeros((2, 1 + chain.size))
        for hinge in found if self.sampled else ():
            for total, side in zip(sums, (1, -1), strict=True):
                cap = hinge.cap * (hinge.side == side)
                total += np.append(cap @ hinge.gap, chain.gradient([cap * slope for slope in hinge.slopes], block))
        nearest = np.min([np.where(hinge.cap > 0, hinge.gap, np.inf) for hinge in found], axis=0)
        return [self.problem.share * gradient, self.problem.share * hessian, sums, [nearest]]

    def _gaps_after(self, step: np.ndarray, block: Block) -> Totals:
        moves, gaps = self.problem.chain.slots(step, block), []
        for hinge in hinges(self.problem, self.theta, block)[0]:
            gap = hinge.gap + sum(slope * move for slope, move in zip(hinge.slopes, moves, strict=True))
            gaps.append(np.where(hinge.cap > 0, gap, np.inf))
        return [[np.min(gaps, axis=0)]]

    def _gathered(self, block: Block) -> _Hinges:
        found, here = hinges(self.problem, self.theta, block)[0], self.theta
        normals = np.zeros((len(self.stops), len(here)))
        for row, stop in zip(normals, self.stops, strict=True):
            row[stop.at] = stop.side
            if stop.moving:
                row -= stop.side * stop.moving.place(here).gradient
        return _Hinges(
            np.concatenate(
                [*(hinge.gap for hinge in found), [stop.side * (here[stop.at] - stop.place) for stop in self.stops]]
            ),
            np.vstack([*(self.problem.chain.jacobian(hinge.slopes, block) for hinge in found), normals])[:, self.free],
            np.concatenate([*(hinge.cap for hinge in found), [stop.cap for stop in self.stops]]),
        )

    def minimum(self, damping: float) -> Proposal | None:
        """Rows far from their kinks stay out of the working set, for as long as none of them crosses over."""
        count, distance, step = self.rows.count, self.distance, np.zeros_like(self.theta)
        size = int(2.2 * count * math.sqrt(len(self.free) / self.sampled)) + 200 if self.sampled else count
        if self.problem.loss.edges and not self.problem.loss.switches:
            # Only the nearest edges can bind, and many steep walls would drown the objective.
            size = 100 + 20 * len(self.free)
        working = np.zeros(count, bool)
        while True:
            working[np.argpartition(distance, size)[:size] if size < count else slice(None)] = True
            whole = bool(working.all())
            block = (self.rows if whole else self.rows.take(np.flatnonzero(working))).whole
            found = self._gathered(block)
            if (flat := self._flat(found)) is not None:
                if not whole:
                    size *= 3
                    continue
                if not damping:
                    step[self.free] = flat
                    raise Failure("flat", self.theta, self.value, step)
            rest = self.sums - self._survey(block)[2] if self.sampled and not whole else None
            if (minimum := self._solved(found, damping, rest)) is None:
                if whole or self.sampled:
                    return None
                size *= 3
                continue
            step[self.free] = minimum.step
            if not whole:
                distance = np.concatenate(self.rows.total(partial(self._gaps_after, step))[0])
                crossed = (distance < 0) & ~working
                if crossings := np.count_nonzero(crossed):
                    working |= crossed if crossings < size else False
                    distance, size = np.abs(distance), size // 4 if crossings < size // 20 else 2 * size
                    continue
            return self._proposal(found, minimum, self.theta + step, len(block.y))

    def _flat(self, found: _Hinges) -> np.ndarray | None:
        normals = found.normals if found.cap.all() else found.normals[found.cap > 0]
        gram, hessian = normals.T @ normals, self.hessian
        # Neither matrix may drown the other, so that the sum is singular only where both are.
        both = (gram.diagonal() > 0) & (hessian.diagonal() > 0)
        return flat_direction(
            gram + hessian * (np.median(gram.diagonal()[both] / hessian.diagonal()[both]) if both.any() else 1)
        )

    def _solved(self, found: _Hinges, damping: float, rest: np.ndarray | None) -> Minimum | None:
        (gap, normals, cap), kinks, hessian = found, found.kinks, self.hessian
        if (walls := cap > _STEEPEST).any():
            sizes, norms = np.abs(normals), np.linalg.norm(normals, axis=0) + 1e-300
            pressure = np.linalg.norm((np.abs(self.gradient) + kinks @ sizes) / norms) + 1e-300
            steepness = np.linalg.norm(normals / norms, axis=1)
            cap = np.where(walls, np.where(steepness > 0, _WALL * pressure / steepness, 0), cap)
            walls[len(gap) - len(self.stops) :] = False
            gap = gap - walls * 8 * _EPSILON * (sizes @ np.abs(self.theta[self.free]) + np.abs(gap))  # stay inside
        if damping:
            stiffness = hessian.diagonal() + self.gradient**2 / (abs(self.value) + 1e-300)
            if len(gap):
                stiffness += kinks @ normals**2 / (np.abs(gap).mean() + 1e-300)
            hessian = hessian + np.diag(damping * stiffness)
        used = np.flatnonzero(cap > 0)
        gap, rows = (cap * gap)[used], normals[used] * cap[used, None]
        if rest is not None:
            # All the other rows on one side count as one hinge, which keeps the model bounded below.
            gap, rows = np.append(gap, rest[:, 0]), np.vstack([rows, rest[:, 1:][:, self.free]])
        minimum = hinged_minimum(self.gradient, hessian, gap, rows)
        return minimum and minimum._replace(active=used[minimum.active[: len(used)]])

    def _proposal(self, found: _Hinges, minimum: Minimum, target: np.ndarray, count: int) -> Proposal:
        move, loss, first_stop = minimum.step, self.problem.loss, len(found.gap) - len(self.stops)
        crossed = np.maximum(0, -found.gap - found.normals @ move) - np.maximum(0, -found.gap)
        gain = -(self.gradient @ move + move @ self.hessian @ move / 2 + found.kinks @ crossed)
        for row in minimum.active[minimum.active >= first_stop]:
            stop = self.stops[row - first_stop]
            if stop.at in self.free:
                target[stop.at] = stop.moving.place(target).value if stop.moving else stop.place
        kinds = set((minimum.active[minimum.active < first_stop] // count).tolist())
        edges = [edge for kind, edge in enumerate(loss.edges, len(loss.switches)) if kind in kinds]
        return Proposal(np.clip(target, *self.problem.space.box), float(gain), edges, minimum.unique)


def _stops(breaks: Breaks, theta: np.ndarray, free: np.ndarray, moving_kinks: Sequence[MovingKink]) -> list[_Stop]:
    """Those of the free coordinates, and the kinks of held ones that a free coordinate moves."""
    stops, is_free = [], np.isin(np.arange(len(theta)), free)
    places = [(kink, kink.place(theta).value) for kink in moving_kinks if kink.drivers[free].any()]
    for at, (lower, upper, kink, jump) in enumerate(zip(*breaks, strict=True)):
        covering = (one for one, place in places if one.covered[at] and math.isclose(place, kink, abs_tol=1e-13))
        moving = next(covering, None)
        found = [_Stop(at, lower, 1.0, np.inf), _Stop(at, upper, -1.0, np.inf)] if is_free[at] else []
        if is_free[at] or moving:
            found.append(_Stop(at, kink, -1.0 if theta[at] < kink else 1.0, jump, moving))
        stops += [stop for stop in found if math.isfinite(stop.place)]
    return stops
