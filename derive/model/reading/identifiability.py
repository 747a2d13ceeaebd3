"""Unknowns that no data could tell apart: those along which the log-density's Jacobian, over many rows, loses rank.

Every doubt counts in the model's favour. An unknown that a prior involves is left out, as are the weights of a softmax
and of an unspecified function. Whatever the sampled rows could miss, such as a threshold, counts as observed.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from whyloss.derive.base.errors import WhylossError, listed
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.maps.arrays import Reduction
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.model.syntax.conventions import is_greek
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import switches, symbols_of
from whyloss.derive.symbolic.domains import REAL
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Values

MOST_DIRECTIONS = 60
_OWN_VALUE = fn.Auxiliary("own_value")  # as a feature, it multiplies all the entries of an unknown


@dataclass(frozen=True)
class _Trial:
    digits: int  # the step of a difference has half as many, and a pivot must show within a third
    rows_per_direction: int


# Most models show their full rank in the first, which is quick.
_TRIALS = (_Trial(30, 1), _Trial(120, 4), _Trial(120, 4))


@dataclass(frozen=True)
class _Direction:
    """One way to move an unknown. Each of `slots` then moves by a row's `feature`, or by 1 if there is none."""

    unknown: sp.Symbol
    slots: tuple[Slot, ...]
    feature: sp.Symbol | None = None


def confounding(assumptions: Assumptions, known: Collection[str]) -> str:
    """Why the model as stated cannot be estimated, or "" if it can.

    A fit may still give data to the presumed unknowns and to the constants. Where even that cannot help, this raises.
    """
    tied = tied_unknowns(assumptions)
    if not tied:
        return ""
    constants = [one.symbol.name for one in assumptions.likelihood_constants if one.is_scalar]
    open_to_data = [name for name in (*assumptions.presumed, *constants) if name not in known]
    cause = f"{listed(tied)} apart: a change in one can be undone by the rest"
    if len(tied) == 1:
        cause = f"{tied[0]} from its multiples"
    message = f"No data could tell {cause}. {_remedy(assumptions, tied, open_to_data)}"
    if not open_to_data or tied_unknowns(assumptions, open_to_data):
        raise WhylossError(message)
    return message


def _remedy(assumptions: Assumptions, tied: list[str], open_to_data: list[str]) -> str:
    if by_level := [name for name in tied if name in map(str, _indexed(assumptions))]:
        return f"Give {by_level[-1]} a prior, or put the effects inside one exp, where only their differences matter."
    if glued := next(filter(None, (re.fullmatch(r"(\w+?)_?([xX]\d*)", name) for name in tied)), None):
        return f"If {glued[0]} is a product, write {glued[1]}*{glued[2].lower()}, or use @ between two vectors."
    if "T" in tied and any("^T" in statement for statement in assumptions.statements):
        return "If ^T is a transpose, write the product as w^T x or w @ x."
    likely = [name for name in open_to_data if not (is_greek(name) or re.fullmatch(r"[a-ckp-sw]_?\d*", name))]
    if likely and not tied_unknowns(assumptions, likely):
        for name in likely[::-1]:
            fewer = [other for other in likely if other != name]
            if fewer and not tied_unknowns(assumptions, fewer):
                likely = fewer
        indexed = listed(f"{name}_i" for name in likely)
        return (
            f"If {listed(likely)} {'are' if likely[1:] else 'is'} data, write {indexed}, "
            f"or say so: per_row={likely} (--per-row {','.join(likely)})."
        )
    scalars = [one.symbol.name for one in assumptions.unknowns if one.is_scalar and one.symbol.name in tied]
    if not scalars:
        return "Remove one of them, or give it a prior."
    return (
        f"Remove one of them, give it a prior, or make it a constant: known=['{scalars[-1]}'] (--known {scalars[-1]}). "
        "Data that differs from row to row belongs in per_row."
    )


def with_anchors(assumptions: Assumptions) -> Assumptions:
    """Mark the indexed unknowns whose levels can all shift at no cost, as in s[a] - s[b] or m + a[g]."""
    indexed = _indexed(assumptions)
    while indexed:
        shifts = [one for one in _directions(assumptions) if one.feature != _OWN_VALUE]
        free = _free_unknowns(assumptions, shifts, (), fewest=1)
        candidates = [one for one in assumptions.unknowns if one.symbol in free & indexed and one.domain == REAL]
        if not candidates:
            break
        unknowns = (replace(one, anchored=True) if one is candidates[-1] else one for one in assumptions.unknowns)
        assumptions = replace(assumptions, unknowns=tuple(unknowns))
    return assumptions


def _indexed(assumptions: Assumptions) -> set[sp.Symbol]:
    return {operand.unknown for operand in assumptions.operands if operand.labels}


def tied_unknowns(assumptions: Assumptions, as_data: Collection[str] = ()) -> list[str]:
    """The names of the unknowns that are tied, where the symbols in `as_data` are data of each row."""
    directions = [one for one in _directions(assumptions) if one.unknown.name not in as_data]
    indexed = _indexed(assumptions)  # whose levels can be tied among themselves
    tied = _free_unknowns(assumptions, directions, as_data, fewest=1 if indexed else 2)
    if len(tied) == 1:
        tied &= indexed
    return [one.symbol.name for one in assumptions.unknowns if one.symbol in tied]


def _free_unknowns(
    assumptions: Assumptions, directions: list[_Direction], as_data: Collection[str], fewest: int
) -> set[sp.Symbol]:
    """The unknowns in the groups of `fewest` or more that can move together at no cost."""
    free = {one.unknown for one in directions}
    for seed, trial in enumerate(_TRIALS):
        if len(free) < fewest or len(directions) > MOST_DIRECTIONS:
            return set()
        try:
            with mp.workdps(trial.digits):
                rows = _rows(assumptions, as_data, trial.rows_per_direction * len(directions) + 4, seed)
                jacobian = list(_Jacobian(assumptions, directions, rows, trial.digits))
                free &= {directions[at].unknown for at in _dependent_columns(jacobian, trial.digits, fewest)}
        except (WhylossError, Undefined):
            return set()
    return free if len(free) >= fewest else set()


def _directions(assumptions: Assumptions) -> Iterator[_Direction]:
    """Weights are taken to be unit vectors, as a change of basis makes them. Each predictor is then one feature."""
    slots = _slots(assumptions)
    held = {unknown for prior in assumptions.priors for slot in prior.slots for unknown in slot.map.unknowns}
    held |= {unknown for slot in slots if not _is_direct(slot) for unknown in slot.map.unknowns}
    held |= {one.symbol for one in assumptions.unknowns if one.simplex or one.covariance}
    for unknown in assumptions.unknowns:
        own = tuple(slot for slot in slots if slot.unknown == unknown.symbol)
        if unknown.symbol in held or not own:
            continue
        if unknown.row is None:
            if not unknown.anchored:
                yield _Direction(unknown.symbol, own)  # all entries move together
            if not unknown.is_scalar:
                yield _Direction(unknown.symbol, own, _OWN_VALUE)
            continue
        if unknown.anchored:
            continue
        rows = {slot.row for slot in own}
        features = dict.fromkeys(slot.unknown for slot in slots if slot.row in rows)
        for feature in (*features, fn.Auxiliary("spare")):
            yield _Direction(unknown.symbol, own, feature)


def _slots(assumptions: Assumptions) -> list[Slot]:
    return list(dict.fromkeys(slot for factor in assumptions.observed for slot in factor.slots))


def _is_direct(slot: Slot) -> bool:
    """Whether the slot moves as its unknown's entries do: no formula stands between the two."""
    return slot.map.affine and not any(one.inputs for one in slot.map.inputs) and not isinstance(slot.map, Reduction)


def _rows(assumptions: Assumptions, as_data: Collection[str], count: int, seed: int) -> list[Values]:
    sampler = assumptions.sampler(seed)
    first = sampler.draw()
    varying = assumptions.per_row | {slot.symbol for slot in _slots(assumptions) if slot.map.plates}
    shared = {one: value for one, value in first.items() if one not in varying and one.name not in as_data}
    return [sampler.draw(shared) for _ in range(count)]


class _Jacobian:
    """The derivatives, in each direction, of all that each row shows."""

    def __init__(self, assumptions: Assumptions, directions: list[_Direction], rows: list[Values], digits: int) -> None:
        self.slots, self.directions, self.rows = _slots(assumptions), directions, rows
        self.tolerance = mp.mpf(10) ** -(digits // 3)
        self.step = mp.mpf(10) ** -(digits // 2)
        self.random = assumptions.sampler().random
        self.density = _with_moderate_numbers(sp.Mul(*(factor.density for factor in assumptions.observed)))
        supports = [factor.law.support for factor in assumptions.observed]
        limits = [end for support in supports for end in (support.lower, support.upper) if end.free_symbols]
        self.hidden = [*limits, *switches(self.density, assumptions.variables), *self._branches_not_taken()]

    def _branches_not_taken(self) -> Iterator[sp.Expr]:
        points = [Point(row) for row in self.rows]
        for cases in self.density.atoms(sp.Piecewise):
            left = points
            for value, condition in cases.args:
                others = [point for point in left if not point(condition)]
                if len(left) - len(others) < len(self.directions):
                    yield value
                left = others

    def __iter__(self) -> Iterator[list[Any]]:
        slots = list(dict.fromkeys(slot.symbol for one in self.directions for slot in one.slots))
        for row in self.rows:
            point = Point(row)
            values = {shown: point(shown) for shown in (self.density, *self.hidden)}
            moved = {symbol: self._moved(point, symbol) for symbol in slots}
            features = {(slot.row, slot.unknown): row[slot.symbol] for slot in self.slots}
            rates = [
                {slot.symbol: self._rate(one, slot, row, features) for slot in one.slots} for one in self.directions
            ]
            for shown, value in values.items():
                if not mp.isfinite(value):
                    continue
                with suppress(Undefined):
                    slopes = {symbol: (moved[symbol](shown) - value) / self.step for symbol in slots}
                    yield [self._net([slopes[symbol] * rate for symbol, rate in each.items()]) for each in rates]

    def _net(self, parts: list[Any]) -> Any:
        """Their sum, or 0 if they cancel down to the error of the differences."""
        total = mp.fsum(parts)
        return total if abs(total) > self.tolerance * max(map(abs, parts)) else mp.zero

    def _moved(self, point: Point, symbol: sp.Symbol) -> Point:
        return point.moved({symbol: point(symbol) + self.step}, lambda expr: symbol not in symbols_of(expr))

    def _rate(self, direction: _Direction, slot: Slot, row: Values, features: dict[Any, float]) -> float:
        if direction.feature is None:
            return 1.0
        if direction.feature == _OWN_VALUE:
            return row[slot.symbol]
        return features.setdefault((slot.row, direction.feature), self.random.uniform(-2, 2))


def _with_moderate_numbers(density: sp.Expr) -> sp.Expr:
    """The rows are drawn near 1, where tanh(x - 1990) would look constant. So each extreme number gets a stand-in."""
    exponents = {power.exp for power in density.atoms(sp.Pow) if power.exp.is_Integer}
    numbers = density.atoms(sp.Rational, fn.Literal) - exponents - {fn.INFINITE}
    extreme = [
        number
        for number in sorted(numbers, key=sp.default_sort_key)
        if number != 0 and not sp.Rational(1, 100) < abs(getattr(number, "value", number)) <= 4
    ]
    sizes = list(dict.fromkeys(map(abs, extreme)))
    return density.xreplace({one: sp.sign(one) * sp.Rational(140 + sizes.index(abs(one)), 101) for one in extreme})


def _dependent_columns(matrix: list[list[Any]], digits: int, fewest: int) -> set[int]:
    """The columns that take part in a linear relation among `fewest` or more, by Gauss-Jordan elimination."""
    rows = [[entry / (max(map(abs, row)) or 1) for entry in row] for row in matrix]
    sizes = [max(map(abs, column)) for column in zip(*rows, strict=True)]
    rows = [[entry / (size or 1) for entry, size in zip(row, sizes, strict=True)] for row in rows]
    tolerance = mp.mpf(10) ** -(digits // 3)
    pivots: dict[int, list[Any]] = {}
    dependent: set[int] = set()
    for column in range(len(sizes)):
        best = max(rows, key=lambda row: abs(row[column]), default=None)
        if best is None or abs(best[column]) < tolerance:
            related = {column, *(at for at, row in pivots.items() if abs(row[column]) > tolerance)}
            if len(related) >= fewest:
                dependent |= related
            continue
        rows.remove(best)
        pivot = [entry / best[column] for entry in best]
        for row in (*rows, *pivots.values()):
            row[:] = [entry - row[column] * own for entry, own in zip(row, pivot, strict=True)]
        pivots[column] = pivot
    return dependent
