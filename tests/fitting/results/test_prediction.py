"""A prediction is what it is called."""

import numpy as np
import pytest
from scipy import stats

from whyloss import Distribution, Model, WhylossError

SHIFT = {"support": "real", "parameters": {"m": "real", "s": "positive"}, "let": {"z": "(y - m)/s"}}
OWN = [
    Distribution("Skewed", "exp(-z - exp(-z))/s", **SHIFT),
    Distribution("Even", "exp(-z)/(s*(1 + exp(-z))^2)", **SHIFT),
    Distribution("Pinball", "0.09/s * exp(-max(0.9*z, -0.1*z))", **SHIFT),
    Distribution("Lomax", "a*(1 + y)^(-a - 1)", "[0, inf)", {"a": "positive"}, mean="1/(a - 1)"),
    Distribution(
        "ByQuantile", survival="(1 - p)^(y/q)", support="positive", parameters={"q": "positive", "p": "(0, 1)"}
    ),
]
RANDOM = np.random.default_rng(0)
TABLE = {"x": RANDOM.uniform(size=400), "y": RANDOM.exponential(size=400)}


def fitted(law, table=TABLE):
    return Model(f"y ~ {law}", distributions=OWN).fit(table)


@pytest.mark.parametrize(
    "law, level",
    [("AsymmetricLaplace(w @ x, b, 0.1)", 0.1), ("Pinball(w @ x, s)", 0.9), ("ByQuantile(exp(w @ x), 0.8)", 0.8)],
)
@pytest.mark.slow
def test_a_quantile_model_predicts_its_quantile(law, level):
    fit = fitted(law)
    assert np.mean(TABLE["y"] < fit.predict(TABLE)) == pytest.approx(level, abs=0.025)
    assert (fit.predict(TABLE) == fit.predict(TABLE, "quantile")).all()


@pytest.mark.slow
def test_the_regressor_predicts_the_quantile_unless_it_is_told_otherwise():
    pytest.importorskip("sklearn")
    from whyloss.estimators import WhylossRegressor

    X, y = TABLE["x"][:, None], TABLE["y"]
    usual, mean = (WhylossRegressor("quantile", constants={"tau": 0.1}, kind=kind).fit(X, y) for kind in (None, "mean"))
    assert np.mean(y < usual.predict(X)) == pytest.approx(0.1, abs=0.01)
    assert mean.predict(X) - usual.predict(X) == pytest.approx(mean.estimates_["b"] * 0.8 / 0.09)


@pytest.mark.slow
def test_a_location_is_the_mean_only_of_a_symmetric_density():
    even, skewed = fitted("Even(w @ x, s)"), fitted("Skewed(w @ x, s)")
    assert even.predict(TABLE, "mean") == pytest.approx(even.predict(TABLE, "linear"))
    assert skewed.predict(TABLE, "location") == pytest.approx(skewed.predict(TABLE, "linear"))
    assert np.abs(skewed.predict(TABLE) - skewed.predict(TABLE, "location")).min() > 0.01
    hurdle = fitted("Hurdle(Even(w @ x, s), q)", TABLE | {"y": np.round(TABLE["y"], 1)})
    assert hurdle.predict(TABLE) == pytest.approx((1 - hurdle.estimates["q"]) * hurdle.predict(TABLE, "linear"))


@pytest.mark.parametrize("law", ["Cauchy(m, s)", "StudentT(0.9, m, s)"])
def test_two_heavy_tails_leave_a_centre_but_no_mean(law):
    fit = fitted(law)
    assert fit.predict(TABLE) == pytest.approx(fit.estimates["m"])
    with pytest.raises(WhylossError, match="has no mean"):
        fit.predict(TABLE, "mean")


def test_a_stated_mean_holds_only_where_the_tail_allows_one():
    heavy, light = (fitted("Lomax(a)", {"y": stats.lomax(a).rvs(200, random_state=0)}) for a in (0.6, 3))
    assert heavy.predict({"y": [1]}) == np.inf
    assert light.predict({"y": [1]}) == pytest.approx(stats.lomax(light.estimates["a"]).mean())
