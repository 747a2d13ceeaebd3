"""The lines of a numpy module that convert and check its arguments."""

from collections.abc import Callable, Iterable, Sequence

import sympy as sp

from whyloss.codegen.kernels.layout import Layout
from whyloss.codegen.kernels.ranges import Bound
from whyloss.codegen.kernels.row_terms import satisfied
from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.stabiliser import Stabiliser
from whyloss.codegen.targets.printer import Printer, call_lines, text, wrapped
from whyloss.derive.distributions.catalogue import built_in
from whyloss.derive.model.assumptions import Constant
from whyloss.derive.symbolic.domains import REAL, Domain, Requirement
from whyloss.derive.symbolic.knowledge import Knowledge


class InputChecks:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.names, self.print = layout, layout.names, Printer(layout.names)

    def converted(self, constants: Iterable[Constant], rows: str) -> list[str]:
        """For the whole-data functions: shared constants are checked here, per-row ones block by block."""
        lines = []
        for constant in constants:
            name = self.names(constant.symbol)
            if constant.per_row:
                lines.append(f"{name} = _per_row({text(name)}, {name}, {rows})")
            elif constant.is_scalar:
                lines += self.number(constant.symbol, constant.domain)
        return lines

    def number(self, symbol: sp.Symbol, domain: Domain) -> list[str]:
        name = self.names(symbol)
        checks = self._require(Requirement(symbol, domain, "")) if domain != REAL else []
        return [f"{name} = _number({text(name)}, {name})", *checks]

    def in_domain(self, symbol: sp.Symbol, domain: Domain) -> list[str]:
        name = self.names(symbol)
        if domain == REAL:
            return [f"_finite({text(name)}, {name})"]
        finite = [p.Less(symbol, sp.oo)] * (domain.upper == sp.oo) + [p.Less(-sp.oo, symbol)] * (domain.lower == -sp.oo)
        return self._require(Requirement(symbol, domain, ""), finite)

    def of_rows(self, constants: Sequence[Constant], shared_too: bool) -> list[str]:
        """The response's support, the constants' domains, and what ties them together."""
        assumptions = self.layout.assumptions
        lines = self.in_domain(assumptions.response, assumptions.response_domain)
        for constant in constants:
            if shared_too or constant.per_row:
                lines += self.in_domain(constant.symbol, constant.domain)
        return lines + self.jointly(assumptions.likelihood.data_checks, constants)

    def jointly(self, needs: Iterable[Requirement], constants: Sequence[Constant]) -> list[str]:
        at_hand = {self.layout.response, *(constant.symbol for constant in constants)}
        return [line for need in needs if need.free_symbols <= at_hand for line in self._require(need)]

    def in_range(
        self, bounds: Iterable[Bound], constraints: Sequence[Requirement], formula: Callable[[sp.Expr], str]
    ) -> list[str]:
        """Outside the constraints J is inf, which needs no confirming."""
        lines = []
        for bound in bounds:
            holds = p.Either(bound.condition(), p.Not(satisfied(constraints))) if constraints else bound.condition()
            value = self.print(Stabiliser(Knowledge({}), frozenset()).value(bound.measure))
            lines += wrapped(f"confirmed = {self.print(holds)}", "")
            lines += call_lines(
                "_require_range", ["confirmed", text(formula(bound.measure)), value, text(bound.demand(formula))]
            )
        return lines

    def _require(self, need: Requirement, also: Sequence[sp.Expr] = ()) -> list[str]:
        tests = p.All(*satisfied([need]).args, *also)
        value = self.print(Stabiliser(self.layout.assumptions.knowledge, frozenset()).value(need.expr))
        name = value if need.expr.is_Symbol else need.label
        hint = [text(self._label_hint(need.domain))] if need.expr == self.layout.response and need.domain.values else []
        return call_lines("_require", [self.print(tests), text(name), value, text(need.domain.phrase), *hint])

    @staticmethod
    def _label_hint(support: Domain) -> str:
        """Which distributions take the other usual codings of labels."""
        coded = [entry for entry in built_in() if entry.support.startswith("{") and entry.support != str(support)]
        return (
            " Recode it, or use "
            + ", ".join(f"{entry.name} for {entry.support}" for entry in coded)
            + " or Categorical for 0..K-1."
        )
