"""Whether exp(-loss) has a finite integral, and for which values of the free parameters."""

from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any, Literal

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.integrals.limits import limit
from whyloss.derive.integrals.standard_integrals import NoClosedForm
from whyloss.derive.symbolic.cases import branch_at
from whyloss.derive.symbolic.domains import REAL, Domain, read_domain
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Values
from whyloss.explanation.loss import Loss, R, corners

# The ranges tried for a free parameter, in order of preference.
_RANGES = [read_domain(text) for text in ("positive", "(0, 1)", "(1/2, inf)", "(1, inf)", "(2, inf)")]
_MOST_RANGES = 120
_BITS = 2_500
# The loss is read at distances of 2 to these powers, or at the lesser ones where it outgrows even mpmath.
_LADDERS = ((37, 75, 150, 300, 600), (3, 5, 7, 9, 11), (0.5, 1, 1.5, 2, 2.5))


@dataclass(frozen=True)
class Obstacle:
    """Why exp(-loss) has no finite integral near `where`."""

    kind: Literal["bounded", "falls", "slow", "pole"]
    where: sp.Expr
    values: Values  # of the free parameters
    limit: sp.Expr | None = None  # of a bounded loss
    power: float = 0.0  # exp(-loss) goes as the distance to the minus this power


def settle_domains(loss: Loss) -> tuple[Loss, Obstacle | None]:
    """The loss with a range for each free parameter, throughout which it has a density if any such range is found."""
    free = [symbol for symbol in loss.parameters if symbol not in loss.domains]
    choices = sorted(product(range(len(_RANGES)), repeat=len(free)), key=lambda at: (sum(map(bool, at)), sum(at)))
    options = [loss.domains | {s: _RANGES[i] for s, i in zip(free, at, strict=True)} for at in choices[:_MOST_RANGES]]
    domains = next((option for option in options if _integrable(loss, option)), None)
    if domains is None:
        loss = _with_domains(loss, options[0])
        trials = [*loss.draws(), *corners(loss.domains)]
        obstacles = [_obstacle(loss, values) for values in trials]
        obstacle = next(filter(None, obstacles))
        if None in obstacles:
            raise WhylossError(
                f"The loss has a density at {_listed(trials[obstacles.index(None)])}, and none at "
                f"{_listed(obstacle.values)}. Give each parameter a number or a range where it has one, "
                f'as in constants={{"{loss.parameters[0]}": "(5, inf)"}} or --constants.'
            )
        return loss, replace(obstacle, limit=_limit(loss, obstacle)) if obstacle.kind == "bounded" else obstacle
    for symbol in free:  # a shift may be any number; a threshold, which comes as ±δ, stays positive
        if (symbol in loss.landmarks) != (-symbol in loss.landmarks) and _integrable(loss, domains | {symbol: REAL}):
            domains = domains | {symbol: REAL}
    return _with_domains(loss, domains), None


def _with_domains(loss: Loss, domains: dict[sp.Symbol, Domain]) -> Loss:
    typed = {symbol: domains[symbol].symbol(symbol.name) for symbol in loss.parameters}
    return replace(loss, expr=loss.expr.xreplace(typed), domains={typed[s]: domains[s] for s in loss.parameters})


def _integrable(loss: Loss, domains: dict[sp.Symbol, Domain]) -> bool:
    try:
        return not any(_obstacle(loss, values) for values in corners(domains))
    except WhylossError:  # the loss has no value for some of these parameters
        return False


def _listed(values: Values) -> str:
    return ", ".join(f"{symbol} = {mp.nstr(mp.mpf(value), 6)}" for symbol, value in values.items())


def undefined(values: Values, at: Any) -> WhylossError:
    return WhylossError(
        f"The loss has no real value at {_listed({R: at, **values})}. Use abs(r) under roots and logarithms, "
        'or restrict r with support="[0, inf)" or --support.'
    )


def _obstacle(loss: Loss, values: Values) -> Obstacle | None:
    with mp.workprec(_BITS):
        base, support = Point(values), loss.support
        approaches = [(support.upper, -1), (support.lower, 1)]
        approaches += [(place, side) for place in loss.places(values).values() for side in (1, -1)]
        found = [_near(loss, values, place, base(place), side) for place, side in approaches]
    return next(filter(None, found), None)


def _near(loss: Loss, values: Values, place: sp.Expr, at: Any, side: int) -> Obstacle | None:
    """Write the distance to the place as exp(±t). The integral is then of exp(-excess), with excess = loss ∓ t."""
    outward = 1 if mp.isinf(at) else -1
    for ladder in _LADDERS:
        points = [-side * mp.mpf(2) ** k if outward == 1 else at + side * mp.mpf(2) ** -k for k in ladder]
        try:
            levels = [Point({**values, R: point})(loss.expr) for point in points]
            break
        except Undefined:
            continue
    else:
        raise undefined(values, points[0])
    if levels[-1] == mp.inf:
        return None
    logs = [k * mp.ln2 for k in ladder]
    rises = [after - before for before, after in pairwise(levels)]
    powers = [rise / (b - a) for rise, (a, b) in zip(rises, pairwise(logs), strict=True)]
    # The excess must outgrow log t: by a steady power of the distance, a rising one, or a logarithm's worth.
    gains = [(power - outward) * (b - a) / mp.log(b / a) for power, (a, b) in zip(powers, pairwise(logs), strict=True)]
    steady = abs(powers[-1] - powers[-2]) < 1e-15 and powers[-1] > outward + 1e-12
    rising = powers[1] > 0 and all(after > 1.01 * before for before, after in pairwise(powers[1:]))
    ceiling = (
        Knowledge({symbol: Domain.of(sp.Rational(value)) for symbol, value in values.items()}).range(loss.expr).high
    )
    bounded = outward == 1 and ceiling.value < mp.inf and not loss.expr.has(sp.oo)
    if not bounded and (steady or rising or min(gains[-2:]) > 1 + 1e-9):
        return None
    power = float(min(max(powers[-1], -1e300), 1e300))
    if outward == -1:
        return Obstacle("pole", place, values, power=-power)
    if bounded or abs(rises[-1]) < 1e-9:
        return Obstacle("bounded", place, values)
    return Obstacle("falls" if max(rises[-2:]) < 0 else "slow", place, values, power=power)


def _limit(loss: Loss, obstacle: Obstacle) -> sp.Expr | None:
    with mp.workprec(_BITS):
        point = Point({**obstacle.values, R: mp.sign(float(obstacle.where)) * mp.mpf(2) ** _LADDERS[0][-1]})
        try:
            side = 1 if obstacle.where == -sp.oo else -1
            level = limit(branch_at(loss.expr, R, point), R, obstacle.where, side, loss.knowledge.positive)
            return level if abs(point(level) - point(loss.expr)) < 1e-9 else None
        except (NoClosedForm, Undefined):
            return None
