"""The maps that read other maps: a formula in each entry, and the numbers that vector densities are written in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy as sp

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.maps.array_forms import TraceOfRatio
from whyloss.derive.maps.entries import Entries, Index, along, determinant, inverse_form, square, trace_over
from whyloss.derive.maps.forms import Determinant, InverseForm, SumAlong
from whyloss.derive.maps.plates import Plate
from whyloss.derive.maps.predictors import Map, Spelling
from whyloss.derive.maps.slots import Slot
from whyloss.derive.maps.summaries import Summary
from whyloss.derive.symbolic.calculus import derivative, symbols_of


class Composite(Map):
    """A map of the maps in `inputs`. Where none of them reads an unknown, it is constant, and `unknown` is None."""

    def _inherit(self, plates: tuple[Plate, ...], affine: bool = False) -> None:
        first = self.operands[0] if self.operands else None
        affine = affine and all(one.affine for one in self.inputs)
        specified = all(one.specified for one in self.inputs)
        vars(self).update(unknown=first and first.unknown, row=first and first.row, plates=plates)
        vars(self).update(affine=affine, convex=affine, specified=specified)

    @property
    def operands(self) -> tuple[Map, ...]:
        return tuple(dict.fromkeys(operand for one in self.inputs for operand in one.operands))

    @property
    def operand(self) -> Map:
        return self.operands[0] if self.operands else self

    @property
    def unknowns(self) -> tuple[sp.Symbol, ...]:
        return tuple(dict.fromkeys(unknown for operand in self.operands for unknown in operand.unknowns))


@dataclass(frozen=True)
class Elementwise(Composite):
    """One formula in `slots`, the data and the constants, for each entry. A plate's index in it is the position."""

    formula: sp.Expr
    slots: tuple[Slot, ...]
    plates: tuple[Plate, ...]
    meaning = "formula in each entry"

    def __post_init__(self) -> None:
        symbols = {slot.symbol for slot in self.slots}
        self._inherit(self.plates, not any(symbols_of(derivative(self.formula, one)) & symbols for one in symbols))

    @property
    def inputs(self) -> tuple[Map, ...]:
        return tuple(slot.map for slot in self.slots)

    @property
    def entry_formula(self) -> sp.Expr:
        return self.formula

    @property
    def form(self) -> sp.Expr:
        return self.formula.xreplace({slot.symbol: slot.map.form for slot in self.slots})

    def entry(self, position: sp.Expr) -> sp.Expr:
        forms = {slot.symbol: slot.map.entry(position) if slot.map.along else slot.map.form for slot in self.slots}
        return self.formula.xreplace(forms)

    def written_out(self, entries: Entries, index: Index) -> sp.Expr:
        return entries.formula(self.formula, index, self.slots)


@dataclass(frozen=True)
class LogSoftmax(Composite):
    """The log-probabilities v_k - log Σ exp(v). Their Jacobian in v is I - 1·pᵀ."""

    source: Map
    over: Plate
    meaning = "log-probability"

    def __post_init__(self) -> None:
        self._inherit(self.source.plates)

    @property
    def inputs(self) -> tuple[Map, ...]:
        return (self.source,)

    @property
    def form(self) -> sp.Expr:
        return self.source.form - sp.log(SumAlong(sp.exp(self.source.form), self.over.index, self.over.size))

    def array_code(self, inputs: Sequence[str], spell: Spelling) -> str:
        return f"_log_softmax({inputs[0]})"

    def written_out(self, entries: Entries, index: Index) -> sp.Expr:
        total = sp.Add(*(sp.exp(entries.value(self.source, at)) for at in along(entries, index, self.over)))
        return entries.value(self.source, index) - sp.log(total)


@dataclass(frozen=True)
class Size(Composite):
    """The length of a plate."""

    plate: Plate
    meaning = "number of elements"

    def __post_init__(self) -> None:
        self._inherit((), affine=True)

    @property
    def form(self) -> sp.Expr:
        return self.plate.size

    def array_code(self, inputs: Sequence[str], spell: Spelling) -> str:
        return spell(self.plate.size)

    def written_out(self, entries: Entries, index: Index) -> sp.Expr:
        return sp.Integer(entries.size(self.plate))


@dataclass(frozen=True)
class Reduction(Composite, Summary):
    """One number from all the entries along `over`. The other plates of its inputs remain."""

    over: Plate

    def __post_init__(self) -> None:
        plates = (plate for one in self.inputs for plate in one.plates if plate != self.over)
        self._inherit(tuple(dict.fromkeys(plates)), type(self).affine)

    @property
    def summed_over(self) -> Plate:
        return self.over


@dataclass(frozen=True)
class Total(Reduction):
    """The sum of a vector's entries."""

    meaning = "sum over the elements"

    @property
    def form(self) -> sp.Expr:
        return SumAlong(self.source.form, self.over.index, self.over.size)

    def array_code(self, inputs: Sequence[str], spell: Spelling) -> str:
        return f"_sum_along({inputs[0]}, {spell(self.over.size)})"

    def precise(self, entries: Sequence[Any], data: Mapping[sp.Symbol, Any]) -> Any:
        return mp.fsum(entries)

    def written_out(self, entries: Entries, index: Index) -> sp.Expr:
        return sp.Add(*(entries.value(self.source, at) for at in along(entries, index, self.over)))


@dataclass(frozen=True)
class Mahalanobis(Reduction):
    """gapᵀ·Σ⁻¹·gap, where `source` is the gap from the mean."""

    affine = False

    covariance: Map
    meaning = "squared distance from the mean"

    @property
    def inputs(self) -> tuple[Map, ...]:
        return self.source, self.covariance

    @property
    def form(self) -> sp.Expr:
        return InverseForm(self.source.form, self.covariance.form)

    def array_code(self, inputs: Sequence[str], spell: Spelling) -> str:
        return f"_mahalanobis({inputs[0]}, {inputs[1]})"

    @property
    def covariances(self) -> tuple[Map, ...]:
        return (self.covariance,)

    def written_out(self, entries: Entries, index: Index) -> sp.Expr:
        gap = [entries.value(self.source, at) for at in along(entries, index, self.over)]
        return inverse_form(gap, square(entries, self.covariance, index, self.over))


@dataclass(frozen=True)
class LogDeterminant(Reduction):
    """log det Σ, where `source` is the covariance."""

    affine = False
    meaning = "log-determinant of the covariance"

    @property
    def form(self) -> sp.Expr:
        return sp.log(Determinant(self.source.form))

    def array_code(self, inputs: Sequence[str], spell: Spelling) -> str:
        return f"_log_det({inputs[0]})"

    @property
    def covariances(self) -> tuple[Map, ...]:
        return self.inputs

    def written_out(self, entries: Entries, index: Index) -> sp.Expr:
        return sp.log(determinant(square(entries, self.source, index, self.over)))


@dataclass(frozen=True)
class InverseTrace(Reduction):
    """The trace of other·Σ⁻¹, where `source` is the covariance. Without `other`, that of Σ⁻¹."""

    affine = False

    other: Map | None
    meaning = "trace of the scale matrix over the covariance"

    @property
    def inputs(self) -> tuple[Map, ...]:
        return (self.source,) if self.other is None else (self.source, self.other)

    @property
    def form(self) -> sp.Expr:
        return TraceOfRatio(sp.S.One if self.other is None else self.other.form, self.source.form)

    def array_code(self, inputs: Sequence[str], spell: Spelling) -> str:
        return f"_inverse_trace({inputs[0]}, {None if self.other is None else inputs[1]})"

    @property
    def covariances(self) -> tuple[Map, ...]:
        return self.inputs

    def written_out(self, entries: Entries, index: Index) -> sp.Expr:
        identity = sp.eye(entries.size(self.over)).tolist()
        other = identity if self.other is None else square(entries, self.other, index, self.over)
        return trace_over(other, square(entries, self.source, index, self.over))


def inner_slots(map_: Map) -> list[Slot]:
    """The slots in which the formulas inside a map are written."""
    own = map_.slots if isinstance(map_, Elementwise) else ()
    return [*own, *(slot for one in map_.inputs for slot in inner_slots(one))]
