"""From probability assumptions to a checked derivation and a verified loss function."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .audit import Audit
    from .collection import Collection
    from .derive.base.errors import WhylossError
    from .derive.distributions.distribution import Distribution
    from .estimators import WhylossBooster as WhylossBooster
    from .estimators import WhylossClassifier as WhylossClassifier
    from .estimators import WhylossRegressor as WhylossRegressor
    from .explanation import Explanation, explain
    from .fitting import Fit
    from .model import Model
    from .saved import load

# The estimators are left out, since they need scikit-learn.
__all__ = ["Audit", "Collection", "Distribution", "Explanation", "Fit", "Model", "WhylossError", "explain", "load"]

# Lazy, so that a generated module and `whyloss --help` load neither SymPy nor Jinja2.
_HOMES = {
    "Audit": ".audit",
    "Collection": ".collection",
    "Distribution": ".derive.distributions.distribution",
    "Explanation": ".explanation",
    "Fit": ".fitting",
    "Model": ".model",
    "WhylossBooster": ".estimators",
    "WhylossClassifier": ".estimators",
    "WhylossError": ".derive.base.errors",
    "WhylossRegressor": ".estimators",
    "explain": ".explanation",
    "load": ".saved",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'whyloss' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
