"""Run a function of rows on blocks that stay in cache, on several threads when there are many."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from whyloss.codegen.runtime.arrays import Values
from whyloss.codegen.runtime.inputs import Array

_BLOCK_ROWS = 32_000
_BLOCK_ENTRIES = 400_000  # of a design matrix; BLAS starts threads of its own on more


def _thread_count() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(limit) if limit.isdigit() and int(limit) else 8)


def _each_block(work: Callable[[Sequence[slice]], Any], rows: int, size: int, threaded: bool) -> list[Any]:
    """Share the blocks of rows among threads, and return what `work` gives for each share."""
    threads = min(_thread_count(), rows // size) if threaded else 1
    count = -(-rows // (size * threads)) * threads
    blocks = [slice(rows * k // count, rows * (k + 1) // count) for k in range(count)]
    shares = [blocks[k * count // threads : (k + 1) * count // threads] for k in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        others = [pool.submit(work, share) for share in shares[1:]]
        return [work(shares[0]), *(other.result() for other in others)]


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
    rows, size = len(data[0]), max(min(_BLOCK_ROWS, _BLOCK_ENTRIES // max(len(unknowns), 1)), 256)
    if rows < 2 * size:
        return function(order, unknowns, *data)

    def work(blocks: Sequence[slice]) -> list[Values]:
        totals = function(order, unknowns, *_cut(data, blocks[0]))
        for block in blocks[1:]:
            totals = _added(totals, function(order, unknowns, *_cut(data, block)))
        return totals

    try:
        shares = _each_block(work, rows, size, threaded=order < 2)  # BLAS threads the Hessian itself
    except ValueError:
        function(order, unknowns, *data)  # so that the error counts rows from the start
        raise
    return [sum(terms) for terms in zip(*shares, strict=True)]


def _map_blocks(function: Callable[..., Values], count: int, rows: int, *data: Values) -> Sequence[Array]:
    """The `count` results of function(*data), each as a new array with a value for every row."""
    if rows < 2 * _BLOCK_ROWS:
        results, taken = [], set(map(id, data))
        for result in function(*data):
            if type(result) is not np.ndarray or not result.ndim or id(result) in taken:
                result, shared = np.empty(rows), result
                result[:] = shared
            taken.add(id(result))
            results.append(result)
        return results
    results = [np.empty(rows) for _ in range(count)]

    def work(blocks: Sequence[slice]) -> None:
        for block in blocks:
            for whole, part in zip(results, function(*_cut(data, block)), strict=True):
                whole[block] = part

    try:
        _each_block(work, rows, _BLOCK_ROWS, threaded=True)
    except ValueError:
        function(*data)  # so that the error counts rows from the start
        raise
    return results
