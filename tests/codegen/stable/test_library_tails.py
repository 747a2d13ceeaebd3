"""SciPy's incomplete functions serve ordinary rows, and quadrature the rest."""

import mpmath
import numpy as np
import pytest

from whyloss.codegen.runtime import library_tails

mp = mpmath.mp.clone()
mp.dps = 150
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # a module silences these around its kernels


def exact(shapes, end, side):
    """log T, its slope and its curvature."""
    a, b = mp.mpf(shapes[0]), mp.mpf(shapes[-1])
    if len(shapes) == 1:
        x = a * mp.exp(end)
        tail = mp.gammainc(a, *((0, x) if side < 0 else (x, mp.inf)), regularized=True)
        density, slope = x**a * mp.exp(-x) / mp.gamma(a), a - x
    else:
        x = 1 / (1 + b / a * mp.exp(-end))
        tail = mp.betainc(*((a, b, 0, x) if side < 0 else (b, a, 0, 1 - x)), regularized=True)
        density, slope = x**a * (1 - x) ** b / mp.beta(a, b), a - (a + b) * x
    hazard = -side * density / tail
    return [float(mp.log(tail)), float(hazard), float(hazard * (slope - hazard))]


def computed(shapes, ends, side):
    routine = library_tails._log_gamma_tail if len(shapes) == 1 else library_tails._log_beta_tail
    return np.transpose(routine(*shapes, ends, side, 0.0, 3e-11))


@pytest.mark.parametrize("side", [-1.0, 1.0])
@pytest.mark.parametrize("shapes", [(0.01,), (7.0,), (400.0,), (0.01, 0.02), (7.0, 4.0), (400.0, 0.5)])
def test_every_row_is_accurate_whichever_way_it_is_computed(shapes, side):
    ends = np.array([-40.0, -6.0, -1.0, -0.01, 0.0, 0.3, 2.0, 6.0, 40.0 if len(shapes) == 2 else 12.0])
    wanted = [exact(shapes, end, side) for end in ends]
    np.testing.assert_allclose(computed(shapes, ends, side), wanted, rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("shapes", [(12.0,), (12.0, 4.0)])
def test_ordinary_rows_need_no_quadrature(shapes, monkeypatch):
    monkeypatch.setattr(library_tails, "_in_batches", lambda *_: pytest.fail("a row went to quadrature"))
    assert np.isfinite(computed(shapes, np.linspace(-8, 2, 50), -1.0)).all()
