"""The properties of a derivation that choose its solver. They are found once for each model."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from itertools import product
from typing import NamedTuple
from weakref import WeakKeyDictionary

import sympy as sp

from whyloss.codegen.kernels.layout import Layout
from whyloss.codegen.kernels.row_terms import has_kinks
from whyloss.derive.analysis.convexity import constant_curvature, convexity
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.symbolic.calculus import derivative, switches, symbols_of
from whyloss.derive.symbolic.domains import Domain, Requirement
from whyloss.fitting.analysis.centres import Centres
from whyloss.fitting.analysis.formulas import Formula, generated
from whyloss.fitting.analysis.multipliers import factor_estimate, is_factor
from whyloss.fitting.analysis.units import Unit, slot_units
from whyloss.fitting.analysis.zero_regions import Side, inside_support, positive_sides
from whyloss.fitting.derived_model import DerivedModel

_STRUCTURES: WeakKeyDictionary[DerivedModel, Structure] = WeakKeyDictionary()
_MOST_ABSOLUTE_VALUES = 3


class Switch(NamedTuple):
    """A row's loss may have a kink where `formula` is 0.

    The formula is linear in one of its arguments, and gives its slope in that one last.
    """

    formula: Formula
    linear_argument: int  # its position in (y, *slots)


class Edge(NamedTuple):
    """A row's loss is infinite where `formula` is negative."""

    formula: Formula
    closed: bool
    label: str


class Curve(NamedTuple):
    """A residual that least squares can make small, which gives starting values."""

    formula: Formula
    unknowns: tuple[str, ...]
    linear: tuple[str, ...]  # those in which it is linear, all at once


def structure_of(model: DerivedModel) -> Structure:
    return _STRUCTURES.get(model) or _STRUCTURES.setdefault(model, Structure(model))


class Structure:
    def __init__(self, model: DerivedModel) -> None:
        self.derivation, self.modules, self.module = model.derivation, model.modules, model.modules.draft()
        self.assumptions = assumptions = model.derivation.assumptions
        self.layout, self.body, self.slots = (
            Layout(self.derivation),
            self.derivation.data.body,
            assumptions.likelihood.slots,
        )
        self.variables = assumptions.likelihood.variables
        self.rows = [row.name for row in assumptions.rows]
        self.scalars = [unknown.symbol.name for unknown in assumptions.unknowns if unknown.is_scalar]
        self.likelihood_constants = [constant.symbol.name for constant in assumptions.likelihood_constants]
        self.data_constants = [constant.symbol.name for constant in self.layout.data_constants]
        self.penalty_constants = [constant.symbol.name for constant in self.layout.penalty_constants]
        self.lambdas = {self.layout.names.shown(lam): value for lam, value in self.derivation.lambdas.items()}
        self.penalized = {prior.variable.name for prior in assumptions.priors}
        self.in_priors = {slot.unknown.name for prior in assumptions.priors for slot in prior.slots}
        self.has_matrix_prior = any(constant.kind == "matrix" for constant in assumptions.constants)
        self.lambda_constants = {
            name: sorted(symbol.name for symbol in expr.free_symbols - {ROW_COUNT})
            for name, expr in self.lambdas.items()
        }
        self.shared = {constant.symbol for constant in assumptions.constants if constant.is_scalar}
        self.elementwise = all(not slot.is_summary for slot in self.slots)
        self.has_classes = not self.elementwise
        self._row_formulas: dict[sp.Expr, Formula] = {}
        self.has_cutpoints = any(unknown.increasing for unknown in assumptions.unknowns)

    @cached_property
    def main_loss(self) -> Formula:
        """`row_loss`, with the likelihood's constants, and without the derivatives in the factors."""
        needs = [need for need in self.assumptions.likelihood.constraints if need.free_symbols & set(self._main_slots)]
        return generated(self.derivation, self.body, 2, self._main_slots, needs)

    @cached_property
    def location_unknowns(self) -> set[str]:
        """The unknowns that only move the density along."""
        density = self.assumptions.likelihood.density.xreplace(
            {side * gap: sp.Dummy() for gap in self._locations for side in (1, -1)}
        )
        return self._unknowns_in(self._locations) - self._unknowns_in([density])

    @cached_property
    def has_moving_support(self) -> bool:
        likelihood = self.assumptions.likelihood
        supports = (law.support for law in likelihood.law.family())
        return bool(self._positive_sides) or any(support.free_symbols & self.variables for support in supports)

    @cached_property
    def piecewise_linear(self) -> bool:
        eta = self._main_slots[0]
        return len(self._main_slots) == 1 and bool(self.switches) and derivative(derivative(self.body, eta), eta) == 0

    @cached_property
    def factors(self) -> list[str]:
        scalars = (slot.symbol for slot in self.slots if slot.is_shared)
        return [scalar.name for scalar in scalars if is_factor(self.derivation, scalar)]

    @cached_property
    def factor_estimate(self) -> tuple[sp.Symbol, sp.Expr] | None:
        lone = len(self.factors) == 1 and self.factors[0] not in self.in_priors
        return factor_estimate(self.derivation, self._symbol(self.factors[0])) if lone else None

    @cached_property
    def _main_slots(self) -> list[sp.Symbol]:
        return [slot.symbol for slot in self.slots if slot.symbol.name not in self.factors]

    @cached_property
    def quadratic(self) -> bool:
        """Whether the data term is a weighted sum of squares in one linear predictor."""
        slot, *others = (slot for slot in self.slots if slot.symbol in self._main_slots)
        if others or not slot.is_predictor or self.edges:
            return False
        return constant_curvature(self.derivation.data, slot, self.assumptions.knowledge) is not None

    @cached_property
    def convex(self) -> bool:
        """Whether a row's loss is convex in its one predictor, as far as is known. It sets how widely to search."""
        main = [slot for slot in self.slots if slot.is_predictor]
        main = main or [slot for slot in self.slots if slot.symbol in self._main_slots]
        if self.quadratic or self.has_classes:
            return True
        return len(main) == 1 and convexity(self.derivation.data, self.assumptions, main[0]) != "not convex"

    @cached_property
    def units(self) -> dict[int, Unit]:
        """How each slot follows the response's unit."""
        return slot_units(self.assumptions, self.module, self.assumptions.response) if self.elementwise else {}

    @cached_property
    def column_units(self) -> dict[str, dict[int, Unit]]:
        """How each slot follows the unit of each per-row constant."""
        columns = (item.symbol for item in self.assumptions.likelihood_constants if item.per_row)
        return {column.name: slot_units(self.assumptions, self.module, column) for column in columns}

    @cached_property
    def prior_curvature_varies(self) -> bool:
        """Whether some prior's curvature changes from place to place."""
        for term in self.derivation.penalties:
            slot, *others = term.factor.slots
            curvature = derivative(term.body, slot.symbol)
            curvature = curvature if slot.kind == "distance" else derivative(curvature, slot.symbol)
            if others or slot.symbol in symbols_of(curvature) or len(_pieces(term.body, term.factor.variables)) > 1:
                return True
        return False

    @cached_property
    def prior_kinks(self) -> list[tuple[str, sp.Expr]]:
        """Each unknown whose prior has a kink at a known place, and that place."""
        found = []
        for term in self.derivation.penalties:
            variable = term.factor.variable
            if has_kinks(term.body, term.factor.variables, self.assumptions.knowledge):
                for switch in _pieces(term.body, term.factor.variables):
                    rate = derivative(switch, variable)
                    if rate != 0 and variable not in symbols_of(rate):
                        place = sp.cancel(-switch.xreplace({variable: 0}) / rate)
                        if symbols_of(place) <= self.shared:
                            found.append((variable.name, place))
        return list(dict.fromkeys(found))

    @cached_property
    def prior_jumps(self) -> dict[str, sp.Expr] | None:
        """The jump in slope at each unknown's one kink, if it is the same for all elements. λs are named "λ NAME"."""
        if self.prior_curvature_varies or len(dict(self.prior_kinks)) < len(self.prior_kinks):
            return None
        named = {lam: sp.Symbol(f"λ {name}") for lam, name in zip(self.derivation.lambdas, self.lambdas, strict=True)}
        jumps = {}
        for name, place in self.prior_kinks:
            x, terms = self._symbol(name), self.derivation.penalties
            slope = derivative(sp.Add(*(term.coefficient.xreplace(named) * term.body for term in terms)), x)
            rise = slope.xreplace({x: place + 1}) - slope.xreplace({x: place - 1})
            jumps[name] = rise - 2 * derivative(slope, x)
        return (
            jumps
            if all(jump.free_symbols <= {*self.shared, *named.values(), ROW_COUNT} for jump in jumps.values())
            else None
        )

    def _is_bound(self, need: Requirement) -> bool:
        return any(need.expr == unknown.symbol for unknown in self.assumptions.unknowns) and (
            need.domain.free_symbols <= self.shared
        )

    @cached_property
    def bounds(self) -> dict[str, set[Domain]]:
        """The domains that hold each element of an unknown between known ends."""
        own = [Requirement(unknown.symbol, unknown.domain, "") for unknown in self.assumptions.unknowns]
        stated = [need for factor in self.assumptions.factors for need in factor.constraints if self._is_bound(need)]
        found: dict[str, set[Domain]] = {}
        for need in own + stated:
            if (need.domain.lower, need.domain.upper) != (-sp.oo, sp.oo):
                found.setdefault(need.expr.name, set()).add(need.domain)
        return found

    @cached_property
    def _positive_sides(self) -> list[Side]:
        return positive_sides(self.assumptions.likelihood) if self.elementwise else []

    @cached_property
    def _gaps(self) -> dict[sp.Expr, tuple[bool, str]]:
        found = {}
        for need in self.assumptions.likelihood.constraints if self.elementwise else ():
            if self._is_bound(need):
                continue
            domain = need.domain
            ends = ((need.expr - domain.lower, domain.lower_closed), (domain.upper - need.expr, domain.upper_closed))
            for gap, closed in ends:
                if not gap.has(sp.oo, -sp.oo) and symbols_of(gap) & self.variables:
                    found[gap] = closed, need.label
        for side in self._positive_sides:
            found[side.gap] = side.closed, f"{self.assumptions.response} under {self.assumptions.likelihood.law.name}"
        return found

    @cached_property
    def edges(self) -> list[Edge]:
        return [Edge(generated(self.derivation, gap), *about) for gap, about in self._gaps.items()]

    @cached_property
    def _switches(self) -> list[sp.Expr]:
        body = inside_support(self.assumptions.likelihood, self.body) if self._positive_sides else self.body
        kinked = self.elementwise and has_kinks(body, self.variables, self.assumptions.knowledge)
        return _pieces(body, self.variables) if kinked else []

    @cached_property
    def switches(self) -> list[Switch]:
        slots = [slot.symbol for slot in self.slots]
        arguments = [self.assumptions.response, *slots]
        candidates = [slot.symbol for slot in self.slots if slot.is_predictor]
        candidates += slots if self.assumptions.response_domain.discrete else arguments
        found = []
        for switch in self._switches:
            for argument in candidates:
                rate = derivative(switch, argument)
                if rate != 0 and argument not in symbols_of(rate):
                    formula = generated(self.derivation, switch, 1, list(dict.fromkeys([*slots, argument])))
                    found.append(Switch(formula, arguments.index(argument)))
                    break
        return found

    @cached_property
    def kink_and_edge_unknowns(self) -> set[str]:
        """The unknowns that move the likelihood's kinks and edges."""
        return self._unknowns_in([*self._switches, *self._gaps])

    def _unknowns_in(self, exprs: Iterable[sp.Expr]) -> set[str]:
        used = frozenset().union(*map(symbols_of, exprs))
        return {slot.unknown.name for slot in self.slots if slot.symbol in used}

    @cached_property
    def _locations(self) -> list[sp.Expr]:
        """Each sum of the form f(y) - location in the data term."""
        y, found = self.assumptions.response, []
        for node in sp.preorder_traversal(self.assumptions.likelihood.density):
            if node.is_Add and not self.assumptions.response_domain.discrete:
                location, observed = node.as_independent(y, as_Add=True)
                if symbols_of(observed) == {y} and symbols_of(location) & self.variables:
                    found.append(-node if observed.could_extract_minus_sign() else node)
        return list(dict.fromkeys(found))

    @cached_property
    def centres(self) -> Centres:
        return Centres(self.assumptions, self._locations)

    def row_formula(self, expr: sp.Expr) -> Formula:
        """The code for a formula of each row, generated once."""
        if expr not in self._row_formulas:
            ranges = self.modules.survey.ranges if expr == self.layout.mean else {}
            self._row_formulas[expr] = generated(self.derivation, expr, order=0, ranges=ranges)
        return self._row_formulas[expr]

    @cached_property
    def curves(self) -> list[Curve]:
        if self.has_classes:
            return []
        mean = self.centres.stated_mean
        expected = [] if mean is None else [self.assumptions.response - mean]
        bare = set(self.assumptions.likelihood.law.expressions)
        found = []
        for residual in self._locations or expected:
            slots = [slot for slot in self.slots if slot.symbol in symbols_of(residual)]
            slots = [slot for slot in slots if slot.is_predictor or slot.symbol not in bare]
            linear: list[sp.Symbol] = []
            for slot in slots:
                if not symbols_of(derivative(residual, slot.symbol)) & {*linear, slot.symbol}:
                    linear.append(slot.symbol)
            if slots:
                names = tuple(dict.fromkeys(slot.unknown.name for slot in slots))
                found.append(Curve(generated(self.derivation, residual), names, tuple(self._unknowns_in(linear))))
        return found

    @cached_property
    def shaping(self) -> set[str]:
        """The scalar unknowns that are no argument of a distribution by themselves."""
        arguments = self.assumptions.likelihood.law.expressions
        return {name for name in self.scalars if all(value != self._symbol(name) for value in arguments)}

    @cached_property
    def plain(self) -> bool:
        """Whether each unknown is an argument of its own, beside one predictor in which the loss is convex."""
        return self.convex and not self.shaping

    @cached_property
    def nonlinear(self) -> bool:
        """Whether scalar unknowns shape a curve, as in b1·exp(-b2·x)."""
        return bool(self.shaping - set(self.factors)) and any(
            self.shaping & set(curve.unknowns) for curve in self.curves if not self.convex or len(curve.unknowns) > 1
        )

    def _symbol(self, name: str) -> sp.Symbol:
        return next(unknown.symbol for unknown in self.assumptions.unknowns if unknown.symbol.name == name)


def _pieces(expr: sp.Expr, variables: frozenset[sp.Symbol]) -> list[sp.Expr]:
    """The switches of `expr`, with |z| - δ split into z - δ and z + δ, and no two that differ by a factor."""
    found: list[sp.Expr] = []
    for switch in switches(expr, variables):
        inner = sorted(switch.atoms(sp.Abs), key=sp.default_sort_key)[:_MOST_ABSOLUTE_VALUES]
        for signs in product((1, -1), repeat=len(inner)):
            piece = switch.xreplace({node: sign * node.args[0] for node, sign in zip(inner, signs, strict=True)})
            sums = [part for part in sp.Mul.make_args(piece) if part.is_Add and symbols_of(part) & variables]
            piece = sums[0] if len(sums) == 1 else piece
            if piece not in found and -piece not in found:
                found.append(piece)
    return found
