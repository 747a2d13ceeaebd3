import math
from functools import cache, wraps

import numpy as np
import pytest
from scipy import special, stats

from whyloss import Model, WhylossError

named = cache(Model.load)


def log_loss(y, eta):
    return np.logaddexp(0, eta) - y * eta


def test_equal_to_nll_or_to_the_term_of_the_objective():
    whole = named("ridge").check(lambda y, eta: -stats.norm.logpdf(y, eta, 2), constants={"sigma": 2, "sigma_w": 5})
    assert (whole.verdict, whole.target, whole.factor) == ("equal", "nll", 1)
    term = named("ridge").check(lambda y, eta: (y - eta) ** 2, lambda y, eta: 2 * (eta - y), lambda y, eta: 2)
    assert (term.verdict, term.target) == ("equal", "J")
    assert term and term.counterexample is None


@pytest.mark.parametrize("sigma", [2, 1e-4, 1e4])
def test_equivalent_reports_the_factor(sigma):
    audit = named("ridge").check(
        lambda y, eta: 3 * (y - eta) ** 2 + np.sin(y), lambda y, eta: 6 * (eta - y), constants={"sigma": sigma}
    )
    assert audit.verdict == "equivalent"
    assert (audit.factor, audit.objective_factor) == pytest.approx((6 * sigma**2, 3))


def test_a_term_in_y_alone_is_equivalent_and_not_equal():
    audit = named("poisson").check(lambda y, eta: np.exp(eta) - y * eta + special.xlogy(y, y) - y)
    assert (audit.verdict, audit.factor) == ("equivalent", 1)


def test_clipping_is_shown_with_the_exact_value():
    audit = named("probit").check(lambda y, eta: -np.log(np.clip(special.ndtr((2 * y - 1) * eta), 2**-52, 1)))
    assert not audit and audit.factor is None
    assert audit.counterexample.inputs == {"y": 1, "eta": -40}
    assert audit.counterexample.expected == pytest.approx(804.608442013754, rel=1e-13)
    assert "clipped" in audit.cause


FAULTS = [
    ("ridge", {"gradient": lambda y, eta: y - eta}, "sign of the gradient"),
    ("ridge", {"gradient": lambda y, eta: 2 * (eta - y), "hessian": lambda y, eta: 1}, "disagree in scale"),
    ("ridge", {"loss": lambda y, eta: np.minimum((y - eta) ** 2, 1e8)}, "in a tail|not right everywhere"),
    ("ridge", {"loss": lambda y, eta: (y - eta) ** 2 + 1e-6 * eta}, "digits"),
    ("logistic", {"loss": lambda y, eta: np.log(1 + np.exp(-y * eta))}, "overflows"),
    ("logistic", {"loss": lambda y, eta: math.log(1 + math.exp(-y * eta))}, "raises an error"),
    ("logistic", {"gradient": lambda y, eta: np.where(y * eta > 24, y, -y) * special.expit(-y * eta)}, "flipped in a"),
    ("quantile", {"hessian": lambda y, eta: np.ones_like(y), "constants": {"tau": 0.9}}, "is a constant"),
    ("cross_entropy", {"loss": lambda y, eta: np.logaddexp(0, -y * eta)}, "expects the labels -1 and 1"),
    ("cross_entropy", {"loss": lambda y, eta: (1 + y) * log_loss(y, eta)}, "weights the rows"),
    ("poisson", {"gradient": lambda eta, y: np.exp(eta) - y}, "swapped"),
    ("poisson", {"loss": lambda y, eta: 2 * (y * np.log(y) - y * eta + np.exp(eta))}, "no value where y = 0"),
    ("gamma", {"hessian": lambda y, eta: np.ones_like(y)}, "Fisher"),
    ("lad", {"gradient": lambda y, eta: (eta - y) / abs(eta - y)}, "residual is exactly 0"),
    ("softmax", {"loss": lambda y, eta: special.logsumexp(eta) - eta[range(len(y)), y]}, "other rows"),
]


@pytest.mark.parametrize(("name", "functions", "cause"), FAULTS, ids=[fault[2] for fault in FAULTS])
@pytest.mark.slow
def test_planted_faults(name, functions, cause):
    audit = named(name).check(**functions)
    assert audit.verdict == "different"
    assert any(words in audit.cause for words in cause.split("|"))
    assert str(audit.counterexample) in str(audit)


@pytest.mark.parametrize(
    ("name", "constants"), [("huber", {"sigma": 1, "delta": 1e7}), ("student_t", {"sigma": 1e12, "nu": 3})]
)
@pytest.mark.slow
def test_the_points_follow_the_scale_of_the_constants(name, constants):
    assert named(name).check(lambda y, eta: (y - eta) ** 2 / 2, constants=constants).verdict == "different"


def test_harmless_noise_and_warnings_are_not_faults():
    audit = named("cross_entropy").check(
        log_loss,
        lambda y, eta: 1 / (1 + np.exp(-eta)) - y,
        lambda y, eta: np.maximum(special.expit(eta) * (1 - special.expit(eta)), 1e-16).astype(np.float32),
    )
    assert audit.verdict == "equal"
    assert "overflow" in str(audit) and "single precision" in str(audit)


def test_any_subgradient_will_do_at_a_kink():
    def check(at_zero):
        def gradient(y, eta):
            return at_zero if y == eta else -0.3 if y > eta else 0.7

        return named("quantile").check(gradient=gradient, constants={"tau": 0.3}).verdict

    assert (check(0.7), check(0.8)) == ("equal", "different")


def test_a_mean_over_the_rows_is_not_the_sum():
    audit = named("cross_entropy").check(lambda y, eta: np.mean(log_loss(y, eta)))
    assert audit.verdict == "equivalent" and "mean over the rows" in str(audit)


@pytest.mark.parametrize("name", ["learned_variance", "ordinal", "weibull_survival", "coin"])
@pytest.mark.slow
def test_generated_modules_with_their_own_signatures(name):
    module = named(name).compile()

    def derivative(order):
        return wraps(module.nll)(lambda *given, **constants: module.nll_derivatives(*given, **constants)[order])

    assert named(name).check(module.nll, derivative(0), derivative(1)).verdict == "equal"


def test_predictors_as_columns_and_derivatives_as_a_tuple():
    def gradient(y, eta, slip=0.0):
        z = (y - eta[:, 0]) * np.exp(-eta[:, 1])
        return -z * np.exp(-eta[:, 1]), 1 + slip - z**2

    model = named("learned_variance")
    assert model.check(gradient=gradient).verdict == "equal"
    assert model.check(gradient=lambda y, eta: gradient(y, eta, 1e-3)).verdict == "different"


def test_a_column_of_constants_that_the_function_holds_itself():
    model, trials = Model("y ~ Binomial(n, sigmoid(w @ x))"), np.array([3.0, 10, 25, 7])

    def check(n):
        return model.check(gradient=lambda y, eta: n * special.expit(eta) - y, constants={"n": trials})

    assert check(trials).verdict == "equal"
    assert check(np.array([3.0, 10, 25, 8])).counterexample.inputs["n"] == 7


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("ridge", {}, "nothing to check"),
        ("ridge", {"loss": 3}, "must be a function"),
        ("ridge", {"loss": log_loss, "constants": {"sgima": 1}}, "Did you mean sigma"),
        ("ridge", {"loss": log_loss, "constants": {"sigma": -1}}, "outside its domain"),
        ("ridge", {"loss": log_loss, "constants": {"sigma": [1, 2]}}, "per_row"),
        ("huber", {"loss": log_loss, "constants": {"sigma": 1}}, "depends on delta"),
        ("poisson", {"loss": lambda eta: eta}, r"called as f\(y, eta\)"),
        ("poisson", {"loss": lambda y, eta: None}, "not an array of real numbers"),
        ("poisson", {"gradient": lambda y, eta: (eta, eta)}, "picks one"),
    ],
)
def test_bad_input(name, arguments, message):
    with pytest.raises(WhylossError, match=message):
        named(name).check(**arguments)


def poisson_loss(y, eta, stock=None):
    return np.exp(eta) - y * eta + special.gammaln(y + 1)


@pytest.mark.parametrize("constants", [{}, {"stock": 700}, {"stock": [40, 900, 65]}])
def test_the_censored_case_is_visited(constants):
    model = Model("y ~ Censored(Poisson(exp(w @ x)), upper=stock)", per_row="stock")
    audit = model.check(poisson_loss, constants=constants)
    assert audit.verdict == "different"
    inputs = audit.counterexample.inputs
    assert inputs["y"] == inputs.get("stock", 700)


def test_a_case_that_a_covariate_chooses_far_out_is_visited():
    model = Model("y ~ Normal(where(z > 5000, 2, 1)*(w @ x), 1)", per_row="z")
    assert model.check(lambda y, eta, z: (y - eta) ** 2).verdict == "different"
    assert model.check(lambda y, eta, z: (y - np.where(z > 5000, 2, 1) * eta) ** 2).ok


def test_a_case_that_the_constants_rule_out_is_named():
    model = Model("y ~ RightCensored(Normal(w @ x, 1), event)")
    audit = model.check(lambda y, eta: (y - eta) ** 2, constants={"event": 1})
    assert audit.ok and "No point was found where event != 1" in str(audit)
