"""Tails with fixed shapes, from SciPy on the rows where that is accurate, and by quadrature on the others.

These replace the routines of the same names in `tails`, which serve the libraries that lack SciPy's functions.
In the logarithm or the log-odds of x, let f be the density and T the tail. The slope of log T is the hazard ±f/T,
and its curvature is hazard·excess, where the excess is (log f)′ - hazard.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from whyloss.codegen.runtime.arrays import Values
from whyloss.codegen.runtime.blocks import _in_batches
from whyloss.codegen.runtime.tails import _beta_quadrature, _gamma_quadrature

_ROUNDING = 2.0**-53
_NEAR_ONE = 0.999
_SMALLEST_TAIL = 1e-280  # below this, its parts lose digits to underflow


def _log_beta_tail(a: Values, b: Values, v: Values, side: float, far: Values, error: float) -> tuple[Values, ...]:
    """log I(x; a, b) for side -1, or log(1 - I) for side 1, with its slope and curvature in v = logit x - log(a/b).

    Where `far` is 1, it leaves out the log-density at x. Rows whose relative error may pass `error` use quadrature.
    """
    if side > 0.0:  # 1 - I(x; a, b) = I(1 - x; b, a)
        value, slope, curvature = _log_beta_tail(b, a, -v, -side, far, error)
        return value, -slope, curvature
    odds = a / b * np.exp(v)
    rest = 1.0 / (1.0 + odds)
    x = odds * rest
    log_kernel, log_beta = -a * np.log1p(1.0 / odds) - b * np.log1p(odds), special.betaln(a, b)
    density = np.exp(log_kernel - log_beta)
    # I(x; a, b) = I(x; a + 1, b) + f/a, so the excess is found without subtracting the hazard from a.
    beyond = special.betainc(a + 1.0, b, x)
    tail = beyond + density / a
    hazard, rise, pull = density / tail, a * beyond / tail, (a + b) * x
    value = _log_tail(tail, special.betainc, b, a, rest)
    curvature = hazard * (rise - pull) + far * pull * rest

    # Estimates of the rounding errors. Near 1, x has lost digits of 1 - x, and the reverse.
    relative = _ROUNDING * (4.0 * (np.abs(log_beta) - log_kernel) + 24.0 * (a + b + 1.0) + 4.0 * hazard / rest)
    in_value = 4.0 * _ROUNDING * hazard / np.where(tail < _NEAR_ONE, rest, x)
    in_curvature = hazard * (relative * hazard * rise / a + 4.0 * _ROUNDING * pull)
    accurate = (relative < error) & (in_value <= -error * value) & (in_curvature <= error * np.abs(curvature))
    jet = _less_density(far, value, hazard, rise - pull, curvature)
    quadrature = partial(_in_batches, _beta_quadrature)
    return _mended(jet, accurate & (beyond > _SMALLEST_TAIL), quadrature, a, b, v, side, far)


def _log_gamma_tail(a: Values, u: Values, side: float, far: Values, error: float) -> tuple[Values, ...]:
    """log P(a, x) for side -1, or log Q(a, x) for side 1, with its slope and curvature in u = log(x/a).

    Where `far` is 1, it leaves out the log-density at x. Rows whose relative error may pass `error` use quadrature.
    """
    x = a * np.exp(u)
    log_power, log_gamma = a * np.log(x), special.gammaln(a)
    density = np.exp(log_power - x - log_gamma)
    if side < 0.0:
        # P(a, x) = P(a + 1, x) + f/a, so the excess is found without subtracting the hazard from a.
        found = special.gammainc(a + 1.0, x)
        tail = found + density / a
        value = _log_tail(tail, special.gammaincc, a, x)
        hazard, rise = density / tail, a * found / tail
        uncertain = hazard * rise / a
    else:
        found = tail = special.gammaincc(a, x)
        value, hazard = _log_tail(tail, special.gammainc, a, x), -density / tail
        rise, uncertain = a - hazard, -hazard
    curvature = hazard * (rise - x) + far * x

    # Estimates of the rounding errors.
    relative = _ROUNDING * (4.0 * (np.abs(log_power) + x + np.abs(log_gamma)) + a + 32.0)
    in_curvature = np.abs(hazard) * (relative * uncertain + 4.0 * _ROUNDING * x)
    accurate = (relative < error) & (in_curvature <= error * np.abs(curvature))
    jet = _less_density(far, value, hazard, rise - x, curvature)
    quadrature = partial(_in_batches, _gamma_quadrature)
    return _mended(jet, accurate & (np.minimum(found, x) > _SMALLEST_TAIL), quadrature, a, u, side, far)


def _log_tail(tail: Values, other_tail: Callable[..., Values], *arguments: Values) -> Values:
    """Near 1 a tail has lost the digits of its logarithm, which is then log(1 - other_tail(*arguments))."""

    def from_other_tail(*row: Values) -> tuple[Values]:
        return (np.log1p(-other_tail(*row)),)

    return _mended((np.log(tail),), tail < _NEAR_ONE, from_other_tail, *arguments)[0]


def _less_density(far: Values, value: Values, hazard: Values, excess: Values, curvature: Values) -> tuple[Values, ...]:
    """log T and its derivatives or, where `far` is 1, those of log(T/f), for which the curvature already allows."""
    if not np.any(far):
        return value, hazard, curvature
    return np.where(far, -np.log(np.abs(hazard)), value), np.where(far, -excess, hazard), curvature


def _mended(
    results: tuple[Values, ...], accurate: Values, routine: Callable[..., tuple[Values, ...]], *arguments: Values
) -> tuple[Values, ...]:
    """The results, in which each row that is not accurate is replaced by that of routine(*arguments)."""
    if np.all(accurate):
        return results
    if not np.ndim(accurate):
        return routine(*arguments)
    rows = np.flatnonzero(~accurate)
    better = routine(*(np.take(value, rows) if np.ndim(value) else value for value in arguments))
    for result, values in zip(results, better, strict=True):
        np.put(result, rows, values)
    return results
