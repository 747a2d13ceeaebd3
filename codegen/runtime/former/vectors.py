"""The summaries through which the vector-valued distributions see their vectors, and their chain rules."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from whyloss.codegen.runtime.former.arrays import Values
from whyloss.codegen.runtime.former.chain_rule import _gram, _weighted
from whyloss.codegen.runtime.former.inputs import Array, _finite, _floats, _require


def _labels(name: str, labels: Array, classes: int) -> Values:
    _require(labels < classes, name, labels, f"a class from 0 to {classes - 1}")
    return labels.astype(np.intp)


def _by_class(name: str, unknowns: Array, columns: int) -> Array:
    if len(unknowns) % columns or len(unknowns) < 2 * columns:
        raise ValueError(f"{name} must have {columns} weights for each of 2 or more classes, but has {len(unknowns)}.")
    return unknowns.reshape(-1, columns)


def _class_summaries(name: str, labels: Array, scores: Array) -> tuple[Array, Array, tuple[Array, Array]]:
    """The observed class's score, log Σ exp of the others, and the gradients of those two in all the scores."""
    chosen = np.arange(scores.shape[1]) == _labels(name, labels, scores.shape[1])[:, None]
    others = np.where(chosen, -np.inf, scores)
    largest = others.max(axis=1, keepdims=True)
    shares = np.exp(others - largest)
    total = shares.sum(axis=1, keepdims=True)
    return scores[chosen], (largest + np.log(total))[:, 0], (chosen.astype(np.float64), shares / total)


def _class_slopes(terms: Sequence[Values], gradients: tuple[Array, Array]) -> Array:
    return terms[0][:, None] * gradients[0] + terms[1][:, None] * gradients[1]


def _class_curvature(terms: Sequence[Values], gradients: tuple[Array, Array], a: int, b: int) -> Array:
    """Each row's second derivative in the scores of classes a and b."""
    (chosen_a, share_a), (chosen_b, share_b) = ((gradients[0][:, k], gradients[1][:, k]) for k in (a, b))
    # A share near 1 is subtracted from 1 before anything else, so that a small curvature keeps its digits.
    of_others = share_a * (terms[1] * ((a == b) - share_b) + terms[4] * share_b)
    return terms[2] * chosen_a * chosen_b + terms[3] * (chosen_a * share_b + share_a * chosen_b) + of_others


def _class_derivatives(terms: Sequence[Values], gradients: tuple[Array, Array]) -> tuple[Array, Array]:
    classes = range(gradients[0].shape[1])
    second = np.array([[_class_curvature(terms, gradients, a, b) for b in classes] for a in classes])
    return _class_slopes(terms, gradients), second.transpose(2, 0, 1)


def _through_classes(
    terms: Sequence[Values], weights: Array | None, design: Values, gradients: tuple[Array, Array]
) -> list[Values]:
    (rows, columns), classes = design.shape, gradients[0].shape[1]
    value, *derivatives = (_weighted(term, weights, rows) for term in terms)
    totals = [value.sum()]
    if derivatives:
        totals.append((_class_slopes(derivatives, gradients).T @ design).ravel())
    if len(derivatives) > 2:
        blocks = np.empty((classes, columns, classes, columns))
        for a in range(classes):
            for b in range(a + 1):
                blocks[a, :, b] = blocks[b, :, a] = _gram(
                    design, _class_curvature(derivatives, gradients, a, b), design
                )
        totals.append(blocks.reshape(classes * columns, -1))
    return totals


def _cut_summaries(name: str, labels: Array, cuts: Array) -> tuple[Array, Array]:
    """The cutpoints below and above each row's class. Cutpoints out of order leave no class any room."""
    at = _labels(name, labels, len(cuts) + 1)
    ends = np.concatenate([[-np.inf], cuts, [np.inf]]) if np.all(cuts[1:] > cuts[:-1]) else np.zeros(len(cuts) + 2)
    return ends[at], ends[at + 1]


def _cut_designs(labels: Array, count: int) -> tuple[Array, Array]:
    """The gradients of those two in all the cutpoints."""
    return 1.0 * (np.arange(count) == labels[:, None] - 1.0), 1.0 * (np.arange(count) == labels[:, None])


def _cut_derivatives(first: Array, second: Array, labels: Array, count: int, position: int) -> tuple[Array, Array]:
    """Replace the two neighbouring cutpoints, at `position`, by all of them."""
    rows, slots = first.shape
    jacobian = np.zeros((rows, slots, slots + count - 2))
    jacobian[:, :position, :position] = np.eye(position)
    jacobian[:, position : position + 2, position : position + count] = np.stack(_cut_designs(labels, count), axis=1)
    jacobian[:, position + 2 :, position + count :] = np.eye(slots - position - 2)
    return np.einsum("ns,nsk->nk", first, jacobian), jacobian.transpose(0, 2, 1) @ second @ jacobian


def _whitened(names: tuple[str, str], mean: ArrayLike, covariance: ArrayLike, size: int) -> tuple[Array, Array]:
    """The mean as a vector, and L⁻¹ where L·Lᵀ is the covariance."""
    center, matrix = (
        _finite(name, _floats(name, value)) for name, value in zip(names, (mean, covariance), strict=True)
    )
    if center.shape not in ((), (size,)) or matrix.shape != (size, size):
        raise ValueError(
            f"The prior covers {size} weights, so {names[0]} must be a number or have shape ({size},), and "
            f"{names[1]} shape ({size}, {size}); they have {center.shape} and {matrix.shape}."
        )
    try:
        if np.abs(matrix - matrix.T).max(initial=0.0) > 1e-12 * np.abs(matrix).max(initial=0.0):
            raise linalg.LinAlgError
        root = linalg.cholesky(matrix, lower=True)
    except linalg.LinAlgError:
        raise ValueError(f"{names[1]} must be symmetric and positive definite.") from None
    return np.broadcast_to(center, (size,)), linalg.solve_triangular(root, np.eye(size), lower=True)


def _add_distance_prior(
    totals: list[Values], factor: Values, terms: Sequence[Values], at: Values, gap: Array, whitener: Array
) -> None:
    """Add a term in q = |gap|², where gap = L⁻¹(w - m)."""
    totals[0] += factor * terms[0]
    direction = 2.0 * gap @ whitener
    if len(terms) > 1:
        totals[1][at] += factor * terms[1] * direction
    if len(terms) > 2:
        at = np.arange(len(totals[1]))[at]
        curvature = 2.0 * terms[1] * whitener.T @ whitener + terms[2] * np.outer(direction, direction)
        totals[2][np.ix_(at, at)] += factor * curvature
