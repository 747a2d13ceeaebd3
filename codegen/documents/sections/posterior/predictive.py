"""The distribution of a new response."""

import sympy as sp

from whyloss.codegen.documents.sections.laws import distribution_math
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.theory.symbols import DRAWN, GIVEN
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Row, equation, in_words, say
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.distributions.laws import Applied
from whyloss.derive.posteriors.predictive import Predictive

STAR = atom("*")


def new_row(page: Page, symbol: sp.Symbol) -> Math:
    return page.notation.name(symbol).sub(STAR).math()


def predictive_blocks(page: Page, found: Predictive | None, shown: dict[sp.Symbol, sp.Expr]) -> list[Block]:
    """`shown` replaces symbols of the formulas before they are printed."""
    if found is None:
        return []
    assumptions, notation = page.assumptions, page.notation
    y, data = assumptions.response, notation.own("D").math()
    own = [one.symbol for one in assumptions.constants if one.per_row and found.density.has(one.symbol)]
    inputs = [new_row(page, symbol) for symbol in (*assumptions.rows, *own)]
    subject = new_row(page, y) + GIVEN + ts.joined(ts.COMMA, [*inputs, data])
    lead = say("For a new response {}", new_row(page, y))
    if inputs:
        lead += say("that comes with {}", in_words(inputs))
    lead = say("{}, averaging its density over the posterior gives the predictive distribution", lead)
    with page.looking({symbol: new_row(page, symbol) for symbol in (y, *own)}):
        rows = []
        if found.law is not None:
            values = [value.xreplace(shown) for value in found.law.values]
            rows.append(Row(subject, DRAWN + distribution_math(page, found.law.distribution, values)))
        if found.law is None or _is_new(page, found.law):
            rows.append(equation(ts.called(notation.probability, subject), page.math(found.density.xreplace(shown))))
        blocks = [lead, *page.explained(rows, abreast=1)]
    page.checked.append("the predictive distribution")
    return blocks


def _is_new(page: Page, law: Applied) -> bool:
    """A family that no assumption has needs its density shown, since texts differ on its parameters."""
    stated = (part for factor in page.assumptions.factors for part in factor.law.stated.family())
    return not any(isinstance(part, Applied) and part.distribution is law.distribution for part in stated)
