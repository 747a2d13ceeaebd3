"""Optional libraries."""

from importlib import import_module
from types import ModuleType

from whyloss.derive.base.errors import WhylossError


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ImportError:
        raise WhylossError(
            f"{purpose} needs {module.partition('.')[0]}. "
            f'Install it with: pip install ".[{extra}]" (in a clone of whyloss).'
        ) from None
