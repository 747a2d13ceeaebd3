"""Try a module's formulas everywhere, and find the range to which an inaccurate one must be kept."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import sympy as sp

from whyloss.codegen.kernels.ranges import DIVERGENCE, LOSS, MEAN, ROW, Bound, Ranges
from whyloss.codegen.targets.plan import Plan
from whyloss.codegen.verify.arrays.rows import RowSurvey
from whyloss.codegen.verify.arrays.trials import ArrayTrials
from whyloss.codegen.verify.gauges import measures
from whyloss.codegen.verify.reference import Reference
from whyloss.codegen.verify.report import Comparison
from whyloss.codegen.verify.search.bound_search import BoundSearch, Outcome, measured
from whyloss.codegen.verify.search.probes import NEAR_MISS, NO_VALUE, Probe, compared
from whyloss.codegen.verify.search.sweep import Recipe, Sweep
from whyloss.codegen.verify.subjects import Subject, subjects
from whyloss.codegen.verify.trials import Trials
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.accumulated import Accumulated
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Values

_BESIDE_ZERO = 1e-60
_ROUNDS, _POINTS_IN_A_ROUND = 6, 20


class Survey:
    """`draft` is the numpy module with no range. `faults` are the misses that no range can leave out."""

    def __init__(self, derivation: Derivation, draft: Any) -> None:
        plan = Plan(derivation, None, {})
        self.layout, self.trials = plan.layout, Trials(derivation.assumptions, plan.layout.is_plain)
        self.subjects = {subject.key: subject for subject in subjects(plan)}
        self.arrays = None if plan.layout.is_plain else ArrayTrials(plan)
        self.rows = None if self.arrays is None or plan.layout.scalar_rows else RowSurvey(self.arrays)
        self.probes: dict[str, dict[tuple[float, ...], Probe]] = {key: {} for key in self.subjects}
        self.faults: list[Comparison] = []
        self._by_output: dict[Probe, tuple[list[Comparison], ...]] = {}
        found, sweeps = {}, dict[str, Sweep]()
        for key, subject in self.subjects.items():
            if key == MEAN:  # at the likelihood's points
                sweeps[key] = sweeps[LOSS]
                given = [(probe.region, probe.values, probe.recipe) for probe in self.probes[LOSS].values()]
            else:
                sweeps[key] = sweep = Sweep(subject, draft)
                given = (
                    [(region, row, None) for region, row in self.trials.rows_of(subject.term.factor)]
                    if key != DIVERGENCE
                    else []
                )
                given += [(recipe.region, row, recipe) for recipe, row in sweep.rows(_affordable(sweep, subject))]
            self._tried(subject, draft, given)
            found[key] = self._confirmed(subject, sweeps[key], draft)
        if self.rows:
            found[ROW], faults = self.rows.confirmed(draft)
            self.faults += faults
        self.ranges: Ranges = {key: bounds for key, bounds in found.items() if bounds and not self.faults}

    def reference(self, key: str, values: Values) -> Reference:
        """At a row of a trial."""
        probe = self.probes[key][self._place(key, values)]
        if probe.is_limit:
            raise Undefined
        return probe.reference

    def covers(self, key: str, values: Values, bounds: Iterable[Bound] | None = None) -> bool:
        bounds = self.ranges.get(key, ()) if bounds is None else bounds
        return all(bound.holds(partial(measured, point=Point(values))) for bound in bounds)

    def confirms(self, rows: Sequence[Values], draft: Any) -> bool:
        """Whether the loss and its derivatives are within the allowance on average over these rows, in range or not."""
        subject = self.subjects[LOSS]
        probes = [Probe("given", row, subject.reference(row, swept=True)) for row in rows]
        if any(probe.obstacle for probe in probes):
            return False
        for output in subject.outputs:
            found = compared(subject, output, draft, probes)
            if not np.mean([max((one.share for one in each), default=np.inf) for each in found]) <= 1:
                return False
        return True

    def _place(self, key: str, values: Values) -> tuple[float, ...]:
        return tuple(values[symbol] for symbol in self.subjects[key].inputs)

    def _tried(self, subject: Subject, draft: Any, given: Iterable[tuple[str, Values, Recipe | None]]) -> list[Probe]:
        """The probes at these points that are new and have an answer, with their comparisons noted."""
        known, fresh = self.probes[subject.key], []
        for region, row, recipe in given:
            if (place := self._place(subject.key, row)) not in known:
                known[place] = _probe(subject, region, dict(zip(subject.inputs, place, strict=True)), recipe)
                fresh += [] if known[place].obstacle else [known[place]]
        results = [list(compared(subject, output, draft, fresh)) for output in subject.outputs]
        self._by_output |= dict(zip(fresh, zip(*results, strict=True), strict=True))
        return fresh

    def _outcome(self, subject: Subject, probe: Probe, with_curvature: bool) -> Outcome:
        counted = ([one for one in found if with_curvature or not one.is_curvature] for found in self._by_output[probe])
        worst = [max(comparisons, key=lambda one: one.share, default=None) for comparisons in counted]
        shares = [one.share if one else 0.0 for one in worst]
        failing = 1 if max(shares) > 1 else NEAR_MISS
        taken = [output.inputs for output, share in zip(subject.outputs, shares, strict=True) if share > failing]
        return Outcome(probe, worst[np.argmax(shares)], frozenset(subject.inputs).intersection(*taken))

    def _confirmed(self, subject: Subject, sweep: Sweep, draft: Any) -> tuple[Bound, ...]:
        """The bounds of values and slopes, and then those that only second derivatives need, which cancel sooner."""
        wide = self._bounds(subject, sweep, draft, None)
        narrow = () if self.faults else self._bounds(subject, sweep, draft, wide)
        return (*wide, *(replace(bound, for_curvature=True) for bound in narrow))

    def _bounds(self, subject: Subject, sweep: Sweep, draft: Any, wide: tuple[Bound, ...] | None) -> tuple[Bound, ...]:
        """Bounds that leave out every miss. A first round explores between the misses and the middle; the rest test.

        Once the `wide` bounds are known, second derivatives count too, at the points within those bounds.
        """

        def judged(probes: Iterable[Probe]) -> list[Outcome]:
            answered = (probe for probe in probes if not probe.obstacle)
            within = (probe for probe in answered if self.covers(subject.key, probe.values, wide or ()))
            return [self._outcome(subject, probe, with_curvature=wide is not None) for probe in within]

        outcomes = judged(self.probes[subject.key].values())
        misses = [outcome.probe for outcome in outcomes if outcome.share > 1]
        if not misses:
            return ()
        inputs_of_all = frozenset(subject.inputs).intersection(*(output.inputs for output in subject.outputs))
        search = BoundSearch(measures(subject), self.layout.assumptions.per_row, inputs_of_all)
        bounds, faults = search(outcomes, in_pairs=False)
        for number in range(_ROUNDS if not faults else 0):
            known = (*(wide or ()), *bounds)
            points = self._near(subject, sweep, misses, known) if number else _between(sweep, misses, 1)
            points = [(recipe, row) for recipe, row in points if self.covers(subject.key, row, wide or ())]
            fresh = judged(self._tried(subject, draft, [("near the range's end", row, how) for how, row in points]))
            outcomes += fresh
            if number and all(outcome.share <= 1 for outcome in fresh):
                break
            misses += [outcome.probe for outcome in fresh if outcome.share > 1]
            # An exception is kept only if a further round can test it.
            bounds, faults = search(outcomes, in_pairs=number < _ROUNDS - 1)
        self.faults += faults
        return bounds

    def _near(
        self, subject: Subject, sweep: Sweep, misses: Sequence[Probe], bounds: Sequence[Bound]
    ) -> list[tuple[Recipe, Values]]:
        """Points just inside the bounds. A bound may blame the wrong input, so some are misses with one changed."""
        is_inside = partial(self.covers, subject.key, bounds=bounds)
        milder = [point for point in _between(sweep, misses, 3) if is_inside(point[1])]
        milder.sort(key=lambda point: -_nearness(bounds, point[1]))
        shuffled = sweep.random.sample(misses, min(len(misses), 3 * _POINTS_IN_A_ROUND))
        changed = (point for probe in shuffled for point in sweep.changed_once(probe.values, is_inside))
        return [*milder[: _POINTS_IN_A_ROUND // 2], *islice(changed, _POINTS_IN_A_ROUND)]


def _affordable(sweep: Sweep, subject: Subject) -> Iterable[Recipe]:
    """Every fifth point, where each needs a tail summed or integrated in mpmath."""
    totals = subject.formula.expr.atoms(Accumulated)
    has_tail = any(not total.discrete or sp.Tuple(*total.limits).free_symbols for total in totals)
    return islice(sweep.recipes(), 0, None, 5 if has_tail else 1)


def _between(sweep: Sweep, misses: Sequence[Probe], rounds: int) -> list[tuple[Recipe, Values]]:
    starts = sweep.random.choices(misses, k=rounds * _POINTS_IN_A_ROUND)
    return sweep.rows(sweep.milder(probe.values, probe.recipe) for probe in starts)


def _probe(subject: Subject, region: str, values: Values, recipe: Recipe | None) -> Probe:
    swept = subject.key == MEAN or (recipe is not None and recipe.region != "ordinary")
    probe = Probe(region, values, subject.reference(values, swept), recipe)
    zeros = [symbol for symbol, value in values.items() if value == 0 and not subject.domains[symbol].discrete]
    if zeros and probe.obstacle == NO_VALUE:
        beside = subject.reference(values | dict.fromkeys(zeros, _BESIDE_ZERO), swept)
        limit = Probe(region, values, beside, recipe, is_limit=True)
        return probe if limit.obstacle else limit
    return probe


def _nearness(bounds: Sequence[Bound], row: Values) -> float:
    """Largest at the nearest bound, and 0 far inside them all."""

    def share(bound: Bound) -> float:
        size = measured(bound.expr, Point(row))
        own = size / bound.limit if bound.is_upper else bound.limit / abs(size) if size else 0.0
        return min(own, share(bound.otherwise)) if bound.otherwise else own

    return max((found for found in map(share, bounds) if found == found), default=0.0)
