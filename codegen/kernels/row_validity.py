"""The input checks as one condition on a row, for targets that cannot stop to raise an error."""

from collections.abc import Sequence

import sympy as sp

from whyloss.codegen.kernels.ranges import Bound
from whyloss.codegen.kernels.row_terms import satisfied
from whyloss.codegen.stable import primitives as p
from whyloss.derive.model.assumptions import Assumptions, Factor
from whyloss.derive.symbolic.domains import REAL, Requirement


def valid_row(
    assumptions: Assumptions, factor: Factor, inputs: Sequence[sp.Symbol], bounds: Sequence[Bound]
) -> sp.Expr:
    """Among a kernel's inputs, the response and the constants are in their domains, and the rest are finite.

    They are within the `bounds` too, unless they break the constraints on the unknowns, where J is simply inf.
    """
    known = {assumptions.response: assumptions.response_domain}
    known |= {constant.symbol: constant.domain for constant in assumptions.constants}
    known |= {slot.symbol: REAL for slot in factor.slots if slot.kind in ("linear", "scalar", "element", "distance")}
    domains = {symbol: known[symbol] for symbol in inputs if symbol in known}
    needs = [Requirement(symbol, domain, "") for symbol, domain in domains.items() if domain != REAL]
    needs += [need for need in factor.data_checks if need.free_symbols <= domains.keys()]
    unbounded = [symbol for symbol, domain in domains.items() if sp.oo in (-domain.lower, domain.upper)]
    confirmed = [bound.condition() for bound in bounds]
    if bounds and factor.constraints:
        confirmed = [p.Either(p.All(*confirmed), p.Not(satisfied(factor.constraints)))]
    return p.All(
        *satisfied(needs).args, *confirmed, *(p.Less(sp.Abs(symbol, evaluate=False), sp.oo) for symbol in unbounded)
    )
