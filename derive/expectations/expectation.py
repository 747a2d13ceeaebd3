"""The expectation of any formula under any law, by a few rules that are tried in turn.

Nothing here is checked. The caller confirms what it builds from these with `Quadrature`.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import sympy as sp

from whyloss.derive.distributions.laws import Applied, Law
from whyloss.derive.expectations.matching import Matcher
from whyloss.derive.expectations.natural_moments import NaturalMoments
from whyloss.derive.expectations.quadrature import crossings
from whyloss.derive.expectations.splitting import Splitter, exponentiated
from whyloss.derive.integrals.definite import definite_integral
from whyloss.derive.integrals.standard_integrals import IsPositive, NoClosedForm
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.domains import Requirement
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.tidying import term_counts, tidied

_MOST_TERMS = 20
Rule = Callable[[sp.Expr], sp.Expr]


class Provisos:
    """A judge of signs that grants what the domains leave open, and lists what it has granted as being positive."""

    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge = knowledge
        self.granted: list[sp.Expr] = []

    def __call__(self, expr: sp.Expr) -> bool:
        if self.knowledge.nonnegative(-expr):
            return False
        if not self.knowledge.positive(expr) and expr not in self.granted:
            self.granted.append(expr)
        return True


class Expectation:
    """E[quantity] for y ~ law. `knowledge` gives the domains of every other symbol.

    `positive` decides the signs on which an integral's convergence depends. Unless `thorough`, the rules that search
    are left out.
    """

    def __init__(
        self, law: Law, y: sp.Symbol, knowledge: Knowledge, positive: IsPositive | None = None, thorough: bool = True
    ) -> None:
        self.law, self.y, self.knowledge = law, y, knowledge
        self.positive = positive or knowledge.positive
        self._rules: list[Rule] = [self._over_listed_values, self._from_the_mean]
        if law.normalized:
            self._rules += [self._by_euler_integrals, self._from_the_normaliser]
        if law.normalized and thorough:
            self._rules += [self._term_by_term, self._by_tilting, self._by_antiderivative]
        self._found: dict[sp.Expr, sp.Expr] = {}

    def __call__(self, quantity: sp.Expr) -> sp.Expr:
        """It raises NoClosedForm if no rule applies."""
        if self.y not in symbols_of(quantity):
            return quantity
        if quantity in self._found:
            return self._found[quantity]
        for rule in self._rules:
            with suppress(NoClosedForm):
                return self._found.setdefault(quantity, rule(quantity))
        raise NoClosedForm

    def _tidied(self, expr: sp.Expr) -> sp.Expr:
        return tidied(expr, self.knowledge.nonnegative)

    @cached_property
    def _splitter(self) -> Splitter:
        return Splitter([self.y], self.knowledge.given(Requirement(self.y, self.law.support, "")))

    def in_a_band(self, quantity: sp.Expr) -> sp.Expr | None:
        """The expectation of a quantity that has one value in a band around a centre and another outside it."""
        tests = sorted(quantity.atoms(sp.Rel), key=sp.default_sort_key)
        has_cdf = isinstance(self.law, Applied) and "cdf" in self.law.distribution.definition.formulas
        if not has_cdf or len(tests) != 1 or isinstance(tests[0], (sp.Eq, sp.Ne)):
            return None
        inside, outside = (quantity.xreplace({tests[0]: truth}) for truth in (sp.true, sp.false))
        ends = crossings(tests[0].gts - tests[0].lts, self.y)
        if len(ends) != 2 or self.y in symbols_of(inside) | symbols_of(outside) or not tests[0].lts.has(self.y):
            return None
        upper, lower = (self.knowledge.settled(self.law.tails(end)[0]) for end in ends)
        return outside + (inside - outside) * (upper - lower)

    def _over_listed_values(self, quantity: sp.Expr) -> sp.Expr:
        """E g(y) = Σ g(v)·P(y = v)."""
        if not (self.law.support.values and self.law.normalized):
            raise NoClosedForm
        summand = self.law.density(self.y) * quantity
        return self._tidied(sp.Add(*(summand.xreplace({self.y: value}) for value in self.law.support.values)))

    def _from_the_mean(self, quantity: sp.Expr) -> sp.Expr:
        """E(a + b·y) = a + b·E y, with a correction at each atom where the quantity leaves that line."""
        y, law = self.y, self.law
        points = {
            test: place for place in law.atoms for test in (sp.Eq(y, place), sp.Eq(place, y)) if quantity.has(test)
        }
        elsewhere = quantity.xreplace(dict.fromkeys(points, sp.false))
        slope = derivative(elsewhere, y)
        if y in symbols_of(slope) and elsewhere.is_rational_function(y) and term_counts(elsewhere)[0] <= _MOST_TERMS:
            elsewhere = sp.factor(elsewhere)
            slope = derivative(elsewhere, y)
        if switches(elsewhere, frozenset({y})) or y in symbols_of(slope) or (slope != 0 and law.mean is None):
            raise NoClosedForm
        gaps = (law.atom(at) * (quantity.xreplace({y: at}) - elsewhere.xreplace({y: at})) for at in points.values())
        total = sp.Add(elsewhere.xreplace({y: 0 if slope == 0 else law.mean}), *gaps)
        return self._tidied(total) if isinstance(law, Applied) else total

    def _by_euler_integrals(self, quantity: sp.Expr) -> sp.Expr:
        """∫ g(y)·p(y) dy, where that comes down to gamma and beta integrals."""
        law = self.law
        if law.support.discrete or law.atoms:
            raise NoClosedForm
        return self._tidied(definite_integral(law.density(self.y), quantity, self.y, law.support, self.positive))

    def _from_the_normaliser(self, quantity: sp.Expr) -> sp.Expr:
        """In an exponential family, each moment of the statistics is a derivative of the normaliser."""
        if not isinstance(self.law, Applied):
            raise NoClosedForm
        moments = NaturalMoments(self.law, self.y)
        terms = self._splitter.terms(quantity).items()
        return self._tidied(sp.Add(*(coefficient * moments.of(function) for function, coefficient in terms)))

    def _term_by_term(self, quantity: sp.Expr) -> sp.Expr:
        """E(a·f + b·g) = a·E f + b·E g, where each may need another rule."""
        terms = self._splitter.terms(quantity)
        if len(terms) < 2:
            raise NoClosedForm
        return self._tidied(sp.Add(*(coefficient * self(function) for function, coefficient in terms.items())))

    def _by_tilting(self, quantity: sp.Expr) -> sp.Expr:
        """If g(y)·p(y) is a multiple of another density of the same family, that multiple is E g(y)."""
        if not isinstance(self.law, Applied):
            raise NoClosedForm
        log_kernel = sp.log(self.law.density(self.y)) + sp.log(quantity)
        match = Matcher(self.knowledge).among([self.law.distribution], log_kernel, self.y, self.law.support)
        if match is None:
            raise NoClosedForm
        return self._tidied(exponentiated(match.log_total))

    def _by_antiderivative(self, quantity: sp.Expr) -> sp.Expr:
        """The integral or sum from one end of the support to the other."""
        from whyloss.derive.integrals.accumulation import accumulate  # start-up does not wait for it

        law, y = self.law, self.y
        if law.atoms and not law.support.discrete:
            raise NoClosedForm
        others = {symbol: domain for symbol, domain in self.knowledge.domains.items() if symbol != y}
        total = accumulate(law.density(y) * quantity, y, law.support, others).total
        if total is None:
            raise NoClosedForm
        return self._tidied(total)
