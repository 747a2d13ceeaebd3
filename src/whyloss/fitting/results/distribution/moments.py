"""A law's mean and variance: by its formula where it has one, and otherwise by quadrature or summation."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from scipy.integrate import tanhsinh

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.results.distribution.quantiles import quantiles
from whyloss.fitting.results.distribution.row_laws import RowLaw, Table

_ROWS_AT_ONCE = 500
_LEVELS = (0.001, 0.1, 0.5, 0.9, 0.999)  # their quantiles cut the range into pieces that are smooth on their own scale
_REACH = 230.0  # the logarithm of the furthest distance integrated, in units of the spread
_TERMS_AT_ONCE, _MOST_TERMS = 128, 16_384
_NEGLIGIBLE, _ACCURACY = 1e-19, 1e-8

Integrand = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of (y, rows)


def mean(law: RowLaw, table: Table) -> np.ndarray:
    """It is infinite where one tail is too heavy, and NaN where both are."""
    heavy = {side: _is_heavy(law, table, side, 1) for side in (-1, 1)}
    found = np.where(heavy[-1], -np.inf, 0.0) + np.where(heavy[1], np.inf, 0.0)
    if (exists := found == 0).any():
        stated = law.stated_mean(table[:, exists])
        found[exists] = _on_distinct(law, table[:, exists], 1) if stated is None else stated
    return found


def variance(law: RowLaw, table: Table) -> np.ndarray:
    """It is infinite where a tail is too heavy, and NaN where there is no mean."""
    found = np.where(_is_heavy(law, table, -1, 1) & _is_heavy(law, table, 1, 1), np.nan, np.inf)
    if (exists := ~_is_heavy(law, table, -1, 2) & ~_is_heavy(law, table, 1, 2)).any():
        found[exists] = _on_distinct(law, table[:, exists], 2)
    return found


def _is_heavy(law: RowLaw, table: Table, side: int, order: int) -> np.ndarray:
    """Whether the density falls as a power of y that is too small for this moment."""
    if side > 0 and law.has_mass_at_infinity:
        return np.ones(table.shape[1], bool)
    # A count's density is a ratio of gamma functions, which loses its digits further out.
    distances, slack = ((1e6, 1e9, 1e12), 1e-4) if law.is_discrete else ((1e40, 1e80, 1e120), 1e-9)
    logs = [law.log_density(np.full(table.shape[1], side * distance), table) for distance in distances]
    inner, outer = -np.diff(logs, axis=0) / np.log(distances[1] / distances[0])
    return (np.abs(outer - inner) < 0.1) & (outer > 0) & (outer < order + 1 + slack)


def _on_distinct(law: RowLaw, table: Table, order: int) -> np.ndarray:
    """The mean or the variance, computed once for rows that are alike."""
    _, firsts, kinds = np.unique(np.nan_to_num(table), axis=1, return_index=True, return_inverse=True)
    found = []
    for start in range(0, len(firsts), _ROWS_AT_ONCE):
        moments = _Moments(law, table[:, firsts[start : start + _ROWS_AT_ONCE]])
        shift = moments.about_median(1)
        found.append(
            moments.median + moments.spread * shift
            if order == 1
            else moments.spread**2 * (moments.about_median(2) - shift**2)
        )
    return np.concatenate(found)[kinds.ravel()]


class _Moments:
    def __init__(self, law: RowLaw, table: Table) -> None:
        self.law, self.table, self.count = law, table, table.shape[1]
        self.cuts = [quantiles(law, np.full(self.count, level), table, upper=False) for level in _LEVELS]
        self.median, spread = self.cuts[2], self.cuts[-1] - self.cuts[0]
        self.spread = np.where(spread > 0, spread, 1.0)
        self.cuts += law.kinks(table)
        self.by_tails = law.has_quick_tails and not law.is_discrete
        if not self.by_tails and not np.all(np.abs(self.about_median(0) - 1) < _ACCURACY):
            raise _inaccurate()

    def about_median(self, order: int) -> np.ndarray:
        """E[((Y - median)/spread)^order]."""
        law, table, median, spread = self.law, self.table, self.median, self.spread

        def with_density(y: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return ((y - median[rows]) / spread[rows]) ** order * np.exp(law.log_density(y, table[:, rows]))

        def with_tail(side: int) -> Integrand:
            """Integration by parts leaves no atom, and no infinite density."""

            def integrand(y: np.ndarray, rows: np.ndarray) -> np.ndarray:
                tail = np.exp(law.log_tail(y, table[:, rows], side > 0))
                return side * order * ((y - median[rows]) / spread[rows]) ** (order - 1) * tail / spread[rows]

            return integrand

        if law.is_discrete:
            return self._summed(with_density)
        rows = np.arange(self.count)
        if self.by_tails:
            return sum(self._integral(with_tail(side), median, side, rows) for side in (-1, 1))  # type: ignore[return-value]
        at_atoms = sum(with_density(place, rows) for place in law.atoms(table))
        return at_atoms + sum(self._integral(with_density, median, side, rows) for side in (-1, 1))  # type: ignore[return-value]

    def _summed(self, term: Integrand) -> np.ndarray:
        """Add terms from the lower tail up. If many are left, they change slowly, and their sum is an integral."""
        law, table = self.law, self.table
        start = quantiles(law, np.full(self.count, _NEGLIGIBLE), table, upper=False)
        total, rows = np.zeros(self.count), np.arange(self.count)
        for offset in range(0, _MOST_TERMS, _TERMS_AT_ONCE):
            y = start[rows, None] + offset + np.arange(_TERMS_AT_ONCE)
            total[rows] += term(y.ravel(), rows.repeat(_TERMS_AT_ONCE)).reshape(y.shape).sum(axis=1)
            if not len(rows := rows[law.log_tail(y[:, -1], table[:, rows], upper=True) > np.log(_NEGLIGIBLE)]):
                return total
        total[rows] += self._integral(term, start + _MOST_TERMS - 0.5, 1, rows)
        return total

    def _integral(self, integrand: Integrand, origin: np.ndarray, side: int, rows: np.ndarray) -> np.ndarray:
        """From `origin` to one end, in u = log(1 + distance/spread), in which a power of y decays exponentially."""
        spread = self.spread

        def in_logs(u: np.ndarray, at: np.ndarray) -> np.ndarray:
            u, at = np.broadcast_arrays(u, at.astype(int))
            y = origin[at] + side * spread[at] * np.expm1(u)
            values = integrand(y.ravel(), at.ravel()).reshape(u.shape) * spread[at] * np.exp(u)
            return np.where(np.isfinite(values) | (u < _REACH / 4), values, 0.0)  # far out, a formula may overflow

        def place(y: np.ndarray) -> np.ndarray:
            return np.log1p(np.maximum(side * (y - origin)[rows], 0.0) / spread[rows])

        end = np.minimum(place(self.law.ends(self.table)[side > 0]), _REACH)
        marks: Sequence[np.ndarray | float] = [0.0, *map(place, self.cuts), 3.0, end]
        cuts = np.sort([np.fmin(mark, end) for mark in marks], axis=0)
        pieces = tanhsinh(in_logs, cuts[:-1], cuts[1:], args=(rows,), rtol=1e-11, atol=1e-15, minlevel=3, maxlevel=8)
        parts, errors = (np.where(cuts[1:] > cuts[:-1], part, 0.0) for part in (pieces.integral, pieces.error))
        # Beyond the reach, a heavy tail is an exponential in u.
        nearer, last = in_logs(end - 10.0 * (end == _REACH), rows), in_logs(end, rows)
        beyond = np.where((end == _REACH) & (last != 0), last * 10.0 / np.log(nearer / last), 0.0)
        settled = np.nan_to_num(errors).sum(axis=0) <= _ACCURACY * np.abs(parts).sum(axis=0) + 1e-14
        if not np.all(settled & ((beyond == 0) | (np.abs(last) < np.abs(nearer)))):
            raise _inaccurate()
        return parts.sum(axis=0) + beyond


def _inaccurate() -> WhylossError:
    return WhylossError(
        "This distribution's moments could not be computed accurately. Use its quantiles, or average draws from rvs."
    )
