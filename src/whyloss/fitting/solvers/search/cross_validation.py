"""Choose λ by the loss on held-out rows, walking down a path of values with each fit started from the one before."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from whyloss.derive.base.errors import WhylossError, quoted
from whyloss.fitting.data.rows import Block, Totals
from whyloss.fitting.objective.chain import Chain
from whyloss.fitting.objective.hessians import plus_diagonal
from whyloss.fitting.objective.penalty import Penalty
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.descent import descend
from whyloss.fitting.solvers.outcomes import Failure, Solution
from whyloss.fitting.solvers.ridge_path import ridge_path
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


class _Fit(NamedTuple):
    penalty: Penalty
    solution: Solution


Pricing = Callable[[dict[str, float]], Problem]


def cross_validate(
    priced: Pricing, given: np.ndarray, free: np.ndarray, stated: dict[str, float], names: list[str], folding: Folding
) -> tuple[dict[str, float], dict[str, Path]]:
    """Return the chosen λs and the path of each. Where there are several, they take turns, twice each."""
    problem = priced(stated | dict.fromkeys(names, 1.0))
    folds, count = folding.folds, problem.data.count
    if folds > count:
        raise WhylossError(f"There are {folds} folds and only {count} rows. Use fewer folds.")
    splits = [_Fold(problem, number, folding, given, free) for number in range(folds)]
    grids = {name: _grid(priced, given, free, dict.fromkeys([*stated, *names], 0.0), name) for name in names}
    chosen, paths = stated | {name: grids[name][-1] for name in names}, {}
    for name in names if len(names) == 1 else [*names, *names]:
        penalty = cache(lambda value, name=name: priced(chosen | {name: value}).penalty)
        walks = [split.losses(penalty, grids[name]) for split in splits]
        losses: list[float] = []
        for _ in shown_progress(grids[name], f"Cross-validating {name}", folding.progress):
            loss = sum(map(next, walks))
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


class _Fold:
    def __init__(self, problem: Problem, number: int, folding: Folding, given: np.ndarray, free: np.ndarray) -> None:
        training, held_out = (problem.data.fold(number, folding.folds, folding.seed, out) for out in (False, True))
        share = problem.loss.scale(training.total_weight) / problem.loss.scale(problem.full_weight)
        self.training = replace(problem, data=training, share=share, precision=1e-6)
        self.held_out, self.given, self.free = replace(problem, data=held_out), given, free
        self.centre = np.where(np.isnan(given), problem.space.neutral, given)

    def losses(self, penalty: Callable[[float], Penalty], values: np.ndarray) -> Iterator[float]:
        """The held-out data term of the fit at each λ in turn, or inf where there is no fit."""
        problem, free = replace(self.training, penalty=penalty(1.0)), self.free
        is_only_prior = problem.loss.quadratic and not penalty(0.0).at(self.centre + 1, 1).gradient[free].any()
        if is_only_prior and (path := ridge_path(problem, self.centre, free, values)) is not None:
            yield from self.held_out.data.total(partial(_path_losses, problem.chain, problem.loss.predictors[0], path))[
                0
            ]
            return
        if problem.loss.quadratic and problem.space.only_weights(free) and not problem.implicit:
            problem = problem.expanded(self.centre)
        fits: list[_Fit] = []
        for value in values:
            problem = replace(problem, penalty=penalty(value))
            try:
                fits = [*fits[-1:], _Fit(problem.penalty, self._solved(problem, fits))]
                yield self.held_out.data_term(fits[-1].solution.theta, 0).value
            except Failure:
                yield np.inf

    def _solved(self, problem: Problem, earlier: list[_Fit]) -> Solution:
        """Start from where the last two fits point, with the last Hessian brought up to the new λ."""
        if not earlier:
            return optimum(problem, self.given, self.free, identify=False)
        space, last = problem.space, earlier[-1]
        theta, hessian = last.solution.theta, None
        if problem.hessian_cost and problem.penalty.curvatures and isinstance(last.solution.hessian, np.ndarray):
            now, before = (one.one_sided(theta, 2, diagonal=True).hessian for one in (problem.penalty, last.penalty))
            hessian = plus_diagonal(last.solution.hessian, (now.diagonal() - before.diagonal())[self.free])
        if problem.loss.plain and not (space.has_breaks or problem.loss.moving_corners) and problem.loss.elementwise:
            theta = space.inside(2 * theta - earlier[0].solution.theta, theta)
        return descend(problem, theta, self.free, hessian, identify=False)


def _path_losses(chain: Chain, predictor: int, path: np.ndarray, block: Block) -> Totals:
    """The data term at each row of `path`."""
    slots = [
        chain.regressors(operand, block).by_entry(path[:, operand.span])
        if slot == predictor
        else path[0, operand.span.start]
        for slot, operand in enumerate(chain.operands)
    ]
    losses = chain.loss_table(slots, block)
    return [losses.sum(axis=1) if block.weights is None else losses @ block.weights]


def _grid(priced: Pricing, given: np.ndarray, free: np.ndarray, zeros: dict[str, float], name: str) -> np.ndarray:
    """The λs to try: from one that pins the unknowns to the prior's centre, to one that hardly touches them."""
    problem = priced(zeros | {name: 1.0})
    space = problem.space
    covered = np.intersect1d(np.arange(space.size)[space.covered(problem.loss.lambda_covers[name])], free)
    if not len(covered):
        raise WhylossError(
            f"The prior of {name} covers no weights, so there is nothing to cross-validate. Bind columns."
        )
    kinks, pinned = np.fmax.reduce(space.kinks, axis=0, initial=np.nan), given.copy()
    resting = np.where(space.closed[0], space.ends[0], space.neutral)
    pinned[covered] = np.where(np.isnan(kinks), resting, kinks)[covered]
    theta = optimum(priced(zeros), pinned, np.setdiff1d(free, covered), identify=False).theta
    value, gradient, hessian, _ = problem.cheapest_data_term(theta, 2)
    prior, base = (one.penalty.one_sided(theta, 2, problem.implicit) for one in (problem, priced(zeros)))
    slope = np.abs(prior.gradient - base.gradient)[covered]
    curvature = np.abs(prior.hessian.diagonal() - base.hessian.diagonal())[covered]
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


def shown_progress(values: np.ndarray, description: str, progress: bool | None) -> Iterable[float]:
    if not (progress or (progress is None and sys.stderr is not None and sys.stderr.isatty())):
        return values
    from rich.console import Console
    from rich.progress import track

    return track(values, description, console=Console(stderr=True), transient=progress is None)
