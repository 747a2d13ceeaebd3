"""What a module's functions take, in which order and under which names, and the kernels behind them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import product

import sympy as sp

from whyloss.codegen.kernels.kernel import Branch, Kernel, build, result_names
from whyloss.codegen.kernels.naming import Names
from whyloss.codegen.kernels.row_terms import differentiate
from whyloss.codegen.kernels.value_only import value_only
from whyloss.codegen.stable.gammas import HUGE_COUNT
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.vector_laws import DETERMINANT, DIMENSION
from whyloss.derive.maps.plates import OVER_ROWS, ROW_COUNT
from whyloss.derive.maps.predictors import Map
from whyloss.derive.model.assumptions import Constant, Factor, Variable
from whyloss.derive.model.syntax.conventions import stem
from whyloss.derive.steps.derivation import Derivation, Term
from whyloss.derive.symbolic.functions import GAMMA_FAMILY, Auxiliary, Literal

LOG_DETERMINANT = Auxiliary("log_determinant", real=True)


def in_logs(expr: sp.Expr) -> sp.Expr:
    """A determinant overflows long before its logarithm does."""
    return expr.xreplace({DETERMINANT: sp.exp(LOG_DETERMINANT)})


def _is_direct(map_: Map) -> bool:
    """Whether it is one number for a row, read straight from the unknowns."""
    return not map_.inputs and map_.along is None


def _is_summary_of_one(map_: Map) -> bool:
    return map_.entrywise and not map_.inputs[0].inputs and not map_.operand.labels


def _is_plain_prior(prior: Factor) -> bool:
    return not prior.given and all(
        _is_summary_of_one(slot.map) or slot.is_shared or (slot.is_element and slot.unknown == prior.variable)
        for slot in prior.slots
    )


class Layout:
    """The argument order is: unknowns, design matrices, observed variables, constants, penalty weights."""

    def __init__(self, derivation: Derivation) -> None:
        self.derivation, self.assumptions = derivation, derivation.assumptions
        assumptions = self.assumptions
        self.response, self.slots = assumptions.response, assumptions.likelihood.slots
        # With a variational distribution, the latent variable's own factor belongs to the KL divergence.
        factors = assumptions.seen if assumptions.variational else assumptions.observed
        self.observed = tuple(term for term in derivation.observed if term.factor in factors)
        parameters = (one for stand_in in assumptions.variational for one in stand_in.parameters)
        self.names = Names(item.symbol for item in (*assumptions.observations, *assumptions.named, *parameters))
        unknowns = assumptions.unknowns
        is_lone = len(unknowns) == 1 and self.is_plain
        self.unknowns_name = self.names(unknowns[0].symbol) if is_lone else self.names.ours("params")
        self.designs = {}  # a design row: its matrix's name
        stems = {row: stem(row.name) for row in assumptions.rows}
        for row, name in stems.items():
            capital = name[0].upper() + name[1:] if len(name) == 1 or name[1:].isdigit() else name
            clash = capital != name and capital in stems.values()
            self.designs[row] = self.names(row) if row in self.names else self.names.unused(name if clash else capital)
        self.lambdas = tuple(derivation.lambdas)
        self.objective_constants = self.constants_of(*derivation.terms, with_labels=True)
        if self.latent_class:  # no term of a mixture can be dropped or rescaled
            self.lambdas, self.objective_constants = (), assumptions.constants

    @cached_property
    def is_plain(self) -> bool:
        """Whether each slot is a predictor, a scalar or a summary of one vector, and each prior is as simple."""
        assumptions = self.assumptions
        whole = {symbol for factor in assumptions.priors for symbol in factor.law.array_constants}
        arrays = [one for one in assumptions.constants if one.plates not in ((), (OVER_ROWS,))]
        return (
            self._has_one_scalar_response
            and not any(one.levels for one in assumptions.constants)
            and not any(one.simplex or one.covariance for one in assumptions.unknowns)
            and all(one.symbol in whole for one in arrays)
            and all(_is_direct(slot.map) or _is_summary_of_one(slot.map) for slot in self.slots)
            and all(map(_is_plain_prior, assumptions.priors))
        )

    @cached_property
    def scalar_rows(self) -> bool:
        """Whether a row's density is one kernel of single numbers, however the unknowns lead to those."""
        is_direct = all(_is_direct(slot.map) for slot in self.slots)
        return self.is_plain or (self._has_one_scalar_response and is_direct)

    @property
    def _has_one_scalar_response(self) -> bool:
        factor = self.assumptions.likelihood
        (response,) = (one for one in self.assumptions.observations if one.symbol == self.response)
        return len(self.observed) == 1 and not factor.given and response.plates in ((), (OVER_ROWS,))

    @cached_property
    def latent_class(self) -> Variable | None:
        """The class that is summed out of each row."""
        summed = [one for one in self.assumptions.observations if one.symbol in self.assumptions.latent and one.levels]
        if len(summed) > 1:
            raise WhylossError("A module can sum out only one latent class. Join them into one.")
        for one, factor in product(summed, self.assumptions.observed):
            if factor.variable == one.symbol and not (factor.has_summaries or one.domain.upper.is_finite):
                raise WhylossError(
                    f"A module cannot sum out {one.symbol}, which has no largest value. Use Categorical."
                )
        return summed[0] if summed and not self.assumptions.variational else None

    def constants_of(self, *terms: Term, with_labels: bool = False) -> tuple[Constant, ...]:
        """The constants that these terms of J contain."""
        used: set[sp.Symbol] = set()
        for term in terms:
            factor = term.factor
            own = term.body.free_symbols.union(*(need.free_symbols for need in factor.constraints))
            maps = [slot.map for slot in factor.slots] + [slot.map for slot in factor.given if slot.symbol in own]
            used |= own.union(*(map_.form.free_symbols for map_ in maps))
            if term is not self.derivation.data:
                used |= term.coefficient.free_symbols
        return tuple(constant for constant in self.among(used) if with_labels or not constant.levels)

    def among(self, symbols: Iterable[sp.Symbol]) -> tuple[Constant, ...]:
        wanted = set(symbols)
        return tuple(constant for constant in self.assumptions.constants if constant.symbol in wanted)

    @cached_property
    def data_constants(self) -> tuple[Constant, ...]:
        """What `data_term` and `row_loss` take after the response."""
        return self.constants_of(*self.observed)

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
        return None if mean is None or mean.has(self.response) or not self.scalar_rows else mean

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
        response: sp.Symbol | None = None,
    ) -> Branch | Kernel:
        """The listed orders of derivative of one factor's term, in its slots or in other `variables`."""
        variables = [slot.symbol for slot in factor.slots] if variables is None else variables
        if any(factor is observed for observed in self.assumptions.observed):
            response = factor.variable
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
