"""Newton's method with a line search, for any `Objective` that is smooth apart from its breaks."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from whyloss.fitting.objective.breaks import Breaks
from whyloss.fitting.objective.hessians import Hessian, Implicit, part
from whyloss.fitting.objective.protocol import Derivatives, Objective
from whyloss.fitting.solvers.linear_algebra import SINGULAR, cholesky, flat_direction
from whyloss.fitting.solvers.log_steps import LogSteps
from whyloss.fitting.solvers.outcomes import Failure, Solution
from whyloss.fitting.solvers.quadratic_model import Step, newton_step

_ITERATIONS = 400
_EPSILON = float(np.finfo(float).eps)
_ROUNDING = 1e-11  # relative changes of the objective that are smaller may be rounding error
_FAR = 20.0  # a change in the logarithm of a positive unknown that no sound start needs
_PATIENCE = 5  # steps of undiminished length in one direction, after which the optimum is taken to be at infinity


class Point(NamedTuple):
    theta: np.ndarray
    value: float
    gradient: np.ndarray
    hessian: Any  # None unless it was computed here
    breaks: Breaks | None


@np.errstate(all="ignore")
def newton(objective: Objective, theta: np.ndarray, hessian: Hessian | None = None, identify: bool = True) -> Solution:
    """The minimum that lies downhill from `theta`, or else a `Failure`. With `identify`, a flat one is a failure too.

    `hessian`, from a sample or a similar problem, saves computing the first.
    """
    try:
        return _Search(objective, theta, identify).run(hessian)
    except np.linalg.LinAlgError:  # the Hessian has overflowed, or its products have led nowhere
        raise Failure("stalled", theta) from None


class _Search:
    hessian: Hessian  # the latest, which may belong to an earlier point

    def __init__(self, objective: Objective, origin: np.ndarray, identify: bool) -> None:
        self.objective, self.traits, self.origin, self.identify = objective, objective.traits, origin, identify
        self.log_steps = None if self.traits.open_ends is None else LogSteps(self.traits.open_ends)
        self.rough = self.traits.rough_hessians
        self.constant_hessian: Hessian | None = None
        self.drift: np.ndarray | None = None  # the last of many steps that did not shrink
        self.pace: np.ndarray | None = None
        self.drifting_steps = self.blocked_steps = 0

    def at(self, theta: np.ndarray, order: int) -> Point | None:
        """None where the objective or its derivatives are not finite."""
        known = self.constant_hessian
        value, gradient, hessian, breaks = self.objective.derivatives(theta, order if known is None else 1, self.rough)
        if not math.isfinite(value):
            return None
        if self.rough and hessian is not None and not cholesky(hessian).regularity > 1e-3:
            self.rough = False  # too ill-conditioned for single precision
            return self.at(theta, order)
        if not math.isfinite(np.add.reduce(gradient if hessian is None else gradient + hessian.diagonal())):
            return None
        if self.traits.quadratic:
            hessian = self.constant_hessian = hessian if known is None else known
        return Point(theta, value, gradient, hessian, breaks)

    def run(self, given: Hessian | None) -> Solution:
        if given is not None and (self.traits.hessian_cost == 0 or len(given) != len(self.origin)):
            given = None
        point = self.at(self.origin, 2 if given is None else 1)
        if point is None:
            raise Failure("infeasible", self.origin)
        self.hessian = point.hessian if given is None else given
        tolerance, usual = self.traits.tolerance, min(abs(point.value), self.traits.usual_size)
        steepest, error, last_gain, was_fresh, careful = self.hessian.diagonal(), 1.0, 0.0, False, False
        for iteration in range(_ITERATIONS):
            fresh, step = point.hessian is not None, self.step(point, error)
            if self.traits.quadratic and fresh and (exact := self.exact(point, step)):
                return exact
            scale = max(abs(point.value), usual) + 1e-300
            error = math.sqrt(step.gain / (abs(point.value) + 1e-300))
            shrink = math.sqrt(step.gain / last_gain) if last_gain else 1.0
            rate = shrink**2 if fresh and was_fresh and shrink < 0.1 else min(1.0, 2 * shrink)
            next_error = error * max(rate, step.shortfall)
            at_floor = fresh and shrink > 0.5 and not step.saddle and self.is_rounding(step, point, bool(iteration))
            if (step.gain > 1e-6 * scale or step.saddle) and not at_floor:
                self.drift, self.drifting_steps = None, 0
            elif shrink < 0.05 and not self.drifting_steps and next_error > tolerance:
                self.pace = None
            elif not self.drifting(point, step, np.sqrt(np.abs(steepest) / scale), shrink):
                if next_error <= tolerance and (fresh or shrink < 0.3 or not step.gain):
                    return self.finish(point, step, take_step=True)
                if at_floor:
                    return self.finish(point, step, take_step=False)
            elif self.drift is not None and (
                step.gain < 1e-16 * scale or (self.log_steps and self.drift[self.log_steps.at].any())
            ):
                raise Failure("runaway", point.theta, point.value, self.drift)
            # Slow progress near the end may be a drift to infinity, which only exact steps can show.
            careful = careful or (iteration > 0 and error < 1e-3 and shrink > 0.4)
            if fresh:
                wanted = self.worth_a_hessian(error, error / 2)
            else:
                wanted = self.worth_a_hessian(error, shrink if iteration else error)
            reached = self.line_search(point, step, 2 if careful or wanted else 1)
            if reached is None and fresh:
                if self.drift is None and (step.saddle or self.is_rounding(step, point, True)):
                    return self.finish(point, step, take_step=False)
                break
            if (reached := reached or self.at(point.theta, 2)) is None:
                break
            self.hessian = _updated(self.hessian, point, reached) if reached.hessian is None else reached.hessian
            steepest = np.maximum(steepest, self.hessian.diagonal())
            point, last_gain, was_fresh = reached, step.gain, fresh
            if self.blocked_steps > 3 or (iteration % 8 == 7 and np.abs(self.travel(point)).max() > 3 * _FAR):
                break
        raise self.stall(point, steepest)

    def step(self, point: Point, last_error: float) -> Step:
        hessian = self.hessian
        if self.log_steps:
            hessian = self.log_steps.transformed_hessian(hessian, point.gradient, point.theta)
        # Far from the optimum, a quadratic that is not the objective is not worth solving exactly.
        accuracy = 0.0 if self.traits.quadratic else min(0.1, math.sqrt(last_error))
        floor = (self.traits.tolerance / 3) ** 2 * abs(point.value)
        return newton_step(
            Derivatives(point.value, point.gradient, hessian, point.breaks), point.theta, accuracy, floor
        )

    def exact(self, point: Point, step: Step) -> Solution | None:
        """Where the local model is the objective itself, its minimum needs no second look, unless rounding matters."""
        if self.log_steps or not step.regularity > 1e-3:
            return None
        value = point.value + step.move @ (point.gradient + point.hessian @ step.move / 2)
        if point.breaks is not None:
            past = step.target - point.breaks.kink
            value += point.breaks.jump @ np.fmax(np.where(point.theta < point.breaks.kink, past, -past), 0)
        if not value > 1e-3 * point.value > 0:
            return None
        return Solution(step.target, float(value), _method(point), point.hessian)

    def moved(self, point: Point, step: Step, length: float) -> np.ndarray:
        target = step.target if length == 1 else point.theta + length * step.move
        return self.log_steps.followed(point.theta, target) if self.log_steps else target

    def line_search(self, point: Point, step: Step, order: int) -> Point | None:
        length = self.log_steps.longest(point.theta, step.move) if self.log_steps else 1.0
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
            imperceptible = length * step.gain < _EPSILON * abs(point.value) and length < 1e-4
            if imperceptible or np.array_equal(theta, point.theta):
                break
            value = self.objective.value(theta)
            if value < point.value - 1e-4 * length * step.gain and (trial := self.at(theta, 2)):
                if length < 1e-3 and self.traits.has_corners:
                    self.blocked_steps += 1
                return trial
        return None

    def worth_a_hessian(self, error: float, rate: float) -> bool:
        """Whether a new Hessian would save more passes than it costs, if the old one shrinks the error at `rate`."""
        if self.traits.hessian_cost == 0 or rate > 0.5 or error > 0.5:
            return True
        coming = max(error * rate, 1e-300)
        remaining = math.log(self.traits.tolerance / coming)
        if remaining >= 0:
            return False
        better = 1e-16 if self.traits.quadratic else coming
        saved = math.ceil(remaining / math.log(rate)) - math.ceil(remaining / math.log(better))
        return saved > self.traits.hessian_cost

    def drifting(self, point: Point, step: Step, units: np.ndarray, shrink: float) -> bool:
        """Whether some coordinate keeps its pace, although the objective has all but stopped falling."""
        if self.traits.has_minimum:
            return False
        pace, size = step.move.copy(), np.abs(point.theta)
        if self.log_steps:
            at = self.log_steps.at
            pace[at], size[at], units[at] = self.log_steps.pace(point.theta, pace), 100, 1
        keeps = (np.abs(pace) > 1e-5 * size) & (np.abs(pace) * np.maximum(units, 1e-3) > 1e-9)
        if self.pace is not None:
            keeps &= (pace * self.pace > 0.7 * self.pace**2) & (shrink < 1)
        self.pace, self.drifting_steps = pace, self.drifting_steps + 1 if keeps.any() else 0
        if self.drifting_steps == _PATIENCE:
            further_on = self.objective.value(self.moved(point, step, 6))
            if further_on > point.value + self.noise(point):
                self.drifting_steps = 1  # the objective rises again, so this is only slow convergence
        if self.drifting_steps >= _PATIENCE:
            self.drift = np.where(keeps, pace * units, 0)
        return self.drifting_steps > 0

    def noise(self, point: Point) -> float:
        return rounding_error(point.value, self.hessian.diagonal(), point.theta)

    def is_rounding(self, step: Step, point: Point, lenient: bool) -> bool:
        """Whether the gradient is within its own rounding error or, leniently, the gain within the value's."""
        curvatures = self.hessian.diagonal()
        floor = (16 * _EPSILON) ** 2 * float(np.abs(curvatures) @ point.theta**2)
        if lenient and step.gain <= _ROUNDING * abs(point.value) / 100 + 40 * floor:
            return True
        return bool((point.gradient**2 <= floor * curvatures).all())

    def finish(self, point: Point, step: Step, take_step: bool) -> Solution:
        """The last step is so small that it needs no evaluation."""
        theta, value = point.theta, point.value
        if take_step:
            theta, value = self.moved(point, step, 1.0), value - step.gain / 2
        if self.traits.has_corners and not math.isfinite(self.objective.value(theta)):
            theta = point.theta
        if self.drift is not None and (not take_step or step.regularity < 100 * SINGULAR):
            raise Failure("runaway", point.theta, point.value, self.drift)  # only rounding error ended the drift
        if self.identify and (step.regularity < 1e-6 or self.log_steps):
            loose = np.arange(len(theta)) if point.breaks is None else np.flatnonzero(~point.breaks.resting(theta))
            if (flat := flat_direction(part(self.hessian, loose))) is not None:
                direction = np.zeros(len(theta))
                direction[loose] = flat
                raise Failure("flat", point.theta, point.value, direction)
        return Solution(theta, value, _method(point), self.hessian)

    def travel(self, point: Point) -> np.ndarray:
        return self.log_steps.travel(self.origin, point.theta) if self.log_steps else np.zeros(1)

    def stall(self, point: Point, steepest: np.ndarray) -> Failure:
        if self.drift is not None:
            return Failure("runaway", point.theta, point.value, self.drift)
        if self.log_steps and np.abs(travel := self.travel(point)).max() > _FAR:
            # An objective that has no lower bound keeps its slope in the logarithm, and one with a limit loses it.
            slopes, moved = 1 / self.log_steps.pace(point.theta, 1 / point.gradient), travel[self.log_steps.at]
            falling = (slopes * np.sign(moved))[np.abs(moved) > _FAR] < -1e-3
            return Failure("unbounded" if falling.any() else "runaway", point.theta, point.value, travel)
        sizes = np.sqrt(np.abs(steepest))
        return Failure("stalled", point.theta, point.value, point.gradient / np.where(sizes > 0, sizes, 1))


def rounding_error(value: float, curvatures: np.ndarray, theta: np.ndarray) -> float:
    """What an objective's value may be wrong by. Small residuals are differences of large numbers."""
    return _ROUNDING * abs(value) + 16 * _EPSILON * math.sqrt(abs(value) * float(np.abs(curvatures) @ theta**2))


def _method(point: Point) -> str:
    return "Newton's method" if point.breaks is None else "Newton's method with active sets"


def _updated(hessian: Hessian, old: Point, new: Point) -> Hessian:
    """The BFGS correction, which learns from the gradients what an old or sampled Hessian has wrong."""
    if isinstance(hessian, Implicit):
        return hessian
    move, change = new.theta - old.theta, new.gradient - old.gradient
    if old.breaks is not None:
        was_left, is_left = old.theta < old.breaks.kink, new.theta < old.breaks.kink
        change = change + np.where(is_left, old.breaks.jump, 0) - np.where(was_left, old.breaks.jump, 0)
    expected = hessian @ move
    seen, foreseen = change @ move, expected @ move
    if not 0 < foreseen / 10 < seen:
        return hessian
    return hessian + np.outer(change, change / seen) - np.outer(expected, expected / foreseen)
