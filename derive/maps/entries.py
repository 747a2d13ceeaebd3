"""Arrays of a fixed small size, in which a map writes out one of its entries from its definition."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import sympy as sp

from whyloss.derive.maps.plates import Plate

# A position on each plate. A covariance has its plate twice, and so a pair.
Index = Mapping[Plate, Any]


class Entries(Protocol):
    def size(self, plate: Plate) -> int: ...

    def of(self, symbol: sp.Symbol, index: Index, leading: Sequence[int] = ()) -> sp.Expr:
        """An entry of a variable. `leading` gives the positions on its first axes."""

    def value(self, map_: Any, index: Index) -> sp.Expr:
        """An entry of a map."""

    def formula(self, expr: sp.Expr, index: Index, slots: Sequence[Any] = ()) -> sp.Expr:
        """A formula in the variables and in some slots."""

    def infinity(self, sign: int) -> sp.Expr: ...


def along(entries: Entries, index: Index, plate: Plate) -> list[Index]:
    """The index at each position on a plate."""
    return [{**index, plate: position} for position in range(entries.size(plate))]


def square(entries: Entries, map_: Any, index: Index, plate: Plate) -> list[list[sp.Expr]]:
    """The matrix that a map gives over a plate."""
    positions = range(entries.size(plate))
    return [[entries.value(map_, {**index, plate: (i, j)}) for j in positions] for i in positions]


def determinant(matrix: Sequence[Sequence[sp.Expr]]) -> sp.Expr:
    """By cofactors, with nothing expanded."""
    return sp.Add(*(entry * _cofactor(matrix, 0, j) for j, entry in enumerate(matrix[0]))) if matrix else sp.S.One


def trace_over(other: Sequence[Sequence[sp.Expr]], matrix: Sequence[Sequence[sp.Expr]]) -> sp.Expr:
    """The trace of other·matrix⁻¹, by Cramer's rule."""
    positions = range(len(matrix))
    return sp.Add(*(other[i][j] * _cofactor(matrix, i, j) for i in positions for j in positions)) / determinant(matrix)


def inverse_form(gap: Sequence[sp.Expr], matrix: Sequence[Sequence[sp.Expr]]) -> sp.Expr:
    return trace_over([[a * b for b in gap] for a in gap], matrix)


def _cofactor(matrix: Sequence[Sequence[sp.Expr]], i: int, j: int) -> sp.Expr:
    minor = [[*row[:j], *row[j + 1 :]] for at, row in enumerate(matrix) if at != i]
    return (-1) ** (i + j) * determinant(minor)
