"""The title and the result."""

from dataclasses import replace

import sympy as sp

from whyloss.codegen.documents.sections.findings import unbounded_sentence
from whyloss.codegen.documents.sections.laws import density_math
from whyloss.codegen.documents.sections.marginal.section import marginal_result
from whyloss.codegen.documents.sections.opening.titles import Titles
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import (
    Block,
    Code,
    Figure,
    Paragraph,
    Row,
    Section,
    equation,
    in_words,
    say,
)
from whyloss.codegen.documents.typesetting.conditions import requirement
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.maps.array_forms import At
from whyloss.derive.maps.forms import SumAlong
from whyloss.derive.maps.plates import OVER_ROWS, ROWS
from whyloss.derive.model.totals import total
from whyloss.derive.steps.derivation import Term


def result_sections(page: Page) -> list[Section]:
    blocks = (marginal_result(page) or latent_blocks(page)) if page.assumptions.latent else Headline(page).blocks()
    if page.options.figure:
        caption = "Left: the density of the response. Right: a row's loss."
        if page.derivation.penalties:
            caption += " Below: each prior and its penalty."
        blocks.append(Figure(page.options.figure, caption))
    return [Section("", blocks)]


def latent_blocks(page: Page) -> list[Block]:
    """The log-likelihood of what is seen, with the latent variables summed or integrated out."""
    assumptions, notation = page.assumptions, page.notation
    classes = {
        label.symbol: label.levels
        for label in assumptions.labels
        if label.symbol in assumptions.latent and label.levels
    }
    hidden = [symbol for symbol in assumptions.latent if symbol not in classes]
    shared = any(symbol in notation.plates for symbol in hidden)
    terms = [
        term for term in page.derivation.terms if term in page.derivation.observed or term.factor.variable in hidden
    ]
    with page.at_levels({label: notation.index(plate) for label, plate in classes.items()}):
        inside = page.joint(terms) if shared else ts.joined(ts.SPACED, (_in_one_row(page, term) for term in terms))
    signs = notation.over_plates("Σ", classes.values())
    for symbol in hidden:
        signs += atom(r"\int ", "∫ ", 1.2, ts.STACKED)
        inside += atom(r"\,d", " d") + notation.whole(symbol)
    right = (Math() if shared else notation.over("Σ", ROWS)) + atom(r"\log ", "log ", 1.7) + signs + inside
    name = notation.own("ell").math()
    lead = say(
        "With {} {} out, the log-likelihood of {} is",
        in_words(map(notation.whole, assumptions.latent)),
        "integrated" if hidden else "summed",
        page.unknowns_in_words(),
    )
    return [lead, *page.explained([replace(equation(ts.called(name, notation.unknowns), right), boxed=True)])]


def _in_one_row(page: Page, term: Term) -> Math:
    plates = [plate for plate in term.factor.plates if plate != OVER_ROWS]
    factor = page.notation.over_plates("Π", plates) + density_math(page, term)
    return ts.bracketed(factor) if plates else factor


class Headline:
    def __init__(self, page: Page) -> None:
        self.page = page
        self.is_likelihood = all(factor.law.is_likelihood for factor in page.assumptions.observed)

    def lambdas(self) -> list[Row]:
        page = self.page
        return [equation(page.math(lam), page.math(value)) for lam, value in page.derivation.lambdas.items()]

    def blocks(self) -> list[Block]:
        page = self.page
        kind = "maximum a posteriori " if page.derivation.penalties else "maximum likelihood "
        kind = kind if self.is_likelihood else ""
        several = len(page.assumptions.unknowns) > 1
        subject = say(f"The {kind}{'estimates' if several else 'estimate'} of {{}}", page.unknowns_in_words())
        ending = "" if several else "s"
        blocks: list[Block] = []
        if page.options.goal == "maximise" and self.is_likelihood:
            blocks += [subject + say(f"maximise{ending} {{}}:", self._goal()), *page.explained([self._log_joint()])]
            subject = say("Equivalently, they" if several else "Equivalently, it")
        objective = replace(equation(page.objective_name, page.objective()), boxed=not blocks)
        blocks += [subject + say(f"minimise{ending} {{}}:", Titles(page).description())]
        blocks += page.explained([objective, *self.lambdas()])
        # A path that sends one row's term down says nothing where a label's other rows share its unknowns.
        unbounded = Paragraph() if page.assumptions.labels else unbounded_sentence(page)
        return [*blocks, self._in_the_code(), self.constraints(), unbounded, *page.defined("Here")]

    def _goal(self) -> Paragraph:
        page = self.page
        goal = say("the log-likelihood {}", page.notation.own("ell").math())
        if page.derivation.penalties:
            goal += say("plus the logarithm of the prior")
        if all(factor.law.normalized for factor in page.assumptions.factors):
            return goal
        return say("{}, given here up to a constant", goal)

    def _log_joint(self) -> Row:
        """ℓ, and the log of any priors."""
        page, derivation = self.page, self.page.derivation
        left = [(False, ts.called(page.notation.own("ell").math(), page.notation.unknowns))]
        left += [part for term in derivation.penalties for part in page.terms(total(sp.log(term.symbol), term.index))]
        right = [
            part for term in derivation.terms for part in page.constant(term, -1) + page.term(term, -term.weight, True)
        ]
        return replace(equation(ts.signed_sum(left), ts.signed_sum(right)), boxed=True)

    def _in_the_code(self) -> Paragraph:
        """With halves, a λ may differ from the number that the generated code takes."""
        page = self.page
        clauses = [
            say("{} is {}", Code(lam.name), page.inline(ratio * lam))
            for lam, value in page.derivation.lambdas.items()
            if (ratio := page.derived.lambdas[lam] / value) != 1
        ]
        return say("In the generated code, {}.", in_words(clauses)) if clauses else Paragraph()

    def constraints(self) -> Paragraph:
        page = self.page
        needs = [need for factor in page.assumptions.factors for need in factor.constraints]
        shown: dict[Math | Paragraph, None] = {}
        entries = {slot.symbol: slot.unknown for slot in page.notation.slots if isinstance(slot.map.form, At)}
        for need in needs:
            need = replace(need, expr=entries.get(need.expr, need.expr))  # said of every level, and not of a row's
            shown[requirement(page.printer, replace(need, expr=page.noted(need.expr)))] = None
        for unknown in page.assumptions.unknowns:
            plate, element = unknown.plates[-1:], page.notation.looks[unknown.symbol]
            if unknown.simplex:
                shown[page.inline(SumAlong(unknown.symbol, plate[0].index, plate[0].size)) + ts.EQUALS + ts.ONE] = None
            elif unknown.covariance:
                shown[say("{} being positive definite", element)] = None
        if not shown:
            return Paragraph()
        return say("The minimum is taken subject to {}.", in_words(shown))
