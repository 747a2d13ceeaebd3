"""Names for losses, and the scikit-learn settings that give the same estimate."""

import numpy as np
import pytest
from scipy.optimize import minimize

from whyloss import Distribution, Model
from whyloss.derive.analysis.equivalents import scikit_learn_equivalent
from whyloss.derive.analysis.recognition import Recogniser


def recogniser(model):
    return Recogniser(model.derivation.data, model.derivation.assumptions)


@pytest.mark.parametrize(
    ("law", "name"),
    [
        ("Bell(w @ x)", "squared error"),
        ("GeneralizedNormal(w @ x, s, 1)", "absolute error"),
        ("StudentT(1, w @ x, s)", "Lorentzian loss"),
        ("Exponential(exp(-(w @ x)))", "gamma deviance"),
        ("Poisson(softplus(w @ x))", "Poisson deviance"),
        ("Normal(w @ x, exp(v @ z))", "Gaussian negative log-likelihood"),
        ("Huber(w @ x, 1, 1000)", None),  # no sample tells it from squared error, so it is not called that
        ("Gumbel(w @ x, s)", None),
    ],
)
def test_a_loss_is_named_from_its_expression(law, name):
    bell = Distribution("Bell", "exp(2*y*m - y^2 - m^2)/sqrt(pi)", "real", {"m": "real"})
    assert recogniser(Model(f"y ~ {law}", distributions=bell)).name() == name


L2, L1 = "w ~ Normal(0, 0.3)", "w ~ Laplace(0, 0.2)"
DRAWS = {
    "real": lambda rng, eta: eta + rng.normal(size=eta.shape),
    "signs": lambda rng, eta: np.sign(eta + rng.logistic(size=eta.shape)),
    "bits": lambda rng, eta: 1.0 * (eta + rng.logistic(size=eta.shape) > 0),
    "counts": lambda rng, eta: rng.poisson(np.exp(eta)),
    "sizes": lambda rng, eta: rng.gamma(2, np.exp(eta) / 2),
    "classes": lambda rng, eta: np.digitize(eta + rng.normal(size=eta.shape), [-0.5, 0.5]),
}


@pytest.mark.parametrize(
    ("statements", "scale", "draw", "estimator"),
    [
        (f"y ~ Normal(w @ x, 2); {L2}", "mean", "real", "Ridge"),
        (f"y ~ Normal(w @ x, 2); {L1}", "sum", "real", "Lasso"),
        (f"y ~ Normal(w @ x, 2); {L1}; {L2}", "half", "real", "ElasticNet"),
        (f"y ~ SignedBernoulli(sigmoid(w @ x)); {L2}", "sum", "signs", "LogisticRegression"),
        (f"y ~ Bernoulli(sigmoid(w @ x)); {L1}; {L2}", "half-mean", "bits", "LogisticRegression"),
        (f"y ~ Categorical(softmax(w @ x)); {L2}", "sum", "classes", "LogisticRegression"),
        (f"y ~ Poisson(exp(w @ x)); {L2}", "sum", "counts", "PoissonRegressor"),
        (f"y ~ Gamma(2, 2/exp(w @ x)); {L2}", "sum", "sizes", "GammaRegressor"),
        (f"y ~ QuasiTweedie(exp(w @ x), 2, 1.4); {L2}", "sum", "sizes", "TweedieRegressor"),
        (f"y ~ AsymmetricLaplace(w @ x, 1, 0.25); {L1}", "sum", "real", "QuantileRegressor"),
        (f"y ~ Laplace(w @ x, 2); {L1}", "sum", "real", "QuantileRegressor"),
    ],
)
def test_the_stated_settings_make_scikit_learn_minimise_our_objective(statements, scale, draw, estimator):
    sklearn = pytest.importorskip("sklearn", minversion="1.8")
    from sklearn import linear_model

    rng, rows, model = np.random.default_rng(0), 60, Model(statements, scale=scale)
    X = rng.normal(size=(rows, 2))
    y = DRAWS[draw](rng, X @ [0.9, -0.6])
    found = scikit_learn_equivalent(model.derivation, recogniser(model))
    assert found.estimator == estimator

    def number(expr):
        expr = expr.xreplace(model.derivation.lambdas)
        return float(expr.xreplace(dict.fromkeys(expr.free_symbols, rows)))

    settings = {name: number(value) for name, value in found.settings.items()}
    if "alpha" not in getattr(linear_model, estimator)().get_params():
        assert found.reciprocal_before and number(found.inverse_strength) == pytest.approx(1 / settings.pop("alpha"))
        settings["C"] = number(found.inverse_strength)
    tight = {} if estimator == "QuantileRegressor" else {"tol": 1e-10, "max_iter": 20_000}
    fitted = getattr(linear_model, estimator)(fit_intercept=False, **settings, **found.options, **tight).fit(X, y)
    lambdas, objective = [number(lam) for lam in model.derivation.lambdas], model.compile().objective
    theirs = fitted.coef_.ravel()
    options = {"xatol": 1e-7, "fatol": 1e-12}
    ours = minimize(objective, theirs + 0.01, (X, y, *lambdas), method="Nelder-Mead", options=options)
    assert np.abs(theirs).max() > 0.05, f"the penalty hides the data in scikit-learn {sklearn.__version__}"
    assert objective(theirs, X, y, *lambdas) <= ours.fun + 1e-8


@pytest.mark.parametrize(
    "statements",
    [
        "y ~ Normal(w @ x, s)",
        "y ~ Normal(w @ x, s); w ~ Normal(1, t)",
        "y ~ Normal(w @ x, s); w ~ HalfNormal(t)",
        f"y ~ Poisson(t*exp(w @ x)); {L2}",
        f"y ~ Poisson(exp(w @ x)); {L1}",
        f"y ~ Bernoulli(Phi(w @ x)); {L2}",
    ],
)
def test_no_estimator_is_claimed_for_another_objective(statements):
    model = Model(statements)
    assert scikit_learn_equivalent(model.derivation, recogniser(model)) is None
