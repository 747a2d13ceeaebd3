"""Points at which constants and responses are extreme: each alone, a few together, and with a likely predictor.

Far from the mode a loss is huge, and a small relative error is easy. Digits cancel where the row is likely, so half of
the points move a slot to about one standard error from where it fits best.
"""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp

from whyloss.codegen.verify.gauges import TAILS, Gauge, gauges, is_extreme
from whyloss.codegen.verify.reference import Array
from whyloss.codegen.verify.subjects import Subject
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.cases import cases_of
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Sampler, Values

_ORDINARY_DRAWS, _MOST_CASES, _JOINT_POINTS = 40, 4, 24
_LARGEST_INPUT, _SMALLEST_SCALE = 2.1e12, 1e-8
_RETREATS = (0.9, 0.8, 0.7, 0.55, 0.4, 0.25, 0.1)  # powers that bring a size nearer to 1
_STANDARD_ERRORS = (1.3, -0.7, 3.1, -2.3)


@dataclass(frozen=True)
class Recipe:
    """An ordinary row, the gauges to set in it, and any slot to move until the row is likely."""

    base: Values
    pins: tuple[tuple[Gauge, float], ...]
    matched: sp.Symbol | None = None
    variant: int = 0
    followed: sp.Symbol | None = None  # a predictor that the response goes along with

    @property
    def region(self) -> str:
        if not self.pins:
            return "ordinary" if self.matched is None else "near the mode"
        if len(self.pins) > 1:
            return "several extremes at once"
        gauge, size = self.pins[0]
        shown = -gauge.expr if gauge.expr == -gauge.symbol else gauge.expr
        return f"{shown} {'large' if size > 1 else 'small'}"


class Sweep:
    def __init__(self, subject: Subject, module: Any) -> None:
        """`module` only helps to choose points, so a fault in it cannot make one pass."""
        self.subject, self.module, self.gauges = subject, module, gauges(subject)
        self.response = subject.layout.response if subject.layout.response in subject.domains else None
        support = subject.domains.get(self.response)
        ends = support.free_symbols if support else set()
        edges = [self.response] if support and not ends & set(subject.slots) else []
        self.open_ends = subject.term.factor.law.open_ends
        self.sampler = Sampler(subject.domains, subject.requirements, on_edges=edges, seed=2, often=self.open_ends)
        self.random = random.Random(2)
        # A response and its limits have the same units, so they can move together.
        tied = [need.free_symbols for need in subject.requirements if need.expr.is_Symbol and need.domain.free_symbols]
        self.linked = ends.union(*tied, [self.response] if ends else []) - set(subject.predictors)
        cases: dict[Any, list[Values]] = {}
        labels = [symbol for symbol, domain in subject.domains.items() if domain.values]
        drawn = [self.sampler.draw() for _ in range(_ORDINARY_DRAWS if subject.formula.tests or labels else 6)]
        for case in cases_of(subject.term.factor.density):  # one that no ordinary draw falls in is searched for
            if not any(map(case.holds, drawn)):
                drawn += filter(None, [case.reached(drawn[0], list(subject.domains)[::-1], self.sampler.allows)])
        for row in drawn:
            cases.setdefault((subject.formula.case_at(row), *map(row.get, labels)), []).append(row)
        self.cases = list(cases.values())

    def recipes(self) -> Iterator[Recipe]:
        slots, cases = self.subject.slots, self.cases
        yield from (Recipe(rows[0], ()) for rows in cases)
        yield from (Recipe(rows[-1], (), slot) for rows in cases[:_MOST_CASES] for slot in slots)
        alone = [gauge for gauge in self.gauges if not gauge.only_jointly]
        number = 0
        for pin in ((gauge, size) for gauge in alone for size in gauge.sizes):
            free = [slot for slot in slots if slot != pin[0].symbol]
            for rows in cases if len(cases) <= _MOST_CASES else self.random.sample(cases, _MOST_CASES):
                number += 1
                if number % 2 or not free:
                    yield Recipe(self.random.choice(rows), (pin,), variant=self.random.randrange(4))
                if free:
                    yield Recipe(self.random.choice(rows), (pin,), self.random.choice(free), self.random.randrange(4))
        for gauge in (gauge for gauge in self.gauges if gauge.only_jointly and self.response):
            for size in gauge.sizes:
                yield Recipe(self.random.choice(self.random.choice(cases)), ((gauge, size),), followed=gauge.symbol)
        for number in range(_JOINT_POINTS if len({gauge.symbol for gauge in self.gauges}) > 1 else 0):
            pins = self._random_pins(2 + number % 3 // 2)
            free = [slot for slot in slots if all(slot != gauge.symbol for gauge, _ in pins)]
            matched = self.random.choice(free) if free and number % 4 else None
            yield Recipe(self.random.choice(cases[number % len(cases)]), pins, matched, self.random.randrange(4))

    def _random_pins(self, count: int) -> tuple[tuple[Gauge, float], ...]:
        shuffled = {gauge.symbol: gauge for gauge in self.random.sample(self.gauges, len(self.gauges))}
        return tuple((gauge, self.random.choice(gauge.sizes)) for gauge in list(shuffled.values())[:count])

    def milder(self, row: Values, recipe: Recipe | None) -> Recipe:
        """A point somewhere between an ordinary one and this one, to find how far the misses reach."""
        same_case = [rows for rows in self.cases if self._case(rows[0]) == self._case(row)]
        recipe = recipe or self._recipe_for(row)
        base = self.random.choice(same_case[0]) if same_case and self.random.random() < 0.5 else recipe.base
        pins = [
            (gauge, size ** self.random.choice([1, self.random.random()]) if size else 10 ** -self.random.uniform(1, 9))
            for gauge, size in recipe.pins
        ]
        if pins:
            at = self.random.randrange(len(pins))
            pins[at] = pins[at][0], pins[at][1] ** self.random.uniform(0.3, 1)
        # A far-out predictor makes a large residual too. Only a row that is likely all the same tells the two apart.
        pinned = [gauge.symbol for gauge, _ in pins]
        followed = self.random.choice([None, *(symbol for symbol in self.subject.predictors if symbol in pinned)])
        free = [slot for slot in self.subject.slots if slot not in pinned]
        matched = self.random.choice(free) if free and self.random.random() < 0.3 else recipe.matched
        return replace(recipe, base=base, pins=tuple(pins), matched=matched, followed=followed)

    def changed_once(self, row: Values, is_wanted: Callable[[Values], bool]) -> Iterator[tuple[Recipe, Values]]:
        """For each input, the nearest wanted point that differs from this one in that input alone."""
        for symbol in dict.fromkeys(gauge.symbol for gauge in self.gauges):
            old = row[symbol]
            values = [math.copysign(abs(old) ** power, old) for power in _RETREATS if old]
            values += [other * self.random.uniform(0.9, 1.1) for other in row.values() if other != old]
            moved = (self._whole(row | {symbol: value}) for value in (*values, self.cases[0][0][symbol]))
            if found := next((one for one in moved if is_wanted(one) and self._is_valid(one)), None):
                yield self._recipe_for(found), found

    def _recipe_for(self, row: Values) -> Recipe:
        sizes = {gauge: float(Point(row)(gauge.expr)) for gauge in self.gauges}
        return Recipe(row, tuple((gauge, size) for gauge, size in sizes.items() if size > 0 and is_extreme(size)))

    def _case(self, row: Values) -> Any:
        return self.subject.formula.case_at(row)

    def rows(self, recipes: Iterable[Recipe]) -> list[tuple[Recipe, Values]]:
        """The recipes that give a valid point, each with that point."""
        placed = [(recipe, row) for recipe in recipes if (row := self._placed(recipe)) is not None]
        unmatched = [dict(row) for _, row in placed]
        for slot in self.subject.slots:
            if chosen := [(recipe, row) for recipe, row in placed if recipe.matched == slot]:
                for (_, row), value in zip(chosen, self._likely(slot, chosen), strict=True):
                    if self._is_within_sweep(slot, value, row) and self.sampler.allows(row | {slot: value}):
                        row[slot] = value
        # A recipe keeps its slot only if that found a likely value.
        return [
            (recipe if row != before else replace(recipe, matched=None), row)
            for (recipe, row), before in zip(placed, unmatched, strict=True)
        ]

    def _is_within_sweep(self, slot: sp.Symbol, value: float, row: Values) -> bool:
        """A predictor leaves its own range only to follow a large response, as a location does."""
        domain = self.subject.domains[slot]
        if slot in self.subject.predictors and abs(value) > TAILS[-1]:
            return any(0.8 < abs(other / value) < 1.25 for other in row.values())
        inside = min(value - float(domain.lower), float(domain.upper) - value) >= _SMALLEST_SCALE
        return inside and abs(value) < _LARGEST_INPUT

    def _placed(self, recipe: Recipe) -> Values | None:
        row, fixed = dict(recipe.base), set[sp.Symbol]()
        try:
            for gauge, size in recipe.pins:
                value = gauge.solved(row, size)
                options = list(self._moves(row, gauge, value, fixed))
                start = recipe.variant % len(options)
                row = next(filter(self._is_valid, map(self._whole, options[start:] + options[:start])))
                fixed |= symbols_of(gauge.expr)
        except (StopIteration, Undefined):
            return None
        return row if recipe.followed is None else self._following(row, row[recipe.followed])

    def _following(self, row: Values, predictor: float) -> Values:
        """With the response near the predictor or, if it cannot be negative, near its exponential."""
        y, noise = self.response, self.random.uniform(-1, 1)
        if self.subject.layout.assumptions.response_domain.lower < 0:
            value = predictor + noise
        else:
            value = math.exp(min(predictor + noise, 50))
        options = map(self._whole, self._moves(row, Gauge(y, y, ()), value, set()))
        return next((option for option in options if abs(value) >= _SMALLEST_SCALE and self._is_valid(option)), row)

    def _is_valid(self, row: Values) -> bool:
        moderate = (abs(value) < _LARGEST_INPUT or value == self.open_ends.get(name) for name, value in row.items())
        return all(moderate) and self.sampler.allows(row)

    def _whole(self, row: Values) -> Values:
        domains = self.subject.domains
        return {name: float(np.rint(value)) if domains[name].integer else value for name, value in row.items()}

    def _moves(self, row: Values, gauge: Gauge, value: float, fixed: set[sp.Symbol]) -> Iterator[Values]:
        """Ways to give a symbol its value: alone, with the response put back in its support, or with its kin."""
        symbol, old = gauge.symbol, row[gauge.symbol]
        kin = self.linked - fixed - symbols_of(gauge.expr) if symbol in self.linked else set()
        alone = row | {other: value for other in kin if row[other] == old} | {symbol: value}
        yield alone
        y = self.response
        if y is not None and y not in fixed | symbols_of(gauge.expr) and self.subject.domains[y].free_symbols:
            yield alone | {y: self._within_support(alone)}
        if kin and old * value > 0:
            yield alone | {other: value * (row[other] / old) for other in kin}
        if kin:
            yield alone | {other: value + (row[other] - old) for other in kin}

    def _within_support(self, row: Values) -> float:
        support, share = self.subject.domains[self.response], self.random.uniform(0.05, 0.95)
        lower, upper = (float(Point(row)(end)) for end in (support.lower, support.upper))
        if math.isfinite(lower) and math.isfinite(upper):
            return lower + share * (upper - lower)
        return lower + share * (abs(lower) + 1) if math.isfinite(lower) else upper - share * (abs(upper) + 1)

    def _likely(self, slot: sp.Symbol, points: Sequence[tuple[Recipe, Values]]) -> list[float]:
        """By bisection, the slot's value at which slope/√curvature is a small number of standard errors."""
        subject, position = self.subject, self.subject.slots.index(slot)
        output = next(output for output in subject.outputs if output.is_staged)
        # A censored row's loss only rises or only falls, so each point is tried on both sides.
        columns = {symbol: np.array([row[symbol] for _, row in points] * 2) for symbol in output.inputs}
        weight = np.array([subject.weight_at(row) if output.is_term_of_j else 1.0 for _, row in points] * 2)
        target = np.array([side * _STANDARD_ERRORS[recipe.variant] for side in (1, -1) for recipe, _ in points])
        start, low, high = columns[slot], np.full(len(target), -29.0), np.full(len(target), 29.0)
        with np.errstate(all="ignore"):
            for _ in range(56):
                middle = (low + high) / 2
                columns[slot] = self._from_line(slot, middle)
                _, (_, _, first), (_, _, second) = output.read(
                    getattr(self.module, output.function), list(columns.values())
                )
                slope, curvature = weight * first[:, position], weight * second[:, position, position]
                score = np.where(slope == 0, 0.0, slope / np.sqrt(np.maximum(curvature, 0.0)))
                beyond = np.where(np.isnan(score), columns[slot] > start, score > target)
                low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
        # The search may have run off to an end, or onto a kink.
        preferred, opposite = np.where(np.abs(score - target) < 1e-3, columns[slot], np.nan).reshape(2, -1)
        return np.where(np.isnan(preferred), opposite, preferred).tolist()

    def _from_line(self, slot: sp.Symbol, t: Array) -> Any:
        domain = self.subject.domains[slot]
        lower, upper = float(domain.lower), float(domain.upper)
        if math.isfinite(lower) and math.isfinite(upper):
            return lower + (upper - lower) / (1 + np.exp(-t))
        if math.isfinite(lower) or math.isfinite(upper):
            return lower + np.exp(t) if math.isfinite(lower) else upper - np.exp(-t)
        return np.sinh(t)
