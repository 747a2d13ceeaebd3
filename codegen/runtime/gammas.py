"""Ratios of gamma functions, in the logarithm of their argument."""

import numpy as np
from scipy import special

from whyloss.codegen.runtime.arrays import Values, _branch
from whyloss.codegen.runtime.links import _log1p_excess

_STIRLING_FROM = 2.5  # log a; from there on, seven terms reach double precision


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
