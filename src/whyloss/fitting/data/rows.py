"""The data of a fit as arrays, and sums over it in blocks that stay in cache. Large arrays are never copied whole."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from whyloss.fitting.data.threads import team

_COPY_LIMIT = 1 << 22  # entries; a smaller design is gathered into one array once, and a larger one block by block
_BLOCK_ENTRIES = 400_000
_BLOCK_ROWS = 48_000
_RUN = 16  # a sample takes runs of neighbouring rows, which share cache lines in either memory order

# Once it has freed an array this large, glibc keeps a block's temporaries for reuse. Until then it returns them to the
# system after every block, which makes a pass up to four times slower.
np.empty(8 * _BLOCK_ENTRIES)

Matrix = Any  # a dense or a sparse array


@dataclass(frozen=True)
class Design:
    """A design matrix, less its intercept column: `parts` side by side, at the rows `index`, minus `shift`."""

    parts: tuple[Matrix, ...]
    index: np.ndarray | None = None
    shift: np.ndarray | None = None

    @staticmethod
    def of(parts: Sequence[Matrix], count: int) -> Design:
        shaped = [part[:, None] if part.ndim == 1 else part for part in parts] or [np.empty((count, 0))]
        if len(shaped) > 1 and any(map(sparse.issparse, shaped)):
            shaped = [sparse.hstack([sparse.csr_array(part, dtype=float) for part in shaped], format="csr")]
        return Design(tuple(shaped))._settled(count)

    @cached_property
    def width(self) -> int:
        return sum(part.shape[1] for part in self.parts)

    @property
    def dense(self) -> bool:
        return isinstance(self.parts[0], np.ndarray)

    def block(self, start: int, stop: int) -> Matrix:
        first = self.parts[0]
        rows = slice(start, stop) if self.index is None else self.index[start:stop]
        if not self.dense:
            return first if self.index is None and stop - start == first.shape[0] else first[rows]
        if len(self.parts) == 1 and first.dtype == float and first.itemsize in first.strides:
            return first[rows] if self.shift is None else first[rows] - self.shift
        gathered = np.empty((stop - start, self.width), order="F")
        np.concatenate([part[rows] for part in self.parts], axis=1, out=gathered)
        if self.shift is not None:
            gathered -= self.shift
        return gathered

    def take(self, index: np.ndarray) -> Design:
        return replace(self, index=index if self.index is None else self.index[index])._settled(len(index))

    def _settled(self, count: int) -> Design:
        return self if self.dense and count * self.width > _COPY_LIMIT else Design((self.block(0, count),))


class Block(NamedTuple):
    designs: tuple[Matrix, ...]
    y: np.ndarray
    constants: dict[str, np.ndarray]  # the per-row ones, the labels, and any observed variables besides y
    weights: np.ndarray | None


Totals = list[Any]


class Data(Protocol):
    """What a smooth fit asks of its rows, wherever they are kept."""

    @property
    def count(self) -> int: ...
    @property
    def total_weight(self) -> float: ...
    def total(self, function: Callable[[Block], Totals]) -> Totals: ...
    def sample(self, size: int) -> Rows: ...
    def fold(self, number: int, folds: int, seed: int, held_out: bool) -> Data: ...
    def shifted(self, shifts: Sequence[np.ndarray | None]) -> Data: ...


@dataclass(frozen=True)
class Rows:
    designs: tuple[Design, ...]  # one for each design row of the model
    y: np.ndarray
    constants: dict[str, np.ndarray]
    weights: np.ndarray | None = None

    @property
    def count(self) -> int:
        return len(self.y)

    @cached_property
    def total_weight(self) -> float:
        return float(self.count if self.weights is None else self.weights.sum())

    @cached_property
    def _block_rows(self) -> int:
        width = sum(design.width if design.dense else 1 for design in self.designs)
        width += sum(values.shape[1] for values in (self.y, *self.constants.values()) if values.ndim == 2)
        return max(1024, min(_BLOCK_ROWS, _BLOCK_ENTRIES // max(width, 1)))

    def block(self, start: int, stop: int) -> Block:
        return Block(
            tuple(design.block(start, stop) for design in self.designs),
            self.y[start:stop],
            {name: values[start:stop] for name, values in self.constants.items()},
            None if self.weights is None else self.weights[start:stop],
        )

    @cached_property
    def whole(self) -> Block:
        return self.block(0, self.count)

    @cached_property
    def with_ones(self) -> Block:
        """All the rows, with a first column of ones stored in each design."""
        return self.whole._replace(designs=tuple(map(with_intercept, self.whole.designs)))

    @cached_property
    def row_products(self) -> np.ndarray:
        """X·Xᵀ of the first design."""
        matrix = self.whole.designs[0]
        return dense(matrix @ matrix.T)

    def blocks(self, lane: int = 0, lanes: int = 1) -> Iterator[Block]:
        if self.count <= self._block_rows:
            yield self.whole
            return
        pieces = lanes * -(-self.count // (self._block_rows * lanes))
        for piece in range(lane * pieces // lanes, (lane + 1) * pieces // lanes):
            yield self.block(piece * self.count // pieces, (piece + 1) * self.count // pieces)

    def total(self, function: Callable[[Block], Totals]) -> Totals:
        """The sum of `function` over the blocks, entry by entry."""
        if self.count <= self._block_rows:
            return function(self.whole)

        with team() as threads:
            # Each lane adds up its own blocks, so that only one Hessian for each is held.
            lanes = min(threads.size, -(-self.count // self._block_rows))
            return added(threads.run(lambda lane: added(map(function, self.blocks(lane, lanes))), lanes))

    def take(self, index: np.ndarray) -> Rows:
        return Rows(
            tuple(design.take(index) for design in self.designs),
            self.y[index],
            {name: values[index] for name, values in self.constants.items()},
            None if self.weights is None else self.weights[index],
        )

    def sample(self, size: int) -> Rows:
        """About `size` rows, spread evenly."""
        if size >= self.count:
            return self
        run = min(_RUN, 1 + size // 128)
        starts = np.arange(size // run) * self.count // (size // run)
        return self.take((starts[:, None] + np.arange(run)).ravel())

    def fold(self, number: int, folds: int, seed: int, held_out: bool) -> Rows:
        membership = np.random.default_rng(seed).permutation(self.count) % folds
        return self.take(np.flatnonzero((membership == number) == held_out))

    def shifted(self, shifts: Sequence[np.ndarray | None]) -> Rows:
        pairs = zip(self.designs, shifts, strict=True)
        return replace(self, designs=tuple(replace(design, shift=shift) for design, shift in pairs))


def added(totals: Iterable[Totals]) -> Totals:
    """Add up the totals of several blocks, entry by entry. An empty list stands for no rows."""
    present = filter(None, totals)
    return reduce(lambda sums, more: [a + b for a, b in zip(sums, more, strict=True)], present, next(present, []))


def dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def with_intercept(matrix: Matrix) -> Matrix:
    rows, columns = matrix.shape
    if not isinstance(matrix, np.ndarray):
        return sparse.hstack([sparse.csr_array(np.ones((rows, 1))), matrix], format="csr")
    whole = np.empty((rows, 1 + columns), order="F")
    whole[:, 0], whole[:, 1:] = 1, matrix
    return whole
