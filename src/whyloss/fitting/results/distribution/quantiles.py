"""Invert a law's tails: the least y for which P(Y ≤ y) reaches a level."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special
from scipy.optimize.elementwise import find_root

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.results.distribution.row_laws import RowLaw, Table

_DOUBLINGS = 11  # of a logarithm, which take it past the range of floating point
_FAR = 64.0  # a logarithm; beyond it a formula may overflow, where its tail has long been negligible
_TIE = 1e-13  # the relative rounding error in a level that lies exactly on a step

Shortfall = Callable[
    [np.ndarray, np.ndarray], np.ndarray
]  # of (y, rows). It rises with y, and is ≥ 0 from the quantile on


def quantiles(law: RowLaw, levels: np.ndarray, table: Table, upper: bool) -> np.ndarray:
    """`levels` are those of the upper tail if `upper`. Each is found from the smaller tail, which keeps its digits."""
    found, (lowest, highest) = np.full(len(levels), np.nan), law.ends(table)
    for level, end in ((0.0, highest), (1.0, lowest)) if upper else ((0.0, lowest), (1.0, highest)):
        found[levels == level] = end[levels == level]
    small, large = (levels > 0) & (levels <= 0.5), (levels > 0.5) & (levels < 1)
    for chosen, share, side in ((small, levels, upper), (large, 1 - levels, not upper)):
        if chosen.any():
            # 1 - level carries the rounding error of a number near 1.
            slack = _TIE * share[chosen] + (0.0 if chosen is small else 2.0**-53) if law.is_discrete else 0.0
            found[chosen] = _from_tail(law, share[chosen] + (slack if side else -slack), table[:, chosen], side)
    return found


def _from_tail(law: RowLaw, levels: np.ndarray, table: Table, upper: bool) -> np.ndarray:
    log_levels, (lowest, highest) = np.log(levels), law.ends(table)
    if law.is_discrete:  # the search starts just below the first whole number
        lowest, highest = lowest - 1, np.full(len(levels), np.inf)

    def shortfall(y: np.ndarray, rows: np.ndarray) -> np.ndarray:
        gap = law.log_tail(y, table[:, rows], upper) - log_levels[rows]
        return np.clip(-gap if upper else gap, -1e4, 1e4)

    def along(t: np.ndarray, rows: np.ndarray) -> np.ndarray:
        gap = shortfall(_spread(t, lowest[rows], highest[rows]), rows)
        return np.where(np.isnan(gap) & (np.abs(t) >= _FAR), np.sign(t), gap)

    found, rows = np.full(len(levels), np.nan), np.arange(len(levels))
    for place in law.atoms(table):
        tail, mass = np.exp(law.log_tail(place, table, upper)), np.exp(law.log_density(place, table))
        within = (tail <= levels) & (levels < tail + mass) if upper else (tail - mass < levels) & (levels <= tail)
        found[within] = place[within]
    if len(rows := rows[np.isnan(found)]):
        low, high = _bracket(along, rows)
        if law.is_discrete:
            low, high = (np.floor(_spread(t, lowest[rows], highest[rows])) for t in (low, high))
            found[rows] = _least_whole(shortfall, low, high, rows)
        else:
            root = find_root(along, (low, high), args=(rows,), tolerances={"xatol": 1e-30})
            found[rows] = _spread(np.where(root.success, root.x, np.nan), lowest[rows], highest[rows])
    if np.isnan(found).any():
        raise WhylossError(
            f"The CDF could not be inverted at a tail of {levels[np.isnan(found)][0]:g}. Ask for a less extreme level."
        )
    return np.where(np.abs(found) > 1e300, np.copysign(np.inf, found), found)


def _spread(t: np.ndarray, lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
    """A rising map from the real line onto a support, on which every order of magnitude has equal room."""
    has_lowest, has_highest = np.isfinite(lowest), np.isfinite(highest)
    return np.select(
        [has_lowest & has_highest, has_lowest, has_highest],
        [lowest * special.expit(-t) + highest * special.expit(t), lowest + np.exp(t), highest - np.exp(-t)],
        np.sinh(t),
    )


def _bracket(along: Shortfall, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, points on either side of the quantile."""
    low, high = np.full(len(rows), -1.0), np.full(len(rows), 1.0)
    for outer, inner, is_beyond in ((high, low, np.less), (low, high, np.greater_equal)):
        moving = np.arange(len(rows))
        for _ in range(_DOUBLINGS):
            if not len(moving := moving[is_beyond(along(outer[moving], rows[moving]), 0.0)]):
                break
            inner[moving] = outer[moving]
            outer[moving] *= 2.0
    return low, high


def _least_whole(shortfall: Shortfall, low: np.ndarray, high: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Bisect between a whole number that falls short and one that does not."""
    while True:
        middle = np.floor(low / 2 + high / 2)
        if not len(open_ := np.flatnonzero((low < middle) & (middle < high))):
            return high
        reaches = shortfall(middle[open_], rows[open_]) >= 0
        high[open_[reaches]], low[open_[~reaches]] = middle[open_[reaches]], middle[open_[~reaches]]
