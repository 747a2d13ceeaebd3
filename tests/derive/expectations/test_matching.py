import pytest
import sympy as sp

from whyloss import Distribution
from whyloss.derive.distributions import catalogue
from whyloss.derive.expectations import matching
from whyloss.derive.expectations.expectation import Expectation
from whyloss.derive.expectations.families import applied
from whyloss.derive.expectations.matching import Matcher
from whyloss.derive.expectations.quadrature import Quadrature
from whyloss.derive.symbolic.domains import POSITIVE, read_domain
from whyloss.derive.symbolic.expressions import read_expression
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.precise import Point

a, b = sp.symbols("a b", positive=True)
AT = {a: 2.5, b: 1.5}
KNOWLEDGE = Knowledge({a: POSITIVE, b: POSITIVE})


def formula(text, x):
    return read_expression(text, {"a": a, "b": b, "x": x}.__getitem__)


def match(kernel, support, own=(), first=()):
    domain = read_domain(support)
    x = domain.symbol("x")
    return Matcher(KNOWLEDGE, own)(sp.log(formula(kernel, x)), x, domain, first)


@pytest.mark.parametrize(
    ("kernel", "support", "family", "parameters", "total"),
    [
        ("x^a*exp(-b*x)", "positive", "Gamma", [3.5, 1.5], "gamma(a + 1)/b^(a + 1)"),
        ("exp(-b*x)", "positive", "Exponential", [1.5], "1/b"),
        ("exp(x*(a - b*x))", "real", "Normal", [5 / 6, 3**-0.5], "sqrt(pi/b)*exp(a^2/(4*b))"),
        ("1/(b + (x - a)^2)", "real", "Cauchy", [2.5, 1.5**0.5], "pi/sqrt(b)"),
        ("(x - x^2)^a", "(0, 1)", "Beta", [3.5, 3.5], "beta(a + 1, a + 1)"),
        ("a^x/factorial(x)", "0..inf", "Poisson", [2.5], "exp(a)"),
        ("a^x*b", "{0, 1}", "Bernoulli", [2.5 / 3.5], "b*(1 + a)"),
    ],
)
def test_a_kernel_is_named_and_integrated(kernel, support, family, parameters, total):
    found, point = match(kernel, support), Point(AT)
    assert found.law.name == family
    assert [float(point(value)) for value in found.law.values] == pytest.approx(parameters)
    assert float(point(sp.exp(found.log_total))) == pytest.approx(float(point(formula(total, None))))


def test_the_preferred_family_comes_first_and_then_the_users():
    own = Distribution("Waiting", density="exp(-y/m)/m", support="positive", parameters={"m": "positive"})
    assert match("exp(-b*x)", "positive", [own]).law.name == "Waiting"
    assert match("exp(-b*x)", "positive", [own], [catalogue.by_name()["gamma"]]).law.name == "Gamma"


@pytest.mark.parametrize(("kernel", "support"), [("exp(a*x)", "positive"), ("exp(-x^4 - a*x)", "real")])
def test_a_kernel_of_no_family_has_no_match(kernel, support):
    assert match(kernel, support) is None


def test_wrong_parameters_do_not_pass_the_check(monkeypatch):
    right = matching.solutions

    def wrong(*arguments):
        return ({name: value * (1 + sp.S(10) ** -30) for name, value in found.items()} for found in right(*arguments))

    monkeypatch.setattr(matching, "solutions", wrong)
    assert match("x^a*exp(-b*x)", "positive") is None


@pytest.mark.parametrize(
    ("name", "values", "quantity"),
    [
        ("poisson", [a], "x^3"),
        ("poisson", [a], "b^x"),
        ("negativebinomial", [a, b], "x^2"),
        ("beta", [a, b], "x^2 + log(1 - x)"),
        ("uniform", [a, a + b], "x^2"),
        ("gamma", [a, b], "log(x)^2 + sqrt(x)"),
        ("normal", [a, b], "x^4"),
    ],
)
def test_an_expectation_agrees_with_quadrature(name, values, quantity):
    law = applied(catalogue.by_name()[name], values)
    x = law.support.numeric_part().symbol("x")
    found = Expectation(law, x, Knowledge({a: POSITIVE, b: POSITIVE, x: law.support}))(formula(quantity, x))
    assert float(Point(AT)(found)) == pytest.approx(float(Quadrature(law, x, AT)(formula(quantity, x))), rel=1e-8)
