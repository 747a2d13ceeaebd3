"""The shapes of a module's arguments, and the flat array that holds its unknowns."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from whyloss.codegen.runtime.arrays import Values
from whyloss.codegen.runtime.chain_rule import _Derivatives
from whyloss.codegen.runtime.inputs import Array, _require, _shaped
from whyloss.codegen.runtime.vectors.maps import _root
from whyloss.codegen.runtime.vectors.tracking import _elementwise, _value


class _Outside(ValueError):
    """The flat array holds no valid unknowns, so J is inf."""


def _given_sizes(sizes: Mapping[str, int] | None, meanings: Mapping[str, str]) -> dict[str, int]:
    """The caller's sizes, under the names of the axes. `meanings` has each name that a caller may use."""
    found = {}
    for name, size in (sizes or {}).items():
        if name not in meanings:
            raise ValueError(f"sizes can give {', '.join(meanings)}, but has {name!r}.")
        if isinstance(size, bool) or not isinstance(size, (int, np.integer)) or size < 0:
            raise ValueError(f"The size of {name} must be a whole number, but is {size!r}.")
        found[meanings[name]] = int(size)
    return found


def _named_sizes(sizes: Mapping[str, int], meanings: Mapping[str, str]) -> dict[str, int]:
    """Those that a caller could give, which leaves out the number of rows."""
    return {axis: size for axis, size in sizes.items() if axis in meanings}


def _along(sizes: dict[str, int], name: str, value: ArrayLike, axes: Sequence[str], least: int | None = None) -> Array:
    """Finite float64 values with these axes, whose sizes must agree with those known, and are noted if they are new.

    With `least`, leading axes may be left out until that many remain.
    """
    count = len(axes) if least is None else min(max(np.ndim(value), least), len(axes))
    own = axes[len(axes) - count :]
    if count != 1 and np.ndim(value) != count:
        raise ValueError(f"{name} must have shape ({', '.join(axes)}), but has shape {np.shape(value)}.")
    array = _shaped(name, value, tuple(sizes.get(axis) for axis in own))
    for axis, size in zip(own, array.shape, strict=True):
        if sizes.setdefault(axis, size) != size:
            raise ValueError(f"{name} must be square, but has shape {array.shape}.")
    _require(np.isfinite(array), name, array, "finite")
    return array


def _labels(sizes: Mapping[str, int], name: str, labels: Array, axis: str) -> NDArray[np.intp]:
    _require(labels < sizes[axis], name, labels, f"from 0 to {sizes[axis] - 1}")
    return labels.astype(np.intp)


def _require_shares(name: str, shares: Array) -> None:
    totals = shares.sum(-1)
    _require(np.abs(totals - 1.0) <= 1e-6, f"The sum of {name}", totals, "1")


def _settle_sizes(
    sizes: dict[str, int], labels: Sequence[tuple[str, Array | None]], shapes: Callable, params: Array | None
) -> None:
    """Add the sizes that no argument's shape gave: from the length of `params`, or from the largest label."""
    least: dict[str, int] = {}
    for axis, values in labels:
        if axis not in sizes and values is not None:
            least[axis] = max(least.get(axis, 0), int(np.max(values, initial=-1)) + 1)

    class Noting(dict):
        def __missing__(self, axis: str) -> int:
            return self.setdefault(axis, 1)

    shapes(asked := Noting(sizes | least))
    missing = [axis for axis in asked if axis not in sizes | least]
    if len(missing) > (params is not None):
        raise ValueError(f"The arguments do not show the size of {' or '.join(missing)}. Give it in `sizes`.")
    sizes |= least
    if params is None:
        return

    def length(trial: Mapping[str, int]) -> int:
        return sum(math.prod(shape) for shape in shapes({**sizes, **trial}))

    if len(open_axes := missing or list(least)) == 1:  # these rows need not have the last level
        axis, tried = open_axes[0], range(least.get(open_axes[0], 1), len(params) + 2)
        at = bisect_left(tried, len(params), key=lambda size: length({axis: size}))
        sizes[axis] = tried.start + at
    if length({}) != len(params):
        known = ", ".join(f"{axis} = {size}" for axis, size in sizes.items() if axis != "n")
        raise ValueError(f"params has {len(params)} entries, but needs {length({})} with {known}. See `sizes`.")


def _pieces(flat: Values, shapes: Sequence[tuple[int, ...]]) -> list[Values]:
    pieces, start = [], 0
    for shape in shapes:
        pieces.append(flat[start : start + math.prod(shape)].reshape(shape))
        start += math.prod(shape)
    return pieces


def _keep_within(holds: Values, name: str, wanted: str) -> None:
    if not np.all(holds):
        raise _Outside(f"In the flat array, {name} must be {wanted}.")


def _as_simplex(name: str, entries: Values) -> Values:
    """The entries over their sum."""
    total = entries.sum(-1)[..., None]
    _keep_within((_value(entries) >= 0.0) & (_value(total) > 0.0), name, "not negative, and not all 0")
    inverse = 1.0 / _value(total)
    return entries * _elementwise([total], _Derivatives(inverse, [-(inverse**2)], {(0, 0): 2.0 * inverse**3}))


def _as_root(name: str, entries: Values, size: int) -> Values:
    """The lower triangle that has these entries, row by row."""
    places = np.zeros((size, size), dtype=np.intp)
    places[np.tril_indices(size)] = np.arange(entries.shape[-1])
    _keep_within(_value(entries)[..., places.diagonal()] > 0.0, f"the diagonal of the root of {name}", "positive")
    return entries[..., places] * np.tri(size)


def _as_increasing(name: str, entries: Values) -> Values:
    _keep_within(np.diff(_value(entries)) > 0.0, name, "increasing")
    return entries


def _triangle_of(name: str, covariance: Array) -> Array:
    """The entries of a covariance's root, row by row."""
    return _root(name, covariance)[(..., *np.tril_indices(covariance.shape[-1]))]
