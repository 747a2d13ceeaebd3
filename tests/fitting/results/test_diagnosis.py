"""A number that is not an optimum is never shown as one."""

import numpy as np
import pytest

from whyloss import Model, WhylossError
from whyloss.fitting.solvers import newton

RANDOM = np.random.default_rng(0)
A, B, NOISE = RANDOM.normal(size=(3, 60))
COINS = RANDOM.random(60) < 0.5


@pytest.mark.parametrize("name", ["cross_entropy", "probit", "cloglog"])
def test_complete_and_partial_separation(name):
    model, group = Model.load(name), np.arange(60) < 4
    with pytest.raises(WhylossError, match="no finite estimate.*separation"):
        model.fit({"a": A, "b": B, "y": A + B > 0})
    with pytest.raises(WhylossError, match=r"as w\[group=True\] → ∞\. This is separation"):
        model.fit({"a": A, "group": group, "y": COINS | group})
    with pytest.raises(WhylossError, match="separation"):
        model.fit({"a": A, "b": A + group, "y": COINS | group})


def test_partial_separation_in_data_large_enough_to_reuse_hessians():
    X, group = RANDOM.normal(size=(20_000, 20)), np.arange(20_000) < 300
    y = (X[:, 0] + RANDOM.normal(size=20_000) > 0) | group
    with pytest.raises(WhylossError, match=r"w\[group=True\] → ∞"):
        Model.load("cross_entropy").fit({"many": X, "group": group, "y": y})


def test_a_start_far_along_the_drift():
    with pytest.raises(WhylossError, match="separation"):
        Model.load("cross_entropy").fit(
            {"x": np.arange(60) < 4, "y": COINS | (np.arange(60) < 4)}, start={"w": [0, 60]}
        )


def test_a_flat_objective_is_not_blamed_on_sound_columns():
    with pytest.raises(WhylossError, match="no finite estimate"):
        Model.load("tobit").fit({"x": A, "y": np.zeros(60)})


@pytest.mark.slow
def test_an_optimum_on_a_closed_end_is_an_estimate():
    fit = Model("y ~ ZeroInflated(Poisson(m), q)").fit({"y": [1, 2, 3, 2, 0, 4, 2, 3, 1, 2, 3, 1]})
    assert fit.estimates == pytest.approx({"m": 2, "q": 0}) and "boundary" in fit.withheld
    with pytest.raises(WhylossError, match="no mode inside its support"):
        Model.load("coin_beta").fit({"k": 0, "n": 5, "a": 0.5, "b": 0.5})


def test_a_group_with_no_counts():
    with pytest.raises(WhylossError, match=r"w\[g=b\] → -∞"):
        Model.load("poisson").fit({"g": list("aaabbb"), "y": [1, 4, 2, 0, 0, 0]})


def test_a_far_outlier_is_not_separation():
    fit = Model.load("cross_entropy").fit({"x": np.append(A, 1e7), "y": np.append(A + NOISE > 0, True)})
    without = Model.load("cross_entropy").fit({"x": A, "y": A + NOISE > 0})
    assert fit.estimates["w"] == pytest.approx(without.estimates["w"], rel=1e-8)


@pytest.mark.parametrize("name", ["least_squares", "cross_entropy", "lad"])
@pytest.mark.parametrize("copies", [1, 200])
def test_collinear_columns_are_named(name, copies):
    table = {"a": A, "other": NOISE, "c": B, "sum": A + 2 * B, "y": 1.0 * COINS}
    with pytest.raises(WhylossError, match=r"tell w\[a\], w\[c\] and w\[sum\] apart.*collinear"):
        Model.load(name).fit({key: np.tile(values, copies) for key, values in table.items()})


def test_a_prior_resolves_both():
    fit = Model.load("logistic_ridge").fit({"a": A, "copy": A, "y": A > 0}, {"sigma_w": 1})
    assert fit.estimates["w"][1] == pytest.approx(fit.estimates["w"][2]) and fit.estimates["w"][1] > 1


def test_a_constant_column_points_to_the_intercept():
    with pytest.raises(WhylossError, match="intercept=False"):
        Model.load("least_squares").fit({"one": np.ones(60), "a": A, "y": NOISE})


def test_scalars_that_only_appear_together():
    with pytest.raises(WhylossError, match="tell a and b apart"):
        Model("y ~ Normal(a + b, 1)").fit({"y": NOISE})


@pytest.mark.parametrize("name", ["least_squares", "lad", "log_cosh"])
def test_an_exact_fit_leaves_the_likelihood_unbounded(name):
    with pytest.raises(WhylossError, match=r"unbounded.* (sigma|b|s) → 0"):
        Model.load(name).fit({"x": A, "y": 0.1 * A + 0.3})


def test_a_constant_sample():
    with pytest.raises(WhylossError, match="unbounded.*sigma → 0"):
        Model("y ~ Normal(mu, sigma)").fit({"y": [2.5, 2.5, 2.5]})


def test_a_dispersion_with_no_finite_estimate():
    with pytest.raises(WhylossError, match="no finite estimate.*r → ∞.*Bind r"):
        Model.load("negative_binomial").fit({"y": [2, 3, 2, 3, 2, 3]})


def test_running_out_of_iterations_is_an_error(monkeypatch):
    monkeypatch.setattr(newton, "_ITERATIONS", 1)
    with pytest.raises(WhylossError, match="No convergence"):
        Model.load("cross_entropy").fit({"x": A, "y": A + NOISE > 0})


def test_a_start_outside_the_constraints():
    with pytest.raises(WhylossError, match="not finite at the given start.*rate of Gamma"):
        Model("y ~ Gamma(2, w @ x)").fit({"x": A, "y": np.exp(NOISE)}, start={"w": [-1, 0]})


@pytest.mark.parametrize(
    "prior, hyperprior",
    [
        ("w ~ Laplace(0, exp(t))", "t ~ Normal(0, 1)"),
        ("w ~ Uniform(-t, t)", "t ~ Exponential(1)"),
    ],
)
def test_the_spread_of_a_prior_is_not_estimated_by_the_joint_mode(prior, hyperprior):
    with pytest.raises(WhylossError, match='t sets the spread of the prior on w.*lam="cv"'):
        Model("y ~ Normal(w @ x, 1)", prior, hyperprior).fit({"a": A, "b": B, "y": NOISE})


def test_the_location_of_a_prior_is_estimated():
    fit = Model("y ~ Normal(w @ x, 1)", "w ~ Normal(m, 1)", estimate="m").fit({"a": A, "b": B, "y": A + NOISE})
    assert fit.estimates["m"] == pytest.approx(fit.estimates["w"][1:].mean())
