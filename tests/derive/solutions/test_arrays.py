"""The closed forms of arrays against hand-written ones, and planted faults in their checks."""

import inspect
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import sympy as sp

from whyloss import Model
from whyloss.derive.solutions.arrays import matrix_calculus as calculus
from whyloss.derive.solutions.arrays.checks import check_arrays
from whyloss.derive.solutions.solver import solution_of
from whyloss.derive.steps.rules import FailedStep

SLIGHTLY = 1 + sp.Rational(1, 10**40)
LDA = "y ~ Categorical(p); x ~ MultivariateNormal(mu[y], Sigma)"
model = cache(Model)
random = np.random.default_rng(0)
LABELS = np.arange(30) % 3 * (np.arange(30) > 4)
VECTORS, DESIGN = random.normal(size=(30, 2)) + LABELS[:, None], random.normal(size=(30, 3))
NUMBERS, WORDS, COUNTS = VECTORS[:, 0], random.poisson(2, (30, 4)), random.integers(0, 4, 30)


def by_class(function, data):
    return np.array([function(data[label == LABELS]) for label in range(3)])


def scatter(gaps):
    return gaps.T @ gaps / len(gaps)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def solved(statements, **given):
    module = model(statements).compile()
    flat, wanted = module.solve(**given), inspect.signature(module.unpack).parameters
    return module.unpack(flat, **{name: value for name, value in given.items() if name in wanted})


MEANS = by_class(lambda rows: rows.mean(0), VECTORS)
REGRESSION = np.linalg.lstsq(DESIGN, VECTORS)[0]
MEDIANS = by_class(np.median, NUMBERS)


@pytest.mark.parametrize(
    ("statements", "data", "constants", "expected"),
    [
        (
            LDA,
            {"y": LABELS, "x": VECTORS},
            {},
            {"p": np.bincount(LABELS) / 30, "mu": MEANS, "Sigma": scatter(VECTORS - MEANS[LABELS])},
        ),
        slow(
            "y ~ Categorical(p); x ~ Multinomial(m, theta[y]); theta ~ Dirichlet(2)",
            {"y": LABELS, "x": WORDS},
            {},
            {"theta": by_class(lambda rows: (rows.sum(0) + 1) / (rows.sum() + 4), WORDS)},
        ),
        slow(
            "y ~ MultivariateNormal(W @ x, Sigma)",
            {"X": DESIGN, "y": VECTORS},
            {},
            {"W": REGRESSION.T, "Sigma": scatter(VECTORS - DESIGN @ REGRESSION)},
        ),
        slow(
            "y[k] ~ Normal(W[k] @ x, 1); W ~ Normal(0, t)",
            {"X": DESIGN, "y": VECTORS},
            {"lam": 5},
            {"W": np.linalg.solve(DESIGN.T @ DESIGN + 5 * np.eye(3), DESIGN.T @ VECTORS).T},
        ),
        slow(
            "y ~ MultivariateNormal(0, Sigma); Sigma ~ InverseWishart(nu, S)",
            {"y": VECTORS},
            {"nu": 4, "S": np.eye(2)},
            {"Sigma": (VECTORS.T @ VECTORS + np.eye(2)) / 37},
        ),
        slow(
            "y ~ Laplace(m[g], b)",
            {"y": NUMBERS, "g": LABELS},
            {},
            {"m": MEDIANS, "b": np.abs(NUMBERS - MEDIANS[LABELS]).mean()},
        ),
        slow(
            "y ~ Uniform(-3*t[g], 3*t[g])",
            {"y": NUMBERS, "g": LABELS},
            {},
            {"t": by_class(np.max, np.abs(NUMBERS)) / 3},
        ),
    ],
)
def test_known_answers_with_and_without_weights(statements, data, constants, expected):
    found = solved(statements, **data, **constants)
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-10)
    repeated = {name: np.repeat(column, COUNTS, axis=0) for name, column in data.items()}
    solve = model(statements).compile().solve
    np.testing.assert_allclose(solve(**data, **constants, weights=COUNTS), solve(**repeated, **constants), rtol=1e-9)


def test_a_singular_covariance_and_an_empty_level_are_refused():
    with pytest.raises(ValueError, match="Sigma is singular"):
        solved(LDA, y=LABELS, x=np.column_stack([NUMBERS, 3 * NUMBERS]))
    with pytest.raises(ValueError, match="level has no row"):
        solved(LDA, y=LABELS, x=VECTORS, weights=LABELS > 0)


@pytest.mark.parametrize("place", range(3))
def test_an_estimate_that_is_slightly_wrong_is_caught(place):
    derivation = model(LDA).derivation
    solution = solution_of(derivation)
    stage = solution.stages[place]
    if place == 0:  # shares that still sum to 1
        wrong = replace(stage, value=SLIGHTLY * stage.value + (1 - SLIGHTLY) * stage.scope.plates[0].index)
    else:
        field = "value" if place == 1 else "count"
        wrong = replace(stage, **{field: SLIGHTLY * getattr(stage, field)})
    assert check_arrays(derivation, solution)
    with pytest.raises(FailedStep, match="lower by"):
        check_arrays(
            derivation, replace(solution, stages=tuple(wrong if one is stage else one for one in solution.stages))
        )


def test_a_wrong_matrix_rule_is_caught():
    inverse = calculus.COVARIANCE**-1
    step, _ = calculus.gradient(calculus.Trace(inverse * calculus.SCATTER), calculus.COVARIANCE)
    with pytest.raises(FailedStep, match="trace_of_inverse"):
        calculus.checked(replace(step, after=-calculus.SCATTER * inverse**2))  # as if matrices commuted


@pytest.mark.parametrize(
    ("statements", "unknowns"),
    [
        ("y ~ Bernoulli(sigmoid(s[a] - s[b]))", []),
        ("y ~ Categorical(p); x ~ MultivariateNormal(mu, Sigma[y])", ["p", "Sigma"]),  # the covariances do not cancel
        ("r ~ Normal(U[u] @ V[v], 1); U ~ Normal(0, t); V ~ Normal(0, t)", ["U", "V"]),  # each in terms of the other
    ],
)
def test_what_does_not_come_apart_is_not_claimed(statements, unknowns):
    assert list(model(statements).solution) == unknowns
    assert not solution_of(model(statements).derivation).complete


def test_the_document_shows_the_multiplier_and_the_trace_trick():
    text = model(LDA).text(sections=["solution"], columns=1000)
    assert all(phrase in text for phrase in ("Lagrange multiplier", "p̂ₖ = nₖ/n", "trace is cyclic", "log det Σ = Σ⁻¹"))


def test_distant_data_keep_their_spread():
    near, far = (solved(LDA, y=LABELS, x=np.round(VECTORS * 64) + shift) for shift in (0, 2.0**40))
    np.testing.assert_allclose(far["Sigma"], near["Sigma"], rtol=1e-10)
    with pytest.raises(ValueError, match="singular"):
        solved(LDA, y=LABELS, x=np.column_stack([NUMBERS, np.full(30, 0.1)]))
