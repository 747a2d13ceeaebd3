"""The threads that a numba module shares its rows among."""

import os
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

from whyloss.codegen.runtime.compiled import threads

two_cores = pytest.mark.skipif(len(threads._cores()) < 2, reason="needs two cores")


def on_two_threads(work):
    meeting = threading.Barrier(2, timeout=20)
    return threads._shared(lambda piece: (meeting.wait(), work())[1], 2, 2)


@two_cores
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_a_helper_keeps_off_the_callers_core_and_the_caller_stays_free(monkeypatch):
    cores = os.sched_getaffinity(0)
    for here in sorted(cores)[:2]:
        monkeypatch.setattr(threads, "_this_core", lambda here=here: here)
        helper, caller = sorted(on_two_threads(lambda: os.sched_getaffinity(0)), key=len)
        assert caller == cores and helper < cores and here not in helper


@two_cores
def test_an_error_in_a_helper_reaches_the_caller():
    caller = threading.get_ident()
    with pytest.raises(ZeroDivisionError):
        on_two_threads(lambda: 1 / (threading.get_ident() == caller))


@two_cores
def test_a_busy_helper_neither_delays_a_call_nor_keeps_its_arrays(monkeypatch):
    monkeypatch.setattr(threads, "_this_core", lambda: threads._cores()[0])
    done = threading.Event()
    busy = next(threads._helpers(2)).submit(done.wait, 20)
    array = np.arange(4)
    alive = weakref.ref(array)
    assert threads._shared(array.__getitem__, 4, 2) == [0, 1, 2, 3]
    del array
    assert alive() is None and not busy.done()
    done.set()


def test_work_is_done_even_while_python_exits():
    script = """
import atexit
from whyloss.codegen.runtime.compiled.threads import _shared
atexit.register(lambda: print(_shared(abs, 3, 2)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[0, 1, 2]\n"
