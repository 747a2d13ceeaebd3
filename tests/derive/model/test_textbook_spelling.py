import numpy as np
import pytest
import sympy as sp

from whyloss import Model, WhylossError
from whyloss.derive.model.reading import read_model

RIDGE = "y ~ Normal(w @ x, variance=s^2); w ~ Normal(0, variance=t^2)"
LOGISTIC, LINE = "y ~ Bernoulli(sigmoid(w @ x))", "y_i ~ Normal(β_0 + β_1*x_i, variance=σ^2)"


def meaning(text, **options):
    assumptions = read_model([text], **options)
    return [(factor.density, factor.slots, factor.plates) for factor in assumptions.factors], assumptions.named


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("yᵢ ∼ 𝒩(β₀ + β₁xᵢ, σ²), i = 1, …, n", LINE),
        ("y_i ~ iid N(β_0 + β_1 x_i, σ^2) for i in 1:n", LINE),
        ("y | x ∼ 𝒩(wᵀx, s²); w ∼ 𝒩(0, t²I)", RIDGE),
        ("y ~ N(X w, s^2 I), w ~ MVN(0, t^2 * I)", RIDGE),
        ("y ~ N(x'w, var=s^2) where w_j ~ N(0, t^2), j = 1..d", RIDGE),
        (r"$y \mid x \sim \text{Bern}(\sigma(\mathbf{w}^\top \mathbf{x}))$", LOGISTIC),
        ("y | x; w ~ Bernoulli(Λ(x'w))", LOGISTIC),
        ("y ~ Bernoulli(p); logit(p) = w' x", LOGISTIC),
        ("y ~ Bernoulli(p); log(p/(1 - p)) = dot(w, x)", LOGISTIC),
        ("y ~ Bernoulli(m(x)); m(x) = σ(w.T x)", LOGISTIC),
        ("y ~ Bernoulli(p); Phi^-1(p) = w @ x", "y ~ Bernoulli(Phi(w @ x))"),
        ("y ~ Pois(mu); log(mu/t_i) = w @ x", "y ~ Poisson(t_i * exp(w @ x))"),
        ("y ~ Cat(softmax(Wx + b))", "y ~ Categorical(softmax(W @ x + b))"),
        ("y ~ χ²(k)", "y ~ ChiSquared(k)"),
        ("y ~ Poisson(e^{w^T x})", "y ~ Poisson(exp(w @ x))"),
        ("y ~ N(0, s^2); log s^2 = z'gamma", "y ~ Normal(0, exp((gamma @ z)/2))"),
        ("X_1, ..., X_n iid Exp(scale=m)", "X ~ Exponential(1/m)"),
        ("y[i] ~ N(a + 2b x[i], 1); a, b ~ N(0, 10^2)", "y ~ N(a + 2*b*x, 1); a ~ N(0, 10); b ~ N(0, 10)"),
        ("y ~ N(w @ x, 1); w ~ N(m, Σ)", "y ~ N(w @ x, 1); w ~ MultivariateNormal(m, Σ)"),
        ("y ~ N(f(x; theta), 1)", "y ~ N(f_theta(x), 1)"),
    ],
)
def test_it_is_read_as_meant(typed, meant):
    assert meaning(typed) == meaning(meant)


@pytest.mark.parametrize(
    ("text", "options", "unknown", "per_row", "shared"),
    [
        ("y ~ N(a*x1 + x_2 - x0, s_i)", {}, "a x0", "x1 x_2 s_i", ""),
        ("y ~ N(a*x, s)", {"known": ["x"]}, "a s", "", "x"),
        ("y ~ N(a*x, s)", {"estimate": ["x"]}, "x", "", "a s"),
        ("y | t, mu ~ N(mu*t, s)", {}, "mu s", "t", ""),
        ("y | p ~ Bernoulli(p)", {}, "p", "", ""),
        ("y ~ N(w @ x + w0 + c, s)", {}, "w w0", "", "c s"),
        ("y ~ N(w @ x + b, s)", {"known": ["b"]}, "w", "", "b s"),
        ("y ~ RightCensored(Exp(r), ind)", {}, "r", "ind", ""),
        ("y ~ Laplace(w @ x, b)", {}, "w", "", "b"),
        ("y ~ Poisson(e^(w @ x))", {"known": ["e"]}, "w", "", "e"),
        ("y ~ N(e^x, e)", {}, "e", "x", ""),
        ("y ~ ZeroInflated(Poisson(m), 1 - pi)", {}, "m pi", "", ""),
        ("y ~ Bernoulli(p*pi/4)", {}, "p", "", ""),
        ("y ~ N(f_mu(x, theta), exp(g(z)))", {}, "theta theta_g", "", ""),
        ("y ~ N(w @ phi(x), Sigma)", {"known": ["Sigma"]}, "w", "", "Sigma"),
    ],
)
def test_each_name_has_its_role(text, options, unknown, per_row, shared):
    assumptions = read_model([text], **options)
    assert [one.symbol.name for one in assumptions.unknowns] == unknown.split()
    assert [one.symbol.name for one in assumptions.constants if one.per_row] == per_row.split()
    assert [one.symbol.name for one in assumptions.constants if one.is_scalar] == shared.split()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ N(w @ x, s); w ~ N(0, t^2)", "variance=s if it is one too"),
        ("t ~ N(w^T phi(x), 1/beta); w ~ N(0, alpha^-1 I)", "variance=1 / beta"),
        ("y ~ N(m, 1); m ~ N(0, t^2 I)", "m is not beside @"),
        ("y ~ N(w @ x, sigma(x))", "holds no predictor"),
        ("y ~ N(mu(x), 1)", r"f_mu\(x\)"),
        ("y ~ N(0, v); v ~ IG(a, b)", "InverseGamma or InverseGaussian"),
        ("y* = x'β + ε; y = max(0, y*); ε ~ N(0, σ²)", "Censored"),
        ("y ~ N(k(x), 1)", "Unknown function"),
        ("y ~ N(f(x, a, b), 1)", "one name for all its parameters"),
        ("y ~ N(mu, 1); g(mu) = w @ x", "name the function"),
        ("y ~ N(mu, 1); sin(mu) = w @ x", "cannot be solved"),
        ("y ~ N(0, s^2); s^2 ~ N(0, 1)", "cannot take every value"),
        ("y ~ N(m + 1/2x, 1)", "Add brackets"),
        ("y ~ N(a e^-b x, 1)", "Add brackets"),
        ("y_i ~ Poisson(m_i); m_i ~ Gamma(a, b)", "latent variable"),
        ("y_i ~ Bernoulli(p_i)", "p_i is data"),
        ("y_t = r y_{t-1} + e; e ~ N(0, 1)", "another row's value"),
        ("P(y = 1 | x) = sigmoid(w @ x)", "State the distribution itself"),
        ("y ~ N(\beta, 1)", "raw string"),
    ],
)
def test_it_is_refused_with_a_remedy(text, message):
    with pytest.raises(WhylossError, match=message):
        read_model([text])


def test_the_model_keeps_what_was_typed():
    assumptions = read_model(["y ~ N(mu, s^2); log(mu) = w @ phi(x); 1/s^2 ~ Gamma(a, b)"])
    (link,), (prior,) = assumptions.links, assumptions.priors
    assert (str(link.left), str(link.right), str(assumptions.bases)) == ("log(mu)", "eta", "{phi: (x,)}")
    assert (prior.law.subject(prior.variable), str(prior.law.stated)) == (prior.variable**-2, "Gamma(a, b)")


def test_the_mode_is_that_of_the_function_with_the_prior():
    y = np.array([0.5, -1.0, 2.0, 0.3])
    fit = Model("y_i ~ N(0, sigma^2)", "1/sigma^2 ~ Gamma(3, 2)").fit({"y": y})
    assert fit.estimates["sigma"] ** -2 == pytest.approx((3 + 2 - 1) / (2 + y @ y / 2))


def test_a_bounded_prior_on_a_function_bounds_the_unknown():
    (prior,) = read_model(["y ~ N(0, s^2); 1/s^2 ~ Uniform(1/4, 9)"]).priors
    assert (prior.law.support.lower, prior.law.support.upper) == (sp.Rational(1, 3), 2)


def test_options_and_columns_take_a_name_as_it_was_typed():
    fit = Model("y ~ N(β₀ + β₁x₁, 1)", known="β₀").fit({"y": [1.0, 3.0], "x₁": [0.0, 1.0]}, {"β₀": 1})
    assert fit.estimates == {"β_1": pytest.approx(2)}


def test_a_known_constant_is_never_estimated():
    with pytest.raises(WhylossError, match="s has no value"):
        Model("y ~ Normal(m, s)", known="s").fit({"y": [1.0, 2.0, 4.0]})
    with pytest.raises(WhylossError, match="Both known and estimate"):
        Model("y ~ Normal(m, s)", known="s", estimate="s")
