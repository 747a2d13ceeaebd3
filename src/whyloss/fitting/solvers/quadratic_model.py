"""The step of one Newton iteration: the minimum of a quadratic, with a kink and two bounds on each coordinate."""

import math
from typing import NamedTuple

import numpy as np

from whyloss.fitting.objective.breaks import Breaks
from whyloss.fitting.objective.hessians import Hessian, Implicit, part, sizes
from whyloss.fitting.objective.protocol import Derivatives
from whyloss.fitting.solvers.linear_algebra import SINGULAR, cholesky, conjugate_gradients, made_positive

_FIRST_WORKING_SET = 100
_INNER_ACCURACY = 1e-2  # of conjugate gradients, while coordinates come and go


class Step(NamedTuple):
    target: np.ndarray
    move: np.ndarray
    gain: float  # the decrease that the slope promises: twice what a quadratic delivers
    regularity: float = 0.0  # of the whole Hessian, or 0 if that is not known
    shortfall: float = 0.0  # the share by which it may miss the quadratic's minimum
    saddle: bool = False


def newton_step(model: Derivatives, theta: np.ndarray, accuracy: float, floor: float) -> Step:
    """An implicit Hessian is solved to this relative `accuracy`, or until the gain that is left is below `floor`."""
    _, gradient, hessian, breaks = model
    if isinstance(hessian, Implicit):
        if breaks is not None:
            return _step_among(model, theta, _working_set(model, breaks, theta))._replace(shortfall=1.0)
        move, error = conjugate_gradients(hessian, -gradient, accuracy, floor)
        return Step(theta + move, move, abs(float(gradient @ move)), shortfall=min(error, 1.0))
    factorised = cholesky(hessian)
    if not factorised.regularity > SINGULAR:
        movable = np.ones(len(theta), bool)
        if breaks is not None:  # curvature means nothing for a coordinate that cannot move
            movable = ~breaks.resting(theta) | (breaks.descent(theta, gradient) != 0)
        return _step_among(model, theta, np.flatnonzero(movable))
    if breaks is None:
        move = -factorised.solved(gradient)
        return Step(theta + move, move, abs(float(gradient @ move)), factorised.regularity)
    target = broken_minimum(hessian, gradient, theta, breaks)
    move = target - theta
    return Step(target, move, abs(float(move @ hessian @ move)), factorised.regularity)


def _working_set(model: Derivatives, breaks: Breaks, theta: np.ndarray) -> np.ndarray:
    """The coordinates that are away from their breaks, and about as many of those most strongly pulled off theirs."""
    working = ~breaks.resting(theta)
    pull = np.where(working, 0, np.abs(breaks.descent(theta, model.gradient)) / sizes(model.hessian))
    working[_strongest(np.flatnonzero(pull), pull, max(_FIRST_WORKING_SET, int(working.sum())))] = True
    return np.flatnonzero(working)


def _strongest(candidates: np.ndarray, pull: np.ndarray, count: int) -> np.ndarray:
    return candidates[np.argsort(-np.abs(pull[candidates]))[:count]]


def _step_among(model: Derivatives, theta: np.ndarray, index: np.ndarray) -> Step:
    """A step in these coordinates alone, whose Hessian need not be positive definite."""
    if not len(index):
        return Step(theta, np.zeros_like(theta), 0.0)
    gradient, hessian, breaks, downhill = model.gradient[index], part(model.hessian, index), model.breaks, None
    if isinstance(hessian, np.ndarray) and not cholesky(hessian).regularity > SINGULAR:
        hessian, downhill = made_positive(hessian)
    target = theta.copy()
    if breaks is None:
        target[index] -= _solved(hessian, gradient)[0]
    else:
        target[index] = broken_minimum(hessian, gradient, theta[index], breaks.at(index))
    move = target - theta
    gain = abs(float(move[index] @ (hessian @ move[index])))
    if downhill is None or not gain < 1e-8 * abs(model.value):
        return Step(target, move, gain)
    # Near a saddle the slope is no guide.
    move[index] -= downhill * math.copysign(math.sqrt(abs(model.value)) / 10, gradient @ downhill)
    target = theta + move if breaks is None else np.clip(theta + move, breaks.lower, breaks.upper)
    return Step(target, target - theta, gain, saddle=True)


def _solved(hessian: Hessian, right: np.ndarray) -> tuple[np.ndarray, bool]:
    """The solution, and whether the matrix is all but singular."""
    if isinstance(hessian, Implicit):
        return conjugate_gradients(hessian, right, _INNER_ACCURACY).solution, False
    factorised = cholesky(hessian)
    return factorised.solved(right), factorised.regularity < 1e-9


def broken_minimum(hessian: Hessian, gradient: np.ndarray, theta: np.ndarray, breaks: Breaks) -> np.ndarray:
    """The minimiser, by active sets, with coordinates exactly on their kinks and bounds. `hessian` is definite."""
    lower, upper, kink, jump = breaks
    began_left = theta < kink
    # The kinks' own slopes, relative to the side on which each coordinate began.
    to_right, to_left = np.where(began_left, jump, 0.0), np.where(began_left, 0.0, -jump)
    point, smooth, balanced = theta, gradient, False
    for _ in range(20 * len(theta) + 50):
        rising = smooth + np.where(point < kink, to_left, to_right)
        falling = smooth + np.where(point <= kink, to_left, to_right)
        up, down = (rising < 0) & (point < upper), (falling > 0) & (point > lower)
        resting = breaks.resting(point)
        leaving = (resting & (up | down)).nonzero()[0]
        if balanced and not len(leaving):
            break
        slope = np.where(down, falling, rising)
        index, local, step = _step_leaving(hessian, slope, resting, leaving)
        if not len(index) or (balanced and not np.count_nonzero(resting[index])):
            break
        here, ahead = point[index], kink[index]
        left = (here < ahead) | ((here == ahead) & (step < 0))
        low = np.where(left, lower[index], np.fmax(lower[index], ahead))
        high = np.where(left, np.fmin(upper[index], ahead), upper[index])
        target, balanced = _within(here, step, low, high, local, slope[index])
        point = point.copy()
        point[index] = target
        if balanced and len(index) == len(point):
            break
        smooth = gradient + hessian @ (point - theta)
    return point


def _step_leaving(
    hessian: Hessian, slope: np.ndarray, resting: np.ndarray, leaving: np.ndarray
) -> tuple[np.ndarray, Hessian, np.ndarray]:
    """The coordinates that move, their Hessian and their step. Of those `leaving` a break, each goes downhill."""
    most = max(16, 2 * int(np.count_nonzero(~resting)))
    while True:
        if len(leaving) > most:
            leaving = _strongest(leaving, slope / sizes(hessian), most)
        moving = ~resting
        moving[leaving] = True
        if not len(index := moving.nonzero()[0]):
            return index, hessian, slope[index]
        local, pull = part(hessian, index), slope[index]
        step, singular = _solved(local, -pull)
        if singular and len(leaving) > 1:  # as when more columns move than there are rows
            most = len(leaving) // 2
            continue
        downhill = resting[index] & (step * pull < 0)
        if np.count_nonzero(downhill) == len(leaving):
            return index, local, step
        leaving = index[downhill]


def _within(
    here: np.ndarray, step: np.ndarray, low: np.ndarray, high: np.ndarray, hessian: Hessian, slope: np.ndarray
) -> tuple[np.ndarray, bool]:
    """A lower point on the projection of the step into a box, and whether that is the whole step."""
    wall = np.where(step < 0, low, high)
    room = np.abs((wall - here) / step)
    first = np.fmin.reduce(room)
    if not first < 1:
        return np.minimum(np.maximum(here + step, low), high), True
    safe = first * (1 - first / 2) * (slope @ step)
    for length in (1, 0.5, 0.1):
        trial = np.where(room <= length, wall, here + length * step)
        move = trial - here
        if length > first and move @ (slope + hessian @ move / 2) < safe:
            return trial, False
    return np.where(room <= first, wall, here + first * step), False
