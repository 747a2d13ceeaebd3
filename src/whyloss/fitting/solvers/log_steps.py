"""Steps for unknowns with open ends. They are Newton steps in the logarithm, or the logit, and never leave."""

import numpy as np

from whyloss.fitting.objective.hessians import Hessian, plus_diagonal

_LONGEST_STEP = 3.0  # in the logarithm of a positive unknown


class LogSteps:
    def __init__(self, open_ends: np.ndarray) -> None:
        self.at = np.flatnonzero(np.isfinite(open_ends).any(axis=0))
        self.lower, self.upper = open_ends[:, self.at]

    def _nearness(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return 1 / (theta[self.at] - self.lower), 1 / (self.upper - theta[self.at])

    def transformed_hessian(self, hessian: Hessian, gradient: np.ndarray, theta: np.ndarray) -> Hessian:
        """The Hessian in the logarithms and logits, expressed in the units of the unknowns themselves."""
        below, above = self._nearness(theta)
        entries = np.zeros(len(theta))
        entries[self.at] = gradient[self.at] * (below - above)
        return plus_diagonal(hessian, entries)

    def pace(self, theta: np.ndarray, move: np.ndarray) -> np.ndarray:
        """The change of each logarithm or logit."""
        below, above = self._nearness(theta)
        return move[self.at] * (below + above)

    def longest(self, theta: np.ndarray, move: np.ndarray) -> float:
        """The share of a move that may be taken."""
        return _LONGEST_STEP / max(_LONGEST_STEP, float(np.abs(self.pace(theta, move)).max()))

    def followed(self, theta: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Where a move to `target` ends, when it is made in the logarithms and logits."""
        below, above = self._nearness(theta)
        growth = np.expm1((target - theta)[self.at] * (below + above))
        target = target.copy()
        target[self.at] = theta[self.at] + growth / (below + above * (1 + growth))
        return target

    def travel(self, origin: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """How far each logarithm or logit has moved, with 0 for the other coordinates."""
        ratios = np.array(self._nearness(origin)) / self._nearness(theta)
        below, above = np.log(np.where(np.isnan(ratios), 1, ratios))
        moved = np.zeros(len(theta))
        moved[self.at] = below - above
        return moved
