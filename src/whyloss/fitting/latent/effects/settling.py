"""Maximise a marginal likelihood, and add quadrature nodes until it no longer changes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.latent.effects.laws import NormalEffects
from whyloss.fitting.latent.effects.quadrature import Marginal, Rule, gauss_hermite
from whyloss.fitting.latent.search import Coordinates, Descent, Point, descend
from whyloss.fitting.objective.protocol import Derivatives

_NODE_COUNTS = (5, 9, 15, 25, 41, 67, 109, 177)
_EXACT_COUNT = 3  # for a normal posterior, whose Hessian needs moments up to the fourth
_MOST_NODES = 20_000  # in a grid
_SETTLED = 1e-7  # the relative change in the log-likelihood from one count to the next
_ROUGH_GAIN, _FINE_GAIN = 0.05, 1e-8
_NO_EFFECT = 1e-4  # a scale that is less than this share of its standard error is 0

Penalty = Callable[[np.ndarray], Derivatives]


class Settled(NamedTuple):
    theta: np.ndarray
    hessian: np.ndarray
    at_zero: list[int]  # the positions of the scales that are 0
    nodes: int  # along each effect
    rule: Rule


def maximised(
    marginal: Marginal, penalty: Penalty, theta: np.ndarray, coordinates: Coordinates, free: np.ndarray, is_exact: bool
) -> Settled:
    """`is_exact` says that each group's posterior is normal."""
    dimensions, last = marginal.law.size, None
    counts = [count for count in ((_EXACT_COUNT,) if is_exact else _NODE_COUNTS) if count**dimensions <= _MOST_NODES]
    if len(counts) < (1 if is_exact else 2):
        raise WhylossError(
            f"{dimensions} effects in each group are too many to integrate out. Keep fewer random slopes."
        )

    def objective(rule: Rule, theta: np.ndarray) -> Derivatives:
        return marginal.derivatives(rule, theta).plus(penalty(theta))

    for count in counts:
        function = partial(objective, rule := gauss_hermite(count, dimensions))
        point = Point(theta, function(theta))
        if not np.isfinite(point.derivatives.value + point.derivatives.hessian.sum()):
            raise WhylossError("The marginal likelihood is 0 at the starting values. Give others, with start.")
        value = point.derivatives.value
        tolerance = _SETTLED * max(abs(value), len(marginal.modes))
        if is_exact or (last is not None and abs(value - last) <= tolerance):
            return _finished(descend(function, point, coordinates, free, _FINE_GAIN), marginal, count, rule)
        point = descend(function, point, coordinates, free, _ROUGH_GAIN).point
        theta, last = point.theta, point.derivatives.value
    raise WhylossError(
        f"The marginal likelihood has not settled with {counts[-1]} quadrature nodes for each effect. "
        "The effects' scale may grow without end, as when the responses within each group are all alike. "
        "Give that scale a value."
    )


def _finished(descent: Descent, marginal: Marginal, count: int, rule: Rule) -> Settled:
    if not descent.has_converged:
        raise WhylossError(
            "The search for the marginal likelihood's maximum did not converge. An unknown may be heading for an end "
            "of its domain. Give that one a value, or try other starting values."
        )
    theta, hessian, at_zero = descent.ahead.copy(), descent.point.derivatives.hessian, []
    if isinstance(marginal.law, NormalEffects):
        for position, _, coordinate in marginal.law.loadings:
            if coordinate is not None and theta[position] ** 2 * abs(hessian[position, position]) < _NO_EFFECT**2:
                theta[position] = 0.0
                at_zero.append(position)
    return Settled(theta, hessian, at_zero, count, rule)
