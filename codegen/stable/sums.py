"""Sums of logarithms: cancel on paper what would otherwise cancel in floating point."""

from __future__ import annotations

from itertools import permutations
from typing import TYPE_CHECKING

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.derive.calculus import derivative
from whyloss.derive.expressions import tree_size

if TYPE_CHECKING:
    from whyloss.codegen.stable.stabiliser import Stabiliser

_LARGEST_TO_EXPAND = 150
_LOGARITHMS = (
    *(p.Log, p.LogAbs, p.Log1p, p.Softplus, p.LogAddExp, p.Log1mExp, p.LogCosh),
    *(p.LogNdtr, p.LogMills, p.LogExprel, p.LogCloglog, p.LogSoftplus, p.LogGamma, p.LogRising, p.Entry),
)


class GammaOf(p.Primitive):
    """log Γ of a formula in its readable form, waiting to be paired with another."""


def scaled(factor: sp.Expr, total: sp.Expr) -> sp.Expr:
    return sp.Add(*(factor * term for term in sp.Add.make_args(total)))


def tidy(s: Stabiliser, expr: sp.Expr) -> sp.Expr:
    """The same sum with its log-gammas paired, its softplus terms turned the stable way, and like terms gathered."""
    flat = _monomials(expr)
    if flat.has(GammaOf):
        flat = _monomials(_pair_gammas(s, flat))
    if (lifted := _lifted(s, flat)) is not None:
        return lifted
    while (turned := _turn_one(s, flat)) is not None:
        flat = turned
    return _without_gaussian_tail(s, _align_softplus(s, flat))


def _is_logarithm(expr: sp.Expr) -> bool:
    return isinstance(expr, (*_LOGARITHMS, GammaOf))


def _monomials(expr: sp.Expr) -> sp.Expr:
    """Multiplied out, except for residuals such as y - η, which must be subtracted before they are scaled."""
    terms = []
    for term in sp.Add.make_args(expr):
        factors = sp.Mul.make_args(term)
        sums = [factor for factor in factors if factor.is_Add]
        opened = [total for total in sums if not _is_residual(total) or any(map(_is_logarithm, factors))]
        if len(sums) == 1 and opened:
            rest = sp.Mul(*(factor for factor in factors if factor is not sums[0]))
            terms.append(_monomials(scaled(rest, sums[0])))
        else:
            for total in sums:
                if total.could_extract_minus_sign():
                    term = sp.Mul(-1, -total, *(factor for factor in sp.Mul.make_args(term) if factor != total))
            terms.append(term)
    return sp.Add(*terms)


def _is_residual(total: sp.Expr) -> bool:
    symbolic = [term for term in total.args if not term.is_number]
    signs = {term.could_extract_minus_sign() for term in symbolic}
    return len(signs) == 2 and not any(_is_logarithm(factor) for term in symbolic for factor in sp.Mul.make_args(term))


def _lifted(s: Stabiliser, flat: sp.Expr) -> sp.Expr | None:
    """The sum taken inside a choice, where a huge term of one branch cancels against a term outside it."""

    def huge_terms(term: sp.Expr) -> set[sp.Expr]:
        multiple, core = term.as_coeff_Mul()
        if isinstance(core, p.Where):
            inner = (part for branch in core.args[1:] for part in sp.Add.make_args(branch))
            return {multiple * found for part in inner for found in huge_terms(part)}
        return {term} if s.moves(term) and any(isinstance(part, p.Exp) for part in sp.Mul.make_args(term)) else set()

    terms = sp.Add.make_args(flat)
    choices = {term: core for term in terms if isinstance(core := term.as_coeff_Mul()[1], p.Where)}
    for term, choice in choices.items():
        if any(-part in huge_terms(other) for part in huge_terms(term) for other in terms if other != term):
            test = choice.args[0]
            alike = [other for other in choices.values() if other.args[0] == test]
            return p.Where(test, *(s.tidy(flat.xreplace({one: one.args[side] for one in alike})) for side in (1, 2)))
    return None


def _turn_one(s: Stabiliser, flat: sp.Expr) -> sp.Expr | None:
    """m·softplus(t) - m·t = m·softplus(-t), and the like for log(eᵃ + eᵇ)."""
    terms = set(sp.Add.make_args(flat))

    def cancels(multiple: sp.Expr, part: sp.Expr) -> bool:
        needed = [term for term in sp.Add.make_args(part) if s.moves(term) or s.may_be_infinite(term)]
        # A residual (y - η)/s moves as a whole; of log y - η, the term in η is enough.
        return (
            any(map(s.moves, needed)) and set(sp.Add.make_args(_monomials(scaled(-multiple, sp.Add(*needed))))) <= terms
        )

    for term in sp.Add.make_args(flat):
        for call in sp.Mul.make_args(term):
            if isinstance(call, p.Softplus):
                t, multiple = call.args[0], term / call
                mirror = p.Softplus(s.tidy(-t))
                if -multiple * mirror in terms or cancels(multiple, t):
                    return flat - term + _monomials(scaled(multiple, t + mirror))
            elif isinstance(call, p.LogAddExp):
                (a, b, gap), multiple = call.args, term / call
                for base, rest in ((a, -gap), (b, gap)):
                    if cancels(multiple, base):
                        return flat - term + _monomials(scaled(multiple, base + p.Softplus(s.tidy(rest))))
    return None


def _align_softplus(s: Stabiliser, flat: sp.Expr) -> sp.Expr:
    """softplus(t + c) = softplus(t) + log1p(expm1(c)·sigmoid(t)) for c ≥ 0, where the two are subtracted."""
    signs: dict[sp.Expr, set[bool]] = {}
    for term in sp.Add.make_args(flat):
        for call in sp.Mul.make_args(term):
            if isinstance(call, p.Softplus) and s.moves(call) and not s.moves(term / call):
                signs.setdefault(call, set()).add(term.could_extract_minus_sign())
    for high, low in permutations(signs, 2):
        gap = high.args[0] - low.args[0]
        if (
            signs[high] != signs[low]
            and not s.moves(gap)
            and s.knowledge.range(gap).low.value >= 0
            and gap.has(p.Log1p)
        ):
            return _monomials(flat.xreplace({high: low + p.Log1p(p.Expm1(gap) * p.Sigmoid(low.args[0]))}))
    return flat


def _without_gaussian_tail(s: Stabiliser, flat: sp.Expr) -> sp.Expr:
    """log Φ(t) = -t²/2 + log(Mills ratio), for t < 0, where the rest of the sum cancels a t² that can be huge."""

    def huge(expr: sp.Expr) -> set[sp.Expr]:
        return {term for term in sp.Add.make_args(expr) if s.wide(term) and s.moves(term)}

    for term in sp.Add.make_args(flat):
        multiple, call = term.as_coeff_Mul()
        if isinstance(call, p.LogNdtr) and s.wide(t := call.args[0]) and tree_size(flat) < _LARGEST_TO_EXPAND:
            plain = sp.Add(*(other for other in sp.Add.make_args(flat) if not other.has(*_LOGARITHMS)))
            square, opened = (_expanded(s, part) for part in (-multiple * t**2 / 2, plain))
            if any(-part in huge(opened) for part in huge(square)):
                scaled_tail = flat - term - plain + opened + square + multiple * p.LogMills(t)
                return p.Where(p.Less(t, 0), _gathered(s, scaled_tail), _gathered(s, flat))
    return _gathered(s, flat)


def _expanded(s: Stabiliser, expr: sp.Expr) -> sp.Expr:
    return s.value(sp.expand(expr, deep=True, power_exp=False, power_base=False, log=False))


def _gathered(s: Stabiliser, flat: sp.Expr) -> sp.Expr:
    """m·f - y·f = (m - y)·f, which is exactly 0 when it should be."""
    groups: dict[sp.Expr, list[sp.Expr]] = {}
    for term in sp.Add.make_args(flat):
        factors = sp.Mul.make_args(term)
        core = sp.Mul(*filter(_is_logarithm, factors))
        if core == 1 or any(isinstance(factor, p.Exp) and s.moves(factor) for factor in factors):
            core = sp.Mul(*(factor for factor in factors if s.moves(factor) or _is_logarithm(factor)))
        groups.setdefault(core, []).append(
            sp.Mul(*(factor for factor in factors if factor not in sp.Mul.make_args(core)))
        )
    return sp.Add(*(sp.Add(*coefficients) * core for core, coefficients in groups.items()))


def _pair_gammas(s: Stabiliser, flat: sp.Expr) -> sp.Expr:
    """Γ(a + b)/Γ(a) by a Stirling difference, after log Γ(a) = log Γ(a + 1) - log a wherever a can be tiny."""
    done, counts = [], dict[sp.Expr, sp.Expr]()
    for term in sp.Add.make_args(flat):
        count, call = term.as_coeff_Mul()
        if not isinstance(call, GammaOf):
            done.append(term.replace(GammaOf, lambda a: s.tidy(GammaOf(a))))
            continue
        argument = call.args[0]
        opened = sp.Add(*(sp.expand_mul(part, deep=False) for part in sp.Add.make_args(argument)))
        argument = argument if s.wide(opened) else opened
        if s.wide(argument) and s.moves(argument) and s.knowledge.range(argument).low.value == 0:
            done.append(scaled(-count, s.log(argument)))
            argument += 1
        counts[argument] = counts.get(argument, 0) + count

    def single(a: sp.Expr) -> sp.Expr:
        return sp.loggamma(a) if a.is_number else p.LogGamma(s.value(a))

    def ratio(top: sp.Expr, bottom: sp.Expr) -> sp.Expr:
        t, step = s.tidy(s.log(bottom)), s.value(top - bottom)
        return p.LogRising(t, step) + scaled(step, t)

    def rank(top: sp.Expr, bottom: sp.Expr) -> tuple[bool, bool]:
        return s.moves(top - bottom), not s.knowledge.integer(top - bottom)

    def related(top: sp.Expr, bottom: sp.Expr) -> bool:
        shorter = tree_size(top - bottom) < tree_size(top) + tree_size(bottom) - 1
        return (
            not bottom.is_number and shorter and s.knowledge.nonnegative(top - bottom) and s.knowledge.positive(bottom)
        )

    while pairs := [(a, b) for a in counts for b in counts if counts[a] == -counts[b] != 0 and related(a, b)]:
        top, bottom = min(
            pairs, key=lambda pair: (rank(*pair), tree_size(pair[0] - pair[1]), sp.default_sort_key(pair))
        )
        count, paired = counts.pop(top), ratio(top, bottom)
        del counts[bottom]
        # In a beta function or a binomial coefficient, either argument below may be the large one.
        for other in counts:
            if (
                (top, other) in pairs
                and (top - bottom - other).is_number
                and rank(top, other)[1] == rank(top, bottom)[1]
            ):
                branches = s.tidy(paired - single(other)), s.tidy(ratio(top, other) - single(bottom))
                paired = p.Where(p.LessEqual(s.value(other), s.value(bottom)), *branches)
                del counts[other]
                break
        done.append(scaled(count, paired))
    return sp.Add(*done, *(count * single(argument) for argument, count in counts.items()))


def guard_zeros(s: Stabiliser, expr: sp.Expr, nonzero: frozenset[sp.Expr] = frozenset()) -> sp.Expr:
    """0·log 0 = 0: an outcome that was seen no times adds nothing, however unlikely it is. Likewise 0·e^(2η)."""
    if not expr.args or isinstance(expr, p.Condition):
        return expr
    if isinstance(expr, p.Where) and isinstance(test := expr.args[0], p.Equal) and test.args[1] == 0:
        return p.Where(test, s.guarded(expr.args[1], nonzero), s.guarded(expr.args[2], nonzero | {test.args[0]}))
    for factor in expr.args if expr.is_Mul else ():
        base, power = factor.as_base_exp()
        roots = [part.args[0] for part in sp.Mul.make_args(base) if isinstance(part, sp.Abs)]
        if roots and not power.is_Number and roots[0] not in nonzero and expr.has(p.LogAbs, sp.sign):  # |r|^q·log|r|
            return p.Where(p.Equal(roots[0], 0), 0, s.guarded(expr, nonzero | {roots[0]}))
        may_vanish = power.is_positive and not (s.moves(base) or s.knowledge.nonzero(base) or base in nonzero)
        if may_vanish and not s.may_be_infinite(base) and any(_may_swamp(s, other, base) for other in expr.args):
            return p.Where(p.Equal(base, 0), 0, s.guarded(expr, nonzero | {base}))
    return expr.func(*(s.guarded(argument, nonzero) for argument in expr.args))


def _may_swamp(s: Stabiliser, factor: sp.Expr, multiplier: sp.Expr) -> bool:
    """Whether a factor can be infinite in floating point where its product with a zero multiplier should be 0."""
    if not isinstance(factor, p.Exp):
        return s.may_be_infinite(factor) and not isinstance(factor, p.Sigmoid)
    if not s.moves(factor):
        return False
    if s.knowledge.nonnegative(multiplier) or any(map(s.moves, factor.args[0].atoms(p.Primitive))):
        return True
    # A count or an exposure is often 0. Any other multiplier is guarded only against an exponent steeper than η.
    return any(abs(end.value) > 1 for x in s.variables for end in s.knowledge.range(derivative(factor.args[0], x)))
