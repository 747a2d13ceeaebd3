"""Values for one predictor or the response, each with its reach: how far out it lies, in units of the ordinary."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from whyloss.derive.symbolic.domains import Domain

Steps = list[tuple[float, float]]
Line = Callable[[float], float]  # a formula along one coordinate; NaN where it has no value

# exp overflows at 709.8. The last size lies past that.
_SIZES = (1e-8, 1e-3, 0.03, 0.3, 0.7, 1.2, 1.8, 2.6, 3.5, 4.5, 5.5, 7, 8.5, 10,
          13, 16, 20, 25, 40, 60, 100, 300, 700, 800)  # fmt: skip
_GAPS = (1e-9, 1e-6, 1e-3, 0.05, 12.0, 60.0, 1e3, 1e5)  # from an end of a domain
_DISTANCES = [10.0**power for power in range(-9, 16)]


def rungs() -> Steps:
    return [(0.0, 1.0), *((sign * float(size), max(size, 1.0)) for size in _SIZES for sign in (-1, 1))]


def towards_ends(domain: Domain) -> list[tuple[float, float]]:
    """Values near each finite end of a domain and far along each infinite one, with their reach."""
    lower, upper = float(domain.lower), float(domain.upper)
    ends = [(end, sign) for end, sign in ((lower, 1), (upper, -1)) if np.isfinite(end)] or [(0.0, 1), (0.0, -1)]
    steps = [(end + sign * gap, 5 * abs(float(np.log10(gap)))) for gap in _GAPS for end, sign in ends]
    return [(value, reach) for value, reach in steps if lower < value < upper]


def at_own_scale(log_density: Line, centre: float) -> Steps:
    """The rungs again, stretched, if the constants make the density so wide that the usual ones stay in its bulk."""
    level = log_density(centre)
    for scale in (distance for distance in _DISTANCES if distance >= 10):
        if not all(abs(log_density(centre + sign * scale) - level) < 0.1 for sign in (-1, 1)):
            return [(centre + scale * value, reach) for value, reach in rungs()[5::3]] if scale > 10 else []
    return []


def across_kinks(switch: Line, centre: float) -> Steps:
    """Values on both sides of each place where a case changes, however near or far the constants put it."""
    steps: Steps = []
    for sign in (-1, 1):
        signs = [(distance, np.sign(switch(centre + sign * distance))) for distance in _DISTANCES]
        for (near, before), (far, after) in pairwise(signs):
            if before and np.isfinite(before + after) and before != after:
                for _ in range(12):
                    middle = (near + far) / 2
                    near, far = (middle, far) if np.sign(switch(centre + sign * middle)) == before else (near, middle)
                steps += [(float(f"{centre + sign * far * share:.12g}"), 1.0) for share in (0.5, 0.99, 1.01, 3.0)]
    return steps
