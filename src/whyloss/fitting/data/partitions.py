"""Dask arrays and data frames. Each partition becomes Rows where it lives, and only totals and a sample travel."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import dask
import numpy as np
from scipy import sparse

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.fitting.data.binding import Binding
from whyloss.fitting.data.coding import Categorical, Columns
from whyloss.fitting.data.loading import Expectations, Loaded, checked_rows, class_count, coding_for, refuse_empty
from whyloss.fitting.data.rows import Block, Design, Rows, Totals, added
from whyloss.fitting.data.surveys import Survey, merged_kinds
from whyloss.tables import Table, open_table


def _each(function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
    # A partial is opaque to Dask, which would otherwise take apart and rebuild the data classes in it.
    return [dask.delayed(partial(function))(*together) for together in zip(*arguments, strict=True)]


def _total(function: Callable[[Block], Totals], rows: Rows) -> Totals:
    with np.errstate(all="ignore"):
        return added(map(function, rows.blocks())) if rows.count else []


def _size(rows: Rows) -> tuple[int, float]:
    return rows.count, rows.total_weight


def _fold(number: int, folds: int, held_out: bool, rows: Rows, seed: int) -> Rows:
    return rows.fold(number, folds, seed, held_out)


@dataclass(frozen=True)
class Partitions:
    parts: list[Any]  # each a delayed Rows

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.array(dask.compute(*_each(_size, self.parts)))

    @property
    def count(self) -> int:
        return int(self._sizes[:, 0].sum())

    @property
    def total_weight(self) -> float:
        return float(self._sizes[:, 1].sum())

    def total(self, function: Callable[[Block], Totals]) -> Totals:
        totals = _each(partial(_total, function), self.parts)
        while len(totals) > 1:
            totals = [dask.delayed(added)(totals[at : at + 16]) for at in range(0, len(totals), 16)]
        return totals[0].compute()

    def sample(self, size: int) -> Rows:
        sizes = np.ceil(self._sizes[:, 0] * size / self.count).astype(int).tolist()
        blocks = [part.whole for part in dask.compute(*_each(_copied_sample, self.parts, sizes)) if part.count]
        designs, y, constants, weights = zip(*blocks, strict=True)
        stacked = [
            (sparse.vstack if sparse.issparse(parts[0]) else np.vstack)(parts) for parts in zip(*designs, strict=True)
        ]
        return Rows(
            tuple(Design((matrix,)) for matrix in stacked),
            np.concatenate(y),
            {name: np.concatenate([part[name] for part in constants]) for name in constants[0]},
            None if weights[0] is None else np.concatenate(weights),
        )

    def fold(self, number: int, folds: int, seed: int, held_out: bool) -> Partitions:
        seeds = range(seed, seed + len(self.parts))
        return Partitions(_each(partial(_fold, number, folds, held_out), self.parts, seeds))

    def shifted(self, shifts: Sequence[np.ndarray | None]) -> Partitions:
        return Partitions(_each(partial(Rows.shifted, shifts=shifts), self.parts))


def _copied_sample(rows: Rows, size: int) -> Rows:
    """Take a sample as a copy, since a view would keep the whole partition alive."""
    block = rows.sample(size).whole
    return Rows(tuple(Design((matrix,)) for matrix in block.designs), *block[1:])


def _columns(binding: Binding, levels: Categorical, drop: bool, decimal: str | None, part: Any, number: int) -> Columns:
    def place(row: int) -> str:
        return f"row {row + 1} of partition {number + 1}"

    columns = Columns(open_table(part, decimal).placed(place), binding, levels, drop)
    columns.refuse_missing()
    return columns


def _survey(read: Callable[[Any, int], Columns], part: Any, number: int) -> Survey:
    return Survey.of(read(part, number))


def _rows(read: Callable[[Any, int], Columns], check: Callable[[Columns], Rows], part: Any, number: int) -> Rows:
    return check(read(part, number))


class PartitionedSource:
    def __init__(self, table: Any, arrays: Mapping[str, Any], decimal: str | None) -> None:
        self.decimal = decimal
        if isinstance(table, Mapping) or table is None:
            self.arrays: dict[str, Any] | None = {**(table or {}), **arrays}
            self.table: Table = open_table(self.arrays)
        elif arrays or not hasattr(table, "npartitions"):
            raise WhylossError(
                "Partitioned data must be one Dask data frame, or a dict of Dask arrays. Gather it in one."
            )
        else:
            self.arrays, self.frame, self.table = None, table, open_table(table)

    def _parts(self, names: list[str]) -> list[Any]:
        if self.arrays is None:
            wanted = dict(zip(self.table.names, self.frame.columns, strict=False))
            same = len(wanted) == len(self.frame.columns)
            return (self.frame[[wanted[name] for name in names]] if same else self.frame).to_delayed()
        from dask import array

        raw = {name: self.table.raw(name) for name in names}
        columns = {
            name: part.to_dask_array(lengths=True) if hasattr(part, "to_dask_array") else array.asarray(part)
            for name, part in raw.items()
        }
        columns = {
            name: part.compute_chunk_sizes() if np.isnan(part.shape).any() else part for name, part in columns.items()
        }
        if len({len(part) for part in columns.values()}) > 1:
            listed = ", ".join(f"{quoted(name)} has {len(part)} rows" for name, part in columns.items())
            raise WhylossError(f"The columns differ in length: {listed}. Give them all the same rows.")
        rows = max(columns.values(), key=lambda part: (part.ndim, part.numblocks[0])).chunks[0]
        blocks = [part.rechunk((rows, *part.shape[1:])).to_delayed().ravel() for part in columns.values()]
        return [dask.delayed(dict)(list(zip(names, together, strict=True))) for together in zip(*blocks, strict=True)]

    def load(
        self, expected: Expectations, binding: Binding, levels: Categorical, intercept: bool, drop: bool
    ) -> Loaded:
        if self.arrays is not None:
            # A Series becomes an array, which does not remember that its numbers were categories.
            types = {name: str(getattr(self.table.raw(name), "dtype", "")) for name in binding.used}
            levels = {**{name: None for name in types if types[name] == "category"}, **levels}
        read, parts = partial(_columns, binding, levels, drop, self.decimal), self._parts(binding.used)
        surveys = dask.compute(*_each(partial(_survey, read), parts, range(len(parts))))
        numbers = [number for number, survey in enumerate(surveys) if survey.rows]
        dropped = sum(survey.dropped for survey in surveys)
        refuse_empty(len(numbers), dropped)
        coding = coding_for(expected, binding, merged_kinds([surveys[at] for at in numbers], levels), intercept)
        check = partial(checked_rows, expected.module, expected.checked, coding)
        data = Partitions(_each(partial(_rows, read, check), [parts[at] for at in numbers], numbers))
        # A cluster spills to disk what it cannot hold. A local scheduler would not, so there each pass reads anew.
        if hasattr(getattr(dask.base.get_scheduler(), "__self__", None), "scheduler"):
            data = replace(data, parts=list(dask.persist(*data.parts)))
        return Loaded(coding, data, class_count(expected, coding, data), dropped, lambda: None)
