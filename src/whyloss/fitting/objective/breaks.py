"""The places at which the priors and domains break the objective's smoothness."""

from typing import NamedTuple

import numpy as np


class Breaks(NamedTuple):
    """Where each coordinate must stop, and where its slope jumps. At its kink, the gradient is the one to the right."""

    lower: np.ndarray
    upper: np.ndarray
    kink: np.ndarray  # nan where there is none
    jump: np.ndarray

    def at(self, index: np.ndarray | slice) -> "Breaks":
        return Breaks(self.lower[index], self.upper[index], self.kink[index], self.jump[index])

    def resting(self, theta: np.ndarray) -> np.ndarray:
        return (theta == self.kink) | (theta == self.lower) | (theta == self.upper)

    def descent(self, theta: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Each coordinate's slope on a side that leads down and is open to it, or 0 if it has no such side."""
        leftwards = gradient - np.where(theta == self.kink, self.jump, 0)
        to_left = np.where((leftwards > 0) & (theta > self.lower), leftwards, 0)
        return np.where((gradient < 0) & (theta < self.upper), gradient, to_left)
