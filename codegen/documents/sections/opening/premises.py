"""The Assumptions section: the role of each symbol, each statement, and its density."""

import sympy as sp

from whyloss.codegen.documents.sections.laws import law_math
from whyloss.codegen.documents.sections.opening.roles import roles
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import (
    Block,
    Paragraph,
    Row,
    Section,
    display,
    equation,
    say,
)
from whyloss.codegen.documents.typesetting.typeset import Math
from whyloss.derive.analysis.abbreviations import Abbreviation
from whyloss.derive.distributions.laws import Law, Shifted

_DRAWN = ts.relation("~")


def assumptions_sections(page: Page) -> list[Section]:
    assumptions, derivation, notation = page.assumptions, page.derivation, page.notation
    parts = [_part(page, entry) for entry in page.names.entries.values() if entry.kind == "part"]
    pairs: list[Row] = []
    for term in derivation.observed:
        law, subject = term.factor.law.stated, notation.subject(term.factor)
        if isinstance(law, Shifted):
            noise = assumptions.noise
            signal = page.terms(page.names.shortened(law.signal, ["part"])) if law.signal != 0 else []
            parts.append(equation(subject, ts.signed_sum(signal + page.terms(law.factor * noise))))
            name = ts.called(notation.density.math(), notation.looks[noise])
            density = page.names.shortened(law.noise.density(noise), ["part"])
            pairs += _stated(page, notation.looks[noise], law.noise, name, density)
        elif law is not term.factor.law:  # the density of y itself is a step of the derivation
            name = notation.density.math() + ts.bracketed(subject + notation.conditions_of(term.factor))
            transformed = law.density(term.factor.law.subject(term.factor.variable))
            pairs += _stated(page, subject, law, name, page.density(transformed))
        elif law.is_likelihood:
            subject = notation.unseen if law.ends else subject
            joins = term is derivation.data and any(step.rule == "join cases" for step in derivation.steps)
            density = page.density(term.factor.density if joins else term.density)
            pairs += _stated(page, subject, law, notation.looks[term.symbol], density)
        else:
            pairs.append(equation(page.loss_name(term), page.math(page.readable(term.nll))))
    for term in derivation.penalties:
        subject, name = notation.subject(term.factor), notation.looks[term.symbol]
        pairs += _stated(page, subject, term.factor.law.stated, name, page.readable(term.density))
    for guide in assumptions.variational:
        element = notation.looks[guide.variable]
        pairs.append(equation(ts.called(notation.own("q").math(), element), law_math(page, guide.law, element)))
    blocks: list[Block] = [roles(page), _no_likelihood(page), *([display(parts, ",")] if parts else [])]
    return [Section("Assumptions", [*blocks, *page.explained(pairs, abreast=2)])]


def _no_likelihood(page: Page) -> Paragraph:
    law = page.assumptions.likelihood.law
    if law.is_likelihood:
        return Paragraph()
    sentence = say("No distribution is assumed for the response.")
    if base := next((part for _, part in law.arguments if isinstance(part, Law)), None):
        outcome = law_math(page, base, page.notation.subject(page.assumptions.likelihood))
        sentence += say("It holds a probability for each outcome of {}, and weights that outcome's loss.", outcome)
    return sentence + say("A row's loss is")


def _part(page: Page, entry: Abbreviation) -> Row:
    """A named part. One that was typed as a link is shown that way first."""
    row = page.definition(entry.symbol)
    link = next((link for link in page.assumptions.links if link.name == entry.hint), None)
    if link is None:
        return row
    left = link.left.xreplace({symbol: entry.symbol for symbol in link.left.free_symbols if symbol.name == link.name})
    typed = equation(page.math(left), page.math(page.names.shortened(link.right, ["part"])))
    return Row(typed.left, typed.right + ts.WIDE_COMMA + ts.prose("so ") + row.left + row.right)


def _stated(page: Page, subject: Math, law: Law, name: Math, density: sp.Expr) -> list[Row]:
    relation = ts.EQUALS if law.normalized else ts.relation("∝")
    return [Row(subject, _DRAWN + law_math(page, law, subject)), Row(name, relation + page.math(density))]
