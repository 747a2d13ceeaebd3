"""Weights integrated out, against integrals written by hand."""

import pickle

import numpy as np
import pytest
from scipy import optimize, special, stats

from whyloss import Model, WhylossError

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 4))
Y = X @ [1.0, -0.5, 0.0, 0.3] + rng.normal(size=60)
RIDGE = Model("y ~ Normal(w @ x, sigma)", "w ~ Normal(0, tau)", latent="w")


def maximum(log_evidence, size):
    options = {"xatol": 1e-9, "fatol": 1e-13}
    best = optimize.minimize(
        lambda logs: -log_evidence(*np.exp(logs)), np.zeros(size), method="Nelder-Mead", options=options
    )
    return [*np.exp(best.x), -best.fun]


def test_the_evidence_of_ridge_is_a_normal_density():
    def log_evidence(sigma, tau):
        return stats.multivariate_normal(cov=sigma**2 * np.eye(60) + tau**2 * X @ X.T).logpdf(Y)

    fit = RIDGE.fit({"x": X, "y": Y}, intercept=False)
    sigma, tau = fit.estimates["sigma"], fit.estimates["tau"]
    assert [sigma, tau, fit.log_likelihood] == pytest.approx(maximum(log_evidence, 2), rel=1e-6)
    assert fit.lam == pytest.approx(sigma**2 / tau**2) and "exactly" in fit.method
    precision = X.T @ X / sigma**2 + np.eye(4) / tau**2
    np.testing.assert_allclose(fit.estimates["w"], np.linalg.solve(precision, X.T @ Y / sigma**2))
    np.testing.assert_allclose(fit.covariance[:4, :4], np.linalg.inv(precision), atol=1e-12)

    low, _ = fit.interval("tau")
    at_limit = maximum(lambda sigma: log_evidence(sigma, low), 1)[-1]
    assert 2 * (fit.log_likelihood - at_limit) == pytest.approx(stats.chi2(1).ppf(0.95), rel=1e-3)
    assert pickle.loads(pickle.dumps(fit)).predict({"x": X}) == pytest.approx(X @ fit.estimates["w"])


@pytest.mark.slow
def test_units_and_an_intercept_change_nothing_else():
    plain, scaled = RIDGE.fit({"x": X, "y": Y}), RIDGE.fit({"x": 1e-4 * X + 5, "y": 1e5 * Y + 1e7})
    assert scaled.estimates["tau"] == pytest.approx(1e9 * plain.estimates["tau"], rel=1e-4)


@pytest.mark.slow
def test_a_prior_of_unknown_scale_is_integrated_out_by_itself():
    labels = 1.0 * (Y > 0)

    def laplace(tau):
        def energy(w):
            return -special.log_expit((2 * labels - 1) * (X @ w)).sum() - stats.norm(0, tau).logpdf(w).sum()

        w = np.zeros(4)
        for _ in range(20):
            p = special.expit(X @ w)
            hessian = (X.T * p * (1 - p)) @ X + np.eye(4) / tau**2
            w -= np.linalg.solve(hessian, (p - labels) @ X + w / tau**2)
        return -energy(w) - np.linalg.slogdet(hessian / (2 * np.pi))[1] / 2

    model = Model("y ~ Bernoulli(sigmoid(w @ x))", "w ~ Normal(0, tau)", estimate="tau")
    fit = model.fit({"x": X, "y": labels}, intercept=False)
    assert [fit.estimates["tau"], fit.log_likelihood] == pytest.approx(maximum(laplace, 1), rel=1e-5)
    assert "Laplace's approximation" in fit.summary(intervals="wald")


def test_predictors_that_explain_nothing_have_a_scale_of_zero():
    noise = Y - X @ np.linalg.lstsq(X, Y)[0]
    fit = RIDGE.fit({"x": X, "y": noise}, intercept=False)
    assert fit.estimates["tau"] == 0 and fit.estimates["sigma"] == pytest.approx(np.sqrt(np.mean(noise**2)))
    assert np.abs(fit.estimates["w"]).max() < 1e-8 and 0.05 < fit.interval("tau")[1] < 0.5


def test_a_kink_is_refused():
    with pytest.raises(WhylossError, match="prior on w has a kink.*cv"):
        Model("y ~ Normal(w @ x, 1)", "w ~ Laplace(0, b)", latent="w").fit({"x": X, "y": Y})
