"""Predictions of a model with random effects, for the groups that it has seen and for new ones."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.analysis.effects import EffectsModel, effects_of
from whyloss.fitting.analysis.formulas import evaluated
from whyloss.fitting.data.rows import Block, dense, with_intercept
from whyloss.fitting.objective.chain import Chain
from whyloss.fitting.results.estimate import Estimate
from whyloss.fitting.results.prediction import Predictor
from whyloss.tables import Labels, open_table
from whyloss.tables.cells import recoded

if TYPE_CHECKING:
    from whyloss.fitting.results.distribution.fitted import FittedDistribution

_NODES = 61
_EFFECT, _SPREAD = (
    "(effect)",
    "(spread)",
)  # of a block's rows: the value of the effects' slot, and a new group's deviation


@dataclass(frozen=True)
class _GivenEffects(Chain):
    """It takes the effects' slot from a block that brings one along."""

    effect: int = 0

    def slots(self, theta: np.ndarray, block: Block) -> list[Any]:
        values = super().slots(theta, block)
        values[self.effect] = block.constants.get(_EFFECT, values[self.effect])
        return values


@dataclass(frozen=True)
class EffectsPredictor(Predictor):
    """A group that was seen takes its posterior mean. A new one is averaged over the effects' normal distribution."""

    @staticmethod
    def of(estimate: Estimate) -> EffectsPredictor:
        plain, structure = Predictor.of(estimate), estimate.parameters.structure
        chain = _GivenEffects(**_fields(plain.chain), effect=structure.slots.index(effects_of(structure).slot))
        return replace(EffectsPredictor(**_fields(plain)), chain=chain)

    @property
    def _model(self) -> EffectsModel:
        return effects_of(self._structure)

    def blocks(self, table: Any, needs: Collection[str]) -> Iterator[Block]:
        label, binding = self._model.label, self.coding.binding
        columns = {name: column for name, column in binding.columns.items() if name != label}
        indices = tuple(name for name in self.coding.indices if name != label)
        unlabelled = replace(self.coding, binding=replace(binding, columns=columns), indices=indices)
        codes, start = self._groups(table), 0
        for block in Predictor.blocks(replace(self, coding=unlabelled), table, needs):
            if codes is not None and start == 0 and not unlabelled.for_prediction(needs).binding.used:
                block = block._replace(y=np.full(len(codes), np.nan))
            stop = start + len(block.y)
            own = np.full(len(block.y), -1) if codes is None else codes[start:stop]
            yield self._with_effects(block._replace(constants=block.constants | {label: np.maximum(own, 0)}), own < 0)
            start = stop

    def _groups(self, table: Any) -> np.ndarray | None:
        """Each row's group, which is negative if it is new or missing. None if the table has no such column."""
        label = self._model.label
        column, opened = self.coding.binding.columns[label], open_table(table, self.decimal)
        try:
            opened = opened.aliased([column])
            labels = opened.column(opened.find(column), categorical=True)
        except WhylossError:
            return None
        assert isinstance(labels, Labels)
        return recoded(labels.codes, labels.levels, self.coding.levels(label))

    def _with_effects(self, block: Block, is_new: np.ndarray) -> Block:
        if not is_new.any():
            return block
        assert isinstance(self.chain, _GivenEffects)
        operand = self.chain.operands[self.chain.effect]
        z = np.ones((len(block.y), 1)) if operand.design is None else dense(block.designs[operand.design])
        if operand.design is not None and self.chain.intercept:
            z = with_intercept(z)
        centre, covariance = self._population
        effect = np.where(is_new, z @ centre, self.chain.slots(self.theta, block)[self.chain.effect])
        spread = np.where(is_new, np.sqrt(np.abs(np.einsum("ia,ab,ib->i", z, covariance, z))), np.nan)
        return block._replace(constants=block.constants | {_EFFECT: effect, _SPREAD: spread})

    @cached_property
    def _population(self) -> tuple[np.ndarray, np.ndarray]:
        """The effects' mean and covariance. Those that are not normal are taken at their mean."""
        assert self.estimate is not None and isinstance(self.chain, _GivenEffects)
        model, size = self._model, self.chain.operands[self.chain.effect].width
        numbers = {**self.coding.binding.numbers, **self.estimate.by_name(self.theta)}
        if model.normal is not None:
            return model.normal.centre_at(numbers, size), model.normal.covariance_at(numbers, size)
        if (mean := model.prior.factor.law.mean) is None:
            raise WhylossError(f"The distribution of {model.name} states no mean, so a new group has no prediction.")
        return np.array([evaluated(mean, numbers)]), np.zeros((1, 1))

    def _averaged(self, predict: Callable[[Block], np.ndarray], block: Block) -> np.ndarray:
        if _SPREAD not in block.constants:
            return predict(block)
        effect, spread = block.constants[_EFFECT], np.nan_to_num(block.constants[_SPREAD])
        nodes, weights = special.roots_hermitenorm(_NODES)
        shifted = (block._replace(constants=block.constants | {_EFFECT: effect + spread * node}) for node in nodes)
        return sum(weight * predict(one) for weight, one in zip(weights / weights.sum(), shifted, strict=True))  # type: ignore[return-value]

    def _mean(self, block: Block) -> np.ndarray:
        return self._averaged(super()._mean, block)

    def _probabilities(self, block: Block) -> np.ndarray:
        return self._averaged(super()._probabilities, block)

    def distribution_of(
        self, blocks: Iterable[Block], truncated: bool = True, by_row: bool = True
    ) -> FittedDistribution:
        blocks = list(blocks)
        if not self.outcomes and any(_SPREAD in block.constants for block in blocks):
            raise WhylossError(
                "The distribution is given a group's effects, so every row needs a group that the fit has seen."
            )
        return super().distribution_of(blocks, truncated, by_row)


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}
