"""The exponential-family form of a row's density, and the statistics that are sufficient."""

import sympy as sp

from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, equation, in_words, say
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.analysis.fisher import has_fixed_support
from whyloss.derive.integrals.standard_integrals import NoClosedForm
from whyloss.derive.maps.plates import ROWS
from whyloss.derive.model.totals import SumOver
from whyloss.derive.posteriors.coordinates import Coordinates
from whyloss.derive.solutions.statistics import for_one_row
from whyloss.derive.symbolic.calculus import derivative, symbols_of
from whyloss.derive.symbolic.tidying import with_indicators
from whyloss.derive.theory.exponential_family import ExponentialForm, exponential_form


def sufficiency_blocks(page: Page) -> list[Block]:
    form = exponential_form(page.assumptions)
    if form is None:
        return [say("The density was not found to have the form of an exponential family.")]
    if has_fixed_support(page.assumptions.likelihood):
        page.checked.append("the exponential-family form")
        return [*_form(page, form), _sufficient(page, _totals(page, form))]
    opening = say("The support moves with the unknowns, so this is no exponential family.")
    totals, extremes = _totals(page, form), _extremes(page)
    return [opening + (_sufficient(page, [*totals, *extremes]) if totals is not None and extremes else Paragraph())]


def _shown(page: Page, expr: sp.Expr) -> Math:
    return page.math(with_indicators(expr, page.assumptions.knowledge))


def _form(page: Page, form: ExponentialForm) -> list[Block]:
    notation, y = page.notation, page.math(page.assumptions.response)
    letters = ("zeta xi omega" if not page.scalars_only else "eta zeta xi", "T U V", "A B C", "h b c")
    natural, statistic, normaliser, base = (notation.fresh(choices) for choices in letters)
    rows, products = [], []
    for number, (function, value) in enumerate(form.natural.items(), 1):
        index = [atom(str(number))] if len(form.natural) > 1 else []
        left, right = natural.sub(*index).math(), ts.called(statistic.sub(*index).math(), y)
        products.append((False, left + ts.SPACED + right))
        rows += [equation(right, _shown(page, function)), equation(left, _shown(page, value))]
    rows += [equation(ts.called(base.math(), y), _shown(page, form.base))]
    rows += [equation(normaliser.math(), _shown(page, form.normaliser))]
    exponent = ts.signed_sum([*products, (True, normaliser.math())])
    shape = ts.called(base.math(), y) + ts.SPACED + ts.called(atom(r"\exp", "exp", 1.75), exponent)
    lead = say("The density has the form of an exponential family, {}, with", shape)
    return [lead, *page.explained(rows, abreast=2)]


def _totals(page: Page, form: ExponentialForm) -> list[sp.Expr] | None:
    """The totals that the likelihood depends on; None if a predictor enters so that no fixed number of them does."""
    predictors = [slot for slot in page.assumptions.likelihood.slots if slot.is_predictor]
    found = []
    for statistic, value in form.natural.items():
        moving = [slot for slot in predictors if slot.symbol in symbols_of(value)]
        if not moving:
            found.append(SumOver(statistic, ROWS))
            continue
        slot, slope = moving[0], derivative(value, moving[0].symbol)
        if moving[1:] or slot.row is None or slot.symbol in symbols_of(slope):
            return None
        found.append(SumOver(statistic * page.stand_in(page.notation.row(slot.row)), ROWS))
        if value.xreplace({slot.symbol: 0}) != 0:
            found.append(SumOver(statistic, ROWS))
    return found


def _extremes(page: Page) -> list[sp.Expr]:
    """The extremes of the data that decide where the likelihood is positive."""
    if not page.scalars_only:
        return []
    try:
        return Coordinates(page.assumptions).extremes()
    except NoClosedForm:
        return []


def _sufficient(page: Page, statistics: list[sp.Expr] | None) -> Paragraph:
    if statistics is None:
        return say("The natural parameter is not linear in the weights, so no fixed set of totals is sufficient.")
    if page.assumptions.single_observation:
        statistics = [for_one_row(statistic) for statistic in statistics]
    shown = in_words(page.inline(with_indicators(one, page.assumptions.knowledge)) for one in statistics)
    return say(
        "Up to a factor without the unknowns, the likelihood depends on the responses only through {}. "
        "By the factorisation theorem, {}.",
        shown,
        "these are sufficient" if statistics[1:] else "that is sufficient",
    )
