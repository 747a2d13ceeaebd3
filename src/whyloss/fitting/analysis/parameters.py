"""How a model's unknowns are laid out on given data, and what users call them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise, product
from typing import Any

import numpy as np

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.derive.maps.plates import CLASS_COUNT, OVER_CLASSES, Plate
from whyloss.derive.model.assumptions import Unknown
from whyloss.fitting.analysis.arrays import Arrays
from whyloss.fitting.analysis.formulas import evaluated
from whyloss.fitting.analysis.structure import Structure
from whyloss.fitting.data.binding import is_vector, seen_variables, symbol_named
from whyloss.fitting.data.coding import Coding
from whyloss.fitting.objective.space import Space

_EVERYWHERE = np.array([[-np.inf], [np.inf]])


class Parameters(Space):
    """A module takes one width for each design, so every design has a column of ones or none has.

    Weights that should have no intercept may therefore hold theirs at 0, out of sight. In `w @ x + b` it is usually b
    that is held instead: the intercept of w then goes by that name, and the fit is an ordinary regression.
    """

    def __init__(
        self,
        structure: Structure,
        coding: Coding,
        intercept: bool,
        classes: int,
        sizes: Mapping[str, int] | None = None,
    ) -> None:
        """`sizes` has the lengths that the data does not give, by the name of each one's symbol."""
        self.structure, self.coding, self.classes, self.asked_intercept = structure, coding, classes, intercept
        unknowns = structure.assumptions.unknowns
        weights = {unknown.symbol.name for unknown in unknowns if unknown.row}
        hidden = weights & structure.stated_intercepts.keys() if intercept else weights
        self.intercept = bool(structure.absorbed) or (hidden != weights if weights else intercept)
        self._hidden_intercepts = hidden if self.intercept else set()
        self._widths = {row: coding.width(row) + self.intercept for row in structure.rows}
        self.widths, self.given_sizes = tuple(self._widths.values()), dict(sizes or {})
        self._entry_names = _entry_names(structure, coding)
        self.sizes = ({CLASS_COUNT.name: classes} if classes else {}) | self.given_sizes
        self.sizes |= {plate.size.name: len(names) for plate, names in self._entry_names.items()}
        self.sizes |= dict(zip(structure.width_names, self.widths, strict=True))
        self.spans, self.shapes, self.intercepts, self.size = {}, {}, [], 0
        for unknown in unknowns:
            name, start, shape = unknown.symbol.name, self.size, tuple(map(self._length, unknown.plates))
            self.shapes[name] = (*shape[:-2], shape[-1] * (shape[-1] + 1) // 2) if unknown.covariance else shape
            self.size += math.prod(self.shapes[name])
            self.spans[name] = slice(start, self.size)
            if self.size == start and not structure.has_cutpoints:
                raise WhylossError(f"{unknown.row} has no columns and there is no intercept. Bind it to some columns.")
            if self.intercept and unknown.row:
                self.intercepts += range(start, self.size, shape[-1])
        self._refuse_misfits()
        self.arrays = Arrays(unknowns, self.spans, self.shapes)
        held = [at for unknown in unknowns for at in self._held(unknown)]
        self.free = np.delete(np.arange(self.size), np.concatenate(held, axis=None)) if held else np.arange(self.size)
        products = (operand for operand in structure.operands if not operand.affine)
        self.symmetries = sum(self.shapes[operand.unknown.name][-1] ** 2 for operand in products)
        self._find_ends(coding.binding.numbers)

    def _length(self, plate: Plate) -> int:
        return self.sizes[plate.size.name] if plate.size.is_Symbol else int(evaluated(plate.size, self.sizes))

    def positions(self, name: str) -> np.ndarray:
        return np.arange(self.spans[name].start, self.spans[name].stop).reshape(self.shapes[name])

    def _held(self, unknown: Unknown) -> Iterator[np.ndarray]:
        """The positions that the data could not determine, or that the model does not have."""
        structure, name = self.structure, unknown.symbol.name
        if name in structure.absorbed:
            yield self.positions(name)
        if name in self._hidden_intercepts and name not in structure.absorbed.values():
            yield self.positions(name)[..., 0]
        if unknown.simplex:  # whose entries are divided by their sum
            yield self.positions(name)[..., 0]
        if unknown.anchored and name not in structure.penalized:
            yield self.positions(name)[0]
        if name in structure.class_scores:
            # Adding one vector to every class's weights changes nothing, unless a prior objects.
            base = self.positions(name).take(0, structure.class_scores[name])
            if name not in structure.penalized:
                yield base
            elif self.intercept and unknown.row:
                yield base[..., 0]

    def _refuse_misfits(self) -> None:
        for operand in self.structure.operands:
            width = self._widths.get(str(operand.row))
            if width is not None and width != self.shapes[operand.unknown.name][-1]:
                raise WhylossError(
                    f"{operand.unknown} multiplies design rows of different widths. Bind equally many columns."
                )

    def _find_ends(self, numbers: Mapping[str, Any]) -> None:
        structure, priors = self.structure, self.structure.priors
        self.ends = _EVERYWHERE.repeat(self.size, axis=1)
        self.box, self.neutral = self.ends.copy(), np.zeros(self.size)
        self.has_ends, self.has_breaks = bool(structure.corners.bounds), bool(priors.fixed_kinks or priors.moving_kinks)
        for name, domains in structure.corners.bounds.items():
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
        for at in self.arrays.simplices:
            self.ends[:, at.ravel()] = self.box[:, at.ravel()] = [[0], [np.inf]]
            self.neutral[at], self.has_ends, self.has_breaks = 1 / at.shape[-1], True, True
        for at in self.arrays.covariances:
            diagonal = at.diagonal(axis1=-2, axis2=-1)
            self.ends[0, diagonal], self.neutral[diagonal], self.has_ends = 0, 1, True

    def given(self, start: Mapping[str, Any]) -> np.ndarray:
        """The user's starting values, as the module takes them, with NaN for the rest."""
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
        return self.arrays.flat(theta, self.neutral) if start else theta

    def shown(self, name: str) -> np.ndarray:
        """The positions of an unknown as users see it: without what is fixed at zero, unless a prior shows it."""
        if name in self.structure.absorbed:
            return np.array(self.spans[self.structure.absorbed[name]].start)
        at, scores = self.arrays.squares.get(name, self.positions(name)), self.structure.class_scores
        if name in self._hidden_intercepts:
            at = at[..., 1:]
        return np.delete(at, 0, scores[name]) if name in scores and self.structure.penalized.isdisjoint(scores) else at

    @cached_property
    def listed(self) -> list[str]:
        """The unknowns that a summary and a covariance cover: all but random effects, which have one for each group."""
        return [name for name in self.spans if name not in self.structure.effects]

    @cached_property
    def shown_positions(self) -> np.ndarray:
        """Their positions, in the order that users see. A covariance has each entry below its diagonal only once."""
        each = [self.positions(name) if name in self.arrays.squares else self.shown(name) for name in self.listed]
        return np.concatenate([np.zeros(0, np.intp), *each], axis=None)

    @cached_property
    def labels(self) -> list[str]:
        """A name for each position. One that is held at zero for another's sake has none."""
        labels: list[str] = []
        for unknown in self.structure.assumptions.unknowns:
            name, axes = unknown.symbol.name, list(map(self._plate_labels, unknown.plates))
            if unknown.covariance:
                axes[-2:] = [[f"{row}, {column}" for at, row in enumerate(axes[-1]) for column in axes[-1][: at + 1]]]
            labels += [f"{name}[{', '.join(index)}]" for index in product(*axes)] if axes else [name]
        for name, weights in self.structure.absorbed.items():
            labels[self.spans[weights].start], labels[self.spans[name].start] = name, ""
        return labels

    def _plate_labels(self, plate: Plate) -> Sequence[str]:
        if plate.row is not None and plate.row.name in self._widths:
            columns = self.coding.labels(plate.row.name)
            return ["intercept", *columns] if self.intercept else columns
        if plate in self._entry_names:
            return self._entry_names[plate]
        if str(plate.size) in self.given_sizes:
            return list(map(str, range(self._length(plate))))
        classes = list(self.coding.classes or map(str, range(self.classes)))
        return classes if plate == OVER_CLASSES else [f"{below}|{above}" for below, above in pairwise(classes)]


def _entry_names(structure: Structure, coding: Coding) -> dict[Plate, Sequence[str]]:
    """The levels of each label, and the elements of each observed vector."""
    found: dict[Plate, Sequence[str]] = {}
    for label in structure.assumptions.labels:
        if label.levels and label.symbol.name in coding.indices:
            found[label.levels] = coding.levels(label.symbol.name)
    for vector in filter(is_vector, seen_variables(structure.assumptions)):
        elements = coding.elements(vector.symbol.name)
        if len(found.setdefault(vector.plates[-1], elements)) != len(elements):
            raise WhylossError(
                f"{vector.symbol} has {len(elements)} elements, unlike another vector. Bind equally many."
            )
    return found


def _within(lower: float, upper: float) -> float:
    if lower < 0 < upper:
        return 0.0
    if upper == np.inf:
        return lower + 1
    if lower == -np.inf:
        return upper - 1
    return (lower + upper) / 2
