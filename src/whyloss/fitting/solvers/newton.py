"""Newton's method with a line search, for objectives that are smooth apart from their priors' kinks and bounds."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from whyloss.fitting.objective.breaks import Breaks
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.outcomes import Failure, Kind, Solution
from whyloss.fitting.solvers.quadratic_model import (
    SINGULAR,
    broken_minimum,
    cholesky,
    flat_direction,
    made_positive,
    sizes,
    solved,
)

_add = np.add.reduce
_ITERATIONS = 400
_EPSILON = float(np.finfo(float).eps)
_ROUNDING = 1e-11  # relative changes of the objective that are smaller may be rounding error
_FAR = 20.0  # a change in the logarithm of a positive unknown that no sound start needs
_PATIENCE = 5  # steps of undiminished length in one direction, after which the optimum is taken to be at infinity


class Point(NamedTuple):
    theta: np.ndarray
    value: float
    gradient: np.ndarray
    hessian: np.ndarray | None  # both in the free coordinates only
    breaks: Breaks | None


class Step(NamedTuple):
    target: np.ndarray
    move: np.ndarray
    gain: float  # the decrease that the slope promises: twice what a quadratic delivers
    saddle: bool = False


def newton(
    problem: Problem,
    theta: np.ndarray,
    free: np.ndarray,
    hessian: np.ndarray | None = None,
    identify: bool = True,
) -> Solution:
    """Minimise over the coordinates `free`. `hessian`, from a sample or a similar problem, saves computing the first.

    The error, sqrt(gain/|J|), is roughly that of the predictors, in units of the noise.
    """
    try:
        return _Search(problem, free, identify).run(theta, hessian)
    except np.linalg.LinAlgError:  # the Hessian has overflowed
        raise Failure("stalled", theta) from None


class _Search:
    def __init__(self, problem: Problem, free: np.ndarray, identify: bool) -> None:
        self.problem, self.free, self.tolerance, self.identify = problem, free, problem.tolerance, identify
        self.everything = len(free) == problem.parameters.size
        self.log_steps = problem.parameters.log_steps(free)
        self.drift: np.ndarray | None = None  # the last of many steps that did not shrink
        self.pace: np.ndarray | None = None
        self.drifts = self.blocked = 0
        self.is_model = (
            problem.structure.quadratic and not problem.structure.prior_curvature_varies and problem.only_weights(free)
        )
        self.single = problem.hessian_cost > 0 and len(free) > 12 and problem.data.count > 5000 and not self.is_model

    def at(self, theta: np.ndarray, order: int) -> Point | None:
        found = self.problem.local_model(theta, order, self.single)
        if found is None:
            return None
        value, gradient, hessian, breaks = found
        if not self.everything:
            free = slice(len(self.free)) if self.free[-1] < len(self.free) else self.free
            gradient, breaks = gradient[free], breaks and breaks.at(free)
            hessian = None if hessian is None else hessian[free][:, free]
        if self.single and hessian is not None and not cholesky(hessian)[1] > 1e-3:
            self.single = False  # too ill-conditioned for single precision
            return self.at(theta, order)
        finite = math.isfinite(_add(gradient if hessian is None else gradient + hessian.diagonal()))
        return Point(theta, value, gradient, hessian, breaks) if finite else None

    def run(self, theta: np.ndarray, hessian: np.ndarray | None) -> Solution:
        if hessian is not None and (self.problem.hessian_cost == 0 or hessian.shape[0] != len(self.free)):
            hessian = None
        point = self.at(theta, 2 if hessian is None else 1)
        if point is None:
            raise Failure("infeasible", theta)
        hessian = point.hessian if hessian is None else hessian
        assert hessian is not None
        self.origin, usual = theta[self.free], min(abs(point.value), self.problem.full_weight)
        steepest, last_gain, was_fresh, careful = hessian.diagonal(), 0.0, False, False
        for iteration in range(_ITERATIONS):
            fresh, here = point.hessian is not None, point.theta if self.everything else point.theta[self.free]
            step, self.diagonal = self.step(point, hessian, here), hessian.diagonal()
            if self.is_model and fresh and (exact := self.exact(point, step)):
                return exact
            scale = max(abs(point.value), usual) + 1e-300
            error = math.sqrt(step.gain / (abs(point.value) + 1e-300))
            shrink = math.sqrt(step.gain / last_gain) if last_gain else 1.0
            rate = shrink**2 if fresh and was_fresh and shrink < 0.1 else min(1.0, 2 * shrink)
            at_floor = fresh and shrink > 0.5 and not step.saddle and self.is_rounding(step, point, bool(iteration))
            if (step.gain > 1e-6 * scale or step.saddle) and not at_floor:
                self.drift, self.drifts = None, 0
            elif shrink < 0.05 and not self.drifts and error * rate > self.tolerance:
                self.pace = None
            elif not self.drifting(point, step, np.sqrt(np.abs(steepest) / scale), shrink):
                if error * rate <= self.tolerance and (fresh or shrink < 0.3 or not step.gain):
                    return self.finish(point, step, hessian)
                if at_floor:
                    return self.finish(point, None, hessian)
            elif self.drift is not None and (
                step.gain < 1e-16 * scale or self.log_steps and self.drift[self.log_steps.at].any()
            ):
                raise self.failure("runaway", point, self.drift)
            # Slow progress near the end may be a drift to infinity, which only exact steps can show.
            careful = careful or (iteration > 0 and error < 1e-3 and shrink > 0.4)
            order = (
                2 if careful or self.worth_a_hessian(error, shrink if iteration and not fresh else None, fresh) else 1
            )
            reached = self.search(point, step, order)
            if reached is None and fresh:
                if self.drift is None and (step.saddle or self.is_rounding(step, point, True)):
                    return self.finish(point, None, hessian)
                break
            if (reached := reached or self.at(point.theta, 2)) is None:
                break
            hessian = _updated(hessian, point, reached, self.free) if reached.hessian is None else reached.hessian
            steepest = np.maximum(steepest, hessian.diagonal())
            point, last_gain, was_fresh = reached, step.gain, fresh
            if self.blocked > 3 or (iteration % 8 == 7 and np.abs(self.travel(point)).max() > 3 * _FAR):
                break
        raise self.stall(point, steepest)

    def step(self, point: Point, hessian: np.ndarray, here: np.ndarray) -> Step:
        gradient, breaks = point.gradient, point.breaks
        if self.log_steps:
            hessian = self.log_steps.transformed_hessian(hessian, gradient, here)
        factor, regularity = cholesky(hessian)
        self.regularity = regularity
        if regularity > SINGULAR and breaks is None:
            move = -solved(factor, gradient)
            return Step(here + move, move, abs(float(gradient @ move)))
        loose: slice | np.ndarray = slice(None)
        downhill = None
        if not regularity > SINGULAR:
            # Curvature means nothing for a coordinate that cannot move.
            if breaks is not None and not len(loose := np.flatnonzero(~breaks.stuck(here, gradient))):
                return Step(here, np.zeros_like(here), 0.0)
            hessian = hessian[loose][:, loose]
            if not cholesky(hessian)[1] > SINGULAR:
                hessian, downhill = made_positive(hessian)
        target = here.copy()
        if breaks is None:
            target -= solved(cholesky(hessian)[0], gradient)
        else:
            target[loose] = broken_minimum(hessian, gradient[loose], here[loose], breaks.at(loose))
        move = target - here
        gain = abs(float(move[loose] @ hessian @ move[loose]))
        if downhill is not None and gain < 1e-8 * abs(point.value):
            # Near a saddle the slope is no guide.
            move[loose] -= downhill * math.copysign(math.sqrt(abs(point.value)) / 10, gradient[loose] @ downhill)
            target = here + move if breaks is None else np.clip(here + move, breaks.lower, breaks.upper)
            return Step(target, target - here, gain, saddle=True)
        return Step(target, move, gain, saddle=False)

    def exact(self, point: Point, step: Step) -> Solution | None:
        """Where the local model is the objective itself, its minimum needs no second look, unless rounding matters."""
        assert point.hessian is not None
        value = point.value + step.move @ (point.gradient + point.hessian @ step.move / 2)
        if point.breaks is not None:
            past = step.target - point.breaks.kink
            beyond = np.where(point.theta[self.free] < point.breaks.kink, past, -past)
            value += point.breaks.jump @ np.fmax(beyond, 0)
        if self.log_steps or not (self.regularity > 1e-3 and value > 1e-3 * point.value > 0):
            return None
        return Solution(self.moved(point, step, 1.0), float(value), _method(point), point.hessian)

    def moved(self, point: Point, step: Step, length: float) -> np.ndarray:
        if length == 1 and self.everything and not self.log_steps:
            return step.target
        here = point.theta[self.free]
        target = step.target if length == 1 else here + length * step.move
        theta = point.theta.copy()
        theta[self.free] = self.log_steps.followed(here, target) if self.log_steps else target
        return theta

    def search(self, point: Point, step: Step, order: int) -> Point | None:
        length = self.log_steps.longest(point.theta[self.free], step.move) if self.log_steps else 1.0
        # The whole step usually succeeds, so its derivatives are computed along with its value.
        trial = self.at(self.moved(point, step, length), order)
        if trial is not None:
            if trial.value < point.value - 1e-4 * length * step.gain:
                return trial
            # Where values cannot show the gain, slopes still can.
            noise = self.noise(point)
            level = trial.value - point.value <= noise and step.gain < 1e3 * noise and not step.saddle
            if level and (point.breaks or abs(trial.gradient @ step.move) < 0.9 * step.gain):
                return trial
        value = math.inf if trial is None else trial.value
        while length > 1e-40:
            excess = value - point.value + length * step.gain
            length *= min(0.5, max(0.2, length * step.gain / (2 * excess))) if 0 < excess < math.inf else 0.3
            theta = self.moved(point, step, length)
            if np.array_equal(theta, point.theta) or (
                length * step.gain < _EPSILON * abs(point.value) and length < 1e-4
            ):
                break
            value = self.problem.value(theta)
            if value < point.value - 1e-4 * length * step.gain and (trial := self.at(theta, 2)):
                self.blocked += length < 1e-3 and bool(self.problem.structure.kink_and_edge_unknowns)
                return trial
        return None

    def worth_a_hessian(self, error: float, rate: float | None, fresh: bool) -> bool:
        """Whether a new Hessian would save more passes over the data than it costs."""
        cost = self.problem.hessian_cost
        if fresh and self.is_model:
            return False
        if rate is None:
            rate = error / 2 if fresh else error
        if cost == 0 or rate > 0.5 or error > 0.5:
            return True
        coming = max(error * rate, 1e-300)
        remaining = math.log(self.tolerance / coming)
        if remaining >= 0:
            return False
        better = 1e-16 if self.problem.structure.quadratic else coming
        return math.ceil(remaining / math.log(rate)) - math.ceil(remaining / math.log(better)) > cost

    def drifting(self, point: Point, step: Step, units: np.ndarray, shrink: float) -> bool:
        """Whether some coordinate keeps its pace, although the objective has all but stopped falling."""
        here = point.theta[self.free]
        pace, size = step.move.copy(), np.abs(here)
        if self.log_steps:
            pace[self.log_steps.at], size[self.log_steps.at], units[self.log_steps.at] = (
                self.log_steps.pace(here, pace),
                100,
                1,
            )
        keeps = (np.abs(pace) > 1e-5 * size) & (np.abs(pace) * np.maximum(units, 1e-3) > 1e-9)
        if self.pace is not None:
            keeps &= (pace * self.pace > 0.7 * self.pace**2) & (shrink < 1)
        self.pace, self.drifts = pace, self.drifts + 1 if keeps.any() else 0
        if self.drifts == _PATIENCE and self.problem.value(self.moved(point, step, 6)) > point.value + self.noise(
            point
        ):
            self.drifts = 1  # the objective rises again further on, so this is only slow convergence
        if self.drifts >= _PATIENCE:
            self.drift = np.where(keeps, pace * units, 0)
        return self.drifts > 0

    def magnitude(self, point: Point) -> float:
        """What the objective would gain if each unknown changed by its own size."""
        return float(np.abs(self.diagonal) @ point.theta[self.free] ** 2)

    def noise(self, point: Point) -> float:
        return rounding_error(point.value, self.diagonal, point.theta[self.free])

    def is_rounding(self, step: Step, point: Point, lenient: bool) -> bool:
        """Whether the gradient is within its own rounding error or, leniently, the gain within the value's."""
        floor = (16 * _EPSILON) ** 2 * self.magnitude(point)
        if lenient and step.gain <= _ROUNDING * abs(point.value) / 100 + 40 * floor:
            return True
        return bool((point.gradient**2 <= floor * self.diagonal).all())

    def finish(self, point: Point, step: Step | None, hessian: np.ndarray) -> Solution:
        """Take the last step, which is so small that it needs no evaluation."""
        theta = self.moved(point, step, 1.0) if step else point.theta
        if self.problem.structure.edges and not math.isfinite(self.problem.value(theta)):
            theta = point.theta
        if self.drift is not None and (step is None or self.regularity < 100 * SINGULAR):
            raise self.failure("runaway", point, self.drift)  # it was only rounding error that ended the drift
        if self.identify and (self.regularity < 1e-6 or self.log_steps):
            loose = slice(None) if point.breaks is None else ~point.breaks.resting(theta[self.free])
            if (flat := flat_direction(hessian[loose][:, loose])) is not None:
                direction = np.zeros(len(self.free))
                direction[loose] = flat
                raise self.failure("flat", point, direction)
        return Solution(theta, point.value - (step.gain / 2 if step else 0), _method(point), hessian)

    def travel(self, point: Point) -> np.ndarray:
        return self.log_steps.travel(self.origin, point.theta[self.free]) if self.log_steps else np.zeros(1)

    def stall(self, point: Point, steepest: np.ndarray) -> Failure:
        if self.drift is not None:
            return self.failure("runaway", point, self.drift)
        if np.abs(travel := self.travel(point)).max() > _FAR:
            assert self.log_steps is not None
            # An objective that has no lower bound keeps its slope in the logarithm, and one with a limit loses it.
            slopes = 1 / self.log_steps.pace(point.theta[self.free], 1 / point.gradient)
            falling = (slopes * np.sign(travel[self.log_steps.at]))[np.abs(travel[self.log_steps.at]) > _FAR] < -1e-3
            return self.failure("unbounded" if falling.any() else "runaway", point, travel)
        return self.failure("stalled", point, point.gradient / sizes(np.diag(steepest)))

    def failure(self, kind: Kind, point: Point, direction: np.ndarray) -> Failure:
        spread = np.zeros_like(point.theta)
        spread[self.free] = direction
        return Failure(kind, point.theta, point.value, spread)


def rounding_error(value: float, curvatures: np.ndarray, theta: np.ndarray) -> float:
    """What an objective's value may be wrong by. Small residuals are differences of large numbers."""
    return _ROUNDING * abs(value) + 16 * _EPSILON * math.sqrt(abs(value) * float(np.abs(curvatures) @ theta**2))


def _method(point: Point) -> str:
    return "Newton's method" if point.breaks is None else "Newton's method with active sets"


def _updated(hessian: np.ndarray, old: Point, new: Point, free: np.ndarray) -> np.ndarray:
    """The BFGS correction, which learns from the gradients what an old or sampled Hessian has wrong."""
    move, change = (new.theta - old.theta)[free], new.gradient - old.gradient
    if old.breaks is not None:
        crossed = (old.theta[free] < old.breaks.kink) * 1.0 - (new.theta[free] < old.breaks.kink)
        change = change - crossed * old.breaks.jump
    expected = hessian @ move
    seen, foreseen = change @ move, expected @ move
    if not 0 < foreseen / 10 < seen:
        return hessian
    return hessian + np.outer(change, change / seen) - np.outer(expected, expected / foreseen)
