"""Tails by quadrature, with their derivatives in every argument.

For the incomplete gamma and beta functions, the variable is the logarithm or the log-odds, less that of the mean. The
smaller tail is the density at its end times ∫exp(ψ(s))ds, with ψ(0) = 0. The logarithm of that integral has gradient
E[∇ψ] and Hessian E[∇²ψ] + Cov[∇ψ], so one quadrature gives them all. The larger tail is the complement.
"""

import numpy as np

from whyloss.codegen.runtime.arrays import Values, _across, _branch, _over_nodes
from whyloss.codegen.runtime.deviances import _count_deviance, _exp_excess_series, _gamma_remainder, _split_deviance
from whyloss.codegen.runtime.links import _softplus

# Gauss-Legendre nodes and weights on (0, 1).
_GAUSS = 0.5 * np.array(np.polynomial.legendre.leggauss(24)) + [[0.5], [0.0]]
# Where the integrand falls at once, four panels reach 48 times its width.
_STEEP_NODES = (np.array([[0.0], [2.0], [5.0], [13.0]]) + np.outer([2.0, 3.0, 8.0, 35.0], _GAUSS[0])).ravel()
_STEEP_WEIGHTS = np.outer([2.0, 3.0, 8.0, 35.0], _GAUSS[1]).ravel()
# With a small shape it is almost flat but for one bend, about which the panels lie. The last one follows the decay.
_PANEL_STARTS = np.repeat([-np.inf, -38.0, -10.0, -2.5, 0.5, 3.5, 10.0, 38.0], 24)
_PANEL_ENDS = np.repeat([-38.0, -10.0, -2.5, 0.5, 3.5, 10.0, 38.0, 38.0], 24)
_PANEL_DECAYS = np.repeat([0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 48.0], 24)
_PANEL_NODES = np.tile(_GAUSS[0], 8)
_PANEL_WEIGHTS = np.tile(_GAUSS[1], 8)


def _flat_rule(to_bend: Values, rate: Values) -> tuple[Values, Values]:
    """Nodes and weights for an integrand that bends at this distance, and then decays at this rate."""
    start = np.maximum(_across(to_bend) + _PANEL_STARTS, 0.0)
    length = np.maximum(_across(to_bend) + _PANEL_ENDS, 0.0) - start + _PANEL_DECAYS / _across(rate)
    underflowed = _across(np.maximum(to_bend, 0.0) + 8.0 + 800.0 / rate)
    return np.minimum(start + length * _PANEL_NODES, underflowed), length * _PANEL_WEIGHTS


def _node_excess(s: Values, grown: Values) -> Values:
    """eˢ - 1 - s at every node, given eˢ - 1."""
    small = np.abs(s) < 0.25
    return small * _exp_excess_series(s) + ~small * (grown - s)


def _node_softplus(t: Values) -> Values:
    return np.maximum(t, 0.0) + np.log1p(np.exp(-np.abs(t)))


def _gamma_moments(weights: Values, exponent: Values, rise: Values) -> tuple[Values, ...]:
    """ψ is `exponent`, which is its own derivative in log a. Its derivative in u is -rise."""
    mass = weights * np.exp(exponent)
    total = _over_nodes(mass)
    share = mass / _across(total)
    by_a, by_u = _over_nodes(share * exponent), -_over_nodes(share * rise)
    off_a, off_u = exponent - _across(by_a), -rise - _across(by_u)
    return (
        np.log(total),
        by_a,
        by_u,
        _over_nodes(share * off_a * off_a) + by_a,
        _over_nodes(share * off_a * off_u) + by_u,
        _over_nodes(share * off_u * off_u) + by_u,
    )


def _gamma_steep(log_a: Values, t: Values, side: Values, gap: Values, width: Values) -> tuple[Values, ...]:
    s = _across(side * width) * _STEEP_NODES
    grown = np.expm1(s)
    exponent = -_across(gap) * grown - _across(np.exp(log_a)) * _node_excess(s, grown)
    return _gamma_moments(_across(width) * _STEEP_WEIGHTS, exponent, _across(np.exp(t)) * grown)


def _gamma_flat(log_a: Values, t: Values, side: Values, gap: Values, width: Values) -> tuple[Values, ...]:
    a = np.exp(log_a)
    distance, weights = _flat_rule(side * (np.log1p(a) - t), np.where(side < 0.0, a, np.inf))
    s = _across(side) * distance
    rise = np.exp(_across(t) + s) - _across(np.exp(t))
    return _gamma_moments(weights, _across(a) * s - rise, rise)


def _median_offset(log_shape: Values) -> Values:
    """About log(median/mean) of a gamma distribution. It tells which tail is the smaller."""
    inverse = np.exp(-log_shape)
    return np.log1p(inverse) - inverse


def _gamma_tail(log_a: Values, u: Values, side: Values, far: Values) -> tuple[Values, ...]:
    """log P(a, x) for side -1 or log Q(a, x) for side 1, with x = a·eᵘ, and its derivatives in (log a, u).

    Where `far` is 1, it leaves out the log-density at the end, which the caller cancels on paper.
    """
    smaller = np.where(u < _median_offset(log_a), -1.0, 1.0)
    beyond = np.maximum(log_a + u - 700.0, 0.0)  # there the integral is 1/x, and x itself may overflow
    deviance, gap = _count_deviance(log_a, u - beyond)
    t = log_a + u - beyond
    width = 1.0 / (np.abs(gap) + np.exp(0.5 * t))
    ratio = _branch(width < 0.5, _gamma_steep, _gamma_flat, log_a, t, smaller, gap, width)
    deviance, remainder = np.where(beyond > 0.0, np.inf, deviance), _gamma_remainder(log_a)
    near = far == 0.0
    value = ratio[0] - beyond - np.where(near, deviance + remainder[0], 0.0)
    by_a = ratio[1] - np.where(near, deviance + remainder[1], 0.0)
    by_u = ratio[2] - np.where(near, gap, 0.0)
    by_aa = ratio[3] - np.where(near, deviance + remainder[2], 0.0)
    by_au = ratio[4] - np.where(near, gap, 0.0)
    by_uu = ratio[5] - np.where(near, np.exp(t), 0.0)
    other = near & (side != smaller)
    odds = np.where(deviance > 1_500.0, 0.0, 1.0 / np.expm1(-value))
    return (
        np.where(other, -np.log1p(odds), value),
        _either_tail(other, odds, by_a, 0.0 * odds),
        _either_tail(other, odds, by_u, 0.0 * odds),
        _either_tail(other, odds, by_aa, by_a * by_a),
        _either_tail(other, odds, by_au, by_a * by_u),
        _either_tail(other, odds, by_uu, by_u * by_u),
    )


def _either_tail(other: Values, odds: Values, derivative: Values, slopes: Values) -> Values:
    """A derivative of log P or, for the `other` tail, of log(1 - P). `slopes` is what a second derivative adds."""
    return np.where(other, np.where(odds == 0.0, 0.0, -odds * (derivative + (1.0 + odds) * slopes)), derivative)


def _beta_moments(
    weights: Values, of_a: Values, of_b: Values, rise: Values, log_n: Values, t: Values, gap: Values
) -> tuple[Values, ...]:
    """ψ is of_a + of_b, which are its derivatives in log a and log b. Its derivative in v is -rise."""
    mass = weights * np.exp(of_a + of_b)
    total = _over_nodes(mass)
    share = mass / _across(total)
    by_a, by_b, by_v = _over_nodes(share * of_a), _over_nodes(share * of_b), -_over_nodes(share * rise)
    off_a, off_b, off_v = of_a - _across(by_a), of_b - _across(by_b), -rise - _across(by_v)
    p, q, inverse = 1.0 / (1.0 + np.exp(-t)), 1.0 / (1.0 + np.exp(t)), np.exp(-log_n)
    square, cross = inverse * _over_nodes(share * rise * rise), -inverse * gap * by_v
    return (
        np.log(total),
        by_a,
        by_b,
        by_v,
        _over_nodes(share * off_a * off_a) + by_a + (square + 2.0 * cross),
        _over_nodes(share * off_a * off_b) - (square + 2.0 * cross),
        _over_nodes(share * off_a * off_v) + q * by_v + (square + cross),
        _over_nodes(share * off_b * off_b) + by_b + (square + 2.0 * cross),
        _over_nodes(share * off_b * off_v) + p * by_v - (square + cross),
        _over_nodes(share * off_v * off_v) + (q - p) * by_v + square,
    )


def _beta_steep(
    log_a: Values, log_b: Values, log_n: Values, t: Values, side: Values, gap: Values, width: Values
) -> tuple[Values, ...]:
    s = _across(side * width) * _STEEP_NODES
    # The changes in log p and log q.
    change_a = -np.log1p(np.expm1(-s) / _across(1.0 + np.exp(t)))
    change_b = -np.log1p(np.expm1(s) / _across(1.0 + np.exp(-t)))
    grown_a, grown_b = np.expm1(change_a), np.expm1(change_b)
    of_a = -_across(gap) * grown_a - _across(np.exp(log_a)) * _node_excess(change_a, grown_a)
    of_b = _across(gap) * grown_b - _across(np.exp(log_b)) * _node_excess(change_b, grown_b)
    smaller_share = _across(np.exp(log_n - _softplus(np.abs(t))))
    rise = smaller_share * (_across(t < 0.0) * grown_a - _across(t >= 0.0) * grown_b)
    return _beta_moments(_across(width) * _STEEP_WEIGHTS, of_a, of_b, rise, log_n, t, gap)


def _beta_flat(
    log_a: Values, log_b: Values, log_n: Values, t: Values, side: Values, gap: Values, width: Values
) -> tuple[Values, ...]:
    a, b = np.exp(log_a), np.exp(log_b)
    distance, weights = _flat_rule(side * (np.log1p(a) - np.log1p(b) - t), np.where(side < 0.0, a, b))
    moved = _across(t) + _across(side) * distance
    flip = np.where(a < b, 1.0, -1.0)  # n times the share of the smaller shape stays of ordinary size
    shifted = np.exp(_across(log_n) - _node_softplus(-_across(flip) * moved))
    rise = _across(flip) * (shifted - _across(np.exp(log_n - _softplus(-flip * t))))
    of_a = _across(a) * (_across(_softplus(-t)) - _node_softplus(-moved)) - rise
    of_b = _across(b) * (_across(_softplus(t)) - _node_softplus(moved)) + rise
    return _beta_moments(weights, of_a, of_b, rise, log_n, t, gap)


def _beta_tail(log_a: Values, log_b: Values, v: Values, side: Values, far: Values) -> tuple[Values, ...]:
    """The same for a beta tail, where x has log-odds log(a/b) + v, with derivatives in (log a, log b, v)."""
    smaller = np.where(v < _median_offset(log_a) - _median_offset(log_b), -1.0, 1.0)
    deviance = _split_deviance(log_a, log_b, v)
    log_n, t = log_a + _softplus(log_b - log_a), log_a - log_b + v
    width = 1.0 / (np.abs(deviance[3]) + np.sqrt(deviance[9]))
    ratio = _branch(width < 0.5, _beta_steep, _beta_flat, log_a, log_b, log_n, t, smaller, deviance[3], width)
    of_a, of_b, of_n = _gamma_remainder(log_a), _gamma_remainder(log_b), _gamma_remainder(log_n)
    p, q = np.exp(log_a - log_n), np.exp(log_b - log_n)
    near = far == 0.0
    value = ratio[0] - np.where(near, deviance[0] + of_a[0] + of_b[0] - of_n[0], 0.0)
    by_a = ratio[1] - np.where(near, deviance[1] + of_a[1] - p * of_n[1], 0.0)
    by_b = ratio[2] - np.where(near, deviance[2] + of_b[1] - q * of_n[1], 0.0)
    by_v = ratio[3] - np.where(near, deviance[3], 0.0)
    by_aa = ratio[4] - np.where(near, deviance[4] + of_a[2] - p * (p * of_n[2] + q * of_n[1]), 0.0)
    by_ab = ratio[5] - np.where(near, deviance[5] - p * q * (of_n[2] - of_n[1]), 0.0)
    by_av = ratio[6] - np.where(near, deviance[6], 0.0)
    by_bb = ratio[7] - np.where(near, deviance[7] + of_b[2] - q * (q * of_n[2] + p * of_n[1]), 0.0)
    by_bv = ratio[8] - np.where(near, deviance[8], 0.0)
    by_vv = ratio[9] - np.where(near, deviance[9], 0.0)
    other = near & (side != smaller)
    odds = np.where(deviance[0] > 1_500.0, 0.0, 1.0 / np.expm1(-value))
    return (
        np.where(other, -np.log1p(odds), value),
        _either_tail(other, odds, by_a, 0.0 * odds),
        _either_tail(other, odds, by_b, 0.0 * odds),
        _either_tail(other, odds, by_v, 0.0 * odds),
        _either_tail(other, odds, by_aa, by_a * by_a),
        _either_tail(other, odds, by_ab, by_a * by_b),
        _either_tail(other, odds, by_av, by_a * by_v),
        _either_tail(other, odds, by_bb, by_b * by_b),
        _either_tail(other, odds, by_bv, by_b * by_v),
        _either_tail(other, odds, by_vv, by_v * by_v),
    )


def _gamma_quadrature(a: Values, u: Values, side: Values, far: Values) -> tuple[Values, ...]:
    """The logarithm of a gamma tail whose shape is fixed, with its slope and curvature in u."""
    jet = _gamma_tail(np.log(a), u, side, far)
    return jet[0], jet[2], jet[5]


def _beta_quadrature(a: Values, b: Values, v: Values, side: Values, far: Values) -> tuple[Values, ...]:
    """The logarithm of a beta tail whose shapes are fixed, with its slope and curvature in v."""
    jet = _beta_tail(np.log(a), np.log(b), v, side, far)
    return jet[0], jet[3], jet[9]


def _log_gamma_tail(a: Values, u: Values, side: Values, far: Values, error: Values) -> tuple[Values, ...]:
    """Quadrature keeps within any relative `error` that a caller asks for."""
    return _gamma_quadrature(a, u, side, far)


def _log_beta_tail(
    a: Values,
    b: Values,
    v: Values,
    side: Values,
    far: Values,
    error: Values,
) -> tuple[Values, ...]:
    """Quadrature keeps within any relative `error` that a caller asks for."""
    return _beta_quadrature(a, b, v, side, far)


def _mills_difference(t: Values, log_gap: Values) -> tuple[Values, ...]:
    """log((M(t) - M(t + g))/g) for the Mills ratio M, with its derivatives in (t, log g), for t > -3 and a small g.

    It is log ∫s·exp(-t·s - s²/2)·(1 - e⁻ˣ)/x ds over s > 0, with x = g·s.
    """
    width = 1.0 / (1.0 + np.maximum(t, 0.0))
    s = _across(width) * _STEEP_NODES
    x = np.maximum(_across(np.exp(log_gap)) * s, 1e-20)  # below that, (1 - e⁻ˣ)/x is 1
    mass = _STEEP_WEIGHTS * _STEEP_NODES * np.exp(-_across(t) * s - 0.5 * s * s) * -np.expm1(-x) / x
    total = _over_nodes(mass)
    share = mass / _across(total)
    of_gap = x / np.expm1(x) - 1.0
    by_t, by_gap = -_over_nodes(share * s), _over_nodes(share * of_gap)
    off_t, off_gap = -s - _across(by_t), of_gap - _across(by_gap)
    return (
        np.log(total) + 2.0 * np.log(width),
        by_t,
        by_gap,
        _over_nodes(share * off_t * off_t),
        _over_nodes(share * off_t * off_gap),
        _over_nodes(share * (off_gap * off_gap - (1.0 + of_gap) * (of_gap + x))),
    )
