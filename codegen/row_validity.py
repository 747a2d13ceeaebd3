"""The input checks as one condition on a row, for targets that cannot stop to raise an error."""

from collections.abc import Sequence

import sympy as sp

from whyloss.codegen.row_terms import satisfied
from whyloss.codegen.stable import primitives as p
from whyloss.derive.assumptions import Assumptions, Constant
from whyloss.derive.domains import REAL, Requirement


def valid_row(assumptions: Assumptions, constants: Sequence[Constant]) -> sp.Expr:
    """The response and these constants are in their domains, and the predictors are finite."""
    domains = {assumptions.response: assumptions.response_domain} | {one.symbol: one.domain for one in constants}
    ties = [need for need in assumptions.likelihood.data_checks if need.free_symbols <= domains.keys()]
    domains |= {slot.symbol: REAL for slot in assumptions.likelihood.slots if slot.kind in ("linear", "scalar")}
    needs = [Requirement(symbol, domain, "") for symbol, domain in domains.items() if domain != REAL]
    unbounded = [symbol for symbol, domain in domains.items() if sp.oo in (-domain.lower, domain.upper)]
    finite = [p.Less(sp.Abs(symbol, evaluate=False), sp.oo) for symbol in unbounded]
    return p.All(*satisfied(needs + ties).args, *finite)
