"""Integrate out weights, and maximise the evidence over the scalars that remain.

With w at its mode and H the Hessian there, -log evidence = -log p(y, w) + log det(H/2π)/2. That is exact where both the
loss and the prior are quadratic in w, and is otherwise Laplace's approximation.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from whyloss.derive.base.errors import WhylossError, listed
from whyloss.fitting.analysis.formulas import evaluated
from whyloss.fitting.analysis.problems import problem_of
from whyloss.fitting.analysis.structure import structure_of
from whyloss.fitting.data.binding import with_known
from whyloss.fitting.latent.marginal_fit import MarginalFit, Outcome, Profile, inverse_hessian
from whyloss.fitting.latent.priors import PriorKernel
from whyloss.fitting.latent.search import Coordinates, Point, descend
from whyloss.fitting.latent.task import Task, refuse_kinks
from whyloss.fitting.objective.centring import Centring
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.objective.protocol import Derivatives
from whyloss.fitting.results.diagnosis import explained
from whyloss.fitting.solvers import descent
from whyloss.fitting.solvers.linear_algebra import cholesky
from whyloss.fitting.solvers.outcomes import Failure
from whyloss.fitting.solvers.search.solve import optimum

_STEP = 1e-3  # of a finite difference, as a share of the distance to the end of a domain
_GAIN = 1e-8
_AT_END = 1e-5  # the curvature in a logarithm, below which an unknown has only been heading for its end
_MOST_WEIGHTS = 5_000


class _Evidence:
    """-log of the evidence, up to a constant. It remembers the last mode, as the start of the next search."""

    def __init__(self, problem: Problem, theta: np.ndarray, inner: np.ndarray, outer: np.ndarray, unit: float) -> None:
        self.problem, self.theta, self.inner, self.outer, self.unit = problem, theta, inner, outer, unit
        self.coordinates = Coordinates(problem.space.ends)

    def at_mode(self, theta: np.ndarray) -> tuple[np.ndarray, Derivatives]:
        start = self.theta.copy()
        start[self.outer] = theta[self.outer]
        mode = descent.descend(self.problem, start, self.inner, identify=False).theta
        return mode, self.problem.data_term(mode, 2).plus(self.problem.penalty.at(mode, 2)).times(self.unit)

    def half_log_determinant(self, joint: Derivatives) -> float:
        upper, regularity = cholesky(joint.hessian[np.ix_(self.inner, self.inner)])
        return float(np.log(upper.diagonal() / math.sqrt(2 * math.pi)).sum()) if regularity > 0 else math.inf

    def _value(self, theta: np.ndarray) -> float:
        try:
            _, joint = self.at_mode(theta)
        except Failure:
            return math.inf
        return joint.value + self.half_log_determinant(joint)

    def __call__(self, theta: np.ndarray) -> Derivatives:
        """The determinant's derivatives would need the loss's third and fourth, so all are taken by differences."""
        size = len(theta)
        gradient, hessian = np.zeros(size), np.zeros((size, size))
        try:
            mode, joint = self.at_mode(theta)
        except Failure:
            return Derivatives(math.inf, gradient, hessian)
        if not math.isfinite(value := joint.value + self.half_log_determinant(joint)):
            return Derivatives(math.inf, gradient, hessian)
        self.theta = mode
        stretch, _ = self.coordinates.slopes(self.coordinates.of(theta))
        units = np.where(self.coordinates.is_bounded, stretch, 10 / np.sqrt(np.abs(joint.hessian.diagonal())))
        moves = {at: _STEP * units[at] * (np.arange(size) == at) for at in self.outer}

        def differences(move: np.ndarray) -> tuple[float, float]:
            ahead, behind = self._value(theta + move), self._value(theta - move)
            return (ahead - behind) / 2, ahead + behind - 2 * value

        bends = {}
        for at, move in moves.items():
            slope, bends[at] = differences(move)
            gradient[at], hessian[at, at] = slope / move[at], bends[at] / move[at] ** 2
        for a, b in combinations(moves, 2):
            cross = (differences(moves[a] + moves[b])[1] - bends[a] - bends[b]) / 2
            hessian[a, b] = hessian[b, a] = cross / (moves[a][a] * moves[b][b])
        return Derivatives(value, gradient, hessian)


def fit_evidence(task: Task, latent: list[str]) -> MarginalFit:
    parameters, structure = task.parameters, task.parameters.structure
    derivation, names = structure.derivation, listed(latent)
    remedy = f'Leave out latent, make the scale of {names} a constant, and choose it with lam="cv".'
    refuse_kinks(derivation.data, "The likelihood", remedy)
    priors = [PriorKernel(parameters, term) for term in derivation.penalties]
    for prior in priors:
        refuse_kinks(prior.term, f"The prior on {prior.name}", remedy)
    is_inner = parameters.among(latent)[parameters.free]
    inner, outer = parameters.free[is_inner], parameters.free[~is_inner]
    if structure.has_arrays or len(inner) > _MOST_WEIGHTS or len(outer) > 12:
        raise WhylossError(
            f"The evidence is computed for one response, up to {_MOST_WEIGHTS:,} latent weights and 12 other unknowns. "
            "List every weight vector in latent, or leave latent out."
        )
    centring = Centring(
        problem_of(parameters, task.penalties, task.data, structure.module), wanted=np.isnan(task.given).all()
    )
    problem = replace(centring.problem, always_formed=True)
    unit = evaluated(derivation.data.weight, problem.numbers)
    try:
        with problem.threads():
            start = _start(problem, task, inner, outer)
            evidence = _Evidence(problem, start, inner, outer, unit)
            point = Point(evidence.theta, evidence(evidence.theta))
            found = descend(evidence, point, evidence.coordinates, outer, _GAIN)
            theta, joint = evidence.at_mode(found.ahead)
    except Failure as failure:
        raise explained(failure, problem, parameters, not np.isnan(task.given).all()) from None
    if not found.has_converged:
        raise WhylossError(f"The evidence has no maximum that the search could find. {remedy}")

    nll = float(problem.data.total(partial(problem.chain.total_nll, theta))[0])
    nll += evidence.half_log_determinant(joint) + sum(one.total(theta, 0).value for one in priors if one.name in latent)
    hyperpriors = sum(one.total(theta, 0).value for one in priors if one.name not in latent)
    stretch, _ = evidence.coordinates.slopes(evidence.coordinates.of(theta))
    hessian = found.point.derivatives.hessian
    at_end = [
        at for at in outer if evidence.coordinates.has_lower[at] and abs(hessian[at, at]) * stretch[at] ** 2 < _AT_END
    ]
    if runaway := [at for at in at_end if found.ahead[at] > found.point.theta[at]]:
        raise WhylossError(f"The evidence keeps rising with {parameters.labels[runaway[0]]}. Give that one a value.")
    inside = np.setdiff1d(outer, at_end)
    of_weights, of_scalars = inverse_hessian(joint.hessian, inner), inverse_hessian(hessian, inside)
    withheld = None if of_weights is not None and of_scalars is not None else "the evidence is flat at its maximum"
    covariance = np.full_like(hessian, np.nan) if withheld else of_weights + of_scalars  # type: ignore[operator]
    covariance = centring.undone(centring.undone(covariance).T)
    covariance[at_end, :] = covariance[:, at_end] = np.nan
    estimate = centring.undone(theta)
    estimate[at_end] = parameters.ends[0, at_end]
    profile = Profile(evidence, theta, parameters.ends, inside)

    def limits(at: int, reach: float) -> list[float] | None:
        if at in inner:
            return None
        if at in at_end:
            return [estimate[at], profile.limit(at, start[at] - estimate[at], reach, np.inf)]
        step = reach * math.sqrt(covariance[at, at])
        return [profile.limit(at, side * step, reach, parameters.ends[int(side > 0), at]) for side in (-1, 1)]

    is_exact = problem.loss.quadratic and all(prior.is_quadratic for prior in priors if prior.name in latent)
    shown = parameters.shown_positions
    outcome = Outcome(
        theta=estimate,
        errors=np.sqrt(covariance.diagonal()),
        covariance=covariance[np.ix_(shown, shown)],
        log_likelihood=-nll,
        objective=nll + hyperpriors,
        unknowns=len(outer),
        method=f"integrating out {names} exactly"
        if is_exact
        else f"Laplace's approximation to the integral over {names}",
        limits=limits,
        withheld=withheld,
    )
    return MarginalFit(task, outcome, _penalty_weights(task, estimate))


def _start(problem: Problem, task: Task, inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """Fit with no weights, then give each scale of a prior the size of the Newton steps that the weights would take."""
    parameters, given = task.parameters, task.given
    in_likelihood = parameters.among(operand.unknown.name for operand in parameters.structure.operands)
    slopes, of_priors = np.setdiff1d(inner, parameters.intercepts), outer[~in_likelihood[outer]]
    theta = np.where(np.isnan(given), parameters.neutral, given)
    rest = np.setdiff1d(parameters.free, np.concatenate([slopes, of_priors]))
    try:
        theta = optimum(
            problem, np.where(np.isin(np.arange(len(theta)), rest), given, theta), rest, identify=False
        ).theta
    except Failure:  # weights of 0 may lie outside the model's domain
        rest = np.setdiff1d(parameters.free, of_priors)
        return optimum(
            problem, np.where(np.isin(np.arange(len(theta)), rest), given, theta), rest, identify=False
        ).theta
    _, gradient, hessian, _ = problem.data_term(theta, 2)
    stepped = theta.copy()
    # A step counts as at least its own standard error, since near a scale of 0 the evidence has no slope.
    sizes = np.hypot(gradient, np.sqrt(np.abs(hessian.diagonal()))) / np.abs(hessian.diagonal())
    stepped[slopes] -= np.nan_to_num(np.copysign(sizes, gradient), posinf=0.0, neginf=0.0)[slopes]
    for at in of_priors[np.isfinite(parameters.ends[0, of_priors]) & np.isnan(given[of_priors])]:
        trials = [
            np.where(np.arange(len(theta)) == at, parameters.ends[0, at] + size, stepped)
            for size in 4.0 ** np.arange(-30, 31)
        ]
        stepped = min(trials, key=lambda trial: np.nan_to_num(problem.penalty.at(trial, 0).value, nan=np.inf))
        theta[at] = stepped[at]
    return theta


def _penalty_weights(task: Task, theta: np.ndarray) -> dict[str, float]:
    """Each λ that the estimated scales imply, in the J in which all scalars are known."""
    parameters = task.parameters
    scalars = {name: theta[parameters.spans[name].start] for name in parameters.scalars}
    numbers = {**parameters.coding.binding.numbers, **scalars}
    with suppress(WhylossError, ArithmeticError):  # as where a scale has a prior of its own, and so cannot be known
        lambdas = structure_of(with_known(task.penalties.model, scalars)).lambdas
        return {name: evaluated(expr, numbers, task.data.total_weight) for name, expr in lambdas.items()}
    return {}
