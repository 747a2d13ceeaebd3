"""The result of a fit, and the ways to show it and to keep it."""

from __future__ import annotations

import os
from abc import abstractmethod
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.results.findings import MOST_SAVED_COVARIANCES, Findings
from whyloss.fitting.results.plain.envelope import pickled, sealed
from whyloss.fitting.results.plain.estimates import plain_estimate
from whyloss.fitting.results.plain.files import write_json
from whyloss.fitting.results.plain.numbers import plain_by_name, plain_numbers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from whyloss.derive.posteriors.public import Posterior
    from whyloss.fitting.data.rows import Rows
    from whyloss.fitting.results.distribution.fitted import FittedDistribution
    from whyloss.fitting.results.posteriors.measures import PosteriorData
    from whyloss.fitting.results.summary import Summary


class Fit(Findings):
    """Estimates, by the name of each unknown: a number for a scalar, and an array with any intercept first otherwise.

    `Model.fit` gives one that refers to its data, and `whyloss.load` one that does not.
    """

    _stated_in: Any  # the Model in whose J each λ was given or chosen

    @abstractmethod
    def _posterior_data(self) -> PosteriorData:
        """What the posterior needs of the data. It raises a WhylossError where there is no posterior."""

    @cached_property
    def posterior(self) -> Posterior:
        """The posterior's family and parameters: exact where it has a closed form, and else Laplace's approximation."""
        from whyloss.fitting.results.posteriors.laws import posterior

        return posterior(self, self._posterior_data)

    @cached_property
    def log_evidence(self) -> float:
        """log p(data), exact or approximate as `posterior` is. An intercept's flat prior has the density 1."""
        from whyloss.fitting.results.posteriors.laws import log_evidence

        return log_evidence(self, self._posterior_data)

    def _training_rows(self) -> Rows | None:
        """The rows in their own coordinates, where the fit has them in memory."""
        return None

    def distribution(self, table: Any = None, truncated: bool = True) -> FittedDistribution:
        """Each row's distribution before any censoring, with SciPy's mean, var, logpdf, cdf, sf, ppf and rvs.

        With no table it is that of the training rows, or one distribution where nothing varies by row.
        `truncated=False` leaves out any truncation too, such as a delayed entry.
        """
        predictor = self.predictor
        if table is None and predictor.varies_by_row(truncated) and (rows := self._training_rows()) is not None:
            return predictor.distribution_of(rows.blocks(), truncated)
        return predictor.distribution(table, truncated)

    def quantile_residuals(self, seed: int = 0) -> np.ndarray:
        """Φ⁻¹ of each training row's fitted CDF at its response, which is standard normal if the model is right."""
        from whyloss.fitting.results.residuals import quantile_residuals

        return quantile_residuals(self.predictor, self._needed_rows(), seed)

    def residual_plot(self) -> Figure:
        """A matplotlib figure of the quantile residuals."""
        from whyloss.fitting.results.residuals import residual_plot

        return residual_plot(self.predictor, self._needed_rows())

    def _needed_rows(self) -> Rows:
        if (rows := self._training_rows()) is None:
            raise WhylossError("Residuals need the training rows in memory, which a saved or a Dask fit lacks.")
        return rows

    def summarised(self, level: float = 0.95, intervals: str | None = None) -> Summary:
        """What `summary`, `to_dict` and `report` show, with the intervals computed once for all three."""
        from whyloss.fitting.results.summary import Summary

        while True:
            summary = Summary(self, self._estimate.parameters, self._record, self._stated_in, level, intervals)
            if summary.record is self._record:  # or else a profile has moved the fit, and earlier intervals are stale
                return summary

    def summary(self, level: float = 0.95, intervals: str | None = None) -> str:
        """A readable account. `intervals` is "profile", "wald" or "none"; by default, profile unless that is slow."""
        return self.summarised(level, intervals).text()

    def to_dict(self, level: float = 0.95, intervals: str | None = None) -> dict[str, Any]:
        """The summary as plain data for JSON, with None for a number that is withheld or infinite."""
        return self.summarised(level, intervals).data()

    def report(
        self, path: str | os.PathLike[str], level: float = 0.95, intervals: str | None = None, force: bool = False
    ) -> list[Path]:
        """Write the derivation, followed by these results, as .tex, .md or .pdf."""
        summary = self.summarised(level, intervals)
        return list(summary.derived.save(path, force=force, **self.report_parts(summary, Path(path))))

    def report_parts(self, summary: Summary, path: Path) -> dict[str, Any]:
        """What a report adds to the derivation: the results, and a plot of the residuals where one can be drawn."""
        from whyloss.codegen.documents.figure import image, image_name
        from whyloss.codegen.documents.typesetting import blocks

        section = summary.section()
        try:
            name = image_name(path, "residuals")
            images = {name: image(self.residual_plot(), name.rpartition(".")[2])}
        except WhylossError:  # no rows, no CDF or no matplotlib
            return {"sections": [section]}
        caption = "Quantile residuals, which are standard normal under the model. The band holds 95% at each rank."
        return {
            "sections": [replace(section, blocks=[*section.blocks, blocks.Figure(name, caption)])],
            "images": images,
        }

    def save(self, path: str | os.PathLike[str], force: bool = False) -> Path:
        """Write this fit, without its data, as JSON that `whyloss.load` reads.

        It replaces an earlier saved fit, and any other file only with `force`.
        """
        write_json(Path(path), sealed(self._plain()), force)
        return Path(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled("restore_fit", self._plain())

    def _plain(self) -> dict[str, Any]:
        shown, normalized = self._estimate.shown, self.model.derivation.assumptions.likelihood.law.normalized
        results = self._record._asdict() | {
            "withheld": self.withheld,
            "log_likelihood": plain_numbers(self.log_likelihood) if normalized else None,
            "degrees_of_freedom": plain_numbers(self.degrees_of_freedom),
            "objective": plain_numbers(self.objective),
            "penalty_weights": plain_by_name(self.penalty_weights),
            "prior_scales": plain_by_name(self.prior_scales),
            "cross_validation": {name: plain_by_name(path._asdict()) for name, path in self.cross_validation.items()},
            "stderr": plain_numbers(self._errors[shown]),
            "covariance": plain_numbers(self.covariance) if len(shown) <= MOST_SAVED_COVARIANCES else None,
        }
        if effects := self._estimate.parameters.structure.effects:
            results["effect_deviations"] = plain_by_name({name: self.stderr[name] for name in effects})
        if self._uncertainty.source != "hessian":
            results["uncertainty"] = self._uncertainty.plain()
        if self.model.derivation.assumptions.priors:
            with suppress(WhylossError):  # a loaded fit finds the same cause, and gives it when it is asked
                results["posterior"] = self._posterior_data().plain(len(shown))
        return plain_estimate(self._estimate) | {"results": results}

    def __repr__(self) -> str:
        with np.printoptions(precision=6, threshold=20):
            return f"Fit({', '.join(f'{name}={value}' for name, value in self.estimates.items())})"
