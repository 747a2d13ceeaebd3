"""The middle of the sandwich H⁻¹·M·H⁻¹: how much the data term's gradient varies between rows, or between clusters.

The scores are centred, since under a prior they do not sum to zero.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import sparse

from whyloss.fitting.data.rows import Block, Rows, Totals
from whyloss.fitting.objective.chain import Chain
from whyloss.fitting.objective.problem import Problem

_MOST_ENTRIES = 1 << 21  # of the scores that are held at once


def spread_of_rows(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """Σ weight·s·sᵀ over the rows' scores s. A weight counts independent copies of its row."""
    total, products = problem.data.total(partial(_moments, problem.chain, theta))
    return products - np.outer(total, total) / problem.data.total_weight


def spread_of_clusters(problem: Problem, theta: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """The same over the sums of each cluster's scores, times G/(G - 1) for G clusters."""
    data, count = problem.data, int(clusters.max()) + 1
    assert isinstance(data, Rows)
    sums, step = np.zeros((count, len(theta))), _rows_at_once(theta)
    for start in range(0, data.count, step):
        stop = min(start + step, data.count)
        block = data.block(start, stop)
        present, codes = np.unique(clusters[start:stop], return_inverse=True)
        weights = np.ones(stop - start) if block.weights is None else block.weights
        membership = sparse.csr_array((weights, (codes, np.arange(stop - start))))
        sums[present] += membership @ problem.chain.scores(theta, block._replace(weights=None))
    sums -= sums.mean(axis=0)
    return sums.T @ sums * count / (count - 1)


def _rows_at_once(theta: np.ndarray) -> int:
    return 1 + _MOST_ENTRIES // len(theta)


def _moments(chain: Chain, theta: np.ndarray, block: Block) -> Totals:
    scores = chain.scores(theta, block._replace(weights=None))
    weighted = scores if block.weights is None else scores * block.weights[:, None]
    return [weighted.sum(axis=0), weighted.T @ scores]
