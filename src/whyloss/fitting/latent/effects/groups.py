"""The rows in batches of whole groups, and sums over each group's rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from whyloss.codegen.runtime.chain_rule import _Derivatives, _named
from whyloss.fitting.data.rows import Matrix

# kernel(order, y, *fixed slots, the effects' slot, *constants): a row's loss, and its derivatives in those slots.
Kernel = Callable[..., Sequence[Any]]


class FixedSlot(NamedTuple):
    """A number of each row that is design @ theta[positions]."""

    positions: np.ndarray
    design: Matrix


class GroupedRows(NamedTuple):
    """The effects enter a row as z @ u[group]. Each constant is a number, or has one for each row."""

    groups: np.ndarray  # from 0, with none left out
    y: np.ndarray
    fixed: Sequence[FixedSlot]
    z: np.ndarray
    constants: Sequence[Any]
    weights: np.ndarray | None

    def take(self, rows: np.ndarray) -> GroupedRows:
        return GroupedRows(
            self.groups[rows],
            self.y[rows],
            [FixedSlot(slot.positions, slot.design[rows]) for slot in self.fixed],
            self.z[rows],
            [value[rows] if np.ndim(value) else value for value in self.constants],
            None if self.weights is None else self.weights[rows],
        )


def batches(rows: GroupedRows, size: int) -> list[Batch]:
    """Batches of about `size` rows. A larger group is a batch by itself."""
    order = np.argsort(rows.groups, kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(rows.groups)))
    cuts = np.unique(np.append(starts[np.searchsorted(starts, np.arange(0, len(order), size))], len(order)))
    return [Batch(rows.take(order[start:stop])) for start, stop in pairwise(cuts)]


class Batch:
    """Its arrays have a line for each row or group, and then a column for each node of a quadrature rule."""

    def __init__(self, rows: GroupedRows) -> None:
        self.rows, self.count = rows, len(rows.y)
        self.span = slice(int(rows.groups[0]), int(rows.groups[-1]) + 1)
        self.member, self.group_count = rows.groups - self.span.start, self.span.stop - self.span.start
        self.weights = np.ones(self.count) if rows.weights is None else rows.weights

    def _summer(self, design: Matrix) -> sparse.csc_array:
        """The matrix that takes a term of each row to Σ weight·design·term, for each group and column."""
        width = design.shape[1]
        if isinstance(design, np.ndarray):
            values, columns = design * self.weights[:, None], self.member[:, None] * width + np.arange(width)
            entries = values.ravel(), columns.ravel(), np.arange(self.count + 1) * width
        else:
            rows = np.repeat(np.arange(self.count), np.diff(design.indptr))
            entries = design.data * self.weights[rows], self.member[rows] * width + design.indices, design.indptr
        return sparse.csc_array(entries, shape=(self.group_count * width, self.count))

    @cached_property
    def _summers(self) -> dict[int | str, sparse.csc_array]:
        z = self.rows.z
        designs: dict[int | str, Matrix] = {at: slot.design for at, slot in enumerate(self.rows.fixed)}
        designs |= {"one": np.ones((self.count, 1)), "z": z, "zz": (z[:, :, None] * z[:, None]).reshape(self.count, -1)}
        return {key: self._summer(design) for key, design in designs.items()}

    def summed(self, term: np.ndarray, by: int | str = "one") -> np.ndarray:
        """Each group's sum of a term, times each column of a fixed slot's design, of "z", or of its products, "zz".

        The result has the axes group, column and node.
        """
        return (self._summers[by] @ term).reshape(self.group_count, -1, term.shape[1])

    def losses(self, kernel: Kernel, order: int, slots: Sequence[np.ndarray], effects: np.ndarray) -> _Derivatives:
        """Each row's loss and derivatives at each node, given `effects` with the axes group, node and entry."""
        rows, nodes = self.rows, effects.shape[1]
        random = sum(rows.z[:, [a]] * effects[:, :, a].take(self.member, axis=0) for a in range(effects.shape[2]))

        def spread(values: Any) -> Any:
            return values.repeat(nodes) if np.ndim(values) and nodes > 1 else values

        terms = kernel(order, spread(rows.y), *map(spread, slots), np.ravel(random), *map(spread, rows.constants))
        shaped = [term.reshape(-1, nodes) if np.ndim(term) else np.full((self.count, nodes), term) for term in terms]
        return _named(shaped, len(slots) + 1)

    def slots(self, theta: np.ndarray) -> list[Any]:
        """A scalar unknown stays one number, so that the kernel takes its functions only once."""
        return [
            theta[slot.positions[0]] if is_ones else slot.design @ theta[slot.positions]
            for slot, is_ones in zip(self.rows.fixed, self._are_ones, strict=True)
        ]

    @cached_property
    def _are_ones(self) -> list[bool]:
        designs = (slot.design for slot in self.rows.fixed)
        return [isinstance(one, np.ndarray) and one.shape[1] == 1 and bool((one == 1).all()) for one in designs]
