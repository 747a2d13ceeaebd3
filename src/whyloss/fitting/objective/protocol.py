"""All that Newton's method asks of a function. Whatever offers this can be minimised, inside another solver too."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from whyloss.fitting.objective.breaks import Breaks


class Derivatives(NamedTuple):
    """A function near a point. What lies beyond the order that was asked for is None."""

    value: float
    gradient: Any = None
    hessian: Any = None  # an array, or an `Implicit`
    breaks: Breaks | None = None

    def plus(self, other: Derivatives) -> Derivatives:
        return Derivatives(
            self.value + other.value,
            None if self.gradient is None else self.gradient + other.gradient,
            None if self.hessian is None else self.hessian + other.hessian,
            self.breaks or other.breaks,
        )

    def times(self, number: float) -> Derivatives:
        if number == 1:
            return self
        return Derivatives(
            self.value * number,
            None if self.gradient is None else self.gradient * number,
            None if self.hessian is None else self.hessian * number,
            self.breaks,
        )


@dataclass(frozen=True)
class Traits:
    """What is known of an objective beforehand. The defaults claim nothing."""

    tolerance: float = 1e-10  # of sqrt(gain/|value|), which is roughly the predictors' error in units of the noise
    usual_size: float = math.inf  # of the value, which may by chance be near 0 at the optimum
    hessian_cost: float = 0.0  # in gradients; 0 if every step should have a new one
    rough_hessians: bool = False  # whether a Hessian in single precision is worth asking for
    quadratic: bool = False  # whether it is its own second-order expansion, apart from its breaks
    has_corners: bool = False  # whether it has kinks or edges that its breaks do not list
    has_minimum: bool = False  # whether slow progress can be put down to a narrow valley, and never to a drift
    open_ends: np.ndarray | None = None  # each coordinate's lower and upper end that it may not reach, or ±inf


class Objective(Protocol):
    @property
    def traits(self) -> Traits: ...

    def value(self, theta: np.ndarray) -> float:
        """The value, which is inf outside the domain."""

    def derivatives(self, theta: np.ndarray, order: int, rough: bool) -> Derivatives:
        """The derivatives up to `order`, which is 1 or 2. `rough` allows a Hessian in single precision."""
