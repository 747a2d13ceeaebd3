"""The chain rule: from each row's derivatives in its predictors to the gradient and Hessian in the unknowns.

Modules and fits both use it. A design is a dense or a sparse matrix, or anything else that has `row @ design`.
"""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyloss.codegen.runtime.arrays import Values
from whyloss.codegen.runtime.inputs import Array


class _Derivatives(NamedTuple):
    """Each row's value and its derivatives in the predictors. Those that were not asked for are empty."""

    value: Values
    first: list[Values]
    second: dict[tuple[int, int], Values]  # for a <= b


class _Link(NamedTuple):
    """A predictor that is design @ unknowns[span]."""

    span: slice
    design: Array


def _named(terms: Sequence[Values], count: int) -> _Derivatives:
    """A kernel's results in `count` variables: its value, then its gradient, then its Hessian's upper triangle."""
    value, *derivatives = map(np.asarray, terms)
    pairs = combinations_with_replacement(range(count), 2)
    return _Derivatives(value, derivatives[:count], dict(zip(pairs, derivatives[count:], strict=False)))


def _weighted(terms: Sequence[Values], weights: Array | None, rows: int) -> list[Array]:
    """Each term in every row, times the row's weight. A row of weight 0 is absent, even if its loss is infinite."""
    if weights is None:
        return [term if isinstance(term, np.ndarray) and term.ndim else np.full(rows, term) for term in terms]
    return [np.where(weights > 0.0, term * weights, 0.0) for term in terms]


def _total(term: Values, weights: Array | None, rows: int) -> np.float64:
    """The weighted sum of a term over the rows."""
    return _weighted([term], weights, rows)[0].sum()


def _gram(left: Array, middle: Array, right: Array) -> Array:
    """left.T @ diag(middle) @ right, as a dense matrix."""
    product = left.T @ (right * middle[:, None])
    dense = product if isinstance(product, np.ndarray) else product.toarray()
    return 0.5 * dense + 0.5 * dense.T if left is right else dense  # exactly symmetric


def _gradient(rows: _Derivatives, links: Sequence[_Link], size: int) -> Array:
    """The sum of slope @ design over the predictors."""
    gradient = np.zeros(size)
    for slope, link in zip(rows.first, links, strict=True):
        gradient[link.span] += (slope @ link.design).ravel()
    return gradient


def _hessian(rows: _Derivatives, links: Sequence[_Link], size: int, gram: Callable = _gram) -> Array:
    """The sum of design_a.T @ diag(curvature_ab) @ design_b over the pairs of predictors."""
    hessian = np.zeros((size, size))
    for (a, b), curvature in rows.second.items():
        block = gram(links[a].design, curvature, links[b].design)
        hessian[links[a].span, links[b].span] += block
        if a != b:
            hessian[links[b].span, links[a].span] += block.T
    return hessian


def _chain_rule(rows: _Derivatives, links: Sequence[_Link], size: int, gram: Callable = _gram) -> list[Array]:
    """The rows' total, then its gradient and Hessian in the unknowns, as far as `rows` has derivatives."""
    totals = [rows.value.sum()]
    if rows.first:
        totals.append(_gradient(rows, links, size))
    if rows.second:
        totals.append(_hessian(rows, links, size, gram))
    return totals


def _side_by_side(rows: _Derivatives) -> tuple[Array, Array]:
    """Each row's gradient and Hessian, with shapes (n, k) and (n, k, k). A vector takes one place for each entry."""
    slopes = [np.atleast_2d(slope) for slope in rows.first]
    first = np.concatenate(slopes).T
    ends = np.cumsum([len(slope) for slope in slopes])
    places = [slice(end - len(slope), end) for slope, end in zip(slopes, ends, strict=True)]
    second = np.empty((first.shape[1], first.shape[1], len(first)))
    for (a, b), curvature in rows.second.items():
        second[places[a], places[b]] = curvature
        second[places[b], places[a]] = second[places[a], places[b]].swapaxes(0, 1)
    return first, second.transpose(2, 0, 1)


def _add_prior(totals: list[Array], factor: Values, terms: Sequence[Values], covered: NDArray[np.intp]) -> None:
    """Add factor times a term that holds for each covered unknown, so that its Hessian is diagonal."""
    loss, *derivatives = _weighted(terms, None, len(covered))
    totals[0] += factor * loss.sum()
    for total, derivative in zip(totals[1:], derivatives, strict=True):
        total[(covered,) * total.ndim] += factor * derivative


def _add_joint_prior(totals: list[Array], factor: Values, terms: Sequence[Values], *places: np.ndarray | int) -> None:
    """The same for a prior whose own parameters are unknown too. `places` has the positions of each of its unknowns."""
    positions = np.broadcast_arrays(*places)
    elements = _named(_weighted(terms, None, len(positions[0])), len(places))
    totals[0] += factor * elements.value.sum()
    for at, slope in zip(positions, elements.first, strict=False):
        np.add.at(totals[1], at, factor * slope)
    for (a, b), curvature in elements.second.items():
        np.add.at(totals[2], (positions[a], positions[b]), factor * curvature)
        if a != b:
            np.add.at(totals[2], (positions[b], positions[a]), factor * curvature)
