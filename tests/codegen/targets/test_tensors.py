"""What is particular to the jax and torch modules."""

from functools import cache

import numpy as np
import pytest

from whyloss import Model, WhylossError

named = cache(Model.load)
Y, ETA = [0.0, 1.0, 5.0], [0.0, 2.0, -1.0]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.fixture(params=["jax", "torch"])
def library(request):
    """(target, a float32 array from numbers, a function's gradient)."""
    module = pytest.importorskip(request.param)
    if request.param == "jax":
        return "jax", lambda values: module.numpy.asarray(values, dtype="float32"), module.grad
    return "torch", lambda values: module.tensor(values, dtype=module.float32), module.func.grad


@pytest.mark.parametrize(("name", "constants"), [("student_t", (3.0, [1.0, 2.0, 3.0])), ("negative_binomial", (2.5,))])
def test_gradcheck_in_the_predictor_and_the_constants(torch, name, constants):
    module = named(name).compile("torch")
    inputs = [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in (ETA, *constants)]

    def loss(*arguments):
        return module.nll(Y, *arguments)

    assert torch.autograd.gradcheck(loss, inputs, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(loss, inputs, check_fwd_over_rev=True, check_batched_grad=True)


def test_every_nesting_of_forward_and_reverse_mode(library):
    target, array, _ = library
    modes = pytest.importorskip("torch.func" if target == "torch" else "jax")
    module = named("cross_entropy").compile(target)
    for outer in (modes.jacfwd, modes.jacrev):
        for inner in (modes.jacfwd, modes.jacrev):
            assert outer(inner(lambda eta: module.nll(0.0, eta)))(array(0.0)) == 0.25
    slopes = modes.vmap(modes.grad(lambda eta, y: module.nll(y, eta)))(array([0.0, -800.0]), array([0.0, 1.0]))
    assert slopes.tolist() == [0.5, -1.0]


def test_torch_compiles_to_one_graph_and_keeps_the_device(torch):
    module = named("student_t").compile("torch")
    y, eta, nu = torch.tensor(Y), torch.tensor(ETA, requires_grad=True), torch.tensor(3.0, requires_grad=True)

    def loss(eta, nu):
        return module.nll(y, eta, nu, 1.0).sum()

    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(*(torch.autograd.grad(f(eta, nu), (eta, nu)) for f in (compiled, loss)))
    assert module.nll(Y, eta.to("meta"), 3.0, 1.0).device.type == "meta"


def test_half_precision_predictors_do_not_round_the_counts(torch):
    eta = torch.tensor([7.0], dtype=torch.bfloat16)
    slope, _ = named("poisson").compile("torch").nll_derivatives(torch.tensor([1097]), eta)
    assert slope.dtype == torch.bfloat16
    assert slope.item() == pytest.approx(np.exp(7) - 1097, rel=1e-2)


def test_jax_under_scan_and_jit_learns_a_constant(jax):
    module, y, eta = named("student_t").compile("jax"), jax.numpy.array(Y), jax.numpy.array(ETA)

    def loss(sigma):
        return jax.lax.scan(lambda total, row: (total + module.nll(*row, 3.0, sigma), None), 0.0, (y, eta))[0]

    squares = (np.array(Y) - ETA) ** 2 / 3
    assert jax.jit(jax.grad(loss))(1.0) == pytest.approx(np.sum(1 - 4 * squares / (1 + squares)), rel=1e-5)


@pytest.mark.parametrize(
    ("name", "y", "constants"),
    [
        ("probit", 1, ()),
        ("negative_binomial", 39, (6e16,)),
        ("beta", 0.25, (3,)),
    ],
)
def test_float32_is_kept_and_right_in_the_tails(library, name, y, constants):
    target, array, _ = library
    eta = [-800.0, -95.0, -40.0, -8.0, 0.0, 8.0, 25.0, 95.0, 800.0]
    found = []
    for module, at in ((named(name).compile(target), array(eta)), (named(name).compile(), eta)):
        found.append([module.nll(y, at, *constants), *module.nll_derivatives(y, at, *constants)])
    for got, wanted in zip(*found, strict=True):
        assert got.dtype == array(0.0).dtype
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-4)


def test_a_derivative_that_does_not_exist_is_refused(library):
    target, array, grad = library
    censored = Model("y ~ Censored(Normal(w @ x, 1), lower=a)").compile(target)
    tweedie, eta = named("tweedie").compile(target), array(0.5)
    for culprit, function in [
        ("in a", lambda a: censored.nll(1.0, eta, a)),
        ("in y", lambda y: censored.nll(y, eta, 0.0)),
        ("in phi", lambda phi: tweedie.nll(1.0, eta, phi, 1.5)),
        ("beyond the second", grad(grad(lambda eta: censored.nll(1.0, eta, 0.0)))),
    ]:
        with pytest.raises(ValueError, match=culprit):
            grad(function)(array(1.0))


def test_bad_values_give_nan_and_bad_shapes_an_error(library):
    target, array, _ = library
    module = named("cross_entropy").compile(target)
    assert np.isnan(np.asarray(module.nll([1, -1, 0.5], array(ETA)))).tolist() == [False, True, True]
    with pytest.raises(ValueError, match="y must be in .* but is -1"):
        module.check_data(array([1, -1]))
    assert module.nll([1, 0, 1], array(ETA)[:, None]).shape == (3,)
    with pytest.raises(ValueError, match="must have one shape"):
        module.nll([1, 0], array(ETA))
    value, gradient = module.value_and_gradient(array([0.0]), [[2.0], [1.0]], [1, -1], weights=[3, 0])
    assert (float(value), gradient.tolist()) == (pytest.approx(3 * np.log(2)), [-3.0])


def test_quadrature_primitives_and_a_multivariate_prior(torch):
    model = Model("y ~ RightCensored(Gamma(k, k / exp(w @ x)), event)", "w ~ MultivariateNormal(m, S)")
    arguments = [0.5, -1], [[1, 2], [3, -4]], [0.3, 900], 2.5, [0, 0], [0, 1], [[2, 1], [1, 3]]
    got, wanted = (model.compile(target).neg_log_posterior(*arguments) for target in ("torch", "numpy"))
    assert got.item() == pytest.approx(wanted, rel=1e-12)


def test_a_function_that_the_library_lacks_is_reported():
    with pytest.raises(WhylossError, match="torch has besseli only"):
        Model("y ~ Normal(besseli(3, exp(w @ x)), 1)").source("torch")
