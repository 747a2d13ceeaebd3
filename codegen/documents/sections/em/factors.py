"""EM for a standard normal vector that enters each row linearly, as in probabilistic PCA and factor analysis."""

from dataclasses import replace

import sympy as sp

from whyloss.codegen.documents.sections.em.m_step import closing, m_step, weighted_objective
from whyloss.codegen.documents.sections.matrices import chain
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.solution.sums import EXPECTATION, lasting_name
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Section, equation, say
from whyloss.derive.latent.factors import latent_factors
from whyloss.derive.solutions.solver import solution_of


def factor_sections(page: Page) -> list[Section]:
    found = latent_factors(page.derivation)
    if found is None:
        return []
    notation, z = page.notation, page.notation.whole(found.vector)
    loadings = notation.typical(notation.name(found.loadings), [found.over])
    covariance = lasting_name(page, "latent covariance", "V C B").math()
    mean = notation.of_row(lasting_name(page, "latent mean", "m u a"))

    def across(term: ts.Math, factor: sp.Expr) -> ts.Math:
        return notation.over_plates("Σ", [found.over]) + page.math(found.precision * factor * page.stand_in(term))

    precision = notation.own("I").math() + ts.PLUS + across(chain(loadings, ts.transposed(loadings)), sp.S.One)
    moments = [
        equation(covariance, notation.inverse(ts.bracketed(precision))),
        equation(mean, covariance + ts.SPACED + across(loadings, found.offset)),
    ]
    fitted = page.stand_in(chain(ts.transposed(loadings), mean))
    spread = chain(ts.transposed(loadings), covariance, loadings)
    expected = [
        equation(EXPECTATION + ts.SPACED + z, mean),
        equation(
            EXPECTATION + ts.SPACED + chain(z, ts.transposed(z)),
            covariance + ts.PLUS + chain(mean, ts.transposed(mean)),
        ),
        equation(
            EXPECTATION + page.math((found.offset - found.predictor) ** 2),
            page.math((found.offset - fitted) ** 2) + ts.PLUS + spread,
        ),
    ]
    blocks: list[Block] = [
        say(
            "By Jensen's inequality, the log-likelihood is at least a constant plus the expected log-likelihood of the"
        ),
        say("complete data. The bound touches it where each {} is drawn from its posterior.", z),
        say("The E step finds that posterior. Completing the square makes it normal, with the covariance and the mean"),
        *page.explained((replace(row, boxed=True) for row in moments), 1),
        say(
            "Write {} for the expectation under it of all that follows, with {} and {} held fixed:",
            EXPECTATION,
            covariance,
            mean,
        ),
        *page.explained(expected, 1),
        say("The M step minimises"),
        *weighted_objective(page),
    ]
    return [Section("Expectation-maximisation", [*blocks, *m_step(page, solution_of(page.derivation)), closing(page)])]
