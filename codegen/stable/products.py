"""Products in which one factor may overflow while another underflows."""

import math
from collections.abc import Iterable

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.context import Context, scaled


def exponential(s: Context, exponent: sp.Expr) -> sp.Expr:
    """exp(exponent), turned back into plain factors where that is as safe."""
    return _of_tidied(s, s.tidy(exponent))


def _of_tidied(s: Context, exponent: sp.Expr) -> sp.Expr:
    if isinstance(exponent, p.Where):
        return p.Where(exponent.args[0], *(_of_tidied(s, branch) for branch in exponent.args[1:]))
    plain, rest = [], []
    for term in sp.Add.make_args(exponent):
        power, call = term.as_coeff_Mul()
        if term.is_number and abs(term) < 50:
            plain.append(sp.exp(term))
        elif (
            isinstance(call, p.Log)
            and abs(power) <= 2
            and not s.wide(call.args[0])
            and not call.args[0].has(p.Primitive)
        ):
            plain.append(call.args[0] ** power)
        else:
            rest.append((power, call))
    if all(isinstance(call, p.Softplus) and power.is_Integer and power < 0 for power, call in rest):
        return sp.Mul(*plain, *(p.Sigmoid(s.tidy(-call.args[0])) ** -power for power, call in rest))
    return sp.Mul(*plain, p.Exp(sp.Add(*(power * call for power, call in rest))))


def _grows(s: Context, factor: sp.Expr) -> bool:
    """Whether a factor that has a logarithm may overflow."""
    base, power = factor.as_base_exp()
    if isinstance(base, p.Exp):
        return s.moves(base) and s.knowledge.range(power * base.args[0]).high.value == math.inf
    return _has_logarithm(s, factor) and bool(power.is_negative)


def _has_logarithm(s: Context, factor: sp.Expr) -> bool:
    base = factor.as_base_exp()[0]
    if isinstance(base, p.Softplus) and base.has(p.LogAbs):
        return False  # log(1 + r²) is 0 at r = 0, where its logarithm has no derivative
    return isinstance(base, p.Exp) or (getattr(base, "decays", False) and s.moves(base))


def _parts(factor: sp.Expr) -> tuple[sp.Expr, ...]:
    """The terms of a sum or the branches of a choice, under any whole power."""
    base, power = factor.as_base_exp()
    if not power.is_Integer:
        return ()
    return base.args if base.is_Add else base.args[1:] if isinstance(base, p.Where) else ()


def holds_growth(s: Context, factor: sp.Expr) -> bool:
    if factor.is_Mul:
        return any(s.holds_growth(part) for part in factor.args)
    return _grows(s, factor) or any(s.holds_growth(part) for part in _parts(factor))


def holds_decay(s: Context, factor: sp.Expr) -> bool:
    """Whether the whole factor may underflow."""
    if factor.is_Mul:
        return any(s.holds_decay(part) for part in factor.args)
    if parts := _parts(factor):
        return (all if factor.as_base_exp()[0].is_Add else any)(s.holds_decay(part) for part in parts)
    return _has_logarithm(s, factor) and s.moves(factor)


def stable_product(s: Context, given: Iterable[sp.Expr]) -> sp.Expr:
    """The product of factors that are each in computed form."""
    factors = _cancel_poles(s, _absorbed(list(sp.Mul.make_args(sp.Mul(*given)))))
    loggable = [factor for factor in factors if _has_logarithm(s, factor)]
    sums = [factor for factor in factors if _parts(factor) and (s.holds_growth(factor) or s.holds_decay(factor))]
    extreme = [factor for factor in loggable if s.moves(factor)] + sums
    if sums and len(extreme) > 1 and any(s.holds_growth(factor) for factor in extreme):
        opened = _opened(s, factors, loggable, sums)
        if opened is not None:
            return opened
    if not any(_grows(s, factor) for factor in loggable):
        loggable = [factor for factor in loggable if isinstance(factor.as_base_exp()[0], p.Exp)]
    if len(loggable) == 1 and (isinstance(loggable[0], p.Exp) or loggable[0].as_base_exp()[0].func is not p.Exp):
        loggable = []
    others = [factor for factor in factors if factor not in loggable]
    return sp.Mul(*others, exponential(s, _logarithm(s, loggable)) if loggable else 1)


def _logarithm(s: Context, factors: list[sp.Expr]) -> sp.Expr:
    return sp.Add(*(scaled(factor.as_base_exp()[1], s.log(factor.as_base_exp()[0])) for factor in factors))


def _opened(s: Context, factors: list[sp.Expr], loggable: list[sp.Expr], sums: list[sp.Expr]) -> sp.Expr | None:
    """Take the outer factors into a sum, so that they meet its terms' own: (y - μ)²/μ² = (y/μ - 1)²."""
    chosen = min(sums, key=lambda factor: (factor.as_base_exp()[1] != 1, not s.holds_growth(factor)))
    base, power = chosen.as_base_exp()
    if isinstance(base, p.Where):
        rest = [factor for factor in factors if factor != chosen]
        return p.Where(base.args[0], *(stable_product(s, [branch**power, *rest]) for branch in base.args[1:]))
    if power < 0:  # a factor that underflows to 0 has no reciprocal to take inside
        loggable = [factor for factor in loggable if isinstance(factor.as_base_exp()[0], (p.Exp, p.Sigmoid))]
    if power == 1:
        inside = [factor for factor in factors if factor != chosen and factor in (*loggable, *sums)]
    elif loggable:
        inside = [p.Exp(s.tidy(scaled(1 / power, _logarithm(s, loggable))))]
    else:
        return None
    outside = [factor for factor in factors if factor not in (chosen, *loggable) and factor not in inside]
    return sp.Mul(*outside, sp.Add(*(stable_product(s, [term, *inside]) for term in base.args)) ** power)


def _absorbed(factors: list[sp.Expr]) -> list[sp.Expr]:
    """|r|·(|r|/s)^(q - 1) = s·(|r|/s)^q, which is 0 and not 0·∞ at r = 0."""
    for power in (factor for factor in factors if factor.is_Pow and factor.base.is_Mul and not factor.exp.is_Number):
        for size in (part for part in power.base.args if isinstance(part, sp.Abs)):
            for other, count in ((size, 1), (size.args[0] ** 2, 2)):
                if other in factors:
                    rest = [factor for factor in factors if factor not in (power, other)]
                    merged = sp.Mul(*rest, power.base ** (power.exp + count), (size / power.base) ** count)
                    return list(sp.Mul.make_args(merged))
    return factors


def _cancel_poles(s: Context, factors: list[sp.Expr]) -> list[sp.Expr]:
    """sigmoid(2·log|r| + c)/r is 0/0 at r = 0, so take the r² out of the sigmoid and cancel it."""
    poles = {factor.base for factor in factors if factor.is_Pow and factor.exp.is_negative}
    for position, factor in enumerate(factors):
        call, times = factor.as_base_exp()
        if not (poles and isinstance(call, (p.Sigmoid, p.Exp))):
            continue
        for term in sp.Add.make_args(call.args[0]):
            for log in (part for part in sp.Mul.make_args(term) if isinstance(part, p.LogAbs)):
                if log.args[0] in poles and s.knowledge.positive(term / log):
                    rest = call.args[0] - term - (p.Softplus(call.args[0]) if isinstance(call, p.Sigmoid) else 0)
                    freed = sp.Abs(log.args[0]) ** (times * term / log) * p.Exp(scaled(times, rest))
                    return _cancel_poles(
                        s, list(sp.Mul.make_args(sp.Mul(*factors[:position], freed, *factors[position + 1 :])))
                    )
    return factors
