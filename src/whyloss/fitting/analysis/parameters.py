"""The flat array of unknowns: where each one lies, and between which ends."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.fitting.analysis.formulas import evaluated
from whyloss.fitting.analysis.structure import Structure
from whyloss.fitting.data.binding import symbol_named
from whyloss.fitting.data.coding import Coding

MOST_UNKNOWNS = 10_000  # the Hessian is dense
_EVERYWHERE = np.array([[-np.inf], [np.inf]])
_LONGEST_STEP = 3.0  # in the logarithm of a positive unknown


class Parameters:
    def __init__(self, structure: Structure, coding: Coding, intercept: bool, classes: int, numbers: Mapping[str, Any]):
        self.structure, self.coding, self.intercept, self.classes = structure, coding, intercept, classes
        self.widths = tuple(coding.width(row) + intercept for row in structure.rows)
        width = dict(zip(structure.rows, self.widths, strict=True))
        self.spans: dict[str, slice] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.intercepts: list[int] = []
        held: list[int] = []
        self.size = 0
        for unknown in structure.assumptions.unknowns:
            name, start, columns = unknown.symbol.name, self.size, width[unknown.row.name] if unknown.row else 0
            shapes = {"weights": (columns,), "class_weights": (classes, columns), "cutpoints": (classes - 1,)}
            self.shapes[name] = shapes.get(unknown.kind, ())
            self.size += math.prod(self.shapes[name])
            self.spans[name] = slice(start, self.size)
            if self.size == start and not structure.has_cutpoints:
                raise WhylossError(f"{unknown.row} has no columns and there is no intercept. Bind it to some columns.")
            self.intercepts += range(start, self.size, columns) if intercept and columns else ()
            if unknown.kind == "class_weights":
                # Adding one vector to every class's weights changes nothing, unless a prior objects.
                held += range(start, start + (intercept if name in structure.penalized else columns))
        for slot in structure.slots:
            if slot.row is not None and width[slot.row.name] != self.shapes[slot.unknown.name][-1]:
                raise WhylossError(
                    f"{slot.unknown} multiplies design rows of different widths. Bind equally many columns."
                )
        if self.size > MOST_UNKNOWNS:
            widest = max(
                coding.kinds, key=lambda name: len(coding.kinds[name].levels or ()) or coding.kinds[name].width
            )
            raise WhylossError(
                f"The model has {self.size:,} unknowns, and the limit is {MOST_UNKNOWNS:,}. Most come from "
                f"{quoted(widest)}. Bind fewer columns, or leave out text that only identifies rows."
            )
        self.free = np.delete(np.arange(self.size), held) if held else np.arange(self.size)
        self._find_ends(numbers)

    def covered(self, name: str) -> slice | np.ndarray:
        """The positions that an unknown's prior applies to."""
        span, shape = self.spans[name], self.shapes[name]
        first = int(span.start in self.intercepts)
        if len(shape) < 2:
            return slice(span.start + first, span.stop)
        return np.arange(span.start, span.stop).reshape(shape)[:, first:].ravel()

    def among(self, names: Iterable[str]) -> np.ndarray:
        """Whether each position belongs to one of these unknowns."""
        mask = np.zeros(self.size, bool)
        for name in names:
            mask[self.spans[name]] = True
        return mask

    def _find_ends(self, numbers: Mapping[str, Any]) -> None:
        structure = self.structure
        self.ends = _EVERYWHERE.repeat(self.size, axis=1)
        self.box = self.ends.copy()  # the ends that an estimate may rest on
        self.neutral = np.zeros(self.size)  # a point inside every domain: 0 if that is one
        self.has_breaks = bool(structure.prior_kinks)
        for name, domains in structure.bounds.items():
            lower, lower_open = max((evaluated(domain.lower, numbers), not domain.lower_closed) for domain in domains)
            upper, upper_closed = min((evaluated(domain.upper, numbers), domain.upper_closed) for domain in domains)
            at = self.covered(name)
            self.ends[0, at], self.ends[1, at], self.neutral[at] = lower, upper, _within(lower, upper)
            for side, closed in enumerate((not lower_open, upper_closed)):
                if closed:
                    self.box[side, at], self.has_breaks = self.ends[side, at], True
        self.kinks = np.full((len(structure.prior_kinks), self.size), np.nan)
        for number, (name, place) in enumerate(structure.prior_kinks):
            self.kinks[number, self.covered(name)] = evaluated(place, numbers)
        for unknown in structure.assumptions.unknowns:
            if unknown.increasing:
                self.neutral[self.spans[unknown.symbol.name]] = np.linspace(-2, 2, self.classes + 1)[1:-1]

    @cached_property
    def closed(self) -> np.ndarray:
        return np.isfinite(self.box)

    def inside(self, theta: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        """`theta`, with `otherwise` wherever it is not strictly between its ends."""
        return np.where((theta > self.ends[0]) & (theta < self.ends[1]), theta, otherwise)

    def log_steps(self, free: np.ndarray) -> LogSteps | None:
        if not (self.structure.bounds and np.count_nonzero(ended := np.isfinite(ends := self.ends.take(free, 1)))):
            return None
        plain = self.closed[:, free].any(axis=0) | np.isfinite(self.kinks[:, free]).any(axis=0)
        at = np.flatnonzero(ended.any(axis=0) & ~plain)
        return LogSteps(at, *ends[:, at]) if len(at) else None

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
        """The positions of an unknown as users see it: without the class that is fixed at zero."""
        at = np.arange(self.spans[name].start, self.spans[name].stop).reshape(self.shapes[name])
        return at[1:] if at.ndim == 2 and name not in self.structure.penalized else at

    @cached_property
    def labels(self) -> list[str]:
        """A name for each position."""
        labels: list[str] = []
        classes = self.coding.classes or [str(number) for number in range(self.classes)]
        for unknown in self.structure.assumptions.unknowns:
            name = unknown.symbol.name
            columns = self.coding.labels(unknown.row.name) if unknown.row else []
            if unknown.row and self.intercept:
                columns = ["intercept", *columns]
            if unknown.kind == "class_weights":
                columns = [f"{label}, {column}" for label in classes for column in columns]
            elif unknown.increasing:
                columns = [f"{below}|{above}" for below, above in zip(classes, classes[1:], strict=False)]
            labels += [name] if unknown.is_scalar else [f"{name}[{column}]" for column in columns]
        return labels


def _within(lower: float, upper: float) -> float:
    if lower < 0 < upper:
        return 0.0
    if upper == np.inf:
        return lower + 1
    if lower == -np.inf:
        return upper - 1
    return (lower + upper) / 2


class LogSteps:
    """Steps for unknowns with open ends. They are Newton steps in the logarithm, or the logit, and never leave."""

    def __init__(self, at: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
        self.at, self.lower, self.upper = at, lower, upper

    def _nearness(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return 1 / (theta[self.at] - self.lower), 1 / (self.upper - theta[self.at])

    def transformed_hessian(self, hessian: np.ndarray, gradient: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """The Hessian in the logarithms and logits, expressed in the units of the unknowns themselves."""
        below, above = self._nearness(theta)
        hessian = hessian.copy()
        hessian[self.at, self.at] += gradient[self.at] * (below - above)
        return hessian

    def pace(self, theta: np.ndarray, move: np.ndarray) -> np.ndarray:
        """The change of each logarithm or logit."""
        below, above = self._nearness(theta)
        return move[self.at] * (below + above)

    def longest(self, theta: np.ndarray, move: np.ndarray) -> float:
        return _LONGEST_STEP / max(_LONGEST_STEP, float(np.abs(self.pace(theta, move)).max()))

    def followed(self, theta: np.ndarray, target: np.ndarray) -> np.ndarray:
        below, above = self._nearness(theta)
        growth = np.expm1((target - theta)[self.at] * (below + above))
        target = target.copy()
        target[self.at] = theta[self.at] + growth / (below + above * (1 + growth))
        return target

    def travel(self, origin: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """How far each logarithm or logit has moved, with 0 for the other coordinates."""
        ratios = np.array(self._nearness(origin)) / self._nearness(theta)
        below, above = np.log(np.where(np.isnan(ratios), 1, ratios))
        moved = np.zeros(len(theta))
        moved[self.at] = below - above
        return moved
