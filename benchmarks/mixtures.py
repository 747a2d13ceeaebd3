"""Gaussian mixtures beside scikit-learn's GaussianMixture, each run until it reaches the same log-likelihood.

`fit` takes up to ten starts. scikit-learn runs with one, which is its default, and with ten.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from harness import Race, machine, race, report
from sklearn.mixture import GaussianMixture

from whyloss import Model

CASES = ((300, 2, 2), (5_000, 4, 3), (100_000, 2, 3), (50_000, 8, 4))  # rows, columns and classes


def rows_of(count: int, columns: int, classes: int) -> np.ndarray:
    """Classes that overlap, each with its own covariance."""
    random = np.random.default_rng(0)
    labels = random.choice(classes, count, p=random.dirichlet(np.full(classes, 8.0)))
    centres = 2.0 * np.eye(classes, columns) * np.where(np.arange(classes) % 2, -1.5, 1.5)[:, None]
    roots = np.eye(columns) + 0.3 * random.normal(size=(classes, columns, columns))
    return centres[labels] + np.einsum("nij,nj->ni", roots[labels], random.normal(size=(count, columns)))


def contenders(model: Model, rows: np.ndarray, classes: int, starts: int) -> list[Callable[[], Any]]:
    """Ours and scikit-learn's, each giving the mean log-likelihood."""
    peer = GaussianMixture(classes, tol=1e-8, reg_covar=0.0, max_iter=5_000, n_init=starts, random_state=0)
    return [
        lambda: model.fit({"y": rows}, sizes={"z": classes}).log_likelihood / len(rows),
        lambda: peer.fit(rows).lower_bound_,
    ]


def races(model: Model, starts: int) -> Iterator[Race]:
    for count, columns, classes in CASES:
        ours, peer = contenders(model, rows_of(count, columns, classes), classes, starts)
        case = f"{count:,} × {columns}, {classes} classes"
        yield race(case, {"whyloss": ours}, {"GaussianMixture": peer}, tolerance=1e-6, rounds=1 if count > 9_000 else 3)


def main() -> None:
    print(machine())
    model = Model("z ~ Categorical(p)", "y ~ MultivariateNormal(mu[z], Sigma[z])", latent="z")
    for starts in (1, 10):
        report(f"Against n_init={starts}", races(model, starts), ["whyloss"])


if __name__ == "__main__":
    main()
