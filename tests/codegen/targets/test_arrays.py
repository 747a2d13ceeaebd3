"""Modules for vectors, indices and latent variables, beside SciPy."""

import inspect
import tracemalloc
from collections import Counter
from functools import cache

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

from whyloss import Model
from whyloss.codegen.loading import load_module
from whyloss.codegen.targets.library import RUNTIME, read_routines

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)
LABELS, Y = np.arange(30) % 2, RNG.normal(size=(30, 3))
UNKNOWNS = {"p": [0.25, 0.75], "mu": RNG.normal(size=(2, 3)), "Sigma": [np.eye(3) + 0.5, np.diag([1.0, 2, 3]) - 0.2]}
JOINT = np.column_stack(
    [np.log(p) + stats.multivariate_normal(mu, cov).logpdf(Y) for p, mu, cov in zip(*UNKNOWNS.values(), strict=True)]
)
MODELS = {
    "qda": (["y ~ Categorical(p)", "x ~ MultivariateNormal(mu[y], Sigma[y])"], {}),
    "mixture": (["z ~ Categorical(p)", "y ~ MultivariateNormal(mu[z], Sigma[z])"], {"latent": "z"}),
    "coins": (["z ~ Categorical(p)", "y ~ Binomial(m, theta[z])"], {"latent": "z"}),
    "gammas": (["z ~ Categorical(p)", "y ~ Gamma(k[z], r[z])"], {"latent": "z"}),
    "ranking": (["y ~ Bernoulli(sigmoid(s[a] - s[b]))", "s ~ Normal(0, 1)"], {}),
    "factors": (["r ~ Normal(U[u] @ V[v], 1)"], {}),
    "counts": (["y ~ Multinomial(m, p)"], {}),
    "wishart": (["y ~ MultivariateNormal(0, Sigma)", "Sigma ~ InverseWishart(nu, S)"], {}),
    "shares": (["y ~ Dirichlet(exp(W @ x))"], {}),
}


@cache
def model(name):
    statements, options = MODELS[name]
    return Model(*statements, **options)


def draft(name):
    """The module before any range is sought, which is quick to make."""
    return model(name).modules.draft()


def test_a_generative_classifier_has_the_joint_density_and_its_closed_form():
    qda, wanted = draft("qda"), -JOINT[np.arange(30), LABELS]
    params = qda.pack(**UNKNOWNS)
    assert params[8:14] == approx(np.linalg.cholesky(UNKNOWNS["Sigma"][0])[np.tril_indices(3)])
    assert qda.neg_log_posterior(params, LABELS, Y) == approx(wanted.sum(), rel=1e-13)
    operands = UNKNOWNS["p"], UNKNOWNS["mu"][LABELS], np.array(UNKNOWNS["Sigma"])[LABELS]
    assert qda.nll(LABELS, Y, *operands) == approx(wanted, rel=1e-13)
    best = qda.solve(LABELS, Y)
    assert qda.unpack(best, LABELS, Y)["Sigma"][1] == approx(np.cov(Y[1::2].T, bias=True))
    assert qda.gradient(best, LABELS, Y) == approx(0, abs=1e-10)
    assert qda.objective(-params, LABELS, Y) == np.inf


def test_an_inverse_wishart_prior_has_every_constant():
    module, covariance, scale = draft("wishart"), *UNKNOWNS["Sigma"]
    wanted = stats.multivariate_normal(np.zeros(3), covariance).logpdf(Y).sum()
    wanted += stats.invwishart(5, scale).logpdf(covariance)
    assert module.neg_log_posterior(module.pack(covariance), Y, 5, scale) == approx(-wanted, rel=1e-13)
    with pytest.raises(ValueError, match="nu must be in"):
        module.neg_log_posterior(module.pack(covariance), Y, 1.5, scale)


def test_a_share_of_zero_is_fine_where_it_has_no_count():
    module = draft("counts")
    assert module.nll([3, 0, 1], [0.5, 0, 0.5]) == approx(-stats.multinomial(4, [0.5, 0, 0.5]).logpmf([3, 0, 1]))
    assert module.gradient([1, 0, 1], [[3, 0, 1]]) == approx([-1, 2, 1])
    assert module.objective([1, 0, 1], [[3, 1, 1]]) == np.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, at: m.objective(at, LABELS + 0.5, Y), "y must be in 0..inf"),
        (lambda m, at: m.objective(at, LABELS * 2, Y), "params has 20 entries, but needs 30"),
        (lambda m, at: m.objective(at, LABELS * 2, Y, sizes={"y": 2}), "y must be from 0 to 1, but is 2 at index 1"),
        (lambda m, at: m.objective(at, LABELS, Y[:, 0]), r"x must have shape \(n, D\)"),
        (lambda m, at: m.objective(at, LABELS, Y[1:]), r"x must have shape \(30, None\)"),
        (lambda m, at: m.objective(at, LABELS, Y * np.nan), "x must be finite"),
        (lambda m, at: m.objective(at, LABELS, Y, sizes={"q": 2}), "sizes can give"),
        (lambda m, at: m.pack(**UNKNOWNS | {"p": [0.5, 0.6]}), "The sum of p must be 1"),
        (lambda m, at: m.pack(**UNKNOWNS | {"Sigma": np.ones((2, 3, 3))}), "Sigma must be symmetric and positive"),
        (lambda m, at: m.unpack(at), "do not show the size of K or D"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(draft("qda"), draft("qda").pack(**UNKNOWNS))


def test_sizes_come_from_the_flat_array_where_only_one_is_open():
    factors, ranking = draft("factors"), draft("ranking")
    U, V = RNG.normal(size=(3, 2)), RNG.normal(size=(4, 2))
    assert factors.objective(factors.pack(U, V), [1, 2], [0, 2], [3, 1]) == approx(
        (1 - U[0] @ V[3]) ** 2 + (2 - U[2] @ V[1]) ** 2
    )
    assert ranking.gradient(np.zeros(5), [1], [0], [1], 1.0).tolist() == [-0.5, 0.5, 0, 0, 0]


def test_many_levels_need_no_matrix_of_dummies():
    levels, (a, b) = 100_000, RNG.integers(100_000, size=(2, 200_000))
    skills, wins = RNG.normal(size=levels), RNG.integers(2, size=200_000)
    module = draft("ranking")
    tracemalloc.start()
    gradient = module.gradient(skills, wins, a, b, 0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    miss = special.expit(skills[a] - skills[b]) - wins
    np.testing.assert_allclose(
        gradient, np.bincount(a, miss, levels) - np.bincount(b, miss, levels) + skills, atol=1e-12
    )
    assert peak < 100 * skills.nbytes


def test_the_hessian_is_the_same_through_sparse_jacobians():
    module, (a, b) = draft("ranking"), RNG.integers(70, size=(2, 300))
    skills, wins = RNG.normal(size=70), RNG.integers(2, size=300)
    design = np.eye(70)[a] - np.eye(70)[b]
    curvature = stats.logistic.pdf(design @ skills)
    assert module.hessian(skills, wins, a, b, 0.5) == approx(design.T * curvature @ design + np.eye(70), abs=1e-13)


def test_a_mixture_has_the_marginal_likelihood_and_the_textbook_em_step():
    module, shares = draft("mixture"), special.softmax(JOINT, axis=1)
    assert module.objective(module.pack(**UNKNOWNS), Y) == approx(-special.logsumexp(JOINT, axis=1).sum(), rel=1e-13)
    assert module.nll(Y, *UNKNOWNS.values()) == approx(-special.logsumexp(JOINT, axis=1), rel=1e-13)
    after = module.em_step(**UNKNOWNS, y=Y)
    assert after["p"] == approx(shares.mean(axis=0))
    assert after["Sigma"][0] == approx(np.cov(Y.T, aweights=shares[:, 0], bias=True))


def test_a_class_whose_share_is_zero_still_has_a_slope():
    module, densities = draft("coins"), stats.binom.pmf(7, 10, [0.6, 0.3])
    assert module.gradient([1, 0, 0.6, 0.3], [7], 10)[1] == approx(1 - densities[1] / densities[0])
    assert module.objective([1, 1, 0.6, 1.3], [7], 10) == np.inf


def test_em_with_no_closed_form_never_raises_the_objective():
    module, y = draft("gammas"), np.r_[RNG.gamma(2, 1, 60), RNG.gamma(30, 0.5, 40)]
    unknowns, values = {"p": [0.5, 0.5], "k": [1.0, 3.0], "r": [1.0, 0.2]}, []
    for _ in range(25):
        unknowns = module.em_step(**unknowns, y=y)
        values.append(module.objective(module.pack(**unknowns), y))
    assert np.all(np.diff(values) <= 1e-12)
    assert unknowns["p"] == approx([0.6, 0.4], abs=0.02)


def test_a_latent_number_with_a_closed_form_is_integrated_out():
    module = Model("y ~ Poisson(mu*u)", "u ~ Gamma(r, r)", latent="u", per_row="u").modules.draft()
    assert module.nll([0, 4], 2.0, 3.0) == approx(-stats.nbinom.logpmf([0, 4], 3, 0.6))


def test_a_variational_model_has_its_divergence():
    module = Model("z ~ Normal(0, 1)", "y ~ Normal(f(z), sigma)", "q(z) ~ Normal(m, s)", latent="z").modules.draft()
    assert module.kl(Y, 2.0) == approx((Y**2 + 3) / 2 - np.log(2))
    with pytest.raises(ValueError, match="s must be positive"):
        module.kl(0.0, -1.0)


def test_both_ends_of_an_interval_stand_where_the_response_would():
    model = Model("y ~ IntervalCensored(Logistic(w @ x, s), lower=lo, upper=hi)")
    assert list(inspect.signature(model.compile().nll).parameters) == ["lo", "hi", "eta", "s"]
    assert model.compile().nll(-np.inf, 1.0, 1.0, 2.0) == approx(np.log(2))


def test_no_two_runtime_files_define_one_name():
    """A module gets only the first, whichever its code meant."""
    paths = [
        path
        for path in [*RUNTIME.glob("*.py"), *RUNTIME.glob("vectors/*.py"), *RUNTIME.glob("compiled/*.py")]
        if path.stem != "library_tails"
    ]
    counts = Counter(routine.name for path in paths for routine in read_routines(path)[0])
    assert [name for name, count in counts.items() if count > 1] == []


@pytest.mark.parametrize(
    "name", ["counts", *(pytest.param(name, marks=pytest.mark.slow) for name in ("mixture", "factors", "shares"))]
)
def test_it_is_verified(name):
    assert model(name).verify().ok


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "right", "wrong", "quantity"),
    [
        ("wishart", "(first - (first @ first.swapaxes(-1, -2)) * lower)", "first", "nll_derivatives, second"),
        ("wishart", "places[np.tril_indices(size)]", "places[np.triu_indices(size)[::-1]]", "objective"),
        ("ranking", "return losses[covered].sum(-1)", "return losses.sum(-1)", "penalty_term"),
        ("ranking", "map(np.add, totals, terms)", "terms", "objective"),
        ("counts", "{(0, 0): 2.0 * inverse**3}", "{}", "hessian"),
        ("coins", "responsibilities.T * weights", "responsibilities.T", "em_step"),
        ("coins", "{(0, 1): ratios, (1, 1): terms}", "{(1, 1): terms}", "hessian"),
        ("gammas", "return params + step", "return params", "em_step"),
    ],
)
def test_a_planted_fault_is_found(name, right, wrong, quantity):
    source = model(name).source()
    assert right in source
    report = model(name).modules.report(load_module(source.replace(right, wrong), "numpy"), "numpy")
    assert quantity in {miss.quantity for miss in report.misses}
