"""A module that is accurate only in part of its domain gives a right number there, and none elsewhere."""

import contextlib
import pickle
from functools import cache

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

from whyloss import Distribution, Model, WhylossError
from whyloss.cli import main
from whyloss.codegen.loading import load_module

# cosh² - sinh² is 1, until its digits have cancelled.
ONE = "(cosh({0})^2 - sinh({0})^2)"
DENSITY = f"exp(-(y - m)^2/2)/sqrt(2*pi)*{ONE.format('m')}"
LOSSY = Distribution("Lossy", DENSITY, "real", {"m": "real"})
REFUSAL = "must be at (most|least) .* could not be confirmed"


@cache
def lossy():
    return Model("y ~ Lossy(w @ x)", distributions=[LOSSY])


def test_the_report_and_the_docstring_state_the_range():
    report = lossy().verify()
    assert report.ok
    assert report.summary.startswith("Verified in a range")
    assert report.ranges
    assert all(line in report.summary and line in lossy().compile().__doc__ for line in report.ranges)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["numpy", "numba", "jax", "torch", "lightgbm"])
def test_each_number_is_right_or_refused(target):
    if target not in ("numpy", "lightgbm"):
        pytest.importorskip(target)
    module, answered = lossy().compile(target), []
    for eta in np.r_[-np.geomspace(0.1, 700, 15), np.geomspace(0.1, 700, 15)]:
        try:
            got = float(module.nll(np.array([eta + 0.5]), np.array([eta]))[0])
        except ValueError as error:
            assert "could not be confirmed" in str(error)
            continue
        if not np.isnan(got):
            answered.append(eta)
            assert got == pytest.approx(-stats.norm.logpdf(0.5), rel=1e-3 if target == "jax" else 1e-10)
        else:
            assert target in ("jax", "torch")
    assert min(answered) < -1 and 1 < max(answered) < 20


def test_no_wrong_number_hides_behind_a_bound_on_another_input():
    module, random = lossy().compile(), np.random.default_rng(0)
    for y, eta in random.uniform(-20, 20, (600, 2)):
        with contextlib.suppress(ValueError):
            assert module.nll(y, eta)[0] == pytest.approx(-stats.norm.logpdf(y - eta), rel=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["numpy", "numba"])
@pytest.mark.parametrize("function", ["objective", "gradient", "hessian", "neg_log_posterior"])
def test_whole_data_functions_refuse_too(target, function):
    pytest.importorskip(target)
    call = getattr(lossy().compile(target), function)
    assert np.isfinite(call([1.0], [[1.0], [0.5]], [0.0, 0.0])).all()
    with pytest.raises(ValueError, match=f"{REFUSAL}|at index 1"):
        call([1.0], [[1.0], [30.0]], [0.0, 0.0])


def test_a_guard_that_does_not_fire_is_a_miss():
    source = lossy().source().replace("def _require(", "def _require(*_):\n    pass\n\n\ndef _unused(")
    assert source != lossy().source()
    report = lossy().modules.report(load_module(source, "numpy"), "numpy")
    assert "wrong, and not refused" in {miss.fault for miss in report.misses}


def test_a_fit_may_search_anywhere_but_must_end_in_the_range():
    noise = np.random.default_rng(0).normal(size=50)
    table = {"y": 1 + noise, "a": np.linspace(-1, 1, 50)}
    fit = lossy().fit(table, start={"w": [6.0, 0.0]})
    assert fit.estimates["w"][0] == pytest.approx(table["y"].mean())
    pickle.dumps(fit.predictor)
    with pytest.raises(WhylossError, match="not verified.*eta must be at most"):
        lossy().fit({"y": 8 + noise}, {"x": []})


def test_a_fit_just_outside_the_range_is_compared_on_its_own_rows():
    beyond = 1.02 * next(bound.limit for bound in lossy().modules.survey.ranges["loss"] if str(bound.expr) == "eta")
    with pytest.raises(ValueError, match=REFUSAL):
        lossy().compile().nll(0.0, beyond)
    fit = lossy().fit({"y": beyond + np.linspace(-2, 2, 20)}, {"x": []})
    assert fit.estimates["w"][0] == pytest.approx(beyond)


def test_a_prior_has_a_range_of_its_own():
    module = Model("y ~ Normal(w @ x, 1)", "w ~ Lossy(m)", "m ~ Normal(0, 1)", distributions=[LOSSY]).compile()
    assert np.isfinite(module.neg_log_posterior([100.0, 1.0], [[1.0]], [0.0]))
    with pytest.raises(ValueError, match="^m " + REFUSAL):
        module.neg_log_posterior([1.0, 100.0], [[1.0]], [0.0])


def test_a_range_of_the_mean_leaves_the_loss_alone():
    own = Distribution("Own", "exp(-(y - m)^2/2)/sqrt(2*pi)", "real", {"m": "real"}, mean=f"m*{ONE.format('m')}")
    model = Model("y ~ Own(w @ x)", distributions=[own])
    assert model.verify().ok
    assert model.compile().nll(50.0, 50.0) == pytest.approx(0.5 * np.log(2 * np.pi))
    with pytest.raises(ValueError, match=REFUSAL):
        model.compile().mean(50.0)
    with pytest.raises(ValueError, match=REFUSAL):
        model.fit({"y": [49.0, 51.0]}, {"x": []}).predict({"y": [0.0]}, kind="mean")


def test_outside_its_constraints_j_is_still_infinite():
    own = Distribution("Own", f"r*exp(-r*y)*{ONE.format('log(r)')}", "positive", {"r": "positive"})
    model = Model("y ~ Own(r)", distributions=[own])
    assert model.verify().ranges
    assert [model.compile().objective([r], [1.0]) for r in (-1e-9, -1e9)] == [np.inf, np.inf]


def test_derive_writes_a_module_with_a_range(tmp_path):
    path = tmp_path / "lossy.toml"
    path.write_text(f'[Lossy]\ndensity = "{DENSITY}"\nsupport = "real"\nparameters = {{ m = "real" }}\n')
    arguments = ["derive", "y ~ Lossy(w @ x)", "--distributions", str(path), "--out", str(tmp_path), "--quiet"]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    assert "Verified in a range" in result.output
    assert "Accuracy was confirmed only in this range" in (tmp_path / "model.py").read_text()


@pytest.mark.slow
def test_a_value_is_given_where_only_its_curvature_is_in_doubt():
    module = Model("y ~ ExGaussian(mu, sigma, tau)").compile()
    assert module.nll(0.5, 0.0, 1.0, 1e-3)[0] == pytest.approx(-stats.norm.logpdf(0.499), rel=1e-5)
    with pytest.raises(ValueError, match="could not be confirmed"):
        module.nll_derivatives(0.5, 0.0, 1.0, 1e-3)
