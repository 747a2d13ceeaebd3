"""Check the estimates of arrays at 50 digits, against the whole objective on a small data set."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import sympy as sp

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.maps.forms import SumAlong
from whyloss.derive.maps.plates import ROW_COUNT, ROWS
from whyloss.derive.model.assumptions import Unknown
from whyloss.derive.solutions.arrays.data_sets import LENGTH, Array, DataSet, Place, normalised, positions
from whyloss.derive.solutions.checks import JUDGED_DIGITS, WORKING_DIGITS, failure, value_over
from whyloss.derive.solutions.results import Estimate, LeastSquares, Level, Scatter, Scope, Solution, Spread
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.steps.step_checks import DIGITS
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.precise import Undefined

_ROWS, _DRAWS = 14, 8


def check_arrays(derivation: Derivation, solution: Solution) -> bool:
    """Raise FailedStep on a fault. False if no data set met the conditions."""
    for seed in range(_DRAWS):
        with mp.workdps(WORKING_DIGITS), suppress(Undefined, ZeroDivisionError):
            data = DataSet(derivation, _ROWS, seed)
            Estimator(data).apply(solution)
            require_least(data, solution, data.objective)
            return True
    return False


def require_least(data: DataSet, solution: Solution, objective: Any) -> None:
    """No move of one unknown may lower the objective. An estimate on an edge was checked as a scalar."""
    least = objective()
    if not mp.isfinite(least):
        raise Undefined
    on_edges = {one.unknown for one in solution.estimates if one.limits or isinstance(one.argument, Level)}
    for unknown in data.assumptions.unknowns:
        if unknown.symbol not in (*solution.unsolved, *on_edges):
            best = data.arrays[unknown.symbol]
            for rival in _rivals(data, unknown, best):
                data.arrays[unknown.symbol] = rival
                with suppress(Undefined):
                    if (excess := objective() - least) < -(1 + abs(least)) * mp.mpf(10) ** -JUDGED_DIGITS:
                        raise failure(f"the objective is lower by {mp.nstr(-excess, 3)} at another {unknown.symbol}")
            data.arrays[unknown.symbol] = best


def _rivals(data: DataSet, unknown: Unknown, best: Array) -> Iterator[Array]:
    """A step in the 50th digit along a random direction, each way. Any slope at all would show."""
    direction = {at: mp.mpf(data.random.uniform(-1, 1)) for at in best}
    if unknown.covariance:
        direction = {at: x + direction[(*at[:-2], at[-1], at[-2])] for at, x in direction.items()}
    for side in (1, -1):
        moved = {at: x * (1 + side * direction[at] * mp.mpf(10) ** -DIGITS) for at, x in best.items()}
        if not _is_on_upper_end(unknown, best):
            yield normalised(moved) if unknown.simplex else moved


def _is_on_upper_end(unknown: Unknown, best: Array) -> bool:
    return not unknown.simplex and any(float(x) == unknown.domain.upper for x in best.values())


class Estimator:
    """Puts the estimates into a data set's arrays."""

    def __init__(self, data: DataSet) -> None:
        self.data = data

    def apply(self, solution: Solution) -> None:
        for stage in solution.stages:
            assert stage.scope is not None
            for entry in self.data.places(stage.scope.plates):
                if isinstance(stage, Estimate):
                    self._store(stage.unknown, entry, self._in_totals(stage.value, stage.scope, entry))
                elif isinstance(stage, LeastSquares):
                    self._least_squares(stage, stage.scope, entry)
                else:
                    self._scatter(stage, entry)
            for entry in self.data.places(stage.scope.plates):
                needs = stage.conditions if isinstance(stage, Estimate) else ()
                if not all(self._in_totals(need.expr, stage.scope, entry) > 0 for need in needs):
                    raise Undefined

    def _cells(self, scope: Scope, entry: Place) -> list[Place]:
        cells = ({**place, **entry} for place in self.data.places((scope.cells[0], *scope.summed)))
        return [
            cell for cell in cells if all(self.data.value(label, cell) == entry[plate] for plate, label in scope.labels)
        ]

    def _store(self, unknown: sp.Symbol, entry: Place, value: Any, *rest: int) -> None:
        plates = self.data.plates[unknown]
        self.data.arrays[unknown][(*(entry[plate] for plate in plates[: len(plates) - len(rest)]), *rest)] = value

    def _in_totals(self, expr: sp.Expr, scope: Scope, entry: Place) -> Any:
        across = {}
        for node in expr.atoms(SumAlong):
            over = self.data.along[node.args[1:]]
            across[node] = mp.fsum(self._in_totals(node.args[0], scope, {**entry, over: at}) for at in range(LENGTH))
        cells, symbols = self._cells(scope, entry), symbols_of(expr.xreplace(dict.fromkeys(across, sp.pi)))
        known = symbols - {ROWS}
        rows = [{symbol: self.data.value(symbol, cell) for symbol in known} | across for cell in cells]
        stand_ins = {node: sp.Dummy() for node in across}
        rows = [{stand_ins.get(key, key): x for key, x in row.items()} | {ROW_COUNT: len(cells)} for row in rows]
        return value_over(rows, expr.xreplace(stand_ins))

    def _least_squares(self, block: LeastSquares, scope: Scope, entry: Place) -> None:
        data, rows, targets = self.data, [], []
        places = [(column, rest) for column in block.columns for rest in positions(0 if column.row is None else 1)]
        for cell in self._cells(scope, entry):
            root, row = mp.sqrt(data.value(block.weight, cell)), []
            for column, rest in places:
                own = data.value(column.row, {**cell, data.plates[column.unknown][-1]: rest[0]}) if rest else 1
                row.append(root * own * data.value(column.factor, cell))
            rows.append(row)
            targets.append(root * data.value(block.target, cell))
        for pull in block.pulls:
            for at, (column, rest) in enumerate(places):
                if column.unknown == pull.unknown:
                    place = {**entry, **dict(zip(data.plates[pull.unknown][-1:], rest, strict=False))}
                    root = mp.sqrt(data.value(pull.strength, place))
                    rows.append([root if other == at else 0 for other in range(len(places))])
                    targets.append(root * data.value(pull.center, place))
        design = mp.matrix(rows)
        solved = mp.lu_solve(design.T * design, design.T * mp.matrix(targets))
        for (column, rest), value in zip(places, solved, strict=True):
            self._store(column.unknown, entry, value, *rest)

    def _scatter(self, stage: Scatter, entry: Place) -> None:
        data = self.data

        def matrix(spread: Spread, place: Place) -> Any:
            if spread.gap is None:
                return data.value(spread.weight, place) * data.matrix(spread.matrix, place)
            gap = data.vector(spread.gap, place, stage.over)
            return data.value(spread.weight, place) * gap * gap.T

        parts = [matrix(stage.rows, cell) for cell in self._cells(stage.scope, entry)]
        total = sum((matrix(prior, entry) for prior in stage.priors), sum(parts, mp.zeros(LENGTH)))
        if not mp.det(total) > mp.mpf(10) ** -DIGITS:
            raise Undefined
        count = self._in_totals(stage.count, stage.scope, entry)
        for rest in positions(2):
            self._store(stage.unknown, entry, total[rest] / count, *rest)
