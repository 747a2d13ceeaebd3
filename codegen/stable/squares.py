"""Squares that cancel: against one another, against a Gaussian tail, or as the terms of one square written out."""

from itertools import combinations

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.context import Context, Mask, SpecialForm, factored, has_logarithm
from whyloss.derive.symbolic.expressions import tree_size

_LARGEST_TO_EXPAND = 80
FAR_TAIL = 3  # in standard deviations; nearer in, t² is too small to cancel many digits


class FarTail(p.Regime):
    label, about = (
        "far_tail",
        "Far in a Gaussian tail: log Φ(t) = -t²/2 + log(Mills ratio), with the squares cancelled.",
    )


def gaussian_tail(s: Context, flat: sp.Expr) -> SpecialForm | None:
    """log Φ(t) = -t²/2 + log(Mills ratio), far out, where the rest of the sum cancels some of that t²."""
    parts = (term.as_coeff_Mul() for term in sp.Add.make_args(flat))
    tails = [(multiple, call) for multiple, call in parts if isinstance(call, p.LogNdtr)]
    together = [tails] if len(tails) == 2 and tails[0][0] == -tails[1][0] else []
    for chosen in (*together, *([tail] for tail in tails)):
        first, *others = (-multiple * call.args[0] ** 2 / 2 for multiple, call in chosen)
        rest = flat + sp.Add(*map(s.value, others)) - sp.Add(*(multiple * call for multiple, call in chosen))
        if (merged := _merged(s, first, rest)) is not None:
            mills = sp.Add(*(multiple * p.LogMills(call.args[0]) for multiple, call in chosen))
            far = [p.Less(call.args[0], -FAR_TAIL) for _, call in chosen]
            return SpecialForm(p.All(*far) if others else far[0], s.tidy(merged + mills), FarTail)
    return None


def merge_squares(s: Context, flat: sp.Expr) -> sp.Expr | None:
    """(y - η)² - (a - η)² = (y - a)·(y + a - 2η), and whatever else a square cancels once it is multiplied out."""
    for term in sp.Add.make_args(flat):
        squared = [factor.base for factor in sp.Mul.make_args(term) if factor.is_Pow and factor.exp == 2]
        merged = _merged(s, term, flat - term) if any(base.is_Add for base in squared) else None
        if merged is not None and len(sp.Add.make_args(merged)) < len(flat.args):
            return merged
    return None


def _merged(s: Context, square: sp.Expr, rest: sp.Expr) -> sp.Expr | None:
    """square + rest, with the terms that cancel some of the square joined to it in one product."""
    if tree_size(square) > _LARGEST_TO_EXPAND:
        return None
    mask = Mask(_is_polynomial)

    def signs(term: sp.Expr) -> set[tuple[sp.Expr, bool]]:
        """Of each monomial: its moving part, or else all its symbols, and whether it is subtracted."""
        found = set()
        for part in sp.Add.make_args(sp.expand(_with_powers(term, mask))):
            number, monomial = part.as_coeff_Mul()
            moving = sp.Mul(*(factor for factor in sp.Mul.make_args(monomial) if s.moves(mask.lifted(factor))))
            found |= {(monomial if moving == 1 or not s.wide(mask.lifted(moving)) else moving, bool(number < 0))}
        return found

    others = [term for term in sp.Add.make_args(rest) if tree_size(term) <= _LARGEST_TO_EXPAND and not term.is_number]
    others = [term for term in others if term.free_symbols & square.free_symbols and not term.has(p.Where)]
    others = [term for term in others if not has_logarithm(term)]
    cancelling = {(core, not negative) for core, negative in signs(square) if core != 1} if others else set()
    opposed = [term for term in others if signs(term) & cancelling]
    if not opposed:
        return None
    total = sp.expand(_with_powers(sp.Add(square, *opposed), mask))
    # J lacks the constant that would have cancelled one of the terms, which is then left over.
    for spare in (sp.S.Zero, *(term for term in sp.Add.make_args(total) if not s.moves(mask.lifted(term)))):
        product = factored(total - spare)
        if not product.is_Add and all(len(part.args) <= 4 for part in product.atoms(sp.Add)):
            return rest - sp.Add(*opposed) + s.value(mask.lifted(product)) + s.value(mask.lifted(spare))
    return None


def _is_polynomial(node: sp.Expr) -> bool:
    return bool(
        node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer and (node.exp > 0 or not node.base.is_Add))
    )


def _with_powers(term: sp.Expr, mask: Mask) -> sp.Expr:
    """Masked, with e^(2η) as the square of e^η, and a root's square as its base."""

    def as_powers(exponent: sp.Expr) -> sp.Expr:
        parts = [part.as_coeff_Mul() for part in sp.Add.make_args(exponent)]
        return sp.Mul(*(p.Exp(core) ** count if count.is_Integer else p.Exp(count * core) for count, core in parts))

    def visit(node: sp.Expr) -> sp.Expr:
        if isinstance(node, p.Exp):
            return as_powers(node.args[0])
        return node.func(*map(visit, node.args)) if _is_polynomial(node) else node

    return mask(sp.expand(visit(term), deep=False, power_base=False, power_exp=False, log=False))


def perfect_square(s: Context, flat: sp.Expr) -> sp.Expr | None:
    """a + b - 2√(ab) = (√a - √b)²."""
    plain = [term for term in sp.Add.make_args(flat) if not has_logarithm(term) and not term.has(p.Where)]
    for sign in (1, -1) if len(plain) > 2 else ():
        added = [sign * term for term in plain if s.knowledge.nonnegative(sign * term)]
        taken = [-sign * term for term in plain if s.knowledge.nonnegative(-sign * term)]
        for a, b in combinations(added, 2):
            for cross in taken:
                if sp.expand_power_base(sp.expand(p.readable(cross**2 / (4 * a * b))), force=True) == 1:
                    common = sp.Mul(*(part for part in sp.Mul.make_args(a) if part in sp.Mul.make_args(b)))
                    roots = [sp.Mul(*(_root(s, part) for part in sp.Mul.make_args(side / common))) for side in (a, b)]
                    return flat - sign * (a + b - cross) + sign * common * (roots[0] - roots[1]) ** 2
    return None


def _root(s: Context, factor: sp.Expr) -> sp.Expr:
    if isinstance(factor, p.Exp):
        return p.Exp(factor.args[0] / 2)
    base, power = factor.as_base_exp()
    return base ** (power / 2) if s.knowledge.nonnegative(base) else sp.sqrt(factor)


def versine(s: Context, flat: sp.Expr) -> sp.Expr | None:
    """c - c·cos t = 2c·sin²(t/2)."""
    terms = sp.Add.make_args(flat)
    for term in terms:
        for call in sp.Mul.make_args(term):
            if isinstance(call, sp.cos) and -term / call in terms:
                return flat - term + term / call - 2 * term / call * sp.sin(sp.Mul(sp.S.Half, call.args[0])) ** 2
    return None
