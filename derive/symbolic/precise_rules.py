"""Nodes and weights in mpmath for the sum or the integral of a positive function with one peak, good to 14 digits."""

from collections.abc import Callable
from itertools import count
from typing import Any

from whyloss.derive.base.multiprecision import mp

Function = Callable[[Any], Any]  # gives 0 where it underflows
Rule = list[tuple[Any, Any]]

_NEGLIGIBLE, _SETTLED = 1e-17, 1e-10  # halving a double exponential rule's step squares its error
_FINEST_STEP, _FARTHEST = 1 / 64, 5.5
_SINGLE_TERMS = 48
# Σ f(j) over j > 0 is ∫ f from 1/2, plus these multiples of the odd central differences of f at 1/2.
_CORRECTIONS = ((1, 24), (-17, 5760), (367, 967680), (-27859, 464486400), (1295803, 122624409600))


class Unsettled(ArithmeticError):
    """The rule does not converge, as where the function has a kink or a second peak."""


def summation_rule(f: Function, lower: Any, upper: Any) -> Rule:
    peak = _whole_peak(f, lower, upper)
    return _across_a_bell(f, peak, lower, upper) or [
        (peak, 1),
        *_summed_side(f, peak, -1, peak - lower),
        *_summed_side(f, peak, 1, upper - peak),
    ]


def integration_rule(f: Function, lower: Any, upper: Any) -> Rule:
    unit = mp.mpf(10) ** -30
    for end, side in ((lower, 1), (upper, -1)):  # a tail mostly has its peak at its limit
        nudge = side * mp.ldexp(max(abs(end), min(upper - lower, 1)), -40)
        if mp.isfinite(end) and f(end + nudge) > f(end + 2 * nudge) and f(end + 2**20 * nudge) > f(end + 2**21 * nudge):
            return _integrated_side(f, end, side, upper - lower)
    low, high = (mp.asinh(max(min(end, 1e100), -1e100) / unit) for end in (lower, upper))
    peak = unit * mp.sinh(_golden_section(lambda at: f(unit * mp.sinh(at)), low, high, steps=64))
    # Where the peak is at an end, the sliver before it need not be told apart.
    peak = next((end for end in (lower, upper) if abs(end - peak) <= 1e-9 * abs(peak) + unit), peak)
    return [*_integrated_side(f, peak, -1, peak - lower), *_integrated_side(f, peak, 1, upper - peak)]


def _golden_section(f: Function, low: Any, high: Any, steps: int) -> Any:
    """Where `f` is largest. Of two points at which it has underflowed, the one nearer 0 counts as the higher."""
    ratio = (mp.sqrt(5) - 1) / 2
    left, right = high - ratio * (high - low), low + ratio * (high - low)
    at_left, at_right = f(left), f(right)
    for _ in range(steps):
        if (at_left, -abs(left)) < (at_right, -abs(right)):
            low, left, at_left, right = left, right, at_right, left + ratio * (high - left)
            at_right = f(right)
        else:
            high, right, at_right, left = right, left, at_left, right - ratio * (right - low)
            at_left = f(left)
    return (low + high) / 2


def _whole_peak(f: Function, lower: Any, upper: Any) -> Any:
    start = min(max(lower, 0), upper)
    side = 1 if start < upper and f(start + 1) > f(start) else -1
    room = upper - start if side > 0 else start - lower

    def rises(distance: Any) -> bool:
        return bool(distance < room and f(start + side * (distance + 1)) > f(start + side * distance))

    near, far = mp.mpf(-1), mp.zero
    while rises(far):
        if far > 1e30:
            raise Unsettled
        near, far = far, 4 * far + 1
    while far - near > 1:
        middle = mp.floor((near + far) / 2)
        near, far = (middle, far) if rises(middle) else (near, middle)
    return start + side * far


def _across_a_bell(f: Function, peak: Any, lower: Any, upper: Any) -> Rule | None:
    """Every h-th term of a wide bell, times h, is as good as them all, provided that it dies out before both ends."""
    if not lower < peak < upper or not (curvature := mp.log(f(peak) ** 2 / f(peak - 1) / f(peak + 1))) > 0:
        return None
    stride, rule = mp.floor(0.6 / mp.sqrt(curvature)), [peak]
    for side in (1, -1) if stride > 1 else ():
        for at in count(peak + side * stride, side * stride):
            if not lower <= at <= upper or len(rule) > 2 * _SINGLE_TERMS:
                return None
            rule.append(at)
            if f(at) < _NEGLIGIBLE * f(peak):
                break
    return [(at, stride) for at in rule] if stride > 1 else None


def _summed_side(f: Function, peak: Any, side: int, length: Any) -> Rule:
    """Term by term until they vanish or end. What lies between the first and the last of many is an integral."""
    rule, height = [], f(peak)
    for distance in range(1, int(min(length, 2 * _SINGLE_TERMS)) + 1):
        rule.append((peak + side * distance, 1))
        if f(rule[-1][0]) * min(length, 1e3 * distance) < _NEGLIGIBLE * height:
            return rule
    if length <= 2 * _SINGLE_TERMS:
        return rule
    rule = rule[:_SINGLE_TERMS] + _junction(peak + side * (_SINGLE_TERMS + 0.5), side)
    if length < mp.inf:
        end = peak + side * length
        rule += [(end - side * distance, 1) for distance in range(_SINGLE_TERMS)]
        rule += _junction(end - side * (_SINGLE_TERMS - 0.5), -side)
    return rule + _integrated_side(f, peak + side * (_SINGLE_TERMS + 0.5), side, length - 2 * _SINGLE_TERMS)


def _junction(start: Any, side: int) -> Rule:
    """What the terms beyond `start` add to the integral from there."""
    weights: dict[float, Any] = {}
    for number, (above, below) in enumerate(_CORRECTIONS):
        order = 2 * number + 1
        for step in range(order + 1):
            share = (-1) ** step * mp.binomial(order, step) * above / below
            weights[order / 2 - step] = weights.get(order / 2 - step, 0) + share
    return [(start + side * offset, weight) for offset, weight in weights.items()]


def _integrated_side(f: Function, start: Any, side: int, length: Any) -> Rule:
    """A double exponential rule about the distance at which most of the mass lies, refined until it settles."""
    if length <= 0:
        return []
    nearest = mp.log(max(abs(start) * mp.eps * 2**20, 1e-100))
    farthest = mp.log(min(length / 2, 1e100))
    scale = mp.exp(_golden_section(lambda t: f(start + side * mp.exp(t)) * mp.exp(t), nearest, farthest, steps=14))

    def node(tau: float) -> tuple[Any, Any]:
        inverse = mp.exp(-mp.pi / 2 * mp.sinh(tau)) / scale
        distance = 1 / (1 / length + inverse)
        return start + side * distance, distance**2 * inverse * mp.pi / 2 * mp.cosh(tau)

    def mass(tau: float) -> Any:
        at, weight = node(tau)
        return weight * f(at) if 0 < side * (at - start) < length else mp.zero

    masses, step = {0.0: mass(0.0)}, 0.25
    for direction in (1, -1):
        for tau in count(direction * step, direction * step):
            masses[tau] = mass(tau)
            if masses[tau] <= _NEGLIGIBLE * max(masses.values()):
                break
            if abs(tau) > _FARTHEST:
                raise Unsettled
    while step > _FINEST_STEP:
        before, step = step * mp.fsum(masses.values()), step / 2
        masses |= {tau + step: mass(tau + step) for tau in sorted(masses)[:-1]}
        total = step * mp.fsum(masses.values())
        if abs(total - before) <= _SETTLED * total:
            kept = (node(tau) for tau, part in masses.items() if part > _NEGLIGIBLE * total)
            return [(at, step * weight) for at, weight in kept]
    raise Unsettled
