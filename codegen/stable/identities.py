"""Exact identities that turn a sum whose terms cancel into one that does not."""

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.context import Context, Mask, factored
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Sampler

_LARGEST_TO_FACTOR = 150


def _saturation(s: Context, expr: sp.Add) -> sp.Expr | None:
    """1 + erf(x) = 2Φ(√2x), and the like for differences, tanh and atan."""
    calls = [factor for term in expr.args for factor in sp.Mul.make_args(term) if s.record(factor).from_limit]
    for side in (1, -1) if calls else ():
        names = {call: sp.Dummy() for call in calls}
        shifted = sp.expand_mul(expr.xreplace({call: side * (names[call] - s.record(call).limit) for call in calls}))
        if all(term.has(*names.values()) for term in sp.Add.make_args(shifted)):
            return shifted.xreplace(
                {name: s.record(call).from_limit(side * call.args[0]) for call, name in names.items()}
            )
    return None


def _hyperbolic(s: Context, expr: sp.Add) -> sp.Expr | None:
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


def _may_cancel(s: Context, expr: sp.Add) -> bool:
    return s.wide(expr) and any(term.could_extract_minus_sign() for term in expr.args)


def _complement_of_mixture(s: Context, expr: sp.Add) -> sp.Expr | None:
    """1 - Σ qₖ·Pₖ = Σ qₖ·(1 - Pₖ), where the shares qₖ sum to 1."""
    parts = [-term for term in expr.args if s.wide(term)] if _may_cancel(s, expr) else []
    shares = [sp.Mul(*(factor for factor in sp.Mul.make_args(part) if not s.wide(factor))) for part in parts]
    if len(parts) < 2 or expr.as_coeff_Add()[0] != 1 or sp.expand(expr + sum(parts) - sum(shares)) != 0:
        return None
    return sp.Add(*(sp.Mul(share, 1 - part / share, evaluate=False) for share, part in zip(shares, parts, strict=True)))


def _common_factor(s: Context, expr: sp.Add) -> sp.Expr | None:
    """1 - q - (1 - q)·P = (1 - q)·(1 - P), and a·P - a·Q = a·(P - Q)."""
    if not _may_cancel(s, expr) or tree_size(expr) > _LARGEST_TO_FACTOR:
        return None
    mask = Mask(
        lambda node: (
            node.is_Add or node.is_Mul or (node.is_Pow and node.exp in (2, -1, -2) and node.base.has(sp.Function))
        )
    )
    product = factored(mask(expr))
    if len([factor for factor in sp.Mul.make_args(product) if not factor.is_number]) < 2:
        return None
    if any(len(factor.args) > len(expr.args) for factor in product.atoms(sp.Add)):
        return None
    return mask.lifted(product)


IDENTITIES = (_saturation, _hyperbolic, _complement_of_mixture, _common_factor)


def is_identity(s: Context, left: sp.Expr, right: sp.Expr) -> bool:
    """Tested at two random points, since SymPy cannot be relied on to simplify the difference."""
    used = left.free_symbols | right.free_symbols
    domains = {symbol: domain for symbol, domain in s.knowledge.domains.items() if symbol in used}
    sampler = Sampler(domains, [need for need in s.knowledge.requirements if need.free_symbols <= used])
    try:
        with mp.workprec(160):
            points = [Point(sampler.draw()) for _ in range(2)]
            return all(abs(point(p.readable(left)) / point(p.readable(right)) - 1) < 1e-30 for point in points)
    except (Undefined, WhylossError, ZeroDivisionError):
        return False
