"""A picture of the assumptions: the density beside its loss, and each prior beside its penalty."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from whyloss.codegen.documents.typesetting.printer import formula
from whyloss.derive.base.errors import WhylossError, did_you_mean
from whyloss.derive.base.extras import require
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.steps.derivation import Derivation, Term
from whyloss.derive.symbolic.domains import POSITIVE, Domain
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Values, holds

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS, _MOST_BARS = 241, 60
_VISIBLE = 0.004  # of the density's peak


def image_name(document: Path, subject: str) -> str:
    """The name of an image that lies beside a document, in a format that the document can show."""
    kind = "png" if document.suffix.lower() == ".md" else "pdf"
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '-', document.stem)}-{subject}.{kind}"


def image(figure: Figure, kind: str) -> bytes:
    """Without a date, so that the same model gives the same bytes."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=150, metadata={"CreationDate": None} if kind == "pdf" else {})
    return buffer.getvalue()


def draw(derivation: Derivation, constants: Mapping[str, float]) -> Figure:
    """`constants` gives values to any of the model's scalars; the rest get round ones."""
    assumptions = derivation.assumptions
    law = assumptions.likelihood.law
    of_vectors = any(prior.given for prior in assumptions.priors)
    if len(assumptions.observed) > 1 or law.variable_shape or law.ends or not law.is_likelihood or of_vectors:
        raise WhylossError("A figure shows the density of a response that is one number. Leave it out for this model.")
    panels = require("matplotlib.figure", "plot", "A figure").Figure(layout="constrained")
    panels.set_size_inches(8, 2.7 * len(derivation.terms))
    values = _setting(derivation, constants)
    with mp.workdps(15):
        for term, (left, right) in zip(
            derivation.terms, panels.subplots(len(derivation.terms), 2, squeeze=False), strict=True
        ):
            plot = _Plot(term, values)
            (plot.likelihood if term is derivation.data else plot.prior)(left, right)
            shown = sorted(term.factor.law.free_symbols & values.keys() - {term.factor.variable}, key=str)
            left.set_title(", ".join(f"{_label(name)} = {values[name]:.3g}" for name in shown), fontsize=9)
            for axes in (left, right):
                axes.spines[["top", "right"]].set_visible(False)
    return panels


def _label(symbol: sp.Symbol) -> str:
    """In matplotlib's own mathematics, if the name is ASCII."""
    return f"${formula(symbol).tex}$" if symbol.name.isascii() else symbol.name


def _round_value(domain: Domain) -> float:
    lower, upper = (float(end) for end in (domain.lower, domain.upper))
    if domain.values or math.isfinite(upper) and math.isfinite(lower):
        return upper if domain.discrete else (lower + upper) / 2
    return 10.0 if domain.integer else lower + 1 if math.isfinite(lower) else min(0.0, upper - 1)


def _setting(derivation: Derivation, constants: Mapping[str, float]) -> Values:
    assumptions, y = derivation.assumptions, derivation.assumptions.response
    names = {symbol.name: symbol for symbol in assumptions.domains if symbol != y}
    for name, value in constants.items():
        if name not in names or not isinstance(value, (int, float)):
            raise WhylossError(
                f"The figure takes a number for any of: {', '.join(names)}; got {name}.{did_you_mean(name, names)}"
            )
    sampler = assumptions.sampler()
    values = sampler.draw(fixed := {names[name]: float(value) for name, value in constants.items()})
    # A shape of 1 would hide what the distribution is like: Beta(1, 1) is flat.
    parts = (node for factor in assumptions.factors for node in sp.preorder_traversal(factor.density) if node.is_Pow)
    shapes = {symbol for node in parts for symbol in node.exp.free_symbols if assumptions.domains[symbol] == POSITIVE}
    for symbol in names.values():
        # A round value, for as long as the others can follow it.
        if symbol in fixed:
            continue
        for guess in (3.0 if symbol in shapes else _round_value(assumptions.domains[symbol]), 1.0, -1.0, 2.0):
            try:
                values = sampler.draw(fixed | {symbol: guess}, attempts=30)
            except WhylossError:
                continue
            fixed[symbol] = guess
            break
    return values


class _Plot:
    def __init__(self, term: Term, values: Values) -> None:
        self.term, self.values, self.variable = term, values, term.factor.variable

    def _curve(self, expr: sp.Expr, x: sp.Symbol, grid: Any, changes: Values | None = None) -> Any:
        """NaN wherever the model does not allow the point."""
        factor, found = self.term.factor, []
        for at in grid:
            point = Point(self.values | (changes or {}) | {x: float(at)})
            try:
                allowed = all(holds(need, point) for need in factor.requirements)
                found.append(float(point(expr)) if allowed else math.nan)
            except Undefined:
                found.append(math.nan)
        return np.where(np.isfinite(found), found, np.nan)

    def _bulk(self, x: sp.Symbol, support: Domain) -> tuple[Any, Any]:
        """A grid over the values where the density can be seen, and the density there."""
        point = Point(self.values)
        lower, upper = (float(point(end)) for end in (support.lower, support.upper))
        if support.values:
            grid = np.array([float(value) for value in support.values])
            return grid, self._curve(self.term.density, x, grid)
        centers = [0.0, *(value for value in self.values.values() if abs(value) > 3)]
        grid = np.unique(np.clip(np.add.outer(centers, np.sinh(np.linspace(-7, 7, _POINTS))), lower, upper))
        for _ in range(2):
            grid = np.unique(np.round(grid)) if support.integer else grid
            heights = np.nan_to_num(self._curve(self.term.density, x, grid))
            seen = grid[heights >= _VISIBLE * np.quantile(heights[heights > 0], 0.95)] if heights.any() else grid
            grid = np.linspace(seen[0], seen[-1], _MOST_BARS if support.integer else _POINTS)
        grid = np.unique(np.round(grid)) if support.integer else grid
        return grid, self._curve(self.term.density, x, grid)

    def likelihood(self, left: Any, right: Any) -> None:
        slot, y = self.term.factor.slots[0], self.variable
        x = slot.symbol
        meaning = "" if slot.is_shared else f"{slot.map.meaning} "
        across = self.values[x] + np.linspace(-3, 3, _POINTS)
        right.set(xlabel=meaning + _label(x), ylabel="loss")
        if self.term.factor.has_summaries:
            left.plot(across, self._curve(self.term.density, x, across))
            right.plot(across, self._curve(self.term.body, x, across))
            left.set(xlabel=meaning + _label(x), ylabel="probability")
            return
        responses = self._distribution(left)
        allowed = across[np.isfinite(self._curve(self.term.body, x, across, {y: responses[-1]}))]
        across = np.linspace(allowed[0] - 0.02, allowed[-1] + 0.02, _POINTS) if len(allowed) else across
        for value in responses:
            right.plot(across, self._curve(self.term.body, x, across, {y: value}), label=f"{_label(y)} = {value:g}")
        right.legend(frameon=False, fontsize=8)

    def _distribution(self, axes: Any) -> list[float]:
        """Draw the response's density, with a bar for each mass. Gives a few typical responses."""
        law, y = self.term.factor.law, self.variable
        grid, heights = self._bulk(y, law.support)
        places = [] if law.support.discrete else [float(Point(self.values)(at)) for at in law.atoms]
        if law.support.discrete:
            axes.vlines(grid, 0, heights, linewidth=3)
            axes.locator_params(axis="x", integer=True)
        else:
            axes.plot(grid, np.where(np.isin(grid, places), np.nan, heights))
            axes.vlines(places, 0, self._curve(self.term.density, y, places), linewidth=3)
        axes.set(xlabel=_label(y), ylabel="probability" if law.support.discrete else "density", ylim=(0, None))
        mass = np.cumsum(np.nan_to_num(heights))
        typical = grid[np.searchsorted(mass, np.array([0.1, 0.5, 0.9]) * mass[-1])]
        return list(dict.fromkeys([*places, *(float(f"{at:.2g}") if abs(at) > 1e-9 else 0.0 for at in typical)]))

    def prior(self, left: Any, right: Any) -> None:
        x, name = self.variable, _label(self.variable)
        if self.term.factor.has_summaries:
            slot = self.term.factor.slots[0]
            x, name, grid = slot.symbol, slot.map.meaning, np.linspace(0, 12, _POINTS)
            heights = self._curve(self.term.density, x, grid)
        else:
            grid, heights = self._bulk(x, self.term.factor.law.support)
        left.plot(grid, heights, color="C3")
        right.plot(grid, self._curve(self.term.body, x, grid), color="C3")
        left.set(xlabel=name, ylabel="prior density", ylim=(0, None))
        right.set(xlabel=name, ylabel="penalty")
