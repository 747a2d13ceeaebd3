"""An unbounded likelihood: the density narrows to a spike on some rows, or has a pole at an edge of its support.

A search goes on into either until rounding stops it, and the place may then pass for an optimum, a ridge or a drift.
What gives it away is a row whose loss leaps when a slot moves a tiny way, to either side.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from whyloss.fitting.data.rows import Block, Rows
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.outcomes import Failure

_EPSILON = float(np.finfo(float).eps)
_NARROW = 1e-5  # the width of a spike, as a share of the data's range
_FAR = 7.0  # the logarithm of a ratio by which an unknown is out of all proportion to the data


def refuse_spike(problem: Problem, theta: np.ndarray, free: np.ndarray) -> None:
    """A narrow density is an estimate only if it spans more values than it could have been made to pass through."""
    if not _may_spike(problem, free):
        return
    if problem.space.among(problem.loss.dispersions)[free].all():
        # A dispersion comes from residuals that are already final, so it can be believed down to their last digits.
        low, high = problem.small_sample.y.min(), problem.small_sample.y.max()
        if low < high < 1e8 and low > -1e8 and all(1e-5 < abs(value) < 1e5 for value in theta[free].tolist()):
            return
        constant = low == high and (_values_in_spike(problem, theta) or _disproportion(problem, theta, free).any())
        spiked = constant or _rests_on_rounding(problem, theta, 8 * _EPSILON)
    elif _is_in_proportion(problem, theta, free):
        return
    else:
        if not (spanned := _values_in_spike(problem, theta)):
            return
        spiked = spanned <= max(1, problem.space.first_scalar) or _rests_on_rounding(problem, theta, 256 * _EPSILON)
        spiked = spiked or _rests_on_pole(problem, theta)
    if spiked:
        raise Failure("unbounded", theta, -np.inf, _disproportion(problem, theta, free))


def clarified(problem: Problem, failure: Failure, free: np.ndarray) -> Failure:
    """On its way into a spike or to the end of a domain, a search may break down in any way."""
    theta = failure.theta
    if failure.kind == "infeasible" or not _may_spike(problem, free):
        return failure
    direction = _disproportion(problem, theta, free)
    if _values_in_spike(problem, theta):
        return Failure("unbounded", theta, -np.inf, direction)
    in_ridge = np.abs(direction * failure.direction).max() > 1e-3
    if (failure.kind == "stalled" and direction.any()) or (failure.kind == "flat" and in_ridge):
        # Towards a limit, the objective levels off in the logarithm. If it has not, the search shows nothing.
        slopes = (problem.data_term(theta, 1).gradient + problem.penalty.at(theta, 1).gradient) * theta
        return Failure(
            "runaway" if np.abs(slopes @ np.abs(direction)) < 0.25 else "stalled", theta, failure.value, direction
        )
    return failure


def _may_spike(problem: Problem, free: np.ndarray) -> bool:
    """A spike can form only if some unknown narrows the density, or moves its edge."""
    loss, space = problem.loss, problem.space
    if loss.discrete or not loss.elementwise:
        return False
    if loss.has_moving_support:
        return True
    if loss.dispersions:
        return bool(space.among(loss.dispersions)[free].any())
    if problem.space.only_weights(free) and loss.convex:
        return False
    return not space.among(loss.locations)[free].all()


def _is_in_proportion(problem: Problem, theta: np.ndarray, free: np.ndarray) -> bool:
    """Beside one convex predictor, a spike takes a scale or a shape that is out of all proportion to the data."""
    loss = problem.loss
    simple = loss.plain and not loss.has_moving_support and len(loss.units) == len(loss.slot_unknowns)
    return simple and not _disproportion(problem, theta, free).any()


def _rows(problem: Problem) -> Block:
    """A spike may be on only one row. Large data is searched on a sample, but any row may be at a pole."""
    if isinstance(problem.data, Rows) and (problem.loss.has_moving_support or not problem.sample_size):
        return problem.data.whole
    return problem.small_sample.whole


def _rises(problem: Problem, theta: np.ndarray, steps: dict[int, Any]) -> Iterator[np.ndarray]:
    """For each slot that has a step, the rise of each row's loss as the slot moves up by it, and down."""
    chain, block = problem.chain, _rows(problem)
    slots = chain.slots(theta, block)
    losses = chain.row_losses(block.y, slots, block)
    for at, step in steps.items():
        moved = ([*slots[:at], slots[at] + side * step, *slots[at + 1 :]] for side in (1, -1))
        rises = np.array([chain.row_losses(block.y, point, block) - losses for point in moved]).reshape(2, -1)
        yield np.where(np.isnan(rises), np.inf, rises)


def _rests_on_rounding(problem: Problem, theta: np.ndarray, share: float) -> bool:
    """Whether the last digits of a slot decide the loss."""
    slots, grown = (problem.chain.slots(point, _rows(problem)) for point in (theta, theta * (1 + share)))
    steps = {at: after - before for at, (before, after) in enumerate(zip(slots, grown, strict=True))}
    changes = (np.abs(rises).min(axis=0) for rises in _rises(problem, theta, steps))
    return any(change.mean() > 0.5 or change.max() > 5 for change in changes)


def _rests_on_pole(problem: Problem, theta: np.ndarray) -> bool:
    """Whether a row is on an edge, and its loss rises at once inside it. A finite density's would hardly change."""
    steps = {at: 1e-11 * slot for at, slot in enumerate(problem.chain.slots(theta, _rows(problem)))}
    return any(
        (np.isinf(rises).any(axis=0) & (rises > 0.05).all(axis=0)).any() for rises in _rises(problem, theta, steps)
    )


def _narrow_steps(problem: Problem, theta: np.ndarray) -> dict[int, Any]:
    """The change of each slot that moves the density by the width of a spike."""
    loss, block = problem.loss, _rows(problem)
    size = np.abs(block.y).max() or 1.0
    share = max(_NARROW * (np.ptp(block.y) / size or 1.0), 256 * _EPSILON)
    steps = {}
    for at, (name, value) in enumerate(zip(loss.slot_unknowns, problem.chain.slots(theta, block), strict=True)):
        unit = loss.units.get(at)
        if unit is None and name not in loss.shaping:  # a term of a sum may be far larger than the sum
            steps[at] = share * value
        elif unit is not None and unit.power == 1 and name not in loss.bounded:
            steps[at] = share * size  # a location may be exactly 0
        elif unit is not None and not unit.is_pure_number:
            steps[at] = share * (unit.power * value + unit.shift)
    return steps


def _values_in_spike(problem: Problem, theta: np.ndarray) -> int:
    """How many different responses lie in a spike or at a pole; 0 if there is neither."""
    for rises in _rises(problem, theta, _narrow_steps(problem, theta)):
        lesser, greater = rises.min(axis=0), rises.max(axis=0)
        # Next to a pole the loss is a logarithm, which rises slowly.
        if (lesser > np.where(np.isinf(greater), 0.5, 5)).any():
            return len(np.unique(_rows(problem).y[np.abs(rises).min(axis=0) > 0.05]))
    return 0


def _disproportion(problem: Problem, theta: np.ndarray, free: np.ndarray) -> np.ndarray:
    """1 for each scale or shape that is far too large for the data, and -1 for each that is far too small."""
    y, direction = problem.small_sample.y, np.zeros_like(theta)
    size = np.abs(y).max() or 1.0
    lengths = np.array([size, np.ptp(y) or size])
    for slot, unit in problem.loss.units.items():
        operand, level = problem.chain.operands[slot], problem.chain.level(slot)
        if operand.labels and operand.design is None and operand.partner is None:
            at = free[(free >= operand.span.start) & (free < operand.span.stop)]
        else:
            at = free[free == level]
        if not len(at):
            continue
        values, ends = theta[at, None], np.isfinite(problem.space.ends[:, at[0]]).sum()
        if ends == 1:
            excess = np.log(np.abs(values) + 1e-300) - unit.power * np.log(lengths)
        elif not ends and unit.shift:
            excess = values - unit.of(lengths)
        elif not ends and unit.is_pure_number:
            excess = np.arcsinh(values)
        else:
            continue
        direction[at] = np.where(np.abs(excess).min(axis=1) > _FAR, np.sign(excess[:, 0]), 0)
    return direction
