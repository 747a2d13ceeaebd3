"""Why functions differ from a model, where the pattern of the differences shows it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from whyloss.audit.comparison import MOSTLY, Claim, Comparison, Mask
from whyloss.audit.functions import AUTODIFF
from whyloss.audit.result import assignments, number
from whyloss.audit.rows import Row
from whyloss.derive.base.errors import listed


def evident_cause(comparisons: Sequence[Comparison], claim: Claim) -> str | None:
    wrong = [one for one in comparisons if one.misses(claim)]
    if all(one.function.subject.origin == AUTODIFF for one in wrong):
        return _lost_in_autodiff(wrong[0], claim)
    factors = {one.name: one.factor for one in comparisons if one.factor and _proportional(one, one.factor)}
    if flipped := [name for name, factor in factors.items() if factor < 0]:
        hint = " A log-likelihood is minus a loss." if "loss" in flipped else ""
        return f"The sign of the {listed(flipped)} is flipped.{hint}"
    if factors and max(factors.values()) > min(factors.values()) * (1 + 10 * wrong[0].tolerance.relative):
        unit = claim.scale / claim.factor
        scales = listed(f"the {name} is {factor / unit:.7g}" for name, factor in factors.items())
        return f"The functions disagree in scale: {scales} times that of {claim.target}. One factor must serve all."
    causes = (_local_fault(one, claim) or _wrong_formula(one, claim) for one in wrong)
    return " ".join(filter(None, causes)) or None


def _lost_in_autodiff(one: Comparison, claim: Claim) -> str:
    """The loss has the right values, so the fault lies in how it is written."""
    missed = one.misses(claim)
    if not np.isfinite(one.got[missed]).all():
        hint = (
            "`where` differentiates the side that it does not take too, and 0·inf is NaN. So can sqrt or a power at 0."
        )
    elif one.share_right(claim) < MOSTLY:
        hint = "Look for detach, stop_gradient, a trip through numpy, or a wrong custom derivative."
    else:
        hint = "Look for abs, max, clamp or `where` at the point where it switches."
    return f"The loss has the right values, but autodiff does not find their slope. {hint}"


def _proportional(one: Comparison, factor: float | None, among: Mask | None = None, share: float = MOSTLY) -> bool:
    return bool(factor and one.share_right(Claim("nll", factor, factor, shifted=True), among) >= share)


def _local_fault(one: Comparison, claim: Claim) -> str | None:
    """The formula is right, and fails in some places."""
    rows, suspects = one.rows, one.suspects(claim)
    missed = np.flatnonzero(suspects)
    broken = ~np.isfinite(one.got).all(axis=1)
    responses = np.array([row.data[rows.response] for row in rows.all])
    for y in dict.fromkeys(responses[rows.ordinary]):
        if broken[responses == y].all() and not suspects[rows.ordinary & (responses != y)].any():
            hint = " Look for 0·log(0)." if y in (0, 1) and not one.errors else ""
            return f"The {one.name} has no value where {rows.response} = {number(y)}.{hint}"
    if suspects[rows.ordinary].mean() > (0.5 if broken[rows.ordinary].any() else 0.0):
        return None
    confirmed = one.misses(claim)
    if all(broken[at] and responses[at] in rows.all[at].coordinates for at in confirmed):
        return f"The {one.name} has no value where the residual is exactly 0. Look for 0/0."
    onset = min((at for at in missed if rows.smooth[at] or at in confirmed), key=one.reach.__getitem__)
    where = f"It is right on ordinary rows, and first departs at {assignments(rows.inputs(rows.all[onset]))}."
    elsewhere = f"The {one.name} is not right everywhere. {where}"
    if one.reach[missed].max() <= 1 and not broken[missed].any():
        return elsewhere
    if one.errors.keys() >= set(confirmed):
        kind = "overflows or underflows" if any(_is_numerical(one.errors[at]) for at in confirmed) else "fails"
        return f"The {one.name} {kind} in a tail, and raises an error. {where}"
    if one.mirrored(claim)[confirmed].all():
        return f"The sign of the {one.name} is flipped in a tail. {where}"
    if (level := _plateau(one, claim, missed)) is not None:
        return f"The {one.name} is clipped in a tail: it stays at {level:.7g} while the exact one moves on. {where}"
    if broken[missed].any():
        return f"The {one.name} overflows or underflows in a tail, and gives inf or NaN. {where}"
    if (one.got[confirmed] == 0).all(axis=1).any():
        return f"The {one.name} is clipped or underflows to 0 in a tail. {where}"
    return elsewhere


def _is_numerical(error: str) -> bool:
    return any(words in error for words in ("OverflowError", "ZeroDivisionError", "FloatingPointError", "math domain"))


def _plateau(one: Comparison, claim: Claim, missed: Sequence[int] | np.ndarray) -> float | None:
    """A value that the function keeps for the same data at different predictors, wrongly."""
    seen: dict[tuple[int, int, str], int] = {}
    expected = one.expected(claim)
    for at in missed:
        for entry, value in enumerate(one.got[at]):
            if np.isfinite(value) and not np.isclose(value, expected[at, entry], rtol=1e-3, atol=0):
                first = seen.setdefault((one.rows.groups[at], entry, f"{value:.9g}"), at)
                if value and not np.isclose(expected[first, entry], expected[at, entry], rtol=1e-3, atol=0):
                    return float(value)
    return None


def _wrong_formula(one: Comparison, claim: Claim) -> str | None:
    """The function is wrong on ordinary rows."""
    rows, errors = one.rows, one.errors_of(claim)
    if (worst := errors[rows.ordinary].max()) < 1e-3:
        return (
            f"The {one.name} agrees to only {int(-np.log10(worst))} digits. Look for a rounded constant, "
            "a small added term, single precision or a finite difference."
        )
    for finding, alter in _misreadings(one):
        altered = Comparison(one.function, rows, alter)
        if altered.factor and altered.factor > 0 and _proportional(altered, altered.factor, share=1.0):
            return f"The {one.name} {finding}."
    groups = [rows.ordinary & (rows.groups == group) for group in np.unique(rows.groups[rows.ordinary])]
    multiples = [one.multiple(group) for group in groups]
    if all(_proportional(one, factor, group, 1.0) for factor, group in zip(multiples, groups, strict=True)):
        low, high = np.quantile(np.array(multiples, dtype=float), [0, 1]) * claim.factor / claim.scale
        return f"The {one.name} weights the rows unequally: its factor runs from {low:.6g} to {high:.6g} with the data."
    if one.function.order == 2 and (cause := _stand_in(one, claim)):
        return cause
    if rows.width == 1:
        residuals = np.array([row.data[rows.response] - row.coordinates[0] for row in rows.all])
        y, (eta,) = rows.response, rows.predictors
        for side, words in ((residuals > 0, f"{y} > {eta}"), (residuals < 0, f"{y} < {eta}")):
            if not one.suspects(claim)[rows.ordinary & side].any() and (rows.ordinary & side).sum() > 5:
                return f"The {one.name} is right where {words}, and not on the other side."
    return None


def _misreadings(one: Comparison) -> Iterator[tuple[str, Callable[[Row], Row]]]:
    """Other conventions that the function may follow, each with the row as that convention would pass it."""
    rows, y = one.rows, one.rows.response
    labels = tuple(map(float, rows.assumptions.response_domain.values))
    if rows.width == 1:
        yield (
            "is right with the response and the predictor swapped",
            lambda row: replace(row, data=row.data | {y: row.coordinates[0]}, coordinates=(row.data[y],)),
        )
    if len(labels) == 2:
        for coding in ((0.0, 1.0), (-1.0, 1.0), labels[::-1]):
            recoded = dict(zip(labels, coding, strict=True))
            yield (
                f"expects the labels {listed(map(number, coding))} where the model has {listed(map(number, labels))}",
                lambda row, recoded=recoded: replace(row, data=row.data | {y: recoded[row.data[y]]}),  # type: ignore[misc]
            )


def _stand_in(one: Comparison, claim: Claim) -> str | None:
    """Boosters replace a Hessian by something positive."""
    rows, expected = one.rows, one.expected(claim)
    if rows.width == 1 and np.all(expected[rows.ordinary & one.suspects(claim)] < one.got[rows.ordinary].min() * 1.001):
        if np.ptp(one.got[rows.ordinary]) > 0:
            return "The Hessian is clipped from below: it stays positive where the exact one is smaller or negative."
        return "The Hessian is a constant, and the exact one is not that constant."
    results: dict[tuple[float, ...], list[int]] = {}
    for at, row in enumerate(rows.all):
        results.setdefault(row.coordinates, []).append(at)
    repeats = [same for same in results.values() if not np.allclose(expected[same], expected[same[0]])]
    if repeats and all(np.allclose(one.got[same], one.got[same[0]], equal_nan=True) for same in repeats):
        return (
            f"The Hessian does not depend on {rows.response}, and the exact one does. "
            "It may be a stand-in, such as the expected (Fisher) information."
        )
    return None
