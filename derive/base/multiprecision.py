"""mpmath with a precision of our own, since its global one belongs to the user and is shared by every thread."""

import threading
from typing import Any

import mpmath


class _PerThread(threading.local, mpmath.MPContext):
    """Each thread starts at 53 bits. Arithmetic on a number uses the precision of the thread that made it."""

    libmp = mpmath.libmp


mp: Any = _PerThread()
