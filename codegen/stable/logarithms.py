"""The logarithm of a positive expression, formed without ever forming the expression."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.identities import rewritten_sum
from whyloss.codegen.stable.sums import GammaOf, scaled
from whyloss.derive import functions as fn
from whyloss.derive.calculus import derivative

if TYPE_CHECKING:
    from whyloss.codegen.stable.stabiliser import Stabiliser

_LINEAR_AT_ZERO = (sp.atan, sp.asinh, sp.erf, sp.sin, p.Erf)
_TINY_LOG = -20  # below e⁻²⁰, an odd function equals its tangent to double precision


def stable_log(s: Stabiliser, expr: sp.Expr) -> sp.Expr:
    """log(expr), where `expr` is in either form. Its log-gamma terms stay open until the sum is tidied."""
    if expr.is_number:
        return -sp.oo if expr == 0 else sp.expand_log(sp.log(expr), factor=True)
    if expr.is_Mul:
        return _log_product(s, expr)
    if expr.is_Add:
        return _log_sum(s, expr)
    if expr.is_Pow:
        base, exponent = expr.args
        return scaled(s.value(exponent), _log_magnitude(s, base) if exponent.is_even else s.log(base))
    if isinstance(expr, sp.Piecewise):
        cases = [(s.tidy(s.log(value)), condition) for value, condition in expr.args]
        return reduce(lambda rest, case: p.Where(s.condition(case[1]), case[0], rest), cases[-2::-1], cases[-1][0])
    if not expr.args:
        return p.Log(expr)
    first, last = expr.args[0], expr.args[-1]
    if isinstance(expr, (sp.exp, p.Exp)):
        return s.value(first)
    if isinstance(expr, (fn.sigmoid, p.Sigmoid)):
        return -p.Softplus(s.value(-first))
    if isinstance(expr, (fn.softplus, p.Softplus)):
        return p.LogSoftplus(s.value(first))
    if isinstance(expr, fn.Phi):
        return p.LogNdtr(s.value(first))
    if isinstance(expr, sp.erfc):
        return s.log(2 * fn.Phi(-sp.sqrt(2) * first))
    if isinstance(expr, sp.cosh):
        return p.LogCosh(s.value(first))
    if isinstance(expr, sp.sinh):
        return s.value(first) + _log_complement(s, sp.exp(-2 * first)) - sp.log(2)
    if isinstance(expr, (sp.tanh, p.Tanh)):
        return _log_complement(s, sp.exp(-2 * first)) - p.Softplus(s.value(-2 * first))
    if isinstance(expr, sp.Abs):
        return _log_magnitude(s, first)
    if isinstance(expr, sp.gamma):
        return GammaOf(first)
    if isinstance(expr, sp.factorial):
        return GammaOf(first + 1)
    if isinstance(expr, sp.beta):
        return GammaOf(first) + GammaOf(last) - GammaOf(first + last)
    if isinstance(expr, sp.binomial):
        return GammaOf(first + 1) - GammaOf(last + 1) - GammaOf(first - last + 1)
    if isinstance(expr, sp.besseli):
        return s.value(last) + p.Entry(p.BesselJet(s.value(first), s.tidy(s.log(last))), 0)
    if isinstance(expr, (fn.gammainc, fn.betainc)):
        return _log_tail(s, expr, lower=True)
    if isinstance(expr, _LINEAR_AT_ZERO) and s.wide(first) and s.knowledge.nonnegative(first):
        inner, t = s.tidy(s.log(first)), sp.Dummy(real=True)
        tangent = derivative(s.value(expr.func(t)), t).xreplace({t: 0}).xreplace({p.Exp(0): 1})
        return p.Where(p.Less(inner, _TINY_LOG), inner + sp.log(tangent), p.Log(s.value(expr)))
    if isinstance(expr, sp.log) and s.wide(expr):
        return s.log(s.value(expr))
    return p.Log(s.value(expr))


def _log_magnitude(s: Stabiliser, expr: sp.Expr) -> sp.Expr:
    if expr.is_Mul:
        return sp.Add(*(_log_magnitude(s, factor) for factor in expr.args))
    for signed in (expr, -expr):
        if s.knowledge.nonnegative(signed):
            return s.log(signed)
    number, rest = expr.as_coeff_Add()
    if number and isinstance(grown := -rest / number, sp.exp):  # |eᵘ - 1| = |u|·exprel(u), which is smooth at 0
        return sp.log(abs(number)) + _log_magnitude(s, grown.args[0]) + p.LogExprel(s.value(grown.args[0]))
    if expr.is_Pow and expr.exp.is_Integer:
        return scaled(expr.exp, _log_magnitude(s, expr.base))
    if expr.is_Add and s.wide(expr):
        return p.LogAbs(s.value(expr))
    return p.LogAbs(s.value(-expr if expr.could_extract_minus_sign() else expr))


def _log_product(s: Stabiliser, expr: sp.Expr) -> sp.Expr:
    logs, unsigned = [], []
    for factor in expr.args:
        if s.knowledge.nonnegative(factor):
            logs.append(s.log(factor))
        elif s.knowledge.nonnegative(-factor):
            logs.append(_log_negated(s, factor))
            unsigned.append(sp.S.NegativeOne)
        elif factor.is_Pow and not factor.exp.is_Integer:
            logs.append(s.log(factor))  # real, so positive
        else:
            unsigned.append(factor)
    rest = sp.Mul(*unsigned)  # positive, since the whole is
    if not rest.is_Mul:
        return sp.Add(*logs, s.log(rest))
    sign, core = rest.as_coeff_Mul()
    if core.is_Add:
        return sp.Add(*logs, s.log(sp.Add(*(sign * term for term in core.args))))
    if s.wide(rest) and len(sp.Mul.make_args(core)) > 1:
        return sp.Add(*logs, _log_magnitude(s, rest))
    return sp.Add(*logs, p.Log(s.value(rest)))


def _log_negated(s: Stabiliser, factor: sp.Expr) -> sp.Expr:
    """log(-factor). For a log-probability, -log p = softplus(log(1 - p) - log p)."""
    if isinstance(factor, (p.LogNdtr, p.LogCloglog, p.Log1mExp)):
        return p.LogSoftplus(_known_complement(s, factor) - factor)
    if factor.is_Pow and factor.exp.is_odd:
        return scaled(factor.exp, _log_negated(s, factor.base))
    if isinstance(factor, sp.log) and s.wide(factor):
        return s.log(-s.value(factor))
    return p.Log(s.value(-factor)) if (-factor).is_Mul else s.log(-factor)


def _known_complement(s: Stabiliser, log: sp.Expr) -> sp.Expr | None:
    """log(1 - p) from log p, where a primitive has a mirror image."""
    if isinstance(-log, p.Softplus):
        return -p.Softplus(-(-log).args[0])
    if isinstance(log, p.LogNdtr):
        return p.LogNdtr(-log.args[0])
    if isinstance(log, p.LogCloglog):
        return -s.value(p.Exp(log.args[0]))
    return log.args[0] if isinstance(log, p.Log1mExp) else None


def _log_sum(s: Stabiliser, expr: sp.Expr) -> sp.Expr:
    if cases := sorted(expr.atoms(sp.Piecewise), key=sp.default_sort_key):
        condition = cases[0].args[0].cond
        branches = (s.tidy(s.log(expr.xreplace({condition: truth}))) for truth in (sp.true, sp.false))
        return p.Where(s.condition(condition), *branches)
    if (simpler := rewritten_sum(expr, s.wide)) is not None:
        return s.log(simpler)
    narrow = sp.Add(*(term for term in expr.args if not s.wide(term)))
    terms = [term for term in (narrow, *filter(s.wide, expr.args)) if term != 0]
    added = [term for term in terms if s.knowledge.nonnegative(term)]
    taken = [-term for term in terms if term not in added and s.knowledge.nonnegative(-term)]
    if narrow == expr or len(added) + len(taken) < len(terms) or not added:
        return _plain_log(s, expr)
    if not taken:
        return reduce(lambda a, b: _log_add(s, a, b), (s.tidy(s.log(term)) for term in added))
    return _log_difference(s, sp.Add(*added), sp.Add(*taken))


def _plain_log(s: Stabiliser, expr: sp.Expr) -> sp.Expr:
    """log(a + b) = log a + log1p(b/a), where a is the part that stays put."""
    base, knowledge = sp.Add(*(term for term in expr.args if not s.moves(term))), s.knowledge
    if expr.as_coeff_Add()[0] == 1:
        return p.Log1p(s.value(expr - 1))
    if base in (0, expr):
        # Of r + μ, the lone parameter is the one that can dwarf the rest.
        base = next((term for term in expr.args if term.is_Symbol and knowledge.positive(term)), sp.S.Zero)
    if knowledge.positive(base) and knowledge.nonnegative(expr - base):
        return s.log(base) + p.Log1p(s.value((expr - base) / base))
    return p.Log(sp.Add(*map(s.value, expr.args)))


def _log_add(s: Stabiliser, a: sp.Expr, b: sp.Expr) -> sp.Expr:
    common = sp.Add(*(term for term in sp.Add.make_args(a) if term in sp.Add.make_args(b)))
    a, b = a - common, b - common
    for base, other in ((a, b), (b, a)):
        # log σ, the logarithm of an unknown scalar, is never large enough to cancel digits away.
        moderate = not s.moves(base.xreplace({log: sp.S.Zero for log in base.atoms(p.Log) if log.args[0].is_Symbol}))
        if moderate and not s.may_be_infinite(base) and (s.moves(other) or base == 0):
            return common + base + p.Softplus(s.tidy(other - base))
    return common + p.LogAddExp(a, b, s.tidy(a - b))


def _log_difference(s: Stabiliser, whole: sp.Expr, part: sp.Expr) -> sp.Expr:
    if not s.wide(whole):
        return s.log(whole) + _log_complement(s, part / whole)
    # The logarithm of a plain power is exact in both tails, and needs no such help.
    plain = any(isinstance(side, (sp.exp, p.Exp)) or (side.is_Pow and not s.wide(side.base)) for side in (whole, part))
    if not plain and all(s.knowledge.range(side).high.value <= 1 for side in (whole, part)):
        # P - Q = P·(1 - Q)·(1 - odds(Q)/odds(P)), which loses nothing in either tail.
        odds = [s.log(side) - _log_complement(s, side) for side in (whole, part)]
        return s.log(whole) + _log_complement(s, part) + p.Log1mExp(s.tidy(odds[1] - odds[0]))
    return s.log(whole) + _log_one_minus_exp(s, s.tidy(s.log(part) - s.log(whole)))


def _log_complement(s: Stabiliser, expr: sp.Expr) -> sp.Expr:
    """log(1 - expr), for expr between 0 and 1."""
    if isinstance(expr, (fn.gammainc, fn.betainc)):
        return _log_tail(s, expr, lower=False)
    if expr.is_Add and expr.as_coeff_Add()[0] == 1:
        return s.log(1 - expr)
    return _log_one_minus_exp(s, s.tidy(s.log(expr)))


def _log_one_minus_exp(s: Stabiliser, log: sp.Expr) -> sp.Expr:
    """log(1 - exp(log)). Where -log can itself underflow, it is carried by its own logarithm."""
    if (mirrored := _known_complement(s, log)) is not None:
        return mirrored
    if isinstance(log, p.Where):
        return p.Where(log.args[0], *(_log_one_minus_exp(s, branch) for branch in log.args[1:]))
    terms = sp.Add.make_args(-log)
    if all(map(s.wide, terms)) and (
        all(map(s.knowledge.nonnegative, terms))
        or all(any(isinstance(factor, p.Exp) for factor in sp.Mul.make_args(term)) for term in terms)
    ):
        return p.LogCloglog(s.tidy(s.log(-log)))
    return p.Log1mExp(log)


def _log_tail(s: Stabiliser, call: sp.Expr, lower: bool) -> sp.Expr:
    """The smaller tail is the integrand at its end times a moderate ratio; the larger one is its complement."""
    *shapes, x = call.args
    a, b = shapes[0], shapes[-1]
    if isinstance(call, fn.gammainc):
        t, middle, jet = s.tidy(s.log(x)), p.Log1p(s.value(a)), p.GammaTailJet
        at_end = scaled(s.value(a), s.log(x)) - s.value(x) - GammaOf(a)
    else:
        rest = s.log(sp.together(1 - x) if x.is_Mul else 1 - x)
        t, middle, jet = s.tidy(s.log(x) - rest), p.Log1p(s.value(a)) - p.Log1p(s.value(b)), p.BetaTailJet
        at_end = scaled(s.value(a), s.log(x)) + scaled(s.value(b), rest) - s.log(sp.beta(a, b))
    below = p.Less(t, middle)
    smaller = s.tidy(at_end + p.Entry(jet(*map(s.value, shapes), t, p.Where(below, -1, 1)), 0))
    return p.Where(below, *(smaller, p.Log1mExp(smaller))[:: 1 if lower else -1])
