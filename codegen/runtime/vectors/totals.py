"""Sums over the rows of a loss that is written on arrays, with their derivatives, and the steps of EM."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from whyloss.codegen.runtime.arrays import Values
from whyloss.codegen.runtime.blocks import _BLOCK_ENTRIES, _BLOCK_ROWS
from whyloss.codegen.runtime.inputs import Array, _penalized
from whyloss.codegen.runtime.vectors.shapes import _Outside, _pieces
from whyloss.codegen.runtime.vectors.tracking import _DENSE_UNKNOWNS, _derivatives, _Tracked, _value


def _differentiated(loss: Callable, order: int, params: Array) -> list[Array]:
    """loss(params), then its gradient and Hessian up to `order`. Outside the unknowns' domain: inf, and NaN."""
    shapes = [params.shape * axes for axes in range(1, order + 1)]
    unknowns = _Tracked(params, order) if order else params
    with np.errstate(all="ignore"):
        try:
            total = loss(unknowns)
        except _Outside:
            return [np.array(np.inf), *(np.full(shape, np.nan) for shape in shapes)]
        if not (isinstance(total, _Tracked) and isinstance(unknowns, _Tracked)):
            return [total, *map(np.zeros, shapes)]
        derivatives = _derivatives(total, unknowns, dense=len(params) <= _DENSE_UNKNOWNS)
    return [total.value[()], *(one if isinstance(one, np.ndarray) else one.toarray() for one in derivatives)]


def _row_count(rows: Mapping[str, Values]) -> int:
    return max(len(values) for values in rows.values() if np.ndim(values))


def _row_blocks(
    rows: Mapping[str, Values], weights: Array | None, by: str | None, depth: int = 1
) -> Iterator[tuple[np.ndarray, dict[str, Values]]]:
    """The positions and the data of each block of the rows that have any weight. `depth` is the memory for an entry.

    All the rows of a block have the same label `by`, so that what it picks need not be copied for each of them.
    """
    rows = {name: np.asarray(values) for name, values in rows.items()}
    width = max(math.prod(values.shape[1:]) for values in rows.values())
    size = min(_BLOCK_ROWS, 256 + _BLOCK_ENTRIES // max(width * depth, 1))
    present = np.arange(_row_count(rows)) if weights is None else np.flatnonzero(weights > 0.0)
    groups = [present]
    if by:
        present = present[np.argsort(rows[by][present], kind="stable")]
        groups = np.split(present, np.flatnonzero(np.diff(rows[by][present])) + 1)
    for group in groups:
        for start in range(0, len(group), size):
            at = group[start : start + size]
            adjacent = slice(at[0], at[-1] + 1) if at[-1] - at[0] < len(at) else at  # a slice copies nothing
            block = {name: values[adjacent] if values.ndim else values for name, values in rows.items()}
            yield at, block | ({by: block[by][0]} if by else {})


def _summed(
    losses: Callable,
    order: int,
    params: Array,
    rows: Mapping[str, Values],
    weights: Array | None,
    by: str | None = None,
) -> list[Array]:
    """The weighted sum of losses(params, **rows), then its gradient and Hessian up to `order`."""
    totals = _differentiated(lambda unknowns: 0.0, order, params)
    for at, block in _row_blocks(rows, weights, by, _DENSE_UNKNOWNS if order == 2 else 1):
        counts = np.ones(len(at)) if weights is None else weights[at]
        terms = _differentiated(lambda unknowns, b=block, c=counts: (losses(unknowns, **b) * c).sum(-1), order, params)
        with np.errstate(all="ignore"):
            totals = list(map(np.add, totals, terms))
    return totals


def _for_each_row(
    losses: Callable, params: Array, rows: Mapping[str, Values], by: str | None = None, shape: tuple[int, ...] = ()
) -> Array:
    """losses(params, **rows), which has this shape in each row. Outside the unknowns' domain it is inf."""
    results = np.full((_row_count(rows), *shape), np.inf)
    with np.errstate(all="ignore"):
        for at, block in _row_blocks(rows, None, by):
            try:
                results[at] = losses(params, **block)
            except _Outside:
                break
    return results


def _row_derivatives(
    losses: Callable, operands: Sequence[Array], axes: Sequence[int], rows: int
) -> tuple[Array, Array]:
    """Each row's gradient and Hessian in its operands' entries. `axes` counts the axes that each has in one row."""
    shapes = [operand.shape[operand.ndim - count :] for operand, count in zip(operands, axes, strict=True)]
    widths = [math.prod(shape) for shape in shapes]
    columns = [
        np.broadcast_to(operand, (rows, *shape)).reshape(rows, width)
        for operand, shape, width in zip(operands, shapes, widths, strict=True)
    ]
    entries, ends, count = _Tracked(np.hstack(columns), 2), np.cumsum(widths), sum(widths)
    own = [
        entries[:, end - width : end].reshape(rows, *shape)
        for end, width, shape in zip(ends, widths, shapes, strict=True)
    ]
    with np.errstate(all="ignore"):
        first, blocks = _derivatives(losses(*own), entries, dense=False)
    second, blocks = np.zeros((rows * count, count)), blocks.tocoo()  # no row's loss depends on another's operands
    second[blocks.row, blocks.col % count] = blocks.data
    return first, second.reshape(rows, count, count)


def _covered_entries(unpenalized: Iterable[int], shapes: Sequence[tuple[int, ...]]) -> list[np.ndarray]:
    """For each unknown, which of its entries in the flat array a prior covers."""
    covered = np.zeros(sum(map(math.prod, shapes)), dtype=bool)
    covered[_penalized(unpenalized, len(covered))] = True
    return _pieces(covered, shapes)


def _prior_total(name: str, losses: Values, covered: np.ndarray) -> Values:
    """The sum of a prior's terms. Only a prior on each entry can leave some of them out."""
    if not np.shape(_value(losses)) and covered.all():
        return losses
    if covered.all():
        return losses.reshape(-1).sum(-1)
    if np.shape(_value(losses)) != covered.shape:
        raise ValueError(f"The prior on {name} is on whole vectors, so `unpenalized` cannot leave out part of it.")
    return losses[covered].sum(-1)


def _class_shares(losses: Array) -> tuple[Array, Array]:
    """From each row's loss in each class: its loss with the class summed out, and exp(-loss) over that sum."""
    least = losses.min(axis=1, keepdims=True)
    if not np.isfinite(least).all():
        raise ValueError(f"Row {np.argmin(np.isfinite(least))} is impossible in every class, at these unknowns.")
    shares = np.exp(least - losses)
    totals = shares.sum(axis=1, keepdims=True)
    return (least - np.log(totals))[:, 0], shares / totals


def _in_every_class(values: Array, classes: int) -> Array:
    """The rows once for each class."""
    return np.concatenate([values] * classes) if np.ndim(values) else values


def _newton_step(totals: Callable[[int, Array], list[Array]], params: Array) -> Array:
    """A step that does not raise totals(0, params): Newton's, with each curvature taken as positive, and halved."""
    value, gradient, hessian = totals(2, params)
    if not (np.isfinite(gradient).all() and np.isfinite(hessian).all()):
        raise ValueError("The M step needs derivatives, and these unknowns are on an edge where there are none.")
    scales = np.sqrt(np.abs(hessian.diagonal()))
    scales[scales == 0.0] = 1.0
    curvatures, directions = np.linalg.eigh(hessian / scales / scales[:, None])
    step = -directions @ ((gradient / scales) @ directions / np.maximum(np.abs(curvatures), 1e-3)) / scales
    for _ in range(60):
        if totals(0, params + step)[0] <= value:
            return params + step
        step /= 2.0
    return params
