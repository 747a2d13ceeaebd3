"""The elementwise formulas of a module, each with the functions that compute it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import sympy as sp

from whyloss.codegen.kernels.layout import Layout
from whyloss.codegen.kernels.ranges import LOSS, MEAN, prior_key
from whyloss.codegen.verify.reference import Array, Formula, Reference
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
        return [slot.symbol for slot in self.term.factor.slots if slot.map.operand.per_row]

    @cached_property
    def domains(self) -> dict[sp.Symbol, Domain]:
        """The response comes last, with its whole support."""
        assumptions = self.layout.assumptions
        found = {symbol: domain for symbol, domain in assumptions.domains.items() if symbol in self.inputs}
        if assumptions.response in found:
            found[assumptions.response] = assumptions.likelihood.law.support
        return found

    @cached_property
    def requirements(self) -> list[Requirement]:
        assumptions = self.layout.assumptions
        needs = [need for factor in assumptions.factors for need in factor.requirements]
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


def subjects(layout: Layout) -> Iterator[Subject]:
    data, assumptions = layout.derivation.data, layout.assumptions
    slots = [slot.symbol for slot in layout.slots]
    every, kept = ([one.symbol for one in group] for group in (assumptions.likelihood_constants, layout.data_constants))
    row = [layout.response, *slots]
    outputs = [_staged("row_loss", row + kept, len(slots))]
    if not data.factor.has_summaries:  # whose per-row pair takes whole vectors, not slots
        outputs[:0] = [_value("nll", row + every), Output("nll_derivatives", row + every, _read_derivatives)]
    brief = [_with_slope("_loss_and_slope", row + kept)]
    yield Subject(LOSS, layout, data, Formula.of(data), row + every, outputs, brief)
    if (mean := layout.mean) is not None:
        formula = Formula(mean, frozenset(slots), with_derivatives=False)
        yield Subject(MEAN, layout, data, formula, row + every, [_value("mean", slots + every)])
    for number, term in layout.numbered_priors:
        if not term.factor.has_summaries:
            whole, penalty = (layout.prior_arguments(term, expr) for expr in (term.nll, term.body))
            outputs = [
                _staged(f"prior_loss{number}", penalty, len(term.factor.slots)),
                _value(f"_prior_nll{number}", whole),
            ]
            formulas = term.factor.density, *term.factor.requirements
            used = set(whole).union(*(formula.free_symbols for formula in formulas))
            inputs = [symbol for symbol in assumptions.domains if symbol in used]
            brief = [_with_slope(f"_prior_loss_and_slope{number}", penalty)]
            yield Subject(prior_key(number), layout, term, Formula.of(term), inputs, outputs, brief)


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


def _staged(name: str, inputs: Sequence[sp.Symbol], count: int) -> Output:
    def read(function: Callable[..., Any], columns: Sequence[Array]) -> list[tuple[str, str, Any]]:
        with np.errstate(all="ignore"):  # the unchecked pieces leave this to their caller
            value, *derivatives = (np.broadcast_to(term, columns[0].shape) for term in function(2, *columns))
        second = np.empty((len(value), count, count))
        for (i, j), entry in zip(combinations_with_replacement(range(count), 2), derivatives[count:], strict=True):
            second[:, i, j] = second[:, j, i] = entry
        return [(name, "kept", value), (name, "gradient", np.stack(derivatives[:count], 1)), (name, "hessian", second)]

    return Output(name, inputs, read, is_term_of_j=True)
