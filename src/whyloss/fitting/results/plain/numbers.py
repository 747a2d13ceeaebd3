"""Numbers as plain data. JSON has no infinity or NaN, so those are the words "inf", "-inf" and "nan"."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def plain_numbers(values: Any) -> Any:
    """A number or an array, as a number or nested lists."""
    array = np.asarray(values, float)
    cells, special = array.astype(object), ~np.isfinite(array)
    cells[special] = [str(value) for value in array[special]]
    return cells.tolist()


def numbers_from(plain: Any) -> Any:
    """A float for one number, and otherwise an array."""
    array = np.array(plain, float)
    return array if array.ndim else float(array)


def plain_by_name(named: Mapping[str, Any]) -> dict[str, Any]:
    return {name: plain_numbers(values) for name, values in named.items()}


def by_name_from(plain: Mapping[str, Any]) -> dict[str, Any]:
    return {name: numbers_from(values) for name, values in plain.items()}
