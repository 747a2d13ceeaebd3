"""A fit that was loaded from its plain data."""

from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.data.binding import with_known
from whyloss.fitting.derived_model import DerivedModel
from whyloss.fitting.results.estimate import Estimate
from whyloss.fitting.results.findings import MOST_SAVED_COVARIANCES, Record
from whyloss.fitting.results.plain.numbers import by_name_from, numbers_from
from whyloss.fitting.results.posteriors.measures import PosteriorData
from whyloss.fitting.results.result import Fit
from whyloss.fitting.results.uncertainty import Uncertainty
from whyloss.fitting.solvers.search.cross_validation import Path


class SavedFit(Fit):
    """It has everything but the training data, so it gives no profiles. `Fit._plain` writes what it reads."""

    has_data = False

    def __init__(self, estimate: Estimate, results: dict[str, Any]) -> None:
        self._hold(estimate, Record(**{key: results[key] for key in Record._fields}))
        self._errors, shown = np.zeros(len(estimate.theta)), estimate.shown
        self._errors[shown] = np.array(results["stderr"], float).reshape(shown.shape)
        for name, deviations in by_name_from(results.get("effect_deviations", {})).items():
            self._errors[estimate.parameters.shown(name)] = deviations
        if results["covariance"] is not None:
            self.covariance = np.array(results["covariance"], float).reshape(len(shown), len(shown))
        if results["log_likelihood"] is not None:
            self._log_likelihood = float(results["log_likelihood"])
        self.withheld, self.objective = results["withheld"], float(results["objective"])
        self.degrees_of_freedom = float(results["degrees_of_freedom"])
        self.penalty_weights = by_name_from(results["penalty_weights"])
        self.prior_scales = by_name_from(results["prior_scales"])
        self._saved_posterior = PosteriorData.from_plain(results["posterior"]) if "posterior" in results else None
        if "uncertainty" in results:
            self._uncertainty = Uncertainty.from_plain(results["uncertainty"])
        self.cross_validation = {
            name: Path(numbers_from(path["values"]), numbers_from(path["losses"]))
            for name, path in results["cross_validation"].items()
        }

    @cached_property
    def covariance(self) -> np.ndarray:  # type: ignore[override]
        """This is reached only where none was saved."""
        raise WhylossError(
            f"A fit with more than {MOST_SAVED_COVARIANCES:,} unknowns is saved without its covariance. "
            "Use stderr, or fit again."
        )

    @cached_property
    def _stated_in(self) -> DerivedModel:
        return with_known(self.model, self._record.cancelled)

    def _posterior_data(self) -> PosteriorData:
        if self._saved_posterior is None:
            raise WhylossError("This fit was saved without what its posterior needs of the data. Fit again.")
        return self._saved_posterior

    def _profile_limits(self, position: int, reach: float) -> NoReturn:
        raise WhylossError('A profile needs the training data, which a saved fit lacks. Use method="wald".')
