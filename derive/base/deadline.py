"""Symbolic work runs one thread at a time, under a clock that can only end it with an error.

No result depends on the clock: each search is bounded by its own size or steps.
"""

import ctypes
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from whyloss.derive.base.errors import WhylossError

Result = TypeVar("Result")
LIMIT_SECONDS = 150.0

# SymPy sets and restores mpmath's global precision as it goes, so two threads in it would leave that changed.
sympy_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child would otherwise inherit the lock from a thread that it does not have
    os.register_at_fork(
        before=sympy_lock.acquire, after_in_parent=sympy_lock.release, after_in_child=sympy_lock.release
    )


def bounded(work: Callable[[], Result], doing: str) -> Result:
    """Run symbolic work that a user waits for, and turn a call that would not end into an error."""
    with sympy_lock:
        try:
            return _within(LIMIT_SECONDS, work)
        except TimeoutError:
            raise WhylossError(
                f"{doing} ran out of time: it is too much for SymPy in {LIMIT_SECONDS:g} s. Simplify its formulas."
            ) from None
        except RecursionError:
            raise WhylossError(
                f"{doing} is too much for SymPy, which ran out of stack. Simplify its formulas."
            ) from None


def _within(seconds: float, work: Callable[[], Result]) -> Result:
    """Run `work`, or raise TimeoutError. Unlike an alarm signal, this serves any thread and platform."""

    class Expired(BaseException):
        """Not an Exception, which SymPy would swallow; local, so that nested limits stay apart."""

    worker, start = ctypes.c_ulong(threading.get_ident()), time.process_time()
    finished, guard = threading.Event(), threading.Lock()

    def watch() -> None:
        delay = seconds
        while not finished.wait(delay):
            delay = 1.0  # and again, in case a finaliser absorbed it
            with guard:
                # Time in which the process was paused, or was waiting for a processor, does not count.
                if not finished.is_set() and time.process_time() - start >= seconds:
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(worker, ctypes.py_object(Expired))

    with suppress(RuntimeError):  # where no thread can start, as in a browser, the work has no clock
        threading.Thread(target=watch, daemon=True).start()
    try:
        try:
            return work()
        finally:
            with guard:
                finished.set()
    except Expired:
        finished.set()
        raise TimeoutError from None
