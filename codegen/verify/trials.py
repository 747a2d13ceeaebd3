"""The small data sets on which a module is tried: ordinary ones, and ones with a predictor far out in a tail."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import sympy as sp

from whyloss.codegen.verify.gauges import TAILS
from whyloss.codegen.verify.reference import Array, Formula, Placement
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.maps import plates
from whyloss.derive.maps.predictors import Map, Output
from whyloss.derive.maps.slots import Slot
from whyloss.derive.maps.summaries import Summary
from whyloss.derive.model.assumptions import Assumptions, Factor, Unknown
from whyloss.derive.symbolic.domains import Domain
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.symbolic.sampling import Values

CLASS_COUNT = 3
_ORDINARY_ROWS, _JOINT_ROWS, _SPARE_DATA_SETS = 8, 4, 12


@dataclass(frozen=True)
class Trial:
    region: str
    data: Sequence[Values]  # for each row: the response and every constant
    unknowns: Array
    spans: dict[sp.Symbol, range]  # of each unknown in `unknowns`
    designs: dict[sp.Symbol, Array]
    weights: Array | None
    unpenalized: tuple[int, ...]
    feasible: bool = True
    repeats: Any = None  # if given, the module is called on these rows of `data`, each many times

    def covered(self, unknown: sp.Symbol) -> list[int]:
        """The positions of an unknown's elements that its priors cover."""
        return [at for at in self.spans[unknown] if at not in self.unpenalized]


class Trials:
    """Unless the model `is_plain`, the trials are of its response's density alone, with each slot a predictor."""

    def __init__(self, assumptions: Assumptions, is_plain: bool = True) -> None:
        self._whole_model = assumptions
        assumptions = assumptions if is_plain else _response_alone(assumptions)
        self.assumptions, self.slots = assumptions, assumptions.likelihood.slots
        self.sampler = assumptions.sampler(seed=1)
        self.random = np.random.default_rng(1)
        self.spare: list[Trial] = []
        self.operands, self.classed = assumptions.likelihood.operands, assumptions.likelihood.has_summaries
        self.elements = list(
            dict.fromkeys(slot for prior in assumptions.priors for slot in prior.slots if slot.is_element)
        )
        unspecified = [_design_row(operand) for operand in self.operands if not operand.specified]
        self._design_rows = [*assumptions.rows, *unspecified]

    @cached_property
    def all(self) -> list[Trial]:
        return list(self._drawn())

    def rows_of(self, factor: Factor) -> Iterator[tuple[str, Values]]:
        """Each point at which a trial evaluates this factor, after the trial's region."""
        if factor.variable != self.assumptions.response and factor not in self.assumptions.priors:
            sampler = self._whole_model.sampler(seed=1)
            yield from (("ordinary", sampler.draw()) for _ in range(_JOINT_ROWS))
            return
        for trial in (trial for trial in self.all if trial.feasible):
            if factor.variable == self.assumptions.response:
                rows = [self.row_values(trial, row) for row in range(len(trial.data))]
            else:
                rows = [values for _, values in self.prior_values(trial, factor)]
            for row in rows:
                if all(np.isfinite(value) or symbol in factor.law.ends for symbol, value in row.items()):
                    yield trial.region, row

    def row_values(self, trial: Trial, row: int) -> Values:
        slots = self.placement(trial.data[row])(list(self.jacobian(trial, row) @ trial.unknowns))
        return trial.data[row] | {symbol: float(value) for symbol, value in slots.items()}

    @staticmethod
    def prior_values(trial: Trial, prior: Factor) -> Iterator[tuple[list[int], Values]]:
        """For each element that an elementwise prior covers: where its slots lie among the unknowns, and its inputs."""
        for at in trial.covered(prior.variable):
            places = [at if slot.unknown == prior.variable else trial.spans[slot.unknown][0] for slot in prior.slots]
            slots = {slot.symbol: float(trial.unknowns[place]) for slot, place in zip(prior.slots, places, strict=True)}
            yield places, trial.data[0] | slots

    def _drawn(self) -> Iterator[Trial]:
        few = len(self.slots) > 4  # each point costs the square of the number of slots
        for number in range(2 if few else _ORDINARY_ROWS):
            yield self._one_row("ordinary", self._draw({}, number))
        yield self.several_rows()
        # A few rows need not have a best constant score.
        self.spare = [self.several_rows() for _ in range(0 if self._design_rows else _SPARE_DATA_SETS)]
        y = self.assumptions.response
        for position, slot in enumerate(dict.fromkeys((*self.slots, *self.elements))):
            if isinstance(slot.map, Summary) and (slot.map.picked is None or not slot.map.operand.per_row):
                continue  # one entry of a row's own vector goes to the tails, and the rest stay ordinary
            ladder = _ladder(self.assumptions.domains[slot.symbol], slot)
            for number, (region, value) in enumerate(ladder[position % 3 :: 3] if few else ladder):
                for repeat in range(2 if self.assumptions.response_domain != Domain() and slot.is_predictor else 1):
                    yield from self._pinned(f"{slot.symbol} {region}", slot, value, number + repeat)
            if slot.is_predictor and not self.assumptions.response_domain.discrete:
                with contextlib.suppress(WhylossError):  # a residual of exactly 0, where kinks lie
                    yield self._one_row(f"{slot.symbol} = {y}", self._draw({y: 0.75, slot.symbol: 0.75}, 0, 20))

    def _pinned(self, region: str, slot: Slot, value: float, number: int) -> Iterator[Trial]:
        try:
            yield self._one_row(region, self._draw({slot.symbol: value}, number, 20), slot.is_element)
        except WhylossError:
            outside = self._draw({}, number) | {slot.symbol: value}
            feasible = self.sampler.allows(outside)
            yield replace(
                self._one_row(region if feasible else "outside the domain", outside, slot.is_element),
                feasible=feasible,
            )

    def _draw(self, fixed: Values, number: int, attempts: int = 400) -> Values:
        """Takes the labels, or the edge of the support and its inside, in turn."""
        y, domain = self.assumptions.response, self.assumptions.response_domain
        labels = range(CLASS_COUNT) if self.classed else domain.values
        if labels:
            fixed = {y: float(labels[number % len(labels)]), **fixed}
        row = self.sampler.draw(fixed, attempts)
        if fixed and 1e12 < abs(row[y]) < np.inf:
            raise WhylossError("The support has followed the predictor to where no data lie.")
        return row

    def _trial(
        self, region: str, rows: list[Values], parts: dict[sp.Symbol, Array], designs: dict[sp.Symbol, Array]
    ) -> Trial:
        spans, flat = {}, list[float]()
        for unknown in self.assumptions.unknowns:
            if unknown.increasing:
                parts[unknown.symbol] = np.array(self._summaries_of(unknown.symbol, rows[0]))
            values = [rows[0][unknown.symbol]] if unknown.is_scalar else parts[unknown.symbol].ravel()
            spans[unknown.symbol] = range(len(flat), len(flat) + len(values))
            flat += list(values)
        data = [
            {symbol: value for symbol, value in row.items() if symbol not in self.assumptions.variables} for row in rows
        ]
        return Trial(region, data, np.array(flat), spans, designs, None, ())

    def _one_row(self, region: str, row: Values, with_priors: bool = False) -> Trial:
        """Design rows are unit vectors, so the weights are the predictors. One more weight meets only its prior."""
        rows, parts = self._design_rows, {}
        for unknown in self.assumptions.unknowns:
            parts[unknown.symbol] = np.zeros((self._predictor_count(unknown.symbol), len(rows) + 1))
            parts[unknown.symbol][:, -1] = row.get(unknown.symbol, 0.5)
        for slot in self.slots:
            if slot.is_predictor:
                parts[slot.unknown][0, rows.index(_design_row(slot.map))] = row[slot.symbol]
        for operand in self.operands:
            if operand.per_row and operand.along:
                entries = self._summaries_of(operand.unknown, row)
                entries += [0.25] * (entry_count(operand) - len(entries))
                parts[operand.unknown][:, rows.index(_design_row(operand))] = self.random.permutation(entries)
        trial = self._trial(region, [row], parts, {name: np.eye(1, len(rows) + 1, k) for k, name in enumerate(rows)})
        vectors = [unknown for unknown in self.assumptions.unknowns if not unknown.is_scalar]
        spare = {trial.spans[unknown.symbol][-1] for unknown in vectors if with_priors and not unknown.increasing}
        return replace(
            trial, unpenalized=tuple(k for unknown in vectors for k in trial.spans[unknown.symbol] if k not in spare)
        )

    def to_solve(self) -> Iterator[Trial]:
        """Data sets with many more rows than unknowns. A closed form may have a condition that some of them fail."""
        return (self.several_rows(16 + 4 * len(self.slots)) for _ in range(_SPARE_DATA_SETS))

    def several_rows(self, count: int | None = None) -> Trial:
        """Weighted rows, full design matrices and every prior: the test of the chain rule."""
        count = count or (2 if len(self.slots) > 4 else _JOINT_ROWS)
        first = self._draw({}, 0)
        of_shared_vectors = {slot.symbol for slot in self.slots if not slot.map.operand.per_row}
        varying = (self.assumptions.per_row - of_shared_vectors) | {slot.symbol for slot in self.elements}
        shared = {symbol: value for symbol, value in first.items() if symbol not in varying}
        linear = [slot for slot in self.slots if slot.is_predictor]
        width = len(linear) + 2
        drawn = [first, *(self._draw(shared, number) for number in range(1, max(count, width * CLASS_COUNT)))]
        # Each case of the density comes first once, since a module has code of its own for each.
        density = Formula(self.assumptions.likelihood.density, frozenset())
        cases = [(density.case_at(row), self.classed and row[self.assumptions.response]) for row in drawn]
        by_novelty = sorted(range(len(drawn)), key=lambda at: cases[:at].count(cases[at]))
        rows, parts = [drawn[at] for at in by_novelty[:count]], {}
        for unknown in self.assumptions.unknowns:
            size = width * self._predictor_count(unknown.symbol)
            parts[unknown.symbol] = np.array([row.get(unknown.symbol, self.random.normal()) for row in drawn[:size]])
        designs = {name: self.random.normal(size=(len(rows), width)) for name in self._design_rows}
        for name, design in designs.items():
            if using := [slot for slot in linear if _design_row(slot.map) == name]:
                # Nudge each row until it gives the drawn predictors, which satisfy the constraints.
                weights = np.array([parts[slot.unknown] for slot in using])
                wanted = np.array([[row[slot.symbol] for slot in using] for row in rows])
                design += (wanted - design @ weights.T) @ np.linalg.pinv(weights).T
        trial = self._trial("several weighted rows", rows, parts, designs)
        return replace(trial, weights=self.random.uniform(0.5, 3, len(rows)), unpenalized=(0,) if designs else ())

    def _summaries_of(self, unknown: sp.Symbol, row: Values) -> list[float]:
        """The values drawn for a vector's summaries. They satisfy the constraints, so they serve as its entries."""
        return [row[slot.symbol] for slot in self.slots if slot.is_summary and slot.unknown == unknown]

    def _predictor_count(self, unknown: sp.Symbol) -> int:
        """How many predictors an unknown gives with one design row."""
        return max((entry_count(one) for one in self.operands if one.per_row and one.unknown == unknown), default=1)

    def jacobian(self, trial: Trial, row: int) -> Array:
        """The derivatives of a row's coordinates, which are what `nll` takes, in the flat unknowns."""
        lines = []
        for operand in self.operands:
            factors = trial.designs[_design_row(operand)][row] if operand.per_row else np.ones(1)
            for places in np.reshape(trial.spans[operand.unknown], (-1, len(factors))):
                lines.append(np.zeros(len(trial.unknowns)))
                lines[-1][places] = factors
        return np.array(lines)

    def by_operand(self, coordinates: Sequence[Any]) -> dict[Map, Sequence[Any]]:
        """A row's coordinates, cut into the entries of each operand."""
        ends = accumulate(map(entry_count, self.operands), initial=0)
        return {one: coordinates[start:end] for one, (start, end) in zip(self.operands, pairwise(ends), strict=True)}

    def placement(self, data: Values) -> Placement:
        """The slots' values at a row's coordinates."""

        def place(coordinates: Sequence[Any]) -> dict[sp.Symbol, Any]:
            entries = self.by_operand(list(coordinates))
            return {
                slot.symbol: slot.map.precise(entries[slot.map.operand], data)
                if isinstance(slot.map, Summary)
                else entries[slot.map][0]
                for slot in self.slots
            }

        return place


def _response_alone(assumptions: Assumptions) -> Assumptions:
    unknown = Unknown(Auxiliary("theta"), Domain(), (plates.Plate("parameter", Auxiliary("j"), Auxiliary("d")),))
    slots = [Slot(slot.symbol, Output(unknown.symbol, slot.symbol, ())) for slot in assumptions.likelihood.slots]
    factor = replace(assumptions.likelihood, slots=tuple(slots))
    return replace(assumptions, observed=(factor,), priors=(), unknowns=(unknown,), rows=())


def entry_count(operand: Map) -> int:
    """How many numbers an operand holds in a trial."""
    return 1 if operand.along is None else int(operand.along.size.subs(plates.CLASS_COUNT, CLASS_COUNT))


def _design_row(predictor: Map) -> sp.Expr:
    """A trial stands a linear predictor in for an unspecified function, with a design of its own."""
    return predictor.form if predictor.row is None else predictor.row


def _ladder(domain: Domain, slot: Slot) -> list[tuple[str, float]]:
    """Values near zero and in both tails. A scalar unknown goes towards the ends of its domain instead."""
    lower, upper = float(domain.lower), float(domain.upper)
    if slot.is_element or domain == Domain():
        tails = TAILS[:4] if slot.is_shared else TAILS
        near = [("near 0", value) for value in (0.0, 1e-9, -1e-4)]
        return near + [
            (f"in the {side} tail", sign * size) for side, sign in (("lower", -1), ("upper", 1)) for size in tails
        ]
    low = [lower + gap if np.isfinite(lower) else upper - 1 / gap for gap in (1e-2, 1e-4, -0.5)]
    high = [upper - gap if np.isfinite(upper) else lower + 1 / gap for gap in (1e-2, 1e-4)]
    return [("near its lower end", value) for value in low] + [("near its upper end", value) for value in high]
