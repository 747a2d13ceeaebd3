"""Numerical checks that a definition is a distribution, and that its formulas agree."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.distributions.definition import Definition
from whyloss.derive.symbolic.calculus import switches, symbols_of
from whyloss.derive.symbolic.precise import Point, TooLarge, Undefined
from whyloss.derive.symbolic.sampling import Sampler, Values

PARAMETER_SETS = 4
TOLERANCE = 1e-6
_BITS = 100
_MOST_TERMS = 2_000


def check_definition(
    definition: Definition, density: sp.Expr, normalized: bool, mass_at_infinity: bool = False
) -> None:
    for values in _parameter_sets(definition):
        measure = Measure(definition, density, values)
        total = measure.mass()
        least = 0 if mass_at_infinity else 1 - TOLERANCE
        if normalized and not least <= total <= 1 + TOLERANCE:
            verb = "sums" if definition.support.discrete else "integrates"
            raise WhylossError(
                f"the density {verb} to {total:.7g} over {definition.support}{measure.where}, not to 1. "
                "Correct the formula or the support, or set normalized = false if a factor is left out on purpose. "
                "For mass at infinity, give the survival function and the support (0, inf]."
            )
        for key, formula in definition.formulas.items():
            if key != "density":
                measure.compare(key, formula)
    if definition.mean is not None and normalized and not mass_at_infinity:
        _check_mean(definition, density)


def check_tail(definition: Definition, density: sp.Expr, key: str, formula: sp.Expr) -> None:
    for values in _parameter_sets(definition):
        Measure(definition, density, values).compare(key, formula)


def parameters_in_missing_factor(definition: Definition, density: sp.Expr) -> frozenset[sp.Symbol]:
    """The parameters that change the density's total, or all of them where the total is not finite."""
    sampler, found = Sampler(definition.parameters, seed=1), set()
    for values in _parameter_sets(definition):
        total = Measure(definition, density, values).mass()
        for parameter in definition.parameters:
            moved = sampler.draw({other: value for other, value in values.items() if other != parameter})
            if not abs(Measure(definition, density, moved).mass() - total) <= TOLERANCE * total:
                found.add(parameter)
    return frozenset(found)


def _parameter_sets(definition: Definition) -> list[Values]:
    sampler = Sampler(definition.parameters)
    return [sampler.draw() for _ in range(PARAMETER_SETS if definition.parameters else 1)]


def _check_mean(definition: Definition, density: sp.Expr) -> None:
    for values in _parameter_sets(definition):
        measure = Measure(definition, density, values)
        try:
            claimed = float(Point(values)(definition.mean))
        except Undefined:
            continue
        # Where the far tail still carries weight the mean may not exist, and the formula makes no claim.
        if measure.has_light_tails():
            actual = measure.mass(weight=lambda y: y)
            if not abs(actual - claimed) <= 100 * TOLERANCE * max(1, abs(actual)):
                raise WhylossError(
                    f"mean gives {claimed:.7g}{measure.where}, but the density has mean {actual:.7g}. Correct it."
                )


class Measure:
    """A density at one set of parameter values."""

    def __init__(self, definition: Definition, density: sp.Expr, values: Values) -> None:
        self.definition, self.density, self.values = definition, density, values
        self.where = " at " + ", ".join(f"{name} = {value:g}" for name, value in values.items()) if values else ""
        with mp.workprec(_BITS):
            self._base = Point(values)
            self.lower, self.upper = (
                float(self._base(end)) for end in (definition.support.lower, definition.support.upper)
            )
        self._densities: dict[Any, Any] = {}

    def at(self, formula: sp.Expr, y: Any) -> Any:
        variable = self.definition.variable
        if abs(y) > 1e6:  # Γ(y + a)/Γ(y) cancels as many digits as y has
            with mp.workprec(_BITS + 2 * min(mp.mag(y), 1_100)):
                return Point({**self.values, variable: y})(formula)
        with mp.workprec(_BITS):
            self._base = self._base.moved({variable: y}, lambda expr: variable not in symbols_of(expr))
            return self._base(formula)

    def _density(self, y: Any) -> Any:
        if y not in self._densities:
            try:
                value = self.at(self.density, y)
            except Undefined as error:
                inside = self.definition.support.discrete or self.lower < y < self.upper
                if inside and 1e-9 < abs(y) < 1e3 and not isinstance(error, TooLarge):
                    raise self._refusal("has no real value", y) from None
                value = 0.0  # any mass that is lost here shows in the total
            if value < -1e-25:
                raise self._refusal(f"is negative ({float(value):.3g})", y)
            self._densities[y] = value
        return self._densities[y]

    def _refusal(self, what: str, y: float) -> WhylossError:
        return WhylossError(
            f"the density {what} for {self.definition.variable} = {float(y):.6g}{self.where}. "
            "Correct the formula, the support or the parameters' domains."
        )

    def has_light_tails(self) -> bool:
        return all(y * y * self._density(y) < 1e-8 for y in (-1e6, 1e6) if self.lower < y < self.upper)

    def mass(self, up_to: float = math.inf, weight: Callable[[float], float] = lambda y: 1.0) -> float:
        support, upper = self.definition.support, min(self.upper, up_to)

        def term(y: Any) -> Any:
            return weight(y) * self._density(y)

        if support.values:
            return math.fsum(term(float(value)) for value in support.values if value <= upper)
        if support.integer:
            start = self.lower if math.isfinite(self.lower) else min(upper, 0)
            return _series(term, start, upper, 1) + _series(term, start - 1, self.lower, -1)
        edges = sorted({self.lower, upper, *(y for y in self._landmarks() if self.lower < y < upper)})
        atoms = self.definition.atoms.items()
        at_points = [weight(float(place)) * self.at(mass, 0) for place, mass in atoms if place <= upper]
        return math.fsum([*at_points, *(_integral(term, *piece) for piece in pairwise(edges))])

    def _landmarks(self) -> list[float]:
        """Where to cut the integral: at the kinks, and wherever a parameter may have put the bulk."""
        marks = [0.0, 1.0, *self.values.values()]
        for switch in switches(self.density, frozenset({self.definition.variable})):
            try:
                first, second = float(self.at(switch, 1.0)), float(self.at(switch, 2.0))
                marks.append(float(f"{1 + first / (first - second):.14g}"))  # the zero, if the switch is linear
            except ArithmeticError:
                continue
        return marks

    def compare(self, key: str, formula: sp.Expr) -> None:
        """Check a CDF, survival function or hazard against the density."""
        variable, support = self.definition.variable, self.definition.support
        sampler = Sampler({variable: support})
        for y in (sampler.draw(self.values)[variable] for _ in range(3)):
            below = self.mass(y)
            if key == "hazard":
                at_risk = 1 - below + support.discrete * self._density(y)
                if at_risk < 1e-2:
                    continue
                expected = float(self._density(y) / at_risk)
            else:
                expected = below if key == "cdf" else 1 - below
            try:
                given = float(self.at(formula, y))
            except Undefined:
                given = math.nan
            if not abs(given - expected) <= TOLERANCE * max(1, abs(expected)):
                raise WhylossError(
                    f"{key} gives {given:.7g} for {variable} = {y:g}{self.where}, but the density implies "
                    f"{expected:.7g}. Correct one of the two, or the support."
                )


def _integral(function: Callable[[Any], Any], lower: float, upper: float) -> float:
    """Towards 0 and towards infinity, the variable is eᵗ: a power law then decays exponentially."""
    if math.isinf(lower) or math.isinf(upper):
        end, sign = (lower, 1) if math.isfinite(lower) else (upper, -1)
        return _decaying(lambda t: function(end + sign * mp.expm1(t)) * mp.exp(t))
    if lower == 0:
        return _decaying(lambda t: function(upper * mp.exp(-t)) * upper * mp.exp(-t))
    return _quadrature(function, lower, upper)


def _decaying(function: Callable[[Any], Any]) -> float:
    total = 0.0
    for start, stop in pairwise((0, 1, 4, 12, 40, 150, 700, math.inf)):
        if start >= 12 and abs(function(start)) < 1e-11 and abs(function(start + 1)) <= abs(function(start)):
            break
        total += _quadrature(function, start, stop)
    return total


def _quadrature(function: Callable[[Any], Any], lower: float, upper: float) -> float:
    from scipy.integrate import quad  # slow to import, and only users' definitions need it

    with warnings.catch_warnings(action="ignore"):
        return float(quad(lambda x: float(function(x)), lower, upper, epsabs=1e-9, epsrel=1e-9, limit=100)[0])


def _series(term: Callable[[float], float], start: float, stop: float, step: int) -> float:
    """Σ term over the integers from start to stop. A slow tail is summed as an integral (the midpoint rule)."""
    total, y = 0.0, start
    while (stop - y) * step >= 0:
        value = float(term(y))
        total += value
        if abs(y - start) > 50 and abs(value) < 1e-14 * abs(total) and abs(term(2 * y)) <= abs(value):
            break
        if abs(y - start) >= _MOST_TERMS:
            return total + _integral(term, *sorted((y + step / 2, stop + step / 2)))
        y += step
    return total
