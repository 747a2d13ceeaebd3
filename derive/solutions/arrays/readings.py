"""How each term of J reads the arrays, told from the forms of its slots."""

from dataclasses import dataclass, replace
from functools import cached_property

import sympy as sp

from whyloss.derive.maps.array_forms import At, TraceOfRatio
from whyloss.derive.maps.forms import Determinant, Dot, Entry, InverseForm, SumAlong
from whyloss.derive.maps.plates import OVER_ROWS, Plate
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.solutions.results import Scope
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic.calculus import derivative, symbols_of


@dataclass(frozen=True)
class Reading:
    """An entry of an array, or a vector of its entries times a design row."""

    array: sp.Symbol
    labels: tuple[tuple[Plate, sp.Symbol], ...]
    free: tuple[Plate, ...]  # the axes that stand at their own typical index
    row: sp.Expr | None = None

    def is_fixed_in(self, scope: Scope) -> bool:
        """Whether it has one value in all the cells of an entry."""
        return self.row is None and set(self.labels) <= set(scope.labels) and set(self.free) <= set(scope.plates)


def reading_of(form: sp.Expr, assumptions: Assumptions) -> Reading | None:
    plates = {one.symbol: one.plates for one in (*assumptions.named, *assumptions.observations)}
    if form in plates:
        return Reading(form, (), plates[form])
    if not isinstance(form, (At, Entry, Dot)) or (inner := reading_of(form.args[0], assumptions)) is None:
        return None
    if isinstance(form, Dot):
        return replace(inner, free=inner.free[:-1], row=form.args[1])
    labels = {one.symbol for one in assumptions.labels}
    picked = [(plate, at) for plate, at in zip(inner.free, form.args[1:], strict=False) if at != plate.index]
    if inner.row is not None or any(at not in labels for _, at in picked):
        return None
    free = tuple(plate for plate, at in zip(inner.free, form.args[1:], strict=False) if at == plate.index)
    return Reading(inner.array, (*inner.labels, *picked), free + inner.free[len(form.args) - 1 :])


@dataclass(frozen=True)
class Piece:
    """A formula in slots that read entries, summed over `plates`."""

    body: sp.Expr
    plates: tuple[Plate, ...]
    metric: Reading | None = None  # if given, the body is coefficient·gap², and stands for coefficient·gapᵀΣ⁻¹gap

    @property
    def is_observed(self) -> bool:
        return OVER_ROWS in self.plates


@dataclass(frozen=True)
class MatrixPart:
    """coefficient times log det Σ, gapᵀΣ⁻¹gap or tr(matrix·Σ⁻¹), summed over `plates`."""

    coefficient: sp.Expr
    plates: tuple[Plate, ...]
    covariance: Reading
    gap: sp.Expr | None = None
    matrix: sp.Expr | None = None


@dataclass(frozen=True)
class OpenedTerm:
    """A term of J, with each summary in which it is linear taken apart."""

    term: Term
    assumptions: Assumptions

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        return tuple(dict.fromkeys((*self.term.factor.slots, *self.term.factor.inner_slots)))

    @cached_property
    def body(self) -> sp.Expr:
        """With its coefficient, and with the plates' own symbols for their lengths."""
        lengths = {slot.symbol: slot.map.form for slot in self.term.factor.given if slot.map.form.is_Symbol}
        return (self.term.coefficient * self.term.body).xreplace(lengths)

    @cached_property
    def readings(self) -> dict[sp.Symbol, Reading]:
        found = {slot.symbol: reading_of(slot.map.form, self.assumptions) for slot in self.slots}
        return {symbol: reading for symbol, reading in found.items() if reading}

    @cached_property
    def _summaries(self) -> dict[Slot, sp.Expr]:
        """The coefficient of each summary that J is linear in."""
        slots = [slot for slot in self.term.factor.slots if slot.is_summary and slot.symbol not in self.readings]
        rates = {slot: derivative(self.body, slot.symbol) for slot in slots}
        symbols = {slot.symbol for slot in slots}
        return {slot: rate for slot, rate in rates.items() if not symbols_of(rate) & symbols}

    def _in_slots(self, form: sp.Expr) -> sp.Expr:
        return form.xreplace({slot.map.form: slot.symbol for slot in self.term.factor.inner_slots})

    def _matrix_part(self, slot: Slot, rate: sp.Expr) -> MatrixPart | None:
        form, gap, matrix = slot.map.form, None, None
        if isinstance(form, InverseForm):
            gap, covariance = self._in_slots(form.args[0]), form.args[1]
        elif isinstance(form, TraceOfRatio):
            matrix, covariance = form.args
        elif isinstance(form, sp.log) and isinstance(form.args[0], Determinant):
            covariance = form.args[0].args[0]
        else:
            return None
        reading = reading_of(covariance, self.assumptions)
        return None if reading is None else MatrixPart(rate, self.term.factor.plates, reading, gap, matrix)

    @cached_property
    def matrix_parts(self) -> dict[Slot, MatrixPart]:
        parts = {slot: self._matrix_part(slot, rate) for slot, rate in self._summaries.items()}
        return {slot: part for slot, part in parts.items() if part}

    @cached_property
    def _totals(self) -> dict[Slot, sp.Expr]:
        return {slot: rate for slot, rate in self._summaries.items() if isinstance(slot.map.form, SumAlong)}

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        """What is left once log-determinants and traces are set aside."""
        plates, opened = self.term.factor.plates, (*self.matrix_parts, *self._totals)
        found = [Piece(self.body.xreplace({slot.symbol: 0 for slot in opened}), plates)]
        for slot, rate in self._totals.items():
            body, index, size = slot.map.form.args
            (over,) = {
                plate for one in slot.map.inputs for plate in one.plates if (plate.index, plate.size) == (index, size)
            }
            found.append(Piece(rate * self._in_slots(body), (*plates, over)))
        for part in self.matrix_parts.values():
            if part.gap is not None:
                found.append(
                    Piece(part.coefficient * part.gap**2, (*plates, part.covariance.free[-1]), part.covariance)
                )
        return tuple(piece for piece in found if piece.body != 0)

    @cached_property
    def opaque(self) -> frozenset[sp.Symbol]:
        """The unknowns that it holds in a way that no rule can read."""
        shown = set().union(*(symbols_of(piece.body) for piece in self.pieces))
        unread = [slot for slot in self.slots if slot.symbol in shown and slot.symbol not in self.readings]
        scales = set().union(*(symbols_of(part.coefficient) for part in self.matrix_parts.values()))
        unread += [slot for slot in self.slots if slot.symbol in scales]
        return frozenset(unknown for slot in unread for unknown in slot.map.unknowns)

    def unknowns_in(self, expr: sp.Expr) -> frozenset[sp.Symbol]:
        """Those behind its slots, and those that a summary's form names itself."""
        symbols = symbols_of(expr)
        behind = (name for slot in self.slots if slot.symbol in symbols for name in slot.map.unknowns)
        return frozenset(behind) | symbols.intersection(one.symbol for one in self.assumptions.unknowns)
