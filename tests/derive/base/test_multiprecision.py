"""Our precision is apart from the user's, and from that of other threads."""

from concurrent.futures import ThreadPoolExecutor

import mpmath
import sympy as sp

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.symbolic.precise import Point

X = sp.Symbol("x")


def test_each_thread_has_its_own_precision():
    def in_another_thread():
        start = mp.prec
        with mp.workdps(60):
            return start, mp.nstr(Point({X: 1})(4 * sp.atan(X) + sp.erf(X) - 1 + sp.erfc(X)), 50)

    with mp.workprec(20), ThreadPoolExecutor(1) as pool:
        assert pool.submit(in_another_thread).result() == (53, str(sp.pi.evalf(50)))
        assert mp.prec == 20


def test_the_global_precision_is_neither_read_nor_set():
    with mpmath.workdps(3):
        assert float(Point({X: 3})(1 / X)) == 1 / 3
        with mp.workdps(50):
            assert mpmath.mp.dps == 3


def test_a_remembered_number_does_not_bring_another_threads_precision():
    def third_of_gamma():
        with mp.workdps(60):
            return mp.nstr(Point({X: 2.5})(sp.gamma(X)) / 3, 50, strip_zeros=False)

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(third_of_gamma).result() == third_of_gamma() == str((sp.sqrt(sp.pi) / 4).evalf(50))


def test_bessel_k_has_the_digits_that_a_formulas_check_needs():
    with mp.workdps(1200):
        found = Point({X: 0.7})(sp.besselk(1, X))
    with mp.workdps(70):
        assert abs(found / mp.besselk(1, 0.7) - 1) < 1e-60
