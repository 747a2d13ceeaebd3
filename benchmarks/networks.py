"""A float32 loss with its gradient, in eager PyTorch and in jitted JAX, against a few hand-written lines.

Run `python benchmarks/networks.py [torch] [jax]`. The hand-written forms give the same value, and check nothing.
"""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from harness import Race, machine, race, report

from whyloss import Model

ROWS = (256, 4_096, 100_000)
HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


@dataclass(frozen=True)
class Case:
    """`by_hand` takes the library's functions, the response and the predictors, and gives the mean loss."""

    model: str
    draw: Callable[[np.random.Generator, Any], Any]  # the response, given the first predictor
    by_hand: Callable[..., Any]
    constants: tuple[float, ...] = ()
    predictors: int = 1
    classes: int = 0


def learned_variance(f: Any, y: Any, mean: Any, log_sigma: Any) -> Any:
    z = (y - mean) * f.exp(-log_sigma)
    return (0.5 * z**2 + log_sigma + HALF_LOG_TWO_PI).mean()


def student_t(f: Any, y: Any, eta: Any, nu: float = 3.0, sigma: float = 2.0) -> Any:
    constant = math.lgamma(nu / 2) - math.lgamma((nu + 1) / 2) + 0.5 * math.log(nu * math.pi) + math.log(sigma)
    return ((nu + 1) / 2 * f.log1p(((y - eta) / sigma) ** 2 / nu) + constant).mean()


def poisson(f: Any, y: Any, eta: Any) -> Any:
    return (f.exp(eta) - y * eta + f.lgamma(y + 1)).mean()


def negative_binomial(f: Any, y: Any, eta: Any, r: float = 4.0) -> Any:
    logit = eta - math.log(r)
    constant = f.lgamma(y + 1) + math.lgamma(r) - f.lgamma(y + r)
    return ((y + r) * f.softplus(logit) - y * logit + constant).mean()


def gamma(f: Any, y: Any, eta: Any, k: float = 2.0) -> Any:
    return (k * (eta + y * f.exp(-eta)) - (k - 1) * f.log(y) + (math.lgamma(k) - k * math.log(k))).mean()


def cross_entropy(f: Any, y: Any, eta: Any) -> Any:
    return (f.softplus(eta) - y * eta).mean()


def probit(f: Any, y: Any, eta: Any) -> Any:
    return -f.log_ndtr((2 * y - 1) * eta).mean()


def softmax(f: Any, y: Any, eta: Any) -> Any:
    return f.cross_entropy(eta, y)


CASES = (
    Case("learned_variance", lambda random, eta: random.normal(eta), learned_variance, predictors=2),
    Case("student_t", lambda random, eta: eta + random.standard_t(3, len(eta)), student_t, (3.0, 2.0)),
    Case("poisson", lambda random, eta: random.poisson(np.exp(eta)).astype(float), poisson),
    Case("negative_binomial", lambda random, eta: random.poisson(np.exp(eta)).astype(float), negative_binomial, (4.0,)),
    Case("gamma", lambda random, eta: random.gamma(2.0, np.exp(eta) / 2), gamma, (2.0,)),
    Case("cross_entropy", lambda random, eta: (random.logistic(eta) > 0).astype(float), cross_entropy),
    Case("probit", lambda random, eta: (random.normal(eta) > 0).astype(float), probit),
    Case("softmax", lambda random, eta: random.integers(10, size=len(eta)), softmax, classes=10),
)


def data(case: Case, rows: int) -> list[Any]:
    """The response, and then the predictors."""
    random = np.random.default_rng(0)
    predictors = [random.normal(size=(rows, case.classes) if case.classes else rows) for _ in range(case.predictors)]
    arrays = case.draw(random, predictors[0]), *predictors
    return [array.astype(np.float32) if array.dtype == float else array for array in arrays]


@cache
def ours(case: Case, target: str) -> Callable[..., Any]:
    nll = Model.load(case.model).compile(target).nll
    return lambda y, *predictors: nll(y, *predictors, *case.constants).mean()


def in_torch(case: Case, rows: int) -> list[Callable[[], Any]]:
    """Our step, and the hand-written one."""
    import torch
    from torch.nn import functional

    f = SimpleNamespace(exp=torch.exp, log=torch.log, log1p=torch.log1p, lgamma=torch.lgamma)
    f.softplus, f.cross_entropy, f.log_ndtr = functional.softplus, functional.cross_entropy, torch.special.log_ndtr
    y, *predictors = map(torch.from_numpy, data(case, rows))
    predictors = [predictor.requires_grad_() for predictor in predictors]

    def step(loss: Callable[..., Any]) -> tuple[Any, ...]:
        for predictor in predictors:
            predictor.grad = None
        value = loss(y, *predictors)
        value.backward()
        return value.detach(), *(predictor.grad for predictor in predictors)

    return [lambda: step(ours(case, "torch")), lambda: step(lambda *arrays: case.by_hand(f, *arrays))]


def in_jax(case: Case, rows: int) -> list[Callable[[], Any]]:
    """Our step, and the hand-written one."""
    import jax
    import jax.numpy as jnp
    from jax.scipy import special

    f = SimpleNamespace(exp=jnp.exp, log=jnp.log, log1p=jnp.log1p, lgamma=special.gammaln)
    f.softplus, f.log_ndtr = jax.nn.softplus, special.log_ndtr
    f.cross_entropy = lambda eta, y: -jnp.take_along_axis(jax.nn.log_softmax(eta), y[:, None], -1).mean()
    y, *predictors = map(jnp.asarray, data(case, rows))

    def step(loss: Callable[..., Any]) -> Callable[[], Any]:
        both = jax.jit(jax.value_and_grad(lambda predictors, y: loss(y, *predictors)))
        return lambda: tuple(jax.tree.leaves(jax.block_until_ready(both(predictors, y))))

    return [step(ours(case, "jax")), step(lambda *arrays: case.by_hand(f, *arrays))]


LIBRARIES = {"torch": in_torch, "jax": in_jax}


def races(target: str) -> Iterator[Race]:
    for case in CASES:
        for rows in ROWS:
            our_step, by_hand = LIBRARIES[target](case, rows)
            yield race(f"{case.model}, {rows:,} rows", {target: our_step}, {"by hand": by_hand}, tolerance=1e-4)


def main(targets: list[str]) -> None:
    print(machine())
    for target in targets or LIBRARIES:
        report(f"A loss and its gradient in {target}", races(target), [target])


if __name__ == "__main__":
    main(sys.argv[1:])
