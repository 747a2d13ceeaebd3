"""The generated modules against forms written by hand from textbooks."""

import inspect

import numpy as np
import pytest
from handwritten import named, problems, textbook
from scipy.optimize import approx_fprime

SLOW = ("ordered_probit", "box_cox", "interval_weibull", "gaussian_crps", "beta", "huber", "zero_inflated_poisson")
NAMES = [pytest.param(name, marks=pytest.mark.slow if name in SLOW else ()) for name in named.NAMES]


def problem(name, seed):
    assert hasattr(textbook, name), f"Write the textbook form of {name} in tests/handwritten/textbook.py."
    form = getattr(textbook, name)
    return form, problems.arguments(named.model(name), list(inspect.signature(form).parameters), seed)


@pytest.mark.parametrize("name", NAMES)
def test_objective_and_gradient(name):
    module = named.module(name)
    for seed in range(3):
        form, arguments = problem(name, seed)
        value, gradient = form(**arguments)
        assert module.objective(**arguments) == pytest.approx(value, rel=1e-11)
        np.testing.assert_allclose(module.gradient(*arguments.values()), gradient, rtol=1e-9, atol=1e-10)
        both = module.value_and_gradient(**arguments)
        np.testing.assert_allclose(np.r_[both], np.r_[value, gradient], rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("name", NAMES)
def test_hessian_is_the_slope_of_the_textbook_gradient(name):
    form, arguments = problem(name, 0)
    unknowns, *data = arguments.values()
    slopes = approx_fprime(unknowns, lambda at: form(at, *data)[1], 1e-7).reshape(len(unknowns), -1)
    np.testing.assert_allclose(named.module(name).hessian(**arguments), slopes, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "scales", "expected"),
    [
        ("ridge", {"sigma": 3, "sigma_w": 2}, {"lam": 9 / 4}),
        ("lasso", {"sigma": 3, "b_w": 4}, {"lam": 2 * 9 / 4}),
        ("elastic_net", {"sigma": 3, "b_w": 5, "sigma_w": 2}, {"lam1": 2 * 9 / 5, "lam2": 9 / 4}),
        ("logistic_ridge", {"sigma_w": 2}, {"lam": 1 / 8}),
        ("lad_lasso", {"b": 3, "b_w": 4}, {"lam": 3 / 4}),
    ],
)
def test_penalty_weights(name, scales, expected):
    assert named.module(name).penalty_weights(**scales) == pytest.approx(expected, rel=1e-14)


def test_the_coin_lands_on_the_share_of_heads():
    assert named.module("coin").solve([3], 5) == pytest.approx(3 / 5, rel=1e-14)
    assert named.module("coin_beta").solve([3], 5, 2, 7) == pytest.approx((3 + 1) / (5 + 7), rel=1e-14)
