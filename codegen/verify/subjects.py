"""The elementwise formulas of a module, each with the functions that compute it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import sympy as sp

from whyloss.codegen.kernels.layout import Layout
from whyloss.codegen.kernels.ranges import DIVERGENCE, LOSS, MEAN, prior_key
from whyloss.codegen.targets.formulas import Formula as PlannedFormula
from whyloss.codegen.targets.formulas import Prior
from whyloss.codegen.targets.graph import Graph
from whyloss.codegen.targets.plan import Plan
from whyloss.codegen.verify.reference import Array, Formula, Reference
from whyloss.derive.model.assumptions import Factor
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic.domains import Domain, Requirement
from whyloss.derive.symbolic.precise import Point
from whyloss.derive.symbolic.sampling import Values


@dataclass(frozen=True)
class Output:
    """One function of a module. `read` gives (the quantity's name, its part of the jet, a row for each point)."""

    function: str
    inputs: Sequence[sp.Symbol]
    read: Callable[[Callable[..., Any], Sequence[Array]], list[tuple[str, str, Any]]]
    is_term_of_j: bool = False  # so it lacks the term's weight
    is_staged: bool = False  # so it takes first the order of derivative


@dataclass(frozen=True, eq=False)
class Subject:
    """The likelihood of a row, its mean, or the prior of an element."""

    key: str
    layout: Layout
    term: Term
    formula: Formula
    inputs: Sequence[sp.Symbol]
    outputs: Sequence[Output]
    brief_outputs: Sequence[Output] = ()  # what a module of only `value_and_gradient` has in their place

    @cached_property
    def slots(self) -> list[sp.Symbol]:
        return [slot.symbol for slot in self.term.factor.slots]

    @cached_property
    def predictors(self) -> list[sp.Symbol]:
        return [
            slot.symbol
            for slot in self.term.factor.slots
            if slot.map.operand.per_row and self.domains[slot.symbol] == Domain()
        ]

    @cached_property
    def domains(self) -> dict[sp.Symbol, Domain]:
        """The response comes last, with its whole support."""
        assumptions = self.layout.assumptions
        of_q = {one.symbol: one.domain for stand_in in assumptions.variational for one in stand_in.parameters}
        found = {symbol: domain for symbol, domain in (of_q | assumptions.domains).items() if symbol in self.inputs}
        if assumptions.response in found:
            found[assumptions.response] = assumptions.likelihood.law.support
        return found

    @cached_property
    def requirements(self) -> list[Requirement]:
        assumptions = self.layout.assumptions
        needs = [
            need for factor in dict.fromkeys((*assumptions.factors, self.term.factor)) for need in factor.requirements
        ]
        needs.append(Requirement(assumptions.response, assumptions.response_domain, "the response"))
        return [need for need in needs if need.free_symbols <= set(self.inputs)]

    def weight_at(self, values: Values) -> float:
        """What the term of J is multiplied by in -log density."""
        weight = self.term.weight
        return (
            float(weight)
            if weight.is_Number
            else float(Point({one: values[one] for one in weight.free_symbols})(weight))
        )

    def reference(self, values: Values, swept: bool) -> Reference:
        """Beside an extreme constant, the rounding of a link such as exp(η) counts, however small η is."""
        slots = self.slots
        data = {symbol: values[symbol] for symbol in self.inputs if symbol not in slots}
        return Reference(
            self.formula,
            lambda coordinates: dict(zip(slots, coordinates, strict=True)),
            [values[symbol] for symbol in slots],
            data,
            [symbol for symbol in data if not self.domains[symbol].discrete],
            [slots.index(symbol) for symbol in self.predictors if swept],
        )


def subjects(plan: Plan) -> Iterator[Subject]:
    layout = plan.layout
    if layout.scalar_rows:
        yield from _of_rows(plan)
    elif is_one_kernel(layout.derivation.data.factor):
        yield _among_arrays(plan, LOSS, layout.derivation.data)
    if plan.divergence:
        yield _of_divergence(plan, plan.divergence)
    for prior in plan.priors:
        if is_one_kernel(prior.term.factor):
            key = prior_key(prior.number)
            yield _of_prior(plan, key, prior) if layout.is_plain else _among_arrays(plan, key, prior.term, prior)


def is_one_kernel(factor: Factor) -> bool:
    """Whether its density is a formula in single entries."""
    return bool(factor.slots) and not (factor.has_summaries or factor.given)


def _inputs(plan: Plan, factor: Factor, named: Sequence[sp.Symbol]) -> list[sp.Symbol]:
    used = set(named).union(*(formula.free_symbols for formula in (factor.density, *factor.requirements)))
    return [symbol for symbol in plan.assumptions.domains if symbol in used]


def _among_arrays(plan: Plan, key: str, term: Term, prior: Prior | None = None) -> Subject:
    """One kernel of a model that has vectors elsewhere. A mixture has no term of J but its whole density."""
    whole, kept = (Graph(plan).outer(term, whole_density, prior) for whole_density in (True, False))
    count = len(term.factor.slots)
    outputs = [_staged(whole.name, whole.inputs, count, is_term_of_j=False)]
    if plan.assumptions.specified and not plan.layout.latent_class:
        outputs.append(_staged(kept.name, kept.inputs, count))
    return Subject(key, plan.layout, term, Formula.of(term), _inputs(plan, term.factor, whole.inputs), outputs)


def _of_divergence(plan: Plan, kl: PlannedFormula) -> Subject:
    """Its reference is the closed form, which quadrature has confirmed."""
    factor, density = kl.factor, sp.Symbol("density")
    exact = -factor.density.args[0]
    formula = Formula(exact, frozenset(), with_derivatives=False)
    term = Term(replace(factor, slots=()), None, density, factor.density, exact, exact, sp.S.One)
    return Subject(DIVERGENCE, plan.layout, term, formula, kl.inputs, [_value("kl", kl.inputs)])


def _of_prior(plan: Plan, key: str, prior: Prior) -> Subject:
    term, loss, nll = prior.term, prior.loss, prior.nll
    outputs = [_staged(loss.name, loss.inputs, len(term.factor.slots)), _value(f"_{nll.name}", nll.inputs)]
    brief = [_with_slope(f"_prior_loss_and_slope{prior.number}", loss.inputs)]
    return Subject(key, plan.layout, term, Formula.of(term), _inputs(plan, term.factor, nll.inputs), outputs, brief)


def _of_rows(plan: Plan) -> Iterator[Subject]:
    layout, data, slots = plan.layout, plan.derivation.data, plan.slots
    every, kept = ([one.symbol for one in group] for group in (plan.row_constants, layout.data_constants))
    row = [layout.response, *slots]
    outputs = [_staged("row_loss", row + kept, len(slots))]
    if not data.factor.has_summaries:  # whose per-row pair takes whole vectors, not slots
        outputs[:0] = [_value("nll", row + every), Output("nll_derivatives", row + every, _read_derivatives)]
    brief = [_with_slope("_loss_and_slope", row + kept)]
    yield Subject(LOSS, layout, data, Formula.of(data), row + every, outputs, brief)
    if (mean := layout.mean) is not None:
        formula = Formula(mean, frozenset(slots), with_derivatives=False)
        yield Subject(MEAN, layout, data, formula, row + every, [_value("mean", slots + every)])


def _value(name: str, inputs: Sequence[sp.Symbol]) -> Output:
    def read(function: Callable[..., Any], columns: Sequence[Array]) -> list[tuple[str, str, Any]]:
        with np.errstate(all="ignore" if name.startswith("_") else None):
            found = function(*columns)
        return [(name.lstrip("_"), "value", np.broadcast_to(np.ravel(found), columns[0].shape))]

    return Output(name, inputs, read)


def _read_derivatives(function: Callable[..., Any], columns: Sequence[Array]) -> list[tuple[str, str, Any]]:
    first, second = function(*columns)
    return [("nll_derivatives, first", "gradient", first), ("nll_derivatives, second", "hessian", second)]


def _with_slope(name: str, inputs: Sequence[sp.Symbol]) -> Output:
    def read(function: Callable[..., Any], columns: Sequence[Array]) -> list[tuple[str, str, Any]]:
        with np.errstate(all="ignore"):
            value, slope = (np.broadcast_to(term, columns[0].shape) for term in function(*columns))
        return [(name.lstrip("_"), "kept", value), (name.lstrip("_"), "gradient", slope)]

    return Output(name, inputs, read, is_term_of_j=True)


def _staged(name: str, inputs: Sequence[sp.Symbol], count: int, is_term_of_j: bool = True) -> Output:
    def read(function: Callable[..., Any], columns: Sequence[Array]) -> list[tuple[str, str, Any]]:
        with np.errstate(all="ignore"):  # the unchecked pieces leave this to their caller
            value, *derivatives = (np.broadcast_to(term, columns[0].shape) for term in function(2, *columns))
        second = np.empty((len(value), count, count))
        for (i, j), entry in zip(combinations_with_replacement(range(count), 2), derivatives[count:], strict=True):
            second[:, i, j] = second[:, j, i] = entry
        shown, first = name.lstrip("_"), np.stack(derivatives[:count], 1)
        return [
            (shown, "kept" if is_term_of_j else "value", value),
            (shown, "gradient", first),
            (shown, "hessian", second),
        ]

    return Output(name, inputs, read, is_term_of_j, is_staged=True)
