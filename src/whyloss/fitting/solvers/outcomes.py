"""What a solver gives back: an optimum, or the way in which it failed to find one."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from whyloss.fitting.objective.hessians import Hessian

Kind = Literal["infeasible", "stalled", "flat", "runaway", "unbounded", "edge"]
CLOSED_FORM = "the closed form"


@dataclass(frozen=True)
class Solution:
    theta: np.ndarray
    value: float  # NaN where it has not been computed
    method: str
    hessian: Hessian | None = None  # in the free coordinates, near `theta`; good enough to start another search
    irregular: str | None = None  # why the Hessian does not describe the optimum, if it does not
    unique: bool = True
    local: bool = False  # whether there may be a better optimum elsewhere
    unbounded: bool = False  # whether another search showed that the objective has no lower bound


class Failure(Exception):
    """`direction` is where the unknowns were heading, or where the objective is flat, in comparable units."""

    def __init__(
        self,
        kind: Kind,
        theta: np.ndarray,
        value: float = np.inf,
        direction: np.ndarray | None = None,
        label: str = "",
    ) -> None:
        self.kind, self.theta, self.value, self.label = kind, theta, value, label
        self.direction = np.zeros_like(theta) if direction is None else direction
