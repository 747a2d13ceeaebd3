"""The flat array of unknowns: where each one lies, and between which ends."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np


class Space:
    """Vectors come first, and then the scalars. `ends` and `box` have a row of lower ends and one of upper ends."""

    size: int
    spans: dict[str, slice]
    shapes: dict[str, tuple[int, ...]]
    intercept: bool
    intercepts: list[int]
    free: np.ndarray  # the positions that are estimated; the others keep their neutral values
    ends: np.ndarray
    box: np.ndarray  # the ends that an estimate may rest on, and ±inf for the others
    kinks: np.ndarray  # a row for each fixed kink of a prior, with NaN at the positions that it does not cover
    neutral: np.ndarray  # a point inside every domain: 0 if that is one
    symmetries: int  # how many directions leave the fitted distribution as it is, as rotations of factors do
    has_ends: bool
    has_breaks: bool  # whether there is any kink of a prior, or any end to rest on

    @cached_property
    def scalars(self) -> list[str]:
        return [name for name, shape in self.shapes.items() if not shape]

    @cached_property
    def first_scalar(self) -> int:
        return self.size - len(self.scalars)

    @property
    def holds_zeros(self) -> bool:
        """Whether some position is held at 0, which a closed form would not know."""
        return bool((np.delete(self.neutral, self.free) == 0).any())

    def only_weights(self, free: np.ndarray) -> bool:
        return bool(free[-1] < self.first_scalar)

    def covered(self, name: str) -> slice | np.ndarray:
        """The positions that an unknown's prior applies to."""
        span, shape = self.spans[name], self.shapes[name]
        first = int(span.start in self.intercepts)
        if len(shape) < 2:
            return slice(span.start + first, span.stop)
        return np.arange(span.start, span.stop).reshape(shape)[..., first:].ravel()

    def among(self, names: Iterable[str]) -> np.ndarray:
        """Whether each position belongs to one of these unknowns."""
        mask = np.zeros(self.size, bool)
        for name in names:
            mask[self.spans[name]] = True
        return mask

    @cached_property
    def closed(self) -> np.ndarray:
        return np.isfinite(self.box)

    def inside(self, theta: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        """`theta`, with `otherwise` wherever it is not strictly between its ends."""
        return np.where((theta > self.ends[0]) & (theta < self.ends[1]), theta, otherwise)

    def open_ends(self, free: np.ndarray) -> np.ndarray | None:
        """The ends of those of these coordinates that have nowhere to rest. None if there are no such ends."""
        if not (self.has_ends and np.count_nonzero(np.isfinite(ends := self.ends.take(free, 1)))):
            return None
        can_rest = self.closed[:, free].any(axis=0) | np.isfinite(self.kinks[:, free]).any(axis=0)
        ends[:, can_rest] = [[-np.inf], [np.inf]]
        return ends if np.isfinite(ends).any() else None
