"""The formulas of a distribution, once they are read."""

from dataclasses import dataclass

import sympy as sp

from whyloss.derive.symbolic.domains import Domain


@dataclass(frozen=True)
class Definition:
    """A definition's formulas in SymPy. `formulas` holds those that were given, by key."""

    variable: sp.Symbol
    support: Domain
    parameters: dict[sp.Symbol, Domain]
    formulas: dict[str, sp.Expr]
    mean: sp.Expr | None
    alternatives: dict[str, tuple[sp.Symbol, sp.Expr]]  # keyword: (parameter, its value in terms of the keyword)
    atoms: dict[sp.Expr, sp.Expr]  # the point masses beside a density, by their places
