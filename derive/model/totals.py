"""Sums and products over the rows or over a vector's elements, written once for a typical row or element."""

import sympy as sp

from whyloss.derive.symbolic.functions import Auxiliary


class SumOver(sp.Function):
    """SumOver(body, index)."""

    nargs = 2
    is_real = True


class ProductOver(sp.Function):
    """ProductOver(body, index)."""

    nargs = 2
    is_positive = True


class MaxOver(sp.Function):
    """MaxOver(body, index)."""

    is_real = True


class MinOver(sp.Function):
    """MinOver(body, index)."""

    is_real = True


class ElementOf(sp.Function):
    """ElementOf(row, index): one entry of a design row."""

    nargs = 2
    is_real = True


class Probability(Auxiliary):
    """A density before its formula is inserted: `likelihood`, `prior1`, `prior2`, ..., or `evidence`."""


EVIDENCE = Probability("evidence", positive=True)


def total(body: sp.Expr, index: sp.Symbol | None) -> sp.Expr:
    return body if index is None or body == 0 else SumOver(body, index)
