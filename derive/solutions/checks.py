"""Check a solution at 50 digits on small random data sets, with none of the algebra that found it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import sympy as sp

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.maps.plates import ROW_COUNT, ROWS
from whyloss.derive.model.totals import MaxOver, MinOver, SumOver
from whyloss.derive.solutions.problem import Problem
from whyloss.derive.solutions.results import Direction, Edge, Estimate, LeastSquares, QuantileOver, Solution, Stationary
from whyloss.derive.solutions.totals import REDUCTIONS
from whyloss.derive.steps.rules import FailedStep
from whyloss.derive.steps.step_checks import DIGITS
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Sampler, Values

# An error in the 50th digit of a minimiser changes J only in the 100th.
WORKING_DIGITS, _MOST_DIGITS, JUDGED_DIGITS = 3 * DIGITS, 1_200, 2 * DIGITS + 20
_ROW_COUNTS, _DRAWS = (4, 5), 20
Setting = Mapping[sp.Symbol, Any]


def check_solution(
    problem: Problem, solution: Solution, sampler: Sampler, definitions: Mapping[sp.Symbol, sp.Expr]
) -> bool:
    """Raise FailedStep on a fault. False if no data set met the conditions. `definitions` gives each λ."""
    passed = 0
    for _ in range(_DRAWS if solution.found else 0):
        shared = {name: value for name, value in sampler.draw().items() if name not in problem.per_row}
        rows = [sampler.draw(shared) for _ in range(_ROW_COUNTS[passed])]
        trial = _Trial(problem, solution, rows, sampler.draw(), definitions)
        with suppress(Undefined):
            try:
                with mp.workdps(WORKING_DIGITS):
                    trial.run()
            except FailedStep:  # a model's numbers may be as small as 1e-300
                with mp.workdps(_MOST_DIGITS):
                    trial.run()
            passed += 1
        if passed == len(_ROW_COUNTS):
            break
    return bool(passed)


def failure(what: str) -> FailedStep:
    return FailedStep(f"The closed form failed its check: {what}. Please report the model.")


def _quantile(values: Sequence[Any], weights: Sequence[Any], level: Any) -> Any:
    ordered, reached = sorted(zip(values, weights, strict=True)), -level * mp.fsum(weights)
    for place, (value, weight) in enumerate(ordered):
        reached += weight
        if reached >= 0:
            return value if reached else (value + ordered[place + 1][0]) / 2
    raise Undefined


def value_over(rows: Sequence[Setting], expr: sp.Expr) -> Any:
    """A formula in totals over these rows. Outside the totals, symbols have the first row's values."""
    points = [Point(row) for row in rows]
    for node in sorted(expr.atoms(*REDUCTIONS, sp.atan2), key=tree_size):
        if isinstance(node, sp.atan2):
            result = mp.atan2(*map(points[0], node.args))
        elif isinstance(node, QuantileOver):
            values, weights = ([point(part) for point in points] for part in node.args[:2])
            result = _quantile(values, weights, points[0](node.args[2]))
        else:
            reduction = {SumOver: mp.fsum, MaxOver: max, MinOver: min}[node.func]
            result = reduction([point(node.args[0]) for point in points])
        for point in points:
            point.known[node] = result
    if not mp.isfinite(result := points[0](expr)):
        raise Undefined
    return result


class _Trial:
    """One data set. Unknowns that have no formula here keep the values with which it was drawn."""

    def __init__(
        self,
        problem: Problem,
        solution: Solution,
        rows: list[Values],
        elsewhere: Values,
        definitions: Mapping[sp.Symbol, sp.Expr],
    ) -> None:
        self.problem, self.solution, self.rows, self.elsewhere = problem, solution, rows, elsewhere
        self.definitions = definitions
        self.objective = SumOver(problem.row, ROWS) + problem.scalar_penalty

    def value(self, expr: sp.Expr, setting: Setting) -> Any:
        rows = [{**row, ROW_COUNT: len(self.rows), **setting} for row in self.rows]
        return value_over(rows, expr.xreplace(self.definitions))

    def run(self) -> None:
        best: dict[sp.Symbol, Any] = {}
        for stage in self.solution.stages:
            if isinstance(stage, LeastSquares):
                self._is_sum_of_squares(stage)
                continue
            assert isinstance(stage, Estimate)
            best[stage.unknown] = self.value(stage.value, best)
            for need in stage.conditions:
                if not self.value(need.expr, best) > 0:
                    raise Undefined
        if best:
            self._is_least(best)
        for estimate in self.solution.estimates:
            if isinstance(estimate.argument, (Stationary, Direction, Edge)):
                self._is_slope(estimate.argument.score, estimate.unknown, self._with_estimates(estimate.eliminated))
        for equation in self.solution.profile:
            self._is_slope(equation.score, equation.unknown, best)

    def _with_estimates(self, unknowns: Sequence[sp.Symbol]) -> Setting:
        setting: dict[sp.Symbol, Any] = {}
        for estimate in self.solution.estimates:
            if estimate.unknown in unknowns:
                setting[estimate.unknown] = self.value(estimate.value, setting)
        return setting

    def _is_allowed(self, setting: Setting) -> bool:
        gaps = (need for need in self.problem.gaps if need.free_symbols & setting.keys())
        rounding = mp.mpf(10) ** -JUDGED_DIGITS
        return all(self.value(MinOver(need.expr, ROWS), setting) > -rounding for need in gaps)

    def _rivals(self, best: Setting) -> Iterator[Setting]:
        """Points that differ from the estimates in the 50th digit, by a little more, and altogether."""
        for name, value in best.items():
            for step in (mp.mpf(10) ** -DIGITS, mp.mpf(1) / 8):
                yield from ({**best, name: value + side * step * (abs(value) or 1)} for side in (1, -1))
        yield {name: self.rows[0][name] for name in best}
        yield {name: self.elsewhere[name] for name in best}

    def _is_least(self, best: Setting) -> None:
        least = self.value(self.objective, best)
        if not self._is_allowed(best):
            raise failure("the estimates break a constraint")
        for rival in self._rivals(best):
            with suppress(Undefined):
                excess = self.value(self.objective, rival) - least
                if excess < -(1 + abs(least)) * mp.mpf(10) ** -JUDGED_DIGITS and self._is_allowed(rival):
                    raise failure(f"the objective is lower by {mp.nstr(-excess, 3)} at another point")

    def _is_slope(self, score: sp.Expr, name: sp.Symbol, setting: Setting) -> None:
        start, step = mp.mpf(self.rows[0][name]), mp.mpf(10) ** -(2 * mp.dps // 5)
        ahead, behind = (self.value(self.objective, {**setting, name: start + side * step}) for side in (1, -1))
        self._is_close(self.value(score, setting), (ahead - behind) / (2 * step), f"the derivative in {name}")

    def _is_sum_of_squares(self, block: LeastSquares) -> None:
        """J less the squares must not change with the block's unknowns. Each vector has one element here."""
        left = SumOver(self.problem.row - block.curvature * block.weight * block.residual**2 / 2, ROWS)
        moved = {column.symbol for column in block.columns}
        for penalty in self.problem.penalties:
            left += penalty.body
            moved |= {slot.symbol for slot in penalty.slots if slot.unknown in block.unknowns}
        for pull in block.pulls:
            distances = (name for name in moved - self.problem.per_row if self.problem.owners[name] == pull.unknown)
            distance = (pull.unknown - pull.center) ** 2
            if pull.covariance is not None:
                distance = next(name for name in distances if name != pull.unknown)
            left -= block.curvature * pull.strength * distance / 2
        other = {name: self.elsewhere[name] for name in moved}
        self._is_close(self.value(left, other), self.value(left, {}), "the sum of squares")

    def _is_close(self, shown: Any, exact: Any, what: str) -> None:
        if abs(shown - exact) > (1 + abs(exact)) * mp.mpf(10) ** -DIGITS:
            raise failure(f"{what} is {mp.nstr(shown, 12)}, where {mp.nstr(exact, 12)} should stand")
