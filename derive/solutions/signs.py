"""Shorter formulas with the same sign, and the conditions that are left once the known signs are used."""

from collections.abc import Iterable

import sympy as sp

from whyloss.derive.symbolic.domains import NON_NEGATIVE, POSITIVE, Requirement
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.tidying import as_polynomials, factored


def sign_of(expr: sp.Expr, knowledge: Knowledge) -> int:
    """1 or -1, and 0 where the sign is not known."""
    if knowledge.positive(expr):
        return 1
    return -1 if knowledge.positive(-expr) else 0


def stripped(expr: sp.Expr, knowledge: Knowledge) -> sp.Expr:
    """A formula with the sign of `expr`: one fraction, without the factors whose signs are known."""
    sign, kept = 1, []
    for factor in sp.Mul.make_args(factored(as_polynomials(expr, sp.together))):
        if factor.is_Pow and factor.exp.is_Integer:  # a denominator that may be 0 has no sign
            known = sign_of(factor.base, knowledge) ** abs(int(factor.exp))
        else:
            known = sign_of(factor, knowledge)
        if known:
            sign *= known
        elif factor.is_Pow and not factor.exp.is_Integer and knowledge.positive(factor.exp):
            kept.append(stripped(factor.base, knowledge))
        else:
            kept.append(factor)
    return sign * sp.Mul(*kept)


def above_zero(expr: sp.Expr, closed: bool = False) -> Requirement:
    return Requirement(expr, NON_NEGATIVE if closed else POSITIVE, "a condition of the closed form")


def is_met(need: Requirement, knowledge: Knowledge) -> bool:
    return knowledge.nonnegative(need.expr) if need.domain.lower_closed else knowledge.positive(need.expr)


def is_ruled_out(need: Requirement, knowledge: Knowledge) -> bool:
    return knowledge.positive(-need.expr) if need.domain.lower_closed else knowledge.nonnegative(-need.expr)


def open_questions(needs: Iterable[Requirement], knowledge: Knowledge) -> tuple[Requirement, ...]:
    """The conditions in their shortest forms, without those that follow from what is known or from earlier ones."""
    left: list[Requirement] = []
    for need in needs:
        if above_zero(need.expr) in knowledge.requirements or (need.expr.is_Add and is_met(need, knowledge)):
            continue
        short = stripped(need.expr, knowledge)
        for part in [above_zero(short, True)] if need.domain.lower_closed else _each_factor(short, knowledge):
            if not is_met(part, knowledge):
                left.append(part)
                knowledge = knowledge.given(part)
    return tuple(left)


def _each_factor(product: sp.Expr, knowledge: Knowledge) -> list[Requirement]:
    """A product is positive when its factors of one sign are not 0, and what is left has the right sign."""
    needs, rest = [], sp.S.One
    for factor in sp.Mul.make_args(product):
        base, power = factor.as_base_exp()
        sign = next((sign for sign in (1, -1) if knowledge.nonnegative(sign * base)), 0)
        if sign and power.is_Integer and not base.is_number:
            needs.append(above_zero(sign * base))
            factor = sp.Integer(sign) ** power
        elif power.is_Integer and not base.is_number:
            factor = base ** abs(power)
        rest *= factor
    return [*needs, above_zero(rest)]
