"""Present a booster's objective, in either of its conventions, as a gradient and a Hessian."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from inspect import Parameter
from typing import Any

import numpy as np

from whyloss.audit.constants import python_name
from whyloss.audit.functions import Subject, is_required
from whyloss.audit.rows import Rows
from whyloss.codegen.verify.reference import Array
from whyloss.derive.base.errors import WhylossError, listed

_CONVENTION = "f(scores, data), with data.get_label(), or as f(y, scores), and must return (gradient, Hessian)"


class DataSet:
    """Answers as xgboost.DMatrix and lightgbm.Dataset do, for rows that each have weight 1."""

    def __init__(self, labels: Array) -> None:
        self._labels, self.was_read = labels, False

    def get_label(self) -> Array:
        self.was_read = True
        return self._labels

    def get_weight(self) -> Array:
        return np.ones(len(self._labels))

    def get_field(self, name: str) -> Array:
        return {"label": self.get_label, "weight": self.get_weight}[name]()

    def num_row(self) -> int:
        return len(self._labels)

    get_float_info, num_data = get_field, num_row
    label, weight = property(get_label), property(get_weight)


class Objective:
    """The native convention is f(scores, data set), and scikit-learn's is f(y, scores), perhaps with weights."""

    def __init__(self, function: Callable[..., Any], parameters: Mapping[str, Parameter], rows: Rows) -> None:
        shared = [operand.unknown.name for operand in rows.term.factor.operands if not operand.per_row]
        if shared:
            raise WhylossError(
                f"A booster's objective is given only the scores, and this model also estimates {listed(shared)}. "
                "Make that a known constant, or give the functions as gradient= and hessian=."
            )
        constants = set(map(python_name, rows.constants.symbols))
        self._function = function
        self._further = [name for name, one in parameters.items() if name not in constants and is_required(one)]
        self._is_native: bool | None = None
        keywords = {name: one for name, one in parameters.items() if name in constants}
        self.subjects = [
            Subject("gradient", self.gradient, keywords, "objective's", _CONVENTION),
            Subject("hessian", self.hessian, keywords, "objective's", _CONVENTION),
        ]

    def gradient(self, labels: Any, scores: Any, **constants: Any) -> Array:
        return self._part(0, np.atleast_1d(labels), scores, constants)

    def hessian(self, labels: Any, scores: Any, **constants: Any) -> Array:
        return self._part(1, np.atleast_1d(labels), scores, constants)

    def _part(self, position: int, labels: Array, scores: Any, constants: dict[str, Any]) -> Array:
        scores = np.array(scores, ndmin=1)
        part = np.asarray(self._pair(labels, scores.copy(), constants)[position])
        if part.ndim == 0:  # a constant Hessian
            return np.full(scores.shape, part)
        if len(labels) == 1 or part.shape == scores.shape or part.size != scores.size:
            return part
        # XGBoost reads a flat result row by row, and LightGBM class by class. The first row alone tells which is meant.
        first = {name: value[:1] if np.ndim(value) else value for name, value in constants.items()}
        by_row, by_class = part.reshape(scores.shape), part.reshape(scores.shape, order="F")
        with suppress(ValueError):  # it holds a column of constants, and so takes no fewer rows
            if scores.ndim > 1 and np.allclose(self._part(position, labels[:1], scores[:1], first), by_class[0]):
                return by_class
        return by_row

    def _pair(self, labels: Array, scores: Array, constants: dict[str, Any]) -> Any:
        if self._is_native is None:
            self._is_native = self._reads_a_data_set(labels, scores, constants)
        if self._is_native:
            result = self._function(scores, DataSet(labels), **constants)
        else:
            # LightGBM's third and fourth arguments are the weights and the groups.
            further = dict(zip(self._further, (np.ones(len(labels)), None), strict=False))
            result = self._function(labels, scores, **further, **constants)
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise TypeError("its result is not a pair")
        return result

    def _reads_a_data_set(self, labels: Array, scores: Array, constants: dict[str, Any]) -> bool:
        data = DataSet(labels.copy())
        with suppress(Exception):  # in scikit-learn's convention it fails here, without asking for the labels
            self._function(scores.copy(), data, **constants)
        return data.was_read
