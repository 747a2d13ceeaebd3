"""How a solution's formulas are printed: with hats, named statistics and short conditions."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import itemgetter

import sympy as sp

from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.solution.sums import Sums
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Row, display, equation, say
from whyloss.codegen.documents.typesetting.names import Name
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.solutions.arrays.readings import reading_of
from whyloss.derive.solutions.results import QuantileOver, Scope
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
        self._undefined: list[tuple[tuple[bool, bool], Row]] = []  # definitions, each after its place among them
        self.sums = Sums(page)
        self._forms: dict[sp.Symbol, sp.Expr] = {}  # of the slots that are written out, to show hats or levels

    @contextmanager
    def with_hats(self, unknowns: Collection[sp.Symbol]) -> Iterator[None]:
        """Print these unknowns as estimates for a while."""
        notation, assumptions = self.notation, self.page.assumptions
        plain, before = dict(notation.names), self._forms
        hatted = [one for one in assumptions.unknowns if one.symbol in unknowns]
        notation.names |= {one.symbol.name: notation.name(one.symbol).hat() for one in hatted}
        looks = {one.symbol: notation.typical(notation.name(one.symbol), one.plates) for one in hatted}
        slots = [slot for factor in assumptions.observed for slot in (*factor.slots, *factor.inner_slots)]
        self._forms = {slot.symbol: slot.map.form for slot in slots if reading_of(slot.map.form, assumptions)}
        with self.page.looking(looks):
            yield
        notation.names, self._forms = plain, before

    @contextmanager
    def within(self, scope: Scope | None) -> Iterator[None]:
        """Print the formulas of a scope for a while."""
        self.sums.scope = scope
        with self.page.looking(self.sums.looks()):
            yield
        self.sums.scope = None

    def written(self, expr: sp.Expr) -> sp.Expr:
        """With the sums, the counts and the slots of the present scope."""
        return with_indicators(self.sums.placed(expr.xreplace(self._forms)), self.page.assumptions.knowledge)

    def shown(self, expr: sp.Expr, means: bool = True) -> sp.Expr:
        """A formula in named statistics, ready to print."""
        if self.page.assumptions.single_observation:
            expr = for_one_row(expr)
        named, own = self.statistics.named(expr, means and self.sums.has_means), {}
        for symbol in self.statistics.used_in(named):
            own[symbol], entry = Auxiliary(f"{symbol.name} {self.sums.key}", real=True), self.statistics.entries[symbol]
            if own[symbol] not in self.notation.looks:
                self.notation.looks[own[symbol]] = self._look(entry)
                subjects = entry.subjects or (self.page.assumptions.response,)
                self.notation.ranks[own[symbol]] = self.notation.rank(sp.Tuple(*subjects))
                place = (entry.kind != "mean", self.page.assumptions.response in subjects)
                value = self.page.math(self.written(entry.value.xreplace(own)))
                self._undefined.append((place, equation(self.notation.looks[own[symbol]], value)))
        quantiles = {node: self.page.stand_in(self._quantile(node), False) for node in named.atoms(QuantileOver)}
        return self.written(named.xreplace(quantiles | own))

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
        listed, due, self._undefined = list(rows), sorted(self._undefined, key=itemgetter(0)), []
        if not due:
            return [*self.page.explained(listed, abreast), self.sums.note()]
        definitions = self.page.explained((row for _, row in due), min(len(due), 2))
        return [display(listed, ",", abreast), say("where"), *definitions, self.sums.note()]

    def condition(self, need: Requirement) -> Math | None:
        """As people write it: k + a > 1, and not k + a - 1 > 0. None if it says nothing."""
        assumptions = self.page.assumptions
        gap = for_one_row(need.expr) if assumptions.single_observation else need.expr
        whole_rows = gap if self.sums.scope else gap.xreplace({ROW_COUNT: 1 + Auxiliary("more", nonnegative=True)})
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
            return self.sums.indexed(self.notation.name(subject).bar())
        inner = self._unindexed(subject)
        barred = atom(rf"\overline{{{inner.tex}}}", f"mean({inner.text})", inner.width, ts.SCRIPTED)
        return self.sums.indexed(Name(barred))

    def _unindexed(self, expr: sp.Expr) -> Math:
        """A formula of the data, with no row's index."""
        names = {name: self.notation.name(name).math() for name in symbols_of(expr) & self.page.assumptions.per_row}
        with self.page.looking(names):
            return self.page.inline(with_indicators(expr, self.page.assumptions.knowledge))

    def _look(self, statistic: Statistic) -> Math:
        if statistic.kind == "residual squares":
            return self.sums.indexed(Name(ts.word("RSS")))
        if statistic.kind == "mean":
            return self.mean_look(*statistic.subjects)
        letter = atom("S") if self.notation.is_free("S") else ts.word("SS")
        separator = atom("") if all(subject.is_Symbol for subject in statistic.subjects) else atom(",")
        return self.sums.indexed(Name(letter).sub(ts.joined(separator, map(self._unindexed, statistic.subjects))))

    def _quantile(self, node: QuantileOver) -> Math:
        body, weight, level, _ = node.args
        name = ts.word("median") if level == sp.S.Half else ts.scripted(ts.word("quantile"), self.page.inline(level))
        weights = [] if weight == 1 else [ts.prose("weights ") + self.page.inline(weight)]
        return ts.called(name, self.sums.members(self._unindexed(body)), *weights)
