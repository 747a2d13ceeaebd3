"""The operations on vectors in which maps are written (see derive/maps/forms.py), as people write them."""

from collections.abc import Callable

import sympy as sp

from whyloss.codegen.documents.typesetting import typeset as ts
from whyloss.codegen.documents.typesetting.names import Name
from whyloss.codegen.documents.typesetting.notation import Notation
from whyloss.codegen.documents.typesetting.typeset import Math, atom
from whyloss.derive.maps.array_forms import At, TraceOfRatio
from whyloss.derive.maps.forms import Applied, Determinant, Dot, Entry, InverseForm, SumAlong
from whyloss.derive.maps.plates import Plate


class ProductAlong(sp.Function):
    """ProductAlong(body, index, size): the product over the entries of a vector."""

    is_positive = True


OPERATIONS = (Applied, At, Determinant, Dot, Entry, InverseForm, ProductAlong, SumAlong, TraceOfRatio)
PRODUCTS = (Determinant, Dot, InverseForm)  # these need brackets wherever a product does
_LONGEST_UNBROKEN = 12.0  # em
Print = Callable[[sp.Basic], Math]


class VectorPrinter:
    """Called, it prints a whole vector or matrix, and `element` prints a typical element of one.

    `number` prints a formula in elements, and `elementwise` one in whole vectors.
    """

    def __init__(self, notation: Notation, number: Print, elementwise: Print) -> None:
        self.notation, self.number, self.elementwise = notation, number, elementwise

    def __call__(self, expr: sp.Basic) -> Math:
        match expr:
            case Dot(args=(matrix, vector)) if len(self._axes(matrix)) > 1:
                return self(matrix) + ts.TIMES + self.factor(vector)
            case Applied(args=(function, *arguments)):
                return ts.called(self._name(function).math(), *map(self, arguments))
            case At() | Entry(args=(sp.Symbol() | At(), _)):
                return self._name(expr).math()
            case sp.Symbol():
                return self.notation.whole(expr)
            case _ if isinstance(expr, OPERATIONS):
                return self.element(expr)
        terms = sorted(sp.Add.make_args(expr), key=_order)
        return ts.signed_sum(self._term(term) for term in terms)

    def element(self, expr: sp.Basic) -> Math:
        match expr:
            case Dot(args=(left, right)):
                first = self._indexed(left, self._axes(left)[:-1]) if self._axes(left)[1:] else self.closed(left)
                first, second = ts.transposed(first), self.factor(right)
                return (
                    first + (ts.TIGHT.deeper() if first.width + second.width > _LONGEST_UNBROKEN else Math()) + second
                )
            case Entry(args=(Applied(args=(function, *arguments)), position)):
                return ts.called(self._name(function).sub(self.number(position)).math(), *map(self, arguments))
            case Applied(args=(function, *arguments)):
                return ts.called(self._indexed(function, self._axes(function)), *map(self, arguments))
            case At() | Entry():
                return self._indexed(expr, self._axes(expr))
            case SumAlong() | ProductAlong():
                return self._along(expr)
            case InverseForm(args=(vector, matrix)):
                return ts.transposed(self.closed(vector)) + self.inverse(matrix) + ts.TIMES + self.factor(vector)
            case TraceOfRatio(args=(other, matrix)):
                return ts.called(
                    ts.word("tr"), (Math() if other == 1 else self(other) + ts.TIMES) + self.inverse(matrix)
                )
        return atom(r"\det ", "det ") + self.factor(expr.args[0])

    def factor(self, expr: sp.Basic) -> Math:
        return ts.bracketed(self(expr)) if expr.is_Add else self(expr)

    def closed(self, expr: sp.Basic) -> Math:
        """Ready to take a superscript."""
        if isinstance(expr, (sp.Add, sp.Mul, Dot)):
            return ts.bracketed(self(expr))
        return self.notation.closed(self(expr))

    def inverse(self, matrix: sp.Basic) -> Math:
        return self.notation.inverse(self.closed(matrix))

    def _along(self, expr: sp.Basic) -> Math:
        body, index, size = expr.args
        tex, text = (r"\sum", "Σ") if isinstance(expr, SumAlong) else (r"\prod", "Π")
        letter, last = self.number(index), None
        if body.has(index) and not body.has(At, Entry, SumAlong):  # the index is a number here, so its range matters
            letter, last = letter + atom("=0"), self.number(size - 1)
        sign = ts.scripted(atom(tex, text, 1.1), letter, last)
        inner = self.number(body)
        if body.is_Add or body.could_extract_minus_sign():
            inner = ts.bracketed(inner)
        return atom(rf"{{\textstyle{sign.tex}}} ", sign.text + " ", sign.width + 0.3) + inner.deeper()

    def _axes(self, array: sp.Basic) -> tuple[Plate, ...]:
        """The plates that no position has picked from yet."""
        if isinstance(array, (At, Entry)):
            return self._axes(array.args[0])[len(array.args) - 1 :]
        return self.notation.axes(array) if array.is_Symbol else ()

    def _indexed(self, array: sp.Basic, plates: tuple[Plate, ...]) -> Math:
        return self._name(array).sub(*(self.number(plate.index) for plate in plates)).math()

    def _name(self, expr: sp.Basic) -> Name:
        if isinstance(expr, (At, Entry)):
            return self._name(expr.args[0]).sub(*map(self.number, expr.args[1:]))
        return self.notation.name(expr)

    def _term(self, term: sp.Expr) -> tuple[bool, Math]:
        """Whether it is subtracted, and its size. A number among vectors stands for each entry."""
        negative = term.could_extract_minus_sign()
        size = -term if negative else term
        if size.is_number and size != 0:
            return negative, ts.ONES if size == 1 else self.number(size) + ts.SPACED + ts.ONES
        return negative, self.elementwise(size)


def _order(term: sp.Expr) -> tuple[bool, bool, bool]:
    """What is added, before what is subtracted; and Wx + b + 1."""
    return term.could_extract_minus_sign(), bool(term.is_number), not term.has(Dot)


def inner_products(form: sp.Expr) -> sp.Expr:
    """Σ aₖbₖ as aᵀb, where both are picked by labels."""

    def rule(body: sp.Expr, index: sp.Symbol, size: sp.Expr) -> sp.Expr:
        picked = body.is_Mul and len(body.args) == 2 and all(isinstance(factor, At) for factor in body.args)
        return Dot(*body.args) if picked and not body.has(index) else SumAlong(body, index, size)

    return form.replace(SumAlong, rule)


def with_products(expr: sp.Expr) -> sp.Expr:
    """A density in its familiar shape: exp(Σ yₖ log pₖ) as Π pₖ^yₖ, and exp(-½ log det Σ) as a power."""

    def rule(exponent: sp.Expr) -> sp.Expr:
        bodies: dict[tuple[sp.Expr, ...], sp.Expr] = {}
        powers, rest = [], []
        for term in sp.Add.make_args(exponent):
            factor, inner = term.as_independent(SumAlong, Determinant, as_Add=False)
            if isinstance(inner, SumAlong) and factor.is_number and inner.args[0].has(sp.log, sp.loggamma):
                bodies[inner.args[1:]] = bodies.get(inner.args[1:], 1) * _exponential(factor * inner.args[0])
            elif isinstance(inner, sp.log) and isinstance(inner.args[0], Determinant):
                powers.append(inner.args[0] ** factor)
            else:
                rest.append(term)
        return sp.Mul(sp.exp(sp.Add(*rest)), *powers, *(ProductAlong(body, *over) for over, body in bodies.items()))

    def joined(*factors: sp.Expr) -> sp.Expr:
        """SymPy keeps exp(a)·exp(b) apart or together as it likes, so they are joined first."""
        exponentials, others = sp.sift(factors, lambda factor: isinstance(factor, sp.exp), binary=True)
        return sp.Mul(*others, rule(sp.Add(*(factor.args[0] for factor in exponentials))))

    if not any(call.has(SumAlong, Determinant) for call in expr.atoms(sp.exp)):
        return expr
    return joined(*sp.Mul.make_args(expr))


def _exponential(term: sp.Expr) -> sp.Expr:
    """exp(term), where a logarithm among its factors cancels it."""
    for factor in sp.Mul.make_args(term):
        if isinstance(factor, sp.log):
            return factor.args[0] ** (term / factor)
        if isinstance(factor, sp.loggamma):
            return sp.gamma(factor.args[0]) ** (term / factor)
    return sp.exp(term)
