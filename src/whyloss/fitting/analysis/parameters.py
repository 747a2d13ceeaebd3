"""How a model's unknowns are laid out on given data, and what users call them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise, product
from typing import Any

import numpy as np

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.derive.maps.plates import CLASS_COUNT, OVER_CLASSES, Plate
from whyloss.fitting.analysis.formulas import evaluated
from whyloss.fitting.analysis.structure import Structure
from whyloss.fitting.data.binding import symbol_named
from whyloss.fitting.data.coding import Coding
from whyloss.fitting.objective.space import Space

_EVERYWHERE = np.array([[-np.inf], [np.inf]])


class Parameters(Space):
    """A module takes one width for each design, so every design has a column of ones or none has.

    Weights that should have no intercept therefore hold theirs at 0, out of sight. In `w @ x + b` it is usually b
    that is held instead: the intercept of w then goes by that name, and the fit is an ordinary regression.
    """

    def __init__(self, structure: Structure, coding: Coding, intercept: bool, classes: int) -> None:
        self.structure, self.coding, self.classes, self.asked_intercept = structure, coding, classes, intercept
        self.intercept = intercept or bool(structure.absorbed)
        self._widths = {row: coding.width(row) + self.intercept for row in structure.rows}
        self.widths = tuple(self._widths.values())
        self.spans, self.shapes, self.intercepts, self.size = {}, {}, [], 0
        self._hidden_intercepts: set[str] = set()
        held: list[int] = []
        for unknown in structure.assumptions.unknowns:
            name, start = unknown.symbol.name, self.size
            self.shapes[name] = shape = tuple(map(self._length, unknown.plates))
            self.size += math.prod(shape)
            self.spans[name] = slice(start, self.size)
            if self.size == start and not structure.has_cutpoints:
                raise WhylossError(f"{unknown.row} has no columns and there is no intercept. Bind it to some columns.")
            own_intercepts = range(start, self.size, shape[-1]) if self.intercept and unknown.row else range(0)
            self.intercepts += own_intercepts
            if own_intercepts and (name in structure.stated_intercepts or not intercept):
                self._hidden_intercepts.add(name)
                held += () if name in structure.absorbed.values() else own_intercepts
            if name in structure.absorbed:
                held.append(start)
            if OVER_CLASSES in unknown.plates:
                # Adding one vector to every class's weights changes nothing, unless a prior objects.
                held += range(start, start + (self.intercept if name in structure.penalized else shape[-1]))
        self._refuse_misfits()
        self.symmetries = 0
        self.free = np.delete(np.arange(self.size), held) if held else np.arange(self.size)
        self._find_ends(coding.binding.numbers)

    def _length(self, plate: Plate) -> int:
        if plate.row is not None:
            return self._widths[plate.row.name]
        return int(evaluated(plate.size, {CLASS_COUNT.name: self.classes}))

    def _refuse_misfits(self) -> None:
        for slot in self.structure.slots:
            if slot.row is not None and self._widths[slot.row.name] != self.shapes[slot.unknown.name][-1]:
                raise WhylossError(
                    f"{slot.unknown} multiplies design rows of different widths. Bind equally many columns."
                )

    def _find_ends(self, numbers: Mapping[str, Any]) -> None:
        structure, priors = self.structure, self.structure.priors
        self.ends = _EVERYWHERE.repeat(self.size, axis=1)
        self.box, self.neutral = self.ends.copy(), np.zeros(self.size)
        self.has_ends, self.has_breaks = bool(structure.bounds), bool(priors.fixed_kinks or priors.moving_kinks)
        for name, domains in structure.bounds.items():
            lower, lower_open = max((evaluated(domain.lower, numbers), not domain.lower_closed) for domain in domains)
            upper, upper_closed = min((evaluated(domain.upper, numbers), domain.upper_closed) for domain in domains)
            at = self.covered(name)
            self.ends[0, at], self.ends[1, at], self.neutral[at] = lower, upper, _within(lower, upper)
            for side, closed in enumerate((not lower_open, upper_closed)):
                if closed:
                    self.box[side, at], self.has_breaks = self.ends[side, at], True
        self.kinks = np.full((len(priors.fixed_kinks), self.size), np.nan)
        for number, (name, place) in enumerate(priors.fixed_kinks):
            self.kinks[number, self.covered(name)] = evaluated(place, numbers)
        for unknown in structure.assumptions.unknowns:
            if unknown.increasing:
                self.neutral[self.spans[unknown.symbol.name]] = np.linspace(-2, 2, self.classes + 1)[1:-1]

    def given(self, start: Mapping[str, Any]) -> np.ndarray:
        """The user's starting values, with NaN for the rest."""
        theta = np.full(self.size, np.nan)
        for typed, value in start.items():
            name = symbol_named(typed, self.spans, "start")
            at = self.shown(name)
            try:
                values = np.asarray(value, float)
                theta[at] = values if values.size == 1 else values.reshape(at.shape)
            except (TypeError, ValueError):
                wanted = f"{at.size} numbers, with any intercept first" if at.ndim else "one number"
                raise WhylossError(f"start for {name} must be {wanted}; got {quoted(value)}.") from None
            (lower, upper), (on_lower, on_upper) = (
                self.ends[:, at],
                (theta[at] == self.ends[:, at]) & self.closed[:, at],
            )
            if not np.all(((theta[at] > lower) | on_lower) & ((theta[at] < upper) | on_upper)):
                raise WhylossError(f"start for {name} is {quoted(value)}, outside its domain. Choose another value.")
        return theta

    def shown(self, name: str) -> np.ndarray:
        """The positions of an unknown as users see it: without what is fixed at zero, unless a prior shows it."""
        if name in self.structure.absorbed:
            return np.array(self.spans[self.structure.absorbed[name]].start)
        at = np.arange(self.spans[name].start, self.spans[name].stop).reshape(self.shapes[name])
        if name in self._hidden_intercepts:
            at = at[..., 1:]
        return at[1:] if at.ndim == 2 and name not in self.structure.penalized else at

    @cached_property
    def labels(self) -> list[str]:
        """A name for each position. One that is held at zero for another's sake has none."""
        labels: list[str] = []
        for unknown in self.structure.assumptions.unknowns:
            name, indices = unknown.symbol.name, product(*map(self._plate_labels, unknown.plates))
            labels += [name] if unknown.is_scalar else [f"{name}[{', '.join(index)}]" for index in indices]
        for name, weights in self.structure.absorbed.items():
            labels[self.spans[weights].start], labels[self.spans[name].start] = name, ""
        return labels

    def _plate_labels(self, plate: Plate) -> list[str]:
        if plate.row is not None:
            columns = self.coding.labels(plate.row.name)
            return ["intercept", *columns] if self.intercept else columns
        classes = list(self.coding.classes or map(str, range(self.classes)))
        return classes if plate == OVER_CLASSES else [f"{below}|{above}" for below, above in pairwise(classes)]


def _within(lower: float, upper: float) -> float:
    if lower < 0 < upper:
        return 0.0
    if upper == np.inf:
        return lower + 1
    if lower == -np.inf:
        return upper - 1
    return (lower + upper) / 2
