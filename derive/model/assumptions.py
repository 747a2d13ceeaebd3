"""What a model assumes: its likelihood, its priors, and the role and domain of every symbol."""

from dataclasses import dataclass, field
from functools import cached_property

import sympy as sp

from whyloss.derive.distributions.distribution import Distribution
from whyloss.derive.distributions.laws import Law
from whyloss.derive.maps.arrays import inner_slots
from whyloss.derive.maps.plates import OVER_ROWS, ROWS, Plate
from whyloss.derive.maps.predictors import Map
from whyloss.derive.maps.slots import Slot
from whyloss.derive.symbolic.domains import REAL, Domain, Requirement
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.sampling import Sampler


@dataclass(frozen=True)
class Variable:
    """A named quantity. It has an element for each combination of the indices of its plates."""

    symbol: sp.Symbol
    domain: Domain  # of each element; numeric ends only
    plates: tuple[Plate, ...] = ()
    levels: Plate | None = None  # the plate that its values index, if it is a label
    simplex: bool = False  # whether its elements sum to 1 along the last plate
    covariance: bool = False  # whether its last two plates hold a positive definite matrix

    @property
    def is_scalar(self) -> bool:
        """Whether it is one number, which all rows share."""
        return not self.plates

    @property
    def per_row(self) -> bool:
        return OVER_ROWS in self.plates

    @property
    def row(self) -> sp.Symbol | None:
        """The design row that has as many columns."""
        return next((plate.row for plate in self.plates if plate.row is not None), None)


@dataclass(frozen=True)
class Unknown(Variable):
    """A variable that is estimated."""

    increasing: bool = False  # whether each element must exceed the one before it
    anchored: bool = False  # whether only the differences between its levels matter, so that the first is 0


@dataclass(frozen=True)
class Constant(Variable):
    """A variable whose value is given."""


@dataclass(frozen=True)
class Factor:
    """One factor of the posterior: the likelihood of a row, or the prior of one element of an unknown."""

    variable: sp.Symbol
    law: Law
    density: sp.Expr  # as defined, with nothing rewritten
    slots: tuple[Slot, ...]
    requirements: tuple[Requirement, ...]  # those that the constants' own domains do not already ensure
    plates: tuple[Plate, ...]  # what it is repeated over
    given: tuple[Slot, ...] = ()  # the summaries in the density that no unknown moves

    @property
    def index(self) -> sp.Symbol | None:
        """What a sum over its plates is indexed by: ROWS, or the vector whose elements it covers."""
        if self.plates == (OVER_ROWS,):
            return ROWS
        return self.variable if self.plates else None

    @property
    def inner_slots(self) -> tuple[Slot, ...]:
        """The slots in which the formulas inside its summaries are written."""
        return tuple(dict.fromkeys(slot for outer in self.slots for slot in inner_slots(outer.map)))

    @property
    def forms(self) -> dict[sp.Symbol, sp.Expr]:
        return self.law.forms((*self.slots, *self.given, *self.inner_slots))

    @property
    def operands(self) -> tuple[Map, ...]:
        """What its per-row functions take in place of the unknowns: numbers, or the vectors behind its summaries."""
        return tuple(dict.fromkeys(operand for slot in self.slots for operand in slot.map.operands))

    @property
    def has_summaries(self) -> bool:
        return any(slot.is_summary for slot in self.slots)

    @property
    def variables(self) -> frozenset[sp.Symbol]:
        return frozenset(slot.symbol for slot in (*self.slots, *self.inner_slots))

    @property
    def constraints(self) -> tuple[Requirement, ...]:
        """Requirements on the unknowns. Outside them the objective is inf."""
        return tuple(need for need in self.requirements if need.free_symbols & self.variables)

    @property
    def data_checks(self) -> tuple[Requirement, ...]:
        """Requirements that tie the response and the constants together, such as y ≤ n."""
        return tuple(need for need in self.requirements if not need.free_symbols & self.variables)


@dataclass(frozen=True)
class Link:
    """A named part as it was typed, where a function of it stood on the left: log(mu) = eta."""

    name: str
    left: sp.Expr
    right: sp.Expr


@dataclass(frozen=True)
class Variational:
    """q(variable), the distribution that stands in for a latent variable's posterior. Its parameters are per-row."""

    variable: sp.Symbol
    law: Law
    parameters: tuple[Variable, ...]


@dataclass(frozen=True)
class Assumptions:
    statements: tuple[str, ...]
    observed: tuple[Factor, ...]  # those whose variables the complete data hold, in the order of the statements
    observations: tuple[Variable, ...]  # those variables
    response: sp.Symbol  # the one that nothing depends on
    priors: tuple[Factor, ...]
    unknowns: tuple[Unknown, ...]  # in the order of the flat array
    constants: tuple[Constant, ...]  # in order of appearance
    rows: tuple[sp.Symbol, ...]  # design rows, in order of appearance
    leaves: dict[sp.Symbol, Map] = field(hash=False)  # what each symbol that moves in a law's arguments stands for
    slot_domains: dict[sp.Symbol, Domain] = field(hash=False)  # of the slots that are not simply real
    noise: sp.Symbol | None  # set where the likelihood was stated as additive noise; its law is then Shifted
    parts: tuple[tuple[str, sp.Expr], ...]  # named parts, each written out in full
    links: tuple[Link, ...]
    bases: dict[sp.Symbol, tuple[sp.Symbol, ...]] = field(hash=False)  # the inputs of a design row such as phi(x)
    intercepts: dict[sp.Symbol, sp.Symbol] = field(hash=False)  # by weights, the unknown added to their predictor
    presumed: tuple[str, ...]  # the unknowns that only a default made so; a fit's data may still give their values
    distributions: tuple[Distribution, ...]  # the user's own, whether or not a statement uses them
    latent: tuple[sp.Symbol, ...]
    variational: tuple[Variational, ...]
    confounding: str = ""  # why no data could tell the unknowns apart, unless a fit gives some of them values

    @property
    def single_observation(self) -> bool:
        """A count with no predictor is already a total, so formulas show no sum over rows."""
        return not self.likelihood.plates

    @property
    def specified(self) -> bool:
        """Whether every predictor has a formula. Otherwise only the functions of one row can be computed."""
        return all(operand.specified for operand in self.operands)

    @property
    def likelihood(self) -> Factor:
        """The factor of the response."""
        return next(factor for factor in self.observed if factor.variable == self.response)

    @property
    def response_domain(self) -> Domain:
        """Numeric ends only. The whole support is `likelihood.law.support`."""
        return next(one.domain for one in self.observations if one.symbol == self.response)

    @property
    def seen(self) -> tuple[Factor, ...]:
        """The observed factors whose variables are not latent."""
        return tuple(factor for factor in self.observed if factor.variable not in self.latent)

    @property
    def operands(self) -> tuple[Map, ...]:
        """What the per-row functions take in place of the unknowns."""
        return tuple(dict.fromkeys(operand for factor in self.observed for operand in factor.operands))

    @property
    def labels(self) -> tuple[Variable, ...]:
        return tuple(one for one in (*self.observations, *self.constants) if one.levels)

    def plates_of(self, index: sp.Symbol) -> tuple[Plate, ...]:
        """What a sum with this index runs over."""
        return next((factor.plates for factor in self.factors if factor.index == index), (OVER_ROWS,))

    @property
    def named(self) -> tuple[Unknown | Constant, ...]:
        return (*self.unknowns, *self.constants)

    @property
    def factors(self) -> tuple[Factor, ...]:
        return (*self.observed, *self.priors)

    @cached_property
    def variables(self) -> frozenset[sp.Symbol]:
        """Every symbol whose value changes with the unknowns."""
        return frozenset().union(*(factor.variables for factor in self.factors))

    @cached_property
    def per_row(self) -> frozenset[sp.Symbol]:
        """Every symbol whose value changes from row to row."""
        slots = [slot for factor in self.observed for slot in (*factor.slots, *factor.given, *factor.inner_slots)]
        return frozenset(
            {one.symbol for one in (*self.observations, *self.constants) if one.per_row}
            | {slot.symbol for slot in slots if slot.map.per_row}
        )

    @cached_property
    def likelihood_constants(self) -> tuple[Constant, ...]:
        used = set().union(*(factor.law.free_symbols for factor in self.observed))
        return tuple(constant for constant in self.constants if constant.symbol in used)

    @cached_property
    def domains(self) -> dict[sp.Symbol, Domain]:
        """The domain of every scalar symbol in the densities and their summaries, the observed variables last."""
        slots = [slot for factor in self.factors for slot in (*factor.given, *factor.slots, *factor.inner_slots)]
        whole = {symbol for factor in self.factors for symbol in factor.law.array_constants}
        return (
            {one.symbol: one.domain for one in self.constants if one.symbol not in whole}
            | {slot.symbol: self.slot_domains.get(slot.symbol, REAL) for slot in slots}
            | {symbol: domain for factor in self.factors for symbol, domain in factor.law.summary_domains.items()}
            | {one.symbol: one.domain for one in self.observations}
        )

    @cached_property
    def knowledge(self) -> Knowledge:
        """What holds wherever the objective is finite."""
        return Knowledge(self.domains, [need for factor in self.factors for need in factor.requirements])

    def sampler(self, seed: int = 0) -> Sampler:
        """Draws values at which the objective is defined."""
        supports = {factor.variable: factor.law.support for factor in self.observed}
        needs = [need for factor in self.factors for need in factor.requirements]
        # No atom lies on an edge that moves.
        on_edges = [variable for variable, support in supports.items() if not support.free_symbols & self.variables]
        return Sampler(self.domains | supports, needs, on_edges, seed, self.likelihood.law.open_ends)
