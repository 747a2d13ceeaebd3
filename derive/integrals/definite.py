"""An integral over a whole support, by a change of variable to one of Euler's integrals."""

import sympy as sp

from whyloss.derive.integrals.standard_integrals import IsPositive, NoClosedForm, U, over_positive_axis, over_real_line
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.domains import Domain
from whyloss.derive.symbolic.tidying import distributed, factored, rebuilt, term_counts

_MOST_TERMS = 40


def definite_integral(
    density: sp.Expr, quantity: sp.Expr, y: sp.Symbol, support: Domain, positive: IsPositive
) -> sp.Expr:
    """∫ density·quantity dy, or else NoClosedForm. The density chooses the variable to integrate in.

    That is the scaled residual of y or of log y, or else the distance from an end.
    """
    t = sp.Dummy("t", real=True)
    if support.upper != sp.oo:
        if support.lower == -sp.oo:
            return over_positive_axis((density * quantity).xreplace({y: support.upper - U}), positive)
        return _between_two_ends(density * quantity, y, support, positive)
    inside = y if support.lower == -sp.oo else sp.log(y)
    sums = sorted(density.atoms(sp.Add), key=sp.default_sort_key)
    gaps = [gap if inside in gap.args else -gap for gap in sums if {inside, -inside} & set(gap.args)]
    gaps = [gap for gap in gaps if y not in symbols_of(gap - inside)]
    if support.lower != -sp.oo and not (gaps and support.lower == 0):
        return over_positive_axis((density * quantity).xreplace({y: support.lower + U}), positive)
    place = inside - gaps[0] + t if gaps else t
    change = {y: place} if inside == y else {inside: place, y: sp.exp(place)}
    slope = 1 if inside == y else sp.exp(place)
    return over_real_line(sp.powsimp(density.xreplace(change) * slope) * quantity.xreplace(change), t, positive)


def _between_two_ends(integrand: sp.Expr, y: sp.Symbol, support: Domain, positive: IsPositive) -> sp.Expr:
    """In U = v/(1 - v), where v is the share of the way from the lower end to the upper."""
    share, width = sp.Dummy("v", positive=True), support.upper - support.lower
    integrand = width * integrand.xreplace({y: support.lower + width * share})

    def opened(node: sp.Basic) -> sp.Basic:
        whole_power = node.is_Pow and node.exp.is_Integer and 1 < node.exp <= 4
        return sp.expand_multinomial(node, deep=False) if whole_power and share in symbols_of(node) else node

    def apart(node: sp.Basic) -> sp.Basic:
        """A base or a logarithm's argument, as powers of U and 1 + U."""
        if U not in symbols_of(node) or not (node.is_Pow or isinstance(node, sp.log)):
            return node
        constant, rest = factored(node.args[0]).as_independent(U, as_Add=False)
        powers = [(constant, sp.S.One), *(factor.as_base_exp() for factor in sp.Mul.make_args(rest))]
        if node.is_Pow:
            return sp.Mul(*(base ** (power * node.exp) for base, power in powers))
        return sp.Add(*(power * sp.log(base) for base, power in powers))

    if term_counts(integrand)[0] > _MOST_TERMS:
        raise NoClosedForm
    terms = distributed(rebuilt(integrand, opened), lambda total: share in symbols_of(total))
    changed = (rebuilt(term.xreplace({share: U / (1 + U)}), apart) / (1 + U) ** 2 for term in terms)
    return sp.Add(*(over_positive_axis(term, positive) for term in changed))
