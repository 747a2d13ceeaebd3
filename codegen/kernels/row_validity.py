"""The input checks as conditions on a row, for targets that cannot stop to raise an error."""

from collections.abc import Sequence

import sympy as sp

from whyloss.codegen.kernels.ranges import Bound
from whyloss.codegen.kernels.row_terms import satisfied
from whyloss.codegen.stable import primitives as p
from whyloss.derive.model.assumptions import Assumptions, Factor
from whyloss.derive.symbolic.domains import REAL, Domain, Requirement
from whyloss.derive.symbolic.functions import INFINITE


def valid_row(
    assumptions: Assumptions, factor: Factor, inputs: Sequence[sp.Symbol], bounds: Sequence[Bound]
) -> sp.Expr:
    """Among a kernel's inputs, each is finite and in its domain, and together they meet the joint conditions."""
    domains = input_domains(assumptions, factor, inputs)
    unbounded = [symbol for symbol, domain in domains.items() if sp.oo in (-domain.lower, domain.upper)]
    finite = [_bounded(symbol, factor.law.ends) for symbol in unbounded]
    return p.All(*_own_conditions(domains), *joint_conditions(assumptions, factor, inputs, bounds), *finite)


def _bounded(symbol: sp.Symbol, ends: Sequence[sp.Symbol]) -> sp.Expr:
    """That it is finite. An end of an interval may be infinite on its own side."""
    if symbol not in ends:
        return p.Less(sp.Abs(symbol, evaluate=False), sp.oo)
    return p.Less(symbol, INFINITE) if symbol == ends[0] else p.Less(-INFINITE, symbol)


def input_domains(assumptions: Assumptions, factor: Factor, inputs: Sequence[sp.Symbol]) -> dict[sp.Symbol, Domain]:
    """The domains of the inputs that must be finite. A row's summary need not be: no cutpoint lies below class 0."""
    known = {assumptions.response: assumptions.response_domain}
    known |= {constant.symbol: constant.domain for constant in assumptions.constants}
    known |= {slot.symbol: REAL for slot in factor.slots if not (slot.is_summary and slot.map.per_row)}
    return {symbol: known[symbol] for symbol in inputs if symbol in known}


def joint_conditions(
    assumptions: Assumptions, factor: Factor, inputs: Sequence[sp.Symbol], bounds: Sequence[Bound]
) -> list[sp.Expr]:
    """What ties the data together, and the `bounds`. Those need not hold outside the constraints, where J is inf."""
    domains = input_domains(assumptions, factor, inputs)
    joint = satisfied([need for need in factor.data_checks if need.free_symbols <= domains.keys()]).args
    confirmed = [bound.condition() for bound in bounds]
    if bounds and factor.constraints:
        confirmed = [p.Either(p.All(*confirmed), p.Not(satisfied(factor.constraints)))]
    return [*(test for test in joint if test not in _own_conditions(domains)), *confirmed]


def _own_conditions(domains: dict[sp.Symbol, Domain]) -> tuple[sp.Expr, ...]:
    needs = [Requirement(symbol, domain, "") for symbol, domain in domains.items() if domain != REAL]
    return tuple(satisfied(needs).args)
