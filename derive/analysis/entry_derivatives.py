"""The derivatives of a row's term in the entries of a vector, such as its class scores, through its summaries."""

from dataclasses import dataclass
from itertools import product
from typing import Any, cast

import sympy as sp

from whyloss.derive.analysis.spot_checks import WORKING_DIGITS, SpotChecker, require_close, slope_at
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.maps.summaries import ENTRY, SUMMARY, Summary
from whyloss.derive.steps.derivation import Term
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import derivative
from whyloss.derive.symbolic.named_functions import Indicator
from whyloss.derive.symbolic.precise import Point
from whyloss.derive.symbolic.tidying import in_notation, tidied


@dataclass(frozen=True)
class Place:
    """One entry of the vector. `share` names the part of the derivative there that depends on the entry."""

    position: sp.Symbol
    entry: sp.Symbol
    share: sp.Symbol


HERE, THERE = (
    Place(*(fn.Auxiliary(f"{role}_{name}", real=True) for role in ("position", "entry", "share")))
    for name in ("here", "there")
)
_TRIAL_ENTRIES = (0.3, -1.2, 0.9)


@dataclass(frozen=True)
class EntryDerivatives:
    first: sp.Expr  # in the entry HERE
    second: sp.Expr  # in the entries HERE and THERE
    share: sp.Expr  # what HERE.share stands for
    shift_invariant: bool  # whether adding one number to every entry leaves the term as it is


def entry_derivatives(term: Term, checker: SpotChecker) -> EntryDerivatives:
    """For a term whose slots all summarise one vector. They are checked on a vector of three entries."""
    # A sum in a logarithm is one number for all entries, so it stays whole while the cases are told apart.
    sums = {sp.Dummy(positive=True): call.args[0] for call in sp.ordered(term.body.atoms(sp.log))}
    body = term.body.xreplace({value: name for name, value in sums.items()})

    def along(expr: sp.Expr, place: Place) -> sp.Expr:
        return _through_summaries(term, expr, sums, place)

    share, rest = along(body, HERE).as_independent(HERE.entry, as_Add=True)[::-1]
    # The derivative of the share is shortest as a multiple of the share.
    own = Indicator(sp.Eq(HERE.position, THERE.position)) * derivative(share, HERE.entry)
    ratio = sp.expand((own + along(share, THERE)) / share)
    ratio = ratio.subs(share.xreplace({HERE.entry: THERE.entry}), THERE.share)
    first, second = HERE.share + rest, tidied(HERE.share * ratio + along(rest, THERE), lambda _: False)
    first, second, share = (formula.xreplace(sums) for formula in (first, second, share))
    with mp.workdps(WORKING_DIGITS):
        return EntryDerivatives(first, second, share, _check(term, checker, first, second, share))


def summaries_of(term: Term) -> dict[sp.Symbol, Summary]:
    return {slot.symbol: cast(Summary, slot.map) for slot in term.factor.slots if slot.is_summary}


def _through_summaries(term: Term, expr: sp.Expr, sums: dict[sp.Symbol, sp.Expr], place: Place) -> sp.Expr:
    """Σ ∂expr/∂s · ∂s/∂entry over the summaries s, case by case as each includes the entry or not."""
    summaries = summaries_of(term)
    includes = {symbol: summary.includes(place.position) for symbol, summary in summaries.items()}
    tests = list(dict.fromkeys(sp.Eq(*test.args) for test in includes.values() if test is not sp.true))

    def where(held: sp.Basic | None) -> sp.Expr:
        """Where one of the tests holds, or none does."""
        truths = {test: sp.S(test == held) for test in tests} | {~test: sp.S(test != held) for test in tests}
        found = sp.S.Zero
        for symbol, summary in summaries.items():
            if includes[symbol].xreplace(truths) is not sp.true:
                continue
            inner = (derivative(expr, name) * derivative(value, symbol) for name, value in sums.items())
            slope = summary.jacobian.slope.xreplace({ENTRY: place.entry, SUMMARY: symbol})
            part = sp.expand(sp.Add(derivative(expr, symbol), *inner) * slope)
            # A summary that includes this entry alone is the entry.
            found += part.xreplace({symbol: place.entry}) if includes[symbol] == held else part
        return found

    elsewhere = where(None)
    return elsewhere + sp.Add(*(Indicator(test) * (where(test) - elsewhere) for test in tests))


def _check(term: Term, checker: SpotChecker, first: sp.Expr, second: sp.Expr, share: sp.Expr) -> bool:
    """Compare with central differences through each summary's definition. True if a shift changes nothing."""
    names = sp.symbols(f"trial:{len(_TRIAL_ENTRIES)}", cls=fn.Auxiliary)
    shares = {place.share: share.xreplace({HERE.entry: place.entry}) for place in (HERE, THERE)}
    first, second = (in_notation(formula.xreplace(shares)) for formula in (first, second))
    invariant = True

    def at(values: dict[sp.Symbol, Any], k: int = 0, other: int = 0) -> Point:
        entries = [mp.mpf(values[name]) for name in names]
        summaries = {symbol: summary.precise(entries, values) for symbol, summary in summaries_of(term).items()}
        places = {HERE.position: k, THERE.position: other, HERE.entry: entries[k], THERE.entry: entries[other]}
        return Point(values | summaries | places)

    for label in (0, len(names) - 1):
        values = checker.points[0] | {term.factor.variable: label} | dict(zip(names, _TRIAL_ENTRIES, strict=True))
        for k, other in product(range(len(names)), repeat=2):
            slope, curvature = slope_at(
                values,
                names[other],
                lambda moved, k=k: [at(moved)(term.body), at(moved, k)(first)],  # type: ignore[misc]
            )
            require_close(at(values, other)(first), slope, "The derivative in an entry")
            require_close(at(values, k, other)(second), curvature, "The second derivative in two entries")
        total = mp.fsum(at(values, k)(first) for k in range(len(names)))
        invariant &= bool(mp.almosteq(1 + total, 1, mp.eps**0.5))
    return invariant
