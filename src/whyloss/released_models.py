"""The models that version 0.1.0 pickled load as what they were, although their statements may now read otherwise."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

_Arguments = ParamSpec("_Arguments")
_PICKLED_KEYWORDS = ("estimate", "per_row", "distributions", "scale", "name")


def keeping_released_meaning(initialise: Callable[_Arguments, None]) -> Callable[_Arguments, None]:
    """Turn the conventions off for the call that such a pickle makes.

    That pickle holds no version. It passes exactly these five keywords, in this order, and the first three as tuples.
    """

    @wraps(initialise)
    def initialised(*statements: Any, **keywords: Any) -> None:
        if tuple(keywords) == _PICKLED_KEYWORDS and all(type(keywords[key]) is tuple for key in _PICKLED_KEYWORDS[:3]):
            keywords["conventions"] = False
        initialise(*statements, **keywords)

    return initialised
