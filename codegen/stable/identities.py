"""Exact identities that turn a sum whose terms cancel into one that does not."""

from collections.abc import Callable

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.derive import functions as fn
from whyloss.derive.expressions import tree_size

_LARGEST_TO_FACTOR = 150

# f(x) + limit and limit - f(x) are both g(±x), a positive function with an accurate logarithm.
_SATURATING: dict[type, tuple[sp.Expr, Callable[[sp.Expr], sp.Expr]]] = {
    sp.erf: (sp.S.One, lambda x: 2 * fn.Phi(sp.sqrt(2) * x)),
    sp.tanh: (sp.S.One, lambda x: 2 * fn.sigmoid(2 * x)),
    sp.atan: (sp.pi / 2, lambda x: p.ArcCot(-x)),
}


def rewritten_sum(expr: sp.Add, wide: Callable[[sp.Expr], bool]) -> sp.Expr | None:
    """An equal expression whose logarithm is easier, or None."""
    for identity in (_saturation, _hyperbolic):
        if (found := identity(expr)) is not None:
            return found
    if wide(expr) and any(term.could_extract_minus_sign() for term in expr.args):
        return _complement_of_mixture(expr, wide) or _factored(expr)
    return None


def _saturation(expr: sp.Add) -> sp.Expr | None:
    """1 + erf(x) = 2Φ(√2x), and the like for differences, tanh and atan."""
    calls = [factor for term in expr.args for factor in sp.Mul.make_args(term) if factor.func in _SATURATING]
    for side in (1, -1) if calls else ():
        names = {call: sp.Dummy() for call in calls}
        shifted = sp.expand_mul(
            expr.xreplace({call: side * (names[call] - _SATURATING[call.func][0]) for call in calls})
        )
        if all(term.has(*names.values()) for term in sp.Add.make_args(shifted)):
            return shifted.xreplace(
                {name: _SATURATING[call.func][1](side * call.args[0]) for call, name in names.items()}
            )
    return None


def _hyperbolic(expr: sp.Add) -> sp.Expr | None:
    """1 - tanh²(x) = 1/cosh²(x), cosh(x) - 1 = 2sinh²(x/2), and x + √(1 + x²) = exp(asinh x)."""
    number, rest = expr.as_coeff_Add()
    ratio = rest / number if number else sp.S.Zero
    if (-ratio).is_Pow and isinstance((-ratio).base, sp.tanh) and (-ratio).exp == 2:
        return number / sp.cosh((-ratio).base.args[0]) ** 2
    if isinstance(-ratio, sp.cosh):
        return -2 * number * sp.sinh((-ratio).args[0] / 2) ** 2
    for root in expr.args:
        if root.is_Pow and root.exp == sp.S.Half and tree_size(expr) < _LARGEST_TO_FACTOR:
            x = expr - root
            if root.base - 1 in (x**2, (-x) ** 2):
                return sp.exp(sp.asinh(x))
    return None


def _complement_of_mixture(expr: sp.Add, wide: Callable[[sp.Expr], bool]) -> sp.Expr | None:
    """1 - Σ qₖ·Pₖ = Σ qₖ·(1 - Pₖ), where the shares qₖ sum to 1."""
    parts = [-term for term in expr.args if wide(term)]
    shares = [sp.Mul(*(factor for factor in sp.Mul.make_args(part) if not wide(factor))) for part in parts]
    if len(parts) < 2 or expr.as_coeff_Add()[0] != 1 or sp.expand(expr + sum(parts) - sum(shares)) != 0:
        return None
    return sp.Add(*(sp.Mul(share, 1 - part / share, evaluate=False) for share, part in zip(shares, parts, strict=True)))


def _factored(expr: sp.Add) -> sp.Expr | None:
    """1 - q - (1 - q)·P = (1 - q)·(1 - P), and a·P - a·Q = a·(P - Q)."""
    if tree_size(expr) > _LARGEST_TO_FACTOR:
        return None
    names: dict[sp.Expr, sp.Expr] = {}

    def masked(node: sp.Expr) -> sp.Expr:
        if node.is_Add or node.is_Mul or (node.is_Pow and node.exp in (2, -1, -2) and node.base.has(sp.Function)):
            return node.func(*map(masked, node.args))
        return node if node.is_Rational else names.setdefault(node, sp.Symbol(f"atom{len(names):03}"))

    product = sp.factor(masked(expr))
    if len([factor for factor in sp.Mul.make_args(product) if not factor.is_number]) < 2:
        return None
    if any(len(factor.args) > len(expr.args) for factor in product.atoms(sp.Add)):
        return None
    return product.xreplace({name: node for node, name in names.items()})
