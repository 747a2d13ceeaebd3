"""A normal latent variable, integrated out by completing the square."""

from functools import cached_property

import sympy as sp

from whyloss.codegen.documents.sections.marginal.integral import Integrals
from whyloss.codegen.documents.sections.matrices import chain
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.theory.matrix_formulas import MatrixPrinter
from whyloss.codegen.documents.sections.theory.symbols import CONSTANT, DET, DRAWN, GIVEN, LOG, normal_math
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, Row, Section, equation, in_words, say
from whyloss.codegen.documents.typesetting.names import Name
from whyloss.codegen.documents.typesetting.printer import Signed
from whyloss.codegen.documents.typesetting.typeset import Math
from whyloss.derive.maps.plates import OVER_ROWS
from whyloss.derive.marginals.gaussian import SEEN, Entries, LinearGaussian


class GaussianText:
    def __init__(self, page: Page, model: LinearGaussian) -> None:
        self.page, self.notation, self.model, self.integrals = page, page.notation, model, Integrals(page)
        self.matrices, self._meanings = MatrixPrinter(page, [model.loading, model.response]), list[Paragraph]()
        self.by_rows = model.across == OVER_ROWS  # whether a unit's responses are rows, and not one row's elements
        for symbol, entries in model.entries.items():
            self.matrices.looks[symbol] = self._look(entries)
        (self.z,), self.y = self.integrals.variables, self.matrices.factor(model.response)
        self.covariance = self._of_unit(self.notation.fresh("C V Omega"))
        size = self._of_unit(self.notation.own("n")) if self.by_rows else page.math(model.across.size)
        self.notation.looks[SEEN] = size
        if model.label is not None:
            self._meanings.insert(0, say("{} their number", size))

    def _of_unit(self, name: Name) -> Math:
        """A group's matrices carry its index, since groups differ in size."""
        return self.notation.typical(name, self.integrals.unit if self.by_rows else ())

    def _look(self, entries: Entries) -> Math:
        notation, formula, assumptions = self.notation, entries.formula, self.page.assumptions
        if formula == 1:
            return ts.ONES
        if formula.is_Symbol and not (entries.diagonal or (entries.by_response and self.by_rows)):
            return notation.whole(formula)
        if formula in assumptions.rows and formula in notation.matrices:
            look, row = self._of_unit(notation.matrices[formula]), notation.closed(notation.row(formula))
            self._meanings.append(say("{} the matrix whose rows are {}", look, ts.transposed(row)))
            return look
        if formula == assumptions.response:
            look = self._of_unit(notation.name(formula))
            # Without this, the vector of a group would look like the response of a row.
            look = (
                look
                if not self.integrals.unit
                else ts.scripted(notation.name(formula).math(), ts.bracketed(notation.index(self.integrals.unit[0])))
            )
            self._meanings.append(say("{} the vector of the responses", look))
            return look
        choices, noun = ("c a b", "vector") if entries.columns is None else ("B U", "matrix")
        if entries.diagonal:
            choices, noun = "Psi R Lambda", "diagonal matrix"
        look = self._of_unit(notation.fresh(choices))
        self._meanings.append(say(f"{{}} the {noun} of the {{}}", look, self.page.inline(formula)))
        return look

    def _introduced(self) -> Paragraph:
        """The names of a unit's vectors and matrices, where the reader first meets them."""
        due, self._meanings = self._meanings, []
        if not due:
            return Paragraph()
        if self.model.label is None:
            return say("We work with {}.", in_words(due))
        return say(
            "For the rows of group {}, we work with {}.", self.notation.index(self.integrals.unit[0]), in_words(due)
        )

    def _half(self, formula: Math) -> list[Signed]:
        return self.page.terms(-self.page.stand_in(formula) / 2)

    def _square(self, gap: list[Signed], middle: Math) -> Math:
        whole = ts.signed_sum(gap)
        whole = ts.bracketed(whole) if gap[1:] else whole
        return chain(ts.transposed(whole if gap[1:] else self.notation.closed(whole)), middle, whole)

    def _less(self, first: Math, *others: sp.MatrixExpr) -> list[Signed]:
        return [(False, first), *((not minus, term) for other in others for minus, term in self.matrices.terms(other))]

    @cached_property
    def _marginal(self) -> list[Row]:
        marginal = self.model.marginal
        law = normal_math(self.page, self.matrices(marginal.mean), self.covariance)
        return [Row(self.y, DRAWN + law, boxed=True), equation(self.covariance, self.matrices(marginal.covariance))]

    def _log_likelihood(self) -> Row:
        square = self._square(self._less(self.y, self.model.marginal.mean), self.notation.inverse(self.covariance))
        constant = self.page.terms(SEEN * self.page.stand_in(LOG + self.page.inline(2 * sp.pi)))
        inside = ts.signed_sum([(False, square), (False, LOG + DET + self.covariance), *constant])
        return Row(
            self.integrals.name,
            ts.EQUALS + ts.signed_sum(self._half(self.integrals.over_units(ts.bracketed(inside, "[]")))),
        )

    def result(self) -> list[Block]:
        lead = self._introduced() + say("With {} integrated out, the responses are jointly normal:", self.z)
        return [
            lead,
            *self.page.explained(self._marginal, abreast=1),
            say("So the estimates maximise the log-likelihood"),
            *self.page.explained([self._log_likelihood()]),
        ]

    def sections(self) -> list[Section]:
        page, model, matrices, notation = self.page, self.model, self.matrices, self.notation
        page.checked.append("the integral")
        latent = sp.MatrixSymbol("latent", model.width, 1)
        matrices.looks[latent] = self.z
        precision = self._of_unit(notation.fresh("M Lambda P"))
        mean = notation.typical(notation.name(model.prior.variable).hat(), self.integrals.unit)
        fitted = model.loading * latent
        premises = [
            Row(
                self.y + GIVEN + self.z,
                DRAWN + normal_math(page, matrices(fitted + model.noise.mean), matrices(model.noise.covariance)),
            ),
            Row(self.z, DRAWN + normal_math(page, matrices(model.latent.mean), matrices(model.latent.covariance))),
        ]
        squares = [
            *self._scaled_square(self._less(self.y, fitted, model.noise.mean), model.noise.covariance),
            *self._scaled_square(self._less(self.z, model.latent.mean), model.latent.covariance),
        ]
        completed = self._half(self._square([(False, self.z), (True, mean)], precision))
        parameters = [
            equation(precision, matrices(model.precision)),
            equation(mean, chain(notation.inverse(precision), matrices.factor(model.pull))),
        ]
        left = ts.signed_sum(squares)
        closing = (
            [] if page.shows("result") else [say("So the log-likelihood is"), *page.explained([self._log_likelihood()])]
        )
        blocks: list[Block] = [
            self.integrals.opening(),
            *page.explained([self.integrals.log_likelihood()]),
            self._introduced() + say("In vectors, the assumptions are"),
            *page.explained(premises),
            say(
                "So the integrand's logarithm is quadratic in {}. Keep those terms, and complete the square:",
                self.z,
            ),
            *page.explained([Row(left, ts.EQUALS + ts.signed_sum([*completed, (False, CONSTANT)]))]),
            say("The quadratic and the linear terms agree for"),
            *page.explained(parameters),
            say(
                "That is a normal kernel, so {}.",
                self.z + GIVEN + self.y + DRAWN + normal_math(page, mean, notation.inverse(precision)),
            ),
            say(
                "Its integral does not depend on its mean, and the rest is quadratic in {}. So the responses",
                self.y,
            ),
            say("are normal too. Their mean and covariance are those of a sum of two independent normal vectors:"),
            *page.explained(
                [Row(row.left, row.right, boxed=row.boxed and not page.shows("result")) for row in self._marginal],
                abreast=1,
            ),
            *closing,
            self._use(),
        ]
        return [Section("The marginal likelihood", blocks)]

    def _scaled_square(self, gap: list[Signed], covariance: sp.MatrixExpr) -> list[Signed]:
        """-½·gapᵀ·covariance⁻¹·gap."""
        number, rest = covariance.as_coeff_mmul()
        matrix = rest.doit()
        middle = Math() if matrix.is_Identity else self.notation.inverse(self.matrices.factor(matrix))
        return self.page.terms(-self.page.stand_in(self._square(gap, middle)) / (2 * number))

    def _use(self) -> Paragraph:
        if self.integrals.unit or not self.notation.unknown_symbols:
            return Paragraph()
        wording = "Maximising this over {} chooses how strongly the prior shrinks, with no need for cross-validation."
        return say(wording, self.page.unknowns_in_words())
