"""The numbers that a fit has found, whether it still has its data or was loaded from a file."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.data.binding import symbol_named
from whyloss.fitting.results.estimate import Estimate
from whyloss.fitting.results.prediction import Predictor
from whyloss.fitting.results.predictor_choice import predictor_of
from whyloss.fitting.results.uncertainty import Uncertainty
from whyloss.fitting.solvers.search.cross_validation import Path

MOST_SAVED_COVARIANCES = 1000  # unknowns; the covariance of this many is 30 MB of JSON


class Record(NamedTuple):
    """How an estimate was reached. The names of these fields are keys of a saved fit."""

    rows: int
    dropped: int
    total_weight: float
    method: str
    local: bool
    unique: bool
    unbounded: bool
    moves: int
    estimated: list[str]  # the constants that were estimated because they had no value
    cancelled: list[str]  # those of them that have cancelled from the J in which λ was stated


def _reach(level: float) -> float:
    if not 0 < level < 1:
        raise WhylossError(f"level must lie between 0 and 1, as 0.95 does; got {level}.")
    return NormalDist().inv_cdf((1 + level) / 2)


class Findings(ABC):
    withheld: str | None
    """Why there are no standard errors or intervals; None if there are."""
    covariance: np.ndarray
    """The inverse Hessian of the negative log-posterior; NaN where it is `withheld`."""
    degrees_of_freedom: float
    """The number of unknowns; under a prior, their effective number."""
    objective: float
    """J of `model` at the estimates."""
    penalty_weights: dict[str, float]
    """Each λ: as given or chosen, or else from the constants."""
    prior_scales: dict[str, float]
    """The priors' constants that a given or chosen λ implies."""
    cross_validation: dict[str, Path]
    has_data: bool

    _errors: np.ndarray  # the standard errors, laid out like the estimate's `theta`
    _log_likelihood: float
    _uncertainty = Uncertainty()

    def _hold(self, estimate: Estimate, record: Record) -> None:
        self._estimate, self._record = estimate, record
        self.model: Any = estimate.model  # a Model, which fitting cannot import
        self.estimates = estimate.by_name(estimate.theta)
        self.rows, self.dropped, self.method, self.moves = record.rows, record.dropped, record.method, record.moves

    @abstractmethod
    def _profile_limits(self, position: int, reach: float) -> list[float] | None:
        """The limits of one element. None if its profile has found a better optimum, and moved the fit there."""

    @property
    def local(self) -> bool:
        """Whether this is only the best optimum found, of an objective that may have better ones or be unbounded."""
        return self._record.local

    @property
    def names(self) -> list[str]:
        """A label for each estimate, in the order of `covariance`."""
        labels = self._estimate.parameters.labels
        return [labels[at] for at in self._estimate.shown.tolist()]

    @cached_property
    def stderr(self) -> dict[str, Any]:
        """Standard errors, shaped like `estimates`; NaN where they are `withheld`."""
        return self._estimate.by_name(self._errors)

    def interval(self, name: str, level: float = 0.95, method: str | None = None) -> Any:
        """(lower, upper) for a scalar, and an array with those two on its last axis otherwise.

        `name` is an unknown, or one label from `names`. `method` is "profile", or "wald" for estimate ± z·stderr.
        The default is a profile, but Wald's with `robust` or `cluster`, and "percentile" with `bootstrap`.
        If a profile comes upon a better optimum, the whole fit moves there, and `moves` counts that.
        """
        method = self.interval_method(method)
        reach, parameters = _reach(level), self._estimate.parameters
        if name in parameters.spans or name not in self.names:
            at = parameters.shown(symbol_named(name, parameters.spans, "interval"))
        else:
            at = np.array(parameters.labels.index(name))
        if self.withheld:
            remedy = "" if method == "percentile" else " Resample the rows to get some: bootstrap=200."
            raise WhylossError(f"Intervals are withheld, because {self.withheld}.{remedy}")
        limits = []
        for position in at.ravel():
            value, error = self._estimate.theta[position], self._errors[position]
            if method == "percentile":
                limits.append(self._uncertainty.percentiles(position, level))
            elif method == "wald" or error == 0:
                limits.append([value - reach * error, value + reach * error])
            elif profiled := self._profile_limits(position, reach):
                limits.append(profiled)
            else:
                return self.interval(name, level, method)
        return np.reshape(limits, (*at.shape, 2)) if at.ndim else tuple(map(float, limits[0]))

    def interval_method(self, asked: str | None) -> str:
        """The method of an interval. A search moves simplices and covariances in other coordinates than a profile's."""
        method = self._uncertainty.interval_method(asked)
        if method == "profile" and self._estimate.parameters.arrays:
            if asked:
                raise WhylossError(
                    'A model with a simplex or a covariance has no profiles. Use "wald", or a bootstrap.'
                )
            return "wald"
        return method

    def wald_limits(self, level: float) -> np.ndarray:
        """Estimate ± z·stderr, with a row for each of `names`."""
        shown = self._estimate.shown
        return self._estimate.theta[shown, None] + np.outer(self._errors[shown], [-_reach(level), _reach(level)])

    @property
    def log_likelihood(self) -> float:
        """With every constant, and without the priors."""
        law = self.model.derivation.assumptions.likelihood.law
        if not law.normalized:
            raise WhylossError(f"{law.name} leaves out a factor (normalized = false), so it has no log-likelihood.")
        return self._log_likelihood

    @property
    def aic(self) -> float:
        return 2 * self.degrees_of_freedom - 2 * self.log_likelihood

    @property
    def lam(self) -> float | dict[str, float] | None:
        """λ; a dict if there are several."""
        weights = self.penalty_weights
        return weights if len(weights) > 1 else next(iter(weights.values()), None)

    @property
    def classes(self) -> tuple[str, ...] | None:
        """A labelled response's levels, in the order of their codes. Of two, the second is the success."""
        coding, observed = self._estimate.parameters.coding, self.model.derivation.assumptions.observations
        return next(
            (coding.levels(one.symbol.name) for one in observed if one.symbol.name in coding.indices), coding.classes
        )

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """The levels of each label, such as the g of mu[g], in the order of the estimates' entries."""
        coding = self._estimate.parameters.coding
        return {name: coding.levels(name) for name in coding.indices}

    @cached_property
    def predictor(self) -> Predictor:
        """`predict`, as a small object without the data."""
        return predictor_of(self._estimate)

    def predict(self, table: Any, kind: str | None = None) -> np.ndarray:
        """Each row's "mean", "quantile", "location", "linear" predictor, or class "probabilities".

        The default is a quantile model's quantile, a symmetric density's location, and otherwise the mean.
        """
        return self.predictor(table, kind)
