"""The columns that a design takes when none are named: those that nothing else uses, even through a copy."""

import numpy as np

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.tables import Labels, Table
from whyloss.tables.cells import recoded, tidy


def spare_columns(table: Table, bound: list[tuple[str, str | None]], response: str, row: str) -> list[str]:
    """`bound` pairs each symbol with its column. An array that was bound has a column called (symbol)."""
    used = {column for _, column in bound}
    spare = [name for name in table.variables if name not in used]
    for symbol, column in bound:
        if column == f"({symbol})" and (origin := _origin(table, symbol, spare, symbol == response, row)):
            spare.remove(origin)
    return spare


def _origin(table: Table, symbol: str, spare: list[str], is_response: bool, row: str) -> str | None:
    """The column that a bound array was taken from. A Series keeps that column's name, even through arithmetic."""
    array = f"({symbol})"
    raw = table.raw(array)
    if hasattr(type(raw), "__dask_graph__"):  # comparing the values would fetch them all
        return next((name for name in spare if table.raw(name) is raw), None)
    namesake = next((name for name in (tidy(getattr(raw, "name", "")), symbol) if name in spare), None)
    if namesake is None:
        return next((name for name in spare if _is_copy(table, array, name) and _varies(table, name)), None)
    if _is_copy(table, array, namesake) or (is_response and _is_rescaling(table, array, namesake)):
        return namesake
    raise WhylossError(
        f"The values given for {symbol} seem to be computed from column {quoted(namesake)}, which may or may not be "
        f'meant as a predictor too. Name the predictors: bind={{"{row}": [COLUMNS]}}.'
    )


def _numbers(table: Table, name: str) -> np.ndarray | None:
    """A column's numbers, or its labels' codes. None for a matrix."""
    if hasattr(type(table.raw(name)), "__dask_graph__"):
        return None
    column = table.column(name)
    if isinstance(column, Labels):
        return np.where(column.codes < 0, np.nan, column.codes)
    return column if isinstance(column, np.ndarray) and column.ndim == 1 else None


def _is_copy(table: Table, array: str, name: str) -> bool:
    given, values = _numbers(table, array), _numbers(table, name)
    if given is None or values is None:
        return False
    first, second = table.column(array), table.column(name)
    if isinstance(first, Labels) and isinstance(second, Labels):
        return np.array_equal(recoded(first.codes, first.levels, second.levels), second.codes)
    # Most columns differ within a few rows, which saves reading the rest.
    return all(np.array_equal(given[:count], values[:count], equal_nan=True) for count in (100, None))


def _varies(table: Table, name: str) -> bool:
    """Weights that are all 1 are no copy of a column of ones."""
    values = _numbers(table, name)
    return values is not None and bool((values != values[:1]).any())


def _is_rescaling(table: Table, array: str, name: str) -> bool:
    """Whether the array only rises, or only falls, with the column, as its logarithm does and its lag does not."""
    given, values = _numbers(table, array), _numbers(table, name)
    if given is None or values is None or len(given) != len(values):
        return False
    known = np.isfinite(given) & np.isfinite(values)
    steps = np.diff(given[known][np.argsort(values[known])].astype(float))
    return bool((steps >= 0).all() or (steps <= 0).all())
