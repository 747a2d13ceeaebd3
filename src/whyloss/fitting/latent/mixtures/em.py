"""EM, with Varadhan and Roland's squared extrapolation between its steps."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from whyloss.fitting.latent.mixtures.marginal import Marginal, State

_FIRST_REACH, _GROWTH = 4.0, 4.0


class Run(NamedTuple):
    state: State
    has_converged: bool


def climb(marginal: Marginal, state: State, cycles: int, tolerance: float) -> Run | None:
    """Go on until the rows' losses are within `tolerance` of their limits. None if a class collapses on the way.

    Steps are measured by those losses, which have no units, and the objective never rises.
    """
    longest = _FIRST_REACH
    for _ in range(cycles):
        first = marginal.step(state)
        second = first and marginal.step(first)
        if first is None or second is None:
            return None
        change = _size(first.losses - state.losses, marginal)
        bend = _size(second.losses - 2.0 * first.losses + state.losses, marginal)
        reach = max(change / bend, 1.0) if bend else 1.0  # how many such steps the rest of the way is worth
        if _size(second.losses - first.losses, marginal) * min(reach, 1e4) < tolerance:
            return Run(second, True)
        reach, step = min(reach, longest), first.theta - state.theta
        leap = state.theta + 2.0 * reach * step + reach**2 * (second.theta - first.theta - step)
        landed = marginal.e_step(leap) if reach > 1.1 else None
        if landed is not None and landed.value <= second.value:
            state, longest = landed, longest * (_GROWTH if reach == longest else 1.0)
        else:
            state, longest = second, max(longest / _GROWTH, 2.0)
    return Run(state, False)


def _size(changes: np.ndarray, marginal: Marginal) -> float:
    return float(np.sqrt(changes**2 @ marginal.counts / marginal.rows.total_weight))
