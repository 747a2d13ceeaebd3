"""The kernels that a sum or an integral with no closed form needs of its term."""

from collections.abc import Iterator
from dataclasses import dataclass

import sympy as sp

from whyloss.codegen.kernels.kernel import Branch, Kernel, build, result_names
from whyloss.codegen.kernels.row_terms import differentiate
from whyloss.codegen.stable import primitives as p
from whyloss.codegen.stable.totals import Summand, TotalJet


@dataclass(frozen=True)
class Total:
    """A total that a kernel uses. `order` is the highest of its derivatives that the kernel reads."""

    jet: type[TotalJet]
    order: int

    @property
    def summand(self) -> Summand:
        return self.jet.summand

    @property
    def parameters(self) -> list[sp.Symbol]:
        return [self.summand.index, *self.summand.inputs]

    @property
    def count(self) -> int:
        """In how many inputs its derivatives are taken."""
        return len(self.summand.variables) if self.order else 0

    @property
    def term(self) -> Branch | Kernel:
        """The logarithm of the term, and its derivatives in the variables."""
        return self._kernel(self.summand.variables, self.order)

    @property
    def profile(self) -> Branch | Kernel:
        """The logarithm of the term, and in an integral its slope in the index."""
        return self._kernel((self.summand.index,), 0 if self.summand.discrete else 1)

    def _kernel(self, variables: tuple[sp.Symbol, ...], order: int) -> Branch | Kernel:
        log, orders = sp.log(self.summand.term, evaluate=False), tuple(range(order + 1))
        terms = differentiate(log, variables, self.summand.knowledge, orders=orders)
        return build(terms, result_names("log_term", variables)[: order + 1])


def totals_in(kernel: Branch | Kernel) -> list[Total]:
    orders: dict[type[TotalJet], int] = {}
    for jet, position in _entries(kernel):
        order = 0 if position == 0 else 1 + (position > len(jet.smooth))
        orders[jet] = max(order, orders.get(jet, 0))
    return [Total(jet, order) for jet, order in orders.items()]


def _entries(kernel: Branch | Kernel) -> Iterator[tuple[type[TotalJet], int]]:
    """A kernel gives each jet, and each entry of one, a statement of its own."""
    if isinstance(kernel, Branch):
        statements = dict(kernel.statements)
        yield from (*_entries(kernel.if_true), *_entries(kernel.if_false))
    else:
        statements = dict(statement for stage in kernel.stages for statement in stage.statements)
    for expr in statements.values():
        if isinstance(expr, p.Entry) and isinstance(jet := statements[expr.args[0]], TotalJet):
            yield type(jet), int(expr.args[1])
