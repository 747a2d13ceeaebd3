"""Load a table's rows for one model, and check that the model can have produced them."""

from __future__ import annotations

import re
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.derive.model.assumptions import Assumptions
from whyloss.fitting.data.binding import Binding
from whyloss.fitting.data.coding import Coding, Columns, Kind
from whyloss.fitting.data.rows import Block, Data, Rows, Totals
from whyloss.tables.cells import is_number, level_order

_MOST_CLASSES = 1000


class Expectations(Protocol):
    """What a model expects of its data."""

    assumptions: Assumptions
    module: ModuleType  # whose `check_data` refuses impossible rows
    rows: list[str]
    based_rows: tuple[str, ...]
    classified: str | None
    checked: list[str]  # the symbols that `check_data` takes
    indices: tuple[str, ...]  # the labels, whose values may be of any type
    has_classes: bool
    has_cutpoints: bool


class Loaded(NamedTuple):
    coding: Coding
    data: Data
    classes: int
    dropped: int
    check: Callable[[], Any]  # makes the checks that were put off, such as that of a large matrix for missing values


def refuse_empty(count: int, dropped: int) -> None:
    if not count:
        cause = f"all {dropped} have a missing value" if dropped else "it is empty, or every weight is 0"
        raise WhylossError(f"The table has no rows to fit: {cause}. Check the data and the bound columns.")


def coding_for(expected: Expectations, binding: Binding, kinds: dict[str, Kind], intercept: bool) -> Coding:
    response, domain = expected.assumptions.response.name, expected.assumptions.response_domain
    kinds = kinds | _shared_levels(expected, binding, kinds)
    kinds |= {name: Kind(kinds[name].width) for names in binding.vectors.values() for name in names}
    kind, outcomes = kinds.get(binding.columns.get(response, ""), Kind()), None
    if kind.levels is not None and response not in expected.indices:
        column, listed = quoted(binding.columns[response]), quoted(", ".join(kind.levels), 200)
        if len(domain.values) == 2:
            if len(kind.levels) != 2:
                raise WhylossError(
                    f"The model has two outcomes, but column {column} has {len(kind.levels)}: {listed}. Recode it, or "
                    f"use {response} ~ Categorical(softmax(W @ x))."
                )
            outcomes = tuple(map(float, domain.values))
        elif expected.has_cutpoints and not (kind.ordered or all(map(is_number, kind.levels))):
            raise WhylossError(
                f"The order of the levels of {column} is not known: {listed}. State it, lowest first: "
                'categorical={"COLUMN": [...]} (--categorical COLUMN=LOW,...,HIGH).'
            )
        elif not (expected.has_classes or kind.truth):
            kinds = kinds | {binding.columns[response]: Kind()}  # reading it as numbers names the first that is not one
    has_base = intercept or expected.has_cutpoints
    return Coding(
        binding,
        kinds,
        tuple(expected.rows),
        response,
        outcomes,
        has_base,
        expected.based_rows,
        expected.indices,
        expected.classified,
    )


def _shared_levels(expected: Expectations, binding: Binding, kinds: dict[str, Kind]) -> dict[str, Kind]:
    """Labels that index one axis, as a and b do in s[a] - s[b], have the levels that occur in any of them."""
    by_axis: dict[Any, list[str]] = {}
    for label in expected.assumptions.labels:
        if label.symbol.name in expected.indices:
            by_axis.setdefault(label.levels, []).append(binding.columns[label.symbol.name])
    shared: dict[str, Kind] = {}
    for columns in by_axis.values():
        each = [kinds[column].levels or () for column in columns]
        if any(levels != each[0] for levels in each):
            shared |= dict.fromkeys(columns, Kind(levels=tuple(sorted(set().union(*each), key=level_order))))
    return shared


def checked_rows(module: ModuleType, checked: list[str], coding: Coding, columns: Columns) -> Rows:
    rows, binding = coding.rows(columns), coding.binding

    def check(block: Block) -> Totals:
        own = block.constants | {coding.response: block.y}
        values = (own[name] if name in own else np.float64(binding.numbers[name]) for name in checked)
        return [module.check_data(*values) or 0] if checked else [0]

    bare = Rows((), rows.y, rows.constants)
    try:
        try:
            bare.total(check)
        except ValueError:
            check(bare.whole)  # so that the error counts rows from the start
    except ValueError as error:
        columns.refuse_missing()
        symbol = str(error).split()[0]
        column = binding.columns.get(symbol)

        def located(index: re.Match[str]) -> str:
            if not binding.used:
                return ""
            row = int(index[1]) if columns.kept is None else int(columns.kept[int(index[1])])
            place = columns.table.place(row)
            if index[2] and symbol in binding.vectors:
                return f" in element {quoted(coding.elements(symbol)[int(index[2])])}, {place}"
            return f" in column {quoted(column)}, {place}" if column else f" in {place}"

        raise WhylossError(re.sub(r" at index (\d+)(?:, (\d+))?", located, str(error))) from None
    return rows


def _class_weights(block: Block) -> Totals:
    return [np.bincount(np.minimum(block.y, _MOST_CLASSES).astype(np.intp), block.weights, _MOST_CLASSES + 1)]


def _refuse_recoded_counts(assumptions: Assumptions, name: str, levels: tuple[str, ...]) -> None:
    """A class may have any names. A count that also picks entries is taken by its value, so its code must be that."""
    factor = next(factor for factor in assumptions.observed if factor.variable.name == name)
    if not (factor.has_summaries or factor.law.support.values) and levels != tuple(map(str, range(len(levels)))):
        raise WhylossError(
            f"{name} picks entries of an unknown, so each of 0, 1, 2, ... up to its largest value must occur; it has "
            f"{quoted(', '.join(levels), 200)}. Merge rare values, or use {name} ~ Categorical(p)."
        )


def _one_class(name: str) -> WhylossError:
    return WhylossError(f"{name} has only one class, so there is nothing to tell apart. Check the bound column.")


def class_count(expected: Expectations, coding: Coding, data: Data) -> int:
    for label in expected.assumptions.observations:
        if (name := label.symbol.name) in expected.indices:
            if len(coding.levels(name)) < 2:
                raise _one_class(name)
            _refuse_recoded_counts(expected.assumptions, name, coding.levels(name))
            return len(coding.levels(name))
    if not expected.has_classes:
        return 0
    (totals,) = data.total(_class_weights)
    count, name = int(np.flatnonzero(totals)[-1]) + 1, coding.response
    if np.count_nonzero(totals) < 2:
        raise _one_class(name)
    if count > _MOST_CLASSES or not totals[:count].all():
        cause = (
            f"no row has class {np.argmin(totals > 0)}" if count <= _MOST_CLASSES else f"K is at most {_MOST_CLASSES}"
        )
        raise WhylossError(
            f"The classes of {name} must be 0, 1, ..., K-1, and {cause}. To take its distinct values as the classes, "
            "list its column in categorical (--categorical)."
        )
    return count
