"""Losses in torch and JAX with their autodiff, and boosters' objectives."""

from functools import cache

import numpy as np
import pytest
from scipy.special import softmax

from whyloss import Model, WhylossError

named = cache(Model.load)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_a_torch_loss_is_audited_with_its_autodiff(torch):
    audit = named("poisson").check(lambda y, eta: eta.exp() - y * eta, library="torch")
    assert (audit.verdict, audit.quantities, audit.notes) == ("equal", ("loss", "gradient"), ())
    detached = named("poisson").check(lambda y, eta: eta.exp().detach() - y * eta, library="torch")
    assert detached.counterexample.quantity == "gradient" and "detach" in detached.cause


def test_a_loss_with_right_values_can_have_a_wrong_slope_at_zero(torch):
    def loss(y, eta):
        return eta.clamp(min=0) - y * eta + (-eta.abs()).exp().log1p()

    audit = named("cross_entropy").check(loss, library="torch")
    assert not audit.ok and {example.inputs["eta"] for example in audit.counterexamples} == {0}


@pytest.mark.slow
def test_a_wrong_second_derivative_is_only_a_note(torch):
    def loss(y, eta):
        return torch.maximum(eta, torch.zeros(())) - y * eta + (-eta.abs()).exp().log1p()

    audit = named("cross_entropy").check(loss, library="torch")
    assert audit.ok and "eta = 0, the autodiff Hessian is 0, where 0.25 is right" in audit.notes[0]


@pytest.mark.slow
def test_torchs_own_cross_entropy(torch):
    audit = named("softmax").check(lambda y, eta: torch.nn.functional.cross_entropy(eta, y), library="torch")
    assert audit.verdict == "equivalent" and "mean over the rows" in audit.notes[0]


@pytest.mark.slow
def test_jax_finds_the_nan_that_where_lets_through():
    jnp = pytest.importorskip("jax.numpy")
    model = named("cross_entropy")
    assert model.check(lambda y, eta: jnp.logaddexp(0, eta) - y * eta, library="jax").verdict == "equal"

    def guarded(y, eta):
        return jnp.where(eta > 40, eta, jnp.log1p(jnp.exp(eta))) - y * eta

    assert "0·inf is NaN" in model.check(guarded, library="jax").cause
    assert model.check(guarded, library="jax", within=100).ok


@pytest.mark.parametrize(
    "objective",
    [
        lambda scores, data: (data.get_weight() * (np.exp(scores) - data.get_label()), np.exp(scores)),
        lambda y, scores: (np.exp(scores) - y, np.exp(scores)),
        lambda y, scores, weight: (weight * (np.exp(scores) - y), weight * np.exp(scores)),
    ],
)
def test_an_objective_in_each_convention(objective):
    assert named("poisson").check(objective=objective).verdict == "equal"


def test_a_constant_hessian_in_an_objective_is_found():
    audit = named("poisson").check(objective=lambda y, scores: (np.exp(scores) - y, 1.0))
    assert {example.quantity for example in audit.counterexamples} == {"hessian"}


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.slow
def test_an_objective_for_classes_may_return_flat_arrays(order):
    def objective(scores, data):
        p = softmax(scores, axis=1)
        return (p - np.eye(3)[data.get_label().astype(int)]).ravel(order), (p * (1 - p)).ravel(order)

    assert named("softmax").check(objective=objective).ok


def test_within_covers_its_range_up_to_the_end():
    def clipped(y, scores):
        mean = np.exp(np.clip(scores, -28, 28))
        return mean - y, mean

    model = named("poisson")
    assert "eta from -28 to 28" in model.check(objective=clipped, within=28).coverage
    assert [model.check(objective=clipped, within=size).ok for size in (0.5, 28, 29, None)] == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("poisson", {"loss": np.subtract, "library": "tensorflow"}, "numpy, torch or jax"),
        ("poisson", {"loss": np.subtract, "within": -1}, "within is the largest size"),
        ("poisson", {"objective": lambda y, scores: scores - y}, r"must return \(gradient, Hessian\)"),
        ("ordinal", {"objective": lambda y, scores: (y, y)}, "also estimates c"),
    ],
)
def test_bad_requests_name_the_remedy(name, arguments, message):
    with pytest.raises(WhylossError, match=message):
        named(name).check(**arguments)
