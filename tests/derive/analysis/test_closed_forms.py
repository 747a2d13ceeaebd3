"""Closed forms against a numerical minimum, and the conditions that they state."""

import numpy as np
import pytest
from scipy.optimize import minimize

from whyloss import Distribution, Model

OWN = [
    Distribution("Power", "t*y^(t - 1)", "(0, 1)", {"t": "positive"}, built_in=True),
    Distribution("Burr", "2*k*y/(1 + y^2)^(k + 1)", "positive", {"k": "positive"}, built_in=True),
    Distribution("Lindley", "t^2/(1 + t)*(1 + y)*exp(-t*y)", "positive", {"t": "positive"}, built_in=True),
]
Y = np.array([0.3, 0.55, 0.9, 0.45, 0.7])


@pytest.mark.parametrize(
    ("statements", "constants"),
    [
        ("y ~ Power(t)", {}),
        ("y ~ Power(t); t ~ Gamma(2, 3)", {}),
        ("y ~ Burr(k)", {}),
        ("y ~ Lindley(t)", {}),
        ("y ~ Normal(t, variance=t)", {}),
        ("y ~ Normal(exp(t), 1)", {}),
        ("y ~ Weibull(5/2, s)", {}),
        ("y ~ Normal(mu, variance=v); mu ~ Normal(1, variance=v/3); v ~ InverseGamma(2, 1)", {}),
        ("y ~ RightCensored(Exponential(r), event)", {"event": [1, 0, 1, 1, 0]}),
    ],
)
def test_the_closed_form_is_the_minimum(statements, constants):
    model = Model(statements, distributions=OWN, estimate="r" if constants else ())
    module = model.compile()
    lambdas = {name: float(value) for name, value in model.penalty_weights.items()}
    solved = module.solve(Y, **constants, **lambdas)
    options = {"xatol": 1e-8, "fatol": 1e-14}
    best = minimize(
        lambda t: module.objective(t, Y, **constants, **lambdas), 1.2 * solved, method="Nelder-Mead", options=options
    )
    np.testing.assert_allclose(solved, best.x, rtol=1e-6)
    assert "−n > 0" not in model.text()


@pytest.mark.parametrize(
    ("statements", "y", "condition"),
    [
        ("y ~ Normal(mu, 1); mu ~ Uniform(2, 3)", Y, "∈ [2, 3]"),
        ("y ~ Normal(mu, 1); mu ~ Exponential(9)", Y, "≥ 0"),
        ("y ~ Normal(exp(t), 1)", -Y, "Σᵢ yᵢ > 0"),
        ("y ~ Normal(sqrt(t), 1)", -Y, "Σᵢ yᵢ > 0"),
        ("y ~ Poisson(m); m ~ Gamma(1/2, 1)", 0 * Y, "> 0"),
    ],
)
def test_a_condition_is_stated_and_enforced(statements, y, condition):
    model = Model(statements)
    assert condition in model.text(columns=1000).partition("provided that")[2]
    with pytest.raises(ValueError, match="For the closed form"):
        model.compile().solve(y, *map(float, model.penalty_weights.values()))


def test_the_solution_is_checked_only_on_data_that_keep_it_inside():
    assert "the solution checked" in Model("y ~ Hurdle(Exponential(r), q)").text(columns=1000)


def test_a_case_is_never_evaluated_in_the_rows_of_another():
    assert not hasattr(Model("y ~ Hurdle(LogNormal(m, 1), q)").compile(), "solve")  # it would take log 0
