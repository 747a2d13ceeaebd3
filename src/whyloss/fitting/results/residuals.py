"""Quantile residuals: Φ⁻¹ of each row's fitted CDF at its response. Under the model they are standard normal."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from whyloss.derive.base.extras import require
from whyloss.derive.distributions.combinators import Censored, RightCensored
from whyloss.fitting.data.rows import Rows
from whyloss.fitting.results.distribution.building import generated_law, parameter_table, response_law
from whyloss.fitting.results.prediction import Predictor

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_POINTS = 2_000


def quantile_residuals(predictor: Predictor, rows: Rows, seed: int) -> np.ndarray:
    """A count, an atom or a censored value stands for a range of the CDF, and takes a random place within it."""
    fitted, y = predictor.distribution_of(rows.blocks()), rows.y
    least, greatest = (y, y) if predictor.outcomes else _possible_values(predictor, rows)
    (below, at_least), at_most, above = fitted.tails_before(least), fitted.cdf(greatest), fitted.sf(greatest)
    # A stream of its own, since simulated data often come from the very same seed.
    share = np.random.default_rng(seed).spawn(1)[0].uniform(2.0**-53, 1.0, len(y))
    lower, upper = below + share * (at_most - below), at_least - share * (at_least - above)
    return np.where(lower < 0.5, special.ndtri(lower), -special.ndtri(upper))


def _possible_values(predictor: Predictor, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value that each row's record allows."""
    assert predictor.estimate is not None
    structure = predictor.estimate.parameters.structure
    law, table = (
        generated_law(structure, response_law(structure)),
        parameter_table(predictor.chain, predictor.theta, rows.blocks()),
    )
    least = greatest = rows.y
    for part in structure.assumptions.likelihood.law.family():
        if isinstance(part, Censored):
            least = np.where(rows.y <= law.value(part.lower, table), -np.inf, least)
            greatest = np.where(rows.y >= law.value(part.upper, table), np.inf, greatest)
        elif isinstance(part, RightCensored):
            greatest = np.where(law.value(part.event, table) == 0, np.inf, greatest)
        elif part.ends:
            greatest = law.value(part.ends[1], table)
    return least, greatest


def residual_figure(residuals: np.ndarray, medians: np.ndarray) -> Figure:
    """The residuals against the normal's quantiles, and against the fitted medians if those vary."""
    panels = require("matplotlib.figure", "plot", "A figure").Figure(layout="constrained")
    varies = len(np.unique(medians)) > 1
    panels.set_size_inches(8 if varies else 4.5, 3.2)
    against_normal, *against_medians = panels.subplots(1, 2 if varies else 1, squeeze=False)[0]

    count = len(residuals)
    ranks = np.arange(1, count + 1)
    expected = special.ndtri((ranks - 0.5) / count)
    # The k-th of n uniform draws is Beta(k, n + 1 - k).
    band = [special.ndtri(special.betaincinv(ranks, count + 1 - ranks, level)) for level in (0.025, 0.975)]
    against_normal.fill_between(expected, *band, color="0.88", linewidth=0)
    against_normal.plot(expected, expected, color="0.45", linewidth=0.8)
    against_normal.plot(expected, np.sort(residuals), ".", markersize=3)
    against_normal.set(xlabel="standard normal quantile", ylabel="quantile residual")
    for axes in against_medians:
        axes.axhline(0.0, color="0.45", linewidth=0.8)
        axes.plot(medians, residuals, ".", markersize=3)
        axes.set(xlabel="fitted median")
    for axes in panels.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return panels


def residual_plot(predictor: Predictor, rows: Rows) -> Figure:
    """Of many rows, it shows a sample."""
    random = np.random.default_rng(0)
    if rows.weights is not None:  # a weight counts copies of its row
        size = min(max(round(rows.total_weight), 1), _MOST_POINTS)
        ends = np.cumsum(rows.weights)
        rows = rows.take(np.searchsorted(ends, (np.arange(size) + 0.5) * ends[-1] / size))
    elif rows.count > _MOST_POINTS:
        rows = rows.take(np.sort(random.choice(rows.count, _MOST_POINTS, replace=False)))
    residuals = quantile_residuals(predictor, rows, seed=0)
    return residual_figure(residuals, predictor.distribution_of(rows.blocks()).median())
