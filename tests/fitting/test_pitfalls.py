"""Faults in fitting that other libraries have shipped, as small inputs with their right answers."""

from pathlib import Path

import numpy as np
import pytest

from whyloss import Model, WhylossError

STACKLOSS = Path(__file__).parents[2] / "examples" / "stackloss.csv"
LINE = {"x": [-1, 0, 1], "y": [9, 10, 11]}
RIDGE, LOGIT = Model.load("ridge"), Model.load("cross_entropy")


def test_a_weight_counts_as_copies_of_the_row():
    model, x, y, copies = Model.load("gamma"), np.arange(5.0), np.array([2, 1, 4, 3, 9.0]), np.array([3, 1, 0, 2, 1])
    weighted = model.fit({"x": x, "y": y}, weights=copies)
    repeated = model.fit({"x": x.repeat(copies), "y": y.repeat(copies)})
    for name in ("w", "k"):
        assert weighted.estimates[name] == pytest.approx(repeated.estimates[name], rel=1e-9)
        assert weighted.stderr[name] == pytest.approx(repeated.stderr[name], rel=1e-8)
    assert weighted.log_likelihood == pytest.approx(repeated.log_likelihood, rel=1e-12)


def test_a_response_of_one_column_is_a_vector():
    fit = RIDGE.fit(LINE | {"y": np.array([[9], [10], [11]])}, {"sigma": 1, "sigma_w": 1})
    assert fit.estimates["w"] == pytest.approx([10, 2 / 3], rel=1e-13)


def test_large_integers_do_not_overflow():
    fit = Model("y ~ Normal(mu, sigma)").fit({"y": np.array([4_000_000_000, -4_000_000_000])})
    assert fit.estimates == pytest.approx({"mu": 0, "sigma": 4e9})


@pytest.mark.parametrize(
    "model, labels, value, fitting",
    [
        (LOGIT, [-1, 1], "-1", "SignedBernoulli"),
        (LOGIT, [1, 2], "2", "Recode"),
        (Model.load("logistic"), [0, 1], "0", " Bernoulli"),
    ],
)
def test_labels_in_another_coding_are_named(model, labels, value, fitting):
    with pytest.raises(WhylossError, match=f"is {value} in column `y`, row .*{fitting}"):
        model.fit({"y": labels})


@pytest.mark.parametrize("name", ["cross_entropy", "logistic"])
@pytest.mark.parametrize(
    "labels", [[True, True, True, False], ["TRUE", "true", "True", "false"], ["yes", "yes", "yes", "no"]]
)
def test_true_is_the_success_class(name, labels):
    assert Model.load(name).fit({"y": labels}).estimates["w"] == pytest.approx([np.log(3)], rel=1e-12)


def test_the_intercept_has_no_prior():
    assert RIDGE.fit(LINE, {"sigma": 1, "sigma_w": 1}).estimates["w"] == pytest.approx([10, 2 / 3], rel=1e-13)


@pytest.mark.slow
def test_lambda_follows_the_scale_of_the_objective():
    mean = Model.load("ridge", scale="mean")
    from_scales = mean.fit(LINE, {"sigma": 1, "sigma_w": 1})
    assert from_scales.lam == pytest.approx(1 / 3)
    for fit in (from_scales, mean.fit(LINE, lam=1 / 3), RIDGE.fit(LINE, lam=1)):
        assert fit.estimates["w"] == pytest.approx([10, 2 / 3], rel=1e-13)


def test_separation_is_an_error_that_suggests_a_prior():
    with pytest.raises(WhylossError, match=r"no finite estimate.*w\[x\] → ∞.*separation.*prior"):
        LOGIT.fit({"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]})


def test_absolute_error_reaches_the_exact_optimum():
    fit = Model.load("lad").fit(STACKLOSS, {"y": "stack_loss", "b": 1})
    assert fit.objective == pytest.approx(42.08115942028986, rel=1e-13)


def test_a_chance_of_zero_and_an_exposure_of_zero_are_allowed():
    assert Model.load("coin").fit({"k": 0, "n": 5}).estimates == {"p": 0}
    fit = Model("y ~ Poisson(t * exp(w @ x))").fit({"y": [0, 2, 4], "t": [0, 1, 2]})
    assert fit.estimates["w"] == pytest.approx([np.log(2)], rel=1e-12)


@pytest.mark.parametrize("name", ["lambda", "np", "lam", "weights", "n"])
def test_any_name_will_do(name):
    assert Model(f"y ~ Exponential({name})").fit({"y": [1, 2, 3]}).estimates[name] == pytest.approx(0.5)


@pytest.mark.parametrize("law", ["Weibull(k, s)", "LogNormal(m, s)"])
@pytest.mark.slow
def test_an_entry_at_time_zero_truncates_nothing(law):
    random = np.random.default_rng(0)
    entry = np.append(np.zeros(20), random.uniform(0, 1, 20))
    table = {"y": entry + random.weibull(1.5, 40), "event": random.integers(0, 2, 40), "entry": entry}
    model = Model(f"y ~ RightCensored(Truncated({law}, lower=entry), event)")
    at_zero, just_after = model.fit(table), model.fit(table | {"entry": np.maximum(entry, 1e-40)})
    assert at_zero.estimates == pytest.approx(just_after.estimates, rel=1e-9)
    assert at_zero.stderr == pytest.approx(just_after.stderr, rel=1e-9)
    with pytest.raises(WhylossError, match="y must be positive"):
        model.fit(table | {"y": np.append(0, table["y"][1:])})
