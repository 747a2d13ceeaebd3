"""Time `Model.fit` beside scikit-learn on wide, sparse and many-class data, with cross-validation, and on classifiers.

    python benchmarks/shapes.py [--only TEXT] [--scale SHARE]

Each peer runs at the loosest of its tolerances at which it agrees with our answer to 1e-5 of its largest entry.
`--scale` multiplies the numbers of rows and columns of the large cases.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from harness import Race, machine, race, report
from scipy import sparse
from sklearn import linear_model, model_selection, preprocessing
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB, MultinomialNB

from whyloss import Model

AGREEMENT = 1e-5
TOLERANCES = (1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10, 1e-12)
RIDGE, LASSO, LOGISTIC = map(Model.load, ("ridge", "lasso", "logistic_ridge"))
SOFTMAX = Model("y ~ Categorical(softmax(W @ x))", "W ~ Normal(0, 1)")


class Case(NamedTuple):
    ours: Callable[[], np.ndarray]
    peers: dict[str, Callable[[float], np.ndarray]]  # each takes its tolerance


def design(rows: int, columns: int, per_row: int | None = None) -> tuple[Any, np.ndarray, np.random.Generator]:
    """Dense columns that are correlated, or sparse ones with that many entries in a row, and a predictor."""
    random = np.random.default_rng(rows + columns)
    if per_row is None:
        X = np.sqrt(0.7) * random.normal(size=(rows, columns)) + np.sqrt(0.3) * random.normal(size=(rows, 1))
    else:
        X = sparse.random_array((rows, columns), density=per_row / columns, format="csr", rng=random)
    eta = X @ (random.normal(size=columns) * (np.arange(columns) % 10 == 0))
    return X, 2 * (eta - eta.mean()) / eta.std(), random


def coefficients(estimator: Any, X: Any, y: np.ndarray) -> np.ndarray:
    estimator.fit(X, y)
    return np.append(estimator.intercept_, estimator.coef_)


def weights(model: Model, X: Any, y: np.ndarray, lam: Any) -> Callable[[], np.ndarray]:
    return lambda: model.fit({"x": X, "y": y}, lam=lam).estimates["w"]


def ridge(*shape: int) -> Case:
    X, eta, random = design(*shape)
    y = eta + random.normal(size=len(eta))
    peers = {"scikit-learn": lambda tol: coefficients(linear_model.Ridge(3.0, tol=tol), X, y)}
    return Case(weights(RIDGE, X, y, 3.0), peers)


def lasso(*shape: int) -> Case:
    X, eta, random = design(*shape)
    y = eta + random.normal(size=len(eta))
    alpha = 0.05 * np.abs((y - y.mean()) @ X).max() / len(y)
    peers = {"scikit-learn": lambda tol: coefficients(linear_model.Lasso(alpha, tol=tol, max_iter=10**5), X, y)}
    return Case(weights(LASSO, X, y, 2 * len(y) * alpha), peers)


def logistic_peers(answer: Callable[[Any], np.ndarray]) -> dict[str, Callable[[float], np.ndarray]]:
    def run(solver: str, tolerance: float) -> np.ndarray:
        return answer(linear_model.LogisticRegression(solver=solver, tol=tolerance, max_iter=5000))

    return {f"scikit-learn {solver}": partial(run, solver) for solver in ("lbfgs", "newton-cg")}


def logistic(*shape: int) -> Case:
    X, eta, random = design(*shape)
    y = np.sign(eta + random.logistic(size=len(eta)))
    return Case(weights(LOGISTIC, X, y, 0.5), logistic_peers(lambda peer: coefficients(peer, X, y)))


def levels(rows: int, count: int) -> Case:
    X, eta, random = design(rows, 3)
    codes = random.permutation(rows) % count
    table = {"x": X, "g": np.char.mod("level %05d", codes), "y": eta + np.sin(codes) + random.normal(size=rows)}

    def peer(tolerance: float) -> np.ndarray:
        dummies = preprocessing.OneHotEncoder(drop="first").fit_transform(table["g"][:, None])
        return coefficients(linear_model.Ridge(1.0, tol=tolerance), sparse.hstack([X, dummies], "csr"), table["y"])

    return Case(lambda: RIDGE.fit(table, {"x": ["x", "g"]}, lam=1.0).estimates["w"], {"scikit-learn": peer})


def softmax(rows: int, columns: int, classes: int, predicting: bool) -> Case:
    X, _, random = design(rows, columns)
    scores = X @ random.normal(size=(columns, classes)) * 1.5 / np.sqrt(columns)
    table = {"x": X, "y": np.argmax(scores + random.gumbel(size=scores.shape), axis=1)}
    if not predicting:
        peers = logistic_peers(lambda peer: peer.fit(X, table["y"]).coef_)
        return Case(lambda: SOFTMAX.fit(table).estimates["W"][:, 1:], peers)
    fit, peer = SOFTMAX.fit(table), linear_model.LogisticRegression(solver="newton-cg", tol=1e-9).fit(X, table["y"])
    return Case(partial(fit.predict, table), {"scikit-learn": lambda _: peer.predict_proba(X)})


def cross_validated(model: Model, rows: int, columns: int) -> Case:
    """The peer has the same folds, and the λs that ours tried. A ridge's also has its quicker leave-one-out."""
    X, eta, random = design(rows, columns)
    y = np.sign(eta + random.logistic(size=rows)) if model is LOGISTIC else eta + random.normal(size=rows)
    fit = model.fit({"x": X, "y": y}, lam="cv")
    values = fit.cross_validation["lam"].values
    folds = model_selection.PredefinedSplit(np.random.default_rng(0).permutation(rows) % 5)

    def peer(tolerance: float) -> np.ndarray:
        """Its search is timed, and then its fit at our λ, so that the two answers can be compared."""
        if model is RIDGE:
            linear_model.RidgeCV(values).fit(X, y)
            return coefficients(linear_model.Ridge(fit.lam), X, y)
        if model is LASSO:
            linear_model.LassoCV(alphas=values / (1.6 * rows), cv=folds).fit(X, y)
            return coefficients(linear_model.Lasso(fit.lam / (2 * rows), tol=tolerance, precompute=True), X, y)
        linear_model.LogisticRegressionCV(Cs=0.5 / values, cv=folds, scoring="neg_log_loss").fit(X, y)
        final = linear_model.LogisticRegression(C=0.5 / fit.lam, solver="newton-cholesky", tol=tolerance)
        return coefficients(final, X, y)

    return Case(weights(model, X, y, "cv"), {"scikit-learn": peer})


def classifier(
    law: str, peer: Callable[[Any, Any], Any], name: str, rows: int, columns: int, counts: bool = False
) -> Case:
    """Five classes. The answer is the estimate `name`, which `peer` finds from X and y."""
    random = np.random.default_rng(columns)
    y = random.integers(0, 5, rows)
    X = random.normal(size=(rows, columns)) + random.normal(size=(5, columns))[y]
    X = 1.0 * random.poisson(np.exp(X / 2)) if counts else X
    model = Model("y ~ Categorical(p)", law)
    return Case(lambda: model.fit({"x": X, "y": y}).estimates[name], {"scikit-learn": lambda _: peer(X, y)})


CLASSIFIERS = {
    "LDA": (
        "x ~ MultivariateNormal(mu[y], Sigma)",
        lambda X, y: LinearDiscriminantAnalysis("lsqr").fit(X, y).covariance_,
        "Sigma",
    ),
    "QDA": (
        "x ~ MultivariateNormal(mu[y], Sigma[y])",
        lambda X, y: QuadraticDiscriminantAnalysis().fit(X, y).means_,
        "mu",
    ),
    "Gaussian naive Bayes": (
        "x[j] ~ Normal(mu[y, j], s[y, j])",
        lambda X, y: np.sqrt(GaussianNB().fit(X, y).var_),
        "s",
    ),
    "multinomial naive Bayes": (
        "x ~ Multinomial(m, theta[y])",
        lambda X, y: np.exp(MultinomialNB(alpha=1e-9).fit(X, y).feature_log_prob_),
        "theta",
    ),
}


def cases(scale: float) -> dict[str, Callable[[], Case]]:
    rows, columns, tall, count = (round(scale * size) for size in (100_000, 9_000, 20_000, 5_000))
    found = {}
    for name, make in {"ridge": ridge, "lasso": lasso, "logistic": logistic}.items():
        found[f"wide {name}, 200 × 5,000"] = partial(make, 200, 5_000)
        found[f"sparse {name}, {rows:,} × {columns:,}"] = partial(make, rows, columns, 10)
    for name, about in CLASSIFIERS.items():
        for shape in ((2_000, 10), (rows, 50)):
            found[f"{name}, {shape[0]:,} × {shape[1]}"] = partial(classifier, *about, *shape, "multinomial" in name)
    return found | {
        f"text of {count:,} levels, {rows:,} rows": partial(levels, rows, count),
        f"softmax fit, {tall:,} × 40, 30 classes": partial(softmax, tall, 40, 30, False),
        f"softmax predict, {tall:,} × 40, 30 classes": partial(softmax, tall, 40, 30, True),
        "cross-validated ridge, 200 × 1,000": partial(cross_validated, RIDGE, 200, 1_000),
        f"cross-validated lasso, {tall:,} × 100": partial(cross_validated, LASSO, tall, 100),
        f"cross-validated logistic, {tall:,} × 100": partial(cross_validated, LOGISTIC, tall, 100),
    }


def races(only: str, scale: float) -> Iterator[Race]:
    for title, make in cases(scale).items():
        if only not in title:
            continue
        case, peers = make(), {}
        began = time.perf_counter()
        wanted = case.ours()
        rounds = 5 if time.perf_counter() - began < 0.2 else 1
        for name, run in case.peers.items():
            agreeing = (
                tol for tol in TOLERANCES if np.abs(run(tol) - wanted).max() <= AGREEMENT * np.abs(wanted).max()
            )
            if (tolerance := next(agreeing, None)) is None:
                print(f"({title}: {name} never agrees)")
            else:
                peers[name] = partial(run, tolerance)
        if peers:
            yield race(title, {"whyloss": case.ours}, peers, 2 * AGREEMENT, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="run the cases whose title holds this text")
    parser.add_argument("--scale", type=float, default=1.0, help="shrink the large cases to this share")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(machine())
    report("Model.fit on other shapes", races(arguments.only, arguments.scale), ["whyloss"])


if __name__ == "__main__":
    main()
