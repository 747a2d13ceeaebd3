"""The gradient, Hessian and information of any model with weights, from the derivatives of one row's term."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import sympy as sp

from whyloss.codegen.documents.sections.findings import convexity_sentence, kinks_sentence, missing_sentence
from whyloss.codegen.documents.sections.information import Entries, fisher_entries, fisher_name
from whyloss.codegen.documents.sections.matrices import NABLA, chain, designs_in_words, diagonal, gradient_name
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.penalties import Penalties
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, Row, Section, equation, in_words, say
from whyloss.codegen.documents.typesetting.names import Name
from whyloss.codegen.documents.typesetting.notation import MOVING
from whyloss.codegen.documents.typesetting.printer import Signed
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.analysis.entry_derivatives import HERE, THERE, entry_derivatives
from whyloss.derive.analysis.term_derivatives import Derivatives, link_derivatives, term_derivatives
from whyloss.derive.maps.plates import OVER_ROWS, ROWS, Plate
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.totals import SumOver
from whyloss.derive.symbolic.calculus import switches
from whyloss.derive.symbolic.named_functions import Indicator

_SHORT_SLOPE = 9.0  # em


def has_matrix_forms(page: Page) -> bool:
    """Whether the rows' derivatives reach every unknown through a design matrix, or a matrix that picks cutpoints."""
    assumptions = page.assumptions
    likelihood, operands = assumptions.likelihood, assumptions.operands
    plain = len(assumptions.observed) == 1 and likelihood.plates == (OVER_ROWS,) and not likelihood.inner_slots
    if not plain or likelihood.law.variable_shape or not all(map(Penalties.can_show, page.derivation.penalties)):
        return False
    if any(operand.labels for operand in operands) or any(unknown.simplex for unknown in assumptions.unknowns):
        return False
    return likelihood.law.has_classes or not any(operand.per_row and operand.along for operand in operands)


class RowVectors:
    """Names for the vectors of the rows' derivatives: g and h, or g₁, h₁₂ and so on if there are several slots.

    Where each row has a vector of scores, its typical entry stands for the slots, and the names are gₖ and hₖₗ.
    """

    def __init__(self, page: Page) -> None:
        self.page, self.notation, likelihood = page, page.notation, page.assumptions.likelihood
        scores = next((operand for operand in likelihood.operands if operand.per_row and operand.along), None)
        self.slots = likelihood.slots if scores is None else (Slot(HERE.entry, scores),)
        self.plate = scores.along if scores else None
        self.indices = [self.notation.index(self.plate), self.notation.second_index] if self.plate else []
        # Each score has its own row of the unknown, or else they all share it, as a network's outputs do.
        self.by_rows = scores is not None and scores.along in self.notation.plates[scores.unknown]
        self.designs = {slot: self._design(slot) for slot in self.slots}

    def _design(self, slot: Slot) -> Math | None:
        """The matrix whose rows are the gradients of a slot in its unknown."""
        if slot.row is not None:
            return self.notation.matrices[slot.row].math()
        if slot.is_shared:
            return None
        return self.notation.fresh("A B U V" if slot.map.affine else "G B U V").math()

    def slope(self, slot: Slot, order: int = 1) -> Math:
        """The gradient of a predictor in its unknown, or with `order` 2 its Hessian."""
        if slot.row is not None:
            return self.notation.row(slot.row)
        operator = ts.scripted(NABLA, self.notation.whole(slot.unknown), atom("2") if order == 2 else None)
        form = slot.map.entry(self.plate.index) if self.plate else slot.map.form
        return operator + atom(" ") + self.page.printer(form)

    def summed(self, term: Math, count: int = 1) -> Math:
        """Summed over the scores, once or twice, if they share their unknown."""
        if self.by_rows:
            return term
        signs = (ts.big("Σ", index, Math(), Math(), inline=True) for index in self.indices[:count])
        return ts.joined(Math(), [*signs, term])

    def _of_score(self, design: Math, place: int) -> Math:
        return ts.scripted(design, self.indices[place]) if self.indices and not self.by_rows else design

    def meanings(self) -> Paragraph:
        """What each matrix is, to follow "with"."""
        clauses = [designs_in_words(self.page)]
        for slot, design in self.designs.items():
            if design is None or slot.row is not None:
                continue
            if slot.map.affine:
                look = self.page.math(slot.symbol)
                clauses.append(say("{} the 0/1 matrix whose row {} picks out {}", design, self.notation.i, look))
            else:
                clauses.append(
                    say("{} the matrix whose rows are {}", self._of_score(design, 0), ts.transposed(self.slope(slot)))
                )
        return in_words(filter(None, clauses))

    def name(self, letter: Name, *places: int) -> Name:
        if self.indices:
            return letter.sub(*self.indices[: len(places)])
        digits = ("" if len(self.slots) < 10 else ",").join(str(place + 1) for place in places)
        return letter.sub(atom(digits)) if len(self.slots) > 1 else letter

    def product(self, name: Name, *places: int) -> Math:
        """Xᵀg, Xᵀ diag(h) Z, or a plain sum where a slot is a scalar."""
        designs = [design for place in places if (design := self.designs[self.slots[place]])]
        if not designs:
            return self.notation.over("Σ", ROWS) + self.notation.of_row(name)
        designs = [self._of_score(design, place) for place, design in enumerate(designs)]
        middle = name.math() if len(designs) == 1 else diagonal(name.math())
        return self.summed(chain(ts.transposed(designs[0]), middle, *designs[1:]), len(places))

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
        if not page.assumptions.likelihood.law.has_classes:  # whose scores are named entry by entry
            page.name_predictors()
        self.page, self.notation, self.data = page, page.notation, page.derivation.data
        self.f, self.g, self.h = (self.notation.own(letter) for letter in "fgh")
        self.vectors = RowVectors(page)
        self.closing = Paragraph()

    def _row_derivatives(self, slopes: Derivatives, looks: list[list[Math]], via: Sequence[Math] = ()) -> list[Row]:
        """`looks` has each slot as it stands first and second under a ∂². `via` has a step on the way to each g."""
        page, f = self.page, self.notation.of_row(self.f)

        def row(letter: Name, places: tuple[int, ...], value: sp.Expr | None, step: Math | None = None) -> Row:
            operator = ts.partial(f, *(looks[place][order] for order, place in enumerate(places)))
            forms = [operator, step or Math(), Math() if value is None else page.math(value)]
            return equation(self.notation.of_row(self.vectors.name(letter, *places)), ts.joined(ts.EQUALS, forms))

        pairs = combinations_with_replacement(range(len(looks) if slopes.second else 0), 2)
        rows = [row(self.g, (a,), slopes.first.get(a), via[a] if via else None) for a in range(len(looks))]
        return rows + [row(self.h, pair, slopes.second.get(pair)) for pair in pairs]

    def _in_slots(self) -> tuple[Derivatives, list[Block]]:
        """A row's derivatives, and the text that gives them."""
        page, slots, f = self.page, self.data.factor.slots, self.notation.of_row(self.f)
        slopes = term_derivatives(self.data, page.names, page.checker)
        arguments = in_words(page.introduced(slot.symbol) for slot in slots)
        blocks: list[Block] = [
            say("Let {} be row {}'s term in the sum, as a function of {}.", f, self.notation.i, arguments)
        ]
        looks, via = [[page.math(slot.symbol)] * 2 for slot in slots], []
        if slopes.first and (found := link_derivatives(self.data, page.names, page.checker)):
            link, arguments = page.definition(found.link), in_words(look for look, _ in looks)
            outer, inners = ts.partial(f, link.left), [ts.partial(link.left, look) for look, _ in looks]
            factors = zip([outer, *inners], map(page.math, [found.outer, *found.inner]), strict=True)
            blocks.append(say("It depends on {} only through {}, and", arguments, link.left + link.right))
            blocks += page.explained(equation(*factor) for factor in factors)
            via = [outer + ts.SPACED.reading(ts.DOT) + inner for inner in inners]
        blocks.append(say("By the chain rule, its derivatives are" if via else "Its derivatives are"))
        blocks += page.explained(self._row_derivatives(slopes, looks, via))
        return slopes, [*blocks, missing_sentence(page, slopes)]

    def _in_entries(self, plate: Plate) -> tuple[Derivatives, list[Block]]:
        """The same, where each row has a vector of scores."""
        page, notation, (slot,) = self.page, self.notation, self.vectors.slots
        found, share = entry_derivatives(self.data, page.checker), notation.fresh("q p s")
        for place, index in zip((HERE, THERE), self.vectors.indices, strict=True):
            notation.looks[place.position] = index
            notation.looks[place.entry] = notation.of_row(notation.own("eta").sub(index))
            notation.looks[place.share] = notation.of_row(share.sub(index))
            notation.ranks |= {place.entry: MOVING, place.share: MOVING}
        score, k = page.math(HERE.entry), self.vectors.indices[0]
        meaning = page.with_sums_apart(found.share)
        lead = say(
            "Write {} for the score of {} {}, and let {}. The term {} of row {} has the derivatives",
            score + ts.EQUALS + page.math(slot.map.entry(HERE.position)),
            plate.noun,
            k,
            page.math(HERE.share) + ts.EQUALS + page.inline(meaning),
            notation.of_row(self.f),
            notation.i,
        )
        if found.shift_invariant and self.vectors.by_rows and not page.derivation.penalties:
            shift = "Adding one vector to every row of {} changes nothing, so fix one row at zero."
            self.closing = say(shift, notation.whole(slot.unknown))
        slopes = Derivatives({0: found.first}, {(0, 0): found.second})
        return slopes, [lead, *page.explained(self._row_derivatives(slopes, [[score, page.math(THERE.entry)]]))]

    def _scaled(self, products: list[Math]) -> list[Signed]:
        return [
            part
            for product in products
            for part in self.page.terms(self.data.coefficient * self.page.stand_in(product))
        ]

    def section(self) -> Section:
        page, unknowns = self.page, self.notation.unknown_symbols
        slopes, blocks = self._in_entries(self.vectors.plate) if self.vectors.plate else self._in_slots()
        penalties = Penalties(page, {one: self._parts(one)[0] for one in unknowns if self.vectors.by_rows})
        rows = [self._gradient(unknown, slopes, penalties) for unknown in unknowns]
        pairs = combinations_with_replacement(unknowns if slopes.second else (), 2)
        rows += [self._hessian(*pair, slopes, penalties) for pair in pairs]
        if len(self.vectors.slots) == 1 and not self.vectors.indices:
            blocks.append(
                say("Collect the derivatives of all rows in vectors {} and {}.", self.g.math(), self.h.math())
            )
        else:
            blocks.append(
                say("Without the index {}, a derivative stands for its vector over all rows.", self.notation.i)
            )
        blocks += [say("With {}, the chain rule gives", self.vectors.meanings()), *page.explained(rows)]
        blocks.append(self._backpropagation(bool(slopes.second)))
        blocks.append(penalties.sentence() + kinks_sentence(page) + convexity_sentence(page) + self.closing)
        return Section("Gradient and Hessian", [*blocks, *self._information(slopes)])

    def _parts(self, *unknowns: sp.Symbol) -> list[Math]:
        """What a derivative is taken in: each unknown, or one row of a matrix."""
        indices = iter(self.vectors.indices)
        names = {unknown: self.notation.name(unknown) for unknown in unknowns}
        matrix = self.vectors.slots[0].unknown if self.vectors.by_rows else None
        return [(names[one].sub(next(indices)) if one == matrix else names[one]).math() for one in unknowns]

    def _operator(self, *unknowns: sp.Symbol) -> Math:
        return gradient_name(self.page, *unknowns, parts=self._parts(*unknowns) if self.vectors.by_rows else None)

    def _gradient(self, unknown: sp.Symbol, slopes: Derivatives, penalties: Penalties) -> Row:
        """In matrices; and first as a sum over rows, if that is short or the predictor has no formula."""
        page, vectors = self.page, self.vectors
        own = {a: slot for a, slot in enumerate(vectors.slots) if slot.unknown == unknown}
        forms = [self._scaled([vectors.product(vectors.name(self.g, a), a) for a in own])]
        shares = []
        for a, slot in own.items():
            slope = slopes.first.get(a) if len(vectors.slots) == 1 and not slot.is_shared else None
            if slope is not None and not slope.has(sp.Piecewise) and page.math(slope).width < _SHORT_SLOPE:
                shares.append(self._share(slope, vectors.slope(slot)))
            elif not slot.map.specified:
                shares.append(self._share(self._per_row(a), vectors.slope(slot)))
        if own and len(shares) == len(own):
            forms.insert(0, page.terms(self.data.coefficient * SumOver(sp.Add(*shares), ROWS)))
        sums = (ts.signed_sum(form + penalties.gradient(unknown)) for form in forms)
        return equation(self._operator(unknown), ts.joined(ts.EQUALS, sums))

    def _share(self, number: sp.Expr, vector: Math) -> sp.Expr:
        """What one row adds."""
        page, share = self.page, number * self.page.stand_in(vector)
        if self.vectors.by_rows or not self.vectors.indices:
            return share
        return page.stand_in(self.vectors.summed(page.math(share)))

    def _per_row(self, place: int) -> sp.Symbol:
        return self.page.stand_in(self.notation.of_row(self.vectors.name(self.g, place)), trailing=False)

    def _hessian(self, first: sp.Symbol, second: sp.Symbol, slopes: Derivatives, penalties: Penalties) -> Row:
        page, vectors = self.page, self.vectors
        terms = self._scaled(vectors.block(self.h, slopes.second, first, second))
        for a, slot in enumerate(vectors.slots):
            if slot.unknown == first == second and not slot.map.affine:
                curvature = self._share(self._per_row(a), vectors.slope(slot, order=2))
                terms += page.terms(self.data.coefficient * SumOver(curvature, ROWS))
        added = penalties.hessian(first, second)
        if vectors.by_rows and first == second == vectors.slots[0].unknown:  # a prior does not join two rows
            same = page.math(Indicator(sp.Eq(HERE.position, THERE.position)))
            added = [(negative, term + ts.SPACED + same) for negative, term in added]
        return equation(self._operator(first, second), ts.signed_sum(terms + added))

    def _backpropagation(self, has_hessian: bool) -> Paragraph:
        outputs = [slot for slot in self.vectors.slots if not slot.map.specified]
        if not outputs:
            return Paragraph()
        sentence = say(
            "The loss enters the gradient only through {}; in a network, backpropagation supplies {}.",
            self.g.math(),
            in_words(self.vectors.slope(slot) for slot in outputs),
        )
        curvatures = in_words(self.vectors.slope(slot, order=2) for slot in outputs)
        gauss_newton = say("Without {}, the Hessian becomes the generalised Gauss–Newton matrix.", curvatures)
        return sentence + gauss_newton if has_hessian else sentence

    def _information(self, slopes: Derivatives) -> list[Block]:
        page, data = self.page, self.data
        if not data.factor.law.is_likelihood:
            return []
        observed = {pair: data.weight * value for pair, value in slopes.second.items()}
        if self.vectors.indices:
            expected = None if observed[0, 0].has(page.assumptions.response) else observed
        else:
            expected = fisher_entries(page, observed)
        factor, relation = data.weight / data.coefficient, Paragraph()
        multiple = Paragraph() if factor == 1 else say("{} times ", page.inline(factor))
        if slopes.second and not switches(data.body, data.factor.variables):
            end = "."
            if expected is observed and page.assumptions.specified:
                end = ", which does not involve the response and so is the Fisher information too."
            elif expected is observed:  # the outputs' own curvature has the factor g, whose expectation is 0
                end = ". Its Gauss–Newton part does not involve the response, and is the Fisher information."
            relation = say(
                "{} is {} the gradient, and the observed information is {}the Hessian" + end,
                "Without the penalty, the score" if page.derivation.penalties else "The score",
                "minus" if factor == 1 else say("{} times", page.inline(-factor)),
                multiple,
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
