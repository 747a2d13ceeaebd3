"""The state that the stabilising rules share: what is known of the symbols, and what has been rewritten."""

from functools import cache, partial

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.logarithms import stable_log
from whyloss.codegen.stable.products import holds_decay, holds_growth
from whyloss.codegen.stable.sums import guard_zeros, tidy
from whyloss.codegen.stable.values import stable_condition, stable_value
from whyloss.derive import functions as fn
from whyloss.derive.calculus import symbols_of
from whyloss.derive.knowledge import Knowledge

_WIDE = (
    *(sp.exp, sp.cosh, sp.sinh, sp.erfc, sp.gamma, sp.beta, sp.binomial, sp.factorial, sp.besseli),
    *(fn.sigmoid, fn.softplus, fn.Phi, fn.gammainc, fn.betainc, p.Exp, p.Sigmoid, p.Softplus, p.ArcCot),
    *(p.LogNdtr, p.LogCloglog, p.Log1mExp),
)
_KEEPS_WIDTH = (sp.Add, sp.Mul, sp.Pow, sp.Abs, sp.atan, sp.asinh, sp.erf, sp.tanh, sp.sin, sp.log, p.Log1p)


class Stabiliser:
    """`variables` are the symbols that may be far out in a tail, and in which derivatives will be taken."""

    def __init__(self, knowledge: Knowledge, variables: frozenset[sp.Symbol]) -> None:
        self.knowledge, self.variables = knowledge, variables
        # Expressions share most of their parts, so each rule visits a part once.
        self.value = cache(partial(stable_value, self))
        self.log = cache(partial(stable_log, self))
        self.tidy = cache(partial(tidy, self))
        self.condition = cache(partial(stable_condition, self))
        self.guarded = cache(partial(guard_zeros, self))
        self.holds_growth = cache(partial(holds_growth, self))
        self.holds_decay = cache(partial(holds_decay, self))
        self.may_be_infinite = cache(self._may_be_infinite)
        self.wide = cache(self._wide)

    def moves(self, expr: sp.Basic) -> bool:
        return not self.variables.isdisjoint(symbols_of(expr))

    def _wide(self, expr: sp.Basic) -> bool:
        """Whether ordinary arguments can give `expr` a size near the ends of the floating-point range."""
        if expr.is_number:
            return False
        if isinstance(expr, _WIDE) or (expr.is_Pow and not expr.exp.is_Number):
            return True
        if isinstance(expr, sp.Piecewise):
            return any(self.wide(case.expr) for case in expr.args)
        return isinstance(expr, _KEEPS_WIDTH) and any(map(self.wide, expr.args))

    def _may_be_infinite(self, expr: sp.Expr) -> bool:
        """Whether a computed form holds the logarithm of something that may be exactly 0."""
        argument = expr.args[0] + int(isinstance(expr, p.Log1p)) if isinstance(expr, (p.Log, p.Log1p)) else sp.S.One
        if self.knowledge.range(argument).low == (0, True):
            return True
        return isinstance(expr, p.LogAbs) or any(map(self.may_be_infinite, expr.args))
