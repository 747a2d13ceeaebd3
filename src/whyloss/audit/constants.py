"""The values of a likelihood's constants during an audit."""

import keyword
from collections.abc import Mapping, Sequence
from dataclasses import replace
from inspect import Parameter
from typing import Any

import numpy as np
import sympy as sp

from whyloss.codegen.kernels.layout import Layout
from whyloss.codegen.verify.reference import Array
from whyloss.derive.base.errors import WhylossError, did_you_mean, quoted
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.domains import Requirement
from whyloss.derive.symbolic.precise import Point
from whyloss.derive.symbolic.sampling import Values, holds

MAX_ROWS = 100_000


def python_name(symbol: sp.Symbol) -> str:
    return f"{symbol.name}_" if keyword.iskeyword(symbol.name) else symbol.name


class Constants:
    """A constant is given, or is the default of a function's parameter, or is drawn and passed to the functions.

    Any other is `absent`, which will do only if J does not contain it.
    """

    def __init__(
        self, derivation: Derivation, given: Mapping[str, Any], signatures: Sequence[Mapping[str, Parameter]]
    ) -> None:
        self._whole = whole = derivation.assumptions
        self.assumptions = assumptions = replace(whole, priors=(), constants=whole.likelihood_constants)
        self.symbols = [constant.symbol for constant in assumptions.constants]
        self.fixed: Values = {}
        self.columns: dict[sp.Symbol, Array] = {}
        if not isinstance(given, Mapping):
            raise WhylossError(f'constants takes a dict such as {{"sigma": 2}}, not {quoted(given)}.')
        for name, value in given.items():
            if (symbol := self._symbol(str(name))) in self.symbols:
                self._take(symbol, value)
        if len({len(column) for column in self.columns.values()}) > 1:
            lengths = ", ".join(f"{symbol} has {len(column)}" for symbol, column in self.columns.items())
            raise WhylossError(f"Per-row constants need the same number of rows, but {lengths}.")

        self.absent: list[sp.Symbol] = []
        for symbol in [symbol for symbol in self.symbols if symbol not in self.fixed and symbol not in self.columns]:
            taken = [signature[python_name(symbol)] for signature in signatures if python_name(symbol) in signature]
            defaults = [parameter.default for parameter in taken if isinstance(parameter.default, (int, float))]
            if defaults and symbol not in assumptions.per_row:
                self._take(symbol, defaults[0])
            elif not taken:
                self.absent.append(symbol)
        if needed := [c.symbol for c in Layout(derivation).data_constants if c.symbol in self.absent]:
            raise WhylossError(
                f"The loss depends on {', '.join(map(str, needed))}. Give each the value that your function uses, "
                f'as in constants={{"{needed[0]}": ...}} or --constants {needed[0]}=..., '
                "or give your function a parameter of that name."
            )
        drawn = assumptions.sampler().draw(self.at(0))
        shared = [symbol for symbol in self.symbols if symbol not in assumptions.per_row]
        self.fixed = {symbol: drawn[symbol] for symbol in shared} | self.fixed

    @property
    def length(self) -> int:
        """The number of rows that a function must be given, since it may hold the same columns itself."""
        return max(map(len, self.columns.values()), default=1)

    @property
    def shown(self) -> dict[str, float]:
        return {symbol.name: value for symbol, value in self.fixed.items() if symbol not in self.absent}

    def at(self, position: int) -> Values:
        return self.fixed | {symbol: float(column[position]) for symbol, column in self.columns.items()}

    def _symbol(self, name: str) -> sp.Symbol:
        known = {text: c.symbol for c in self._whole.constants for text in (c.symbol.name, python_name(c.symbol))}
        if name in known:
            return known[name]
        if any(unknown.symbol.name == name for unknown in self.assumptions.unknowns):
            raise WhylossError(f"{name} is an unknown of this model, not a constant. Your functions are given it.")
        offer = f"Its constants are: {', '.join(map(str, self.symbols))}." if self.symbols else "It has none."
        raise WhylossError(f"{quoted(name)} is not a constant of this model.{did_you_mean(name, known)} {offer}")

    def _take(self, symbol: sp.Symbol, given: Any) -> None:
        try:
            values = np.asarray(given, dtype=float).squeeze()
        except (TypeError, ValueError):
            raise WhylossError(f"The constant {symbol} must be a number, not {quoted(given)}.") from None
        if values.ndim and symbol not in self.assumptions.per_row:
            raise WhylossError(f"{symbol} is the same for all rows. Give one number, or list it in per_row.")
        if values.ndim > 1 or not 0 < values.size <= MAX_ROWS:
            raise WhylossError(f"{symbol} has shape {values.shape}. Give one column of 1 to {MAX_ROWS:,} rows.")
        need = Requirement(symbol, self.assumptions.domains[symbol], "")
        whole = not need.domain.discrete or bool(np.all(values == np.round(values)))
        for value in (values.min(), values.max()) if whole else np.unique(values):
            if not (np.isfinite(value) and holds(need, Point({symbol: float(value)}))):
                raise WhylossError(f"{symbol} = {value:g} is outside its domain ({need.domain}). Give another value.")
        if values.ndim:
            self.columns[symbol] = values
        else:
            self.fixed[symbol] = float(values)
