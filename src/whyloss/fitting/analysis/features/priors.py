"""The kinks and the curvature of a model's priors."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import sympy as sp

from whyloss.codegen.kernels.layout import Layout
from whyloss.codegen.kernels.row_terms import has_kinks
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.symbolic.calculus import derivative, symbols_of
from whyloss.fitting.analysis.features.corners import switch_lines


class PriorKernel(NamedTuple):
    """A prior's term of J is `coefficient` times the sum of the module's kernel(order, elements, *constants)."""

    kernel: str
    unknown: str
    constants: list[str]
    coefficient: sp.Expr


class Priors:
    """In its formulas, each λ is named "λ NAME", since a constant may have the name itself."""

    def __init__(self, layout: Layout, lambda_names: list[str]) -> None:
        self.layout, self.terms, self.assumptions = layout, layout.derivation.penalties, layout.assumptions
        self._named = {lam: sp.Symbol(f"λ {name}") for lam, name in zip(layout.lambdas, lambda_names, strict=True)}
        self._shared = {constant.symbol for constant in self.assumptions.constants if constant.is_scalar}

    @cached_property
    def curvature_varies(self) -> bool:
        """Whether some prior's curvature changes from place to place."""
        for term in self.terms:
            if term.factor.inner_slots or not term.factor.slots:
                return True
            slot, *others = term.factor.slots
            # A prior's summary is a squared distance, in which a quadratic is a straight line.
            curvature = derivative(term.body, slot.symbol)
            curvature = curvature if slot.is_summary else derivative(curvature, slot.symbol)
            if (
                others
                or slot.symbol in symbols_of(curvature)
                or len(switch_lines(term.body, term.factor.variables)) > 1
            ):
                return True
        return False

    @cached_property
    def elementwise_kernels(self) -> list[PriorKernel] | None:
        """None if some prior ties elements together, so that the priors' Hessian is not diagonal."""
        if any(len(term.factor.slots) > 1 or term.factor.has_summaries for term in self.terms):
            return None
        return [
            PriorKernel(
                kernel=f"prior_loss{number}",
                unknown=term.factor.variable.name,
                constants=[symbol.name for symbol in self.layout.prior_arguments(term, term.body)[1:]],
                coefficient=term.coefficient.xreplace(self._named),
            )
            for number, term in self.layout.numbered_priors
        ]

    @cached_property
    def _kinks(self) -> list[tuple[sp.Symbol, sp.Expr]]:
        found = []
        for term in self.terms:
            variable = term.factor.variable
            if has_kinks(term.body, term.factor.variables, self.assumptions.knowledge):
                for line in switch_lines(term.body, term.factor.variables):
                    rate = derivative(line, variable)
                    if rate != 0 and variable not in symbols_of(rate):
                        found.append((variable, sp.cancel(-line.xreplace({variable: 0}) / rate)))
        return list(dict.fromkeys(found))

    @cached_property
    def fixed_kinks(self) -> list[tuple[str, sp.Expr]]:
        """Each unknown whose prior has a kink at a known place, and that place."""
        return [(variable.name, place) for variable, place in self._kinks if symbols_of(place) <= self._shared]

    @cached_property
    def moving_kinks(self) -> list[tuple[str, sp.Expr]]:
        """The same, where the place depends on scalar unknowns."""
        scalars = {unknown.symbol for unknown in self.assumptions.unknowns if unknown.is_scalar}
        others = ((variable.name, place, symbols_of(place) - self._shared) for variable, place in self._kinks)
        return [(name, place) for name, place, drivers in others if drivers and drivers <= scalars]

    @cached_property
    def jumps(self) -> list[sp.Expr] | None:
        """The jump in slope at each fixed kink, if each unknown has one at most, the same for all its elements."""
        if self.curvature_varies or len(dict(self._kinks)) < len(self._kinks):
            return None
        penalty, jumps = sp.Add(*(term.coefficient.xreplace(self._named) * term.body for term in self.terms)), []
        for x, place in self._kinks:
            slope = derivative(penalty, x)
            jumps.append(slope.xreplace({x: place + 1}) - slope.xreplace({x: place - 1}) - 2 * derivative(slope, x))
        known = {*self._shared, *self._named.values(), ROW_COUNT}
        return jumps if all(jump.free_symbols <= known for jump in jumps) else None
