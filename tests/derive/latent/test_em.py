"""Jensen's bound and its check, and the updates that documents give."""

import random
from dataclasses import replace
from functools import cache

import pytest
import sympy as sp

from whyloss import Model
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.latent.bound import RESPONSIBILITY, best_responsibility, check_moves, moves
from whyloss.derive.maps.plates import OVER_CLASSES
from whyloss.derive.steps.rules import FailedStep


@cache
def coins():
    return Model("z ~ Categorical(p)", "y ~ Binomial(m, theta[z])", latent="z")


def check(listed, best=None):
    draws = random.Random(0)
    return check_moves(listed, best or best_responsibility(OVER_CLASSES), lambda: mp.mpf(draws.random()))


def test_the_bound_is_a_checked_step():
    (bound,) = (step for step in coins().steps if step.relation == "lower bound")
    assert (bound.rule, bound.check.method, bound.check.ok) == ("Jensen", "numeric", True)
    assert bound.expression.has(sp.Sum)
    assert coins().solution == {}  # those of complete data are only the M step


def test_a_bound_that_is_not_one_or_does_not_touch_is_caught():
    start, multiplied, bound, _ = listed = moves(OVER_CLASSES)
    assert all(found.ok for found in check(listed))
    for wrong in (
        [start, multiplied, replace(bound, relation="equal")],
        [bound, replace(start, relation="lower bound", assumed=False)],
        [start, multiplied, replace(bound, form=bound.form - sp.Rational(1, 10**40))],
    ):
        with pytest.raises(FailedStep):
            check(wrong)
    with pytest.raises(FailedStep, match="Jensen"):
        check(listed, best=RESPONSIBILITY)


def test_the_m_step_is_the_weighted_closed_form():
    text = coins().text(columns=1000)
    assert all(phrase in text for phrase in ("Jensen's inequality", "responsibility", "θ̂ₖ = (Σᵢ rᵢₖ yᵢ)/(Σᵢ rᵢₖ m"))


def test_a_mixture_speaks_of_responsibilities():
    text = Model("y ~ Mixture(q, Poisson(a), Poisson(b))").text(sections=["solution"], columns=1000)
    assert "responsibility" in text and "q̂ = 1/n · Σᵢ r₁,ᵢ" in text
