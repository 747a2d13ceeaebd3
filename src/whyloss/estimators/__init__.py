"""scikit-learn estimators for any model with a predictor."""

from whyloss.derive.base.extras import require

require("sklearn", "sklearn", "A scikit-learn estimator")

from whyloss.estimators.boosted import WhylossBooster  # noqa: E402
from whyloss.estimators.linear import WhylossClassifier, WhylossRegressor  # noqa: E402

__all__ = ["WhylossBooster", "WhylossClassifier", "WhylossRegressor"]

# Pickles then name these classes as users import them, wherever their files move.
WhylossBooster.__module__ = WhylossClassifier.__module__ = WhylossRegressor.__module__ = __name__
