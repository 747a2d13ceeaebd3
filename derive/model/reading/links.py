"""A function on the left of a statement, as in `log(mu) = w @ x` or `sigma^2 ~ InvGamma(a, b)`, and its inverse."""

import ast
from collections.abc import Callable

import sympy as sp

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.derive.model.syntax.statements import Statement
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.equations import roots

VALUE = fn.Auxiliary("value", real=True)  # of the left side

# The links that are known by name, each with its inverse.
NAMED_LINKS: dict[str, Callable[[sp.Expr], sp.Expr]] = {
    "logit": fn.sigmoid,
    "probit": fn.Phi,
    "cloglog": lambda value: 1 - sp.exp(-sp.exp(value)),
}


def named_link(line: Statement) -> tuple[str, ast.expr] | None:
    """The link that the left side calls by name, and its argument."""
    match line.left:
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in NAMED_LINKS:
            return name, argument
    return None


def inverse(left: sp.Expr, variable: sp.Symbol, line: Statement) -> sp.Expr:
    """The variable in terms of VALUE. Of two roots that differ only in sign, as a square has, the positive one."""
    plain = fn.Auxiliary("variable", real=True)
    left = left.xreplace({variable: plain})
    if isinstance(left, sp.log) and sp.cancel(left.args[0] - plain / (1 - plain)) == 0:
        return fn.sigmoid(VALUE)
    found = roots(left - VALUE, plain)
    if len(found) == 2 and found[0] == -found[1] and not left.has(sp.Abs):
        found = [root for root in found if not root.could_extract_minus_sign()]
    if len(found) != 1:
        raise WhylossError(
            f"The left side of {quoted(line.text)} cannot be solved for one value of {line.name}. "
            f"Put {line.name} alone on the left."
        )
    return found[0]
