"""A regression's formulas in matrices, printed from the very expressions that were checked."""

import sympy as sp

from whyloss.codegen.documents.sections.matrices import chain, designs_in_words
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Paragraph, in_words, say
from whyloss.codegen.documents.typesetting.printer import Signed
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.theory.regression import WIDTH, Regression


class MatrixFormulas:
    def __init__(self, page: Page, regression: Regression) -> None:
        self.page, self.notation, self.regression = page, page.notation, regression
        self.notation.looks[WIDTH] = self.notation.size(regression.slot.unknown)
        self.looks: dict[sp.Basic, Math] = {regression.design: self.notation.matrices[regression.slot.row].math()}
        self._meanings = [designs_in_words(page)]

    def meanings(self) -> Paragraph:
        """What each matrix is that has been printed since the last call, to follow "with"."""
        due, self._meanings = self._meanings, []
        return in_words(due)

    def __call__(self, expr: sp.Expr) -> Math:
        return ts.signed_sum(self.terms(expr))

    def terms(self, expr: sp.Expr) -> list[Signed]:
        """The data's terms come first."""
        if isinstance(expr, sp.ZeroMatrix):
            return []
        if isinstance(expr, sp.MatAdd):
            ordered = sorted(expr.args, key=lambda term: not term.has(self.regression.design))
            return [signed for term in ordered for signed in self.terms(term)]
        number, factors = expr.as_coeff_matrices() if isinstance(expr, sp.MatMul) else (1, [expr])
        return self.page.terms(number * self.page.stand_in(chain(*map(self.factor, factors))))

    def factor(self, expr: sp.Expr) -> Math:
        if expr in self.looks:
            return self.looks[expr]
        if isinstance(expr, sp.MatrixSymbol):
            return self._of_rows(expr) if expr in self.regression.entries else self.notation.names[expr.name].math()
        if isinstance(expr, sp.Identity):
            return self.notation.own("I").math()
        if isinstance(expr, sp.OneMatrix):
            return ts.ONES
        if isinstance(expr, sp.Transpose):
            return ts.transposed(self.factor(expr.arg))
        if isinstance(expr, sp.Inverse):
            return self.notation.inverse(
                self.notation.closed(self.factor(expr.arg)) if expr.arg.is_symbol else self.factor(expr.arg)
            )
        if isinstance(expr, sp.MatPow):
            return ts.scripted(self.factor(expr.base), above=self.page.inline(expr.exp))
        return ts.bracketed(self(expr))

    def determinant(self, matrix: sp.Expr) -> Math:
        return atom(r"\det ", "det ") + self.factor(matrix)

    def _of_rows(self, matrix: sp.MatrixSymbol) -> Math:
        """A vector or a diagonal matrix has one name in the whole document."""
        formula, is_vector = self.regression.entries[matrix], matrix.cols == 1
        if is_vector and formula == self.page.assumptions.response:
            return self.notation.name(formula).math()
        key = Auxiliary(f"{'vector' if is_vector else 'diagonal'} of {formula}")
        if key not in self.notation.looks:
            self.notation.looks[key] = self.notation.fresh("t u b" if is_vector else "A V Omega Lambda").math()
            wording = "{} the vector of the rows' {}" if is_vector else "{} the diagonal matrix of the rows' {}"
            self._meanings.append(say(wording, self.notation.looks[key], self.page.inline(formula)))
        return self.notation.looks[key]
