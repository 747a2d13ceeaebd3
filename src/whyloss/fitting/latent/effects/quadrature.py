"""The marginal likelihood of groups, by adaptive Gauss-Hermite quadrature over each group's effects.

With H the joint -log density of a group's rows and effects, the group's term is -log ∫exp(-H). Its gradient is E[∇H]
and its Hessian E[∇²H] - Cov[∇H], over the effects' posterior, so one set of nodes gives all three.
"""

from __future__ import annotations

import math
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from whyloss.codegen.runtime.chain_rule import _Derivatives, _gram
from whyloss.fitting.latent.effects.groups import Batch, GroupedRows, Kernel, batches
from whyloss.fitting.latent.effects.laws import EffectLaw
from whyloss.fitting.objective.protocol import Derivatives

_AT_ONCE = 100_000  # rows times nodes
_MOST_MODE_STEPS = 60
_NEAR_MODE = 1e-3  # the gain of a last step; the nodes need only lie near the mode
_NEGLIGIBLE = -36.0  # the log of the weight of a corner of a grid, beside that of its centre


class Rule(NamedTuple):
    """∫f(x)dx ≈ Σ exp(log_weights)·f(nodes), for an f that is near a standard normal density."""

    nodes: np.ndarray
    log_weights: np.ndarray


@cache
def gauss_hermite(count: int, dimensions: int) -> Rule:
    points, weights = special.roots_hermitenorm(count)
    grid = np.array(list(product(range(count), repeat=dimensions)))
    nodes, logs = points[grid], np.log(weights)[grid].sum(axis=1)
    kept = (logs > logs.max() + _NEGLIGIBLE) | (dimensions == 1)
    return Rule(nodes[kept], (logs + (nodes**2).sum(axis=1) / 2)[kept])


class Posterior(NamedTuple):
    """At each node of each group of a batch."""

    value: float  # -log of the batch's marginal likelihood
    t: np.ndarray
    effects: np.ndarray
    shares: np.ndarray
    losses: _Derivatives
    energy: _Derivatives


class Marginal:
    """-log of the marginal likelihood. It remembers each group's mode, as the start of the next search for it."""

    def __init__(self, rows: GroupedRows, kernel: Kernel, law: EffectLaw, size: int) -> None:
        self.rows, self.kernel, self.law, self.size = rows, kernel, law, size
        self.modes = np.zeros((int(rows.groups.max()) + 1, law.size))
        self._batches: dict[int, list[Batch]] = {}

    def batches(self, rule: Rule) -> list[Batch]:
        """Rules of like size share their batches."""
        size = max(_AT_ONCE // 16 ** round(math.log(max(len(rule.nodes), 4), 16)), 1)
        if size not in self._batches:
            self._batches = {size: batches(self.rows, size)}
        return self._batches[size]

    def derivatives(self, rule: Rule, theta: np.ndarray) -> Derivatives:
        value, gradient, hessian = 0.0, np.zeros(self.size), np.zeros((self.size, self.size))
        for batch in self.batches(rule):
            found = self._posterior(batch, rule, theta, 2)
            if not math.isfinite(found.value):
                return Derivatives(math.inf, gradient, hessian)
            scores = self._scores(batch, found)
            means = np.einsum("gpq,gq->gp", scores, found.shares)
            spread = (scores - means[:, :, None]) * np.sqrt(found.shares)[:, None]
            value, gradient = value + found.value, gradient + means.sum(axis=0)
            hessian += self._mean_curvature(batch, found) - np.tensordot(spread, spread, ((0, 2), (0, 2)))
        return Derivatives(value, gradient, hessian)

    def summary(self, rule: Rule, theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The value, and the posterior means and standard deviations of each group's effects."""
        value, (means, variances) = 0.0, np.empty((2, *self.modes.shape))
        for batch in self.batches(rule):
            found = self._posterior(batch, rule, theta, 0)
            effects = np.where(found.shares[:, :, None] > 0, found.effects, 0.0)
            means[batch.span] = np.einsum("gq,gqa->ga", found.shares, effects)
            variances[batch.span] = np.einsum("gq,gqa->ga", found.shares, (effects - means[batch.span, None]) ** 2)
            value += found.value
        return value, means, np.sqrt(variances)

    def _posterior(self, batch: Batch, rule: Rule, theta: np.ndarray, order: int) -> Posterior:
        slots = batch.slots(theta)
        modes, curvatures, axes = self._modes(batch, theta, slots)
        t = modes[:, None] + np.einsum("gab,qb->gqa", axes / np.sqrt(curvatures)[:, None], rule.nodes)
        effects = self.law.effects(theta, t)
        losses, energy = batch.losses(self.kernel, order, slots, effects), self.law.energy(theta, t, order)
        logs = rule.log_weights - batch.summed(losses.value)[:, 0] - energy.value
        if not np.isfinite(logs).all():  # a node outside the model's domain has no weight, and no derivatives
            logs, losses, energy = np.where(np.isnan(logs), -np.inf, logs), _finite(losses), _finite(energy)
        highest = logs.max(axis=1, keepdims=True)
        shares = np.exp(logs - highest)
        totals = shares.sum(axis=1, keepdims=True)
        value = float(np.log(curvatures).sum() / 2 - highest.sum() - np.log(totals).sum())
        if math.isfinite(value):
            self.modes[batch.span] = modes
        return Posterior(value, t, effects, shares / totals, losses, energy)

    def _modes(self, batch: Batch, theta: np.ndarray, slots: list[np.ndarray]) -> tuple[np.ndarray, ...]:
        """Each group's mode by Newton's method, with the curvatures there along their principal axes."""
        law, random = self.law, len(slots)
        t, step = self.modes[batch.span].copy(), np.zeros((batch.group_count, law.size))
        least = np.full(batch.group_count, np.inf)
        curvatures, axes = np.ones_like(t), np.tile(np.eye(law.size), (len(t), 1, 1))
        for _ in range(_MOST_MODE_STEPS):
            trial = t + step
            losses = batch.losses(self.kernel, 2, slots, law.effects(theta, trial)[:, None])
            value = batch.summed(losses.value)[:, 0, 0] + law.energy(theta, trial, 0).value
            slope = batch.summed(losses.first[random], "z")[:, :, 0]
            curvature = batch.summed(losses.second[random, random], "zz").reshape(-1, law.size, law.size)
            slope, curvature = law.joined(theta, trial, slope, curvature)
            is_better = (value <= least + 1e-9) & np.isfinite(value + curvature.sum(axis=(1, 2)))
            # A group that overshot halves its step. One that started outside the domain heads for the centre.
            step = np.where(np.isfinite(least)[:, None], step / 2, -(t - step) / 2)
            t[is_better], least[is_better] = trial[is_better], value[is_better]
            curvatures[is_better], axes[is_better] = _principal(curvature[is_better])
            along = np.einsum("gab,ga->gb", axes[is_better], slope[is_better]) / curvatures[is_better]
            step[is_better] = -np.einsum("gab,gb->ga", axes[is_better], along)
            if np.all(np.einsum("gab,ga->gb", axes, step) ** 2 * curvatures < _NEAR_MODE) and np.isfinite(least).all():
                return t + step, curvatures, axes
        return t, curvatures, axes

    def _scores(self, batch: Batch, found: Posterior) -> np.ndarray:
        """∇H, with the axes group, unknown and node."""
        scores = np.zeros((batch.group_count, self.size, found.shares.shape[1]))
        for at, slot in enumerate(batch.rows.fixed):
            scores[:, slot.positions] += batch.summed(found.losses.first[at], at)
        by_entry = batch.summed(found.losses.first[-1], "z")
        for position, entry, coordinate in self.law.loadings:
            scores[:, position] += by_entry[:, entry] * _factor(found.t, coordinate)
        for position, slope in zip(self.law.positions, found.energy.first, strict=True):
            scores[:, position] += slope
        return scores

    def _mean_curvature(self, batch: Batch, found: Posterior) -> np.ndarray:
        """E[∇²H], added up over the groups."""
        hessian, fixed, law = np.zeros((self.size, self.size)), batch.rows.fixed, self.law
        second, random = found.losses.second, len(fixed)

        def add(rows: object, columns: object, block: np.ndarray | float, mirrored: bool) -> None:
            at = np.ix_(np.ravel(rows), np.ravel(columns))  # type: ignore[call-overload]
            hessian[at] += np.reshape(block, hessian[at].shape)
            if mirrored:
                hessian.T[at] += np.reshape(block, hessian[at].shape)

        def by_row(term: np.ndarray, shares: np.ndarray) -> np.ndarray:
            return np.einsum("iq,iq->i", term, shares) * batch.weights

        shares = found.shares.take(batch.member, axis=0)
        for (a, b), term in second.items():
            if b < random:
                block = _gram(fixed[a].design, by_row(term, shares), fixed[b].design)
                add(fixed[a].positions, fixed[b].positions, block, a != b)
        by_entries = batch.summed(second[random, random], "zz").reshape(batch.group_count, law.size, law.size, -1)
        for one in law.loadings:
            loaded = found.shares * _factor(found.t, one.coordinate)
            loaded_rows = loaded.take(batch.member, axis=0)
            for a, slot in enumerate(fixed):
                middle = by_row(second[a, random], loaded_rows) * batch.rows.z[:, one.entry]
                add(slot.positions, one.position, middle @ slot.design, True)
            for other in law.loadings:
                term = by_entries[:, one.entry, other.entry] * _factor(found.t, other.coordinate)
                hessian[one.position, other.position] += np.vdot(loaded, term)
        for (a, b), term in found.energy.second.items():
            add(law.positions[a], law.positions[b], np.vdot(found.shares, term), a != b)
        return hessian


def _factor(t: np.ndarray, coordinate: int | None) -> np.ndarray | float:
    return 1.0 if coordinate is None else t[:, :, coordinate]


def _principal(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each matrix's curvatures, taken in size, and its axes."""
    curvatures, axes = (matrices[:, 0], np.ones_like(matrices)) if matrices.shape[1] == 1 else np.linalg.eigh(matrices)
    return np.abs(curvatures) + 1e-300, axes


def _finite(terms: _Derivatives) -> _Derivatives:
    def finite(term: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(terms.value) & np.isfinite(term), term, 0.0)

    return _Derivatives(
        terms.value, list(map(finite, terms.first)), {at: finite(one) for at, one in terms.second.items()}
    )
