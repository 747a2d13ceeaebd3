"""Call a module's functions of the whole data. Their arguments differ from model to model, so each is found by name."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np

from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.fitting.analysis.parameters import Parameters
from whyloss.fitting.data.rows import Block, Totals, dense, with_intercept


@lru_cache(maxsize=256)
def _argument_names(function: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


class ModuleCalls:
    def __init__(self, parameters: Parameters, module: ModuleType) -> None:
        self.module, self.parameters, self.layout = module, parameters, parameters.structure.layout
        names, numbers = self.layout.names, parameters.coding.binding.numbers
        assumptions = self.layout.assumptions
        self._spelled = {
            one.symbol.name: names(one.symbol) for one in (*assumptions.observations, *assumptions.constants)
        }
        self._fixed: dict[str, Any] = {
            self._spelled[name]: np.asarray(value, float)[()]
            for name, value in numbers.items()
            if name in self._spelled
        }
        self._fixed |= {
            names.ours("sizes"): parameters.sizes,
            names.ours("columns"): parameters.widths,
            names.ours("unpenalized"): parameters.intercepts,
        }

    def __call__(
        self, name: str, block: Block, theta: Any = None, order: int = 0, lambdas: Mapping[str, float] | None = None
    ) -> Any:
        layout, function = self.layout, getattr(self.module, name)
        values: dict[str, Any] = {**self._fixed, **(lambdas or {}), layout.unknowns_name: theta}
        values |= {layout.names.ours("order"): order, layout.names.ours("weights"): block.weights}
        for symbol, column in (block.constants | {layout.response.name: block.y}).items():
            values[self._spelled[symbol]] = column
        for spelled, design in zip(layout.designs.values(), map(dense, block.designs), strict=True):
            values[spelled] = with_intercept(design) if self.parameters.intercept else design
        return function(**{name: values[name] for name in _argument_names(function)})

    def penalty_term(self, lambdas: Mapping[str, float], total_weight: float) -> Callable[[int, np.ndarray], Totals]:
        function = self.module.penalty_term
        values = {**self._fixed, **lambdas, self.layout.names(ROW_COUNT): total_weight}
        rest = {name: values[name] for name in _argument_names(function)[2:]}
        return lambda order, theta: function(order, theta, **rest)
