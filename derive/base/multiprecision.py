"""mpmath with a precision of our own, since its global one belongs to the user and is shared by every thread."""

import threading
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any

import mpmath


class _PerThread(threading.local, mpmath.MPContext):
    """Each thread starts at 53 bits. Arithmetic on a number uses the precision of the thread that made it."""

    libmp = mpmath.libmp


mp: Any = _PerThread()


def remembered(most: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Keep a function's last `most` results, each for the thread and the precision that made it."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        # Each thread has a class of numbers of its own.
        kept = lru_cache(most)(lambda number_class, bits, *arguments: function(*arguments))
        return wraps(function)(lambda *arguments: kept(mp.mpf, mp.prec, *arguments))

    return decorate
