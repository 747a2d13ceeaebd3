import numpy as np
import pytest
import sympy as sp
from scipy import special
from scipy.integrate import quad

from whyloss import Distribution, Model, WhylossError
from whyloss.codegen.documents.formats import pdf
from whyloss.explanation import explain

HUBER = "where(abs(r) <= delta, r^2/2, delta*(abs(r) - delta/2))"
TUKEY = "where(abs(r) <= c, c^2/6*(1 - (1 - (r/c)^2)^3), c^2/6)"


def mass(explanation, lower=-np.inf, upper=np.inf):
    """By SciPy, with 0.7 for each free parameter."""
    r = explanation.residual
    density = explanation.density.subs(dict.fromkeys(explanation.density.free_symbols - {r}, 0.7))
    with np.errstate(over="ignore"):
        return quad(sp.lambdify(r, density), lower, upper, limit=200)[0]


@pytest.mark.parametrize(
    ("loss", "statement"),
    [
        ("log(cosh(r))", "HyperbolicSecant(0, 1)"),
        ("2*log(cosh(r/2))", "Logistic(0, 1)"),
        ("8*(r - 2)^2 + 7", "Normal(2, 1/4)"),
        ("abs(r - m)/b", "Laplace(m, b)"),
        (HUBER, "Huber(0, 1, delta)"),
        (HUBER.replace("delta", "30"), "Huber(0, 1, 30)"),
        ("max(tau*r, (tau - 1)*r)", "AsymmetricLaplace(0, 1, tau)"),
        ("log(1 + r^2)", "Cauchy(0, 1)"),
        ("3*log(1 + r^2/5)", "StudentT(5, 0, 1)"),
        ("abs(r)^1.37", "GeneralizedNormal(0, 1, 137/100)"),
        ("r + 3*exp(-r)", "Gumbel(log(3), 1)"),
    ],
)
def test_families(loss, statement):
    explanation = explain(loss)
    assert explanation.statement == f"r ~ {statement}"
    assert explanation.family == statement.partition("(")[0] and explanation.family in str(explanation)
    assert mass(explanation) == pytest.approx(1, rel=1e-6)


def test_the_statement_derives_the_loss_again():
    explanation = explain("max(2*r, -5*r)")
    audit = Model("y = w @ x + r", explanation.statement).check(lambda y, eta: np.maximum(2 * (y - eta), 5 * (eta - y)))
    assert audit.ok and audit.factor == pytest.approx(1)


def test_the_range_of_a_parameter_is_where_the_density_exists():
    explanation = explain("a*log(1 + r^2)")
    assert explanation.domains == {"a": "(1/2, inf)"}
    (a,) = explanation.parameters["nu"].free_symbols
    assert explanation.parameters["nu"] == 2 * a - 1


def test_a_users_distribution_is_matched_by_its_density():
    expectile = Distribution(
        "Expectile",
        density="2*sqrt(t*(1 - t))/(sqrt(pi)*(sqrt(t) + sqrt(1 - t))) * exp(-where(y < 0, 1 - t, t)*y^2)",
        support="real",
        parameters={"t": "(0, 1)"},
    )
    loss = "where(r < 0, 0.2, 0.8)*r^2"
    assert explain(loss).family == "SplitNormal"
    assert explain(loss, distributions=[expectile]).parameters == {"t": sp.Rational(4, 5)}


@pytest.mark.slow
def test_a_near_miss_is_no_family():
    assert explain("r^2 + 1e-12*abs(r)").family is None


def test_a_closed_form_without_a_family():
    explanation = explain("max(0, abs(r) - eps)")
    (eps,) = explanation.normaliser.free_symbols
    assert explanation.family is None and sp.expand(explanation.normaliser) == 2 + 2 * eps


@pytest.mark.slow
def test_a_numeric_normaliser():
    explanation = explain("sqrt(1 + r^2) - 1")
    assert float(explanation.normaliser) == pytest.approx(2 * np.e * special.k1(1), rel=1e-12)
    assert "3.27230697253" in str(explanation)


def test_another_support():
    explanation = explain("2*(1 - cos(r))", support="[-pi, pi]")
    assert explanation.statement == "r ~ VonMises(0, 2)"
    assert mass(explanation, -np.pi, np.pi) == pytest.approx(1)


@pytest.mark.parametrize(
    ("loss", "reason", "words"),
    [
        (TUKEY, "bounded", "levels off at c²/6"),
        ("1000*(1 - cos(r))", "bounded", "stays below"),
        ("s*(1 - exp(-r^2/s))", "bounded", "levels off at s"),
        ("max(0, r)", "bounded", "r → −∞"),
        ("log(1 + abs(r))", "slow", "too slowly"),
        ("log(2 + abs(r)) + log(log(2 + abs(r)))", "slow", "too slowly"),
        ("r^3", "falls", "keeps falling"),
        ("r^2 + log(abs(r - 1))", "pole", "r → 1"),
    ],
)
def test_no_density(loss, reason, words):
    explanation = explain(loss)
    assert (explanation.density, explanation.family, explanation.reason) == (None, None, reason)
    assert words in " ".join(str(explanation).split())


@pytest.mark.parametrize(
    ("loss", "options", "message"),
    [
        ("y - eta", {}, "does not contain r"),
        ("sqrt(r)", {}, "no real value"),
        ("__import__('os')*r", {}, "Unknown function"),
        ("a*r^2", {"constants": {"b": 1}}, "not a parameter"),
        ("a*r^2", {"constants": {"a": "big"}}, "finite number"),
        ("(a - 5)*r^2", {}, "has a density at a = .*, and none at"),
        ("r^2", {"support": "0..5"}, "interval"),
        ("(a + b + c + d + e + f + g)*r^2", {}, "free parameters"),
    ],
)
def test_bad_input(loss, options, message):
    with pytest.raises(WhylossError, match=message):
        explain(loss, **options)


@pytest.mark.skipif(not pdf.find_engine(), reason="needs a TeX engine")
def test_it_typesets(tmp_path):
    (written,) = explain(TUKEY).save(tmp_path / "tukey.pdf")
    assert written.read_bytes().startswith(b"%PDF")
