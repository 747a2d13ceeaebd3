"""Incomplete gamma and beta functions in the far tails, with their derivatives in every argument.

A tail is its integrand at the end point, which the caller keeps in log space, times ∫exp(φ(s))ds with φ(0) = 0.
The logarithm of that integral has gradient E[∇φ] and Hessian E[∇²φ] + Cov[∇φ], so one quadrature gives them all.
"""

import numpy as np

from whyloss.codegen.runtime.arrays import Values, _across, _over_nodes

# A double-exponential rule on (0, ∞): the trapezoid rule in u, where s = exp(u - exp(-u)).
_STEPS = np.arange(-44, 133) / 12
_NODES = np.exp(_STEPS - np.exp(-_STEPS))
_WEIGHTS = _NODES * (1.0 + np.exp(-_STEPS)) / 12


def _gamma_tail(a: Values, t: Values, side: Values) -> tuple[Values, ...]:
    """log ∫exp(a·s - x·(eˢ - 1))ds with x = eᵗ, over s < 0 (side -1) or s > 0, and its derivatives in (a, t)."""
    beyond = np.maximum(t - 80.0, 0.0)  # there the integral is 1/x, and x itself may overflow
    x = np.exp(np.minimum(t, 80.0))
    width = 1.0 / (np.abs(a - x) + np.sqrt(x))
    s = np.minimum(_across(side * width) * _NODES, 8.0)  # past 8, the integrand has underflowed
    drop = _across(x) * np.expm1(s)
    mass = _WEIGHTS * np.exp(_across(a) * s - drop)
    total = _over_nodes(mass)
    share = mass / _across(total)
    by_a, by_t = _over_nodes(share * s), -_over_nodes(share * drop)
    off_a, off_t = s - _across(by_a), -drop - _across(by_t)
    return (
        np.log(width * total) - beyond,
        by_a,
        by_t,
        _over_nodes(share * off_a * off_a),
        _over_nodes(share * off_a * off_t),
        _over_nodes(share * off_t * off_t) + by_t,
    )


def _beta_tail(a: Values, b: Values, t: Values, side: Values) -> tuple[Values, ...]:
    """The same for the beta integrand in t = logit x, with derivatives in (a, b, t)."""
    # By symmetry, work from the end where x ≤ ½, since 1 - x is then exact enough.
    flip = np.where(t > 0.0, -1.0, 1.0)
    near = np.where(t > 0.0, b, a)
    odds = np.exp(-np.abs(t))
    x, both = odds / (1.0 + odds), a + b
    width = 1.0 / (np.abs(near - both * x) + np.sqrt(both * x * (1.0 - x)))
    s = _across(flip * side * width) * _NODES
    growth = _across(x) * np.expm1(np.minimum(s, 80.0))
    rise = np.log1p(growth) + np.maximum(s - 80.0, 0.0)  # softplus(t + s) - softplus(t)
    moved = _across(1.0 - x) * growth / (1.0 + growth)  # sigmoid(t + s) - sigmoid(t)
    mass = _WEIGHTS * np.exp(_across(near) * s - _across(both) * rise)
    total = _over_nodes(mass)
    share = mass / _across(total)
    of_a, of_b = _across(t <= 0.0) * s - rise, _across(t > 0.0) * s - rise
    by_a, by_b, mean_moved = _over_nodes(share * of_a), _over_nodes(share * of_b), _over_nodes(share * moved)
    off_a, off_b = of_a - _across(by_a), of_b - _across(by_b)
    off_t = _across(flip * both) * (_across(mean_moved) - moved)
    return (
        np.log(width * total),
        by_a,
        by_b,
        -flip * both * mean_moved,
        _over_nodes(share * off_a * off_a),
        _over_nodes(share * off_a * off_b),
        _over_nodes(share * off_a * off_t) - flip * mean_moved,
        _over_nodes(share * off_b * off_b),
        _over_nodes(share * off_b * off_t) - flip * mean_moved,
        _over_nodes(share * (off_t * off_t - _across(both) * moved * (_across(1.0 - 2.0 * x) - moved))),
    )
