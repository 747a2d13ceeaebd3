"""A stored model keeps its meaning. `released/make.py` made the fixtures with commit fb493e6."""

import lzma
import pickle
from pathlib import Path

import numpy as np
import pytest

import whyloss
from whyloss import Model
from whyloss.fitting.results.plain.envelope import sealed
from whyloss.fitting.results.plain.models import plain_model
from whyloss.saved import restore_model

MODELS, ESTIMATOR = pickle.loads(lzma.decompress((Path(__file__).parent / "released/fb493e6.pickle.xz").read_bytes()))


@pytest.mark.parametrize("text", MODELS)
def test_a_released_pickle_is_the_model_that_it_was(text):
    stored, objective, lambdas = MODELS[text]
    model = pickle.loads(pickle.dumps(pickle.loads(stored)))
    assert (str(model.objective), str(model.penalty_weights)) == (objective, lambdas)


def test_a_released_estimator_predicts_and_fits_again_as_it_did():
    base = pytest.importorskip("sklearn.base")
    stored, X, y, predicted = ESTIMATOR
    loaded = pickle.loads(stored)
    np.testing.assert_allclose(loaded.predict(X), predicted)
    np.testing.assert_allclose(base.clone(loaded).fit(X, y).predict(X), predicted)


def test_a_new_estimator_keeps_the_conventions():
    pytest.importorskip("sklearn")
    text = "y ~ N(w @ x + b, 1)"
    assert pickle.loads(pickle.dumps(whyloss.WhylossRegressor(text))).model == text


def test_plain_data_keeps_known_and_is_read_as_it_was_saved():
    model = Model("y ~ N(w @ x + b, sigma_i)", known="b")
    plain = plain_model(model)
    for again in (restore_model(sealed({"model": plain})), pickle.loads(pickle.dumps(model))):
        assert again.assumptions == model.assumptions
    earlier = {key: value for key, value in plain.items() if key not in ("known", "conventions")}
    constants = restore_model(sealed({"model": earlier})).assumptions.constants
    assert [(one.symbol.name, one.is_scalar) for one in constants] == [("b", True), ("sigma_i", True)]


def test_a_model_file_takes_known_and_conventions(tmp_path):
    path = tmp_path / "offset.toml"
    for line in ('known = ["b"]', "conventions = false"):
        path.write_text(f'statements = ["y ~ Normal(w @ x + b, 1)"]\n{line}')
        assert [one.symbol.name for one in Model.load(path).assumptions.constants] == ["b"]
