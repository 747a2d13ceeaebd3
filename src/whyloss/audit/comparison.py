"""One function's results beside the exact ones, and the line between rounding and a fault."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyloss.audit.functions import AUTODIFF, Function, Raised
from whyloss.audit.result import Counterexample
from whyloss.audit.rows import Row, Rows
from whyloss.codegen.verify.reference import Array

Mask = NDArray[np.bool_]
LOOSEST = 1e-3  # the relative error allowed grows with the square of a row's reach, up to this
MOSTLY = 0.8  # a formula that is right on this share of the ordinary rows is the right formula
_MOST_CONFIRMED = 8


class Tolerance(NamedTuple):
    relative: float  # of the part that moves with the predictors
    absolute: float  # of that part's size on ordinary rows
    offset: float  # of the part that does not move


DOUBLE, SINGLE = Tolerance(1e-9, 1e-10, 1e-12), Tolerance(1e-4, 1e-5, 1e-6)


class Claim(NamedTuple):
    """The functions are `factor` times the target, which is `scale` times nll."""

    target: str
    factor: float
    scale: float
    shifted: bool = False  # the loss may have any term free of the predictors


@dataclass(frozen=True)
class Batch:
    """What a function does with many rows in one call."""

    note: str | None = None
    averaged: bool = False
    counterexamples: list[Counterexample] = field(default_factory=list)


class Comparison:
    """`got` and `exact` have a line for each row. The exact loss leaves out the terms that J drops."""

    def __init__(self, function: Function, rows: Rows, alter: Callable[[Row], Row] | None = None) -> None:
        self.function, self.rows, self.name = function, rows, function.name
        self.errors: dict[int, str] = {}
        self.got = np.full((len(rows.all), function.size), np.nan)
        for at, row in enumerate(rows.all):
            try:
                result = function.at(row if alter is None else alter(row))
                if result.size != function.size:
                    raise Raised(f"returns {result.size} numbers")
                self.got[at] = result
            except Raised as error:
                self.errors[at] = str(error)
        self.exact = np.array([self._part(row.jet.exact) for row in rows.all])
        self.single = function.epsilon > 1e-10
        self.tolerance = SINGLE if self.single else DOUBLE
        self.reach = np.array([row.reach for row in rows.all])

    def _part(self, parts: tuple[Array, ...]) -> Array:
        part = parts[self.function.order + 1]
        return np.diag(part) if self.function.diagonal else np.ravel(part)

    @cached_property
    def _anchors(self) -> NDArray[np.intp]:
        """For each row, the row of its group from which a term free of the predictors is measured."""
        ranking = np.lexsort((np.abs(self.exact[:, 0]), self.reach, ~np.isfinite(self.got[:, 0])))
        best = {self.rows.groups[at]: at for at in ranking[::-1]}
        return np.array([best[group] for group in self.rows.groups])

    @np.errstate(all="ignore")
    def multiple(self, among: Mask) -> float | None:
        """The typical ratio to nll on these rows, or None if they do not show one."""
        got, exact = self.got, self.exact
        if not self.function.order:
            got, exact = got - got[self._anchors], exact - exact[self._anchors]
        telling = among[:, None] & np.isfinite(got) & (np.abs(exact) > 1e-3 * np.abs(self.exact))
        telling &= np.abs(got) >= 1e-3 * np.abs(self.got)
        telling &= np.abs(exact) > 1e-6 * self._typical
        if telling.sum() < 2:
            return None
        ratio = float(np.quantile((got / exact)[telling], 0.5, method="nearest"))
        if not np.isfinite(ratio):
            return None
        simple = float(Fraction(ratio).limit_denominator(100))
        return simple if abs(simple - ratio) <= 0.01 * self.tolerance.relative * abs(ratio) else ratio

    @cached_property
    def factor(self) -> float | None:
        central = self.multiple(self.rows.ordinary)
        return self.multiple(self.reach >= 0) if central is None else central

    @cached_property
    def _typical(self) -> Array:
        sizes = [column[column > 0] for column in np.abs(self.exact[self.rows.ordinary]).T]
        return np.array([np.quantile(column, 0.25) if column.size else 0.0 for column in sizes])

    @np.errstate(all="ignore")
    def _offsets(self, claim: Claim) -> Array:
        if self.function.order or (claim.target == "J" and not claim.shifted):
            return np.zeros_like(self.exact)
        dropped = np.array([[row.jet.exact[0] - row.jet.exact[1]] for row in self.rows.all])
        own = (self.got - claim.scale * self.exact)[self._anchors]
        if claim.shifted:
            return np.where(np.isfinite(own), own, 0.0)
        # nll and its moving part are rounded separately, so their difference is best where they are smallest.
        return dropped[self._anchors]

    @np.errstate(all="ignore")
    def _allowed(self, claim: Claim) -> Array:
        tolerance, sizes = self.tolerance, np.abs(self.exact)
        relative = np.minimum(tolerance.relative * np.maximum(self.reach, 1) ** 2, LOOSEST)[:, None]
        moving = relative * sizes + tolerance.absolute * self._typical
        if not self.function.order:
            moving += (tolerance.relative if claim.shifted else tolerance.offset) * sizes[self._anchors]
            moving += min(1e-14, 1e-4 * self._typical[0])  # log(1 + t) for a tiny t
        return abs(claim.scale) * moving + tolerance.offset * np.abs(self._offsets(claim))

    @np.errstate(all="ignore")
    def expected(self, claim: Claim) -> Array:
        return claim.scale * self.exact + self._offsets(claim)

    @np.errstate(all="ignore")
    def errors_of(self, claim: Claim) -> Array:
        """Each row's worst relative error, up to 1."""
        expected = self.expected(claim)
        size = np.maximum(np.abs(self.got), np.abs(expected)) + self._allowed(claim) + 1e-300
        return np.minimum(np.nan_to_num(np.abs(self.got - expected) / size, nan=1.0), 1.0).max(axis=1)

    @np.errstate(all="ignore")
    def suspects(self, claim: Claim) -> Mask:
        """The rows that miss at a first look."""
        expected = self.expected(claim)
        asked = np.abs(expected).max(axis=1) < (1e36 if self.single else 1e300)
        if self.function.order == 2:  # a kink has no second derivative
            asked &= self.rows.smooth
        return asked & (~(np.abs(self.got - expected) <= self._allowed(claim)).all(axis=1) | self.mirrored(claim))

    @np.errstate(all="ignore")
    def mirrored(self, claim: Claim) -> Mask:
        """Right in size and wrong in sign, which rounding does not explain even for a tiny number."""
        expected = self.expected(claim)
        flipped = (np.abs(self.got + expected) < LOOSEST * np.abs(expected)).any(axis=1)
        return flipped & (self.reach > 1) & self.rows.smooth & (self.function.order > 0 or not claim.shifted)

    def share_right(self, claim: Claim, among: Mask | None = None) -> float:
        """Of the ordinary rows, or of others, on which the function has a value."""
        valued = (self.rows.ordinary if among is None else among) & np.isfinite(self.got).all(axis=1)
        return float(np.mean(~self.suspects(claim)[valued])) if valued.any() else 0.0

    def misses(self, claim: Claim, most: int = _MOST_CONFIRMED) -> list[int]:
        """The suspects that more digits confirm, the plainest first: wrong by the most, then the least far out."""
        errors, allowed, offsets = self.errors_of(claim), self._allowed(claim), self._offsets(claim)
        plainness = np.where(errors > 0.9, 1.0, np.where(self.rows.ordinary & (errors > 1e-3), 1 + errors, errors))
        mirrored, found = self.mirrored(claim), list[int]()
        for at in sorted(np.flatnonzero(self.suspects(claim)), key=lambda at: (-plainness[at], self.reach[at])):
            if len(found) == most:
                break
            if mirrored[at] or not np.isfinite(self.got[at]).all():
                found.append(int(at))
                continue
            jets = self.rows.surroundings(self.rows.all[at])
            around = claim.scale * np.array([self._part(jet.exact) for jet in jets]) + offsets[at]
            low, high = around.min(axis=0) - allowed[at], around.max(axis=0) + allowed[at]
            if not np.all((low <= self.got[at]) & (self.got[at] <= high)):
                found.append(int(at))
        return found

    def counterexamples(self, claim: Claim) -> list[Counterexample]:
        expected = self.expected(claim)
        return [self._example(at, self.got[at], expected[at]) for at in self.misses(claim)]

    def _example(self, at: int, got: Array, expected: Array) -> Counterexample:
        def shaped(values: Array) -> Any:
            square = self.function.order == 2 and not self.function.diagonal
            return values.reshape((self.rows.width, -1) if square else -1).squeeze().tolist()

        inputs = self.rows.inputs(self.rows.all[at])
        quantity, origin = self.function.quantity, self.function.subject.origin
        return Counterexample(quantity, inputs, shaped(got), shaped(expected), self.errors.get(at), origin)

    @np.errstate(all="ignore")
    def in_one_call(self) -> Batch:
        """Many rows together must give what each gave alone, or their sum or mean."""
        rows, function = self.rows, self.function
        shared = [rows.arguments(row.coordinates).get(rows.shared_vector or "") for row in rows.all]
        usable = rows.ordinary & np.isfinite(self.got).all(axis=1) & [vector == shared[0] for vector in shared]
        chosen = np.flatnonzero(usable)
        if not function.style.arrays or not set(rows.constants.columns) <= set(function.keywords.values()):
            return Batch()
        if function.subject.origin == AUTODIFF and rows.shared_vector:  # whose slopes autodiff adds up over the rows
            return Batch()
        try:
            together = function.on([rows.all[at] for at in chosen])
        except Raised as error:
            return Batch(f"The {self.name} takes only one row at a time; with more it {error}.")
        alone = self.got[chosen]
        room = self.tolerance.relative * (np.abs(alone) + np.quantile(np.abs(alone), 0.5, axis=0))
        if together.size == alone.size:
            together = together.reshape(alone.shape)
            if np.all(np.abs(together * len(alone) - alone) <= room) and alone.any():
                return Batch(f"The {self.name} is divided by the number of rows. Factors are for one row.", True)
        elif together.size == function.size:
            together = np.broadcast_to(together.ravel(), alone.shape)
            if not np.all(np.abs(together - alone) <= room):
                for name, total in (("sum", np.sum), ("mean", np.mean)):
                    if np.all(np.abs(together[0] - total(alone, axis=0)) <= total(room, axis=0)):
                        return Batch(
                            f"The {self.name} is the {name} over the rows. Factors are for one row.", name == "mean"
                        )
        else:
            shape = f"returns shape {together.shape} for {len(alone)} rows"
            inputs = rows.inputs(rows.all[chosen[0]])
            return Batch(counterexamples=[Counterexample(function.quantity, inputs, np.nan, alone[0].tolist(), shape)])
        wrong = np.flatnonzero(~(np.abs(together - alone) <= room).all(axis=1))[:_MOST_CONFIRMED]
        return Batch(counterexamples=[self._example(chosen[at], together[at], alone[at]) for at in wrong])

    def notes(self, claim: Claim, agrees: bool) -> list[str]:
        found = []
        if self.function.diagonal and not self.function.subject.origin:
            found.append("The Hessian gives only its diagonal, so only that was compared.")
        if self.single:
            found.append(f"The {self.name} is in single precision, and was held to {SINGLE.relative:g}.")
        if agrees and self.function.warnings:
            found.append(f'The {self.name} warns "{min(self.function.warnings)}", though its results are right.')
        sizeable = (np.abs(self.exact) > 1e-3 * self._typical + 1e-12).all(axis=1) & ~self.suspects(claim)
        sizeable &= self.rows.smooth
        worst = self.errors_of(claim)[sizeable & (self.reach > 1)].max(initial=0.0)
        if agrees and not self.single and 1e-8 < worst <= LOOSEST:
            found.append(f"Far out, the {self.name} keeps only {int(-np.log10(worst))} digits.")
        return found
