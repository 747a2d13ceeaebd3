"""The modules of the named models with arrays against SciPy's densities."""

import inspect

import numpy as np
import pytest
from handwritten import arrays, named
from scipy.optimize import approx_fprime

random = np.random.default_rng(0)
ROWS = 24
SHARES, LABELS, OTHER_LABELS = np.array([0.2, 0.5, 0.3]), np.arange(ROWS) % 3, np.arange(ROWS) // 8
COVARIANCES = np.array([np.cov(random.normal(size=(2, 9))) for _ in SHARES])
MEANS, POINTS, NUMBERS = random.normal(size=(3, 2)), random.normal(size=(ROWS, 2)), random.normal(size=ROWS)
X, BITS = random.normal(size=(ROWS, 3)), random.integers(2, size=(ROWS, 2))

# name: (the unknowns, the data and the constants)
PROBLEMS = {
    "multivariate_normal": ({"mu": MEANS[0], "Sigma": COVARIANCES[0]}, {"y": POINTS}),
    "multi_output": ({"W": MEANS.T, "Sigma": COVARIANCES[0]}, {"X": X, "y": POINTS}),
    "smoothed_shares": ({"p": SHARES}, {"y": LABELS, "a": np.array([2, 1.5, 4])}),
    "group_means": ({"mu": MEANS[:, 0], "sigma": 0.7}, {"y": NUMBERS, "g": LABELS}),
    "lda": ({"p": SHARES, "mu": MEANS, "Sigma": COVARIANCES[0]}, {"y": LABELS, "x": POINTS}),
    "qda": ({"p": SHARES, "mu": MEANS, "Sigma": COVARIANCES}, {"y": LABELS, "x": POINTS}),
    "naive_bayes": ({"p": SHARES, "theta": random.uniform(0.1, 0.9, (3, 2))}, {"y": LABELS, "x": BITS}),
    "dirichlet_regression": ({"W": MEANS / 2}, {"X": POINTS, "y": random.dirichlet([2, 3, 4], ROWS)}),
    "bradley_terry": ({"s": MEANS[:, 0]}, {"y": BITS[:, 0], "a": LABELS, "b": OTHER_LABELS}),
    "matrix_factorisation": (
        {"U": MEANS, "V": random.normal(size=(3, 2))},
        {"r": NUMBERS, "u": LABELS, "v": OTHER_LABELS, "sigma": 0.7, "tau": 1.5},
    ),
    "gaussian_mixture": ({"p": SHARES, "mu": MEANS, "Sigma": COVARIANCES}, {"y": POINTS}),
}
SIZES = {"matrix_factorisation": {"U": 2}, "gaussian_mixture": {"z": 3}}


def test_each_has_a_problem():
    assert set(named.WITH_ARRAYS) == {*PROBLEMS, "ppca", "random_intercept", "vae"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name == "naive_bayes" else pytest.mark.slow) for name in PROBLEMS]
)
def test_the_value_and_the_gradient(name):
    (unknowns, data), module, form = PROBLEMS[name], named.module(name), getattr(arrays, name)
    given = data | {"sizes": SIZES.get(name)}
    if name == "matrix_factorisation":
        given |= module.penalty_weights(data["sigma"], data["tau"])

    def call(function, params):
        return function(params, **{key: given[key] for key in inspect.signature(function).parameters if key in given})

    def by_hand(params):
        return form(**call(module.unpack, params), **data)

    params = module.pack(**unknowns)
    assert call(module.neg_log_posterior, params) == pytest.approx(form(**unknowns, **data), rel=1e-11)
    # J is a positive multiple of the negative log-posterior, less a constant.
    other = 1.1 * params**3 / (0.5 + params**2) + 0.1 * params
    multiple = (call(module.objective, params) - call(module.objective, other)) / (by_hand(params) - by_hand(other))
    slopes = approx_fprime(params, by_hand, 1e-7)
    assert multiple > 0
    np.testing.assert_allclose(call(module.gradient, params), multiple * slopes, rtol=1e-4, atol=1e-3)


@pytest.mark.slow
def test_ppca_has_the_loss_of_its_complete_data():
    module, unknowns = named.module("ppca"), {"W": MEANS, "mu": SHARES, "sigma": 0.7}
    got = module.neg_log_posterior(module.pack(**unknowns), z=POINTS, y=X)
    assert got == pytest.approx(arrays.ppca(**unknowns, z=POINTS, y=X), rel=1e-11)


@pytest.mark.slow
def test_a_random_intercept_reaches_the_marginal_likelihood():
    y = NUMBERS + 2 * MEANS[LABELS, 0] + X[:, 0]
    fit = named.model("random_intercept").fit({"x": X, "y": y, "g": LABELS}, intercept=False)
    estimates = {name: fit.estimates[name] for name in ("w", "sigma", "tau")}
    assert -fit.log_likelihood == pytest.approx(arrays.random_intercept(**estimates, X=X, y=y, g=LABELS), rel=1e-9)


@pytest.mark.slow
def test_the_autoencoder_has_its_two_terms():
    module, m, s = named.module("vae"), X[:, 0], np.exp(X[:, 1])
    reconstruction, divergence = arrays.vae(NUMBERS, X[:, 2], 0.7, m, s)
    np.testing.assert_allclose(module.nll(NUMBERS, X[:, 2], 0.7), reconstruction)
    np.testing.assert_allclose(module.kl(m, s), divergence)
