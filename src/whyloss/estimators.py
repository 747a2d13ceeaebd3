"""scikit-learn estimators for any model with a linear predictor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.base.extras import require
from whyloss.derive.symbolic.domains import Domain
from whyloss.fitting.analysis.structure import structure_of
from whyloss.fitting.results.diagnosis import UnboundedLikelihood
from whyloss.fitting.results.plain.envelope import is_ours, sealed
from whyloss.fitting.results.plain.models import plain_model
from whyloss.fitting.results.prediction import Predictor
from whyloss.model import Model
from whyloss.saved import restore_model

if not TYPE_CHECKING:
    require("sklearn", "sklearn", "A scikit-learn estimator")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

__all__ = ["WhylossClassifier", "WhylossRegressor"]


@lru_cache(maxsize=64)
def _stated(statements: tuple[str, ...]) -> Model:
    named = len(statements) == 1 and ("~" not in statements[0] or statements[0].endswith(".toml"))
    return Model.load(statements[0]) if named else Model(*statements)


class _Estimator(BaseEstimator):
    _DEFAULT: tuple[str, ...]
    _predictor: Predictor

    def __init__(
        self,
        model: Model | str | list[str] | tuple[str, ...] | None = None,
        *,
        lam: Any = None,
        constants: Mapping[str, Any] | None = None,
        columns: Mapping[str, Any] | None = None,
        fit_intercept: bool = True,
        start: Mapping[str, Any] | None = None,
    ) -> None:
        self.model, self.lam, self.constants, self.columns = model, lam, constants, columns
        self.fit_intercept, self.start = fit_intercept, start

    @property
    def _model(self) -> Model:
        if isinstance(self.model, Model):
            return self.model
        stated = self._DEFAULT if self.model is None else self.model
        return _stated((str(stated),) if not isinstance(stated, (list, tuple)) else tuple(stated))

    @property
    def _response_domain(self) -> Domain:
        """A fitted estimator asks its predictor, since the file that `model` names may no longer be there."""
        estimate = self._predictor.estimate if hasattr(self, "_predictor") else None
        return (self._model if estimate is None else estimate.model).derivation.assumptions.response_domain

    def _table(self, X: Any, rows: Sequence[str]) -> dict[str, Any]:
        """Each symbol in `columns` takes its own, and every other design row takes the rest."""
        names, table, taken = list(getattr(self, "feature_names_in_", ())), {}, set()
        for symbol, listed in (self.columns or {}).items():
            keys = np.atleast_1d(np.asarray(listed, object)).tolist()
            if bad := [key for key in keys if key not in names and key not in range(X.shape[1])]:
                raise WhylossError(
                    f"columns gives {symbol} the column {bad[0]!r}, which X lacks. Use a position or a name."
                )
            at = [names.index(key) if key in names else key for key in keys]
            table[symbol] = X[:, at] if symbol in rows or isinstance(X, np.ndarray) else X[:, at].toarray()
            taken |= set(at) if symbol not in rows else set()
        rest = X[:, [at for at in range(X.shape[1]) if at not in taken]] if taken else X
        return dict.fromkeys(rows, rest) | table

    def _fit(self, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Self:
        model = self._model
        table = self._table(X, [row.name for row in model.derivation.assumptions.rows])
        table[model.derivation.assumptions.response.name] = y
        bind = {name: name for name in table} | dict(self.constants or {})
        scales = [symbol.name for lam in model.derivation.lambdas.values() for symbol in lam.free_symbols]
        likelihood = structure_of(model).likelihood_constants
        unset = any(
            item.symbol.name in scales and item.symbol.name not in (*bind, *likelihood)
            for item in model.derivation.assumptions.constants
        )
        options: dict[str, Any] = {"start": self.start, "weights": weights, "intercept": self.fit_intercept}
        options["lam"] = 1.0 if self.lam is None and unset else self.lam
        try:
            result = model.fit(table, bind, **options)
        except UnboundedLikelihood as error:
            # An exact fit leaves no estimate of the noise, which predictions do not need.
            if not error.scalars:
                raise
            result = model.fit(table, bind | dict.fromkeys(error.scalars, 1.0), **options)
            result.estimates.update(dict.fromkeys(error.scalars, 0.0))
        self.result_, self.estimates_, self.lam_, self._predictor = (
            result,
            result.estimates,
            result.lam,
            result.predictor,
        )
        if vectors := [unknown for unknown in model.derivation.assumptions.unknowns if unknown.row is not None]:
            values = result.estimates[vectors[0].symbol.name]
            if vectors[0].kind == "class_weights" and len(values) < len(self._predictor.outcomes):
                values = np.vstack([np.zeros(values.shape[1]), values])
            values = np.atleast_2d(values) if isinstance(self, ClassifierMixin) else values
            has_intercept = int(self._predictor.chain.intercept)
            self.coef_, self.intercept_ = values[..., has_intercept:], (values[..., 0] * has_intercept)[()]
        return self

    def _predicted(self, X: Any, kind: str) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        return self._predictor(self._table(X, self._predictor.coding.design_rows), kind)

    def __getstate__(self) -> dict[str, Any]:
        """`result_` refers to the training data, which does not belong in a saved model."""
        state = {key: value for key, value in super().__getstate__().items() if key != "result_"}
        if isinstance(self.model, Model):
            state["model"] = sealed({"model": plain_model(self.model)})
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if is_ours(state["model"]):
            state = state | {"model": restore_model(state["model"])}
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class WhylossRegressor(RegressorMixin, _Estimator):
    """A whyloss model as a regressor. The default is ridge regression.

    model: a Model, a named model, or statements.
    lam: the penalty weight, or "cv". It is 1 where neither it nor the prior's scale is given.
    constants: values of the model's constants. Those of the likelihood are estimated if they are left out.
    kind: what `predict` gives, as in `Fit.predict`. By default that is the mean, or a quantile model's quantile.
    columns: the columns of X, by position or name, for a per-row symbol or a design row. Other rows take the rest.

    After `fit`, `coef_` and `intercept_` hold the first weight vector, `estimates_` all, and `result_` the `Fit`.
    """

    _DEFAULT = ("ridge",)
    kind: str | None = None

    def __init__(
        self,
        model: Model | str | list[str] | tuple[str, ...] | None = None,
        *,
        lam: Any = None,
        constants: Mapping[str, Any] | None = None,
        columns: Mapping[str, Any] | None = None,
        fit_intercept: bool = True,
        start: Mapping[str, Any] | None = None,
        kind: str | None = None,
    ) -> None:
        super().__init__(model, lam=lam, constants=constants, columns=columns, fit_intercept=fit_intercept, start=start)
        self.kind = kind

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, accept_sparse="csr", y_numeric=True, ensure_min_samples=2)
        return self._fit(X, y, None if sample_weight is None else _weights(sample_weight, X))

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._predicted(X, self.kind or self._predictor.usual_centre)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = bool(self._response_domain.lower >= 0)
        return tags


class WhylossClassifier(ClassifierMixin, _Estimator):
    """A whyloss model with a binary, categorical or ordinal response as a classifier.

    The default is softmax regression with a Normal prior. The parameters are those of `WhylossRegressor`.
    """

    _DEFAULT = ("y ~ Categorical(softmax(W @ x))", "W ~ Normal(0, sigma_w)")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, accept_sparse="csr", ensure_min_samples=2)
        check_classification_targets(y)
        weights = None if sample_weight is None else _weights(sample_weight, X)
        self.classes_ = np.unique(y if weights is None else y[weights > 0])
        codes, outcomes = np.searchsorted(self.classes_, y).clip(max=len(self.classes_) - 1), self._outcomes
        if not (outcomes or structure_of(self._model).has_classes):
            raise WhylossError("This model's response is not a class. Use WhylossRegressor.")
        if len(self.classes_) < 2:
            raise WhylossError("y has only one class, so there is nothing to tell apart.")
        if outcomes and len(outcomes) != len(self.classes_):
            raise WhylossError(
                f"Only binary classification is supported by this model, and y has {len(self.classes_)} classes. "
                "Use y ~ Categorical(softmax(W @ x))."
            )
        return self._fit(X, np.array(outcomes)[codes] if outcomes else codes, weights)

    @property
    def _outcomes(self) -> list[float]:
        return [float(value) for value in self._model.derivation.assumptions.response_domain.values]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._predicted(X, "probabilities")

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = not self._response_domain.values
        return tags


def _weights(sample_weight: Any, X: Any) -> np.ndarray:
    return _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
