"""Run a function of rows on blocks that stay in cache, on several threads when there are many."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from whyloss.codegen.runtime.former.arrays import Values
from whyloss.codegen.runtime.former.inputs import Array
from whyloss.codegen.runtime.threads import _shared, _thread_count

_BLOCK_ROWS = 100_000
# Once it has freed an array this large, glibc keeps a block's temporaries for reuse. Until then it returns them to the
# system after every call, which makes a call up to four times slower.
np.empty(32 * _BLOCK_ROWS)
_BLOCK_ENTRIES = 400_000  # of a design matrix; BLAS starts threads of its own on more


def _blocks(rows: int, size: int) -> list[slice]:
    """An even number of equal blocks. The cuts depend on the sizes alone, so sums always round alike."""
    count = 2 * -(-rows // (2 * size))
    return [slice(rows * k // count, rows * (k + 1) // count) for k in range(count)]


def _cut(data: Sequence[Values], block: slice) -> list[Values]:
    return [value[block] if getattr(value, "ndim", 0) else value for value in data]


def _in_batches(routine: Callable[..., tuple[Values, ...]], *data: Values) -> tuple[Values, ...]:
    """Call a routine that needs a whole quadrature rule's memory for each row, on a few rows at a time."""
    rows = max(map(np.size, data))
    if rows <= 64:
        return routine(*data)
    batches = [routine(*_cut(data, slice(start, start + 64))) for start in range(0, rows, 64)]
    return tuple(map(np.concatenate, zip(*batches, strict=True)))


def _added(totals: Sequence[Values], more: Sequence[Values]) -> list[Values]:
    return [total + term for total, term in zip(totals, more, strict=True)]


def _sum_blocks(function: Callable[..., list[Values]], order: int, unknowns: Array, *data: Values) -> list[Values]:
    """Add up function(order, unknowns, *data) over the blocks of rows."""
    rows = len(data[0])
    if rows <= _BLOCK_ROWS and rows * len(unknowns) <= 2 * _BLOCK_ENTRIES:
        return function(order, unknowns, *data)
    blocks = _blocks(rows, max(min(_BLOCK_ROWS, _BLOCK_ENTRIES // max(len(unknowns), 1)), 256))

    def work(number: int) -> list[Values]:
        return function(order, unknowns, *_cut(data, blocks[number]))

    try:
        # BLAS threads a Hessian itself, and each is added as it comes, to save memory.
        return reduce(
            _added, map(work, range(len(blocks))) if order == 2 else _shared(work, len(blocks), _thread_count())
        )
    except ValueError:
        function(order, unknowns, *data)  # so that the error counts rows from the start
        raise


def _map_blocks(function: Callable[..., Values], count: int, rows: int, *data: Values) -> Sequence[Array]:
    """The `count` results of function(*data), each as a new array with a value for every row."""
    if rows <= _BLOCK_ROWS:
        results, taken = [], set(map(id, data))
        for result in function(*data):
            if type(result) is not np.ndarray or not result.ndim or id(result) in taken:
                result, shared = np.empty(rows), result
                result[...] = shared
            taken.add(id(result))
            results.append(result)
        return results
    results, blocks = [np.empty(rows) for _ in range(count)], _blocks(rows, _BLOCK_ROWS)

    def work(number: int) -> None:
        for whole, part in zip(results, function(*_cut(data, blocks[number])), strict=True):
            whole[blocks[number]] = part

    try:
        _shared(work, len(blocks), _thread_count())
    except ValueError:
        function(*data)  # so that the error counts rows from the start
        raise
    return results
