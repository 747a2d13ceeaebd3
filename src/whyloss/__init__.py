"""From probability assumptions to a checked derivation and a verified loss function."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .derive.distribution import Distribution
    from .derive.errors import WhylossError
    from .model import Model

__all__ = ["Distribution", "Model", "WhylossError"]

# Lazy, so that a generated module and `whyloss --help` load neither SymPy nor Jinja2.
_HOMES = {"Distribution": ".derive.distribution", "Model": ".model", "WhylossError": ".derive.errors"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'whyloss' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
