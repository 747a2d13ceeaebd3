"""A normal posterior: exact by completing the square, or else Laplace's approximation."""

from dataclasses import replace

import sympy as sp

from whyloss.codegen.documents.sections.matrices import NABLA, chain
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.posterior.predictive import new_row, predictive_blocks
from whyloss.codegen.documents.sections.theory.matrix_formulas import MatrixFormulas
from whyloss.codegen.documents.sections.theory.symbols import ABOUT, CONSTANT, DET, DRAWN, GIVEN, LOG, normal_math
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Equations, Paragraph, Row, equation, in_words, say
from whyloss.codegen.documents.typesetting.names import Name, read_name
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.model.totals import EVIDENCE
from whyloss.derive.posteriors.coordinates import stated_subject
from whyloss.derive.posteriors.inference import why_no_evidence
from whyloss.derive.posteriors.normal import PREDICTOR_MEAN, PREDICTOR_SPREAD, Normal, has_kink
from whyloss.derive.solutions.statistics import for_one_row
from whyloss.derive.symbolic.domains import REAL
from whyloss.derive.symbolic.tidying import reading_cost
from whyloss.derive.theory.regression import NormalEquations, Regression

_LONGEST_CURVATURE = 60


class NormalText:
    def __init__(self, page: Page, posterior: Normal) -> None:
        self.page, self.notation, self.posterior = page, page.notation, posterior
        self.data, assumptions = self.notation.own("D").math(), page.assumptions
        self.subjects = {one.symbol: stated_subject(assumptions, one.symbol) for one in assumptions.unknowns}
        self.is_scalar = page.scalars_only and len(self.subjects) == 1

    def _half(self, formula: Math, sign: int = 1) -> list[tuple[bool, Math]]:
        return self.page.terms(sp.Rational(sign, 2) * self.page.stand_in(formula))

    def _law(self, variable: Math, mean: Math, covariance: Math) -> Row:
        return Row(variable + GIVEN + self.data, DRAWN + normal_math(self.page, mean, covariance), boxed=True)

    def _falls(self, variable: Math, centre: Math, precision: Math) -> list[tuple[bool, Math]]:
        """-½(θ - m)ᵀH(θ - m)."""
        gap = ts.bracketed(variable + ts.MINUS + centre)
        if self.is_scalar:
            return self._half(chain(precision, ts.scripted(gap, above=atom("2"))), -1)
        return self._half(chain(ts.transposed(gap), precision, gap), -1)

    def _evidence(self, mode: Math, size: sp.Expr, spread: list[tuple[bool, Math]], relation: Math) -> list[Block]:
        """`spread` is half the logarithm of the covariance's determinant."""
        page, density = self.page, self.notation.density.math()
        if reason := why_no_evidence(page.assumptions):
            return [say("The evidence is not defined, because {}.", reason)]
        joint = [LOG + ts.called(density, self.data + GIVEN + mode), LOG + ts.called(density, mode)]
        volume = page.terms(size / 2 * page.stand_in(LOG + page.inline(2 * sp.pi)))
        right = ts.signed_sum([*((False, term) for term in joint), *volume, *spread])
        lead = say("The evidence is likelihood times prior over the posterior. At {}, that is", mode)
        return [lead, *page.explained([Row(LOG + page.math(EVIDENCE), relation + right)])]

    def exact(self) -> list[Block]:
        regression, equations = self.posterior.regression, self.posterior.equations
        return self._by_completing_the_square(regression, equations) if regression and equations else self._at_mode()

    def _updated(self, letters: str) -> Math:
        looks = (read_name(letter).sub(self.notation.own("n").math()).math() for letter in letters.split())
        look = next(look for look in looks if self.notation.is_free(look.text))
        self.notation.taken.add(look.text)
        return look

    def _by_completing_the_square(self, regression: Regression, equations: NormalEquations) -> list[Block]:
        page, matrices = self.page, MatrixFormulas(self.page, regression)
        w, mean, covariance = matrices.factor(regression.weights), self._updated("m mu u"), self._updated("S Sigma V")
        precision = self.notation.inverse(covariance)
        quadratic = self._half(chain(ts.transposed(w), matrices.factor(equations.precision), w), -1)
        pull = sp.MatrixSymbol("weights", *regression.weights.shape)
        matrices.looks[pull] = w
        linear = matrices.terms(sp.MatMul(pull.T, equations.pull).doit(deep=False))
        rows = [
            equation(LOG + self.notation.posterior, ts.signed_sum([*quadratic, *linear, (False, CONSTANT)])),
            equation(Math(), ts.signed_sum([*self._falls(w, mean, precision), (False, CONSTANT)])),
        ]
        parameters = [
            equation(precision, matrices(equations.precision)),
            equation(mean, chain(covariance, matrices.factor(equations.pull))),
        ]
        lead = say("Given the data {}, the log-posterior is quadratic in {}.", self.data, w)
        lead += say("With {}, completing the square gives", matrices.meanings())
        page.checked.append("the posterior")
        size = regression.weights.rows
        return [
            lead,
            Equations((rows[0], replace(rows[1], end=","))),
            say(
                "where the quadratic and the linear terms agree if the matrix {} and the vector {} satisfy",
                covariance,
                mean,
            ),
            *page.explained(parameters),
            say("That is the logarithm of a normal density, whose mean is also its mode:"),
            *page.explained([self._law(w, mean, covariance)]),
            *self._evidence(mean, size, self._half(LOG + DET + covariance), ts.EQUALS),
            *self._predictive(regression, mean, covariance),
        ]

    def _predictive(self, regression: Regression, mean: Math, covariance: Math) -> list[Block]:
        page, row = self.page, new_row(self.page, regression.slot.row)
        spread = page.stand_in(chain(ts.transposed(row), covariance, row))
        shown = {PREDICTOR_MEAN: page.stand_in(chain(ts.transposed(mean), row)), PREDICTOR_SPREAD: sp.sqrt(spread)}
        return predictive_blocks(page, self.posterior.predictive, shown)

    def approximate(self) -> list[Block]:
        return [*self._at_mode(), self._caveats()]

    def _stacked(self) -> tuple[Math, Math, Paragraph]:
        """The variable of the posterior, its mode, and a sentence on any new name."""
        page, notation = self.page, self.notation
        (unknown, subject), *others = self.subjects.items()
        if not others and subject == unknown and len(notation.plates[unknown]) < 2:
            return notation.whole(unknown), notation.name(unknown).hat().math(), Paragraph()
        name: Name = notation.fresh("theta phi psi xi")
        parts = [notation.whole(x) if x == stated else page.inline(stated) for x, stated in self.subjects.items()]
        wording = "Write {} for {}." if self.is_scalar else "Let the vector {} hold all of {}."
        return name.math(), name.hat().math(), say(wording, name.math(), in_words(parts))

    def _at_mode(self) -> list[Block]:
        page, exact = self.page, self.posterior.exact
        variable, mode, naming = self._stacked()
        hessian, relation = self.notation.fresh("H Lambda A").math(), ts.EQUALS if exact else ABOUT
        density = self.notation.density.math()
        here, there = (LOG + ts.called(density, at + GIVEN + self.data) for at in (variable, mode))
        opening = (
            "Given the data {}, the log-posterior is quadratic, so it equals its expansion about its mode {}."
            if exact
            else "Given the data {}, the posterior matches no known distribution. Laplace's approximation expands its "
            "logarithm to second order about the mode {}."
        )
        expansion = Row(here, relation + ts.signed_sum([(False, there), *self._falls(variable, mode, hessian)]))
        second = (
            ts.partial(Math(), variable, variable) + atom(r"\,", " ")
            if self.is_scalar
            else ts.scripted(NABLA, above=atom("2"))
        )
        curvature = ts.joined(ts.EQUALS, [ts.NEGATIVE + second + there, self._curvature()])
        covariance = self.notation.inverse(hessian)
        size = sp.S.One if self.is_scalar else self._size()
        return [
            naming + say(opening, self.data, mode) + say("The gradient is zero there, so"),
            *page.explained([expansion, equation(hessian, curvature)], abreast=1),
            say("That is the logarithm of a normal density, so" + ("" if exact else ", approximately,")),
            *page.explained([self._law(variable, mode, covariance)]),
            *self._evidence(mode, size, self._half(LOG + (Math() if self.is_scalar else DET) + hessian, -1), relation),
        ]

    def _size(self) -> sp.Expr:
        return sp.Add(*(self.notation.counts[unknown] for unknown in self.subjects))

    def _curvature(self) -> Math:
        """The Hessian at the mode: written out for one scalar, and else as a multiple of that of J."""
        page, notation, data = self.page, self.notation, self.page.derivation.data
        hats = {unknown: notation.name(unknown).hat().math() for unknown in self.subjects}
        matrix = self.posterior.curvature if self.is_scalar else None
        if matrix is not None and reading_cost(matrix[0]) <= _LONGEST_CURVATURE:
            entry = matrix[0].xreplace(self.posterior.coordinates.subjects)
            with page.looking(hats):
                return page.math(for_one_row(entry) if page.assumptions.single_observation else entry)
        if any(subject != unknown for unknown, subject in self.subjects.items()):
            return Math()  # J is written in the unknowns themselves
        at_mode = ts.called(notation.own("J").math(), notation.listed(list(hats.values())))
        whole = page.stand_in(ts.scripted(NABLA, above=atom("2")) + atom(" ", "", 0) + at_mode)
        return page.math(data.weight / data.coefficient * whole) if page.shows("result") else Math()

    def _caveats(self) -> Paragraph:
        page, places = self.page, []
        if any(has_kink(page.derived, term) for term in page.derived.penalties):
            places.append("on a kink of the prior")
        bounded = any(unknown.domain != REAL for unknown in page.assumptions.unknowns)
        if bounded or any(prior.law.support != REAL for prior in page.assumptions.priors):
            places.append("on the boundary")
        return (
            say(f"The approximation means nothing if the mode lies {' or '.join(places)}.") if places else Paragraph()
        )
