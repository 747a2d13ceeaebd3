"""Bounds, edges and kinks. Where a density is written as 0, as in where(t > 0, ..., 0), that is an edge."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import NamedTuple

import sympy as sp

from whyloss.codegen.kernels.row_terms import has_kinks
from whyloss.derive.model.assumptions import Factor
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.domains import Domain, Requirement
from whyloss.fitting.analysis.formulas import generated
from whyloss.fitting.objective.loss_traits import Switch

_MOST_ABSOLUTE_VALUES = 3


class Corners:
    """The bounds of a model's unknowns and, where its slots are `elementwise`, the edges and kinks of a row's loss."""

    def __init__(self, derivation: Derivation, elementwise: bool) -> None:
        self.derivation, self.assumptions, self.elementwise = derivation, derivation.assumptions, elementwise
        likelihood = self.assumptions.likelihood
        self.body, self.slots, self.variables = derivation.data.body, likelihood.slots, likelihood.variables
        self._shared = {constant.symbol for constant in self.assumptions.constants if constant.is_scalar}

    def has_moving_support(self) -> bool:
        supports = (law.support for law in self.assumptions.likelihood.law.family())
        return bool(self._positive_sides) or any(support.free_symbols & self.variables for support in supports)

    def _is_bound(self, need: Requirement) -> bool:
        return need.expr in self._entries and need.domain.free_symbols <= self._shared

    @cached_property
    def _entries(self) -> dict[sp.Symbol, str]:
        """Each symbol that stands for an unknown, or for any one entry of it, with that unknown's name."""
        slots = (slot for factor in self.assumptions.factors for slot in (*factor.slots, *factor.inner_slots))
        entries = {slot.symbol: slot.unknown for slot in slots if not (slot.is_summary or slot.row) and slot.map.affine}
        entries |= {unknown.symbol: unknown.symbol for unknown in self.assumptions.unknowns}
        return {symbol: unknown.name for symbol, unknown in entries.items()}

    @cached_property
    def bounds(self) -> dict[str, set[Domain]]:
        """The domains that hold each element of an unknown between known ends."""
        own = [Requirement(unknown.symbol, unknown.domain, "") for unknown in self.assumptions.unknowns]
        stated = [need for factor in self.assumptions.factors for need in factor.constraints if self._is_bound(need)]
        found: dict[str, set[Domain]] = {}
        for need in own + stated:
            if (need.domain.lower, need.domain.upper) != (-sp.oo, sp.oo):
                found.setdefault(self._entries[need.expr], set()).add(need.domain)
        return found

    @cached_property
    def _positive_sides(self) -> list[Side]:
        return positive_sides(self.assumptions.likelihood) if self.elementwise else []

    @cached_property
    def gaps(self) -> dict[sp.Expr, tuple[bool, str]]:
        """What must not be negative in any row, with whether it may be 0, and what it belongs to."""
        found = {}
        for need in self.assumptions.likelihood.constraints if self.elementwise else ():
            if self._is_bound(need):
                continue
            domain = need.domain
            ends = ((need.expr - domain.lower, domain.lower_closed), (domain.upper - need.expr, domain.upper_closed))
            for gap, closed in ends:
                if not gap.has(sp.oo, -sp.oo) and symbols_of(gap) & self.variables:
                    found[gap] = closed, need.label
        for side in self._positive_sides:
            found[side.gap] = side.closed, f"{self.assumptions.response} under {self.assumptions.likelihood.law.name}"
        return found

    @cached_property
    def lines(self) -> list[sp.Expr]:
        """What is 0 at each kink of a row's loss."""
        body = inside_support(self.assumptions.likelihood, self.body) if self._positive_sides else self.body
        kinked = self.elementwise and has_kinks(body, self.variables, self.assumptions.knowledge)
        return switch_lines(body, self.variables) if kinked else []

    def switches(self) -> tuple[Switch, ...]:
        slots = [slot.symbol for slot in self.slots]
        arguments = [self.assumptions.response, *slots]
        candidates = [slot.symbol for slot in self.slots if slot.is_predictor]
        candidates += slots if self.assumptions.response_domain.discrete else arguments
        found = []
        for switch in self.lines:
            for argument in candidates:
                rate = derivative(switch, argument)
                if rate != 0 and argument not in symbols_of(rate):
                    formula = generated(self.derivation, switch, 1, list(dict.fromkeys([*slots, argument])))
                    found.append(Switch(formula, arguments.index(argument)))
                    break
        return tuple(found)


class Side(NamedTuple):
    """The density is positive only where `gap` is, or also where it is 0 if `closed`."""

    gap: sp.Expr
    closed: bool
    inside: dict[sp.Basic, sp.Basic]  # what the comparison comes to there


def positive_sides(likelihood: Factor) -> list[Side]:
    density, found = likelihood.density, []
    for side, outside in _comparisons(density):
        beyond = density.xreplace(outside)
        if beyond == 0:
            found.append(side)
        elif isinstance(beyond, sp.Piecewise):
            # Only some rows may have the edge: under censoring, those that were observed.
            chosen_by_data = not any(symbols_of(condition) & likelihood.variables for _, condition in beyond.args)
            gap = sp.Piecewise(*((side.gap if value == 0 else 1, condition) for value, condition in beyond.args))
            if chosen_by_data:
                found.append(side._replace(gap=gap))
    return [side for side in found if symbols_of(side.gap) & likelihood.variables]


def inside_support(likelihood: Factor, expr: sp.Expr) -> sp.Expr:
    """`expr` where the response and the limits are on the positive side of every edge."""
    sides = positive_sides(likelihood)
    for law in likelihood.law.family():
        for density in (law.base.density(limit) for limit in law.own_limits):  # type: ignore[attr-defined]
            sides += [side for side, outside in _comparisons(density) if density.xreplace(outside) == 0]
    for side in sides:
        expr = expr.xreplace(side.inside)
    return expr


def _comparisons(density: sp.Expr) -> Iterator[tuple[Side, dict[sp.Basic, sp.Basic]]]:
    """Each side of each comparison, and what the comparison comes to on the other."""
    for test in sorted(density.atoms(sp.Lt, sp.Le, sp.Gt, sp.Ge), key=sp.default_sort_key):
        for holding, failing in ((test, test.negated), (test.negated, test)):
            closed = isinstance(holding, (sp.Le, sp.Ge))
            side = Side(holding.gts - holding.lts, closed, {holding: sp.true, failing: sp.false})
            yield side, {holding: sp.false, failing: sp.true}
    for larger in sorted(density.atoms(sp.Max), key=sp.default_sort_key):
        if sp.S.Zero in larger.args:
            gap = sp.Max(*(part for part in larger.args if part != 0))
            yield Side(gap, False, {larger: gap}), {larger: sp.S.Zero}


def switch_lines(expr: sp.Expr, variables: frozenset[sp.Symbol]) -> list[sp.Expr]:
    """The switches of `expr`, with |z| - δ split into z - δ and z + δ, and no two that differ only in sign."""
    found: list[sp.Expr] = []
    for switch in switches(expr, variables):
        inner = sorted(switch.atoms(sp.Abs), key=sp.default_sort_key)[:_MOST_ABSOLUTE_VALUES]
        for signs in product((1, -1), repeat=len(inner)):
            line = switch.xreplace({node: sign * node.args[0] for node, sign in zip(inner, signs, strict=True)})
            sums = [part for part in sp.Mul.make_args(line) if part.is_Add and symbols_of(part) & variables]
            line = sums[0] if len(sums) == 1 else line
            if line not in found and -line not in found:
                found.append(line)
    return found
