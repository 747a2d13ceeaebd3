"""The last rules, for sums that differentiation leaves behind."""

from collections.abc import Callable, Sequence
from itertools import permutations

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.context import Context, Mask, factored, with_sums
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.expressions import tree_size

_LARGEST_TO_FACTOR = 120


def collected(s: Context, expr: sp.Expr) -> sp.Expr:
    """r·f + y·f = (r + y)·f, and then the same for terms that share their sigmoids."""

    def gathered(terms: Sequence[sp.Expr], common: Callable[[sp.Expr], bool]) -> sp.Expr:
        groups: dict[sp.Expr, list[sp.Expr]] = {}
        for term in terms:
            shared, rest = sp.sift(sp.Mul.make_args(term), common, binary=True)
            groups.setdefault(sp.Mul(*shared), []).append(sp.Mul(*rest))
        return sp.Add(*(sp.Add(*rests) * shared for shared, rests in groups.items()))

    def in_each_case(term: sp.Expr) -> sp.Expr:
        multiple, core = term.as_coeff_Mul()
        if not (isinstance(core, p.Where) and s.moves(core.args[0])):
            return term
        return multiple * core.func(core.args[0], *(collected(s, branch) for branch in core.args[1:]))

    if not expr.is_Add:
        return in_each_case(expr)
    terms = _small_differences(s, _complemented(s, _turned_sigmoids(s, [*map(in_each_case, expr.args)])))
    once = gathered(_over_one_denominator(terms), s.moves)
    return gathered(_one_fraction(s, list(sp.Add.make_args(once))), lambda factor: isinstance(factor, p.Sigmoid))


def _complemented(s: Context, terms: list[sp.Expr]) -> list[sp.Expr]:
    """c - c·sigmoid(t) = c·sigmoid(-t), where c grows as an unknown scale shrinks."""
    for base, term in permutations(terms, 2):
        if _has_unknown_below(s, base) and isinstance(call := -term / base, p.Sigmoid):
            rest = [other for other in terms if other not in (base, term)]
            return _complemented(s, [*rest, base * p.Sigmoid(s.tidy(-call.args[0]))])
    return terms


def _over_one_denominator(terms: list[sp.Expr]) -> list[sp.Expr]:
    """a/(1 + u) + k·a·u/(1 + u)² = a·(1 + (1 + k)·u)/(1 + u)², whose two halves would cancel for large u."""
    for first, second in permutations(terms, 2):
        for factor in sp.Mul.make_args(first):
            below = factor.as_base_exp()[0]
            if factor == 1 / below and below.as_coeff_Add()[0] == 1 and below**-2 in sp.Mul.make_args(second):
                multiple = sp.signsimp(sp.factor_terms(second * below / first / (below - 1)))
                if multiple.is_Number:
                    rest = [term for term in terms if term not in (first, second)]
                    return _over_one_denominator([*rest, first * (1 + (1 + multiple) * (below - 1)) / below])
    return terms


def _has_unknown_below(s: Context, term: sp.Expr, times: int = 1) -> bool:
    powers = (part.as_base_exp() for part in sp.Mul.make_args(term))
    return any(base in s.variables and power.is_Number and power <= -times for base, power in powers)


def _is_guarded_fraction(term: sp.Expr) -> bool:
    return isinstance(term, p.Where) and term.args[1] == 0 and not term.args[2].has(sp.Function)


def _one_fraction(s: Context, terms: list[sp.Expr]) -> list[sp.Expr]:
    """(y - μ)²/μ³ + (y - μ)/μ² = y·(y - μ)/μ³: fractions that cancel where an unknown is tiny or huge."""
    if guarded := next((term for term in terms if _is_guarded_fraction(term)), None):
        others = [term for term in terms if term != guarded]
        if len(joined := _one_fraction(s, [guarded.args[2], *others])) < len(terms):
            return [p.Where(guarded.args[0], sp.Add(*others), sp.Add(*joined))]
    fractions, rest = sp.sift(terms, lambda term: not term.has(sp.Function) and s.moves(term), binary=True)
    if (factored_whole := _factored_fractions(s, fractions)) is not None:
        return [*factored_whole, *rest]
    # Fractions in the same symbols most likely come from one term of the loss.
    groups = sp.sift(fractions, lambda term: symbols_of(term) & s.variables).values()
    if len(groups) == 1:
        return terms
    return [*(term for group in groups for term in _factored_fractions(s, group) or group), *rest]


def _factored_fractions(s: Context, fractions: list[sp.Expr]) -> list[sp.Expr] | None:
    total = sp.Add(*fractions)
    has_sums = any(s.moves(part) for term in fractions for part in term.atoms(sp.Add))
    # Each further denominator multiplies the work of factoring, and the result would be too long to use.
    below = {power.base for power in total.atoms(sp.Pow) if power.base.is_Add and power.exp.is_negative}
    if len(fractions) < 2 or not has_sums or len(below) > 2 or tree_size(total) > _LARGEST_TO_FACTOR:
        return None
    if not any(_has_unknown_below(s, term, times=2) for term in fractions):
        return None
    for spare in (sp.S.Zero, *fractions):
        mask = Mask(lambda node: s.moves(node) and bool(node.args))  # n - y is exact, and stays whole
        product = factored(mask(total - spare))
        # A long sum would be a residual multiplied out, which cancels by itself.
        if all(len(part.args) <= 3 for part in product.atoms(sp.Add)) and (total - spare).is_Add:
            return [mask.lifted(product), *([spare] if spare else [])]
    return None


def _turned_sigmoids(s: Context, terms: list[sp.Expr]) -> list[sp.Expr]:
    """(r + y)·sigmoid(t) - y = r·sigmoid(t) - y·sigmoid(-t), for a count y that can be huge."""
    for base, term in permutations(terms, 2):
        for call in sp.Mul.make_args(term) if base.free_symbols and not s.moves(base) else ():
            if isinstance(call, p.Sigmoid) and -base in sp.Add.make_args(term / call):
                rest = [other for other in terms if other not in (base, term)]
                return [*rest, (term / call + base) * call, base * p.Sigmoid(s.tidy(-call.args[0]))]
    return terms


def _small_differences(s: Context, terms: list[sp.Expr]) -> list[sp.Expr]:
    """c·eᵘ - c = c·expm1(u) and 2c·sigmoid(u) - c = c·tanh(u/2), where c grows as an unknown scale shrinks."""
    for base, term in permutations(terms, 2):
        if _has_unknown_below(s, base):
            count, call = (-term / base).as_coeff_Mul()
            rest = [other for other in terms if other not in (base, term)]
            if count == 1 and isinstance(call, p.Exp):
                return _small_differences(s, [*rest, -base * p.Expm1(call.args[0])])
            if count == 2 and isinstance(call, p.Sigmoid):
                return _small_differences(s, [*rest, -base * p.Tanh(call.args[0] / 2)])
    return terms


def is_share(loss: sp.Expr, x: sp.Symbol) -> bool:
    """Whether x enters only as -log(a + b·x), as a mixture's share does. The curvature is then the slope squared."""
    moving = [term for term in sp.Add.make_args(loss) if term.has(x)]
    if len(moving) != 1 or not isinstance(-moving[0], sp.log):
        return False
    total = (-moving[0]).args[0]
    return (
        total.is_Add
        and total.has(sp.Function)
        and not switches(total, frozenset([x]))
        and not derivative(total, x).has(x)
    )


def whole_numbers_first(s: Context, expr: sp.Expr) -> sp.Expr:
    """b + n - y = b + (n - y), since whole numbers subtract exactly and b + n may have lost b."""

    def bracketed(total: sp.Expr) -> sp.Expr:
        whole, rest = sp.sift(total.args, s.knowledge.integer, binary=True)
        signs = {term.could_extract_minus_sign() for term in whole if not term.is_number}
        return sp.Add(p.Group(sp.Add(*whole)), *rest) if rest and len(signs) == 2 else total

    return with_sums(bracketed, expr)
