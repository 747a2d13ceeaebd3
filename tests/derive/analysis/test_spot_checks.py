"""A planted fault in anything that a document shows beyond the steps is caught."""

import pytest
import sympy as sp

from whyloss import Model
from whyloss.derive.analysis import abbreviations
from whyloss.derive.analysis.spot_checks import SpotChecker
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
