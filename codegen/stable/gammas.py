"""Sums of log-gamma terms, whose large parts cancel in pairs."""

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.context import Context, scaled
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.expressions import tree_size

HUGE_COUNT = 300  # below this, a·log a loses under 10⁻¹²


class _OneLargeShape(p.Regime):
    label, about = "large_shape", "For a large shape, whose gamma function nearly cancels that of the shapes' sum."


def log_of_size(s: Context, size: sp.Expr) -> sp.Expr:
    """A sum with a plain unknown stays whole: log a + log1p(b/a) would have derivatives in a that cancel."""
    is_plain_sum = size.is_Add and any(s.moves(term) and not s.wide(term) for term in size.args)
    return p.Log(s.value(size)) if is_plain_sum else s.tidy(s.log(size))


def pair_gammas(s: Context, flat: sp.Expr, steps_are_small: bool = False) -> sp.Expr:
    """Γ(a + b)/Γ(a) by a Stirling difference, after log Γ(a) = log Γ(a + 1) - log a wherever a can be tiny."""
    done, counts = [], dict[sp.Expr, sp.Expr]()
    for term in sp.Add.make_args(flat):
        count, call = term.as_coeff_Mul()
        if isinstance(call, p.Where) and call.has(p.GammaOf):
            done.append(count * call.func(call.args[0], *(s.tidy(pair_gammas(s, form)) for form in call.args[1:])))
        elif not isinstance(call, p.GammaOf):
            done.append(term.replace(p.GammaOf, lambda a: s.tidy(p.GammaOf(a))))
        else:
            argument = call.args[0]
            opened = sp.Add(*(sp.expand_mul(part, deep=False) for part in sp.Add.make_args(argument)))
            argument = argument if s.wide(opened) else opened
            if _can_be_tiny(s, argument):
                done.append(scaled(-count, log_of_size(s, argument) if argument.is_Add else s.log(argument)))
                argument += 1
            counts[argument] = counts.get(argument, 0) + count
    while (pair := _best_pair(s, counts)) is not None:
        top, bottom = pair
        count = counts.pop(top)
        del counts[bottom]
        other = next((one for one in counts if counts[one] == -count and _completes(s, top, bottom, one)), None)
        if other is None:
            done.append(scaled(count, _one_ratio(s, top, bottom, steps_are_small)))
        else:
            del counts[other]
            done.append(count * _over_the_larger(s, bottom, other, top - bottom - other))
    return sp.Add(*done, _unpaired(s, counts))


def _can_be_tiny(s: Context, argument: sp.Expr) -> bool:
    """The pole at 0 is taken out where the chain rule would carry it into several terms that cancel."""
    fractions = (term for term in sp.Add.make_args(argument) if s.moves(sp.denom(term)))
    is_quotient = any(len(symbols_of(term) & s.variables) > 1 for term in fractions)
    return (s.wide(argument) or is_quotient) and s.moves(argument) and s.knowledge.range(argument).low.value == 0


def _ordered(s: Context, top: sp.Expr, bottom: sp.Expr) -> bool:
    return not bottom.is_number and s.knowledge.nonnegative(top - bottom) and s.knowledge.positive(bottom)


def _best_pair(s: Context, counts: dict[sp.Expr, sp.Expr]) -> tuple[sp.Expr, sp.Expr] | None:
    """A top and a bottom that are a step apart. A step that stays put comes first, and then a whole number."""

    def is_related(top: sp.Expr, bottom: sp.Expr) -> bool:
        shorter = tree_size(top - bottom) < tree_size(top) + tree_size(bottom) - 1
        return (shorter or s.knowledge.integer(top - bottom)) and _ordered(s, top, bottom)

    def rank(pair: tuple[sp.Expr, sp.Expr]) -> tuple[object, ...]:
        step = pair[0] - pair[1]
        return s.moves(step), not s.knowledge.integer(step), tree_size(step), sp.default_sort_key(pair)

    pairs = [(a, b) for a in counts for b in counts if counts[a] == -counts[b] != 0 and is_related(a, b)]
    return min(pairs, key=rank, default=None)


def _completes(s: Context, top: sp.Expr, bottom: sp.Expr, other: sp.Expr) -> bool:
    """Whether the three are a beta function or a binomial coefficient."""
    return bool((top - bottom - other).is_number) and _ordered(s, top, other)


def _single(s: Context, a: sp.Expr) -> sp.Expr:
    return sp.loggamma(a) if a.is_number else p.LogGamma(s.value(a))


def _rising(s: Context, bottom: sp.Expr, step: sp.Expr) -> sp.Expr:
    """log Γ(bottom + step) - log Γ(bottom)."""
    t, size = log_of_size(s, bottom), s.value(step)
    return p.LogRising(t, size) + scaled(size, t)


def _one_ratio(s: Context, top: sp.Expr, bottom: sp.Expr, steps_are_small: bool) -> sp.Expr:
    """Beside a far larger step, the bottom's derivative would be lost in that of step·log(bottom)."""
    ratio, step = _rising(s, bottom, top - bottom), s.value(top - bottom)
    if steps_are_small or not (s.moves(bottom) and step.free_symbols):
        return ratio
    dwarfed = p.All(p.Less(HUGE_COUNT, step), p.Less(s.value(bottom), step))
    return p.Where(dwarfed, _single(s, top) - _single(s, bottom), s.tidy(ratio))


def _over_the_larger(s: Context, a: sp.Expr, b: sp.Expr, offset: sp.Expr) -> sp.Expr:
    """log(Γ(a + b + offset)/(Γ(a)·Γ(b))), with the top paired with whichever of the two is the larger."""
    forms = (s.tidy(_rising(s, larger, other + offset) - _single(s, other)) for larger, other in ((a, b), (b, a)))
    return p.Where(p.LessEqual(s.value(b), s.value(a)), *forms)


def _unpaired(s: Context, counts: dict[sp.Expr, sp.Expr]) -> sp.Expr:
    """A beta function whose shapes were both raised by 1 is paired too, once their sum is large."""
    usual = sp.Add(*(count * _single(s, argument) for argument, count in counts.items()))
    for top, count in counts.items() if len(counts) == 3 else ():
        a, b = (one for one in counts if one != top)
        if counts[a] == counts[b] == -count and top.free_symbols and sp.expand_mul(top - a - b) == -2:
            paired = scaled(count, _over_the_larger(s, a, b, sp.S.NegativeOne) - s.log(top))
            return _OneLargeShape(p.Less(HUGE_COUNT, s.value(top)), paired, usual)
    return usual
