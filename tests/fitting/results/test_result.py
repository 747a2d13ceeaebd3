"""Standard errors, intervals, predictions, summaries and cross-validation."""

import json
import pickle

import numpy as np
import pytest
from scipy import optimize, stats

from whyloss import Model, WhylossError

RANDOM = np.random.default_rng(1)
X = RANDOM.normal(size=(80, 3))
Y = 1 + X @ [2, 0, -1] + RANDOM.normal(size=80)
TABLE, DESIGN = {"x": X, "y": Y}, np.c_[np.ones(80), X]
OLS = Model.load("least_squares")


def test_three_heads_in_five_tosses():
    fit = Model.load("coin").fit({"k": [3], "n": [5]})
    assert fit.estimates == {"p": 0.6}
    assert fit.interval("p") == pytest.approx((0.199, 0.919), abs=5e-4)
    for limit in fit.interval("p", level=0.8):
        assert 2 * (fit.log_likelihood - stats.binom.logpmf(3, 5, limit)) == pytest.approx(stats.chi2.ppf(0.8, 1))


@pytest.mark.parametrize("shift", [0, 1e4])
def test_least_squares_against_the_textbook(shift):
    design = DESIGN + [0, shift, 0, 0]
    fit, inverse = OLS.fit({"x": design[:, 1:], "y": Y}), np.linalg.pinv(design)
    w = inverse @ Y
    sigma = np.sqrt(np.mean((Y - design @ w) ** 2))
    errors = sigma * np.linalg.norm(inverse, axis=1)
    assert fit.estimates["sigma"] == pytest.approx(sigma) and "maximum-likelihood estimate" in fit.summary()
    assert fit.stderr["w"] == pytest.approx(errors) and fit.stderr["sigma"] == pytest.approx(sigma / np.sqrt(160))
    assert fit.covariance[:4, :4] == pytest.approx(sigma**2 * inverse @ inverse.T, rel=1e-6)
    assert fit.log_likelihood == pytest.approx(stats.norm.logpdf(Y, design @ w, sigma).sum())
    assert fit.aic == pytest.approx(10 - 2 * fit.log_likelihood)
    reach = np.sqrt(80 * np.expm1(stats.chi2.ppf(0.95, 1) / 80))  # with sigma profiled out
    assert fit.interval("w") == pytest.approx(np.c_[w - reach * errors, w + reach * errors], rel=1e-6)
    assert fit.interval("w", method="wald")[:, 1] == pytest.approx(w + 1.959963985 * errors)


def test_a_profile_refits_the_other_unknowns():
    y = RANDOM.gamma(2, 3, 25)
    fit = Model("y ~ Gamma(a, b)").fit({"y": y})
    for rate in fit.interval("b"):
        best = optimize.minimize_scalar(
            lambda a, rate=rate: -stats.gamma.logpdf(y, a, scale=1 / rate).sum(), bounds=(0.1, 20)
        ).fun
        assert 2 * (best + fit.log_likelihood) == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-6)


def test_an_interval_that_never_closes():
    fit = Model.load("negative_binomial").fit({"y": [0, 1, 2, 3, 4, 6]})
    assert 0 < fit.interval("r")[0] < fit.estimates["r"] and fit.interval("r")[1] == np.inf


def test_the_posterior_of_ridge_and_the_scale_that_lambda_implies():
    fit = Model.load("ridge").fit(TABLE, lam=4)
    sigma = fit.estimates["sigma"]
    assert fit.prior_scales == pytest.approx({"sigma_w": sigma / 2})
    known = Model.load("ridge").fit(TABLE, {"sigma": sigma, "sigma_w": sigma / 2})
    inverse = np.linalg.inv(DESIGN.T @ DESIGN + np.diag([0, 4, 4, 4]))
    assert known.estimates["w"] == pytest.approx(fit.estimates["w"])
    assert known.covariance == pytest.approx(sigma**2 * inverse)
    assert known.degrees_of_freedom == pytest.approx(np.trace(DESIGN @ inverse @ DESIGN.T))


@pytest.mark.parametrize(
    "name, table, options, reason",
    [("lad", TABLE, {}, "kinks"), ("lasso", TABLE, {"lam": 60}, "kink"), ("coin", {"k": 5, "n": 5}, {}, "boundary")],
)
def test_errors_are_withheld_with_the_reason(name, table, options, reason):
    fit = Model.load(name).fit(table, **options)
    unknown = next(iter(fit.estimates))
    assert np.isnan(fit.stderr[unknown]).all() and reason in fit.withheld and "withheld" in fit.summary()
    assert json.loads(json.dumps(fit.to_dict(), allow_nan=False))["stderr"] is None
    with pytest.raises(WhylossError, match=reason):
        fit.interval(unknown)


def test_arrays_that_change_after_the_fit_are_noticed():
    y = Y.copy()
    fit = OLS.fit({"x": X, "y": y})
    y[3] += 1
    with pytest.raises(WhylossError, match="changed"):
        fit.summary()


def test_predictions_reuse_the_coding_of_the_fit():
    table = {"y": [2, 4, 9, 3], "t": [1, 3, 2, 1], "g": ["b", "b", "c", "a"]}
    fit = Model("y ~ Poisson(t * exp(w @ x))").fit(table)
    assert "Base levels: g = a" in fit.summary() and "t = t; x = g" in fit.summary()
    assert fit.predict({"g": ["c", "b"], "t": [10, 2]}) == pytest.approx([45, 3])
    assert pickle.loads(pickle.dumps(fit.predictor))({"g": ["a"]}, "linear") == pytest.approx([np.log(3)])
    with pytest.raises(WhylossError, match="`d` in column `g`, row 1, is not among"):
        fit.predict({"g": ["d"], "t": [1]})


def test_ordered_labels():
    model, table = Model.load("ordinal"), {"y": ["low"] * 2 + ["high"] * 5 + ["mid"] * 3}
    with pytest.raises(WhylossError, match="order of the levels"):
        model.fit(table)
    fit = model.fit(table, categorical={"y": ["low", "mid", "high"]})
    assert fit.names == ["c[low|mid]", "c[mid|high]"]
    assert fit.predict(table)[0] == pytest.approx([0.2, 0.3, 0.5])


@pytest.mark.parametrize("name", ["ridge", "lasso"])
def test_cross_validation_matches_separate_fits(name, capsys):
    model, table = Model.load(name), {"x": np.c_[X, RANDOM.normal(size=(80, 25))], "y": Y}
    fit = model.fit(table, lam="cv", seed=3, progress=True)
    path = fit.cross_validation["lam"]
    assert "Cross-validating lam" in capsys.readouterr().err
    assert path.values[0] > fit.lam > path.values[-1] and fit.lam == path.values[np.argmin(path.losses)]
    assert "implies the prior scale" in fit.summary(intervals="none")
    assert fit.estimates["w"] == pytest.approx(model.fit(table, lam=fit.lam).estimates["w"])
    folds, squares = np.random.default_rng(3).permutation(80) % 5, 0
    for fold in range(5):
        residual = Y - model.fit(table, weights=1.0 * (folds != fold), lam=fit.lam).predict(table)
        squares += np.sum(residual[folds == fold] ** 2)
    assert path.losses.min() == pytest.approx(squares / 80 / 2, rel=1e-6)


def test_the_report_holds_the_derivation_and_the_results(tmp_path):
    (path,) = OLS.fit({"50% & more": X[:, 0], "y": Y}).report(tmp_path / "fit.tex")
    assert "Fitted results" in path.read_text() and r"50\% \& more" in path.read_text()


@pytest.mark.parametrize("noise", ["Normal", "Laplace"])
def test_effective_unknowns_of_a_wide_fit_are_how_far_the_fitted_values_follow_the_response(noise):
    random = np.random.default_rng(0)
    X, model = random.normal(size=(15, 40)), Model(f"y ~ {noise}(w @ x, s)", "w ~ Normal(0, sigma_w)")
    y = 2 * X[:, :5].sum(axis=1) + random.normal(size=15)
    fit, *nudged = (model.fit({"x": X, "y": y + step}, lam=10) for step in (0, *(1e-6 * np.eye(15))))
    following = np.trace([other.predict({"x": X}) - fit.predict({"x": X}) for other in nudged]) / 1e-6
    assert fit.degrees_of_freedom == pytest.approx(following + 1, rel=1e-6)
