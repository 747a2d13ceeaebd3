"""Every density, with each parameter in turn driven by a predictor out to ±700, against mpmath."""

from pathlib import Path

import numpy as np
import pytest

from whyloss import Model
from whyloss.codegen.verify.reference import jet
from whyloss.derive.distributions import catalogue

TEXTBOOK = catalogue.load(Path(__file__).parents[2] / "textbook_densities.toml")
LINKS = {"real": "w @ x", "positive": "exp(w @ x)", "[0, inf)": "exp(w @ x)"} | dict.fromkeys(
    ("(0, 1)", "[0, 1]", "(0, 1]"), "sigmoid(w @ x)"
)


def regressions(entries):
    for entry in entries:
        for name, domain in entry.parameters.items():
            if domain in LINKS and name not in (entry.missing_factor or ()):
                arguments = (LINKS[domain] if other == name else other for other in entry.parameters)
                yield f"y ~ {entry.name}({', '.join(arguments)})"


# Some use of each of these is confirmed only in a range, which the manual says.
MAY_NEED_A_RANGE = {
    *("BoxCoxT", "Dagum", "DiscreteWeibull", "ExGaussian", "ExponentiatedWeibull", "GeneralizedGamma"),
    *("GeneralizedLogistic", "GeneralizedPareto", "GeneralizedPoisson", "Gompertz", "JohnsonSU", "LogUniform"),
    *("Makeham", "PowerFunction", "Skellam", "SkewT"),
    *("ConwayMaxwellPoisson", "NormalInverseGaussian", "Tweedie"),
}
FAMILIES = pytest.mark.parametrize("entry", catalogue.built_in(), ids=lambda entry: entry.name)


def assert_verified(model, everywhere=False):
    """With `everywhere`, it must need no range."""
    report = model.verify()
    assert report.ok, report
    assert not (everywhere and report.ranges), report.ranges


@pytest.mark.parametrize("name", ["ridge", "logistic_ridge", "tobit", "negative_binomial", "softmax"])
def test_named_models(name):
    """All of them are verified where their files are tested."""
    assert_verified(Model.load(name), everywhere=True)


@pytest.mark.slow
@FAMILIES
def test_the_catalogue_with_a_predictor(entry):
    for text in list(regressions([entry]))[:1]:
        assert_verified(Model(text), everywhere=entry.name not in MAY_NEED_A_RANGE)


# The last parameter of each that the catalogue lacks, and others that need a rule of their own.
BUILT_IN = {entry.name for entry in catalogue.built_in()}
TYPED = [list(regressions([entry]))[-1] for entry in TEXTBOOK if entry.name not in BUILT_IN] + [
    "y ~ ExGaussian(mu, exp(w @ x), rate)",
    "y ~ Rice(exp(w @ x), s)",
    "y ~ SkewByErf(w @ x, s, a)",
    "y ~ SechSquared(w @ x, s)",
    "y ~ FoldedNormal(w @ x, s)",
]


@pytest.mark.slow
@pytest.mark.parametrize("text", TYPED)
def test_densities_typed_from_a_textbook(text):
    assert_verified(Model(text, distributions=TEXTBOOK))


@pytest.mark.slow
@pytest.mark.parametrize("entry", [entry for entry in catalogue.built_in() if "prior" in entry.description], ids=str)
def test_the_catalogue_as_priors(entry):
    assert_verified(Model(f"y ~ N(w @ x, 2); w ~ {entry.name}({', '.join(entry.parameters)})"), everywhere=True)


# With every parameter unknown, each of these takes 15 to 60 seconds.
COSTLY = ("BoxCoxT", "ConwayMaxwellPoisson", "NormalInverseGaussian", "Tweedie")


@pytest.mark.slow
@pytest.mark.parametrize("entry", [entry for entry in catalogue.built_in() if entry.name not in COSTLY], ids=str)
def test_the_catalogue_with_every_parameter_unknown(entry):
    unknown = [
        name
        for name, domain in entry.parameters.items()
        if ".." not in domain and name not in (entry.missing_factor or ())
    ]
    assert_verified(
        Model(f"y ~ {entry.name}({', '.join(entry.parameters)})", estimate=unknown),
        everywhere=entry.name not in MAY_NEED_A_RANGE,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "y ~ Bernoulli(exp(w @ x)/(1 + exp(w @ x)))",
        "y ~ Bernoulli(1/2 + atan(w @ x)/pi)",
        "y ~ Bernoulli((1 + erf(w @ x/sqrt(2)))/2)",
        "y ~ Bernoulli(g + (1 - g)*sigmoid(w @ x))",
        "y ~ Binomial(n, 1 - exp(-t*exp(w @ x)))",
        "y ~ Poisson(log(1 + exp(w @ x)))",
        "y ~ Normal(max(w @ x, 0), s)",
        "y ~ Normal(w @ x, variance=softplus(v @ x))",
        "y ~ StudentT(nu, w @ x, exp(v @ z))",
        "y ~ StudentT(exp(v @ z), w @ x, s)",
        "y ~ LogSeries(Phi(w @ x))",
        "y ~ NegativeBinomial(exp(w @ x), exp(v @ z))",
        "y ~ BetaBinomial(m, phi*sigmoid(w @ x), phi*(1 - sigmoid(w @ x)))",
        "y ~ Uniform(0, exp(w @ x))",
        "y ~ Censored(Normal(w @ x, exp(v @ z)), lower=a, upper=b)",
        "y ~ Censored(StudentT(nu, w @ x, s), lower=0); nu ~ Gamma(2, 1/10)",
        "y ~ Censored(NegativeBinomial(t*exp(w @ x), r), upper=stock); r ~ HalfCauchy(1)",
        "y ~ RightCensored(Gamma(k, k/exp(w @ x)), event); k ~ Exponential(1)",
        "y ~ Truncated(Normal(w @ x, s), lower=a, upper=b)",
        "y ~ Truncated(Weibull(k, exp(w @ x)), lower=a, upper=b)",
        "y ~ Truncated(Laplace(w @ x, s), lower=a, upper=b)",
        "y ~ Truncated(Rayleigh(exp(w @ x)), upper=b)",
        "y ~ ZeroInflated(NegativeBinomial(exp(w @ x), r), sigmoid(v @ z))",
        "y ~ Hurdle(NegativeBinomial(exp(w @ x), r), sigmoid(v @ x))",
        "y ~ Hurdle(Pareto(exp(w @ x)), q)",
        "y ~ Censored(ZeroInflated(Poisson(exp(w @ x)), q), upper=u)",
        "y ~ RightCensored(Mixture(q, Lomax(a, exp(w @ x)), Exponential(r)), event)",
        "y ~ Mixture(sigmoid(v @ z), Poisson(exp(w @ x)), Poisson(m))",
        "y ~ Normal(w @ x, s); w ~ Normal(m, tau); tau ~ HalfCauchy(1); s ~ InverseGamma(a, b)",
        "y ~ Poisson(exp(w @ x)); w ~ MultivariateNormal(0, S)",
        "y ~ Categorical(softmax(W @ x)); W ~ Laplace(0, b)",
        "y ~ OrderedLogistic(w @ x / s, c); c ~ Normal(0, 5); s ~ LogNormal(0, 1)",
        "y = b1*(1 - exp(-b2*t)) + e; e ~ Laplace(0, 1); b1 ~ N(0, 9); b2 ~ HalfNormal(1)",
    ],
)
def test_links_combinators_and_priors(text):
    assert_verified(Model(text, distributions=TEXTBOOK))


@pytest.mark.parametrize("scale", ["half", "mean", "half-mean"])
def test_scales(scale):
    assert_verified(Model("y ~ Normal(w @ x, s)", "w ~ Normal(m, t)", "w ~ Gamma(a, b)", scale=scale))


@pytest.mark.parametrize(
    ("text", "y", "constants"),
    [
        ("y ~ StudentT(nu, w @ x, 1)", 2.5, {"nu": 1e16}),
        ("y ~ NegativeBinomial(exp(w @ x), r)", 200, {"r": 6e16}),
        ("y ~ NegativeBinomial(exp(w @ x), r)", 3, {"r": 1e-12}),
        ("y ~ VonMises(w @ x, kappa)", 0.87, {"kappa": 1e12}),
        ("y ~ Binomial(m, sigmoid(w @ x))", 3, {"m": 1e12}),
        ("y ~ BetaBinomial(9, phi*sigmoid(w @ x), phi*(1 - sigmoid(w @ x)))", 4, {"phi": 1e14}),
        ("y ~ Censored(NegativeBinomial(exp(w @ x), r), upper=7)", 7, {"r": 1e10}),
        ("y ~ Censored(Poisson(t*exp(w @ x)), upper=1000)", 1000, {"t": 700}),
    ],
)
def test_constants_near_their_limits(text, y, constants):
    model, eta = Model(text), 0.375
    data, module = model.derivation.data, model.compile()
    values = {symbol: {"y": y, **constants}[symbol.name] for symbol in data.nll.free_symbols - data.factor.variables}
    truth = jet(data, lambda at: {data.factor.slots[0].symbol: at[0]}, [eta], values | {data.factor.variable: y}, True)
    got = np.ravel([module.nll(y, eta, **constants), *module.nll_derivatives(y, eta, **constants)])
    np.testing.assert_allclose(got, [truth.exact[part].item() for part in (0, 2, 3)], rtol=1e-10)
