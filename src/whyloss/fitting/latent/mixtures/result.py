"""The result of a fit in which each row's own latent variable was summed or integrated out."""

# mypy takes a cached property for read-only, and so will not let one stand for an attribute.
# mypy: disable-error-code="override"

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.data.rows import Rows
from whyloss.fitting.latent.task import Task
from whyloss.fitting.results.estimate import Estimate
from whyloss.fitting.results.findings import Record
from whyloss.fitting.results.result import Fit


class Maximum(NamedTuple):
    """`theta` is in the natural form. The covariance is None where there is none, and is found only on request."""

    theta: np.ndarray
    log_likelihood: float
    objective: float
    unknowns: int
    method: str
    local: bool
    covariance: Callable[[], np.ndarray | None]
    limits: Callable[[int, float, float], list[float]] | None = None  # of a position, a quantile and an error


class RowLatentFit(Fit):
    has_data = True

    def __init__(self, task: Task, maximum: Maximum) -> None:
        model, data, self._maximum, self._rows = task.penalties.model, task.data, maximum, task.data
        totals = data.count, int(task.dropped), data.total_weight
        record = Record(*totals, maximum.method, maximum.local, True, False, 0, task.penalties.estimated, [])
        self._hold(Estimate(model, task.parameters, maximum.theta, task.decimal), record)
        self._log_likelihood, self.objective = maximum.log_likelihood, maximum.objective
        self.degrees_of_freedom, self._stated_in = float(maximum.unknowns), model
        self.penalty_weights, self.prior_scales, self.cross_validation = {}, {}, {}

    @cached_property
    def _whole_covariance(self) -> np.ndarray | None:
        with np.errstate(all="ignore"):
            return self._maximum.covariance()

    @cached_property
    def withheld(self) -> str | None:
        if self._whole_covariance is not None:
            return None
        return "the likelihood is flat in some direction, so these data do not determine every unknown"

    @cached_property
    def covariance(self) -> np.ndarray:
        shown, whole = self._estimate.shown, self._whole_covariance
        return np.full((len(shown), len(shown)), np.nan) if whole is None else whole[np.ix_(shown, shown)]

    @cached_property
    def _errors(self) -> np.ndarray:
        whole = self._whole_covariance
        return np.full(len(self._estimate.theta), np.nan) if whole is None else np.sqrt(np.abs(whole.diagonal()))

    def _training_rows(self) -> Rows:
        return self._rows

    def interval_method(self, asked: str | None) -> str:
        method = super().interval_method(asked)
        if method == "profile" and self._maximum.limits is None:
            if asked:
                raise WhylossError('A model with latent factors has no profiles. Use "wald".')
            return "wald"
        return method

    def _profile_limits(self, position: int, reach: float) -> list[float]:
        assert self._maximum.limits is not None
        with np.errstate(all="ignore"):
            return self._maximum.limits(position, reach, self._errors[position])

    def _posterior_data(self) -> NoReturn:
        raise WhylossError(
            "Relabelling the classes or turning the factors leaves this likelihood as it is, so the posterior has "
            "many equal modes, and no normal approximation to one of them can stand for it. Use stderr or interval."
        )
