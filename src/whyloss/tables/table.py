"""One view of every kind of table. Columns are converted on demand, and copied only if they must be."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from scipy import sparse

from ..derive.errors import WhylossError, did_you_mean, quoted
from ..derive.extras import require
from .cells import TEXT, CellReader, Column, Labels, distinct, recoded, sorted_labels, tidy
from .delimited import DelimitedFile


def _row(row: int) -> str:
    return f"row {row + 1}"


def _loosely(name: Any) -> str:
    return re.sub(r"[ _]", "", tidy(name).casefold())


class Table:
    """`fetch` gives the raw column at a position in `names`. A column without a name is an index, and is ignored."""

    def __init__(self, names: Iterable[Any], fetch: Callable[[int], Any], reader: CellReader) -> None:
        self._all = [
            name if type(name) is str and name.isascii() and name.isidentifier() else tidy(name) for name in names
        ]
        self.names = [name for name in self._all if name]
        self._fetch, self._reader, self.place = fetch, reader, reader.place
        self._columns: dict[tuple[str, bool], Column] = {}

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
            self._columns[name, categorical] = self._converted(name, self.raw(name), categorical)
        return self._columns[name, categorical]

    def extended(self, columns: Mapping[str, Any]) -> "Table":
        count, added = len(self._all), list(columns.values())
        return Table(
            [*self._all, *columns], lambda at: self._fetch(at) if at < count else added[at - count], self._reader
        )

    def placed(self, place: Callable[[int], str]) -> "Table":
        return Table(self._all, self._fetch, replace(self._reader, place=place))

    def aliased(self, names: Iterable[str]) -> "Table":
        """This table's columns under the names that another one gave them. (x), an array that was bound, is x."""
        found = {name: self.find(name if name in self.names else re.sub(r"^\((.*)\)$", r"\1", name)) for name in names}
        sources = list(found.values())
        return Table(found, lambda at: self.raw(sources[at]), self._reader)

    def _converted(self, name: str, raw: Any, categorical: bool) -> Column:
        if type(raw) is not np.ndarray and sparse.issparse(raw):
            return sparse.csr_array(cast(Any, raw), dtype=float)
        values = raw if type(raw) is np.ndarray else _array(name, raw)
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
        stated = None if values is raw else _stated_levels(raw)
        if values.dtype.kind in "fiu" and not (categorical or stated):
            return values
        cells = values if values.dtype == TEXT else _texts(values)
        if stated:
            codes, texts = distinct(cells)
            levels = [level for level in map(tidy, _texts(np.array(stated[0], object))) if level in texts]
            return Labels(recoded(codes, texts, levels), tuple(levels), ordered=stated[1])
        return sorted_labels(*distinct(cells)) if categorical else replace(self._reader, name=name).read(cells)


def truth_values(labels: Labels) -> np.ndarray:
    return np.array([0.0, 1.0, np.nan])[labels.codes]


def _texts(values: np.ndarray) -> np.ndarray:
    def text(value: Any) -> str:
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        return "" if value is None else value.decode() if isinstance(value, bytes) else str(value)

    return np.array([text(value) for value in values.tolist()], TEXT)


def _array(name: str, raw: Any) -> np.ndarray:
    if isinstance(raw, np.ma.MaskedArray):
        return np.ma.filled(raw.astype(float if raw.dtype.kind in "fiub" else object), np.nan)
    try:
        return np.asarray(raw)
    except ValueError:
        raise WhylossError(
            f"The rows of {quoted(name)} differ in length. Give each the same number of values."
        ) from None


def _stated_levels(raw: Any) -> tuple[list[Any], bool] | None:
    """The levels of a pandas or Arrow categorical or a Polars enum, and whether their order has a meaning."""
    categories = getattr(getattr(raw, "dtype", None), "categories", None)
    if hasattr(categories, "to_list"):
        return categories.to_list(), getattr(raw.dtype, "ordered", True)  # type: ignore[union-attr]
    if hasattr(getattr(raw, "type", None), "ordered"):
        return raw.combine_chunks().dictionary.to_pylist(), raw.type.ordered
    return None


def _file(path: Path, decimal: str | None) -> Table:
    if path.suffix.lower() in (".parquet", ".pq"):
        parquet = require("pyarrow.parquet", "parquet", "Reading Parquet")
        try:
            return open_table(parquet.read_table(path), decimal)
        except (OSError, ValueError) as error:
            raise WhylossError(f"Cannot read {path} as Parquet: {quoted(error, 200)}. Check the file.") from None
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise WhylossError(f"{path} is a spreadsheet. Save it as CSV UTF-8.")
    file = DelimitedFile(path)
    known = decimal or (min(file.marks) if len(file.marks) == 1 and file.delimiter not in file.marks else None)
    plain = (known or file.usual_decimal) == "."

    def fetch(at: int) -> np.ndarray:
        return (file.numbers if plain and file.numbers is not None else file.cells)[:, at]

    return Table(file.names, fetch, CellReader("", file.place, known, file.usual_decimal))


def open_table(source: Any, decimal: str | None = None) -> Table:
    """A path, a pandas, Polars or Arrow frame, a dict of arrays or a structured array; None is an empty table."""
    if isinstance(source, Table):
        return source
    if decimal not in (None, ".", ","):
        raise WhylossError(f'decimal must be "." or ","; got {quoted(decimal)}.')
    names: Collection[Any]
    if source is None or isinstance(source, Mapping):
        names = list(source or ())
    elif isinstance(source, (str, os.PathLike)):
        return _file(Path(source).expanduser(), decimal)
    elif hasattr(source, "collect_schema") and hasattr(source, "collect"):
        return open_table(source.collect(), decimal)
    elif hasattr(source, "column_names"):
        names = [name for name in source.column_names if not name.startswith("__index_level_")]
    elif hasattr(source, "columns"):
        names = list(source.columns)
    elif getattr(getattr(source, "dtype", None), "names", None):
        names = source.dtype.names
    else:
        raise WhylossError(
            f"A table is a path, a data frame or a dict of arrays, not {type(source).__name__}. "
            'For a design matrix and a response, pass {"x": X, "y": y}.'
        )
    keys = list(names)
    return Table(keys, lambda at: source[keys[at]], CellReader("", _row, decimal))
