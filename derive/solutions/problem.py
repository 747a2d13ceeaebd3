"""What the solver minimises: a term for each row, and any penalties, over a region."""

from dataclasses import dataclass, replace
from functools import cached_property

import sympy as sp

from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Unknown
from whyloss.derive.solutions.signs import is_met
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.domains import NON_NEGATIVE, POSITIVE, REAL, Domain, Requirement
from whyloss.derive.symbolic.knowledge import Knowledge

_HALF_LINES = (POSITIVE, NON_NEGATIVE)


@dataclass(frozen=True)
class Penalty:
    """A term that is no sum over rows. If one of its slots is each element of a vector, it is summed over those."""

    body: sp.Expr  # with its coefficient
    slots: tuple[Slot, ...] = ()


@dataclass(frozen=True)
class Problem:
    """Minimise Σ row + Σ penalties. For a weighted sum, as in an M step, make the weight a per-row factor of `row`."""

    row: sp.Expr
    unknowns: tuple[Unknown, ...]
    per_row: frozenset[sp.Symbol]
    domains: dict[sp.Symbol, Domain]
    requirements: tuple[Requirement, ...] = ()
    penalties: tuple[Penalty, ...] = ()
    slots: tuple[Slot, ...] = ()  # of `row`; a scalar that stands for itself needs none
    held: frozenset[sp.Symbol] = frozenset()  # unknowns that are not to be solved here
    presumed: tuple[tuple[sp.Symbol, Requirement], ...] = ()  # conditions on the data, by the unknown that needs each

    @staticmethod
    def of(derivation: Derivation) -> "Problem":
        assumptions = derivation.assumptions
        return Problem(
            row=sp.Add(*(term.coefficient * term.body for term in derivation.observed)),
            unknowns=assumptions.unknowns,
            per_row=assumptions.per_row,
            domains=assumptions.domains,
            requirements=tuple(need for factor in assumptions.factors for need in factor.requirements),
            penalties=tuple(Penalty(term.coefficient * term.body, term.factor.slots) for term in derivation.penalties),
            slots=tuple(slot for factor in assumptions.observed for slot in factor.slots),
        )

    def with_positive_multipliers(self) -> "Problem":
        """A constraint θ·x > 0 is θ > 0 if x is positive, as an exposure is. That then becomes a condition."""
        presumed, domains = [], dict(self.domains)
        for need in self.gaps:
            multiplier, name = need.expr.as_independent(*self.scalars, as_Add=False)
            is_data = symbols_of(multiplier) & self.per_row and not self.unknowns_in(multiplier)
            unsigned = name in self.scalars and self.domains[name] == REAL
            if is_data and unsigned and not self.data_knowledge.nonnegative(-multiplier):
                presumed.append((name, replace(need, expr=multiplier)))
                domains[name] = need.domain
        if not presumed:
            return self
        implied = {name * need.expr for name, need in presumed}
        kept = [need for need in self.requirements if not (need.expr in implied and need.domain in _HALF_LINES)]
        requirements = (*kept, *(need for _, need in presumed))
        unproved = [(name, need) for name, need in presumed if not is_met(need, self.data_knowledge)]
        return replace(self, domains=domains, requirements=requirements, presumed=tuple(unproved))

    @cached_property
    def owners(self) -> dict[sp.Symbol, sp.Symbol]:
        """The unknown behind each symbol that moves."""
        slots = [*self.slots, *(slot for penalty in self.penalties for slot in penalty.slots)]
        return {one.symbol: one.symbol for one in self.unknowns} | {slot.symbol: slot.unknown for slot in slots}

    def unknowns_in(self, *formulas: sp.Basic) -> frozenset[sp.Symbol]:
        return frozenset(self.owners[name] for expr in formulas for name in symbols_of(expr) if name in self.owners)

    @cached_property
    def scalars(self) -> tuple[sp.Symbol, ...]:
        """The unknowns that are single numbers, and that no penalty ties to a vector."""
        hidden = {*self.held, *(slot.unknown for slot in self.slots if not slot.is_shared)}
        for penalty in self.penalties:
            if not all(slot.is_shared for slot in penalty.slots):
                hidden |= self.unknowns_in(penalty.body)
        return tuple(one.symbol for one in self.unknowns if one.is_scalar and one.symbol not in hidden)

    @cached_property
    def scalar_penalty(self) -> sp.Expr:
        return sp.Add(*(one.body for one in self.penalties if self.unknowns_in(one.body) & set(self.scalars)))

    @cached_property
    def constraints(self) -> tuple[Requirement, ...]:
        return tuple(need for need in self.requirements if need.free_symbols & self.owners.keys())

    @cached_property
    def data_knowledge(self) -> Knowledge:
        """What holds of valid data, whether or not any value of the unknowns fits them."""
        plain = Knowledge(self.domains)
        signs = [need for need in self.requirements if need.domain == POSITIVE and not need.expr.is_Atom]
        bare = [replace(need, expr=_sign_carrier(need.expr, plain)) for need in signs]
        return plain.given(
            *(need for need in (*self.requirements, *bare) if not need.free_symbols & self.owners.keys())
        )

    @cached_property
    def gaps(self) -> tuple[Requirement, ...]:
        """The region, as formulas that must be positive or non-negative in every row."""
        own = [Requirement(name, self.domains[name], str(name)) for name in self.scalars]
        found = {}
        for need in (*own, *self.constraints):
            domain = need.domain
            for gap, closed in (
                (need.expr - domain.lower, domain.lower_closed),
                (domain.upper - need.expr, domain.upper_closed),
            ):
                for part in self._cases(gap) if not gap.has(sp.oo, -sp.oo) else ():
                    if self.unknowns_in(part):
                        found[part, closed] = Requirement(part, NON_NEGATIVE if closed else POSITIVE, need.label)
        return tuple(found.values())

    def _cases(self, gap: sp.Expr) -> list[sp.Expr]:
        """Where a flag chooses between shared formulas, each of them must meet the constraint."""
        folded = sp.piecewise_fold(gap) if gap.has(sp.Piecewise) else gap
        if not isinstance(folded, sp.Piecewise) or self.unknowns_in(*(case.cond for case in folded.args)):
            return [gap]
        values = [case.expr for case in folded.args]
        return [gap] if any(symbols_of(value) & self.per_row for value in values) else values


def _sign_carrier(expr: sp.Expr, knowledge: Knowledge) -> sp.Expr:
    """The part of a positive formula that must then be positive: the k of √(σ²/k)."""
    if expr.is_Pow and expr.exp.is_Rational and expr.exp.p % 2:
        return _sign_carrier(expr.base, knowledge)
    doubtful = [factor for factor in expr.args if not knowledge.positive(factor)] if expr.is_Mul else []
    return _sign_carrier(doubtful[0], knowledge) if len(doubtful) == 1 else expr
