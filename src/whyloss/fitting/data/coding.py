"""From a table's columns to arrays: missing values, dummy coding, and the coding of the response."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import sparse

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.fitting.data.binding import Binding
from whyloss.fitting.data.rows import Design, Matrix, Rows, dense
from whyloss.tables import Column, Labels, Table
from whyloss.tables.cells import recoded, tidy

_MOST_DENSE_LEVELS = 32
_EAGER_ENTRIES = 1 << 16  # a larger matrix is searched for missing values only when they show in a sum
_MOST_FILLED = 250_000_000  # entries, which are 2 GB
_SCAN_ROWS = 1 << 15

Categorical = Mapping[str, Sequence[str] | None]  # columns to read as labels, each with its levels if they are stated


class Kind(NamedTuple):
    """What a column holds. Numbers have no levels."""

    width: int = 1
    levels: tuple[str, ...] | None = None
    ordered: bool = False
    truth: bool = False


class Columns:
    """The columns that a fit uses, checked, and the rows that count."""

    def __init__(self, table: Table, binding: Binding, categorical: Categorical, drop_missing: bool = False) -> None:
        self.table, self.binding, self.categorical = table, binding, categorical
        self.values = {name: self._column(name) for name in binding.used}
        lengths = {column.shape[0]: name for name, column in self.values.items()}
        if len(lengths) > 1:
            listed = ", ".join(f"{quoted(name)} has {length} rows" for length, name in lengths.items())
            raise WhylossError(f"The columns differ in length: {listed}. Give them all the same rows.")
        self.count = next(iter(lengths), 1)
        for name in (*binding.columns.values(), binding.weights):
            if name is not None and len(self.values[name].shape) > 1:
                raise WhylossError(
                    f"{quoted(name)} is a matrix, where one value for each row is needed. Pass a vector."
                )
        self.kept: np.ndarray | None = None
        self.dropped = 0
        if drop_missing:
            missing = np.any([_flagged(column, np.isnan) for column in self.values.values()], axis=0)
            self.dropped = int(missing.sum())
            self.kept = np.flatnonzero(~missing) if self.dropped else None
        self.refuse_missing(thorough=False)
        if binding.weights is not None:
            self._weigh(binding.weights)

    def _column(self, name: str) -> Column:
        column = self.table.column(name, name in self.categorical)
        if isinstance(column, Labels) and (stated := self.categorical.get(name)):
            levels = tuple(map(tidy, stated))
            return Labels(self._codes(name, column, levels), levels, ordered=True, stated=True)
        if name in self.binding.blanks and isinstance(column, np.ndarray):
            return np.where(np.isnan(column), self.binding.blanks[name], column)
        return column

    def _codes(self, name: str, column: Labels, levels: tuple[str, ...], kept: np.ndarray | None = None) -> np.ndarray:
        codes = column.codes if column.levels == levels else recoded(column.codes, column.levels, levels)
        if (row := _first(codes == -2, kept)) is not None:
            raise WhylossError(
                f"{quoted(column.levels[column.codes[row]])} in column {quoted(name)}, {self.table.place(row)}, is not "
                f"among the levels {quoted(', '.join(levels), 200)}. Correct it or leave the row out."
            )
        return codes

    def refuse_missing(self, thorough: bool = True) -> None:
        for name, column in self.values.items():
            if not isinstance(column, Labels):
                entries = column if isinstance(column, np.ndarray) else column.data
                skipped = not thorough and column.ndim == 2 and entries.size > _EAGER_ENTRIES
                if skipped or entries.dtype.kind != "f" or math.isfinite(np.add.reduce(entries, axis=None)):
                    continue
            # A per-row limit may be infinite; the generated module checks those.
            in_design = name == self.binding.weights or name not in self.binding.columns.values()
            row = _first(_flagged(column, (lambda values: ~np.isfinite(values)) if in_design else np.isnan), self.kept)
            if row is not None:
                self._refuse_row(name, column, row)

    def _refuse_row(self, name: str, column: Column, row: int) -> None:
        value = np.nan
        if not isinstance(column, Labels):
            entries = np.ravel(column[[row]].toarray() if sparse.issparse(column) else column[row])
            at = int(np.argmin(np.isfinite(entries)))
            name, value = f"{name}[{at}]" if column.ndim == 2 else name, entries[at]
        where = f"Column {quoted(name)}, {self.table.place(row)},"
        if np.isinf(value):
            raise WhylossError(f"{where} is {value}. Correct it or leave the row out.")
        raise WhylossError(
            f"{where} has a missing value (empty or NaN). Fill it in, or drop such rows: drop_missing=True "
            "(--drop-missing)."
        )

    def _weigh(self, name: str) -> None:
        weights = self.numbers(name)
        if (row := _first(weights < 0, self.kept)) is not None:
            raise WhylossError(
                f"The weight in column {quoted(name)}, {self.table.place(row)}, is {weights[row]:g}. "
                "A weight counts copies of its row, so make it 0 or more."
            )
        if not weights.all():
            self.kept = np.flatnonzero(weights) if self.kept is None else self.kept[weights[self.kept] > 0]

    def numbers(self, name: str) -> np.ndarray:
        column = self.values[name]
        if not isinstance(column, Labels):
            return np.ascontiguousarray(column, float)
        if (truths := column.as_truths()) is None:
            row = _first(column.codes >= 0, self.kept) or 0
            raise WhylossError(
                f"{quoted(column.levels[column.codes[row]])} in column {quoted(name)}, {self.table.place(row)}, is "
                "not a number. The model needs numbers there, or true and false."
            )
        return truths.codes.astype(float)

    def kinds(self) -> dict[str, Kind]:
        """What each column holds, in the rows that count."""
        return {name: self._kind(column) for name, column in self.values.items()}

    def _kind(self, column: Column) -> Kind:
        if not isinstance(column, Labels):
            return Kind(column.shape[1] if column.ndim == 2 else 1)
        present = np.bincount(
            column.codes if self.kept is None else column.codes[self.kept], minlength=len(column.levels)
        )
        levels = column.levels if column.truth or present.all() else tuple(compress(column.levels, present))
        return Kind(1, levels, column.ordered, column.truth)

    def coded(self, name: str, kind: Kind) -> np.ndarray | Matrix:
        """A column as it was when `kind` was taken: numbers, or the codes of the same levels."""
        column = self.values[name]
        if kind.levels is None:
            if (width := self._kind(column).width) != kind.width:
                raise WhylossError(f"{quoted(name)} has {width} columns here, and had {kind.width} in the fit.")
            return self.numbers(name) if isinstance(column, Labels) else column
        # These rows may hold too few of the levels to show, by themselves, whether they mean false and true.
        if kind.truth and isinstance(column, np.ndarray) and np.isin(column, (0, 1)).all():
            return column.astype(np.intp)
        if kind.truth and isinstance(column, Labels):
            return self._codes(name, column.as_truths() or column, kind.levels, self.kept)
        return self._codes(name, self.labels(name), kind.levels, self.kept)

    def labels(self, name: str) -> Labels:
        """A column's labels as they are spelt, even if they could be numbers, or false and true."""
        column = self.values[name]
        if not isinstance(column, Labels) or column.truth:
            column = self.table.column(name, categorical=True)
        if not isinstance(column, Labels):
            raise WhylossError(f"{quoted(name)} is a matrix here, and held labels in the fit. Pass a vector.")
        return column


@dataclass(frozen=True)
class Coding:
    """All that is needed to turn this table, or a new one like it, into arrays."""

    binding: Binding
    kinds: dict[str, Kind]
    design_rows: tuple[str, ...]
    response: str
    outcomes: tuple[float, ...] | None  # the numbers for a response's labels, if not 0, 1, 2, ...
    has_base: bool  # whether an intercept or cutpoints stand in for a base level
    based_rows: tuple[str, ...] = ()  # the design rows for which a stated intercept does, as in w @ x + b
    indices: tuple[str, ...] = ()  # the symbols whose values are labels, as g is in mu[g]; they become codes from 0
    classified: str | None = None  # the observed class that the response depends on, as y is in x ~ Normal(mu[y], 1)

    def _terms(self, row: str) -> Iterable[tuple[str, Kind, int]]:
        """Each column, and how many of its levels get no dummy. Without a base, the first labels keep all theirs."""
        base = self.has_base or row in self.based_rows
        for name in self.binding.designs[row]:
            kind = self.kinds[name]
            yield name, kind, int(base or kind.truth)
            base = base or not (kind.levels is None or kind.truth)

    def width(self, row: str) -> int:
        return sum(kind.width if kind.levels is None else len(kind.levels) - skip for _, kind, skip in self._terms(row))

    def labels(self, row: str) -> list[str]:
        labels: list[str] = []
        for name, kind, skip in self._terms(row):
            if kind.levels is not None:
                labels += [f"{name}={level}" for level in kind.levels[skip:]]
            else:
                labels += _numbered(name, kind.width)
        return labels

    @property
    def base_levels(self) -> dict[str, str]:
        terms = (term for row in self.design_rows for term in self._terms(row))
        return {name: kind.levels[0] for name, kind, skip in terms if kind.levels and skip}

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The labels of the response, in the order of their codes."""
        column = self.binding.columns.get(self.response)
        return None if column is None else self.kinds[column].levels

    def levels(self, symbol: str) -> tuple[str, ...]:
        """Those of a symbol in `indices`."""
        return self.kinds[self.binding.columns[symbol]].levels or ()

    def elements(self, symbol: str) -> list[str]:
        """A name for each element of an observed vector."""
        names = self.binding.vectors[symbol]
        if len(names) == 1 and self.kinds[names[0]].width > 1:
            return list(map(str, range(self.kinds[names[0]].width)))
        return [label for name in names for label in _numbered(name, self.kinds[name].width)]

    def for_prediction(self, constants: Collection[str]) -> Coding:
        """The coding of the designs, the labels and these symbols, without what is to be predicted."""
        constants = {*constants, *self.indices} - {self.classified or self.response}
        columns = {name: column for name, column in self.binding.columns.items() if name in constants}
        vectors = {name: names for name, names in self.binding.vectors.items() if name in constants}
        return replace(self, binding=replace(self.binding, columns=columns, vectors=vectors, weights=None))

    def rows(self, columns: Columns) -> Rows:
        binding, count = self.binding, columns.count
        designs = tuple(
            Design.of([_part(columns.coded(name, kind), kind, skip) for name, kind, skip in self._terms(row)], count)
            for row in self.design_rows
        )
        constants = {name: self._per_row(name, columns) for name in (*binding.columns, *binding.vectors)}
        if (y := constants.pop(self.response, None)) is None:
            y = np.full(count, binding.numbers.get(self.response, np.nan))
        rows = Rows(designs, y, constants, None if binding.weights is None else columns.numbers(binding.weights))
        return rows if columns.kept is None else rows.take(columns.kept)

    def _per_row(self, symbol: str, columns: Columns) -> np.ndarray:
        if names := self.binding.vectors.get(symbol):
            sparse_width = sum(self.kinds[name].width for name in names if sparse.issparse(columns.values[name]))
            if columns.count * sparse_width > _MOST_FILLED:
                raise WhylossError(
                    f"{symbol} is sparse, and a vector's zeros must be filled in, for which the limit is "
                    f"{_MOST_FILLED:,} entries. Use fewer columns or rows."
                )
            parts = [dense(columns.coded(name, Kind(self.kinds[name].width))) for name in names]
            alone = len(parts) == 1 and parts[0].ndim == 2
            return np.asarray(parts[0] if alone else np.column_stack(parts), float)
        column = self.binding.columns[symbol]
        if symbol == self.response and self.classes is not None:
            return np.array(self.outcomes or range(len(self.classes)), float)[columns.coded(column, self.kinds[column])]
        if symbol in self.indices:
            return np.asarray(columns.coded(column, self.kinds[column]), np.intp)
        return columns.numbers(column)


def _numbered(name: str, width: int) -> list[str]:
    return [name] if width == 1 else [f"{name.strip('()')}[{at}]" for at in range(width)]


def _part(values: Matrix, kind: Kind, skip: int) -> Matrix:
    if kind.levels is None:
        return values
    if len(kind.levels) <= _MOST_DENSE_LEVELS:
        return values[:, None] == np.arange(skip, len(kind.levels))
    rows = np.flatnonzero(values >= skip)
    return sparse.csr_array((np.ones(len(rows)), (rows, values[rows] - skip)), (len(values), len(kind.levels) - skip))


def _flagged(column: Column, test: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The rows in which `test` holds for some entry; for labels, the rows that have none."""
    if isinstance(column, Labels):
        return column.codes < 0
    if not isinstance(column, np.ndarray):
        return np.diff(np.concatenate([[0], np.cumsum(test(column.data))])[column.indptr]) > 0
    if column.ndim == 1 or not len(column):
        return test(column if column.ndim == 1 else column.sum(axis=1))
    return np.concatenate([test(column[at : at + _SCAN_ROWS]).any(axis=1) for at in range(0, len(column), _SCAN_ROWS)])


def _first(flags: np.ndarray, kept: np.ndarray | None) -> int | None:
    found = np.flatnonzero(flags) if kept is None else kept[flags[kept]]
    return int(found[0]) if len(found) else None
