"""Vector responses, simplices, covariances and generative classifiers."""

import pickle

import numpy as np
import pytest
from scipy import optimize, sparse, special, stats

from whyloss import Model, WhylossError

RANDOM = np.random.default_rng(0)
CODES, X = RANDOM.integers(0, 3, 90), RANDOM.normal(size=(90, 2))
SPECIES = np.array(["ash", "elm", "oak"])[CODES]
Y = RANDOM.normal(size=(90, 2)) @ [[1, 0.5], [0, 1]] + np.array([[0, 0], [2, 1], [-1, 3]])[CODES]
NORMAL = Model("y ~ MultivariateNormal(mu, Sigma)")
QDA = Model("y ~ Categorical(p)", "x ~ MultivariateNormal(mu[y], Sigma[y])")


def test_a_normal_vector_has_the_textbook_standard_errors():
    fit = NORMAL.fit({"u": Y[:, 0], "v": Y[:, 1]})
    scatter = np.cov(Y.T, bias=True)
    variances = scatter.diagonal()
    assert fit.estimates["Sigma"] == pytest.approx(scatter) and fit.method == "the closed form"
    assert fit.stderr["mu"] == pytest.approx(np.sqrt(variances / 90))
    assert fit.stderr["Sigma"] == pytest.approx(np.sqrt((scatter**2 + np.outer(variances, variances)) / 90))
    assert fit.names[2:] == ["Sigma[u, u]", "Sigma[v, u]", "Sigma[v, v]"] and "Sigma[v, u]" in fit.summary()
    assert fit.log_likelihood == pytest.approx(stats.multivariate_normal(Y.mean(axis=0), scatter).logpdf(Y).sum())
    assert fit.degrees_of_freedom == 5


def test_weights_count_copies_of_rows():
    times = 1 + np.arange(90) % 3
    weighted, repeated = NORMAL.fit({"y": Y}, weights=times), NORMAL.fit({"y": Y.repeat(times, axis=0)})
    assert weighted.estimates["Sigma"] == pytest.approx(repeated.estimates["Sigma"])
    assert weighted.covariance == pytest.approx(repeated.covariance)


def test_shares_have_binomial_standard_errors():
    fit, shares = Model("y ~ Categorical(p)").fit({"y": SPECIES}), np.bincount(CODES) / 90
    assert fit.classes == ("ash", "elm", "oak") and fit.estimates["p"] == pytest.approx(shares)
    assert fit.stderr["p"] == pytest.approx(np.sqrt(shares * (1 - shares) / 90)) and fit.degrees_of_freedom == 2


def test_a_classifier_follows_bayes_rule_and_survives_a_pickle():
    fit = QDA.fit({"y": SPECIES, "u": Y[:, 0], "v": Y[:, 1]})
    groups = [Y[code == CODES] for code in range(3)]
    joint = [len(rows) * stats.multivariate_normal(rows.mean(0), np.cov(rows.T, bias=True)).pdf(Y) for rows in groups]
    for one in (fit, pickle.loads(pickle.dumps(fit))):
        assert one.predict({"u": Y[:, 0], "v": Y[:, 1]}) == pytest.approx((joint / np.sum(joint, axis=0)).T)


@pytest.mark.slow
def test_several_outputs_are_separate_regressions():
    fit = Model("y[k] ~ Normal(W[k] @ x, sigma[k])").fit({"y": Y, "x": X})
    alone = Model.load("least_squares").fit({"y": Y[:, 1], "x": X})
    assert fit.stderr["W"][1] == pytest.approx(alone.stderr["w"])
    assert fit.predict({"x": X})[:, 1] == pytest.approx(alone.predict({"x": X}))


@pytest.mark.slow
def test_a_dirichlet_regression_has_no_closed_form():
    design, model = np.c_[np.ones(90), X[:, 0]], Model("y ~ Dirichlet(exp(W @ x))")
    draws = RANDOM.gamma(np.exp(design @ [[1, 0.5, 1.5], [0.5, 0, -0.5]]))
    shares = draws / draws.sum(axis=1, keepdims=True)

    def loss(flat):
        a = np.exp(design @ flat.reshape(3, 2).T)
        return (special.gammaln(a) - (a - 1) * np.log(shares)).sum() - special.gammaln(a.sum(axis=1)).sum()

    fit = model.fit({"y": shares, "x": X[:, 0]})
    assert fit.estimates["W"].ravel() == pytest.approx(optimize.minimize(loss, np.zeros(6), tol=1e-9).x, abs=1e-5)
    with pytest.raises(WhylossError, match="sum.* 1"):
        model.fit({"y": 0.9 * shares, "x": X[:, 0]})


@pytest.mark.slow
def test_softmax_with_a_stated_intercept_or_soft_labels_is_softmax():
    usual = Model.load("softmax").fit({"y": CODES, "x": Y})
    stated = Model("y ~ Categorical(softmax(W @ x + b))").fit({"y": SPECIES, "x": Y})
    soft = Model("y ~ Soft(Categorical(softmax(W @ x)))").fit({"y": np.eye(3)[CODES], "x": Y})
    assert np.c_[stated.estimates["b"], stated.estimates["W"]] == pytest.approx(usual.estimates["W"], rel=1e-6)
    assert soft.estimates["W"] == pytest.approx(usual.estimates["W"], rel=1e-6)
    for fit in (stated, soft):
        assert fit.predict({"x": Y}) == pytest.approx(usual.predict({"x": Y}), abs=1e-7)


@pytest.mark.parametrize("second", [2 * Y[:, 0], 0.1 * Y[:, 0] + 7, np.ones(90)])
def test_a_singular_covariance_is_refused(second):
    with pytest.raises(WhylossError, match="Sigma is singular"):
        NORMAL.fit({"y": np.c_[Y[:, 0], second]})


@pytest.mark.slow
def test_a_count_that_picks_entries_keeps_its_value():
    model = Model("y ~ Poisson(r)", "x ~ Normal(mu[y], 1)")
    assert model.fit({"y": CODES, "x": Y[:, 0]}).estimates["r"] == pytest.approx(CODES.mean())
    with pytest.raises(WhylossError, match="up to its largest value must occur"):
        model.fit({"y": 2 * CODES, "x": Y[:, 0]})


def test_a_huge_sparse_vector_is_refused_before_it_is_filled_in():
    with pytest.raises(WhylossError, match="is sparse.*limit"):
        NORMAL.fit({"y": sparse.eye_array(20_000, format="csr")})


def test_a_bad_cell_is_named_although_the_closed_form_finds_it():
    model, counts = Model("y ~ Multinomial(m, p)"), {"red": [1, 0, 2], "green": [3, 1, 0.5]}
    with pytest.raises(WhylossError, match="element `green`, row 3"):
        model.fit(counts)
    large = np.tile(Y, (400, 1))
    large[7, 1] = np.nan
    with pytest.raises(WhylossError, match=r"`y\[1\]`, row 8, has a missing value"):
        NORMAL.fit({"y": large})


def test_a_closed_form_notices_that_its_data_has_changed():
    values = Y.copy()
    fit = NORMAL.fit({"y": values})
    values[3] += 1
    with pytest.raises(WhylossError, match="have been changed"):
        fit.summary()
