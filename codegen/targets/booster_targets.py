"""The xgboost and lightgbm modules: an objective and a metric around the numpy module's per-row functions."""

import textwrap
from functools import cached_property
from typing import ClassVar

import sympy as sp

from whyloss.codegen.kernels.curvature import Curvature, curvatures
from whyloss.codegen.kernels.ranges import Ranges
from whyloss.codegen.stable.primitives import Digamma, Trigamma
from whyloss.codegen.targets.borrowing import BorrowingModule
from whyloss.codegen.targets.input_checks import call_lines, text
from whyloss.codegen.targets.library import RUNTIME, Library
from whyloss.codegen.targets.printer import wrapped
from whyloss.derive.base.errors import WhylossError
from whyloss.derive.distributions.combinators import Censored, RightCensored
from whyloss.derive.distributions.laws import Law
from whyloss.derive.steps.derivation import Derivation
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.expressions import tree_size

_IMPORTS = {"Self": ("typing", "Self")}
_BOUND = "the bound max(|h|, g²/(1 + 2·max(L, 0))), from the row's loss L and its exact derivatives g and h"
_MEANINGS = {
    "exact": "the exact second derivative, which is always positive.",
    "fisher": "the Fisher information{}. It stands in for the exact second derivative, which can be zero or "
    f"negative. On a row so far out that it is lost to rounding, it is {_BOUND}.",
    "bound": f"{_BOUND}. It stands in for h, which may be zero or negative; the Fisher information has no closed form.",
}


def _computable(information: sp.Expr) -> sp.Expr:
    return information.replace(sp.polygamma, lambda order, a: (Trigamma if order else Digamma)(a))


class BoosterModule(BorrowingModule):
    """The pieces that `templates/code/boosters.py.j2` lays out."""

    template = "code/boosters.py.j2"
    target: ClassVar[str]

    def __init__(self, derivation: Derivation, name: str | None, ranges: Ranges) -> None:
        super().__init__(derivation, name, ranges)
        if not self.kinds & {"linear", "chosen"}:
            raise WhylossError(
                f"{self.target} needs a linear predictor, such as w @ x, for its trees to replace; this model has none."
            )
        self.eta, self.by_class = self.names.ours("eta"), "chosen" in self.kinds
        self.boosted = self.spelled(slot.symbol for slot in self.layout.slots if slot.is_predictor) or [self.eta]
        # Trees cannot learn an unknown scalar or cutpoints, so the caller gives them with the constants.
        others = [name for name in self.predictors if name not in self.boosted]
        self.given = others + self.spelled(self.likelihood_constants)
        self.passed = [f"{name}={name}" for name in self.given]
        self.pair = [self.y, *self.predictors, *self.spelled(self.likelihood_constants)]

    def library(self) -> Library:
        own = Library.of([RUNTIME / "boosters.py"])
        borrowed = [
            self.borrowed(name) for name in self.numpy_functions if name.startswith("_") or name == "check_data"
        ]
        borrowed += [self.borrowed("mean", "_checked_mean")] if self.mean is not None else []
        return self.library_with([*borrowed, *own.routines], own.imports | _IMPORTS)

    @cached_property
    def uncensored(self) -> Law:
        law = self.assumptions.likelihood.law
        while isinstance(law, (Censored, RightCensored)):
            law = law.base
        return law

    @cached_property
    def mean(self) -> sp.Expr | None:
        mean = self.uncensored.mean
        return None if mean is None or mean.has(self.layout.response) else mean

    @cached_property
    def _unused_by_mean(self) -> list[str]:
        if self.by_class or self.cuts:
            return []
        used = self.spelled([*self.slots, *self.mean_constants])
        return [name for name in self.given if name not in used]

    @property
    def mean_keywords(self) -> list[str]:
        """It accepts every constant, but needs only those in its formula: new rows have no censoring limit."""
        listed = [f"{name}: Values" + " = None" * (name in self._unused_by_mean) for name in self.given]
        return ["*", *listed] if listed else []

    @property
    def mean_lines(self) -> list[str]:
        arguments = ["0.0" if name in self._unused_by_mean else name for name in self.spelled(self._row_symbols)]
        return call_lines("return _checked_mean", arguments)

    @cached_property
    def curvatures(self) -> dict[str, Curvature]:
        if self.by_class:  # p·(1 - p)
            return {self.eta: Curvature("exact")}
        return {self.names(symbol): choice for symbol, choice in curvatures(self.derivation).items()}

    @property
    def curvature_notes(self) -> str:
        notes = []
        for name, choice in self.curvatures.items():
            short = choice.information is not None and tree_size(choice.information) < 30
            formula = f", {self.about.formula(choice.information)}" if short else ""
            notes.append(f"{name}: {_MEANINGS[choice.kind].format(formula)}")
        return "\n".join(textwrap.fill(note, 110, initial_indent=" " * 4, subsequent_indent=" " * 8) for note in notes)

    @property
    def _row_symbols(self) -> list[sp.Symbol]:
        return [*self.slots, *(constant.symbol for constant in self.likelihood_constants)]

    def information_sources(self) -> list[str]:
        sources = []
        for name, choice in self.curvatures.items():
            if choice.information is not None:
                kernel = self.layout.kernel(
                    _computable(choice.information), self.unconstrained, (0,), result="information"
                )
                doc = f"The Fisher information in {name}."
                sources += self.kernel_source(f"_information_{name}", kernel, self._row_symbols, doc, False)
        return sources

    def predictor_split(self, rows: str) -> list[str]:
        count = len(self.boosted)
        return call_lines(f"{', '.join(self.boosted)} = _scores", [self.eta, rows, str(count)]) * (count > 1)

    @property
    def input_lines(self) -> list[str]:
        """From what a booster passes to what `nll` takes."""
        law = self.assumptions.likelihood.law
        ends = (law.support.lower, law.support.upper, *(end for part in law.family() for end in part.own_limits))
        limits = [
            self.plain(end)
            for end in dict.fromkeys(ends)
            if self.assumptions.variables.isdisjoint(symbols_of(end))
            and not (end.is_infinite or (end.is_Integer and abs(end) < 2**24))
        ]
        converted = [name for name in self.given if name != self.cuts]
        lines = [f"{name} = _per_row({text(name)}, {name}, {self.rows})" for name in converted]
        lines += call_lines(f"{self.y} = _restored", [self.y, *limits]) * bool(limits)
        return lines + self.predictor_split(self.rows)

    @property
    def step_lines(self) -> list[str]:
        """The slope in each boosted predictor, and its curvature."""
        if self.by_class:
            kernel = ["_checked_rows", "5", "rows", "_nll_derivatives", self.y, *self.spelled(self._row_symbols)]
            return [
                *self.pair_lines,
                *self.summary_lines,
                *call_lines("terms = _map_blocks", kernel),
                "return _class_slopes(terms, gradients), _class_diagonal(terms, gradients)",
            ]
        lines = call_lines("first, second = nll_derivatives", self.pair)
        kinds = {choice.kind for choice in self.curvatures.values()}
        if kinds != {"exact"}:
            lines += call_lines("losses = partial", ["nll", *self.pair])
        if "fisher" in kinds:
            lines += [f"{name} = _per_row({text(name)}, {name}, {self.rows})" for name in self.boosted]
        order, slopes, seconds = list(self.predictors), list[str](), []
        for name, choice in self.curvatures.items():
            at = order.index(name)
            at -= len(order) * (self.cuts in order[:at])  # the number of cutpoints is not known yet
            slope, second = (f"first[:, {at}]", f"second[:, {at}, {at}]") if len(order) > 1 else ("first", "second")
            if choice.kind != "exact":
                arguments = ["losses", slope, second]
                if choice.kind == "fisher":
                    lines += call_lines(f"(information,) = _information_{name}", self.spelled(self._row_symbols))
                    arguments.append("information")
                second = "curvature" + f"_{len(slopes) + 1}" * (len(self.boosted) > 1)
                lines += call_lines(f"{second} = _stand_in", arguments)
            slopes.append(slope)
            seconds.append(second)
        if len(slopes) == 1:
            return lines + wrapped(f"return {slopes[0]}, {seconds[0]}", "")
        joined = (f"np.column_stack([{', '.join(columns)}])" for columns in (slopes, seconds))
        return lines + wrapped(f"return {', '.join(joined)}", "")


class XGBoostModule(BoosterModule):
    target = "xgboost"


class LightGBMModule(BoosterModule):
    target = "lightgbm"
