"""The computed form of an expression: each function by its primitive, and wide products in log space."""

from itertools import permutations

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.context import Context, scaled
from whyloss.codegen.stable.gammas import pair_gammas
from whyloss.codegen.stable.products import exponential, stable_product
from whyloss.codegen.stable.saddle import saddle_point
from whyloss.codegen.stable.series import through_zero
from whyloss.codegen.stable.sums import monomials, with_merged_logs, with_saddle_point
from whyloss.codegen.stable.tails import lone_tail

_GAMMAS = (sp.gamma, sp.factorial, sp.beta, sp.binomial)


def stable_value(s: Context, expr: sp.Expr) -> sp.Expr:
    if not expr.args or expr.is_number or isinstance(expr, (p.Condition, p.GammaOf)):
        return expr
    if expr.is_Add:
        return _sum(s, expr)
    if expr.is_Mul:
        return stable_product(s, _with_gamma_ratio(s, expr))
    if expr.is_Pow:
        return _power(s, expr)
    rule = s.record(expr).value
    found = rule(s, expr) if rule else None
    return expr.func(*map(s.value, expr.args)) if found is None else found


def _with_gamma_ratio(s: Context, product: sp.Expr) -> list[sp.Expr]:
    """The factors in computed form. Gamma functions share one logarithm, in which their large parts cancel."""
    gammas, others = sp.sift(product.args, lambda factor: isinstance(factor.as_base_exp()[0], _GAMMAS), binary=True)
    if len(gammas) < 2:
        return [s.value(factor) for factor in product.args]
    return [exponential(s, s.log(sp.Mul(*gammas))), *map(s.value, others)]


def stable_condition(s: Context, condition: sp.Basic) -> sp.Expr:
    if isinstance(condition, sp.ITE):
        return s.condition(condition.to_nnf())
    if not condition.is_Relational:
        return {sp.And: p.All, sp.Or: p.Either, sp.Not: p.Not}[condition.func](*map(s.condition, condition.args))
    if isinstance(condition, (sp.Eq, sp.Ne)):
        equal = p.Equal(s.value(condition.lhs), s.value(condition.rhs))
        return equal if isinstance(condition, sp.Eq) else p.Not(equal)
    return (p.Less if condition.rel_op in "<>" else p.LessEqual)(s.value(condition.lts), s.value(condition.gts))


def _sum(s: Context, expr: sp.Expr) -> sp.Expr:
    number, rest = expr.as_coeff_Add()
    if number and s.wide(rest) and not rest.has(p.Primitive):
        if isinstance(-rest / number, sp.exp) and not s.wide((-rest / number).args[0]):
            return -number * p.Expm1(s.value((-rest / number).args[0]))
        if not rest.is_Add and (rest / number).could_extract_minus_sign():  # such as 1 - sigmoid(η)
            for sign in (1, -1):
                if s.knowledge.nonnegative(sign * expr):
                    return sign * exponential(s, s.log(sign * expr))
    return sp.Add(*map(s.value, _with_expm1(s, _with_exprel_slope(s, expr))))


def _with_exprel_slope(s: Context, total: sp.Expr) -> sp.Expr:
    """1/(1 - e⁻ᵗ) - 1/t is the slope of log((eᵗ - 1)/t), which has no pole at 0."""
    for term in total.args if total.is_Add else ():
        if (-term).is_Pow and (-term).exp == -1 and (partner := 1 / (1 - sp.exp(1 / term))) in total.args:
            return total - term - partner + p.ExprelSlope(s.value(-1 / term))
    return total


def _with_expm1(s: Context, expr: sp.Expr) -> list[sp.Expr]:
    """The terms of a sum, with c·eᵘ - c as the one term c·(eᵘ - 1) where c can be huge."""
    terms = list(sp.Add.make_args(expr))
    for grown, base in permutations(terms, 2):
        if s.wide(base) and s.moves(base) and not base.has(p.Primitive):
            ratio = -grown / base
            if isinstance(ratio, sp.exp) and s.wide(ratio.args[0]) and ratio in sp.Mul.make_args(grown):
                rest = _with_expm1(s, expr - grown - base)
                return [sp.Mul(-base, ratio - 1, evaluate=False), *rest]
    return terms


def _power(s: Context, expr: sp.Expr) -> sp.Expr:
    base, exponent = expr.args
    knowledge = s.knowledge
    if base.is_Mul:  # take the signless factors out, and leave one that may be 0, such as |r|, under the power
        apart = [factor for factor in base.args if knowledge.positive(factor)]
        rest = sp.Mul(*(factor for factor in base.args if factor not in apart))
        if apart and s.moves(rest) and s.wide(sp.Mul(*apart)):
            return stable_product(s, [s.value(sp.Mul(*apart) ** exponent), s.value(rest**exponent)])
    if exponent.is_Number:
        whole = exponent.is_Integer and (exponent > 0 or not knowledge.nonnegative(base))
        in_logs = not whole and s.wide(base) and s.moves(base) and not isinstance(base, (p.Primitive, sp.Abs))
    else:
        # A base that passes through 0 keeps its power, whose derivatives are finite there when they can be.
        through_zero = s.moves(base) and knowledge.range(base).low == (0, True) and not s.wide(base)
        counted = knowledge.integer(exponent) and not knowledge.nonnegative(base)
        in_logs = not through_zero and not counted and not (isinstance(base, sp.Abs) and s.moves(base))
    if in_logs:
        return exponential(s, scaled(s.value(exponent), s.log(base)))
    return stable_product(s, [s.value(base) ** s.value(exponent)])


def stable_sum(s: Context, expr: sp.Expr, dropped: sp.Expr = sp.S.Zero) -> sp.Expr:
    """A whole term of the objective, whose logarithms must meet in one sum before they are tidied.

    `dropped` are constant terms that it lacks. Its saddle-point form needs them, so they are added and taken away.
    """
    logs = _open_sum(s, expr)
    total = lone_tail(s, s.tidy(logs))
    if dropped != 0 and any(map(s.moves, logs.atoms(p.GammaOf, p.AnyOrderBesselJet))) and not logs.has(p.Regime):
        lacking = monomials(_open_sum(s, dropped))
        if lacking != 0 and (saddle := saddle_point(s, monomials(logs + lacking))) is not None:
            form = s.tidy(saddle.form - pair_gammas(s, lacking))
            total = with_saddle_point(s, monomials(logs), saddle._replace(form=form))
    return with_merged_logs(s, through_zero(s, s.value(total)))


def _open_sum(s: Context, expr: sp.Expr) -> sp.Expr:
    terms = []
    for term in _with_expm1(s, _with_exprel_slope(s, expr)):
        logs = [factor for factor in sp.Mul.make_args(term) if isinstance(factor, (sp.log, sp.loggamma))]
        if len(logs) == 1:
            inner = s.log(logs[0].args[0]) if isinstance(logs[0], sp.log) else p.GammaOf(logs[0].args[0])
            terms.append(scaled(s.value(term / logs[0]), inner))
        else:
            terms.append(s.value(term))
    return sp.Add(*terms)
