"""Derivatives of piecewise-smooth formulas, away from their kinks."""

from functools import lru_cache

import sympy as sp

from whyloss.derive.symbolic.functions import INFINITE


@lru_cache(maxsize=8192)
def derivative(expr: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """d expr/dx by the chain rule on each function's own `fdiff`. Unlike `sp.diff`, it yields no Dirac deltas."""
    if expr == x:
        return sp.S.One
    if not expr.args or x not in symbols_of(expr) or isinstance(expr, sp.sign):
        return sp.S.Zero
    if isinstance(expr, sp.Piecewise):
        return sp.Piecewise(*((derivative(value, x), condition) for value, condition in expr.args))
    if isinstance(expr, (sp.Derivative, sp.Subs)):  # of an incomplete gamma or beta function, in a shape
        return sp.Derivative(expr, x)
    if hasattr(expr, "derivative"):
        return expr.derivative(x)
    arguments = expr.args
    inner = [derivative(argument, x) for argument in arguments]
    if expr.is_Add:
        return sp.Add(*inner)
    if expr.is_Mul:
        return sp.Add(*(sp.Mul(*arguments[:i], d, *arguments[i + 1 :]) for i, d in enumerate(inner) if d != 0))
    if expr.is_Pow:
        base, exponent = arguments
        through_base = exponent * base ** (exponent - 1) * inner[0]
        return through_base if inner[1] == 0 else through_base + expr * sp.log(base) * inner[1]
    if isinstance(expr, (sp.Max, sp.Min)):
        return derivative(expr.rewrite(sp.Piecewise, deep=False), x)
    return sp.Add(*(expr.fdiff(i + 1) * d for i, d in enumerate(inner) if d != 0))


@lru_cache(maxsize=65536)
def symbols_of(expr: sp.Basic) -> frozenset[sp.Symbol]:
    """`free_symbols`, remembered for each subexpression."""
    return frozenset().union(*map(symbols_of, expr.args)) if expr.args else frozenset(expr.free_symbols)


def switches(expr: sp.Expr, variables: frozenset[sp.Symbol]) -> list[sp.Expr]:
    """The formulas in `variables` at whose zeros `expr` may have a kink or a jump."""
    found: list[sp.Expr] = []
    for node in sp.preorder_traversal(expr):
        if isinstance(node, (sp.Abs, sp.sign)):
            found.append(node.args[0])
        elif isinstance(node, (sp.Max, sp.Min)):
            found += [a - b for i, a in enumerate(node.args) for b in node.args[:i]]
        elif getattr(node, "is_Relational", False) and not node.has(INFINITE):  # nothing finite crosses inf
            found.append(node.lhs - node.rhs)
    return [switch for switch in dict.fromkeys(found) if symbols_of(switch) & variables]
