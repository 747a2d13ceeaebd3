import pickle

import pytest
import sympy as sp

from whyloss import Distribution, Model, WhylossError
from whyloss.derive.model.assumptions import Unknown

RIDGE = ("y ~ Normal(w @ x, sigma)", "w ~ Normal(0, sigma_w)")


@pytest.mark.parametrize(
    "statements",
    [
        RIDGE[::-1],
        ("; ".join(RIDGE),),
        ("y ~ normal(w.T @ x, sigma)  # the noise", "w ~ N(mu=0, sigma=sigma_w)"),
        ("y ~ Normal(X @ w, variance=sigma^2)", "w ~ Normal(0, precision=1/sigma_w**2)"),
        ("mu = x @ w", "y ~ Gaussian(mu,\n sigma)", RIDGE[1]),
        ("y = w @ x + eps", "eps ~ N(0, variance=sigma²)", RIDGE[1]),
        ("y = w @ x − sigma*eps", "eps ∼ N(0, 1)", RIDGE[1]),
    ],
)
def test_spellings_of_one_model_agree(statements):
    model, plain = Model(*statements), Model(*RIDGE)
    assert sp.expand(model.derivation.data.body - plain.derivation.data.body) == 0
    assert model.penalty_weights == plain.penalty_weights


def test_numbers_are_exact():
    assert Model("y ~ Normal(w @ x, 0.1)", "w ~ Normal(0, 3/2)").penalty_weights == {"lam": sp.Rational(1, 225)}


def test_a_factor_before_a_predictor_multiplies_it():
    assert Model("y ~ Poisson(exp(-2 * w @ x))").objective == Model("y ~ Poisson(exp(-2 * (w @ x)))").objective


def role(item):
    if isinstance(item, Unknown):
        return "scalar" if item.is_scalar else "weights"
    return "per_row" if item.per_row else "shared"


def roles(model):
    return {item.symbol.name: (role(item), str(item.domain)) for item in model.derivation.assumptions.named}


def test_roles_and_domains_come_from_use():
    assert roles(Model("k ~ Binomial(n, p)")) == {"p": ("scalar", "[0, 1]"), "n": ("per_row", "0..inf")}
    assert roles(Model("y ~ NegativeBinomial(t * exp(w @ x), r)", per_row=["t"], estimate=["r"])) == {
        "w": ("weights", "real"),
        "r": ("scalar", "positive"),
        "t": ("per_row", "[0, inf)"),
    }
    assert roles(Model("y ~ Normal(mu, s)", "mu ~ Normal(0, 1)"))["s"] == ("shared", "positive")


def test_a_name_with_a_prior_is_the_weights():
    assert roles(Model("y ~ Normal(features @ beta, 1)", "beta ~ Laplace(0, 1)")) == {"beta": ("weights", "real")}


DOUBLING = "; ".join(["a0 = w @ x", *(f"a{i + 1} = sin(a{i}) + cos(a{i})" for i in range(40)), "y ~ Normal(a40, 1)"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1 to 100 statements"),
        ("y Normal(0, 1)", "is not a statement"),
        ("y ~ Normal(w @ x, sigma", "never closed"),
        ("y ~ Normal(m 2, sigma)", "write each product with"),
        ("y ~ Nromal(w @ x, sigma)", "Did you mean Normal"),
        ("y ~ Bernoulli(sigmod(w @ x))", "Did you mean sigmoid"),
        ("y ~ Normal(w @ x, sigme=1)", "Did you mean sigma"),
        ("y ~ Normal(w @ x)", "lacks sigma"),
        ("y ~ Normal(w @ x, 1, 2)", "takes 2 argument"),
        ("y ~ Normal(w @ x, 1, variance=1)", "twice"),
        ("y ~ Poisson(exp(w @ x, 2))", "exp takes 1 argument"),
        ("y ~ Normal(w @ x, -1)", "sigma of Normal must be positive"),
        ("y ~ Normal(w @ x, variance=-1)", "variance of Normal must be positive"),
        ("y ~ Normal(w @ x, 0)", "sigma of Normal must be positive"),
        ("y ~ Normal(w @ x, inf)", "sigma of Normal must be positive"),
        ("y ~ Normal(w @ x, -exp(v @ z))", "never is"),
        ("y ~ Bernoulli(2 + sigmoid(w @ x))", "never is"),
        ("y ~ Binomial(2.5, p)", "n of Binomial"),
        ("y ~ Uniform(2, 1)", "nothing to estimate|Nothing is both|never is"),
        ("y ~ Normal(w @ x, 1/0)", "not a finite real number"),
        ("y ~ Normal(w @ x, log(-1))", "not a finite real number"),
        ("y ~ Normal(w @ x, 9**9**9**9)", "outside the range"),
        ("y ~ Normal(w @ x, 1e999999999)", "outside the range"),
        ("y ~ Normal(w @ x, factorial(10^9))", "outside the range"),
        ("y ~ Normal(w @ x, exp(exp(exp(exp(9)))))", "outside the range"),
        ("y ~ Normal(" + "(" * 3000 + "m" + ")" * 3000 + ", 1)", "nests brackets"),
        ("y ~ Normal(" + "-" * 3000 + "m, 1)", "chains more than"),
        ("y ~ Normal(" + "m + " * 3000 + "m, 1)", "the limit is 10,000"),
        (DOUBLING, "grows past"),
        ("y ~ Normal(__import__('os').getcwd(), 1)", "not part of the notation"),
        ("y ~ Normal(m.real, 1)", "not part of the notation"),
        ("y ~ Normal(w @ x, 1); v ~ Normal(0, 1)", "v has a prior, but the response y does not use it"),
        ("y ~ Normal(a, 1); a = b; b = a", "Break the circle"),
        ("y ~ Normal(w @ x, 1); y ~ Laplace(w @ x, 1)", "two distributions"),
        ("y^2 ~ Normal(w @ x, 1)", "not known to rise or to fall"),
        ("y ~ Normal(w @ x + w, 1)", "w is a vector"),
        ("y ~ Normal(w @ x, 1); w ~ Poisson(3)", "must be continuous"),
        ("y = w @ x", "no distribution"),
        ("y = w @ x + e^2; e ~ N(0, 1)", "exactly one noise term"),
        ("y ~ Normal(0, 1)", "nothing to estimate"),
        ("y ~ RightCensored(Poisson(exp(w @ x)), event)", "Use Censored"),
        ("y ~ Censored(Normal(w @ x, 1))", "needs lower="),
        ("y ~ Censored(Normal(w @ x, 1), lower=2, upper=1)", "upper of Censored"),
        ("y ~ Mixture(q, Poisson(exp(w @ x)), Normal(0, 1))", "probability to a density"),
        ("y ~ Categorical(w @ x)", r"Categorical\(softmax"),
        ("y ~ Censored(QuasiTweedie(exp(w @ x), phi, p), upper=9)", "normalized = false"),
        ("y ~ QuasiTweedie(exp(w @ x), exp(v @ z), p)", "phi cannot be estimated"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_input_names_its_cause(text, message):
    with pytest.raises(WhylossError, match=message):
        Model(text)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimate": ["sigmaa"]}, "Did you mean sigma"),
        ({"estimate": ["y"]}, "the response"),
        ({"estimate": ["sigma"], "per_row": ["sigma"]}, "cannot be estimated"),
        ({"per_row": ["sigma_w"]}, "cannot depend on a row"),
        ({"scale": "meen"}, "Did you mean mean"),
        ({"distributions": ["no/such.toml"]}, "Cannot read no/such.toml"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(WhylossError, match=message):
        Model(*RIDGE, **options)


def test_model_file_with_its_own_distribution(tmp_path):
    (tmp_path / "own.toml").write_text(
        '[E]\ndensity = "r*exp(-r*y)"\nsupport = "positive"\nparameters = {r = "positive"}'
    )
    text = '\ufeffStatements = ["y ~ E(exp(w @ x))"]\r\n\r\ndistributions = ["own.toml"]\r\nscale = "Mean"\r\n'
    (tmp_path / "waits.toml").write_bytes(text.encode())
    model = Model.load(tmp_path / "waits.toml")
    assert (model.name, model.scale, model.statements) == ("waits", "mean", ("y ~ E(exp(w @ x))",))
    with pytest.raises(WhylossError, match="Did you mean ridge"):
        Model.load("rigde")


def test_a_model_pickles_the_same_before_and_after_use():
    own = Distribution("Wait", "r*exp(-r*y)", "positive", {"r": "positive"})
    model = Model("y ~ Wait(exp(w @ x))", distributions=[own], scale="mean")
    stored = pickle.dumps(model)
    assert pickle.loads(stored).source() == model.source()
    assert pickle.dumps(model) == stored
