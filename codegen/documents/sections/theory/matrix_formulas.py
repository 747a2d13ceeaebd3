"""Formulas in matrices, printed from the very expressions that were checked."""

from collections.abc import Iterable

import sympy as sp

from whyloss.codegen.documents.sections.matrices import chain, designs_in_words
from whyloss.codegen.documents.sections.page import Page
from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.blocks import Paragraph, in_words, say
from whyloss.codegen.documents.typesetting.printer import Signed
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.theory.regression import WIDTH, Regression


class MatrixPrinter:
    """A matrix symbol prints as `looks` says, or else by its name. Terms that hold one of `leading` come first."""

    def __init__(self, page: Page, leading: Iterable[sp.Expr] = ()) -> None:
        self.page, self.notation, self.leading = page, page.notation, tuple(leading)
        self.looks: dict[sp.Basic, Math] = {}

    def symbol(self, matrix: sp.MatrixSymbol) -> Math:
        return self.notation.names[matrix.name].math()

    def __call__(self, expr: sp.Expr) -> Math:
        return ts.signed_sum(self.terms(expr))

    def terms(self, expr: sp.Expr) -> list[Signed]:
        if isinstance(expr, sp.ZeroMatrix):
            return []
        if isinstance(expr, sp.MatAdd):
            ordered = sorted(expr.args, key=lambda term: (_is_subtracted(term), not term.has(*self.leading)))
            return [signed for term in ordered for signed in self.terms(term)]
        number, factors = expr.as_coeff_matrices() if isinstance(expr, sp.MatMul) else (1, [expr])
        kept = [
            factor
            for factor in factors
            if not (factor.shape == (1, 1) and isinstance(factor, (sp.Identity, sp.OneMatrix)))
        ]
        return self.page.terms(number * self.page.stand_in(chain(*map(self.factor, kept))) if kept else number)

    def factor(self, expr: sp.Expr) -> Math:
        if expr in self.looks:
            return self.looks[expr]
        if isinstance(expr, sp.MatrixSymbol):
            return self.symbol(expr)
        if isinstance(expr, sp.Identity):
            return self.notation.own("I").math()
        if isinstance(expr, sp.OneMatrix):
            return ts.ONES
        if isinstance(expr, sp.Transpose):
            return ts.transposed(
                self.notation.closed(self.factor(expr.arg)) if expr.arg.is_symbol else self.factor(expr.arg)
            )
        if isinstance(expr, sp.Inverse):
            return self.notation.inverse(
                self.notation.closed(self.factor(expr.arg)) if expr.arg.is_symbol else self.factor(expr.arg)
            )
        if isinstance(expr, sp.MatPow):
            return ts.scripted(self.factor(expr.base), above=self.page.inline(expr.exp))
        return ts.bracketed(self(expr))

    def determinant(self, matrix: sp.Expr) -> Math:
        return atom(r"\det ", "det ") + self.factor(matrix)


def _is_subtracted(term: sp.MatrixExpr) -> bool:
    return isinstance(term, sp.MatMul) and term.as_coeff_matrices()[0].could_extract_minus_sign()


class MatrixFormulas(MatrixPrinter):
    """The same for a regression, whose vectors and diagonal matrices are introduced as they appear."""

    def __init__(self, page: Page, regression: Regression) -> None:
        super().__init__(page, [regression.design])
        self.regression, self._meanings = regression, [designs_in_words(page)]
        self.notation.looks[WIDTH] = self.notation.size(regression.slot.unknown)
        self.looks[regression.design] = self.notation.matrices[regression.slot.row].math()

    def meanings(self) -> Paragraph:
        """What each matrix is that has been printed since the last call, to follow "with"."""
        due, self._meanings = self._meanings, []
        return in_words(due)

    def symbol(self, matrix: sp.MatrixSymbol) -> Math:
        """A vector or a diagonal matrix has one name in the whole document."""
        if matrix not in self.regression.entries:
            return super().symbol(matrix)
        formula, is_vector = self.regression.entries[matrix], matrix.cols == 1
        if is_vector and formula == self.page.assumptions.response:
            return self.notation.name(formula).math()
        key = Auxiliary(f"{'vector' if is_vector else 'diagonal'} of {formula}")
        if key not in self.notation.looks:
            self.notation.looks[key] = self.notation.fresh("t u b" if is_vector else "A V Omega Lambda").math()
            wording = "{} the vector of the rows' {}" if is_vector else "{} the diagonal matrix of the rows' {}"
            self._meanings.append(say(wording, self.notation.looks[key], self.page.inline(formula)))
        return self.notation.looks[key]
