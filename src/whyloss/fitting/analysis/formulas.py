"""Numbers from the derivation's own formulas: those of shared constants, and generated code for those of a row."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from whyloss.codegen.kernels.ranges import MEAN, Ranges
from whyloss.codegen.loading import load_module
from whyloss.codegen.targets.numpy_target import formula_module
from whyloss.codegen.targets.plan import Plan
from whyloss.derive.base.deadline import bounded
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.domains import Requirement
from whyloss.derive.symbolic.precise import Point
from whyloss.fitting.objective.loss_traits import Formula


def generated(
    derivation: Derivation,
    expr: sp.Expr,
    order: int = 1,
    variables: Sequence[sp.Symbol] | None = None,
    constraints: Sequence[Requirement] = (),
    ranges: Ranges | None = None,
    inputs: Sequence[sp.Symbol] | None = None,
) -> Formula:
    """`expr` and its derivatives in `variables` (the slots). At order 2, it takes first the order to stop at.

    Given `ranges`, it keeps to that of the mean. Given `inputs`, it takes those in place of the usual arguments.
    """
    assumptions = derivation.assumptions
    arguments = [assumptions.response, *(slot.symbol for slot in assumptions.likelihood.slots)]
    arguments += [constant.symbol for constant in assumptions.likelihood_constants]

    def source() -> str:
        plan = Plan(derivation, None, ranges or {})
        factor = replace(assumptions.likelihood, requirements=tuple(constraints))
        formula = plan.formula(
            "formula", "A formula of each row", expr, factor, arguments if inputs is None else inputs, MEAN
        )
        return formula_module(plan, formula, range(order + 1), variables)

    return Formula(load_module(bounded(source, "Fitting this model"), "numpy"))


def evaluated(expr: sp.Expr, numbers: Mapping[str, Any], total_weight: float = 1.0) -> float:
    """A formula in shared constants."""
    names, function = _evaluator(expr)
    return float(function(*[np.float64(total_weight if name is None else numbers[name]) for name in names]))


@lru_cache(maxsize=1024)
def _evaluator(expr: sp.Expr) -> tuple[list[str | None], Callable[..., Any]]:
    """mpmath knows every function of the notation, but plain arithmetic is common, and far faster without it."""
    symbols = sorted(expr.free_symbols, key=str)
    names = [None if symbol == ROW_COUNT else symbol.name for symbol in symbols]
    if not symbols:
        value = float(expr) if expr.is_Number else float(Point({})(expr))
        return names, lambda: value
    if all(node.func is sp.log for node in expr.atoms(sp.Function)) and expr.atoms(sp.Symbol) == set(symbols):
        return names, sp.lambdify(symbols, expr, "math", dummify=True)
    return names, lambda *values: Point(dict(zip(symbols, values, strict=True)))(expr)
