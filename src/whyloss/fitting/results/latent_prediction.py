"""Predictions of a model in which each row has a latent class, or latent factors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.fitting.analysis.factor_models import factor_model
from whyloss.fitting.analysis.module_calls import ModuleCalls
from whyloss.fitting.data.rows import Block
from whyloss.fitting.results.array_prediction import ArrayPredictor


@dataclass(frozen=True)
class RowLatentPredictor(ArrayPredictor):
    """By default it gives what a row's response says of its latent variable: class probabilities, or factor scores."""

    @property
    def usual_centre(self) -> str:
        return "probabilities" if self.estimate.parameters.structure.layout.latent_class else "scores"

    def __call__(self, table: Any, kind: str | None = None) -> np.ndarray:
        binding, latent = self.coding.binding, self._assumptions.latent[0].name
        is_mixture = self.usual_centre == "probabilities"
        methods: dict[str, Callable[[Block], np.ndarray]]
        methods = {self.usual_centre: self._responsibilities if is_mixture else self._scores}
        if is_mixture and self._shares is not None and self._element_mean is not None:
            methods["mean"] = self._mixed_mean
        if (kind := kind or self.usual_centre) not in methods:
            others = " or ".join(f'kind="{other}"' for other in methods)
            raise WhylossError(f"This model cannot predict {quoted(kind)}. Use {others}.")
        # A mean is predicted without the response, and the latent variable from it.
        reader = replace(self, coding=replace(self.coding, classified=None if kind == "mean" else latent))
        with np.errstate(all="ignore"):
            blocks = reader.blocks(table, [*binding.columns, *binding.vectors])
            return np.concatenate([methods[kind](block) for block in blocks])

    def _responsibilities(self, block: Block) -> np.ndarray:
        parameters = self.estimate.parameters
        try:
            return ModuleCalls(parameters, parameters.structure.modules.compiled())("e_step", block, self.theta)[1]
        except ValueError as error:
            raise WhylossError(str(error)) from None

    def _scores(self, block: Block) -> np.ndarray:
        """The factors' mean given a row is Wᵀ·C⁻¹·(y - mean), where C is the covariance of y."""
        parameters, found = self.estimate.parameters, self.estimate.by_name(self.estimate.theta)
        model = factor_model(parameters.structure)
        assert model is not None
        loadings, (factor, power) = found[model.loadings], model.noise_law(self.coding.binding.numbers)
        noise = factor * (found[model.scale.name] ** power if model.scale is not None else 1.0)
        covariance = loadings @ loadings.T + noise * np.eye(len(loadings))
        return (block.y - (found[model.mean] if model.mean else 0.0)) @ np.linalg.solve(covariance, loadings)

    @property
    def _shares(self) -> np.ndarray | None:
        """Each class's probability before a row is seen, if an unknown holds those."""
        assumptions = self._assumptions
        (factor,) = (one for one in assumptions.observed if one.variable in assumptions.latent)
        shares = [one for one in assumptions.unknowns if one.simplex and one.symbol in factor.law.free_symbols]
        if len(shares) != 1 or len(factor.operands) != 1 or len(shares[0].plates) != 1:
            return None
        return self.estimate.theta[self.estimate.parameters.positions(shares[0].symbol.name)]

    def _mixed_mean(self, block: Block) -> np.ndarray:
        shares, latent = self._shares, self._assumptions.latent[0].name
        assert shares is not None
        in_class = (
            block._replace(constants=block.constants | {latent: np.full(len(block.y), at)}) for at in range(len(shares))
        )
        means = np.tensordot(shares, [self._mean(case) for case in in_class], 1)
        return means if self.coding.response in self.coding.binding.vectors else means[:, 0]
