"""Seeded draws of values that satisfy a model's domains and requirements."""

import math
import random
from collections.abc import Iterable, Mapping

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.symbolic.domains import Domain, Requirement
from whyloss.derive.symbolic.precise import Point, Undefined

Values = dict[sp.Symbol, float]
_ATTEMPTS = 400


def holds(need: Requirement, point: Point) -> bool:
    """Whether a requirement is met at a point."""
    domain = need.domain
    try:
        value, lower, upper = map(point.as_datum, (need.expr, domain.lower, domain.upper))
    except Undefined:
        return False
    if any(value == point.as_datum(listed) for listed in (*domain.values, *domain.also)):
        return True
    if need.expr.is_Symbol and not domain.values and mp.isinf(value) and value in (lower, upper):
        return True  # the open end of an interval that was observed
    if domain.values or (domain.integer and value != int(value)):
        return False
    return (value > lower or (domain.lower_closed and value == lower)) and (
        value < upper or (domain.upper_closed and value == upper)
    )


class Sampler:
    """Draws the symbols of `domains` in order. Those in `on_edges` often land on a closed end, where atoms lie.

    Those in `often` often take the value that it gives.
    """

    def __init__(
        self,
        domains: Mapping[sp.Symbol, Domain],
        requirements: Iterable[Requirement] = (),
        on_edges: Iterable[sp.Symbol] = (),
        seed: int = 0,
        often: Mapping[sp.Symbol, float] | None = None,
    ) -> None:
        self.often = dict(often or {})
        self.domains, self.on_edges, self.random = dict(domains), set(on_edges), random.Random(seed)
        self.requirements = [*requirements, *(Requirement(*item, str(item[0])) for item in domains.items())]

    def draw(self, fixed: Mapping[sp.Symbol, float] | None = None, attempts: int = _ATTEMPTS) -> Values:
        """Values for every symbol that is not fixed, such that all requirements hold."""
        for attempt in range(attempts):
            values = dict(fixed or {})
            spread = 1.0 if attempt < attempts // 2 else 10 ** self.random.uniform(-2, 3)
            try:
                for symbol, domain in self.domains.items():
                    if symbol not in values and symbol in self.often and self.random.random() < 0.25:
                        values[symbol] = self.often[symbol]
                    elif symbol not in values:
                        values[symbol] = self._value(domain, values, symbol in self.on_edges, spread)
            except Undefined:
                continue
            if self.allows(values):
                return values
        labels = ", ".join(dict.fromkeys(need.label for need in self.requirements))
        raise WhylossError(f"Found no values that satisfy all of: {labels}. Check that they can hold together.")

    def allows(self, values: Mapping[sp.Symbol, float]) -> bool:
        point = Point(values)
        return all(holds(need, point) for need in self.requirements)

    def _value(self, domain: Domain, values: Values, on_edge: bool, spread: float) -> float:
        if domain.values:
            return float(self.random.choice(domain.values))
        if not domain.free_symbols <= values.keys():
            domain = domain.numeric_part()
        point = Point(values)
        lower, upper = float(point(domain.lower)), float(point(domain.upper))
        edges = [lower] * domain.lower_closed + [upper] * domain.upper_closed + [float(at) for at in domain.also]
        if on_edge and edges and self.random.random() < 0.35:
            return self.random.choice(edges)
        distance = spread * math.exp(self.random.uniform(-1.1, 1.4)) * (4 if domain.integer else 1)
        if math.isfinite(lower) and math.isfinite(upper):
            value = lower + (upper - lower) * self.random.uniform(0.05, 0.95)
        elif math.isfinite(lower) or math.isfinite(upper):
            value = lower + distance if math.isfinite(lower) else upper - distance
        else:
            value = spread * self.random.uniform(-2.5, 2.5)
        return float(round(value)) if domain.integer else float(f"{value:.6g}")
