"""The exact minimum of a convex quadratic plus hinges: g·s + s·Hs/2 + Σ max(0, -(gap + As))."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lstsq

from whyloss.fitting.objective.hessians import sizes
from whyloss.fitting.solvers.linear_algebra import cholesky

_ITERATIONS = 100
_CLOSE = 1e-13  # the duality gap, as a share of the first one, at which to stop without a certificate


class Minimum(NamedTuple):
    step: np.ndarray
    active: np.ndarray  # the hinges that are at their corner
    unique: bool


def hinged_minimum(gradient: np.ndarray, hessian: np.ndarray, gap: np.ndarray, rows: np.ndarray) -> Minimum | None:
    """Mehrotra's predictor-corrector method, until it shows which hinges are active. None if it finds no minimum.

    With gap + As = above - below and multipliers `pull` in [0, 1], the optimum has g + Hs = Aᵀ·pull,
    pull·above = 0 and (1 - pull)·below = 0.
    """
    count = len(gap)
    if not count:
        system = cholesky(hessian)
        return Minimum(-system.solved(gradient), np.zeros(0, bool), True) if system.regularity > 0 else None
    spread = np.abs(gap).mean() or 1.0
    step, pull, slack = np.zeros(len(gradient)), np.full(count, 0.5), np.full(count, 0.5)
    above, below = np.maximum(gap, 0) + spread, np.maximum(-gap, 0) + spread
    first, checked = None, np.inf
    for _ in range(_ITERATIONS):
        mean = (pull @ above + slack @ below) / (2 * count)
        first = first or mean
        imbalance = pull @ rows - gradient - hessian @ step
        resistance = above / pull + below / slack
        if mean < 1e-5 * first and (mean < checked / 30 or mean < _CLOSE * first):
            checked, active = mean, above + below < np.sqrt(mean * first)
            if (exact := _corner(gradient, hessian, gap, rows, step, pull, active)) is not None:
                return exact
            if mean < _CLOSE * first:
                return Minimum(step, active, True)
        root = rows / np.sqrt(resistance)[:, None]
        normal = root.T @ root + hessian
        system = cholesky(normal)
        if not system.regularity > 0:
            system = cholesky(normal + np.diag(1e-12 * sizes(normal) ** 2))
            if not system.regularity > 0:
                return None
        value = gap + rows @ step
        aim_above = aim_below = 0.0
        for corrected in (False, True):
            wanted = (aim_above / pull - aim_below / slack - value) / resistance
            move = system.solved(imbalance + wanted @ rows)
            more_pull = wanted - (rows @ move) / resistance
            grow_pull, grow_slack = more_pull / pull, -more_pull / slack
            more_above = aim_above / pull - above * (1 + grow_pull)
            more_below = aim_below / slack - below * (1 + grow_slack)
            dual = 0.9995 / max(0.9995, -grow_pull.min(), -grow_slack.min())
            primal = 0.9995 / max(0.9995, -(more_above / above).min(), -(more_below / below).min())
            if hessian.any():
                primal = dual = min(primal, dual)
            new_pull, new_slack = pull + dual * more_pull, slack - dual * more_pull
            new_above, new_below = above + primal * more_above, below + primal * more_below
            if not corrected:
                centre = mean * ((new_pull @ new_above + new_slack @ new_below) / (2 * count * mean)) ** 3
                aim_above, aim_below = centre - more_pull * more_above, centre + more_pull * more_below
        step, pull, slack, above, below = step + primal * move, new_pull, new_slack, new_above, new_below
        if not np.isfinite(step).all():
            return None
    return None


def _corner(
    gradient: np.ndarray,
    hessian: np.ndarray,
    gap: np.ndarray,
    rows: np.ndarray,
    step: np.ndarray,
    pull: np.ndarray,
    active: np.ndarray,
) -> Minimum | None:
    """The point at which the `active` hinges are exactly at their corners, if multipliers prove it optimal."""
    size = np.sqrt(np.einsum("ij,ij->j", rows, rows) + hessian.diagonal() * np.abs(gap).mean())
    size[size == 0] = 1
    tight, rough = rows[active] / size, gap + rows @ step
    norms = np.linalg.norm(tight, axis=1)
    norms[norms == 0] = 1
    padded = np.vstack([tight / norms[:, None], np.zeros((max(len(size) - len(tight), 0), len(size)))])
    left, values, right = np.linalg.svd(padded, full_matrices=False)
    rank = int((values > 1e-11 * values[0]).sum())
    left, values, across, along = left[: len(tight), :rank], values[:rank], right[:rank] / size, right[rank:] / size
    exact = step - ((rough[active] / norms) @ left / values) @ across
    crossed = ~active & (rough < 0)
    slope = gradient - crossed @ rows
    curved = 0
    if len(along):
        move, _, curved, _ = lstsq(along @ hessian @ along.T, along @ (slope + hessian @ exact), cond=1e-12)
        exact = exact - move @ along
    values_there = gap + rows @ exact
    rounding = 1e-12 * (np.abs(gap) + np.abs(rows) @ np.abs(exact)) + 1e-15 * np.abs(gap).mean()
    if (np.where(active, np.abs(values_there), np.where(crossed, values_there, -values_there)) > rounding).any():
        return None
    unmet = slope + hessian @ exact - pull[active] @ rows[active]
    multipliers = pull[active] + left @ (across @ unmet / values) / norms
    if np.abs(multipliers - 0.5).max(initial=0) > 0.5 + 1e-9:
        return None
    if np.abs(along @ unmet).max(initial=0) > 1e-10 * (np.sqrt(len(gap)) + np.abs(gradient / size).max()):
        return None
    return Minimum(exact, active, curved == len(along))
