"""Z = ∫ exp(-loss) dr, in closed form where one can be found and confirmed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Literal

import sympy as sp

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.integrals.accumulation import accumulate
from whyloss.derive.integrals.standard_integrals import NoClosedForm, U, over_positive_axis, over_real_line
from whyloss.derive.symbolic.sampling import Values
from whyloss.explanation.families import Match
from whyloss.explanation.loss import R, in_sympy, simplest
from whyloss.explanation.profile import Profile, Total

_NOT_CLOSED = (sp.I, sp.nan, sp.zoo, sp.oo, sp.Piecewise)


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
    for found in _candidates(profile, match):
        if not found.has(*_NOT_CLOSED):
            found = simplest(in_sympy(found))
            if confirmed(found):
                return Normaliser("closed", found, sp.powsimp(kernel / found, combine="exp"), draws[0], numeric)
    if loss.domains:
        integral = sp.Integral(kernel, (R, loss.support.lower, loss.support.upper))
        return Normaliser("integral", integral, kernel / integral, draws[0], numeric)
    number = sp.Float(numeric.value, max(numeric.digits, 15))
    return Normaliser("number", number, kernel / number, draws[0], numeric)


def _candidates(profile: Profile, match: Match | None) -> Iterator[sp.Expr]:
    loss = profile.loss
    kernel, support = in_sympy(loss.kernel), loss.support
    if match is not None and match.density is not None:
        # exp(-loss)/density is the same at every r.
        ratio = kernel / in_sympy(match.density)
        for place in dict.fromkeys([*loss.landmarks[:2], sp.S.Zero, sp.S.One, sp.S.Half]):
            yield ratio.xreplace({R: place})
    with suppress(NoClosedForm):
        if support.lower == -sp.oo and support.upper == sp.oo:
            centred = kernel.xreplace({R: R + loss.landmarks[0]}) if loss.landmarks else kernel
            yield over_real_line(centred, R, loss.knowledge.positive)
        elif support.upper == sp.oo:
            yield over_positive_axis(kernel.xreplace({R: support.lower + U}), loss.knowledge.positive)
    with suppress(NoClosedForm):
        if (total := accumulate(kernel, R, support, loss.domains).total) is not None:
            yield total
