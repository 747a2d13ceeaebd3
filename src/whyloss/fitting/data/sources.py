"""Open a table where it lives: in this process, or in Dask's partitions."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, Protocol

from whyloss.fitting.data.binding import Binding
from whyloss.fitting.data.coding import Categorical, Columns
from whyloss.fitting.data.loading import Expectations, Loaded, checked_rows, class_count, coding_for, refuse_empty
from whyloss.tables import Table, open_table


class Source(Protocol):
    @property
    def table(self) -> Table: ...
    def load(
        self, expected: Expectations, binding: Binding, levels: Categorical, intercept: bool, drop: bool
    ) -> Loaded: ...


def open_source(table: Any, arrays: Mapping[str, Any], decimal: str | None) -> Source:
    parts = [*(table.values() if isinstance(table, Mapping) else [table]), *arrays.values()]
    if any(hasattr(type(part), "__dask_graph__") for part in parts):
        from whyloss.fitting.data.partitions import PartitionedSource

        return PartitionedSource(table, arrays, decimal)
    opened = open_table(table, decimal)
    return LocalSource(opened.extended(arrays) if arrays else opened)


class LocalSource(NamedTuple):
    table: Table
    checks_later: bool = False  # for a closed form, which checks the rows itself

    def load(
        self, expected: Expectations, binding: Binding, levels: Categorical, intercept: bool, drop: bool
    ) -> Loaded:
        columns = Columns(self.table, binding, levels, drop)
        refuse_empty(columns.count if columns.kept is None else len(columns.kept), columns.dropped)
        coding = coding_for(expected, binding, columns.kinds(), intercept)
        checked = partial(checked_rows, expected.module, expected.checked, coding, columns)
        rows, check = (coding.rows(columns), checked) if self.checks_later else (checked(), columns.refuse_missing)
        return Loaded(coding, rows, class_count(expected, coding, rows), columns.dropped, check)
