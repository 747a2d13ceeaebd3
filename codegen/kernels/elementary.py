"""The last rewrite before sharing: spell equal things alike, so that they are computed once."""

from functools import cache
from itertools import combinations

import sympy as sp

from whyloss.codegen.kernels.row_terms import SIGN
from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.primitives import Group


class Decay(p.Primitive):
    """exp(-|t|), which softplus and sigmoid of ±t all share."""

    roles = ("logit",)


class LogisticGroup(Group):
    """A function of t that is written through exp(-|t|), so that it cannot overflow."""


class SoftplusGroup(LogisticGroup): ...


class SigmoidGroup(LogisticGroup): ...


class Variance(LogisticGroup):
    """sigmoid(t)·sigmoid(-t)."""


def elementary(expr: sp.Expr, response: sp.Symbol | None) -> sp.Expr:
    """Softplus and sigmoid through one shared exponential, and sums in one spelling. No derivative follows this."""

    def decay(t: sp.Expr) -> sp.Expr:
        factors = sp.Mul.make_args(visit(t))
        return Decay(sp.Mul(*(abs(factor) if factor.is_Number else factor for factor in factors if factor != SIGN)))

    @cache
    def visit(node: sp.Expr) -> sp.Expr:
        if not node.args or node.is_number:
            return node
        first = node.args[0]
        if isinstance(node, p.Softplus):
            t = visit(first)  # max(-t, 0) is -min(t, 0), whose minus joins the sum for nothing
            ramp = -p.Smaller(-t, 0) if _is_negated(t) else p.Larger(t, 0)
            return SoftplusGroup(ramp + p.Log1p(decay(first)))
        if isinstance(node, p.Sigmoid):
            positive = p.Less(-t, 0) if _is_negated(t := visit(first)) else p.Less(0, t)
            return SigmoidGroup(p.Larger(decay(first), positive) / Group(1 + decay(first)))
        if isinstance(node, Group):
            return visit(first)
        if isinstance(node, p.Regime):
            return p.Where(*map(visit, node.args))
        if isinstance(node, p.LogAddExp):
            return p.LogAddExp(*map(visit, node.args[:2]))
        if isinstance(node, sp.Abs):
            return sp.Abs((inner := visit(first)) * (-1 if inner.could_extract_minus_sign() else 1), evaluate=False)
        if node.is_Add:  # in brackets, so that 2·(y - η) and (y - η)² share their y - η
            multiple, total = _content(node, response)
            return multiple * Group(sp.Add(*map(visit, total.args)))
        sigmoids = [factor for factor in node.args if isinstance(factor, p.Sigmoid)] if node.is_Mul else []
        for one, other in combinations(sigmoids, 2):
            if (shared := decay(one.args[0])) == decay(other.args[0]):
                return visit(node / one / other) * Variance(shared / Group(1 + shared) ** 2)
        if isinstance(node, sp.sign) or (node.is_Pow and not node.exp.is_Integer):
            return node.func(*map(visit, node.args), evaluate=False)
        return node.func(*map(visit, node.args))

    return visit(expr)


def _is_negated(expr: sp.Expr) -> bool:
    return bool(expr.as_coeff_Mul()[0] == -1)


def _content(total: sp.Expr, response: sp.Symbol | None) -> tuple[sp.Expr, sp.Expr]:
    """(c, s) with total = c·s, and the same s for 2y - 2η as for η - y."""
    sizes = {abs(term.as_coeff_Mul()[0]) for term in total.args}
    multiple = sizes.pop() if len(sizes) == 1 and total.is_finite is not False else sp.S.One
    signs = {term.as_coeff_Mul()[1]: bool(term.as_coeff_Mul()[0] < 0) for term in total.args}
    if len(signs) != 2:
        negative = total.could_extract_minus_sign()
    elif response in signs:
        is_difference = len(set(signs.values())) == 2
        negative = signs[response] != is_difference  # η - y, and y + r
    else:
        negative = signs.get(sp.S.One, total.could_extract_minus_sign())
    multiple *= -1 if negative else 1
    return multiple, sp.Add(*(term / multiple for term in total.args))
