import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from whyloss import Model

named = cache(Model.load)
rng = np.random.default_rng(0)
X, WEIGHTS = rng.normal(size=(300, 3)), rng.integers(1, 4, 300)
ROUNDS = 5
pytestmark = pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")


class XGBoost:
    """Training through either interface, with the library's safeguards set alike for every objective."""

    target = "xgboost"
    settings = {
        "max_depth": 2,
        "max_delta_step": 0,
        "learning_rate": 0.3,
        "n_jobs": 1,
        "disable_default_eval_metric": True,
    }

    def __init__(self):
        self.library = pytest.importorskip("xgboost")

    def rows(self, y, weights=None, start=None, features=X):
        return self.library.DMatrix(features[: len(y)], label=y, weight=weights, base_margin=start)

    def native(self, objective, y, start, metric=None, valid=None, **settings):
        custom, history = callable(objective), {}
        settings = self.settings | settings | ({} if custom else {"objective": objective})
        rows = self.rows(y, WEIGHTS, start)
        watched = [(rows, "train")] + ([(self.rows(valid, start=start), "valid")] if valid is not None else [])
        options = {"obj": objective if custom else None, "custom_metric": metric, "evals_result": history}
        booster = self.library.train(settings, rows, ROUNDS, evals=watched, verbose_eval=False, **options)
        return booster.predict(rows, output_margin=True), history

    def sklearn(self, objective, y, start, metric, **settings):
        model = self.library.XGBRegressor(
            objective=objective, eval_metric=metric, n_estimators=ROUNDS, **self.settings, **settings
        )
        watched = {"eval_set": [(X, y)], "sample_weight_eval_set": [WEIGHTS], "base_margin_eval_set": [start]}
        model.fit(X, y, sample_weight=WEIGHTS, base_margin=start, verbose=False, **watched)
        return model.predict(X, base_margin=start, output_margin=True), model.evals_result()["validation_0"]


class LightGBM:
    target = "lightgbm"
    settings = {"num_leaves": 4, "learning_rate": 0.3, "verbose": -1, "n_jobs": 1, "poisson_max_delta_step": 1e-30}

    def __init__(self):
        self.library = pytest.importorskip("lightgbm")

    def rows(self, y, weights=None, start=None):
        return self.library.Dataset(X[: len(y)], y, weight=weights, init_score=start, params={"verbose": -1})

    def native(self, objective, y, start, metric=None, valid=None, **settings):
        rows, history = self.rows(y, WEIGHTS, start), {}
        watched = [rows] + ([self.rows(valid, start=start)] if valid is not None else [])
        booster = self.library.train(
            self.settings | settings | {"objective": objective},
            rows,
            ROUNDS,
            watched,
            ["train", "valid"],
            feval=metric,
            callbacks=[self.library.record_evaluation(history)],
        )
        return start + booster.predict(X, raw_score=True), history

    def sklearn(self, objective, y, start, metric, **settings):
        model = self.library.LGBMRegressor(objective=objective, n_estimators=ROUNDS, **self.settings, **settings)
        watched = {"eval_set": [(X, y)], "eval_sample_weight": [WEIGHTS], "eval_init_score": [start]}
        model.set_params(metric="None").fit(
            X, y, sample_weight=WEIGHTS, init_score=start, eval_metric=metric, **watched
        )
        return start + model.booster_.predict(X, raw_score=True), next(iter(model.evals_result_.values()))


@pytest.fixture(params=[XGBoost, LightGBM])
def booster(request):
    return request.param()


@pytest.mark.parametrize(
    ("name", "constants", "built_in", "y"),
    [
        ("cross_entropy", {}, ("binary:logistic", "binary"), 1.0 * (X[:, 0] > rng.logistic(size=300))),
        ("poisson", {}, ("count:poisson", "poisson"), 1.0 * rng.poisson(np.exp(X[:, 0]))),
        ("least_squares", {"sigma": 1}, ("reg:squarederror", "regression"), X[:, 0] + rng.normal(size=300)),
    ],
)
def test_both_interfaces_reproduce_the_built_in_objective(booster, name, constants, built_in, y):
    module = named(name).compile(booster.target)
    start = np.full(300, module.initial_score(y, WEIGHTS, **constants))
    objective, metric = module.make_objective(**constants), module.make_metric(**constants)
    wanted, _ = booster.native(built_in[booster.target == "lightgbm"], y, start)
    native, history = booster.native(objective, y, start, metric)
    through_sklearn, other_history = booster.sklearn(objective, y, start, metric)
    np.testing.assert_allclose([native, through_sklearn], [wanted, wanted], atol=1e-5)
    loss = np.average(module.nll(y, wanted, **constants), weights=WEIGHTS)
    assert [history["train"]["nll"][-1], other_history["nll"][-1]] == pytest.approx([loss, loss], abs=1e-5)


def test_argument_order_and_weights(booster):
    objective = named("poisson").compile(booster.target).make_objective()
    rows = booster.rows([3.0], [2.0])
    rows = rows.construct() if booster.target == "lightgbm" else rows
    for steps in (objective(np.zeros(1), rows), objective(np.array([3.0]), np.zeros(1), np.array([2.0]))):
        assert np.ravel(steps).tolist() == [-4.0, 2.0]


def test_several_predictors(booster):
    module = named("learned_variance").compile(booster.target)
    y = X[:, 0] + np.exp(X[:, 1] / 2) * np.random.default_rng(1).normal(size=300)
    start = np.tile(module.initial_score(y, WEIGHTS), (300, 1))
    arguments = module.make_objective(), y, start, module.make_metric()
    native, _ = booster.native(*arguments, num_class=2)
    assert np.corrcoef(module.mean(native), X[:, 0])[0, 1] > 0.7 < np.corrcoef(native[:, 1], X[:, 1])[0, 1]
    np.testing.assert_allclose(booster.sklearn(*arguments, num_class=2)[0], native, atol=1e-5)


def test_validation_rows_have_their_own_constants(booster):
    module = Model("y ~ Poisson(t * exp(w @ x))", per_row="t").compile(booster.target)
    t, t_valid = rng.uniform(1, 2, 300), rng.uniform(5, 9, 300)
    y, y_valid, start = 1.0 * rng.poisson(t), 1.0 * rng.poisson(t_valid), np.zeros(300)
    metric = module.make_metric(t=t).with_rows(y_valid, t=t_valid)
    eta, history = booster.native(module.make_objective(t=t), y, start, metric, y_valid)
    assert history["valid"]["nll"][-1] == pytest.approx(module.nll(y_valid, eta, t_valid).mean(), abs=1e-5)
    with pytest.raises(ValueError, match="t is for other rows.*with_rows"):
        booster.native(module.make_objective(t=t), y, start, module.make_metric(t=t), y_valid)


@pytest.mark.parametrize(
    ("name", "constants", "y", "kind", "curvature"),
    [
        ("student_t", {"nu": 3, "sigma": 1}, 5.0, "Fisher information", 2 / 3),
        ("lad", {"b": 2}, 5.0, "Fisher information", 1 / 4),
        ("log_cosh", {"s": 1}, 900.0, "Fisher information", None),
        ("gamma", {"k": 1}, 2.0, "exact second derivative, which is always", 2.0),
    ],
)
def test_the_curvature_is_positive_and_stated(name, constants, y, kind, curvature):
    module = named(name).compile("xgboost")
    _, (given,) = module.make_objective(**constants)([y], [0.0])
    assert given > 0.01 and given == pytest.approx(curvature or given)
    assert kind in " ".join(module.__doc__.split())


def test_without_a_fisher_information_the_stated_bound_stands_in():
    module = Model("y ~ Mixture(1/2, Normal(w @ x, 1), Normal(w @ x, 5))").compile("xgboost")
    y, eta = np.array([0.0, 2.5, 40.0]), np.zeros(3)
    loss, (slope, exact) = module.nll(y, eta), module.nll_derivatives(y, eta)
    assert exact[1] < 0 and "the bound max(|h|, g²/(1 + 2·max(L, 0)))" in module.__doc__
    np.testing.assert_allclose(module.make_objective()(y, eta)[1], np.maximum(abs(exact), slope**2 / (1 + 2 * loss)))


@pytest.mark.parametrize(
    ("name", "y", "weights", "constants", "score"),
    [
        ("poisson", [99, 100, 101], None, {}, np.log(100)),
        ("cross_entropy", [True, False], [3, 1], {}, np.log(3)),
        ("lad", [1e9, 3e9, 9e9], None, {"b": 1}, 3e9),
        ("learned_variance", [1e6 - 3, 1e6 + 3], None, {}, [1e6, np.log(3)]),
        ("softmax", [0, 1, 2], [1, 2, 4], {}, np.log([0.5, 1, 2])),
    ],
)
def test_the_initial_score_is_the_best_constant(name, y, weights, constants, score):
    found = named(name).compile("lightgbm").initial_score(y, weights, **constants)
    np.testing.assert_allclose(found, score, rtol=1e-7, atol=1e-7)


def test_no_finite_start_and_no_finite_step_are_errors():
    with pytest.raises(ValueError, match="No finite score"):
        named("poisson").compile("lightgbm").initial_score([0, 0])
    module = Model("y ~ Poisson(w @ x)").compile("lightgbm")
    assert module.initial_score([1, 2]) == pytest.approx(1.5)
    with pytest.raises(ValueError, match="finite derivatives, but is -1"):
        module.make_objective()([1.0], [-1.0])


@pytest.mark.parametrize("limit", [0.1, 0.7])  # float32 rounds one up and the other down
def test_a_label_at_a_censoring_limit_survives_float32(limit):
    module = Model("y ~ Censored(Normal(w @ x, 1), upper=u)").compile("xgboost")
    assert module.make_metric(u=limit)(np.float32([limit]), [limit]) == pytest.approx(np.log(2))


def test_the_mean_of_classes_is_their_probabilities():
    np.testing.assert_allclose(named("softmax").compile("xgboost").mean(np.log([[1, 3]])), [[0.25, 0.75]])
    np.testing.assert_allclose(named("ordinal").compile("xgboost").mean([0.0], c=[0, np.log(3)]), [[0.5, 0.25, 0.25]])


@pytest.mark.slow
def test_an_objective_can_be_saved_and_loaded_elsewhere():
    objective = named("negative_binomial").compile("lightgbm").make_objective(r=1.0)
    script = "import pickle, sys; assert pickle.load(sys.stdin.buffer)([3.0], [0.0])[0] == -1.0"
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps(objective), check=True, timeout=100)


def test_an_objective_refuses_other_rows_of_the_same_length(booster):
    t = rng.uniform(1, 2, 300)
    y, other, start = 1.0 * rng.poisson(t), 1.0 * rng.poisson(t), np.zeros(300)
    objective = Model("y ~ Poisson(t * exp(w @ x))", per_row="t").compile(booster.target).make_objective(t=t)
    first, _ = booster.native(objective, y, start)
    with pytest.raises(ValueError, match="t is for other rows.*with_rows"):
        booster.native(objective, other, start)
    booster.native(objective.with_rows(other, t=t), other, start)
    assert booster.native(objective, y, start)[0].tolist() == first.tolist()


@pytest.mark.parametrize(
    ("name", "built_in", "y"),
    [
        ("poisson", ("count:poisson", "poisson"), 1.0 * rng.poisson(np.exp(X[:, 0]))),
        ("cross_entropy", ("binary:logistic", "binary"), 1.0 * (X[:, 0] > rng.logistic(size=300))),
    ],
)
def test_the_metric_refuses_a_built_in_objectives_predictions(booster, name, built_in, y):
    module = named(name).compile(booster.target)
    metric, start = module.make_metric(), np.full(300, module.initial_score(y, WEIGHTS))
    # Raw scores that start from the labels' mean look just like predictions, but come with the module's objective.
    booster.native(module.make_objective(), y, np.full(300, y.mean()), metric, learning_rate=1e-3)
    with pytest.raises(ValueError, match="needs raw scores"):
        booster.native(built_in[booster.target == "lightgbm"], y, start, metric)


def test_the_metric_takes_a_built_in_objective_that_transforms_nothing(booster):
    y, metric = 9 + X[:, 0], named("lad").compile(booster.target).make_metric(b=1)
    built_in = "regression" if booster.target == "lightgbm" else "reg:squarederror"
    eta, history = booster.native(built_in, y, np.full(300, 9.0), metric)
    assert history["train"]["nll"][-1] == pytest.approx(np.average(abs(y - eta), weights=WEIGHTS) + np.log(2), abs=1e-5)


@pytest.mark.slow
def test_a_start_separates_the_components_of_a_mixture_with_kinks():
    module = Model("y ~ Mixture(1/2, Laplace(w @ x, 1), Laplace(v @ x, 1))").compile("lightgbm")
    y = np.concatenate([np.arange(-2, 3) - 10.0, np.arange(-2, 3) + 10.0])
    assert sorted(module.initial_score(y)) == pytest.approx([-10, 10])


def test_an_unspecified_function_is_boosted():
    module = Model("y ~ Normal(f(x), exp(g(x)))").compile("lightgbm")
    assert np.hstack(module.make_objective()([3.0], [[1.0, 0.0]])).tolist() == [[-2.0, -3.0, 1.0, 2.0]]


def test_a_module_of_only_the_objective_gives_the_same_steps():
    model = named("least_squares")
    modules = model.compile("lightgbm", functions=["make_objective"]), model.compile("lightgbm")
    brief, whole = (module.make_objective(sigma=2)([1.0, 2.0], [0.0, 0.0]) for module in modules)
    assert np.array_equal(brief, whole) and not hasattr(modules[0], "make_metric")


@pytest.mark.parametrize(
    ("statement", "function"),
    [
        ("y ~ Censored(Normal(w @ x, 1), upper=u)", "mean"),
        ("y ~ Categorical(softmax(W @ x))", "mean"),
        ("y ~ Normal(w @ x, exp(v @ x))", "initial_score"),
    ],
)
@pytest.mark.slow
def test_verification_finds_a_planted_fault(statement, function, monkeypatch):
    model = Model(statement)
    module = model.compile("lightgbm")
    assert model.verify("lightgbm").ok
    right = getattr(module, function)
    monkeypatch.setattr(module, function, lambda *arguments, **named: 1.01 * right(*arguments, **named))
    assert {one.quantity for one in model.verify("lightgbm").comparisons if not one.ok} == {function}
