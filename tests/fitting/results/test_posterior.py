import pickle
from functools import cache

import numpy as np
import pytest
from scipy import integrate, special, stats

import whyloss
from whyloss import Distribution, Model, WhylossError

RANDOM = np.random.default_rng(3)
X = RANDOM.normal(size=(30, 2))
Y = 1 + X @ [0.5, -1] + RANDOM.normal(size=30)
COUNTS, REPEATS = RANDOM.poisson(3, 30), RANDOM.integers(0, 4, 30)
POWER_TAIL = Distribution(
    "PowerTail", density="a*m^a/y^(a + 1)", support="[m, inf)", parameters={"a": "positive", "m": "positive"}
)


@cache
def model(statements):
    return Model(statements, distributions=POWER_TAIL)


RIDGE = "y ~ Normal(w @ x, sigma); w ~ Normal(0, tau)"
RATE = "y ~ Poisson(r*t_i); r ~ Gamma(a, b)"


def values(law):
    return list(law.parameters.values())


def test_weights_count_as_repeated_rows_and_a_saved_fit_keeps_the_posterior(tmp_path):
    table, bind = {"y": COUNTS, "t_i": 1 + abs(X[:, 0])}, {"a": 2, "b": 0.5}
    fit = model(RATE).fit(table, bind, weights=REPEATS)
    y, t = (np.repeat(column, REPEATS) for column in table.values())
    shape, rate = 2 + y.sum(), 0.5 + t.sum()
    evidence = (
        2 * np.log(0.5) + special.gammaln(shape) - shape * np.log(rate) + np.sum(y * np.log(t) - special.gammaln(y + 1))
    )
    for one in (fit, whyloss.load(fit.save(tmp_path / "fit.json")), pickle.loads(pickle.dumps(fit))):
        assert (one.posterior.family, one.posterior.exact) == ("Gamma", True)
        assert [*values(one.posterior), one.posterior.mean] == pytest.approx([shape, rate, shape / rate])
        assert one.log_evidence == pytest.approx(evidence, rel=1e-12)
        assert values(one.posterior.predictive.at(t_i=2)) == pytest.approx([2 * shape / rate, shape])
    with pytest.raises(WhylossError, match="depends on t_i"):
        fit.posterior.predictive.at()


def test_a_row_of_weight_zero_does_not_move_the_end_of_a_support():
    fit = model("y ~ Uniform(0, t); t ~ PowerTail(2, 1)").fit({"y": [2, 9, 3]}, weights=[1, 0, 2])
    assert (fit.posterior.family, values(fit.posterior)) == ("PowerTail", [5, 3])
    assert fit.log_evidence == pytest.approx(np.log(2 / 5 / 3**5))


def test_a_mode_on_the_boundary_leaves_an_exact_posterior_exact():
    fit = model("y ~ Bernoulli(p); p ~ Uniform(0, 1)").fit({"y": [1, 1, 1]})
    assert (values(fit.posterior), fit.log_evidence) == ([4, 1], pytest.approx(np.log(1 / 4)))


@pytest.mark.slow
def test_a_mean_and_a_variance_far_from_zero():
    both = model("y ~ N(mu, sigma^2); mu ~ N(m, sigma^2/k); sigma^2 ~ InvGamma(a, b)")
    fit = both.fit({"y": 1e7 + Y}, {"m": 1e7, "k": 2, "a": 3, "b": 4})
    scale = 4 + 15 * Y.var() + 2 * 30 * Y.mean() ** 2 / (2 * 32)
    assert values(fit.posterior.parameters["sigma^2"]) == pytest.approx([18, scale], rel=1e-8)
    marginal = stats.multivariate_t(shape=4 / 3 * (np.eye(30) + 1 / 2), df=6)
    assert fit.log_evidence == pytest.approx(marginal.logpdf(Y), rel=1e-8)


def test_regression_with_an_unpenalised_intercept(tmp_path):
    fit = model(RIDGE).fit({"x": X, "y": Y}, {"sigma": 2, "tau": 0.5})
    design, spread = np.c_[np.ones(30), X], 4 * np.eye(30) + X @ X.T / 4
    covariance = np.linalg.inv(design.T @ design / 4 + np.diag([0, 4, 4]))
    evidence = integrate.quad(lambda b: stats.multivariate_normal(np.full(30, b), spread).pdf(Y), -6, 8, epsabs=0)[0]
    for one in (fit, whyloss.load(fit.save(tmp_path / "fit.json"))):
        assert one.posterior.exact and one.posterior.parameters["S"] == pytest.approx(covariance)
        assert one.log_evidence == pytest.approx(np.log(evidence), rel=1e-10)
    centre, scale = values(fit.posterior.predictive.at(x=X[:2]))
    assert centre == pytest.approx(fit.predict({"x": X[:2]}))
    assert scale**2 == pytest.approx(4 + np.diag(design[:2] @ covariance @ design[:2].T))
    same = model(RIDGE).fit({"x": X, "y": Y}, {"sigma": 2}, lam=fit.lam)
    assert same.log_evidence == pytest.approx(fit.log_evidence)


def test_a_prior_with_a_covariance():
    prior = {"m": np.array([1.0, -1]), "S": np.array([[2, 0.5], [0.5, 1]])}
    tikhonov = model("y ~ Normal(w @ x, 2); w ~ MultivariateNormal(m, S)")
    fit = tikhonov.fit({"x": X, "y": Y}, prior, intercept=False)
    marginal = stats.multivariate_normal(X @ prior["m"], 4 * np.eye(30) + X @ prior["S"] @ X.T)
    assert fit.log_evidence == pytest.approx(marginal.logpdf(Y), rel=1e-12)


def test_laplace_is_taken_in_the_function_that_the_prior_is_on():
    stated, plain = (
        model(statements).fit({"y": Y})
        for statements in ("y ~ N(0, s^2); s^2 ~ LogNormal(0, 1)", "y ~ N(0, variance=v); v ~ LogNormal(0, 1)")
    )
    assert (stated.posterior.of, stated.posterior.exact) == (("s^2",), False)
    assert [*values(stated.posterior), stated.log_evidence] == pytest.approx(
        [*values(plain.posterior), plain.log_evidence]
    )
    joint = lambda v: stats.norm(0, v**0.5).pdf(Y).prod() * stats.lognorm(1).pdf(v)  # noqa: E731
    assert stated.log_evidence == pytest.approx(np.log(integrate.quad(joint, 0.1, 30, epsabs=0)[0]), abs=0.1)


@pytest.mark.parametrize(
    ("statements", "options", "member", "saying"),
    [
        ("y ~ Normal(w @ x, 1); w ~ Laplace(0, 0.01)", {}, "posterior", "kink"),
        ("y ~ Normal(w @ x, 1); w ~ HalfNormal(1)", {}, "log_evidence", "boundary"),
        (RIDGE, {"bind": {"tau": 1}}, "log_evidence", "sigma has no prior"),
        (RIDGE, {"lam": 1}, "posterior", "Bind sigma"),
    ],
)
def test_refusals_survive_saving(statements, options, member, saying):
    fit = model(statements).fit({"x": X, "y": Y}, **options)
    for one in (fit, pickle.loads(pickle.dumps(fit))):
        with pytest.raises(WhylossError, match=saying):
            getattr(one, member)


def test_shares_with_weights(tmp_path):
    fit = model("y ~ Multinomial(m, p); p ~ Dirichlet(a)").fit({"y": [[2, 1, 0], [4, 0, 0]]}, {"a": 2}, weights=[2, 1])
    evidence = 2 * np.log(3) + special.gammaln([10, 4, 2, 6]).sum() - special.gammaln(16)
    for one in (fit, whyloss.load(fit.save(tmp_path / "fit.json"))):
        assert (one.posterior.family, one.posterior.parameters["a"].tolist()) == ("Dirichlet", [10, 4, 2])
        assert one.posterior.mean == pytest.approx(np.array([10, 4, 2]) / 16)
        assert one.log_evidence == pytest.approx(evidence)


def test_each_level_has_its_own_posterior():
    levels = np.arange(30) % 3
    fit = model("y ~ Poisson(r[g]); r ~ Gamma(2, 1)").fit({"y": COUNTS, "g": levels})
    assert values(fit.posterior)[0] == pytest.approx(2 + np.bincount(levels, COUNTS))
    assert values(fit.posterior)[1] == pytest.approx([11, 11, 11])


@pytest.mark.slow
def test_a_mean_vector_and_its_covariance():
    both = model("y ~ N(mu, Sigma); mu ~ N(m, Sigma/kappa); Sigma ~ InverseWishart(nu, S)")
    fit = both.fit({"y": X}, {"m": np.array([1.0, 0]), "kappa": 2, "nu": 4, "S": 2 * np.eye(2)})
    gap = X.mean(0) - [1, 0]
    scale = 2 * np.eye(2) + 30 * np.cov(X.T, bias=True) + 60 / 32 * np.outer(gap, gap)
    assert fit.posterior.parameters["mu"].mean == pytest.approx((X.sum(0) + [2, 0]) / 32)
    assert values(fit.posterior.parameters["Sigma"])[1] == pytest.approx(scale)
    gammas = special.multigammaln(17, 2) - special.multigammaln(2, 2)
    evidence = gammas - 30 * np.log(np.pi) + 2 * np.log(4) - 17 * np.linalg.slogdet(scale)[1] + np.log(2 / 32)
    assert fit.log_evidence == pytest.approx(evidence)


def test_a_posterior_without_a_mode_is_named_in_the_refusal():
    with pytest.raises(WhylossError, match=r"Beta\(3.5, 0.5\), which has no mode"):
        model("y ~ Bernoulli(p); p ~ Beta(1/2, 1/2)").fit({"y": [1, 1, 1]})


@pytest.mark.slow
def test_naive_bayes_with_a_mode_on_the_boundary():
    bayes = model("y ~ Categorical(p); x[j] ~ Bernoulli(theta[y, j]); p ~ Dirichlet(2); theta ~ Uniform(0, 1)")
    fit = bayes.fit({"y": [0, 0, 1, 1], "x": [[1, 0], [1, 1], [0, 1], [0, 0]]})
    a, b = values(fit.posterior.parameters["theta"])
    assert (a.tolist(), b.tolist()) == ([[3, 2], [1, 2]], [[1, 2], [3, 2]])
    assert fit.log_evidence == pytest.approx(special.betaln(a, b).sum() + special.betaln(4, 4) - special.betaln(2, 2))
