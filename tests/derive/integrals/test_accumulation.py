"""The tails that are found for a density, against SciPy's."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

from whyloss import Distribution
from whyloss.derive.symbolic.equations import roots
from whyloss.derive.symbolic.precise import Point

A, B = 1.7, 0.6
POSITIVE = {"a": "positive", "b": "positive"}


@pytest.mark.parametrize(
    ("density", "support", "law"),
    [
        ("a/b*(y/b)^(a - 1)*exp(-(y/b)^a)", "positive", stats.weibull_min(A, scale=B)),
        ("a*b*y^(a - 1)/(1 + y^a)^(b + 1)", "positive", stats.burr12(A, B)),
        ("b^a*y^(-a - 1)*exp(-b/y)/gamma(a)", "positive", stats.invgamma(A, scale=B)),
        ("exp(-(log(y) - a)^2/(2*b^2))/(y*b*sqrt(2*pi))", "positive", stats.lognorm(B, scale=np.exp(A))),
        ("y^(a - 1)*(1 + y)^(-a - b)/beta(a, b)", "positive", stats.betaprime(A, B)),
        ("a*b*exp(a + b*y - a*exp(b*y))", "positive", stats.gompertz(A, scale=1 / B)),
        ("1/(4*b*cosh((y - a)/(2*b))^2)", "real", stats.logistic(A, B)),
        ("exp(-abs(y - a)/b)/(2*b)", "real", stats.laplace(A, B)),
        ("(1 + y^2/a)^(-(a + 1)/2)/(sqrt(a)*beta(1/2, a/2))", "real", stats.t(A)),
        ("2*exp(-(y/b)^4)/(b*gamma(1/4))", "real", stats.gennorm(4, scale=B)),
        ("(1 + cos(y/b))/(2*pi*b)", "[-pi*b, pi*b]", stats.cosine(scale=B)),
        ("a^y*exp(-a)/factorial(y)", "0..inf", stats.poisson(A)),
        ("gamma(y + a)/(gamma(a)*factorial(y))*b^a/(1 + b)^(y + a)", "0..inf", stats.nbinom(A, B / (1 + B))),
        ("tanh(a/2)*exp(-a*abs(y))", "-inf..inf", stats.dlaplace(A)),
        ("a*beta(y, a + 1)", "1..inf", stats.yulesimon(A)),
    ],
)
def test_both_tails(density, support, law):
    own = Distribution("Own", density, support, POSITIVE, built_in=True)
    given = dict(zip(own.definition.parameters, (A, B), strict=True))
    for y in law.ppf([0.001, 0.4, 0.9, 0.9999]):
        point = Point(given | {own.definition.variable: float(y)})
        assert [float(point(tail)) for tail in own.tails] == pytest.approx([law.cdf(y), law.sf(y)], rel=1e-8)


@pytest.mark.parametrize("hazard", ["a + b*y", "b*(a + y)*y^(a - 1)*exp(y)", "where(y < 1, a, b)", "a*log(1 + y/b)"])
def test_a_hazard_is_the_slope_of_the_log_survival(hazard):
    own = Distribution("Own", hazard=hazard, support="positive", parameters=POSITIVE, built_in=True)
    given, y = dict(zip(own.definition.parameters, (A, B), strict=True)), own.definition.variable
    slope = Point(given | {y: 1.5})(-sp.log(own.tails[1]).diff(y))
    assert float(slope) == pytest.approx(float(Point(given | {y: 1.5})(own.definition.formulas["hazard"])))
    assert float(Point(given | {y: 1e-14})(own.tails[1])) == pytest.approx(1)


X, P = sp.symbols("x p", positive=True)


@pytest.mark.parametrize(
    ("equation", "root"),
    [(P / X - 3 / X**3, sp.sqrt(3 / P)), (sp.exp(2 * X) - P * sp.exp(X), sp.log(P)), (sp.log(X) - P, sp.exp(P))],
)
def test_roots(equation, root):
    assert root in roots(equation, X)


def test_no_roots_are_claimed_where_there_is_no_closed_form():
    assert roots(X * sp.exp(X) - P, X) == roots(X**5 - X - P, X) == []
