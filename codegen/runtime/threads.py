"""Share pieces of work among threads.

The threads are Python's own, so a module is safe after a fork and inside other threads, as numba's are not.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

_MOST_THREADS = 8


def _thread_count() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(limit) if limit.isdigit() and int(limit) else _MOST_THREADS)


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """A pool for each process, because a fork has none of its parent's threads."""
    return ThreadPoolExecutor(max(os.cpu_count() or 1, _MOST_THREADS))


def _shared(work: Callable[[int], Any], count: int, threads: int) -> list[Any]:
    """[work(0), ..., work(count - 1)]. A free thread takes the next piece, so none waits on a slow one."""
    results: list[Any] = [None] * count
    waiting = iter(range(count))

    def take_pieces() -> None:
        try:
            with np.errstate(all="ignore"):  # which is each thread's own
                for piece in waiting:
                    results[piece] = work(piece)
        finally:
            for _ in waiting:  # after an error or an interrupt, the others stop too
                pass

    helpers = [_helpers(os.getpid()).submit(take_pieces) for _ in range(min(threads, count) - 1)]
    take_pieces()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results
