"""Time `Model.fit` beside scikit-learn, glum, statsmodels and skglm, to the same accuracy.

    python benchmarks/fitting.py [--only TEXT] [--growth]

Each peer runs at the loosest of its tolerances at which it agrees with our estimates to 1e-6 of the largest. A peer
that never does is left out and named. A peer that is many times slower than another is timed only once.
Models are derived and compiled before the timing, and so are the peers' kernels.
"""

import argparse
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import glum
import numpy as np
import skglm
import statsmodels.api as sm
from harness import Race, duration, machine, race, report
from scipy import special
from sklearn import linear_model
from statsmodels.base.model import GenericLikelihoodModel

from whyloss import Distribution, Model

AGREEMENT = 1e-6
TOLERANCES = (1e-4, 1e-6, 1e-7, 1e-8, 1e-10, 1e-12)
SIZES = [
    (200, 5, "C"),
    (2_000, 20, "F"),
    (20_000, 200, "C"),
    (100_000, 50, "F"),
    (300_000, 20, "C"),
    (2_000_000, 5, "F"),
]
NU, DISPERSION, SLOW = 4.0, 3.0, 3e6

Peer = Callable[[np.ndarray, np.ndarray, float], np.ndarray]  # (X, y, tolerance) to the intercept and the weights


def fitted(make: Callable[[float, int], Any]) -> Peer:
    def run(X: np.ndarray, y: np.ndarray, tolerance: float) -> np.ndarray:
        estimator = make(tolerance, len(y)).fit(X, y)
        return np.append(estimator.intercept_, estimator.coef_)

    return run


def scikit_learn(estimator: Any, **options: Any) -> dict[str, Peer]:
    def make(solver: str, tolerance: float, rows: int) -> Any:
        return estimator(solver=solver, tol=tolerance, max_iter=1000, **options)

    return {f"scikit-learn {solver}": fitted(partial(make, solver)) for solver in ("lbfgs", "newton-cholesky")}


def glm(family: Any) -> dict[str, Peer]:
    return {"glum": fitted(lambda tol, _: glum.GeneralizedLinearRegressor(family=family, alpha=0, gradient_tol=tol))}


def statsmodels(model: Any, **options: Any) -> dict[str, Peer]:
    def run(X: np.ndarray, y: np.ndarray, tolerance: float) -> np.ndarray:
        design = np.column_stack([np.ones(len(y)), X])
        return model(y, design, **options).fit(method="newton", tol=tolerance, disp=0, skip_hessian=True).params

    return {"statsmodels": run}


class StudentT(GenericLikelihoodModel):
    """statsmodels' own t model differentiates numerically; this is what a careful user would write instead."""

    def loglike(self, w: np.ndarray) -> float:
        return -(NU + 1) / 2 * np.log1p((self.endog - self.exog @ w) ** 2 / NU).sum()

    def score(self, w: np.ndarray) -> np.ndarray:
        residual = self.endog - self.exog @ w
        return (NU + 1) * (residual / (NU + residual**2)) @ self.exog


def student_t(X: np.ndarray, y: np.ndarray, tolerance: float) -> np.ndarray:
    model = StudentT(y, np.column_stack([np.ones(len(y)), X]), hasconst=True)
    return model.fit(np.zeros(X.shape[1] + 1), "bfgs", 1000, gtol=tolerance, disp=0, skip_hessian=True).params


def negative_binomial(X: np.ndarray, y: np.ndarray, tolerance: float) -> np.ndarray:
    family = sm.families.NegativeBinomial(alpha=1 / DISPERSION)
    return sm.GLM(y, np.column_stack([np.ones(len(y)), X]), family).fit(atol=tolerance, tol_criterion="params").params


def quantile_regression(X: np.ndarray, y: np.ndarray, tolerance: float) -> np.ndarray:
    return sm.QuantReg(y, np.column_stack([np.ones(len(y)), X])).fit(p_tol=tolerance, max_iter=300).params


@dataclass
class Case:
    model: Model
    draw: Callable[[np.random.Generator, np.ndarray], np.ndarray]
    peers: dict[str, Peer]
    bind: dict[str, float] = field(default_factory=dict)
    lam_per_row: float | None = None
    slow_peers: tuple[str, ...] = ()  # too slow to wait for on large data
    sizes: list[tuple[int, int, str]] = field(default_factory=SIZES.copy)
    by_objective: bool = False  # the peers stop short of the exact optimum, so agreement is in the loss

    def fit(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        lam = self.lam_per_row and self.lam_per_row * len(y)
        return self.model.fit({"x": X, "y": y}, self.bind, lam=lam).estimates["w"]


def cases() -> dict[str, Case]:
    pareto = Distribution(
        "Pareto", density="alpha / y**(alpha + 1)", support="[1, inf)", parameters={"alpha": "positive"}
    )

    def through_logs(peer: Peer) -> Peer:
        return lambda X, y, tolerance: -peer(X, np.log(y), tolerance)  # log y is exponential, with mean 1/alpha

    gamma_peers = scikit_learn(linear_model.GammaRegressor, alpha=0) | glm("gamma")
    return {
        "logistic": Case(
            Model.load("cross_entropy"),
            lambda random, eta: 1.0 * (random.random(len(eta)) < special.expit(2 * eta)),
            scikit_learn(linear_model.LogisticRegression, C=np.inf)
            | glm("binomial")
            | statsmodels(sm.Logit, check_rank=False),
            slow_peers=("statsmodels",),
        ),
        "Poisson": Case(
            Model.load("poisson"),
            lambda random, eta: 1.0 * random.poisson(np.exp(eta)),
            scikit_learn(linear_model.PoissonRegressor, alpha=0)
            | glm("poisson")
            | statsmodels(sm.Poisson, check_rank=False),
            slow_peers=("statsmodels",),
        ),
        "probit": Case(
            Model.load("probit"),
            lambda random, eta: 1.0 * (random.normal(size=len(eta)) < eta),
            statsmodels(sm.Probit, check_rank=False),
        ),
        "Student-t": Case(
            Model.load("student_t"),
            lambda random, eta: eta + random.standard_t(NU, len(eta)),
            {"statsmodels": student_t},
            {"nu": NU, "sigma": 1.0},
        ),
        "negative binomial": Case(
            Model.load("negative_binomial"),
            lambda random, eta: 1.0 * random.poisson(random.gamma(DISPERSION, np.exp(eta) / DISPERSION)),
            glm(f"negative.binomial({1 / DISPERSION})") | {"statsmodels": negative_binomial},
            {"r": DISPERSION},
            slow_peers=("statsmodels",),
        ),
        "absolute error": Case(
            Model.load("lad"),
            lambda random, eta: eta + random.laplace(size=len(eta)),
            {
                "statsmodels": quantile_regression,
                "scikit-learn HiGHS": fitted(lambda *_: linear_model.QuantileRegressor(alpha=0)),
            },
            slow_peers=("scikit-learn HiGHS",),
            sizes=[*SIZES[:2], (5_000, 50, "C"), (50_000, 5, "F")],  # the peers need minutes for the larger ones
            by_objective=True,
        ),
        "lasso": Case(
            Model.load("lasso"),
            lambda random, eta: eta + random.normal(size=len(eta)),
            {
                "skglm": fitted(lambda tolerance, _: skglm.Lasso(alpha=0.02, tol=tolerance)),
                "scikit-learn": fitted(lambda tolerance, _: linear_model.Lasso(alpha=0.02, tol=tolerance)),
            },
            lam_per_row=0.04,
        ),
        "a user's Pareto": Case(
            Model("y ~ Pareto(exp(w @ x))", distributions=[pareto]),
            lambda random, eta: np.exp(random.exponential(np.exp(-eta - 1))),
            {name: through_logs(peer) for name, peer in gamma_peers.items()},
        ),
    }


def simulated(case: Case, rows: int, columns: int, order: str) -> tuple[np.ndarray, np.ndarray]:
    """Standard columns, each correlated 0.3 with the others; half of the weights are zero."""
    random = np.random.default_rng(rows + columns)
    X = random.standard_normal((rows, columns))
    X *= np.sqrt(0.7)
    X += np.sqrt(0.3) * random.standard_normal((rows, 1))
    eta = X @ (random.normal(size=columns) * (np.arange(columns) % 2 == 0))
    return np.asarray(X, order=order), case.draw(random, 0.3 + 0.6 * eta / eta.std())


def one_race(name: str, case: Case, rows: int, columns: int, order: str) -> Race | None:
    X, y = simulated(case, rows, columns, order)
    title, wanted = f"{name}, {rows:,} × {columns}, {order}", case.fit(X, y)

    def error(w: np.ndarray) -> float:
        if not case.by_objective:
            return np.abs(w - wanted).max() / np.abs(wanted).max()
        ours, theirs = (np.abs(y - point[0] - X @ point[1:]).sum() for point in (wanted, w))
        return abs(theirs / ours - 1)

    calls, seconds = {}, {}
    for peer, run in case.peers.items():
        if peer in case.slow_peers and rows * columns > (3e4 if case.by_objective else SLOW):
            continue
        run(X[: 50 * columns], y[: 50 * columns], 1e-2)
        for tolerance in TOLERANCES:
            began = time.perf_counter()
            agrees = error(run(X, y, tolerance)) <= AGREEMENT
            taken = time.perf_counter() - began
            if agrees:
                calls[peer], seconds[peer] = partial(run, X, y, tolerance), taken
            if agrees or taken > 0.05 + 2 * min(seconds.values(), default=np.inf):
                break
        else:
            print(f"({title}: {peer} never agrees)")
    if not calls:
        return None
    fastest = min(seconds.values())
    peers = {peer: call for peer, call in calls.items() if seconds[peer] < 0.05 + 2 * fastest}
    ours = {"whyloss": partial(case.fit, X, y)}
    return race(
        title,
        ours,
        peers,
        np.inf if case.by_objective else AGREEMENT,
        rounds=5 if fastest < 0.2 else 3 if fastest < 1 else 1,
    )


def races(only: str) -> Iterator[Race]:
    for number, (name, case) in enumerate(cases().items()):
        for rows, columns, order in case.sizes:
            order = "CF"[("CF".index(order) + number) % 2]  # each size is met in both orders
            if only in f"{name}, {rows:,} × {columns}, {order}" and (
                found := one_race(name, case, rows, columns, order)
            ):
                yield found


def growth() -> None:
    print("\n## Growth\n\n| Case | Time | Peak memory beyond the data, as a share of X |\n| --- | --- | --- |")
    for name, case in cases().items():
        for rows in (500_000, 5_000_000) if name in ("logistic", "absolute error", "lasso") else ():
            X, y = simulated(case, rows, 20, "C")
            case.fit(X[:1000], y[:1000])
            began = time.perf_counter()
            case.fit(X, y)
            taken = time.perf_counter() - began
            tracemalloc.start()
            case.fit(X, y)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(
                f"| {name}, {rows:,} × 20 | {duration(taken)} | {peak / 1e6:.0f} MB, {peak / X.nbytes:.2f} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="run the cases whose title holds this text")
    parser.add_argument("--growth", action="store_true", help="measure only the growth of time and memory")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(machine())
    if not arguments.growth:
        report("Model.fit", races(arguments.only), ["whyloss"])
    if not arguments.only:
        growth()


if __name__ == "__main__":
    main()
