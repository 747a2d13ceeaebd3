"""A data term that is quadratic in its one predictor: its gradient, its Hessian and the normal equations."""

import sympy as sp

from whyloss.codegen.documents.sections.findings import convexity_sentence, kinks_sentence
from whyloss.codegen.documents.sections.information import fisher_name
from whyloss.codegen.documents.sections.matrices import chain, designs_in_words, gradient_name
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.penalties import Penalties
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, Section, display, equation, in_words, say
from whyloss.codegen.documents.typesetting.typeset import Math
from whyloss.derive.analysis.closed_form import NormalEquations, Quadratic, closed_form


class LeastSquares:
    def __init__(self, page: Page, data: Quadratic) -> None:
        self.page, self.data, notation = page, data, page.notation
        (self.slot,) = data.term.factor.slots
        self.w, self.design = notation.name(self.slot.unknown).math(), notation.matrices[self.slot.row].math()
        self.shared, own = data.curvature.as_independent(*page.assumptions.per_row, as_Add=False)
        self.meanings = [designs_in_words(page)]
        self.left = ts.transposed(self.design)
        if own != 1:
            weights = notation.fresh("A V Omega").math()
            self.left = chain(self.left, weights)
            self.meanings.append(say("{} the diagonal matrix of the weights {}", weights, page.inline(own)))
        self.target = notation.name(page.assumptions.response).math()
        if data.target != page.assumptions.response:
            self.target = notation.fresh("t u b").math()
            self.meanings.append(say("{} the vector of the targets {}", self.target, page.inline(data.target)))
        self.gram = page.stand_in(chain(self.left, self.design))

    def _checked_slope(self, part: Quadratic) -> sp.Expr:
        slot = part.term.factor.slots[0]
        slope = part.curvature / 2 if slot.kind == "distance" else part.curvature * (slot.symbol - part.target)
        values = self.page.derivation.lambdas
        self.page.checker.slopes(
            [((part.term.coefficient * part.term.body).xreplace(values), slot.symbol, slope.xreplace(values))]
        )
        return slope

    def section(self) -> Section:
        page, unknown, penalties = self.page, self.slot.unknown, Penalties(self.page)
        self._checked_slope(self.data)
        gap = ts.signed_sum(page.terms(self.slot.symbol) + page.terms(-self.data.target))
        share = page.inline(
            self.data.curvature * page.stand_in(chain(ts.bracketed(gap), page.notation.row(self.slot.row)))
        )
        residual = ts.bracketed(chain(self.design, self.w) + ts.MINUS + self.target)
        gradient = page.terms(self.shared * page.stand_in(chain(self.left, residual))) + penalties.gradient(unknown)
        solved = closed_form(page.derivation)
        if isinstance(solved, NormalEquations):
            matrix, right = self._sides(solved, penalties)
            hessian = page.math(
                self.shared * page.stand_in(ts.bracketed(matrix) if solved.penalties and self.shared != 1 else matrix)
            )
        else:
            hessian = ts.signed_sum(page.terms(self.shared * self.gram) + penalties.hessian(unknown, unknown))
        rows = [
            equation(gradient_name(page, unknown), ts.signed_sum(gradient)),
            equation(gradient_name(page, unknown, unknown), hessian),
        ]
        lead = say("Row {} adds {} to the gradient. With {},", page.notation.i, share, in_words(self.meanings))
        blocks: list[Block] = [lead, *page.explained(rows)]
        if not isinstance(solved, NormalEquations):
            blocks.append(penalties.sentence() + kinks_sentence(page) + convexity_sentence(page))
            return Section("Gradient and Hessian", [*blocks, self._information()])
        condition = Paragraph() if solved.penalties else say("If the columns of {} are independent,", self.design)
        normal = chain(ts.bracketed(matrix) if solved.penalties else matrix, self.w) + ts.EQUALS + right
        blocks.append(condition + say("the" if condition else "The"))
        blocks.append(say("Hessian is positive definite, so {} is strictly convex", page.notation.own("J").math()))
        blocks.append(say("and its one minimum is where the gradient vanishes. There {}, and so", normal))
        inverse = page.notation.inverse(ts.bracketed(matrix))
        whole = ts.bracketed(right) if any(_center(part) != 0 for part in solved.penalties) else right
        blocks.append(display([equation(page.estimates(), chain(inverse, whole))]))
        return Section("Gradient and solution", [*blocks, self._information()])

    def _information(self) -> Paragraph:
        page, term = self.page, self.data.term
        if self.data.curvature.has(page.assumptions.response):
            return Paragraph()
        value = page.inline(self.shared * term.weight / term.coefficient * self.gram)
        return say(
            "The observed information and the Fisher information are both {}.", fisher_name(page) + ts.EQUALS + value
        )

    def _sides(self, solved: NormalEquations, penalties: Penalties) -> tuple[Math, Math]:
        """The matrix and the right side of the normal equations, divided by the data's shared curvature."""
        page = self.page
        matrix, right = page.terms(self.gram), [(False, chain(self.left, self.target))]
        for part in solved.penalties:
            self._checked_slope(part)
            weight, center = part.curvature / self.shared, _center(part)
            if part.term.factor.slots[0].kind == "distance":
                inverse = page.notation.inverse(page.notation.name(part.term.factor.law.covariance).math())  # type: ignore[attr-defined]
                matrix += page.terms(weight * page.stand_in(inverse))
                mean = page.stand_in(chain(inverse, page.math(center) if center.is_Symbol else ts.ONES))
                pull = weight * mean * (1 if center.is_Symbol else center)
            else:
                matrix += page.terms(weight * penalties.identity)
                pull = weight * center * page.stand_in(ts.ONES)
            right += page.terms(pull) if center != 0 else []
        return ts.signed_sum(matrix), ts.signed_sum(right)


def _center(part: Quadratic) -> sp.Expr:
    return getattr(part.term.factor.law, "center", part.target)
