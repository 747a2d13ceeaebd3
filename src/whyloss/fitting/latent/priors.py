"""One elementwise prior as numeric code, with every constant of its density."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from whyloss.codegen.runtime.chain_rule import _add_joint_prior
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic.calculus import derivative
from whyloss.fitting.analysis.formulas import generated
from whyloss.fitting.analysis.parameters import Parameters
from whyloss.fitting.analysis.structure import Structure
from whyloss.fitting.objective.loss_traits import Formula
from whyloss.fitting.objective.protocol import Derivatives


@lru_cache(maxsize=64)
def _kernel(
    structure: Structure, term: Term, variables: tuple[sp.Symbol, ...], constants: tuple[sp.Symbol, ...]
) -> Formula:
    return generated(
        structure.derivation, term.nll, 2, variables, term.factor.constraints, inputs=variables + constants
    )


class PriorKernel:
    """Call it with (order, values of its variable, *the unknowns at `positions`)."""

    def __init__(self, parameters: Parameters, term: Term) -> None:
        factor, self.term, self.name = term.factor, term, term.factor.variable.name
        if factor.has_summaries or factor.law.variable_shape is not None:
            raise WhylossError(
                f"Beside a latent variable, {self.name} needs a prior on each of its entries, such as "
                f"{self.name} ~ Normal(0, 10), in place of {factor.law.name}."
            )
        others = tuple(slot.symbol for slot in factor.slots if slot.symbol != factor.variable)
        used = term.nll.free_symbols.union(*(need.free_symbols for need in factor.constraints))
        constants = tuple(sorted(used - factor.variables, key=str))
        self.positions = [parameters.spans[symbol.name].start for symbol in others]
        self._covered = np.intersect1d(np.arange(parameters.size)[parameters.covered(self.name)], parameters.free)
        self._numbers = [np.float64(parameters.coding.binding.numbers[symbol.name]) for symbol in constants]
        self._kernel = _kernel(parameters.structure, term, (factor.variable, *others), constants)

    def __call__(self, order: int, values: np.ndarray, *unknowns: Any) -> tuple[Any, ...]:
        return self._kernel(order, values, *unknowns, *self._numbers)

    @property
    def is_quadratic(self) -> bool:
        variable = self.term.factor.variable
        return not derivative(derivative(self.term.nll, variable), variable).has(variable)

    def total(self, theta: np.ndarray, order: int = 2) -> Derivatives:
        """-log of its density over all the entries that it covers."""
        totals: list[Any] = [np.zeros((len(theta),) * degree)[()] for degree in range(order + 1)]
        terms = self(order, theta[self._covered], *theta[self.positions])
        _add_joint_prior(totals, 1.0, terms, self._covered, *self.positions)
        return Derivatives(*totals)
