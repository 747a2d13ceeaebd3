"""Likelihoods with kinks or edges, to the exact optimum, by a sequence of piecewise-quadratic models.

For absolute and pinball loss the model is the objective itself, a linear programme, so one round is enough.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..derive.errors import WhylossError
from .hinges import hinges
from .interior_point import hinged_minimum
from .newton import newton
from .outcomes import Failure, Solution
from .problem import Problem
from .quadratic_model import cholesky, flat_direction, made_positive
from .rows import Block, Rows, Totals

_ROUNDS = 200
_WALL = 1e4  # an edge is a hinge this much steeper than the objective
_STEEPEST = 1e30  # and a cusp, whose slope is all but infinite, is no steeper than that
_EPSILON = float(np.finfo(float).eps)


class Proposal(NamedTuple):
    target: np.ndarray
    gain: float
    on_edges: list[int]
    unique: bool


def piecewise(problem: Problem, theta: np.ndarray, free: np.ndarray) -> Solution:
    """Take turns between the unknowns that move the kinks and those, such as a scale, in which the loss is smooth."""
    if not isinstance(problem.data, Rows):
        raise WhylossError(
            "This likelihood has a kink or an edge at its optimum, and partitioned data needs a smooth one. "
            "Use smooth noise, such as Huber or StudentT, or load the data into memory."
        )
    cornered = np.isin(free, problem.parameters.positions(problem.structure.cornered))
    solution, value = None, problem.value(theta)
    if not math.isfinite(value):
        raise Failure("infeasible", theta)
    for _ in range(_ROUNDS):
        solution = _Corners(problem, problem.data, free[cornered]).descend(theta, value)
        if cornered.all():
            return solution
        smooth = newton(replace(problem, precision=None), solution.theta, free[~cornered])
        theta, value, before = smooth.theta, problem.value(smooth.theta), solution.value
        if before - value <= 1e-14 * abs(value):
            return replace(solution, theta=theta, value=value)
    raise Failure("stalled", theta, value)


class _Corners:
    def __init__(self, problem: Problem, rows: Rows, free: np.ndarray) -> None:
        self.problem, self.rows, self.free = problem, rows, free
        self.edges = problem.structure.edges

    def descend(self, theta: np.ndarray, value: float) -> Solution:
        damping = 0.0
        for _ in range(_ROUNDS):
            proposal = self.propose(theta, value, damping)
            if damping > 1e10:
                break
            if proposal is None:
                damping = max(100 * damping, 1e-3)
                continue
            rounding = 1e-14 * abs(value) + 1e-300
            length, target, reached = 1.0, proposal.target, self.problem.value(proposal.target)
            if proposal.gain * (1 + damping) <= rounding:
                lower = reached < value or (reached <= value + rounding and not self.edges)
                return self.finish(*((target, reached) if lower else (theta, value)), proposal)
            while not reached < value - 1e-4 * length * proposal.gain and length > 1e-9:
                length /= 2
                target = theta + length * (proposal.target - theta)
                reached = self.problem.value(target)
            if not reached < value:
                if proposal.gain * (1 + damping) <= 1e-10 * abs(value) or (
                    damping < 1 and np.allclose(proposal.target, theta, 1e-12, 0)
                ):
                    return self.finish(theta, value, proposal)
                damping = max(100 * damping, 1e-3)
                continue
            if (
                length == 1
                and damping == 0
                and abs(value - reached - proposal.gain) <= 1e-11 * proposal.gain + rounding
            ):
                return self.finish(target, reached, proposal)  # the model was the objective
            if length < 1 or value - reached < proposal.gain / 4:
                damping = max(8 * damping, 1e-3)
            else:
                damping = damping / 8 if damping > 1e-5 else 0.0
            theta, value = target, reached
        raise Failure("stalled", theta, value)

    def finish(self, theta: np.ndarray, value: float, proposal: Proposal) -> Solution:
        edges = [self.edges[at] for at in proposal.on_edges]
        if unreachable := [edge.label for edge in edges if not edge.closed]:
            raise Failure("edge", theta, value, label=unreachable[0])
        reason = "the likelihood has kinks" if self.problem.structure.switches else None
        reason = f"the optimum is on the boundary for {edges[0].label}" if edges else reason
        return Solution(theta, value, "an interior-point method, finished exactly", None, reason, proposal.unique)

    def propose(self, theta: np.ndarray, value: float, damping: float) -> Proposal | None:
        """The minimum of the local model. Rows far from their kinks stay out, for as long as none crosses over."""
        problem, free, count = self.problem, self.free, self.rows.count
        gradient, hessian, sums, gaps = self.rows.total(lambda block: self.survey(theta, block))
        (_, prior_gradient, prior_hessian), breaks = problem.one_sided_penalty(theta, 2)
        gradient, hessian = (gradient + prior_gradient)[free], (hessian + prior_hessian)[free][:, free]
        if not math.isfinite(gradient.sum() + hessian.sum()):
            raise Failure("stalled", theta, value)
        if hessian.any() and not cholesky(hessian)[1] > 0:
            hessian = made_positive(hessian)[0] if (hessian - np.diag(hessian.diagonal())).any() else np.abs(hessian)
        # Each break of a prior is one more hinge: (coordinate, place, side, cap).
        stops: list[tuple[int, float, float, float]] = []
        if breaks is not None:
            for at, (lower, upper, kink, jump) in enumerate(zip(*breaks.at(free), strict=True)):
                sides = [
                    (lower, 1.0, np.inf),
                    (upper, -1.0, np.inf),
                    (kink, -1.0 if theta[free[at]] < kink else 1.0, jump),
                ]
                stops += [(at, *stop) for stop in sides if math.isfinite(stop[0])]
        stop_normals = np.zeros((len(stops), len(free)))
        for row, (at, _, side, _) in enumerate(stops):
            stop_normals[row, at] = side
        stop_gaps = [side * (theta[free[at]] - place) for at, place, side, _ in stops]

        sample = problem.sample_size
        size = count if self.edges or not sample else int(2.2 * count * math.sqrt(len(free) / sample)) + 200
        distance, working = np.concatenate(gaps), np.zeros(count, bool)
        while True:
            working[np.argpartition(distance, size)[:size] if size < count else slice(None)] = True
            whole = bool(working.all())
            block = (self.rows if whole else self.rows.take(np.flatnonzero(working))).whole
            found = hinges(problem, theta, block)[0]
            normals = np.vstack(
                [*(problem.chain.jacobian(hinge.slopes, block)[:, free] for hinge in found), stop_normals]
            )
            gap = np.concatenate([*(hinge.gap for hinge in found), stop_gaps])
            cap = np.concatenate([*(hinge.cap for hinge in found), [stop[3] for stop in stops]])
            used, walls = np.flatnonzero(cap > 0), cap > _STEEPEST
            flat = flat_direction(_balanced(normals[used].T @ normals[used], hessian))
            if flat is not None and whole and not damping and not gradient @ flat > 1e-6 * np.abs(gradient).max() > 0:
                direction = np.zeros_like(theta)
                direction[free] = flat
                raise Failure("flat", theta, value, direction)
            if flat is not None and not whole:
                size *= 3
                continue
            kinks = np.where(walls, 0, cap)
            norms = np.sqrt(np.einsum("ij,ij->j", normals, normals)) + 1e-300
            margin = walls * 8 * _EPSILON * (np.abs(normals) @ np.abs(theta[free]) + np.abs(gap))
            margin[len(gap) - len(stops) :] = 0
            if walls.any():
                pressure = np.linalg.norm((np.abs(gradient) + kinks @ np.abs(normals)) / norms) + 1e-300
                steepness = np.linalg.norm(normals / norms, axis=1)
                cap = np.where(walls, np.where(steepness > 0, _WALL * pressure / steepness, 0), cap)
            model_gap, model_rows = (cap * (gap - margin))[used], (normals * cap[:, None])[used]
            if not whole:
                # All the other rows on one side count as one hinge, which keeps the model bounded below.
                rest = sums - self.survey(theta, block)[2]
                model_gap, model_rows = np.append(model_gap, rest[:, 0]), np.vstack([model_rows, rest[:, 1:][:, free]])
            stiffness = hessian.diagonal() + gradient**2 / (abs(value) + 1e-300)
            stiffness += np.einsum("i,ij,ij->j", kinks, normals, normals) / (np.abs(gap).mean() + 1e-300)
            minimum = hinged_minimum(gradient, hessian + np.diag(damping * stiffness), model_gap, model_rows)
            if minimum is None:
                return None
            step = np.zeros_like(theta)
            step[free] = minimum.step
            if not whole:
                distance = np.concatenate(self.rows.total(lambda block: self.gaps_after(theta, step, block))[0])  # noqa: B023
                crossed = (distance < 0) & ~working
                if crossed.any():
                    working |= crossed if crossed.sum() < size else False
                    distance, size = np.abs(distance), size // 4 if crossed.sum() < size // 20 else 2 * size
                    continue
            break
        move, target = minimum.step, theta + step
        gain = -(gradient @ move + move @ hessian @ move / 2 + kinks @ np.maximum(0, -gap - normals @ move))
        active = used[minimum.active[: len(used)]]
        for row in active[active >= len(gap) - len(stops)] - (len(gap) - len(stops)):
            target[free[stops[row][0]]] = stops[row][1]
        kinds = set(active[active < len(gap) - len(stops)] // len(block.y) - len(problem.structure.switches))
        return Proposal(
            np.clip(target, *problem.parameters.box), gain, sorted(kinds & set(range(len(self.edges)))), minimum.unique
        )

    def survey(self, theta: np.ndarray, block: Block) -> Totals:
        """The gradient and Hessian, the total hinge on each side as (gap, *normal), and each row's nearest gap."""
        chain = self.problem.chain
        found, (y, *slots), moved = hinges(self.problem, theta, block)
        terms, count = chain.row_terms(2, y, slots, block), 1 + len(slots)
        # Next to its kink, a row's hinge stands for its curvature, which may be unbounded there.
        curvatures = (np.where(moved, 0, term) if np.ndim(term) else term for term in terms[count:])
        _, gradient, hessian = chain.summed([*terms[:count], *curvatures], block)
        sums, unweighted = np.zeros((2, 1 + len(theta))), block._replace(weights=None)
        for hinge in found if self.problem.sample_size and not self.edges else ():
            for total, side in zip(sums, (1, -1), strict=True):
                cap = hinge.cap * (hinge.side == side)
                total += np.append(cap @ hinge.gap, chain.gradient([cap * slope for slope in hinge.slopes], unweighted))
        nearest = np.min([np.where(hinge.cap > 0, hinge.gap, np.inf) for hinge in found], axis=0)
        return [self.problem.share * gradient, self.problem.share * hessian, sums, [nearest]]

    def gaps_after(self, theta: np.ndarray, step: np.ndarray, block: Block) -> Totals:
        moves, gaps = self.problem.chain.slots(step, block), []
        for hinge in hinges(self.problem, theta, block)[0]:
            gap = hinge.gap + sum(slope * move for slope, move in zip(hinge.slopes, moves, strict=True))
            gaps.append(np.where(hinge.cap > 0, gap, np.inf))
        return [[np.min(gaps, axis=0)]]


def _balanced(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A sum in which neither matrix drowns the other, so that it is singular only where both are."""
    both = (first.diagonal() > 0) & (second.diagonal() > 0)
    return first + second * (np.median(first.diagonal()[both] / second.diagonal()[both]) if both.any() else 1)
