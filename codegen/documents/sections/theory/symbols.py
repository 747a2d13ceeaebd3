"""Notation that the sections on posteriors and on estimators share."""

from collections.abc import Iterable

import sympy as sp

from whyloss.codegen.documents.sections.laws import distribution_math
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Paragraph, in_words, say
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.distributions import catalogue
from whyloss.derive.expectations.splitting import exponentiated
from whyloss.derive.model.totals import ProductOver, SumOver
from whyloss.derive.solutions.statistics import for_one_row
from whyloss.derive.symbolic.tidying import distributed

GIVEN, DRAWN, PROPORTIONAL = ts.gap(r" \mid ", " | ", 0.85, 1), ts.relation("~"), ts.relation("∝")
LOG, DET = atom(r"\log ", "log ", 1.5), atom(r"\det ", "det ")
ABOUT, CONSTANT = ts.gap(r" \approx ", " ≈ ", 1.36, -2), ts.prose("const")


def expectation(inner: Math, under: Math | None = None) -> Math:
    sign = atom(r"\mathbb{E}", "E")
    return (ts.scripted(sign, under) if under else sign) + ts.bracketed(inner, "[]")


def normal_math(page: Page, mean: Math, covariance: Math) -> Math:
    """𝒩(mean, covariance), for formulas that are already typeset."""
    arguments = [page.stand_in(mean), sp.sqrt(page.stand_in(covariance))]
    return distribution_math(page, catalogue.by_name()["normal"], arguments)


def provided(page: Page, gaps: Iterable[sp.Expr]) -> Paragraph:
    """That each gap is positive, as people write it: n > 2, and not n - 2 > 0. The weaker of two alike is left out."""
    least: dict[sp.Expr, sp.Expr] = {}
    for gap in gaps:
        number, rest = sp.expand_mul(gap).as_coeff_Add()
        least[rest] = max(least.get(rest, -number), -number)
    conditions = [page.inline(rest) + ts.relation(">") + page.inline(bound) for rest, bound in least.items()]
    return say("provided that {}", in_words(conditions)) if conditions else Paragraph()


def as_product(page: Page, logarithm: sp.Expr) -> sp.Expr:
    """exp of a sum, ready to print: a total of logarithms is a product over the rows, and 2π stays together."""

    def as_logarithm(total: SumOver) -> sp.Expr:
        body, index = total.args
        return sp.log(ProductOver(exponentiated(body), index)) if isinstance(body, (sp.log, sp.loggamma)) else total

    if page.assumptions.single_observation:
        logarithm = for_one_row(logarithm)
    spread = sp.Add(*distributed(logarithm, lambda total: total.has(sp.log, sp.loggamma)))
    product = exponentiated(spread.replace(lambda node: isinstance(node, SumOver), as_logarithm))
    powers = product.as_powers_dict()
    if sp.pi not in powers or powers.get(sp.S(2)) != powers[sp.pi] or powers[sp.pi].is_number:
        return product
    whole = page.stand_in(ts.bracketed(page.inline(2 * sp.pi)), trailing=False)
    return product * whole ** powers[sp.pi] / (2 ** powers[sp.pi] * sp.pi ** powers[sp.pi])
