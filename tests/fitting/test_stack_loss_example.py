import runpy
from pathlib import Path


def test_laplace_noise_finds_what_removing_the_outliers_finds(capsys):
    fits = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "stack_loss.py"))["fits"]
    normal, cleaned, laplace = (fit.estimates["w"][2] for fit in fits.values())
    assert abs(laplace - cleaned) < 0.01 < 0.7 < abs(normal - cleaned)
    assert "w[water_temp]" in capsys.readouterr().out
