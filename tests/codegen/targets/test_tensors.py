"""What is particular to the jax and torch modules."""

import io
import pickle
from functools import cache

import numpy as np
import pytest

from whyloss import Model, WhylossError
from whyloss.codegen.loading import load_module

named = cache(Model.load)
Y, ETA = [0.0, 1.0, 5.0], [0.0, 2.0, -1.0]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.fixture(params=[pytest.param("jax", marks=pytest.mark.slow), "torch"])
def library(request):
    """(target, a float32 array from numbers, a function's gradient)."""
    module = pytest.importorskip(request.param)
    if request.param == "jax":
        return "jax", lambda values: module.numpy.asarray(values, dtype="float32"), module.grad
    return "torch", lambda values: module.tensor(values, dtype=module.float32), module.func.grad


@pytest.mark.slow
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


@pytest.mark.slow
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
        pytest.param("negative_binomial", 39, (6e16,), marks=pytest.mark.slow),
        pytest.param("beta", 0.25, (3,), marks=pytest.mark.slow),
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


def test_a_column_stays_a_column(library):
    target, array, _ = library
    module, column = named("cross_entropy").compile(target), array([[0.0], [1.0], [1.0]])
    assert module.nll(column, column).shape == module.nll(column, column, weights=column).shape == (3, 1)
    assert module.nll(column, column, weights=column[:, 0]).shape == (3,)


def test_weights_and_reductions(library):
    target, array, _ = library
    module, y, eta = named("cross_entropy").compile(target), array([[0, 1, 1], [1, 0, 1]]), array([ETA, Y])
    each, weights = np.asarray(module.nll(y, eta)), np.array([[1.0], [3.0]])
    assert float(module.nll(y, eta, weights=weights, reduction="sum")) == pytest.approx((each * weights).sum())
    assert float(module.nll(y, eta, weights=weights, reduction="mean")) == pytest.approx((each * weights).sum() / 12)
    assert np.isnan(float(module.nll(y, eta, weights=-weights, reduction="mean")))
    with pytest.raises(ValueError, match="reduction must be"):
        module.nll(y, eta, reduction="average")


@pytest.mark.parametrize(
    ("name", "y", "eta"),
    [
        ("poisson", [3.0, np.nan, 2.0, -1.0], [0.5, 0.0, 1e4, np.nan]),
        ("softmax", [1.0, -100.0, 2.0, np.nan], [[0.0, 1.0], [2.0, 3.0], [0.0, 1.0], [np.nan, np.inf]]),
    ],
)
def test_padding_puts_no_nan_in_a_gradient_and_a_bad_row_does(library, name, y, eta):
    target, array, grad = library
    nll, y, eta = named(name).compile(target).nll, array(y), array(eta)
    ways = [grad]
    if target == "torch":
        torch = pytest.importorskip("torch")
        ways.append(lambda f: lambda at: torch.autograd.grad(f(at := at.clone().requires_grad_()), at)[0])
    for way in ways:
        wanted = np.zeros(eta.shape)
        wanted[:1] = way(lambda at: nll(y[:1], at).sum())(eta[:1])
        for total in (lambda at: nll(y, at)[0], lambda at: nll(y, at, weights=[2, 0, 0, 0], reduction="mean")):
            np.testing.assert_allclose(way(total)(eta), wanted, rtol=1e-5)
        assert np.isnan(np.asarray(way(lambda at: nll(y, at)[1])(eta))[1]).any()


def test_float32_keeps_its_digits_at_large_counts_and_scores(library):
    target, array, _ = library
    y = [3.0, 120.0, 1e6] * 700
    eta = np.log(np.array(y, dtype=np.float32))
    for rows in (slice(0, None, 3), slice(None)):
        got = named("poisson").compile(target).nll(array(y[rows]), array(eta[rows]))
        np.testing.assert_allclose(got, named("poisson").compile().nll(y[rows], eta[rows]), rtol=2e-6)
    losses = named("softmax").compile(target).nll([0, 0], array([[1e4, 1e4, 1e4], [30.0, 0.0, 0.0]]))
    np.testing.assert_allclose(losses, [np.log(3), 2 * np.exp(-30)], rtol=1e-5)


def test_a_float32_response_meets_its_limit(torch):
    model = Model("y ~ Censored(Normal(w @ x, 1), lower=a)")
    for eta in (0.0, 1e10):
        got = model.compile("torch").nll(torch.tensor([0.1]), torch.tensor([eta]), 0.1)
        assert got.item() == pytest.approx(model.compile().nll(0.1, eta, 0.1)[0], rel=1e-5)


def test_the_fused_class_scores_have_second_derivatives(torch):
    nll, labels = named("softmax").compile("torch").nll, torch.tensor([2, 0])
    scores = torch.tensor([ETA, Y], dtype=torch.float64, requires_grad=True)
    torch.testing.assert_close(nll(labels, scores), torch.nn.functional.cross_entropy(scores, labels, reduction="none"))
    assert torch.autograd.gradcheck(lambda at: nll(labels, at), scores, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(lambda at: nll(labels, at), scores)


def test_autocast_gives_float32(torch):
    zero = torch.zeros(1, dtype=torch.bfloat16)
    with torch.autocast("cpu", torch.bfloat16):
        got = named("student_t").compile("torch").nll(torch.tensor([400.0]), zero, 3.0, 1.0)
    assert got.dtype == torch.float32
    assert got.item() == pytest.approx(named("student_t").compile().nll(400.0, 0.0, 3.0, 1.0)[0], rel=1e-6)


def test_the_loss_module_learns_saves_and_exports(torch):
    module, inputs = named("student_t").compile("torch"), (torch.tensor(Y), torch.tensor(ETA))
    loss = module.Loss(nu=3.0, sigma=torch.nn.Parameter(torch.tensor(2.0)))
    value = loss(*inputs)
    value.backward()
    torch.testing.assert_close(value, module.nll(*inputs, 3.0, 2.0).mean())
    assert list(loss.state_dict()) == ["sigma"] and loss.sigma.grad != 0
    assert pickle.loads(pickle.dumps(loss))(*inputs) == value
    saved = io.BytesIO()
    torch.export.save(torch.export.export(loss, inputs), saved)
    torch.testing.assert_close(torch.export.load(io.BytesIO(saved.getvalue())).module()(*inputs), value)
    with pytest.raises(ValueError, match="sigma has no value"):
        module.Loss(nu=3.0)(*inputs)


@pytest.mark.slow
def test_a_brief_module_has_the_derivatives_of_the_whole_one(library):
    target, array, grad = library
    modes = pytest.importorskip("torch.func" if target == "torch" else "jax")
    model = named("student_t") if target == "jax" else Model("y ~ Normal(nu * (w @ x), sigma)")
    assert "_nll_in_constants" not in model.source(target, functions=["nll"])
    found = []
    for module in (model.compile(target, functions=["nll"]), model.compile(target)):

        def total(at, nll=module.nll):
            return nll(array(Y), at[:3], at[3], at[4]).sum()

        at = array([*ETA, 3.0, 2.0])
        found.append(np.r_[total(at), grad(total)(at), np.ravel(modes.hessian(total)(at))])
    np.testing.assert_allclose(*found, rtol=1e-4, atol=1e-5)


@pytest.mark.slow
def test_verification_finds_float32_used_where_it_is_not_accurate(torch):
    model = named("poisson")
    source = model.source("torch")
    planted = source.replace("dtype = torch.float32 if valid is None", "dtype = torch.float16 if valid is None")
    assert planted != source
    misses = model.modules.report(load_module(planted, "torch"), "torch").misses
    assert misses and all("float32" in miss.quantity for miss in misses)


def test_an_unspecified_function_gets_the_per_row_functions(library):
    target, array, _ = library
    module = Model("y ~ Normal(f(x, theta), 1)").compile(target)
    assert not hasattr(module, "objective")
    assert module.nll_derivatives(array(Y), array(ETA))[0].tolist() == [0.0, 1.0, -6.0]
