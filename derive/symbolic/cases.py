"""The cases of a formula, and a search for values that fall in one, so that a check can visit each."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import sympy as sp

from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.domains import Requirement
from whyloss.derive.symbolic.equations import roots
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Values

_MOST_MOVES = 400
_GAPS = (1.0, 0.25, 1e-3, 1e-8)  # from a place where a case changes
_POWERS = (1, -1, 2, -2, 3, -3, 5, -5, 8, -8, 12, -12)  # of ten


class Test(NamedTuple):
    condition: sp.Basic
    truth: bool

    def holds(self, point: Point) -> bool:
        try:
            return bool(point(self.condition)) == self.truth
        except Undefined:
            return False

    @property
    def stated(self) -> sp.Basic:
        if self.truth:
            return self.condition
        return self.condition.negated if self.condition.is_Relational else sp.Not(self.condition)

    def __str__(self) -> str:
        stated = self.stated
        return f"{stated.lhs} {stated.rel_op} {stated.rhs}" if stated.is_Relational else f"({stated})"


class _Gap(NamedTuple):
    """`size` is at least 0, or above it if `strict`."""

    size: sp.Expr
    strict: bool


def _gaps(comparison: sp.Basic, knowledge: Knowledge) -> list[_Gap]:
    if isinstance(comparison, sp.Eq):
        return [_Gap(side * (comparison.lhs - comparison.rhs), False) for side in (1, -1)]
    if not comparison.is_Relational or isinstance(comparison, sp.Ne):
        return []
    size, strict = comparison.gts - comparison.lts, comparison.rel_op in "<>"
    return [_Gap(size - 1, False) if strict and knowledge.integer(size) else _Gap(size, strict)]


@dataclass(frozen=True)
class Case:
    """All the tests that lead to one branch."""

    tests: tuple[Test, ...]

    def __str__(self) -> str:
        return " and ".join(map(str, self.tests))

    @property
    def symbols(self) -> frozenset[sp.Symbol]:
        return frozenset().union(*(symbols_of(test.condition) for test in self.tests))

    def holds(self, values: Values) -> bool:
        point = Point(values)
        return all(test.holds(point) for test in self.tests)

    def is_ruled_out(self, knowledge: Knowledge) -> bool:
        """Whether the domains make a test fail, or up to three inequalities add up to a falsehood."""
        needs = [*(Requirement(*item, "") for item in knowledge.domains.items()), *knowledge.requirements]
        known = [need.domain.contains(need.expr) for need in needs]
        comparisons = [part for fact in known for part in (fact.args if isinstance(fact, sp.And) else [fact])]
        own = [test.stated for test in self.tests]
        gaps = [gap for comparison in dict.fromkeys([*own, *comparisons]) for gap in _gaps(comparison, knowledge)]
        for count in (1, 2, 3):
            for chosen in combinations([gap for gap in gaps if symbols_of(gap.size) & self.symbols], count):
                total = sp.Add(*(gap.size for gap in chosen))
                if knowledge.positive(-total) or (total == 0 and any(gap.strict for gap in chosen)):
                    return True
        return any(knowledge.decide(comparison) is sp.false for comparison in own)

    def reached(self, start: Values, free: Sequence[sp.Symbol], allowed: Callable[[Values], bool]) -> Values | None:
        """Allowed values in this case, found by moving one free symbol at a time; the first are preferred."""
        values, moves = start, iter(range(_MOST_MOVES))
        for position, test in enumerate(self.tests):
            if test.holds(Point(values)):
                continue
            so_far = Case(self.tests[: position + 1])
            nearby = (moved for moved, _ in zip(_moved(values, test, free), moves, strict=False))
            found = next((moved for moved in nearby if so_far.holds(moved) and allowed(moved)), None)
            if found is None:
                return None
            values = found
        return values if allowed(values) else None


@lru_cache(maxsize=8192)
def cases_of(expr: sp.Basic) -> tuple[Case, ...]:
    """One for each branch of each `where`, absolute value, sign, maximum and minimum, within the branches around it."""
    branches: list[tuple[list[Test], sp.Basic]] = [([], argument) for argument in expr.args]
    if isinstance(expr, sp.Piecewise):
        branches, earlier = [], list[Test]()
        for value, condition in expr.args:
            branches += [([*earlier], condition), ([*earlier, *_tests(condition, True)], value)]
            earlier += _tests(condition, False)
    elif isinstance(expr, (sp.Abs, sp.sign)):
        branches += [([Test(side(expr.args[0], 0, evaluate=False), True)], sp.S.Zero) for side in (sp.Gt, sp.Lt)]
    elif isinstance(expr, (sp.Max, sp.Min)):
        beats = sp.Gt if isinstance(expr, sp.Max) else sp.Lt
        branches = [([Test(beats(a, b, evaluate=False), True) for b in expr.args if b != a], a) for a in expr.args]
    paths = (
        tuple(dict.fromkeys([*tests, *inner.tests]))
        for tests, part in branches
        for inner in (Case(()), *cases_of(part))
    )
    possible = (path for path in paths if path and len({test.condition for test in path}) == len(path))
    return tuple(map(Case, dict.fromkeys(possible)))


def branch_at(expr: sp.Expr, x: sp.Symbol | None, point: Point) -> sp.Expr:
    """The formula that `expr` follows near a point, smooth in x; or in every symbol, if x is None."""
    if not expr.args or (x is not None and x not in symbols_of(expr)):
        return expr
    if isinstance(expr, sp.Piecewise):
        return branch_at(next(value for value, condition in expr.args if point(condition)), x, point)
    if isinstance(expr, (sp.Max, sp.Min)):
        return branch_at((max if isinstance(expr, sp.Max) else min)(expr.args, key=point), x, point)
    if isinstance(expr, (sp.Abs, sp.sign)):
        sign = sp.S.One if point(expr.args[0]) > 0 else sp.S.NegativeOne
        return sign * branch_at(expr.args[0], x, point) if isinstance(expr, sp.Abs) else sign
    return expr.func(*(branch_at(argument, x, point) for argument in expr.args))


def _tests(condition: sp.Basic, truth: bool) -> list[Test]:
    if isinstance(condition, sp.And if truth else sp.Or):
        return [test for part in condition.args for test in _tests(part, truth)]
    return [] if condition is sp.true else [Test(condition, truth)]


def _moved(values: Values, test: Test, free: Sequence[sp.Symbol]) -> Iterator[Values]:
    """`values` with one symbol put near a place where the test changes, then on it, and then far away."""
    movable = [symbol for symbol in free if symbol in symbols_of(test.condition)]

    def put(symbol: sp.Symbol, value: float) -> Iterator[Values]:
        yield values | {symbol: value}
        # A response that lies on its limit must go along with it.
        if len(tied := [other for other in free if values[other] == values[symbol]]) > 1:
            yield values | dict.fromkeys(tied, value)

    for symbol in movable:
        for place in _places(test.condition, symbol):
            with suppress(Undefined):
                at = float(Point(values)(place))
                beside = [at + side * gap for gap in (*_GAPS, abs(at) / 2) for side in (1, -1)]
                yield from (moved for value in (*beside, at) if abs(value) < 1e100 for moved in put(symbol, value))
    for power in _POWERS:
        yield from (moved for symbol in movable for side in (1, -1) for moved in put(symbol, side * 10.0**power))


@lru_cache(maxsize=1024)
def _places(condition: sp.Basic, symbol: sp.Symbol) -> list[sp.Expr]:
    comparisons = (node for node in sp.preorder_traversal(condition) if node.is_Relational)
    return [root for comparison in comparisons for root in roots(comparison.lhs - comparison.rhs, symbol)]
