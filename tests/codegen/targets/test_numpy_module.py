import inspect
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, sparse

from whyloss import Model

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)
X, Y, W = RNG.normal(size=(40, 3)), RNG.normal(size=40), RNG.normal(size=3)
COUNTS = RNG.poisson(3, 40).astype(float)


@pytest.fixture(scope="module")
def ridge():
    return Model.load("ridge").compile()


def parameters(function):
    return " ".join(inspect.signature(function).parameters)


def test_signatures(ridge):
    assert parameters(ridge.objective) == parameters(ridge.hessian) == "w X y lam weights unpenalized"
    assert parameters(ridge.neg_log_posterior) == "w X y sigma sigma_w weights unpenalized"
    assert parameters(ridge.nll_derivatives) == "y eta sigma"
    several = Model("y ~ StudentT(nu, w @ x, t * exp(v @ z))", estimate=["nu"], per_row=["t"]).compile()
    assert parameters(several.gradient) == "params X Z y t weights unpenalized"
    assert parameters(several.nll) == "y eta_w eta_v nu t"
    assert [part.shape for part in several.nll_derivatives(Y, Y, 0, 4, 1)] == [(40, 3), (40, 3, 3)]
    assert not hasattr(several, "solve")


def test_it_fits_scipy_minimize_as_it_is(ridge):
    found = optimize.minimize(ridge.objective, W, (X, Y, 2.0), "trust-exact", ridge.gradient, ridge.hessian)
    assert found.x == approx(ridge.solve(X, Y, 2.0), abs=1e-9)


def test_closed_forms():
    assert Model.load("coin").compile().solve(3, 5) == approx([3 / 5])
    assert Model.load("coin_beta").compile().solve([3, 1], [5, 2], 2, 3) == approx([5 / 10])
    assert Model("y ~ Normal(mu, sigma)").compile().solve(Y + 1e8) == approx([Y.mean() + 1e8, Y.std()], rel=1e-7)
    assert Model("y ~ Uniform(0, b)").compile().solve([1, 7, 9], weights=[1, 1, 0]) == [7]
    s = np.exp(Y)
    weighted = Model("y ~ Normal(w @ x, s)", per_row=["s"]).compile()
    assert weighted.solve(X, Y, s) == approx(np.linalg.lstsq(X / s[:, None], Y / s)[0])
    averaged = Model("y ~ Normal(w @ x, sigma/sqrt(m))", per_row=["m"]).compile()
    assert averaged.solve(X, Y, s**-2) == approx(weighted.solve(X, Y, s))
    m, covariance = np.arange(3.0), np.eye(3) + 0.5
    precision = np.linalg.inv(covariance)
    tikhonov = Model("y ~ Normal(w @ x, 1)", "w ~ MultivariateNormal(m, S)").compile()
    assert tikhonov.solve(X, Y, m, covariance, 1) == approx(
        np.linalg.solve(X.T @ X + precision, X.T @ Y + precision @ m)
    )


def test_a_closed_form_whose_condition_fails_is_refused(ridge):
    with pytest.raises(ValueError, match=r"For the closed form, a \+ sum\(k\) - 1 must be positive"):
        Model.load("coin_beta").compile().solve(0, 5, 0.5, 2)
    with pytest.raises(ValueError, match="collinear"):
        ridge.solve(np.column_stack([X, X[:, 0] + X[:, 1]]), Y, 0)


def test_outside_a_constraint_the_objective_is_infinite():
    inverse_link = Model("y ~ Gamma(k, k * (w @ x))").compile()
    assert inverse_link.objective([-1], [[1]], [1]) == np.inf
    assert inverse_link.objective([1], [[1], [-1]], [1, 1], weights=[1, 0]) == 1
    non_negative = Model("y ~ Normal(w @ x, 1)", "w ~ Exponential(1)").compile()
    assert non_negative.objective([-1], [[1]], [1], 1) == np.inf
    assert non_negative.objective([-1], [[1]], [1], 1, unpenalized=[0]) == 4
    assert Model.load("ordinal").compile().objective([0, 1, -1], [[1]], [0]) == np.inf


def test_the_mean_needs_no_response_where_the_support_moves():
    assert Model("y ~ Uniform(0, exp(w @ x))").compile().mean(0.0) == [0.5]


def changed(array, value):
    copy = array.copy()
    copy.flat[4] = value
    return copy


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": X[:, 0]}, "X must have shape"),
        ({"X": changed(X, np.nan)}, "X must be finite, but is nan at index 1, 1"),
        ({"X": changed(X, np.inf), "w": np.zeros(3)}, "X must be finite"),
        ({"X": sparse.csr_array(X)}, "X must be a dense array"),
        ({"X": X + 1j}, "X must be a dense array of real"),
        ({"y": COUNTS[1:]}, r"y must have shape \(40,\)"),
        ({"y": changed(COUNTS, np.nan)}, "y must be in 0..inf, but is nan at index 4"),
        ({"y": changed(COUNTS, 2.5)}, "is 2.5"),
        ({"y": changed(COUNTS, -1)}, "is -1"),
        ({"y": changed(COUNTS, np.inf)}, "is inf"),
        ({"y": ["a"] * 40}, "y must be a dense array of real"),
        ({"w": W[:2]}, r"w must have shape \(3,\)"),
        ({"w": [0, 0, np.nan]}, "w must be finite"),
        ({"r": 0}, "r must be positive"),
        ({"r": np.ones(40)}, "r is one number for all rows"),
        ({"t": changed(COUNTS, -1)}, r"t must be in \[0, inf\)"),
        ({"lam": -1}, "lam must be"),
        ({"weights": changed(COUNTS, -1)}, "weights must be"),
        ({"unpenalized": [3]}, "unpenalized must list indices"),
        ({"unpenalized": [True, False, False]}, "unpenalized must list indices"),
    ],
)
def test_bad_arguments_are_named(counts, change, message):
    arguments = {"w": W, "X": X, "y": COUNTS, "t": 1.0, "r": 2.0, "lam": 1.0}
    for function in (counts.objective, counts.value_and_gradient, counts.hessian):
        with pytest.raises(ValueError, match=message):
            function(**arguments | change)


@pytest.fixture(scope="module")
def counts():
    return Model("y ~ NegativeBinomial(t * exp(w @ x), r)", "w ~ Normal(0, 1)", per_row=["t"]).compile()


def test_what_ties_the_response_to_a_constant_is_checked():
    with pytest.raises(ValueError, match=r"k must be in 0\.\.n, but is 6"):
        Model.load("coin").compile().objective(0.5, 6, 5)
    with pytest.raises(ValueError, match="a class from 0 to 1"):
        Model.load("softmax").compile().objective(np.zeros(6), X, np.full(40, 2))


def test_blocks_give_the_sum_of_their_parts(counts):
    copies = 3_001
    big, y, t = np.tile(X, (copies, 1)), np.tile(COUNTS, copies), np.tile(np.exp(Y), copies)
    for function in (counts.objective, counts.gradient, counts.hessian):
        assert function(W, big, y, t, 2, 1) == approx(
            function(W, X, COUNTS, np.exp(Y), 2, 1, weights=[copies] * 40), rel=1e-11
        )
    parts = counts.nll_derivatives(COUNTS, X @ W, np.exp(Y), 2)
    np.testing.assert_allclose(
        counts.nll_derivatives(y, np.tile(X @ W, copies), t, 2), np.tile(parts, copies), rtol=1e-14
    )
    y[100_000] = -1
    for call in (lambda: counts.objective(W, big, y, t, 2, 1), lambda: counts.nll(y, 0, t, 2)):
        with pytest.raises(ValueError, match="at index 100000"):
            call()


def test_memory_does_not_grow_with_the_rows(ridge):
    big, y = np.ones((1_000_000, 4)), np.ones(1_000_000)
    tracemalloc.start()
    ridge.hessian(np.ones(4), big, y, 1.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes


def test_results_never_share_memory_with_the_arguments_or_each_other():
    first, second = Model.load("poisson").compile().nll_derivatives(COUNTS, Y)
    assert not any(np.shares_memory(a, b) for a, b in ((first, second), (first, Y), (second, Y)))


def test_the_module_stands_alone(tmp_path):
    hostile = 'x"""\nraise SystemExit(3)\n"""\\'
    (tmp_path / "loss.py").write_text(Model.load("ridge", name=hostile).source(), encoding="utf-8")
    script = "import sys, loss; assert loss.objective([1], [[1]], [3], 1) == 5; assert 'whyloss' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_compiled_module_pickles(ridge):
    assert pickle.loads(pickle.dumps(ridge)).objective(W, X, Y, 1) == ridge.objective(W, X, Y, 1)


def test_a_module_holds_only_the_primitives_that_it_uses():
    assert "_log_ndtr" in Model.load("probit").source()
    assert not any(word in Model.load("logistic").source() for word in ("_log_ndtr", "scipy", "_branch"))
