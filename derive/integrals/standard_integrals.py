"""Euler's gamma and beta integrals, found by their shape. Unlike `sp.integrate`, this ends quickly on any input."""

from collections.abc import Callable

import sympy as sp

from whyloss.derive.symbolic.calculus import derivative, symbols_of
from whyloss.derive.symbolic.functions import sigmoid, softplus
from whyloss.derive.symbolic.tidying import distributed, rebuilt, term_counts

_MOST_TERMS = 80
U = sp.Dummy("u", positive=True)
IsPositive = Callable[[sp.Expr], bool]


class NoClosedForm(ArithmeticError):
    """The integral is none of the standard ones, or is not known to converge."""


def over_positive_axis(integrand: sp.Expr, positive: IsPositive) -> sp.Expr:
    """∫ integrand dU from 0 to ∞."""
    integrand = rebuilt(integrand, _monomials_apart)
    if term_counts(integrand)[0] > _MOST_TERMS:
        raise NoClosedForm
    terms = distributed(integrand, lambda total: total.has(U))
    return sp.Add(*(_standard(term, positive) for term in terms if term != 0))


def over_real_line(integrand: sp.Expr, t: sp.Symbol, positive: IsPositive) -> sp.Expr:
    """∫ integrand dt: as two halves, or else in U = exp(t)."""
    try:
        return sp.Add(*(over_positive_axis(integrand.xreplace({t: side * U}), positive) for side in (1, -1)))
    except NoClosedForm:
        spelt = integrand.rewrite([sp.cosh, sp.sinh, sp.tanh, sigmoid, softplus], sp.exp).xreplace({t: sp.log(U)})
        return over_positive_axis(spelt / U, positive)


def _monomials_apart(node: sp.Basic) -> sp.Basic:
    """Powers of U out of exponentials, logarithms and powers; whole powers of sums as products."""
    if not node.has(U):
        return node
    if isinstance(node, sp.exp) and not (power := node.args[0] / sp.log(U)).has(U):
        return U**power
    if isinstance(node, sp.exp) and node.args[0].is_Add:
        return sp.Mul(*(_monomials_apart(sp.exp(term)) for term in node.args[0].args))
    if isinstance(node, sp.log) and (node.args[0].is_Mul or node.args[0].is_Pow):
        return sp.expand_log(node)
    if node.is_Pow and node.base.is_Mul:
        return sp.expand_power_base(node, deep=False)
    if node.is_Pow and node.base.is_Add and node.exp == 2:
        return sp.Add(*(a * b for a in node.base.args for b in node.base.args))
    return node


def _monomial(expr: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """(a, q) with expr = a·U^q."""
    a, q = sp.S.One, sp.S.Zero
    for factor in sp.Mul.make_args(expr):
        base, exponent = factor.as_base_exp()
        if base == U and U not in symbols_of(exponent):
            q += exponent
        elif U in symbols_of(factor):
            raise NoClosedForm
        else:
            a *= factor
    return a, q


def _standard(term: sp.Expr, positive: IsPositive) -> sp.Expr:
    """∫ U^(s-1)·exp(-a·U^q) dU or ∫ U^(s-1)·(c + a·U^q)^(-b) dU. A logarithm is a derivative in s or b."""
    plain, exponent, sums, logs = [], sp.S.Zero, dict[sp.Expr, sp.Expr](), dict[sp.Expr, int]()
    for factor in sp.Mul.make_args(term):
        base, power = factor.as_base_exp()
        if U not in symbols_of(factor) or base == U:
            plain.append(factor)
        elif isinstance(factor, sp.exp):
            exponent += factor.args[0]
        elif isinstance(base, sp.log) and power.is_Integer and power > 0:
            logs[base.args[0]] = int(power)
        elif base.is_Add and len(base.args) == 2 and U not in symbols_of(power):
            # 1 + 1/U = (U + 1)/U, so that the two can meet.
            lowest = sp.Mul(*(U**q for _, q in map(_monomial, base.args) if positive(-q)))
            raised = sp.Add(*(sp.powsimp(term / lowest, combine="exp") for term in base.args))
            plain.append(sp.powdenest(lowest**power, force=True))
            sums[raised] = sums.get(raised, 0) + power
        else:
            raise NoClosedForm
    constant, degree = _monomial(sp.Mul(*plain))
    s, b = sp.Dummy(positive=True), sp.Dummy(positive=True)
    at, slopes = {s: degree + 1}, {U: s}
    if not sums:
        a, q = _monomial(sp.factor_terms(-exponent))
        value, needs = sp.gamma(s / q) * a ** (-s / q), [a, s / q]
    elif len(sums) == 1 and exponent == 0:
        ((base, power),) = sums.items()
        (c, low), (a, high) = sorted(map(_monomial, base.args), key=lambda pair: pair[1] != 0)
        q, at[b], slopes[base] = high - low, -power, b
        reach = (s - low * b) / q
        value = sp.gamma(reach) * sp.gamma(b - reach) / sp.gamma(b) * c ** (reach - b) * a**-reach
        needs = [a, c, reach, b - reach]
    else:
        raise NoClosedForm
    size = q if positive(q) else -q
    if not logs.keys() <= slopes.keys() or not all(positive(sp.factor(need.xreplace(at))) for need in (size, *needs)):
        raise NoClosedForm
    for inner, count in logs.items():
        for _ in range(count):
            value = derivative(value, slopes[inner]) * (1 if inner == U else -1)
    return constant * rebuilt(value.xreplace(at), gammas_reduced) / size


def gammas_reduced(node: sp.Basic) -> sp.Basic:
    """Γ(a + 1) = aΓ(a) and its kin, so that neighbouring values cancel."""
    if isinstance(node, (sp.gamma, sp.polygamma)) and symbols_of(node):
        return sp.expand_func(node.func(*map(sp.expand, node.args)))
    return sp.expand_power_base(node.base ** sp.expand(node.exp)) if node.is_Pow else node
