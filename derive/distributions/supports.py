"""A support that is given as a condition on the variable, such as 1 + xi*z > 0."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import replace

import sympy as sp

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.derive.symbolic.calculus import derivative
from whyloss.derive.symbolic.domains import REAL, Domain
from whyloss.derive.symbolic.equations import roots
from whyloss.derive.symbolic.expressions import Reader, syntax_tree
from whyloss.derive.symbolic.functions import where
from whyloss.derive.symbolic.knowledge import Knowledge


def is_condition(text: str) -> bool:
    try:
        return isinstance(syntax_tree(text), (ast.Compare, ast.BoolOp))
    except WhylossError:
        return False  # such as [0, inf), which is no expression


def interval_where(
    text: str, y: sp.Symbol, lookup: Callable[[str], sp.Expr], parameters: Mapping[sp.Symbol, Domain]
) -> Domain:
    """The interval of y in which some inequalities all hold. Each must change once as y grows."""
    condition = Reader(lookup).condition(syntax_tree(text))
    inequalities = condition.args if isinstance(condition, sp.And) else (condition,)
    if not all(isinstance(part, (sp.Lt, sp.Le, sp.Gt, sp.Ge)) and part.has(y) for part in inequalities):
        raise WhylossError(f"the support {quoted(text)} must be inequalities in {y}, joined by `and`.")
    support = REAL
    # Those free of parameters come first, since they may settle the direction of the others.
    for inequality in sorted(inequalities, key=lambda part: (len(part.free_symbols), sp.default_sort_key(part))):
        knowledge = Knowledge({**parameters, y: support.numeric_part()})
        support = _narrowed(support, inequality, y, knowledge)
    return support


def _narrowed(support: Domain, inequality: sp.Rel, y: sp.Symbol, knowledge: Knowledge) -> Domain:
    gap, closed = inequality.gts - inequality.lts, inequality.rel_op in ("<=", ">=")
    factors = sp.Mul.make_args(sp.factor_terms(derivative(gap, y)))
    direction = sp.Mul(*(factor for factor in factors if not knowledge.positive(factor)))
    edges = roots(gap, y)
    if len(edges) != 1 or direction.has(y):
        raise WhylossError(f"{inequality} was not solved for {y}. Give the support as an interval, such as (a, b).")
    edge = sp.expand_mul(edges[0])
    # An edge that lies outside the interval so far bounds nothing.
    may_rise = not knowledge.nonnegative(-direction) and not _beyond(support.lower - edge, direction, knowledge)
    may_fall = not knowledge.nonnegative(direction) and not _beyond(edge - support.upper, -direction, knowledge)
    if may_rise:
        lower = edge if knowledge.positive(direction) else where(direction > 0, edge, -sp.oo)
        support = replace(support, lower=_tighter(sp.Max, support.lower, lower), lower_closed=closed)
    if may_fall:
        upper = edge if knowledge.positive(-direction) else where(direction < 0, edge, sp.oo)
        support = replace(support, upper=_tighter(sp.Min, support.upper, upper), upper_closed=closed)
    return support


def _beyond(distance: sp.Expr, direction: sp.Expr, knowledge: Knowledge) -> bool:
    """Whether `distance` is positive wherever `direction` is."""
    return distance.is_finite is not False and knowledge.positive(sp.factor_terms(distance * direction))


def _tighter(choose: type, end: sp.Expr, other: sp.Expr) -> sp.Expr:
    return other if end.is_infinite else choose(end, other)
