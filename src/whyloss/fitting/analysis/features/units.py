"""How each slot changes with the response's unit, so that starting values can follow the data into any unit.

Multiplying the response by c multiplies a location or a scale by c and a rate by 1/c, and adds log c to the logarithm
of a scale. In general a slot s moves at the speed power·s + shift as log c grows. The speeds that leave the density's
shape unchanged solve a linear system, whose coefficients are the slopes of `nll` at sampled points.
"""

from __future__ import annotations

from collections.abc import Mapping
from types import ModuleType

import numpy as np
import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.symbolic.sampling import Sampler
from whyloss.fitting.objective.loss_traits import Unit

_STEP = 1e-5  # of the central differences
_EXACT = 1e-4  # a smaller misfit is put down to those differences


def slot_units(
    assumptions: Assumptions, module: ModuleType, measured: sp.Symbol, absorbed: Mapping[sp.Symbol, sp.Symbol]
) -> dict[int, Unit]:
    """How each slot follows the unit of `measured`, by position, wherever the density determines that.

    With the response, constants such as limits may change too. With a per-row constant, only the slots do.
    Each slot in `absorbed` is held at 0, with its value moved into the predictor that it is added to.
    """
    likelihood, response = assumptions.likelihood, assumptions.response
    if assumptions.domains[measured].discrete:
        return {}
    slots = [slot.symbol for slot in likelihood.slots]
    constants = [constant.symbol for constant in assumptions.likelihood_constants]
    symbols, own = [response, *slots, *constants], [slot for slot in slots if slot not in absorbed]
    moving = [measured, *own]
    if measured == response:
        moving += [symbol for symbol in constants if not assumptions.domains[symbol].discrete]
    domains = {symbol: assumptions.domains[symbol] for symbol in symbols[1:]}
    sampler = Sampler(domains | {response: likelihood.law.support}, likelihood.requirements)
    positions = [symbols.index(symbol) for symbol in moving]
    try:
        # Two responses share each draw of the rest. Their difference is free of the normalising factor, where a
        # limit that is typed as a number would keep its own unit.
        firsts = [sampler.draw() for _ in range(4 * len(moving) + 8)]
        seconds = [sampler.draw({symbol: first[symbol] for symbol in domains}) for first in firsts]
        points = np.array([[[point[symbol] for point in half] for half in (firsts, seconds)] for symbol in symbols])
        for intercept, predictor in absorbed.items():
            points[symbols.index(predictor)] += points[symbols.index(intercept)]
            points[symbols.index(intercept)] = 0
        slopes = np.array([_slope(module, points, at) for at in positions])
    except (ValueError, WhylossError):  # the module refuses a point, or there is no room for a second response
        return {}
    stretches = points[positions] * slopes
    speeds = _speeds(np.diff([*stretches[1:], *slopes[1:]], axis=1)[:, 0].T, -np.diff(stretches[0], axis=0)[0])
    pairs = zip(own, speeds.reshape(2, -1).T, strict=False)
    return {slots.index(slot): Unit(*pair.tolist()) for slot, pair in pairs if np.isfinite(pair).all()}


def _slope(module: ModuleType, points: np.ndarray, at: int) -> np.ndarray:
    step = np.zeros_like(points)
    step[at] = _STEP * points[at]
    above, below = (module.nll(*(points + side * step).reshape(len(points), -1)) for side in (1, -1))
    return (above - below).reshape(2, -1) / (2 * step[at])


def _speeds(matrix: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The solution of matrix·speeds = target, with NaN for each entry that it does not determine."""
    sizes = np.linalg.norm(np.column_stack([matrix, target]), axis=1)
    usable = np.isfinite(sizes) & (sizes > _EXACT)
    matrix, target = matrix[usable] / sizes[usable, None], target[usable] / sizes[usable]
    inverse = np.linalg.pinv(matrix, 1e-7)
    speeds = inverse @ target
    if np.abs(matrix @ speeds - target).max(initial=0) > _EXACT:
        return np.full(len(speeds), np.nan)
    return np.where((inverse @ matrix).diagonal() > 1 - _EXACT, speeds.round(3), np.nan)
