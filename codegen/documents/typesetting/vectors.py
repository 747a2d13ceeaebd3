"""The operations on vectors in which maps are written (see derive/maps/forms.py), as people write them."""

from collections.abc import Callable

import sympy as sp

from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.names import Name
from whyloss.codegen.documents.typesetting.notation import Notation
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.maps.forms import Applied, Determinant, Dot, Entry, InverseForm, SumAlong

OPERATIONS = (Applied, Determinant, Dot, Entry, InverseForm, SumAlong)
PRODUCTS = (Determinant, Dot, InverseForm)  # these need brackets wherever a product does
_LONGEST_UNBROKEN = 12.0  # em


class VectorPrinter:
    """A symbol here stands for its whole vector or matrix. `number` prints a formula in single numbers."""

    def __init__(self, notation: Notation, number: Callable[[sp.Basic], Math]) -> None:
        self.notation, self.number = notation, number

    def __call__(self, expr: sp.Basic) -> Math:
        match expr:
            case Dot(args=(left, right)):
                first, second = ts.transposed(self.closed(left)), self.factor(right)
                return (
                    first + (ts.TIGHT.deeper() if first.width + second.width > _LONGEST_UNBROKEN else Math()) + second
                )
            case Entry(args=(Applied(args=(function, *arguments)), position)):
                return ts.called(self._name(function).sub(self.number(position)).math(), *map(self, arguments))
            case Entry():
                return self._name(expr).math()
            case SumAlong(args=(body, index, _)):
                letter = self.number(index)
                text = ts.scripted(atom("Σ"), letter).text + " "
                return atom(rf"{{\textstyle\sum_{{{letter.tex}}}}} ", text, 1.4 + letter.width) + self.number(body)
            case InverseForm(args=(vector, matrix)):
                return ts.transposed(self.closed(vector)) + self.inverse(matrix) + ts.TIMES + self.factor(vector)
            case Determinant(args=(matrix,)):
                return atom(r"\det ", "det ") + self.factor(matrix)
            case Applied(args=(function, *arguments)):
                return ts.called(self.notation.name(function).math(), *map(self, arguments))
            case sp.Symbol():
                return self.notation.whole(expr)
        terms = sorted(sp.Add.make_args(expr), key=lambda term: (term.could_extract_minus_sign(), term.is_number))
        return ts.signed_sum(self._term(term) for term in terms)

    def factor(self, expr: sp.Basic) -> Math:
        return ts.bracketed(self(expr)) if expr.is_Add else self(expr)

    def closed(self, expr: sp.Basic) -> Math:
        """Ready to take a superscript."""
        return self.factor(expr) if expr.is_Add else self.notation.closed(self(expr))

    def inverse(self, matrix: sp.Basic) -> Math:
        return self.notation.inverse(self.closed(matrix))

    def _name(self, expr: sp.Basic) -> Name:
        if isinstance(expr, Entry):
            return self._name(expr.args[0]).sub(self.number(expr.args[1]))
        return self.notation.name(expr)

    def _term(self, term: sp.Expr) -> tuple[bool, Math]:
        """Whether it is subtracted, and its size. A number among vectors stands for each entry."""
        negative = term.could_extract_minus_sign()
        size = -term if negative else term
        if size.is_number:
            return negative, ts.ONES if size == 1 else self.number(size) + ts.SPACED + ts.ONES
        return negative, self(size) if isinstance(size, (sp.Symbol, *OPERATIONS)) else self.number(size)
