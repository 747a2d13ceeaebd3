"""The result of maximising a marginal likelihood."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np
from scipy.optimize import brentq

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.data.rows import Rows
from whyloss.fitting.latent.search import Coordinates, Point, descend
from whyloss.fitting.latent.task import Task
from whyloss.fitting.objective.protocol import Derivatives
from whyloss.fitting.results.estimate import Estimate
from whyloss.fitting.results.findings import Record
from whyloss.fitting.results.result import Fit
from whyloss.fitting.solvers.linear_algebra import cholesky

_WIDENINGS = 12

Limits = Callable[[int, float], list[float] | None]  # of (a position, a normal quantile); None where Wald's must serve


class Outcome(NamedTuple):
    """`theta` and `errors` are laid out as the task's parameters are, and `covariance` covers what users are shown."""

    theta: np.ndarray
    errors: np.ndarray
    covariance: np.ndarray
    log_likelihood: float
    objective: float
    unknowns: int  # how many were maximised over
    method: str
    limits: Limits
    withheld: str | None = None


class MarginalFit(Fit):
    """A latent unknown's estimate is its posterior mean, and its standard error is its posterior's deviation."""

    has_data = True

    def __init__(self, task: Task, outcome: Outcome, penalty_weights: dict[str, float] | None = None) -> None:
        model, self._rows, self._limits = task.penalties.model, task.data, outcome.limits
        record = Record(
            rows=task.data.count,
            dropped=int(task.dropped),
            total_weight=task.data.total_weight,
            method=outcome.method,
            local=False,
            unique=True,
            unbounded=False,
            moves=0,
            estimated=task.penalties.estimated,
            cancelled=[],
        )
        self._hold(Estimate(model, task.parameters, outcome.theta, task.decimal), record)
        self._errors, self.covariance, self.withheld = outcome.errors, outcome.covariance, outcome.withheld
        self._log_likelihood, self.objective = outcome.log_likelihood, outcome.objective
        self.degrees_of_freedom, self._stated_in = float(outcome.unknowns), model
        self.penalty_weights, self.prior_scales, self.cross_validation = penalty_weights or {}, {}, {}

    def _training_rows(self) -> Rows:
        return self._rows

    def _profile_limits(self, position: int, reach: float) -> list[float]:
        with np.errstate(all="ignore"):
            found = self._limits(position, reach)
        value, error = self._estimate.theta[position], self._errors[position]
        return found or [value - reach * error, value + reach * error]

    @property
    def log_evidence(self) -> float:
        """Given the other unknowns at their estimates."""
        return self.log_likelihood

    def _posterior_data(self) -> NoReturn:
        raise WhylossError(
            "This fit has integrated out a latent variable, whose posterior means and deviations are its estimates and "
            "stderr. For the whole posterior, bind the other unknowns to their estimates, and fit without latent."
        )


def inverse_hessian(hessian: np.ndarray, free: np.ndarray) -> np.ndarray | None:
    """The covariance, with zeros for what is held. None if the Hessian is not positive definite."""
    covariance = np.zeros_like(hessian)
    if len(free):
        upper, regularity = cholesky(hessian[np.ix_(free, free)])
        if not regularity > 0:
            return None
        root = np.linalg.inv(upper)
        covariance[np.ix_(free, free)] = root @ root.T
    return covariance


class Profile:
    """The least of a function over the coordinates `free`, while one of them is held away from its best value."""

    def __init__(
        self, function: Callable[[np.ndarray], Derivatives], theta: np.ndarray, ends: np.ndarray, free: np.ndarray
    ) -> None:
        self.function, self.theta, self.coordinates, self.free = function, theta, Coordinates(ends), free

    @cached_property
    def _least(self) -> float:
        return self.function(self.theta).value

    def limit(self, at: int, step: float, reach: float, end: float, may_reach: bool = False) -> float:
        """Where the root of twice the rise equals `reach`, about `step` away. Failing that, the `end` on that side."""
        others, known = self.free[self.free != at], {float(self.theta[at]): (0.0, self.theta)}

        def excess(value: float) -> float:
            if value not in known:
                start = known[min(known, key=lambda other: abs(other - value))][1].copy()
                start[at] = value
                point = Point(start, self.function(start))
                if math.isfinite(point.derivatives.value):
                    point = descend(self.function, point, self.coordinates, others, 1e-6).point
                known[value] = math.sqrt(2 * min(max(point.derivatives.value - self._least, 0.0), 1e6)), point.theta
            return known[value][0] - reach

        inner = float(self.theta[at])
        for _ in range(_WIDENINGS):
            outer = inner + step
            if (end - outer) * step <= 0:
                outer = end if may_reach else end + (inner - end) / 5
            if excess(outer) >= 0:
                return float(brentq(excess, inner, outer, xtol=1e-4 * abs(outer - inner)))
            if outer == end:
                break
            inner, step = outer, 1.5 * step
        return end
