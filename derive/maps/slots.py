"""A slot: one number through which a density depends on an unknown. The chain rule starts from these."""

from dataclasses import dataclass

import sympy as sp

from whyloss.derive.maps.predictors import Map


@dataclass(frozen=True)
class Slot:
    """`symbol` stands for the value of `map` in a density."""

    symbol: sp.Symbol
    map: Map

    @property
    def unknown(self) -> sp.Symbol:
        return self.map.unknown

    @property
    def row(self) -> sp.Symbol | None:
        return self.map.row

    @property
    def is_summary(self) -> bool:
        """Whether it is computed from a whole vector."""
        return self.map.operand is not self.map

    @property
    def is_predictor(self) -> bool:
        """Whether it is a number for each row that may take any real value, as w @ x does."""
        return not self.is_summary and self.map.per_row

    @property
    def is_shared(self) -> bool:
        """Whether it is a scalar unknown itself."""
        return not self.is_summary and not self.map.plates

    @property
    def is_element(self) -> bool:
        """Whether it is each element of an unknown in turn, as in a prior on weights."""
        return not self.is_summary and not self.map.per_row and bool(self.map.plates)
