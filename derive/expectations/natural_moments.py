"""The moments of an exponential family's statistics, with no integral or sum.

If log p = Σ ηⱼTⱼ(y) - A + log h(y), then E Tⱼ = ∂A/∂ηⱼ, and E[Tⱼ·g] = E Tⱼ·E g + ∂(E g)/∂ηⱼ.
"""

from itertools import combinations

import sympy as sp
from sympy.core.function import ArgumentIndexError

from whyloss.derive.distributions.laws import Applied
from whyloss.derive.expectations.families import family_of
from whyloss.derive.expectations.splitting import CONSTANT
from whyloss.derive.integrals.standard_integrals import NoClosedForm
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import derivative, symbols_of
from whyloss.derive.symbolic.tidying import factored

_MOST_STATISTICS, _HIGHEST_DEGREE = 3, 4


class NaturalMoments:
    """It raises NoClosedForm unless the law's family is a full exponential one in some of its parameters."""

    def __init__(self, law: Applied, y: sp.Symbol) -> None:
        family = family_of(law.distribution)
        terms = dict(family.log_terms)
        self.normaliser = -terms.pop(CONSTANT, sp.S.Zero)
        fixed = family.support.free_symbols.union(*map(symbols_of, terms))
        free = [name for name, domain in family.parameters.items() if name not in fixed and not domain.discrete]
        natural = {function: value for function, value in terms.items() if symbols_of(value) & set(free)}
        if not 0 < len(natural) <= _MOST_STATISTICS:
            raise NoClosedForm
        self.bindings = dict(zip(family.parameters, map(fn.held, law.values), strict=True))
        self.statistics = [function.xreplace(self.bindings | {family.variable: y}) for function in natural]
        for self.moving in combinations(free, len(natural)):
            jacobian = sp.Matrix([[factored(derivative(value, x)) for x in self.moving] for value in natural.values()])
            if (determinant := factored(jacobian.det(method="berkowitz"))) != 0:
                self.inverse = jacobian.adjugate() / determinant
                return
        raise NoClosedForm

    def of(self, monomial: sp.Expr) -> sp.Expr:
        """The expectation of a product of whole powers of the statistics."""
        places = [at for factor in sp.Mul.make_args(monomial) if factor != 1 for at in self._places(factor)]
        if len(places) > _HIGHEST_DEGREE:
            raise NoClosedForm
        moment = sp.S.One
        for at in places:
            moment = factored(self._slope(self.normaliser, at) * moment + self._slope(moment, at))
        return fn.released(moment.xreplace(self.bindings))

    def _places(self, factor: sp.Expr) -> list[int]:
        """The position of the statistic that the factor is a power of, once for each time that it is multiplied."""
        base, exponent = factor.as_base_exp()
        for at, statistic in enumerate(self.statistics):
            own_base, own_exponent = statistic.as_base_exp()
            if own_base == base and (times := exponent / own_exponent).is_Integer and times > 0:
                return [at] * int(times)
        raise NoClosedForm

    def _slope(self, expr: sp.Expr, at: int) -> sp.Expr:
        """The derivative in one natural parameter."""
        try:
            slope = sp.Add(*(derivative(expr, x) * self.inverse[row, at] for row, x in enumerate(self.moving)))
        except ArgumentIndexError:
            raise NoClosedForm from None
        if slope.has(sp.Derivative, sp.Subs):
            raise NoClosedForm
        return slope
