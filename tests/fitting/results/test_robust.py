"""Sandwich, clustered and bootstrap errors: their formulas, and their coverage where the model is wrong."""

import pickle
from functools import cache

import numpy as np
import pytest

from whyloss import Model, WhylossError

model = cache(Model)
POISSON, NORMAL = "y ~ Poisson(exp(w @ x))", "y ~ Normal(w @ x, sigma)"


def overdispersed(rng, rows=200):
    x = rng.normal(size=rows)
    return {"x": x, "y": rng.poisson(np.exp(1.5 + 0.5 * x) * rng.gamma(2, 1 / 2, rows))}


def firms(rng, count=50, size=6):
    firm = np.repeat(np.arange(count), size)
    x = rng.normal(size=count)[firm] + 0.5 * rng.normal(size=len(firm))
    return {"x": x, "y": 0.5 * x + rng.normal(size=count)[firm] + 0.5 * rng.normal(size=len(firm)), "firm": firm}


def covers(fit, method=None):
    low, high = fit.interval("w[x]", method=method)
    return low < 0.5 < high


def test_the_sandwich_of_least_squares_is_whites():
    data = firms(np.random.default_rng(0))
    data["x"] += 2_000  # far enough from 0 for the solver to centre it
    X = np.column_stack([np.ones(300), data["x"]])
    influence = np.linalg.pinv(X) * (data["y"] - X @ np.linalg.lstsq(X, data["y"])[0])
    by_firm = influence.reshape(2, 50, 6).sum(axis=2)
    for bind in ({}, {"sigma": 7}):  # a known scale, right or wrong, drops out
        robust = model(NORMAL).fit(data, bind | {"x": "x"}, robust=True)
        np.testing.assert_allclose(robust.covariance[:2, :2], influence @ influence.T, rtol=1e-7)
    for cluster in ("firm", [f"firm {label}" for label in data["firm"]]):
        clustered = model(NORMAL).fit(data, {"x": "x"}, cluster=cluster)
        np.testing.assert_allclose(clustered.covariance[:2, :2], by_firm @ by_firm.T * 50 / 49, rtol=1e-7)
    assert model(NORMAL).fit(data, cluster="firm").names == ["w[intercept]", "w[x]", "sigma"]


@pytest.mark.parametrize(
    ("statement", "signs"), [("y ~ Categorical(softmax(W @ x))", 1), ("y ~ OrderedLogistic(w @ x, c)", -1)]
)
@pytest.mark.slow
def test_two_classes_have_the_sandwich_of_a_logistic_regression(statement, signs):
    data = firms(np.random.default_rng(0))
    data["y"] = 1 * (data["y"] > 0)
    got, wanted = (model(text).fit(data, cluster="firm") for text in (statement, "y ~ Bernoulli(sigmoid(w @ x))"))
    np.testing.assert_allclose(got.covariance.diagonal()[::signs], wanted.covariance.diagonal(), rtol=1e-6)


def test_a_weight_counts_copies_and_dropped_rows_leave_their_clusters():
    data = overdispersed(np.random.default_rng(1)) | {"firm": np.arange(200) // 4}
    counts = np.arange(200) % 3
    copied = {name: np.repeat(column, counts) for name, column in data.items()}
    for options in ({"robust": True}, {"cluster": "firm"}):
        weighted = model(POISSON).fit(data, {"x": "x"}, weights=counts, **options)
        np.testing.assert_allclose(weighted.covariance, model(POISSON).fit(copied, {"x": "x"}, **options).covariance)


def test_the_sandwich_covers_where_the_variance_is_wrong():
    rng = np.random.default_rng(0)
    sets = [overdispersed(rng) for _ in range(150)]
    assert np.mean([covers(model(POISSON).fit(data), "wald") for data in sets]) < 0.75
    assert 0.87 < np.mean([covers(model(POISSON).fit(data, robust=True)) for data in sets]) < 0.99


def test_clusters_cover_where_rows_depend_on_each_other():
    rng = np.random.default_rng(0)
    sets = [firms(rng) for _ in range(150)]
    assert np.mean([covers(model(NORMAL).fit(data, {"x": "x"}, robust=True)) for data in sets]) < 0.75
    assert 0.87 < np.mean([covers(model(NORMAL).fit(data, cluster="firm")) for data in sets]) < 0.99


@pytest.mark.slow
def test_the_bootstrap_agrees_with_the_sandwich_and_is_saved():
    data = firms(np.random.default_rng(0))
    for options in ({}, {"cluster": "firm"}):
        fit = model(NORMAL).fit(data, {"x": "x"}, bootstrap=300, **options)
        sandwich = model(NORMAL).fit(data, {"x": "x"}, robust=True, **options)
        assert np.hstack([*fit.stderr.values()]) == pytest.approx(np.hstack([*sandwich.stderr.values()]), rel=0.15)
    loaded = pickle.loads(pickle.dumps(fit))
    assert loaded.summary() == fit.summary() and "300 resamples of 50 clusters" in fit.summary()


@pytest.mark.slow
def test_the_bootstrap_gives_a_quantile_regression_intervals_that_cover():
    rng, quantile, hits = np.random.default_rng(0), Model.load("quantile"), []
    for _ in range(40):
        x = rng.normal(size=100)
        fit = quantile.fit({"x": x, "y": 0.5 * x + rng.exponential(size=100)}, {"tau": 0.7, "b": 1}, bootstrap=40)
        hits.append(covers(fit))
    assert np.mean(hits) >= 0.85


def test_resamples_that_often_have_no_estimate_give_no_errors():
    data = {"x": [0, 1, 2, 3, 4, 5, 6, 7], "y": [0, 0, 0, 1, 0, 1, 1, 1]}
    fit = model("y ~ Bernoulli(sigmoid(w @ x))").fit(data, bootstrap=20)
    assert "resamples have no estimate" in fit.withheld and np.isnan(fit.stderr["w"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"robust": "HC3"}, "robust is True"),
        ({"bootstrap": True}, "number of resamples"),
        ({"cluster": np.zeros(200)}, "one cluster"),
        ({"cluster": [1, 2, 3, 4, 5]}, "200|length"),
        ({"cluster": np.r_[np.nan, np.arange(199)]}, "is missing"),
        ({"cluster": "frim"}, "frim"),
    ],
)
def test_bad_requests_name_the_remedy(options, message):
    with pytest.raises(WhylossError, match=message):
        model(POISSON).fit(overdispersed(np.random.default_rng(0)), **options)
