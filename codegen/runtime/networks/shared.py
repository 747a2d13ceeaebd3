"""What the torch and JAX modules share. Like the primitives, it is written for numpy and respelled."""

# What is written here as numpy's becomes the library's own, so the two kinds of array never meet.
# mypy: disable-error-code="arg-type, type-var, misc"

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy import special

from whyloss.codegen.runtime.arrays import Values
from whyloss.codegen.runtime.networks.jax_arrays import Numbers, _as_tensor, _jacobian, _on_host, _wide

Names = tuple[str, ...]  # the arguments in which a derivative is taken
Kernel = Callable[..., tuple[Values, ...]]


def _as_rows(like: Values, /, **named: Numbers | None) -> list[Values]:
    """Arguments that broadcast to the shape of one of them. A column (n, 1) beside (n,) counts as (n,), not n × n."""
    rows = {name: _as_tensor(value, like) for name, value in named.items() if value is not None}
    if {1, 2} <= {row.ndim for row in rows.values()} and all(row.shape[1:] in ((), (1,)) for row in rows.values()):
        rows = {name: row[:, 0] if row.ndim == 2 else row for name, row in rows.items()}
    for whole in (shapes := [tuple(row.shape) for row in rows.values()]):
        if all(-at <= len(whole) and one[at] in (1, whole[at]) for one in shapes for at in range(-len(one), 0)):
            return [rows.get(name) for name in named]
    raise ValueError(f"{', '.join(rows)} must have one shape, or be single numbers, but have shapes {shapes}.")


def _reduced(losses: Values, weights: Values | None, reduction: str, like: Values) -> Values:
    """The weighted losses, their sum or their weighted mean. A row of weight 0 adds nothing, whatever it holds."""
    if reduction not in ("none", "sum", "mean"):
        raise ValueError(f'reduction must be "none", "sum" or "mean", but is {reduction!r}.')
    if weights is not None:
        weights = _as_tensor(weights, losses, losses.dtype)
        losses = np.where(weights == 0.0, 0.0, losses) * np.where(weights >= 0.0, weights, np.nan)
    if reduction == "mean":
        losses = losses.mean() if weights is None else losses.mean() / weights.mean()
    return _as_tensor(losses.sum() if reduction == "sum" else losses, like, like.dtype)


def _derivatives(
    kernels: Iterable[tuple[Names, Kernel]], wanted: Sequence[Names], inputs: dict[str, Values]
) -> list[Values]:
    """The wanted derivatives of a formula, from the first kernel that differentiates in all the arguments they name."""
    order, lacking = max(map(len, wanted)), []
    if order > 2:
        raise ValueError("Derivatives beyond the second are not available.")
    for variables, kernel in kernels:
        lacking = [name for taken in wanted for name in taken if name not in variables]
        if not lacking:
            pairs = [sorted([one, other]) for at, one in enumerate(variables) for other in variables[at:]]
            listed = [[], *[[name] for name in variables], *pairs]
            found = kernel(order, **inputs)
            return [found[listed.index(sorted(taken))] for taken in wanted]
    raise ValueError(f"There is no derivative in {lacking[0]}. Detach it, or stop its gradient.")


def _cast(value: Numbers, like: Values) -> Values:
    """In the dtype of `like`, and on its device."""
    return _as_tensor(value, like, like.dtype)


def _as_limit(limit: Values, response: Values) -> Values:
    """Rounded as the response is, since a limit of 0.1 must equal a float32 response of 0.1."""
    return _cast(limit, response) if response.dtype == np.float32 else limit


def _across(value: Values) -> Values:
    """A row's value, ready to meet all the nodes of a quadrature rule."""
    return _as_tensor(value, value)[..., None]


def _at_nodes(nodes: Values, *inputs: Values, kernel: Callable) -> list[Values]:
    """A kernel's results at each node of each row."""
    return [part + np.zeros_like(nodes) for part in kernel(nodes, *map(_across, inputs))]


def _in_batches(routine: Callable, *data: Values) -> tuple:
    """All the rows at once, since a network's batch is small already."""
    return routine(*data)


def _over_nodes(values: Values) -> Values:
    return values.sum(-1)


def _scaled_bessel(order: Values, x: Values) -> Values:
    """e⁻ˣ·I_order(x), for the orders 0, 1 and 2."""
    zero, one = special.i0e(x), special.i1e(x)
    return np.where(order == 0.0, zero, np.where(order == 1.0, one, zero - 2.0 * one / x))


def _as_vectors(name: str, value: Numbers, like: Values) -> Values:
    """One vector, or one for each row along the last axis, in float32 at least."""
    vectors = _as_tensor(value, like, np.promote_types(like.dtype, np.float32))
    if vectors.ndim == 0 or vectors.shape[-1] == 0:
        raise ValueError(f"{name} must have its entries along a last axis, but has shape {tuple(vectors.shape)}.")
    return vectors


def _on_rows(vectors: Values, rows: Values, axes: int) -> Values:
    """Vectors whose rows were a column, as `_as_rows` has left those rows."""
    return vectors[:, 0] if vectors.ndim - axes > rows.ndim else vectors


def _in_order(vectors: Values) -> Values:
    """NaN unless the entries increase. No class then has any room, so the loss is inf."""
    increases = (vectors[..., 1:] > vectors[..., :-1]).all(-1)
    return vectors * np.where(increases, 1.0, np.nan)[..., None]


def _row_derivatives(losses: Callable, like: Values, data: list, *parts: Values) -> tuple[Values, Values]:
    """Each row's gradient and Hessian in the last axis of `parts`, joined. No row depends on another."""
    rows = np.broadcast_shapes(*(one.shape for one in data), *(part.shape[:-1] for part in parts))
    at = np.concatenate([np.broadcast_to(_wide(part, like), (*rows, part.shape[-1])) for part in parts], -1)
    slopes = _jacobian(lambda at: losses(at).sum())
    second = _jacobian(lambda at: slopes(at).reshape(-1, at.shape[-1]).sum(0))(at)
    return _cast(slopes(at), like), _cast(np.moveaxis(second, 0, -2), like)


def _flat_on_host(rows: list[Values]) -> list[Numbers]:
    """In numpy: each a single number, or a flat array with a value for every row."""
    shape = np.broadcast_shapes(*(row.shape for row in rows))
    return [_on_host(np.broadcast_to(row, shape).reshape(-1) if row.ndim else row) for row in rows]


def _as_column(name: str, value: Numbers, like: Values, rows: int | None = None) -> Values:
    """A vector of this length, or of any. A number or a single column may stand for one."""
    column = _as_tensor(value, like)
    column = column.reshape(-1) if column.shape[1:] in ((), (1,)) else column
    if column.ndim != 1 or rows not in (None, len(column)):
        wanted = "rows" if rows is None else rows
        raise ValueError(f"{name} must have shape ({wanted},), but has {tuple(column.shape)}.")
    return column


def _as_constant(name: str, value: Numbers, like: Values, rows: int | None = None) -> Values:
    """One number or, given `rows`, one for each row."""
    array = _wide(value, like)
    if array.ndim and rows is None:
        raise ValueError(
            f"{name} is one number for all rows, but has shape {tuple(array.shape)}. Derive with per_row to vary it."
        )
    return _as_column(name, array, like, rows) if array.ndim else array


def _as_matrix(name: str, value: Numbers, like: Values, rows: int) -> Values:
    """A design matrix with this many rows, in the dtype of `like`."""
    matrix = _cast(value, like)
    if matrix.ndim != 2 or len(matrix) != rows:
        raise ValueError(f"{name} must have shape ({rows}, columns), but has {tuple(matrix.shape)}.")
    return matrix
