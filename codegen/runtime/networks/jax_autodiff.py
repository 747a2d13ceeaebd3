"""How JAX's autodiff is handed the derived kernels. It never looks inside a row's formula."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from whyloss.codegen.runtime.networks.jax_arrays import Numbers
from whyloss.codegen.runtime.networks.shared import Kernel, Names, _derivatives


def _each_row(
    kernels: dict[Names, Kernel],
    inputs: dict[str, jax.Array],
    valid: jax.Array,
    in_float32: Kernel | None = None,
    is_ordinary: jax.Array | None = None,
) -> jax.Array:
    """A formula for each row. Each kernel is listed under the arguments that it differentiates in.

    `in_float32` may stand in for the first one: always, or where the batch `is_ordinary`. The rest takes float64.
    """
    return _by_kernels(_Term(tuple(kernels.items()), in_float32), valid, is_ordinary, inputs)[0]


def _on_entries(kernels: dict[Names, Kernel], /, **inputs: Numbers) -> jax.Array:
    """A formula for each entry of arrays that have been checked already."""
    arrays = {name: jnp.asarray(value, float) for name, value in inputs.items()}
    shape = jnp.broadcast_shapes(*(array.shape for array in arrays.values()))
    return _each_row(kernels, arrays, jnp.ones(shape, bool))


class _Term(NamedTuple):
    """A formula, or those of its derivatives that are `wanted`."""

    kernels: tuple[tuple[Names, Kernel], ...]
    in_float32: Kernel | None
    wanted: tuple[Names, ...] = ((),)


@partial(jax.jit, static_argnums=0)
def _by_kernels(term: _Term, *arguments: jax.Array | dict[str, jax.Array] | None) -> list[jax.Array]:
    """`_evaluated`, with the next derivatives as its rule for autodiff."""
    function = jax.custom_jvp(partial(_evaluated, term))
    function.defjvp(partial(_tangents, term), symbolic_zeros=True)
    return function(*arguments)


def _evaluated(
    term: _Term, valid: jax.Array, is_ordinary: jax.Array | None, inputs: dict[str, jax.Array]
) -> list[jax.Array]:
    """The value, then the derivatives. Where the value is not finite they are all 1, for `_spoiled` to deal with."""
    dtype, variables = jnp.result_type(jnp.float32, *inputs.values()), term.kernels[0][0]

    def computed(kernels: tuple[tuple[Names, Kernel], ...], precision: type) -> list[jax.Array]:
        named = {name: value.astype(precision) for name, value in inputs.items()}
        value, *derivatives = (jnp.asarray(one).astype(dtype) for one in _derivatives(kernels, term.wanted, named))
        value = jnp.where(valid, value, jnp.nan)
        return [value, *(jnp.where(jnp.isfinite(value), one, 1.0) for one in derivatives)]

    def wide() -> list[jax.Array]:
        with jax.enable_x64(dtype == jnp.float64 or jax.default_backend() in ("cpu", "gpu")):
            return computed(term.kernels, float)

    is_verified = all(len(taken) < 2 and set(taken) <= set(variables) for taken in term.wanted)
    if term.in_float32 is None or dtype != jnp.float32 or not is_verified:
        return wide()
    narrow = partial(computed, ((variables, term.in_float32),), jnp.float32)
    return narrow() if is_ordinary is None else jax.lax.cond(is_ordinary, narrow, wide)


def _tangents(term: _Term, arguments: tuple, tangents: tuple) -> tuple[list[jax.Array], list[jax.Array]]:
    """The chain rule. One call gives the values together with their slopes."""
    steps = {name: step for name, step in tangents[-1].items() if not isinstance(step, SymbolicZero)}
    further = tuple((*taken, name) for taken in term.wanted for name in steps)
    found = _by_kernels(_Term(term.kernels, term.in_float32, term.wanted + further), *arguments)
    values, slopes = found[: len(term.wanted)], iter(found[len(term.wanted) :])
    changes = [sum((next(slopes) * step for step in steps.values()), jnp.zeros_like(one)) for one in values]
    return values, [_spoiled(changes[0], ~jnp.isfinite(values[0])), *changes[1:]]


def _spoiled(change: jax.Array, is_bad: jax.Array) -> jax.Array:
    """NaN in a bad row unless its change is 0, as padding's is. A solve stays whole when reverse mode transposes it."""
    return jax.lax.custom_linear_solve(
        lambda same: same, change, lambda _, one: jnp.where(is_bad & (one != 0.0), jnp.nan, one), symmetric=True
    )
