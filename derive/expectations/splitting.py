"""A formula as a sum of terms, each a constant times a function of chosen variables.

The functions come in one spelling, so that two kernels can be compared term by term: x·(x + 1) and x² + x split alike,
and so do log(2x + 6) and log(1 + x/3).
"""

from collections.abc import Callable, Iterable
from functools import reduce

import sympy as sp

from whyloss.derive.integrals.standard_integrals import NoClosedForm
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.tidying import factored

Terms = dict[sp.Expr, sp.Expr]  # each function of the variables, with its coefficient
CONSTANT = sp.S.One  # the function whose coefficient is the part without the variables
_MOST_TERMS, _HIGHEST_POWER = 60, 8


def added(parts: Iterable[Terms]) -> Terms:
    found: Terms = {}
    for part in parts:
        for function, coefficient in part.items():
            found[function] = found.get(function, sp.S.Zero) + coefficient
    return {function: coefficient for function, coefficient in found.items() if coefficient != 0}


def joined(terms: Terms) -> sp.Expr:
    """The formula that the terms add up to."""
    return sp.Add(*(coefficient * function for function, coefficient in terms.items()))


def exponentiated(logarithm: sp.Expr) -> sp.Expr:
    """exp of a sum, with each c·log(u) in it written as the factor uᶜ."""
    powers: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(logarithm):
        logs = [factor for factor in sp.Mul.make_args(term) if isinstance(factor, (sp.log, sp.loggamma))]
        if len(logs) != 1:
            base, exponent = sp.E, term
        elif isinstance(logs[0], sp.loggamma):
            base, exponent = sp.gamma(logs[0].args[0]), term / logs[0]
        else:
            base, exponent = logs[0].args[0], term / logs[0]
        powers[base] = powers.get(base, sp.S.Zero) + exponent
    return sp.Mul(*(base ** fn.held(exponent) for base, exponent in powers.items()))


def neighbours_cancelled(expr: sp.Expr) -> sp.Expr:
    """Γ(a + 2) as a(a + 1)·Γ(a), but only where Γ(a) is there too, so that no new pole comes in."""
    arguments = {call: sp.expand(call.args[0]) for call in expr.atoms(sp.gamma)}
    changes = {}
    for call, argument in arguments.items():
        steps = max(
            gap for other in arguments.values() if (gap := argument - other).is_Integer and gap <= _HIGHEST_POWER
        )
        if steps:
            changes[call] = sp.gamma(argument - steps) * sp.Mul(*(argument - step for step in range(1, steps + 1)))
    return expr.xreplace(changes | {call: sp.gamma(arguments[call]) for call in arguments if call not in changes})


def _multiplied(first: Terms, second: Terms) -> Terms:
    if len(first) * len(second) > _MOST_TERMS:
        raise NoClosedForm
    pairs = ((f * g, a * b) for f, a in first.items() for g, b in second.items())
    return added({sp.powsimp(function, combine="exp") if function.is_Mul else function: c} for function, c in pairs)


class Splitter:
    """`knowledge` supplies signs. Where it cannot, a factor of a density is taken to be positive, so check the result.

    A formula that opens into too many terms raises NoClosedForm.
    """

    def __init__(self, variables: Iterable[sp.Symbol], knowledge: Knowledge) -> None:
        self.variables, self.knowledge = frozenset(variables), knowledge

    def varies(self, expr: sp.Basic) -> bool:
        return bool(symbols_of(expr) & self.variables)

    def terms(self, expr: sp.Expr) -> Terms:
        if not self.varies(expr):
            return added([{CONSTANT: expr}])
        if expr.is_Add:
            return added(map(self.terms, expr.args))
        if expr.is_Mul:
            return reduce(_multiplied, map(self.terms, expr.args))
        if isinstance(expr, sp.exp):
            return self._exponential(self.terms(expr.args[0]))
        if expr.is_Pow and self.varies(expr.exp):
            return self._exponential(_multiplied(self.terms(expr.exp), self.log_terms(expr.base)))
        if expr.is_Pow:
            return self._power(self.terms(expr.base), expr.exp)
        if isinstance(expr, sp.log):
            return self.log_terms(expr.args[0])
        if isinstance(expr, sp.loggamma):
            argument = joined(self.terms(expr.args[0]))
            return {sp.loggamma(argument): sp.S.One} if self.varies(argument) else {CONSTANT: sp.loggamma(argument)}
        if isinstance(expr, sp.Abs):
            size, rest = self._monic(self.terms(expr.args[0]))
            return {sp.Abs(rest): size}
        if isinstance(expr, (sp.cos, sp.sin)):
            return self._angles_apart(expr)
        if isinstance(expr, sp.Piecewise):
            return self._by_cases(expr, self.terms) or {expr: sp.S.One}
        return {expr: sp.S.One}

    def log_terms(self, expr: sp.Expr) -> Terms:
        """The terms of log(expr), for a positive formula."""
        if expr.is_Mul and sum(map(self.varies, expr.atoms(sp.gamma))) > 1:
            expr = neighbours_cancelled(expr)
        if expr.is_Mul:
            return added(map(self.log_terms, self._positive_factors(expr))) if self._comes_apart(expr) else _log(expr)
        if isinstance(expr, sp.exp):
            return self.terms(expr.args[0])
        if expr.is_Pow:
            base = self._oriented(expr.base)
            if expr.exp.is_even and not self.knowledge.nonnegative(base):
                base = sp.Abs(base)
            return _multiplied(self.terms(expr.exp), self.log_terms(base))
        if isinstance(expr, sp.Piecewise) and (by_cases := self._by_cases(expr, self.log_terms)):
            return by_cases
        if expr.is_Rational and expr.q > 1:
            return {CONSTANT: sp.log(expr.p) - sp.log(expr.q)}
        if not self.varies(expr):
            return _log(expr)
        if isinstance(expr, sp.gamma):
            return self.terms(sp.loggamma(expr.args[0]))
        if isinstance(expr, (sp.beta, sp.binomial, sp.factorial)):
            return self.log_terms(expr.rewrite(sp.gamma, deep=False))
        if expr.has(fn.sigmoid) and (expr.is_Add or isinstance(expr, fn.sigmoid)):
            return self.log_terms(expr.rewrite(fn.sigmoid, sp.exp))
        return self._log_of_sum(expr) if expr.is_Add else {sp.log(expr): sp.S.One}

    def _oriented(self, expr: sp.Expr) -> sp.Expr:
        return -expr if self.knowledge.nonnegative(-expr) else expr

    def _comes_apart(self, product: sp.Expr) -> bool:
        return self.varies(product) or all(self.knowledge.nonnegative(self._oriented(part)) for part in product.args)

    def _positive_factors(self, product: sp.Expr) -> list[sp.Expr]:
        """The factors of a positive product. A sign that is left over goes to a sum whose own sign is not known."""
        factors = [factor if factor.is_Pow else self._oriented(factor) for factor in product.args]
        negatives = sum(self.knowledge.nonnegative(-factor) for factor in product.args)
        unsigned = [at for at, factor in enumerate(factors) if factor.is_Add and not self.knowledge.nonnegative(factor)]
        if negatives % 2 and unsigned:
            factors[unsigned[0]] = -factors[unsigned[0]]
        return factors

    def _log_of_sum(self, total: sp.Expr) -> Terms:
        if len(total.atoms(sp.Piecewise)) == 1 and (cases := sp.piecewise_fold(total)).is_Piecewise:
            return self._by_cases(cases, self.log_terms) or {sp.log(total): sp.S.One}
        product = factored(total)
        varying = [factor for factor in sp.Mul.make_args(product) if self.varies(factor)]
        if len(varying) != 1 or not varying[0].is_Add:
            return self.log_terms(product)
        size, rest = self._monic(self.terms(total))
        return added([self.log_terms(size), {sp.log(rest): sp.S.One} if rest.is_Add else self.log_terms(rest)])

    def _monic(self, terms: Terms) -> tuple[sp.Expr, sp.Expr]:
        """A positive constant, and the sum divided by it so that its leading coefficient is ±1."""
        leading = max(terms, key=lambda function: (self.varies(function), tree_size(function), str(function)))
        size = self._oriented(terms[leading])
        if not self.knowledge.nonnegative(size):
            size = sp.S.One
        return size, joined({function: factored(coefficient / size) for function, coefficient in terms.items()})

    def _power(self, base: Terms, exponent: sp.Expr) -> Terms:
        if exponent.is_Integer and 0 < exponent <= _HIGHEST_POWER:
            return reduce(_multiplied, [base] * int(exponent))
        if not base:
            raise NoClosedForm
        size, rest = self._monic(base)
        powers = (factor.as_base_exp() for factor in sp.Mul.make_args(rest))
        if exponent.is_Integer or all(self.knowledge.nonnegative(inner) for inner, _ in powers):
            parts = [factor.as_base_exp() for factor in sp.Mul.make_args(rest)]
            power = sp.Mul(*(inner ** (own * exponent) for inner, own in parts))
        else:
            power = rest**exponent
        constant, function = power.as_independent(*self.variables, as_Add=False)
        return {function: constant * size**exponent}

    def _exponential(self, exponent: Terms) -> Terms:
        varying = {function: coefficient for function, coefficient in exponent.items() if function != CONSTANT}
        factors = (
            function.args[0] ** coefficient if isinstance(function, sp.log) else sp.exp(coefficient * function)
            for function, coefficient in varying.items()
        )
        return {sp.Mul(*factors): exponentiated(exponent.get(CONSTANT, sp.S.Zero))}

    def _angles_apart(self, call: sp.Expr) -> Terms:
        """cos(a + x) = cos a·cos x - sin a·sin x, and likewise for the sine."""
        fixed, moving = call.args[0].as_independent(*self.variables, as_Add=True)
        if fixed == 0:
            return {call: sp.S.One}
        if isinstance(call, sp.cos):
            return self.terms(sp.cos(fixed) * sp.cos(moving) - sp.sin(fixed) * sp.sin(moving))
        return self.terms(sp.sin(fixed) * sp.cos(moving) + sp.cos(fixed) * sp.sin(moving))

    def _by_cases(self, cases: sp.Piecewise, split: Callable[[sp.Expr], Terms]) -> Terms | None:
        """Cases that the variables do not choose between become cases of each coefficient."""
        if any(self.varies(case.cond) for case in cases.args):
            return None
        branches = [(split(case.expr), case.cond) for case in cases.args]
        functions = dict.fromkeys(function for terms, _ in branches for function in terms)
        return {f: sp.Piecewise(*((terms.get(f, 0), condition) for terms, condition in branches)) for f in functions}


def _log(constant: sp.Expr) -> Terms:
    return added([{CONSTANT: sp.log(constant)}])
