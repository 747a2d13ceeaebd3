"""A fit whose standard errors come from the spread of the data, and not from the model's own Hessian."""

# mypy takes a cached property for read-only, and so will not let one stand for an attribute.
# mypy: disable-error-code="override"

from __future__ import annotations

from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.data.rows import Rows
from whyloss.fitting.results.live_fit import LiveFit
from whyloss.fitting.results.robust.bootstrap import replicates
from whyloss.fitting.results.robust.request import Request
from whyloss.fitting.results.robust.sandwich import spread_of_clusters, spread_of_rows
from whyloss.fitting.results.uncertainty import Uncertainty

_MOST_FAILURES = 0.1  # of the resamples; those that are left would understate the spread


class RobustFit(LiveFit):
    def __init__(self, *fitted: Any, request: Request, clusters: np.ndarray | None) -> None:
        self._request, self._clusters = request, clusters
        super().__init__(*fitted)

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        clusters = 0 if self._clusters is None else int(self._clusters.max()) + 1
        if not self._request.bootstrap:
            return Uncertainty("sandwich", clusters)
        problem = self._found.problem
        assert isinstance(problem.data, Rows)
        self._inference.refuse_changed_data()
        with np.errstate(all="ignore"), problem.threads():
            refit = partial(self._estimator.refitted, self._found)
            found = replicates(refit, problem.data, self._clusters, self._request)
        draws = np.reshape([self._inference.reported(theta) for theta in found], (-1, len(self._estimate.theta)))
        return Uncertainty("bootstrap", clusters, draws, failures=self._request.bootstrap - len(found))

    @cached_property
    def withheld(self) -> str | None:
        if not (asked := self._request.bootstrap):
            return self._inference.withheld
        if (failures := self._uncertainty.failures) > _MOST_FAILURES * asked:
            return f"{failures} of the {asked} resamples have no estimate, as when a level or a class is rare"
        return None

    @cached_property
    def _whole_covariance(self) -> np.ndarray:
        """It is laid out like the estimate's `theta`."""
        theta, draws = self._found.solution.theta, self._uncertainty.draws
        if self.withheld:
            return np.full((len(theta), len(theta)), np.nan)
        if draws is not None:
            return np.atleast_2d(np.cov(draws, rowvar=False))
        problem, root = self._found.problem, self._inference.root
        with np.errstate(all="ignore"), problem.threads():
            if self._clusters is None:
                spread = spread_of_rows(problem, theta)
            else:
                spread = spread_of_clusters(problem, theta, self._clusters)
        # The scores are those of the solvers' objective, which `unit` turns into a log-likelihood.
        bread = self._inference.unit * self._centring.undone(root) @ root.T
        return bread @ spread @ bread.T

    @cached_property
    def covariance(self) -> np.ndarray:
        shown = self._estimate.shown
        return self._whole_covariance[np.ix_(shown, shown)]

    @cached_property
    def _errors(self) -> np.ndarray:
        return np.sqrt(np.abs(self._whole_covariance.diagonal()))  # rounding may leave a variance of 0 below it

    def _posterior_data(self) -> NoReturn:
        raise WhylossError("A posterior trusts the model. Fit without robust, cluster or bootstrap to get one.")
