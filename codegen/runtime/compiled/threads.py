"""Share pieces of work among threads.

The threads are Python's own, so a module is safe after a fork and inside other threads, as numba's are not.
"""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

_MOST_THREADS = 8
_this_core: Callable[[], int] = ctypes.PyDLL(None).sched_getcpu if sys.platform == "linux" else lambda: 0


def _cores() -> tuple[int, ...]:
    return tuple(os.sched_getaffinity(0) if sys.platform == "linux" else range(os.cpu_count() or 1))


def _thread_count() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdigit() and int(limit) else _MOST_THREADS


@cache
def _helper(process: int, cores: tuple[int, ...]) -> ThreadPoolExecutor:
    """A thread that keeps to these cores. Each process needs its own, because a fork has none of its parent's."""
    helper = ThreadPoolExecutor(1)
    if sys.platform == "linux":
        helper.submit(os.sched_setaffinity, 0, cores).exception()  # where that is forbidden, it runs anywhere
    return helper


def _helpers(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Those that keep off the caller's core. Left alone, Linux often wakes a thread there, and the two take turns."""
    cores, here = _cores(), _this_core()
    shares = (cores[first::threads] for first in range(min(threads, len(cores))))
    return (_helper(os.getpid(), share) for share in shares if here not in share)


def _shared(work: Callable[[int], Any], count: int, threads: int) -> list[Any]:
    """[work(0), ..., work(count - 1)]. A free thread takes the next piece, so none waits on a slow one."""
    results: list[Any] = [None] * count
    # Once spent, this lets go of `work`. A helper outlasts the call, and must not keep its arrays from reuse.
    waiting, tasks = iter([(piece, work) for piece in range(count)]), []

    def take_pieces() -> None:
        try:
            with np.errstate(all="ignore"):  # which is each thread's own
                for piece, run in waiting:
                    results[piece] = run(piece)
        finally:
            for _ in waiting:  # after an error or an interrupt, the others stop too
                pass

    with suppress(RuntimeError):  # no thread can start, as when Python is exiting
        for helper in islice(_helpers(threads), min(threads, count) - 1):
            tasks.append(helper.submit(take_pieces))
    take_pieces()
    for task in tasks:
        if not task.cancel():
            task.result()
    return results
