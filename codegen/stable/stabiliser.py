"""The rules, bound together with what is known of the symbols."""

from functools import cache, partial

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.context import Context
from whyloss.codegen.stable.functions import FUNCTIONS, PLAIN, Function
from whyloss.codegen.stable.logarithms import log_complement, log_magnitude, stable_log
from whyloss.codegen.stable.products import holds_decay, holds_growth
from whyloss.codegen.stable.sums import tidy
from whyloss.codegen.stable.values import stable_condition, stable_value
from whyloss.codegen.stable.zeros import guard_zeros
from whyloss.derive.symbolic.accumulated import Accumulated
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.domains import NON_NEGATIVE, POSITIVE, Requirement
from whyloss.derive.symbolic.knowledge import Knowledge


class Stabiliser(Context):
    def __init__(self, knowledge: Knowledge, variables: frozenset[sp.Symbol]) -> None:
        self.knowledge, self.variables = knowledge, variables
        # Expressions share most of their parts, so each rule visits a part once.
        self.value = cache(partial(stable_value, self))
        self.log = cache(partial(stable_log, self))
        self.log_complement = cache(partial(log_complement, self))
        self.log_magnitude = cache(partial(log_magnitude, self))
        self.tidy = cache(partial(tidy, self))
        self.condition = cache(partial(stable_condition, self))
        self.guarded = cache(partial(guard_zeros, self))
        self.holds_growth = cache(partial(holds_growth, self))
        self.holds_decay = cache(partial(holds_decay, self))
        self.may_be_infinite = cache(self._may_be_infinite)
        self.wide = cache(self._wide)

    def moves(self, expr: sp.Basic) -> bool:
        return not self.variables.isdisjoint(symbols_of(expr))

    def assuming(self, condition: sp.Basic) -> "Stabiliser":
        """The same rules, where an inequality is known to hold. Any other condition adds nothing."""
        if not isinstance(condition, (sp.Lt, sp.Le, sp.Gt, sp.Ge)):
            return self
        room = POSITIVE if condition.rel_op in "<>" else NON_NEGATIVE
        return Stabiliser(self.knowledge.given(Requirement(condition.gts - condition.lts, room, "")), self.variables)

    def record(self, expr: sp.Expr) -> Function:
        return FUNCTIONS.get(Accumulated if isinstance(expr, Accumulated) else expr.func, PLAIN)

    def _wide(self, expr: sp.Basic) -> bool:
        if expr.is_number:
            return False
        if self.record(expr).is_wide or (expr.is_Pow and not expr.exp.is_Number):
            return True
        if isinstance(expr, sp.Piecewise):
            return any(self.wide(case.expr) for case in expr.args)
        keeps_width = expr.is_Add or expr.is_Mul or expr.is_Pow or self.record(expr).keeps_width
        return keeps_width and any(map(self.wide, expr.args))

    def _may_be_infinite(self, expr: sp.Expr) -> bool:
        argument = expr.args[0] + int(isinstance(expr, p.Log1p)) if isinstance(expr, (p.Log, p.Log1p)) else sp.S.One
        if self.knowledge.range(argument).low == (0, True):
            return True
        if expr.is_Pow and expr.exp.is_negative and self.knowledge.range(expr.base).low == (0, True):
            return True
        return isinstance(expr, p.LogAbs) or any(map(self.may_be_infinite, expr.args))
