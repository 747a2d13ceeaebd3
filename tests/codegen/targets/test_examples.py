import runpy
from pathlib import Path

import pytest


def run(name):
    return runpy.run_path(str(Path(__file__).parents[3] / "examples" / name))["main"]()


def test_the_censored_loss_recovers_the_demand_that_stock_outs_hide():
    pytest.importorskip("lightgbm")
    shares = run("stock_outs_lightgbm.py")
    assert shares["censored negative binomial"] == pytest.approx(1.0, abs=0.05)
    assert shares["built-in Poisson"] < 0.8


def test_the_network_learns_the_scale_and_ignores_the_outliers():
    pytest.importorskip("torch")
    found = run("student_t_torch.py")
    assert found["sigma"] == pytest.approx(0.2, rel=0.2)
    assert found["Student-t error"] < 0.5 * found["squared-loss error"]


@pytest.mark.slow
def test_the_autoencoder_finds_the_hidden_variable_and_the_noise():
    pytest.importorskip("torch")
    found = run("autoencoder_torch.py")
    assert found["correlation with the hidden variable"] > 0.95
    assert found["sigma"] == pytest.approx(0.1, rel=0.3)
