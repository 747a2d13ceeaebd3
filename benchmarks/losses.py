"""Generated losses: numpy's beside careful hand-written numpy, and numba's beside Cython and jitted float64 JAX."""

import argparse
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from handwritten_numpy import HANDWRITTEN, nll_derivatives, value_and_gradient
from harness import Race, duration, machine, race, report, summarise
from jax.scipy.special import log_ndtr
from sklearn._loss import AbsoluteError, HalfBinomialLoss, HalfPoissonLoss, HalfSquaredError
from sklearn.linear_model._linear_loss import LinearModelLoss

import whyloss

jax.config.update("jax_enable_x64", True)

SHAPES = (
    (200, 5, "C"),
    (5_000, 20, "F"),
    (20_000, 200, "C"),
    (200_000, 50, "F"),
    (2_000_000, 5, "C"),
    (1_000_000, 20, "C"),
)
ROW_COUNTS = (200, 20_000, 200_000, 2_000_000)
LOMAX = whyloss.Distribution("Lomax", "a/s * (1 + y/s)^(-(a + 1))", "[0, inf)", {"a": "positive", "s": "positive"})


@dataclass(frozen=True)
class Case:
    """`loss` is the row's term of J as a careful person writes it in JAX, and `weight` its factor in -log p."""

    statements: tuple[str, ...]
    draw: Callable[[np.random.Generator, Any], Any]
    loss: Callable[[Any, Any], Any]
    whole: dict[str, float] = field(default_factory=dict)
    per_row: dict[str, float] = field(default_factory=dict)
    weight: float = 1.0
    cython: Any = None
    cython_factor: float = 1.0


CASES = {
    "logistic": Case(
        ("y ~ Bernoulli(sigmoid(w @ x))",),
        lambda rng, eta: 1.0 * (rng.logistic(size=len(eta)) < eta),
        lambda y, eta: jax.nn.softplus((1 - 2 * y) * eta),
        cython=HalfBinomialLoss,
    ),
    "Poisson": Case(
        ("y ~ Poisson(exp(w @ x))",),
        lambda rng, eta: 1.0 * rng.poisson(np.exp(eta)),
        lambda y, eta: jnp.exp(eta) - y * eta,
        cython=HalfPoissonLoss,
    ),
    "probit": Case(
        ("y ~ Bernoulli(Phi(w @ x))",),
        lambda rng, eta: 1.0 * (rng.normal(size=len(eta)) < eta),
        lambda y, eta: -log_ndtr((2 * y - 1) * eta),
    ),
    "Student-t": Case(
        ("y ~ StudentT(nu, w @ x, sigma)",),
        lambda rng, eta: eta + rng.standard_t(4, len(eta)),
        lambda y, eta: jnp.log1p((y - eta) ** 2 / 4),
        {"nu": 4.0, "sigma": 1.0},
        {"nu": 4.0, "sigma": 1.0},
        weight=2.5,
    ),
    "negative binomial": Case(
        ("y ~ NegativeBinomial(exp(w @ x), r)",),
        lambda rng, eta: 1.0 * rng.negative_binomial(3, 3 / (3 + np.exp(eta))),
        lambda y, eta: (y + 3) * jax.nn.softplus(eta - np.log(3)) - y * eta,
        {"r": 3.0},
        {"r": 3.0},
    ),
    "absolute error": Case(
        ("y ~ Laplace(w @ x, b)",),
        lambda rng, eta: eta + rng.laplace(size=len(eta)),
        lambda y, eta: jnp.abs(y - eta),
        per_row={"b": 1.0},
        cython=AbsoluteError,
    ),
    "lasso": Case(
        ("y ~ Normal(w @ x, sigma)", "w ~ Laplace(0, b_w)"),
        lambda rng, eta: eta + rng.normal(size=len(eta)),
        lambda y, eta: (y - eta) ** 2,
        {"lam": 2.0},
        {"sigma": 1.0},
        weight=0.5,
        cython=HalfSquaredError,
        cython_factor=2.0,
    ),
    "Lomax (user's)": Case(
        ("y ~ Lomax(a, exp(w @ x))",),
        lambda rng, eta: np.exp(eta) * rng.pareto(3, len(eta)),
        lambda y, eta: eta + 4 * jax.nn.softplus(jnp.log(y) - eta),
        {"a": 3.0},
        {"a": 3.0},
    ),
}


def modules(case: Case, targets: list[str]) -> dict[str, Any]:
    model = whyloss.Model(*case.statements, distributions=[LOMAX])
    return {target: model.compile(target) for target in targets}


def on_device(function: Callable[..., Any], *arrays: Any) -> Callable[[], Any]:
    """JAX keeps its data on the device between calls, as it would in a training loop."""
    compiled, placed = jax.jit(function), [jnp.asarray(array) for array in arrays]
    return lambda: jax.block_until_ready(compiled(*placed))


def cython_whole(case: Case, threads: int, w: Any, X: Any, y: Any) -> Callable[[], Any]:
    loss, factor, lam = (
        LinearModelLoss(case.cython(), fit_intercept=False),
        case.cython_factor * len(y),
        case.whole.get("lam"),
    )

    def call() -> Any:
        value, gradient = loss.loss_gradient(w, X, y, n_threads=threads)
        if lam is None:
            return factor * value, factor * gradient
        return factor * value + lam * np.abs(w).sum(), factor * gradient + lam * np.sign(w)

    return call


def cython_rows(case: Case, threads: int, y: Any, eta: Any) -> Callable[[], Any]:
    # For absolute error it returns a stand-in Hessian of 1, so only the gradients are compared.
    loss = case.cython()
    return lambda: loss.gradient_hessian(y, eta, n_threads=threads)


def whole_data(name: str, targets: list[str], shapes: Any = SHAPES) -> Iterator[Race]:
    case, rng = CASES[name], np.random.default_rng(0)

    def objective(w: Any, X: Any, y: Any) -> Any:
        return case.loss(y, X @ w).sum() + (case.whole["lam"] * jnp.abs(w).sum() if "lam" in case.whole else 0)

    for rows, columns, order in shapes:
        X = np.asarray(rng.normal(size=(rows, columns)), order=order)
        w = rng.normal(size=columns) / np.sqrt(columns)
        y = case.draw(rng, X @ w)
        ours = {
            target: partial(module.value_and_gradient, w, X, y, **case.whole)
            for target, module in modules(case, targets).items()
        }
        if targets == ["numpy"]:
            peers = {"by hand": partial(value_and_gradient, HANDWRITTEN[name], w, X, y, case.whole.get("lam"))}
        else:
            peers = {"JAX": on_device(jax.value_and_grad(objective), w, X, y)}
            peers |= {f"scikit-learn ×{n}": cython_whole(case, n, w, X, y) for n in (1, 2) if case.cython}
        yield race(f"{name}, {rows:,} × {columns}, {order}", ours, peers)


def per_row(name: str, targets: list[str], counts: Any = ROW_COUNTS) -> Iterator[Race]:
    case, rng = CASES[name], np.random.default_rng(0)
    slope = jax.grad(lambda y, eta: case.weight * case.loss(y, eta), 1)
    both = jax.vmap(jax.value_and_grad(slope, 1))
    kept = slice(1 if case.cython is AbsoluteError else 2)
    for rows in counts:
        eta = rng.normal(size=rows)
        y = case.draw(rng, eta)
        ours = {
            target: partial(module.nll_derivatives, y, eta, **case.per_row)
            for target, module in modules(case, targets).items()
        }
        if targets == ["numpy"]:
            peers = {"by hand": partial(nll_derivatives, HANDWRITTEN[name], y, eta)}
        else:
            peers = {"JAX": on_device(both, y, eta)}
            peers |= {f"scikit-learn ×{n}": cython_rows(case, n, y, eta) for n in (1, 2) if case.cython}
        trimmed = [
            {label: lambda call=call: tuple(call())[kept] for label, call in side.items()} for side in (ours, peers)
        ]
        yield race(f"{name}, {rows:,} rows", *trimmed)


def growth(targets: list[str]) -> None:
    """Time and extra memory at the usual size and at ten times it."""
    print("\n## Growth: logistic value_and_gradient, 20 columns\n\n| Target | Rows | Time | Extra memory |")
    print("| --- | --- | --- | --- |")
    rng, case = np.random.default_rng(0), CASES["logistic"]
    for rows in (1_000_000, 10_000_000):
        X, w = rng.random((rows, 20)), rng.normal(size=20)
        y = case.draw(rng, X @ w)
        for target, module in modules(case, targets).items():
            call = partial(module.value_and_gradient, w, X, y)
            seconds = race("", {target: call}, {}).seconds[target]
            tracemalloc.start()
            call()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(f"| {target} | {rows:,} | {duration(seconds)} | {peak / 1e6:.2f} MB |")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="part of a model's name")
    parser.add_argument("--targets", default="numpy,numba")
    options = parser.parse_args(arguments)
    names, targets = [name for name in CASES if options.only in name], options.targets.split(",")
    print(machine())
    for target in targets:  # each has peers of its own
        done = []
        for title, work in (("value_and_gradient (rows × columns, order)", whole_data), ("nll_derivatives", per_row)):
            done += report(
                f"{target}: {title}", (result for name in names for result in work(name, [target])), [target]
            )
        print(f"\n## {target}: both together")
        summarise(done, [target])
    growth(targets)


if __name__ == "__main__":
    main()
