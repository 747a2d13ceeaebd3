"""The properties of a derivation that choose its solver. They are found once for each model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import sympy as sp

from whyloss.codegen.kernels.layout import Layout
from whyloss.derive.analysis.convexity import constant_curvature, convexity
from whyloss.derive.maps.plates import OVER_CLASSES, ROW_COUNT, over_columns
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.symbolic.calculus import derivative, symbols_of
from whyloss.derive.symbolic.domains import REAL
from whyloss.fitting.analysis.centres import Centres
from whyloss.fitting.analysis.features.corners import Corners
from whyloss.fitting.analysis.features.dispersions import dispersion_estimate, is_dispersion
from whyloss.fitting.analysis.features.priors import Priors
from whyloss.fitting.analysis.features.units import slot_units
from whyloss.fitting.analysis.formulas import evaluated, generated
from whyloss.fitting.data.binding import is_vector
from whyloss.fitting.data.rows import Rows
from whyloss.fitting.derived_model import DerivedModel
from whyloss.fitting.objective.loss_traits import Curve, Edge, Formula, LossTraits, Unit

_STRUCTURES: WeakKeyDictionary[DerivedModel, Structure] = WeakKeyDictionary()


def structure_of(model: DerivedModel) -> Structure:
    if (known := _STRUCTURES.get(model)) is None:
        kind = ArrayStructure if _has_arrays(model.derivation.assumptions) else Structure
        known = _STRUCTURES.setdefault(model, kind(model))
    return known


def _effects(assumptions: Assumptions) -> list[str]:
    """The latent unknowns that have an entry for each level of a label."""
    return [one.unknown.name for one in assumptions.operands if one.labels and one.unknown in assumptions.latent]


def _has_arrays(assumptions: Assumptions) -> bool:
    """Whether a model is more than one number or class in each row, whose slots come straight from the unknowns."""
    likelihood, (response, *others) = assumptions.likelihood, assumptions.observations
    labelled_summaries = likelihood.has_summaries and any(operand.labels for operand in likelihood.operands)
    # A covariance of random effects stays out of the module, whose kernels then serve as they do for plain weights.
    read = {one for operand in likelihood.operands for one in operand.unknowns}
    unknowns = [one for one in assumptions.unknowns if one.symbol in read or not _effects(assumptions)]
    constrained = any(unknown.simplex or unknown.covariance for unknown in unknowns)
    return bool(others or is_vector(response) or constrained or labelled_summaries or likelihood.inner_slots)


class Structure:
    """The solvers see only its `traits`."""

    has_arrays = False

    def __init__(self, model: DerivedModel) -> None:
        self.derivation, self.modules, self.module = model.derivation, model.modules, model.modules.draft()
        self.assumptions = assumptions = model.derivation.assumptions
        self.layout, self.body, likelihood = Layout(self.derivation), self.derivation.data.body, assumptions.likelihood
        self.slots, self.operands, self.variables = likelihood.slots, assumptions.operands, likelihood.variables
        designs = [row for row in assumptions.rows if row not in assumptions.latent]
        self.rows, self.width_names = [row.name for row in designs], [over_columns(row).size.name for row in designs]
        self.scalars = [unknown.symbol.name for unknown in assumptions.unknowns if unknown.is_scalar]
        self.likelihood_constants = [constant.symbol.name for constant in assumptions.likelihood_constants]
        self.checked = [factor.variable.name for factor in assumptions.seen] + self.likelihood_constants
        if len(assumptions.seen) < len(assumptions.observed) and not self.layout.latent_class:
            self.checked = []  # the module's check would need each row's latent values
        # A class that only softmax or cutpoints read keeps its numbers, which must count from 0.
        labels = (one for one in assumptions.labels if self.has_arrays or one.symbol != assumptions.response)
        self.indices = tuple(one.symbol.name for one in labels if one.symbol not in assumptions.latent)
        classes = (one for one in assumptions.observations if one.levels and one.symbol != assumptions.response)
        self.classified = next((one.symbol.name for one in classes), None)
        self.data_constants = [constant.symbol.name for constant in self.layout.data_constants]
        self.penalty_constants = [constant.symbol.name for constant in self.layout.penalty_constants]
        self.lambdas = {self.layout.names(lam): self.derivation.lambdas[lam] for lam in self.layout.lambdas}
        self.lambda_constants = {
            name: sorted(symbol.name for symbol in expr.free_symbols - {ROW_COUNT})
            for name, expr in self.lambdas.items()
        }
        self.priors = Priors(self.layout, list(self.lambdas))
        self.penalized = frozenset(prior.variable.name for prior in assumptions.priors)
        self.in_priors = frozenset(
            one.name for prior in assumptions.priors for slot in prior.slots for one in slot.map.unknowns
        )
        self.stated_intercepts = {weights.name: scalar.name for weights, scalar in assumptions.intercepts.items()}
        self.based_rows = tuple(
            slot.row.name for slot in self.slots if slot.row and slot.unknown in assumptions.intercepts
        )
        self.effects = _effects(assumptions)
        self.has_classes = likelihood.has_summaries and not self.has_arrays
        self.elementwise = not (self.has_classes or self.has_arrays)
        self.is_bilinear = not all(operand.affine for operand in self.operands)
        self.has_cutpoints = any(unknown.increasing for unknown in assumptions.unknowns)
        self.corners = Corners(self.derivation, self.elementwise)
        self._row_formulas: dict[tuple[sp.Expr, Any], Formula] = {}

    @cached_property
    def traits(self) -> LossTraits:
        response, eta = self.assumptions.response_domain, self.main_slots[0].symbol
        shaping, curves, convex = self._shaping, self._curves(), self._is_convex()
        nonlinear = bool(shaping - set(self.dispersions)) and any(
            shaping & set(curve.unknowns) for curve in curves if not convex or len(curve.unknowns) > 1
        )
        columns = [item.symbol for item in self.assumptions.likelihood_constants if item.per_row and nonlinear]
        switches = self.corners.switches()
        straight = len(self.main_slots) == 1 and bool(switches) and derivative(derivative(self.body, eta), eta) == 0
        return LossTraits(
            discrete=response.discrete,
            finite_outcomes=bool(response.values),
            elementwise=self.elementwise,
            slot_unknowns=tuple(slot.unknown.name for slot in self.slots),
            predictors=tuple(at for at, slot in enumerate(self.slots) if slot.is_predictor),
            has_design=bool(self.rows),
            indexed=bool(self.indices),
            symmetric=self.is_bilinear,
            units=self._units(self.assumptions.response),
            column_units={column.name: self._units(column) for column in columns},
            quadratic=self._is_quadratic,
            piecewise_linear=straight,
            convex=convex,
            plain=convex and not shaping,
            nonlinear=nonlinear,
            has_moving_support=self.corners.has_moving_support(),
            switches=switches,
            edges=tuple(Edge(self.row_formula(gap, order=1), *about) for gap, about in self.corners.gaps.items()),
            curves=curves,
            dispersions=tuple(self.dispersions),
            locations=self._location_unknowns(),
            shaping=shaping,
            moving_corners=self._unknowns_in([*self.corners.lines, *self.corners.gaps]),
            bounded=frozenset(self.corners.bounds),
            penalized=self.penalized,
            in_priors=self.in_priors,
            lambda_covers=self._lambda_covers,
            prior_curvature_varies=self.priors.curvature_varies,
            scale=self.scale,
            dispersion=self._dispersion if self._dispersion_formula else None,
            closed_form=self._closed_form
            if hasattr(self.module, "solve") and not (self.rows or self.indices)
            else None,
        )

    @property
    def _lambda_covers(self) -> dict[str, str]:
        names = dict(zip(self.derivation.lambdas, self.lambdas, strict=True))
        weighed = (term for term in self.derivation.penalties if term.coefficient in names)
        return {names[term.coefficient]: term.factor.variable.name for term in weighed}

    def scale(self, total_weight: float) -> float:
        """What multiplies the data term in J."""
        return evaluated(self.derivation.data.coefficient, {}, total_weight)

    def row_formula(self, expr: sp.Expr, order: int = 0) -> Formula:
        """The code for a formula of each row, generated once."""
        if (expr, order) not in self._row_formulas:
            ranges = self.modules.survey.ranges if expr == self.layout.mean and not order else {}
            self._row_formulas[expr, order] = generated(self.derivation, expr, order, ranges=ranges)
        return self._row_formulas[expr, order]

    def element_formula(self, expr: sp.Expr, inputs: tuple[sp.Symbol, ...]) -> Formula:
        """The same for a formula of these arrays alone, with no derivatives."""
        if (expr, inputs) not in self._row_formulas:
            self._row_formulas[expr, inputs] = generated(self.derivation, expr, 0, inputs, inputs=inputs)
        return self._row_formulas[expr, inputs]

    def _closed_form(self, rows: Rows, numbers: Mapping[str, Any], lambdas: Mapping[str, float]) -> np.ndarray:
        known = {**numbers, **rows.constants}
        constants = [known[constant.symbol.name] for constant in self.layout.objective_constants]
        weights = {self.layout.names.ours("weights"): rows.weights}
        return self.module.solve(rows.y, *constants, *lambdas.values(), **weights)

    # The roles of the unknowns

    @cached_property
    def dispersions(self) -> list[str]:
        scalars = (slot.symbol for slot in self.slots if slot.is_shared)
        return [scalar.name for scalar in scalars if is_dispersion(self.derivation, scalar)]

    @cached_property
    def _dispersion_formula(self) -> tuple[sp.Symbol, sp.Expr] | None:
        lone = len(self.dispersions) == 1 and self.dispersions[0] not in self.in_priors
        return dispersion_estimate(self.derivation, self._symbol(self.dispersions[0])) if lone else None

    def _dispersion(self, numbers: Mapping[str, Any], mean_loss: float) -> float:
        assert self._dispersion_formula is not None
        mean, estimate = self._dispersion_formula
        return evaluated(estimate, {**numbers, mean.name: mean_loss})

    @cached_property
    def _added_slots(self) -> dict[sp.Symbol, Slot]:
        """Each b of `w @ x + b` that matters only through that sum, with the predictor's slot."""
        found, likelihood = {}, self.assumptions.likelihood
        formulas = [*likelihood.law.expressions, *(need.expr for need in likelihood.requirements)]
        for weights, scalar in self.assumptions.intercepts.items():
            if not (self.elementwise and scalar.name in self.scalars):
                continue
            predictor, *others = (slot for slot in self.slots if slot.unknown == weights)
            shifted = (sp.expand_mul(expr.xreplace({predictor.symbol: predictor.symbol - scalar})) for expr in formulas)
            if not others and not any(expr.has(scalar) for expr in shifted):
                found[scalar] = predictor
        return found

    @cached_property
    def _absorbed_slots(self) -> dict[sp.Symbol, Slot]:
        """Those with no prior and no ends, for which the weights' own intercept can stand."""
        domains = self.assumptions.domains
        return {b: slot for b, slot in self._added_slots.items() if domains[b] == REAL and b.name not in self.in_priors}

    @cached_property
    def absorbed(self) -> dict[str, str]:
        """The name of each of those, with that of its weights."""
        return {scalar.name: slot.unknown.name for scalar, slot in self._absorbed_slots.items()}

    @cached_property
    def main_slots(self) -> list[Slot]:
        """Those that the first stage of a fit moves."""
        return [slot for slot in self.slots if slot.symbol.name not in (*self.dispersions, *self.absorbed)]

    @cached_property
    def main_loss(self) -> Formula:
        """`row_loss`, with the likelihood's constants, and with derivatives in the main slots alone."""
        moving = [slot.symbol for slot in self.main_slots]
        needs = [need for need in self.assumptions.likelihood.constraints if need.free_symbols & set(moving)]
        return generated(self.derivation, self.body, 2, moving, needs)

    @cached_property
    def _shaping(self) -> frozenset[str]:
        arguments = self.assumptions.likelihood.law.expressions
        alone = {value.name for value in arguments if value.is_Symbol}
        return frozenset(self.scalars).difference(alone, (scalar.name for scalar in self._added_slots))

    def _location_unknowns(self) -> frozenset[str]:
        placeholders = {side * gap: sp.Dummy() for gap in self._locations for side in (1, -1)}
        density = self.assumptions.likelihood.density.xreplace(placeholders)
        return self._unknowns_in(self._locations) - self._unknowns_in([density])

    def _units(self, measured: sp.Symbol) -> dict[int, Unit]:
        absorbed = {scalar: slot.symbol for scalar, slot in self._absorbed_slots.items()}
        with np.errstate(all="ignore"):
            return slot_units(self.assumptions, self.module, measured, absorbed) if self.elementwise else {}

    @cached_property
    def class_scores(self) -> dict[str, int]:
        """The unknowns to which one number can be added in every class, as softmax's can, with the axis of classes."""
        found, by_name = {}, {one.symbol: one for one in self.assumptions.unknowns}
        for factor, variable in zip(self.assumptions.observed, self.assumptions.observations, strict=True):
            is_soft = variable.simplex and not factor.law.is_likelihood
            classes = variable.plates[-1] if is_soft else variable.levels
            summaries = (slot.map for slot in (*factor.slots, *factor.inner_slots) if slot.is_summary)
            scores = (source for summary in summaries for source in summary.inputs if source.affine)
            for unknown in (by_name[symbol] for source in scores for symbol in source.unknowns):
                if classes in unknown.plates and unknown.domain == REAL and not unknown.simplex:
                    found[unknown.symbol.name] = unknown.plates.index(classes)
        return found

    # The shape of a row's loss

    @cached_property
    def _is_quadratic(self) -> bool:
        slot, *others = self.main_slots
        if others or not (slot.is_predictor and slot.map.affine) or self.corners.gaps:
            return False
        return constant_curvature(self.derivation.data, slot, self.assumptions.knowledge) is not None

    def _is_convex(self) -> bool:
        if self._is_quadratic or self.has_classes:
            return True
        main = [slot for slot in self.slots if slot.is_predictor] or self.main_slots
        if len(main) == 1:
            return main[0].map.affine and convexity(self.derivation.data, self.assumptions, *main) != "not convex"
        affine = all(slot.is_predictor and slot.map.affine for slot in main)
        return affine and convexity(self.derivation.data, self.assumptions, *main) == "convex"

    @cached_property
    def scores_are_log_odds(self) -> bool:
        """Whether a class's nll is the same function of the row's scores for every class, less its own score."""
        operand, *others = self.operands
        if others or self.likelihood_constants or not (operand.per_row and operand.along == OVER_CLASSES):
            return False
        scores = np.array([0.3, -1.1, 2.0, 0.7])
        return bool(np.ptp(self.module.nll(np.arange(4), np.tile(scores, (4, 1))) + scores) < 1e-12)

    # Residuals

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

    def _curves(self) -> tuple[Curve, ...]:
        if self.has_classes or self.indices:
            return ()
        mean = self.centres.stated_mean
        expected = [] if mean is None else [self.assumptions.response - mean]
        bare = set(self.assumptions.likelihood.law.expressions)
        found = []
        for residual in self._locations or expected:
            slots = [slot for slot in self.slots if slot.symbol in symbols_of(residual) - self._absorbed_slots.keys()]
            slots = [slot for slot in slots if slot.is_predictor or slot.symbol not in bare]
            linear: list[sp.Symbol] = []
            for slot in slots:
                if not symbols_of(derivative(residual, slot.symbol)) & {*linear, slot.symbol}:
                    linear.append(slot.symbol)
            if slots:
                names = tuple(dict.fromkeys(slot.unknown.name for slot in slots))
                code = partial(self.row_formula, residual, order=1)
                found.append(Curve(code, names, tuple(sorted(self._unknowns_in(linear)))))
        return tuple(found)

    def _unknowns_in(self, exprs: Iterable[sp.Expr]) -> frozenset[str]:
        used = frozenset().union(*map(symbols_of, exprs))
        return frozenset(one.name for slot in self.slots if slot.symbol in used for one in slot.map.unknowns)

    def _symbol(self, name: str) -> sp.Symbol:
        return next(unknown.symbol for unknown in self.assumptions.unknowns if unknown.symbol.name == name)


class ArrayStructure(Structure):
    """Vector responses, several observed variables, simplices and covariances. The module sums their objective."""

    has_arrays = True

    @cached_property
    def dispersions(self) -> list[str]:
        return []

    @cached_property
    def traits(self) -> LossTraits:
        return LossTraits(
            elementwise=False,
            arrays=True,
            discrete=self.assumptions.response_domain.discrete,
            convex=all(convexity(term, self.assumptions) == "convex" for term in self.derivation.terms),
            penalized=self.penalized,
            in_priors=self.in_priors,
            lambda_covers=self._lambda_covers,
            prior_curvature_varies=self.priors.curvature_varies,
            scale=self.scale,
        )
