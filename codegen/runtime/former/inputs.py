"""Conversion and checks of a numpy module's arguments."""

import math
from collections.abc import Iterable
from itertools import accumulate
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from whyloss.codegen.runtime.former.arrays import Values

Array: TypeAlias = NDArray[np.float64]
_FLOAT64 = np.dtype(np.float64)


def _floats(name: str, value: ArrayLike) -> Array:
    if type(value) is np.ndarray and value.dtype is _FLOAT64:
        return value
    try:
        if value is None or np.iscomplexobj(value) or np.ma.is_masked(value):
            raise TypeError("it is complex, masked or None")
        return np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a dense array of real numbers: {error}") from None


def _require(holds: Values, name: str, value: Values, wanted: str, hint: str = "") -> None:
    """Raise an error that names the first value for which `holds` is false."""
    if holds is np.True_ or 0 not in np.asarray(holds).tobytes():  # several times quicker than `all` on few rows
        return
    place = np.unravel_index(np.argmin(holds), np.shape(holds))
    at = f" at index {', '.join(map(str, place))}" if place else ""
    found = np.broadcast_to(value, np.shape(holds))[place]
    raise ValueError(f"{name} must be {wanted}, but is {found:.15g}{at}.{hint}")


def _require_range(holds: Values, name: str, value: Values, wanted: str) -> None:
    _require(holds, name, value, wanted, " Outside that range this module's accuracy could not be confirmed.")


def _finite(name: str, value: Values) -> Values:
    if 0 in (finite := np.isfinite(value)).tobytes():
        _require(finite, name, value, "finite")
    return value


def _number(name: str, value: ArrayLike) -> Values:
    if type(value) is float and math.isfinite(value):
        return np.float64(value)
    number = _floats(name, value)
    if number.ndim:
        raise ValueError(
            f"{name} is one number for all rows, but has shape {number.shape}. Derive with per_row to vary it."
        )
    return _finite(name, number[()])


def _matrix(name: str, value: ArrayLike, rows: int | None = None) -> Array:
    matrix = _floats(name, value)
    if matrix.ndim != 2 or rows not in (None, len(matrix)):
        raise ValueError(
            f"{name} must have shape ({'rows' if rows is None else rows}, columns), but has {matrix.shape}."
        )
    return matrix


def _column(name: str, value: ArrayLike, rows: int | None = None) -> Array:
    """One value for each row. A single column counts, so that (n, 1) never broadcasts to n × n."""
    column = _floats(name, value)
    if column.shape == (rows,):
        return column
    if column.ndim == 0 or column.shape[1:] == (1,):
        column = column.reshape(-1)
    if column.ndim != 1 or rows not in (None, len(column)):
        raise ValueError(f"{name} must have shape ({'rows' if rows is None else rows},), but has {np.shape(value)}.")
    return column


def _per_row(name: str, value: ArrayLike, rows: int) -> Values:
    """One value for each row, or one number for them all."""
    if type(value) is float:
        return np.float64(value)
    array = _floats(name, value)
    return array if array.shape == (rows,) else _column(name, array, rows) if array.ndim else array[()]


def _row_count(*values: ArrayLike) -> int:
    """The length of the first argument that is not a single number."""
    for value in values:
        if shape := value.shape if type(value) is np.ndarray else np.shape(value):
            return shape[0]
    return 1


def _row_weights(name: str, value: ArrayLike | None, rows: int) -> Array | None:
    if value is None:
        return None
    weights = _column(name, value, rows)
    _require((weights >= 0.0) & (weights < np.inf), name, weights, "finite and not negative")
    return weights


def _total_weight(weights: Array | None, rows: int) -> float:
    total = rows if weights is None else float(weights.sum())
    if not total:
        raise ValueError("A mean needs at least one row with a positive weight.")
    return total


def _unknowns(name: str, value: ArrayLike, size: int | None = None) -> Array:
    return _finite(name, _column(name, value, size))


def _positions(name: str, listed: Iterable[int], size: int) -> list[int]:
    """Indices into the unknowns, counted from the start."""
    if type(listed) is tuple and not listed:
        return []
    positions = list(listed) if isinstance(listed, Iterable) else [listed]
    for position in positions:
        if isinstance(position, bool) or not isinstance(position, (int, np.integer)) or not -size <= position < size:
            raise ValueError(f"{name} must list indices of the {size} unknowns, but has {position!r}.")
    return [position % size for position in positions]


def _spans(name: str, total: int, *sizes: int | None) -> list[slice]:
    """Where each unknown lies in the flat array. A size of None takes what the others leave."""
    spare = total - sum(size or 0 for size in sizes)
    if spare < 1 if None in sizes else spare:
        wanted = " + ".join("at least 1" if size is None else str(size) for size in sizes)
        raise ValueError(f"{name} must have {wanted} entries, but has {total}.")
    ends = [0, *accumulate(spare if size is None else size for size in sizes)]
    return list(map(slice, ends, ends[1:]))
