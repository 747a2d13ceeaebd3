"""The gradient of a model with indices, vector responses or several observed variables, written with indices."""

from dataclasses import dataclass

import sympy as sp

from whyloss.codegen.documents.sections.findings import kinks_sentence
from whyloss.codegen.documents.sections.matrices import NABLA
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.penalties import Penalties
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, Row, Section, equation, in_words, say
from whyloss.codegen.documents.typesetting.printer import Signed
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.codegen.documents.typesetting.vectors import inner_products
from whyloss.derive.analysis.operand_derivatives import operand_derivatives
from whyloss.derive.maps.array_forms import At
from whyloss.derive.maps.forms import Applied, Dot
from whyloss.derive.maps.plates import OVER_ROWS, Plate
from whyloss.derive.maps.slots import Slot
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic.named_functions import Indicator


@dataclass(frozen=True)
class _Contribution:
    """What one operand of one term adds to the derivative in an unknown."""

    term: Term
    slope: sp.Symbol  # of the term in the operand
    plates: tuple[Plate, ...]  # of that slope
    picks: dict[Plate, sp.Symbol]  # the labels by which the operand picks from the unknown
    vector: Math | None  # the operand's gradient in the unknown's last axis; None where it is one entry


def gradient_sections(page: Page) -> list[Section]:
    """None where an unknown is a simplex or a covariance, since the solution treats those with their constraints."""
    assumptions = page.assumptions
    if any(unknown.simplex or unknown.covariance for unknown in assumptions.unknowns):
        return []
    if not all(Penalties.can_show(term) for term in page.derivation.penalties):
        return []
    page.name_predictors()
    found = [
        (term, operand_derivatives(term, page.notation.slots, page.names, page.checker))
        for term in page.derivation.observed
    ]
    if any(slopes is None for _, slopes in found):
        return []
    page.checked.append("the derivatives of each term")
    return [_Gradients(page, {term: slopes for term, slopes in found if slopes is not None}).section()]


class _Gradients:
    def __init__(self, page: Page, slopes: dict[Term, dict[Slot, sp.Expr]]) -> None:
        self.page, self.notation, self.slopes = page, page.notation, slopes
        self.count = sum(map(len, slopes.values()))
        self.contributions: dict[sp.Symbol, list[_Contribution]] = {}
        self.rows: list[Row] = []

    def section(self) -> Section:
        page, notation = self.page, self.notation
        blocks: list[Block] = []
        for number, (term, slopes) in enumerate(self.slopes.items(), 1):
            letter = notation.own("f").sub(atom(str(number))) if len(self.slopes) > 1 else notation.own("f")
            f = notation.typical(letter, term.factor.plates)
            arguments = in_words([page.introduced(slot.symbol) for slot in slopes])
            subject = notation.subject(term.factor)
            lead = say("Let {} be the term of {} in the sum, as a function of {}.", f, subject, arguments)
            rows = [self._slope(term, f, slot, slope) for slot, slope in slopes.items()]
            blocks += [lead, say("Its derivatives are" if rows[1:] else "Its derivative is"), *page.explained(rows)]
        parts = {unknown: self._part(unknown) for unknown in notation.unknown_symbols}
        penalties = Penalties(page, parts)
        rows = [self._gradient(unknown, part, penalties) for unknown, part in parts.items()]
        lead = say("By the chain rule, summing over the terms that each unknown enters,")
        closing = penalties.sentence() + kinks_sentence(page) + self._not_affine()
        return Section("Gradient", [*blocks, lead, *page.explained(rows, abreast=1), closing])

    def _slope(self, term: Term, f: Math, slot: Slot, value: sp.Expr) -> Row:
        page, notation = self.page, self.notation
        plates = tuple(dict.fromkeys((*term.factor.plates, *slot.map.plates)))
        letter = notation.own("g").sub(atom(str(len(self.rows) + 1))) if self.count > 1 else notation.own("g")
        name = notation.typical(letter, plates)
        slope = page.stand_in(name, trailing=False)
        for array, vector in self._reads(inner_products(slot.map.form), slot):
            unknown, positions = (array.args[0], array.args[1:]) if isinstance(array, At) else (array, ())
            picks = {
                plate: position
                for plate, position in zip(notation.plates[unknown], positions, strict=False)
                if position != plate.index
            }
            self.contributions.setdefault(unknown, []).append(_Contribution(term, slope, plates, picks, vector))
        self.rows.append(
            equation(
                name,
                ts.partial(f, page.math(slot.symbol))
                + ts.EQUALS
                + page.math(page.with_sums_apart(sp.factor_terms(value) if value.is_Add else value)),
            )
        )
        return self.rows[-1]

    def _reads(self, form: sp.Expr, slot: Slot) -> list[tuple[sp.Expr, Math | None]]:
        """The parts of unknowns that a form reads, each with the form's gradient in it, unless that is 1."""
        vectors = self.page.printer.vectors
        if isinstance(form, Dot):
            sides = [
                side for side in (form.args, form.args[::-1]) if side[0].free_symbols & self.notation.plates.keys()
            ]
            return [(array, vectors(other)) for array, other in sides]
        if isinstance(form, Applied):
            operator = ts.scripted(NABLA, self.notation.whole(slot.unknown))
            return [(slot.unknown, operator + atom(" ") + vectors.element(form))]
        return [(form, None)]

    def _fixed(self, unknown: sp.Symbol) -> tuple[Plate, ...]:
        """The plates whose indices name the part of an unknown that a derivative is taken in."""
        whole_rows = any(one.vector for one in self.contributions.get(unknown, ()))
        return self.notation.plates[unknown][:-1] if whole_rows else self.notation.plates[unknown]

    def _part(self, unknown: sp.Symbol) -> Math:
        return self.notation.typical(self.notation.name(unknown), self._fixed(unknown))

    def _gradient(self, unknown: sp.Symbol, part: Math, penalties: Penalties) -> Row:
        page, fixed, name = self.page, self._fixed(unknown), self.notation.own("J").math()
        summands: dict[tuple[sp.Expr, tuple[Plate, ...]], sp.Expr] = {}
        for one in self.contributions.get(unknown, ()):
            share = sp.Mul(one.slope, *(Indicator(sp.Eq(label, plate.index)) for plate, label in one.picks.items()))
            over = tuple(plate for plate in one.plates if plate not in fixed or plate in one.picks)
            key = one.term.coefficient, tuple(sorted(over, key=lambda plate: plate != OVER_ROWS))
            summands[key] = summands.get(key, 0) + share * (page.stand_in(one.vector) if one.vector else 1)
        terms: list[Signed] = []
        for (coefficient, over), summand in summands.items():
            total = self.notation.over_plates("Σ", over) + page.printer.factor(summand)
            terms += page.terms(coefficient * page.stand_in(total))
        is_entry = fixed == self.notation.plates[unknown]
        operator = ts.partial(name, part) if is_entry else ts.scripted(NABLA, part) + atom(" ") + name
        return equation(operator, ts.signed_sum(terms + penalties.gradient(unknown)))

    def _not_affine(self) -> Paragraph:
        if all(operand.affine for operand in self.page.assumptions.operands):
            return Paragraph()
        name = self.notation.own("J").math()
        return say("A predictor is not linear in the unknowns, so {} need not be convex in them together.", name)
