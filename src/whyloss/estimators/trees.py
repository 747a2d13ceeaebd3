"""The differences between LightGBM's and XGBoost's estimators, when they are given an objective."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from whyloss.derive.base.errors import WhylossError


@dataclass(frozen=True)
class DataSet:
    features: Any
    labels: np.ndarray
    weights: np.ndarray | None
    constants: dict[str, np.ndarray]  # those that differ between rows


class Trees:
    """A library's regressor, made to start from scores of 0 and to give them raw."""

    target: ClassVar[str]
    regressor: ClassVar[str]
    patience_names: ClassVar[tuple[str, ...]]  # the spellings of the parameter that turns on early stopping

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    @property
    def stops_early(self) -> bool:
        parameters = self.estimator.get_params()
        return any((parameters.get(name) or 0) > 0 for name in self.patience_names)

    def fit(
        self,
        objective: Callable[..., Any],
        metric: Callable[..., Any],
        scores: int,
        train: DataSet,
        watched: Sequence[DataSet],
        options: dict[str, Any],
    ) -> None:
        """Afterwards the estimator no longer holds the objective, and so holds none of the training data."""
        raise NotImplementedError

    def raw_scores(self, features: Any) -> np.ndarray:
        raise NotImplementedError


class LightGBM(Trees):
    target, regressor = "lightgbm", "LGBMRegressor"
    patience_names = ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change")

    def fit(
        self,
        objective: Callable[..., Any],
        metric: Callable[..., Any],
        scores: int,
        train: DataSet,
        watched: Sequence[DataSet],
        options: dict[str, Any],
    ) -> None:
        # Its own metric would compare the raw scores with the labels.
        self.estimator.set_params(objective=objective, metric="None", num_class=scores)
        if watched:
            features, labels = tuple(rows.features for rows in watched), tuple(rows.labels for rows in watched)
            if "eval_X" in inspect.signature(self.estimator.fit).parameters:  # from version 4.7
                options = options | {"eval_X": features, "eval_y": labels}
            else:
                options = options | {"eval_set": list(zip(features, labels, strict=True))}
            options |= {"eval_sample_weight": _weights_of(watched), "eval_metric": metric}
        self.estimator.fit(train.features, train.labels, sample_weight=train.weights, **options)
        self.estimator.set_params(objective="custom")

    def raw_scores(self, features: Any) -> np.ndarray:
        return np.asarray(self.estimator.predict(features, raw_score=True), float)


class XGBoost(Trees):
    target, regressor = "xgboost", "XGBRegressor"
    patience_names = ("early_stopping_rounds",)

    def fit(
        self,
        objective: Callable[..., Any],
        metric: Callable[..., Any],
        scores: int,
        train: DataSet,
        watched: Sequence[DataSet],
        options: dict[str, Any],
    ) -> None:
        self.estimator.set_params(
            objective=objective, eval_metric=metric, disable_default_eval_metric=True, base_score=0.0
        )
        if scores > 1:
            self.estimator.set_params(num_class=scores)
        options = {"verbose": False} | options
        if watched:
            pairs = [(rows.features, rows.labels) for rows in watched]
            options |= {"eval_set": pairs, "sample_weight_eval_set": _weights_of(watched)}
        self.estimator.fit(train.features, train.labels, sample_weight=train.weights, **options)
        self.estimator.set_params(objective="reg:squarederror", eval_metric=None)

    def raw_scores(self, features: Any) -> np.ndarray:
        return np.asarray(self.estimator.predict(features, output_margin=True), float)


def _weights_of(watched: Sequence[DataSet]) -> list[np.ndarray]:
    return [np.ones(len(rows.labels)) if rows.weights is None else rows.weights for rows in watched]


def trees_of(estimator: Any) -> Trees:
    """It goes by the names of classes, so that only the library in use is imported."""
    classes = {kind.__name__ for kind in type(estimator).__mro__}
    for library in (LightGBM, XGBoost):
        if library.regressor in classes:
            return library(estimator)
    raise WhylossError(
        f"booster must be a lightgbm.LGBMRegressor() or an xgboost.XGBRegressor(), even for classes, "
        f"but is of type {type(estimator).__name__}."
    )
