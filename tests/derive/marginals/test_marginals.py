import math

import pytest
import sympy as sp

from whyloss import Model, WhylossError
from whyloss.derive.marginals import elbo, gaussian
from whyloss.derive.marginals.elbo import bound_of
from whyloss.derive.steps.rules import FailedStep

FACTORS = "z ~ MultivariateNormal(0, I); y ~ MultivariateNormal(W @ z + mu, sigma^2 * I)"


def mixed(statements):
    return Model(statements, latent="u", per_row="u")


def bound(prior, q):
    return bound_of(Model(f"z ~ {prior}", "y ~ Normal(f(z), 1)", f"q(z) ~ {q}", latent="z").derivation)


@pytest.mark.parametrize(
    ("statements", "family", "parameters"),
    [
        ("y ~ Poisson(mu*u); u ~ Gamma(r, r)", "NegativeBinomial", ["mu", "r"]),
        ("y ~ Normal(mu, precision=u/s^2); u ~ Gamma(nu/2, nu/2)", "StudentT", ["nu", "mu", "s"]),
        ("y ~ Exponential(u); u ~ Gamma(a, b)", "Lomax", ["a", "b"]),
    ],
)
def test_a_mixture_is_named(statements, family, parameters):
    marginal = mixed(statements).marginal
    assert (marginal.family, list(map(str, marginal.parameters.values()))) == (family, parameters)


def test_no_name_and_nothing_latent():
    assert mixed("y ~ Poisson(u); u ~ LogNormal(m, s)").marginal is None
    with pytest.raises(WhylossError, match="no latent variable"):
        _ = Model("y ~ Poisson(t)").marginal


def test_probabilistic_pca():
    marginal = Model(FACTORS, latent="z", per_row="z").marginal
    assert str(marginal.parameters) == "{'m': mu, 'S': sigma**2*I + W*W.T}"


def test_a_wrong_covariance_fails(monkeypatch):
    monkeypatch.setattr(gaussian.LinearGaussian, "marginal", property(lambda self: self.noise))
    with pytest.raises(FailedStep):
        _ = Model(FACTORS, latent="z", per_row="z").marginal


@pytest.mark.parametrize(
    ("prior", "q", "expected", "scale"),
    [
        ("Normal(1, 2)", "Normal(m, s)", math.log(2 / 3) + (9 + 1) / 8 - 1 / 2, "s"),
        ("Exponential(1)", "Exponential(s)", math.log(3) - 1 + 1 / 3, "1/s"),
        ("Gamma(2, 1)", "Gamma(m, s)", 2 * math.log(3) - 2 + 2 / 3, None),
    ],
)
def test_the_divergence_and_the_draw(prior, q, expected, scale):
    found = bound(prior, q)
    assert float(found.kl.subs({one: {"m": 2, "s": 3}[one.name] for one in found.kl.free_symbols})) == pytest.approx(
        expected
    )
    assert (found.reparameterisation and str(found.reparameterisation.scale)) == scale


def test_no_divergence_where_it_is_infinite_or_wrong(monkeypatch):
    assert bound("Exponential(1)", "Normal(m, s)").kl is None
    monkeypatch.setattr(elbo, "plainest", lambda value, knowledge: value * sp.Rational(1001, 1000))
    assert bound("Normal(0, 1)", "Normal(m, s)").kl is None


@pytest.mark.parametrize(
    ("statements", "words"),
    [
        ("y ~ Normal(w @ x + u[g], sigma); u ~ Normal(0, tau)", "complete the square"),
        ("y ~ Poisson(exp(w @ x + u[g])); u ~ Normal(0, tau)", "Gauss–Hermite"),
        ("u ~ Normal(0, 1); y ~ Normal(f(u), sigma); q(u) ~ Normal(m, s)", "Jensen"),
    ],
)
def test_each_kind_has_its_own_account(statements, words):
    assert words in Model(statements, latent="u").text(columns=10_000)
