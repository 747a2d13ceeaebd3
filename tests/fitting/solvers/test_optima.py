"""A fit ends in a true optimum, whatever the data's units, or says why there is none."""

import numpy as np
import pytest
from scipy import optimize, stats

from whyloss import Distribution, Model, WhylossError

pytestmark = pytest.mark.slow

REAL, POSITIVE = "real", "positive"
OWN = [
    Distribution(
        "ExGauss",
        "l*exp(l*(m - y) + (l*s)^2/2) * Phi((y - m)/s - l*s)",
        REAL,
        {"m": REAL, "s": POSITIVE, "l": POSITIVE},
    ),
    Distribution(
        "GPD", "where(t > 0, t^(-1/k - 1)/s, 0)", "[0, inf)", {"s": POSITIVE, "k": REAL}, let={"t": "1 + k*y/s"}
    ),
    Distribution("Late", "where(y >= g, l*exp(l*(g - y)), 0)", REAL, {"g": REAL, "l": POSITIVE}),
    Distribution("Arch", "3/(4*h) * max(1 - ((y - m)/h)^2, 0)", REAL, {"m": REAL, "h": POSITIVE}),
    Distribution(
        "Threshold",
        "k/s * z^(k - 1) * exp(-z^k)",
        "[g, inf)",
        {"g": REAL, "k": POSITIVE, "s": POSITIVE},
        let={"z": "(y - g)/s"},
    ),
    Distribution("Hazard", "l*k * y^(k - 1) * exp(-l*y^k)", POSITIVE, {"l": POSITIVE, "k": POSITIVE}),
]
MIXTURE = Model("y ~ Mixture(q, Normal(a, s), Normal(b, t))")
SKEWED = Model("y ~ SkewNormal(m, s, a)")
RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(2, 60))


def model(law):
    return Model(f"y ~ {law}", distributions=OWN)


@pytest.mark.parametrize(
    "law, truth",
    [
        ("ExGauss(m, s, l)", stats.exponnorm(1.5, 8)),
        ("GPD(s, k)", stats.genpareto(-0.25)),
        ("Arch(m, h)", stats.beta(2, 2, 9, 2)),
        ("Hazard(l, k)", stats.weibull_min(10)),
    ],
)
def test_units_do_not_decide(law, truth):
    fitted, y = model(law), truth.rvs(80, random_state=1)
    found = [fitted.fit({"y": unit * y}).log_likelihood + 80 * np.log(unit) for unit in (1, 1e-6, 1e6)]
    assert found == pytest.approx([found[0]] * 3, abs=1e-7) and found[0] > truth.logpdf(y).sum()


def test_a_peak_whose_two_axes_have_far_different_units():
    x = np.linspace(0, 10, 60)
    y = 5 * np.exp(-((x - 6) ** 2) / 2) + 0.1 * NOISE
    found = model("Normal(a*exp(-(x - m)^2/(2*d^2)), s)").fit({"x": 1e-6 * x, "y": 1e6 * y}).estimates
    assert [found["a"], found["m"], abs(found["d"])] == pytest.approx([5e6, 6e-6, 1e-6], rel=0.03)


def test_an_optimum_on_an_edge_that_the_density_writes_as_a_case():
    y = 1e-6 * stats.expon(5).rvs(12_000, random_state=np.random.default_rng([5, 12_000]))
    fit = model("Late(g, l)").fit({"y": y})
    assert fit.estimates == pytest.approx({"g": y.min(), "l": 1 / np.mean(y - y.min())}, rel=1e-9, abs=0)
    assert "boundary" in fit.withheld


def test_only_observed_rows_bind_such_an_edge():
    late = Distribution(
        "Late", survival="where(y >= g, exp(l*(g - y)), 1)", support=REAL, parameters={"g": REAL, "l": POSITIVE}
    )
    y = np.append(3, 5 + np.random.default_rng(0).exponential(size=199))
    seen = np.arange(200) % 4 > 0
    fit = Model("y ~ RightCensored(Late(g, l), seen)", distributions=[late]).fit({"y": y, "seen": seen})
    g = y[seen].min()
    assert fit.estimates == pytest.approx({"g": g, "l": seen.sum() / np.maximum(y - g, 0).sum()}, rel=1e-9)


@pytest.mark.parametrize("start", [None, {"a": -0.5}])
def test_a_point_of_inflection_is_left(start):
    truth = stats.skewnorm(3, 400, 80)
    y = truth.rvs(200, random_state=12)
    assert SKEWED.fit({"y": y}, start=start).log_likelihood > truth.logpdf(y).sum()


@pytest.mark.parametrize(
    "law, table, heading",
    [
        ("RightCensored(Weibull(k, s), e)", {"y": [8150, 8420, 11890, 14630], "e": [0, 0, 0, 1]}, "k → ∞"),
        ("Normal(w @ x, exp(v @ x))", {"x": X, "y": 0.3 * X + 0.1}, r"v\[intercept\] → -∞"),
        ("Threshold(g, 0.8, s)", {"y": 5 + np.random.default_rng(1).weibull(0.8, 3000)}, "edge"),
        ("VonMises(m, k)", {"y": [0.37] * 7}, ""),
        ("Threshold(g, k, s)", {"y": 5 + np.random.default_rng(1).weibull(0.6, 40)}, "edge"),
    ],
)
def test_an_unbounded_likelihood_with_no_maximum_is_refused(law, table, heading):
    with pytest.raises(WhylossError, match=f"unbounded.*{heading}"):
        model(law).fit(table)


def test_a_narrow_density_is_no_spike():
    fit = model("Logistic(w @ x, s)").fit({"x": X, "y": X + 1e-9 * NOISE})
    assert 3e-10 < fit.estimates["s"] < 1e-9


def test_an_optimum_far_from_zero_is_no_ridge():
    heavy, y = model("StudentT(nu, m, s)"), np.round(64 * stats.t(3).rvs(100, random_state=0)) / 64
    assert heavy.fit({"y": 2.0**40 + y}).estimates["s"] == pytest.approx(heavy.fit({"y": y}).estimates["s"], rel=1e-2)


def test_an_interior_maximum_of_an_unbounded_likelihood_is_called_local():
    y = np.round(np.append(NOISE[:25], 5 + X[:15]))  # with ties, on which a part can collapse
    fit = MIXTURE.fit({"y": y})
    assert sorted([fit.estimates["a"], fit.estimates["b"]]) == pytest.approx([y[:25].mean(), y[25:].mean()], abs=0.1)
    assert fit.local and fit.to_dict(intervals="none")["local"] and "local" in fit.summary(intervals="none")
    assert not Model.load("least_squares").fit({"x": X, "y": NOISE}).local


@pytest.mark.parametrize(
    "law, names",
    [
        ("Poisson(t*exp(w @ x))", r"w\[intercept\] and t"),
        ("Poisson((a + b^2)*exp(c*x))", "a and b"),
        ("Normal(m, sqrt(a^2 + b^2))", "a and b"),
        ("Laplace(c*(w @ x), 1)", "w and c"),
    ],
)
def test_unknowns_on_a_curved_ridge_are_refused(law, names):
    with pytest.raises(WhylossError, match=f"tell {names} apart"):
        model(law).fit({"x": X, "y": np.random.default_rng(0).poisson(np.exp(1 + 0.3 * X))})


@pytest.mark.parametrize("asked", ["interval", "summary"])
def test_a_fit_moves_to_a_better_optimum_that_a_profile_finds(asked):
    y = np.array([-2.1, -1.9, 1.9, 2.0, 2.1])
    fit = Model("y ~ Cauchy(m, 0.7)").fit({"y": y}, start={"m": -2})
    before = fit.estimates["m"], fit.log_likelihood, fit.stderr["m"]
    answer = fit.interval("m") if asked == "interval" else fit.summary()
    best = optimize.minimize_scalar(lambda m: -stats.cauchy(m, 0.7).logpdf(y).sum(), bounds=(1, 3))
    assert before[0] < 0 and fit.estimates["m"] == pytest.approx(best.x, abs=1e-4) and fit.moves == 1
    assert fit.log_likelihood == pytest.approx(-best.fun) and fit.stderr["m"] < before[2]
    assert fit.predict({"y": [0]}) == pytest.approx(fit.estimates["m"])
    assert 0 < answer[0] < best.x < answer[1] if asked == "interval" else "has moved" in answer
