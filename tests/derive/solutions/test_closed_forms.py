"""The generated `solve` against known answers, and against the module's own objective."""

from functools import cache

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize

from whyloss import Distribution, Model

OWN = [
    Distribution("Power", "t*y^(t - 1)", "(0, 1)", {"t": "positive"}, built_in=True),
    Distribution("Lindley", "t^2/(1 + t)*(1 + y)*exp(-t*y)", "positive", {"t": "positive"}, built_in=True),
    Distribution("PowerLaw", "a*m^a/y^(a + 1)", "[m, inf)", {"m": "positive", "a": "positive"}, built_in=True),
]
Y = np.array([0.3, 0.55, 0.9, 0.45, 0.7, 0.62])
X = np.array([1.0, 2.5, 3.0, 0.5, 2.0, 4.0])
FLAG = np.array([1, 0, 1, 1, 0, 0])
DESIGN = np.column_stack([X, np.sin(X)])
COUNTS = np.array([2, 0, 1, 3, 1, 1])


@cache
def model(statements, **arguments):
    return Model(statements, distributions=OWN, **arguments)


def solved(statements, arguments, **data):
    return model(statements, **arguments).compile().solve(**data)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def fitted(design):
    best = np.linalg.lstsq(design, Y)[0]
    return [*best, np.sqrt(np.mean((Y - design @ best) ** 2))]


KNOWN = [
    ("y ~ Normal(a + b*x, s)", {}, {"x": X}, fitted(np.vander(X, 2, increasing=True))),
    ("y ~ Laplace(m, b)", {}, {}, [np.median(Y), np.mean(np.abs(Y - np.median(Y)))]),
    ("y ~ Uniform(t, 3.5*t)", {}, {}, [0.9 / 3.5]),
    slow("y ~ Normal(a + b*x + c*x^2, s)", {}, {"x": X}, fitted(np.vander(X, 3, increasing=True))),
    slow("y ~ Normal(w @ x + b, s)", {"estimate": "s"}, {"X": DESIGN}, fitted(np.column_stack([DESIGN, X**0]))),
    slow("y ~ AsymmetricLaplace(m, 1, 0.3)", {}, {}, [0.45]),
    slow("y ~ Uniform(c - h, c + h)", {}, {}, [0.6, 0.3]),
    slow("y ~ PowerLaw(m, a)", {}, {}, [0.3, 1 / np.mean(np.log(Y / 0.3))]),
    slow("y ~ Normal(x/(t + 2), 1)", {}, {"x": -X}, [-(X @ X) / (X @ Y) - 2]),
    slow("y ~ VonMises(m, 2)", {}, {}, [stats.circmean(Y)]),
    slow("y ~ Normal(m, 1); m ~ Uniform(2, 3)", {}, {}, [2]),
    slow("y ~ Exponential(where(c > 0, r, q))", {"per_row": "c"}, {"c": FLAG}, [3 / 1.65, 3 / 1.87]),
    slow("y ~ Exponential(r*x)", {}, {"x": X}, [6 / (X @ Y)]),
]


@pytest.mark.parametrize(("statements", "arguments", "data", "expected"), KNOWN)
def test_known_answers_with_and_without_weights(statements, arguments, data, expected):
    np.testing.assert_allclose(solved(statements, arguments, y=Y, **data), expected, rtol=1e-10)
    repeated = {name: np.repeat(column, COUNTS, axis=0) for name, column in (data | {"y": Y}).items()}
    weighted = solved(statements, arguments, y=Y, weights=COUNTS, **data)
    np.testing.assert_allclose(weighted, solved(statements, arguments, **repeated), rtol=1e-9)
    assert model(statements, **arguments).verify().ok


@pytest.mark.parametrize(
    ("statements", "data"),
    [
        ("y ~ Power(t); t ~ Gamma(2, 3)", {}),
        ("y ~ Lindley(t)", {}),
        slow("y ~ Normal(t, variance=t)", {}),
        slow("y ~ Normal(exp(t), 1)", {}),
        slow("y ~ Weibull(5/2, s)", {}),
        slow("y ~ Normal(m, 1); m ~ Laplace(0.1, 0.5)", {}),
        slow("y ~ Normal(m, 1); m ~ Exponential(9)", {}),
        slow("y ~ Normal(mu, variance=v); mu ~ Normal(1, variance=v/3); v ~ InverseGamma(2, 1)", {}),
        slow("y ~ RightCensored(Exponential(r), event)", {"event": FLAG}),
        slow("y ~ Hurdle(LogNormal(m, s), q)", {"y": Y * FLAG}),
    ],
)
def test_the_closed_form_is_the_minimum(statements, data):
    module = model(statements).compile()
    given = {"y": Y, **data} | {name: float(value) for name, value in model(statements).penalty_weights.items()}
    best, options = module.solve(**given), {"xatol": 1e-9, "fatol": 1e-14}
    found = minimize(lambda t: module.objective(t, **given), 1.2 * best + 0.01, method="Nelder-Mead", options=options)
    np.testing.assert_allclose(best, found.x, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    ("statements", "data", "condition"),
    [
        ("y ~ Uniform(t, 3.5*t)", {"y": Y**3}, "minᵢ yᵢ ≥ 2 maxᵢ yᵢ"),
        ("y ~ Normal(a + b*x, s)", {"y": Y, "x": np.full(6, 0.1)}, "Sₓₓ > 0"),
        slow("y ~ Normal(sqrt(t), 1)", {"y": -Y}, "Σᵢ yᵢ > 0"),
        slow("y ~ Poisson(m); m ~ Gamma(1/2, 1)", {"y": 0 * Y}, "2 Σᵢ yᵢ > 1"),
        slow("y ~ Bernoulli(sigmoid(t))", {"y": np.ones(3)}, "n > Σᵢ yᵢ"),
    ],
)
def test_a_condition_is_stated_and_enforced(statements, data, condition):
    assert condition in model(statements).text(columns=1000).partition("provided that")[2]
    with pytest.raises(ValueError, match="For the closed form"):
        solved(statements, {}, **data)


def test_distant_data_keep_their_digits():
    near, far = (solved("y ~ Normal(a + b*x, s)", {}, y=Y, x=X + shift) for shift in (0, 2.0**40))
    assert far[1] == pytest.approx(near[1], rel=1e-7)
    assert solved("y ~ Lindley(t)", {}, y=[1e12]) == pytest.approx([2e-12], rel=1e-10, abs=0)


def test_rounding_leaves_no_row_outside_the_support():
    module = model("y ~ Uniform(t, 3.5*t)").compile()
    for top in np.random.default_rng(0).uniform(1, 2, 50):
        assert np.isfinite(module.objective(module.solve([1.0, top]), [1.0, top]))


@pytest.mark.slow
def test_unpenalized_entries_lose_their_prior():
    ridge = model("y ~ Normal(b + w @ x, 1); w ~ Normal(0, t)").compile()
    design = np.column_stack([DESIGN, X**0])
    expected = np.linalg.solve(design.T @ design + np.diag([0, 5, 0]), design.T @ Y)
    np.testing.assert_allclose(ridge.solve(DESIGN, Y, 5, unpenalized=[0]), expected)
    assert model("y ~ Normal(m, 1); m ~ Laplace(0.1, 0.5)").compile().solve(Y, 50, unpenalized=[0]) == pytest.approx(
        [Y.mean()]
    )
    with pytest.raises(ValueError, match="prior on t in place"):
        model("y ~ Power(t); t ~ Gamma(2, 3)").compile().solve(Y, unpenalized=[0])
