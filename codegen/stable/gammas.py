"""Sums of log-gamma terms, whose large parts cancel in pairs."""

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.context import Context, scaled
from whyloss.derive.expressions import tree_size

HUGE_COUNT = 300  # below this, a·log a loses under 10⁻¹²


def log_of_size(s: Context, size: sp.Expr) -> sp.Expr:
    """A plain sum of unknowns stays whole: log a + log1p(b/a) would have derivatives in a that cancel."""
    is_plain_sum = size.is_Add and s.moves(size) and not s.wide(size)
    return p.Log(s.value(size)) if is_plain_sum else s.tidy(s.log(size))


def pair_gammas(s: Context, flat: sp.Expr, steps_are_small: bool = False) -> sp.Expr:
    """Γ(a + b)/Γ(a) by a Stirling difference, after log Γ(a) = log Γ(a + 1) - log a wherever a can be tiny."""
    done, counts = [], dict[sp.Expr, sp.Expr]()
    for term in sp.Add.make_args(flat):
        count, call = term.as_coeff_Mul()
        if isinstance(call, p.Where) and call.has(p.GammaOf):
            done.append(count * call.func(call.args[0], *(s.tidy(pair_gammas(s, form)) for form in call.args[1:])))
            continue
        if not isinstance(call, p.GammaOf):
            done.append(term.replace(p.GammaOf, lambda a: s.tidy(p.GammaOf(a))))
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
        t, step = log_of_size(s, bottom), s.value(top - bottom)
        return p.LogRising(t, step) + scaled(step, t)

    def rank(top: sp.Expr, bottom: sp.Expr) -> tuple[bool, bool]:
        return s.moves(top - bottom), not s.knowledge.integer(top - bottom)

    def ordered(top: sp.Expr, bottom: sp.Expr) -> bool:
        return not bottom.is_number and s.knowledge.nonnegative(top - bottom) and s.knowledge.positive(bottom)

    def related(top: sp.Expr, bottom: sp.Expr) -> bool:
        shorter = tree_size(top - bottom) < tree_size(top) + tree_size(bottom) - 1
        return (shorter or s.knowledge.integer(top - bottom)) and ordered(top, bottom)

    while pairs := [(a, b) for a in counts for b in counts if counts[a] == -counts[b] != 0 and related(a, b)]:
        top, bottom = min(
            pairs, key=lambda pair: (rank(*pair), tree_size(pair[0] - pair[1]), sp.default_sort_key(pair))
        )
        count, paired = counts.pop(top), ratio(top, bottom)
        del counts[bottom]
        # In a beta function or a binomial coefficient, either argument below may be the large one.
        for other in counts:
            if counts[other] == -count and ordered(top, other) and (top - bottom - other).is_number:
                branches = s.tidy(paired - single(other)), s.tidy(ratio(top, other) - single(bottom))
                paired = p.Where(p.LessEqual(s.value(other), s.value(bottom)), *branches)
                del counts[other]
                break
        else:
            # Beside a far larger step, the bottom's derivative would be lost in that of step·log(bottom).
            step = s.value(top - bottom)
            if s.moves(bottom) and step.free_symbols and not steps_are_small:
                dwarfed = p.All(p.Less(HUGE_COUNT, step), p.Less(s.value(bottom), step))
                paired = p.Where(dwarfed, single(top) - single(bottom), s.tidy(paired))
        done.append(scaled(count, paired))
    return sp.Add(*done, *(count * single(argument) for argument, count in counts.items()))
