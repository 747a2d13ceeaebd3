"""G with G(k + 1) - G(k) = f(k), which is to a sum what an antiderivative is to an integral."""

import sympy as sp
from sympy.concrete.gosper import gosper_term

from whyloss.derive.integrals.standard_integrals import IsPositive, NoClosedForm
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.tidying import factored, term_counts

_LARGEST_SUMMAND, _MOST_TERMS, _HIGHEST_DEGREE = 60, 12, 4


def antidifference(summand: sp.Expr, k: sp.Symbol, positive: IsPositive) -> sp.Expr:
    """It raises NoClosedForm if none is found. The caller confirms the result numerically."""
    constant, summand = summand.as_independent(k, as_Add=False)
    if summand.is_Add:
        for term in summand.args:
            if sp.expand(summand - term + term.xreplace({k: k + 1})) == 0:
                return -constant * term
    if tree_size(summand) > _LARGEST_SUMMAND or max(term_counts(summand)) > _MOST_TERMS:
        raise NoClosedForm
    if summand.is_Add and not summand.is_rational_function(k):
        return constant * sp.Add(*(antidifference(term, k, positive) for term in summand.args))
    ratio = _ratio(summand, k)
    if k not in symbols_of(ratio):
        return constant * (k * summand if ratio == 1 else summand / (ratio - 1))
    above, below = (sp.Poly(part, k) for part in ratio.as_numer_denom())
    if max(above.degree(), below.degree()) > _HIGHEST_DEGREE:
        raise NoClosedForm
    if (multiple := gosper_term(summand, k)) is not None:
        return constant * factored(multiple) * summand
    if below.degree() != 1 or above.degree() > 1:
        raise NoClosedForm
    # The terms are those of a power series in z, and j counts them from its start.
    z, start = factored(above.LC() / below.LC()), 1 - below.nth(0) / below.LC()
    first, j = constant * summand.xreplace({k: start}), k - start
    if above.degree() == 0:
        return -first * sp.exp(z) * fn.gammainc(j, z)
    r = factored(above.nth(0) / above.LC() + start)
    if positive(z):
        return -first * factored(1 - z) ** -r * fn.betainc(j, r, z)
    return -first * factored(1 - z) ** -r * fn.betainc(j, 1 - r - j, factored(z / (z - 1)))


def _ratio(summand: sp.Expr, k: sp.Symbol) -> sp.Expr:
    """f(k + 1)/f(k), if that is a ratio of polynomials."""
    ratio = sp.S.One
    for factor in sp.Mul.make_args(summand.rewrite(fn.GAMMA_FAMILY, sp.gamma)):
        base, exponent = factor.as_base_exp()
        if k not in symbols_of(base):
            ratio *= base ** sp.expand(exponent.xreplace({k: k + 1}) - exponent)
        elif isinstance(base, sp.gamma) and abs(step := sp.expand(base.args[0].diff(k))) == 1:
            ratio *= (base.args[0] if step == 1 else 1 / (base.args[0] - 1)) ** exponent
        else:
            ratio *= factor.xreplace({k: k + 1}) / factor
    if not ratio.is_rational_function(k):
        raise NoClosedForm
    return factored(ratio)
