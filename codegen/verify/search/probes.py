"""Compare a module's elementwise functions with the reference, at many points in one call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from whyloss.codegen.verify.reference import Effort, Reference
from whyloss.codegen.verify.report import Comparison, describe
from whyloss.codegen.verify.search.sweep import Recipe
from whyloss.codegen.verify.subjects import Output, Subject
from whyloss.derive.symbolic.precise import Undefined
from whyloss.derive.symbolic.sampling import Values

# Rounding errors scatter, so a range also leaves out the points that use this share of the allowance.
NEAR_MISS = 0.3
TOO_LARGE, NO_VALUE = "the exact answer is infinite or above 1e300", "mpmath has no value for the formula there"


@dataclass(frozen=True, eq=False)
class Probe:
    region: str
    values: Values
    reference: Reference
    recipe: Recipe | None = None  # None for a row of a whole-data trial
    is_limit: bool = False  # the formula is 0/0 here, so a module may give its limit or no number

    @cached_property
    def point(self) -> str:
        return describe(self.values)

    @property
    def obstacle(self) -> str | None:
        """Why nothing can be compared here."""
        try:
            self.reference.jet(Effort.PLAIN)
        except (OverflowError, Undefined) as error:
            return reason_for(error)
        return None


def reason_for(error: ArithmeticError) -> str:
    return TOO_LARGE if isinstance(error, OverflowError) else NO_VALUE


def evaluated(output: Output, module: Any, probes: Sequence[Probe]) -> list[list[tuple[str, str, Any]] | Exception]:
    """For each probe, what the function gives or the error that it raises."""
    columns = [np.array([probe.values[symbol] for probe in probes]) for symbol in output.inputs]
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise"):  # valid input must give no warning
            found = output.read(getattr(module, output.function), columns)
    except Exception as error:  # on valid input, any error is a miss
        return [error] if len(probes) == 1 else [evaluated(output, module, [probe])[0] for probe in probes]
    return [[(name, part, rows[at]) for name, part, rows in found] for at in range(len(probes))]


def compared(subject: Subject, output: Output, module: Any, probes: Sequence[Probe]) -> Iterator[list[Comparison]]:
    """The comparisons at each probe."""
    for probe, found in zip(probes, evaluated(output, module, probes) if probes else (), strict=True):
        if isinstance(found, Exception):
            yield [Comparison.failed(output.function, probe.region, probe.point, f"raised {found!r}")]
        else:
            yield judged(subject, output, probe, found)


def judged(subject: Subject, output: Output, probe: Probe, found: Sequence[tuple[str, str, Any]]) -> list[Comparison]:
    weight = subject.weight_at(probe.values) if output.is_term_of_j else 1.0
    finite = all(np.isfinite(got).all() for _, _, got in found)
    comparisons: list[Comparison] = []
    if probe.is_limit and not finite:
        return comparisons
    for effort in Effort if finite else [Effort.PLAIN]:
        try:
            jet = probe.reference.jet(effort)
        except (OverflowError, Undefined):
            break
        with np.errstate(all="ignore"):
            wanted = [(getattr(jet.exact, part) / weight, getattr(jet.allowed, part) / weight) for _, part, _ in found]
        comparisons = [
            replace(Comparison.of(name, probe.region, probe.point, got, exact, allowed), is_curvature=part == "hessian")
            for (name, part, got), (exact, allowed) in zip(found, wanted, strict=True)
            if np.all(np.abs(exact) < 1e300)
        ]
        if all(one.share <= (NEAR_MISS if effort == Effort.PLAIN else 1) for one in comparisons):
            break
    return comparisons
