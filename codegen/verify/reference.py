"""The truth that a module is compared with: the density as it was defined, in mpmath, differentiated numerically."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic.accumulated import Accumulated
from whyloss.derive.symbolic.calculus import switches, symbols_of
from whyloss.derive.symbolic.precise import Point, TooLarge, Undefined, plain

RELATIVE, ABSOLUTE = 1e-10, 1e-13
_INPUT_ROUNDING = 4 * 2.0**-52
_BASE_BITS, _STEP_BITS, _WIDEST_BITS = 240, 64, 3_000

# The symbols' values at some coordinates, for those that the coordinates move.
Placement = Callable[[Sequence[Any]], Mapping[sp.Symbol, Any]]
Array = NDArray[np.float64]
Data = Mapping[sp.Symbol, float]


class Parts(NamedTuple):
    value: Array
    kept: Array  # the value less the terms that J drops
    gradient: Array
    hessian: Array


@dataclass(frozen=True)
class Jet:
    """A formula's value and derivatives, each with the error allowed.

    At a kink the gradient is the least subgradient, and any Hessian is allowed.
    """

    exact: Parts
    allowed: Parts


class Effort(IntEnum):
    """Agreement between two independent computations settles a point, so only a miss needs the next of these."""

    PLAIN = 0
    ROUNDED = 1  # also allows for what rounding the inputs in their last place would change
    CAREFUL = 2  # the same, with far more digits


@dataclass(frozen=True)
class Formula:
    expr: sp.Expr
    variables: frozenset[sp.Symbol]
    dropped: sp.Expr = sp.S.Zero
    with_derivatives: bool = True

    @staticmethod
    def of(term: Term) -> "Formula":
        loss = sp.Mul(-1, sp.log(term.factor.density, evaluate=False), evaluate=False)
        return Formula(loss, term.factor.variables, term.dropped)

    @cached_property
    def kinks(self) -> list[sp.Expr]:
        return switches(self.expr, self.variables)

    @cached_property
    def sized_parts(self) -> set[sp.Basic]:
        """The parts whose size can cost digits. A product that is only multiplied or has its logarithm taken cannot."""
        calls = {part for part in self.expr.atoms(sp.Add, sp.Function) if not isinstance(part, (sp.log, sp.Piecewise))}
        exponents = {power.exp for power in self.expr.atoms(sp.Pow)}
        inputs = {argument for call in calls for argument in call.args if isinstance(argument, sp.Expr)}
        return {*calls, *exponents, *inputs, *symbols_of(self.expr)} - self.expr.atoms(Accumulated)

    @cached_property
    def tests(self) -> list[sp.Basic]:
        return sorted(self.expr.atoms(sp.Rel), key=sp.default_sort_key)

    def case_at(self, values: Mapping[sp.Symbol, Any]) -> tuple[bool | None, ...]:
        """Which way each of the formula's comparisons goes, or None where a side of it has no value."""
        with mp.workprec(_BASE_BITS):
            point, found = Point(values), list[bool | None]()
            for test in self.tests:
                try:
                    found.append(bool(point(test)))
                except Undefined:
                    found.append(None)
            return tuple(found)


class Reference:
    """A formula at one point. It raises OverflowError where the answer is too large, and Undefined where it has none.

    `rounded` are the data that stand for real numbers. `sums` are the positions of coordinates that are sums of terms
    of ordinary size, whose rounding is at least that of 1.
    """

    def __init__(
        self,
        formula: Formula,
        place: Placement,
        coordinates: Sequence[float],
        data: Data,
        rounded: Collection[sp.Symbol],
        sums: Collection[int] = (),
    ) -> None:
        self.formula, self.place, self.coordinates, self.data = formula, place, list(coordinates), data
        self._rounded, self._sums = [name for name in data if name in rounded and formula.expr.has(name)], sums
        self._known: dict[Effort, Jet | type[ArithmeticError]] = {}

    def jet(self, effort: Effort) -> Jet:
        if effort not in self._known:
            try:
                self._known[effort] = self._computed(effort)
            except (OverflowError, Undefined) as error:
                self._known[effort] = type(error)
        found = self._known[effort]
        if not isinstance(found, Jet):
            raise found
        return found

    def _computed(self, effort: Effort) -> Jet:
        careful = effort == Effort.CAREFUL
        if effort == Effort.ROUNDED:
            exact, at_kink = self.jet(Effort.PLAIN).exact, bool(np.isinf(self.jet(Effort.PLAIN).allowed.hessian).any())
        else:
            exact, at_kink = self._derivatives(self.coordinates, self.data, careful)
        if careful and self._confirms_fewer_digits(exact):
            return self.jet(Effort.ROUNDED)
        allowed = Parts(*(RELATIVE * np.abs(part) + ABSOLUTE for part in exact))
        for nearby in self._roundings() if effort else ():
            with contextlib.suppress(OverflowError, Undefined):
                shifted = self._derivatives(*nearby, careful)[0]
                changes = [np.abs(a - b) for a, b in zip(shifted, exact, strict=True)]
                if at_kink:  # a jump in the slope is no rounding error
                    changes[2:] = [np.zeros_like(change) for change in changes[2:]]
                allowed = Parts(*map(np.add, allowed, changes))
        return Jet(exact, allowed._replace(hessian=np.full_like(allowed.hessian, np.inf)) if at_kink else allowed)

    def _confirms_fewer_digits(self, exact: Parts) -> bool:
        try:
            before = self.jet(Effort.PLAIN)
        except (OverflowError, Undefined):
            return False
        gaps = zip(exact, before.exact, before.allowed, strict=True)
        return all(np.all(np.abs(a - b) <= 1e-4 * room) for a, b, room in gaps)

    def _roundings(self) -> Iterator[tuple[list[float], Data]]:
        """The point with one input moved, unless that is a jump to another case. A limit moves with a value at it."""
        coordinates, data = self.coordinates, self.data
        case = self._case(coordinates, data)
        for position, x in enumerate(coordinates):
            moved = list(coordinates)
            moved[position] = x + _INPUT_ROUNDING * (np.copysign(1, x) if position in self._sums and abs(x) < 1 else x)
            if moved != coordinates and self._case(moved, data) == case:
                yield moved, data
        done: set[sp.Symbol] = set()
        for name in self._rounded:
            equal = [other for other in self._rounded if data[other] == data[name]]
            for group in ([name], equal) if data[name] and name not in done else ():
                nearby = {**data, **dict.fromkeys(group, data[name] * (1 + _INPUT_ROUNDING))}
                if self._case(coordinates, nearby) == case:
                    done.update(group)
                    yield coordinates, nearby
                    break

    def _case(self, coordinates: Sequence[float], data: Data) -> tuple[bool | None, ...]:
        with mp.workprec(_BASE_BITS):
            return self.formula.case_at({**data, **self.place(list(map(mp.mpf, coordinates)))})

    def _point(self, coordinates: Sequence[float], data: Data) -> Point:
        return Point({**data, **self.place(list(map(mp.mpf, coordinates)))})

    def _derivatives(self, coordinates: Sequence[float], data: Data, careful: bool) -> tuple[Parts, bool]:
        """The exact parts, and whether the point is a kink."""
        expr = self.formula.expr
        with mp.workprec(_BASE_BITS):
            rough = self._point(coordinates, data)
            if 1e300 < abs(rough(expr)) < mp.inf:
                raise OverflowError
            if any(part.is_Pow and part.exp.is_negative and rough(part.base) == 0 for part in list(rough.known)):
                raise Undefined  # mpmath divides by 0 to give inf, which a later step can hide
            # Whatever is large along the way can cancel, and takes that many more bits. So does a tiny step.
            known = (plain(rough.known[part]) for part in self.formula.sized_parts if part in rough.known)
            sizes = [mp.mag(value) for value in known]
            extra = int(max(size for size in (0, *sizes) if size < _WIDEST_BITS))
            extra += 2 * max([0, *(-mp.mag(x) for x in coordinates if x)])
            before, bits = rough(expr), _BASE_BITS
        for _ in range(3):
            with mp.workprec((_BASE_BITS + extra + 16) * (3 if careful else 1)):
                center = self._point(coordinates, data)
                if not abs(value := center(expr)) < 1e300:
                    raise OverflowError
                # The value at fewer digits shows how many bits a subtraction of ordinary numbers has cost.
                error = abs(before - value) / max(abs(value), 1)
                lost = 0 if error == 0 else bits + (mp.mag(error) if error < 1 else 0)
                if lost <= extra + 16 and (lost < bits - 16 or bits == _BASE_BITS):
                    return self._differences(center, coordinates, _STEP_BITS * (2 if careful else 1))
                before, bits, extra = value, mp.prec, max(extra, lost) + _BASE_BITS
        raise TooLarge

    def _differences(self, center: Point, coordinates: Sequence[float], step_bits: int) -> tuple[Parts, bool]:
        formula, start = self.formula, list(map(mp.mpf, coordinates))
        value, count = center(formula.expr), len(start) if formula.with_derivatives else 0
        steps = [mp.ldexp(abs(x) or 1, -step_bits) for x in start[:count]]

        def shifted(*moves: tuple[int, int]) -> Any:
            there = list(start)
            for i, direction in moves:
                there[i] += direction * steps[i]
            values = self.place(there)
            changed = {symbol for symbol, new in values.items() if center.known[symbol] != mp.mpf(new)}
            return center.moved(values, lambda expr: changed.isdisjoint(symbols_of(expr)))(formula.expr) - value

        up, down = ([shifted((i, direction)) for i in range(count)] for direction in (1, -1))
        at_kink = any(_vanishes(center, switch) for switch in formula.kinks)
        first = [
            sorted([0, a / h, -b / h])[1] if at_kink else (a - b) / (2 * h)
            for a, b, h in zip(up, down, steps, strict=True)
        ]
        second = np.zeros((count, count))
        for i in range(count) if not at_kink else ():
            second[i, i] = (up[i] + down[i]) / steps[i] ** 2
        for i, j in combinations(range(count), 2) if not at_kink else ():
            both = shifted((i, 1), (j, 1)) + shifted((i, -1), (j, -1)) - up[i] - down[i] - up[j] - down[j]
            second[i, j] = second[j, i] = both / (2 * steps[i] * steps[j])
        kept = value - center(formula.dropped)
        exact = Parts(np.array(float(value)), np.array(float(kept)), np.array(first, dtype=float), second)
        if any(np.isnan(part).any() for part in exact):
            raise Undefined
        if not all((np.abs(part) < 1e300).all() for part in exact):
            raise OverflowError
        return exact, at_kink


def _vanishes(point: Point, expr: sp.Expr) -> bool:
    """Whether the point is on this kink. Within rounding of one, either side's answer is right, so none is claimed."""
    try:
        gap, size = abs(point(expr)), max(abs(point(term)) for term in sp.Add.make_args(expr))
    except Undefined:  # in a case that this point does not reach
        return False
    if 0 < gap < _INPUT_ROUNDING * size:
        raise Undefined
    return bool(gap == 0)


def jet(term: Term, place: Placement, coordinates: Sequence[float], data: Data, careful: bool) -> Jet:
    """A term's -log density. With `careful`, allow for rounding the inputs that are not whole numbers."""
    rounded = [name for name, value in data.items() if value != round(value)]
    return Reference(Formula.of(term), place, coordinates, data, rounded).jet(
        Effort.CAREFUL if careful else Effort.PLAIN
    )
