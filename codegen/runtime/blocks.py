"""Run a function of rows on one block after another, so that its temporaries stay small, and in cache."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from whyloss.codegen.runtime.arrays import Values
from whyloss.codegen.runtime.inputs import Array

_BLOCK_ROWS = 32_000
_BLOCK_ENTRIES = 400_000  # of a design matrix


def _in_blocks(function: Callable, rows: int, size: int, data: Sequence) -> Iterator[tuple[slice, Sequence[Values]]]:
    """Each block of `size` rows, and the function's results on it. A number or None goes to every block."""
    try:
        for start in range(0, max(rows, 1), size):
            block = slice(start, start + size)
            yield block, function(*[value[block] if isinstance(value, np.ndarray) else value for value in data])
    except ValueError:
        function(*data)  # so that the error counts rows from the first
        raise


def _sum_blocks(function: Callable, width: int, *data: Values) -> list[Array]:
    """Add up each of the function's results over blocks of rows, so that memory does not grow with the data."""
    size, totals = min(_BLOCK_ROWS, 256 + _BLOCK_ENTRIES // max(width, 1)), list[Array]()
    for _, terms in _in_blocks(function, len(data[0]), size, data):
        totals = list(map(np.add, totals, terms) if totals else terms)
    return totals


def _each_row(kernel: Callable, *data: Values, size: int | None = None) -> list[Array]:
    """A kernel's results, each as a new array with a value for every row."""
    rows, results = np.broadcast(*data).size, list[Array]()
    with np.errstate(all="ignore"):
        for block, terms in _in_blocks(kernel, rows, size or _BLOCK_ROWS, data):
            results = results or [np.empty(rows) for _ in terms]
            for result, term in zip(results, terms, strict=True):
                result[block] = term
    return results


def _in_batches(routine: Callable, *data: Values) -> tuple[Values, ...]:
    """Call a routine that needs a whole quadrature rule's memory for each row, on a few rows at a time."""
    if np.broadcast(*data).size <= 64:
        return routine(*data)
    return tuple(_each_row(routine, *data, size=64))
