"""Saddle-point forms. With huge counts or shapes, a log-density is a small deviance plus Stirling's remainders."""

import numpy as np
from scipy import special

from whyloss.codegen.runtime.arrays import Values, _branch
from whyloss.codegen.runtime.gammas import _STIRLING_FROM, _stirling, _stirling_curvature, _stirling_slope, _trigamma
from whyloss.codegen.runtime.links import _softplus


def _exp_excess_series(u: Values) -> Values:
    total = 1.0 + u / 13
    for k in range(12, 2, -1):
        total = 1.0 + total * u / k
    return 0.5 * u * u * total


def _exp_excess(u: Values) -> Values:
    """eᵘ - 1 - u, from its power series where that would cancel."""
    return np.where(np.abs(u) < 0.25, _exp_excess_series(u), np.expm1(u) - u)


def _gamma_remainder_small(t: Values) -> tuple[Values, Values, Values]:
    a = np.exp(t)
    rate = a * (special.digamma(1.0 + a) - t)
    return special.gammaln(1.0 + a) - t - a * (t - 1.0), rate - 1.0, rate + a * (a * _trigamma(1.0 + a) - 1.0)


def _gamma_remainder_large(t: Values) -> tuple[Values, Values, Values]:
    u = np.exp(-t)
    slope = _stirling_slope(u)
    return _stirling(u) - 0.5 * t + 0.9189385332046728, slope - 0.5, slope + _stirling_curvature(u)


def _gamma_remainder(t: Values) -> tuple[Values, Values, Values]:
    """log Γ(a) - a·log a + a with a = eᵗ, and its first two derivatives in t."""
    return _branch(t < _STIRLING_FROM, _gamma_remainder_small, _gamma_remainder_large, t)


def _gamma_remainder_value(t: Values) -> Values:
    """log Γ(a) - a·log a + a with a = eᵗ, which for large a is Stirling's series."""
    direct = special.gammaln(1.0 + np.exp(t)) - t - np.exp(t) * (t - 1.0)
    return np.where(t < _STIRLING_FROM, direct, _stirling(np.exp(-t)) - 0.5 * t + 0.9189385332046728)


def _count_deviance(log_count: Values, u: Values) -> tuple[Values, Values]:
    """a·(eᵘ - 1 - u) and a·(eᵘ - 1), for a count a whose expected value is a·eᵘ. That is finite where eᵘ is not."""
    count = np.exp(log_count)
    gap = np.where(u < 1.0, count * np.expm1(u), np.exp(log_count + u) - count)
    return np.where(np.abs(u) < 0.25, count * _exp_excess_series(u), gap - count * u), gap


def _log_share_change(t: Values, v: Values) -> Values:
    """log sigmoid(t + v) - log sigmoid(t)."""
    close = -np.log1p(np.expm1(-v) / (1.0 + np.exp(t)))
    return np.where(np.abs(v) < 1.0, close, _softplus(-t) - _softplus(-t - v))


def _split_deviance_value(log_a: Values, log_b: Values, v: Values) -> Values:
    """a·log(a/(n·p)) + b·log(b/(n·q)), where n = a + b, q = 1 - p, and log(p/q) = log(a/b) + v."""
    u_a, u_b = _log_share_change(log_a - log_b, v), _log_share_change(log_b - log_a, -v)
    return _count_deviance(log_a, u_a)[0] + _count_deviance(log_b, u_b)[0]


def _split_deviance(log_a: Values, log_b: Values, v: Values) -> tuple[Values, ...]:
    """The deviance of counts a and b from shares whose log-odds exceed theirs by v, with its derivatives.

    It is a·log(a/(n·p)) + b·log(b/(n·q)), where n = a + b, q = 1 - p, and log(p/q) = log(a/b) + v.
    """
    t = log_a - log_b
    u_a, u_b = _log_share_change(t, v), _log_share_change(-t, -v)
    of_a, gap_a = _count_deviance(log_a, u_a)
    of_b, gap_b = _count_deviance(log_b, u_b)
    gap = np.where(t < 0.0, gap_a, -gap_b)  # n·p - a, from the smaller count
    log_n, log_p, log_q = log_a + _softplus(-t), -_softplus(-t - v), -_softplus(t + v)
    p, q = np.exp(log_p), np.exp(log_q)
    spread = gap * (gap * np.exp(-log_n))
    return (
        of_a + of_b,
        of_a,
        of_b,
        gap,
        np.where(u_a < 1.0, of_a - spread, gap * (q + np.exp(log_a - log_n)) - np.exp(log_a) * u_a),
        spread,
        gap * q,
        np.where(u_b < 1.0, of_b - spread, -gap * (p + np.exp(log_b - log_n)) - np.exp(log_b) * u_b),
        gap * p,
        np.exp(log_n + log_p + log_q),
    )


def _cell_curvature(
    log_cell: Values, log_row: Values, log_column: Values, log_opposite: Values, slope: Values, crosses: Values
) -> Values:
    """A diagonal entry of the table's Hessian, by whichever of two forms has the smaller terms.

    The deviance is homogeneous, so a row of its Hessian sums to the slope. That cancels for a dominant cell.
    """
    log_rest = log_row + _softplus(log_column - log_row)
    log_rest = log_rest + _softplus(log_opposite - log_rest)
    whole = _count_deviance(log_cell, -_softplus(log_rest - log_cell))[0]
    row = _count_deviance(log_cell, -_softplus(log_row - log_cell))[0]
    column = _count_deviance(log_cell, -_softplus(log_column - log_cell))[0]
    return np.where(whole < np.abs(slope), whole - row - column, slope - crosses)


def _table_deviance(log_a: Values, log_b: Values, log_c: Values, log_d: Values, w: Values) -> tuple[Values, ...]:
    """The deviance from independence of the table [[a, b], [c, d]], with its derivatives in the four logarithms.

    w is log(b·c/(a·d)), which the caller has more accurately than the logarithms give it.
    """
    top, bottom = _log_share_change(log_a - log_c, w), _log_share_change(log_c - log_a, -w)
    # Each cell's log(expected/observed).
    u_a, u_b = _log_share_change(log_a - log_b, top), _log_share_change(log_b - log_a, -top)
    u_c, u_d = _log_share_change(log_c - log_d, bottom), _log_share_change(log_d - log_c, -bottom)
    value = _count_deviance(log_a, u_a)[0] + _count_deviance(log_b, u_b)[0]
    value = value + _count_deviance(log_c, u_c)[0] + _count_deviance(log_d, u_d)[0]
    log_ab, log_cd = log_a + _softplus(log_b - log_a), log_c + _softplus(log_d - log_c)
    log_ac, log_bd = log_a + _softplus(log_c - log_a), log_b + _softplus(log_d - log_b)
    log_n = log_ab + _softplus(log_cd - log_ab)
    by_a, by_b, by_c, by_d = -np.exp(log_a) * u_a, -np.exp(log_b) * u_b, -np.exp(log_c) * u_c, -np.exp(log_d) * u_d
    by_ab, by_cd = -np.exp(log_a + log_b + log_cd - log_ab - log_n), -np.exp(log_c + log_d + log_ab - log_cd - log_n)
    by_ac, by_bd = -np.exp(log_a + log_c + log_bd - log_ac - log_n), -np.exp(log_b + log_d + log_ac - log_bd - log_n)
    by_ad, by_bc = np.exp(log_a + log_d - log_n), np.exp(log_b + log_c - log_n)
    return (
        value,
        by_a,
        by_b,
        by_c,
        by_d,
        _cell_curvature(log_a, log_b, log_c, log_d, by_a, by_ab + by_ac + by_ad),
        by_ab,
        by_ac,
        by_ad,
        _cell_curvature(log_b, log_a, log_d, log_c, by_b, by_ab + by_bc + by_bd),
        by_bc,
        by_bd,
        _cell_curvature(log_c, log_a, log_d, log_b, by_c, by_ac + by_bc + by_cd),
        by_cd,
        _cell_curvature(log_d, log_b, log_c, log_a, by_d, by_ad + by_bd + by_cd),
    )
