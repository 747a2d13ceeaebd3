"""A loss at one set of parameter values: where its mass lies, and how much there is."""

import math
import warnings
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from scipy.integrate import quad

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Values
from whyloss.explanation.existence import undefined
from whyloss.explanation.loss import Loss, R

BITS = 200
_OCTAVES = range(-24, 41)
_MOST_WELLS = 8
_NEGLIGIBLE = 45.0  # exp(-45) of the peak
_FARTHEST_LOG = 1e5


class Total(NamedTuple):
    value: Any  # in mpmath, since a constant added to the loss can take it past float64
    digits: int


class Profile:
    def __init__(self, loss: Loss, values: Values) -> None:
        self.loss, self.values = loss, values
        with mp.workprec(BITS):
            self.lower, self.upper = (Point({})(end) for end in (loss.support.lower, loss.support.upper))
            self.places = list(loss.places(values))
            self.wells = self._wells()
            self.mode = self.wells[0]
            self.least = self.at(self.mode)

    def at(self, r: Any) -> Any:
        """The loss, which is inf outside the support and where it outgrows mpmath."""
        if not self.lower < r < self.upper:
            return mp.inf
        with mp.workprec(BITS + 2 * min(max(mp.mag(r), 0), 2000)):
            try:
                return Point({**self.values, R: r})(self.loss.expr)
            except Undefined:
                if abs(r) < 8 and r not in self.places:
                    raise undefined(self.values, r) from None
                return mp.inf

    def _wells(self) -> list[Any]:
        """The local minima, the deepest first."""
        origins = [*self.places, *filter(mp.isfinite, (self.lower, self.upper))] or [mp.zero]
        grid = {origin + sign * mp.ldexp(1, k) for origin in origins for k in _OCTAVES for sign in (-1, 1)}
        grid |= {(a + b) / 2 for a, b in pairwise(sorted(origins))} | set(origins)
        ordered = sorted(grid)
        levels = [level if (level := self.at(r)) > -mp.inf else mp.inf for r in ordered]
        dips = [i for i in range(1, len(ordered) - 1) if levels[i - 1] > levels[i] <= levels[i + 1]]
        if not dips:
            raise WhylossError("The loss has no minimum between -1e12 and 1e12. Check it, or shift and rescale r.")
        found = [self._bottom(*ordered[i - 1 : i + 2]) for i in sorted(dips, key=levels.__getitem__)[:_MOST_WELLS]]
        return sorted(found, key=self.at)

    def _bottom(self, left: Any, best: Any, right: Any) -> Any:
        """Halve a bracket until the loss is level across it."""
        levels = [self.at(r) for r in (left, best, right)]
        for _ in range(60):
            if max(levels) - levels[1] < 1e-3:
                break
            points = [left, (left + best) / 2, best, (best + right) / 2, right]
            levels = [levels[0], self.at(points[1]), levels[1], self.at(points[3]), levels[2]]
            at = min((2, 1, 3), key=lambda i: levels[i] if levels[i] > -mp.inf else mp.inf)
            (left, best, right), levels = points[at - 1 : at + 2], levels[at - 1 : at + 2]
        return best

    def reach(self, start: Any, side: int, rise: float) -> Any:
        """Roughly how far from `start` the loss has first risen by `rise`."""
        level, low, high = self.at(start) + rise, -64.0, 0.0
        while self.at(start + side * mp.mpf(2) ** high) < level and high < 512:
            low, high = high, 2 * high + 1
        for _ in range(9):
            middle = (low + high) / 2
            low, high = (middle, high) if self.at(start + side * mp.mpf(2) ** middle) < level else (low, middle)
        return mp.mpf(2) ** low

    @cached_property
    def width(self) -> float:
        return float(max(self.reach(self.mode, side, 0.5) for side in (-1, 1)))

    @cached_property
    def total(self) -> Total:
        """∫ exp(-loss) dr by adaptive quadrature, cut at the kinks and around each well."""
        with mp.workprec(BITS):
            cuts = {*self.places, *filter(mp.isfinite, (self.lower, self.upper))}
            for well in (well for well in self.wells if self.at(well) - self.least < 2 * _NEGLIGIBLE):
                for side in (-1, 1):
                    near, far = self.reach(well, side, 0.5), self.reach(well, side, _NEGLIGIBLE)
                    steps = [step for k in range(7) if (step := near * 5**k) < far]
                    cuts |= {well + side * step for step in (0, *steps, min(far, near * 5**7))}
            ordered = sorted(cut for cut in cuts if self.lower <= cut <= self.upper)
            pieces = [self._between(*pair) for pair in pairwise(ordered)]
            ends = ((self.lower, ordered[0], -1), (self.upper, ordered[-1], 1))
            pieces += [piece for end, cut, side in ends if mp.isinf(end) for piece in self._beyond(cut, side)]
            value, error = map(math.fsum, zip(*pieces, strict=True))
            if not 0 < error + 1e-300 < 1e-3 * value < math.inf:
                raise WhylossError(
                    "Quadrature of exp(-loss) does not settle, so it may have no finite integral. "
                    "Look for a point where the loss falls to -inf, or a part that oscillates without end."
                )
            digits = min(int(-math.log10(error / value + 1e-16)), 12)
            return Total(value * self.width * mp.exp(-self.least), digits)

    def _height(self, r: Any, stretch: Any) -> float:
        """exp(-loss) · stretch, relative to the peak and the width."""
        excess = self.at(r) - self.least
        return float(mp.exp(-excess) * stretch / self.width) if excess < 10 * _FARTHEST_LOG else 0.0

    def _between(self, a: Any, b: Any) -> tuple[float, float]:
        return _integral(lambda t: self._height(a + t * (b - a), b - a), 0, 1)

    def _beyond(self, cut: Any, side: int) -> list[tuple[float, float]]:
        """r = cut ± scale·(eᵗ - 1) turns a power-law tail into an exponential one."""
        scale = max(abs(cut - self.mode), self.width)

        def integrand(t: float) -> float:
            return self._height(cut + side * scale * mp.expm1(t), scale * mp.exp(t))

        pieces, start = [], 0.0
        while (rest := integrand(start) * (start + 1)) > 1e-17 and start < _FARTHEST_LOG:
            pieces.append(_integral(integrand, start, start := 4 * start + 1))
        return [*pieces, (0.0, rest)]


def _integral(function: Callable[[float], float], lower: float, upper: float) -> tuple[float, float]:
    with warnings.catch_warnings(action="ignore"):
        value, error = quad(function, lower, upper, epsabs=1e-13, epsrel=1e-12, limit=100)
    return value, error
