"""A brief stand-in for `jax_autodiff`. The formula is smooth, and float32 was verified throughout its domain."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from whyloss.codegen.runtime.networks.jax_autodiff import _spoiled


@partial(jax.jit, static_argnums=(0, 2, 4))
def _each_row(kernel: Callable, inputs: list[jax.Array], count: int, valid: jax.Array, taken: tuple = ()) -> jax.Array:
    """A smooth formula with slopes in `count` inputs after the first, or its derivative in the inputs `taken`."""

    def derivative(places: tuple[int, ...], *values: jax.Array) -> jax.Array:
        if not places or (len(places) == 1 and 1 <= places[0] <= count):
            return kernel(*values)[places[0] if places else 0]
        at = places[-1]  # forward mode gives what the kernel lacks
        lower = partial(derivative, places[:-1], *values[:at])
        return jax.jvp(lambda value: lower(value, *values[at + 1 :]), (values[at],), (jnp.ones_like(values[at]),))[1]

    @jax.custom_jvp
    def term(values: list[jax.Array], valid: jax.Array) -> jax.Array:
        losses = jnp.where(valid, derivative((), *values), jnp.nan)
        return jnp.where(jnp.isfinite(losses), derivative(taken, *values), 1.0) if taken else losses

    @partial(term.defjvp, symbolic_zeros=True)
    def chain_rule(arguments: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
        result, further = term(*arguments), partial(_each_row, kernel, arguments[0], count, arguments[1])
        steps = [(at, step) for at, step in enumerate(tangents[0]) if not isinstance(step, SymbolicZero)]
        change = sum((further((*taken, at)) * step for at, step in steps), jnp.zeros_like(result))
        return result, change if taken else _spoiled(change, ~jnp.isfinite(result))

    return term([value.astype(jnp.result_type(jnp.float32, *inputs)) for value in inputs], valid)
