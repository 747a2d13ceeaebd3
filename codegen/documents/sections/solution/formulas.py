"""How a solution's formulas are printed: with hats, named statistics and short conditions."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import sympy as sp

from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Row, display, equation, say
from whyloss.codegen.documents.typesetting.notation import MOVING
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.solutions.results import QuantileOver
from whyloss.derive.solutions.signs import is_met
from whyloss.derive.solutions.statistics import Statistic, Statistics, for_one_row
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.domains import Requirement
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.symbolic.tidying import with_indicators


class Formulas:
    """Any section may make one. A statistic has one look in a document, and is defined where it first appears."""

    def __init__(self, page: Page, formulas: Iterable[sp.Expr]) -> None:
        self.page, self.notation, assumptions = page, page.notation, page.assumptions
        self.statistics = Statistics(formulas, assumptions.per_row, assumptions.response)
        self.objective = self.notation.own("J").math()
        self._undefined: list[sp.Symbol] = []
        self._fitted: dict[sp.Symbol, sp.Symbol] = {}  # stand-ins for the predictors whose weights wear hats

    @contextmanager
    def with_hats(self, unknowns: Iterable[sp.Symbol]) -> Iterator[None]:
        """Print these unknowns as estimates for a while."""
        hats = {name: self.notation.name(name).hat() for name in unknowns}
        slots = [slot for slot in self.page.assumptions.likelihood.slots if slot.unknown in hats and slot.row]
        self._fitted = {slot.symbol: Auxiliary(f"fitted_{slot.symbol}") for slot in slots if slot.is_predictor}
        products = {}
        for slot in (slot for slot in slots if slot.is_predictor):
            products[self._fitted[slot.symbol]] = ts.transposed(hats[slot.unknown].math()) + self.notation.row(slot.row)
            self.notation.ranks[self._fitted[slot.symbol]] = MOVING
        with self.page.looking({name: hat.math() for name, hat in hats.items()}), self.page.looking(products, True):
            yield
        self._fitted = {}

    def shown(self, expr: sp.Expr, means: bool = True) -> sp.Expr:
        """A formula in named statistics, ready to print."""
        if self.page.assumptions.single_observation:
            expr = for_one_row(expr)
        named = self.statistics.named(expr, means)
        for symbol in self.statistics.used_in(named):
            if symbol not in self.notation.looks:
                self.notation.looks[symbol] = self._look(self.statistics.entries[symbol])
                self.notation.ranks[symbol] = self.notation.rank(sp.Tuple(*self._subjects(symbol)))
                self._undefined.append(symbol)
        quantiles = {node: self.page.stand_in(self._quantile(node), False) for node in named.atoms(QuantileOver)}
        return with_indicators(named.xreplace(quantiles | self._fitted), self.page.assumptions.knowledge)

    def math(self, expr: sp.Expr, means: bool = True) -> Math:
        shown = self.shown(expr, means)
        share, whole = shown.primitive()
        if shown.is_Add and all(abs(term.as_coeff_Mul()[0]) == share != 1 for term in shown.args):
            shown = sp.Mul(share, whole, evaluate=False)
        return self.page.math(shown)

    def inline(self, expr: sp.Expr, means: bool = True) -> Math:
        return self.page.inline(self.shown(expr, means))

    def explained(self, rows: Iterable[Row], abreast: int | None = None) -> list[Block]:
        """Equations that end a sentence, then the statistics that are new in them."""
        listed, due, self._undefined = list(rows), self._undefined, []
        if not due:
            return self.page.explained(listed, abreast)
        entries = self.statistics.entries
        due.sort(
            key=lambda symbol: (
                entries[symbol].kind != "mean",
                self.page.assumptions.response in self._subjects(symbol),
            )
        )
        definitions = [self._definition(symbol) for symbol in due]
        return [display(listed, ",", abreast), say("where"), *self.page.explained(definitions, min(len(due), 2))]

    def condition(self, need: Requirement) -> Math | None:
        """As people write it: k + a > 1, and not k + a - 1 > 0. None if it says nothing."""
        assumptions = self.page.assumptions
        gap = for_one_row(need.expr) if assumptions.single_observation else need.expr
        whole_rows = gap.xreplace({ROW_COUNT: 1 + Auxiliary("more", nonnegative=True)})
        if not gap.free_symbols & assumptions.variables and is_met(
            replace(need, expr=whole_rows), assumptions.knowledge
        ):
            return None
        shown, closed = self.shown(gap, means=False), need.domain.lower_closed
        number = shown.as_coeff_Add()[0]
        negative = sp.Add(*(term for term in sp.Add.make_args(shown) if term.could_extract_minus_sign()))
        moved = number if number < 0 else negative
        if moved == shown:
            return self.page.inline(-moved) + ts.relation("≤" if closed else "<") + ts.ZERO
        return self.page.inline(shown - moved) + ts.relation("≥" if closed else ">") + self.page.inline(-moved)

    def mean_look(self, subject: sp.Expr) -> Math:
        if subject.is_Symbol:
            return self.notation.name(subject).bar().math()
        inner = self._unindexed(subject)
        return atom(rf"\overline{{{inner.tex}}}", f"mean({inner.text})", inner.width, ts.SCRIPTED)

    def _definition(self, symbol: sp.Symbol) -> Row:
        value = with_indicators(self.statistics.entries[symbol].value, self.page.assumptions.knowledge)
        return equation(self.notation.looks[symbol], self.page.math(value.xreplace(self._fitted)))

    def _subjects(self, symbol: sp.Symbol) -> tuple[sp.Expr, ...]:
        return self.statistics.entries[symbol].subjects or (self.page.assumptions.response,)

    def _unindexed(self, expr: sp.Expr) -> Math:
        """A formula of the data, with no row's index."""
        names = {name: self.notation.name(name).math() for name in symbols_of(expr) & self.page.assumptions.per_row}
        with self.page.looking(names):
            return self.page.inline(with_indicators(expr, self.page.assumptions.knowledge))

    def _look(self, statistic: Statistic) -> Math:
        if statistic.kind == "residual squares":
            return ts.word("RSS")
        if statistic.kind == "mean":
            return self.mean_look(*statistic.subjects)
        letter = atom("S") if self.notation.is_free("S") else ts.word("SS")
        separator = atom("") if all(subject.is_Symbol for subject in statistic.subjects) else atom(",")
        return ts.scripted(letter, ts.joined(separator, map(self._unindexed, statistic.subjects)))

    def _quantile(self, node: QuantileOver) -> Math:
        body, weight, level, _ = node.args
        name = ts.word("median") if level == sp.S.Half else ts.scripted(ts.word("quantile"), self.page.inline(level))
        weights = [] if weight == 1 else [ts.prose("weights ") + self.page.inline(weight)]
        return ts.called(name, self._unindexed(body), *weights)
