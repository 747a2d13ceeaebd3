"""Wide, sparse and many-class problems, whose Hessian is never formed, against the same problems with it formed."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse, special

from whyloss import Model, WhylossError
from whyloss.fitting.objective import problem
from whyloss.fitting.results.precision import inference
from whyloss.fitting.solvers.search import cross_validation

MODELS = {name: Model.load(name) for name in ("ridge", "lasso", "logistic_ridge", "poisson", "softmax")}


def simulated(rows, columns, density=None):
    random = np.random.default_rng(0)
    if density is None:
        X = random.normal(size=(rows, columns)) + 0.5 * random.normal(size=(rows, 1)) + 1
    else:
        X = sparse.random_array((rows, columns), density=density, format="csr", rng=random)
    eta = X @ (random.normal(size=columns) * (np.arange(columns) % 5 == 0))
    eta = (eta - eta.mean()) / eta.std()
    responses = {
        "ridge": eta + random.normal(size=rows),
        "logistic_ridge": random.random(rows) < special.expit(2 * eta),
        "poisson": random.poisson(np.exp(1 + eta / 2)),
        "softmax": np.digitize(eta + random.normal(size=rows), np.linspace(-2, 2, 11)),
    }
    return X, responses | {"lasso": responses["ridge"]}


@pytest.mark.parametrize(
    "name, shape, lam",
    [
        ("ridge", (40, 500), 1e-3),
        ("ridge", (2000, 500, 0.03), 2),
        ("lasso", (40, 300), 0.5),
        ("lasso", (3000, 600, 0.03), 0.5),
        ("logistic_ridge", (40, 300), 1),
        ("poisson", (3000, 300, 0.05), None),
        ("softmax", (1000, 24), None),
    ],
)
def test_products_give_what_a_formed_hessian_gives(name, shape, lam, monkeypatch):
    X, responses = simulated(*shape)
    table = {"x": X, "y": responses[name], "n": 1.0 + np.arange(X.shape[0]) % 3}
    by_products = MODELS[name].fit(table, weights="n", lam=lam)
    assert by_products._found.problem.implicit
    monkeypatch.setattr(problem, "_LEAST_IMPLICIT", np.inf)
    formed = MODELS[name].fit(table, weights="n", lam=lam)
    for unknown, wanted in formed.estimates.items():
        assert by_products.estimates[unknown] == pytest.approx(wanted, abs=1e-7)
        assert np.all((by_products.estimates[unknown] == 0) == (wanted == 0))
        assert by_products.stderr[unknown] == pytest.approx(formed.stderr[unknown], rel=1e-5, nan_ok=True)
    assert by_products.degrees_of_freedom == pytest.approx(formed.degrees_of_freedom, rel=1e-7)


def test_many_levels_are_still_checked_for_collinearity_and_separation():
    random = np.random.default_rng(0)
    level = np.arange(6000) % 500
    table = {"g": np.char.mod("g%03d", level), "a": random.normal(size=6000), "y": 1 + random.poisson(2, 6000)}
    with pytest.raises(WhylossError, match=r"w\[g=g007\].*collinear"):
        MODELS["poisson"].fit(table | {"seventh": 1.0 * (level == 7)})
    with pytest.raises(WhylossError, match=r"w\[g=g009\] → -∞"):
        MODELS["poisson"].fit(table | {"y": table["y"] * (level != 9)})


def test_nearly_collinear_columns_beside_many_levels_are_factorised():
    random = np.random.default_rng(0)
    a, gap, level = random.normal(size=2000), random.normal(size=2000), np.char.mod("g%d", np.arange(2000) % 420)
    table = {"a": a, "g": level, "y": random.poisson(3, 2000) + 1}
    near, apart = (MODELS["poisson"].fit(table | {"b": b}).estimates["w"][-1] for b in (a + 1e-5 * gap, gap))
    assert 1e-5 * near == pytest.approx(apart, rel=1e-4)


def test_sparse_data_stays_sparse():
    X, responses = simulated(4000, 3000, 0.002)
    MODELS["logistic_ridge"].fit({"x": X[:, :3], "y": responses["logistic_ridge"]}, lam=1)
    tracemalloc.start()
    MODELS["logistic_ridge"].fit({"x": X, "y": responses["logistic_ridge"]}, lam=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2 / 20


@pytest.mark.parametrize("shape", [(30, 60), (200, 6)])
@pytest.mark.slow
def test_one_factorisation_gives_the_path_that_a_fit_for_each_lambda_gives(shape, monkeypatch):
    X, responses = simulated(*shape)
    model, paths, path = (
        Model("y ~ Normal(w @ x, s)", "w ~ Normal(1/2, t)", scale="mean"),
        [],
        cross_validation.ridge_path,
    )
    table = {"x": X, "y": responses["ridge"], "n": 1.0 + np.arange(len(X)) % 3}
    monkeypatch.setattr(cross_validation, "ridge_path", lambda *given: paths.append(path(*given)) or paths[-1])
    at_once = model.fit(table, weights="n", lam="cv", folds=3)
    assert len(paths) == 3 and all(found is not None for found in paths)
    monkeypatch.setattr(cross_validation, "ridge_path", lambda *given: None)
    in_turn = model.fit(table, weights="n", lam="cv", folds=3)
    assert at_once.cross_validation["lam"].losses == pytest.approx(in_turn.cross_validation["lam"].losses, rel=1e-6)


@pytest.mark.parametrize("wide", [True, False])
def test_standard_errors_by_elimination_are_those_of_the_whole_inverse(wide, monkeypatch):
    X, responses = simulated(*(30, 600) if wide else (3000, 3))
    X[:, 0] += 1e4 if wide else 0  # so that it is centred
    table = {"x": X, "y": responses["ridge"]} | ({} if wide else {"g": np.char.mod("g%d", np.arange(3000) % 600)})
    model, bind = (
        Model("y ~ Normal(w @ x, sigma)", "w ~ Normal(0, 1/10)"),
        {"x": [name for name in table if name != "y"]},
    )
    quick = model.fit(table, bind | {"sigma": 2} if wide else bind)
    found = np.hstack([*quick.stderr.values(), quick.degrees_of_freedom, quick._inference.log_determinant])
    assert quick._inference._elimination is not None
    monkeypatch.setattr(inference, "_LEAST_ELIMINATED", np.inf)
    whole = model.fit(table, bind | {"sigma": 2} if wide else bind)
    assert found == pytest.approx(
        np.hstack([*whole.stderr.values(), whole.degrees_of_freedom, whole._inference.log_determinant]), rel=1e-7
    )
