import math

import pytest
import sympy as sp

from whyloss import Distribution, Model, WhylossError
from whyloss.derive.theory import moments
from whyloss.derive.theory.exponential_family import exponential_form

OWN = [
    Distribution("Ramp", density="2*y/t^2", support="[0, t]", parameters={"t": "positive"}),
    Distribution("Crest", density="2*t*y*(1 - y^2)^(t - 1)", support="(0, 1)", parameters={"t": "positive"}),
]
ROOT = math.sqrt(2 / 10) * math.gamma(5) / math.gamma(4.5)  # E σ̂/σ for ten normal rows


def value(formula, **numbers):
    numbers = {"t": 3, "n": 10, "mu": 1} | numbers
    return float(formula.subs({symbol: numbers[symbol.name] for symbol in formula.free_symbols}))


@pytest.mark.parametrize(
    ("statement", "bias", "variance", "bound"),
    [
        ("y ~ Poisson(t)", 0, 0.3, 0.3),
        ("y ~ Ramp(t)", -3 / 21, 90 / (11 * 21**2), None),
        ("y ~ Crest(t)", 3 / 9, 900 / (81 * 8), 0.9),
        ("y ~ Normal(0, precision=t)", 6 / 8, 2 * 900 / (64 * 6), 1.8),
        pytest.param("y ~ Normal(mu, t)", 3 * ROOT - 3, 9 * (0.9 - ROOT**2), 0.45, marks=pytest.mark.slow),
    ],
)
def test_known_values(statement, bias, variance, bound):
    model = Model(statement, distributions=OWN)
    assert [value(model.bias["t"]), value(model.variance["t"])] == pytest.approx([bias, variance])
    assert "t" not in model.cramer_rao if bound is None else value(model.cramer_rao["t"]) == pytest.approx(bound)


@pytest.mark.parametrize(("statement", "rule"), [("y ~ Poisson(t)", "_total_cumulant"), ("y ~ Crest(t)", "_of_power")])
def test_quadrature_catches_a_wrong_expectation(monkeypatch, statement, rule):
    right = getattr(moments.Moments, rule)
    monkeypatch.setattr(moments.Moments, rule, lambda *arguments: right(*arguments) * sp.Rational(1001, 1000))
    assert Model(statement, distributions=OWN).bias == {}


def test_ridge_is_biased_towards_zero():
    model = Model("y ~ Normal(w @ x, 1); w ~ Normal(0, 1)")

    def at(formula):
        given = {"X": sp.Matrix([[1], [2]]), "w": sp.Matrix([3])}
        sized = formula.subs({size: {"n": 2, "d": 1}[size.name] for size in formula.atoms(sp.Symbol)})
        return sized.xreplace({one: given[one.name].as_immutable() for one in sized.atoms(sp.MatrixSymbol)}).doit()[
            0, 0
        ]

    assert [at(model.bias["w"]), at(model.variance["w"]), at(model.cramer_rao["w"])] == [
        -sp.S(3) / 6,
        sp.S(5) / 36,
        sp.S(1) / 5,
    ]


def test_jeffreys_prior():
    prior = Model("y ~ Normal(mu, t)").jeffreys_prior
    assert value(prior, t=1) / value(prior, t=2) == pytest.approx(4)
    with pytest.raises(WhylossError, match="support moves"):
        _ = Model("y ~ Uniform(0, t)").jeffreys_prior


@pytest.mark.parametrize(
    ("statement", "statistics"),
    [("y ~ Gamma(k, r)", {"y", "log(y)"}), ("y ~ Crest(t)", {"log(1 - y**2)"}), ("y ~ Cauchy(m, 1)", None)],
)
def test_sufficient_statistics(statement, statistics):
    form = exponential_form(Model(statement, distributions=OWN).derivation.assumptions)
    assert (form and set(map(str, form.natural))) == statistics


def test_the_sections_appear_only_on_request():
    model = Model("y ~ Bernoulli(sigmoid(w @ x))")
    asked = model.text(sections=["properties", "updates"], columns=10_000)
    for words in ("sufficient", "Jeffreys", "Stochastic", "iteratively reweighted"):
        assert words in asked and words not in model.text(columns=10_000)
    assert "w ← (XᵀWX)⁻¹XᵀWz" in asked


@pytest.mark.slow
def test_each_fitted_weight_costs_the_variance_a_row():
    model = Model("y ~ Normal(w @ x, t)", estimate="t")
    assert [value(model.bias["t^2"], d=4), value(model.variance["t^2"], d=4)] == pytest.approx([-3.6, 2 * 81 * 6 / 100])
