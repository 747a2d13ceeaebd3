"""Check at 50 digits whatever a document shows beyond the steps: rearranged terms, derivatives and solutions."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import mpmath as mp
import sympy as sp

from whyloss.derive.assumptions import Assumptions
from whyloss.derive.calculus import symbols_of
from whyloss.derive.closed_form import Estimate
from whyloss.derive.derivation import Derivation
from whyloss.derive.precise import Point, Undefined
from whyloss.derive.rules import FailedStep
from whyloss.derive.sampling import Values
from whyloss.derive.step_checks import DIGITS, Instance
from whyloss.derive.totals import ROW_COUNT

WORKING_DIGITS = DIGITS + 40
_STEP = "1e-30"
_FEWEST_POINTS, _DRAWS = 3, 40


def require_close(shown: Any, exact: Any, what: str, size: Any = 0) -> None:
    if not abs(shown - exact) <= (1 + abs(exact) + abs(size)) * mp.mpf(10) ** -DIGITS:
        raise FailedStep(
            f"{what} failed its check: {mp.nstr(shown, 12)} stands where {mp.nstr(exact, 12)} should. "
            "Please report the model."
        )


def slope_at(values: Mapping[sp.Symbol, Any], x: sp.Symbol, formulas: Sequence[sp.Expr]) -> list[Any]:
    """Central differences, which owe nothing to symbolic differentiation."""
    step = mp.mpf(_STEP)
    ahead, behind = (Point({**values, x: mp.mpf(values[x]) + sign * step}) for sign in (1, -1))
    return [(ahead(formula) - behind(formula)) / (2 * step) for formula in formulas]


def check_estimates(derivation: Derivation, estimates: Sequence[Estimate]) -> bool:
    """That J is stationary at the estimates, on a small data set. False if none was found that meets their conditions."""
    assumptions, sampler = derivation.assumptions, derivation.assumptions.sampler(seed=5)
    with mp.workdps(WORKING_DIGITS):
        for _ in range(_DRAWS):
            shared = {symbol: value for symbol, value in sampler.draw().items() if symbol not in assumptions.per_row}
            rows = [sampler.draw(shared) for _ in range(1 if assumptions.single_observation else 4)]

            def at(values: Mapping[sp.Symbol, Any], formula: sp.Expr, rows: list[Values] = rows) -> Any:
                return Instance([row | dict(values) for row in rows], derivation.lambdas).value(formula)

            found: dict[sp.Symbol, Any] = {}
            try:
                for estimate in estimates:
                    found[estimate.unknown] = at(found, estimate.value)
                step = mp.mpf(_STEP)
                slopes = [
                    (
                        at(found | {x: value + step}, derivation.objective)
                        - at(found | {x: value - step}, derivation.objective)
                    )
                    / (2 * step)
                    for x, value in found.items()
                ]
            except Undefined:
                continue
            for slope in slopes:
                require_close(slope, 0, "The closed form")
            return True
    return False


class SpotChecker:
    """Seeded points at which every density is positive, with each case of the densities among them if it is found."""

    def __init__(self, assumptions: Assumptions) -> None:
        self.assumptions = assumptions

    @cached_property
    def points(self) -> list[Values]:
        densities = [factor.density for factor in self.assumptions.factors]
        tests = sorted(set().union(*(density.atoms(sp.Rel) for density in densities)), key=sp.default_sort_key)
        y, labels = self.assumptions.response, self.assumptions.response_domain.values
        tests += [sp.Eq(y, label) for label in labels]
        sampler, found = self.assumptions.sampler(seed=1), list[Values]()
        unseen = {(test, truth) for test in tests for truth in (True, False)}
        with mp.workdps(WORKING_DIGITS):
            for _ in range(_DRAWS):
                if len(found) >= _FEWEST_POINTS and not unseen:
                    break
                point = Point(values := sampler.draw() | {ROW_COUNT: 3.0})
                try:
                    outcomes = {(test, bool(point(test))) for test in tests}
                    wanted = len(found) < _FEWEST_POINTS or outcomes & unseen
                    if wanted and all(1e-200 < point(density) < mp.inf for density in densities):
                        found.append(values)
                        unseen -= outcomes
                except Undefined:
                    continue
        return found or [sampler.draw()]

    def equal(self, shown: sp.Expr, original: sp.Expr, what: str) -> None:
        if shown != original:
            with mp.workdps(WORKING_DIGITS):
                for point in map(Point, self.points):
                    require_close(point(shown), point(original), what)

    def slopes(self, claims: Iterable[tuple[sp.Expr, sp.Symbol, sp.Expr]], points: list[Values] | None = None) -> None:
        """Each claim is (formula, x, its derivative in x)."""
        by_variable: dict[sp.Symbol, list[tuple[sp.Expr, sp.Expr]]] = {}
        for formula, x, slope in claims:
            if x in symbols_of(formula) or slope != 0:
                by_variable.setdefault(x, []).append((formula, slope))
        with mp.workdps(WORKING_DIGITS):
            for values in points or self.points:
                point = Point(values)
                for x, pairs in by_variable.items():
                    exact = slope_at(values, x, [formula for formula, _ in pairs])
                    for (formula, slope), value in zip(pairs, exact, strict=True):
                        require_close(point(slope), value, f"The derivative in {x}", point(formula))
