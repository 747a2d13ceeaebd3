"""A fit shares its blocks of rows among threads of its own, and holds BLAS to one meanwhile, or the two would fight."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

from whyloss.codegen.runtime.threads import _MOST_THREADS

_lock = threading.Lock()
_holders = 0
_allowed: list[int] = []  # what each BLAS could use before the first holder came


@cache
def _libraries() -> list:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def single_threaded_blas() -> Iterator[int]:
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
