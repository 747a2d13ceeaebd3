"""What a model assumes: its likelihood, its priors, and the role and domain of every symbol."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import sympy as sp

from whyloss.derive.domains import REAL, Domain, Requirement
from whyloss.derive.knowledge import Knowledge
from whyloss.derive.laws import Law
from whyloss.derive.sampling import Sampler
from whyloss.derive.vector_laws import SUMMARY_DOMAINS


@dataclass(frozen=True)
class Unknown:
    symbol: sp.Symbol
    kind: Literal["weights", "class_weights", "cutpoints", "scalar"]
    domain: Domain  # of each element; numeric ends only
    row: sp.Symbol | None = None  # a design row that has as many elements


@dataclass(frozen=True)
class Constant:
    symbol: sp.Symbol
    kind: Literal["shared", "per_row", "vector", "matrix"]  # the last two belong to a multivariate prior
    domain: Domain  # numeric ends only


@dataclass(frozen=True)
class Slot:
    """A scalar through which a term depends on an unknown. The chain rule starts from these."""

    symbol: sp.Symbol
    kind: Literal["linear", "scalar", "element", "chosen", "others", "cut_above", "cut_below", "distance"]
    unknown: sp.Symbol
    row: sp.Symbol | None = None


@dataclass(frozen=True)
class Factor:
    """One factor of the posterior: the likelihood of a row, or the prior of one element of an unknown."""

    variable: sp.Symbol
    law: Law
    density: sp.Expr  # as defined, with nothing rewritten
    slots: tuple[Slot, ...]
    requirements: tuple[Requirement, ...]  # those that the constants' own domains do not already ensure

    @property
    def variables(self) -> frozenset[sp.Symbol]:
        return frozenset(slot.symbol for slot in self.slots)

    @property
    def constraints(self) -> tuple[Requirement, ...]:
        """Requirements on the unknowns. Outside them the objective is inf."""
        return tuple(need for need in self.requirements if need.free_symbols & self.variables)

    @property
    def data_checks(self) -> tuple[Requirement, ...]:
        """Requirements that tie the response and the constants together, such as y ≤ n."""
        return tuple(need for need in self.requirements if not need.free_symbols & self.variables)


@dataclass(frozen=True)
class Assumptions:
    statements: tuple[str, ...]
    likelihood: Factor
    priors: tuple[Factor, ...]
    unknowns: tuple[Unknown, ...]  # in the order of the flat array
    constants: tuple[Constant, ...]  # in order of appearance
    rows: tuple[sp.Symbol, ...]  # design rows, in order of appearance
    response_domain: Domain  # numeric ends only; the whole support is `likelihood.law.support`
    noise: sp.Symbol | None  # set where the likelihood was stated as additive noise; its law is then Shifted
    parts: tuple[tuple[str, sp.Expr], ...]  # named parts, each written out in full
    single_observation: bool  # a count with no predictor is already a total, so formulas show no sum over rows

    @property
    def response(self) -> sp.Symbol:
        return self.likelihood.variable

    @property
    def named(self) -> tuple[Unknown | Constant, ...]:
        return (*self.unknowns, *self.constants)

    @property
    def factors(self) -> tuple[Factor, ...]:
        return (self.likelihood, *self.priors)

    @cached_property
    def variables(self) -> frozenset[sp.Symbol]:
        """Every symbol whose value changes with the unknowns."""
        return frozenset().union(*(factor.variables for factor in self.factors))

    @cached_property
    def per_row(self) -> frozenset[sp.Symbol]:
        """Every symbol whose value changes from row to row."""
        return frozenset(
            {self.response}
            | {constant.symbol for constant in self.constants if constant.kind == "per_row"}
            | {slot.symbol for slot in self.likelihood.slots if slot.kind != "scalar"}
        )

    @cached_property
    def likelihood_constants(self) -> tuple[Constant, ...]:
        used = self.likelihood.law.free_symbols
        return tuple(constant for constant in self.constants if constant.symbol in used)

    @cached_property
    def domains(self) -> dict[sp.Symbol, Domain]:
        """The domain of every scalar symbol in the densities, the response last."""
        own = {unknown.symbol: unknown.domain for unknown in self.unknowns}
        return (
            {constant.symbol: constant.domain for constant in self.constants if constant.kind in ("shared", "per_row")}
            | {slot.symbol: own.get(slot.symbol, REAL) for factor in self.factors for slot in factor.slots}
            | {
                name: domain
                for name, domain in SUMMARY_DOMAINS.items()
                if any(p.density.has(name) for p in self.priors)
            }
            | {self.response: self.response_domain}
        )

    @cached_property
    def knowledge(self) -> Knowledge:
        """What holds wherever the objective is finite."""
        return Knowledge(self.domains, [need for factor in self.factors for need in factor.requirements])

    def sampler(self, seed: int = 0) -> Sampler:
        """Draws values at which the objective is defined."""
        domains = self.domains | {self.response: self.likelihood.law.support}
        needs = [need for factor in self.factors for need in factor.requirements]
        moving_edge = self.likelihood.law.support.free_symbols & self.variables  # no atom lies there
        return Sampler(domains, needs, on_edges=[] if moving_edge else [self.response], seed=seed)
