"""What verification found, in a form that a reviewer can keep."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from whyloss.codegen.output_files import write_files
from whyloss.codegen.verify.reference import ABSOLUTE, RELATIVE

_SHOWN_MISSES = 12


def describe(values: Mapping[Any, Any]) -> str:
    """A point, with as many digits as tell it from its neighbours."""
    return ", ".join(f"{name}={float(value):.15g}" for name, value in values.items())


@dataclass(frozen=True)
class Comparison:
    """The worst entry of one quantity at one point."""

    quantity: str
    region: str
    point: str
    got: float
    exact: float
    allowed: float
    fault: str = ""
    is_curvature: bool = False

    @staticmethod
    def of(quantity: str, region: str, point: str, got: Any, exact: Any, allowed: Any) -> "Comparison":
        """`got` may hold several answers to the same question, one after another."""
        if np.size(got) == np.size(exact) == 1:  # most comparisons, which arrays would only slow
            return Comparison(
                quantity, region, point, *(np.asarray(x, dtype=float).item() for x in (got, exact, allowed))
            )
        columns = np.reshape(np.asarray(got, dtype=float), (-1, np.size(exact))), np.ravel(exact), np.ravel(allowed)
        value, truth, room = (column.ravel() for column in np.broadcast_arrays(*columns))
        with np.errstate(all="ignore"):
            shares = np.where((value == truth) | (room == np.inf), 0.0, np.abs(value - truth) / room)
        worst = np.argmax(shares)  # which takes NaN as the largest
        return Comparison(quantity, region, point, float(value[worst]), float(truth[worst]), float(room[worst]))

    @staticmethod
    def failed(quantity: str, region: str, point: str, fault: str) -> "Comparison":
        return Comparison(quantity, region, point, np.nan, np.nan, 0.0, fault)

    @property
    def share(self) -> float:
        """The error as a share of what is allowed."""
        if self.got == self.exact or self.allowed == np.inf:
            return 0.0
        error = abs(self.got - self.exact)
        return error / self.allowed if error < np.inf and self.allowed else np.inf

    @property
    def ok(self) -> bool:
        return self.share <= 1

    def __str__(self) -> str:
        outcome = self.fault or f"got {self.got:.16g}, exact {self.exact:.16g}, {self.share:.2g} times the allowance"
        return f"{self.quantity} at {self.point}: {outcome}"


@dataclass(frozen=True, repr=False)
class Report:
    statements: tuple[str, ...]
    target: str
    comparisons: tuple[Comparison, ...]
    passed_over: tuple[tuple[str, str], ...]  # (point, why nothing is claimed there)
    ranges: tuple[str, ...] = ()  # in words; outside them the module gives no number

    @property
    def misses(self) -> list[Comparison]:
        return sorted((one for one in self.comparisons if not one.ok), key=lambda one: -one.share)

    @property
    def ok(self) -> bool:
        return any(one.region == "ordinary" for one in self.comparisons) and not self.misses

    @property
    def summary(self) -> str:
        points = len({one.point for one in self.comparisons})
        unchecked = f" ({len(self.passed_over)} more could not be compared)" if self.passed_over else ""
        if self.ok:
            worst = max(one.share for one in self.comparisons)
            agrees = f"the {self.target} module agrees with mpmath at {points} points{unchecked}"
            if not self.ranges:
                return f"Verified: {agrees}, within {worst:.1%} of the allowance."
            listed = "".join(f"\n    {line}" for line in self.ranges)
            return (
                f"Verified in a range: {agrees}, within {worst:.1%} of the allowance. It gives numbers only for{listed}"
            )
        if not self.misses:
            return f"NOT verified: mpmath could not evaluate the density at ordinary points{unchecked}."
        regions = ", ".join(dict.fromkeys(one.region for one in self.misses))
        missed = len({one.point for one in self.misses})
        return f"NOT verified: the {self.target} module misses at {missed} of {points} points{unchecked}: {regions}."

    def _table(self, title: str, key: Callable[[Comparison], str]) -> Iterable[str]:
        yield f"\n{title:<32}{'points':>7}{'missed':>8}   worst error, as a share of the allowance"
        for name in dict.fromkeys(map(key, self.comparisons)):
            group = [one for one in self.comparisons if key(one) == name]
            points, missed = {one.point for one in group}, {one.point for one in group if not one.ok}
            yield f"{name:<32}{len(points):>7}{len(missed):>8}   {max(one.share for one in group):.2g}"

    def __str__(self) -> str:
        lines = [
            self.summary,
            "",
            *(f"    {statement}" for statement in self.statements),
            "",
            "The reference is the density as defined, evaluated and differentiated numerically in mpmath at 70",
            f"digits or more. The allowance is {RELATIVE:g} of the exact value plus {ABSOLUTE:g}. Where that is",
            "missed, it also includes what moving each input by 4 units in its last place does to the exact value.",
            *self._table("Quantity", lambda one: one.quantity),
            *self._table("Region", lambda one: one.region),
        ]
        if worst := self.misses or sorted(self.comparisons, key=lambda one: -one.share)[:3]:
            lines += ["\nMisses, worst first:" if self.misses else "\nThe worst errors:"]
            lines += [f"  {one}" for one in worst[:_SHOWN_MISSES]]
        if self.passed_over:
            lines += ["\nNot compared, so not verified:", *(f"  {point}: {why}" for point, why in self.passed_over)]
        return "\n".join(lines)

    __repr__ = __str__

    @property
    def full_text(self) -> str:
        """The report, followed by the worst comparison at every point."""
        worst = {one.point: one for one in sorted(self.comparisons, key=lambda one: one.share)}
        points = dict.fromkeys(one.point for one in self.comparisons)
        return "\n".join([str(self), "\nEvery point:", *(f"  {worst[point]}" for point in points)]) + "\n"

    def save(self, path: str | os.PathLike[str], force: bool = False) -> None:
        write_files({Path(path): self.full_text}, force)
