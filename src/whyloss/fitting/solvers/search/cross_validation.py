"""Choose λ by the loss on held-out rows, walking down a path of values with each fit started from the one before."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.descent import descend
from whyloss.fitting.solvers.outcomes import Failure, Solution
from whyloss.fitting.solvers.search.solve import optimum

_PER_DECADE = 8
_MOST_VALUES = 100
_PATIENCE = 16  # values past the best, all clearly worse, after which the path ends


class Folding(NamedTuple):
    folds: int
    seed: int
    progress: bool | None

    def checked(self) -> Folding:
        for name, value, least in (("folds", self.folds, 2), ("seed", self.seed, 0)):
            if not isinstance(value, (int, np.integer)) or value < least:
                raise WhylossError(f"{name} must be a whole number, {least} or more; got {quoted(value)}.")
        return self


class Path(NamedTuple):
    values: np.ndarray  # of λ, falling
    losses: np.ndarray  # the mean data term of a held-out row


Pricing = Callable[[dict[str, float]], Problem]


def cross_validate(
    priced: Pricing, given: np.ndarray, free: np.ndarray, stated: dict[str, float], names: list[str], folding: Folding
) -> tuple[dict[str, float], dict[str, Path]]:
    """Return the chosen λs and the path of each. Where there are several, they take turns, twice each."""
    problem = priced(stated | dict.fromkeys(names, 1.0))
    folds, count = folding.folds, problem.data.count
    if folds > count:
        raise WhylossError(f"There are {folds} folds and only {count} rows. Use fewer folds.")
    splits = [
        [problem.data.fold(at, folds, folding.seed, held_out) for held_out in (False, True)] for at in range(folds)
    ]
    grids = {name: _grid(priced, given, free, dict.fromkeys([*stated, *names], 0.0), name) for name in names}
    chosen, paths = stated | {name: grids[name][-1] for name in names}, {}
    for name in names * min(len(names), 2):
        latest: list[Solution | None] = [None] * folds
        losses: list[float] = []
        for value in _shown(grids[name], f"Cross-validating {name}", folding.progress):
            problem, loss = priced(chosen | {name: value}), 0.0
            for at, (training, held_out) in enumerate(splits):
                share = problem.scale(training.total_weight) / problem.scale(problem.full_weight)
                try:
                    found = latest[at] = _refit(
                        replace(problem, data=training, share=share, precision=1e-6), given, free, latest[at]
                    )
                    loss += replace(problem, data=held_out).data_term(found.theta, 0)[0]
                except Failure:
                    loss = np.inf
            losses.append(loss / problem.full_weight if np.isfinite(loss) else np.inf)
            recent, best = losses[-_PATIENCE:], min(losses)
            if len(losses) > _PATIENCE and min(recent) > best and recent == sorted(recent):
                break
        if not np.isfinite(min(losses)):
            raise WhylossError(
                f"Cross-validation found no {name} at which every fold has an optimum and a finite held-out loss. "
                "Use more folds, or give lam a number."
            )
        paths[name] = Path(grids[name][: len(losses)], np.array(losses))
        chosen[name] = float(grids[name][np.argmin(losses)])
    return chosen, paths


def _refit(problem: Problem, given: np.ndarray, free: np.ndarray, earlier: Solution | None) -> Solution:
    if earlier is None:
        return optimum(problem, given, free, identify=False)
    return descend(problem, earlier.theta, free, identify=False)


def _grid(priced: Pricing, given: np.ndarray, free: np.ndarray, zeros: dict[str, float], name: str) -> np.ndarray:
    """The λs to try: from one that pins the unknowns to the prior's centre, to one that hardly touches them."""
    problem = priced(zeros | {name: 1.0})
    structure, parameters = problem.structure, problem.parameters
    term = next(term for term in structure.derivation.penalties if str(term.coefficient) == name.rstrip("_"))
    covered = np.intersect1d(np.arange(parameters.size)[parameters.covered(term.factor.variable.name)], free)
    if not len(covered):
        raise WhylossError(
            f"The prior of {name} covers no weights, so there is nothing to cross-validate. Bind columns."
        )
    kinks, pinned = np.fmax.reduce(parameters.kinks, axis=0, initial=np.nan), given.copy()
    pinned[covered] = np.where(
        np.isnan(kinks), np.where(parameters.closed[0], parameters.ends[0], parameters.neutral), kinks
    )[covered]
    theta = optimum(priced(zeros), pinned, np.setdiff1d(free, covered), identify=False).theta
    value, gradient, hessian = problem.data_term(theta, 2)
    _, slope, curvature = priced(zeros | {name: 1.0}).one_sided_penalty(theta, 2)[0]
    _, base_slope, base_curvature = priced(zeros).one_sided_penalty(theta, 2)[0]
    slope, curvature = np.abs(slope - base_slope)[covered], np.abs((curvature - base_curvature).diagonal())[covered]
    pull, stiffness = np.abs(gradient[covered]), np.abs(hessian.diagonal()[covered])
    stiffness = np.where(stiffness > 0, stiffness, 10 * pull**2 / abs(value))
    felt = stiffness[stiffness > 0]
    spread = max(felt.min() / felt.max(), 1e-12) if len(felt) else 1.0
    if curvature.max() > 0:
        top = 1e3 * (stiffness / curvature)[curvature > 0].max()
        bottom = top * 1e-8 * spread
    else:
        top = (pull / slope).max()
        top = top if 1e-50 < top < np.inf else pull.max()
        bottom = top * 1e-4 * np.sqrt(spread)
    if not 0 < bottom < top < np.inf:
        raise WhylossError(f"The data term does not depend on the weights that {name} penalises. Give lam a number.")
    return np.geomspace(top, bottom, min(_MOST_VALUES, 1 + round(_PER_DECADE * np.log10(top / bottom))))


def _shown(values: np.ndarray, description: str, progress: bool | None) -> Iterable[float]:
    if not (progress or (progress is None and sys.stderr is not None and sys.stderr.isatty())):
        return values
    from rich.console import Console
    from rich.progress import track

    return track(values, description, console=Console(stderr=True), transient=progress is None)
