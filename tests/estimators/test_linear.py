import numpy as np
import pytest

pytest.importorskip("sklearn")

from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from whyloss import Model
from whyloss.estimators import WhylossClassifier, WhylossRegressor


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        WhylossRegressor(),
        WhylossRegressor(Model.load("lasso"), lam=0.5),
        WhylossClassifier(),
        WhylossClassifier("logistic_ridge"),
    ],
    ids=["ridge", "lasso", "softmax", "logistic"],
)
@pytest.mark.slow
def test_scikit_learns_own_checks(estimator):
    assert sum(check["status"] == "passed" for check in check_estimator(estimator)) > 50


def test_a_grid_search_over_a_pipeline_agrees_with_ridge():
    X, y = load_diabetes(return_X_y=True)
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), estimator), {parameter: [1, 30, 1000]}).fit(X, y)
        for estimator, parameter in ((WhylossRegressor("ridge"), "whylossregressor__lam"), (Ridge(), "ridge__alpha"))
    )
    assert ours.cv_results_["mean_test_score"] == pytest.approx(theirs.cv_results_["mean_test_score"])
    assert ours.best_estimator_[-1].coef_ == pytest.approx(theirs.best_estimator_[-1].coef_)


def test_a_column_of_x_can_be_a_per_row_symbol():
    X, y = np.array([[1.0, 0], [3, 0], [2, 1], [2, 1]]), [2, 6, 9, 11]
    estimator = WhylossRegressor("y ~ Poisson(t * exp(w @ x))", columns={"t": 0}).fit(X, y)
    assert estimator.predict([[10, 0], [10, 1]]) == pytest.approx([20, 50])


def test_labels_come_back_as_they_were_given():
    X, y = load_iris(return_X_y=True)
    names = np.array(["setosa", "versicolor", "virginica"])[y]
    assert WhylossClassifier().fit(X, names).score(X, names) > 0.95


def test_a_named_intercept_is_the_intercept():
    X, y = np.array([[0.0], [1], [2], [3]]), [5.1, 6.9, 8.9, 11.1]
    estimator = WhylossRegressor("y ~ Normal(w @ x + b, 1)").fit(X, y)
    assert [*estimator.coef_, estimator.intercept_] == pytest.approx([2, 5])
