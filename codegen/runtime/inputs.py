"""Conversion and checks of a numpy module's arguments."""

from collections.abc import Iterable
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]


def _shaped(name: str, value: ArrayLike, shape: tuple[int | None, ...]) -> Array:
    """Float64 values of this shape, in which None is any length. A number or a column may stand for a vector."""
    try:
        if not isinstance(value, float) and (np.iscomplexobj(value) or np.ma.is_masked(value)):
            raise TypeError("it is complex or masked")
        array = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a dense array of real numbers: {error}") from None
    array = array.reshape(-1) if len(shape) == 1 and array.shape[1:] in ((), (1,)) else array
    if array.shape == shape or (array.ndim == len(shape) and all(map(lambda a, b: a in (None, b), shape, array.shape))):
        return array[()]
    wanted = f"must have shape {shape}" if shape else "is one number for all rows, unless derived with per_row"
    raise ValueError(f"{name} {wanted}, but has shape {np.shape(value)}.")


def _require(holds: ArrayLike, name: str, value: ArrayLike, wanted: str, hint: str = "") -> None:
    """Raise an error that shows the first value for which `holds` is false."""
    if holds is not True and holds is not np.True_ and np.count_nonzero(holds) < np.size(holds):
        place = np.unravel_index(np.argmin(holds), np.shape(holds))
        found, at = np.broadcast_arrays(value, holds)[0][place], ", ".join(map(str, place))
        raise ValueError(f"{name} must be {wanted}, but is {found:.15g}{' at index ' if at else ''}{at}.{hint}")


def _array(name: str, value: ArrayLike, shape: tuple[int | None, ...]) -> Array:
    """Finite float64 values of this shape."""
    array = _shaped(name, value, shape)
    _require(np.isfinite(array), name, array, "finite")
    return array


def _per_row(name: str, value: ArrayLike, rows: int) -> Array:
    """A value for each row, or one number for them all."""
    return _shaped(name, value, (rows,) if np.ndim(value) else ())


def _rows(**named: ArrayLike) -> list[Array]:
    """The arguments as numbers, or as vectors of one length."""
    shapes = {name: np.shape(value)[:1] for name, value in named.items() if not isinstance(value, float)}
    rows = next(filter(None, shapes.values()), ())
    return [_shaped(name, value, rows if shapes.get(name) else ()) for name, value in named.items()]


def _total_weight(weights: Array | None, rows: int) -> float:
    total = rows if weights is None else float(weights.sum())
    if not total:
        raise ValueError("A mean needs at least one row with a positive weight.")
    return total


def _penalized(unpenalized: Iterable[int], size: int, span: slice | None = None) -> NDArray[np.intp]:
    """The positions, among `size` unknowns or a span of them, that a prior covers."""
    covered = np.ones(size, dtype=bool)
    for at in unpenalized if np.iterable(unpenalized) else [unpenalized]:
        if isinstance(at, bool) or not isinstance(at, (int, np.integer)) or not -size <= at < size:
            raise ValueError(f"unpenalized must list indices of the {size} unknowns, but has {at!r}.")
        covered[at] = False
    return covered.nonzero()[0] if span is None else np.arange(size)[span][covered[span]]


def _spans(name: str, total: int, *sizes: int | None) -> list[slice]:
    """Where each unknown lies in the flat array. A size of None takes what the others leave."""
    spare = total - sum(size or 0 for size in sizes)
    fits = spare > 0 if None in sizes else spare == 0
    if not fits:
        wanted = " + ".join("at least 1" if size is None else str(size) for size in sizes)
        raise ValueError(f"{name} must have {wanted} entries, but has {total}.")
    ends = accumulate((spare if size is None else size for size in sizes), initial=0)
    return [slice(start, stop) for start, stop in pairwise(ends)]
