"""Totals for each entry of an array of unknowns, in time and memory that are linear in the rows and the levels."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from whyloss.codegen.runtime.arrays import Values
from whyloss.codegen.runtime.inputs import Array
from whyloss.codegen.runtime.least_squares import _centred_least_squares, _least_squares, _prior_rows, _quantile


class _Cells(NamedTuple):
    """Which cells of the data belong to each entry of an estimate. A cell is a row, or one element of a row."""

    shape: tuple[int, ...]  # of the cells
    entries: tuple[int, ...]  # the shape of an estimate: the levels, then the elements if each has its own entry
    level: NDArray[np.intp]  # of each row
    members: sparse.csr_array  # the weight of each row, in the matrix row of its level
    by_element: bool


def _cells(
    shape: tuple[int, ...],
    weights: Array | None,
    labels: Sequence[NDArray[np.intp]] = (),
    levels: tuple[int, ...] = (),
    by_element: bool = False,
) -> _Cells:
    rows = shape[0]
    level = np.ravel_multi_index(labels, levels) if labels else np.zeros(rows, dtype=np.intp)
    counts = np.ones(rows) if weights is None else weights
    members = sparse.csc_array((counts, level, np.arange(rows + 1)), shape=(math.prod(levels), rows)).tocsr()
    members.eliminate_zeros()  # a row of weight 0 is absent, even if its term is infinite
    return _Cells(shape, levels + shape[1:] if by_element else levels, level, members, by_element)


def _count_by(cells: _Cells) -> Array:
    """The total weight of each entry's cells."""
    rows = cells.members.sum(axis=1)
    if cells.by_element:
        return np.repeat(rows, cells.shape[1]).reshape(cells.entries)
    return rows.reshape(cells.entries) * math.prod(cells.shape[1:])


def _total_by(cells: _Cells, term: Values) -> Array:
    """The weighted sum of a term over each entry's cells."""
    values = np.broadcast_to(term, cells.shape)
    if values.ndim > 1 and not cells.by_element:
        values = values.sum(axis=1)
    return (cells.members @ values).reshape(cells.entries)


def _average_by(cells: _Cells, values: Values, factor: Values | None = None) -> Array:
    """Each entry's weighted mean. Where values lie close to it, a second pass keeps its rounding from being spread."""
    total = _count_by(cells) if factor is None else _total_by(cells, factor)
    if not total.all():
        raise ValueError("A level has no row with a positive weight, so its estimate is undefined.")
    rough = _total_by(cells, values if factor is None else factor * values) / total
    by_level, members = rough.reshape(cells.members.shape[0], -1), cells.members
    first_rows = np.broadcast_to(values, cells.shape)[members.indices[members.indptr[:-1]]]
    if (np.abs(first_rows.reshape(len(by_level), -1) - by_level) >= 1e-4 * np.abs(by_level)).all():
        return rough
    in_rows = by_level[cells.level]
    gaps = values - (in_rows if len(cells.shape) > 1 else in_rows[:, 0])
    return rough + _total_by(cells, gaps if factor is None else factor * gaps) / total


def _levels(cells: _Cells) -> Iterator[tuple[NDArray[np.integer], Array]]:
    """The rows of each level, with their weights."""
    members = cells.members
    for start, stop in zip(members.indptr, members.indptr[1:], strict=False):
        yield members.indices[start:stop], members.data[start:stop]


def _each_entry(cells: _Cells, *terms: Values) -> Iterator[tuple[NDArray[np.integer], Array, list[Array]]]:
    """For each entry: the row and the weight of each of its cells, and the terms' values there."""
    tables = [np.broadcast_to(term, cells.shape).reshape(cells.shape[0], -1) for term in terms]
    width = tables[0].shape[1]
    for rows, weights in _levels(cells):
        parts = [table[rows] for table in tables]
        if cells.by_element:
            yield from ((rows, weights, [part[:, element] for part in parts]) for element in range(width))
        else:
            yield rows.repeat(width), weights.repeat(width), [part.ravel() for part in parts]


def _max_by(cells: _Cells, term: Values) -> Array:
    if not _count_by(cells).all():
        raise ValueError("A level has no row with a positive weight, so its estimate is undefined.")
    return np.reshape([values.max() for _, _, (values,) in _each_entry(cells, term)], cells.entries)


def _quantile_by(cells: _Cells, term: Values, level: Values, factor: Values) -> Array:
    pairs = zip(_each_entry(cells, term, factor), np.broadcast_to(level, cells.entries).flat, strict=True)
    found = [_quantile(values, share, weights * own, len(rows)) for (rows, weights, (values, own)), share in pairs]
    return np.reshape(found, cells.entries)


class _Pull(NamedTuple):
    """The penalty strength * (w - center)**2, on the `width` coefficients of each entry from `start` on."""

    start: int
    width: int
    strength: Values
    center: Values


def _least_squares_by(
    cells: _Cells, design: Array, target: Values, factor: Values, intercept: int | None, *pulls: _Pull
) -> Array:
    """A regression for each entry. The last axis of the result holds its coefficients."""
    size, found = design.shape[1], []
    for entry, (rows, weights, (targets, own)) in zip(
        np.ndindex(cells.entries), _each_entry(cells, target, factor), strict=True
    ):
        priors = []
        for start, width, strength, center in pulls:
            roots, centers = (np.broadcast_to(part, (*cells.entries, width))[entry] for part in (strength**0.5, center))
            priors.append(_prior_rows(size, np.arange(start, start + width), np.diag(roots), centers))
        arguments = f"the design for the entry {entry}", design[rows], targets, weights * own
        if intercept is None:
            found.append(_least_squares(*arguments, *priors))
        else:
            found.append(_centred_least_squares(*arguments, intercept, *priors))
    return np.reshape(found, (*cells.entries, size))


def _scatter_by(cells: _Cells, gaps: Array, factor: Values) -> Array:
    """For each level, the weighted sum of the outer products of its rows' gaps."""
    factors, found = np.broadcast_to(factor, len(gaps)), []
    for rows, weights in _levels(cells):
        scaled = gaps.take(rows, axis=0)
        scaled *= np.sqrt(weights * factors[rows])[:, None]
        found.append(scaled.T @ scaled)
    return np.reshape(found, (*cells.entries, gaps.shape[1], gaps.shape[1]))


def _nonsingular(name: str, covariance: Array) -> Array:
    """A covariance, unless rounding alone could account for its smallest variance."""
    scales = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    correlation = covariance / scales[..., None] / scales[..., None, :]
    limit = 10.0 * covariance.shape[-1] * np.finfo(np.float64).eps
    if not np.isfinite(correlation).all() or np.linalg.eigvalsh(correlation).min() <= limit:
        raise ValueError(
            f"The estimate of {name} is singular: some columns are collinear or constant, or there are too few rows. "
            "Drop a column, or add a prior."
        )
    return covariance
