"""Fit a model with random effects, and give the result in the unknowns that users named."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.analysis.formulas import evaluated
from whyloss.fitting.analysis.problems import chain_of
from whyloss.fitting.latent.effects.layout import Layout
from whyloss.fitting.latent.effects.quadrature import Marginal
from whyloss.fitting.latent.effects.settling import Settled, maximised
from whyloss.fitting.latent.effects.starts import start
from whyloss.fitting.latent.marginal_fit import MarginalFit, Outcome, Profile, inverse_hessian
from whyloss.fitting.latent.search import Coordinates
from whyloss.fitting.latent.task import Task
from whyloss.fitting.objective.protocol import Derivatives


def fit_effects(task: Task) -> MarginalFit:
    layout = Layout(task)
    model, marginal = layout.model, layout.marginal()
    is_exact = model.is_quadratic and model.normal is not None
    theta = start(layout, marginal)
    settled = maximised(marginal, layout.penalty, theta, Coordinates(layout.ends), layout.free, is_exact)
    settled = _with_positive_diagonal(layout, settled)
    marginal.modes[:] = 0.0  # some have changed their signs
    value, means, deviations = marginal.summary(settled.rule, settled.theta)

    estimate, errors = np.zeros((2, task.parameters.size))
    natural, covariance = _natural(layout, settled)
    estimate[layout.places], errors[layout.places] = natural, np.sqrt(covariance.diagonal())
    span = task.parameters.spans[model.name]  # which leaves out the group that compression adds
    estimate[span], errors[span] = (one.ravel()[: span.stop - span.start] for one in (means, deviations))
    nll, shown = value + _dropped_terms(task, estimate), layout.pooled.shown_positions
    how = "exactly" if is_exact else f"with {settled.nodes} adaptive Gauss-Hermite nodes"
    outcome = Outcome(
        theta=estimate,
        errors=errors,
        covariance=covariance[np.ix_(shown, shown)],
        log_likelihood=-nll,
        objective=nll + layout.penalty(settled.theta).value,
        unknowns=len(layout.free),
        method=f"integrating out {model.name} {how}",
        limits=partial(_limits, layout, marginal, settled),
    )
    return MarginalFit(task, outcome)


def _with_positive_diagonal(layout: Layout, settled: Settled) -> Settled:
    """A column of the covariance's root may change its sign freely."""
    theta, signs = settled.theta, np.ones(len(settled.theta))
    negative = {one.coordinate for one in layout.root if one.entry == one.coordinate and theta[one.position] < 0}
    signs[[one.position for one in layout.root if one.coordinate in negative]] = -1.0
    return settled._replace(theta=theta * signs + 0.0, hessian=settled.hessian * np.outer(signs, signs))


def _natural(layout: Layout, settled: Settled) -> tuple[np.ndarray, np.ndarray]:
    """The unknowns as users know them, and their covariance. A scale of 0 has none, and the rest hold it fixed."""
    arrays, theta = layout.pooled.arrays, settled.theta
    is_singular = any(one.position in settled.at_zero for one in layout.root if one.entry == one.coordinate)
    covariance = inverse_hessian(settled.hessian, np.setdiff1d(layout.free, settled.at_zero if is_singular else []))
    if covariance is None:
        raise WhylossError(
            f"The data cannot tell the spread of {layout.model.name} from the other unknowns, as when each group has "
            "one row. Give that spread a value, or use coarser groups."
        )
    natural, jacobian = arrays.natural(theta), arrays.natural_moves(theta, np.eye(len(theta)))
    if normal := layout.scalar_normal:
        (at,) = layout.scales
        natural[at] = normal.unknown_from(theta[at], layout.numbers)
        jacobian[at, at] = natural[at] / theta[at] / normal.power if theta[at] else 0.0
    covariance = jacobian @ covariance @ jacobian.T
    if is_singular:
        covariance[layout.scales, :] = covariance[:, layout.scales] = np.nan
    return natural, covariance


def _dropped_terms(task: Task, estimate: np.ndarray) -> float:
    """The constant terms of -log density that J leaves out. Finding them confirms the module's range too."""
    parameters, structure = task.parameters, task.parameters.structure
    try:
        (nll,) = task.data.total(partial(chain_of(parameters, structure.modules.compiled()).total_nll, estimate))
    except ValueError as error:
        raise WhylossError(f"The estimate lies where this model's code could not be verified: {error}") from None
    (kept,) = task.data.total(partial(chain_of(parameters, structure.module).data_term, 0, estimate))
    return float(nll - evaluated(structure.derivation.data.weight, parameters.coding.binding.numbers) * kept)


def _limits(layout: Layout, marginal: Marginal, settled: Settled, position: int, reach: float) -> list[float] | None:
    """The profile's limits. A group's effect has only those of its posterior deviation."""
    if layout.task.parameters.among([layout.model.name])[position]:
        return None
    at = int(np.flatnonzero(layout.places == position)[0])

    def function(theta: np.ndarray) -> Derivatives:
        return marginal.derivatives(settled.rule, theta).plus(layout.penalty(theta))

    profile = Profile(function, settled.theta, layout.ends, layout.free)
    covariance = inverse_hessian(settled.hessian, layout.free)
    step = reach * math.sqrt(abs(1 / settled.hessian[at, at]) if covariance is None else covariance[at, at])
    normal = layout.scalar_normal
    if normal is None or at not in layout.scales:
        return [profile.limit(at, side * step, reach, layout.ends[int(side > 0), at]) for side in (-1, 1)]
    lower = profile.limit(at, -step, reach, 0.0, may_reach=True) if settled.theta[at] else 0.0
    scales = lower, profile.limit(at, step, reach, np.inf)
    return sorted(normal.unknown_from(scale, layout.numbers) for scale in scales)
