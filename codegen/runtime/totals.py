"""The logarithm of a sum or an integral that has no closed form, with its derivatives.

`term` gives the logarithm of the term and its derivatives in the inputs, and `profile` gives that logarithm alone,
with its slope in the index if that is continuous. The term must have one peak.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from whyloss.codegen.runtime.arrays import Values, _across, _at_nodes, _branch, _over_nodes
from whyloss.codegen.runtime.blocks import _in_batches

# A double exponential rule: log-distances from the peak, their weights, and those weights for twice the step.
_STEPS = np.arange(-90.0, 91.0) / 20.0
_LOG_DISTANCES = 0.5 * np.pi * np.sinh(_STEPS)
_RULE_WEIGHTS = np.pi / 40.0 * np.cosh(_STEPS)
_COARSE_FACTORS = np.resize([2.0, 0.0], 181)
_NEAR_TERMS = np.arange(-40.0, 41.0)
_END_TERMS = np.arange(40.0)
# The first 35 terms are summed, and an integral stands for the rest. Central differences correct the ten at the join.
_JOIN = np.array([-1295803, 19017003, -144638580, 857741268, -7080838098]) / 122624409600
_END_WEIGHTS = np.concatenate([np.ones(30), 1.0 + _JOIN, -_JOIN[::-1]])


def _log_sum(lower: Values, upper: Values, *inputs: Values, term: Callable, profile: Callable, count: int) -> tuple:
    """log Σ term over whole numbers, and its derivatives in `count` inputs. It is NaN if it does not settle."""
    sloped = partial(_with_difference, lower=lower, upper=upper, profile=profile)
    peak = np.round(_peak(lower, upper, *inputs, profile=sloped, unit=1.0, steps=36))
    # Every h-th term of a smooth bell, times h, is as good as them all while h is well under its width.
    reach = np.minimum(np.minimum(peak - lower, upper - peak), np.sqrt(np.abs(peak)))
    curvature = (sloped(peak - 0.5 * reach, *inputs)[1] - sloped(peak + 0.5 * reach, *inputs)[1]) / reach
    stride = np.where(curvature > 0.0, np.ceil(0.27 / np.sqrt(curvature)), 1.0)
    height, is_short = profile(peak, *inputs)[0], True
    first, last = np.maximum(peak - 40.0 * stride, lower), np.minimum(peak + 40.0 * stride, upper)
    for edge, end in ((first, lower), (last, upper)):
        is_short = is_short & (((edge == end) & (stride == 1.0)) | (profile(edge, *inputs)[0] < height - 40.0))
    short = partial(_in_batches, partial(_short_sum, term=term, count=count))
    long = partial(_in_batches, partial(_long_sum, term=term, profile=profile, count=count))
    return _branch(is_short, short, long, peak, stride, lower, upper, *inputs)


def _log_integral(
    lower: Values, upper: Values, *inputs: Values, term: Callable, profile: Callable, count: int
) -> tuple:
    """log ∫ term, and its derivatives in `count` inputs. It is NaN if it does not settle."""
    peak = _peak(lower, upper, *inputs, profile=profile, unit=1e-18, steps=54)
    return _in_batches(partial(_both_sides, term=term, profile=profile, count=count), peak, lower, upper, *inputs)


def _with_difference(index: Values, *inputs: Values, lower: Values, upper: Values, profile: Callable) -> tuple:
    """A term's logarithm and its slope, by a difference, since a term in whole numbers need have no derivative."""
    step = 0.5 + 1e-4 * np.abs(index)
    before, after = np.maximum(index - step, lower), np.minimum(index + step, upper)
    here = profile(after, *inputs)[0]
    return here, (here - profile(before, *inputs)[0]) / (after - before)


def _peak(lower: Values, upper: Values, *inputs: Values, profile: Callable, unit: float, steps: int) -> Values:
    """By bisection on the sign of the slope, in a coordinate that is logarithmic beyond `unit`."""
    zeros = sum(0.0 * np.sign(value) for value in (lower, upper, *inputs))  # one for each row
    lower, upper = np.maximum(lower + zeros, -1e18), np.minimum(upper + zeros, 1e18)
    low, high = np.arcsinh(lower / unit), np.arcsinh(upper / unit)
    for _ in range(steps):
        middle = 0.5 * (low + high)
        slope = profile(unit * np.sinh(middle), *inputs)[1] + zeros
        rises = (slope > 0.0) | (np.isnan(slope) & (middle < 0.0))  # an overflow lies beyond the peak
        low, high = np.where(rises, middle, low), np.where(rises, high, middle)
    return np.minimum(np.maximum(unit * np.sinh(0.5 * (low + high)), lower), upper)


def _short_sum(
    peak: Values, stride: Values, lower: Values, upper: Values, *inputs: Values, term: Callable, count: int
) -> tuple:
    nodes = _across(peak) + _across(stride) * _NEAR_TERMS
    is_inside = (nodes >= _across(lower)) & (nodes <= _across(upper))
    weights = np.where(is_inside, _across(stride), 0.0)
    return _log_total([(np.where(is_inside, nodes, _across(peak)), weights, weights)], inputs, term, count)


def _long_sum(
    peak: Values,
    _: Values,
    lower: Values,
    upper: Values,
    *inputs: Values,
    term: Callable,
    profile: Callable,
    count: int,
) -> tuple:
    """On each side of the peak, the first and the last terms one by one, and an integral for those between."""
    once = np.ones_like(_across(peak))
    rules = [(_across(peak), once, once)]
    sloped = partial(_with_difference, lower=lower, upper=upper, profile=profile)
    for side, length in ((-1.0, peak - lower), (1.0, upper - peak)):
        first, last = once + _END_TERMS, _across(length) - _END_TERMS
        for distance, is_taken in ((first, first <= _across(length)), (last, (last > 40.0) & (last < np.inf))):
            weights = np.where(is_taken, np.where(_across(length) > 80.0, _END_WEIGHTS, 1.0), 0.0)
            rules.append((_across(peak) + side * np.where(is_taken, distance, 0.0), weights, weights))
        between = np.where(length > 80.0, length - 70.0, 0.0)
        rules.append(_integral_rule(peak + side * np.minimum(length, 35.5), side, between, inputs, sloped))
    return _log_total(rules, inputs, term, count)


def _both_sides(
    peak: Values, lower: Values, upper: Values, *inputs: Values, term: Callable, profile: Callable, count: int
) -> tuple:
    sides = (-1.0, peak - lower), (1.0, upper - peak)
    rules = [_integral_rule(peak, side, length, inputs, profile) for side, length in sides]
    return _log_total(rules, inputs, term, count)


def _integral_rule(start: Values, side: float, length: Values, inputs: tuple, profile: Callable) -> tuple:
    """Nodes, weights and coarse weights for one side of the peak, about the distance where distance·term is largest."""
    low, high = np.log(np.minimum(0.25 * length, 1e-30)), np.log(np.minimum(0.5 * length, 1e30))
    for _ in range(11):
        middle = 0.5 * (low + high)
        rises = 1.0 + side * np.exp(middle) * profile(start + side * np.exp(middle), *inputs)[1] > 0.0
        low, high = np.where(rises, middle, low), np.where(rises, high, middle)
    inverse = np.exp(-_across(high) - _LOG_DISTANCES)
    distance = 1.0 / (1.0 / _across(length) + inverse)
    # Each node is measured from the nearer end, so that none passes an end or loses its digits beside 0.
    end, to_end = _across(start + side * length), _across(length) * (distance * inverse)
    nodes = np.where(to_end < distance, end - side * to_end, _across(start) + side * distance)
    is_inside = (distance > 0.0) & (nodes != end)
    weights = np.where(is_inside, distance * (distance * inverse) * _RULE_WEIGHTS, 0.0)
    return nodes, weights, weights * _COARSE_FACTORS


def _log_total(rules: list[tuple], inputs: tuple, term: Callable, count: int) -> tuple:
    """With g = log term, the total's logarithm has the gradient E[∇g] and the Hessian E[∇²g] + Cov[∇g]."""
    nodes, weights, coarse = (np.concatenate(parts, axis=-1) for parts in zip(*rules, strict=True))
    logs, *derivatives = _at_nodes(nodes, *inputs, kernel=term)
    logs = np.where(weights != 0.0, logs, -np.inf)
    largest = np.amax(logs, axis=-1)
    terms = np.exp(logs - _across(largest))
    total = _over_nodes(weights * terms)
    shares = weights * terms / _across(total)
    # Halving the step squares the error. A huge logarithm carries its own rounding into the terms.
    is_settled = np.abs(_over_nodes(coarse * terms) / total - 1.0) <= 1e-6 + 1e-13 * np.abs(largest)

    def expected(values: Values) -> Values:
        return _over_nodes(np.where(shares != 0.0, shares * values, 0.0))

    slopes = [expected(slope) for slope in derivatives[:count]]
    gaps = [slope - _across(mean) for slope, mean in zip(derivatives, slopes, strict=False)]
    seconds = zip(combinations_with_replacement(gaps, 2), derivatives[count:], strict=False)
    curvatures = [expected(second + one * other) for (one, other), second in seconds]
    return tuple(np.where(is_settled, part, np.nan) for part in (largest + np.log(total), *slopes, *curvatures))
