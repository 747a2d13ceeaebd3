"""The maps that reduce a vector to one number, so that a density in vectors becomes a density in numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import sympy as sp

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.maps.entries import Entries, Index, along, inverse_form
from whyloss.derive.maps.forms import InverseForm, SumAlong
from whyloss.derive.maps.plates import OVER_ROWS, Plate
from whyloss.derive.maps.predictors import Map, Spelling
from whyloss.derive.symbolic.functions import Auxiliary

ENTRY, SUMMARY = Auxiliary("entry", real=True), Auxiliary("summary", real=True)


@dataclass(frozen=True)
class Jacobian:
    """The derivatives of a summary s in the entries v that it includes, as formulas in ENTRY and SUMMARY.

    ∂s/∂v_k is slope_k, and ∂²s/∂v_k∂v_l is [k = l]·own_k + shared_k·slope_l.
    """

    slope: sp.Expr
    own: sp.Expr
    shared: sp.Expr


@dataclass(frozen=True)
class Summary(Map):
    """The number s for which link(s) = Σ term(v_k), over the entries v_k of `source` that it includes."""

    routine: ClassVar[str]  # each target has one of this name, which takes the vector and then `arguments`

    source: Map

    @property
    def arguments(self) -> tuple[sp.Expr, ...]:
        """What it needs besides the vector."""
        raise NotImplementedError

    def code(self, source: str, spell: Spelling) -> str:
        return f"{self.routine}({', '.join([source, *map(spell, self.arguments)])})"

    def transform_code(self, source: str, spell: Spelling) -> str:
        """The code of the entries that it sums, and of the matrix by which they change with the vector."""
        return f"{source}, np.eye(len({source}))"

    @property
    def picked(self) -> sp.Expr | None:
        """The position of the entry that it equals, if it only picks one."""
        return None

    def link(self, summary: sp.Expr) -> sp.Expr:
        return summary

    def term(self, entry: sp.Expr) -> sp.Expr:
        return entry

    def includes(self, position: sp.Expr) -> sp.Basic:
        """The condition under which the entry at a position is in the sum."""
        return sp.true

    def precise(self, entries: Sequence[Any], data: Mapping[sp.Symbol, Any]) -> Any:
        """The value in mpmath, from the definition, against which generated code is verified."""
        raise NotImplementedError

    @cached_property
    def jacobian(self) -> Jacobian:
        slope = sp.powsimp(self.term(ENTRY).diff(ENTRY) / self.link(SUMMARY).diff(SUMMARY))
        return Jacobian(slope, slope.diff(ENTRY), slope.diff(SUMMARY))

    @property
    def inputs(self) -> tuple[Map, ...]:
        return (self.source,)

    @property
    def operand(self) -> Map:
        return self.source.operand

    def __post_init__(self) -> None:
        per_row = self.source.per_row or self.includes(ENTRY) is not sp.true  # a row's label picks the entries
        vars(self).update(unknown=self.source.unknown, row=self.source.row, plates=(OVER_ROWS,) if per_row else ())
        if not self.source.affine:  # then nothing is known of the summary as a function of the unknown
            vars(self).update(affine=False, convex=False, specified=self.source.specified)

    @property
    def summed_over(self) -> Plate:
        assert self.source.along is not None
        return self.source.along


@dataclass(frozen=True)
class Gather(Summary):
    """The entry at a position that the data give. Before the first entry lies -inf, and after the last, inf."""

    entrywise = True
    routine = "_gather"

    position: sp.Expr
    meaning: str

    @property
    def arguments(self) -> tuple[sp.Expr, ...]:
        return (self.position,)

    def array_code(self, inputs: Sequence[str], spell: Spelling) -> str:
        return f"_entry({inputs[0]}, {spell(self.position)})"

    @property
    def picked(self) -> sp.Expr:
        return self.position

    def includes(self, position: sp.Expr) -> sp.Basic:
        return sp.Eq(position, self.position, evaluate=False)

    @property
    def form(self) -> sp.Expr:
        return self.source.entry(self.position)

    def precise(self, entries: Sequence[Any], data: Mapping[sp.Symbol, Any]) -> Any:
        return [-mp.inf, *entries, mp.inf][_whole(self.position, data) + 1]

    def written_out(self, entries: Entries, index: Index) -> sp.Expr:
        position = int(entries.formula(self.position, index))
        if not 0 <= position < entries.size(self.summed_over):
            return entries.infinity(1 if position > 0 else -1)
        return entries.value(self.source, {**index, self.summed_over: position})


@dataclass(frozen=True)
class LogSumExp(Summary):
    """log Σ exp of all entries but one. Leaving that one out keeps the digits of a probability near 1."""

    affine = False
    entrywise = True
    routine = "_log_sum_exp"

    skipped: sp.Expr
    meaning: str

    @property
    def arguments(self) -> tuple[sp.Expr, ...]:
        return (self.skipped,)

    def array_code(self, inputs: Sequence[str], spell: Spelling) -> str:
        return f"_log_sum_exp_but({inputs[0]}, {spell(self.skipped)})"

    def link(self, summary: sp.Expr) -> sp.Expr:
        return sp.exp(summary)

    def term(self, entry: sp.Expr) -> sp.Expr:
        return sp.exp(entry)

    def includes(self, position: sp.Expr) -> sp.Basic:
        return sp.Ne(position, self.skipped, evaluate=False)

    @property
    def form(self) -> sp.Expr:
        plate = self.summed_over
        whole = SumAlong(sp.exp(self.source.entry(plate.index)), plate.index, plate.size)
        return sp.log(whole - sp.exp(self.source.entry(self.skipped)))

    def precise(self, entries: Sequence[Any], data: Mapping[sp.Symbol, Any]) -> Any:
        skipped = _whole(self.skipped, data)
        return mp.log(mp.fsum(mp.exp(entry) for at, entry in enumerate(entries) if at != skipped))

    def written_out(self, entries: Entries, index: Index) -> sp.Expr:
        included = along(entries, index, self.summed_over)
        del included[int(entries.formula(self.skipped, index))]
        return sp.log(sp.Add(*(sp.exp(entries.value(self.source, at)) for at in included)))


@dataclass(frozen=True)
class QuadraticForm(Summary):
    """(v - m)ᵀS⁻¹(v - m). The entries that it sums are those of L⁻¹(v - m), where S = L·Lᵀ."""

    affine = False
    entrywise = True
    routine = "_quadratic_form"

    center: sp.Expr  # a vector's name, or one number for every entry
    covariance: sp.Symbol
    meaning = "squared distance from the mean"

    @property
    def arguments(self) -> tuple[sp.Expr, ...]:
        return self.center, self.covariance

    def array_code(self, inputs: Sequence[str], spell: Spelling) -> str:
        covariance = spell(self.covariance)
        return f'_mahalanobis({inputs[0]} - {spell(self.center)}, _root("{covariance}", {covariance}))'

    def transform_code(self, source: str, spell: Spelling) -> str:
        return f"_whitened({source}, {spell(self.center)}, {spell(self.covariance)})"

    def term(self, entry: sp.Expr) -> sp.Expr:
        return entry**2

    @property
    def form(self) -> sp.Expr:
        return InverseForm(self.source.form - self.center, self.covariance)

    def precise(self, entries: Sequence[Any], data: Mapping[sp.Symbol, Any]) -> Any:
        center = (
            data[self.center].tolist()
            if self.center.is_Symbol
            else [mp.mpf(self.center.p) / self.center.q] * len(entries)
        )
        gap = mp.matrix(list(entries)) - mp.matrix(center)
        return mp.fdot(gap, mp.lu_solve(mp.matrix(data[self.covariance].tolist()), gap))

    def written_out(self, entries: Entries, index: Index) -> sp.Expr:
        places = along(entries, index, self.summed_over)
        gap = [entries.value(self.source, at) - entries.formula(self.center, at) for at in places]
        positions = range(len(gap))
        return inverse_form(gap, [[entries.of(self.covariance, {}, (i, j)) for j in positions] for i in positions])


def _whole(position: sp.Expr, data: Mapping[sp.Symbol, Any]) -> int:
    return int(position.xreplace({label: sp.Integer(int(data[label])) for label in position.free_symbols}))
