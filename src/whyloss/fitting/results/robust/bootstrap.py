"""Estimate again on rows, or on whole clusters, drawn with replacement."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from whyloss.fitting.data.rows import Rows
from whyloss.fitting.results.robust.request import Request
from whyloss.fitting.solvers.outcomes import Failure
from whyloss.fitting.solvers.search.cross_validation import shown_progress


def replicates(
    refit: Callable[[Rows], np.ndarray], data: Rows, clusters: np.ndarray | None, request: Request
) -> list[np.ndarray]:
    """The estimate of each resample that has one. A resample is the same rows with other weights."""
    random, found = np.random.default_rng(request.seed), []
    for _ in shown_progress(np.arange(request.bootstrap or 0), "Resampling", request.progress):
        weights = _resampled_weights(data, clusters, random)
        drawn = np.flatnonzero(weights)
        try:
            found.append(refit(replace(data.take(drawn), weights=weights[drawn])))
        except Failure:  # as when the rows that were drawn are separated, or lack a level
            continue
    return found


def _resampled_weights(data: Rows, clusters: np.ndarray | None, random: np.random.Generator) -> np.ndarray:
    if clusters is None and data.weights is not None:
        # A weight counts copies of its row, and each copy is drawn apart.
        copies = max(round(data.total_weight), 1)
        return random.multinomial(copies, data.weights / data.weights.sum()) * (data.total_weight / copies)
    units = data.count if clusters is None else int(clusters.max()) + 1
    times = np.bincount(random.integers(units, size=units), minlength=units).astype(float)
    if clusters is None:
        return times
    return times[clusters] if data.weights is None else times[clusters] * data.weights
