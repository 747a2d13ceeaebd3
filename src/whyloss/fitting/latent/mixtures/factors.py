"""Fit probabilistic PCA and factor analysis: a row's normal factors, integrated out of a normal vector."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.analysis.factor_models import FactorModel
from whyloss.fitting.latent.marginal_fit import inverse_hessian
from whyloss.fitting.latent.mixtures.loadings import Factors, with_known_noise, with_own_noise, with_shared_noise
from whyloss.fitting.latent.mixtures.result import Maximum, RowLatentFit
from whyloss.fitting.latent.task import Task


def fit_factors(task: Task, model: FactorModel, seed: int) -> RowLatentFit:
    parameters, data = task.parameters, task.data
    if not np.isfinite(data.y).all():
        raise WhylossError(f"{parameters.structure.assumptions.response} must be finite.")
    at_loadings, count = parameters.shown(model.loadings), data.total_weight
    width, rank = at_loadings.shape
    mean = np.average(data.y, axis=0, weights=data.weights) if model.mean else np.zeros(width)
    centred = data.y - mean if data.weights is None else (data.y - mean) * np.sqrt(data.weights)[:, None]
    scatter = centred.T @ centred / count
    at_scales = parameters.shown(model.scale.name).ravel() if model.scale is not None else np.zeros(0, np.intp)
    factor, power = model.noise_law(parameters.coding.binding.numbers)
    found = _best(scatter, rank, len(at_scales), factor, np.random.default_rng(seed))

    theta = np.zeros(parameters.size)
    theta[at_loadings], theta[at_scales] = found.loadings, (found.noise[: len(at_scales)] / factor) ** (1 / power)
    at_mean = parameters.shown(model.mean) if model.mean else np.zeros(0, np.intp)
    theta[at_mean] = mean[: len(at_mean)]

    def covariance() -> np.ndarray | None:
        # The noise variances as functions of the scales. One at 0 is held there.
        slopes = power * found.noise / np.where(found.noise > 0, theta[at_scales] if len(at_scales) else 1.0, 1.0)
        moves = linalg.block_diag(np.eye(at_loadings.size), slopes[:, None] * _reach(width, len(at_scales)))
        at = np.concatenate([at_loadings.ravel(), at_scales])
        hessian = count * moves.T @ found.information(scatter) @ moves
        # Turning the factors changes nothing, so enough loadings are held to stop that.
        is_held = np.zeros(at_loadings.shape, bool)
        is_held[linalg.qr(found.loadings.T, pivoting=True)[2][:rank]] = np.tri(rank, k=-1).T
        inverse = inverse_hessian(hessian, np.flatnonzero(np.append(~is_held, theta[at_scales] != 0.0)))
        if inverse is None:
            return None
        whole = np.zeros((parameters.size, parameters.size))
        whole[np.ix_(at, at)] = inverse
        whole[np.ix_(at_mean, at_mean)] = found.covariance[: len(at_mean), : len(at_mean)] / count
        if rank > 1:  # no single loading is determined
            whole[at_loadings.ravel(), :] = whole[:, at_loadings.ravel()] = np.nan
        return whole

    loss, unknowns = (
        count * found.loss(scatter),
        at_loadings.size - rank * (rank - 1) // 2 + len(at_scales) + len(at_mean),
    )
    is_searched = len(at_scales) > 1
    method = "quasi-Newton over the noise, with the loadings in closed form" if is_searched else "closed form"
    return RowLatentFit(task, Maximum(theta, -loss, loss, unknowns, method, is_searched, covariance))


def _reach(width: int, scales: int) -> np.ndarray:
    """Which columns each unknown scale is that of."""
    return np.eye(width) if scales == width else np.ones((width, scales))


def _best(scatter: np.ndarray, rank: int, scales: int, known: float, random: np.random.Generator) -> Factors:
    width = len(scatter)
    most = width - 1 if scales < 2 else max(k for k in range(width) if (width - k) ** 2 >= width + k)
    if rank > most:
        raise WhylossError(f"{width} columns can determine at most {most} factors, and sizes gives {rank}. Use fewer.")
    if not scales:
        return with_known_noise(scatter, rank, np.full(width, known))
    units = np.sqrt(scatter.diagonal()) if scales > 1 else np.ones(width)
    spectrum = linalg.eigvalsh(scatter / np.outer(units, units)) if units.all() else np.zeros(width)
    if not spectrum[0 if scales > 1 else -rank - 1] > 1e-13 * spectrum[-1]:
        raise WhylossError(
            "The noise would collapse to 0, where the likelihood has no bound: some columns are constant or follow "
            "exactly from the others, or there are too few rows. Drop such columns, or use fewer factors."
        )
    found = with_shared_noise(scatter, rank) if scales == 1 else with_own_noise(scatter, rank, random)
    if found is None:
        raise WhylossError("The search for the noise scales did not settle from any start. Use fewer factors.")
    return found
