"""Expectations over every data set of two or three rows, by a product of quadrature rules."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import sympy as sp

from whyloss.derive.expectations.quadrature import Quadrature, confirms
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.model.totals import MaxOver, MinOver, SumOver
from whyloss.derive.solutions.totals import REDUCTIONS
from whyloss.derive.steps.step_checks import Instance
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.theory.moments import PowerMoment
from whyloss.derive.theory.row_totals import small_data_set

_FINENESS = {2: 64, 3: 10}  # by the number of rows
_MOST_POINTS, _NEGLIGIBLE = 12_000_000, 1e-17
_MANY_ROWS, _LOG_RATES = 12, np.linspace(-40, 40, 801)
_OVER_ROWS: dict[type, Callable[..., Any]] = {SumOver: operator.add, MaxOver: np.maximum, MinOver: np.minimum}
_OPERATIONS: dict[type, Callable[..., Any]] = {sp.Add: operator.add, sp.Mul: operator.mul, sp.Pow: operator.pow}


class SmallSamples:
    """Each row's response has an axis of its own. It raises Undefined where the grid cannot be made."""

    def __init__(self, assumptions: Assumptions, size: int, seed: int) -> None:
        rows, self.y = small_data_set(assumptions, seed, size), assumptions.response
        self.instance, self.nodes = Instance(rows, {}), []
        for row in rows:
            rule = Quadrature(assumptions.likelihood.law, self.y, row | {ROW_COUNT: size}, fineness=_FINENESS[size])
            self.nodes.append([node for node in rule.nodes if node.mass > _NEGLIGIBLE])
        if np.prod([float(len(nodes)) for nodes in self.nodes]) > _MOST_POINTS:
            raise Undefined

    def confirm(self, statistic: sp.Expr, expected: sp.Expr) -> bool:
        """Whether the formula `expected` is the statistic's expectation here."""
        with np.errstate(all="ignore"):
            # A total may round to 0 in a far corner. Should such points matter, the result will disagree.
            values = np.nan_to_num(self._values(statistic, 0), posinf=0, neginf=0)
            fine, scale = self._mean(values), self._mean(abs(values))
            # Where rows tie, an extreme or a root has a kink, which costs an error in the square of the spacing.
            extrapolated = (4 * fine - self._mean(values, coarse=True)) / 3
        exact = float(self.instance.value(expected))
        return bool(np.isfinite(scale)) and any(confirms(found, exact, scale) for found in (fine, extrapolated))

    def _mean(self, values: Any, coarse: bool = False) -> float:
        total = np.broadcast_to(values, [len(nodes) for nodes in self.nodes])
        for nodes in reversed(self.nodes):
            masses = np.array([float(node.mass) for node in nodes])
            total = total @ (np.where([node.coarse for node in nodes], 2 * masses, 0) if coarse else masses)
        return float(total)

    def _values(self, expr: sp.Expr, row: int) -> Any:
        if self.y not in symbols_of(expr):
            return np.float64(self.instance.value(expr, row))
        if not expr.has(*REDUCTIONS):
            shape = [-1 if axis == row else 1 for axis in range(len(self.nodes))]
            return np.array([float(node.point(expr)) for node in self.nodes[row]]).reshape(shape)
        if expr.func in _OVER_ROWS:
            return reduce(_OVER_ROWS[expr.func], (self._values(expr.args[0], at) for at in range(len(self.nodes))))
        if expr.func not in _OPERATIONS:
            raise Undefined
        return reduce(_OPERATIONS[expr.func], (self._values(argument, row) for argument in expr.args))


def confirm_inverse_power(assumptions: Assumptions, moment: PowerMoment) -> bool:
    """A moment such as E[S⁻²] may be infinite for three rows. This confirms it for twelve, with two quadratures.

    S^-q = ∫ s^(q-1)·exp(-sS) ds/Γ(q), and the expectation of exp(-sS) is a power of that for one row.
    """
    values = assumptions.sampler().draw() | {ROW_COUNT: _MANY_ROWS}
    point, nodes = Point(values), Quadrature(assumptions.likelihood.law, assumptions.response, values).nodes
    order, count = -float(point(moment.power)), float(point(moment.count))
    if order <= 0:
        return False
    masses, terms = np.array([[float(node.mass), abs(float(node.point(moment.term)))] for node in nodes]).T
    transform = np.exp(-np.outer(np.exp(_LOG_RATES), terms)) @ masses
    found = np.exp(order * _LOG_RATES) @ transform**count * (_LOG_RATES[1] - _LOG_RATES[0]) / math.gamma(order)
    return confirms(found, float(point(moment.value)), found)
