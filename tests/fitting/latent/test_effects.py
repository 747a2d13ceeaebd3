"""Random effects, against marginal likelihoods written by hand."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

from whyloss import Model, WhylossError

rng = np.random.default_rng(0)
GROUPS, SIZE = 30, 6
G = np.repeat(np.arange(GROUPS), SIZE)
A, U = rng.normal(size=GROUPS * SIZE), rng.normal(size=GROUPS)
NORMAL = Model("y ~ Normal(w @ x + u[g], sigma)", "u ~ Normal(0, tau)", latent="u")
LOGISTIC = Model("y ~ Bernoulli(sigmoid(w @ x + u[g]))", "u ~ Normal(0, tau)", latent="u")
BINARY = {"x": A, "g": G, "y": 1.0 * (rng.logistic(size=len(G)) < A + 2 * U[G])}


def assert_maximises(fit, log_likelihood):
    """The hand-written likelihood has the same value, no slope, and the same curvature in each coordinate."""
    best = np.array([fit.wald_limits(0.5).mean(axis=1)]).ravel()
    assert fit.log_likelihood == pytest.approx(log_likelihood(*best), rel=1e-8)
    information = np.linalg.inv(fit.covariance).diagonal()
    for step in np.diag(0.01 / np.sqrt(information)):
        ahead, behind = log_likelihood(*best + step), log_likelihood(*best - step)
        assert abs(ahead - behind) < 1e-6 and 2 * fit.log_likelihood - ahead - behind == pytest.approx(1e-4, rel=0.01)


def test_balanced_groups_have_the_estimates_of_the_analysis_of_variance():
    y = 1e4 + 30 * U[G] + 10 * rng.normal(size=len(G))
    fit = NORMAL.fit({"g": [f"school {label:02}" for label in G], "y": y}, {"x": []})
    means = y.reshape(GROUPS, SIZE).mean(axis=1)
    within = np.sum((y - means[G]) ** 2) / (GROUPS * (SIZE - 1))
    between = means.var() - within / SIZE
    assert [fit.estimates["sigma"] ** 2, fit.estimates["tau"] ** 2] == pytest.approx([within, between], rel=1e-7)
    shrunk = (means - y.mean()) * between / means.var()
    np.testing.assert_allclose(fit.estimates["u"], shrunk, rtol=1e-6)
    assert fit.names == ["w[intercept]", "sigma", "tau"] and "30 groups" in fit.summary()

    loaded = pickle.loads(pickle.dumps(fit))
    assert loaded.predict({"g": ["school 03", "new"]}) == pytest.approx([y.mean() + shrunk[3], y.mean()])
    assert loaded.stderr["u"].tolist() == fit.stderr["u"].tolist()


def test_groups_that_differ_by_less_than_chance_have_a_scale_of_zero():
    y = rng.normal(size=len(G))
    y -= 0.7 * y.reshape(GROUPS, SIZE).mean(axis=1)[G]
    fit = NORMAL.fit({"g": G, "y": y}, {"x": []})
    assert fit.estimates["tau"] == 0 and fit.estimates["sigma"] == pytest.approx(y.std())
    assert fit.interval("tau")[0] == 0 < fit.interval("tau")[1] < 0.5 and "no standard error" in fit.summary()


@pytest.mark.slow
def test_random_slopes_maximise_a_multivariate_normal():
    y = A + U[G] + (0.4 * U + 0.6 * rng.normal(size=GROUPS))[G] * A + 0.5 * rng.normal(size=len(G))
    model = Model("y ~ Normal(w @ x + u[g] @ z, sigma)", "u ~ MultivariateNormal(0, S)", latent="u")
    fit = model.fit({"a": A, "g": G, "y": y}, {"x": "a", "z": "a"})
    Z = np.column_stack([np.ones(len(G)), A])

    def log_likelihood(intercept, slope, first, cross, second, sigma):
        shared = Z @ np.array([[first, cross], [cross, second]]) @ Z.T * (G[:, None] == G)
        return stats.multivariate_normal(intercept + slope * A, shared + sigma**2 * np.eye(len(G))).logpdf(y)

    assert_maximises(fit, log_likelihood)
    assert fit.estimates["u"].shape == (GROUPS, 2) and len(fit.summary().splitlines()) < 25


def test_a_logistic_model_agrees_with_a_fine_grid():
    fit, t = LOGISTIC.fit(BINARY), np.linspace(-9, 9, 601)

    def log_likelihood(intercept, slope, tau):
        rows = special.log_expit((2 * BINARY["y"] - 1)[:, None] * (intercept + slope * A[:, None] + tau * t))
        joint = rows.reshape(GROUPS, SIZE, -1).sum(axis=1) + stats.norm.logpdf(t)
        return special.logsumexp(joint, axis=1, b=t[1] - t[0]).sum()

    assert_maximises(fit, log_likelihood)
    averaged = np.average(special.expit(fit.estimates["w"].sum() + fit.estimates["tau"] * t), weights=stats.norm.pdf(t))
    assert fit.predict({"x": [1.0]}) == pytest.approx(averaged)  # of a new group


@pytest.mark.slow
def test_a_weight_counts_copies_within_its_group():
    counts = np.arange(len(G)) % 3
    copied = LOGISTIC.fit({name: np.repeat(column, counts) for name, column in BINARY.items()})
    assert LOGISTIC.fit(BINARY, weights=counts).log_likelihood == pytest.approx(copied.log_likelihood)


@pytest.mark.slow
def test_a_gamma_frailty_has_its_closed_form():
    y = rng.poisson(rng.gamma(3, 1 / 3, GROUPS)[G] * np.exp(1 + A / 2))
    fit = Model("y ~ Poisson(u[g] * exp(w @ x))", "u ~ Gamma(k, k)", latent="u").fit({"x": A, "g": G, "y": y})

    def log_likelihood(intercept, slope, k):
        eta = intercept + slope * A
        total, exposure = np.bincount(G, y), np.bincount(G, np.exp(eta))
        groups = special.gammaln(k + total) - special.gammaln(k) + k * np.log(k) - (k + total) * np.log(k + exposure)
        return groups.sum() + np.sum(y * eta - special.gammaln(y + 1))

    assert_maximises(fit, log_likelihood)


@pytest.mark.slow
def test_other_spellings_of_one_model_agree():
    data = {"g": G, "y": 5 + U[G] + rng.normal(size=len(G))}
    usual = NORMAL.fit(data, {"x": []})
    other = Model("y ~ Normal(u[g], sigma)", "u ~ Normal(mu, variance=v)", estimate=["mu", "v"]).fit(data)
    tau, error = usual.estimates["tau"], usual.stderr["tau"]
    wanted = [usual.estimates["w"][0], tau**2, 2 * tau * error]
    assert [other.estimates["mu"], other.estimates["v"], other.stderr["v"]] == pytest.approx(wanted, rel=1e-4)


def test_two_groupings_are_refused():
    model = Model("y ~ Normal(u[g] + v[h], 1)", "u ~ Normal(0, s)", "v ~ Normal(0, t)", latent=["u", "v"])
    with pytest.raises(WhylossError, match="one grouping, and this model has g and h"):
        model.fit({"g": G, "h": G % 4, "y": A})


@pytest.mark.slow
def test_a_gamma_in_each_row_gives_the_negative_binomials_fit():
    data = {"x": A, "y": np.random.default_rng(1).negative_binomial(3, 3 / (3 + np.exp(1 + A / 2)))}
    mixed = Model("y ~ Poisson(u * exp(w @ x))", "u ~ Gamma(r, r)", latent="u", per_row="u").fit(data)
    named = Model("y ~ NegativeBinomial(exp(w @ x), r)").fit(data)
    assert mixed.log_likelihood == pytest.approx(named.log_likelihood)
    np.testing.assert_allclose(mixed.covariance, named.covariance, rtol=1e-3, atol=1e-6)
    np.testing.assert_allclose(mixed.predict(data), named.predict(data), rtol=1e-5)
