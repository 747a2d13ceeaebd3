"""The values of a model's unknowns, and the coding of the data that they belong to."""

from typing import Any, NamedTuple

import numpy as np

from whyloss.fitting.analysis.parameters import Parameters
from whyloss.fitting.derived_model import DerivedModel


class Estimate(NamedTuple):
    model: DerivedModel  # as fitted: with the per-row symbols and estimated constants that the data implied
    parameters: Parameters
    theta: np.ndarray  # with simplices and covariances as users know them, and not as the module takes them
    decimal: str | None

    @property
    def shown(self) -> np.ndarray:
        """The positions in `theta` that users see, in their order."""
        return self.parameters.shown_positions

    def by_name(self, flat: np.ndarray) -> dict[str, Any]:
        """An array that is laid out like `theta`, as a number or an array for each unknown."""
        parts = {name: flat[self.parameters.shown(name)] for name in self.parameters.spans}
        return {name: part if part.ndim else float(part) for name, part in parts.items()}
