"""The expectation of a statistic of n independent rows, built from expectations over one row."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from math import factorial

import sympy as sp
from sympy.utilities.iterables import multiset_partitions

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.laws import Law, Unnamed
from whyloss.derive.expectations.expectation import Expectation, Provisos
from whyloss.derive.expectations.splitting import CONSTANT, Splitter, exponentiated, joined
from whyloss.derive.integrals.standard_integrals import NoClosedForm, U, over_positive_axis
from whyloss.derive.maps.plates import ROW_COUNT, ROWS
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.model.totals import MaxOver, MinOver, SumOver
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.domains import POSITIVE, Domain
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.precise import Point
from whyloss.derive.symbolic.tidying import factored, rebuilt
from whyloss.derive.theory.row_totals import NamedTotals

_HIGHEST_DEGREE = 4
RATE, _ORDER = Auxiliary("transform_rate", positive=True), Auxiliary("transform_order", positive=True)


@dataclass(frozen=True)
class PowerMoment:
    """The expectation of (Σ term)^power over `count` rows."""

    term: sp.Expr
    count: sp.Expr
    power: sp.Expr
    value: sp.Expr


@dataclass
class Workings:
    """The facts about one row on which some expectations rest."""

    moments: dict[sp.Expr, sp.Expr] = field(default_factory=dict)  # each quantity, with its expectation
    transforms: dict[sp.Expr, sp.Expr] = field(default_factory=dict)  # each term t, with E exp(-RATE·t)
    extremes: dict[sp.Expr, sp.Expr] = field(default_factory=dict)  # each extreme, with its density at the response
    powers: list[PowerMoment] = field(default_factory=list)
    rows_lost: sp.Expr = sp.S.Zero  # by Cochran's theorem, to what the residuals are measured from


class Moments:
    """E[statistic] for a formula in totals and extremes. It raises NoClosedForm where no rule applies.

    The result holds where all of `provisos.granted` are positive. It is not checked here.
    """

    def __init__(self, assumptions: Assumptions, fitted: sp.Expr = sp.S.Zero) -> None:
        """`fitted` counts the least-squares weights at whose estimate the predictor stands, if it does."""
        self.fitted = fitted
        self.assumptions, self.law, self.y = assumptions, assumptions.likelihood.law, assumptions.response
        domains = assumptions.domains | {ROW_COUNT: Domain(sp.S.One, lower_closed=True), RATE: POSITIVE}
        self.knowledge = Knowledge(domains, assumptions.knowledge.requirements)
        self.provisos = Provisos(self.knowledge)
        self.of_row = Expectation(self.law, self.y, self.knowledge, self.provisos)
        self.workings = Workings()

    def __call__(self, statistic: sp.Expr) -> sp.Expr:
        if self.fitted != 0:
            totals = NamedTotals([statistic], self.knowledge)
            return self._of_powers(totals.named(statistic), totals)
        with suppress(NoClosedForm):
            return self._of_polynomial(rebuilt(statistic, self._opened))
        if self.assumptions.likelihood.law.free_symbols & self.assumptions.per_row:
            raise NoClosedForm  # the remaining rules need rows that are alike
        totals = NamedTotals([statistic], self.knowledge)
        if all(isinstance(total, SumOver) for total in totals.symbols):
            return self._of_powers(totals.named(statistic), totals)
        if len(totals.symbols) > 1:
            raise NoClosedForm
        (extreme,) = totals.symbols
        law = self._law_of(extreme)
        self.workings.extremes[extreme] = law.density(self.y)
        return Expectation(law, self.y, self.knowledge, self.provisos)(statistic.xreplace({extreme: self.y}))

    def _summed(self, expr: sp.Expr) -> sp.Expr:
        """Σ expr, opened so far that equal totals are spelt alike. A total inside it counts as shared."""
        inner = NamedTotals([expr], self.knowledge)
        terms = Splitter(self.assumptions.per_row, self.knowledge).terms(inner.named(expr))
        if any(symbols_of(function) & set(inner.symbols.values()) for function in terms):
            raise NoClosedForm
        sums = {ROW_COUNT if function == CONSTANT else SumOver(function, ROWS): c for function, c in terms.items()}
        return inner.spelt(joined(sums))

    def _opened(self, node: sp.Basic) -> sp.Basic:
        return self._summed(node.args[0]) if isinstance(node, SumOver) else node

    def _of_polynomial(self, statistic: sp.Expr) -> sp.Expr:
        """A moment is a sum of products of cumulants, and the cumulants of independent rows add up."""
        totals = NamedTotals([statistic], self.knowledge)
        random = {symbol: total for total, symbol in totals.symbols.items() if self.y in symbols_of(total)}
        if not all(isinstance(total, SumOver) for total in random.values()):
            raise NoClosedForm
        expected = []
        for monomial, coefficient in Splitter(random, totals.knowledge).terms(totals.named(statistic)).items():
            powers = [factor.as_base_exp() for factor in sp.Mul.make_args(monomial) if factor != 1]
            if not all(base in random and power.is_Integer and power > 0 for base, power in powers):
                raise NoClosedForm
            bodies = [random[base].args[0] for base, power in powers for _ in range(power)]
            if len(bodies) > _HIGHEST_DEGREE:
                raise NoClosedForm
            products = (sp.Mul(*map(self._total_cumulant, blocks)) for blocks in _partitions(bodies))
            expected.append(totals.spelt(coefficient) * sp.Add(*products))
        return sp.Add(*expected)

    def _total_cumulant(self, bodies: Sequence[sp.Expr]) -> sp.Expr:
        cumulant = sp.S.Zero
        for blocks in _partitions(bodies):
            weight = (-1) ** (len(blocks) - 1) * factorial(len(blocks) - 1)
            cumulant += weight * sp.Mul(*(self._row_moment(sp.Mul(*block)) for block in blocks))
        return self._summed(factored(cumulant))

    def _row_moment(self, quantity: sp.Expr) -> sp.Expr:
        factor, random = quantity.as_independent(self.y, as_Add=False)
        return factor * self.workings.moments.setdefault(random, self.of_row(random))

    def _of_powers(self, statistic: sp.Expr, totals: NamedTotals) -> sp.Expr:
        """Of a sum of powers, each of a total whose terms have one sign."""
        expected = []
        for function, coefficient in Splitter(totals.symbols.values(), totals.knowledge).terms(statistic).items():
            base, power = function.as_base_exp()
            expected.append(coefficient * (1 if function == CONSTANT else self._of_power(base, power, totals)))
        return sp.Add(*expected)

    def _of_power(self, base: sp.Expr, power: sp.Expr, totals: NamedTotals) -> sp.Expr:
        """S^-q = ∫ s^(q-1)·exp(-sS) ds/Γ(q), and E exp(-sS) is a row's transform to the power n.

        The result is analytic in q, so it serves for positive powers too.
        """
        bodies = {symbol: total.args[0] for total, symbol in totals.symbols.items()} | {CONSTANT: 1 / ROW_COUNT}
        parts = Splitter(totals.symbols.values(), totals.knowledge).terms(base)
        if not parts.keys() <= bodies.keys():
            raise NoClosedForm
        term = sp.Add(*(coefficient * bodies[part] for part, coefficient in parts.items()))
        if self.fitted != 0 or term.has(SumOver):
            term, self.workings.rows_lost = self._by_cochran(term), self.fitted or sp.S.One
        count = ROW_COUNT - self.workings.rows_lost
        sign = -1 if Point(self._typical | {ROW_COUNT: 1})(term) < 0 else 1
        in_rate, of_row = Splitter([RATE], self.knowledge), self._transform(sign * term)
        self.workings.transforms[sign * term] = of_row
        powered = {function: count * c for function, c in in_rate.log_terms(of_row).items()}
        transform = exponentiated(sp.expand_mul(joined(powered))).xreplace({RATE: U})

        def positive(expr: sp.Expr) -> bool:
            # A positive power asks nothing more than that the transform exists.
            exists = self.knowledge.positive(power) and expr.has(_ORDER)
            return exists or bool(expr.is_positive) or self.provisos(expr.xreplace({_ORDER: -power}))

        moment = over_positive_axis(U ** (_ORDER - 1) * transform, positive) / sp.gamma(_ORDER)
        self.workings.powers.append(PowerMoment(sign * term, count, power, moment.xreplace({_ORDER: -power})))
        return sp.S(sign) ** power * self.workings.powers[-1].value

    @cached_property
    def _typical(self) -> dict[sp.Symbol, float]:
        sampler = self.assumptions.sampler()
        sampler.on_edges.clear()
        return sampler.draw()

    def _transform(self, term: sp.Expr) -> sp.Expr:
        """E exp(-s·term)."""
        exponent = sp.Add(*(-RATE * part for part in sp.Add.make_args(term)))
        return self.of_row(exponentiated(exponent))

    def _by_cochran(self, square: sp.Expr) -> sp.Expr:
        """If t is normal, Σ(t - t̄)² is distributed as a sum of n - 1 terms (t - E t)². This gives that term.

        Likewise the squared residuals from d fitted weights act as n - d squared errors.
        """
        term = square
        for inner in square.atoms(SumOver):
            if factored(square - (inner.args[0] - inner / ROW_COUNT) ** 2) != 0:
                raise NoClosedForm
            term = (inner.args[0] - self.of_row(inner.args[0])) ** 2
        if factored(self._transform(term) ** -2 - 1 - 2 * RATE * self.of_row(term)) != 0:
            raise NoClosedForm
        return term

    def _law_of(self, extreme: sp.Expr) -> Law:
        """The largest of n values has the density n·Fⁿ⁻¹·f, and the smallest has n·(1 - F)ⁿ⁻¹·f."""
        law, y, support, body = self.law, self.y, self.law.support, extreme.args[0]
        if support.discrete or law.atoms or not isinstance(extreme, (MaxOver, MinOver)):
            raise NoClosedForm
        try:
            (below, above), density = law.tails(y), law.density(y)
        except WhylossError:  # it has no CDF in closed form
            raise NoClosedForm from None
        if body == sp.Abs(y) and support.lower == -support.upper:
            mirrored = below.xreplace({y: -y})
            below, above, density = below - mirrored, above + mirrored, density + law.density(-y)
            support = Domain(sp.S.Zero, support.upper)
        elif body != y:
            raise NoClosedForm
        others = factored(below if isinstance(extreme, MaxOver) else above)
        logs = Splitter([y], self.knowledge).log_terms(density * others ** (ROW_COUNT - 1))
        return Unnamed("extreme", (), y, ROW_COUNT * exponentiated(sp.expand_mul(joined(logs))), support)


def _partitions(items: Sequence[sp.Expr]) -> list[list[list[sp.Expr]]]:
    """Every way to divide the items into blocks. Equal items count as distinct."""
    if not items:
        return [[]]
    return [[[items[at] for at in block] for block in blocks] for blocks in multiset_partitions(len(items))]
