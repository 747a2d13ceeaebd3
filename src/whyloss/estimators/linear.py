"""The estimators whose predictors are linear in the features."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.symbolic.domains import Domain
from whyloss.estimators.base import ModelEstimator, StatedModel, checked_weights, model_from
from whyloss.fitting.analysis.structure import structure_of
from whyloss.fitting.data.binding import Binding, bound_model
from whyloss.fitting.results.diagnosis import UnboundedLikelihood
from whyloss.fitting.results.prediction import Predictor
from whyloss.model import Model


class _Estimator(ModelEstimator):
    _DEFAULT: tuple[str, ...]
    _predictor: Predictor
    intercept_: Any

    def __init__(
        self,
        model: StatedModel | None = None,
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
        return model_from(self._DEFAULT if self.model is None else self.model)

    @property
    def _response_domain(self) -> Domain:
        """A fitted estimator asks its predictor, since the file that `model` names may no longer be there."""
        estimate = self._predictor.estimate if hasattr(self, "_predictor") else None
        return (self._model if estimate is None else estimate.model).assumptions.response_domain

    def _table(self, X: Any, rows: Sequence[str]) -> dict[str, Any]:
        """Each symbol in `columns` takes its own, and every other design row takes the rest."""
        table, taken = {}, set()
        for symbol, listed in (self.columns or {}).items():
            at = self._positions(symbol, listed)
            table[symbol] = X[:, at] if symbol in rows or isinstance(X, np.ndarray) else X[:, at].toarray()
            taken |= set(at) if symbol not in rows else set()
        rest = X[:, [at for at in range(X.shape[1]) if at not in taken]] if taken else X
        return dict.fromkeys(rows, rest) | table

    def _fit(self, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Self:
        model: Any = self._model
        if model.assumptions.confounding:  # the data may settle it
            columns = {name: name for name in self.columns or {} if name not in map(str, model.assumptions.rows)}
            model = bound_model(model, Binding(columns=columns, numbers=dict(self.constants or {})))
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
        self.result_, self._predictor = result, result.predictor
        self.estimates_, self.lam_ = result.estimates, result.lam
        assumptions = model.derivation.assumptions
        if first := next((unknown for unknown in assumptions.unknowns if unknown.row is not None), None):
            self._keep_weights(result.estimates[first.symbol.name], table[str(first.row)].shape[1])
            if (named := assumptions.intercepts.get(first.symbol)) is not None:  # the b of w @ x + b
                self.intercept_ = self.intercept_ + result.estimates[named.name]
        return self

    def _keep_weights(self, weights: np.ndarray, features: int) -> None:
        """Set `coef_` and `intercept_`, in scikit-learn's shapes."""
        if weights.ndim == 2 and len(weights) < len(self._predictor.outcomes):  # the first class is the base
            weights = np.vstack([np.zeros(weights.shape[1]), weights])
        if isinstance(self, ClassifierMixin):
            weights = np.atleast_2d(weights)
        has_intercept = weights.shape[-1] > features
        self.coef_ = weights[..., 1:] if has_intercept else weights
        self.intercept_ = (weights[..., 0] if has_intercept else np.zeros(weights.shape[:-1]))[()]

    def _predicted(self, X: Any, kind: str) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        return self._predictor(self._table(X, self._predictor.coding.design_rows), kind)

    def __getstate__(self) -> dict[str, Any]:
        """`result_` refers to the training data, which does not belong in a saved model."""
        return {key: value for key, value in super().__getstate__().items() if key != "result_"}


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
        model: StatedModel | None = None,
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
        return self._fit(X, y, checked_weights(sample_weight, X))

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
        weights = checked_weights(sample_weight, X)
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
