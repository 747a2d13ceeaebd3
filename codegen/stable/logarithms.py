"""The logarithm of a positive expression, formed without ever forming the expression."""

from functools import reduce

import sympy as sp

from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.context import Context, first_result, in_order, merged_logs, scaled
from whyloss.codegen.stable.identities import IDENTITIES
from whyloss.codegen.stable.tails import mills_window
from whyloss.derive.symbolic.functions import Literal


def stable_log(s: Context, expr: sp.Expr) -> sp.Expr:
    if isinstance(expr, Literal):  # so that it cancels against the same number typed elsewhere
        return s.log(expr.value)
    if expr.is_number:
        return -sp.oo if expr == 0 else sp.expand_log(sp.log(expr), factor=True)
    if expr.is_Mul:
        return _log_product(s, expr)
    if expr.is_Pow:
        base, exponent = expr.args
        return scaled(s.value(exponent), s.log_magnitude(base) if exponent.is_even else s.log(base))
    found = first_result(_OF_A_SUM if expr.is_Add else filter(None, [s.record(expr).log]), s, expr)
    return p.Log(s.value(expr)) if found is None else found


def log_magnitude(s: Context, expr: sp.Expr) -> sp.Expr:
    if expr.is_Mul:
        return sp.Add(*map(s.log_magnitude, expr.args))
    for signed in (expr, -expr):
        if s.knowledge.nonnegative(signed):
            return s.log(signed)
    # An exponential may show only once the sum is computed, as in p/(1 - p) - 1 for p = sigmoid(η).
    for spelled in (expr, p.readable(s.value(expr))) if expr.is_Add else ():
        if (smooth := _log_exponential_gap(s, spelled)) is not None:
            return smooth
    if expr.is_Pow and expr.exp.is_Integer:
        return scaled(expr.exp, s.log_magnitude(expr.base))
    if expr.is_Add and s.wide(expr):
        return p.LogAbs(s.value(expr))
    return p.LogAbs(s.value(-expr if expr.could_extract_minus_sign() else expr))


def _log_exponential_gap(s: Context, expr: sp.Expr) -> sp.Expr | None:
    """|c·eᵘ - c| = |c|·|u|·exprel(u), which is smooth at u = 0 once the |u| has cancelled."""
    if not expr.is_Add or len(expr.args) != 2:
        return None
    base, other = sorted(expr.args, key=lambda term: not term.is_number)
    grown = sp.powsimp(-other / base, combine="exp")
    if not isinstance(grown, sp.exp):
        return None
    u = sp.factor_terms(grown.args[0]) if grown.args[0].is_Add else grown.args[0]
    from_base = s.log_magnitude(base) + p.LogExprel(s.value(u))
    if base.is_number:
        return s.log_magnitude(u) + from_base
    # Of two that can be huge, the larger is taken out, so that nothing huge is left to cancel.
    from_other = s.log_magnitude(other) + p.LogExprel(s.value(-u))
    return s.log_magnitude(u) + p.Where(p.Less(s.value(u), 0), s.tidy(from_base), s.tidy(from_other))


def _log_product(s: Context, expr: sp.Expr) -> sp.Expr:
    for call in (factor for factor in expr.args if isinstance(factor, sp.log)):
        for sign in (1, -1):  # log(r)/(r - 1) = 1/exprel(log r), which is smooth at r = 1
            if (below := 1 / (sign * (call.args[0] - 1))) in expr.args and not s.wide(call):
                return s.log(sign * expr / call / below) - p.LogExprel(s.value(call))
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
        return sp.Add(*logs, s.log_magnitude(rest))
    return sp.Add(*logs, p.Log(s.value(rest)))


def _log_negated(s: Context, factor: sp.Expr) -> sp.Expr:
    """log(-factor). For a log-probability, -log p = softplus(log(1 - p) - log p)."""
    if mirror := s.record(factor).mirror:
        return p.LogSoftplus(mirror(s, factor) - factor)
    if factor.is_Pow and factor.exp.is_odd:
        return scaled(factor.exp, _log_negated(s, factor.base))
    if isinstance(factor, sp.log) and s.wide(factor):
        return s.log(-s.value(factor))
    return p.Log(s.value(-factor)) if (-factor).is_Mul else s.log(-factor)


def _case_by_case(s: Context, expr: sp.Expr) -> sp.Expr | None:
    """Each case of a sum has its own cancellations."""
    if not (cases := in_order(expr.atoms(sp.Piecewise))):
        return None
    condition = cases[0].args[0].cond
    branches = (s.tidy(s.log(expr.xreplace({condition: truth}))) for truth in (sp.true, sp.false))
    return p.Where(s.condition(condition), *branches)


def _window(s: Context, expr: sp.Expr) -> sp.Expr | None:
    """c·F(b) - c·F(a), for a distribution function that knows its own differences."""
    for high, low in (expr.args, expr.args[::-1]) if len(expr.args) == 2 else ():
        for call in sp.Mul.make_args(high):
            rule, multiple = s.record(call).log_window, high / call
            other = -low / multiple
            if s.record(call).limit and (-other).func == call.func:  # an odd function, whose sign SymPy has taken out
                other = call.func(-(-other).args[0], evaluate=False)
            if rule and other.func == call.func and s.knowledge.positive(multiple):
                return s.log(multiple) + rule(s, call, other)
    return None


def _by_identity(s: Context, expr: sp.Expr) -> sp.Expr | None:
    simpler = first_result(IDENTITIES, s, expr)
    return None if simpler is None else s.log(simpler)


def _by_signs(s: Context, expr: sp.Expr) -> sp.Expr | None:
    """Where some terms are wide and every sign is known, add and subtract in log space."""
    narrow = sp.Add(*(term for term in expr.args if not s.wide(term)))
    terms = [term for term in (narrow, *filter(s.wide, expr.args)) if term != 0]
    # A power that is real for every exponent has a positive base.
    added = [term for term in terms if s.knowledge.nonnegative(term) or _is_real_power(s, term)]
    taken = [-term for term in terms if term not in added and s.knowledge.nonnegative(-term)]
    if narrow == expr or len(added) + len(taken) < len(terms) or not added:
        return None
    if not taken:
        return reduce(lambda a, b: _log_add(s, a, b), (s.tidy(s.log(term)) for term in added))
    whole, part = sp.Add(*added), sp.Add(*taken)
    return mills_window(s, whole, part, _log_difference(s, whole, part))


def _is_real_power(s: Context, term: sp.Expr) -> bool:
    return bool(term.is_Pow and not term.exp.is_Number and not s.knowledge.integer(term.exp))


def _by_log1p(s: Context, expr: sp.Expr) -> sp.Expr:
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


_OF_A_SUM = (_case_by_case, _window, _by_identity, _by_signs, _by_log1p)


def _log_add(s: Context, a: sp.Expr, b: sp.Expr) -> sp.Expr:
    common = sp.Add(*(term for term in sp.Add.make_args(a) if term in sp.Add.make_args(b)))
    a, b = a - common, b - common
    for base, other in ((a, b), (b, a)):
        # The logarithm of a scalar or of constants is never large enough to cancel digits away.
        plain = [log for log in base.atoms(p.Log, p.Log1p) if log.args[0].is_Symbol or not s.moves(log)]
        moderate = base.xreplace(dict.fromkeys(plain, sp.S.One)).is_number
        if moderate and not s.may_be_infinite(base) and (s.moves(other) or base == 0):
            return common + base + p.Softplus(s.tidy(other - base))
    return common + p.LogAddExp(a, b, s.tidy(a - b))


def _log_difference(s: Context, whole: sp.Expr, part: sp.Expr) -> sp.Expr:
    if not s.wide(whole):
        return s.log(whole) + s.log_complement(part / whole)
    # The logarithm of a plain power is exact in both tails, and needs no such help.
    plain = any(isinstance(side, (sp.exp, p.Exp)) or (side.is_Pow and not s.wide(side.base)) for side in (whole, part))
    if not plain and all(s.knowledge.range(side).high.value <= 1 for side in (whole, part)):
        # P - Q = P·(1 - Q)·(1 - odds(Q)/odds(P)), which loses nothing in either tail.
        odds = [s.tidy(s.log(side) - s.log_complement(side)) for side in (whole, part)]
        return s.log(whole) + s.log_complement(part) + _log_one_minus_exp(s, s.tidy(odds[1] - odds[0]))
    return s.log(whole) + _log_one_minus_exp(s, s.tidy(s.log(part) - s.log(whole)))


def log_complement(s: Context, expr: sp.Expr) -> sp.Expr:
    if rule := s.record(expr).log_complement:
        return rule(s, expr)
    if expr.is_Add and expr.as_coeff_Add()[0] == 1:
        return s.log(1 - expr)
    return _log_one_minus_exp(s, s.tidy(s.log(expr)))


def _log_one_minus_exp(s: Context, log: sp.Expr) -> sp.Expr:
    """log(1 - exp(log)). Where -log can itself underflow, it is carried by its own logarithm."""
    if isinstance(-log, p.Softplus):
        return -p.Softplus(-(-log).args[0])
    if mirror := s.record(log).mirror:
        return mirror(s, log)
    if isinstance(log, p.Where):
        return log.func(log.args[0], *(_log_one_minus_exp(s, branch) for branch in log.args[1:]))
    terms = sp.Add.make_args(-log)
    if all(map(s.wide, terms)) and (
        all(map(s.knowledge.nonnegative, terms))
        or all(any(isinstance(factor, p.Exp) for factor in sp.Mul.make_args(term)) for term in terms)
    ):
        return p.LogCloglog(s.tidy(s.log(-log)))
    return p.Log1mExp(merged_logs(s, log))
