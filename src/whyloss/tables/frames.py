"""The frames and series of Polars, Arrow, pandas and the rest, through narwhals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow
from narwhals.exceptions import DuplicateError

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.derive.base.extras import require
from whyloss.tables.cells import StatedLevels
from whyloss.tables.files import File


class Frame(NamedTuple):
    names: list[Any]
    fetch: Callable[[int], Any]
    indexes: list[str]  # the columns in which pandas stored its index


def read_frame(source: Any) -> Frame | None:
    """None if `source` is no frame."""
    try:
        frame = nw.from_native(source, allow_series=True, pass_through=True)
        if frame is source and hasattr(source, "__arrow_c_stream__") and not isinstance(source, nw.DataFrame):
            frame = nw.from_arrow(source, backend=require("pyarrow", "parquet", "Reading an Arrow stream"))
    except DuplicateError as error:
        raise WhylossError(f"Some of the table's columns have the same name: {quoted(error)}. Rename them.") from None
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        return None
    names = frame.columns
    metadata = frame.to_native().schema.pandas_metadata if frame.implementation.is_pyarrow() else None
    indexes = [name for name in (metadata or {}).get("index_columns", ()) if isinstance(name, str)]
    return Frame(names, lambda at: frame.get_column(names[at]), indexes)


def read_parquet(file: File) -> Any:
    parquet = require("pyarrow.parquet", "parquet", "Reading Parquet")
    try:
        table = parquet.read_table(file.path if file.content is None else file.open())
    except (OSError, ValueError) as error:
        raise WhylossError(f"Cannot read {file.path} as Parquet: {quoted(error, 200)}. Check the file.") from None
    # Parquet stores categories that are numbers as plain numbers. Only pandas' own notes say what they were.
    for column in (table.schema.pandas_metadata or {}).get("columns", ()):
        at = table.schema.get_field_index(str(column.get("field_name")))
        if (
            at >= 0
            and column["pandas_type"] == "categorical"
            and nw.from_native(table[at], series_only=True).dtype.is_numeric()
        ):
            table = table.set_column(at, table.field(at).name, _as_categories(table[at].combine_chunks()))
    return table


def _as_categories(numbers: Any) -> Any:
    from pyarrow import DictionaryArray, compute

    levels = numbers.drop_null().unique().sort()
    return DictionaryArray.from_arrays(compute.index_in(numbers, levels), levels)


def _series(raw: Any) -> nw.Series[Any] | None:
    """narwhals does not take the bare arrays of pandas and Arrow, or the categories of an Arrow array in pandas."""
    pandas, arrow = get_pandas(), get_pyarrow()
    if pandas and isinstance(getattr(raw, "dtype", None), pandas.ArrowDtype):
        raw = arrow.array(raw)
    elif pandas and isinstance(raw, (pandas.Categorical, pandas.CategoricalIndex)):
        raw = pandas.Series(raw)
    if arrow and isinstance(raw, arrow.Array):
        raw = arrow.chunked_array([raw])
    series = nw.from_native(raw, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def read_series(raw: Any) -> tuple[Any, StatedLevels | None]:
    """A column's values, in a form that numpy converts faithfully, and any levels that its type states."""
    series = raw if isinstance(raw, nw.Series) else _series(raw)
    if series is None:
        return raw, None
    dtype = series.dtype
    if not isinstance(dtype, (nw.Categorical, nw.Enum)):
        return series.to_numpy(), None
    # Arrow's own conversion to numpy would give each null some level.
    values = np.fromiter(series.to_list(), object, len(series))
    if dtype == nw.Categorical and series.implementation.is_polars():
        # Polars shares these among columns, in the order in which the process met them.
        return values, None
    return values, StatedLevels(series.cat.get_categories().to_list(), nw.is_ordered_categorical(series))
