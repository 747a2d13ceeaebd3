"""Z = ∫ exp(-loss) dr, in closed form where one can be found and confirmed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import Literal

import sympy as sp

from ..derive.deadline import attempt
from ..derive.multiprecision import mp
from ..derive.precise import Point
from ..derive.sampling import Values
from ..derive.standard_integrals import over_real_line
from .families import Match
from .loss import Loss, R, branch_at, corners, in_sympy
from .profile import BITS, Profile, Total

_SEARCH_SECONDS, _TIDY_SECONDS = 3.0, 1.5
_NOT_CLOSED = (sp.Integral, sp.meijerg, sp.hyper, sp.Limit, sp.I, sp.nan, sp.zoo, sp.oo, sp.exp_polar, sp.Piecewise)


@dataclass(frozen=True)
class Normaliser:
    kind: Literal["closed", "number", "integral"]
    expr: sp.Expr
    density: sp.Expr
    values: Values  # of the loss's parameters, at which `numeric` was computed
    numeric: Total


def normalise(profile: Profile, draws: Sequence[Values], match: Match | None) -> Normaliser:
    loss, numeric = profile.loss, profile.total

    @cache
    def total(draw: int) -> Total:
        return Profile(loss, draws[draw]).total if draw else numeric

    def confirmed(formula: sp.Expr) -> bool:
        for draw, values in enumerate(draws):
            value = formula.evalf(20, subs=values)
            if not value.is_real or abs(mp.mpf(value) / total(draw).value - 1) > 10.0 ** (2 - total(draw).digits):
                return False
        return True

    kernel = loss.kernel
    for seconds, search in _searches(profile, match):
        found = attempt(seconds, search)
        if found is not None and not found.has(*_NOT_CLOSED):
            tidy = attempt(_TIDY_SECONDS, partial(sp.simplify, found))
            found = found if tidy is None else min(tidy, found, key=sp.count_ops)
            if confirmed(found):
                return Normaliser("closed", found, sp.powsimp(kernel / found, combine="exp"), draws[0], numeric)
    if loss.domains:
        integral = sp.Integral(kernel, (R, loss.support.lower, loss.support.upper))
        return Normaliser("integral", integral, kernel / integral, draws[0], numeric)
    number = sp.Float(numeric.value, max(numeric.digits, 15))
    return Normaliser("number", number, kernel / number, draws[0], numeric)


def _searches(profile: Profile, match: Match | None) -> Iterator[tuple[float, Callable[[], sp.Expr]]]:
    loss = profile.loss
    kernel = in_sympy(loss.kernel)
    if match is not None and match.density is not None:
        # exp(-loss)/density is the same at every r.
        ratio = kernel / in_sympy(match.density)
        for place in dict.fromkeys([*loss.landmarks[:2], sp.S.Zero, sp.S.One, sp.S.Half]):
            yield _TIDY_SECONDS, partial(ratio.xreplace, {R: place})
    if loss.support.lower == -sp.oo and loss.support.upper == sp.oo:
        centred = kernel.xreplace({R: R + loss.landmarks[0]}) if loss.landmarks else kernel
        yield _TIDY_SECONDS, lambda: over_real_line(centred, R, loss.knowledge.positive)
    order = list(loss.places(profile.values).values())
    if all(list(loss.places(values).values()) == order for values in corners(loss.domains)):
        yield _SEARCH_SECONDS, lambda: _piece_by_piece(loss, profile)


def _piece_by_piece(loss: Loss, profile: Profile) -> sp.Expr:
    with mp.workprec(BITS):
        cuts = {profile.lower: loss.support.lower, **loss.places(profile.values), profile.upper: loss.support.upper}
        total = sp.S.Zero
        for (a, start), (b, end) in pairwise(cuts.items()):
            inside = (a + b) / 2 if mp.isfinite(a + b) else a + 1 if mp.isfinite(a) else b - 1 if mp.isfinite(b) else 1
            piece = in_sympy(branch_at(loss.expr, Point({**profile.values, R: inside})))
            total += sp.integrate(sp.exp(-piece), (R, start, end), conds="none")
    return total
