"""Each solver against an independent answer."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import optimize, sparse, special, stats

from whyloss import Distribution, Model
from whyloss.fitting.solvers.hinged_model import HingedModel

linear_model = pytest.importorskip("sklearn.linear_model")


def regression(rows=150, columns=4, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns)) + 0.5 * random.normal(size=(rows, 1))
    return X, 0.4 + X @ np.resize([0.6, 0, -0.4, 0], columns) * 2 / np.sqrt(columns), random


def coefficients(estimator):
    return np.append(estimator.intercept_, estimator.coef_)


def linear_programme(X, y, tau=0.5):
    design, eye = np.column_stack([np.ones(len(y)), X]), sparse.eye_array(len(y))
    cost = np.concatenate([np.zeros(design.shape[1]), np.full(len(y), tau), np.full(len(y), 1 - tau)])
    bounds = [(None, None)] * design.shape[1] + [(0, None)] * 2 * len(y)
    return optimize.linprog(cost, A_eq=sparse.hstack([design, eye, -eye]), b_eq=y, bounds=bounds).x[: design.shape[1]]


def test_least_squares_keeps_its_digits_where_the_normal_equations_have_none():
    x = np.arange(40, 61)
    X, wanted = np.vander(x, 7, increasing=True)[:, 1:], np.array([3, -2, 5, 1, -4, 2, 1])
    noise = np.resize([0], 21)
    noise[:8] = [(-1) ** k * special.comb(7, k, exact=True) for k in range(8)]  # orthogonal to all seven columns
    assert np.linalg.cond(X / np.abs(X).max(axis=0)) > 1e6
    fit = Model.load("least_squares").fit({"x": X, "y": wanted[0] + X @ wanted[1:] + 1000 * noise})
    assert fit.estimates["w"][3:] == pytest.approx(wanted[3:], rel=1e-3)
    assert fit.estimates["sigma"] == pytest.approx(1000 * np.sqrt(np.mean(noise**2)), rel=1e-9)
    assert np.isfinite(fit.stderr["w"]).all()


@pytest.mark.parametrize("rows, columns, order", [(150, 4, "C"), (40_000, 30, "C"), (40_000, 30, "F")])
def test_logistic_regression_matches_scikit_learn(rows, columns, order):
    X, eta, random = regression(rows, columns)
    y = random.random(rows) < special.expit(eta)
    peer = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-13).fit(X, y)
    fit = Model.load("cross_entropy").fit({"x": np.asarray(X, order=order), "y": y})
    assert fit.estimates["w"] == pytest.approx(coefficients(peer), abs=1e-7)


def test_a_rare_column_that_the_sample_misses():
    X, eta, random = regression(20_000, 3)
    rare = np.zeros(20_000)
    rare[[9, 10, 11]] = 1
    y = random.poisson(np.exp(eta)) + rare
    peer = linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-13).fit(np.c_[X, rare], y)
    assert Model.load("poisson").fit({"x": np.c_[X, rare], "y": y}).estimates["w"] == pytest.approx(
        coefficients(peer), abs=1e-6
    )


def test_a_column_far_from_zero_changes_only_the_intercept():
    X, eta, random = regression()
    model, y = Model.load("poisson"), random.poisson(np.exp(eta))
    X = np.round(X * 64) / 64
    near, far = (model.fit({"x": X + [shift, 0, 0, 0], "y": y}) for shift in (0, 2.0**30))
    assert far.estimates["w"][1:] == pytest.approx(near.estimates["w"][1:], rel=1e-9)
    assert far.stderr["w"][1:] == pytest.approx(near.stderr["w"][1:], rel=1e-9)
    assert far.predict({"x": X + [2.0**30, 0, 0, 0]}) == pytest.approx(near.predict({"x": X}), rel=1e-5)


@pytest.mark.parametrize("rows, columns", [(150, 8), (20, 60)])
def test_the_lasso_has_exact_zeros(rows, columns):
    X, eta, random = regression(rows, columns)
    y = eta + random.normal(size=rows)
    peer = coefficients(linear_model.Lasso(alpha=0.1, tol=1e-14, max_iter=100_000).fit(X, y))
    found = Model.load("lasso").fit({"x": X, "y": y}, lam=0.2 * rows).estimates["w"]
    assert found == pytest.approx(peer, abs=1e-9)
    assert ((found == 0) == (peer == 0)).all() and (found == 0).any()


def test_two_priors_give_the_elastic_net():
    X, eta, random = regression()
    y = eta + random.normal(size=len(eta))
    peer = linear_model.ElasticNet(alpha=0.2, l1_ratio=0.5, tol=1e-14).fit(X, y)
    fit = Model.load("elastic_net", scale="half-mean").fit({"x": X, "y": y}, lam={"lam1": 0.1, "lam2": 0.05})
    assert fit.estimates["w"] == pytest.approx(coefficients(peer), abs=1e-10)


def test_a_prior_with_an_end_gives_bounded_least_squares():
    X, eta, random = regression()
    y = eta + random.normal(size=len(eta))
    ends = [-np.inf, 0, 0, 0, 0], [np.inf, 0.3, 0.3, 0.3, 0.3]
    wanted = optimize.lsq_linear(np.c_[np.ones(len(y)), X], y, ends, method="bvls").x
    found = Model("y ~ Normal(w @ x, 1)", "w ~ Uniform(0, top)").fit({"x": X, "y": y}, {"top": 0.3}).estimates["w"]
    assert found == pytest.approx(wanted, abs=1e-12) and {0, 0.3} <= set(found)


@pytest.mark.parametrize(
    "rows, tau, rounded", [(60, 0.5, False), (60, 0.9, False), (5000, 0.2, False), (5000, 0.5, True)]
)
@pytest.mark.slow
def test_pinball_loss_matches_a_linear_programme(rows, tau, rounded):
    X, eta, random = regression(rows, 3)
    y = eta + random.standard_t(2, rows)
    X, y = (np.round(X), np.round(y)) if rounded else (X, y)  # many ties

    def loss(w):
        residual = y - w[0] - X @ w[1:]
        return np.sum(residual * (tau - (residual < 0)))

    fit = Model.load("quantile").fit({"x": X, "y": y}, {"tau": tau})
    assert loss(fit.estimates["w"]) <= loss(linear_programme(X, y, tau)) * (1 + 1e-13)
    assert fit.estimates["b"] == pytest.approx(loss(fit.estimates["w"]) / rows, rel=1e-10)


def test_absolute_error_takes_one_round_from_its_sample(monkeypatch):
    rounds, solve = [], HingedModel.minimum
    monkeypatch.setattr(HingedModel, "minimum", lambda model, damping: rounds.append(damping) or solve(model, damping))
    X, eta, random = regression(5000, 50)
    Model.load("lad").fit({"x": np.asfortranarray(X), "y": eta + random.laplace(size=5000)})
    assert rounds == [0, 0]


def test_absolute_error_with_an_l1_penalty():
    X, eta, random = regression(80)
    y = eta + random.laplace(size=80)
    peer = coefficients(linear_model.QuantileRegressor(alpha=6 / 80).fit(X, y))
    found = Model.load("lad_lasso").fit({"x": X, "y": y}, lam=12).estimates["w"]
    assert found == pytest.approx(peer, abs=1e-10) and (found == 0).any()


@pytest.mark.slow
def test_a_prior_with_a_cusp_ends_in_a_local_optimum():
    X, eta, random = regression(400)
    y, model = eta + random.laplace(size=400), Model("y ~ Laplace(w @ x, 1)", "w ~ GeneralizedNormal(0, 0.02, 1/2)")
    fit, design = model.fit({"x": X, "y": y}), np.c_[np.ones(400), X]
    w = fit.estimates["w"]
    nearby = w + 1e-4 * random.normal(size=(300, 5)) * (w != 0)
    values = [model.compile().objective(point, design, y, fit.lam, unpenalized=[0]) for point in nearby]
    assert (w == 0).any() and w[1] != 0 and min(values) > fit.objective


def test_an_optimum_on_the_edge_of_the_support():
    y = np.array([3.5, 1.25, 2.0, 7.0])
    assert Model("y ~ Uniform(0, b)").fit({"y": y}).estimates == {"b": 7.0}
    both = Model("y ~ Uniform(a, b)").fit({"y": y})
    assert both.estimates == pytest.approx({"a": 1.25, "b": 7.0}, rel=1e-12) and "boundary" in both.withheld


def test_a_users_density_whose_support_is_unknown():
    pareto = Distribution("Pareto", "a * m**a / y**(a + 1)", "[m, inf)", {"a": "positive", "m": "positive"})
    y = 40 * (1 + np.random.default_rng(0).pareto(3, 50))
    fit = Model("y ~ Pareto(a, m)", distributions=[pareto]).fit({"y": y})
    assert fit.estimates == pytest.approx({"m": y.min(), "a": 1 / np.log(y / y.min()).mean()}, rel=1e-9)


@pytest.mark.parametrize("start", [None, {"top": 1, "rate": 1}, {"rate": 0.01}])
@pytest.mark.slow
def test_a_nonlinear_mean_from_a_poor_start_or_none(start):
    x = np.linspace(10, 900, 25)
    y = 240 * -np.expm1(-0.004 * x) + np.sin(x)
    wanted = optimize.curve_fit(lambda x, a, b: a * -np.expm1(-b * x), x, y, [240, 0.004], xtol=1e-14, ftol=1e-14)[0]
    fit = Model("y ~ Normal(top * (1 - exp(-rate * x)), sigma)").fit({"x": x, "y": y}, start=start)
    assert [fit.estimates["top"], fit.estimates["rate"]] == pytest.approx(wanted, rel=1e-7)


@pytest.mark.slow
def test_a_nonlinear_mean_with_residuals_at_the_level_of_rounding():
    x = np.linspace(0, 1.2, 24)
    y = np.round(0.5 * np.exp(-x) + 1.5 * np.exp(-4 * x), 13)
    model = Model("y ~ Normal(a*exp(-b*x) + c*exp(-d*x), 1)")
    fit = model.fit({"x": x, "y": y}, start={"a": 1, "b": 0.3, "c": 3, "d": 7})
    assert fit.estimates == pytest.approx({"a": 0.5, "b": 1, "c": 1.5, "d": 4}, rel=1e-9)


@pytest.mark.parametrize("size", [1e-6, 1e6])
@pytest.mark.parametrize("statement, law", [("Gumbel(m, s)", stats.gumbel_r), ("Cauchy(m, s)", stats.cauchy)])
@pytest.mark.slow
def test_starting_values_follow_the_scale_of_the_data(statement, law, size):
    y = law.rvs(300, 2, size=100, random_state=0)
    fit = Model(f"y ~ {statement}").fit({"y": size * y})
    assert [fit.estimates["m"] / size, fit.estimates["s"] / size] == pytest.approx(law.fit(y), rel=1e-4)


@pytest.mark.slow
def test_a_mixture_finds_its_two_parts():
    random = np.random.default_rng(0)
    y = np.append(random.normal(50, 1, 60), random.normal(70, 2, 140))
    found = Model("y ~ Mixture(q, Normal(a, s), Normal(b, t))").fit({"y": y}).estimates
    assert sorted([found["a"], found["b"]]) == pytest.approx([y[:60].mean(), y[60:].mean()])
    assert Fraction(min(found["q"], 1 - found["q"])).limit_denominator(1000) == Fraction(3, 10)


def test_softmax_leaves_out_class_zero_unless_there_is_a_prior():
    X, eta, random = regression()
    table = {"x": X, "y": np.digitize(eta + random.normal(size=len(eta)), [0, 1])}
    for model, options, penalty, shape in [
        (Model.load("softmax"), {}, np.inf, (2, 5)),
        (Model("y ~ Categorical(softmax(W @ x))", "W ~ Normal(0, 1)"), {}, 1.0, (3, 5)),
    ]:
        fit = model.fit(table, **options)
        peer = linear_model.LogisticRegression(C=penalty, solver="newton-cg", tol=1e-12).fit(X, table["y"])
        assert fit.estimates["W"].shape == shape
        assert fit.predict(table) == pytest.approx(peer.predict_proba(X), abs=1e-8)


@pytest.mark.parametrize("name, options", [("poisson", {}), ("lasso", {"lam": 5}), ("lad", {})])
def test_a_sparse_design_gives_the_dense_result(name, options):
    X, eta, random = regression()
    X, y, model = X * (X > 0.5), random.poisson(np.exp(eta)), Model.load(name)
    dense, thin = (model.fit({"x": matrix, "y": y}, **options) for matrix in (X, sparse.csc_matrix(X)))
    assert thin.estimates["w"] == pytest.approx(dense.estimates["w"], abs=1e-8)
