"""Start from the fit in which all groups share their effects, with scales that suit what it leaves unexplained."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from whyloss.derive.symbolic.domains import REAL
from whyloss.fitting.latent.effects.layout import Layout
from whyloss.fitting.latent.effects.quadrature import Marginal, gauss_hermite
from whyloss.fitting.objective.penalty import Penalty
from whyloss.fitting.objective.problem import ROUGH, Problem
from whyloss.fitting.results.diagnosis import explained
from whyloss.fitting.solvers.outcomes import Failure
from whyloss.fitting.solvers.search.solve import optimum

_SAMPLE = 2_000  # rows


def start(layout: Layout, marginal: Marginal) -> np.ndarray:
    pooled, law, given = layout.pooled, layout.law, layout.task.given[layout.places]
    in_likelihood = pooled.among(slot.unknown.name for slot in layout.model.fixed)
    centres = [one for one in law.loadings if one.coordinate is None and not in_likelihood[one.position]]
    neutral = np.where(np.isnan(given), pooled.neutral, given)
    neutral[layout.own] = law.effects(neutral, np.zeros((1, law.size)))[0]

    moving = layout.free[in_likelihood[layout.free]]
    is_real = layout.model.prior.factor.law.support == REAL
    # Effects whose own centre is unknown stand in for an intercept.
    if centres or (layout.model.normal is None and is_real and not pooled.intercepts):
        moving = np.union1d(moving, layout.own)
    opened = neutral.copy()
    opened[moving] = given[moving]
    theta = _pooled_optimum(layout, opened, moving, neutral)
    for position, entry, _ in centres:
        theta[position] = theta[layout.own[entry]]

    if np.isnan(given[layout.scales]).any():
        scales = _usual_steps(marginal, theta)
        for position, entry, coordinate in layout.root:
            theta[position] = scales[entry] if entry == coordinate else 0.0
    elif normal := layout.scalar_normal:
        theta[layout.scales] = normal.scale_from(given[layout.scales], layout.numbers)
    return theta


def _pooled_optimum(layout: Layout, given: np.ndarray, moving: np.ndarray, neutral: np.ndarray) -> np.ndarray:
    traits = replace(layout.structure.traits, penalized=frozenset(), in_priors=frozenset(), lambda_covers={})
    pooled, data = layout.pooled, layout.task.data
    problem = Problem(traits, pooled, layout.chain(), Penalty(pooled, {}), data, layout.numbers, data.total_weight)
    if data.count > 2 * _SAMPLE:
        with suppress(Failure):  # a sample may be separated or collinear when the whole is not
            return optimum(problem.on_sample(_SAMPLE), given, moving).theta
    try:
        return optimum(replace(problem, precision=ROUGH), given, moving).theta
    except Failure as failure:
        if layout.priors and failure.kind in ("flat", "runaway"):  # which a prior may settle
            return neutral
        raise explained(failure, problem, pooled, not np.isnan(layout.task.given).all()) from None


def _usual_steps(marginal: Marginal, theta: np.ndarray) -> np.ndarray:
    """For each effect, the usual size of the Newton step that a group would take by itself from the centre."""
    law = marginal.law
    gains, totals = np.zeros((2, law.size))
    for batch in marginal.batches(gauss_hermite(1, 1)):
        effects = law.effects(theta, np.zeros((batch.group_count, 1, law.size)))
        losses, random = batch.losses(marginal.kernel, 2, batch.slots(theta), effects), len(batch.rows.fixed)
        slopes = batch.summed(losses.first[random], "z")[:, :, 0]
        bends = np.abs(losses.second[random, random]) + 1e-3 * losses.first[random] ** 2  # so that none is 0
        curvatures = batch.summed(bends, "zz")[:, :: law.size + 1, 0]
        gains += np.nansum(slopes**2 / curvatures, axis=0)
        totals += curvatures.sum(axis=0)
    return np.nan_to_num(np.sqrt(gains / totals), nan=1.0, posinf=1.0)
