"""Fit a mixture: EM from several seeded starts, and Newton's method where EM alone does not settle."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.data.rows import Rows, dense
from whyloss.fitting.latent.marginal_fit import Profile, inverse_hessian
from whyloss.fitting.latent.mixtures.em import Run, climb
from whyloss.fitting.latent.mixtures.marginal import Marginal, State
from whyloss.fitting.latent.mixtures.partitions import guesses
from whyloss.fitting.latent.mixtures.result import Maximum, RowLatentFit
from whyloss.fitting.latent.search import Coordinates, Point, descend
from whyloss.fitting.latent.task import Task

_STARTS, _FINALISTS = 10, 3
_SAMPLE_ROWS, _ROWS_FOR_AN_UNKNOWN = 3_000, 40
_MOST_CYCLES, _CYCLES_BEFORE_NEWTON, _FEW_UNKNOWNS = 400, 25, 60
_ROUGHLY, _CLOSELY = 1e-3, 1e-7  # the typical error in a row's loss
_COLLAPSED = 1e-6  # a scale, over the one that all the rows would share
_ON_AN_END = 1e-9


def fit_classes(task: Task, seed: int) -> RowLatentFit:
    search = _Search(task, np.random.default_rng(seed))
    for start in search.finalists():
        if (found := search.finished(start)) is not None:
            return RowLatentFit(task, search.maximum(*found))
    name = search.latent.symbol.name
    raise WhylossError(
        f"From every start, a class of {name} was left empty, or collapsed onto a few equal rows, where the likelihood "
        f"has no bound. Use fewer than {search.classes} classes, let them share a scale, give the scales a prior, or "
        "give start."
    )


class _Search:
    def __init__(self, task: Task, random: np.random.Generator) -> None:
        self.task, self.parameters, self.random = task, task.parameters, random
        structure = task.parameters.structure
        latent = structure.layout.latent_class
        assert latent is not None and latent.levels is not None
        self.assumptions, self.latent = structure.assumptions, latent
        self.classes = self.parameters.sizes[str(latent.levels.size)]
        self.whole = self.sample = Marginal(self.parameters, task.data, structure.module)
        if self.classes > np.count_nonzero(self.whole.counts):
            raise WhylossError(f"There are {self.classes} classes, and fewer rows. Use fewer classes.")
        try:
            self.whole.check()
        except ValueError as error:
            raise WhylossError(str(error)) from None
        size = max(_SAMPLE_ROWS, _ROWS_FOR_AN_UNKNOWN * self.parameters.size)
        if task.data.count > 2 * size:
            self.sample = self.whole.on(_sample(task.data, size, random))

    # Starts

    def finalists(self) -> Iterator[State]:
        """The most promising runs on a sample of the rows, best first."""
        runs = [self._run(self.sample, start, 2, _ROUGHLY) for start in self._starts()]
        waiting = sorted(filter(None, runs), key=lambda run: run.state.value)
        while waiting:
            leaders: list[Run] = []
            while waiting and len(leaders) < _FINALISTS:
                run = waiting.pop(0)
                further = run if run.has_converged else self._run(self.sample, run.state, 12, _ROUGHLY)
                leaders += [further] if further else []
            yield from sorted((run.state for run in leaders), key=lambda state: state.value)

    def _starts(self) -> Iterator[State]:
        given, block = self.task.given, self.sample.rows.whole
        observed = [one.symbol.name for one in self.assumptions.observations]
        seen = np.column_stack([block.y, *(values for name, values in block.constants.items() if name in observed)])
        inputs = np.column_stack([np.empty((len(seen), 0)), *map(dense, block.designs)])
        is_given = ~np.isnan(given)
        for shares in guesses(seen, inputs, self.classes, 1 if is_given.all() else _STARTS, self.random):
            theta = given if is_given.all() else self._fitted(shares, self._pooled)
            if theta is not None and (state := self.sample.e_step(np.where(is_given, given, theta))) is not None:
                yield state

    def _fitted(self, shares: np.ndarray, theta: np.ndarray | None) -> np.ndarray | None:
        """The best unknowns for these responsibilities. An M step that has no closed form must be repeated."""
        for _ in range(1 if self._is_closed else 5):
            theta = None if theta is None else self.sample.m_step(theta, shares)
        return theta

    @cached_property
    def _is_closed(self) -> bool:
        return hasattr(self.parameters.structure.module, "_solve_complete")

    @cached_property
    def _pooled(self) -> np.ndarray | None:
        """The unknowns at which every class is fitted to all the rows."""
        shares = np.full((self.sample.rows.count, self.classes), 1.0 / self.classes)
        theta = self._fitted(shares, np.where(np.isnan(self.task.given), self.parameters.neutral, self.task.given))
        return theta if self._is_closed else self._fitted(shares, self._fitted(shares, theta))

    # Climbing

    def _run(self, marginal: Marginal, state: State, cycles: int, tolerance: float) -> Run | None:
        run = climb(marginal, state, cycles, tolerance)
        return None if run is None or self._has_collapsed(marginal, run.state) else run

    def _has_collapsed(self, marginal: Marginal, state: State) -> bool:
        """Whether a class is empty or, under a density, has shrunk onto too few rows or onto equal ones."""
        parameters, sizes = self.parameters, marginal.counts @ state.responsibilities
        if sizes.min() < 1e-8 * sizes.sum() or self._pooled is None:
            return True
        if all(one.domain.discrete for one in self.assumptions.observations):
            return False
        is_scale = np.isfinite(parameters.ends[0]) & ~parameters.closed[0] & np.isinf(parameters.ends[1])
        gaps, usual = (theta[is_scale] - parameters.ends[0, is_scale] for theta in (state.theta, self._pooled))
        if np.any((gaps < _COLLAPSED * usual) | (_COLLAPSED**2 * gaps > usual)):
            return True
        own = [parameters.positions(name).ravel() for name in self._class_axes if name not in self._shares]
        if self.assumptions.priors or not any(is_scale[at].any() for at in own):
            return False
        # With no more numbers than unknowns, a class fits its rows exactly.
        rows = np.count_nonzero((state.responsibilities > 0.05) & (marginal.counts > 0)[:, None], axis=0)
        return bool(rows.min() * marginal.rows.y[0].size <= sum(map(len, own)) / self.classes)

    def finished(self, start: State) -> tuple[State, str] | None:
        """The optimum on all the rows, with the name of its method. None if a class collapses on the way."""
        state = start if self.sample is self.whole else self.whole.e_step(start.theta)
        is_small = self.parameters.size <= _FEW_UNKNOWNS or not self._em_is_exact
        run = state and self._run(self.whole, state, _CYCLES_BEFORE_NEWTON if is_small else _MOST_CYCLES, _CLOSELY)
        if run is None:
            return None
        state = self._ordered(run.state)
        if run.has_converged and self._em_is_exact:
            return state, "EM"
        point = Point(state.theta, self.whole.derivatives(state.theta))
        descent = descend(self.whole.derivatives, point, Coordinates(self.parameters.ends), self._free(state), 1e-10)
        after = self.whole.e_step(descent.ahead)
        if after is None or self._has_collapsed(self.whole, after):
            return None
        if descent.has_converged:
            return self._ordered(after), "EM, then Newton"
        run = self._run(self.whole, after, _MOST_CYCLES, _CLOSELY) if self._em_is_exact else None
        return (self._ordered(run.state), "EM") if run and run.has_converged else None

    @cached_property
    def _em_is_exact(self) -> bool:
        """Whether the module's M step has the fit's own objective: it holds no intercept, and exempts none."""
        parameters = self.parameters
        is_shown = np.isin(parameters.intercepts, parameters.shown_positions)
        has_held = not is_shown.all() and not parameters.asked_intercept
        return not (has_held or parameters.structure.stated_intercepts or (self.assumptions.priors and is_shown.size))

    # The order of the classes

    @cached_property
    def _class_axes(self) -> dict[str, int]:
        plate = self.latent.levels
        return {one.symbol.name: one.plates.index(plate) for one in self.assumptions.unknowns if plate in one.plates}

    @cached_property
    def _shares(self) -> set[str]:
        """The unknowns of the class's own distribution."""
        (factor,) = (one for one in self.assumptions.observed if one.variable == self.latent.symbol)
        return {operand.unknown.name for operand in factor.operands}

    def _ordered(self, state: State) -> State:
        """By falling share, unless the model itself tells the classes apart, as a prior for each one does."""
        order = np.argsort(-(self.whole.counts @ state.responsibilities), kind="stable")
        theta = state.theta.copy()
        for name, axis in self._class_axes.items():
            at = self.parameters.positions(name)
            theta[at] = state.theta[at.take(order, axis)]
        if np.array_equal(self._anchored(theta), state.theta):
            return state
        found = self.whole.e_step(theta)
        if found is None or abs(found.value - state.value) > 1e-11 * (abs(state.value) + len(state.losses)):
            found = state
        anchored = self._anchored(found.theta)
        return found if np.array_equal(anchored, found.theta) else self.whole.e_step(anchored) or found

    def _anchored(self, theta: np.ndarray) -> np.ndarray:
        """With 0 where the fit holds an entry. Class scores are moved together, which changes nothing."""
        parameters, anchored = self.parameters, theta.copy()
        is_held = ~np.isin(np.arange(parameters.size), parameters.free)
        for at in parameters.arrays.simplices:
            is_held[at] = False
        for name, axis in parameters.structure.class_scores.items():
            at = parameters.positions(name)
            base = at.take([0], axis)
            anchored[at] -= np.where(is_held[base], theta[base], 0.0)
        anchored[is_held] = 0.0
        return anchored

    # The result

    def _free(self, state: State) -> np.ndarray:
        """What is not held, and has not come to rest on an end of its domain."""
        parameters = self.parameters
        is_on_end = ((np.abs(state.theta - parameters.ends) < _ON_AN_END) & parameters.closed).any(axis=0)
        return parameters.free[~is_on_end[parameters.free]]

    def maximum(self, state: State, method: str) -> Maximum:
        parameters, theta, free = self.parameters, state.theta, self._free(state)
        guarded = parameters.structure.modules.compiled()
        if guarded is not parameters.structure.module:
            Marginal(parameters, self.task.data, guarded).confirm(theta)

        def covariance() -> np.ndarray | None:
            found = inverse_hessian(self.whole.derivatives(theta).hessian, free)
            moves = parameters.arrays.natural_moves(theta, np.eye(len(theta)))
            return None if found is None else moves @ found @ moves.T

        profile = Profile(self.whole.derivatives, theta, parameters.ends, free)

        def limits(at: int, reach: float, error: float) -> list[float]:
            return [
                profile.limit(at, side * reach * error, reach, parameters.ends[int(side > 0), at]) for side in (-1, 1)
            ]

        return Maximum(
            theta=parameters.arrays.natural(theta),
            log_likelihood=-float(state.losses @ self.whole.counts),
            objective=state.value,
            unknowns=len(parameters.free),
            method=method,
            local=self.classes > 1,
            covariance=covariance,
            limits=limits,
        )


def _sample(rows: Rows, size: int, random: np.random.Generator) -> Rows:
    """Some of the rows, weighted to stand for all of them beside the priors."""
    chosen = rows.take(np.sort(random.choice(rows.count, size, replace=False)))
    weights = np.ones(size) if chosen.weights is None else chosen.weights
    return replace(chosen, weights=weights * rows.count / size)
