"""What a module's functions take, in which order and under which names, and the kernels behind them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import combinations_with_replacement

import sympy as sp

from whyloss.codegen.kernel import Branch, Kernel, build
from whyloss.codegen.naming import Names
from whyloss.codegen.row_terms import differentiate
from whyloss.derive.assumptions import Constant, Factor
from whyloss.derive.derivation import Derivation, Term
from whyloss.derive.functions import Auxiliary
from whyloss.derive.totals import ROW_COUNT
from whyloss.derive.vector_laws import DETERMINANT

LOG_DETERMINANT = Auxiliary("log_determinant", real=True)


def in_logs(expr: sp.Expr) -> sp.Expr:
    """A determinant overflows long before its logarithm does."""
    return expr.xreplace({DETERMINANT: sp.exp(LOG_DETERMINANT)})


class Layout:
    """The argument order is: unknowns, design matrices, response, constants, penalty weights."""

    def __init__(self, derivation: Derivation) -> None:
        self.derivation, self.assumptions = derivation, derivation.assumptions
        assumptions = self.assumptions
        self.response, self.slots = assumptions.response, assumptions.likelihood.slots
        self.names = Names([self.response, *(item.symbol for item in assumptions.named)])
        unknowns = assumptions.unknowns
        self.unknowns_name = self.names(unknowns[0].symbol) if len(unknowns) == 1 else self.names.ours("params")
        self.designs = {}  # a design row: its matrix's name
        for row in assumptions.rows:
            capital = row.name[0].upper() + row.name[1:] if len(row.name) == 1 or row.name[1:].isdigit() else row.name
            clash = capital != row.name and any(other.name == capital for other in assumptions.rows)
            self.designs[row] = self.names.unused(row.name if clash else capital)
        self.lambdas = tuple(derivation.lambdas)
        self.objective_constants = self.constants_of(*derivation.terms)

    def constants_of(self, *terms: Term) -> tuple[Constant, ...]:
        """The constants that these terms of J contain."""
        used: set[sp.Symbol] = set()
        for term in terms:
            used = used.union(term.body.free_symbols, *(need.free_symbols for need in term.factor.constraints))
            if term is not self.derivation.data:
                used |= term.coefficient.free_symbols
            if any(slot.kind == "distance" for slot in term.factor.slots):
                used |= term.factor.law.free_symbols
        return self.among(used)

    def among(self, symbols: Iterable[sp.Symbol]) -> tuple[Constant, ...]:
        wanted = set(symbols)
        return tuple(constant for constant in self.assumptions.constants if constant.symbol in wanted)

    @cached_property
    def data_constants(self) -> tuple[Constant, ...]:
        """What `data_term` and `row_loss` take after the response."""
        return self.constants_of(self.derivation.data)

    @cached_property
    def penalty_constants(self) -> tuple[Constant, ...]:
        """What `penalty_term` takes before the λs."""
        return self.constants_of(*self.derivation.penalties)

    @property
    def penalty_needs_total_weight(self) -> bool:
        """Whether `penalty_term` takes the rows' total weight after the λs: a mean, and a prior with no λ."""
        return any(term.coefficient.has(ROW_COUNT) for term in self.derivation.penalties)

    @property
    def penalty_needs_columns(self) -> bool:
        """Whether `penalty_term` then takes a tuple of the designs' widths, to tell the unknowns apart."""
        return len(self.assumptions.unknowns) > 1 and bool(self.designs)

    def kernel(
        self,
        expr: sp.Expr,
        factor: Factor,
        stages: Sequence[int],
        variables: Sequence[sp.Symbol] | None = None,
        result: str = "loss",
    ) -> Branch | Kernel:
        """The listed orders of derivative of one factor's term, in its slots or in other `variables`."""
        variables = [slot.symbol for slot in factor.slots] if variables is None else variables
        response = self.response if factor is self.assumptions.likelihood else None
        terms = differentiate(
            in_logs(expr), variables, self.assumptions.knowledge, factor.constraints, response, max(stages)
        )
        short = [symbol.name.removeprefix("eta_") for symbol in variables]
        pairs = combinations_with_replacement(short, 2)
        labels = (
            [[result], ["slope"], ["curvature"]]
            if len(variables) == 1
            else [[result], [f"slope_{name}" for name in short], [f"curvature_{a}_{b}" for a, b in pairs]]
        )
        return build(terms, [names if order in stages else [] for order, names in enumerate(labels)], response)
