"""The scalar unknowns as their priors state them, such as σ² in place of σ, and the range that each may take."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import sympy as sp

from whyloss.derive.integrals.standard_integrals import NoClosedForm
from whyloss.derive.maps.plates import ROW_COUNT, ROWS
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.model.totals import MaxOver, MinOver
from whyloss.derive.symbolic.calculus import derivative, symbols_of
from whyloss.derive.symbolic.domains import POSITIVE, Domain, Requirement
from whyloss.derive.symbolic.equations import roots
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Values
from whyloss.derive.symbolic.tidying import factored
from whyloss.derive.theory.row_totals import outermost_totals


def stated_subject(assumptions: Assumptions, unknown: sp.Symbol) -> sp.Expr:
    """The function of an unknown that its prior is a density in. Most often that is the unknown itself."""
    return next((prior.law.subject(unknown) for prior in assumptions.priors if prior.variable == unknown), unknown)


class Coordinates:
    """A posterior is a density in these. `subjects` gives each coordinate's formula in the unknown."""

    def __init__(self, assumptions: Assumptions) -> None:
        self.assumptions = assumptions
        self.subjects: dict[sp.Symbol, sp.Expr] = {}
        self.domains: dict[sp.Symbol, Domain] = {}
        self._inverses: dict[sp.Symbol, sp.Expr] = {}
        for unknown in (one for one in assumptions.unknowns if one.is_scalar):
            symbol, domain = unknown.symbol, unknown.domain
            law = next((prior.law for prior in assumptions.priors if prior.variable == symbol), None)
            subject = coordinate = symbol
            if law is not None and law.subject(symbol) != symbol:
                subject, domain = law.subject(symbol), law.stated.support.numeric_part()
                coordinate = Auxiliary(f"stated_{symbol.name}", **domain.symbol("v").assumptions0)
                self._inverses[symbol] = self._inverse(symbol, subject, coordinate)
            self.subjects[coordinate], self.domains[coordinate] = subject, domain

    def _inverse(self, unknown: sp.Symbol, subject: sp.Expr, coordinate: sp.Symbol) -> sp.Expr:
        """The root that leads back to the unknown, as √v does and -√v does not."""
        values = self.assumptions.sampler().draw()
        point = Point({coordinate: Point(values)(subject)})
        for root in roots(subject - coordinate, unknown):
            try:
                if abs(point(root) - values[unknown]) <= 1e-9 * abs(values[unknown]):
                    return root
            except Undefined:
                continue
        raise NoClosedForm

    def written(self, expr: sp.Expr) -> sp.Expr:
        """A formula in the unknowns, in the coordinates."""
        return expr.xreplace(self._inverses)

    def values(self, values: Values) -> Values:
        point = Point(values)
        return values | {coordinate: point(subject) for coordinate, subject in self.subjects.items()}

    def _stated(self, need: Requirement) -> Requirement:
        return replace(need, expr=self.written(need.expr), domain=need.domain.substituted(self._inverses))

    @cached_property
    def knowledge(self) -> Knowledge:
        """What holds wherever the posterior is positive."""
        assumptions = self.assumptions
        needs = [self._stated(need) for factor in assumptions.factors for need in factor.requirements]
        return self._knowing(needs)

    def _knowing(self, needs: list[Requirement]) -> Knowledge:
        kept = {name: domain for name, domain in self.assumptions.domains.items() if name not in self._inverses}
        # A real root has a positive base, as the k in √(1/k).
        powers = (power for need in needs for power in need.expr.atoms(sp.Pow) if not power.exp.is_Integer)
        bases = [Requirement(x, POSITIVE, "") for power in powers for x in [power.base, 1 / power.base] if x.is_Symbol]
        return Knowledge(kept | self.domains | {ROW_COUNT: Domain(sp.S.Zero)}, [*needs, *bases])

    def extremes(self) -> list[sp.Expr]:
        """The extremes of the data that decide where the likelihood is positive."""
        ends = self.supports(self.domains, all_rows=True).values()
        return list(dict.fromkeys(outermost_totals(sp.Tuple(*(end for one in ends for end in (one.lower, one.upper))))))

    def supports(self, stated: dict[sp.Symbol, Domain], all_rows: bool) -> dict[sp.Symbol, Domain]:
        """`stated`, narrowed to where the likelihood is positive: that of all rows, or else of one."""
        checks = [need for factor in self.assumptions.factors for need in factor.data_checks]
        knowledge = self._knowing(checks)
        needs = [*map(self._stated, self.assumptions.likelihood.constraints)]
        allowed = {
            x: Domain(
                _tightest([support.lower, self.domains[x].lower], 1, knowledge),
                _tightest([support.upper, self.domains[x].upper], -1, knowledge),
            )
            for x, support in stated.items()
        }
        return narrowed(allowed, needs, knowledge, self.assumptions.per_row if all_rows else frozenset())


def narrowed(
    stated: dict[sp.Symbol, Domain], needs: Iterable[Requirement], knowledge: Knowledge, per_row: frozenset[sp.Symbol]
) -> dict[sp.Symbol, Domain]:
    """Each variable's support, cut down to where the needs hold in all rows. NoClosedForm if that is no interval.

    `knowledge` says what holds before the needs do.
    """
    inside = (Requirement(x, replace(one, lower_closed=False, upper_closed=False), "") for x, one in stated.items())
    knowledge = knowledge.given(*inside)
    lowers = {x: [support.lower] for x, support in stated.items()}
    uppers = {x: [support.upper] for x, support in stated.items()}
    for whole_gap in _gaps(need for need in needs if need.free_symbols & stated.keys()):
        gap = sp.Mul(*(factor for factor in sp.Mul.make_args(whole_gap) if not knowledge.positive(factor)))
        moving = sorted(symbols_of(gap) & stated.keys(), key=str)
        if not moving or knowledge.nonnegative(gap) or knowledge.nonnegative(factored(gap)):
            continue
        x, slope = moving[0], derivative(gap, moving[0])
        if moving[1:] or x in symbols_of(slope) or not knowledge.nonzero(slope):
            raise NoClosedForm
        end, is_lower = sp.expand_mul(-gap.xreplace({x: 0}) / slope), knowledge.positive(slope)
        if symbols_of(end) & per_row:
            end = _extreme(end, per_row, knowledge, largest=is_lower)
        (lowers if is_lower else uppers)[x].append(end)
    return {x: Domain(_tightest(lowers[x], 1, knowledge), _tightest(uppers[x], -1, knowledge)) for x in stated}


def _gaps(needs: Iterable[Requirement]) -> Iterator[sp.Expr]:
    """The formulas that must not be negative."""
    for need in needs:
        for end, inwards in ((need.domain.lower, 1), (need.domain.upper, -1)):
            if not end.is_infinite:
                yield inwards * (need.expr - end)


def _extreme(end: sp.Expr, per_row: frozenset[sp.Symbol], knowledge: Knowledge, largest: bool) -> sp.Expr:
    """The largest or smallest of an end over the rows, with a shared factor in front."""
    factor, own = end.as_independent(*per_row, as_Add=False)
    if not knowledge.nonzero(factor):
        factor, own = sp.S.One, end
    return factor * (MaxOver if largest == knowledge.positive(factor) else MinOver)(own, ROWS)


def _tightest(ends: list[sp.Expr], inwards: int, knowledge: Knowledge) -> sp.Expr:
    """The largest of some lower ends, or with `inwards` at -1, the smallest of some upper ones."""
    kept = [end for end in dict.fromkeys(ends) if not end.is_infinite]
    for end in list(kept):
        if any(other != end and knowledge.nonnegative(inwards * (other - end)) for other in kept):
            kept.remove(end)
    if len(kept) > 1:
        return (sp.Max if inwards > 0 else sp.Min)(*kept)
    return kept[0] if kept else -inwards * sp.oo
