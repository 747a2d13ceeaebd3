"""The data term of a model with vectors or several observed variables, which its module sums by itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from whyloss.fitting.data.rows import Block, Rows, Totals
from whyloss.fitting.objective.chain import Chain


class NoClosedForm(ValueError):
    """A condition of the closed form fails on these data. The message is the module's own."""


@dataclass(frozen=True)
class ArrayChain(Chain):
    call: Callable[..., Any] = field(kw_only=True)  # a function of the module, by name, on a block

    def data_term(self, order: int, theta: np.ndarray, block: Block, rough: bool = False) -> Totals:
        return self.call("data_term", block, order=order, theta=theta)

    def nll(self, theta: np.ndarray, block: Block) -> np.ndarray:
        return self.call("row_nll", block, theta=theta)

    def scores(self, theta: np.ndarray, block: Block) -> np.ndarray:
        raise NotImplementedError("The module gives only the sum of the rows' gradients.")

    def solved(self, rows: Rows, lambdas: Mapping[str, float]) -> np.ndarray:
        try:
            return self.call("solve", rows.whole, lambdas=lambdas)
        except ValueError as error:
            raise NoClosedForm(str(error)) from None
