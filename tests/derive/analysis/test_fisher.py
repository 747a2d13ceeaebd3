import pytest
import sympy as sp

from whyloss import Distribution, Model
from whyloss.derive.analysis import fisher
from whyloss.derive.integrals import definite
from whyloss.derive.symbolic.expressions import read_expression
from whyloss.derive.symbolic.precise import Point

RAYLEIGH = Distribution("Rayleigh", density="y/s^2*exp(-y^2/(2*s^2))", support="positive", parameters={"s": "positive"})


def information(statement):
    return fisher.fisher_information(Model(statement, distributions=RAYLEIGH).derivation)


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("y ~ StudentT(nu, w @ x, sigma)", ["(nu + 1)/((nu + 3)*sigma^2)"]),
        ("y ~ Huber(w @ x, s, d)", ["1/(s^2*(1 + 2*exp(-d^2/2)/(d*sqrt(2*pi)*erf(d/sqrt(2)))))"]),
        ("y ~ LogLogistic(k, exp(w @ x))", ["k^2/3"]),
        ("y ~ Logistic(w @ x, s)", ["1/(3*s^2)"]),
        ("y ~ AsymmetricLaplace(w @ x, b, tau)", ["tau*(1 - tau)/b^2"]),
        ("y ~ Bernoulli(Phi(w @ x))", ["exp(-eta^2)/(2*pi*Phi(eta)*Phi(-eta))"]),
        ("y ~ NegativeBinomial(exp(w @ x), r)", ["r*exp(eta)/(r + exp(eta))"]),
        ("y ~ InverseGaussian(exp(w @ x), lam)", ["lam*exp(-eta)"]),
        ("y ~ QuasiTweedie(exp(w @ x), phi, p)", ["exp((2 - p)*eta)/phi"]),
        ("y ~ Normal(w @ x, exp(v @ z))", ["exp(-2*eta_v)", "0", "0", "2"]),
        ("y = w @ x + s*e; e ~ Cauchy(0, 1)", ["1/(2*s^2)"]),
        ("y ~ Rayleigh(exp(w @ x))", ["4"]),
    ],
)
def test_known_values(statement, expected):
    for found, text in zip(information(statement), expected, strict=True):
        wanted = read_expression(text)
        at = {"tau": 0.3, "p": 1.4, "nu": 2.5}
        point = Point({symbol: at.get(symbol.name, 0.8) for symbol in found.free_symbols | wanted.free_symbols})
        assert float(point(found)) == pytest.approx(float(point(wanted)), rel=1e-12)


@pytest.mark.parametrize(
    "statement",
    [
        "y ~ Uniform(0, b)",  # the support moves
        "y ~ GeneralizedNormal(w @ x, s, q)",  # infinite for q ≤ 1/2
        "y ~ RightCensored(Normal(w @ x, s), event)",  # it depends on how rows come to be censored
        "y ~ Mixture(q, Normal(w @ x, s), Normal(w @ x, t))",
    ],
)
def test_none_where_there_is_no_closed_form(statement):
    assert information(statement) is None


def test_quadrature_catches_a_wrong_integral(monkeypatch):
    right = definite.over_real_line
    monkeypatch.setattr(definite, "over_real_line", lambda *arguments: right(*arguments) * sp.Rational(1001, 1000))
    assert information("y ~ Cauchy(w @ x, s)") is None
