import pytest
import sympy as sp

from whyloss import Distribution, Model, WhylossError
from whyloss.derive.posteriors import conjugate, normal
from whyloss.derive.steps.rules import FailedStep

RAYLEIGH = Distribution("Radial", density="y/v*exp(-y^2/(2*v))", support="positive", parameters={"v": "positive"})
HEAVY = Distribution(
    "Heavy", density="c*s^c/(y + s)^(c + 1)", support="positive", parameters={"c": "positive", "s": "positive"}
)
DATA = [1, 2, 4]


def numbers(law, **values):
    """The parameters for the three responses in DATA."""
    found = []
    for formula in law.parameters.values():
        formula = sp.sympify(formula)
        formula = formula.subs({one: (values | {"n": 3}).get(str(one), one) for one in formula.atoms(sp.Symbol)}).doit()
        found.append(float(formula.xreplace({one: DATA[one.indices[0] - 1] for one in formula.atoms(sp.Indexed)})))
    return found


def posterior(statements):
    return Model(statements, distributions=[RAYLEIGH, HEAVY]).posterior


def test_a_users_likelihood_finds_its_conjugate_prior():
    found = posterior("y ~ Radial(v); v ~ InverseGamma(a, b)")
    assert (found.family, found.exact, numbers(found, a=2, b=1)) == ("InverseGamma", True, [5, 11.5])


def test_the_predictive_may_be_a_users_family_that_no_statement_uses():
    found = posterior("y ~ Exponential(r); r ~ Exponential(b)")
    assert (found.family, numbers(found, b=2)) == ("Gamma", [4, 9])
    assert (found.predictive.family, numbers(found.predictive, b=2)) == ("Heavy", [4, 9])


def test_the_rule_of_succession():
    found = posterior("y ~ Bernoulli(p); p ~ Uniform(0, 1)")
    assert (found.family, found.predictive.family, found.predictive.parameters["p"]) == (
        "Beta",
        "Bernoulli",
        found.mean,
    )


def test_without_a_match_it_is_laplaces_approximation():
    found = posterior("y ~ Poisson(t); t ~ LogNormal(0, 1)")
    assert (found.family, found.exact, found.predictive) == ("Normal", False, None)
    assert numbers(found, t_hat=1) == pytest.approx([1, 7**-0.5])


@pytest.mark.parametrize(
    ("statements", "saying"),
    [
        ("y ~ Poisson(t)", "needs a prior"),
        ("y ~ Laplace(m, 1); m ~ Normal(0, 1)", "kink"),
        ("y ~ Uniform(0, t); t ~ LogNormal(0, 1)", "support moves"),
    ],
)
def test_refusals(statements, saying):
    with pytest.raises(WhylossError, match=saying):
        posterior(statements)


def test_a_wrong_total_fails_against_bayes_rule(monkeypatch):
    right = conjugate.over_rows
    monkeypatch.setattr(conjugate, "over_rows", lambda *arguments: 2 * right(*arguments))
    with pytest.raises(FailedStep, match="Bayes"):
        posterior("y ~ Poisson(t); t ~ Gamma(a, b)")


def test_a_wrong_square_fails(monkeypatch):
    monkeypatch.setattr(normal.NormalEquations, "precision", property(lambda self: self.data_precision))
    with pytest.raises(FailedStep, match="square"):
        posterior("y ~ Normal(w @ x, s); w ~ Normal(m, t)")


def test_the_document_labels_an_approximation_and_only_that():
    def section(statements):
        return Model(statements).text(sections=["posterior"], columns=10_000)

    exact = section("y ~ Poisson(t); t ~ Gamma(a, b)")
    assert "t | D ~ Gamma(aₙ, bₙ)" in exact and "NegativeBinomial" in exact and "Laplace" not in exact
    assert "Laplace's approximation" in section("y ~ Bernoulli(sigmoid(w @ x)); w ~ Normal(0, tau)")
