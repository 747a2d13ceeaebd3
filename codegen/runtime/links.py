"""Logarithms of the usual link functions. For each, `slope` is f′ and `bend` is -f″."""

import numpy as np
from scipy import special

from whyloss.codegen.runtime.arrays import Values, _branch


def _log1mexp(x: Values) -> Values:
    """log(1 - eˣ), by whichever form keeps its digits; they meet at x = -log 2."""
    return np.where(x > -0.6931471805599453, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def _log_complement(x: Values) -> tuple[Values, Values, Values]:
    """log(1 - eˣ), and its first two derivatives."""
    odds = 1.0 / np.expm1(-x)
    return -np.log1p(odds), -odds, -odds * (1.0 + odds)


def _log_cosh(z: Values) -> Values:
    size = np.abs(z)
    return size + np.log1p(0.5 * np.expm1(-2.0 * size))


def _mills_remainder(t: Values) -> Values:
    """2/(x + 3/(x + ...)) with x = -t: the rest of Laplace's continued fraction, which has converged for t < -7."""
    u = 1.0 / (t * t)
    lower, upper = 1.0 + 0.0 * u, 1.0 + 0.0 * u
    for k in range(22, 2, -1):  # as a ratio of two polynomials in u, which needs no division
        lower, upper = lower + k * u * upper, lower
    return -2.0 * upper / (lower * t)


def _mills_gap(t: Values) -> Values:
    """φ(t)/Φ(t) + t, for t < -7."""
    return 1.0 / (_mills_remainder(t) - t)


def _log_ndtr_far(t: Values) -> Values:
    return -np.log(_mills_gap(t) - t) - 0.9189385332046728 - 0.5 * t * t


def _log_ndtr_near(t: Values) -> Values:
    tail = 0.5 * special.erfc(0.7071067811865476 * np.abs(t))
    upper = 1.0 * (t > 0.0)
    probability = np.abs(upper - tail)
    # The second term restores what rounding 1 - tail has lost, as log1p would.
    return np.log(probability) + upper * ((1.0 - probability) - tail) / probability


def _log_ndtr(t: Values) -> Values:
    """log Φ(t)."""
    return _branch(t < -7.0, _log_ndtr_far, _log_ndtr_near, t)


def _log_ndtr_slope_far(t: Values, value: Values) -> Values:
    return _mills_gap(t) - t


def _log_ndtr_slope_near(t: Values, value: Values) -> Values:
    return 0.3989422804014327 * np.exp(-0.5 * t * t - value)


def _log_ndtr_slope(t: Values, value: Values) -> Values:
    """φ(t)/Φ(t), given log Φ(t)."""
    return _branch(t < -7.0, _log_ndtr_slope_far, _log_ndtr_slope_near, t, value)


def _log_ndtr_bend_far(t: Values, slope: Values) -> Values:
    return slope * _mills_gap(t)


def _log_ndtr_bend_near(t: Values, slope: Values) -> Values:
    return slope * (slope + t)


def _log_ndtr_bend(t: Values, slope: Values) -> Values:
    """-(log Φ)″(t), given φ(t)/Φ(t)."""
    return _branch(t < -7.0, _log_ndtr_bend_far, _log_ndtr_bend_near, t, slope)


def _deep_mills_remainder(t: Values) -> Values:
    """`_mills_remainder` for t < -3. The depth is no argument, since numba would then not vectorise either loop."""
    remainder = 0.0 * t
    for k in range(64, 1, -1):
        remainder = k / (remainder - t)
    return remainder


def _log_mills_slope(t: Values) -> Values:
    """φ(t)/Φ(t) + t, for t < -3."""
    return 1.0 / (_deep_mills_remainder(t) - t)


def _log_mills(t: Values) -> Values:
    """log Φ(t) + t²/2, for t < -3."""
    return -np.log(_log_mills_slope(t) - t) - 0.9189385332046728


def _log_mills_growth(t: Values) -> Values:
    """f″/f′², for f = `_log_mills`."""
    remainder = _deep_mills_remainder(t)
    return remainder * (remainder - t) - 1.0


def _log_cloglog(t: Values) -> Values:
    """log(1 - exp(-u)) with u = eᵗ. It tends to t - u/2, which holds when u underflows."""
    u = np.exp(t)
    return np.where(t < -20.0, t - 0.5 * u, _log1mexp(-u))


def _log_cloglog_slope(t: Values, value: Values) -> Values:
    """u/(eᵘ - 1) with u = eᵗ. Beyond u = e⁷ it has underflowed."""
    u = np.exp(np.minimum(t, 7.0))
    return np.where(t < -20.0, 1.0 - 0.5 * u, u / np.expm1(u))


def _log_cloglog_bend(t: Values, slope: Values) -> Values:
    """slope·(u + slope - 1), with the bracket from its Bernoulli series where it would cancel."""
    u = np.exp(np.minimum(t, 7.0))
    series = u * (0.5 + u * (1 / 12 - u * u * (1 / 720 - u * u / 30240)))
    return slope * np.where(t < -4.0, series, u + slope - 1.0)


def _log_exprel(u: Values) -> Values:
    """log((eᵘ - 1)/u). It and its derivatives come from the Bernoulli series near 0, where they are 0/0."""
    q, size = u * u, np.abs(u)
    series = 0.5 * u + q * (1 / 24 - q * (1 / 2880 - q * (1 / 181440 - q / 9676800)))
    return np.where(size < 0.125, series, np.maximum(u, 0.0) + np.log(-np.expm1(-size) / size))


def _log_exprel_slope(u: Values) -> Values:
    q = u * u
    series = 0.5 + u * (1 / 12 - q * (1 / 720 - q * (1 / 30240 - q / 1209600)))
    return np.where(q < 0.015625, series, -1.0 / np.expm1(-u) - 1.0 / u)


def _log_exprel_curvature(u: Values) -> Values:
    q = u * u
    series = 1 / 12 - q * (1 / 240 - q * (1 / 6048 - q * (1 / 172800 - q / 5322240)))
    return np.where(q < 0.015625, series, 1.0 / q - np.exp(-np.abs(u)) / np.expm1(-np.abs(u)) ** 2)


def _power_series(x: Values, coefficients: tuple[float, ...]) -> Values:
    """By Horner's rule, with the highest power first."""
    total = 0.0 * x
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


def _softplus(t: Values) -> Values:
    return np.maximum(t, 0.0) + np.log1p(np.exp(-np.abs(t)))


def _log_softplus(t: Values) -> Values:
    """log(log(1 + eᵗ)). It tends to t - eᵗ/2, which holds when eᵗ underflows."""
    return np.where(t < -20.0, t - 0.5 * np.exp(t), np.log(_softplus(t)))


def _log_softplus_slope(t: Values, value: Values) -> Values:
    """sigmoid(t)/softplus(t)."""
    return np.where(t < -20.0, 1.0 - 0.5 * np.exp(t), 1.0 / ((1.0 + np.exp(-t)) * _softplus(t)))


def _log1p_excess(x: Values) -> Values:
    """log(1 + x)/x - 1, from the series of atanh(x/(2 + x)) where it would cancel."""
    z = x / (2.0 + x)
    q = z * z
    series = q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * (1 / 9 + q * (1 / 11 + q / 13)))))
    return np.where(x < 0.1, (1.0 - z) * series - z, np.log1p(x) / x - 1.0)


def _log_softplus_bend(t: Values, slope: Values) -> Values:
    """slope·(slope - sigmoid(-t)), which is slope²·(1 - log(1 + u)/u) with u = eᵗ."""
    return -slope * slope * _log1p_excess(np.exp(np.minimum(t, 50.0)))
