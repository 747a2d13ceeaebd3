"""Put a name to a derived term, from its values alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Any

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.distributions.catalogue import read_toml
from whyloss.derive.distributions.laws import Applied
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic.calculus import switches, symbols_of
from whyloss.derive.symbolic.expressions import read_expression, real_symbol
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.symbolic.precise import Point, Undefined

_DIGITS, _TOLERANCE = 40, 1e-25
_SETTINGS, _PAIRS = 2, 3
_MOST_ARGUMENTS = 6
Y, M, A, B = map(real_symbol, "ymab")
pattern = cache(read_expression)


@cache
def vocabulary() -> dict[str, Any]:
    return read_toml(Path(__file__).with_name("known_losses.toml"))


@dataclass(frozen=True)
class Match:
    """The term is `multiple` times the pattern at `bindings`, plus a constant."""

    bindings: dict[sp.Symbol, sp.Expr]
    multiple: sp.Rational | None  # None if it depends on the constants


class Recogniser:
    def __init__(self, term: Term, assumptions: Assumptions) -> None:
        self.term, self.assumptions, self.variables = term, assumptions, term.factor.variables

    def name(self) -> str | None:
        table = vocabulary()["losses" if self.term.factor is self.assumptions.likelihood else "penalties"]
        return next((name for name, formula in table.items() if self.match(formula)), None)

    @cached_property
    def _pairs(self) -> list[list[tuple[Point, Point]]]:
        """For a few settings of the constants: pairs of points that differ in the unknowns alone."""
        assumptions, sampler = self.assumptions, self.assumptions.sampler(seed=3)
        tests = sorted(self.term.body.atoms(sp.Rel), key=sp.default_sort_key)
        unseen = {(test, truth) for test in tests for truth in (True, False)}
        settings: list[list[tuple[Point, Point]]] = []
        try:
            while len(settings) < _SETTINGS or (unseen and len(settings) < 3 * _SETTINGS):
                own = assumptions.per_row | self.variables
                shared = {symbol: value for symbol, value in sampler.draw().items() if symbol not in own}
                pairs = []
                for _ in range(2 * _PAIRS if tests else _PAIRS):
                    first = sampler.draw(shared)
                    second = sampler.draw({name: at for name, at in first.items() if name not in self.variables})
                    pairs.append((Point(first), Point(second)))
                unseen -= {(test, bool(point(test))) for test in tests for pair in pairs for point in pair}
                settings.append(pairs)
        except (WhylossError, Undefined):
            return []
        return [] if unseen else settings

    @cached_property
    def _candidates(self) -> dict[sp.Symbol, list[sp.Expr]]:
        factor = self.term.factor
        laws = list(factor.law.family())
        arguments = [value for law in laws if isinstance(law, Applied) for value in law.values]
        arguments += [value for value in factor.law.expressions if not value.has(sp.oo, -sp.oo)]
        arguments = list(dict.fromkeys(arguments))[:_MOST_ARGUMENTS]
        moving = [value for value in (*arguments, factor.law.mean) if value is not None and self._moves(value)]
        intercepts = self.assumptions.intercepts if factor is self.assumptions.likelihood else {}
        slots = {
            real_symbol(slot.symbol.name): [slot.symbol + intercepts.get(slot.unknown, 0)]
            for slot in factor.slots
            if type(slot.symbol) is Auxiliary
        }
        if factor is not self.assumptions.likelihood:
            moving = [factor.variable] if factor.variable in self.variables else []
        return slots | {Y: [factor.variable], M: list(dict.fromkeys(moving)), A: arguments, B: arguments}

    def _moves(self, expr: sp.Expr) -> bool:
        return bool(symbols_of(expr) & self.variables)

    def match(self, text: str) -> Match | None:
        formula = pattern(text)
        symbols = sorted(symbols_of(formula), key=str)
        # Values at a few points say nothing of a kink that lies beyond them.
        kinks = len(switches(self.term.body, self.variables))
        if kinks > len(switches(formula, frozenset(symbols))) + formula.has(sp.Piecewise):
            return None
        if formula.has(sp.Piecewise) and not (kinks or self.term.body.has(sp.Piecewise)):
            return None
        with mp.workdps(_DIGITS):
            for values in product(*(self._candidates.get(symbol, ()) for symbol in symbols)):
                bindings = dict(zip(symbols, values, strict=True))
                if multiples := self._multiples(formula, bindings):
                    simple = sp.Rational(str(multiples[0])).limit_denominator(1000)
                    steady = all(abs(value * simple.q - simple.p) < _TOLERANCE for value in multiples)
                    return Match(bindings, simple if steady else None)
        return None

    def _multiples(self, formula: sp.Expr, bindings: Mapping[sp.Symbol, sp.Expr]) -> list[Any]:
        """The term's changes over the pattern's, for each setting; none unless each has one positive ratio."""

        def value(point: Point) -> Any:
            return Point({symbol: point(meaning) for symbol, meaning in bindings.items()})(formula)

        multiples = []
        try:
            for pairs in self._pairs:
                ratio = None
                for first, second in pairs:
                    here = (first(self.term.body) - second(self.term.body)) / (value(first) - value(second))
                    ratio = here if ratio is None else ratio
                    if not 0 < here < mp.inf or abs(here / ratio - 1) > _TOLERANCE:
                        return []
                multiples.append(ratio)
        except (Undefined, ZeroDivisionError):
            return []
        return multiples
