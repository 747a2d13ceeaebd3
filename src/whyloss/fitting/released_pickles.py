"""Read the predictors that version 0.1.0 pickled, alone or inside an estimator.

Those pickles name classes in files that have since moved, so this module answers to the old names. They hold generated
code in place of the model, and they go on predicting with it.
"""

import sys
from typing import Any, NoReturn

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.data import binding, coding
from whyloss.fitting.objective import chain, loss_traits
from whyloss.fitting.results import prediction


def answer_to_old_names() -> None:
    for name in ("binding", "chain", "coding", "formulas", "prediction", "result"):
        sys.modules[f"whyloss.fitting.{name}"] = sys.modules[__name__]


class _Attributes:
    """Stands in for a class, and holds only the attributes that were pickled."""


class _Fields(tuple[Any, ...]):
    """Stands in for a named tuple."""

    def __new__(cls, *fields: Any) -> "_Fields":
        return super().__new__(cls, fields)

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)


class Binding(_Attributes): ...


class Chain(_Attributes): ...


class Coding(_Attributes): ...


class Formula(_Fields): ...


class Kind(_Fields): ...


class Link(_Fields): ...


class Predictor(prediction.Predictor):
    """It has no model to write as plain data, so it pickles again as the stand-ins that it was made from."""

    _state: dict[str, Any]

    def __setstate__(self, state: dict[str, Any]) -> None:
        old = state["coding"]
        kinds = {name: coding.Kind(*kind) for name, kind in old.kinds.items()}
        super().__init__(
            coding=coding.Coding(**vars(old) | {"binding": binding.Binding(**vars(old.binding)), "kinds": kinds}),
            chain=_chain_from(state["chain"]),
            theta=state["theta"],
            outcomes=state["outcomes"],
            mean=None if state["mean"] is None else loss_traits.Formula(*state["mean"]),
            mean_needs=state["mean_needs"],
            decimal=state["decimal"],
        )
        vars(self)["_state"] = state

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (Predictor,), self._state


def _chain_from(old: Any) -> chain.Chain:
    operands = []
    for kind, (level, design, slopes) in zip(old.kinds, old.links, strict=True):
        start = slopes.start if level is None else level
        span = slice(start, start + 1 if kind == "scalar" else slopes.stop)
        operands.append(chain.Operand(span, 0 if kind == "chosen" else design, kind in ("chosen", "cut_below")))
    kept = ("module", "size", "intercept", "elementwise", "numbers", "data_constants", "likelihood_constants")
    same = {name: getattr(old, name) for name in kept}
    return chain.Chain(kernels=old.module, operands=tuple(operands), moving=(), **same)


class Fit:
    def __new__(cls) -> NoReturn:
        raise WhylossError(
            "This pickle holds a whole fit of whyloss 0.1.0, with its data and its derivation, which only that version "
            "can read. Load it there and pickle fit.predictor, or fit again and use fit.save."
        )
