"""Products in which a factor that is exactly 0 meets one that is infinite."""

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.context import Context
from whyloss.derive.symbolic.calculus import derivative


def guard_zeros(s: Context, expr: sp.Expr, nonzero: frozenset[sp.Expr] = frozenset()) -> sp.Expr:
    """0·log 0 = 0: an outcome that was seen no times adds nothing, however unlikely it is. Likewise 0·e^(2η)."""
    if not expr.args or isinstance(expr, p.Condition):
        return expr
    if isinstance(expr, p.Where) and isinstance(test := expr.args[0], p.Equal) and test.args[1] == 0:
        return expr.func(test, s.guarded(expr.args[1], nonzero), s.guarded(expr.args[2], nonzero | {test.args[0]}))
    for factor in expr.args if expr.is_Mul else ():
        base, power = factor.as_base_exp()
        roots = [part.args[0] for part in sp.Mul.make_args(base) if isinstance(part, sp.Abs)]
        if roots and not power.is_Number and roots[0] not in nonzero and expr.has(p.LogAbs, sp.sign):  # |r|^q·log|r|
            return p.Where(p.Equal(roots[0], 0), 0, s.guarded(expr, nonzero | {roots[0]}))
        for log in (part for term in sp.Add.make_args(base) for part in sp.Mul.make_args(term) if power.is_positive):
            if _may_be_log_of_zero(s, log, nonzero) and any(_vanishes_with(s, other, log) for other in expr.args):
                return p.Where(p.Equal(log.args[0], 0), 0, s.guarded(expr, nonzero | {log.args[0]}))
        may_vanish = power.is_positive and not (s.moves(base) or s.knowledge.nonzero(base) or base in nonzero)
        if may_vanish and not s.may_be_infinite(base) and any(_may_swamp(s, other, base) for other in expr.args):
            return p.Where(p.Equal(base, 0), 0, s.guarded(expr, nonzero | {base}))
    return expr.func(*(s.guarded(argument, nonzero) for argument in expr.args))


def _may_be_log_of_zero(s: Context, log: sp.Expr, nonzero: frozenset[sp.Expr]) -> bool:
    if not (isinstance(log, p.LogAbs) or (isinstance(log, p.Log) and not s.moves(log))):
        return False
    return log.args[0] not in nonzero and not s.knowledge.nonzero(log.args[0]) and not s.wide(log.args[0])


def _vanishes_with(s: Context, expr: sp.Expr, log: sp.Expr) -> bool:
    """Whether each term has a factor exp(k·log x). At x = 0 that outweighs log x, for any k at which it is finite."""
    if isinstance(expr, p.Exp):
        power = expr.args[0].coeff(log)
        return power != 0 and not s.knowledge.nonnegative(-power)
    if expr.is_Mul:
        return any(_vanishes_with(s, factor, log) for factor in expr.args)
    if expr.is_Pow and expr.exp.is_positive:
        return _vanishes_with(s, expr.base, log)
    parts = expr.args if expr.is_Add else expr.args[1:] if isinstance(expr, p.Where) else ()
    return bool(parts) and all(part == 0 or _vanishes_with(s, part, log) for part in parts)


def _may_swamp(s: Context, factor: sp.Expr, multiplier: sp.Expr) -> bool:
    """Whether a factor can be infinite in floating point where its product with a zero multiplier should be 0."""
    if not isinstance(factor, p.Exp):
        return s.may_be_infinite(factor) and not isinstance(factor, p.Sigmoid)
    if not s.moves(factor):
        return False
    if s.knowledge.nonnegative(multiplier) or any(map(s.moves, factor.args[0].atoms(p.Primitive))):
        return True
    # A count or an exposure is often 0. Any other multiplier is guarded only against an exponent steeper than η.
    return any(abs(end.value) > 1 for x in s.variables for end in s.knowledge.range(derivative(factor.args[0], x)))
