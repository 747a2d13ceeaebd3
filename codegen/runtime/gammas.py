"""Ratios of gamma functions, in the logarithm of their argument."""

import numpy as np
from scipy import special

from whyloss.codegen.runtime.arrays import Values, _branch
from whyloss.codegen.runtime.links import _log1p_excess

_STIRLING_FROM = 2.5  # log a; from there on, seven terms reach double precision
# B₂ⱼ/(2j)!, for the Bernoulli numbers B.
_BERNOULLI_RATIOS = (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160, -691 / 1307674368000, 1 / 74724249600)


def _stirling(u: Values) -> Values:
    """S(z) = log Γ(z) - (z - ½)·log z + z - ½·log 2π, with u = 1/z."""
    q = u * u
    series = 1 / 12 - q * (1 / 360 - q * (1 / 1260 - q * (1 / 1680 - q * (1 / 1188 - q * (691 / 360360 - q / 156)))))
    return u * series


def _stirling_slope(u: Values) -> Values:
    """z·S′(z), with u = 1/z."""
    q = u * u
    return -u * (1 / 12 - q * (1 / 120 - q * (1 / 252 - q * (1 / 240 - q * (1 / 132 - q * (691 / 32760 - q / 12))))))


def _stirling_curvature(u: Values) -> Values:
    """z²·S″(z), with u = 1/z."""
    q = u * u
    return u * (1 / 6 - q * (1 / 30 - q * (1 / 42 - q * (1 / 30 - q * (5 / 66 - q * (691 / 2730 - q * 7 / 6))))))


def _trigamma(a: Values) -> Values:
    """ψ′(a), from ψ′(a) = ψ′(a + 1) + 1/a² and Stirling's series."""
    u = 1.0 / (a + 12.0)
    total = u + u * u * (0.5 + _stirling_curvature(u))
    for shift in range(11, -1, -1):
        total = total + 1.0 / (a + shift) ** 2
    return total


def _log_zeta(t: Values, q: Values) -> tuple[Values, Values, Values]:
    """log(qˢ·ζ(s, q)) with s = 1 + eᵗ, and its first two derivatives in t, by the Euler-Maclaurin formula.

    The sum less its first term is carried times min(s - 1, 1), so that the pole at s = 1 cannot overflow.
    """
    excess, scale = np.exp(np.minimum(t, 300.0)), np.exp(np.minimum(t, 0.0))
    total, first, second = 0.0 * (t + q), 0.0 * (t + q), 0.0 * (t + q)  # in s, and times powers of `excess`
    for k in range(1, 17):
        log = np.log1p(k / q)
        term = np.exp(-(1.0 + excess) * log)
        weight, slope, curvature = 1.0, 0.0, 0.0
        if k == 16:
            weight, slope, curvature = _zeta_remainder(1.0 + excess, q + 16.0)
        rate = excess * log
        total = total + scale * term * weight
        first = first + scale * term * (excess * slope - rate * weight)
        second = second + scale * term * (excess * (excess * curvature - 2.0 * rate * slope) + rate * rate * weight)
    integral = term * (q + 16.0) * np.exp(-np.maximum(t, 0.0))
    whole = scale + total + integral
    slope = (first - integral * (1.0 + rate)) / whole
    rest = (scale + total) / whole
    # The integral's own slope, -(1 + rate), is taken out first, since near the pole it is nearly all.
    gap = first / whole + (1.0 + rate) * rest
    curvature = (second + first * (3.0 + 2.0 * rate)) / whole + rest * ((1.0 + rate) ** 2 + rate) - rate - gap * gap
    far = (second + integral * ((1.0 + rate) ** 2 + 1.0)) / whole + slope - slope * slope
    value = np.where(t < 0.0, np.log(whole) - t, np.log1p(total + integral))
    return value, slope, np.where(rest < 0.5, curvature, far)


def _zeta_remainder(s: Values, n: Values) -> tuple[Values, Values, Values]:
    """½ + Σ B₂ⱼ/(2j)!·s·(s + 1)···(s + 2j - 2)/n²ʲ⁻¹, and its first two derivatives in s."""
    s = np.minimum(s, 1e6 * n)  # beyond this, the term that it multiplies is 0
    product, rise, bend = s / n, 1.0 / n + 0.0 * s, 0.0 * (s + n)
    value, slope, curvature = 0.5 + bend, bend, bend
    for j in range(7):
        ratio = _BERNOULLI_RATIOS[j]
        value, slope, curvature = value + ratio * product, slope + ratio * rise, curvature + ratio * bend
        for step in (2.0 * j + 1.0, 2.0 * j + 2.0):
            factor = (s + step) / n
            product, rise, bend = product * factor, rise * factor + product / n, bend * factor + 2.0 * rise / n
    return value, slope, curvature


def _log_rising_small(t: Values, b: Values) -> Values:
    a = np.exp(t)
    return special.gammaln(a + b) - special.gammaln(a) - b * t


def _log_rising_large(t: Values, b: Values) -> Values:
    u = np.exp(-t)
    x = b * u
    return b * _log1p_excess(x) + (b - 0.5) * np.log1p(x) + (_stirling(u / (1.0 + x)) - _stirling(u))


def _log_rising(t: Values, b: Values) -> Values:
    """R = log Γ(a + b) - log Γ(a) - b·t, with a = eᵗ. For large a it is a difference of Stirling's series."""
    return _branch(t < _STIRLING_FROM, _log_rising_small, _log_rising_large, t, b)


def _log_rising_slope_small(t: Values, b: Values) -> Values:
    a = np.exp(t)
    return a * (special.digamma(a + b) - special.digamma(a)) - b


def _log_rising_slope_large(t: Values, b: Values) -> Values:
    u = np.exp(-t)
    x = b * u
    share = 1.0 / (1.0 + x)
    return b * _log1p_excess(x) + 0.5 * x * share + (share * _stirling_slope(u * share) - _stirling_slope(u))


def _log_rising_slope(t: Values, b: Values) -> Values:
    """∂R/∂t."""
    return _branch(t < _STIRLING_FROM, _log_rising_slope_small, _log_rising_slope_large, t, b)


def _log_rising_curvature_small(t: Values, b: Values) -> Values:
    a = np.exp(t)
    return a * (special.digamma(a + b) - special.digamma(a)) + a * a * (_trigamma(a + b) - _trigamma(a))


def _log_rising_curvature_large(t: Values, b: Values) -> Values:
    u = np.exp(-t)
    x = b * u
    share = 1.0 / (1.0 + x)
    remainder = share * share * _stirling_curvature(u * share) - _stirling_curvature(u)
    return _log_rising_slope_large(t, b) + x * share * (b - 0.5 * (1.0 + share)) + remainder


def _log_rising_curvature(t: Values, b: Values) -> Values:
    """∂²R/∂t²."""
    return _branch(t < _STIRLING_FROM, _log_rising_curvature_small, _log_rising_curvature_large, t, b)


def _log_rising_step_small(t: Values, b: Values) -> Values:
    return special.digamma(np.exp(t) + b) - t


def _log_rising_step_large(t: Values, b: Values) -> Values:
    u = np.exp(-t)
    v = u / (1.0 + b * u)
    return np.log1p(b * u) + v * (_stirling_slope(v) - 0.5)


def _log_rising_step(t: Values, b: Values) -> Values:
    """∂R/∂b."""
    return _branch(t < _STIRLING_FROM, _log_rising_step_small, _log_rising_step_large, t, b)


def _log_rising_cross_small(t: Values, b: Values) -> Values:
    a = np.exp(t)
    return a * _trigamma(a + b) - 1.0


def _log_rising_cross_large(t: Values, b: Values) -> Values:
    u = np.exp(-t)
    share = 1.0 / (1.0 + b * u)
    return share * u * (share * (0.5 + _stirling_curvature(u * share)) - b)


def _log_rising_cross(t: Values, b: Values) -> Values:
    """∂²R/∂t∂b."""
    return _branch(t < _STIRLING_FROM, _log_rising_cross_small, _log_rising_cross_large, t, b)
