"""The lengths that a caller must give, and the labels that no estimate could be made from."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.derive.maps.plates import CLASS_COUNT
from whyloss.derive.model.assumptions import Assumptions
from whyloss.fitting.analysis.parameters import Parameters
from whyloss.fitting.data.binding import seen_variables, symbol_named
from whyloss.fitting.data.rows import Rows
from whyloss.fitting.objective.problem import Problem

_LONGEST = 1000


def given_lengths(assumptions: Assumptions, sizes: Mapping[str, Any]) -> dict[str, int]:
    """`sizes`, by the symbol of each length in place of the name of a variable that has it."""
    data = [*seen_variables(assumptions), *assumptions.constants]
    settled = {plate for one in data if one.per_row for plate in (*one.plates, one.levels)}
    latent = [one for one in assumptions.observations if one.symbol in assumptions.latent]
    lacking: dict[str, str] = {}
    for one in (*latent, *assumptions.unknowns):
        for plate in (one.levels, *one.plates):
            # The response gives the number of classes and of cutpoints.
            is_of_data = plate and (plate in settled or (plate.row and plate.row not in assumptions.latent))
            if plate and not is_of_data and (latent or not plate.size.has(CLASS_COUNT)):
                lacking.setdefault(one.symbol.name, str(plate.size))
    if sizes and not lacking:
        raise WhylossError("sizes is given, but the data settles every length in this model. Leave it out.")
    lengths: dict[str, int] = {}
    for typed, length in sizes.items():
        name = symbol_named(typed, lacking, "sizes")
        if isinstance(length, bool) or not isinstance(length, Integral) or not 1 <= int(length) <= _LONGEST:
            raise WhylossError(f"sizes for {name} must be a whole number from 1 to {_LONGEST:,}; got {quoted(length)}.")
        if lengths.setdefault(lacking[name], int(length)) != length:
            raise WhylossError(f"sizes gives {name} a length unlike that of a vector which must match it. Keep one.")
    for name, symbol in lacking.items():
        if symbol not in lengths:
            raise WhylossError(
                f'The data does not give the length of {name}. Give it: sizes={{"{name}": 2}} (--sizes {name}=2).'
            )
    return lengths


def refuse_unfit_labels(problem: Problem, parameters: Parameters) -> None:
    structure, coding = parameters.structure, parameters.coding
    for operand in problem.chain.operands:
        if operand.partner is not None:
            fewest = min(levels for one in (operand, operand.partner) for _, levels in one.labels)
            if operand.width > fewest:
                raise WhylossError(
                    f"There are {operand.width} factors, and a label has only {fewest} levels. Use fewer."
                )
            if problem.loss.moving_corners or problem.penalty.moving_kinks:
                raise WhylossError(
                    "A product of factors needs a smooth loss. Use smooth noise, such as Huber or StudentT."
                )
    for unknown in structure.assumptions.unknowns:
        name = unknown.symbol.name
        labels = [
            operand.labels[0].name
            for operand in structure.operands
            if operand.unknown == unknown.symbol and len(operand.labels) == 1
        ]
        if unknown.anchored and name not in structure.penalized and len(labels) > 1 and isinstance(problem.data, Rows):
            levels = coding.levels(labels[0])
            apart = _first_unconnected([problem.data.constants[label] for label in labels], len(levels))
            if apart is not None:
                raise WhylossError(
                    f"The comparisons are not connected: no chain of rows links {quoted(levels[0])} with "
                    f"{quoted(levels[apart])}, so their entries of {name} cannot be compared. Fit each part by itself, "
                    f"or add a prior, such as {name} ~ Normal(0, 1)."
                )


def _first_unconnected(codes: list[np.ndarray], levels: int) -> int | None:
    """The first level that no chain of rows links with level 0."""
    from scipy.sparse.csgraph import connected_components

    ends = np.tile(codes[0], len(codes) - 1), np.concatenate(codes[1:])
    graph = sparse.coo_array((np.ones(len(ends[0]), bool), ends), (levels, levels))
    count, parts = connected_components(graph, directed=False)
    return int(np.argmax(parts != parts[0])) if count > 1 else None
