"""Where a density is written as 0, as in where(t > 0, ..., 0). That is an edge of its support, and not a kink."""

from __future__ import annotations

from typing import NamedTuple

import sympy as sp

from ..derive.assumptions import Factor
from ..derive.calculus import symbols_of


class Side(NamedTuple):
    """The density is positive only where `gap` is, or also where it is 0 if `closed`."""

    gap: sp.Expr
    closed: bool
    inside: dict[sp.Basic, sp.Basic]  # what the comparison comes to there


def positive_sides(likelihood: Factor) -> list[Side]:
    density, found = likelihood.density, []
    for test in sorted(density.atoms(sp.Lt, sp.Le, sp.Gt, sp.Ge), key=sp.default_sort_key):
        for holding, failing in ((test, test.negated), (test.negated, test)):
            if density.xreplace({holding: sp.false, failing: sp.true}) == 0:
                closed = isinstance(holding, (sp.Le, sp.Ge))
                found.append(Side(holding.gts - holding.lts, closed, {holding: sp.true, failing: sp.false}))
    for larger in sorted(density.atoms(sp.Max), key=sp.default_sort_key):
        if sp.S.Zero in larger.args and density.xreplace({larger: sp.S.Zero}) == 0:
            gap = sp.Max(*(part for part in larger.args if part != 0))
            found.append(Side(gap, False, {larger: gap}))
    return [side for side in found if symbols_of(side.gap) & likelihood.variables]
