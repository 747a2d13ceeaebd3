"""The generated objectives have the minimisers that scikit-learn finds on its diabetes and breast-cancer data."""

import numpy as np
import pytest
from handwritten.named import module
from scipy.optimize import linprog, minimize
from sklearn import linear_model as lm
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.preprocessing import scale

INTERCEPT = {"unpenalized": [0]}


class Data:
    def __init__(self, loader):
        features, self.y = loader(return_X_y=True)
        self.features = scale(features)
        self.X, self.n = np.c_[np.ones(len(self.y)), self.features], len(self.y)

    def theirs(self, estimator, y=None):
        estimator.fit(self.features, self.y if y is None else y)
        return np.c_[np.ravel(estimator.intercept_), np.atleast_2d(estimator.coef_)].ravel()


@pytest.fixture(scope="module")
def diabetes():
    return Data(load_diabetes)


@pytest.fixture(scope="module")
def cancer():
    return Data(load_breast_cancer)


def newton(name, start, *arguments, **options):
    generated = module(name)
    return minimize(
        lambda w: generated.value_and_gradient(w, *arguments, **options),
        start,
        jac=True,
        hess=lambda w: generated.hessian(w, *arguments, **options),
        method="trust-exact",
        options={"gtol": 1e-7},
    ).x


def cutting_planes(name, size, *arguments, **options):
    """Kelley's method, which is exact on a convex, piecewise linear objective and asks only for subgradients."""
    w, planes, offsets = np.zeros(size), [], []
    for _ in range(400):
        value, slope = module(name).value_and_gradient(w, *arguments, **options)
        planes.append([*slope, -1])
        offsets.append(slope @ w - value)
        lowest = linprog(np.eye(size + 1)[-1], planes, offsets, bounds=[(-500, 500)] * size + [(0, None)])
        if value - lowest.fun < 1e-11 * value:
            return w
        w = lowest.x[:-1]
    pytest.fail("The cutting planes did not close.")


@pytest.mark.parametrize("name", ["least_squares", "half_least_squares"])
def test_least_squares(diabetes, name):
    ours = module(name).solve(diabetes.X, diabetes.y)
    np.testing.assert_allclose(ours, diabetes.theirs(lm.LinearRegression()), rtol=1e-9)


def test_ridge(diabetes):
    theirs = diabetes.theirs(lm.Ridge(alpha=40.0))
    np.testing.assert_allclose(module("ridge").solve(diabetes.X, diabetes.y, 40.0, **INTERCEPT), theirs, rtol=1e-9)
    np.testing.assert_allclose(
        newton("ridge", 0 * theirs, diabetes.X, diabetes.y, 40.0, **INTERCEPT), theirs, rtol=1e-6
    )


def test_weighted_ridge(diabetes):
    weights = np.random.default_rng(0).uniform(0.2, 3, diabetes.n)
    fitted = lm.Ridge(alpha=40.0).fit(diabetes.features, diabetes.y, sample_weight=weights)
    ours = module("ridge").solve(diabetes.X, diabetes.y, 40.0, weights=weights, **INTERCEPT)
    np.testing.assert_allclose(ours, [fitted.intercept_, *fitted.coef_], rtol=1e-9)


@pytest.mark.parametrize(("name", "l1_ratio"), [("lasso", 1.0), ("elastic_net", 0.9)])
def test_sparse_regression(diabetes, name, l1_ratio):
    alpha, n = 2.0, diabetes.n
    theirs = diabetes.theirs(lm.ElasticNet(alpha=alpha, l1_ratio=l1_ratio, tol=1e-13, max_iter=100_000))
    lambdas = [2 * n * alpha * l1_ratio, n * alpha * (1 - l1_ratio)][: 1 if name == "lasso" else 2]
    assert (theirs == 0).any()

    # Within one orthant the objective is smooth. The slack keeps each weight off its kink.
    def within(signs):
        bounds = [(1e-12, None) if sign > 0 else (None, -1e-12) for sign in signs]
        return minimize(
            lambda w: module(name).value_and_gradient(w, diabetes.X, diabetes.y, *lambdas, **INTERCEPT),
            signs,
            jac=True,
            bounds=bounds,
            options={"ftol": 0, "gtol": 1e-9},
        ).x

    signs = np.ones(len(theirs))
    for _ in range(6):  # a weight that is pressed against 0 tries the other side
        ours = within(signs)
        signs = np.where(np.abs(ours) < 1e-9, -signs, signs)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "tau", "alpha"), [("lad", 0.5, 0.0), ("quantile", 0.8, 0.0), ("lad_lasso", 0.5, 0.05)]
)
def test_quantiles(diabetes, name, tau, alpha):
    columns = [2, 3, 8]
    fitted = lm.QuantileRegressor(quantile=tau, alpha=alpha).fit(diabetes.features[:, columns], diabetes.y)
    X = np.c_[np.ones(diabetes.n), diabetes.features[:, columns]]
    constants = {"lad": [], "quantile": [tau], "lad_lasso": [2 * diabetes.n * alpha]}[name]
    ours = cutting_planes(name, 4, X, diabetes.y, *constants, **INTERCEPT)
    np.testing.assert_allclose(ours, [fitted.intercept_, *fitted.coef_], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "power", "constants"), [("poisson", 1, []), ("tweedie", 1.4, [1.4]), ("gamma", 2, [])]
)
def test_deviances(diabetes, name, power, constants):
    theirs = diabetes.theirs(lm.TweedieRegressor(power=power, alpha=0, link="log", solver="newton-cholesky", tol=1e-12))
    ours = newton(name, 5 * np.eye(len(theirs))[0], diabetes.X, diabetes.y, *constants)
    np.testing.assert_allclose(ours, theirs, atol=1e-7)


def test_huber(diabetes):
    fitted = lm.HuberRegressor(epsilon=1.35, alpha=0, tol=1e-10, max_iter=1000).fit(diabetes.features, diabetes.y)
    start = module("least_squares").solve(diabetes.X, diabetes.y)
    ours = newton("huber", start, diabetes.X, diabetes.y, fitted.scale_, 1.35)
    assert np.abs(ours - start).max() > 1
    # scikit-learn's L-BFGS stops at a relative change of 2e-9 in its objective.
    np.testing.assert_allclose(ours, [fitted.intercept_, *fitted.coef_], atol=0.05)


def logistic_regression(C):
    return lm.LogisticRegression(C=C, solver="newton-cholesky", tol=1e-12)


@pytest.mark.parametrize("name", ["logistic", "cross_entropy"])
def test_logistic(cancer, name):
    few = 6  # with all 30 features the classes separate
    fitted = logistic_regression(1e15).fit(cancer.features[:, 1:few:2], cancer.y)
    labels = 2 * cancer.y - 1 if name == "logistic" else cancer.y
    ours = newton(name, np.zeros(4), cancer.X[:, : few + 1 : 2], labels)
    np.testing.assert_allclose(ours, [*fitted.intercept_, *fitted.coef_[0]], atol=1e-6)


def test_logistic_ridge(cancer):
    theirs = cancer.theirs(logistic_regression(0.4))
    ours = newton("logistic_ridge", 0 * theirs, cancer.X, 2 * cancer.y - 1, 1 / (2 * 0.4), **INTERCEPT)
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_softmax(diabetes):
    classes = np.digitize(diabetes.y, [100, 180])
    theirs = diabetes.theirs(lm.LogisticRegression(C=1e15, solver="newton-cg", tol=1e-10), classes).reshape(3, -1)
    ours = newton("softmax", np.zeros(theirs.size), diabetes.X, classes).reshape(3, -1)
    # Only the differences between classes are determined.
    np.testing.assert_allclose(ours - ours[0], theirs - theirs[0], atol=1e-5)
