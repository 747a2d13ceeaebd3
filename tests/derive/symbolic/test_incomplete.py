import mpmath
import pytest
import sympy as sp
from scipy import special

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.precise import Point

a, b, x = sp.symbols("a b x", positive=True)


@pytest.mark.parametrize("at", [(1e-8, 1e-3), (1e-8, 30), (1, 2), (150, 140), (150, 170), (2e5, 2.009e5), (2e5, 2.1e5)])
def test_both_gamma_tails_match_mpmaths_own(at):
    with mp.workdps(60), mpmath.workdps(90):
        point, upper = Point(dict(zip((a, x), at, strict=True))), mpmath.gammainc(*at, regularized=True)
        assert abs(point(1 - fn.gammainc(a, x)) / mp.mpf(upper) - 1) < 1e-45
        assert abs(point(fn.gammainc(a, x)) / mp.mpf(1 - upper) - 1) < 1e-45


@pytest.mark.parametrize("at", [(5, 1e-8, 0.999), (1e-8, 1e-3, 0.3), (3, 1e4, 1e-2), (300, 400, 0.43), (120, 2, 0.4)])
def test_both_beta_tails_match_mpmaths_own(at):
    with mp.workdps(60), mpmath.workdps(150):
        point, lower = Point(dict(zip((a, b, x), at, strict=True))), mpmath.betainc(*at[:2], 0, at[2], regularized=True)
        assert abs(point(fn.betainc(a, b, x)) / mp.mpf(lower) - 1) < 1e-45
        assert abs(point(1 - fn.betainc(a, b, x)) / mp.mpf(1 - lower) - 1) < 1e-45


def test_huge_shapes_and_orders_have_values():
    with mp.workdps(60):
        assert Point({a: 1e12, x: 1e12 + 1e6})(fn.gammainc(a, x)) == pytest.approx(special.gammainc(1e12, 1e12 + 1e6))
        assert Point({a: 2e11, b: 3e11, x: 0.4000005})(fn.betainc(a, b, x)) == pytest.approx(
            special.betainc(2e11, 3e11, 0.4000005)
        )
        assert Point({a: 900, x: 2e5})(sp.besseli(a, x) * sp.exp(-x)) == pytest.approx(special.ive(900, 2e5), rel=1e-10)
