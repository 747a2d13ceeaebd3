"""What the kernels and the shared routines need from JAX's arrays."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from numpy.typing import ArrayLike

Numbers = jax.Array | ArrayLike


def _like(*values: Numbers) -> jax.Array:
    """A number with the results' dtype: that of the first array of floating point."""
    dtypes = [one.dtype for one in values if hasattr(one, "dtype") and jnp.issubdtype(one.dtype, jnp.floating)]
    return jnp.zeros((), jax.dtypes.canonicalize_dtype([*dtypes, float][0]))


def _as_tensor(value: Numbers, like: jax.Array, dtype: DTypeLike | None = None) -> jax.Array:
    """An array of floating point. JAX chooses its device, so `like` plays no part."""
    return jnp.asarray(value, dtype) if dtype else 1.0 * jnp.asarray(float(value) if type(value) is int else value)


def _wide(value: Numbers, like: jax.Array) -> jax.Array:
    """In float64 if JAX has it enabled, and otherwise in float32."""
    return jnp.asarray(value, float)


def _on_host(value: Numbers | None) -> np.ndarray | None:
    return None if value is None else np.asarray(value, dtype=np.float64)


def _within(values: jax.Array, low: float, high: float) -> jax.Array:
    return (low <= values) & (values <= high)


def _all(holds: jax.Array) -> jax.Array:
    """One answer for all the rows, even under vmap, where a choice for each row would compute both ways."""
    every = jax.custom_batching.custom_vmap(lambda holds: holds.all())
    every.def_vmap(lambda size, is_batched, holds: (every(holds), False))
    return every(holds)


def _branch(condition: jax.Array, if_true: Callable, if_false: Callable, *data: Numbers) -> jax.Array | tuple:
    """Each row's own case. Both are computed for every row, since a shape may not depend on the data."""
    return jax.tree.map(lambda one, other: jnp.where(condition, one, other), if_true(*data), if_false(*data))


def _as_labels(labels: jax.Array, classes: int) -> jax.Array:
    """NaN beyond the last class."""
    return jnp.where(labels < classes, labels, jnp.nan)


def _centered(scores: jax.Array) -> jax.Array:
    """Less each row's largest, which saves digits. The loss does not change."""
    largest = jax.lax.stop_gradient(scores).max(-1, keepdims=True)
    return scores - jnp.where(jnp.isfinite(largest), largest, 0.0)


def _gather(vectors: jax.Array, positions: jax.Array) -> jax.Array:
    """The entry at each row's position. Before the first entry lies -inf, and after the last, inf."""
    size = vectors.shape[-1]
    if vectors.shape[:-1] == positions.shape:
        entries = jnp.take_along_axis(vectors, positions.astype(int)[..., None], -1, mode="clip")[..., 0]
    else:
        entries = jnp.where(jnp.arange(size) == positions[..., None], vectors, 0.0).sum(-1)
    return jnp.where(positions < 0, -jnp.inf, jnp.where(positions < size, entries, jnp.inf))


def _log_sum_exp(vectors: jax.Array, skipped: jax.Array) -> jax.Array:
    """log Σ exp of all entries but one. Leaving that one out keeps the digits of a probability near 1."""
    others = jnp.where(jnp.arange(vectors.shape[-1]) == skipped[..., None], -jnp.inf, vectors)
    largest = jax.lax.stop_gradient(others).max(-1, keepdims=True)
    gaps = jnp.where(jnp.isfinite(largest), others - largest, 0.0)  # padding must put no NaN in the gradient
    return largest[..., 0] + jnp.log(jnp.exp(gaps).sum(-1))


def _detached(values: jax.Array) -> jax.Array:
    return jax.lax.stop_gradient(values)


def _root(covariance: jax.Array) -> jax.Array:
    """The lower triangular L for which L @ L.T is the covariance, or NaN if there is none."""
    return jnp.linalg.cholesky(covariance)


def _solved(root: jax.Array, vectors: jax.Array) -> jax.Array:
    """The solution of root @ x = vector, for each vector along the last axis."""
    solve = partial(jax.scipy.linalg.solve_triangular, lower=True)
    return jnp.vectorize(solve, signature="(d,d),(d)->(d)")(root, vectors)


def _jacobian(function: Callable[[jax.Array], jax.Array]) -> Callable[[jax.Array], jax.Array]:
    return jax.jacrev(function)


def _with_gradient(function: Callable[[jax.Array], jax.Array], at: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jax.value_and_grad(function)(at)
