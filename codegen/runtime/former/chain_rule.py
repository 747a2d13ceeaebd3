"""From each row's derivatives in its predictors to the gradient and Hessian in the unknowns.

`terms` is what a kernel returns: the value, then the first derivatives, then the upper triangle of the second.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from whyloss.codegen.runtime.former.arrays import Values
from whyloss.codegen.runtime.former.inputs import Array, _finite


def _is_packed(design: Values) -> bool:
    """Whether to multiply by `dot`, which starts sooner than `@` and frees the GIL, but copies a strided matrix."""
    return type(design) is np.ndarray and design.flags.forc


def _predictor(name: str, design: Values, weights: Array) -> Array:
    eta: Array = design.dot(weights) if _is_packed(design) else design @ weights
    if 0 in np.isfinite(eta).tobytes() and isinstance(design, np.ndarray):
        _finite(name, design)  # a bad entry always shows in the product, so the matrix is read only once
    return eta


def _weighted(term: Values, weights: Array | None, rows: int) -> Array:
    if weights is None:
        return term if getattr(term, "ndim", 0) else np.full(rows, term)
    # A row of weight 0 is absent, even if its loss is infinite.
    return term * weights if weights.all() else np.where(weights > 0.0, term * weights, 0.0)


def _total(term: Values, weights: Array | None, rows: int) -> Values:
    return np.add.reduce(_weighted(term, weights, rows))


def _row_times(row: Array, design: Values) -> Values:
    return row.dot(design) if _is_packed(design) else row @ design


def _gram(left: Values, middle: Array, right: Values) -> Array:
    """leftᵀ·diag(middle)·right. In the symmetric case BLAS does half the work."""
    if left is right and middle.min(initial=0.0) >= 0.0:
        root = left * np.sqrt(middle)[:, None]
        product = root.T @ root
    else:
        product = left.T @ (right * middle[:, None])
    dense = product if isinstance(product, np.ndarray) else product.toarray()
    return 0.5 * dense + 0.5 * dense.T if left is right else dense


def _through_design(terms: Sequence[Values], weights: Array | None, design: Values) -> list[Values]:
    """Σℓ, Xᵀℓ′ and Xᵀ·diag(ℓ″)·X."""
    rows = design.shape[0]
    totals = [_total(terms[0], weights, rows)]
    if len(terms) > 1:
        totals.append(_row_times(_weighted(terms[1], weights, rows), design))
    if len(terms) > 2:
        totals.append(_gram(design, _weighted(terms[2], weights, rows), design))
    return totals


def _zeros(order: int, size: int) -> list[Values]:
    return [0.0, np.zeros(size), np.zeros((size, size))] if order == 2 else [0.0, np.zeros(size)][: order + 1]


def _through_designs(
    order: int, size: int, terms: Sequence[Values], weights: Array | None, *links: tuple[slice, Values]
) -> list[Values]:
    """The same for several predictors. A link is the span of a predictor's unknowns, and its design matrix."""
    value, *derivatives = (_weighted(term, weights, links[0][1].shape[0]) for term in terms)
    totals = _zeros(order, size)
    totals[0] = value.sum()
    for (span, design), first in zip(links, derivatives, strict=False):
        totals[1][span] += _row_times(first, design)
    pairs = combinations_with_replacement(links, 2)
    for (a, b), second in zip(pairs, derivatives[len(links) :], strict=False):
        block = _gram(a[1], second, b[1])
        totals[2][a[0], b[0]] += block
        if a is not b:
            totals[2][b[0], a[0]] += block.T
    return totals


def _stacked(count: int, derivatives: Sequence[Array]) -> tuple[Array, Array]:
    """Each row's gradient and Hessian, with shapes (n, count) and (n, count, count)."""
    second = np.empty((len(derivatives[0]), count, count))
    for (i, j), entry in zip(combinations_with_replacement(range(count), 2), derivatives[count:], strict=True):
        second[:, i, j] = second[:, j, i] = entry
    return np.stack(derivatives[:count], axis=1), second


def _penalized(span: slice, size: int, unpenalized: Sequence[int]) -> Values:
    """The positions in `span` that a prior covers."""
    if not len(unpenalized):
        return span
    start, stop, _ = span.indices(size)
    skipped = [position for position in unpenalized if start <= position % size < stop]
    if skipped in ([], [start]):  # an intercept, which leaves a slice
        return slice(start + len(skipped), stop)
    covered = np.ones(size, dtype=bool)
    covered[skipped] = False
    return np.arange(size)[span][covered[span]]


def _add_prior(totals: list[Values], factor: Values, terms: Sequence[Values], unknowns: Array, at: Values) -> None:
    """Add factor·Σ of a term that holds for each of unknowns[at]."""
    totals[0] += factor * _total(terms[0], None, len(unknowns[at]))
    if len(terms) > 1:
        totals[1][at] += factor * terms[1]
    if len(terms) > 2:
        np.einsum("ii->i", totals[2])[at] += factor * terms[2]


def _add_joint_prior(totals: list[Values], factor: Values, terms: Sequence[Values], size: int, *spans: Values) -> None:
    """The same, for a prior whose own parameters are unknown too."""
    positions = np.broadcast_arrays(*(np.arange(size)[span] for span in spans))
    totals[0] += factor * np.broadcast_to(terms[0], positions[0].shape).sum()
    for at, first in zip(positions, terms[1:], strict=False):
        np.add.at(totals[1], at, factor * first)
    pairs = combinations_with_replacement(positions, 2)
    for (a, b), second in zip(pairs, terms[1 + len(spans) :], strict=False):
        np.add.at(totals[2], (a, b), factor * second)
        if a is not b:
            np.add.at(totals[2], (b, a), factor * second)
