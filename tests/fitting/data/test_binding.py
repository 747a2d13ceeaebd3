import numpy as np
import pytest

from whyloss import Model, WhylossError

TABLE = {"y": [1.0, 3, 2, 6, 5], "a": [0, 1, 2, 3, 4], "noise": [1, 1, 2, 2, 4]}
OLS, RIDGE = Model.load("least_squares"), Model.load("ridge")


def test_a_symbol_that_gets_a_column_is_per_row():
    fit = OLS.fit(TABLE, {"sigma": "noise"})
    wanted = np.polyfit(TABLE["a"], TABLE["y"], 1, w=1 / np.array(TABLE["noise"]))[::-1]
    assert fit.names == ["w[intercept]", "w[a]"] and fit.estimates["w"] == pytest.approx(wanted)


def test_the_data_says_which_symbols_are_unknown():
    fit = Model("y ~ Normal(slope * a, sigma)").fit(TABLE, {"sigma": 2})
    assert fit.estimates == pytest.approx({"slope": 45 / 30})


def test_arrays_may_be_bound_directly():
    fit = OLS.fit({}, {"X": np.c_[TABLE["a"]], "y": TABLE["y"]}, intercept=False)
    assert fit.predict({"X": [2]}) == pytest.approx([3])


def test_without_an_intercept_the_first_labels_keep_every_level():
    fit = OLS.fit({"y": [1, 3, 7, 9], "g": list("aabb")}, intercept=False)
    assert dict(zip(fit.names, fit.estimates["w"], strict=False)) == pytest.approx({"w[g=a]": 2, "w[g=b]": 8})


def test_dropped_rows_are_counted_and_their_levels_go():
    table = {"y": [1, 3, None, 7, 9, 4], "g": ["b", "b", "a", "c", "c", None]}
    fit = OLS.fit(table, drop_missing=True)
    assert fit.dropped == 2 and "Dropped 2 rows" in fit.summary() and fit.estimates["w"] == pytest.approx([2, 6])


@pytest.mark.parametrize("name", ["least_squares", "poisson", "lad", "student_t"])
def test_a_missing_value_deep_in_a_large_matrix(name):
    random = np.random.default_rng(0)
    X = random.normal(size=(9000, 8))
    X[8123, 5] = np.nan
    with pytest.raises(WhylossError, match=r"`x\[5\]`, row 8124, has a missing value"):
        Model.load(name).fit({"x": X, "y": random.poisson(2, 9000)})


@pytest.mark.parametrize(
    "model, options, message",
    [
        (OLS, {"bind": {"sigm": 1}}, "Did you mean sigma"),
        (OLS, {"bind": {"x": ["nose"]}}, "no column `nose`. Did you mean noise"),
        (OLS, {"bind": {"x": ["a", "y"]}}, "both the response"),
        (OLS, {"bind": {"w": 1}}, "w is an unknown"),
        (OLS, {"bind": {"sigma": -1}}, "sigma must be positive"),
        (OLS, {"bind": {"x": np.ones((4, 2))}}, "differ in length"),
        (OLS, {"weights": [1, 1, -1, 1, 1]}, "row 3, is -1"),
        (OLS, {"weights": [0] * 5}, "no rows"),
        (OLS, {"start": {"w": [1, 2]}}, "must be 3 numbers"),
        (OLS, {"lam": 1}, "no λ"),
        (RIDGE, {}, "sigma_w has no value.*lam="),
        (RIDGE, {"lam": -1}, "not negative"),
        (RIDGE, {"lam": 1, "bind": {"sigma_w": 1}}, "given twice"),
        (RIDGE, {"bind": {"sigma_w": 0}}, "outside its domain"),
        (RIDGE, {"lam": "cv", "folds": 1}, "folds must be"),
        (Model.load("learned_variance"), {}, "x has no data"),
        (Model.load("softmax"), {}, "no row has class 0"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(WhylossError, match=message):
        model.fit(TABLE, **options)


def test_text_that_identifies_rows_is_refused_quickly():
    with pytest.raises(WhylossError, match="`id`, which differs in every row"):
        OLS.fit({"y": np.arange(12_000), "id": [f"row{at}" for at in range(12_000)]})


@pytest.mark.slow
def test_an_empty_end_of_an_interval_is_open():
    model = Model("y ~ IntervalCensored(Normal(m, s), lower=lo, upper=hi)")
    empty = model.fit({"lo": [np.nan, 1, 2, 2.5, 4], "hi": [1.5, 2, 2, 3, np.nan]})
    assert empty.estimates == model.fit({"lo": [-np.inf, 1, 2, 2.5, 4], "hi": [1.5, 2, 2, 3, np.inf]}).estimates
