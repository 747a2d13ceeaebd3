"""A clock can only end the work with an error, and threads do not disturb one another."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import mpmath
import pytest
import sympy as sp

from whyloss import Distribution, Model, WhylossError
from whyloss.derive.base.deadline import bounded


def test_symbolic_work_that_would_not_end_is_stopped(monkeypatch):
    def endless(*arguments):
        while True:
            sp.expand((sp.Dummy() + 1) ** 20)

    monkeypatch.setattr("whyloss.derive.base.deadline.LIMIT_SECONDS", 0.05)
    monkeypatch.setattr("whyloss.model.derive", endless)
    with pytest.raises(WhylossError, match="ran out of time"):
        Model("y ~ Normal(w @ x, sigma)")


def test_a_pause_does_not_count(monkeypatch):
    monkeypatch.setattr("whyloss.derive.base.deadline.LIMIT_SECONDS", 0.1)
    assert bounded(lambda: time.sleep(0.3) or "done", "Waiting") == "done"


def test_a_model_is_made_where_no_thread_can_start(monkeypatch):
    def refuse(self):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    own = Distribution("Wait", "exp(-y/m)/m", "positive", {"m": "positive"})
    assert "log" in Model("y ~ RightCensored(Wait(m), event)", distributions=[own]).text()


def test_a_fault_of_ours_is_not_taken_for_a_missing_closed_form(monkeypatch):
    monkeypatch.setattr("whyloss.derive.integrals.accumulation.antiderivative", lambda *arguments: {}["fault"])
    with pytest.raises(KeyError):
        Distribution("Wait", "exp(-y)", "positive").tails  # noqa: B018


def test_threads_do_not_meet_in_the_global_precision():
    def hold(digits):
        with mpmath.workdps(digits):  # as SymPy's evalf does
            time.sleep(0.01)
            return mpmath.mp.dps

    before = mpmath.mp.dps
    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda digits: bounded(lambda: hold(digits), "Holding"), range(20, 28)))
    assert seen == list(range(20, 28)) and mpmath.mp.dps == before


def test_the_users_precision_changes_nothing():
    def everything():
        own = Distribution("Quartic", "2*exp(-((y - m)/s)^4)/(s*gamma(1/4))", "real", {"m": "real", "s": "positive"})
        model = Model("y ~ Quartic(w @ x, s)", distributions=[own])
        return model.text(), model.source()

    with mpmath.workdps(3):
        coarse = everything()
        assert mpmath.mp.dps == 3
    assert coarse == everything()
