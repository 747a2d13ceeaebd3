"""Race the boosters' objectives against hand-written ones: python benchmarks/boosters.py

The hand-written ones check nothing. Each runs as it is usually written, with SciPy's incomplete function on every row,
and tuned to call that only on the censored rows.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from types import ModuleType

import numpy as np
from harness import Race, machine, race, report
from scipy import special

from whyloss import Model

SIZES = (5_000, 50_000, 500_000)
DISPERSION, SHAPE, TRIALS = 4.0, 2.5, 20.0
Steps = tuple[np.ndarray, np.ndarray]


def with_tails(
    steps: Steps, censored: np.ndarray, tuned: bool, tail: Callable[..., Steps], *columns: np.ndarray
) -> Steps:
    """`tail` gives the slope of the log of a tail, which is its hazard, and that of the log-density at its end."""
    slope, curvature = steps
    if not tuned:
        hazard, at_end = tail(*columns)
        return np.where(censored, -hazard, slope), np.where(censored, hazard * (hazard - at_end), curvature)
    rows = np.flatnonzero(censored)
    hazard, at_end = tail(*(column[rows] for column in columns))
    slope[rows], curvature[rows] = -hazard, hazard * (hazard - at_end)
    return slope, curvature


def beta_tail(a: np.ndarray, b: np.ndarray | float, x: np.ndarray) -> Steps:
    density = np.exp(a * np.log(x) + b * np.log1p(-x) - special.betaln(a, b))
    return density / special.betainc(a, b, x), a - (a + b) * x


def gamma_density(a: np.ndarray | float, x: np.ndarray) -> np.ndarray:
    return np.exp(a * np.log(x) - x - special.gammaln(a))


def negative_binomial(y: np.ndarray, eta: np.ndarray, tuned: bool, t: np.ndarray, r: float, stock: np.ndarray) -> Steps:
    mean = t * np.exp(eta)
    p = mean / (mean + r)
    steps = (y + r) * p - y, (y + r) * p * (1 - p)
    return with_tails(steps, y >= stock, tuned, lambda k, x: beta_tail(k, r, x), stock, p)


def poisson(y: np.ndarray, eta: np.ndarray, tuned: bool, t: np.ndarray, stock: np.ndarray) -> Steps:
    def tail(k: np.ndarray, x: np.ndarray) -> Steps:
        return gamma_density(k, x) / special.gammainc(k, x), k - x

    mean = t * np.exp(eta)
    return with_tails((mean - y, mean), y >= stock, tuned, tail, stock, mean)


def binomial(y: np.ndarray, eta: np.ndarray, tuned: bool, n: float, stock: np.ndarray) -> Steps:
    p = special.expit(eta)
    return with_tails(
        (n * p - y, n * p * (1 - p)), y >= stock, tuned, lambda k, x: beta_tail(k, n - k + 1, x), stock, p
    )


def gamma(y: np.ndarray, eta: np.ndarray, tuned: bool, k: float, event: np.ndarray) -> Steps:
    def tail(x: np.ndarray) -> Steps:
        return -gamma_density(k, x) / special.gammaincc(k, x), k - x

    scaled = y * np.exp(eta)
    return with_tails((scaled - k, scaled), event == 0, tuned, tail, scaled)


def cases(rows: int) -> Iterator[tuple[str, Callable[..., Steps], np.ndarray, np.ndarray, dict]]:
    """(distribution, hand-written objective, labels, scores, constants). About a quarter of the rows are censored."""
    rng = np.random.default_rng(0)
    truth, t, stock = rng.normal(0.5, 0.5, rows), rng.uniform(1, 5, rows), rng.integers(4, 12, rows).astype(float)
    eta, mean = truth + rng.normal(0, 0.2, rows), t * np.exp(truth)
    yield (
        "Censored(NegativeBinomial(t*exp(w @ x), r), upper=stock)",
        negative_binomial,
        np.minimum(rng.negative_binomial(DISPERSION, DISPERSION / (DISPERSION + mean)), stock),
        eta,
        {"t": t, "r": DISPERSION, "stock": stock},
    )
    sold = np.minimum(rng.poisson(mean), stock)
    yield "Censored(Poisson(t*exp(w @ x)), upper=stock)", poisson, sold, eta, {"t": t, "stock": stock}
    sold = np.minimum(rng.binomial(int(TRIALS), special.expit(truth - 1.5)), stock)
    constants = {"n": TRIALS, "stock": stock}
    yield "Censored(Binomial(n, sigmoid(w @ x)), upper=stock)", binomial, sold, eta - 1.5, constants
    time, end = rng.gamma(SHAPE, np.exp(-truth)), rng.uniform(0.5, 4, rows)
    constants = {"k": SHAPE, "event": 1.0 * (time < end)}
    yield "RightCensored(Gamma(k, exp(w @ x)), event)", gamma, np.minimum(time, end), eta, constants


def races(tuned: bool) -> Iterator[Race]:
    for rows in SIZES:
        for distribution, by_hand, y, eta, constants in cases(rows):
            ours = partial(module_of(distribution).make_objective(**constants), y, eta)
            theirs = partial(by_hand, y, eta, tuned, **constants)
            yield race(f"{distribution}, {rows:,} rows", {"whyloss": ours}, {"by hand": theirs})


@cache
def module_of(distribution: str) -> ModuleType:
    return Model(f"y ~ {distribution}").compile("lightgbm")


if __name__ == "__main__":
    print(machine())
    report("A booster's objective, against the usual few lines", races(tuned=False), ["whyloss"])
    report("A booster's objective, against tuned lines", races(tuned=True), ["whyloss"])
