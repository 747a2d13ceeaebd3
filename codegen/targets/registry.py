"""The libraries that a module can be written for."""

from importlib import import_module
from typing import Any

from whyloss.codegen.kernels.ranges import Ranges
from whyloss.codegen.targets.plan import Plan
from whyloss.derive.base.errors import WhylossError, did_you_mean
from whyloss.derive.steps.derivation import Derivation

# target: "module:function", loaded only when asked for. The function takes a Plan, and returns the module's text.
TARGETS = {
    "numpy": "numpy_target:write",
    "numba": "numba_target:write",
    "jax": "networks.module:write_jax",
    "torch": "networks.module:write_torch",
    "xgboost": "booster_targets:write_xgboost",
    "lightgbm": "booster_targets:write_lightgbm",
}
IMPORT_THEIR_LIBRARY = ("numba", "jax", "torch")


def _target(target: str) -> Any:
    if target not in TARGETS:
        raise WhylossError(
            f"Unknown target {target!r}.{did_you_mean(str(target), TARGETS)} The targets are: {', '.join(TARGETS)}."
        )
    module, _, name = TARGETS[target].partition(":")
    return getattr(import_module(f"whyloss.codegen.targets.{module}"), name)


def module_source(
    derivation: Derivation, target: str, name: str | None, ranges: Ranges, functions: tuple[str, ...] | None = None
) -> str:
    return str(_target(target)(Plan(derivation, name, ranges, functions)))
