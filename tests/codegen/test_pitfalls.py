"""Faults that other libraries have shipped, each as a small input with the right answer."""

from functools import cache

import numpy as np
import pytest
from pytest import approx

from whyloss import Distribution, Model, WhylossError

pytestmark = pytest.mark.filterwarnings("error")
LOGIT, NORMAL = "y ~ Bernoulli(sigmoid(w @ x))", "y ~ Normal(w @ x, 1)"
FAR_NORMAL_TAIL = (804.608442013754, -40.0249688472073, 0.999377331621409)


@cache
def compiled(text, **options):
    return Model(text, **options).compile()


@pytest.mark.parametrize(
    ("text", "y", "eta", "expected"),
    [
        (LOGIT, 1, 25, (1.38879438648676e-11, -1.38879438647711e-11, 1.38879438645783e-11)),
        (LOGIT, 1, -800, (800, -1, 0)),
        (LOGIT, 0, 0, (np.log(2), 0.5, 0.25)),
        ("y ~ Bernoulli(Phi(w @ x))", 1, -40, FAR_NORMAL_TAIL),
        ("y ~ RightCensored(Normal(w @ x, 1), 0)", 40, 0, FAR_NORMAL_TAIL),
        ("y ~ Bernoulli(1 - exp(-exp(w @ x)))", 1, -800, (800, -1, 0)),
        ("y ~ Normal(0, exp(w @ x))", 2, 0, (2 + np.log(2 * np.pi) / 2, -3, 8)),
        ("y ~ Laplace(w @ x, 1)", 0, 7, (7 + np.log(2), 1, 0)),
        ("y ~ Laplace(w @ x, 1)", 0, 0, (np.log(2), 0, 0)),
        ("y ~ AsymmetricLaplace(w @ x, 1, 1/4)", 2, 2, (np.log(16 / 3), 0, 0)),
        ("y ~ Poisson(exp(w @ x))", 0, -800, (0, 0, 0)),
    ],
)
def test_one_row(text, y, eta, expected):
    module = compiled(text)
    assert np.ravel([module.nll([y], [eta]), *module.nll_derivatives([y], [eta])]) == approx(expected, rel=1e-13, abs=0)


def test_a_weight_counts_as_copies_of_the_row():
    module, w = compiled("y ~ Gamma(1, 1 / exp(w @ x))"), [0.0]
    for function, expected in ((module.objective, 6), (module.gradient, -3), (module.hessian, 6)):
        both = function(w, [[1]], [2], weights=[3]), function(w, [[1]] * 3, [2] * 3)
        assert np.ravel(both) == approx([expected] * 2, rel=1e-15)


def test_negative_binomial_with_a_huge_size():
    module = compiled("y ~ NegativeBinomial(exp(w @ x), r)")
    assert module.nll(39, 4, 6e16) == approx(5.2299102937877, rel=1e-13)
    assert module.nll(181, np.log(13), [1e5 - 1e-8, 1e5 + 1e-8]) == approx([312.050657879] * 2, abs=1e-9)


def test_zero_times_log_zero():
    assert compiled("y ~ Binomial(5, p)").nll([0, 5], [0, 1]).tolist() == [0, 0]
    module = compiled("y ~ Poisson(t * exp(w @ x))")
    assert module.nll([0, 1], 0.3, t=0).tolist() == [0, np.inf]
    assert np.ravel(module.nll_derivatives(0, 0.3, t=0)).tolist() == [0, 0]


def test_the_unused_branch_does_no_harm():
    loss = "where(y - m < 1, (y - m)^2/2, sqrt(y - m) - 1/2)"
    own = Distribution("Own", f"exp(-{loss})", "real", {"m": "real"}, normalized=False)
    module = Model("y ~ Own(w @ x)", distributions=[own]).compile()
    assert module.nll([-1, 4], 0).tolist() == [0.5, 1.5]
    assert module.nll_derivatives([-1, 4], 0)[0].tolist() == [1, -0.25]


def test_a_constant_is_broadcast():
    assert compiled(NORMAL).nll_derivatives([1, 2, 3], [0, 0, 0])[1].tolist() == [1, 1, 1]


def test_integers_do_not_overflow():
    assert compiled(NORMAL).nll(np.array([4_000_000_000]), np.array([0])) == approx(8e18)


@pytest.mark.parametrize(
    "name",
    [
        "lambda",
        "beta",
        "E",
        "I",
        "np",
        "X",
        "lam",
        "weights",
        "σ",
        "None",
        "n",
        "rows",
        "len",
        "float",
        "order",
        "loss",
        "terms",
        "nll",
        "_total",
        "Values",
        "unpenalized",
        "eta",
    ],
)
def test_any_name_gives_the_same_numbers(name):
    def numbers(name):
        rate = compiled(f"y ~ Exponential({name})")
        scaled = compiled(f"y ~ Exponential({name} * exp(w @ x)); w ~ Normal(0, s)")
        data = [0.5], [[1.0], [2.0]], [1.0, 3.0]
        return [
            *rate.nll([1, 2], 3),
            *rate.solve([1, 2]),
            *rate.gradient([3], [1, 2]),
            scaled.objective(*data, 3, 2),
            *scaled.hessian(*data, 3, 2)[0],
            scaled.neg_log_posterior(*data, 3, 2),
        ]

    assert numbers(name) == approx(numbers("k"), rel=1e-15)


@pytest.mark.parametrize("name", ["terms", "eta", "weights", "np", "lam"])
def test_any_name_will_do_for_a_design(name):
    assert Model(f"y ~ Poisson(exp(w @ {name}))", "w ~ Normal(0, 1)").verify().ok


def test_zero_times_an_overflow():
    module = Model.load("tweedie").compile()
    assert np.ravel([module.nll(0, -3000, 1, 1.5), *module.nll_derivatives(0, -3000, 1, 1.5)]).tolist() == [0, 0, 0]


def test_the_users_names_win_and_a_keyword_gains_an_underscore():
    module = compiled("y ~ Gamma(weights, lambda * exp(w @ x)); w ~ Normal(lam, 1)")
    assert module.penalty_weights() == {"lam_": 0.5}
    assert module.objective([0], [[1]], [1], weights=2, lambda_=3, lam=1, lam_=5, weights_=[2]) == 2 * 3 + 5


@pytest.mark.slow
@pytest.mark.parametrize(
    "text", ["StudentT({}, w @ x, 1)", "NegativeBinomial(exp(w @ x), {})", "Gamma({0}, {0}/exp(w @ x))"]
)
@pytest.mark.parametrize("number", [383, 10**9, 2.123456789])
def test_a_long_literal_derives_like_a_symbol(text, number):
    literal, symbolic = (compiled("y ~ " + text.format(value)) for value in (number, "a"))
    assert literal.nll([1, 4], 0.5) == approx(symbolic.nll([1, 4], 0.5, number), rel=1e-12)


def test_a_column_is_not_broadcast_to_a_square():
    module, y = compiled(NORMAL), np.array([[1.0], [2.0], [3.0]])
    assert module.objective([1], np.ones((3, 1)), y) == 5
    assert module.nll(y, np.zeros(3)).shape == (3,)


@pytest.mark.parametrize(
    ("text", "y", "message"),
    [
        (LOGIT, [1, -1], r"is -1 at index 1.* SignedBernoulli for \{-1, 1\}"),
        (LOGIT, [1, 2], "is 2 at index 1.* Categorical"),
        ("y ~ SignedBernoulli(sigmoid(w @ x))", [0, 1], r"is 0 at index 0.* Bernoulli for \{0, 1\}"),
    ],
)
def test_wrongly_coded_labels(text, y, message):
    with pytest.raises(ValueError, match=message):
        compiled(text).objective([0], np.ones((2, 1)), y)


@pytest.mark.parametrize(("scale", "options", "lam"), [("sum", {}, 1), ("mean", {"n": 3}, 1 / 3)])
def test_the_intercept_can_go_unpenalised_at_any_scale(scale, options, lam):
    module = compiled("y ~ Normal(w @ x, sigma); w ~ Normal(0, sigma_w)", scale=scale)
    assert module.penalty_weights(1, 1, **options) == {"lam": lam}
    assert module.solve([[1, -1], [1, 0], [1, 1]], [9, 10, 11], lam, unpenalized=[0]) == approx([10, 2 / 3])


def test_a_kinked_objective_says_that_smooth_solvers_stop_early():
    assert "stop early" in " ".join(Model.load("lad").compile().__doc__.split())
    assert "kink" not in Model.load("huber").compile().__doc__


def test_a_variance_beside_a_standard_deviation_is_refused_with_both_spellings():
    with pytest.raises(WhylossError, match="variance=sigma if it is one too, or sigma=sigma"):
        Model("y ~ Normal(w @ x, sigma)", "w ~ N(0, sigma_w^2)")
