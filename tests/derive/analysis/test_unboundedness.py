"""A document says that J is unbounded below where it is, and only there."""

import numpy as np
import pytest

from whyloss import Distribution, Model
from whyloss.derive.analysis.unboundedness import unboundedness

SHIFTED = {"support": "(g, inf)", "parameters": {"a": "positive", "s": "positive", "g": "real"}, "built_in": True}
OWN = [
    Distribution("Weibull3", survival="exp(-((y - g)/s)^a)", **SHIFTED),
    Distribution("LogNormal3", "exp(-log((y - g)/a)^2/(2*s^2))/((y - g)*s*sqrt(2*pi))", **SHIFTED),
]
MIXTURE = "y ~ Mixture(q, Normal(m1, s1), Normal(m2, s2))"


def found(statements, estimate=()):
    return unboundedness(Model(statements, estimate=estimate, distributions=OWN).derivation.assumptions)


@pytest.mark.parametrize(
    ("statements", "estimate"),
    [
        ("y ~ Mixture(q, Laplace(w @ x, b), Normal(v @ x, 1))", "b"),
        ("y ~ Mixture(q, Gamma(a, b), Exponential(1))", "a, b"),
        ("y ~ Bernoulli(sigmoid(w @ x)); w ~ Normal(0, tau); tau ~ HalfCauchy(1)", ""),
        ("y ~ LogNormal3(a, s, g)", "a, s, g"),
        ("y ~ Normal(m, 1); m ~ Beta(1/2, 2)", ""),
    ],
)
def test_unbounded_for_any_data(statements, estimate):
    assert found(statements, estimate).rates == []


@pytest.mark.parametrize(
    ("statements", "estimate"),
    [
        ("y ~ Mixture(q, Normal(m1, s), Normal(m2, s))", ""),
        ("y ~ Mixture(q, Normal(m, s), Normal(0, 1)); s ~ InverseGamma(2, 1)", "m"),
        ("y ~ Mixture(q, Normal(0, s1), Normal(0, s2))", ""),
        ("y ~ Normal(w @ x, 1); w ~ Normal(0, tau); tau ~ InverseGamma(1, 1)", ""),
        ("y ~ Weibull3(2, s, g)", "s, g"),
        ("y ~ Hurdle(Gamma(k, exp(w @ x)), q)", "k, q"),
        ("y ~ Cauchy(m, s)", ""),
        ("k ~ Binomial(n, p); p ~ Beta(2, 2)", ""),
    ],
)
def test_no_false_claim(statements, estimate):
    assert found(statements, estimate) is None


@pytest.mark.parametrize(
    ("statements", "estimate", "words"),
    [
        (MIXTURE, "", "J is unbounded below: it falls without limit as s₁ → 0 with m₁ = yᵢ for one row i."),
        ("k ~ Binomial(n, p); p ~ Beta(a, b)", "", "Where k + a < 1, J is unbounded below"),
        ("y ~ RightCensored(Weibull3(a, 1, g), e)", "a, g", "Where a < 1, J is unbounded below"),
    ],
)
def test_the_document_gives_the_path_and_its_condition(statements, estimate, words):
    assert words in Model(statements, estimate=estimate, distributions=OWN).text(columns=1000)


def test_the_module_falls_along_the_stated_path():
    y, objective = np.array([0.3, 1.1, 2.5]), Model(MIXTURE).compile().objective
    levels = [objective([0.5, y[0], scale, 1.0, 1.0], y) for scale in (1e-10, 1e-20, 1e-30)]
    np.testing.assert_allclose(np.diff(levels), np.log(1e-10))
