"""What the primitives need from an array library, in numpy."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.introspect import opt_func_info

Values: TypeAlias = Any  # a number, or an array with one for each row
# numpy vectorises its logarithms on some processors only.
_SCALAR_LOG1P = all("baseline" in loops["dd"]["current"] for loops in opt_func_info("^log1p$").values())


def _branch(condition: Values, if_true: Callable[..., Any], if_false: Callable[..., Any], *arguments: Values) -> Any:
    """Evaluate each of two functions only on the rows that need it."""
    hits = np.count_nonzero(condition)
    if not hits or hits == np.size(condition):
        return (if_true if hits else if_false)(*arguments)
    joined: list[Any] = []
    for function, rows in ((if_true, np.flatnonzero(condition)), (if_false, np.flatnonzero(~condition))):
        result = function(*(value.take(rows) if getattr(value, "ndim", 0) else value for value in arguments))
        parts = result if isinstance(result, tuple) else (result,)
        joined = joined or [np.empty(len(condition)) for _ in parts]
        for whole, part in zip(joined, parts, strict=True):
            whole[rows] = part
    return tuple(joined) if isinstance(result, tuple) else joined[0]


def _log1p(x: Values) -> Values:
    """log(1 + x). With u = 1 + x, log u + (x - (u - 1))/u is as accurate, and faster than a scalar np.log1p."""
    if not _SCALAR_LOG1P or getattr(x, "size", 1) < 1_000:
        return np.log1p(x)
    u = x + 1.0
    lost = x - (u - 1.0)
    lost /= u
    np.log(u, out=u)
    u += np.fmin(lost, 1.0, out=lost)  # fmin discards the 0/0 and inf/inf at x = -1 and x = inf
    return u


def _pooled_log1p(x: Values, pooled: bool) -> Values:
    """log(1 + x) or, if `pooled`, perhaps its mean over the rows, which takes one logarithm for every 16 of them."""
    if pooled and getattr(x, "size", 1) >= 1_000 and x.min() >= 0.0:
        left_over = len(x) % 16
        products = np.multiply.reduce((x[left_over:] + 1.0).reshape(16, -1))
        mean = (np.add.reduce(np.log(products)) + np.add.reduce(np.log1p(x[:left_over]))) / len(x)
        # Each row adds up to 2e-16 of rounding error, which would swamp a small mean; and a product may overflow.
        if 0.05 < mean < np.inf:
            return mean
    return _log1p(x)


def _across(value: Values) -> Values:
    """A row's value, ready to meet all the nodes of a quadrature rule."""
    return np.expand_dims(value, -1)


def _over_nodes(values: Values) -> Values:
    return np.sum(values, axis=-1)
