"""A law as numeric functions of a response and of each row's parameters, generated from its own formulas."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import sympy as sp
from scipy.integrate import tanhsinh

from whyloss.codegen.loading import load_module
from whyloss.codegen.targets.numpy_target import formula_module
from whyloss.codegen.targets.plan import Plan
from whyloss.derive.base.deadline import bounded
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.laws import Law
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.accumulated import Accumulated
from whyloss.derive.symbolic.calculus import switches
from whyloss.derive.symbolic.domains import Domain, Requirement
from whyloss.derive.symbolic.functions import Auxiliary

_CUTS = np.array([[0.0], [1.0], [6.0], [600.0]])  # distances in log y
Table = np.ndarray  # a line for each parameter, and a column for each row


class RowLaw(ABC):
    """Each function takes a response for each column of a table of parameters, and gives a number for each."""

    is_discrete: bool
    has_quick_tails = True  # or else each is a quadrature of its own
    has_mass_at_infinity = False

    @abstractmethod
    def ends(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value that each row can take."""

    @abstractmethod
    def log_density(self, y: np.ndarray, table: Table) -> np.ndarray:
        """At an atom it is the log of the mass. It is smooth between whole numbers, so that sums can be integrals."""

    @abstractmethod
    def log_tail(self, y: np.ndarray, table: Table, upper: bool) -> np.ndarray:
        """log P(Y > y) if `upper`, and otherwise log P(Y ≤ y)."""

    def stated_mean(self, table: Table) -> np.ndarray | None:
        """The formula's value, whether or not the mean exists."""
        return None

    def atoms(self, table: Table) -> list[np.ndarray]:
        """Where a density has point masses beside it."""
        return []

    def kinks(self, table: Table) -> list[np.ndarray]:
        return []


class TabledLaw(RowLaw):
    """Finitely many outcomes, whose probabilities are the lines of the table."""

    is_discrete = True

    def __init__(self, outcomes: Sequence[float]) -> None:
        if any(outcome != round(outcome) for outcome in outcomes):
            raise WhylossError('These outcomes are not whole numbers. Use predict(kind="probabilities").')
        self._outcomes = np.array(outcomes)[:, None]

    def ends(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        return np.full(table.shape[1], self._outcomes.min()), np.full(table.shape[1], self._outcomes.max())

    def log_density(self, y: np.ndarray, table: Table) -> np.ndarray:
        return np.log(np.sum(table, axis=0, where=self._outcomes == y))

    def log_tail(self, y: np.ndarray, table: Table, upper: bool) -> np.ndarray:
        return np.log(np.sum(table, axis=0, where=(self._outcomes > y) == upper))


class GeneratedLaw(RowLaw):
    """The table holds the model's slots and then its constants. A function is generated when it is first called."""

    def __init__(self, derivation: Derivation, law: Law) -> None:
        assumptions = derivation.assumptions
        self.derivation, self.law, self.is_discrete = derivation, law, law.support.discrete
        self.symbols = [slot.symbol for slot in assumptions.likelihood.slots]
        self.symbols += [constant.symbol for constant in assumptions.likelihood_constants]
        support = law.support
        self.has_mass_at_infinity = law.has_mass_at_infinity
        self._lower, self._upper = sp.Min(support.lower, *support.also), sp.Max(support.upper, *support.also)
        # The response's own symbol would bring along all that is known of the observed data, such as its censoring.
        self._y = Auxiliary("at", **support.symbol("at").assumptions0)
        self._between = Domain(self._lower, self._upper, True, True, support.integer) if support.also else support
        self._functions: dict[sp.Expr, Callable[..., tuple[np.ndarray, ...]]] = {}

    def value(self, expr: sp.Expr, table: Table, y: np.ndarray | float = np.nan) -> np.ndarray:
        """Any formula in the slots and the constants."""
        if expr.is_number:
            return np.full(table.shape[1], float(expr))
        if expr in self.symbols:
            return table[self.symbols.index(expr)]
        if expr not in self._functions:
            self._functions[expr] = bounded(lambda: self._generated(expr), "Writing this distribution's functions")
        return np.full(table.shape[1], self._functions[expr](y, *table)[0], float)

    def _generated(self, expr: sp.Expr) -> Callable[..., tuple[np.ndarray, ...]]:
        plan, needs = Plan(self.derivation, None, {}), (Requirement(self._y, self._between, "the response"),)
        factor = replace(self.derivation.assumptions.likelihood, requirements=needs if expr.has(self._y) else ())
        formula = plan.formula("formula", "A formula of each row", expr, factor, [self._y, *self.symbols])
        # Shapes that no predictor moves can then come from SciPy's incomplete functions.
        moving = [self._y, *(slot.symbol for slot in factor.slots if slot.is_predictor)]
        try:
            source = formula_module(plan, formula, (0,), moving)
        except WhylossError:  # a sum's limits cannot move, but only its value is wanted
            source = formula_module(plan, formula, (0,), [])
        module = load_module(source, "numpy")
        function: Callable[..., tuple[np.ndarray, ...]] = module.formula
        return function

    def _holds(self, domain: Domain, values: np.ndarray, table: Table) -> np.ndarray:
        if domain.values:
            return np.isin(values, [float(value) for value in domain.values])
        lower, upper = self.value(domain.lower, table), self.value(domain.upper, table)
        above = (values > lower) | ((values == lower) & domain.lower_closed)
        below = (values < upper) | ((values == upper) & domain.upper_closed)
        return (above & below) | np.isin(values, [float(point) for point in domain.also])

    def refuse_invalid(self, table: Table) -> None:
        """New rows may take a parameter out of its domain, as a negative rate or exposure does."""
        for need in self.law.requirements(self._y):
            if not need.expr.has(self._y) and need.free_symbols <= set(self.symbols):
                values = self.value(need.expr, table)
                holds = self._holds(need.domain, values, table)
                if need.domain.integer:
                    holds &= values == np.floor(values)
                if not holds.all():
                    row = int(np.argmin(holds))
                    raise WhylossError(
                        f"At index {row}, {need.label} is {values[row]:g}, and must be {need.domain.phrase}. "
                        "The model gives that row no distribution, so leave it out."
                    )

    def ends(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        return self.value(self._lower, table), self.value(self._upper, table)

    @cached_property
    def _density(self) -> sp.Expr:
        return self.law.density(self._y)

    def log_density(self, y: np.ndarray, table: Table) -> np.ndarray:
        inside, found = self._holds(self.law.support, y, table), np.full(len(y), -np.inf)
        if inside.any():
            found[inside] = self.value(sp.log(self._density), table[:, inside], y[inside])
        return found

    @cached_property
    def _tails(self) -> tuple[sp.Expr, sp.Expr] | None:
        """None where the density is itself a series, so that only its numbers can be integrated."""
        tails = self.law.tails_anywhere if self.law.support.also else self.law.tails
        try:
            return bounded(lambda: tails(self._y), "Finding this distribution's CDF")
        except WhylossError:
            if self.is_discrete or (self._lower, self._upper) != (0, sp.oo) or self.law.mean is None:
                raise
            return None

    @cached_property
    def has_quick_tails(self) -> bool:  # type: ignore[override]
        return self._tails is not None and not any(tail.has(Accumulated) for tail in self._tails)

    def _integrated_tail(self, y: np.ndarray, table: Table, upper: bool) -> np.ndarray:
        """On the half-line. The tail that leads away from the mean is integrated in log y; the other is the rest."""
        is_above = y > self.value(self.law.mean, table)
        sides, rows = np.where(is_above, 1.0, -1.0), np.arange(len(y))

        def integrand(distance: np.ndarray, at: np.ndarray) -> np.ndarray:
            distance, at = np.broadcast_arrays(distance, at.astype(int))
            points = (y[at] * np.exp(sides[at] * distance)).ravel()
            found = np.exp(self.log_density(points, table[:, at.ravel()])) * points
            return np.where(np.isnan(found) & (distance.ravel() > 1), 0.0, found).reshape(distance.shape)

        pieces = tanhsinh(integrand, _CUTS[:-1], _CUTS[1:], args=(rows,), rtol=1e-10, atol=1e-17, maxlevel=7)
        total = pieces.integral.sum(axis=0)
        tail = np.where(pieces.error.sum(axis=0) <= 1e-8 * total + 1e-16, total, np.nan)
        if self._atoms:
            tail += np.where(is_above, 0.0, np.exp(self.log_density(np.zeros(len(y)), table)))
        return np.where(is_above == upper, np.log(tail), np.log1p(-tail))

    def log_tail(self, y: np.ndarray, table: Table, upper: bool) -> np.ndarray:
        lowest, highest = self.ends(table)
        y = np.floor(y) if self.is_discrete else y
        has_mass_at_lowest = self.is_discrete or self._lower in self._atoms
        before, after = (y < lowest) if has_mass_at_lowest else (y <= lowest), y >= highest
        before |= y == -np.inf
        found, between = np.where(before == upper, 0.0, -np.inf), ~before & ~after
        if between.any() and self._tails is None:
            found[between] = self._integrated_tail(y[between], table[:, between], upper)
        elif between.any() and self._tails is not None:
            found[between] = self.value(sp.log(self._tails[upper]), table[:, between], y[between])
        return found

    def stated_mean(self, table: Table) -> np.ndarray | None:
        mean = self.law.mean
        return None if mean is None or mean.has(sp.nan) else self.value(mean, table)

    @cached_property
    def _atoms(self) -> list[sp.Expr]:
        return [] if self.is_discrete else self.law.atoms

    def atoms(self, table: Table) -> list[np.ndarray]:
        return [self.value(place, table) for place in self._atoms]

    def kinks(self, table: Table) -> list[np.ndarray]:
        """The zeros of those switches that are linear in the response."""
        places = []
        for switch in switches(self._density, frozenset({self._y})):
            if not (rate := switch.diff(self._y)).has(self._y):
                places.append(self.value(-switch.xreplace({self._y: 0}) / rate, table))
        return places
