"""A saved or pickled fit is the same fit, without its data."""

import copy
import json
import os
import pickle
import pickletools
import subprocess
import sys

import numpy as np
import pytest
import sympy as sp

import whyloss
from whyloss import Distribution, Model, WhylossError
from whyloss.fitting.results.plain.envelope import sealed
from whyloss.fitting.results.plain.numbers import numbers_from, plain_numbers

RANDOM = np.random.default_rng(0)
A = RANDOM.normal(size=80)
TABLE = {
    "a": A,
    "g": RANDOM.choice(["é", "north", "south"], 80),
    "on": RANDOM.random(80) < 0.5,
    "t": RANDOM.uniform(1, 2, 80),
    "real": A + RANDOM.laplace(size=80),
    "count": RANDOM.poisson(np.exp(A / 2)),
    "grade": np.array(["low", "mid", "high"])[np.digitize(A + RANDOM.logistic(size=80), [-1, 1])],
}
MEMBERS = "estimates stderr covariance names withheld objective log_likelihood aic degrees_of_freedom lam prior_scales"
MEMBERS += " classes cross_validation rows dropped method local moves"
WAIT = '[Wait]\ndensity = "exp(-y/m)/m"\nsupport = "positive"\nparameters = {m = "positive"}\nmean = "m"\n'


def in_sympy():
    y, m, s = sp.Symbol("y", real=True), sp.Symbol("m"), sp.Symbol("s", positive=True)
    density = sp.Piecewise((sp.exp((y - m) / s), y < m), (sp.exp(-0.5 * (y - m) / s), True)) / (3 * s)
    return Distribution("Lopsided", density, "real", {s: "positive", m: "real"}, mean=m + s)


def fitted(model, response, bind=(), **options):
    return model.fit(TABLE, {"y": response, "x": ["a", "g", "on"], **dict(bind)}, **options)


FITS = {
    "ridge": lambda: fitted(Model.load("ridge"), "real", lam="cv", weights="t"),
    "exposure": lambda: fitted(Model("y ~ Poisson(t * exp(w @ x))"), "count", intercept=False),
    "softmax": lambda: fitted(Model.load("softmax"), "grade"),
    "ordinal": lambda: fitted(Model.load("ordinal"), "grade", categorical={"grade": ["low", "mid", "high"]}),
    "quantile": lambda: fitted(Model.load("quantile"), "real", {"tau": 0.2}),  # its standard errors are NaN
    "in_sympy": lambda: fitted(Model("y ~ Lopsided(s, w @ x)", distributions=[in_sympy()]), "real"),
}


def predictions(predict):
    found = {}
    for kind in (None, "mean", "quantile", "location", "linear", "probabilities"):
        try:
            found[kind] = predict(TABLE, kind).tolist()
        except WhylossError as error:
            found[kind] = str(error)
    return found


def modules_named(stored):
    texts = (argument for _, argument, _ in pickletools.genops(stored) if isinstance(argument, str))
    return {text for text in texts if text.startswith(("whyloss.", "sympy")) or "def " in text}


@pytest.fixture
def coin():
    return Model("k ~ Binomial(n, p)").fit({"k": 3, "n": 5})


@pytest.mark.parametrize("name", FITS)
def test_a_loaded_fit_is_the_same_fit(name, tmp_path):
    fit = FITS[name]()
    text = fit.save(tmp_path / "a.json").read_text()
    json.loads(text, parse_constant=pytest.fail)
    for loaded in (whyloss.load(tmp_path / "a.json"), pickle.loads(pickle.dumps(fit))):
        assert isinstance(loaded, whyloss.Fit)
        for member in MEMBERS.split():
            np.testing.assert_equal(getattr(loaded, member), getattr(fit, member), member)
        assert predictions(loaded.predict) == predictions(fit.predict)
        assert loaded.summary() == fit.summary(intervals="wald") and loaded.to_dict() == fit.to_dict(intervals="wald")
        assert loaded.save(tmp_path / "b.json").read_text() == text
    stored = pickle.dumps(fit.predictor)
    assert predictions(pickle.loads(stored)) == predictions(fit.predict)
    assert modules_named(stored) == {"whyloss.saved"}


def test_every_number_comes_back_bit_for_bit():
    numbers = np.array([[np.inf, -np.inf, np.nan], [-0.0, 5e-324, 0.1 + 0.2]])
    for values in (numbers, *numbers.ravel()):
        back = numbers_from(json.loads(json.dumps(plain_numbers(values), allow_nan=False)))
        assert np.shape(back) == values.shape and np.asarray(back).tobytes() == values.tobytes()


@pytest.mark.slow
def test_another_process_needs_no_distribution_file(tmp_path):
    (tmp_path / "own.toml").write_text(WAIT)
    fit = Model("y ~ Wait(exp(w @ x))", distributions=[tmp_path / "own.toml"]).fit({"y": TABLE["t"], "x": A})
    (tmp_path / "own.toml").unlink()
    script = "import sys, whyloss; print(whyloss.load(sys.argv[1]).predict({'x': [0.3, -2]}).tolist())"
    shown = subprocess.check_output([sys.executable, "-c", script, fit.save(tmp_path / "a.json")], timeout=100)
    assert json.loads(shown) == fit.predict({"x": [0.3, -2]}).tolist()


@pytest.mark.parametrize("as_path", [True, False])
def test_a_pickled_estimator_needs_no_file_and_names_no_internals(as_path, tmp_path):
    pytest.importorskip("sklearn")
    from whyloss import estimators

    (tmp_path / "own.toml").write_text(WAIT)
    path = tmp_path / "model.toml"
    path.write_text('statements = ["y ~ Wait(exp(w @ x))"]\ndistributions = ["own.toml"]')
    regressor = estimators.WhylossRegressor(str(path) if as_path else Model.load(path)).fit(A[:, None], TABLE["t"])
    stored, expected = pickle.dumps(regressor), regressor.predict(A[:, None])
    path.unlink()
    estimators.base._derived.cache_clear()
    assert pickle.loads(stored).predict(A[:, None]).tolist() == expected.tolist()
    assert isinstance(pickle.loads(stored).model, str if as_path else Model)
    assert modules_named(stored) == {"whyloss.saved", "whyloss.estimators"}


def test_profiles_need_the_data_which_a_copy_keeps(coin, tmp_path):
    loaded = whyloss.load(coin.save(tmp_path / "a.json"))
    assert loaded.interval("p", method="wald") == coin.interval("p", method="wald")
    assert copy.copy(coin).interval("p") == copy.deepcopy(coin).interval("p") == coin.interval("p")
    for profile in (lambda: loaded.interval("p"), lambda: loaded.summary(intervals="profile")):
        with pytest.raises(WhylossError, match="needs the training data"):
            profile()


@pytest.mark.slow
def test_a_report_of_a_loaded_fit_is_the_same(tmp_path):
    fit = fitted(Model.load("ridge"), "real", lam=2)
    (ours,) = whyloss.load(fit.save(tmp_path / "a.json")).report(tmp_path / "a.md")
    # Only the fit that has its rows can plot their residuals.
    theirs, *_ = fit.report(tmp_path / "b.md", intervals="wald")
    lines = [
        [line for line in path.read_text().splitlines()[:-1] if line and line[:2] != "!["] for path in (ours, theirs)
    ]
    assert lines[0] == lines[1]


def test_a_wide_fit_is_saved_without_its_covariance(tmp_path):
    fit = Model.load("ridge").fit({"x": RANDOM.normal(size=(80, 1000)), "y": A}, {"sigma": 1}, lam=1)
    loaded = whyloss.load(fit.save(tmp_path / "a.json"))
    assert (tmp_path / "a.json").stat().st_size < 100_000 and (loaded.stderr["w"] == fit.stderr["w"]).all()
    with pytest.raises(WhylossError, match="without its covariance"):
        _ = loaded.covariance


def resealed(text, **changes):
    form = json.loads(text) | changes
    return json.dumps(sealed({key: value for key, value in form.items() if key != "sha256"}))


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda text: text[: len(text) // 2], "is damaged.*not JSON"),
        (lambda text: "", "not JSON"),
        (lambda text: "[1]", "not a saved fit"),
        (lambda text: text.replace("0.6", "0.7"), "is damaged.*checksum"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer whyloss.*Upgrade"),
        (lambda text: resealed(text, estimates={"p": [1, 2]}), "is damaged.*wrong kind"),
        (lambda text: resealed(text, results={}), "is damaged.*missing"),
    ],
)
def test_a_bad_file_is_named(coin, change, message, tmp_path):
    path = coin.save(tmp_path / "a.json")
    path.write_text(change(path.read_text()))
    with pytest.raises(WhylossError, match=f"a.json.*{message}"):
        whyloss.load(path)


def test_a_file_that_another_program_has_rewritten_still_loads(coin, tmp_path):
    path = coin.save(tmp_path / "a.json")
    text = json.dumps(json.loads(path.read_text()), sort_keys=True).replace("5.0", "5")
    path.write_text(text, encoding="utf-16")
    assert whyloss.load(path).estimates == coin.estimates


@pytest.mark.parametrize(
    "density", ["open('made', 'w')", ["exp", "open('made', 'w')"], ["open", ["Symbol", "made", {}]]]
)
def test_a_stored_formula_is_never_run(density, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = Distribution("Wait", "exp(-y/m)/m", "positive", {"m": "positive"})
    path = Model("y ~ Wait(m)", distributions=[own]).fit({"y": [1, 2]}).save("a.json")
    model = json.loads(path.read_text())["model"]
    model["distributions"][0]["density"] = density
    path.write_text(resealed(path.read_text(), model=model))
    with pytest.raises(WhylossError, match="a.json"):
        whyloss.load(path)
    assert os.listdir() == ["a.json"]


def test_saving_is_whole_or_not_at_all_and_spares_other_files(coin, tmp_path, monkeypatch):
    path = tmp_path / "a.json"
    path.write_text('{"mine": 1}')
    with pytest.raises(WhylossError, match="force=True"):
        coin.save(path)
    before = coin.save(path, force=True).read_text()

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(WhylossError, match="No space left"):
        Model("k ~ Binomial(n, p)").fit({"k": 1, "n": 5}).save(path)
    assert path.read_text() == before and os.listdir(tmp_path) == ["a.json"]
