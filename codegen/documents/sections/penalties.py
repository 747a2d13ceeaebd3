"""What the priors add to the gradient and the Hessian."""

from collections.abc import Mapping
from itertools import combinations_with_replacement

import sympy as sp

from whyloss.codegen.documents.sections.matrices import chain, diagonal
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Paragraph, say
from whyloss.codegen.documents.typesetting.printer import Signed
from whyloss.codegen.documents.typesetting.typeset import Math
from whyloss.derive.analysis.term_derivatives import Derivatives, term_derivatives
from whyloss.derive.maps.forms import InverseForm
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.totals import total
from whyloss.derive.steps.derivation import Term


class Penalties:
    def __init__(self, page: Page, parts: Mapping[sp.Symbol, Math] | None = None) -> None:
        """`parts` has the row or entry of an unknown in which derivatives are taken, if that is not all of it."""
        self.page, self.notation, self.parts = page, page.notation, parts or {}
        self.terms = [term for term in page.derivation.penalties if term.body != 0]
        self.slopes = [term_derivatives(term, page.names, page.checker, by_terms=True) for term in self.terms]
        self.elementwise = False  # whether a function of a whole vector has been shown

    @staticmethod
    def can_show(term: Term) -> bool:
        """Whether a prior acts on each element, with shared parameters, or on one vector through its distance."""
        slots, variable = term.factor.slots, term.factor.variable
        if term.factor.has_summaries:
            return len(slots) == 1 and isinstance(slots[0].map.form, InverseForm) and not term.factor.plates
        return all(slot.is_shared or slot.symbol == variable for slot in slots)

    @property
    def identity(self) -> sp.Symbol:
        return self.page.stand_in(self.notation.own("I").math())

    def _as_vector(self, term: Term, expr: sp.Expr, wrap: bool = False) -> list[Signed]:
        """A formula in one element, applied to each; `wrap` makes it a diagonal matrix."""
        page, w = self.page, term.factor.variable
        constant, rest = expr.as_independent(w, as_Add=True)
        if self.parts.get(w) == self.notation.looks[w]:
            return page.terms(term.coefficient * expr)
        with page.looking({w: self.parts.get(w) or self.notation.whole(w)}):
            self.elementwise |= rest.diff(w).has(w) if rest.is_polynomial(w) else True
            if not wrap:
                ones = page.stand_in(ts.ONES)
                return page.terms(term.coefficient * sp.factor_terms(rest + constant * ones))
            if rest == 0:
                return page.terms(term.coefficient * constant * self.identity)
            return page.terms(term.coefficient * page.stand_in(diagonal(page.math(expr))))

    def _through_summary(self, term: Term, slot: Slot, slopes: Derivatives, order: int) -> list[Signed]:
        """The chain rule through s = vᵀS⁻¹v, whose gradient is 2S⁻¹v and whose Hessian is 2S⁻¹."""
        page, vectors, at = self.page, self.page.printer.vectors, term.factor.slots.index(slot)
        vector, matrix = slot.map.form.args
        inverse = vectors.inverse(matrix)
        direction = chain(inverse, vectors.factor(vector))
        found = page.terms(2 * term.coefficient * slopes.first[at] * page.stand_in([direction, inverse][order - 1]))
        if order == 2 and slopes.second[at, at] != 0:
            outer = chain(direction, ts.transposed(vectors.closed(vector)), inverse)
            found += page.terms(4 * term.coefficient * slopes.second[at, at] * page.stand_in(outer))
        return found

    def _entry(self, term: Term, expr: sp.Expr | None, slots: list[Slot]) -> list[Signed]:
        elements = sum(slot.is_element for slot in slots)
        if expr is None:
            name = self.page.math(total(sp.log(term.symbol), term.index))
            bottoms = (self.notation.name(slot.unknown).math() for slot in slots)
            return self.page.terms(
                -term.coefficient / term.weight * self.page.stand_in(chain(ts.partial(Math(), *bottoms), name))
            )
        if expr == 0:
            return []
        if elements:
            return self._as_vector(term, expr, wrap=elements == 2)
        return self.page.terms(term.coefficient * self.page.summed(expr, term.index))

    def gradient(self, unknown: sp.Symbol) -> list[Signed]:
        found = []
        for term, slopes in zip(self.terms, self.slopes, strict=True):
            for a, slot in enumerate(term.factor.slots):
                if slot.unknown == unknown and slot.is_summary:
                    found += self._through_summary(term, slot, slopes, order=1)
                elif slot.unknown == unknown:
                    found += self._entry(term, slopes.first.get(a), [slot])
        return found

    def hessian(self, first: sp.Symbol, second: sp.Symbol) -> list[Signed]:
        found = []
        for term, slopes in zip(self.terms, self.slopes, strict=True):
            for (a, one), (b, other) in combinations_with_replacement(enumerate(term.factor.slots), 2):
                if {one.unknown, other.unknown} == {first, second}:
                    if one.is_summary:
                        found += self._through_summary(term, one, slopes, order=2)
                    else:
                        found += self._entry(term, slopes.second.get((a, b)), [one, other])
        return found

    def sentence(self) -> Paragraph:
        return say("A function of a vector acts on each element.") if self.elementwise else Paragraph()
