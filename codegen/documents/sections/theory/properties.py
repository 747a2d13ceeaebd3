"""The Properties section: sufficient statistics, bias and variance, the Cramér–Rao bound and Jeffreys' prior."""

import sympy as sp

from whyloss.codegen.documents.sections.information import FISHER
from whyloss.codegen.documents.sections.laws import distribution_math
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.solution.formulas import Formulas
from whyloss.codegen.documents.sections.theory.matrix_formulas import MatrixFormulas
from whyloss.codegen.documents.sections.theory.sufficiency import sufficiency_blocks
from whyloss.codegen.documents.sections.theory.symbols import PROPORTIONAL, expectation, provided
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, Row, Section, equation, in_words, say
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.analysis.fisher import has_fixed_support
from whyloss.derive.expectations.quadrature import CONFIRMED_DIGITS
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.symbolic.tidying import factored
from whyloss.derive.theory.moments import RATE, Workings
from whyloss.derive.theory.properties import Behaviour, Properties
from whyloss.derive.theory.row_totals import has_plain_rows

_BIAS, _VARIANCE = ts.word("Bias"), ts.word("Var")


def properties_sections(page: Page) -> list[Section]:
    if not has_plain_rows(page.assumptions):
        wording = "These are derived only where each row is one observed number, with no label and nothing latent."
        return [Section("Properties of the estimator", [say(wording)])]
    text = _Text(page)
    parts = {
        "Sufficient statistics": sufficiency_blocks(page),
        "Bias and variance": text.behaviours(),
        "The Cramér–Rao bound and Jeffreys' prior": [*text.bounds(), *text.jeffreys_prior()],
    }
    return [Section(title, blocks) for title, blocks in parts.items()]


class _Text:
    def __init__(self, page: Page) -> None:
        self.page, self.notation, self.properties = page, page.notation, Properties(page.derived)
        regression = self.properties.regression
        self.matrices = MatrixFormulas(page, regression) if regression else None
        scalars = [formula for one in self.properties.behaviours for formula in (one.estimator, one.mean.value)]
        scalars += self.properties.bounds.values()
        self.formulas = Formulas(page, [formula for formula in scalars if not formula.is_Matrix])
        self._worked: set[sp.Expr] = set()

    def _math(self, expr: sp.Expr) -> Math:
        if not expr.has(sp.MatrixSymbol) and not expr.is_Matrix:
            return self.formulas.math(expr)
        assert self.matrices is not None
        if expr.is_Matrix:
            return self.matrices(expr)
        determinants = {
            det: self.page.stand_in(self.matrices.determinant(det.arg)) for det in expr.atoms(sp.Determinant)
        }
        return self.page.math(expr.xreplace(determinants))

    def _explained(self, lead: Paragraph, rows: list[Row]) -> list[Block]:
        meanings = self.matrices.meanings() if self.matrices else Paragraph()
        opening = say("We work with {}.", meanings) if meanings else Paragraph()
        return [opening + lead, *self.formulas.explained(rows)]

    def _estimate(self, subject: sp.Expr) -> Math:
        if subject.is_Matrix:
            return self.notation.names[subject.name].hat().math()
        with self.page.looking({x: self.notation.name(x).hat().math() for x in subject.free_symbols}):
            return self.page.math(subject)

    def behaviours(self) -> list[Block]:
        found = self.properties.behaviours
        if not found:
            return [say("No bias or variance was found in closed form.")]
        how = "summation" if self.page.assumptions.likelihood.law.support.discrete else "quadrature"
        self.page.remarks += say(f"The expectations were confirmed by {how} to {CONFIRMED_DIGITS} digits.")
        return [block for behaviour in found for block in self._behaviour(behaviour)]

    def _behaviour(self, behaviour: Behaviour) -> list[Block]:
        page, hat = self.page, self._estimate(behaviour.subject)
        with self.formulas.with_hats([one.symbol for one in page.assumptions.unknowns if one.row]):
            blocks = self._explained(say("Consider the estimator"), [equation(hat, self._math(behaviour.estimator))])
        blocks += self._workings(behaviour.workings)
        unbiased = behaviour.bias.value == 0 or isinstance(behaviour.bias.value, sp.ZeroMatrix)
        rows, gaps = [equation(expectation(hat), self._math(behaviour.mean.value))], [*behaviour.mean.provisos]
        if not unbiased:
            rows.append(equation(ts.called(_BIAS, hat), self._math(behaviour.bias.value)))
        if behaviour.variance:
            rows.append(equation(ts.called(_VARIANCE, hat), self._math(behaviour.variance.value)))
            gaps += behaviour.variance.provisos
        lead = "So" if page.assumptions.single_observation else "The rows are independent, so"
        condition = say(", {},", provided(page, gaps)) if gaps else Paragraph()
        blocks += self._explained(say(lead + "{}", condition), rows)
        return [*blocks, say("It is unbiased.") if unbiased else Paragraph()]

    def _workings(self, workings: Workings) -> list[Block]:
        """The facts about one row that a result rests on, but for those that the reader has met."""
        page, blocks = self.page, list[Block]()
        if moments := {key: value for key, value in workings.moments.items() if key not in self._worked}:
            rows = [equation(expectation(page.inline(key)), page.math(value)) for key, value in moments.items()]
            blocks += [say("The density of one row gives"), *page.explained(rows)]
            self._worked |= moments.keys()
        for term, transform in workings.transforms.items():
            rate = self.notation.looks[RATE] = self.notation.looks.get(RATE) or self.notation.fresh("s u v r").math()
            left = expectation(page.inline(sp.exp(-RATE * term, evaluate=False)))
            lead = say(
                "It is a power of a sum, whose moments follow from its terms' Laplace transform. For {},",
                rate + ts.relation(">") + ts.ZERO,
            )
            blocks += [lead, *page.explained([equation(left, page.math(transform))])]
        if workings.rows_lost != 0:
            count = page.inline(ROW_COUNT - workings.rows_lost)
            blocks.append(say("By Cochran's theorem, the squared residuals add up as {} such terms do.", count))
        for extreme, density in workings.extremes.items():
            value = self.notation.fresh("u v m t").math()
            lead = say("At the value {}, the density of {} is", value, page.inline(extreme))
            with page.looking({page.assumptions.response: value}):
                blocks += [
                    lead,
                    *page.explained([equation(ts.called(self.notation.density.math(), value), page.math(density))]),
                ]
        return blocks

    def bounds(self) -> list[Block]:
        properties = self.properties
        if not has_fixed_support(self.page.assumptions.likelihood):
            return [say("Neither applies, because the support moves with the unknowns.")]
        if not properties.bounds:
            return [say("Both need the inverse or the determinant of the Fisher information, which was not found.")]
        rows, attained = [], []
        for subject, bound in properties.bounds.items():
            tilde = self.notation.names[subject.name].tilde().math()
            relation = ts.gap(r" \succeq ", " ⪰ ", 1.36, -2) if subject.is_Matrix else ts.relation("≥")
            rows.append(Row(ts.called(_VARIANCE, tilde), relation + self._math(bound)))
            attained += [self._estimate(subject) for one in properties.behaviours if _attains(one, subject, bound)]
        tildes = in_words(self.notation.names[subject.name].tilde().math() for subject in properties.bounds)
        lead = say(
            "The inverse of the Fisher information {} bounds the variance of any unbiased {} {}:",
            FISHER,
            "estimators" if rows[1:] else "estimator",
            tildes,
        )
        closing = say("The bound is attained by {}.", in_words(attained)) if attained else Paragraph()
        return [*self._explained(lead, rows), closing]

    def jeffreys_prior(self) -> list[Block]:
        page, prior = self.page, self.properties.jeffreys_prior
        if prior is None:
            return []
        single = page.scalars_only and len(page.assumptions.unknowns) == 1
        information = page.stand_in(FISHER if single else atom(r"\det ", "det ") + FISHER, trailing=False)
        right = PROPORTIONAL + page.math(sp.sqrt(information)) + PROPORTIONAL + self._math(prior)
        row = Row(ts.called(self.notation.density.math(), self.notation.unknowns), right)
        blocks = self._explained(say("Jeffreys' prior is"), [row])
        if law := self.properties.jeffreys_law:
            blocks.append(say("That is {}.", distribution_math(page, law.distribution, law.values)))
        return blocks


def _attains(behaviour: Behaviour, subject: sp.Expr, bound: sp.Expr) -> bool:
    if behaviour.subject != subject or behaviour.variance is None:
        return False
    if subject.is_Matrix:
        return isinstance(behaviour.bias.value, sp.ZeroMatrix) and behaviour.variance.value == bound
    return bool(behaviour.bias.value == 0 and factored(behaviour.variance.value - bound) == 0)
