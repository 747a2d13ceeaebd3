"""The Updates section: gradient descent, its stochastic form, and Newton's method as reweighted least squares."""

from copy import copy
from dataclasses import replace

import sympy as sp

from whyloss.codegen.documents.sections.matrices import NABLA, chain, designs_in_words
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.sections.penalties import Penalties
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Block, Paragraph, Row, Section, equation, in_words, say
from whyloss.codegen.documents.typesetting.printer import Signed
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.analysis.fisher import abbreviated_information, has_fixed_support
from whyloss.derive.analysis.term_derivatives import Derivatives, term_derivatives
from whyloss.derive.maps.plates import ROW_COUNT, ROWS
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.totals import SumOver
from whyloss.derive.posteriors.normal import has_kink
from whyloss.derive.symbolic.domains import REAL
from whyloss.derive.theory.regression import Regression, normal_prior
from whyloss.derive.theory.row_totals import has_plain_rows

_BECOMES, _LONGEST_INFORMATION = ts.gap(r" \leftarrow ", " ← ", 1.56, -2), 50


def updates_sections(page: Page) -> list[Section]:
    if page.assumptions.latent:
        return []  # J is that of the complete data, which nobody minimises
    if not has_fixed_support(page.assumptions.likelihood):
        wording = "The support moves with the unknowns, so the minimum may lie on its edge, where no gradient vanishes."
        return [Section("Updates", [say(wording) + say("Steps along the gradient do not apply.")])]
    if any(unknown.simplex or unknown.covariance for unknown in page.assumptions.unknowns):
        wording = "A plain step would leave the simplex or the positive definite matrices, so no update is derived."
        return [Section("Updates", [say(wording)])]
    if not all(map(Penalties.can_show, page.derivation.penalties)):
        return [Section("Updates", [say("No update is derived for a prior of this form.")])]
    text = _Text(page)
    return [Section("Updates", [*text.gradient_descent(), *text.stochastic(), *text.newton(), text.caveats()])]


class _Text:
    def __init__(self, page: Page) -> None:
        self.page, self.notation, self.data = page, page.notation, page.derivation.data
        self.slots, self.unknowns = self.data.factor.slots, self.notation.unknown_symbols
        self.slopes = Derivatives({}, {})
        if has_plain_rows(page.assumptions):
            self.slopes = term_derivatives(self.data, page.names, page.checker)
            page.checked.append("the derivatives of each term")
        self.penalties, self.step = Penalties(page), self.notation.fresh("alpha gamma rho kappa").math()
        self.written_out = len(self.slopes.first) == len(self.slots)
        self.kinked = self.written_out and has_kink(page.derived, page.derived.data)

    def _operator(self, unknown: sp.Symbol, order: int = 1) -> Math:
        return ts.scripted(NABLA, self.notation.whole(unknown), atom("2") if order == 2 else None) + atom(" ", "", 0)

    def _direction(self, slot: Slot) -> sp.Expr:
        """The gradient of a slot in its unknown."""
        if slot.is_shared:
            return sp.S.One
        if slot.row is not None:
            return self.page.stand_in(self.notation.row(slot.row))
        return self.page.stand_in(self._operator(slot.unknown) + self.page.printer(slot.map.form))

    def _of_row(self, unknown: sp.Symbol) -> sp.Expr:
        """The gradient of one row's term."""
        if not self.written_out:
            return self.page.stand_in(self._operator(unknown) + self.notation.of_row(self.notation.own("f")))
        own = ((self.slopes.first[at], slot) for at, slot in enumerate(self.slots) if slot.unknown == unknown)
        return sp.Add(*(slope * self._direction(slot) for slope, slot in own))

    def _total(self, expr: sp.Expr) -> sp.Expr:
        """A row's derivative, summed and scaled as in J."""
        if expr == 0 or (self.page.scalars_only and self.written_out):
            return self.data.coefficient * self.page.summed(expr, self.data.index)
        return self.data.coefficient * SumOver(expr, ROWS)

    def _sum(self, data: sp.Expr, penalty: list[Signed]) -> Math:
        return ts.signed_sum((self.page.terms(data) if data != 0 else []) + penalty)

    def _update(self, unknown: sp.Symbol, data: sp.Expr, penalty: list[Signed]) -> Row:
        page, name = self.page, self.notation.whole(unknown)
        if penalty or data.is_Add:
            data = page.stand_in(ts.bracketed(self._sum(data, penalty), "[]"))
        number, rest = data.as_coeff_Mul()
        ((negative, size),) = page.terms(rest)
        step = page.math(abs(number) * page.stand_in(self.step, trailing=False)) + ts.SPACED + size
        return Row(name, _BECOMES + ts.signed_sum([(False, name), (negative == (number < 0), step)]))

    def _gradient(self, unknown: sp.Symbol) -> Math:
        return self._sum(self._total(self._of_row(unknown)), self.penalties.gradient(unknown))

    def gradient_descent(self) -> list[Block]:
        rows = [self._update(x, self._total(self._of_row(x)), self.penalties.gradient(x)) for x in self.unknowns]
        lead = say("Gradient descent moves against the gradient of {}.", self.notation.own("J").math())
        if not self.written_out:
            lead += say(
                "Let {} be row {}'s term in the sum.", self.notation.of_row(self.notation.own("f")), self.notation.i
            )
        lead += say("With a step size {}, it repeats", self.step + ts.relation(">") + ts.ZERO)
        return [lead, *self.page.explained(rows, abreast=1), self.penalties.sentence()]

    def stochastic(self) -> list[Block]:
        page = self.page
        if page.assumptions.single_observation:
            return []
        shares, share = copy(self.penalties), 1 / (ROW_COUNT * self.data.coefficient)
        shares.terms = [replace(term, coefficient=share * term.coefficient) for term in shares.terms]
        rows = [self._update(unknown, self._of_row(unknown), shares.gradient(unknown)) for unknown in self.unknowns]
        lead = say(
            "Stochastic gradient descent picks one row {} at random for each step{}. On average it moves the same way:",
            self.notation.i,
            ", with that row's share of the penalty" if self.penalties.terms else "",
        )
        return [lead, *page.explained(rows, abreast=1)]

    def newton(self) -> list[Block]:
        if self.kinked:
            return [say("Newton's method does not apply, since each row's term has a kink.")]
        assumptions, curvature = self.page.assumptions, self.slopes.second.get((0, 0))
        regression = Regression.of(assumptions)
        lead = say("Newton's method needs no step size, since it divides by the curvature:")
        if len(self.unknowns) == 1 and curvature is not None and regression:
            return self._reweighted(regression, curvature)
        if len(self.unknowns) == 1 and curvature is not None and self.page.scalars_only:
            return [lead, *self.page.explained([self._of_one_scalar(curvature)])]
        names = self.notation.unknowns
        whole = names if len(self.unknowns) == 1 else ts.bracketed(names)
        objective = self.notation.own("J").math()
        inverse = self.notation.inverse(ts.bracketed(ts.scripted(NABLA, above=atom("2")) + objective))
        row = Row(whole, _BECOMES + whole + ts.MINUS + chain(inverse, NABLA + atom(" ", "", 0) + objective))
        return [
            say("Newton's method multiplies the gradient by the inverse of the Hessian:"),
            *self.page.explained([row]),
        ]

    def _of_one_scalar(self, curvature: sp.Expr) -> Row:
        (unknown,), page = self.unknowns, self.page
        with page.on_the_line():
            top = self._gradient(unknown)
            bottom = self._sum(self._total(curvature), self.penalties.hessian(unknown, unknown))
        ratio = ts.bracketed(top, "[]") + ts.gap("/", "/", 0.5, 1) + ts.bracketed(bottom, "[]")
        if max(top.width, bottom.width) < page.printer.room:
            ratio = ts.fraction(top, bottom).reading(ratio)
        return Row(page.math(unknown), _BECOMES + page.math(unknown) + ts.MINUS + ratio)

    def _reweighted(self, regression: Regression, curvature: sp.Expr) -> list[Block]:
        """With g and h a row's derivatives, (XᵀWX + C)w - (Xᵀg + Cw) = XᵀW(Xw - g/h)."""
        page, notation, slot = self.page, self.notation, regression.slot
        plain, objective = self._has_plain_penalty(slot), notation.own("J").math()
        if plain and not page.names.depends_on(curvature) & page.assumptions.variables:
            return [say("{} is quadratic, so one step of Newton's method lands on its minimum.", objective)]
        w, design = notation.whole(slot.unknown), notation.matrices[slot.row].math()
        weights = notation.fresh("W R Omega V")
        left, entry = chain(ts.transposed(design), weights.math()), weights.sub(notation.i, notation.i).math()
        gram = self.data.coefficient * page.stand_in(chain(left, design))
        inverse = notation.inverse(ts.bracketed(self._sum(gram, self.penalties.hessian(slot.unknown, slot.unknown))))
        step = chain(inverse, ts.bracketed(self._gradient(slot.unknown), "[]"))
        lead = say("Newton's method divides by the curvature. With {},", designs_in_words(page))
        lead += say("and {} the diagonal matrix of the rows' second derivatives, it repeats", weights.math())
        rows = [Row(w, _BECOMES + w + ts.MINUS + step), equation(entry, page.math(curvature))]
        blocks = [lead, *page.explained(rows, abreast=1), *(scoring := self._scoring(curvature, entry))]
        if not plain or not (scoring or page.names.nonnegative(curvature)):
            return blocks
        working = notation.fresh("z u t")
        right = page.math(self.data.coefficient * page.stand_in(chain(inverse, left, working.math())))
        response = page.math(slot.symbol - self.slopes.first[0] / page.stand_in(entry, trailing=False))
        lead = say("Where those weights are positive, a step solves a least-squares problem in a working response")
        lead += say("{}. That is iteratively reweighted least squares:", working.math())
        rows = [Row(w, _BECOMES + right), equation(notation.of_row(working), response)]
        return [*blocks, lead, *page.explained(rows)]

    def _has_plain_penalty(self, slot: Slot) -> bool:
        """Whether any penalty is a quadratic about 0."""
        prior = normal_prior(self.page.derived, slot.unknown)
        return prior is not None and isinstance(prior.pull, sp.ZeroMatrix)

    def _scoring(self, curvature: sp.Expr, entry: Math) -> list[Block]:
        page = self.page
        if page.assumptions.response not in page.names.depends_on(curvature):
            return []
        if (expected := abbreviated_information(page.derived, page.names, _LONGEST_INFORMATION)) is None:
            return []
        lead = say("Fisher scoring puts in their expectations, which are never negative:")
        return [lead, *page.explained([equation(entry, page.math(expected[0, 0] / self.data.weight))])]

    def caveats(self) -> Paragraph:
        page, sentences = self.page, Paragraph()
        if self.kinked or any(has_kink(page.derived, term) for term in page.derived.penalties):
            sentences += say("On a kink, any value between the two slopes serves as the gradient.")
        bounded = [
            unknown
            for unknown in page.assumptions.unknowns
            if unknown.domain != REAL or unknown.increasing or unknown.covariance
        ]
        if bounded:
            names = in_words(self.notation.whole(unknown.symbol) for unknown in bounded)
            sentences += say("Shorten any step that would take {} out of the allowed range.", names)
        return sentences
