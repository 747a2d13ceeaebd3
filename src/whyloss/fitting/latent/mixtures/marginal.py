"""A mixture's -log posterior on some rows, and the two steps of EM, all computed by its module."""

from __future__ import annotations

from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.analysis.module_calls import ModuleCalls
from whyloss.fitting.analysis.parameters import Parameters
from whyloss.fitting.data.rows import Rows
from whyloss.fitting.latent.search import Coordinates, Point, descend
from whyloss.fitting.objective.protocol import Derivatives


class State(NamedTuple):
    """Unknowns as the module takes them, and what the E step finds there."""

    theta: np.ndarray
    value: float  # with the priors
    losses: np.ndarray  # -log of each row's density
    responsibilities: np.ndarray


class Marginal:
    def __init__(self, parameters: Parameters, rows: Rows, module: ModuleType) -> None:
        self.parameters, self.rows, self._block = parameters, rows, rows.whole
        self._call = ModuleCalls(parameters, module)
        self.counts = np.ones(rows.count) if rows.weights is None else rows.weights
        has_priors = bool(parameters.structure.assumptions.priors)
        self._priors = self._call.penalty_term({}, rows.total_weight) if has_priors else None

    def on(self, rows: Rows) -> Marginal:
        return Marginal(self.parameters, rows, self._call.module)

    def check(self) -> None:
        """Raise a ValueError that names any data outside their domains."""
        self._call("check_data", self._block)

    def confirm(self, theta: np.ndarray) -> None:
        """Refuse unknowns that lie outside the range in which the module was verified."""
        try:
            self._call("e_step", self._block, theta=theta)
        except ValueError as error:
            raise WhylossError(f"The estimate lies where this model's module is not verified: {error}") from None

    def e_step(self, theta: np.ndarray) -> State | None:
        """None where the unknowns are outside their domains, or make some row impossible."""
        try:
            losses, responsibilities = self._call("e_step", self._block, theta=theta)
        except ValueError:
            return None
        value = float(losses @ self.counts + (self._priors(0, theta)[0] if self._priors else 0.0))
        return State(theta, value, losses, responsibilities) if np.isfinite(value) else None

    def m_step(self, theta: np.ndarray, responsibilities: np.ndarray) -> np.ndarray | None:
        """None where some class has too little to go on, as when its covariance would be singular."""
        try:
            further: dict[str, Any] = {self._their_name: responsibilities}
            return self._call("m_step", self._block, theta, 0, further)
        except ValueError:
            return None

    def step(self, state: State) -> State | None:
        theta = self.m_step(state.theta, state.responsibilities)
        if theta is None and self._priors:  # which may bound a class whose rows are all equal, as a closed form cannot
            start, parameters = Point(state.theta, self.derivatives(state.theta)), self.parameters
            if np.isfinite(start.derivatives.hessian).all():
                theta = descend(self.derivatives, start, Coordinates(parameters.ends), parameters.free, 1e-10).ahead
        return None if theta is None else self.e_step(theta)

    def derivatives(self, theta: np.ndarray) -> Derivatives:
        totals = self._call("data_term", self._block, theta=theta, order=2)
        return Derivatives(*(map(np.add, totals, self._priors(2, theta)) if self._priors else totals))

    @cached_property
    def _their_name(self) -> str:
        return str(self.parameters.structure.layout.names.ours("responsibilities"))
