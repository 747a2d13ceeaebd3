"""Predictions for new rows. A predictor holds no training data, and it pickles."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..derive.errors import WhylossError, quoted
from ..tables import open_table
from .binding import is_number
from .chain import Chain
from .coding import Coding, Columns
from .formulas import Formula
from .problem import Problem
from .rows import Block


@dataclass(frozen=True)
class Predictor:
    coding: Coding
    chain: Chain
    theta: np.ndarray
    outcomes: tuple[float, ...]  # the response's values, if it has finitely many
    mean: Formula | None
    mean_needs: frozenset[str]  # the constants that the mean depends on
    decimal: str | None

    @staticmethod
    def of(problem: Problem, theta: np.ndarray, decimal: str | None) -> Predictor:
        structure, parameters = problem.structure, problem.parameters
        outcomes = tuple(map(float, range(parameters.classes) or structure.assumptions.response_domain.values))
        mean, needs = None, frozenset[str]()
        if structure.expectation is not None:
            mean, needs = (
                structure.predictor,
                frozenset(symbol.name for symbol in structure.expectation[1].free_symbols),
            )
        chain = Chain(structure, parameters, problem.numbers)  # without compiled kernels, which need numba to load
        return Predictor(parameters.coding, chain, theta, outcomes, mean, needs, decimal)

    def __call__(self, table: Any, kind: str | None = None) -> np.ndarray:
        kind = kind or ("probabilities" if self.mean is None and self.outcomes else "mean")
        methods = {"mean": self._mean, "linear": self._linear, "probabilities": self._probabilities}
        if kind not in methods:
            raise WhylossError(f"kind must be one of {', '.join(methods)}; got {quoted(kind)}.")
        if kind == "mean" and self.mean is None:
            raise WhylossError('The distribution states no mean. Add `mean` to its definition, or use kind="linear".')
        if kind == "probabilities" and not self.outcomes:
            raise WhylossError('The response has no finite set of classes, so use kind="mean".')
        if kind == "linear" and not self.coding.design_rows:
            raise WhylossError('The model has no linear predictor, so use kind="mean".')
        needs = {"mean": self.mean_needs, "linear": ()}.get(kind, self.coding.binding.columns)
        coding, opened = self.coding.for_prediction(needs), open_table(table, self.decimal)
        labels = {
            name: None
            for name in coding.binding.used
            if self.coding.kinds[name].levels and not self.coding.kinds[name].truth
        }
        columns = Columns(opened.aliased(coding.binding.used), coding.binding, labels)
        columns.refuse_missing()
        if not coding.binding.used and opened.names and not is_number(first := opened.raw(opened.names[0])):
            columns.count = np.shape(first)[0]
        unused: dict[str, Any] = dict.fromkeys(self.coding.binding.columns, np.nan)
        with np.errstate(all="ignore"):
            blocks = (block._replace(constants=unused | block.constants) for block in coding.rows(columns).blocks())
            return np.concatenate([methods[kind](block) for block in blocks])

    def _mean(self, block: Block) -> np.ndarray:
        assert self.mean is not None
        (mean,) = self.chain.formula(self.mean, block.y, self.chain.slots(self.theta, block), block)
        return np.broadcast_to(mean, len(block.y))

    def _linear(self, block: Block) -> np.ndarray:
        slots = zip(self.chain.kinds, self.chain.slots(self.theta, block), strict=True)
        predictors = [value for kind, value in slots if kind in ("linear", "chosen")]
        return predictors[0] if len(predictors) == 1 else np.column_stack(predictors)

    def _probabilities(self, block: Block) -> np.ndarray:
        each = (block._replace(y=np.full(len(block.y), outcome)) for outcome in self.outcomes)
        return np.exp(-np.column_stack([self.chain.nll(self.theta, case) for case in each]))
