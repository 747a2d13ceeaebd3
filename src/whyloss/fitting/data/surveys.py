"""What the columns of a partitioned table hold, as if it were read whole. No partition need have every level."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.fitting.data.coding import Categorical, Columns, Kind
from whyloss.tables import Labels
from whyloss.tables.cells import TEXT, CellReader, level_order


class Survey(NamedTuple):
    """What the columns of one partition hold."""

    rows: int
    dropped: int
    kinds: dict[str, Kind]
    labels: dict[str, Labels]  # as they are spelt, with each code that occurs in the rows that count given once

    @staticmethod
    def of(columns: Columns) -> "Survey":
        kinds, labels = columns.kinds(), {}
        for name in (name for name, kind in kinds.items() if kind.levels is not None):
            column = columns.labels(name)
            codes = column.codes if columns.kept is None else column.codes[columns.kept]
            labels[name] = replace(column, codes=np.unique(codes))
        return Survey(columns.count if columns.kept is None else len(columns.kept), columns.dropped, kinds, labels)


def merged_kinds(surveys: Sequence[Survey], categorical: Categorical) -> dict[str, Kind]:
    """What each column holds in the whole table, given the surveys of the partitions that have rows."""
    merged = {}
    for name, kind in surveys[0].kinds.items():
        parts = [survey.labels[name] for survey in surveys if name in survey.labels]
        if 0 < len(parts) < len(surveys):
            raise WhylossError(
                f"Column {quoted(name)} holds numbers in some partitions and labels in others. Give it one type, or "
                "list it in categorical."
            )
        merged[name] = _merged_labels(name, parts, name in categorical) if parts else kind
    return merged


def _merged_labels(name: str, parts: list[Labels], categorical: bool) -> Kind:
    levels = sorted({level for part in parts for level in part.levels}, key=level_order)
    fullest = max(parts, key=lambda part: len(part.levels))
    if all(part.truth for part in parts):
        return Kind(1, fullest.levels, ordered=True, truth=True)
    if not (categorical or fullest.stated):
        whole = CellReader(name, lambda _: "in one of the partitions").read(np.array(levels, TEXT))
        if isinstance(whole, Labels) and whole.truth:
            return Kind(1, whole.levels, ordered=True, truth=True)
    elif fullest.stated and all(_follows(part.levels, fullest.levels) for part in parts):
        levels = list(fullest.levels)
    elif fullest.ordered:
        raise WhylossError(f"The partitions order the levels of {quoted(name)} differently. State them in categorical.")
    present = {part.levels[code] for part in parts for code in part.codes}
    return Kind(1, tuple(level for level in levels if level in present), fullest.ordered)


def _follows(levels: tuple[str, ...], order: tuple[str, ...]) -> bool:
    return levels == tuple(filter(set(levels).__contains__, order))
