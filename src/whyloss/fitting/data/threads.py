"""A fit shares its blocks of rows among threads of its own, and holds BLAS to one meanwhile, or the two would fight.

The threads start when they are first needed and end with the fit, so nothing of them is left for a fork to trip on.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

_MOST_THREADS = 8

_lock = threading.Lock()
_holders = 0
_allowed: list[int] = []  # what each BLAS could use before the first holder came
_own = threading.local()  # each caller has a team of its own


class Team:
    """`size` threads, each of which takes one lane of the work."""

    def __init__(self, size: int, endings: ExitStack) -> None:
        self.size, self._endings = size, endings
        self._workers: list[ThreadPoolExecutor] = []

    def run(self, work: Callable[[int], Any], lanes: int) -> list[Any]:
        """Return [work(0), ..., work(lanes - 1)]."""
        if lanes > 1:
            with suppress(_NoThread):
                return [task.result() for task in self._submitted(work, lanes)]
        return [work(lane) for lane in range(lanes)]

    def _submitted(self, work: Callable[[int], Any], lanes: int) -> list[Any]:
        try:
            for lane in range(len(self._workers), lanes):
                worker = ThreadPoolExecutor(1, "whyloss", _prepare_thread, (lane, self.size))
                self._workers.append(self._endings.enter_context(worker))
            return [self._workers[lane].submit(work, lane) for lane in range(lanes)]
        except RuntimeError:
            raise _NoThread from None


class _NoThread(Exception):
    """No thread can start, as when Python is exiting."""


def _prepare_thread(lane: int, lanes: int) -> None:
    np.seterr(all="ignore")  # which is each thread's own
    # Left alone, Linux often wakes two threads on one core, where they take turns.
    if sys.platform == "linux":
        with suppress(OSError):  # where that is forbidden, the thread runs anywhere
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[lane::lanes])


@contextmanager
def team() -> Iterator[Team]:
    """The caller's threads. They last until the outermost of these blocks ends."""
    if getattr(_own, "team", None) is not None:
        yield _own.team
        return
    with _single_threaded_blas() as size, ExitStack() as endings:
        _own.team = Team(size, endings)
        try:
            yield _own.team
        finally:
            _own.team = None


@cache
def _libraries() -> list:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def _single_threaded_blas() -> Iterator[int]:
    """Yields how many threads to use: as many as BLAS was allowed, so that OMP_NUM_THREADS limits ours too."""
    global _holders, _allowed
    with _lock:
        if not _holders:
            _allowed = [library.num_threads for library in _libraries()]
            for library in _libraries():
                library.set_num_threads(1)
        _holders += 1
    try:
        yield min(_MOST_THREADS, *_allowed or [os.cpu_count() or 1])
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                for library, count in zip(_libraries(), _allowed, strict=True):
                    library.set_num_threads(count)
