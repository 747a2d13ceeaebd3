"""What a model can predict: the mean, the location, or the quantile that its loss aims at.

A location is the mean only of a symmetric density, and no formula is the mean where the tails are too heavy.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import sympy as sp

from whyloss.derive.distributions.definition_checks import TOLERANCE, Measure
from whyloss.derive.distributions.laws import Applied, Law, Shifted
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.symbolic.domains import REAL
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Sampler, Values

_DRAWS = 6
_RESIDUALS = 10.0 ** np.arange(-2, 4)
_FAR = 1e8
_LIGHT = 100  # a tail that falls faster than this power of y at every draw is taken to be no power law

_ANY = sp.Dummy(real=True)  # stands for the response, whose own symbol SymPy takes to be inside the support


class Centres:
    def __init__(self, assumptions: Assumptions, residuals: list[sp.Expr]) -> None:
        """`residuals` are the density's sums of the form f(y) - location."""
        self.assumptions, self.response = assumptions, assumptions.response
        self.law = assumptions.likelihood.law  # before any censoring or truncation
        while (
            not assumptions.likelihood.has_summaries
            and self.law.mean is None
            and hasattr(self.law, "base")
            and not hasattr(self.law, "q")
        ):
            self.law = self.law.base
        self._origin: sp.Expr | None = None  # what the density measures the response from
        if len(residuals) == 1 and not (self.response - residuals[0]).has(self.response):
            self._origin = self.response - residuals[0]

    @cached_property
    def location(self) -> sp.Expr | None:
        """Where the support has a fixed end, the origin is no location unless it is the centre, as an angle's is."""
        support = self.law.support
        anchored = any(end.is_number and end.is_finite for end in (support.lower, support.upper))
        return None if anchored and not self.is_symmetric else self._origin

    @property
    def stated_mean(self) -> sp.Expr | None:
        return None if self.law.mean is None or self.law.mean.has(self.response) else self.law.mean

    @cached_property
    def mean(self) -> sp.Expr | None:
        """The mean, wherever there is one."""
        if self.stated_mean is None and self.law.support == REAL and self.is_symmetric:
            return self.location
        return self.stated_mean

    @cached_property
    def quantile(self) -> sp.Expr | None:
        """The location of a pinball loss, or the argument that a distribution takes as its quantile."""
        if self.location not in (None, self.stated_mean) and self._is_pinball:
            return self.location
        return self._declared_quantile(self.law)

    @cached_property
    def is_symmetric(self) -> bool:
        """Whether the location is the centre of the density."""
        if self._origin is None or self.law.atoms or any(part.own_limits for part in self.law.family()):
            return False
        below, above = self._sides[:, 0], self._sides[:, 1]
        return bool(np.isfinite(above).any()) and np.allclose(below, above, rtol=1e-9, atol=1e-9)

    @property
    def _is_pinball(self) -> bool:
        """Whether the loss is a straight line on each side of the location, and these two differ in steepness."""
        with np.errstate(invalid="ignore"):
            slopes = np.diff(self._sides) / np.diff(_RESIDUALS)
        straight = np.isfinite(slopes).all() and np.allclose(slopes, slopes[..., :1], rtol=1e-9, atol=0)
        return bool(straight) and not self.is_symmetric

    @cached_property
    def _sides(self) -> np.ndarray:
        """For each draw, the loss at some residuals below the location, and at the same ones above it."""
        assert self._origin is not None
        sides = []
        for values in self._draws():
            centre = Point(values)(self._origin)
            sides.append([[self._loss(values, centre + sign * gap) for gap in _RESIDUALS] for sign in (-1, 1)])
        return np.array(sides)

    def _declared_quantile(self, law: Law) -> sp.Expr | None:
        """The argument at which the CDF is always a known argument: the level."""
        if isinstance(law, Shifted):
            inner = self._declared_quantile(law.noise)
            return None if inner is None else law.signal + law.factor * inner
        if not isinstance(law, Applied) or law.support.discrete or not law.normalized:
            return None
        definition = law.distribution.definition
        for level, domain in definition.parameters.items():
            if (domain.lower, domain.upper) != (0, 1) or law.bindings[level].free_symbols & self.assumptions.variables:
                continue
            sampler = Sampler(definition.parameters)
            measures = [Measure(definition, law.distribution.checked_density, sampler.draw()) for _ in range(2)]
            for place in definition.parameters:
                if place != level and all(
                    abs(measure.mass(measure.values[place]) - measure.values[level]) < TOLERANCE for measure in measures
                ):
                    return law.bindings[place]
        return None

    @cached_property
    def heavy_sides(self) -> list[int]:
        """-1 if the lower tail may be too heavy for a mean, and 1 if the upper one may."""
        if self.mean is None or self.law.support.values:
            return []
        draws, limit = list(self._draws()), _LIGHT * math.log(_FAR)
        return [side for side in (-1, 1) if any(self._loss(values, side * _FAR) < limit for values in draws)]

    @cached_property
    def loss(self) -> sp.Expr:
        return -sp.log(self.law.density(self.response))

    @cached_property
    def _inside(self) -> sp.Basic:
        return self.law.support.contains(_ANY)

    def _draws(self) -> Iterator[Values]:
        sampler = self.assumptions.sampler()
        return (sampler.draw() for _ in range(_DRAWS))

    def _loss(self, values: Values, response: float) -> float:
        point = Point({**values, self.response: response, _ANY: response})
        try:
            return float(point(self.loss)) if point(self._inside) else math.inf
        except Undefined:
            return math.inf
