"""What a module's functions take, in which order and under which names, and the kernels behind them."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import sympy as sp

from whyloss.codegen.kernels.kernel import Branch, Kernel, build, result_names
from whyloss.codegen.kernels.naming import Names
from whyloss.codegen.kernels.row_terms import differentiate
from whyloss.codegen.kernels.value_only import value_only
from whyloss.codegen.stable.gammas import HUGE_COUNT
from whyloss.derive.distributions.vector_laws import DETERMINANT, DIMENSION
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.model.assumptions import Constant, Factor
from whyloss.derive.steps.derivation import Derivation, Term
from whyloss.derive.symbolic.functions import GAMMA_FAMILY, Auxiliary, Literal

LOG_DETERMINANT = Auxiliary("log_determinant", real=True)


def in_logs(expr: sp.Expr) -> sp.Expr:
    """A determinant overflows long before its logarithm does."""
    return expr.xreplace({DETERMINANT: sp.exp(LOG_DETERMINANT)})


class Layout:
    """The argument order is: unknowns, design matrices, response, constants, penalty weights."""

    def __init__(self, derivation: Derivation, naming: type[Names] = Names) -> None:
        self.derivation, self.assumptions = derivation, derivation.assumptions
        assumptions = self.assumptions
        self.response, self.slots = assumptions.response, assumptions.likelihood.slots
        self.names = naming([self.response, *(item.symbol for item in assumptions.named)])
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
            used = used.union(*(slot.map.form.free_symbols for slot in term.factor.slots if slot.is_summary))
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

    @cached_property
    def mean(self) -> sp.Expr | None:
        mean = self.assumptions.likelihood.law.mean
        return None if mean is None or mean.has(self.response) else mean

    @property
    def numbered_priors(self) -> list[tuple[str, Term]]:
        """Each prior, after the suffix of its functions' names. A lone prior needs none."""
        penalties = self.derivation.penalties if self.assumptions.specified else ()
        return [(str(number) if len(penalties) > 1 else "", term) for number, term in enumerate(penalties, 1)]

    def prior_arguments(self, term: Term, expr: sp.Expr) -> list[sp.Symbol]:
        used = in_logs(expr).free_symbols.union(*(need.free_symbols for need in term.factor.constraints))
        summaries = [symbol for symbol in (LOG_DETERMINANT, DIMENSION) if symbol in used]
        return [slot.symbol for slot in term.factor.slots] + [one.symbol for one in self.among(used)] + summaries

    def _dropped_from(self, expr: sp.Expr, factor: Factor) -> sp.Expr:
        """If `expr` is a term of J: what it drops from the log-density, as far as that needs no further symbol."""
        terms = [term for term in self.derivation.terms if term.factor is factor and term.body == expr]
        parts = (part / term.weight for term in terms for part in sp.Add.make_args(term.dropped))
        return sp.Add(*(part for part in parts if part.free_symbols <= expr.free_symbols))

    def _with_shapes_held(self, expr: sp.Expr, factor: Factor) -> sp.Expr:
        """A saddle-point form must see a huge literal shape in each term. In `nll` it has been multiplied out."""
        shapes = (literal.value for call in expr.atoms(*GAMMA_FAMILY) for literal in call.atoms(Literal))
        is_nll = any(term.factor is factor and term.nll == expr for term in self.derivation.terms)
        return -sp.log(factor.density) if is_nll and any(shape > HUGE_COUNT for shape in shapes) else expr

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
        knowledge = self.assumptions.knowledge
        if further := [need for need in factor.requirements if need not in knowledge.requirements]:
            knowledge = knowledge.given(*further)
        terms = differentiate(
            in_logs(self._with_shapes_held(expr, factor)),
            tuple(variables),
            knowledge,
            factor.constraints,
            response,
            tuple(stages),
            self._dropped_from(expr, factor),
        )
        if not max(stages):
            terms = value_only(terms)
        labels = result_names(result, variables)
        return build(terms, [names if order in stages else [] for order, names in enumerate(labels)], response)
