"""Check at 50 digits whatever a document shows beyond the steps: rearranged terms, derivatives and solutions."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from typing import Any

import sympy as sp

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.steps.rules import FailedStep
from whyloss.derive.steps.step_checks import DIGITS
from whyloss.derive.symbolic.calculus import switches
from whyloss.derive.symbolic.cases import Case, Test, cases_of
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Values

WORKING_DIGITS = DIGITS + 40
_MOST_DIGITS = 1_200
_FEWEST_POINTS, _DRAWS = 3, 40


def require_close(shown: Any, exact: Any, what: str) -> None:
    if shown != exact and not abs(shown - exact) <= (1 + abs(exact)) * mp.mpf(10) ** -DIGITS:
        raise FailedStep(
            f"{what} failed its check: {mp.nstr(shown, 12)} stands where {mp.nstr(exact, 12)} should. "
            "Please report the model."
        )


def slope_at(values: Mapping[sp.Symbol, Any], x: sp.Symbol, formulas: Callable[[Any], list[Any]]) -> list[Any]:
    """Central differences, which owe nothing to symbolic differentiation. `formulas` gives their values at a point."""
    step = mp.mpf(10) ** -(mp.dps // 3)
    ahead, behind = (formulas({**values, x: mp.mpf(values[x]) + sign * step}) for sign in (1, -1))
    return [(a - b) / (2 * step) for a, b in zip(ahead, behind, strict=True)]


def _carefully(check: Callable[[], None]) -> bool:
    """Run a check; again with far more digits if it fails, since a model's numbers may be as small as 1e-300.

    False if the formulas have no value at the point.
    """
    try:
        try:
            with mp.workdps(WORKING_DIGITS):
                check()
        except FailedStep:
            with mp.workdps(_MOST_DIGITS):
                check()
    except Undefined:
        return False
    return True


def _at_each(points: Iterable[Values], check: Callable[[Values], None], what: str) -> None:
    if not sum(_carefully(partial(check, values)) for values in points):
        raise FailedStep(f"{what} has no value where the density has one. Please report the model.")


def _vanishes(expr: sp.Expr, point: Point) -> bool:
    with suppress(Undefined):  # it belongs to another case
        return bool(point(expr) == 0)
    return False


class SpotChecker:
    """Seeded points at which every density is positive, with each case of the densities among them if it is found."""

    def __init__(self, assumptions: Assumptions) -> None:
        self.assumptions = assumptions

    @cached_property
    def points(self) -> list[Values]:
        densities = [factor.density for factor in self.assumptions.factors]
        y, labels = self.assumptions.response, self.assumptions.response_domain.values
        cases = [*cases_of(sp.Tuple(*densities)), *(Case((Test(sp.Eq(y, label), True),)) for label in labels)]
        sampler = self.assumptions.sampler(seed=1)
        free = sorted(sampler.domains, key=lambda symbol: symbol not in self.assumptions.variables)

        kinks = switches(sp.Tuple(*densities), self.assumptions.variables)

        def usable(values: Values) -> bool:
            """A kink has no derivative to check."""
            point = Point(values)
            with suppress(Undefined):
                sizeable = sampler.allows(values) and all(1e-200 < point(density) < mp.inf for density in densities)
                return sizeable and not any(_vanishes(kink, point) for kink in kinks)
            return False

        with mp.workdps(WORKING_DIGITS):
            found = list(islice(filter(usable, (sampler.draw() for _ in range(_DRAWS))), _FEWEST_POINTS))
            for case in cases:
                if not any(map(case.holds, found)) and not case.is_ruled_out(self.assumptions.knowledge):
                    reached = (case.reached(start, free, usable) for start in found[:_FEWEST_POINTS])
                    found += islice(filter(None, reached), 1)
        return [values | {ROW_COUNT: 3.0} for values in found or [sampler.draw()]]

    def equal(self, shown: sp.Expr, original: sp.Expr, what: str) -> None:
        def check(values: Values) -> None:
            point = Point(values)
            require_close(point(shown), point(original), what)

        if shown != original:
            _at_each(self.points, check, what)

    def slopes(self, claims: Iterable[tuple[sp.Expr, sp.Symbol, sp.Expr]], points: list[Values] | None = None) -> None:
        """Each claim is (formula, x, its derivative in x)."""
        by_variable: dict[sp.Symbol, list[tuple[sp.Expr, sp.Expr]]] = {}
        for formula, x, slope in claims:
            by_variable.setdefault(x, []).append((formula, slope))

        def evaluate(pairs: list[tuple[sp.Expr, sp.Expr]], values: Values) -> list[Any]:
            point = Point(values)
            return [point(formula) for formula, _ in pairs]

        def check(values: Values) -> None:
            point = Point(values)
            for x, pairs in by_variable.items():
                for (_, slope), exact in zip(pairs, slope_at(values, x, partial(evaluate, pairs)), strict=True):
                    require_close(point(slope), exact, f"The derivative in {x}")

        _at_each(points or self.points, check, "A derivative")
