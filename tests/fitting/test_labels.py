"""Unknowns with an entry for each level of a label: group means, fixed effects, rankings and factorisations."""

import json
import tracemalloc

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import special

import whyloss
from whyloss import Model, WhylossError
from whyloss.cli import main

RANDOM = np.random.default_rng(0)
CODES = RANDOM.integers(0, 4, 120)
NAMES = np.array(["b 2", "b 10", "c", "d"])
X = RANDOM.normal(size=(120, 2))
Y = np.array([1.0, -2, 5, 0])[CODES] + X @ [0.5, -1] + RANDOM.normal(size=120) * (1 + CODES)
MEANS = Model("y ~ Normal(mu[g], sigma)")
SCALES = Model("y ~ Normal(mu[g], s[g])")
RANKING = Model("y ~ Bernoulli(sigmoid(s[a] - s[b]))")


def by_level(function, values):
    return np.array([function(values[code == CODES]) for code in range(4)])


@pytest.mark.parametrize("labels", [NAMES[CODES], 7 * CODES - 9, CODES / 4])
def test_group_means_with_labels_of_any_type(labels):
    fit = MEANS.fit({"y": Y, "g": labels})
    means = by_level(np.mean, Y)
    sigma = np.std(Y - means[CODES])
    assert fit.estimates["mu"] == pytest.approx(means) and fit.estimates["sigma"] == pytest.approx(sigma)
    assert fit.stderr["mu"] == pytest.approx(sigma / np.sqrt(np.bincount(CODES)))
    assert fit.predict({"g": labels[:5]}) == pytest.approx(means[CODES[:5]])


def test_a_saved_fit_knows_its_levels_and_refuses_others(tmp_path):
    fit = whyloss.load(MEANS.fit({"y": Y, "g": NAMES[CODES]}).save(tmp_path / "means.json"))
    assert fit.levels == {"g": tuple(NAMES)} and fit.names[1] == "mu[b 10]"
    assert fit.predict({"g": ["d"]}) == pytest.approx(Y[CODES == 3].mean())
    with pytest.raises(WhylossError, match="`e` in column `g`, row 2, is not among the levels"):
        fit.predict({"g": ["d", "e"]})


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_scale_for_each_level(unit):
    fit = SCALES.fit({"y": unit * Y, "g": CODES})
    assert fit.estimates["s"] / unit == pytest.approx(by_level(np.std, Y))


def test_a_level_with_one_row_has_no_scale():
    with pytest.raises(WhylossError, match=r"unbounded.*s\[c\] → 0"):
        SCALES.fit({"y": Y[:7], "g": list("aaabbbc")})


def test_fixed_effects_are_a_regression_on_dummies():
    table = {"y": Y, "x": X, "g": NAMES[CODES]}
    fit, dummies = Model("y ~ Normal(w @ x + u[g], sigma)").fit(table), Model.load("least_squares")
    wanted = dummies.fit(table, {"x": ["x", "g"]}, intercept=False)
    assert [*fit.estimates["w"], *fit.estimates["u"]] == pytest.approx(wanted.estimates["w"])
    assert [*fit.stderr["w"], *fit.stderr["u"]] == pytest.approx(wanted.stderr["w"]) and not fit.local


@pytest.mark.slow
def test_weights_for_each_level_are_separate_regressions():
    counts = RANDOM.poisson(np.exp(1 + X[:, 0] * CODES / 4))
    fit = Model("y ~ Poisson(exp(w[g] @ x))").fit({"y": counts, "x": X, "g": CODES})
    alone = Model.load("poisson").fit({"y": counts[CODES == 2], "x": X[CODES == 2]})
    assert fit.estimates["w"][2] == pytest.approx(alone.estimates["w"], abs=1e-8)
    assert fit.stderr["w"][2] == pytest.approx(alone.stderr["w"], rel=1e-6)


def games(players, count):
    random = np.random.default_rng(1)
    first = random.integers(0, players, count)
    second = (first + random.integers(1, players, count)) % players
    return {"a": first, "b": second, "y": random.random(count) < special.expit(np.sin(first) - np.sin(second))}


@pytest.mark.parametrize("players, count", [(5, 200), (300, 12_000)])
def test_a_ranking_is_a_logistic_regression_on_differences(players, count):
    table = games(players, count)
    differences = (np.eye(players)[table["a"]] - np.eye(players)[table["b"]])[:, 1:]
    wanted = Model.load("cross_entropy").fit({"x": differences, "y": table["y"]}, intercept=False)
    fit = RANKING.fit(table)
    assert fit.estimates["s"] == pytest.approx([0, *wanted.estimates["w"]], abs=1e-6)
    assert fit.stderr["s"] == pytest.approx([0, *wanted.stderr["w"]], rel=1e-5)


def test_comparisons_must_be_connected_and_go_both_ways():
    table = {"a": list("ppqrrs"), "b": list("qqpssr"), "y": [1, 0, 1, 1, 0, 1]}
    with pytest.raises(WhylossError, match="not connected.*`p` with `r`"):
        RANKING.fit(table)
    with pytest.raises(WhylossError, match=r"s\[r\] → ∞"):
        RANKING.fit({"a": list("ppqr"), "b": list("qqpp"), "y": [1, 0, 1, 1]})


@pytest.mark.parametrize("shape", [(12, 9), (150, 90)])
@pytest.mark.slow
def test_a_complete_matrix_is_factorised_by_its_shrunken_singular_values(shape):
    ratings = 2 * RANDOM.normal(size=(shape[0], 2)) @ RANDOM.normal(size=(2, shape[1])) + RANDOM.normal(size=shape)
    users, items = np.indices(shape).reshape(2, -1)
    model = Model("r ~ Normal(U[u] @ V[v], 1)", "U ~ Normal(0, 1/2)", "V ~ Normal(0, 1/2)")
    table = {"r": ratings.ravel(), "u": users, "v": items}
    fit = model.fit(table, sizes={"U": 2})
    left, singular, right = np.linalg.svd(ratings)
    assert fit.predict(table).reshape(shape) == pytest.approx(left[:, :2] * (singular[:2] - 4) @ right[:2], abs=1e-6)
    assert "rotation" in fit.summary()
    with pytest.raises(WhylossError, match='sizes={"U": 2}'):
        model.fit(table)


@pytest.mark.slow
def test_memory_is_linear_in_the_levels():
    labels = np.arange(150_000) % 50_000
    table = {"y": np.sin(labels) + RANDOM.normal(size=len(labels)), "g": labels}
    MEANS.fit({"y": Y, "g": CODES})
    tracemalloc.start()
    fit = MEANS.fit(table)
    assert fit.stderr["mu"] == pytest.approx(np.full(50_000, fit.estimates["sigma"] / np.sqrt(3)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.estimates["mu"] == pytest.approx(table["y"].reshape(3, -1).mean(axis=0), abs=1e-9) and peak < 8e7


@pytest.mark.slow
def test_sizes_on_the_command_line(tmp_path):
    rows = [f"u{user},i{item},{user * item + (user + item) % 2}" for user in range(4) for item in range(3)]
    (tmp_path / "r.csv").write_text("\n".join(["u,v,r", *rows]))
    statements = ["r ~ Normal(U[u] @ V[v], 1)", "U ~ Normal(0, 1)", "V ~ Normal(0, 1)"]
    result = CliRunner().invoke(
        main, ["fit", *statements, "--data", str(tmp_path / "r.csv"), "--sizes", "U=1", "--json"]
    )
    assert np.shape(json.loads(result.stdout)["estimates"]["V"]) == (3, 1)
