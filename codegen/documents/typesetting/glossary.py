"""The sentence that introduces each piece of notation, once, where the reader first meets it."""

import math
from collections.abc import Iterable

import sympy as sp

from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Paragraph, in_words, say
from whyloss.codegen.documents.typesetting.functions import FUNCTIONS
from whyloss.codegen.documents.typesetting.model_notation import ModelNotation
from whyloss.codegen.documents.typesetting.printer import Printer
from whyloss.codegen.documents.typesetting.typeset import Math
from whyloss.derive.symbolic.named_functions import Indicator


class Glossary:
    def __init__(self, notation: ModelNotation) -> None:
        self.notation = notation
        self._due: dict[str, Paragraph] = {}
        self._explained: set[str] = set()

    def note(self, key: str, clause: Paragraph) -> None:
        """Have the next sentence include a clause, unless an earlier one has."""
        if key not in self._explained:
            self._due.setdefault(key, clause)

    def read(self, formulas: Iterable[Math]) -> None:
        """Note the notation for vectors and matrices that some formulas use."""
        pieces = {piece for formula in formulas for piece in formula.tex_pieces}
        diag = ts.word("diag")
        clauses = {
            ts.ONES: say("{} is a vector of ones", ts.ONES),
            diag: say("{} is the diagonal matrix that holds a vector's entries", ts.called(diag, ts.SLOT)),
        }
        clauses[ts.word("tr")] = say("{} is the trace", ts.word("tr"))
        if self.notation.has_used("I"):
            identity = self.notation.own("I").math()
            clauses[identity] = say("{} is the identity matrix", identity)
        for mark, clause in clauses.items():
            if pieces.issuperset(mark.tex_pieces):
                self.note(mark.tex, clause)

    def sentence(self) -> Paragraph:
        for kind, name in list(self.notation.used_functions.items()):
            self.note(FUNCTIONS[kind].key, self._function(kind, name))
        clauses = list(self._due.values())
        self._explained |= self._due.keys()
        self._due = {}
        if any(", " in part for clause in clauses for part in clause.parts if isinstance(part, str)):
            return say("Here {}.", say("; ".join("{}" for _ in clauses), *clauses))
        return say("Here {}.", in_words(clauses)) if clauses else Paragraph()

    def _function(self, kind: type, name: Math) -> Paragraph:
        if order := self.notation.orders.get(kind):
            return say(FUNCTIONS[kind].meaning, ts.scripted(name, order), order)
        if meaning := FUNCTIONS[kind].meaning:
            return say(meaning, name + ts.bracketed(ts.SLOT, "[]") if kind is Indicator else name)
        call, printer = kind(self.notation.dummy()), Printer(self.notation, math.inf, inline=True)
        definition = printer(call) + ts.EQUALS + printer(call.rewrite(sp.exp))
        return say("{}" if name.text == FUNCTIONS[kind].key else f"{{}} is the {FUNCTIONS[kind].key}", definition)
