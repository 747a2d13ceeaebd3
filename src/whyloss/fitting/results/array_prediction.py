"""Predictions of a model with vectors or several observed variables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import sympy as sp

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.derive.maps.forms import SumAlong
from whyloss.derive.maps.predictors import Map
from whyloss.derive.model.assumptions import Assumptions
from whyloss.fitting.analysis.problems import chain_of
from whyloss.fitting.data.rows import Block, dense, with_intercept
from whyloss.fitting.results.estimate import Estimate
from whyloss.fitting.results.prediction import Predictor


def array_predictor(estimate: Estimate, kind: type[ArrayPredictor]) -> Predictor:
    parameters = estimate.parameters
    assumptions = parameters.structure.assumptions
    response = next(one for one in assumptions.observations if one.symbol == assumptions.response)
    classes = parameters.classes
    if response.simplex and not assumptions.likelihood.law.is_likelihood:  # soft labels
        classes = parameters.sizes[response.plates[-1].size.name]
    return kind(
        coding=parameters.coding,
        chain=chain_of(parameters, parameters.structure.modules.compiled()),
        theta=parameters.arrays.flat(estimate.theta),
        outcomes=tuple(map(float, range(classes))),
        mean=None,
        mean_needs=frozenset(),
        decimal=estimate.decimal,
        estimate=estimate,
    )


@dataclass(frozen=True)
class ArrayPredictor(Predictor):
    estimate: Estimate = None  # type: ignore[assignment]

    @property
    def _assumptions(self) -> Assumptions:
        return self.estimate.parameters.structure.assumptions

    @property
    def usual_centre(self) -> str:
        return "probabilities" if self.outcomes else "mean"

    @cached_property
    def _element_mean(self) -> sp.Expr | None:
        """The mean of each element of the response. Where that is a share of a total, it is the share."""
        assumptions, law = self._assumptions, self._assumptions.likelihood.law
        if self.outcomes:
            return None
        response = next(one for one in assumptions.observations if one.symbol == assumptions.response)
        mean = law.element_mean(response.symbol, response.plates[-1]) if law.mean is None else law.mean
        return None if mean is None else mean.xreplace(dict.fromkeys(law.computed, 1))

    def __call__(self, table: Any, kind: str | None = None) -> np.ndarray:
        methods: dict[str, Any] = {}
        if self.outcomes:
            methods["probabilities"] = self._probabilities
        if self._element_mean is not None:
            methods["mean"] = self._mean
        if self.coding.design_rows and not self.coding.classified:
            methods["linear"] = self._linear
        if (kind := kind or self.usual_centre) not in methods:
            others = " or ".join(f'kind="{other}"' for other in methods) or "the estimates themselves"
            cause = "The distribution states no mean" if kind == "mean" else f"This model cannot predict {quoted(kind)}"
            raise WhylossError(f"{cause}. Use {others}.")
        binding = self.coding.binding
        with np.errstate(all="ignore"):
            blocks = self.blocks(table, [*binding.columns, *binding.vectors])
            return np.concatenate([methods[kind](block) for block in blocks])

    def distribution(self, table: Any = None, truncated: bool = True) -> NoReturn:
        raise WhylossError("A distribution is given only for one number in each row. Use predict, or the estimates.")

    def varies_by_row(self, truncated: bool = True) -> NoReturn:
        self.distribution()

    def _with_class(self, block: Block, number: int) -> Block:
        rows = len(block.y)
        if self.coding.classified:
            return block._replace(constants=block.constants | {self.coding.classified: np.full(rows, number)})
        if self.coding.response in self.coding.indices:
            return block._replace(y=np.full(rows, number))
        return block._replace(y=np.tile(np.eye(len(self.outcomes))[number], (rows, 1)))

    def _probabilities(self, block: Block) -> np.ndarray:
        """By Bayes' rule, each class's probability is its share of the joint density."""
        cases = [self._with_class(block, number) for number in range(len(self.outcomes))]
        try:
            self.chain.call("check_data", cases[0])  # type: ignore[attr-defined]
            losses = np.array([self.chain.nll(self.theta, case) for case in cases])
        except ValueError as error:
            raise WhylossError(str(error)) from None
        least = losses.min(axis=0)
        if not np.isfinite(least).all():
            raise WhylossError(
                "A row is impossible in every class, as when it holds what no training row did. "
                "Smooth the estimates with a prior, such as a Beta or a Dirichlet."
            )
        shares = np.exp(least - losses)
        return (shares / shares.sum(axis=0)).T

    def _operand(self, operand: Map, block: Block) -> np.ndarray:
        """Its value, with a row for each row of the data and a column for each element."""
        parameters, name = self.estimate.parameters, operand.unknown.name
        unknown = next(one for one in self._assumptions.unknowns if one.symbol == operand.unknown)
        plates = {label.symbol: label.levels for label in self._assumptions.labels}
        axes = [unknown.plates.index(plates[label]) for label in operand.labels]
        value = np.moveaxis(self.estimate.theta[parameters.positions(name)], axes, range(len(axes)))
        value = value[tuple(block.constants[label.name] for label in operand.labels)] if axes else value[None]
        if operand.row is not None:
            design = dense(block.designs[self.coding.design_rows.index(operand.row.name)])
            design = with_intercept(design) if parameters.intercept else design
            value = np.einsum("n...j,nj->n...", value, design) if axes else design @ value[0].T
        return value.reshape(len(value), -1)

    def _linear(self, block: Block) -> np.ndarray:
        return np.hstack([self._operand(one, block) for one in self._assumptions.operands if one.row is not None])

    def _mean(self, block: Block) -> np.ndarray:
        assert self._element_mean is not None
        likelihood, used = self._assumptions.likelihood, self._element_mean.free_symbols
        slots = (slot for slot in (*likelihood.slots, *likelihood.inner_slots) if slot.symbol in used)
        values = {slot.symbol: self._operand(slot.map, block) for slot in slots}
        for symbol in (one.symbol for one in self._assumptions.constants if one.symbol in used):
            own = block.constants.get(symbol.name)
            values[symbol] = self.chain.numbers[symbol.name] if own is None else own[:, None]
        is_vector = self.coding.response in self.coding.binding.vectors
        shape = len(block.y), len(self.coding.elements(self.coding.response)) if is_vector else 1
        return self._by_element(self._element_mean, values, shape)

    def _by_element(self, expr: sp.Expr, values: Mapping[sp.Symbol, Any], shape: tuple[int, int]) -> np.ndarray:
        """A formula's value in each element. A sum over the elements is found first, and then stands as a symbol."""
        values, names = dict(values), {}
        for number, total in enumerate(sorted(expr.atoms(SumAlong), key=sp.default_sort_key)):
            names[total] = symbol = sp.Symbol(f"sum_{number}_", real=True)
            values[symbol] = self._by_element(total.args[0], values, shape).sum(axis=1, keepdims=True)
        expr = expr.xreplace(names)
        inputs = tuple(sorted(expr.free_symbols, key=str))
        formula = self.estimate.parameters.structure.element_formula(expr, inputs)
        (flat,) = formula(*(np.broadcast_to(values[symbol], shape).ravel() for symbol in inputs))
        return np.broadcast_to(flat, shape[0] * shape[1]).reshape(shape)
