"""Transformed and interval-censored responses, mass at infinity, losses, and mixtures of several parts."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from whyloss import Distribution, Model, WhylossError
from whyloss.derive.distributions.responses import Transformed
from whyloss.derive.steps.rules import FailedStep
from whyloss.derive.symbolic.precise import Point


def nll(model, **values):
    """From the derivation, with no module."""
    symbols = {symbol.name: symbol for symbol in model.assumptions.domains}
    return float(Point({symbols[name]: value for name, value in values.items()})(model.derivation.data.nll))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("log(y) ~ N(m, 2)", stats.lognorm.logpdf(0.3, 2, scale=np.exp(0.8))),
        ("log(y) = m + 2*e; e ~ N(0, 1)", stats.lognorm.logpdf(0.3, 2, scale=np.exp(0.8))),
        ("1/y ~ Gamma(3, m)", stats.invgamma.logpdf(0.3, 3, scale=0.8)),
        ("-log(y) ~ Exp(m)", stats.beta.logpdf(0.3, 0.8, 1)),
        ("logit(y) ~ Logistic(m - 0.8, 1)", 0),
        ("(y^m - 1)/m ~ N(0, 1)", stats.norm.logpdf(special.boxcox(0.3, 0.8)) - 0.2 * np.log(0.3)),
    ],
)
def test_a_transformed_response_has_its_jacobian(text, expected):
    model = Model(text)
    assert model.steps[0].rule == "change of variable"
    assert nll(model, y=0.3, m=0.8) == pytest.approx(-expected, abs=1e-12)


def test_a_wrong_jacobian_fails_its_step(monkeypatch):
    monkeypatch.setattr(Transformed, "jacobian", lambda self, y: 1 / y**2)
    with pytest.raises(FailedStep, match="change of variable"):
        Model("log(y) ~ N(m, s)")


@pytest.mark.parametrize(
    ("law", "exact"), [("Weibull(2, s)", stats.weibull_min(2, scale=3)), ("N(s, 1)", stats.norm(3))]
)
def test_interval_censoring_takes_exact_and_open_ends(law, exact):
    module = Model(f"y ~ IntervalCensored({law}, lower=lo, upper=hi)").compile()
    lo, hi = np.array([1, -np.inf, 2, -np.inf, 0]), np.array([2, 3, np.inf, np.inf, 1])
    np.testing.assert_allclose(module.nll(lo=lo, hi=hi, s=3.0), -np.log(exact.cdf(hi) - exact.cdf(lo)))
    assert module.nll(lo=1.5, hi=1.5, s=3.0) == pytest.approx(-exact.logpdf(1.5))
    for wrong in ({"lo": 2.0, "hi": 1.0}, {"lo": np.inf, "hi": np.inf}, {"lo": np.nan, "hi": 1.0}):
        with pytest.raises(ValueError, match="must be"):
            module.check_data(**wrong)


def test_an_interval_of_counts_includes_both_ends():
    model = Model("y ~ IntervalCensored(Poisson(m), lo, hi)")
    assert nll(model, lo=2, hi=4, m=3) == pytest.approx(-np.log(stats.poisson.pmf([2, 3, 4], 3).sum()))


def test_mass_at_infinity_needs_a_closed_end():
    parameters = {"p": "(0, 1)", "r": "positive"}
    cure = Distribution("Cure", survival="p + (1 - p)*exp(-r*y)", support="(0, inf]", parameters=parameters)
    model = Model("y ~ RightCensored(Cure(p, r), event)", distributions=[cure])
    assert nll(model, y=2, p=0.3, r=0.5, event=0) == pytest.approx(-np.log(0.3 + 0.7 / np.e))
    with pytest.raises(WhylossError, match="mass at infinity"):
        replace(cure, support="positive").check()


def test_a_loss_is_its_own_nll_and_has_no_likelihood():
    pinball = Distribution("Hinge", loss="max(0, 1 - y*t) + 3", support="{-1, 1}", parameters={"t": "real"})
    model = Model("y ~ Hinge(w @ x)", distributions=[pinball])
    assert nll(model, y=-1, eta=0.5) == 4.5
    with pytest.raises(WhylossError, match="no log-likelihood"):
        _ = model.log_likelihood


def test_the_gaussian_crps_is_its_defining_integral():
    grid = np.linspace(-15, 15, 300_001)[1:] - 5e-5
    integral = ((stats.norm.cdf(grid, 0.4, 1.5) - (grid >= 1)) ** 2).sum() * 1e-4
    assert nll(Model("y ~ GaussianCRPS(m, s)"), y=1, m=0.4, s=1.5) == pytest.approx(integral)


@pytest.mark.parametrize("arguments", ["p, q, Exp(1), Exp(2), Exp(4)", "p, Exp(1), q, Exp(2), 1 - p - q, Exp(4)"])
def test_a_mixture_takes_any_number_of_parts(arguments):
    expected = np.dot([0.2, 0.3, 0.5], stats.expon.pdf(0.7, scale=[1, 0.5, 0.25]))
    assert nll(Model(f"y ~ Mixture({arguments})"), y=0.7, p=0.2, q=0.3) == pytest.approx(-np.log(expected))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("log(y) ~ Poisson(m)", "needs a density"),
        ("log(y) ~ RightCensored(N(m, 1), event)", "such as LogNormal"),
        ("y ~ IntervalCensored(N(m, 1), lower=0, upper=hi)", "two names"),
        ("y ~ Truncated(Focal(p, 2), lower=0)", "gives none"),
        ("y ~ N(m, 1); m ~ GaussianCRPS(0, 1)", "is a loss"),
        ("y ~ Mixture(p, Exp(1), Exp(2), Exp(3))", "a share for each"),
    ],
)
def test_it_is_refused_with_a_remedy(text, message):
    with pytest.raises(WhylossError, match=message):
        Model(text)
