"""What a module demands of its arguments, as conditions that any target can print."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import sympy as sp

from whyloss.codegen.kernels.ranges import Bound
from whyloss.codegen.kernels.row_terms import satisfied
from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.stabiliser import Stabiliser
from whyloss.derive.distributions.catalogue import built_in
from whyloss.derive.model.assumptions import Assumptions, Constant
from whyloss.derive.symbolic.domains import REAL, Domain, Requirement
from whyloss.derive.symbolic.functions import INFINITE
from whyloss.derive.symbolic.knowledge import Knowledge


class IsFinite(p.Primitive):
    routine = "np.isfinite"


@dataclass(frozen=True)
class Check:
    """Where `holds` is false, the error reads: "`subject` must be `wanted`, but is `value`. `hint`"."""

    holds: sp.Expr
    subject: str
    value: sp.Expr
    wanted: str
    hint: str = ""


class Checks:
    """A model's checks."""

    def __init__(self, assumptions: Assumptions, formula: Callable[[sp.Expr], str]) -> None:
        self._assumptions, self._formula = assumptions, formula

    def in_domain(self, symbol: sp.Symbol, domain: Domain) -> list[Check]:
        """That an argument is finite, and in its domain."""
        if symbol in self._assumptions.likelihood.law.ends:
            return self._of_end(symbol, domain)
        if domain == REAL:
            return [Check(IsFinite(symbol), self._formula(symbol), symbol, "finite")]
        check = self.of(Requirement(symbol, domain, ""))
        tests = list(check.holds.args)
        if not domain.values and sp.oo in (-domain.lower, domain.upper):
            tests.append(IsFinite(symbol))
        return [replace(check, holds=p.All(*tests))]

    def _of_end(self, end: sp.Symbol, domain: Domain) -> list[Check]:
        """An interval's end may be infinite on its own side."""
        is_lower = end == self._assumptions.likelihood.law.ends[0]
        holds = p.Less(end, INFINITE) if is_lower else p.Less(-INFINITE, end)
        own_side = Check(
            holds, self._formula(end), end, f"a number, or {'-inf' if is_lower else 'inf'} for an open end"
        )
        return [own_side] if domain == REAL else [own_side, self.of(Requirement(end, domain, ""))]

    def of_constants(self, constants: Iterable[Constant]) -> list[Check]:
        """The domains of those that are numbers, for all rows or for each."""
        numbers = (constant for constant in constants if constant.is_scalar or constant.per_row)
        return [check for constant in numbers for check in self.in_domain(constant.symbol, constant.domain)]

    def of_rows(self, constants: Sequence[Constant], shared_too: bool = True) -> list[Check]:
        """The response's support, these constants' domains, and what ties them together."""
        assumptions = self._assumptions
        checks = self.in_domain(assumptions.response, assumptions.response_domain)
        checks += self.of_constants(constant for constant in constants if shared_too or constant.per_row)
        return checks + self._jointly(assumptions.likelihood.data_checks, constants)

    def of_priors(self, constants: Sequence[Constant]) -> list[Check]:
        """What ties the priors' constants together, as far as these are all that it takes."""
        return self._jointly((need for prior in self._assumptions.priors for need in prior.data_checks), constants)

    def in_range(self, bounds: Iterable[Bound], constraints: Sequence[Requirement]) -> list[Check]:
        """The confirmed range. Outside the constraints J is inf, which needs no confirming."""
        return [
            Check(
                p.Either(bound.condition(), p.Not(satisfied(constraints))) if constraints else bound.condition(),
                self._formula(bound.measure),
                Stabiliser(Knowledge({}), frozenset()).value(bound.measure),
                bound.demand(self._formula),
                " Outside that range this module's accuracy could not be confirmed.",
            )
            for bound in bounds
        ]

    def of(self, need: Requirement) -> Check:
        is_label = need.expr == self._assumptions.response and need.domain.values
        return Check(
            satisfied([need]),
            self._formula(need.expr) if need.expr.is_Symbol else need.label,
            Stabiliser(self._assumptions.knowledge, frozenset()).value(need.expr),
            need.domain.phrase,
            _label_hint(need.domain) if is_label else "",
        )

    def _jointly(self, needs: Iterable[Requirement], constants: Sequence[Constant]) -> list[Check]:
        at_hand = {self._assumptions.response, *(constant.symbol for constant in constants)}
        return [self.of(need) for need in needs if need.free_symbols <= at_hand]


def _label_hint(support: Domain) -> str:
    """Which distributions take the other usual codings of labels."""
    coded = [entry for entry in built_in() if entry.support.startswith("{") and entry.support != str(support)]
    others = ", ".join(f"{entry.name} for {entry.support}" for entry in coded)
    return f" Recode it, or use {others} or Categorical for 0..K-1."
