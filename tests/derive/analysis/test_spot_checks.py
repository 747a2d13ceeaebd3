"""A planted fault in anything that a document shows beyond the steps is caught."""

from dataclasses import replace

import pytest
import sympy as sp

from whyloss import Model
from whyloss.derive.analysis import abbreviations, closed_form
from whyloss.derive.analysis.spot_checks import SpotChecker, check_estimates
from whyloss.derive.steps.rules import FailedStep

SLIGHTLY = 1 + sp.Rational(1, 10**40)


def test_a_wrong_simplification_is_caught(monkeypatch):
    right = abbreviations.tidied
    monkeypatch.setattr(abbreviations, "tidied", lambda *arguments: right(*arguments) * SLIGHTLY)
    with pytest.raises(FailedStep, match="derivative in eta"):
        Model.load("poisson").text()


def test_a_fault_in_one_case_only_is_caught():
    derivation = Model.load("tobit").derivation
    body = derivation.data.body
    wrong = body * sp.Piecewise((SLIGHTLY, sp.Eq(derivation.assumptions.response, 0)), (1, True))
    with pytest.raises(FailedStep):
        SpotChecker(derivation.assumptions).equal(wrong, body, "A formula")


def test_the_root_of_the_share_of_heads_is_not_the_estimate():
    derivation = Model.load("coin").derivation
    (estimate,) = closed_form.closed_form(derivation)
    assert check_estimates(derivation, [estimate])
    with pytest.raises(FailedStep, match="closed form"):
        check_estimates(derivation, [replace(estimate, value=sp.sqrt(estimate.value))])
