"""From formulas and roles to the model's variables and factors, each over its plates."""

from collections.abc import Mapping, Sequence

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.distribution import Distribution
from whyloss.derive.distributions.element_laws import CLASSES
from whyloss.derive.distributions.vector_definitions import Shape
from whyloss.derive.maps.arrays import Elementwise, inner_slots
from whyloss.derive.maps.plates import OVER_ROWS, Plate
from whyloss.derive.maps.predictors import Identity, Map
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Assumptions, Constant, Factor, Unknown, Variable, Variational
from whyloss.derive.model.reading.domain_inference import requirements_of, undecided
from whyloss.derive.model.reading.formulas import Draw
from whyloss.derive.model.reading.roles import Roles
from whyloss.derive.symbolic.domains import NON_NEGATIVE, POSITIVE, REAL, Domain, Requirement
from whyloss.derive.symbolic.expressions import real_symbol
from whyloss.derive.symbolic.knowledge import Knowledge

MAX_SLOTS = 24


class Assembly:
    """Builds the assumptions, once each symbol has its role and its domain."""

    def __init__(self, roles: Roles, domains: Mapping[str, Domain]) -> None:
        self.roles, self.formulas, self.shapes, self.outline = roles, roles.formulas, roles.shapes, roles.outline
        self.domains = domains
        increasing = {symbol.name for draw in self.formulas.observed for symbol in draw.law.increasing}
        unknowns = [Unknown(**vars(self._variable(name)), increasing=name in increasing) for name in roles.unknowns]
        self.unknowns = sorted(unknowns, key=lambda one: (one.is_scalar, one.increasing))  # arrays, cutpoints, scalars
        self.constants = [Constant(**vars(self._variable(name, name in roles.per_row))) for name in roles.constants]
        self.observations = [self._variable(draw.variable.name, per_row=True) for draw in self.formulas.observed]
        self.variables = {one.symbol: one for one in (*self.unknowns, *self.constants, *self.observations)}

        # What each symbol that moves stands for, and the domains of those that are ours.
        references = self.shapes.references.values()
        self.leaves = {one.symbol: Slot(one.symbol, self.shapes.map_of(one)) for one in references}
        for unknown in self.unknowns:
            self.leaves.setdefault(unknown.symbol, Slot(unknown.symbol, Identity(unknown.symbol, unknown.plates)))
        self.slot_domains = {one.symbol: domains.get(one.array.name, REAL) for one in references if one.is_entry}
        self.slot_domains |= {unknown.symbol: unknown.domain for unknown in self.unknowns}

    def assumptions(self, lines: Sequence[str], distributions: Sequence[Distribution]) -> Assumptions:
        formulas, symbol = self.formulas, self.formulas.symbol
        observed, priors = tuple(map(self._factor, formulas.observed)), tuple(map(self._factor, formulas.priors))
        self._check_slots(observed + priors)
        rows = (formulas.row_symbol(one.row) for one in formulas.references.values() if one.row)
        return Assumptions(
            statements=tuple(lines),
            observed=observed,
            observations=tuple(self.observations),
            response=formulas.likelihood.variable,
            priors=priors,
            unknowns=tuple(self.unknowns),
            constants=tuple(self.constants),
            rows=tuple(dict.fromkeys(rows)),
            leaves={name: slot.map for name, slot in self.leaves.items()},
            slot_domains=self.slot_domains,
            noise=formulas.noise,
            parts=tuple((name, formulas.parts[name]) for name in self.outline.order if name in formulas.parts),
            links=tuple(formulas.links),
            bases={real_symbol(row): tuple(map(real_symbol, inputs)) for row, inputs in self.outline.bases.items()},
            intercepts={symbol(weights): symbol(name) for weights, name in self.roles.intercepts},
            presumed=tuple(name for name in self.roles.unknowns if name in self.roles.presumed),
            distributions=tuple(distributions),
            latent=tuple(map(symbol, self.outline.latent)),
            variational=tuple(map(self._variational, formulas.variational)),
        )

    def _variable(self, name: str, per_row: bool = False) -> Variable:
        levels, kind = self.shapes.levels(name), self.shapes.kinds.get(name)
        plates = (OVER_ROWS, *self.shapes.plates(name)) if per_row else self.shapes.plates(name)
        domain = self.domains.get(name, CLASSES if levels else REAL)
        simplex, covariance = kind is Shape.SIMPLEX, kind is Shape.COVARIANCE
        return Variable(self.formulas.symbol(name), domain, plates, levels, simplex, covariance)

    def _variational(self, draw: Draw) -> Variational:
        plates = self.variables[draw.variable].plates
        symbols = sorted(draw.law.free_symbols, key=lambda symbol: self.outline.variational_names.index(symbol.name))
        parameters = tuple(Variable(symbol, self.domains.get(symbol.name, REAL), plates) for symbol in symbols)
        return Variational(draw.variable, draw.law, parameters)

    def _repeated_over(self, draw: Draw) -> tuple[Plate, ...]:
        """A count of successes is already a total over the rows, unless something else speaks of rows."""
        plates, outline, shape = self.variables[draw.variable].plates, self.outline, draw.law.variable_shape
        if shape is not None:
            return plates[: -2 if shape is Shape.COVARIANCE else -1]
        if draw in self.formulas.observed and draw.law.is_total and plates == (OVER_ROWS,):
            spoken_of = self.formulas.references or outline.stated.per_row or outline.data or outline.indexed
            given = outline.given & self.roles.per_row - {symbol.name for symbol in draw.law.own_per_row}
            if not (spoken_of or given or self.formulas.observed[1:]):
                return ()
        return plates

    def _factor(self, draw: Draw) -> Factor:
        law, plates = draw.law, self._repeated_over(draw)
        density = law.density(draw.variable)
        summaries = law.summaries(draw.variable, _Arrays(self, self.shapes.along(draw.variable)))
        needs = requirements_of(draw.variable, law)
        used = density.free_symbols.union(*(need.free_symbols for need in needs))
        summaries = [one for one in summaries if one.slot.symbol in used]
        self.slot_domains |= {one.slot.symbol: one.domain for one in summaries}
        moving = [one.slot for one in summaries if one.slot.map.unknowns]
        given = tuple(one.slot for one in summaries if not one.slot.map.unknowns)

        # A vector that only summaries read is no slot.
        direct = [slot for slot in self.leaves.values() if slot.symbol in {draw.variable, *law.free_symbols}]
        direct = [
            slot for slot in direct if slot.symbol in density.free_symbols or not self._is_array(slot.map, plates)
        ]
        predictors = [slot for slot in direct if slot.symbol != slot.unknown]
        own = sorted((slot for slot in direct if slot not in predictors), key=self._place)
        slots = (*predictors, *moving, *own)
        if len(slots) > MAX_SLOTS:
            raise WhylossError(
                f"The model has more than {MAX_SLOTS} predictors and scalar unknowns. Gather them in w @ x."
            )
        self._check_plates(draw, density, direct, plates)

        symbols = [slot.symbol for outer in slots for slot in (outer, *inner_slots(outer.map))]
        for part in law.family():
            part.refuse_to_estimate(symbols)
        entries = [one for one in self.slot_domains if one in symbols and one in self.leaves]
        entries.sort(key=lambda one: self._place(self.leaves[one]))
        unseen = self.leaves.keys() - set(symbols)  # arrays that no formula holds: their own domains serve
        needs = [need for need in needs if not need.free_symbols & unseen]
        needs = [*(Requirement(one, self.slot_domains[one], str(one)) for one in entries), *needs]
        known = {one.symbol: one.domain for one in (*self.constants, *self.observations)}
        known |= {slot.symbol: self.slot_domains[slot.symbol] for slot in given}
        return Factor(draw.variable, law, density, slots, undecided(needs, known), plates, given)

    def _is_array(self, operand: Map, plates: tuple[Plate, ...]) -> bool:
        return not set(operand.plates) <= {OVER_ROWS, *plates}

    def _place(self, slot: Slot) -> int:
        return [unknown.symbol for unknown in self.unknowns].index(slot.unknown)

    def _check_plates(self, draw: Draw, density: sp.Expr, slots: list[Slot], plates: tuple[Plate, ...]) -> None:
        shaped = {symbol: one.plates for symbol, one in self.variables.items() if symbol in density.free_symbols}
        for symbol, own in (shaped | {slot.symbol: slot.map.plates for slot in slots}).items():
            if not set(own) <= {OVER_ROWS, *plates}:
                shown = self.shapes.references.get(symbol, symbol)
                raise WhylossError(
                    f"{shown} is a vector, and the distribution of {draw.variable} needs one number there. "
                    "Give the single number another name, or put the same index on the left."
                )
        if self.variables[draw.variable].covariance and draw.law.variable_shape is None:
            raise WhylossError(f"{draw.variable} is a covariance. Give it the prior InverseWishart(nu, S).")

    def _check_slots(self, factors: tuple[Factor, ...]) -> None:
        meanings: dict[sp.Symbol, Map] = {}
        for slot in (slot for factor in factors for slot in (*factor.slots, *factor.given)):
            if meanings.setdefault(slot.symbol, slot.map) != slot.map:
                raise WhylossError(
                    f"Two statements each have their own {slot.map.meaning}, which is not supported. "
                    "Fit them as two models, or use distinct names."
                )
        for reference in self.shapes.references.values():
            if not any(reference.symbol in factor.law.free_symbols for factor in factors):
                raise WhylossError(f"{reference} cancels out of the model. Remove it.")


class _Arrays:
    """Gives a law the maps of its arguments."""

    def __init__(self, assembly: Assembly, along: Plate | None) -> None:
        self.assembly, self._along = assembly, along

    @property
    def along(self) -> Plate:
        assert self._along is not None
        return self._along

    def vector(self, expr: sp.Expr, further: Sequence[Slot] = ()) -> Map:
        leaves, variables = self.assembly.leaves, self.assembly.variables
        slots = tuple(slot for slot in (*further, *leaves.values()) if slot.symbol in expr.free_symbols)
        if expr in leaves and self.along in leaves[expr].map.plates:
            return leaves[expr].map
        shapes = [slot.map.plates for slot in slots] + [
            one.plates for one in variables.values() if expr.has(one.symbol)
        ]
        plates = dict.fromkeys(plate for shape in shapes for plate in shape if plate != self.along)
        return Elementwise(expr, slots, (*sorted(plates, key=lambda plate: plate != OVER_ROWS), self.along))

    def matrix(self, symbol: sp.Symbol) -> Map:
        if symbol in self.assembly.leaves:
            return self.assembly.leaves[symbol].map
        return Elementwise(symbol, (), self.assembly.variables[symbol].plates)

    def sign(self, expr: sp.Expr) -> Domain:
        domains = {symbol: one.domain for symbol, one in self.assembly.variables.items()} | self.assembly.slot_domains
        knowledge = Knowledge(domains)
        if knowledge.positive(expr):
            return POSITIVE
        return NON_NEGATIVE if knowledge.nonnegative(expr) else REAL
