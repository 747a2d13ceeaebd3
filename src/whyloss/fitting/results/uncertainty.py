"""Where a fit's standard errors and intervals come from."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.fitting.results.plain.numbers import numbers_from, plain_numbers

_FEW_CLUSTERS = 30
_USUAL_INTERVALS = {"hessian": "profile", "sandwich": "wald", "bootstrap": "percentile"}


class Uncertainty(NamedTuple):
    source: str = "hessian"  # or "sandwich", or "bootstrap"
    clusters: int = 0  # how many; 0 where the rows are taken to be independent
    draws: np.ndarray | None = None  # the estimate of each resample, laid out like `theta`
    failures: int = 0  # the resamples that have no estimate

    def interval_method(self, asked: str | None) -> str:
        """The method of an interval, by default the one that goes with these standard errors."""
        if asked not in (None, *_USUAL_INTERVALS.values()):
            raise WhylossError(
                f'method must be "profile" or "wald", or "percentile" after a bootstrap; got {quoted(asked)}.'
            )
        if asked == "percentile" and self.draws is None:
            raise WhylossError("Percentile intervals need resamples. Fit with bootstrap=200 (--bootstrap 200).")
        usual = _USUAL_INTERVALS[self.source]
        if asked == "profile" and usual != asked:
            raise WhylossError(f'A profile trusts the model, which this fit was asked not to do. Use "{usual}".')
        return asked or usual

    def percentiles(self, position: int, level: float) -> list[float]:
        assert self.draws is not None
        # These plotting positions leave each resample an equal share on either side.
        return np.quantile(self.draws[:, position], [(1 - level) / 2, (1 + level) / 2], method="weibull").tolist()

    @property
    def words(self) -> str:
        """What follows "Standard errors are from"."""
        units = f"{self.clusters:,} clusters" if self.clusters else "the rows"
        if self.draws is not None:
            return f"{len(self.draws):,} resamples of {units}"
        if self.source == "hessian":
            return "the Hessian"
        return f"the sandwich, over {units}" if self.clusters else "the sandwich (HC0)"

    @property
    def cautions(self) -> list[str]:
        found = []
        if self.failures:
            found.append(f"{self.failures} further resamples have no estimate, and are left out.")
        if 0 < self.clusters < _FEW_CLUSTERS:
            found.append(f"With only {self.clusters} clusters, the intervals tend to be too narrow.")
        return found

    def plain(self) -> dict[str, Any]:
        return self._asdict() | {"draws": None if self.draws is None else plain_numbers(self.draws)}

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> Uncertainty:
        draws = None if plain["draws"] is None else numbers_from(plain["draws"])
        return Uncertainty(plain["source"], plain["clusters"], draws, plain["failures"])
