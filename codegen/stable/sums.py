"""Sums of logarithms: cancel on paper what would otherwise cancel in floating point."""

from itertools import combinations, filterfalse, permutations

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.context import (
    Context,
    SpecialForm,
    first_result,
    has_logarithm,
    in_order,
    is_logarithm,
    merged_logs,
    scaled,
    with_sums,
)
from whyloss.codegen.stable.gammas import pair_gammas
from whyloss.codegen.stable.saddle import has_saddle_terms, saddle_point
from whyloss.codegen.stable.squares import gaussian_tail, merge_squares, perfect_square, versine


def tidy(s: Context, expr: sp.Expr) -> sp.Expr:
    flat = monomials(expr)
    if (lifted := first_result((_lift_regime, _lift_gammas), s, flat)) is not None:
        return lifted
    return with_saddle_point(s, flat, saddle_point(s, flat) if has_saddle_terms(flat) else None)


def with_saddle_point(s: Context, flat: sp.Expr, saddle: SpecialForm | None) -> sp.Expr:
    if flat.has(p.GammaOf):
        usual = s.tidy(pair_gammas(s, flat, steps_are_small=saddle is not None and saddle.takes_all_large))
    else:
        usual = _cancelled(s, flat)
    return usual if saddle is None else saddle.beside(usual)


def _cancelled(s: Context, flat: sp.Expr) -> sp.Expr:
    if (lifted := _lift_choice(s, flat)) is not None:
        return lifted
    for _ in range(2 * len(sp.Add.make_args(flat))):  # a bound, in case two rules undo each other
        if (simpler := first_result(_CANCELLING, s, flat)) is None:
            break
        flat = monomials(simpler)
    if (aligned := _align_softplus(s, flat)) is not None:
        flat = monomials(aligned)
    usual = gathered(s, flat)
    return usual if (split := gaussian_tail(s, flat)) is None else split.beside(usual)


def monomials(expr: sp.Expr) -> sp.Expr:
    """Multiplied out, except for residuals such as y - η, which must be subtracted before they are scaled."""
    terms = []
    for term in sp.Add.make_args(expr):
        factors = sp.Mul.make_args(term)
        sums = [factor for factor in factors if factor.is_Add]
        opened = [total for total in sums if not _is_residual(total) or any(map(is_logarithm, factors))]
        if len(sums) == 1 and opened:
            rest = sp.Mul(*(factor for factor in factors if factor is not sums[0]))
            terms.append(monomials(scaled(rest, sums[0])))
        else:
            for total in sums:
                if total.could_extract_minus_sign():
                    term = sp.Mul(-1, -total, *(factor for factor in sp.Mul.make_args(term) if factor != total))
            terms.append(term)
    return sp.Add(*terms)


def _is_residual(total: sp.Expr) -> bool:
    symbolic = [term for term in total.args if not term.is_number]
    signs = {term.could_extract_minus_sign() for term in symbolic}
    return len(signs) == 2 and not any(is_logarithm(factor) for term in symbolic for factor in sp.Mul.make_args(term))


def _inside(s: Context, flat: sp.Expr, choice: sp.Expr, kind: type[p.Where] | None = None) -> sp.Expr:
    """The whole sum taken inside a choice, and inside every other with the same condition."""
    test = choice.args[0]
    alike = [core for term in sp.Add.make_args(flat) for core in sp.Mul.make_args(term) if isinstance(core, p.Where)]
    sides = ({one: one.args[side] for one in alike if one.args[0] == test} for side in (1, 2))
    return (kind or choice.func)(test, *(s.tidy(flat.xreplace(side)) for side in sides))


def _lift_regime(s: Context, flat: sp.Expr) -> sp.Expr | None:
    """a + (b or c) = (a + b) or (a + c), so that each form of a function can cancel against the rest."""
    regimes = [core for term in sp.Add.make_args(flat) if isinstance(core := term.as_coeff_Mul()[1], p.Regime)]
    return _inside(s, flat, regimes[0]) if regimes else None


class _FarOut(p.Regime):
    label, about = "far_out", "Far in a tail, where its gamma functions cancel against those of the density."


def _lift_gammas(s: Context, flat: sp.Expr) -> sp.Expr | None:
    """The same for a choice whose log-gammas may pair with those outside it."""
    cores = [term.as_coeff_Mul()[1] for term in sp.Add.make_args(flat)]
    choices = [core for core in cores if isinstance(core, p.Where) and core.has(p.GammaOf)]
    has_partner = any(isinstance(core, p.GammaOf) for core in cores)
    return _inside(s, flat, choices[0], _FarOut) if choices and has_partner else None


def _lift_choice(s: Context, flat: sp.Expr) -> sp.Expr | None:
    """The same for any choice, where a huge term of one branch cancels against a term outside it."""

    def huge_terms(term: sp.Expr) -> set[sp.Expr]:
        multiple, core = term.as_coeff_Mul()
        if isinstance(core, p.Where):
            inner = (part for branch in core.args[1:] for part in sp.Add.make_args(monomials(branch)))
            return {multiple * found for part in inner for found in huge_terms(part)}
        return {term} if s.moves(term) and not isinstance(core, p.Entry) else set()

    terms = sp.Add.make_args(flat)
    choices = {term: core for term in terms if isinstance(core := term.as_coeff_Mul()[1], p.Where)}
    for term, choice in choices.items():
        if any(-part in huge_terms(other) for part in huge_terms(term) for other in terms if other != term):
            return _inside(s, flat, choice)
    return None


def _merge_residuals(s: Context, flat: sp.Expr) -> sp.Expr | None:
    """c·(b - η) - c·(a - η) = c·(b - a)."""
    residuals = [
        (term, total, term / total)
        for term in sp.Add.make_args(flat)
        for total in sp.Mul.make_args(term)
        if total.is_Add and _is_residual(total)
    ]
    for (first, a, multiple), (second, b, other) in combinations(residuals, 2):
        if first != second and multiple in (other, -other):
            merged = a + b if multiple == other else a - b
            if len(sp.Add.make_args(merged)) <= len(a.args) + len(b.args) - 2:
                return flat - first - second + sp.Mul(multiple, merged)
    return None


def _merge_exponentials(s: Context, flat: sp.Expr) -> sp.Expr | None:
    """c·eᵃ - c·eᵇ = -c·eᵃ·expm1(b - a), where a - b is one term that is not negative, as for a hazard since entry."""
    growths = [
        (term, call, term / call)
        for term in sp.Add.make_args(flat)
        for call in sp.Mul.make_args(term)
        if isinstance(call, p.Exp) and s.moves(call)
    ]
    for (first, high, multiple), (second, low, other) in permutations(growths, 2):
        if multiple == -other:
            gap = merged_logs(s, s.tidy(high.args[0] - low.args[0]))
            if not gap.is_Add and not s.wide(gap) and s.knowledge.nonnegative(gap):
                return flat - first - second - first * p.Expm1(-gap)
    return None


def _turn_softplus(s: Context, flat: sp.Expr) -> sp.Expr | None:
    """m·softplus(t) - m·t = m·softplus(-t), and the like for log(eᵃ + eᵇ)."""
    terms = set(sp.Add.make_args(flat))

    def cancels(multiple: sp.Expr, part: sp.Expr) -> bool:
        needed = [term for term in sp.Add.make_args(part) if s.moves(term) or s.may_be_infinite(term)]
        # A residual (y - η)/s moves as a whole; of log y - η, the term in η is enough.
        return (
            any(map(s.moves, needed)) and set(sp.Add.make_args(monomials(scaled(-multiple, sp.Add(*needed))))) <= terms
        )

    for term in sp.Add.make_args(flat):
        for call in sp.Mul.make_args(term):
            if isinstance(call, p.Softplus):
                t, multiple = call.args[0], term / call
                mirror = next(
                    (other for other in in_order(flat.atoms(p.Softplus)) if monomials(t + other.args[0]) == 0),
                    p.Softplus(s.tidy(-t)),
                )
                # y·softplus(-t) + (n - y)·softplus(t) must stay as it is, since it is exact at y = n.
                alone = sum(part.has(call, mirror) for part in terms) == 2
                if (alone and -multiple * mirror in terms) or cancels(multiple, t):
                    return flat - term + monomials(scaled(multiple, t + mirror))
            elif isinstance(call, p.LogAddExp):
                (a, b, gap), multiple = call.args, term / call
                for base, rest in ((a, -gap), (b, gap)):
                    if cancels(multiple, base):
                        return flat - term + monomials(scaled(multiple, base + p.Softplus(s.tidy(rest))))
    return None


def _align_softplus(s: Context, flat: sp.Expr) -> sp.Expr | None:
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
            return flat.xreplace({high: low + p.Log1p(p.Expm1(gap) * p.Sigmoid(low.args[0]))})
    return None


def gathered(s: Context, flat: sp.Expr) -> sp.Expr:
    """m·f - y·f = (m - y)·f, which is exactly 0 when it should be."""
    groups: dict[sp.Expr, list[sp.Expr]] = {}
    for term in sp.Add.make_args(flat):
        factors = sp.Mul.make_args(term)
        core = sp.Mul(*filter(is_logarithm, factors))
        if core == 1 or any(isinstance(factor, p.Exp) and s.moves(factor) for factor in factors):
            core = sp.Mul(*(factor for factor in factors if s.moves(factor) or is_logarithm(factor)))
        groups.setdefault(core, []).append(
            sp.Mul(*(factor for factor in factors if factor not in sp.Mul.make_args(core)))
        )
    return sp.Add(*(sp.Add(*coefficients) * core for core, coefficients in groups.items()))


def _rejoined(s: Context, flat: sp.Expr) -> sp.Expr:
    """k·log b + k·log1p(u/b) = k·log(b + u), where nothing has cancelled the log b and a huge count k multiplies it."""
    terms = sp.Add.make_args(flat)
    for term in terms:
        for call in (factor for factor in sp.Mul.make_args(term) if isinstance(factor, p.Log1p)):
            count, base = term / call, sp.denom(call.args[0])
            is_count = count.free_symbols and s.knowledge.integer(count)
            if base in s.variables and is_count and count * p.Log(base) in terms:
                return flat - term - count * p.Log(base) + count * p.Log(base + base * call.args[0])
    return flat


def with_merged_logs(s: Context, expr: sp.Expr) -> sp.Expr:
    """k·log y - k·log s = k·log(y/s) in every sum, since a huge k would magnify the rounding of each logarithm."""

    def merged(total: sp.Expr) -> sp.Expr:
        if sum(map(has_logarithm, total.args)) < 2:
            return total
        flat = monomials(total)
        if (rejoined := _rejoined(s, flat)) != flat:
            total, flat = gathered(s, rejoined), rejoined
        # Counts are left to be subtracted from one another, which is exact.
        multiples = {
            term: sp.Mul(*filterfalse(is_logarithm, sp.Mul.make_args(term))) for term in sp.Add.make_args(flat)
        }
        scaled_logs = sp.Add(*(term for term, k in multiples.items() if k.free_symbols and not s.knowledge.integer(k)))
        joined = merged_logs(s, scaled_logs)
        return total if joined == scaled_logs else gathered(s, flat - scaled_logs + joined)

    return with_sums(merged, expr)


# Each leaves fewer terms or fewer large ones, so they are applied until none is left to apply.
_CANCELLING = (_merge_residuals, _merge_exponentials, _turn_softplus, merge_squares, perfect_square, versine)
