"""The settings at which a scikit-learn estimator has the same minimiser as a penalised model."""

from dataclasses import dataclass
from typing import Any

import sympy as sp

from whyloss.derive.analysis.recognition import A, Recogniser, pattern, vocabulary
from whyloss.derive.analysis.spot_checks import WORKING_DIGITS, require_close
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.expressions import real_symbol
from whyloss.derive.symbolic.precise import Point

_ALPHA, _RATIO, _ROWS = map(real_symbol, ("alpha", "l1_ratio", "n"))


@dataclass(frozen=True)
class Equivalent:
    """The estimator minimises weights["data"]·Σ loss + weights["l1"]·‖w‖₁ + weights["l2"]·‖w‖₂²."""

    estimator: str
    options: dict[str, str]
    settings: dict[str, sp.Expr]  # in the model's λ and ROW_COUNT
    weights: dict[str, sp.Expr]  # in the estimator's own parameters and ROW_COUNT
    loss: sp.Expr  # of one row, in the model's symbols
    reciprocal_before: str | None  # the version before which the estimator takes C, and not alpha

    @property
    def inverse_strength(self) -> sp.Expr:
        """C."""
        return sp.together(1 / self.settings["alpha"])

    @property
    def parameters(self) -> list[sp.Symbol]:
        return [symbol for symbol in (_ALPHA, _RATIO) if symbol.name in self.settings]


def scikit_learn_equivalent(derivation: Derivation, recogniser: Recogniser) -> Equivalent | None:
    """`recogniser` is the data term's."""
    assumptions, penalties = derivation.assumptions, dict[str, sp.Expr]()
    for term in derivation.penalties:
        w = term.factor.variable
        norm = {sp.Abs(w): "l1", w**2: "l2"}.get(term.body)
        if norm is None or term.factor.constraints or term.index is None:
            return None
        penalties[norm] = penalties.get(norm, 0) + term.coefficient
    if (
        not penalties
        or len(assumptions.unknowns) > 1
        or len(assumptions.rows) != 1
        or assumptions.likelihood.constraints
    ):
        return None
    for entry in vocabulary()["estimators"]:
        if penalties.keys() <= entry.keys() and (found := _equivalent(entry, derivation, recogniser, penalties)):
            return found
    return None


def _equivalent(
    entry: dict[str, Any], derivation: Derivation, recogniser: Recogniser, penalties: dict[str, sp.Expr]
) -> Equivalent | None:
    for text in entry["losses"]:
        match = recogniser.match(text)
        if match is None or match.multiple is None:
            continue
        own = {name: pattern(value) for name, value in entry.get("fixed", {}).items()}
        own |= {entry["parameter"]: match.bindings[A]} if "parameter" in entry else {}
        if any(value.free_symbols & derivation.assumptions.per_row for value in own.values()):
            continue
        keys: list[str] = [key for key in ("data", "l1", "l2") if key in entry]
        weights = {key: pattern(entry[key]).xreplace({_ROWS: ROW_COUNT}) for key in keys}
        wanted = {key: penalties.get(key, sp.S.Zero) / (derivation.data.coefficient * match.multiple) for key in keys}
        loss = pattern(text).xreplace(match.bindings)
        settings = own | _solved(weights, wanted)
        return Equivalent(
            entry["call"], entry.get("options", {}), settings, weights, loss, entry.get("reciprocal_before")
        )
    return None


def _solved(weights: dict[str, sp.Expr], wanted: dict[str, sp.Expr]) -> dict[str, sp.Expr]:
    """Make each penalty's weight over the data's what `wanted` says. All are multiples of alpha."""
    ratios = {key: weight / weights["data"] for key, weight in weights.items() if key != "data"}
    # Each penalty, in units of what it would be if it had all of the mix.
    shares = {key: wanted[key] / ratio.xreplace({_ALPHA: 1, _RATIO: int(key == "l1")}) for key, ratio in ratios.items()}
    total = sp.Add(*shares.values())
    settings = {_ALPHA: sp.together(total)}
    if len(ratios) == 2:
        settings[_RATIO] = sp.cancel(shares["l1"] / total)
    with mp.workdps(WORKING_DIGITS):
        point = Point({symbol: 1.3 + at for at, symbol in enumerate(sorted(total.free_symbols | {ROW_COUNT}, key=str))})
        for key, ratio in ratios.items():
            require_close(point(ratio.xreplace(settings)), point(wanted[key]), "The scikit-learn setting")
    return {symbol.name: value for symbol, value in settings.items()}
