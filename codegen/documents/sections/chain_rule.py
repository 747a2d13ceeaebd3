"""The gradient, Hessian and information of any model with weights, from the derivatives of one row's term."""

from itertools import combinations_with_replacement

import sympy as sp

from whyloss.codegen.documents.sections.findings import convexity_sentence, kinks_sentence, missing_sentence
from whyloss.codegen.documents.sections.information import Entries, fisher_entries, fisher_name
from whyloss.codegen.documents.sections.matrices import chain, designs_in_words, diagonal, gradient_name
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.penalties import Penalties
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, Row, Section, equation, in_words, say
from whyloss.codegen.documents.typesetting.names import Name
from whyloss.codegen.documents.typesetting.printer import Signed
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.analysis.term_derivatives import Derivatives, term_derivatives
from whyloss.derive.maps.plates import ROWS
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.totals import SumOver
from whyloss.derive.symbolic.calculus import switches

_SHORT_SLOPE = 9.0  # em


class RowVectors:
    """Names for the vectors of the rows' derivatives: g and h, or g₁, h₁₂ and so on if there are several slots."""

    def __init__(self, page: Page) -> None:
        self.page, self.notation, self.slots = page, page.notation, page.assumptions.likelihood.slots
        self.designs = {slot: self._design(slot) for slot in self.slots}

    def _design(self, slot: Slot) -> Math | None:
        if slot.kind in ("cut_above", "cut_below"):
            return self.notation.fresh("A B U V").math()
        return None if slot.row is None else self.notation.matrices[slot.row].math()

    def name(self, letter: Name, *places: int) -> Name:
        digits = ("" if len(self.slots) < 10 else ",").join(str(place + 1) for place in places)
        return letter.sub(atom(digits)) if len(self.slots) > 1 else letter

    def product(self, name: Name, *places: int) -> Math:
        """Xᵀg, Xᵀ diag(h) Z, or a plain sum where a slot is a scalar."""
        designs = [design for place in places if (design := self.designs[self.slots[place]])]
        if not designs:
            return self.notation.over("Σ", ROWS) + self.notation.of_row(name)
        middle = name.math() if len(designs) == 1 else diagonal(name.math())
        return chain(ts.transposed(designs[0]), middle, *designs[1:])

    def block(self, letter: Name, entries: Entries, first: sp.Symbol, second: sp.Symbol) -> list[Math]:
        """The terms of one block of a matrix that is built from an entry for each pair of slots."""
        pairs = self.pairs(entries, first, second)
        return [self.product(self.name(letter, min(a, b), max(a, b)), a, b) for a, b in pairs]

    def pairs(self, entries: Entries, first: sp.Symbol, second: sp.Symbol) -> list[tuple[int, int]]:
        """The pairs of slots that add to the block of two unknowns."""
        rows, columns = ([at for at, slot in enumerate(self.slots) if slot.unknown == end] for end in (first, second))
        return [(a, b) for a in rows for b in columns if entries.get((min(a, b), max(a, b))) != 0]


class ChainRule:
    def __init__(self, page: Page) -> None:
        page.name_predictors()
        self.page, self.notation, self.data = page, page.notation, page.derivation.data
        self.f, self.g, self.h = (self.notation.own(letter) for letter in "fgh")
        self.vectors = RowVectors(page)

    def _row_derivatives(self, slopes: Derivatives) -> list[Row]:
        page, f, rows = self.page, self.notation.of_row(self.f), []
        looks = [page.math(slot.symbol) for slot in self.data.factor.slots]
        pairs = combinations_with_replacement(range(len(looks) if slopes.second else 0), 2)
        entries: list[tuple[Name, tuple[int, ...], sp.Expr | None]]
        entries = [(self.g, (a,), slopes.first.get(a)) for a in range(len(looks))]
        for letter, places, value in [*entries, *((self.h, pair, slopes.second.get(pair)) for pair in pairs)]:
            forms = [ts.partial(f, *(looks[at] for at in places)), Math() if value is None else page.math(value)]
            rows.append(equation(self.notation.of_row(self.vectors.name(letter, *places)), ts.joined(ts.EQUALS, forms)))
        return rows

    def _scaled(self, products: list[Math]) -> list[Signed]:
        return [
            part
            for product in products
            for part in self.page.terms(self.data.coefficient * self.page.stand_in(product))
        ]

    def section(self) -> Section:
        page, notation, slots = self.page, self.notation, self.data.factor.slots
        slopes, penalties = term_derivatives(self.data, page.names, page.checker), Penalties(page)
        lead = say(
            "Let {} be row {}'s term in the sum, as a function of {}. Its derivatives are",
            notation.of_row(self.f),
            notation.i,
            in_words(page.introduced(slot.symbol) for slot in slots),
        )
        blocks: list[Block] = [lead, *page.explained(self._row_derivatives(slopes)), missing_sentence(page, slopes)]
        rows = [self._gradient(unknown, slopes, penalties) for unknown in notation.kinds]
        for pair in combinations_with_replacement(notation.kinds if slopes.second else (), 2):
            terms = self._scaled(self.vectors.block(self.h, slopes.second, *pair)) + penalties.hessian(*pair)
            rows.append(equation(gradient_name(page, *pair), ts.signed_sum(terms)))
        picks = [
            say("{} the 0/1 matrix whose row {} picks out {}", design, notation.i, page.math(slot.symbol))
            for slot, design in self.vectors.designs.items()
            if design and slot.row is None
        ]
        meanings = in_words(filter(None, [designs_in_words(page), *picks]))
        blocks += [say("With {}, the chain rule gives", meanings), *page.explained(rows)]
        blocks.append(penalties.sentence() + kinks_sentence(page) + convexity_sentence(page))
        return Section("Gradient and Hessian", [*blocks, *self._information(slopes)])

    def _gradient(self, unknown: sp.Symbol, slopes: Derivatives, penalties: Penalties) -> Row:
        """In matrices; and first as a sum over rows, if that is short."""
        page, vectors, slots = self.page, self.vectors, self.data.factor.slots
        own = [vectors.product(vectors.name(self.g, a), a) for a, slot in enumerate(slots) if slot.unknown == unknown]
        forms = [self._scaled(own)]
        plain = len(slots) == 1 and own and slots[0].row and slopes.first and not slopes.first[0].has(sp.Piecewise)
        if plain and page.math(slopes.first[0]).width < _SHORT_SLOPE:
            share = slopes.first[0] * page.stand_in(self.notation.row(slots[0].row))
            forms.insert(0, page.terms(self.data.coefficient * SumOver(share, ROWS)))
        sums = (ts.signed_sum(form + penalties.gradient(unknown)) for form in forms)
        return equation(gradient_name(page, unknown), ts.joined(ts.EQUALS, sums))

    def _information(self, slopes: Derivatives) -> list[Block]:
        page, data = self.page, self.data
        observed = {pair: data.weight * value for pair, value in slopes.second.items()}
        expected, factor = fisher_entries(page, observed), data.weight / data.coefficient
        relation = Paragraph()
        if slopes.second and not switches(data.body, data.factor.variables):
            relation = say(
                "{} is {} the gradient, and the observed information is {}the Hessian",
                "Without the penalty, the score" if page.derivation.penalties else "The score",
                "minus" if factor == 1 else say("{} times", page.inline(-factor)),
                Paragraph() if factor == 1 else say("{} times ", page.inline(factor)),
            )
            relation = say(
                "{}"
                + ", which does not involve the response and so is the Fisher information too" * (expected is observed)
                + ".",
                relation,
            )
        if expected is None or expected is observed:
            return [relation]
        return [relation + say("The Fisher information is"), *page.explained(self._fisher_rows(expected))]

    def _fisher_rows(self, expected: Entries) -> list[Row]:
        page, vectors, slots = self.page, self.vectors, self.data.factor.slots
        letter, rows, entries = self.notation.fresh("a e u v"), [], []
        shared = {
            pair for pair, value in expected.items() if not page.names.depends_on(value) & page.assumptions.per_row
        }
        for pair in combinations_with_replacement(dict.fromkeys(slot.unknown for slot in slots), 2):
            terms: list[Signed] = []
            for a, b in vectors.pairs(expected, *pair):
                at, designs = (min(a, b), max(a, b)), [vectors.designs[slots[place]] for place in (a, b)]
                if at in shared and designs[0] and designs[1]:
                    terms += page.terms(expected[at] * page.stand_in(chain(ts.transposed(designs[0]), designs[1])))
                elif not any(designs):
                    terms += page.terms(page.summed(expected[at], ROWS))
                else:
                    terms.append((False, vectors.product(vectors.name(letter, *at), a, b)))
                    entries.append(equation(self.notation.of_row(vectors.name(letter, *at)), page.math(expected[at])))
            rows.append(equation(fisher_name(page, *pair), ts.signed_sum(terms)))
        return [*rows, *dict.fromkeys(entries)]
