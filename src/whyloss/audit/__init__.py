"""Audit someone's own loss, gradient or Hessian against a model's density."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from whyloss.audit.causes import evident_cause
from whyloss.audit.comparison import MOSTLY, Claim, Comparison
from whyloss.audit.constants import Constants
from whyloss.audit.functions import AUTODIFF, QUANTITIES, Function, Subject, parameters_of
from whyloss.audit.libraries import autodiff_gradient, autodiff_hessian, library_named
from whyloss.audit.objectives import Objective
from whyloss.audit.result import Audit, Counterexample
from whyloss.audit.rows import Rows
from whyloss.derive.base.deadline import sympy_lock
from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.derive.steps.derivation import Derivation

__all__ = ["Audit", "Counterexample", "check"]


def check(
    derivation: Derivation,
    scale: str,
    loss: Callable[..., Any] | None = None,
    gradient: Callable[..., Any] | None = None,
    hessian: Callable[..., Any] | None = None,
    constants: Mapping[str, Any] | None = None,
    *,
    library: str | None = None,
    objective: Callable[..., Any] | None = None,
    within: float | None = None,
) -> Audit:
    """Compare per-row functions f(y, eta) with mpmath evaluation of the model's density, near zero and in the tails."""
    given = {name: f for name, f in zip(QUANTITIES, (loss, gradient, hessian), strict=True) if f is not None}
    if not given and objective is None:
        raise WhylossError("There is nothing to check. Give a loss, a gradient, a Hessian or a booster's objective.")
    largest, arrays = _largest_predictor(within), library_named(library)
    subjects = [
        Subject(name, function if arrays is None else partial(arrays.run, function), parameters_of(name, function))
        for name, function in given.items()
    ]
    of_objective = {} if objective is None else parameters_of("objective", objective)
    signatures = [*(subject.parameters for subject in subjects), of_objective]
    with sympy_lock:
        settled = Constants(derivation, {} if constants is None else constants, signatures)
        rows = Rows(derivation, settled, largest)
    if arrays is not None and loss is not None:
        subjects.append(Subject("gradient", autodiff_gradient(arrays, loss), subjects[0].parameters, AUTODIFF))
    if objective is not None:
        subjects += Objective(objective, of_objective, rows).subjects
    comparisons = [Comparison(Function(subject, rows), rows) for subject in subjects]

    targets = [] if settled.absent else [Claim("nll", 1.0, 1.0)]
    targets.append(Claim("J", 1.0, rows.objective_scale))
    claim = _best_claim(comparisons, targets)
    found = [example for one in comparisons for example in one.counterexamples(claim)]
    batches = [one.in_one_call() for one in comparisons]
    cause = evident_cause(comparisons, claim) if found else None
    if not found and (found := [example for batch in batches for example in batch.counterexamples]):
        cause = "Each row is right on its own, but its result changes when other rows are passed with it."

    averaged = any(batch.averaged for batch in batches) and "mean" not in scale
    notes = [batch.note for batch in batches if batch.note]
    notes += [note for one in comparisons for note in one.notes(claim, agrees=not found)]
    if arrays is not None and loss is not None and not found:
        second = Subject("hessian", autodiff_hessian(arrays, loss), subjects[0].parameters, AUTODIFF)
        notes += _second_derivative_notes(second, rows, claim)
    notes += [f"No point was found where {case}, so that case was not compared." for case in rows.unreached]
    if settled.absent and claim.shifted and not found:
        notes.append(f"To compare with nll as well, give a value for {', '.join(map(str, settled.absent))}.")
    return Audit(
        verdict="different" if found else "equivalent" if claim.shifted or averaged else "equal",
        quantities=tuple(dict.fromkeys(subject.quantity for subject in subjects)),
        target=claim.target,
        factor=None if found else claim.factor,
        objective_factor=None if found else claim.scale / rows.objective_scale,
        counterexamples=tuple(found),
        cause=cause,
        notes=tuple(notes),
        constants=settled.shown,
        coverage=rows.coverage,
    )


def _largest_predictor(within: object) -> float:
    if within is None:
        return math.inf
    if isinstance(within, bool) or not isinstance(within, Real) or not float(within) > 0:
        raise WhylossError(f"within is the largest size of a predictor, such as 30, not {quoted(within)}.")
    return float(within)


def _second_derivative_notes(subject: Subject, rows: Rows, claim: Claim) -> list[str]:
    """A network trains on the gradient alone, so a fault in differentiating twice does not make its loss wrong."""
    try:
        examples = Comparison(Function(subject, rows), rows).counterexamples(claim)
    except WhylossError:
        return ["Autodiff cannot differentiate the loss twice, which matters only to second-order methods."]
    return [f"{example} That matters only to second-order methods." for example in examples[:1]]


def _best_claim(comparisons: Sequence[Comparison], targets: Sequence[Claim]) -> Claim:
    """The strongest claim that holds, or else the one that the functions seem meant to meet."""
    base = targets[0]
    scales = [one.factor for one in comparisons if one.factor is not None and one.factor > 0] + [base.scale]
    claims = [*targets, *(Claim(base.target, scale / base.scale, scale, shifted=True) for scale in scales)]
    for claim in claims:
        if not any(one.misses(claim, most=1) for one in comparisons):
            return claim

    def distance(claim: Claim) -> tuple[Any, ...]:
        shares = [one.share_right(claim) for one in comparisons]
        errors = [np.median(one.errors_of(claim)[one.rows.ordinary]) for one in comparisons]
        return [share < MOSTLY for share in shares], claim.shifted, round(float(np.sum(errors)), 3)

    return min(claims, key=distance)
