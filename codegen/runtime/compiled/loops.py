"""Run compiled loops over the rows: in pieces shared among threads, and in tiles that stay in cache."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import overload, register_jitable
from numpy.typing import ArrayLike

from whyloss.codegen.runtime.arrays import Values
from whyloss.codegen.runtime.blocks import _sum_blocks
from whyloss.codegen.runtime.compiled.scalars import _CACHED, _OPTIONS, _called, _declared, _linked, _where
from whyloss.codegen.runtime.compiled.threads import _shared, _thread_count
from whyloss.codegen.runtime.inputs import Array, _shaped

# For plain sums, which the compiler may add in any order. Nothing else is ever reordered.
_summing: Any = register_jitable(**_OPTIONS | {"fastmath": {"reassoc"}})
_FLOAT64 = np.dtype(np.float64)
_PIECE_WORK = 200_000  # less is not worth waking a thread for
_MOST_PIECES = 16
_SHARED_ROWS = 50_000  # fewer do not keep a thread busy for long enough
_TILE_ENTRIES = 12_000
_NO_WEIGHTS = np.empty(0)


def _compiled(loop: Any) -> Any:
    """Machine code on disk imports its module by name, so each name that this file is imported under has its own."""
    loop.__qualname__ = f"{__name__}.{loop.__name__}"
    return numba.njit(cache=_CACHED, nogil=True, **_OPTIONS)(loop)


def _in_pieces(loop: Callable[..., Any], rows: int, row_work: int, *arguments: Values) -> list[Any]:
    """loop(start, stop, *arguments) for each piece. The cuts depend on the size alone, so sums always round alike."""
    work = rows * row_work // _PIECE_WORK
    if work < 2:
        return [loop(0, rows, *arguments)]
    count = min(2 ** ((work.bit_length() + 1) // 2), _MOST_PIECES)
    cuts = [rows * piece // count for piece in range(count + 1)]
    return _shared(lambda piece: loop(cuts[piece], cuts[piece + 1], *arguments), count, _thread_count())


def _sum_on_threads(function: Callable[..., Any], order: int, unknowns: int, *data: Values) -> list[Array]:
    """`_sum_blocks` on pieces of the rows. BLAS threads a Hessian itself."""
    rows = len(data[0])
    count = 1 if order == 2 else min(2 * (rows // (2 * _SHARED_ROWS)) or 1, _MOST_PIECES)

    def piece_total(piece: int) -> list[Array]:
        cut = slice(rows * piece // count, rows * (piece + 1) // count)
        return _sum_blocks(function, unknowns, *(one[cut] if isinstance(one, np.ndarray) else one for one in data))

    with np.errstate(all="ignore"):
        try:
            pieces = _shared(piece_total, count, _thread_count()) if count > 1 else [piece_total(0)]
        except ValueError:
            function(*data)  # so that the error counts rows from the first
            raise
        return [sum(parts[1:], parts[0]) for parts in zip(*pieces, strict=True)]


def _quickly_shaped(name: str, value: ArrayLike, shape: tuple[int | None, ...]) -> Any:
    """`_shaped`, skipped where nothing needs converting. On a few rows it would cost more than the loss."""
    if type(value) is np.ndarray:
        if value.dtype is _FLOAT64 and shape and (value.shape == shape or shape == (None,) * value.ndim):
            return value
    elif type(value) is float and not shape:
        return np.float64(value)
    return _shaped(name, value, shape)


def _is_none_listed(positions: object) -> bool:
    return type(positions) is tuple and not positions


def _plain_rows(first: Values, *others: Values) -> int:
    """The number of rows, if every argument is already a float or a float64 for each row. Otherwise 0."""
    if type(first) is not np.ndarray or first.dtype is not _FLOAT64 or len(shape := first.shape) != 1:
        return 0
    for value in others:
        if not (
            type(value) is float or (type(value) is np.ndarray and value.dtype is _FLOAT64 and value.shape == shape)
        ):
            return 0
    return len(first)


def _dense(value: Values, rows: int) -> Values:
    """A number, or adjacent values for exactly these rows: compiled loops do not check their bounds."""
    if isinstance(value, float):
        return value
    array = np.asarray(value, dtype=np.float64, order="C")
    if array.shape == (rows,):
        return array
    if array.ndim:
        raise ValueError(f"Expected a number or shape ({rows},), but got shape {array.shape}.")
    return float(array)


def _blank(count: int, rows: int) -> tuple[Array, ...]:
    """Separate arrays: the allocator reuses them at sizes where one block would be mapped afresh on every call."""
    return tuple(map(np.empty, (rows,) * count))


def _run_rows(loop: Callable[..., bool], count: int, row_work: int, rows: int, *data: Values) -> tuple[Values, bool]:
    """The first `count` results of a loop for each row, and whether all its inputs were in their domains."""
    results = _blank(count, rows)
    return results, all(_in_pieces(loop, rows, row_work, results, *[_dense(value, rows) for value in data]))


def _checked_run(
    loop: Callable[..., bool], check: Callable[..., None], count: int, row_work: int, rows: int, *data: Values
) -> Values:
    """For arguments that have been converted. The loop only notices bad input; `check` names it."""
    if rows * row_work < 2 * _PIECE_WORK:
        results = _blank(count, rows)
        valid = loop(0, rows, results, *data)
    else:
        results, valid = _run_rows(loop, count, row_work, rows, *data)
    if not valid:
        check(*data)
    return results


def _tile_rows(design: Values, rows: int) -> int:
    """How many rows of a design stay in cache together. 0 unless BLAS can read it where it lies."""
    if type(design) is not np.ndarray or design.ndim != 2 or design.dtype != _FLOAT64 or not design.flags.aligned:
        return 0
    (height, columns), (down, across) = design.shape, design.strides
    if height != rows or not columns or max(down, across) >= 8 * 2**31:
        return 0
    if (across == 8 or columns == 1) and down >= 8 * columns:
        return min(max(_TILE_ENTRIES // columns, 16), 512)
    # Columns are read in runs long enough to be prefetched.
    return min(max(16 * _TILE_ENTRIES // columns, 16), 2_048) if down == 8 and across >= 8 * rows else 0


def _sum_pieces(
    loop: Callable[..., Any],
    row_work: int,
    order: int,
    weights: Values,
    unknowns: Array,
    designs: Sequence[Values],
    *data: Values,
) -> list[Values] | None:
    """The value and gradient from a fused loop. None if it cannot read a design, or meets a row that is not valid."""
    rows, size = len(data[0]), len(unknowns)
    tile = min([_tile_rows(design, rows) for design in designs] or [512])
    if not tile:
        return None
    weights = _NO_WEIGHTS if weights is None else _dense(weights, rows)
    inputs = [_dense(value, rows) for value in data]
    totals, *others = _in_pieces(
        loop, rows, row_work + size, tile, order, weights, _dense(unknowns, size), *designs, *inputs
    )
    if others:
        with np.errstate(all="ignore"):
            totals = sum(others, totals)
    value = totals[size]
    return None if value != value else [value, totals[:size]] if order else [value]


def _by_type(chooser: Any) -> Any:
    """In compiled code, call the function that `chooser` returns for the arguments' types."""
    return overload(chooser, jit_options=_OPTIONS | {"forceinline": True}, strict=False)(chooser)


@_by_type
def _at(value: Values, rows: Values) -> Any:
    """value[rows], where a single number stands for every row."""
    return (lambda value, rows: value[rows]) if isinstance(value, numba.types.Array) else (lambda value, rows: value)


@_summing
def _sum(values: Array, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += values[i]
    return total


@_called
def _weigh(terms: Values, weights: Array, first: int, count: int) -> None:
    """A row of weight 0 is absent, even if its loss is infinite."""
    for term in terms:
        for i in range(np.uint64(count)):
            weight = weights[np.uint64(first) + i]
            term[i] = _where(weight > 0.0, term[i] * weight, 0.0)


@_linked("scipy.linalg.cython_blas", "dgemv")
def _gemv(_: Any, transpose: Any, m: Any, n: Any, a: Any, lda: Any, x: Any, beta: Any, y: Any) -> Any:
    """y = A·x + beta·y, or the same with Aᵀ, by BLAS. `a`, `x` and `y` are addresses."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        transpose, m, n, a, lda, x, beta, y = values
        letter = builder.select(transpose, ir.IntType(8)(ord("T")), ir.IntType(8)(ord("N")))
        one, step = ir.DoubleType()(1.0), ir.IntType(32)(1)
        pointers = [
            builder.inttoptr(value, one.type.as_pointer())
            if value in (a, x, y)
            else cgutils.alloca_once_value(builder, value)
            for value in (letter, m, n, one, a, lda, x, step, beta, y, step)
        ]
        builder.call(_declared(builder, "dgemv", ir.VoidType(), pointers), pointers)

    size, address = numba.int32, numba.intp
    return numba.void(numba.boolean, size, size, address, size, address, numba.float64, address), lower


@_called
def _multiply(design: Array, first: int, count: int, unknowns: Array, at: int, per_row: Array, backward: bool) -> None:
    """For `count` rows from `first`: per_row = tile @ unknowns[at:] or, backward, unknowns[at:] += per_row @ tile."""
    columns, (down, across) = design.shape[1], design.strides
    by_rows = (across == 8 or columns == 1) and down >= 8 * columns
    m, n, step = (columns, count, down // 8) if by_rows else (count, columns, across // 8)
    source, target = np.intp(unknowns.ctypes.data) + 8 * at, np.intp(per_row.ctypes.data)
    if backward:
        source, target = target, source
    _gemv(by_rows != backward, m, n, np.intp(design.ctypes.data) + first * down, step, source, 1.0 * backward, target)
