"""A time limit for SymPy calls that might never return."""

import ctypes
import threading
from collections.abc import Callable
from typing import TypeVar

from whyloss.derive.errors import WhylossError

Result = TypeVar("Result")
LIMIT_SECONDS = 30.0


def within(seconds: float, work: Callable[[], Result]) -> Result:
    """Run `work`, or raise TimeoutError. Unlike an alarm signal, this serves any thread and platform."""

    class Expired(BaseException):
        """Not an Exception, which SymPy would swallow; local, so that nested limits stay apart."""

    worker = ctypes.c_ulong(threading.get_ident())
    finished, guard = threading.Event(), threading.Lock()

    def watch() -> None:
        delay = seconds
        while not finished.wait(delay):
            with guard:
                if not finished.is_set():
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(worker, ctypes.py_object(Expired))
            delay = 1.0  # again, in case a finaliser absorbed it

    threading.Thread(target=watch, daemon=True).start()
    try:
        try:
            return work()
        finally:
            with guard:
                finished.set()
    except Expired:
        finished.set()
        raise TimeoutError(f"not finished after {seconds:g} s") from None


def bounded(work: Callable[[], Result], doing: str) -> Result:
    """Run work that a user waits for, and turn a call that would not end into an error."""
    try:
        return within(LIMIT_SECONDS, work)
    except (TimeoutError, RecursionError):
        raise WhylossError(
            f"{doing} is too much for SymPy (the limit is {LIMIT_SECONDS:g} s). Simplify its formulas."
        ) from None


def attempt(seconds: float, work: Callable[[], Result]) -> Result | None:
    """The result of a SymPy call that may fail or never end."""
    try:
        return within(seconds, work)
    except Exception:  # SymPy signals "cannot" with many kinds of error
        return None
