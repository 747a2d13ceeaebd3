"""Run a function of rows on one block after another, so that its temporaries stay small, and in cache."""

from collections.abc import Callable

import numpy as np

from whyloss.codegen.runtime.arrays import Values
from whyloss.codegen.runtime.inputs import Array

_BLOCK_ROWS = 32_000
_BLOCK_ENTRIES = 400_000  # of a design matrix


def _sum_blocks(function: Callable, width: int, *data: Values) -> list[Array]:
    """Add up each of the function's results over blocks of rows, so that memory does not grow with the data."""
    size, totals = min(_BLOCK_ROWS, 256 + _BLOCK_ENTRIES // max(width, 1)), list[Array]()
    try:
        for start in range(0, len(data[0]) or 1, size):
            terms = function(*[one[start : start + size] if isinstance(one, np.ndarray) else one for one in data])
            totals = list(map(np.add, totals, terms) if totals else terms)
    except ValueError:
        function(*data)  # so that the error counts rows from the first
        raise
    return totals


def _each_row(kernel: Callable, *data: Values, size: int = 0) -> list[Array]:
    """A kernel's results, each as a new array with a value for every row. It runs on blocks that stay in cache."""
    rows, size, results = np.broadcast(*data).size, size or _BLOCK_ROWS, list[Array]()
    with np.errstate(all="ignore"):
        try:
            for start in range(0, rows or 1, size):
                terms = kernel(*[one[start : start + size] if isinstance(one, np.ndarray) else one for one in data])
                results = results or [np.empty(rows) for _ in terms]
                for result, term in zip(results, terms, strict=True):
                    result[start : start + size] = term
        except ValueError:
            kernel(*data)  # so that the error counts rows from the first
            raise
    return results


def _in_batches(routine: Callable, *data: Values) -> tuple[Values, ...]:
    """Call a routine that needs a whole quadrature rule's memory for each row, on a few rows at a time."""
    if np.broadcast(*data).size <= 64:
        return routine(*data)
    return tuple(_each_row(routine, *data, size=64))
