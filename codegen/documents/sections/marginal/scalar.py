"""A latent number in each row, integrated out by recognising its kernel."""

import sympy as sp

from whyloss.codegen.documents.sections.laws import distribution_math
from whyloss.codegen.documents.sections.marginal.integral import Integrals
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.theory.symbols import DRAWN, GIVEN, LOG, PROPORTIONAL, expectation
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, Row, Section, equation, say
from whyloss.derive.distributions.laws import Applied
from whyloss.derive.expectations.parameters import plainest
from whyloss.derive.marginals.scalar import Marginal


class ScalarText:
    def __init__(self, page: Page, marginal: Marginal) -> None:
        self.page, self.notation, self.marginal, self.integrals = page, page.notation, marginal, Integrals(page)
        self.y, self.z = page.assumptions.response, marginal.latent.variable
        unknowns = self.notation.unknowns
        self.name = ts.called(
            self.notation.probability, page.math(self.y) + (GIVEN + unknowns if unknowns else ts.Math())
        )

    def _law(self, law: Applied) -> ts.Math:
        return distribution_math(self.page, law.distribution, law.values)

    def _marginal(self, boxed: bool) -> list[Row]:
        page, law = self.page, self.marginal.law
        density = Row(self.name, ts.EQUALS + page.math(self.marginal.density), boxed=boxed and law is None)
        return [density] if law is None else [Row(page.math(self.y), DRAWN + self._law(law), boxed=boxed), density]

    def result(self) -> list[Block]:
        total = (
            self.integrals.name
            + ts.EQUALS
            + self.notation.over_plates("Σ", self.integrals.unit, inline=True)
            + LOG
            + self.name
        )
        lead = say("With {} integrated out, the log-likelihood is {}, for", self.page.math(self.z), total)
        return [lead, *self.page.explained(self._marginal(boxed=True), abreast=1)]

    def sections(self) -> list[Section]:
        page, marginal, z = self.page, self.marginal, self.page.math(self.z)
        kernel = sp.powsimp(marginal.given.density(self.z).as_independent(self.z, as_Add=False)[1])
        given = z + GIVEN + page.math(self.y)
        page.checked.append("the integral")
        blocks: list[Block] = [
            self.integrals.opening(),
            *page.explained([self.integrals.log_likelihood()]),
            say("As a function of {}, the integrand is", z),
            *page.explained([Row(self.integrals.integrand, PROPORTIONAL + page.math(kernel))]),
            say("That is the kernel of a known density, which is therefore the distribution given the response:"),
            *page.explained([Row(given, DRAWN + self._law(marginal.given))]),
            say("That density integrates to 1, so the integral is the integrand divided by it:"),
            *page.explained(self._marginal(boxed=not page.shows("result"))[::-1], abreast=1),
            self._mean(given),
        ]
        return [Section("The marginal likelihood", blocks)]

    def _mean(self, given: ts.Math) -> Paragraph:
        mean = self.marginal.given.mean
        if mean is None or mean.has(sp.Piecewise):
            return Paragraph()
        value = self.page.inline(plainest(mean, self.page.assumptions.knowledge))
        row = equation(expectation(given), value)
        return say("A row's latent value is predicted by {}.", row.left + row.right)
