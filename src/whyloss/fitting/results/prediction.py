"""Predictions for new rows. A predictor holds no training data, and it pickles as plain data."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import sympy as sp

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.fitting.analysis.problems import chain_of
from whyloss.fitting.analysis.structure import Structure
from whyloss.fitting.data.binding import is_number
from whyloss.fitting.data.coding import Coding, Columns
from whyloss.fitting.data.rows import Block
from whyloss.fitting.objective.chain import Chain
from whyloss.fitting.objective.loss_traits import Formula
from whyloss.fitting.results.estimate import Estimate
from whyloss.fitting.results.plain.envelope import pickled
from whyloss.fitting.results.plain.estimates import plain_estimate
from whyloss.tables import open_table

if TYPE_CHECKING:
    from whyloss.fitting.results.distribution.fitted import FittedDistribution

_KINDS = ("mean", "quantile", "location", "linear", "probabilities")


class Centre(NamedTuple):
    formula: Formula
    needs: frozenset[str]  # the constants that it depends on


class Tails(NamedTuple):
    """The loss far out on the sides, -1 or 1, where the density may fall too slowly for a mean."""

    loss: Formula
    sides: list[int]
    distances: tuple[float, float, float]  # in geometric progression


@dataclass(frozen=True)
class Predictor:
    coding: Coding
    chain: Chain
    theta: np.ndarray
    outcomes: tuple[float, ...]  # the response's values, if it has finitely many
    mean: Formula | None
    mean_needs: frozenset[str]  # the constants that the mean depends on
    decimal: str | None
    tails: Tails | None = None
    quantile: Centre | None = None
    location: Centre | None = None
    symmetric: bool = False
    scores_are_log_odds: bool = False
    estimate: Estimate | None = None  # what it was made from; the pickles of version 0.1.0 do not say

    @staticmethod
    def of(estimate: Estimate) -> Predictor:
        parameters, structure = estimate.parameters, estimate.parameters.structure
        centres = structure.centres
        outcomes = tuple(map(float, range(parameters.classes) or structure.assumptions.response_domain.values))

        def centre(expr: sp.Expr | None) -> Centre | None:
            return None if expr is None else Centre(structure.row_formula(expr), _names(expr))

        mean, needs = centre(centres.mean) or (None, frozenset[str]())
        tails = None
        if centres.heavy_sides:
            # A count's loss is a difference of log-gammas, which loses its digits further out.
            distances = (1e4, 1e7, 1e10) if centres.law.support.discrete else (1e40, 1e80, 1e120)
            tails = Tails(structure.row_formula(centres.loss), centres.heavy_sides, distances)
            needs |= _names(centres.loss)
        return Predictor(
            coding=parameters.coding,
            chain=chain_of(parameters, structure.modules.compiled()),  # which refuses what is outside its range
            theta=estimate.theta,
            outcomes=outcomes,
            mean=mean,
            mean_needs=needs,
            decimal=estimate.decimal,
            tails=tails,
            quantile=centre(centres.quantile),
            location=centre(centres.location),
            symmetric=centres.is_symmetric,
            scores_are_log_odds=structure.scores_are_log_odds,
            estimate=estimate,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        assert self.estimate is not None
        return pickled("restore_predictor", plain_estimate(self.estimate))

    def __deepcopy__(self, memo: dict[int, Any]) -> Predictor:
        return self  # it never changes

    @property
    def usual_centre(self) -> str:
        """The kind of number that predicts the response. A symmetric density's location is its mean, if it has one."""
        if self.quantile is not None:
            return "quantile"
        return "location" if self.symmetric else "mean"

    def _obstacle(self, kind: str) -> str | None:
        """Why the model has no prediction of this kind; None if it has."""
        if kind == "mean" and self.mean is None and (self.outcomes or self.estimate is None):
            return "The distribution states no mean. Add `mean` to its definition, or use"
        if kind == "quantile" and self.quantile is None:
            return "The model does not estimate a quantile, as AsymmetricLaplace does. Use"
        if kind == "location" and self.location is None:
            return "The density has no single location. Use"
        if kind == "probabilities" and not self.outcomes:
            return "The response has no finite set of classes, so use"
        if kind == "linear" and not self.coding.design_rows:
            return "The model has no linear predictor, so use"
        return None

    def __call__(self, table: Any, kind: str | None = None) -> np.ndarray:
        kind = kind or ("probabilities" if self.mean is None and self.outcomes else self.usual_centre)
        if kind not in _KINDS:
            raise WhylossError(f"kind must be one of {', '.join(_KINDS)}; got {quoted(kind)}.")
        if obstacle := self._obstacle(kind):
            others = " or ".join(f'kind="{other}"' for other in _KINDS if not self._obstacle(other))
            raise WhylossError(f"{obstacle} {others or 'the estimates themselves'}.")
        if kind == "mean" and self.mean is None:
            return self._integrated_mean(table)
        methods: dict[str, Callable[[Block], np.ndarray]]
        methods = {"mean": self._mean, "linear": self._linear, "probabilities": self._probabilities}
        needs = {"mean": self.mean_needs, "linear": ()}.get(kind, self.coding.binding.columns)
        if centre := {"quantile": self.quantile, "location": self.location}.get(kind):
            methods[kind], needs = partial(self._evaluated, centre.formula), centre.needs
        with np.errstate(all="ignore"):
            return np.concatenate([methods[kind](block) for block in self.blocks(table, needs)])

    def blocks(self, table: Any, needs: Collection[str]) -> Iterator[Block]:
        """A new table's rows, coded as the training rows were. The constants that are not in `needs` are NaN."""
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
        return (block._replace(constants=unused | block.constants) for block in coding.rows(columns).blocks())

    def distribution(self, table: Any = None, truncated: bool = True) -> FittedDistribution:
        """See `Fit.distribution`. With no table, nothing may vary by row."""
        needs = self._needs_of_distribution(truncated)
        if table is None and self.varies_by_row(truncated):
            raise WhylossError("The distribution differs between rows, and this fit has none at hand. Give a table.")
        return self.distribution_of(self.blocks({} if table is None else table, needs), truncated, table is not None)

    def varies_by_row(self, truncated: bool = True) -> bool:
        return bool(self.coding.for_prediction(self._needs_of_distribution(truncated)).binding.used)

    def distribution_of(
        self, blocks: Iterable[Block], truncated: bool = True, by_row: bool = True
    ) -> FittedDistribution:
        from whyloss.fitting.results.distribution import building

        structure = self._structure
        law = building.response_law(structure, truncated)
        with np.errstate(all="ignore"):
            if self.outcomes:
                probabilities = np.concatenate([self._probabilities(block) for block in blocks])
                return building.of_classes(law, self.outcomes, probabilities, by_row)
            return building.of_parameters(
                structure, law, building.parameter_table(self.chain, self.theta, blocks), by_row
            )

    @property
    def _structure(self) -> Structure:
        if self.estimate is None:
            raise WhylossError("A predictor of version 0.1.0 does not hold its model. Fit again.")
        return self.estimate.parameters.structure

    def _needs_of_distribution(self, truncated: bool) -> Collection[str]:
        from whyloss.fitting.results.distribution.building import response_law

        law = response_law(self._structure, truncated)
        return self.coding.binding.columns if self.outcomes else {symbol.name for symbol in law.free_symbols}

    def _integrated_mean(self, table: Any) -> np.ndarray:
        mean = self.distribution(table, truncated=False).mean()
        if np.isnan(mean).any():
            raise self._no_mean()
        return np.asarray(mean)

    def _no_mean(self) -> WhylossError:
        other = '"location"' if self.location else '"linear"'
        return WhylossError(f"The fitted distribution has no mean: its tails are too heavy. Use kind={other}.")

    def _evaluated(self, formula: Formula, block: Block) -> np.ndarray:
        (values,) = self.chain.formula(formula, block.y, self.chain.slots(self.theta, block), block)
        return np.broadcast_to(values, len(block.y))

    def _mean(self, block: Block) -> np.ndarray:
        """The mean is infinite where one tail falls no faster than 1/y², and there is none where both do."""
        assert self.mean is not None
        mean = self._evaluated(self.mean, block)
        if self.tails is None:
            return mean
        pull = sum(np.where(self._is_heavy(self.tails, side, block), side * np.inf, 0) for side in self.tails.sides)
        if np.isnan(pull).any():
            raise self._no_mean()
        return np.where(pull == 0, mean, pull)

    def _is_heavy(self, tails: Tails, side: int, block: Block) -> np.ndarray:
        far = (block._replace(y=np.full(len(block.y), side * distance)) for distance in tails.distances)
        losses = [self._evaluated(tails.loss, rows) for rows in far]
        inner, outer = np.diff(losses, axis=0) / np.log(tails.distances[1] / tails.distances[0])
        return (np.abs(outer - inner) < 1e-2) & (outer > 0) & (outer < 2 + 1e-9)

    def _linear(self, block: Block) -> np.ndarray:
        slots = zip(self.chain.operands, self.chain.slots(self.theta, block), strict=True)
        predictors = [value for operand, value in slots if operand.design is not None]
        return predictors[0] if len(predictors) == 1 else np.column_stack(predictors)

    def _probabilities(self, block: Block) -> np.ndarray:
        if self.scores_are_log_odds:  # which saves a pass over all the scores for each class
            shares = self.chain.slots(self.theta, block)[0].T
            shares -= shares.max(axis=0)
            shares /= np.exp(shares, out=shares).sum(axis=0)
            return shares.T
        each = (block._replace(y=np.full(len(block.y), outcome)) for outcome in self.outcomes)
        return np.exp(-np.column_stack([self.chain.nll(self.theta, case) for case in each]))


def _names(expr: sp.Expr) -> frozenset[str]:
    return frozenset(symbol.name for symbol in expr.free_symbols)
