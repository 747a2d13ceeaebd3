"""The elementwise formulas of a module, from which a target makes its kernels."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from whyloss.codegen.kernels.kernel import Branch, Kernel
from whyloss.codegen.kernels.layout import Layout
from whyloss.codegen.kernels.ranges import Bound
from whyloss.codegen.kernels.row_validity import valid_row
from whyloss.derive.maps.summaries import Summary
from whyloss.derive.model.assumptions import Factor
from whyloss.derive.steps.derivation import Term


@dataclass(frozen=True)
class Formula:
    """A function of one row, or of one element of an unknown. `about` says what it is, with no full stop."""

    layout: Layout
    name: str
    about: str
    expr: sp.Expr
    factor: Factor
    inputs: tuple[sp.Symbol, ...]
    bounds: tuple[Bound, ...] = ()  # the confirmed range
    result: str = "loss"  # the name of its value
    variables: tuple[sp.Symbol, ...] | None = None  # those that move, if they are not the factor's slots
    response: sp.Symbol | None = None  # what its cases may split on, where the factor does not say

    def kernel(self, orders: Sequence[int], variables: Sequence[sp.Symbol] | None = None) -> Branch | Kernel:
        """These orders of derivative, in the factor's slots or in other `variables`."""
        moving = self.variables if variables is None else variables
        return self.layout.kernel(self.expr, self.factor, orders, moving, self.result, self.response)

    @property
    def valid(self) -> sp.Expr:
        """Every check on its inputs as one condition, for code that cannot stop to raise an error."""
        return valid_row(self.layout.assumptions, self.factor, self.inputs, self.bounds)


@dataclass(frozen=True)
class Prior:
    """A prior's term of J is `term.coefficient` times the sum of `loss`. `nll` is -log of its whole density."""

    number: str  # the suffix of its functions' names
    term: Term
    loss: Formula
    nll: Formula

    @property
    def variable(self) -> sp.Symbol:
        return self.term.factor.variable

    @property
    def summary(self) -> Summary | None:
        """The map through which it sees a whole vector. With none, it holds for each element in turn."""
        return next((slot.map for slot in self.term.factor.slots if isinstance(slot.map, Summary)), None)
