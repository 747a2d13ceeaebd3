"""The truth that a module is compared with: the density as it was defined, in mpmath, differentiated numerically."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from whyloss.derive.calculus import switches, symbols_of
from whyloss.derive.derivation import Term
from whyloss.derive.multiprecision import mp
from whyloss.derive.precise import Point, Undefined, plain

RELATIVE, ABSOLUTE = 1e-10, 1e-13
_INPUT_ROUNDING = 4 * 2.0**-52
_BASE_BITS, _STEP_BITS, _WIDEST_BITS = 240, 64, 3_000

# The symbols' values at some coordinates, for those that the coordinates move.
Placement = Callable[[Sequence[Any]], Mapping[sp.Symbol, Any]]
Array = NDArray[np.float64]


@dataclass(frozen=True)
class Jet:
    """-log density, the same less the terms that J drops, its gradient and Hessian; each with the error allowed.

    At a kink the gradient is the least subgradient, and any Hessian is allowed.
    """

    exact: tuple[Array, ...]
    allowed: tuple[Array, ...]


def jet(
    term: Term, place: Placement, coordinates: Sequence[float], data: Mapping[sp.Symbol, float], careful: bool
) -> Jet:
    """With `careful`, use far more digits, and allow for what rounding the inputs in their last place would change."""
    exact, at_kink = _derivatives(term, place, coordinates, data, careful)
    allowed = [RELATIVE * np.abs(part) + ABSOLUTE for part in exact]
    if careful and not at_kink:
        moved = [
            ([x * (1 + _INPUT_ROUNDING * (i == j)) for j, x in enumerate(coordinates)], data)
            for i in range(len(coordinates))
        ]
        moved += [
            (list(coordinates), {**data, name: x * (1 + _INPUT_ROUNDING)})
            for name, x in data.items()
            if x != round(x) and term.nll.has(name)
        ]
        for nearby in moved:
            if _cases(term, place, *nearby) == _cases(term, place, coordinates, data):  # a jump is no rounding error
                shifted = _derivatives(term, place, *nearby, careful)[0]
                allowed = [room + np.abs(a - b) for room, a, b in zip(allowed, shifted, exact, strict=True)]
    if at_kink:
        allowed[3] = np.full_like(allowed[3], np.inf)
    return Jet(exact, tuple(allowed))


def _cases(term: Term, place: Placement, coordinates: Sequence[float], data: Mapping[sp.Symbol, float]) -> list[bool]:
    with mp.workprec(_BASE_BITS):
        point = Point({**data, **place(list(map(mp.mpf, coordinates)))})
        return [point(test) for test in term.factor.density.atoms(sp.Rel)]


def _derivatives(
    term: Term, place: Placement, coordinates: Sequence[float], data: Mapping[sp.Symbol, float], careful: bool
) -> tuple[tuple[Array, ...], bool]:
    loss, variables = sp.log(term.factor.density, evaluate=False), term.factor.variables
    with mp.workprec(_BASE_BITS):
        probe = Point({**data, **place(list(map(mp.mpf, coordinates)))})
        if 1e300 < abs(probe(loss)) < mp.inf:
            raise OverflowError
        # Whatever is large along the way can cancel, and takes that many more bits.
        sizes = [mp.mag(plain(value)) for value in probe.known.values() if not isinstance(value, bool)]
        widest = int(max(size for size in (0, *sizes) if size < _WIDEST_BITS))
    with mp.workprec((_BASE_BITS + widest) * (3 if careful else 1)):
        start = list(map(mp.mpf, coordinates))
        center = Point({**data, **place(start)})
        value = -center(loss)
        if not abs(value) < 1e300:
            raise OverflowError
        steps = [mp.ldexp(abs(x) or 1, -_STEP_BITS * (2 if careful else 1)) for x in start]

        def shifted(*moves: tuple[int, int]) -> Any:
            there = list(start)
            for i, direction in moves:
                there[i] += direction * steps[i]
            return -center.moved(place(there), lambda expr: variables.isdisjoint(symbols_of(expr)))(loss) - value

        count = len(start)
        up, down = ([shifted((i, direction)) for i in range(count)] for direction in (1, -1))
        at_kink = any(center(switch) == 0 for switch in switches(term.factor.density, variables))
        first = [
            sorted([0, a / h, -b / h])[1] if at_kink else (a - b) / (2 * h)
            for a, b, h in zip(up, down, steps, strict=True)
        ]
        second = np.diag([float((a + b) / h**2) for a, b, h in zip(up, down, steps, strict=True)])
        for i, j in combinations(range(count), 2):
            both = shifted((i, 1), (j, 1)) + shifted((i, -1), (j, -1)) - up[i] - down[i] - up[j] - down[j]
            second[i, j] = second[j, i] = both / (2 * steps[i] * steps[j])
        exact = (
            np.array(float(value)),
            np.array(float(value - center(term.dropped))),
            np.array(first, dtype=float),
            second * (not at_kink),
        )
    if any(np.isnan(part).any() for part in exact):
        raise Undefined
    if not all((np.abs(part) < 1e300).all() for part in exact):
        raise OverflowError
    return exact, at_kink
