"""Where a formula changes case. Where a density is written as 0, as in where(t > 0, ..., 0), that is an edge."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import sympy as sp

from whyloss.derive.model.assumptions import Factor
from whyloss.derive.symbolic.calculus import switches, symbols_of

_MOST_ABSOLUTE_VALUES = 3


class Side(NamedTuple):
    """The density is positive only where `gap` is, or also where it is 0 if `closed`."""

    gap: sp.Expr
    closed: bool
    inside: dict[sp.Basic, sp.Basic]  # what the comparison comes to there


def positive_sides(likelihood: Factor) -> list[Side]:
    density, found = likelihood.density, []
    for side, outside in _comparisons(density):
        beyond = density.xreplace(outside)
        if beyond == 0:
            found.append(side)
        elif isinstance(beyond, sp.Piecewise):
            # Only some rows may have the edge: under censoring, those that were observed.
            chosen_by_data = not any(symbols_of(condition) & likelihood.variables for _, condition in beyond.args)
            gap = sp.Piecewise(*((side.gap if value == 0 else 1, condition) for value, condition in beyond.args))
            if chosen_by_data:
                found.append(side._replace(gap=gap))
    return [side for side in found if symbols_of(side.gap) & likelihood.variables]


def inside_support(likelihood: Factor, expr: sp.Expr) -> sp.Expr:
    """`expr` where the response and the limits are on the positive side of every edge."""
    sides = positive_sides(likelihood)
    for law in likelihood.law.family():
        for density in (law.base.density(limit) for limit in law.own_limits):  # type: ignore[attr-defined]
            sides += [side for side, outside in _comparisons(density) if density.xreplace(outside) == 0]
    for side in sides:
        expr = expr.xreplace(side.inside)
    return expr


def _comparisons(density: sp.Expr) -> Iterator[tuple[Side, dict[sp.Basic, sp.Basic]]]:
    """Each side of each comparison, and what the comparison comes to on the other."""
    for test in sorted(density.atoms(sp.Lt, sp.Le, sp.Gt, sp.Ge), key=sp.default_sort_key):
        for holding, failing in ((test, test.negated), (test.negated, test)):
            closed = isinstance(holding, (sp.Le, sp.Ge))
            side = Side(holding.gts - holding.lts, closed, {holding: sp.true, failing: sp.false})
            yield side, {holding: sp.false, failing: sp.true}
    for larger in sorted(density.atoms(sp.Max), key=sp.default_sort_key):
        if sp.S.Zero in larger.args:
            gap = sp.Max(*(part for part in larger.args if part != 0))
            yield Side(gap, False, {larger: gap}), {larger: sp.S.Zero}


def switch_lines(expr: sp.Expr, variables: frozenset[sp.Symbol]) -> list[sp.Expr]:
    """The switches of `expr`, with |z| - δ split into z - δ and z + δ, and no two that differ only in sign."""
    found: list[sp.Expr] = []
    for switch in switches(expr, variables):
        inner = sorted(switch.atoms(sp.Abs), key=sp.default_sort_key)[:_MOST_ABSOLUTE_VALUES]
        for signs in product((1, -1), repeat=len(inner)):
            line = switch.xreplace({node: sign * node.args[0] for node, sign in zip(inner, signs, strict=True)})
            sums = [part for part in sp.Mul.make_args(line) if part.is_Add and symbols_of(part) & variables]
            line = sums[0] if len(sums) == 1 else line
            if line not in found and -line not in found:
                found.append(line)
    return found
