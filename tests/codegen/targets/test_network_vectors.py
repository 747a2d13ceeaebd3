"""The per-row functions of vectors and mixtures in torch and JAX, against torch.distributions."""

from functools import cache

import numpy as np
import pytest

from whyloss import Model

torch = pytest.importorskip("torch")
laws = torch.distributions

GAUSSIAN = "y ~ MultivariateNormal(mu, Sigma)"
MIXTURE_DENSITY = "z ~ Categorical(softmax(f(x))); y ~ Normal(f_mu(x)[z], exp(f_s(x)[z]))"


@cache
def module(statements, target):
    """With no range, since finding one takes most of the time and is not the point here."""
    return Model(statements, latent="z" if statements.startswith("z") else ()).modules.draft(target)


def drawn(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator, dtype=torch.float64) for shape in shapes]


def covariance(root):
    return root @ root.mT + torch.eye(2)


def mixture_density(y, scores, means, log_scales):
    return laws.MixtureSameFamily(laws.Categorical(logits=scores), laws.Normal(means, log_scales.exp())).log_prob(y)


Y, SHARES = drawn((4, 2))[0], drawn((4, 3))[0].softmax(-1)
CASES = {
    "gaussian": (GAUSSIAN, Y, [(4, 2), (4, 2, 2)], lambda y, mu, S: laws.MultivariateNormal(mu, S).log_prob(y)),
    "dirichlet": ("y ~ Dirichlet(exp(W @ x))", SHARES, [(4, 3)], lambda y, eta: laws.Dirichlet(eta.exp()).log_prob(y)),
    "soft": (
        "y ~ Soft(Categorical(softmax(W @ x)))",
        SHARES,
        [(4, 3)],
        lambda y, eta: (y * eta.log_softmax(-1)).sum(-1),
    ),
    "mixture density": (MIXTURE_DENSITY, Y[:, 0], [(4, 3)] * 3, mixture_density),
}


@pytest.mark.parametrize("target", ["torch", pytest.param("jax", marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients_with_a_row_of_padding(case, target):
    statements, y, shapes, log_density = CASES[case]
    outputs = [covariance(one) if one.ndim == 3 else one for one in drawn(*shapes)]
    wanted = -log_density(y[:3], *(one.requires_grad_()[:3] for one in outputs)).mean()
    slopes = torch.autograd.grad(wanted, outputs)
    y, outputs = y.clone(), [one.detach().clone() for one in outputs]
    y[3] = outputs[-1][3] = np.nan

    def loss(outputs):
        return module(statements, target).nll(y, *outputs, weights=[1, 1, 1, 0], reduction="mean")

    if target == "jax":
        jax, y = pytest.importorskip("jax"), y.numpy()
        with jax.enable_x64(True):
            got, found = jax.jit(jax.value_and_grad(loss))([one.numpy() for one in outputs])
    else:
        got = loss([one.requires_grad_() for one in outputs])
        found = torch.autograd.grad(got, outputs)
    assert got.item() == pytest.approx(wanted.item(), rel=1e-12)
    for one, other in zip(found, slopes, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-12)


def test_bad_values_give_nan_and_bad_shapes_an_error():
    nll = module(GAUSSIAN, "torch").nll
    matrices = torch.tensor([[[2.0, 1], [1, 2]], [[1, 2], [2, 1]], [[2, 1], [0, 2]]])
    losses = nll(Y[:3].float(), torch.zeros(2), matrices)
    assert losses.dtype == torch.float32 and losses.isnan().tolist() == [False, True, True]
    assert module(CASES["dirichlet"][0], "torch").nll([[0.5, 0.6]], [[0.0, 0.0]]).isnan()
    assert nll(Y, torch.zeros(4, 1, 2), matrices[0]).shape == (4,)  # a column of means is no 4 × 4
    with pytest.raises(ValueError, match="mu must end in the axes"):
        nll(Y, torch.zeros(3), matrices[0])
    with pytest.raises(ValueError, match="must have one shape"):
        nll(Y, torch.zeros(2), matrices)


@pytest.mark.slow
def test_the_divergence_of_a_variational_normal():
    kl = module("z ~ Normal(0, 1); y ~ Normal(f(z), sigma); q(z) ~ Normal(m, s)", "torch").kl
    m, s = Y.clone().requires_grad_(), Y.exp().requires_grad_()
    torch.testing.assert_close(kl(m, s), laws.kl_divergence(laws.Normal(m, s), laws.Normal(0.0, 1.0)))
    assert torch.autograd.gradcheck(kl, (m, s))
