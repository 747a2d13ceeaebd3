"""The maps that pick from an unknown by each row's labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from whyloss.derive.maps.array_forms import At
from whyloss.derive.maps.entries import Entries, Index, along
from whyloss.derive.maps.forms import Dot, SumAlong
from whyloss.derive.maps.plates import Plate, over_columns
from whyloss.derive.maps.predictors import Map, Spelling


@dataclass(frozen=True)
class Gathered(Map):
    """mu[g] or theta[y, j]. Each position is a label, or the plate of an element's index. Further axes stay whole."""

    unknown: sp.Symbol
    positions: tuple[sp.Symbol | Plate, ...]
    plates: tuple[Plate, ...]
    row = None
    meaning = "entry for the row's level"

    @property
    def labels(self) -> tuple[sp.Symbol, ...]:
        return tuple(position for position in self.positions if not isinstance(position, Plate))

    @property
    def form(self) -> sp.Expr:
        return At(self.unknown, *(at.index if isinstance(at, Plate) else at for at in self.positions))

    def entry(self, position: sp.Expr) -> sp.Expr:
        return At(*self.form.args, position)

    def code(self, source: str, spell: Spelling) -> str:
        """`source` has the unknown's shape. The labels' axes are moved to the front, so that rows come first."""
        picked = [axis for axis, at in enumerate(self.positions) if not isinstance(at, Plate)]
        for front, axis in enumerate(picked):
            if axis != front:
                source = f"{source}.swapaxes({front}, {axis})"
        return f"{source}[{', '.join(map(spell, self.labels))}]"

    def written_out(self, entries: Entries, index: Index) -> sp.Expr:
        leading = [index[at] if isinstance(at, Plate) else int(entries.of(at, index)) for at in self.positions]
        return entries.of(self.unknown, index, leading)


@dataclass(frozen=True)
class GatheredLinear(Map):
    """w[g] @ x: the weights of the row's level, times its design row."""

    weights: Gathered
    row: sp.Symbol
    plates: tuple[Plate, ...]
    meaning = "linear predictor of the row's level"

    def __post_init__(self) -> None:
        vars(self).update(unknown=self.weights.unknown)

    @property
    def labels(self) -> tuple[sp.Symbol, ...]:
        return self.weights.labels

    @property
    def form(self) -> sp.Expr:
        return Dot(self.weights.form, self.row)

    def entry(self, position: sp.Expr) -> sp.Expr:
        return Dot(self.weights.entry(position), self.row)

    def code(self, source: str, spell: Spelling) -> str:
        design = f"{spell(self.row)}[:, None]" if self.along else spell(self.row)
        return f"({self.weights.code(source, spell)} * {design}).sum(-1)"

    def written_out(self, entries: Entries, index: Index) -> sp.Expr:
        columns = along(entries, index, over_columns(self.row))
        return sp.Add(*(self.weights.written_out(entries, at) * entries.of(self.row, at) for at in columns))


@dataclass(frozen=True)
class Bilinear(Map):
    """U[u] @ V[v]: the inner product of two gathered vectors. It is affine in each unknown, but not in both."""

    affine = convex = False

    first: Gathered
    second: Gathered
    plates: tuple[Plate, ...]
    row = None
    meaning = "inner product of the row's two vectors"

    def __post_init__(self) -> None:
        vars(self).update(unknown=self.first.unknown)

    @property
    def unknowns(self) -> tuple[sp.Symbol, ...]:
        return tuple(dict.fromkeys((self.first.unknown, self.second.unknown)))

    @property
    def labels(self) -> tuple[sp.Symbol, ...]:
        return tuple(dict.fromkeys(self.first.labels + self.second.labels))

    @property
    def over(self) -> Plate:
        return self.first.plates[-1]

    @property
    def form(self) -> sp.Expr:
        return SumAlong(self.first.form * self.second.form, self.over.index, self.over.size)

    def array_code(self, inputs: Sequence[str], spell: Spelling) -> str:
        return f"({self.first.array_code((), spell)} * {self.second.array_code((), spell)}).sum(-1)"

    def written_out(self, entries: Entries, index: Index) -> sp.Expr:
        factors = along(entries, index, self.over)
        return sp.Add(*(self.first.written_out(entries, at) * self.second.written_out(entries, at) for at in factors))
