"""Gradient boosting with a model's loss, as a scikit-learn estimator."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, Self, cast

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin, clone
from sklearn.model_selection import train_test_split
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from whyloss.derive.base.errors import WhylossError, did_you_mean, listed, quoted
from whyloss.estimators.base import ModelEstimator, StatedModel, checked_weights, model_from
from whyloss.estimators.trees import DataSet, trees_of
from whyloss.fitting.analysis.structure import structure_of

# Arguments of the libraries' `fit` that would bypass the initial score or the columns of constants.
_OWN_OPTIONS = (
    *("init_score", "eval_init_score", "init_model", "eval_X", "eval_y", "eval_metric"),
    *("base_margin", "base_margin_eval_set", "xgb_model", "sample_weight_eval_set"),
)


class WhylossBooster(RegressorMixin, ModelEstimator):
    """Trees in place of a model's predictors.

    model: a Model, a named model, or statements.
    booster: an LGBMRegressor or an XGBRegressor. The model replaces its objective and its metric.
    constants: the value of each constant that all rows share. Trees cannot learn a scalar or cutpoints, so give those.
    columns: for each constant that differs between rows, its column of X, by name or position. It is then no feature.
    validation_fraction: the share of the rows held out, if the booster stops early and `fit` has no `eval_set`.

    After `fit`, `booster_` holds the trees, and `initial_score_` what is added to their raw scores.
    """

    def __init__(
        self,
        model: StatedModel,
        booster: Any,
        constants: Mapping[str, Any] | None = None,
        columns: Mapping[str, Any] | None = None,
        *,
        validation_fraction: float = 0.1,
    ) -> None:
        self.model, self.booster, self.constants, self.columns = model, booster, constants, columns
        self.validation_fraction = validation_fraction

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        eval_sample_weight: Sequence[Any] | None = None,
        **options: Any,
    ) -> Self:
        """`eval_set` lists (X, y) pairs to watch, with the same columns as X. `options` go to the booster's `fit`."""
        if refused := [name for name in options if name in _OWN_OPTIONS]:
            raise WhylossError(
                f"WhylossBooster sets {refused[0]} itself. Give rows to watch as eval_set=[(X, y)], with "
                "eval_sample_weight, and an offset as a constant of the model."
            )
        if hasattr(self, "booster_"):  # a fit that fails must not leave old trees beside new settings
            delattr(self, "booster_")
        trees_of(self.booster)
        trees = trees_of(clone(self.booster))
        self.model_ = model_from(self.model)
        loss = self.model_.compile(trees.target)
        X = self._table(X, reset=True)
        self._assign_roles(list(inspect.signature(loss.make_objective).parameters))

        train, watched = self._data_set(X, y, sample_weight), self._watched(eval_set, eval_sample_weight)
        if trees.stops_early and not watched:
            kept, held = train_test_split(
                np.arange(len(train.labels)), test_size=self.validation_fraction, random_state=0
            )
            train, watched = _subset(train, kept), [_subset(train, held)]

        constants = self._shared | train.constants
        start = loss.initial_score(train.labels, train.weights, **constants)
        steps, mean_loss = loss.make_objective(**constants), loss.make_metric(**constants)
        for rows in watched:
            mean_loss.with_rows(rows.labels, **rows.constants)

        # The start is added here, in float64. XGBoost would keep it in float32, and neither library saves it.
        def objective(labels: Any, scores: Any, sample_weight: Any = None) -> Any:
            return steps(labels, scores.astype(float) + start, sample_weight)

        def nll(labels: Any, scores: Any, sample_weight: Any = None) -> Any:
            return mean_loss(labels, scores.astype(float) + start, sample_weight)

        trees.fit(objective, nll, np.size(start), train, watched, options)
        self.booster_, self.initial_score_ = trees.estimator, start
        if not np.any(self.booster_.feature_importances_ > 0):
            warnings.warn(
                "The trees made no split, so no feature has any effect. With few rows, lower the least size of a leaf. "
                "With a large scale, the curvatures are small: lower min_child_weight and reg_lambda, or rescale y.",
                stacklevel=2,
            )
        return self

    def predict_scores(self, X: Any) -> np.ndarray:
        """The predictors, with the initial score included. Where there are several, each has a column."""
        check_is_fitted(self, "booster_")
        return self._scores(self._features(self._table(X)))

    def predict(self, X: Any) -> np.ndarray:
        """The mean before any censoring, a quantile model's quantile, or the probability of each class."""
        scores = self.predict_scores(X)
        constants = self._shared | self._row_constants(self._table(X))
        structure = structure_of(self.model_)
        centres = structure.centres
        # The centre of a symmetric density serves even where its tails are too heavy for a mean.
        centre = centres.location if centres.is_symmetric else centres.quantile
        if centre is None:
            return np.asarray(self._loss.mean(scores, **constants))
        _, *names = inspect.signature(self._loss.nll).parameters
        predictors = iter(scores.reshape(len(scores), -1).T)
        values = [np.float64(constants[name]) if name in constants else next(predictors) for name in names]
        (centred,) = structure.row_formula(centre)(0.0, *values)
        return np.full(len(scores), centred)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The mean log-likelihood of these rows."""
        check_is_fitted(self, "booster_")
        rows = self._data_set(self._table(X), y, sample_weight)
        metric = self._loss.make_metric(**self._shared | rows.constants)
        return -float(metric.mean_loss(rows.labels, self._scores(rows.features), rows.weights))

    @property
    def _loss(self) -> ModuleType:
        return self.model_.compile(trees_of(self.booster_).target)

    def _scores(self, features: Any) -> np.ndarray:
        return np.asarray(trees_of(self.booster_).raw_scores(features) + self.initial_score_)

    def _table(self, X: Any, reset: bool = False) -> Any:
        """A data frame stays one, since the boosters read its categories, and missing values are theirs to handle."""
        if sparse.issparse(X):
            X = sparse.csr_matrix(cast(Any, X))
        elif not hasattr(X, "columns"):
            X = np.asarray(X)
        if len(X.shape) != 2:
            raise WhylossError(
                f"X must have a line for each row and a column for each feature, but has shape {X.shape}."
            )
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _assign_roles(self, needed: list[str]) -> None:
        """Sort out the shared constants, the columns of the others, and the features."""
        assumptions, columns = self.model_.derivation.assumptions, dict(self.columns or {})
        designs = [row.name for row in assumptions.rows]
        chosen = [self._positions(name, columns.pop(name)) for name in designs if name in columns]
        if chosen and (len(chosen) < len(designs) or any(positions != chosen[0] for positions in chosen)):
            raise WhylossError(f"All trees see the same features, so {listed(designs)} must have the same columns.")

        of_priors = {item.symbol.name for item in assumptions.constants if item not in assumptions.likelihood_constants}
        self._shared = _as_parameters({k: v for k, v in (self.constants or {}).items() if k not in of_priors}, needed)
        self._own_columns = {}
        for name, key in _as_parameters(columns, needed).items():
            positions = self._positions(name, key)
            if len(positions) != 1 or name in self._shared:
                raise WhylossError(f"{name} takes either one column in `columns` or a value in `constants`.")
            self._own_columns[name] = positions[0]
        if missing := [name for name in needed if name not in self._shared | self._own_columns]:
            raise WhylossError(
                f'Trees cannot learn {listed(missing)}. Give a value, as in constants={{"{missing[0]}": ...}}, '
                f'which a grid search can choose, or a column of X, as in columns={{"{missing[0]}": ...}}.'
            )
        vectors = [unknown.symbol.name for unknown in assumptions.unknowns if not unknown.is_scalar]
        for name, value in self._shared.items():
            if np.ndim(value) and name not in vectors:
                raise WhylossError(
                    f"The constant {name} must be one number. To give each row its own, make it a column of X and "
                    "name that in `columns`, so that it follows its rows into each fold."
                )
        spare = [at for at in range(self.n_features_in_) if at not in self._own_columns.values()]
        self._feature_columns = chosen[0] if chosen else spare
        if not self._feature_columns:
            raise WhylossError("Every column of X is a constant in `columns`, which leaves the trees no feature.")

    def _features(self, X: Any) -> Any:
        is_whole = self._feature_columns == list(range(self.n_features_in_))
        return X if is_whole else _safe_indexing(X, self._feature_columns, axis=1)

    def _row_constants(self, X: Any) -> dict[str, np.ndarray]:
        constants = {}
        for name, position in self._own_columns.items():
            column = _safe_indexing(X, [position], axis=1)
            try:
                constants[name] = np.asarray(column.toarray() if hasattr(column, "toarray") else column, float).ravel()
            except (TypeError, ValueError) as error:
                raise WhylossError(f"The column of {name} must hold numbers: {error}") from None
        return constants

    def _data_set(self, X: Any, y: Any, sample_weight: Any) -> DataSet:
        labels = column_or_1d(y, dtype=np.float64)
        check_consistent_length(X, labels)
        return DataSet(self._features(X), labels, checked_weights(sample_weight, labels), self._row_constants(X))

    def _watched(self, eval_set: Any, weights: Sequence[Any] | None) -> list[DataSet]:
        pairs = [eval_set] if isinstance(eval_set, tuple) and not isinstance(eval_set[0], tuple) else eval_set or []
        if weights is not None and len(weights) != len(pairs):
            raise WhylossError(
                f"eval_sample_weight must list the weights of each of the {len(pairs)} sets in eval_set."
            )
        return [
            self._data_set(self._table(X), y, None if weights is None else weights[at])
            for at, (X, y) in enumerate(pairs)
        ]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "booster_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _as_parameters(named: Mapping[str, Any], parameters: Sequence[str]) -> dict[str, Any]:
    """The same values under a module's names for them, in which `lambda` is `lambda_`."""
    found = {}
    for name, value in named.items():
        spelled = name if name in parameters else f"{name}_"
        if spelled not in parameters:
            offer = f"Its constants are: {', '.join(parameters)}." if parameters else "It has none."
            raise WhylossError(
                f"{quoted(name)} is not a constant of this model.{did_you_mean(name, parameters)} {offer}"
            )
        found[spelled] = value
    return found


def _subset(rows: DataSet, positions: np.ndarray) -> DataSet:
    return DataSet(
        _safe_indexing(rows.features, positions),
        rows.labels[positions],
        None if rows.weights is None else rows.weights[positions],
        {name: column[positions] for name, column in rows.constants.items()},
    )
