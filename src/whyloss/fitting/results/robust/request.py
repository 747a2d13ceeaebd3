"""What the caller asked for in place of the Hessian's standard errors, and each row's cluster."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.fitting.data.coding import Columns
from whyloss.tables import Labels

GIVEN_CLUSTERS = "(cluster)"  # the column that holds clusters which were given as an array
_REPLICATES = range(20, 100_001)


@dataclass(frozen=True)
class Request:
    robust: bool = False
    cluster: Any = None  # a column's name, or an array
    bootstrap: int | None = None
    seed: int = 0
    progress: bool | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.robust, (bool, np.bool_)):
            raise WhylossError(f"robust is True, for HC0 standard errors, or False; got {quoted(self.robust)}.")
        if self.bootstrap is not None and not (isinstance(self.bootstrap, Integral) and self.bootstrap in _REPLICATES):
            raise WhylossError(
                f"bootstrap is the number of resamples, from {_REPLICATES[0]} to {_REPLICATES[-1]:,}, such as 200; "
                f"got {quoted(self.bootstrap)}."
            )
        if self.robust and self.bootstrap:
            raise WhylossError("robust and bootstrap are two ways to find the standard errors. Keep one.")
        if isinstance(self.cluster, (list, tuple)) and len(self.cluster) < 4 and all(map(_is_text, self.cluster)):
            raise WhylossError("cluster takes one column's name. For several groupings, choose the coarsest.")

    @property
    def is_empty(self) -> bool:
        return not (self.robust or self.bootstrap) and self.cluster is None

    @property
    def arrays(self) -> dict[str, Any]:
        """What must be added to the table."""
        return {} if self.cluster is None or _is_text(self.cluster) else {GIVEN_CLUSTERS: self.cluster}

    @property
    def column(self) -> str | None:
        return GIVEN_CLUSTERS if self.arrays else self.cluster


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def cluster_codes(columns: Columns, name: str) -> np.ndarray:
    """The cluster of each row that counts, numbered from 0."""
    labels = columns.table.column(name, categorical=True)
    if not isinstance(labels, Labels) or len(labels.codes) != columns.count:
        raise WhylossError(f"cluster must have one label for each of the {columns.count:,} rows.")
    rows = np.arange(columns.count) if columns.kept is None else columns.kept
    if len(missing := rows[labels.codes[rows] < 0]):
        raise WhylossError(
            f"The cluster in column {quoted(name)}, {columns.table.place(int(missing[0]))}, is missing. "
            "Fill it in, or leave the row out."
        )
    present, codes = np.unique(labels.codes[rows], return_inverse=True)
    if len(present) < 2:
        raise WhylossError(f"Column {quoted(name)} has one cluster, and their spread needs several. Check the column.")
    return codes
