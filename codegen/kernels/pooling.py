"""Where only the rows' total is wanted, Σ c·log(1 + u) is c·log Π(1 + u), and many rows share one logarithm."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import sympy as sp

from whyloss.codegen.kernels.kernel import Branch, Kernel, Stage
from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.primitives import Group
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.functions import Auxiliary

POOLED = Auxiliary("pooled")  # the caller's word that it only adds up the values


class PooledLog1p(p.Primitive):
    """Of (u, POOLED)."""

    routine = "_pooled_log1p"


def pooled(kernel: Branch | Kernel, per_row: Collection[sp.Symbol]) -> Branch | Kernel:
    """`kernel`, with each log1p pooled that enters only its value, and with the same factor in every row."""
    if isinstance(kernel, Branch):
        return replace(kernel, if_true=pooled(kernel.if_true, per_row), if_false=pooled(kernel.if_false, per_row))
    value, *derivatives = kernel.stages
    definitions, varying = dict(value.statements), set(per_row)
    for symbol, expr in value.statements:
        varying |= {symbol} if varying & symbols_of(expr) else set()
    everything = [part for stage in kernel.stages for part in (*dict(stage.statements).values(), *stage.results)]
    uses = Counter(node for node in sp.preorder_traversal(sp.Tuple(*everything)) if node.is_Symbol)

    def visit(expr: sp.Expr) -> sp.Expr:
        moving = [part for part in expr.args if varying & symbols_of(part)]
        if isinstance(expr, p.Log1p) and moving:
            return PooledLog1p(*expr.args, POOLED)
        if expr in definitions and uses[expr] == 1:
            definitions[expr] = visit(definitions[expr])
        elif expr.is_Add or isinstance(expr, Group) or (expr.is_Mul and len(moving) == 1):
            parts = tuple(map(visit, expr.args))
            return expr if parts == expr.args else expr.func(*parts)
        return expr

    results = tuple(map(visit, value.results))
    return Kernel((Stage(tuple(definitions.items()), results), *derivatives))
