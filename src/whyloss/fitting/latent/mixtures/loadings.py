"""The greatest likelihood of rows whose covariance is W·Wᵀ + diag(noise), found from their scatter matrix alone."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize

_STARTS = 6
_NO_NOISE = 1e-6  # a noise scale, as a share of its column's; the search cannot tell one below this from 0
_FLAT = 1e-5  # the largest slope at a point that counts as a maximum


class Factors(NamedTuple):
    loadings: np.ndarray
    noise: np.ndarray  # a variance for each column

    @property
    def covariance(self) -> np.ndarray:
        return self.loadings @ self.loadings.T + np.diag(self.noise)

    def loss(self, scatter: np.ndarray) -> float:
        """-log likelihood of a row, on average."""
        root = linalg.cho_factor(self.covariance)
        log_determinant = 2.0 * np.log(root[0].diagonal()).sum()
        return float(len(scatter) * np.log(2 * np.pi) + log_determinant + linalg.cho_solve(root, scatter).trace()) / 2

    def information(self, scatter: np.ndarray) -> np.ndarray:
        """The Hessian of `loss` in the loadings, row by row, and then in the noise variances."""
        loadings, size = self.loadings, self.loadings.size
        inverse = linalg.inv(self.covariance)
        # For changes A and B in the covariance C it is tr(C⁻¹·A·middle·B), plus the slope times the bend of C itself.
        middle = inverse @ scatter @ inverse - inverse / 2
        slope = inverse / 2 - middle
        within, between = np.zeros((size, size)), np.zeros((size, len(scatter)))
        for one, other in ((inverse, middle), (middle, inverse)):
            left, right = one @ loadings, other @ loadings
            within += np.kron(one, loadings.T @ right) + np.einsum("ib,ja->iajb", left, right).reshape(size, size)
            between += np.einsum("ij,ja->iaj", one, right).reshape(size, -1)
        within += np.kron(slope, np.eye(loadings.shape[1]))
        return np.block([[within, between], [between.T, inverse * middle]])


def with_shared_noise(scatter: np.ndarray, rank: int) -> Factors:
    """The noise is the mean of the eigenvalues that the factors leave."""
    return with_known_noise(scatter, rank, np.full(len(scatter), linalg.eigvalsh(scatter)[:-rank].mean()))


def with_known_noise(scatter: np.ndarray, rank: int, noise: np.ndarray) -> Factors:
    """In units of the noise, each factor takes what its eigenvalue has above 1."""
    scales = np.sqrt(noise)
    sizes, directions = linalg.eigh(scatter / np.outer(scales, scales))
    excess = np.maximum(sizes[::-1][:rank] - 1.0, 0.0)
    return Factors(_signed(scales[:, None] * directions[:, ::-1][:, :rank] * np.sqrt(excess)), noise)


def with_own_noise(scatter: np.ndarray, rank: int, random: np.random.Generator) -> Factors | None:
    """The best of several searches over the noise scales, with the loadings at their best. None if none settles."""
    units = np.sqrt(scatter.diagonal())
    root = linalg.cholesky(scatter / np.outer(units, units), lower=True)
    whitener = linalg.solve_triangular(root, np.eye(len(root)), lower=True)

    def spectrum(scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The noise's share of the scatter in each direction, least first. It stays finite where a scale is 0."""
        return linalg.eigh((whitener * scales**2) @ whitener.T)

    def misfit(scales: np.ndarray) -> tuple[float, np.ndarray]:
        shares, directions = spectrum(scales)
        is_left = (np.arange(len(shares)) >= rank) | (shares > 1.0)
        shares, reach = np.maximum(shares[is_left], 1e-100), whitener.T @ directions[:, is_left]
        excess = 1.0 / shares - 1.0
        return float(np.sum(excess - np.log1p(excess))), -2.0 * scales * (reach**2 @ (excess / shares))

    unexplained = 1.0 / np.sqrt((whitener**2).sum(axis=0))  # by all the other columns, which no noise exceeds by much
    starts = [np.full(len(root), 0.9), *random.uniform(0.3, 1.0, (_STARTS - 1, len(root)))]
    options: Any = {"ftol": 0.0, "gtol": 1e-11, "maxiter": 2_000, "maxcor": 30}

    def scaled(shares: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = misfit(shares * unexplained)
        return value, slopes * unexplained

    runs = [optimize.minimize(scaled, start, jac=True, method="L-BFGS-B", options=options) for start in starts]
    settled = [run for run in runs if np.abs(run.jac).max() < _FLAT]
    if not settled:
        return None
    found = min(settled, key=lambda run: round(run.fun, 11)).x
    scales = np.where(np.abs(found) < _NO_NOISE, 0.0, found * unexplained)
    shares, directions = spectrum(scales)
    loadings = root @ directions[:, :rank] * np.sqrt(np.maximum(1.0 - shares[:rank], 0.0))
    return Factors(_signed(units[:, None] * loadings), (units * scales) ** 2)


def _signed(loadings: np.ndarray) -> np.ndarray:
    """Each factor's largest loading is positive."""
    largest = loadings[np.abs(loadings).argmax(axis=0), np.arange(loadings.shape[1])]
    return loadings * np.where(largest < 0.0, -1.0, 1.0)
