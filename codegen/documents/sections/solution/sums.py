"""How a total over the cells of one entry is printed: over a level's rows, or weighted by responsibilities."""

import sympy as sp

from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Paragraph, in_words, say
from whyloss.codegen.documents.typesetting.names import Name
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.latent.bound import latent_class
from whyloss.derive.maps.plates import OVER_ROWS, ROW_COUNT, ROWS, Plate
from whyloss.derive.model.totals import MaxOver, MinOver, SumOver
from whyloss.derive.solutions.results import ALL_ROWS, Scope
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.symbolic.tidying import rebuilt

EXPECTATION = atom(r"\mathbb{E}", "𝔼")


def lasting_name(page: Page, key: str, choices: str) -> Name:
    """A name of ours that is the same in every section."""
    symbol = Auxiliary(key)
    if symbol not in page.notation.looks:
        page.notation.looks[symbol] = page.notation.fresh(choices).math()
    return Name(page.notation.looks[symbol])


def responsibility(page: Page) -> Name:
    return lasting_name(page, "responsibility", "r gamma q w")


class Sums:
    """Without a scope, it changes nothing."""

    def __init__(self, page: Page) -> None:
        self.page, self.notation = page, page.notation
        self.hidden_class = latent_class(page.assumptions)
        self.scope: Scope | None = None
        self._notes = Paragraph()

    @property
    def key(self) -> str:
        return "" if self.scope is None else str([plate.size for plate in (*self.scope.plates, *self.scope.summed)])

    @property
    def has_means(self) -> bool:
        """A mean of a class's rows has a bar, but one that is weighted by responsibilities is written out."""
        return not self.page.assumptions.latent

    @property
    def count_name(self) -> Name:
        return self.notation.own("n")

    def name(self, key: str, choices: str) -> Name:
        return lasting_name(self.page, key, choices)

    def entry(self, name: Name) -> Math:
        return self.notation.typical(name, self.scope.plates if self.scope else ())

    def indexed(self, name: Name, without: Plate | None = None) -> Math:
        """With an index for each plate of the scope. Under a metric, a vector stays whole."""
        plates = () if self.scope is None else self.scope.plates
        return self.notation.typical(name, [plate for plate in plates if plate not in (without, *self._whole)])

    def members(self, look: Math) -> Math:
        """A formula of the data, with the rows that it is taken from."""
        return look + atom(" : ", " : ", 1.0) + self._selection(self._picks) if self._picks else look

    def shortened(self) -> list[sp.Symbol]:
        """The arrays that print as whole vectors."""
        repeats = self.notation.repeats
        arrays = (one.symbol for one in self.notation.variables.values() if not one.covariance)
        return [symbol for symbol in arrays if set(self._whole) & set(repeats[symbol])]

    def looks(self) -> dict[sp.Basic, Math]:
        """A class that is not seen stands at its index, and so do the scope's own labels."""
        notation, looks = self.notation, dict[sp.Basic, Math]()
        for symbol in self.shortened():
            looks[symbol] = notation.typical(
                notation.name(symbol), (p for p in notation.repeats[symbol] if p not in self._whole)
            )
        if self.scope is not None and self.hidden_class and self.hidden_class.levels:
            looks[self.hidden_class.symbol] = notation.index(self.hidden_class.levels)
        return looks | {label: notation.index(plate) for plate, label in self._picks}

    def placed(self, expr: sp.Expr) -> sp.Expr:
        if self.scope is None:
            return expr
        count = self._count() if expr.has(ROW_COUNT) else ROW_COUNT

        def rule(node: sp.Basic) -> sp.Basic:
            if isinstance(node, SumOver) and node.args[1] == ROWS:
                return SumOver(node.args[0], self._index(node.args[0]))
            if isinstance(node, (MaxOver, MinOver)) and self._picks:
                word = "max" if isinstance(node, MaxOver) else "min"
                sign = ts.scripted(atom("\\" + word, word, 2.1), self._range(self._picks))
                return self.page.stand_in(sign + atom(" ") + self.page.printer.factor(node.args[0]), False)
            return node

        return rebuilt(expr.xreplace({ROW_COUNT: count, ALL_ROWS: ROW_COUNT}), rule)

    def note(self) -> Paragraph:
        """A sentence on any count that has just been used for the first time."""
        notes, self._notes = self._notes, Paragraph()
        return notes

    @property
    def _whole(self) -> tuple[Plate, ...]:
        return self.scope.elements if self.scope and self.scope.metric is not None else ()

    @property
    def _picks(self) -> list[tuple[Plate, sp.Symbol]]:
        """The scope's labels that the data give."""
        labels = () if self.scope is None else self.scope.labels
        return [(plate, label) for plate, label in labels if label not in self.page.assumptions.latent]

    @property
    def _is_by_hidden_class(self) -> bool:
        return self.scope is not None and len(self._picks) < len(self.scope.labels)

    def _selection(self, picks: list[tuple[Plate, sp.Symbol]]) -> Math:
        notation = self.notation
        tests = (notation.element(label) + atom("=") + notation.index(plate) for plate, label in picks)
        return ts.joined(atom(","), tests)

    def _range(self, picks: list[tuple[Plate, sp.Symbol]]) -> Math:
        return self.notation.i + atom(":") + self._selection(picks)

    def _sign(self, body: sp.Expr, inline: bool) -> Math:
        notation, symbols, hidden = self.notation, symbols_of(body), self.hidden_class
        assert self.scope is not None
        sign = notation.over_plates("Σ", [OVER_ROWS], inline)
        if self._picks:
            below = self._range(self._picks)
            width = 1.3 + ts.SCRIPT * below.width if inline else max(1.5, ts.SCRIPT * below.width) + 0.34
            sign = atom(rf"\sum_{{{below.tex}}} ", f"Σ_({below.text}) ", width, ts.SCRIPTED if inline else ts.TOWERING)
        sign += notation.over_plates("Σ", self.scope.summed, inline)
        if hidden and hidden.levels and (self._is_by_hidden_class or hidden.symbol in symbols):
            across = [] if self._is_by_hidden_class else [hidden.levels]
            share = notation.typical(responsibility(self.page), [OVER_ROWS, hidden.levels])
            return sign + notation.over_plates("Σ", across, inline) + share + ts.SPACED
        return sign + EXPECTATION + ts.SPACED if not hidden and self.page.assumptions.latent else sign

    def _index(self, body: sp.Expr) -> sp.Symbol:
        signs = {inline: self._sign(body, inline) for inline in (False, True)}
        index = Auxiliary(f"sum {signs[False].tex}")
        self.notation.sum_signs[index] = signs
        return index

    def _count(self) -> sp.Expr:
        """n_k, times the number of elements that a total runs over."""
        assert self.scope is not None
        notation, elements = self.notation, sp.Mul(*(plate.size for plate in self.scope.summed))
        levels = [plate for plate, _ in self.scope.labels]
        if not levels:
            return ROW_COUNT * elements
        symbol = Auxiliary(f"rows of {[plate.size for plate in levels]}", positive=True)
        if symbol not in notation.looks:
            look = notation.looks[symbol] = notation.typical(self.count_name, levels)
            notation.ranks[symbol], notation.places[symbol] = notation.ranks[ROW_COUNT], notation.places[ROW_COUNT]
            if self._is_by_hidden_class:
                total = self._sign(sp.S.One, inline=True)
                self._notes += say("Here {} is the class's effective number of rows.", look + ts.EQUALS + total)
            else:
                tests = in_words(self._selection([pick]) for pick in self._picks)
                self._notes += say("Here {} is the number of rows with {}.", look, tests)
        return symbol * elements
