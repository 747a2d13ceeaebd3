"""One entry of an array as a problem in scalars: the terms that hold it, summed over the cells that belong to it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import sympy as sp

from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Assumptions, Unknown
from whyloss.derive.solutions.arrays.readings import OpenedTerm, Piece, Reading, reading_of
from whyloss.derive.solutions.problem import Penalty, Problem
from whyloss.derive.solutions.results import Scope
from whyloss.derive.symbolic.calculus import derivative, symbols_of
from whyloss.derive.symbolic.domains import POSITIVE, Requirement
from whyloss.derive.symbolic.sampling import Sampler


@dataclass(frozen=True)
class Holding:
    """A piece of J that holds some unknown."""

    term: OpenedTerm
    piece: Piece


def holdings(terms: Sequence[OpenedTerm], unknowns: Collection[sp.Symbol]) -> list[Holding]:
    found = (Holding(term, piece) for term in terms for piece in term.pieces)
    return [one for one in found if not one.term.unknowns_in(one.piece.body).isdisjoint(unknowns)]


def scope_of(unknown: Unknown, terms: Sequence[OpenedTerm]) -> Scope | None:
    """None unless J is a sum of separate problems, one for each entry of the unknown."""
    name, scopes = unknown.symbol, set()
    if unknown.covariance or unknown.increasing or unknown.anchored or any(name in term.opaque for term in terms):
        return None
    held = holdings(terms, [name])
    for one in held:
        term, piece = one.term, one.piece
        readings = {read for symbol, read in term.readings.items() if read.array == name and piece.body.has(symbol)}
        if len(readings) != 1:
            return None
        (read,) = readings
        if piece.is_observed:
            scopes.add(Scope(piece.plates, read.labels, read.free, piece.metric and piece.metric.array))
        elif set(piece.plates) != set(unknown.plates):
            return None
    if len(scopes) != 1 or len((scope := scopes.pop()).cells) > 2 or not set(scope.elements) <= set(scope.cells):
        return None
    return scope if all(_metric_cancels(one, scope) for one in held) else None


def _metric_cancels(holding: Holding, scope: Scope) -> bool:
    """Σ gapᵀΣ⁻¹gap has the minimiser of Σ |gap|², if Σ is the same throughout and each element has its own mean."""
    metric = holding.piece.metric
    if metric is None or scope.metric is None:
        return metric is None and scope.metric is None
    same_throughout = set(metric.labels) <= set(scope.labels) and not set(metric.free[:-2]) - set(scope.plates)
    return metric.array == scope.metric and same_throughout and not scope.summed


class EntryProblem:
    """`own` are solved for, `waiting` are the other unsolved unknowns, and the rest count as data."""

    def __init__(
        self,
        terms: Sequence[OpenedTerm],
        scope: Scope,
        own: Sequence[Unknown],
        waiting: Collection[sp.Symbol],
    ) -> None:
        self.assumptions: Assumptions = terms[0].assumptions
        self.scope, self.own, self.waiting = scope, own, waiting
        self.held = holdings(terms, [unknown.symbol for unknown in own])
        self.terms = list(dict.fromkeys(one.term for one in self.held))
        readings = {symbol: read for term in self.terms for symbol, read in term.readings.items()}
        # An entry that is the same in all the cells goes by the name of its array.
        self.names = {symbol: read.array for symbol, read in readings.items() if read.is_fixed_in(scope)}

    def varies(self, symbol: sp.Symbol) -> bool:
        read: Reading | None = reading_of(symbol, self.assumptions)
        return symbol in self.assumptions.per_row or bool(read and set(read.free) & set(self.scope.summed))

    @property
    def problem(self) -> Problem:
        assumptions, names = self.assumptions, self.names
        bodies = {one: one.piece.body.xreplace(names) for one in self.held}
        row = sp.Add(*(body for one, body in bodies.items() if one.piece.is_observed))
        others = [one for one in assumptions.unknowns if one.symbol in self.waiting and one not in self.own]
        entries = [replace(one, plates=tuple(p for p in one.plates if p not in self.scope.plates)) for one in self.own]
        return Problem(
            row=row,
            unknowns=(*entries, *others),
            per_row=frozenset(filter(self.varies, assumptions.domains.keys() - names.keys())),
            domains=self._domains,
            requirements=self._requirements,
            penalties=tuple(
                Penalty(body, self._slots(one.term, body)) for one, body in bodies.items() if not one.piece.is_observed
            ),
            slots=tuple(slot for term in self.terms for slot in self._slots(term, row)),
            held=frozenset(one.symbol for one in others),
        )

    def sampler(self) -> Sampler:
        supports = {
            factor.variable: factor.law.support.substituted(self.names)
            for factor in self.assumptions.observed
            if factor.law.support.free_symbols <= self.assumptions.domains.keys()
        }
        first = {symbol: domain for symbol, domain in self._domains.items() if symbol not in supports}
        return Sampler(first | supports, self._requirements, seed=5)

    def is_linear_in_each_element_alike(self) -> bool:
        """With a metric, each element of the gap must depend on its own entries in the same linear way."""
        (over,) = self.scope.elements
        for one in self.held:
            for symbol in (
                name for name, read in one.term.readings.items() if read.array in {u.symbol for u in self.own}
            ):
                bend = derivative(derivative(one.piece.body, symbol), symbol)
                if one.term.unknowns_in(bend) or any(self._runs_along(name, over) for name in symbols_of(bend)):
                    return False
        return True

    def _runs_along(self, symbol: sp.Symbol, plate: object) -> bool:
        read = reading_of(symbol, self.assumptions)
        return read is not None and plate in read.free

    @property
    def _domains(self) -> dict:
        assumptions = self.assumptions
        plates = {plate for one in (*assumptions.named, *assumptions.observations) for plate in one.plates[:]}
        lengths = {plate.size: POSITIVE for plate in plates if plate.size.is_Symbol and plate != self.scope.cells[0]}
        arrays = {one.symbol: one.domain for one in assumptions.named}
        return (
            lengths | arrays | {name: domain for name, domain in assumptions.domains.items() if name not in self.names}
        )

    @property
    def _requirements(self) -> tuple[Requirement, ...]:
        needs = (need for term in self.terms for need in term.term.factor.requirements)
        return tuple(
            replace(need, expr=need.expr.xreplace(self.names), domain=need.domain.substituted(self.names))
            for need in needs
        )

    def _slots(self, term: OpenedTerm, body: sp.Expr) -> tuple[Slot, ...]:
        """Those of unsolved unknowns, unless they now go by their arrays' names."""
        moving = {*self.waiting, *(one.symbol for one in self.own)}
        kept = (slot for slot in term.slots if slot.symbol not in self.names and slot.symbol in symbols_of(body))
        return tuple(slot for slot in kept if slot.unknown in moving)
