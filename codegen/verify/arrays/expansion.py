"""A model's densities with every array written out entry by entry, so that the reference can evaluate them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import sympy as sp

from whyloss.codegen.targets.plan import Operand, Plan
from whyloss.codegen.verify.reference import Formula
from whyloss.derive.maps.entries import Index, determinant
from whyloss.derive.maps.forms import Determinant
from whyloss.derive.maps.plates import OVER_ROWS, Plate, over_columns
from whyloss.derive.maps.predictors import Map
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Factor
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic.domains import Requirement

_LOWEST, _HIGHEST = sp.Symbol("below every entry"), sp.Symbol("above every entry")
INFINITIES = {_LOWEST: -np.inf, _HIGHEST: np.inf}


def entry_symbols(name: str, shape: Sequence[int]) -> Any:
    """An array with a symbol for each entry."""
    symbols = np.empty(shape, dtype=object)
    for place in np.ndindex(*shape):
        symbols[place] = sp.Symbol(f"{name}{list(place)}" if place else name)
    return symbols


@dataclass(frozen=True)
class Written:
    """-log of some densities, and what they require."""

    loss: sp.Expr
    dropped: sp.Expr  # the part of the loss that J leaves out
    requirements: tuple[Requirement, ...]

    def formula(self, variables: Sequence[sp.Symbol], with_derivatives: bool = True) -> Formula:
        return Formula(self.loss, frozenset(variables), self.dropped, with_derivatives)


class Expansion:
    """`arrays` has each variable's entries in one row. An operand in `given` is read from there, not computed."""

    def __init__(
        self,
        plan: Plan,
        sizes: Mapping[sp.Symbol, int],
        arrays: Mapping[sp.Symbol, Any],
        given: Mapping[Operand, Any] | None = None,
    ) -> None:
        self.plan, self._sizes, self._arrays = plan, sizes, dict(arrays)
        self._given = {operand.map: (operand, entries) for operand, entries in (given or {}).items()}
        assumptions = plan.assumptions
        self._plates = {row: (over_columns(row),) for row in assumptions.rows}
        self._plates |= {one.symbol: one.plates for one in (*assumptions.observations, *assumptions.named)}

    # What the maps ask for

    def size(self, plate: Plate) -> int:
        return int(plate.size.xreplace(self._sizes))

    def of(self, symbol: sp.Symbol, index: Index, leading: Sequence[int] = ()) -> sp.Expr:
        plates = [plate for plate in self._plates[symbol] if plate != OVER_ROWS]
        return sp.sympify(self._arrays[symbol][(*leading, *_positions(plates[len(leading) :], index))])

    def value(self, map_: Map, index: Index) -> sp.Expr:
        if map_ not in self._given:
            return map_.written_out(self, index)
        (operand, entries), latent = self._given[map_], self.plan.layout.latent_class
        chosen = [int(self.of(latent.symbol, index))] if latent and operand.classes else []
        return entries[(*chosen, *_positions(operand.axes[len(chosen) :], index))]

    def formula(self, expr: sp.Expr, index: Index, slots: Sequence[Slot] = ()) -> sp.Expr:
        return expr.xreplace(self._values(expr.free_symbols, index, slots))

    def infinity(self, sign: int) -> sp.Expr:
        return _HIGHEST if sign > 0 else _LOWEST

    def _values(self, symbols: set[sp.Symbol], index: Index, slots: Sequence[Slot]) -> dict[sp.Symbol, sp.Expr]:
        maps = {slot.symbol: slot.map for slot in slots}
        values = {plate.index: sp.Integer(at) for plate, at in index.items() if isinstance(at, int)}
        values |= {symbol: self.of(symbol, index) for symbol in symbols & self._arrays.keys() - maps.keys()}
        return values | {symbol: self.value(maps[symbol], index) for symbol in symbols & maps.keys()}

    # The densities

    def row(self) -> Written:
        """One row's loss, with any latent class summed out."""
        terms = self.plan.layout.observed
        if not self.plan.layout.latent_class:
            return self.terms(terms)
        classes = self.classes()
        total = sp.Add(*(sp.exp(-one.loss, evaluate=False) for one in classes), evaluate=False)
        return Written(_minus_log(total), sp.S.Zero, tuple(need for one in classes for need in one.requirements))

    def classes(self) -> list[Written]:
        """One row's loss together with each class."""
        latent, found = self.plan.layout.latent_class, []
        assert latent and latent.levels
        for position in range(self.size(latent.levels)):
            self._arrays[latent.symbol] = np.array(position)
            found.append(self.terms(self.plan.layout.observed))
        return found

    def terms(self, terms: Sequence[Term], skipped: Mapping[sp.Symbol, Any] | None = None) -> Written:
        """`skipped` marks, for some unknowns, the entries that no prior covers."""
        losses, dropped, needs = [], [], list[Requirement]()
        for term in terms:
            factor = term.factor
            for index in self._indices(factor.plates):
                if factor.variable in (skipped or {}) and skipped[factor.variable][tuple(index.values())]:  # type: ignore[index]
                    continue
                losses.append(_minus_log(self.in_factor(factor, factor.density, index)))
                dropped.append(self.in_factor(factor, term.dropped, index))
                needs += self._requirements(factor, index)
        return Written(sp.Add(*losses, evaluate=False), sp.Add(*dropped), tuple(needs))

    def in_factor(self, factor: Factor, expr: sp.Expr, index: Index) -> sp.Expr:
        return expr.xreplace(self._factor_values(factor, expr.free_symbols, index))

    def _factor_values(self, factor: Factor, symbols: set[sp.Symbol], index: Index) -> dict[sp.Symbol, sp.Expr]:
        slots = (*factor.slots, *factor.given, *factor.inner_slots)
        values = self._values(symbols, index, slots)
        for symbol, form in factor.forms.items():
            if symbol in symbols - values.keys():  # the determinant or the dimension of a covariance known by name
                is_determinant = isinstance(form, Determinant)
                whole = determinant(self._arrays[form.args[0]].tolist()) if is_determinant else None
                values[symbol] = whole if is_determinant else form.xreplace(self._sizes)
        return values

    def _requirements(self, factor: Factor, index: Index) -> Iterator[Requirement]:
        plates = self._plates | {slot.symbol: slot.map.plates for slot in (*factor.slots, *factor.inner_slots)}
        for need in factor.requirements:
            own = (plate for symbol in sorted(need.free_symbols, key=str) for plate in plates.get(symbol, ()))
            for inner in self._indices([plate for plate in dict.fromkeys(own) if plate not in index]):
                values = self._factor_values(factor, set(need.free_symbols), {**index, **inner})
                yield Requirement(need.expr.xreplace(values), need.domain.substituted(values), need.label)

    def _indices(self, plates: Sequence[Plate]) -> Iterator[dict[Plate, int]]:
        inner = [plate for plate in plates if plate != OVER_ROWS]
        for positions in product(*(range(self.size(plate)) for plate in inner)):
            yield dict(zip(inner, positions, strict=True))


def _positions(plates: Sequence[Plate], index: Index) -> list[int]:
    """A covariance has its plate twice, and the index then holds a pair for it."""
    return [at for plate in dict.fromkeys(plates) for at in np.atleast_1d(index[plate]).tolist()]


def _minus_log(density: sp.Expr) -> sp.Expr:
    return sp.Mul(-1, sp.log(density, evaluate=False), evaluate=False)
