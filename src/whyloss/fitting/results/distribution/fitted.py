"""`fit.distribution()`: each row's distribution, with the methods of a frozen one of SciPy's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.fitting.results.distribution import moments
from whyloss.fitting.results.distribution.quantiles import quantiles
from whyloss.fitting.results.distribution.row_laws import RowLaw, Table

_AT_ONCE = 1 << 15  # values, so that the temporaries stay small


class FittedDistribution:
    """`shape` is (rows,), or () where all rows have one distribution. Arguments broadcast against it.

    It holds the estimates fixed, so it leaves out their own uncertainty.
    """

    def __init__(self, name: str, law: RowLaw, table: Table, shape: tuple[int, ...]) -> None:
        self.name, self.shape, self._law, self._table = name, shape, law, table

    def __repr__(self) -> str:
        rows = f" for {self.shape[0]:,} rows" if self.shape else ""
        return f"<fitted {self.name} distribution{rows}>"

    def logpdf(self, y: ArrayLike) -> Any:
        """The log of the density, or of the mass where y is a count, a class or an atom."""

        def log_density(y: np.ndarray, table: Table) -> np.ndarray:
            found = self._law.log_density(y, table)
            return np.where(y == np.floor(y), found, -np.inf) if self._law.is_discrete else found

        return self._at(log_density, y)

    def pdf(self, y: ArrayLike) -> Any:
        return np.exp(self.logpdf(y))

    logpmf, pmf = logpdf, pdf

    def logcdf(self, y: ArrayLike) -> Any:
        return self._at(lambda y, table: self._law.log_tail(y, table, upper=False), y)

    def logsf(self, y: ArrayLike) -> Any:
        return self._at(lambda y, table: self._law.log_tail(y, table, upper=True), y)

    def cdf(self, y: ArrayLike) -> Any:
        """P(Y ≤ y)."""
        return np.exp(self.logcdf(y))

    def sf(self, y: ArrayLike) -> Any:
        """P(Y > y), which keeps its digits where it is tiny."""
        return np.exp(self.logsf(y))

    def tails_before(self, y: ArrayLike) -> tuple[Any, Any]:
        """P(Y < y) and P(Y ≥ y)."""
        y = np.asarray(y, float)
        before = np.ceil(y) - 1 if self._law.is_discrete else np.nextafter(y, -np.inf)
        return self.cdf(before), self.sf(before)

    def ppf(self, q: ArrayLike) -> Any:
        """The least y at which `cdf` reaches q."""
        return self._at(lambda q, table: quantiles(self._law, q, table, upper=False), q)

    def isf(self, q: ArrayLike) -> Any:
        """The least y at which `sf` has fallen to q, such as the return level of 1/q periods."""
        return self._at(lambda q, table: quantiles(self._law, q, table, upper=True), q)

    def median(self) -> Any:
        return self.ppf(0.5)

    def interval(self, confidence: ArrayLike) -> tuple[Any, Any]:
        """The limits that leave an equal share of the distribution on either side."""
        share = np.asarray(confidence, float)
        if not np.all((share >= 0) & (share <= 1)):
            raise WhylossError(f"confidence must lie between 0 and 1, as 0.9 does; got {quoted(confidence)}.")
        return self.ppf((1 - share) / 2), self.isf((1 - share) / 2)

    def support(self) -> tuple[Any, Any]:
        return self.ppf(0.0), self.ppf(1.0)

    def mean(self) -> Any:
        """It is infinite where one tail is too heavy, and NaN where both are."""
        return self._at(lambda _, table: moments.mean(self._law, table), 0.0)

    def var(self) -> Any:
        return self._at(lambda _, table: moments.variance(self._law, table), 0.0)

    def std(self) -> Any:
        return np.sqrt(self.var())

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Any:
        """Draws, by inverting the CDF. The last axis of `size` runs over the rows."""
        shape = self.shape if size is None else tuple(np.atleast_1d(size).tolist())
        if self.shape not in ((), (1,), shape[-1:]):
            raise WhylossError(f"size must end in the number of rows, as in size=(1000, {self.shape[0]}); got {size}.")
        is_legacy = isinstance(random_state, np.random.RandomState)
        random = random_state if is_legacy else np.random.default_rng(random_state)
        draws = self.isf(1.0 - random.random(shape))
        return draws.astype(np.int64) if self._law.is_discrete and np.all(np.abs(draws) < 2.0**62) else draws

    def _at(self, function: Callable[[np.ndarray, Table], np.ndarray], given: ArrayLike) -> Any:
        values = np.asarray(given, float)
        try:
            values, rows = np.broadcast_arrays(values, np.arange(self._table.shape[1]).reshape(self.shape))
        except ValueError:
            raise WhylossError(
                f"An argument of shape {values.shape} does not match the {self.shape[0]:,} rows. To ask every row "
                "about several values, give those as a column, such as [[0.05], [0.95]]."
            ) from None
        flat, columns, found = values.ravel(), rows.ravel(), np.full(values.size, np.nan)
        known = np.flatnonzero(~np.isnan(flat))
        with np.errstate(all="ignore"):
            for start in range(0, len(known), _AT_ONCE):
                chosen = known[start : start + _AT_ONCE]
                found[chosen] = function(flat[chosen], self._table[:, columns[chosen]])
        return found.reshape(values.shape)[()]
