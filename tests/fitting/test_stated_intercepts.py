import pickle

import numpy as np
import pytest

from whyloss import Model, WhylossError

RANDOM = np.random.default_rng(0)
TABLE = {"a": 1990 + RANDOM.random(60), "g": RANDOM.choice(["p", "q", "r"], 60), "y": RANDOM.poisson(4, 60)}


@pytest.mark.parametrize("law", ["Normal({}, sigma)", "Poisson(exp({}))"])
def test_a_stated_intercept_is_the_usual_one_by_another_name(law):
    usual, model = Model(f"y ~ {law.format('w @ x')}").fit(TABLE), Model(f"y ~ {law.format('w @ x + b')}")
    for fit in (model.fit(TABLE), pickle.loads(pickle.dumps(model.fit(TABLE, intercept=False)))):
        assert fit.names[:4] == ["w[a]", "w[g=q]", "w[g=r]", "b"] and (fit.method, fit.local) == (usual.method, False)
        assert [fit.estimates["b"], *fit.estimates["w"]] == pytest.approx(usual.estimates["w"], rel=1e-9)
        assert [fit.stderr["b"], *fit.stderr["w"]] == pytest.approx(usual.stderr["w"], rel=1e-7)
        assert fit.predict(TABLE) == pytest.approx(usual.predict(TABLE)) and fit.aic == pytest.approx(usual.aic)
    assert model.fit(TABLE).interval("b") == pytest.approx(usual.interval("w[intercept]"), rel=1e-6)


def test_a_stated_intercept_keeps_its_own_prior():
    X, y = RANDOM.normal(size=(30, 2)), 3 + RANDOM.normal(size=30)
    model, design = Model("y ~ Normal(w @ x + b, 1)", "b ~ Normal(0, 1/3)"), np.c_[X, np.ones(30)]
    wanted = np.linalg.solve(design.T @ design + np.diag([0, 0, 9]), design.T @ y)
    for intercept in (True, False):
        fit = model.fit({"x": X, "y": y}, intercept=intercept)
        assert [*fit.estimates["w"], fit.estimates["b"]] == pytest.approx(wanted) and not fit.local


def test_an_unspecified_function_cannot_be_fitted():
    with pytest.raises(WhylossError, match="f is an unspecified function.*torch"):
        Model("y ~ Normal(f(x), sigma)").fit(TABLE)
