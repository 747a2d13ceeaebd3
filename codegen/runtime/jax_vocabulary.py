"""What `tensors` needs from JAX."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from whyloss.codegen.runtime.arrays import Values

Tensor: TypeAlias = jax.Array


def _like(*values: Values) -> Tensor:
    """A number of the results' type: that of the first floating-point array."""
    kinds = [value.dtype for value in values if hasattr(value, "dtype") and jnp.issubdtype(value.dtype, jnp.floating)]
    return jnp.zeros((), jax.dtypes.canonicalize_dtype([*kinds, float][0]))


def _wide(value: Values, like: Values) -> Tensor:
    """In float64 if JAX has it enabled, and otherwise in float32."""
    return jnp.asarray(value, dtype=float)


def _narrowed(value: Values, like: Tensor) -> Tensor:
    return jnp.asarray(value, dtype=like.dtype)


def _on_host(value: Values) -> Values:
    return None if value is None else np.asarray(value, dtype=np.float64)


def _indices(count: int, like: Tensor) -> Tensor:
    return jnp.arange(count)


def _jacobian(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return jax.jacrev(function)


def _with_gradient(function: Callable[[Tensor], Tensor], at: Tensor) -> tuple[Tensor, Tensor]:
    return jax.value_and_grad(function)(at)


@partial(jax.jit, static_argnums=0)
def _apply(term: Values, *inputs: Tensor) -> tuple[Tensor, ...]:
    """The term's values, with its own derivatives as their rule for autodiff."""
    values = jax.custom_jvp(lambda *inputs: term.values(*inputs))

    def rule(inputs: Values, tangents: Values) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
        named = zip(term.names, tangents[1:], strict=True)
        moving = {name: step for name, step in named if not isinstance(step, jax.custom_derivatives.SymbolicZero)}
        results, slopes = _apply(term, *inputs), iter(_apply(term.further(list(moving)), *inputs))
        changes = (sum((next(slopes) * step for step in moving.values()), jnp.zeros_like(one)) for one in results)
        return results, tuple(changes)

    values.defjvp(rule, symbolic_zeros=True)
    return values(*inputs)
