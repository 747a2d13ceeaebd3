import pickle
import pickletools

import numpy as np
import pytest
from scipy import sparse, stats

pytest.importorskip("sklearn")
pytest.importorskip("pandas")

import pandas
from sklearn.model_selection import GridSearchCV

from whyloss import Model, WhylossError
from whyloss.estimators import WhylossBooster

COUNTS = Model("y ~ Poisson(t * exp(w @ x))", per_row="t")


def sales(seed, rows=600):
    rng = np.random.default_rng(seed)
    table = pandas.DataFrame({"days": rng.uniform(1, 5, rows), "a": rng.normal(size=rows)})
    expected = table.days.to_numpy() * np.exp(2 + 0.5 * table.a.to_numpy())
    return table, rng.poisson(expected), expected


@pytest.fixture(params=["lightgbm", "xgboost"])
def trees(request):
    library = pytest.importorskip(request.param)
    settings = {"n_estimators": 20, "learning_rate": 0.3, "max_depth": 2, "n_jobs": 1}
    return (
        library.LGBMRegressor(verbose=-1, **settings)
        if request.param == "lightgbm"
        else library.XGBRegressor(**settings)
    )


def test_a_grid_search_keeps_constants_with_their_rows_and_pickles_plainly(trees):
    (table, y, _), (new, y_new, expected) = sales(0), sales(1)
    search = GridSearchCV(
        WhylossBooster(COUNTS, trees, columns={"t": "days"}), {"booster__n_estimators": [1, 20]}, cv=2
    )
    saved = pickle.dumps(search.fit(table, y).best_estimator_)
    texts = {text for _, text, _ in pickletools.genops(saved) if isinstance(text, str)}
    assert {text for text in texts if text.startswith("whyloss.")} == {"whyloss.estimators"}

    best = pickle.loads(saved)
    assert search.best_params_ == {"booster__n_estimators": 20} and best.booster_.n_features_in_ == 1
    assert np.median(np.abs(best.predict(new) / expected - 1)) < 0.05
    assert best.score(new, y_new) == pytest.approx(stats.poisson.logpmf(y_new, search.predict(new)).mean())


def test_weights_count_rows_and_arrays_may_be_sparse(trees):
    table, y, _ = sales(0)
    X, counts = table.to_numpy().round(1) + 10, np.arange(len(y)) % 2 + 1
    booster = WhylossBooster(COUNTS, trees.set_params(n_estimators=3, max_depth=1), columns={"t": 0})
    repeated = booster.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(X)
    assert booster.fit(sparse.csr_matrix(X), y, counts).predict(X) == pytest.approx(repeated, rel=1e-4)


@pytest.mark.parametrize("own_rows", [False, True])
def test_early_stopping_watches_the_likelihood(trees, own_rows):
    (table, y, _), (new, y_new, _) = sales(0), sales(1)
    trees.set_params(n_estimators=300, early_stopping_rounds=3)
    booster = WhylossBooster(COUNTS, trees, columns={"t": "days"})
    booster.fit(table, y, eval_set=[(new, y_new)] if own_rows else None)
    (history,) = booster.booster_.evals_result_.values()
    assert list(history) == ["nll"] and len(history["nll"]) < 100
    if own_rows:
        assert booster.score(new, y_new) == pytest.approx(-min(history["nll"]), abs=1e-5)


def test_several_predictors_and_classes(trees):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = 100 + X[:, 0] + np.exp(X[:, 1] / 2) * rng.normal(size=600)
    booster = WhylossBooster("learned_variance", trees).fit(X, y, eval_set=[(X, y)])
    scores = booster.predict_scores(X)
    assert np.diag(np.corrcoef(scores.T, X.T), 2).min() > 0.8 and booster.predict(X).tolist() == scores[:, 0].tolist()

    classes = np.digitize(X[:, 0], [-0.5, 0.5])
    assert np.mean(WhylossBooster("softmax", trees).fit(X, classes).predict(X).argmax(axis=1) == classes) > 0.95


def test_a_quantile_model_predicts_its_quantile(trees):
    table, y, _ = sales(0)
    booster = WhylossBooster("quantile", trees, {"tau": 0.8, "b": 3}).fit(table, y)
    assert np.mean(y <= booster.predict(table)) == pytest.approx(0.8, abs=0.06)


def test_trees_that_never_split_give_a_warning(trees):
    table, y, _ = sales(0)
    with pytest.warns(UserWarning, match="made no split"):
        WhylossBooster("least_squares", trees, {"sigma": 1e4}).fit(table, y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "cannot learn t"),
        ({"constants": {"t": np.ones(600)}}, "make it a column of X"),
        ({"columns": {"t": "weeks"}}, "which X lacks"),
        ({"columns": {"t": "days"}, "constants": {"r": 1}}, "r. is not a constant"),
    ],
)
def test_mistakes_name_the_remedy(trees, arguments, message):
    with pytest.raises(WhylossError, match=message):
        WhylossBooster(COUNTS, trees, **arguments).fit(*sales(0)[:2])
