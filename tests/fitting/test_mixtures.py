"""Fits in which each row has a latent class, or latent factors."""

import pickle
from functools import cache

import numpy as np
import pytest
from scipy import optimize, special, stats

from whyloss import Model, WhylossError

RANDOM = np.random.default_rng(3)
Y = np.concatenate([RANDOM.normal(0.0, 1.0, 90), RANDOM.normal(3.5, 0.6, 210)])
VECTORS = RANDOM.normal(size=(300, 2)) @ RANDOM.normal(size=(2, 6)) + RANDOM.normal(
    2.0, np.linspace(0.5, 1, 6), (300, 6)
)
FACTORS = "z ~ MultivariateNormal(0, I)"


@cache
def mixture(component):
    return Model("z ~ Categorical(p)", f"y ~ {component}", latent="z")


@cache
def normal_fit():
    return mixture("Normal(mu[z], sigma[z])").fit({"y": Y}, sizes={"z": 2})


def joint(share, mu_0, mu_1, sigma_0, sigma_1):
    return stats.norm.logpdf(Y[:, None], [mu_0, mu_1], [sigma_0, sigma_1]) + np.log([share, 1 - share])


def loss(point):
    return -special.logsumexp(joint(*point), axis=1).sum()


def test_a_normal_mixture_reaches_the_maximum_with_its_classes_by_falling_share():
    fit = normal_fit()
    best = optimize.minimize(loss, [0.7, 3.5, 0, 0.6, 1], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-12})
    found = [fit.estimates["p"][0], *fit.estimates["mu"], *fit.estimates["sigma"]]
    np.testing.assert_allclose(found, best.x, rtol=1e-5, atol=1e-6)
    assert fit.log_likelihood == pytest.approx(-best.fun, rel=1e-12)
    assert fit.degrees_of_freedom == 5 and fit.local

    steps = 1e-4 * np.eye(5)
    hessian = [
        [sum(a * b * loss(best.x + a * one + b * other) for a in (1, -1) for b in (1, -1)) / 4e-8 for one in steps]
        for other in steps
    ]
    errors = [fit.stderr["p"][0], *fit.stderr["mu"], *fit.stderr["sigma"]]
    np.testing.assert_allclose(errors, np.sqrt(np.linalg.inv(hessian).diagonal()), rtol=1e-3)


def test_a_mixture_predicts_responsibilities_also_after_saving():
    fit = normal_fit()
    point = [fit.estimates["p"][0], *fit.estimates["mu"], *fit.estimates["sigma"]]
    for one in (fit, pickle.loads(pickle.dumps(fit))):
        np.testing.assert_allclose(one.predict({"y": Y}), special.softmax(joint(*point), axis=1), rtol=1e-9)
    assert "Maximum marginal likelihood" in fit.summary()


def test_weights_count_rows_and_start_is_followed():
    counts, start = np.arange(300) % 3, {"mu": [0.0, 3.0], "sigma": 1.0, "p": [0.5, 0.5]}
    model = mixture("Normal(mu[z], sigma[z])")
    weighted = model.fit({"y": Y}, sizes={"z": 2}, weights=counts, start=start)
    repeated = model.fit({"y": np.repeat(Y, counts)}, sizes={"z": 2})
    np.testing.assert_allclose(weighted.estimates["mu"], repeated.estimates["mu"], atol=1e-5)


def test_no_class_collapses_onto_equal_rows():
    model = mixture("Normal(mu[z], sigma[z])")
    with pytest.raises(WhylossError, match="collapsed"):
        model.fit({"y": np.repeat([0.1, 0.7], 20)}, sizes={"z": 2})
    fit = model.fit({"y": np.append(Y, [7.3])}, sizes={"z": 2})
    assert fit.estimates["sigma"].min() > 0.3


@pytest.mark.slow
def test_lines_that_cross_and_an_m_step_with_no_closed_form():
    random = np.random.default_rng(0)
    x, is_first = random.uniform(-2, 2, 600), random.random(600) < 0.65
    y = 1.0 + np.where(is_first, 2.0, -2.0) * x + random.normal(0, 0.3, 600)
    fit = mixture("Normal(w[z] @ x, sigma)").fit({"x": x, "y": y}, sizes={"z": 2})
    np.testing.assert_allclose(fit.estimates["w"], [[1, 2], [1, -2]], atol=0.08)
    np.testing.assert_allclose(fit.predict({"x": [1.0]}, "mean"), fit.estimates["p"] @ fit.estimates["w"].sum(1))

    counts = random.poisson(np.exp(np.where(is_first, 2.0 + 0.3 * x, -0.5 * x)))
    fit = mixture("Poisson(exp(w[z] @ x))").fit({"x": x, "y": counts}, sizes={"z": 2})
    assert (np.abs(fit.estimates["w"] - [[2, 0.3], [0, -0.5]]) < 3.5 * fit.stderr["w"]).all()


@pytest.mark.slow
def test_a_gaussian_mixture_agrees_with_scikit_learn():
    peer = pytest.importorskip("sklearn.mixture").GaussianMixture(
        2, tol=1e-13, reg_covar=0, max_iter=999, random_state=0
    )
    rows = np.column_stack([Y, 0.5 * Y + VECTORS[:, 0]])
    fit = mixture("MultivariateNormal(mu[z], Sigma[z])").fit({"y": rows}, sizes={"z": 2})
    order = np.argsort(-peer.fit(rows).weights_)
    np.testing.assert_allclose(fit.estimates["Sigma"], peer.covariances_[order], rtol=1e-4)
    assert fit.log_likelihood == pytest.approx(300 * peer.score(rows), rel=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("response", "scale"),
    [("y ~ MultivariateNormal(W @ z + mu, sigma^2 * I)", "sigma"), ("y[k] ~ Normal(W[k] @ z + mu[k], psi[k])", "psi")],
)
def test_factors_agree_with_scikit_learn(response, scale):
    peers, model = pytest.importorskip("sklearn.decomposition"), Model(FACTORS, response, latent="z", per_row="z")
    fit = model.fit({"y": VECTORS}, sizes={"z": 2})
    if scale == "psi":
        noise = peers.FactorAnalysis(2, tol=1e-13, max_iter=99_999, svd_method="lapack").fit(VECTORS).noise_variance_
    else:
        noise = peers.PCA(2).fit(VECTORS).noise_variance_ * 299 / 300
        assert fit.stderr["sigma"] == pytest.approx(fit.estimates["sigma"] / np.sqrt(2 * 300 * 4))
    np.testing.assert_allclose(fit.estimates[scale] ** 2, noise, rtol=1e-4)
    loadings, mean = fit.estimates["W"], VECTORS.mean(0)
    covariance = loadings @ loadings.T + noise * np.eye(6)
    assert fit.log_likelihood == pytest.approx(stats.multivariate_normal(mean, covariance).logpdf(VECTORS).sum())
    scores = np.linalg.solve(np.eye(2) + (loadings.T / noise) @ loadings, (loadings.T / noise) @ (VECTORS - mean).T)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fit)).predict({"y": VECTORS}), scores.T, atol=1e-3)
    assert np.isfinite(fit.stderr[scale]).all() and np.isnan(fit.stderr["W"]).all()
    assert "(Wald)" in fit.summary()
    with pytest.raises(WhylossError, match="at most"):
        model.fit({"y": VECTORS}, sizes={"z": 6})
    with pytest.raises(WhylossError, match="would collapse"):
        model.fit({"y": VECTORS[:3]}, sizes={"z": 2})


@pytest.mark.slow
def test_a_prior_on_the_scales_bounds_classes_of_equal_rows():
    model = Model("z ~ Categorical(p)", "y ~ Normal(mu[z], sigma[z])", "sigma ~ InvGamma(2, 1)", latent="z")
    fit = model.fit({"y": np.repeat([0.1, 5.0], 20)}, sizes={"z": 2})
    np.testing.assert_allclose(fit.estimates["sigma"], 1 / (20 + 2 + 1), rtol=1e-6)
