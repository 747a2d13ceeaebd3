"""The maps that read an unknown directly. Their values are what a module's per-row functions take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import sympy as sp

from whyloss.derive.maps.entries import Entries, Index, along
from whyloss.derive.maps.forms import Applied, Dot, Entry
from whyloss.derive.maps.plates import OVER_ROWS, Plate, over_columns

Spelling = Callable[[sp.Expr], str]  # gives the code of a formula in the data, or the name of a design row's matrix


class Map:
    """A function of one unknown.

    Its value repeats over `plates`. `row` is the design row that multiplies the unknown, if one does. `form` is its
    formula, in the operations of `forms`, and `meaning` names it in words.
    """

    affine: ClassVar[bool] = True  # in the unknown
    convex: ClassVar[bool] = True
    specified: ClassVar[bool] = True  # so its value can be computed from the unknown and the data
    entrywise: ClassVar[bool] = False  # so it is a summary whose `jacobian` gives its derivatives

    unknown: sp.Symbol
    plates: tuple[Plate, ...]
    row: sp.Symbol | None
    meaning: str

    @property
    def form(self) -> sp.Expr:
        raise NotImplementedError

    def code(self, source: str, spell: Spelling) -> str:
        """Its value as Python, for any array library. `source` is the code of what it is applied to."""
        raise NotImplementedError

    def array_code(self, inputs: Sequence[str], spell: Spelling) -> str:
        """The same where each unknown has its own shape and name, given the code of each of its `inputs`."""
        return self.code(spell(self.unknown), spell)

    @property
    def covariances(self) -> tuple["Map", ...]:
        """Those of its inputs that `array_code` takes as Cholesky factors."""
        return ()

    @property
    def entry_formula(self) -> sp.Expr | None:
        """The formula in its slots that gives each entry, if there is one. It takes the place of `array_code`."""
        return None

    def entry(self, position: sp.Expr) -> sp.Expr:
        """The formula of one entry, where the value is a vector."""
        return Entry(self.form, position)

    @property
    def operand(self) -> "Map":
        """The map at the start of this one, which reads the unknown."""
        return self

    @property
    def inputs(self) -> tuple["Map", ...]:
        """The maps that it is computed from."""
        return ()

    @property
    def operands(self) -> tuple["Map", ...]:
        """All the maps at its start."""
        return tuple(dict.fromkeys(operand for one in self.inputs for operand in one.operands)) or (self,)

    @property
    def unknowns(self) -> tuple[sp.Symbol, ...]:
        return tuple(dict.fromkeys(unknown for one in self.inputs for unknown in one.unknowns)) or (self.unknown,)

    @property
    def labels(self) -> tuple[sp.Symbol, ...]:
        """The per-row labels by which it picks from the unknown."""
        return ()

    @property
    def per_row(self) -> bool:
        return OVER_ROWS in self.plates

    @property
    def along(self) -> Plate | None:
        """The plate of its entries, where its value is a vector."""
        return next((plate for plate in self.plates if plate != OVER_ROWS), None)

    def written_out(self, entries: Entries, index: Index) -> sp.Expr:
        """One entry as a formula in single numbers, against which generated code is verified."""
        raise NotImplementedError


@dataclass(frozen=True)
class Identity(Map):
    """The unknown itself."""

    unknown: sp.Symbol
    plates: tuple[Plate, ...] = ()
    row = None
    meaning = "unknown"

    @property
    def form(self) -> sp.Expr:
        return self.unknown

    def code(self, source: str, spell: Spelling) -> str:
        return source if self.plates else f"{source}[0]"

    def array_code(self, inputs: Sequence[str], spell: Spelling) -> str:
        return spell(self.unknown)

    def written_out(self, entries: Entries, index: Index) -> sp.Expr:
        return entries.of(self.unknown, index)


@dataclass(frozen=True)
class Linear(Map):
    """The weights times a design row. A matrix of weights gives a vector, over a second plate."""

    unknown: sp.Symbol
    row: sp.Symbol
    plates: tuple[Plate, ...] = (OVER_ROWS,)
    meaning = "linear predictor"

    @property
    def form(self) -> sp.Expr:
        return Dot(self.unknown, self.row)

    def code(self, source: str, spell: Spelling) -> str:
        design = spell(self.row)
        return f"{design} @ {source}.reshape(-1, {design}.shape[1]).T" if self.along else f"{design} @ {source}"

    def array_code(self, inputs: Sequence[str], spell: Spelling) -> str:
        return f"{spell(self.row)} @ {spell(self.unknown)}{'.T' if self.along else ''}"

    def entry(self, position: sp.Expr) -> sp.Expr:
        return Dot(Entry(self.unknown, position), self.row)

    def written_out(self, entries: Entries, index: Index) -> sp.Expr:
        columns = along(entries, index, over_columns(self.row))
        return sp.Add(*(entries.of(self.unknown, at) * entries.of(self.row, at) for at in columns))


@dataclass(frozen=True)
class Output(Map):
    """What an unspecified function gives for a row. The unknown stands for all of that function's parameters."""

    affine = convex = specified = False

    unknown: sp.Symbol
    function: sp.Symbol
    arguments: tuple[sp.Symbol, ...]  # as typed
    plates: tuple[Plate, ...] = (OVER_ROWS,)
    row = None
    meaning = "output"

    @property
    def form(self) -> sp.Expr:
        return Applied(self.function, *self.arguments)
