import pytest
import sympy as sp

from whyloss import Model
from whyloss.derive.posteriors import classes, covariances, elements
from whyloss.derive.posteriors.classes import classifier_of
from whyloss.derive.steps.rules import FailedStep

SHARES = "y ~ Categorical(p); p ~ Dirichlet(a)"
BOTH = "y ~ N(mu, Sigma); mu ~ N(m, Sigma/kappa); Sigma ~ InverseWishart(nu, S)"


def test_the_dirichlet_adds_each_classs_count():
    posterior = Model(SHARES).posterior
    mean, data = posterior.predictive.parameters["p"], {"y[1]": 0, "y[2]": 0, "y[3]": 1, "a[0]": 2, "a[1]": 1}
    mean = mean.subs({one: {"n": 3, "K": 2, "k": 0}[one.name] for one in mean.free_symbols if one.is_integer}).doit()
    assert posterior.family == "Dirichlet"
    assert mean.xreplace({one: sp.S(data[str(one)]) for one in mean.atoms(sp.Indexed)}).doit() == sp.Rational(4, 6)


def test_a_mean_and_a_covariance_have_a_family_each():
    posterior = Model(BOTH).posterior
    assert posterior.family == "MultivariateNormal × InverseWishart"
    assert str(posterior.parameters["Sigma"].parameters["nu"]) == "n + nu"


def test_a_wrong_count_fails(monkeypatch):
    monkeypatch.setattr(elements, "by_statistic", lambda value, data: {sp.S.One: 2 * value})
    with pytest.raises(FailedStep):
        _ = Model(SHARES).posterior


def test_a_missing_cross_term_fails(monkeypatch):
    monkeypatch.setattr(covariances, "combinations", lambda *arguments: [])
    with pytest.raises(FailedStep):
        _ = Model(BOTH).posterior


@pytest.mark.parametrize(
    ("features", "linear"),
    [
        ("x ~ MultivariateNormal(mu[y], Sigma)", True),
        ("x ~ MultivariateNormal(mu[y], Sigma[y])", False),
        ("x[j] ~ Bernoulli(theta[y, j])", True),
        ("x[j] ~ Normal(mu[y, j], s[y, j])", False),
    ],
)
def test_when_the_log_odds_are_linear(features, linear):
    assert classifier_of(Model("y ~ Categorical(p)", features).derivation).is_linear is linear


def test_a_wrong_score_fails(monkeypatch):
    right = classes._opened
    monkeypatch.setattr(classes, "_opened", lambda *arguments: right(*arguments)[:2])
    with pytest.raises(FailedStep):
        classifier_of(Model("y ~ Categorical(p)", "x ~ MultivariateNormal(mu[y], Sigma)").derivation)
