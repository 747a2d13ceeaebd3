"""Race fits with random effects: python benchmarks/random_effects.py

Every contender must reach the same log-likelihood, so those that use Laplace's approximation race only where it is
exact. glmm and gpboost race if they are installed.
"""

import warnings
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
from harness import Race, machine, race, report
from scipy import special

from whyloss import Model

SIZES = ((100, 12), (4_000, 12))  # groups, and rows in each
PREDICTORS = ["a", "b", "c"]
MODELS = {
    "normal": Model("y ~ Normal(w @ x + u[g], sigma)", "u ~ Normal(0, tau)", latent="u"),
    "slopes": Model("y ~ Normal(w @ x + u[g] @ z, sigma)", "u ~ MultivariateNormal(0, S)", latent="u"),
    "binomial": Model("y ~ Bernoulli(sigmoid(w @ x + u[g]))", "u ~ Normal(0, tau)", latent="u"),
    "poisson": Model("y ~ Poisson(exp(w @ x + u[g]))", "u ~ Normal(0, tau)", latent="u"),
}
Table = dict[str, np.ndarray]


def simulated(kind: str, groups: int, size: int) -> Table:
    rng = np.random.default_rng(0)
    g, X = np.repeat(np.arange(groups), size), rng.normal(size=(groups * size, 3))
    eta = X @ [0.5, 0.3, 0.0] + rng.normal(size=groups)[g] - 0.5
    responses = {
        "normal": eta + rng.normal(size=len(g)),
        "slopes": eta + 0.5 * rng.normal(size=groups)[g] * X[:, 0] + rng.normal(size=len(g)),
        "binomial": 1.0 * (rng.random(len(g)) < special.expit(eta)),
        "poisson": 1.0 * rng.poisson(np.exp(eta)),
    }
    return {"y": responses[kind], "g": g, **dict(zip(PREDICTORS, X.T.copy(), strict=True))}


def design(table: Table) -> np.ndarray:
    return np.column_stack([np.ones(len(table["y"])), *(table[name] for name in PREDICTORS)])


def by_whyloss(kind: str, table: Table) -> float:
    return MODELS[kind].fit(table, {"x": PREDICTORS} | ({"z": "a"} if kind == "slopes" else {})).log_likelihood


def by_glmm(kind: str, table: Table) -> Any:
    import glmm

    formula = f"y ~ a + b + c + ({'1 + a' if kind == 'slopes' else '1'} | g)"
    if kind in ("normal", "slopes"):
        return glmm.fit(table, formula, reml=False, satterthwaite=False).loglik
    return glmm.fit(table, formula, kind, nagq=15).loglik


def by_gpboost(kind: str, table: Table) -> Any:
    import gpboost

    model = gpboost.GPModel(group_data=table["g"])
    model.fit(table["y"], design(table))
    return -model.get_current_neg_log_likelihood()


def by_statsmodels(kind: str, table: Table) -> Any:
    from statsmodels.regression.mixed_linear_model import MixedLM

    X = design(table)
    return MixedLM(table["y"], X, table["g"], X[:, :2] if kind == "slopes" else None).fit(reml=False).llf


def races() -> Iterator[Race]:
    for groups, size in SIZES:
        for kind in MODELS:
            table = simulated(kind, groups, size)
            peers: dict[str, Callable[[str, Table], Any]] = {"glmm": by_glmm}
            if kind == "normal" and groups < 1_000:  # on the larger, it stops short of the maximum
                peers["gpboost"] = by_gpboost  # whose slopes are uncorrelated
            if kind in ("normal", "slopes") and groups < 1_000:  # it takes half a minute on the larger
                peers["statsmodels"] = by_statsmodels
            calls = {name: lambda by=by, k=kind, t=table: by(k, t) for name, by in peers.items() if find_spec(name)}
            if calls:
                ours = {"whyloss": lambda k=kind, t=table: by_whyloss(k, t)}
                yield race(f"{kind}, {groups:,} groups of {size}", ours, calls, tolerance=1e-6, rounds=3)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(machine())
    report("Random effects", races(), ["whyloss"])
