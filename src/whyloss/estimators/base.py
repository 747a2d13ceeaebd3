"""What the estimators share: how they take a model, columns and weights, and how they pickle a model."""

from contextlib import suppress
from functools import lru_cache
from pathlib import PurePath
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import _check_sample_weight

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.results.plain.envelope import is_ours, sealed
from whyloss.fitting.results.plain.models import plain_model
from whyloss.model import Model
from whyloss.model_files import is_statement
from whyloss.saved import restore_model

StatedModel: TypeAlias = Model | str | list[str] | tuple[str, ...]
_CONVENTIONS = "_conventions"  # marks a pickle whose statements were read with them


def model_from(stated: StatedModel) -> Model:
    """The model that a name, a file or some statements give."""
    if isinstance(stated, Model):
        return stated
    return _derived(_texts(stated))


def _texts(stated: StatedModel) -> tuple[str, ...]:
    return tuple(stated) if isinstance(stated, (list, tuple)) else (str(stated),)


@lru_cache(maxsize=64)
def _derived(statements: tuple[str, ...], **changes: Any) -> Model:
    named = len(statements) == 1 and not is_statement(statements[0])
    return Model.load(statements[0], **changes) if named else Model(*statements, **changes)


def _as_released(stated: StatedModel) -> StatedModel:
    """What version 0.1.0 pickled as text stays text, unless it would now be another model."""
    try:
        then = _derived(_texts(stated), conventions=False)
    except WhylossError:  # a model file that is no longer there
        return stated
    with suppress(WhylossError):
        if model_from(stated).assumptions == then.assumptions:
            return stated
    return then


def checked_weights(sample_weight: Any, X: Any) -> np.ndarray | None:
    if sample_weight is None:
        return None
    return _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)


class ModelEstimator(BaseEstimator):
    """An estimator whose models pickle as plain data."""

    def _positions(self, symbol: str, listed: Any) -> list[int]:
        """Where the columns that `columns` gives to a symbol lie in X."""
        names = list(getattr(self, "feature_names_in_", ()))
        keys = np.atleast_1d(np.asarray(listed, object)).tolist()
        for key in keys:
            if key not in names and key not in range(self.n_features_in_):
                raise WhylossError(
                    f"columns gives {symbol} the column {key!r}, which X lacks. Use a position or a name."
                )
        return [names.index(key) if key in names else key for key in keys]

    def __getstate__(self) -> dict[str, Any]:
        return {_CONVENTIONS: True} | {
            name: sealed({"model": plain_model(value)}) if isinstance(value, Model) else value
            for name, value in super().__getstate__().items()
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if not state.pop(_CONVENTIONS, False) and isinstance(state.get("model"), (str, list, tuple, PurePath)):
            state["model"] = _as_released(state["model"])
        super().__setstate__({name: restore_model(value) if is_ours(value) else value for name, value in state.items()})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
