"""What the primitives need from an array library, in numpy."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

# A number, or an array with one for each row. Each target's module says what that is in its own library.
Values: TypeAlias = Any


def _branch(condition: Values, if_true: Callable, if_false: Callable, *data: Values) -> Values:
    """Evaluate each of two functions, which give a value or a tuple of them, only on the rows that need it."""
    hits = np.count_nonzero(condition)
    if not hits or hits == np.size(condition):
        return (if_true if hits else if_false)(*data)
    joined: list[np.ndarray] = []
    for function, rows in ((if_true, np.flatnonzero(condition)), (if_false, np.flatnonzero(np.logical_not(condition)))):
        result = function(*(np.take(value, rows) if getattr(value, "ndim", 0) else value for value in data))
        parts = result if isinstance(result, tuple) else (result,)
        joined = joined or [np.empty(np.size(condition)) for _ in parts]
        for whole, part in zip(joined, parts, strict=True):
            whole[rows] = part
    return tuple(joined) if isinstance(result, tuple) else joined[0]


def _across(value: Values) -> Values:
    """A row's value, ready to meet all the nodes of a quadrature rule."""
    return np.expand_dims(value, -1)


def _at_nodes(nodes: Values, *inputs: Values, kernel: Callable) -> list[Values]:
    """A kernel's results at each node of each row."""
    spread = (np.broadcast_to(_across(value), nodes.shape).ravel() if np.ndim(value) else value for value in inputs)
    return [np.broadcast_to(part, nodes.size).reshape(nodes.shape) for part in kernel(nodes.ravel(), *spread)]


def _over_nodes(values: Values) -> Values:
    return np.sum(values, axis=-1)
