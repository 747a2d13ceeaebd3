"""From formulas and roles to the model's variables and factors, each over its plates."""

from collections.abc import Mapping, Sequence

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.distribution import Distribution
from whyloss.derive.maps.plates import OVER_ROWS, Plate, over_columns
from whyloss.derive.maps.predictors import Identity
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Assumptions, Constant, Factor, Unknown
from whyloss.derive.model.domain_inference import requirements_of, undecided
from whyloss.derive.model.formulas import Draw
from whyloss.derive.model.roles import Roles
from whyloss.derive.symbolic.domains import REAL, Domain, Requirement
from whyloss.derive.symbolic.expressions import real_symbol
from whyloss.derive.symbolic.functions import Auxiliary

MAX_SLOTS = 24


class Assembly:
    """Builds the assumptions, once each symbol has its role and its domain."""

    def __init__(self, roles: Roles, domains: Mapping[str, Domain]) -> None:
        self.roles, self.formulas, self.outline, self.domains = roles, roles.formulas, roles.outline, domains
        unknowns = map(self._unknown, roles.unknowns)
        self.unknowns = sorted(unknowns, key=lambda one: (one.is_scalar, one.increasing))  # weights, cutpoints, scalars
        names = [name for name in self.outline.order if name in roles.used and name not in roles.unknowns]
        self.constants = [self._constant(name) for name in names]
        self.response_domain = domains.get(self.outline.response, REAL)

    def assumptions(self, lines: Sequence[str], distributions: Sequence[Distribution]) -> Assumptions:
        formulas, symbol = self.formulas, self.formulas.symbol
        likelihood = self._factor(formulas.likelihood)
        for slot in formulas.predictors.values():
            if slot.symbol not in likelihood.law.free_symbols:
                shown = f"{slot.unknown} @ {slot.row}" if slot.row else f"The function of {slot.unknown}"
                raise WhylossError(f"{shown} cancels out of the model. Remove it.")
        return Assumptions(
            statements=tuple(lines),
            likelihood=likelihood,
            priors=tuple(map(self._factor, formulas.priors)),
            unknowns=tuple(self.unknowns),
            constants=tuple(self.constants),
            rows=tuple(dict.fromkeys(slot.row for slot in formulas.predictors.values() if slot.row)),
            response_domain=self.response_domain,
            noise=formulas.noise,
            parts=tuple((name, formulas.parts[name]) for name in self.outline.order if name in formulas.parts),
            links=tuple(formulas.links),
            bases={real_symbol(row): tuple(map(real_symbol, inputs)) for row, inputs in self.outline.bases.items()},
            intercepts={symbol(weights): symbol(name) for weights, name in self.roles.intercepts},
            presumed=tuple(name for name in self.roles.unknowns if name in self.roles.presumed),
            distributions=tuple(distributions),
        )

    def _vector_slots(self, draw: Draw, plates: tuple[Plate, ...] = ()) -> list[Slot]:
        predictors = [slot for slot in self.formulas.predictors.values() if slot.symbol in draw.law.free_symbols]
        return draw.law.slots(Identity(draw.variable, plates), predictors)

    def _unknown(self, name: str) -> Unknown:
        symbol, domain = self.formulas.symbol(name), self.domains.get(name, REAL)
        likelihood = self.formulas.likelihood
        for slot in self._vector_slots(likelihood):
            if slot.unknown == symbol:
                operand = slot.map.operand
                plates = [operand.along] if operand.along else []
                if slot.row:
                    plates.append(over_columns(slot.row))
                if not operand.specified:
                    plates = [Plate("parameter", Auxiliary("j"), Auxiliary(f"d_{name}", positive=True))]
                return Unknown(symbol, domain, tuple(plates), increasing=symbol in likelihood.law.increasing)
        return Unknown(symbol, domain)

    def _plates_of(self, variable: sp.Symbol) -> tuple[Plate, ...]:
        return next((unknown.plates for unknown in self.unknowns if unknown.symbol == variable), ())

    def _constant(self, name: str) -> Constant:
        symbol = self.formulas.symbol(name)
        for prior in self.formulas.priors:
            if symbol in prior.law.array_constants:
                return Constant(symbol, REAL, self._plates_of(prior.variable)[-1:] * prior.law.array_constants[symbol])
        return Constant(symbol, self.domains.get(name, REAL), (OVER_ROWS,) if name in self.roles.per_row else ())

    def _slots(self, draw: Draw) -> tuple[Slot, ...]:
        law = draw.law
        if any(unknown.symbol in law.array_constants for unknown in self.unknowns):
            raise WhylossError(f"The mean and covariance of {law.name} must be known. Take them out of estimate.")
        slots = self._vector_slots(draw, self._plates_of(draw.variable))
        summarised = {slot.unknown for slot in slots if slot.is_summary}
        for unknown in self.unknowns:
            used = unknown.symbol == draw.variable or (unknown.is_scalar and unknown.symbol in law.free_symbols)
            if used and unknown.symbol not in summarised:
                slots.append(Slot(unknown.symbol, Identity(unknown.symbol, unknown.plates)))
        if len(slots) > MAX_SLOTS:
            raise WhylossError(
                f"The model has more than {MAX_SLOTS} predictors and scalar unknowns. Gather them in w @ x."
            )
        return tuple(slots)

    def _repeated_over(self, draw: Draw, slots: tuple[Slot, ...]) -> tuple[Plate, ...]:
        """A count of successes is already a total over the rows, unless something else speaks of rows."""
        if draw is not self.formulas.likelihood:
            return next((slot.map.plates for slot in slots if slot.is_element), ())
        outline = self.outline
        spoken_of = self.formulas.predictors or outline.stated.per_row or outline.data or outline.indexed
        given = outline.given & self.roles.per_row - {symbol.name for symbol in draw.law.own_per_row}
        return () if draw.law.is_total and not (spoken_of or given) else (OVER_ROWS,)

    def _factor(self, draw: Draw) -> Factor:
        slots = self._slots(draw)
        moving = {slot.symbol for slot in slots}
        for law in draw.law.family():
            law.refuse_to_estimate(moving)
        known = {constant.symbol: constant.domain for constant in self.constants}
        known[self.formulas.likelihood.variable] = self.response_domain
        own = [Requirement(one.symbol, one.domain, str(one.symbol)) for one in self.unknowns if one.symbol in moving]
        needs = undecided([*own, *requirements_of(draw.variable, draw.law)], known)
        density = draw.law.density(draw.variable)
        return Factor(draw.variable, draw.law, density, slots, needs, self._repeated_over(draw, slots))
