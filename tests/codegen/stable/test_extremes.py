"""Each kind of cancellation at extreme constants, on a density that no rule was named for, against mpmath itself."""

from functools import cache

import mpmath
import numpy as np
import pytest
from mpmath import besseli, beta, binomial, exp, factorial, gamma, gammainc, log, ncdf, sqrt
from random_models import outcome

from whyloss import Distribution, Model

REAL, POSITIVE, WHOLE = "real", "positive", "-inf..inf"
OWN = [
    Distribution("Chi2", "y^(k/2 - 1)*exp(-y/2)/(2^(k/2)*gamma(k/2))", POSITIVE, {"k": POSITIVE}),
    Distribution("Borel", "exp(-m*y)*(m*y)^(y - 1)/factorial(y)", "1..inf", {"m": "(0, 1)"}),
    Distribution("Polya", "binomial(y + r - 1, y)*p^r*(1 - p)^y", "0..inf", {"r": POSITIVE, "p": "(0, 1)"}),
    Distribution("Rounded", "Phi((y + 1/2 - m)/s) - Phi((y - 1/2 - m)/s)", WHOLE, {"m": REAL, "s": POSITIVE}),
    Distribution("Delayed", "r*exp(r*(m - y) + r^2/2)*Phi(y - m - r)", REAL, {"m": REAL, "r": POSITIVE}),
    Distribution(
        "GPD", None, "[0, where(t < 0, -s/t, inf))", {"s": POSITIVE, "t": REAL}, survival="(1 + t*y/s)^(-1/t)"
    ),
    Distribution(
        "Skellam", "exp(-a - b)*(a/b)^(y/2)*besseli(abs(y), 2*sqrt(a*b))", WHOLE, {"a": POSITIVE, "b": POSITIVE}
    ),
    Distribution(
        "Rice", "y/s^2*exp(-(y^2 + v^2)/(2*s^2))*besseli(0, y*v/s^2)", POSITIVE, {"v": POSITIVE, "s": POSITIVE}
    ),
]


def sigmoid(t):
    return 1 / (1 + exp(-t))


def negative_binomial(y, mean, r):
    return gamma(y + r) / (gamma(r) * factorial(y)) * (r / (r + mean)) ** r * (mean / (r + mean)) ** y


# statement: (the density in y, eta and the constants, [(y, eta, *constants)])
KINDS = {
    "Chi2(exp(w @ x))": (
        lambda y, eta: y ** (exp(eta) / 2 - 1) * exp(-y / 2) / (2 ** (exp(eta) / 2) * gamma(exp(eta) / 2)),
        [(3e8, np.log(3.0004e8)), (2e10, np.log(1.99997e10))],
    ),
    "Borel(sigmoid(w @ x))": (
        lambda y, eta: exp(-sigmoid(eta) * y) * (sigmoid(eta) * y) ** (y - 1) / factorial(y),
        [(4e9, 11.0)],
    ),
    "Polya(r, sigmoid(w @ x))": (
        lambda y, eta, r: binomial(y + r - 1, y) * sigmoid(eta) ** r * sigmoid(-eta) ** y,
        [(3e10, np.log(1 / 3) + 2e-5, 1e10), (5e11, -26.0, 2.5)],
    ),
    "BetaBinomial(n, exp(w @ x), b)": (
        lambda y, eta, n, b: binomial(n, y) * beta(y + exp(eta), n - y + b) / beta(exp(eta), b),
        [(2e9, np.log(1.0001e9), 6e9, 2e9), (7e11, 0.3, 7e11, 0.6)],
    ),
    "Gamma(1e10, 1e10/exp(w @ x))": (
        lambda y, eta: (1e10 / exp(eta)) ** 1e10 * y ** (1e10 - 1) * exp(-1e10 * y / exp(eta)) / gamma(1e10),
        [(2.0, np.log(2.00003))],
    ),
    "RightCensored(Gamma(k, exp(w @ x)), event)": (
        lambda y, eta, k, event: gammainc(k, exp(eta) * y, regularized=True),
        [(3e-5, 0.4, 2e-7, 0), (1e-40, 0.0, 3e-3, 0), (2030.0, 0.0, 2000.0, 0)],
    ),
    "Censored(NegativeBinomial(exp(w @ x), r), upper=3)": (
        lambda y, eta, r: 1 - sum(negative_binomial(k, exp(eta), r) for k in range(3)),
        [(3, 1.0, 2e-8), (3, 1.0, 7e11)],
    ),
    "Rounded(m, exp(w @ x))": (
        lambda y, eta, m: ncdf((y + 0.5 - m) / exp(eta)) - ncdf((y - 0.5 - m) / exp(eta)),
        [(4, 24.0, 0.3), (-4, -9.0, 0.3), (1e5, 10.0, 0.3)],
    ),
    "Truncated(Cauchy(w @ x, s), lower=0, upper=1)": (
        lambda y, eta, s: 1 / (s + (y - eta) ** 2 / s) / (mpmath.atan((1 - eta) / s) + mpmath.atan(eta / s)),
        [(0.2, 3.0, 1e-7), (0.2, 3.0, 1e9)],
    ),
    "Delayed(w @ x, r)": (
        lambda y, eta, r: r * exp(r * (eta - y) + r**2 / 2) * ncdf(y - eta - r),
        [(0.7, -0.4, 3e9), (0.7, -0.4, 5.5)],
    ),
    "GPD(s, w @ x)": (
        lambda y, eta, s: (1 + eta * y / s) ** (-1 / eta - 1) / s,
        [(2.0, 3e-9, 1.5), (2.0, -1e-12, 1.5), (2.0, 0.07, 1.5)],
    ),
    "Skellam(exp(w @ x), b)": (
        lambda y, eta, b: exp(-exp(eta) - b) * (exp(eta) / b) ** (y / 2) * besseli(abs(y), 2 * sqrt(exp(eta) * b)),
        [(3e7, np.log(3.0004e7), 1.5), (-800, -2.0, 790.0), (21, 30.0, np.exp(30.0))],
    ),
    "Rice(w @ x, s)": (
        lambda y, eta, s: y / s**2 * exp(-(y**2 + eta**2) / (2 * s**2)) * besseli(0, y * eta / s**2),
        [(5.0, 5.000002, 1e-6)],
    ),
}


@cache
def module(law):
    return Model(f"y ~ {law}", distributions=OWN).compile()


@pytest.mark.parametrize(
    ("law", "point"), [(law, point) for law, (_, points) in KINDS.items() for point in points], ids=str
)
def test_a_kind_of_cancellation(law, point):
    with mpmath.workdps(120):
        y, eta, *constants = map(mpmath.mpf, point)
        exact = mpmath.diffs(lambda at: -log(KINDS[law][0](y, at, *constants)), eta, 2, h=mpmath.mpf(2) ** -100)
        value, slope, curvature = map(float, exact)
    rounding = 1e-15 * max(abs(point[1]), 1)  # of eta
    first, second = module(law).nll_derivatives(*point)
    assert module(law).nll(*point)[0] == pytest.approx(value, rel=1e-10, abs=1e-13 + rounding * abs(slope))
    assert first[0] == pytest.approx(slope, rel=1e-10, abs=1e-13 + rounding * abs(curvature))
    assert second[0] == pytest.approx(curvature, rel=1e-10, abs=1e-13)


def test_a_removable_singularity_gives_its_limit():
    z = 2.0 / 1.5
    first, second = module("GPD(s, w @ x)").nll_derivatives(2.0, 0.0, 1.5)
    got = module("GPD(s, w @ x)").nll(2.0, 0.0, 1.5)[0], first[0], second[0]
    assert got == pytest.approx((np.log(1.5) + z, z - z**2 / 2, 2 * z**3 / 3 - z**2), rel=1e-14)


@pytest.mark.parametrize(
    ("mean", "unknowns"),
    [("a*exp(-(x - m)^2/(2*s^2))", "a m s"), ("a/(1 + exp(-(x - m)/s))", "a m s"), ("a*x^b", "a b")],
)
def test_a_curve_that_is_undefined_at_a_point_needs_no_range(mean, unknowns):
    report = Model(f"y ~ Normal({mean}, sigma)", estimate=unknowns, per_row="x").verify()
    assert report.ok and not report.ranges


def test_a_share_may_be_tiny():
    report = Model("y ~ ZeroInflated(Poisson(exp(w @ x)), q)", estimate="q").verify()
    assert report.ok and not report.ranges


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2, 10))  # seed 1 is refused: see the manual on two-piece densities
def test_random_models_are_written(seed):
    verdict, detail = outcome(seed)
    assert verdict.startswith("written"), detail
