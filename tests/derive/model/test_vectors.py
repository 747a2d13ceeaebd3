"""Shapes and roles of models with vectors, indices and latent variables, and their densities against SciPy."""

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

from whyloss import Distribution, Model, WhylossError
from whyloss.derive.distributions.catalogue import built_in_vectors
from whyloss.derive.maps.array_forms import At, TraceOfRatio
from whyloss.derive.maps.forms import Determinant, InverseForm, SumAlong
from whyloss.derive.model.reading import read_model


def shapes(variables):
    return " ".join(f"{one.symbol}[{','.join(str(plate.size) for plate in one.plates)}]" for one in variables)


@pytest.mark.parametrize(
    ("text", "options", "unknowns", "observed"),
    [
        ("y ~ N(mu, Sigma)", {}, "mu[D] Sigma[D,D]", "y[n,D]"),
        ("y[k] ~ N(W[k] @ x, sigma[k])", {}, "W[D,d_x] sigma[D]", "y[n,D]"),
        ("y ~ Categorical(pi); x | y ~ N(mu[y], Sigma[y])", {}, "pi[K] mu[K,D] Sigma[K,D,D]", "y[n] x[n,D]"),
        ("y ~ Bernoulli(p); x[j] ~ Poisson(r[j, y])", {}, "r[D,K] p[]", "y[n] x[n,D]"),
        ("y ~ Cat(p); x1 ~ Exp(r[y]); age ~ N(m[y], s)", {}, "p[K] r[K] m[K] s[]", "y[n] x1[n] age[n]"),
        ("y = W x + e; e ~ N(0, Sigma)", {"known": ["Sigma"]}, "W[D,d_x]", "y[n,D]"),
        ("y[k] ~ N(W[k] @ x + mu[k], psi[k])", {}, "W[D,d_x] mu[D] psi[D]", "y[n,D]"),
        ("y ~ Categorical(p); p ~ Dirichlet(1)", {}, "p[K]", "y[n]"),
        ("y ~ Bernoulli(sigmoid(U[u] @ (V[a] - V[b])))", {}, "U[G_u,R] V[G_a,R]", "y[n]"),
        ("r ~ N(U[u] @ V[v], s)", {}, "U[G_u,R] V[G_v,R]", "r[n]"),
        ("y ~ Categorical(softmax(W @ x + b))", {}, "W[K,d_x] b[K]", "y[n]"),
        ("y ~ Dirichlet(phi * softmax(W @ x))", {"estimate": ["phi"]}, "W[D,d_x] phi[]", "y[n,D]"),
        ("y ~ N(w @ x + u[g] @ z, 1); u ~ MVN(0, S)", {"latent": ["u"]}, "w[d_x] u[G,d_z] S[d_z,d_z]", "y[n]"),
        (
            "z ~ N(0, I); y ~ N(W @ z + mu, s^2 I)",
            {"latent": ["z"], "per_row": ["z"]},
            "W[D,d_z] mu[D] s[]",
            "z[n,d_z] y[n,D]",
        ),
        ("y_i ~ Poisson(u_i); u_i ~ Gamma(a, b)", {"latent": ["u_i"]}, "a[] b[]", "y_i[n] u_i[n]"),
    ],
)
def test_shapes_come_from_use(text, options, unknowns, observed):
    model = Model(text, **options)
    assert (shapes(model.assumptions.unknowns), shapes(model.assumptions.observations)) == (unknowns, observed)
    assert model.objective.has(sp.Sum)


@pytest.mark.parametrize(
    ("text", "anchored"),
    [
        ("y ~ Bernoulli(sigmoid(s[a] - s[b]))", ["s"]),
        ("y ~ Poisson(exp(a[g] + b[h]))", ["b"]),
        ("y ~ N(m + a[g], 1)", ["a"]),
        ("y ~ N(w @ x + a[g], 1)", []),
        ("y ~ Bernoulli(sigmoid(s[a] - s[b])); s ~ N(0, 1)", []),
    ],
)
def test_an_unknown_is_anchored_where_only_differences_matter(text, anchored):
    assert [one.symbol.name for one in read_model([text]).unknowns if one.anchored] == anchored


def test_an_indexed_unknown_has_the_domain_of_its_entries():
    domains = {one.symbol.name: str(one.domain) for one in read_model(["y ~ Beta(a[g], b[g]/2)"]).named}
    assert domains == {"a": "positive", "b": "positive", "g": "0..inf"}


def test_q_makes_its_variable_latent_and_per_row():
    assumptions = read_model(["z ~ N(0, 1); y ~ N(f(z), sigma); q(z | y) ~ N(m, s)"])
    (q,) = assumptions.variational
    assert assumptions.latent == (q.variable,) and shapes(q.parameters) == "m[n] s[n]"
    assert [factor.variable.name for factor in assumptions.seen] == ["y"]


def test_the_score_covers_each_observed_variable_or_is_refused():
    score = Model("y ~ Bernoulli(p); x ~ N(b*y, 1)").score
    assert [sorted(map(str, entry.atoms(sp.Indexed))) for entry in score] == [["y[i]"], ["x[i]", "y[i]"]]
    with pytest.raises(WhylossError, match="no single formula"):
        _ = Model("y ~ N(mu[g], 1)").score


def evaluated(form, values):
    """A form in numpy. An array's symbol is its typical element, so it is simply the array."""
    parts = lambda: [evaluated(part, values) for part in form.args]  # noqa: E731
    if form.is_Symbol:
        return values[form.name]
    if isinstance(form, SumAlong):
        return np.sum(evaluated(form.args[0], values) * np.ones(3))
    if isinstance(form, At):
        return parts()[0][tuple(parts()[1:])]
    if isinstance(form, InverseForm):
        return parts()[0] @ np.linalg.solve(parts()[1], parts()[0])
    if isinstance(form, TraceOfRatio):
        return np.trace(np.dot(parts()[0], np.linalg.inv(parts()[1])))
    if isinstance(form, Determinant):
        return np.linalg.det(*parts())
    names = sp.symbols(f"v:{len(form.args)}")
    return sp.lambdify(names, form.func(*names), "scipy")(*parts()) if form.args else float(form)


S, T = np.array([[2, 0.3, 0], [0.3, 1, -0.2], [0, -0.2, 0.7]]), np.diag([1.0, 2, 3]) + 0.4
SHARES, COUNTS, A = np.array([0.2, 0.5, 0.3]), np.array([2, 0, 5]), np.array([1.5, 0.4, 3])


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        ("y ~ MVN(mu, Sigma/c)", {"y": A, "mu": SHARES, "c": 2}, stats.multivariate_normal(SHARES, S / 2).logpdf(A)),
        ("y ~ Dirichlet(a[g])", {"y": SHARES, "a": [SHARES, A], "g": 1}, stats.dirichlet(A).logpdf(SHARES)),
        ("y ~ Multinomial(m, p)", {"y": COUNTS, "p": SHARES}, stats.multinomial(7, SHARES).logpmf(COUNTS)),
        ("y ~ DirichletMultinomial(m, a)", {"y": COUNTS, "a": A}, stats.dirichlet_multinomial(A, 7).logpmf(COUNTS)),
        ("y ~ Soft(Categorical(softmax(b)))", {"y": SHARES, "b": A}, SHARES @ special.log_softmax(A)),
        ("y ~ Cat(p); p ~ Dirichlet(2)", {"p": SHARES}, stats.dirichlet([2, 2, 2]).logpdf(SHARES)),
        ("y ~ N(0, Sigma); Sigma ~ IW(5, 2*T)", {"T": T}, stats.invwishart(5, 2 * T).logpdf(S)),
        ("y ~ N(0, Sigma); Sigma ~ IW(nu, 2*I)", {"nu": 4}, stats.invwishart(4, 2 * np.eye(3)).logpdf(S)),
    ],
)
def test_the_derived_nll_is_that_of_scipy(text, values, expected):
    term = Model(text).derivation.terms[-1]
    arrays = {name: np.asarray(value) for name, value in values.items()}
    arrays |= {"Sigma": S, "D": 3, "K": 3, "k": np.arange(3)}
    assert evaluated(term.nll.xreplace(term.factor.forms), arrays) == pytest.approx(-expected, rel=1e-12)


@pytest.mark.parametrize("entry", built_in_vectors(), ids=lambda entry: entry.name)
def test_each_built_in_vector_density_passes_the_checks(entry):
    entry.check()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"density": "prod(y^(a - 1) / gamma(a))"}, "not to 1"),
        ({"density": "a * prod(y)"}, "a is a vector"),
        ({"density": "prod(y/sum(a))"}, "holds another sum"),
        ({"mean": "a"}, "mean gives"),
    ],
)
def test_a_wrong_vector_definition_is_refused(changes, message):
    right = {"density": "gamma(sum(a)) * prod(y^(a - 1) / gamma(a))", "parameters": {"a": "positive vector"}}
    with pytest.raises(WhylossError, match=message):
        Model("y ~ Shares(a)", distributions=[Distribution("Shares", support="simplex", **right | changes)])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("y ~ N(mu[1], 1)", {}, "names such as b1 and b2"),
        ("y ~ N(mu[g] + mu, 1)", {}, "mu is a vector"),
        ("y ~ N(mu[g] + mu[g, h], 1)", {}, "Index it alike"),
        ("y ~ N(mu[g] + g2, 1); g ~ N(0, 1)", {}, "must be one whole number|Nothing is both"),
        ("y ~ Bernoulli(s[a]/(s[a] + s[b]))", {}, "s from its multiples"),
        ("y ~ Poisson(a[g]*b[h])", {}, "tell a and b apart.*inside one exp"),
        ("y ~ Ordered(N(w @ x, s), c)", {"estimate": ["s"]}, "tell w, c and s apart"),
        ("y ~ N(x[g], 1)", {}, "x is data"),
        ("y ~ Multinomial(10, p)", {}, "Write a name there"),
        ("y ~ Categorical(2*p)", {}, "one name or one softmax"),
        ("y ~ Dirichlet(s*m)", {}, "which name"),
        ("y ~ MVN(mu, A + B)", {}, "diagonal covariance"),
        ("y ~ N(mu, Sigma); Sigma ~ Exp(1)", {}, "InverseWishart"),
        ("y ~ Cat(p); p ~ MVN(0, S)", {}, "prior on a vector"),
        ("y ~ Censored(Dirichlet(a), lower=0)", {}, "vector-valued"),
        ("y ~ Soft(Poisson(m))", {}, "two outcomes"),
        ("y ~ Ordered(Poisson(m), c)", {}, "continuous"),
        ("y ~ N(m, s)", {"latent": ["m"]}, "needs a distribution of its own"),
        ("z ~ N(0, 1); y ~ N(z, s); q(z) ~ N(m, s)", {}, "names of its own"),
    ],
)
def test_it_is_refused_with_a_remedy(text, options, message):
    with pytest.raises(WhylossError, match=message):
        read_model([text], **options)
