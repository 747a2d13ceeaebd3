import numpy as np
import pytest
from scipy import stats
from typesetting import needs_tex

from whyloss import Model, WhylossError

pytest.importorskip("matplotlib")


def test_the_curves_are_the_density_the_loss_the_prior_and_the_penalty():
    density, loss, prior, penalty = (axes.lines[0].get_data() for axes in Model.load("lasso").figure({"sigma": 2}).axes)
    np.testing.assert_allclose(density[1], stats.norm.pdf(density[0], 0, 2))
    np.testing.assert_allclose(np.diff(loss[1], 2) / np.diff(loss[0])[0] ** 2, 2, rtol=1e-6)
    np.testing.assert_allclose(prior[1], stats.laplace.pdf(prior[0]))
    np.testing.assert_allclose(penalty[1], np.abs(penalty[0]))


@pytest.mark.parametrize("name", ["coin", "softmax", "tobit"])
def test_every_kind_of_model_has_a_loss_to_show(name):
    assert np.isfinite(Model.load(name).figure().axes[1].lines[0].get_ydata()).sum() > 50


def test_an_unknown_constant_is_refused():
    with pytest.raises(WhylossError, match="Did you mean sigma"):
        Model.load("ridge").figure({"sigm": 1})


@needs_tex
def test_the_figure_goes_into_the_document(tmp_path):
    model = Model.load("coin")
    assert [path.name for path in model.save(tmp_path / "a b.md", figure=True)] == ["a b.md", "a-b-figure.png"]
    assert "](a-b-figure.png)" in (tmp_path / "a b.md").read_text(encoding="utf-8")
    assert model.save(tmp_path / "coin.pdf", figure=True)[0].read_bytes().startswith(b"%PDF")
