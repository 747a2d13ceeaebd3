"""The likelihood's kinks and edges near a point, as hinges: a row adds cap·max(0, -gap) to the smooth local model."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from whyloss.fitting.data.rows import Block
from whyloss.fitting.objective.loss_traits import Switch
from whyloss.fitting.objective.problem import Problem

_BESIDE = 1e-11  # how far from a kink, relatively, its one-sided slopes are taken


class Hinge(NamedTuple):
    """One kink or edge of every row in a block."""

    gap: np.ndarray  # not negative at the point itself, but for rounding
    slopes: list[np.ndarray]  # of the gap, in the slots
    cap: np.ndarray  # the jump in the row's slope; inf for an edge
    side: np.ndarray


def _crossing(problem: Problem, switch: Switch, arguments: list[Any], block: Block, beside: float) -> tuple[Hinge, Any]:
    """A switch's hinge, and values of its linear argument that leave no doubt about each row's side."""
    chain, count, position = problem.chain, len(arguments) - 1, switch.linear_argument
    value, *slopes = (
        np.broadcast_to(part, len(block.y))
        for part in chain.formula(switch.formula, arguments[0], arguments[1:], block)
    )
    rate, current, slopes = slopes[position - 1], arguments[position], slopes[:count]
    distance = np.where(rate == 0, 0, value / rate)
    kink = current - distance
    nudge = np.sign(rate) * (beside * (np.abs(current) + np.abs(distance) + np.abs(distance).mean()) + 1e-100)

    def loss_at(place: np.ndarray) -> Any:
        y, *slots = (place if at == position else argument for at, argument in enumerate(arguments))
        return chain.row_derivatives(1, y, slots, block)

    above, below = loss_at(kink + nudge), loss_at(kink - nudge)
    pairs = zip(above.first, below.first, slopes, strict=True)
    jump = sum((right - left) * slope for right, left, slope in pairs) / sum(slope**2 for slope in slopes)
    # A row on its kink gets the same side however its predictor was rounded, which varies from block to block.
    side = np.where(value < -0.1 * np.abs(nudge * rate), -1.0, 1.0)
    # Where the slope falls, or a side is outside the support, there is no minimum to rest on.
    cap = np.where((jump > 0) & np.isfinite(jump + above.value + below.value), jump, 0) * problem.share
    clear = np.where(np.abs(distance) < np.abs(nudge), kink + side * nudge, current)
    return Hinge(side * value, [side * slope for slope in slopes], cap, side), clear


def hinges(problem: Problem, theta: np.ndarray, block: Block) -> tuple[list[Hinge], list[Any], np.ndarray]:
    """Return the hinges, (y, *slots) moved just off any kink to its gap's side, and the rows that were moved."""
    chain, found = problem.chain, []
    arguments = [block.y, *chain.slots(theta, block)]
    clear, moved = list(arguments), np.zeros(len(block.y), bool)
    for switch in problem.loss.switches:
        position = switch.linear_argument
        hinge, cleared = _crossing(problem, switch, arguments, block, _BESIDE)
        clear[position] = np.where(cleared == arguments[position], clear[position], cleared)
        moved |= cleared != arguments[position]
        found.append(hinge)
    for edge in problem.loss.edges:
        gap, *slopes = (
            np.broadcast_to(part, len(block.y)) for part in chain.formula(edge.formula, block.y, arguments[1:], block)
        )
        found.append(Hinge(gap, slopes, np.full(len(gap), np.inf), np.ones(len(gap))))
    return found, clear, moved


def is_kinked(problem: Problem, theta: np.ndarray) -> bool:
    """Whether slopes really jump at the constants' values: |r|^q has a kink at q = 1, and none at q = 1.5."""
    block = problem.small_sample.sample(64).whole
    arguments = [block.y, *problem.chain.slots(theta, block)]
    for switch in problem.loss.switches:
        near, far = (_crossing(problem, switch, arguments, block, beside)[0].cap for beside in (_BESIDE, 1e-5))
        if (near > 0.9 * far).any():
            return True
    return False
