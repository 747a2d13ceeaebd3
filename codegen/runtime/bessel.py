"""The modified Bessel function, in the logarithm of its argument."""

from itertools import accumulate

import numpy as np
from scipy import special

from whyloss.codegen.runtime.arrays import Values, _across, _branch, _over_nodes
from whyloss.codegen.runtime.deviances import _count_deviance
from whyloss.codegen.runtime.links import _softplus

# Debye's polynomials, by DLMF 10.41.9: row k holds the coefficients of pᵏ, pᵏ⁺², ..., p³ᵏ.
_DEBYE = np.array(
    list(
        accumulate(
            (k + 2.0 * np.arange(13) for k in range(12)),
            lambda row, m: row * (m / 2 + 1 / (8 * m + 8)) - np.roll(row * (m / 2 + 5 / (8 * m + 24)), 1),
            initial=np.eye(13)[0],
        )
    )
)
# The trapezoid rule in log u, stretched towards u = 0, where the integrand of K falls only as a power.
_K_STEPS = np.arange(-84.0, 31.0) / 6.0
_K_NODES = _K_STEPS - np.exp(-_K_STEPS - 9.0)
_K_WEIGHTS = (1.0 + np.exp(-_K_STEPS - 9.0)) / 6.0


def _log_bessel_series(nu: Values, u: Values) -> tuple[Values, Values, Values]:
    """log Σ uᵏ/(k!·(ν + 1)···(ν + k)), and its first two derivatives in u. With u = x²/4, I_ν(x) is a multiple."""
    term = 0.5 / ((nu + 1.0) * (nu + 2.0)) + 0.0 * u  # that of k = 2, over u²
    total, first, second = 0.0 * term, 0.0 * term, 0.0 * term
    for k in range(2, 21):
        total, first, second = total + term, first + k * term, second + k * (k - 1) * term
        term = term * u / ((k + 1) * (nu + k + 1))
    total = u * (1.0 / (nu + 1.0) + u * total)
    slope = (1.0 / (nu + 1.0) + u * first) / (1.0 + total)
    return np.log1p(total), slope, second / (1.0 + total) - slope * slope


def _log_bessel_small(nu: Values, t: Values) -> tuple[Values, Values, Values]:
    x = np.exp(t)
    u = 0.25 * x * x
    series = _log_bessel_series(nu, u)
    front = np.where(nu == 0.0, 0.0, nu * (t - 0.6931471805599453)) - special.gammaln(nu + 1.0)
    return front + series[0] - x, nu + 2.0 * u * series[1] - x, 4.0 * u * (series[1] + u * series[2]) - x


def _log_bessel_large(nu: Values, t: Values) -> tuple[Values, Values, Values]:
    """From Hankel's expansion, whose term k falls as e^(-kt)."""
    u = np.exp(-t)
    term, total, first, second = 1.0 + 0.0 * u, 0.0 * u, 0.0 * u, 0.0 * u
    for k in range(1, 25):
        term = term * ((2 * k - 1) ** 2 - 4.0 * nu * nu) * u / (8 * k)
        total, first, second = total + term, first - k * term, second + k * k * term
    slope = first / (1.0 + total)
    return np.log1p(total) - 0.5 * t - 0.9189385332046728, slope - 0.5, second / (1.0 + total) - slope * slope


def _log_bessel_middle(nu: Values, t: Values) -> tuple[Values, Values, Values]:
    """The second derivative comes from Bessel's equation."""
    x = np.exp(t)
    scaled = special.ive(nu, x)
    slope = nu + x * (special.ive(nu + 1.0, x) / scaled - 1.0)
    return np.log(scaled), slope, (nu - slope) * (nu + slope) - x * (2.0 * slope + 1.0)


def _log_bessel_beyond_series(nu: Values, t: Values) -> tuple[Values, Values, Values]:
    return _branch(t > np.log(22.0 + 0.5 * nu * nu), _log_bessel_large, _log_bessel_middle, nu, t)


def _log_bessel(nu: Values, t: Values) -> tuple[Values, Values, Values]:
    """log I_ν(x) - x with x = eᵗ, and its first two derivatives in t."""
    return _branch(2.0 * t < np.log(4.0 + 4.0 * np.abs(nu)), _log_bessel_small, _log_bessel_beyond_series, nu, t)


def _log_bessel_remainder(nu: Values, t: Values) -> tuple[Values, Values, Values]:
    """log I_ν(x) - R + ν·asinh(ν/x), with R² = ν² + x² and x = eᵗ, and its first two derivatives in t.

    This is Debye's expansion, whose terms are c·R⁻ᵏ·qʲ with q = ν²/R². It has converged for ν ≥ 20.
    """
    log_radius = t + 0.5 * _softplus(2.0 * (np.log(nu) - t))
    inverse, q, rest = np.exp(-log_radius), (nu * np.exp(-log_radius)) ** 2, np.exp(2.0 * (t - log_radius))
    total, first, second, scale = 0.0 * q, 0.0 * q, 0.0 * q, 1.0 + 0.0 * q
    for k in range(1, len(_DEBYE)):
        scale = scale * inverse
        power = scale
        for j in range(k + 1):
            term, degree = _DEBYE[k, j] * power, k + 2 * j
            total, first, second = total + term, first + degree * term, second + degree * degree * term
            power = power * q
    slope = -rest * first / (1.0 + total)
    curvature = rest * (rest * second - 2.0 * q * first) / (1.0 + total) - slope * slope
    return np.log1p(total) - 0.5 * log_radius - 0.9189385332046728, slope - 0.5 * rest, curvature - rest * q


def _asinh_exp(t: Values) -> Values:
    return np.where(t < 20.0, np.arcsinh(np.exp(t)), t + 0.6931471805599453)


def _log_bessel_debye(nu: Values, t: Values) -> tuple[Values, Values, Values]:
    log_ratio = np.log(nu) - t
    cosine, sine = np.exp(-0.5 * _softplus(2.0 * log_ratio)), np.exp(-0.5 * _softplus(-2.0 * log_ratio))
    excess = nu * sine / (1.0 + cosine)  # R - x
    remainder = _log_bessel_remainder(nu, t)
    return excess - nu * _asinh_exp(log_ratio) + remainder[0], excess + remainder[1], remainder[2] - excess * cosine


def _log_bessel_any_order(nu: Values, t: Values) -> tuple[Values, Values, Values]:
    return _branch(nu < 20.0, _log_bessel, _log_bessel_debye, nu, t)


def _log_bessel_k(nu: Values, t: Values) -> tuple[Values, Values, Values]:
    """log(xᵛ·eˣ·K_ν(x)) with x = eᵗ, and its first two derivatives in t.

    Its argument is √π/(2ᵛ·Γ(ν + ½)) times ∫ e⁻ᵘ·(u·(u + 2x))^(ν - ½) du, by DLMF 10.32.8.
    """
    log_u = _across(np.log(nu + 0.5)) + _K_NODES / _across(np.sqrt(1.0 + 0.1 * nu))
    log_ratio = _across(t) + 0.6931471805599453 - log_u  # of 2x/u
    decay = np.exp(-np.abs(log_ratio))
    log_sum = np.maximum(log_ratio, 0.0) + np.log1p(decay)
    logs = _across(nu) * (2.0 * log_u + log_sum) - 0.5 * log_sum - np.exp(log_u)
    typical = 2.0 * np.log(nu + 0.5) + _softplus(t + 0.6931471805599453 - np.log(nu + 0.5))
    largest = (nu - 0.5) * typical - nu  # near enough that nothing overflows
    mass = _K_WEIGHTS * np.exp(logs - _across(largest))
    total = _over_nodes(mass)
    share = np.where(log_ratio > 0.0, 1.0, decay) / (1.0 + decay)
    mean = _over_nodes(mass * share) / total
    variance = _over_nodes(mass * (share - _across(mean)) ** 2) / total
    spread = _over_nodes(mass * decay / (1.0 + decay) ** 2) / total
    front = 0.5723649429247001 - 0.6931471805599453 * nu - special.gammaln(nu + 0.5) - 0.5 * np.log1p(0.1 * nu)
    return front + largest + np.log(total), (nu - 0.5) * mean, (nu - 0.5) * (spread + (nu - 0.5) * variance)


def _difference_deviance(log_m: Values, log_n: Values, k: Values) -> tuple[Values, ...]:
    """The least deviance from means m and n of two counts that differ by k, with its derivatives in log m and log n.

    Those counts are a = x·e^θ/2 and b = x·e^(-θ)/2, where x = 2·√(m·n) and sinh θ = k/x.
    """
    log_half = 0.5 * (log_m + log_n)
    angle = np.sign(k) * _asinh_exp(np.log(0.5 * np.abs(k)) - log_half)
    # The larger count is |k|/(1 - e^(-2|θ|)), which is more accurate where the smaller one is negligible.
    log_larger = np.where(
        np.abs(angle) > 1.0, np.log(np.abs(k) / -np.expm1(-2.0 * np.abs(angle))), log_half + np.abs(angle)
    )
    u = np.where(k > 0.0, log_m - log_larger, log_larger - log_n)
    of_a, gap_a = _count_deviance(log_m - u, u)
    of_b, gap_b = _count_deviance(log_n + u, -u)
    shared = np.exp(log_m + log_n - log_larger) / (1.0 + np.exp(-2.0 * np.abs(angle)))  # a·b/(a + b)
    return of_a + of_b, gap_a, gap_b, np.exp(log_m) - shared, -shared, np.exp(log_n) - shared
