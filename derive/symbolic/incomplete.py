"""The incomplete gamma and beta functions in mpmath, in a bounded number of steps at any shape.

mpmath's own take minutes near the mode of a large shape. The long loops here run on integers with a fixed binary
point, which is ten times as fast as on mpmath's numbers.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from whyloss.derive.base.multiprecision import mp

_SMALL_SHAPE, _HUGE_SHAPE, _DEVIATIONS_NEAR_MODE = 100, 100_000, 6
# At larger shapes, convergence is slow and no digits cancel afterwards. An expansion that stops there is still a
# smooth function, so its numerical derivatives are as accurate as its value.
_ENOUGH_BITS = 170
_MOST_STEPS = 50_000


class Tail(NamedTuple):
    """The mass on one side of a point: the side whose digits would be lost in a subtraction from 1."""

    mass: Any
    is_lower: bool


def log_gamma(x: Any) -> Any:
    x = mp.mpf(x)
    return mp.make_mpf(_log_gamma(x._mpf_, mp.prec)) if x > 0 else mp.loggamma(x)


@lru_cache(maxsize=4096)  # a numerical derivative moves one argument at a time
def _log_gamma(x: Any, bits: int) -> Any:
    """Shifted to where Stirling's series serves: at many digits, mpmath's other method takes seconds to set up."""
    lib, shift = mp.libmp, bits // 4
    if bits < 400 or lib.mpf_ge(x, lib.from_int(shift)) or x in (lib.fone, lib.ftwo):
        return lib.mpf_loggamma(x, bits)
    product = x
    for k in range(1, shift):
        product = lib.mpf_mul(product, lib.mpf_add(x, lib.from_int(k), bits), bits)
    shifted = lib.mpf_loggamma(lib.mpf_add(x, lib.from_int(shift), bits), bits)
    return lib.mpf_sub(shifted, lib.mpf_log(product, bits), bits)


def gamma_tail(a: Any, x: Any) -> Tail:
    if a > _HUGE_SHAPE and abs(x - a) < _DEVIATIONS_NEAR_MODE * mp.sqrt(a):
        deviation = mp.sqrt(a - 1)
        return _near_mode((x - a + 1) / deviation, 1 / deviation, mp.zero)
    by_series = a < _SMALL_SHAPE and x < a + mp.prec // 16
    with mp.extraprec(_guard_bits(by_series, a)):
        front = mp.exp(a * mp.log(x) - x - log_gamma(a))
        one, shape, at = _fixed(1), _fixed(a), _fixed(x)
        if by_series:
            return _smaller(front / a * _series(lambda k: at * one // (shape + k * one)))

        def lower_term(step: int) -> int:
            above = -(shape + step // 2 * one) if step % 2 else step // 2 * one
            return above * at * one // ((shape + (step - 1) * one) * (shape + step * one))

        def upper_term(step: int) -> int:
            return ((step + 1) // 2 * one - (shape if step % 2 else 0)) * one // at

        if x < a:
            return Tail(front / a / _fraction(lower_term, a), True)
        return Tail(front / x / _fraction(upper_term, a), False)


def beta_tail(a: Any, b: Any, x: Any, rest: Any) -> Tail:
    """`rest` is 1 - x, with its own digits."""
    if x > rest:
        mirrored = beta_tail(b, a, rest, x)
        return Tail(mirrored.mass, not mirrored.is_lower)
    if min(a, b) > _HUGE_SHAPE:
        mode, other = (a - 1) / (a + b - 2), (b - 1) / (a + b - 2)
        deviation = mp.sqrt(mode * other / (a + b - 2))
        if abs(x - mode) < _DEVIATIONS_NEAR_MODE * deviation:
            return _near_mode((x - mode) / deviation, deviation / mode, deviation / other)
    by_series = a < _SMALL_SHAPE and x * (a + b) < a + mp.prec // 16
    with mp.extraprec(_guard_bits(by_series, a, b)):
        front = mp.exp(a * mp.log(x) + b * mp.log1p(-x) + log_gamma(a + b) - log_gamma(a) - log_gamma(b))
        one, first, second, at = _fixed(1), _fixed(a), _fixed(b), _fixed(x)
        if by_series:
            return _smaller(front / a * _series(lambda k: (first + second + (k - 1) * one) * at // (first + k * one)))
        is_lower = x * (a + b + 2) < a + 1
        if not is_lower:
            first, second, at = second, first, one - at

        def term(step: int) -> int:
            """DLMF 8.17.22."""
            m = step // 2 * one
            above = -(first + m) * (first + second + m) if step % 2 else m * (second - m)
            return above * at // ((first + (step - 1) * one) * (first + step * one))

        return Tail(front / (a if is_lower else b) / _fraction(term, min(a, b)), is_lower)


def _guard_bits(by_series: bool, *shapes: Any) -> int:
    """For what cancels in the front factor, and where the upper tail comes from a series for the lower one."""
    return 40 + max(abs(mp.mag(shape)) for shape in shapes) + (mp.prec // 4 if by_series else 0)


def _fixed(value: Any) -> int:
    return int(mp.ldexp(value, mp.prec))


def _smaller(lower: Any) -> Tail:
    return Tail(lower, True) if lower < 0.5 else Tail(1 - lower, False)


def _series(ratio: Callable[[int], int]) -> Any:
    """1 + r₁ + r₁·r₂ + ..."""
    bits = mp.prec
    total = term = 1 << bits
    for k in range(1, _MOST_STEPS):
        term = term * ratio(k) >> bits
        if not term:
            return mp.ldexp(total, -bits)
        total += term
    raise mp.libmp.NoConvergence


def _fraction(term: Callable[[int], int], shape: Any) -> Any:
    """1 + t₁/(1 + t₂/(1 + ...)), by Lentz's method."""
    bits = mp.prec
    one = fraction = upper = 1 << bits
    lower, settled = 0, 0
    tolerance = max(one >> _ENOUGH_BITS + 2 * mp.mag(shape) if shape >= _SMALL_SHAPE else 0, 1 << 20)
    for step in range(1, _MOST_STEPS):
        t = term(step)
        upper, lower = one + (t << bits) // upper, (one << bits) // (one + (t * lower >> bits))
        change = upper * lower >> bits
        fraction = fraction * change >> bits
        settled = settled + 1 if abs(change - one) < tolerance else 0
        if settled == 2:  # every other term can be tiny long before the end
            return mp.ldexp(fraction, -bits)
    raise mp.libmp.NoConvergence


def _near_mode(w: Any, left: Any, right: Any) -> Tail:
    """The tail beyond w deviations from the mode, where the support ends 1/left below it and 1/right above it.

    The density is exp(-w²/2)·h(w), where (1 + p·w - q·w²)·h′ = (p·w² - q·w³)·h. The power series of h is integrated
    term by term against the Gaussian, from w and from -∞.
    """
    p, q = left - right, left * right
    power = mp.exp(-w * w / 2)
    series = [mp.zero, mp.zero, mp.one, mp.zero]
    beyond = [mp.sqrt(mp.pi / 2) * mp.erfc(w / mp.sqrt(2)), power]
    whole = [mp.sqrt(2 * mp.pi), mp.zero]
    tail, total, settled = beyond[0], whole[0], 0
    for k in range(2, _MOST_STEPS):
        gained = p * (series[-3] - (k - 1) * series[-1]) - q * (series[-4] - (k - 2) * series[-2])
        series.append(gained / k)
        power *= w
        beyond.append(power + (k - 1) * beyond[-2])
        whole.append((k - 1) * whole[-2])
        tail, total = tail + series[-1] * beyond[-1], total + series[-1] * whole[-1]
        settled = settled + 1 if mp.mag(series[-1] * (abs(beyond[-1]) + whole[-1])) < -_ENOUGH_BITS else 0
        if settled == 4:
            return Tail(tail / total, False)
    raise mp.libmp.NoConvergence
