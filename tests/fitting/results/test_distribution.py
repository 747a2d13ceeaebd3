"""`fit.distribution()` against SciPy, and the quantile residuals."""

import pickle

import numpy as np
import pytest
from scipy import stats

from whyloss import Model, WhylossError

rng = np.random.default_rng(0)
LEVELS = np.array([1e-9, 0.02, 0.5, 0.9, 1 - 1e-6])
slow = pytest.mark.slow


def fitted(statement, theirs, rows=300, **bind):
    return Model(f"y ~ {statement}").fit({"y": theirs.rvs(rows, random_state=1)}, bind)


@pytest.mark.parametrize(
    ("statement", "family", "values"),
    [
        ("Normal(a, b)", stats.norm, (1e6, 1e-2)),
        ("Gamma(a, b)", lambda a, b: stats.gamma(a, scale=1 / b), (0.2, 1e9)),
        ("Laplace(a, b)", stats.laplace, (3, 2)),
        ("Poisson(a)", stats.poisson, (3.5,)),
        ("Beta(a, b)", stats.beta, (0.4, 0.3)),
        pytest.param("Poisson(a)", stats.poisson, (1e8,), marks=slow),
        pytest.param("StudentT(a, b, c)", stats.t, (2.6, 1, 2), marks=slow),
        pytest.param("LogNormal(a, b)", lambda a, b: stats.lognorm(b, scale=np.exp(a)), (1, 3), marks=slow),
        pytest.param("GEV(a, b, c)", lambda a, b, c: stats.genextreme(-c, a, b), (1, 2, -0.2), marks=slow),
        pytest.param("Pareto(a, b)", lambda a, b: stats.pareto(a, scale=b), (2.5, 3), marks=slow),
        pytest.param("NegativeBinomial(a, b)", lambda a, b: stats.nbinom(b, b / (a + b)), (3e4, 0.7), marks=slow),
        pytest.param("Truncated(Normal(a, 1), lower=2)", lambda a: stats.truncnorm(2 - a, np.inf, a), (1,), marks=slow),
    ],
)
def test_one_distribution_agrees_with_scipy(statement, family, values):
    fit = fitted(statement, family(*values))
    ours, theirs = fit.distribution(), family(*(fit.estimates[name] for name in "abc"[: len(values)]))
    y = np.append(theirs.ppf(LEVELS[1:-1]), [-1.5, 0.25])
    log_density = getattr(theirs, "logpmf", None) or theirs.logpdf
    assert ours.shape == () and ours.logpdf(y[:3]) == pytest.approx(log_density(y[:3]), rel=1e-7)
    for method, at in (("cdf", y), ("sf", y), ("ppf", LEVELS), ("isf", LEVELS)):
        np.testing.assert_allclose(getattr(ours, method)(at), getattr(theirs, method)(at), rtol=1e-7, err_msg=method)
    np.testing.assert_allclose([ours.mean(), ours.var()], [theirs.mean(), theirs.var()], rtol=1e-7)


@pytest.mark.slow
def test_a_moment_that_does_not_exist_is_not_given():
    data = {"y": stats.t(2).rvs(100, random_state=0)}
    cauchy, heavy = (Model("y ~ StudentT(nu, m, s)").fit(data, {"nu": nu}).distribution() for nu in (1, 2))
    assert np.isnan([cauchy.mean(), cauchy.var()]).all() and np.isfinite(heavy.mean()) and heavy.var() == np.inf


@pytest.mark.slow
def test_an_atom_beside_a_density():
    y = np.where(rng.random(200) < 0.3, 0.0, rng.exponential(2, 200))
    fit = Model("y ~ Hurdle(Exponential(r), q)").fit({"y": y})
    ours, q, r = fit.distribution(), fit.estimates["q"], fit.estimates["r"]
    assert ours.ppf([q / 2, (1 + q) / 2]) == pytest.approx([0, np.log(2) / r], abs=1e-12)
    assert [ours.pdf(0), ours.cdf(0), ours.var()] == pytest.approx([q, q, (1 - q**2) / r**2])


@pytest.mark.slow
def test_new_rows_need_no_censoring_limit_and_a_saved_fit_serves():
    x, stock = rng.normal(size=400), rng.integers(2, 7, 400)
    data = {"x": x, "t": np.ones(400), "stock": stock, "y": np.minimum(rng.poisson(np.exp(1 + x / 2)), stock)}
    fit = Model("y ~ Censored(Poisson(t * exp(w @ x)), upper=stock)").fit(data)
    new = {"x": [0.0, 2.0], "t": [1.0, 10.0]}
    ours, theirs = pickle.loads(pickle.dumps(fit)).distribution(new), stats.poisson(fit.predict(new))
    assert np.array_equal(ours.ppf([[0.1], [0.99]]), theirs.ppf([[0.1], [0.99]]))
    assert ours.ppf(theirs.cdf([3, 70])).tolist() == [3, 70]
    draws = ours.rvs((4000, 2), random_state=0)
    assert draws.dtype.kind == "i" and draws.mean(axis=0) == pytest.approx(theirs.mean(), rel=0.03)
    assert fit.distribution().shape == (400,) and stats.kstest(fit.quantile_residuals(), "norm").pvalue > 0.01
    with pytest.raises(WhylossError, match="At index 1.* is -"):
        fit.distribution(new | {"t": [1.0, -1.0]})
    with pytest.raises(WhylossError, match="Give a table"):
        pickle.loads(pickle.dumps(fit)).distribution()


def test_classes_have_a_distribution():
    x = rng.normal(size=100)
    fit = Model("y ~ Categorical(softmax(W @ x))").fit({"x": x, "y": np.digitize(x + rng.logistic(size=100), [-1, 1])})
    ours, probabilities = fit.distribution({"x": [-3.0, 3.0]}), fit.predict({"x": [-3.0, 3.0]})
    np.testing.assert_allclose(ours.pmf([[0], [1], [2]]).T, probabilities)
    assert ours.median().tolist() == [0, 2]


@pytest.mark.slow
def test_residuals_show_a_wrong_model_and_a_report_plots_them(tmp_path):
    pytest.importorskip("matplotlib")
    fit = fitted("Poisson(a)", stats.nbinom(1, 0.2))
    assert fit.quantile_residuals().std() > 1.5
    document, picture = fit.report(tmp_path / "fit.md", intervals="wald")
    assert f"({picture.name})" in document.read_text() and picture.read_bytes().startswith(b"\x89PNG")
