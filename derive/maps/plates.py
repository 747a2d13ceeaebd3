"""Plates: the ranges over which a variable or a factor repeats."""

from dataclasses import dataclass

import sympy as sp

from whyloss.derive.symbolic.functions import Auxiliary

ROWS = Auxiliary("rows")  # the index of a sum over rows
ROW_COUNT = Auxiliary("n", positive=True)  # the total weight of the rows
CLASS_COUNT = Auxiliary("K", positive=True)


@dataclass(frozen=True)
class Plate:
    """A range of whole numbers. `index` runs over `size` of them, and in SymPy's own forms it starts at `first`."""

    noun: str
    index: sp.Symbol
    size: sp.Expr
    first: int = 1
    row: sp.Symbol | None = None  # the design row whose columns these are


OVER_ROWS = Plate("row", Auxiliary("i"), ROW_COUNT)
OVER_CLASSES = Plate("class", Auxiliary("k"), CLASS_COUNT, first=0)
OVER_CUTPOINTS = Plate("cutpoint", Auxiliary("k"), CLASS_COUNT - 1)


def over_columns(row: sp.Symbol) -> Plate:
    """The columns of a design row, and so the weights that multiply it."""
    return Plate("column", Auxiliary("j"), Auxiliary(f"d_{row}", positive=True), row=row)
