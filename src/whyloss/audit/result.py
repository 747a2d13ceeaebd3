"""What an audit found."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from whyloss.derive.base.errors import listed

_TARGETS = {"nll": "nll, the row's negative log-density", "J": "the row's term of J"}


def named(quantity: str, origin: str = "") -> str:
    return f"{origin} {'Hessian' if quantity == 'hessian' else quantity}".lstrip()


def number(value: Any) -> str:
    return f"[{', '.join(map(number, value))}]" if np.ndim(value) else f"{value + 0.0:.12g}"


def assignments(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {number(value)}" for name, value in values.items())


@dataclass(frozen=True)
class Counterexample:
    """Inputs at which a function is wrong. `expected` comes from mpmath, on the function's own scale."""

    quantity: str  # loss, gradient or hessian
    inputs: dict[str, Any]  # the response, the predictors and any per-row constants, by name
    got: Any
    expected: Any
    error: str | None = None  # what the function did instead, such as "raises OverflowError: ..."
    origin: str = ""  # "autodiff" or "objective's", where the function was not given on its own

    def __str__(self) -> str:
        outcome = self.error or f"is {number(self.got)}"
        return (
            f"At {assignments(self.inputs)}, the {named(self.quantity, self.origin)} {outcome}, "
            f"where {number(self.expected)} is right."
        )


@dataclass(frozen=True, repr=False)
class Audit:
    """True unless the verdict is "different"."""

    verdict: Literal["equal", "equivalent", "different"]
    quantities: tuple[str, ...]
    target: str  # "nll" or "J": what the verdict and `factor` refer to
    factor: float | None  # yours = factor · target + a term free of the predictors
    objective_factor: float | None  # the same, for the row's term of J
    counterexamples: tuple[Counterexample, ...]  # for each function in turn, the plainest first
    cause: str | None
    notes: tuple[str, ...]
    constants: dict[str, float]
    coverage: str

    @property
    def ok(self) -> bool:
        return self.verdict != "different"

    @property
    def counterexample(self) -> Counterexample | None:
        return self.counterexamples[0] if self.counterexamples else None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        at = f", with {assignments(self.constants)}" if self.constants else ""
        lines = [f"{self.verdict}: {self._finding}", *self._evidence, *(f"Note: {note}" for note in self.notes)]
        return "\n".join([*lines, f"Compared with mpmath at {self.coverage}{at}."])

    @property
    def _finding(self) -> str:
        wrong = list(dict.fromkeys(named(example.quantity, example.origin) for example in self.counterexamples))
        subjects = wrong or [named(quantity) for quantity in self.quantities]
        subject, many = f"the {listed(subjects)}", len(subjects) > 1
        if wrong:
            return f"{subject} {'do' if many else 'does'} not follow from this model."
        match = f"{subject} {'match' if many else 'matches'}"
        if self.verdict == "equal":
            return f"{match} {_TARGETS[self.target]}."
        of_objective = f"{self.objective_factor:.10g} × {_TARGETS['J']}"
        multiple = f"{self.factor:.10g} × nll ({of_objective})" if self.target == "nll" else of_objective
        shift = ", up to a term free of the predictors" if "loss" in self.quantities else ""
        return f"{match} {multiple}{shift}."

    @property
    def _evidence(self) -> list[str]:
        plainest = {(example.quantity, example.origin): example for example in reversed(self.counterexamples)}
        return [*map(str, reversed(plainest.values())), *([f"Cause: {self.cause}"] if self.cause else [])]
