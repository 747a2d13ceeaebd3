"""One view of every kind of table. Columns are converted on demand, and copied only if they must be."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from scipy import sparse

from whyloss.derive.base.errors import WhylossError, did_you_mean, quoted
from whyloss.tables.cells import (
    TEXT,
    CellReader,
    CodedCells,
    Column,
    Labels,
    StatedLevels,
    cell_text,
    distinct,
    numbered_labels,
    recoded,
    sorted_labels,
    tidy,
)
from whyloss.tables.delimited import DelimitedFile
from whyloss.tables.files import File, from_path, from_stream

# What pandas, Dask and R call the labels of the rows, once they are saved as a column.
_SAVED_INDEX = re.compile(r"Unnamed: \d+(\.\d+)*|__index_level_\d+__|__null_dask_index__|rownames|row\.names|\.\.\.1")


def _row(row: int) -> str:
    return f"row {row + 1}"


def _loosely(name: Any) -> str:
    return re.sub(r"[ _]", "", tidy(name).casefold())


@dataclass(frozen=True)
class _FileColumn:
    """It is read once it is known whether it holds categories."""

    file: DelimitedFile
    position: int

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.file.column(self.position))


class Table:
    """`fetch` gives the raw column at a position in `names`. A column without a name is ignored."""

    def __init__(
        self, names: Iterable[Any], fetch: Callable[[int], Any], reader: CellReader, indexes: Collection[str] = ()
    ) -> None:
        self._all = [
            name if type(name) is str and name.isascii() and name.isidentifier() else tidy(name) for name in names
        ]
        self.names = [name for name in self._all if name]
        self._fetch, self._reader, self.place = fetch, reader, reader.place
        self._columns: dict[tuple[str, bool], Column] = {}
        self._indexes = indexes
        self._row_labels: dict[str, Any] = {}  # the pandas index of the first column to have one, by its name

    @cached_property
    def variables(self) -> list[str]:
        """The columns that may be used without being asked for: all but those that only label the rows."""
        return [name for name in self.names if name not in self._indexes and not _SAVED_INDEX.fullmatch(name)]

    def find(self, name: Any) -> str:
        """The column that a user means by `name`."""
        if name in self.names:
            return name
        for key in (tidy, _loosely):
            if len(alike := [known for known in self.names if key(known) == key(name)]) == 1:
                return alike[0]
        raise WhylossError(
            f"The table has no column {quoted(name)}.{did_you_mean(str(name), self.names)} {self.listing}"
        )

    @property
    def listing(self) -> str:
        return f"Its columns are {quoted(', '.join(self.names), 300)}." if self.names else "It has no columns."

    def raw(self, name: str) -> Any:
        if self._all.count(name) > 1:
            raise WhylossError(f"The table has {self._all.count(name)} columns called {quoted(name)}. Rename them.")
        return self._fetch(self._all.index(name))

    def column(self, name: str, categorical: bool = False) -> Column:
        if (name, categorical) not in self._columns:
            raw = self.raw(name)
            if hasattr(getattr(raw, "index", None), "equals"):
                self._refuse_other_rows(name, raw.index)
            self._columns[name, categorical] = self._converted(name, raw, categorical)
        return self._columns[name, categorical]

    def _refuse_other_rows(self, name: str, index: Any) -> None:
        """Where two pandas indexes differ, nothing says whether the labels or the positions pair the rows."""
        self._row_labels = self._row_labels or {name: index}
        ((first, labels),) = self._row_labels.items()
        if len(index) == len(labels) and not index.equals(labels):
            raise WhylossError(
                f"{quoted(first)} and {quoted(name)} have different indexes, so their rows may not correspond. Pair "
                "them by label with .reindex(table.index), or by position with .to_numpy()."
            )

    def extended(self, columns: Mapping[str, Any]) -> "Table":
        count, added = len(self._all), list(columns.values())

        def fetch(at: int) -> Any:
            return self._fetch(at) if at < count else added[at - count]

        return Table([*self._all, *columns], fetch, self._reader, self._indexes)

    def placed(self, place: Callable[[int], str]) -> "Table":
        return Table(self._all, self._fetch, replace(self._reader, place=place), self._indexes)

    def aliased(self, names: Iterable[str]) -> "Table":
        """This table's columns under the names that another one gave them. (x), an array that was bound, is x."""
        found = {name: self.find(name if name in self.names else re.sub(r"^\((.*)\)$", r"\1", name)) for name in names}
        sources = list(found.values())
        return Table(found, lambda at: self.raw(sources[at]), self._reader)

    def _converted(self, name: str, raw: Any, categorical: bool) -> Column:
        if isinstance(raw, _FileColumn):
            raw = raw.file.labels(raw.position) if categorical else raw.file.column(raw.position)
        if isinstance(raw, CodedCells):
            return self._decoded(name, raw, categorical)
        if type(raw) is not np.ndarray and sparse.issparse(raw):
            return sparse.csr_array(cast(Any, raw), dtype=float)
        values, stated = _values(name, raw)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim not in (1, 2) or values.dtype.kind in "cmMV":
            raise WhylossError(
                f"Column {quoted(name)} holds {values.dtype} values of shape {values.shape}. "
                "It must be a vector of real numbers or labels, or a matrix of real numbers."
            )
        if values.ndim == 2:
            if values.dtype.kind in "fiub":
                return values
            columns: list[Any] = [self._converted(f"{name}[{at}]", part, False) for at, part in enumerate(values.T)]
            if any(isinstance(part, Labels) and not part.truth for part in columns):
                raise WhylossError(f"The matrix {quoted(name)} holds text. Pass text as columns of their own.")
            return np.column_stack([truth_values(part) if isinstance(part, Labels) else part for part in columns])
        if values.dtype.kind == "b":
            return Labels.of_truths(values.view(np.int8))
        if values.dtype.kind in "fiu" and not categorical:
            return values
        if values.dtype.kind in "fiu" and not stated:
            return numbered_labels(values)
        return self._decoded(name, CodedCells.of(_texts(values)), categorical, stated)

    def _decoded(self, name: str, cells: CodedCells, categorical: bool, stated: StatedLevels | None = None) -> Column:
        """Read each distinct text once. An error names the first row that holds it."""
        read: np.ndarray | Labels
        if stated:
            codes, texts = distinct(cells.texts)
            levels = distinct(np.array(_texts(np.fromiter(stated.levels, object)), TEXT))[1]
            read = Labels(recoded(codes, texts, levels), tuple(levels), stated.ordered, stated=True)
        elif categorical:
            read = sorted_labels(*distinct(cells.texts))
        else:
            reader = replace(self._reader, name=name, place=lambda at: self.place(int(np.argmax(cells.codes == at))))
            read = reader.read(cells.texts)
        return replace(read, codes=read.codes[cells.codes]) if isinstance(read, Labels) else read[cells.codes]


def truth_values(labels: Labels) -> np.ndarray:
    return np.array([0.0, 1.0, np.nan])[labels.codes]


def _texts(values: np.ndarray) -> list[str]:
    if values.dtype.kind in "UT":
        return values.tolist()
    return [value if type(value) is str else cell_text(value) for value in values.tolist()]


def _values(name: str, raw: Any) -> tuple[np.ndarray, StatedLevels | None]:
    stated = None
    if isinstance(raw, np.ma.MaskedArray):
        raw = np.ma.filled(raw.astype(float if raw.dtype.kind in "fiub" else object), np.nan)
    elif not (isinstance(raw, (list, tuple)) or isinstance(getattr(raw, "dtype", None), np.dtype)):
        from whyloss.tables.frames import read_series

        raw, stated = read_series(raw)
    try:
        values = np.asarray(raw)
        held = set(map(type, values.flat)) if values.dtype == object else set()
        if values.ndim == 1 and not stated and held & {list, np.ndarray}:
            values = np.array(values.tolist())  # a vector in each cell is a row of a matrix
    except ValueError:
        raise WhylossError(
            f"The rows of {quoted(name)} differ in length. Give each the same number of values."
        ) from None
    if held & {dict, set}:
        raise WhylossError(f"The cells of {quoted(name)} hold several values each. Give each its own column.")
    return values, stated


def _from_file(source: File, decimal: str | None) -> Table:
    if source.is_parquet:
        from whyloss.tables.frames import read_parquet

        return open_table(read_parquet(source), decimal)
    file = DelimitedFile(source, decimal)
    return Table(file.names, partial(_FileColumn, file), CellReader("", file.place, file.decimal, file.usual_decimal))


def open_table(source: Any, decimal: str | None = None) -> Table:
    """A path, an open file, a data frame, a dict of arrays or a structured array; None is an empty table."""
    if isinstance(source, Table):
        return source
    if decimal not in (None, ".", ","):
        raise WhylossError(f'decimal must be "." or ","; got {quoted(decimal)}.')
    if isinstance(source, (str, os.PathLike)):
        return _from_file(from_path(Path(source).expanduser()), decimal)
    if hasattr(type(source), "read"):
        return _from_file(from_stream(source), decimal)
    reader = CellReader("", _row, decimal)
    if (keys := _keys(source)) is not None:
        return Table(keys, lambda at: source[keys[at]], reader)
    from whyloss.tables.frames import read_frame

    if frame := read_frame(source):
        return Table(frame.names, frame.fetch, reader, frame.indexes)
    raise WhylossError(
        f"A table is a path, a data frame or a dict of arrays, not {type(source).__name__}. "
        'For a design matrix and a response, pass {"x": X, "y": y}.'
    )


def _keys(source: Any) -> list[Any] | None:
    """The names, for a table that is used as a dict is. A pandas frame is one: it may repeat a name that is unused."""
    if source is None or isinstance(source, Mapping):
        return list(source or ())
    if hasattr(source, "iloc") and source.ndim == 2:
        return list(source.columns)
    return list(source.dtype.names) if isinstance(source, np.ndarray) and source.dtype.names else None
