"""What the solver claims, what it leaves alone, and that a planted fault fails its check."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import sympy as sp

from whyloss import Distribution, Model
from whyloss.derive.maps.plates import ROWS
from whyloss.derive.model.totals import SumOver
from whyloss.derive.solutions.checks import check_solution
from whyloss.derive.solutions.problem import Problem
from whyloss.derive.solutions.search import solve
from whyloss.derive.solutions.solver import solution_of
from whyloss.derive.steps.rules import FailedStep
from whyloss.derive.symbolic.domains import PROBABILITY

SLIGHTLY = 1 + sp.Rational(1, 10**45)
model = cache(Model)


def check(statements, change):
    derivation = model(statements).derivation
    solution = change(solution_of(derivation))
    return check_solution(Problem.of(derivation), solution, derivation.assumptions.sampler(), derivation.lambdas)


def with_first(solution, **changes):
    return replace(solution, stages=(replace(solution.stages[0], **changes), *solution.stages[1:]))


@pytest.mark.parametrize("factor", [SLIGHTLY, 1 / SLIGHTLY])
@pytest.mark.parametrize("statements", ["y ~ Gumbel(m, s)", "y ~ Laplace(m, 1)", "y ~ Uniform(-t, t)"])
def test_an_estimate_that_is_slightly_wrong_is_caught(statements, factor):
    assert check(statements, lambda solution: solution)
    with pytest.raises(FailedStep, match="closed form"):
        check(statements, lambda solution: with_first(solution, value=factor * solution.stages[0].value))


def test_a_wrong_profile_equation_or_sum_of_squares_is_caught():
    def scaled(solution):
        return replace(solution, profile=(replace(solution.profile[0], score=SLIGHTLY * solution.profile[0].score),))

    with pytest.raises(FailedStep, match="derivative in s"):
        check("y ~ Gumbel(m, s)", scaled)
    with pytest.raises(FailedStep, match="sum of squares"):
        check("y ~ Normal(w @ x, 1); w ~ Normal(0, t)", lambda solution: with_first(solution, pulls=()))


def test_only_some_unknowns_solve():
    gamma = model("y ~ Gamma(k, r)")
    assert str(gamma.solution) == "{'r': k*n/Sum(y[i], (i, 1, n))}"
    assert "ψ(k) − log(k/ȳ) − mean(log y) = 0" in gamma.text(columns=1000)
    assert not solution_of(gamma.derivation).complete


@pytest.mark.parametrize(
    "statements",
    [
        "y ~ Cauchy(m, 1)",
        "y ~ Normal(t^2, 1)",  # two minima
        "y ~ Huber(m, 1, 1)",  # two kinks in a row
        "y ~ Laplace(m, 1); m ~ Normal(0, 1)",
    ],
)
def test_nothing_is_claimed_where_no_rule_holds(statements):
    assert model(statements).solution == {}


def test_an_end_that_the_support_leaves_out_is_no_estimate():
    shifted = Distribution("Shifted", "exp(m - y)", "(m, inf)", {"m": "real"}, built_in=True)
    open_ended = Model("y ~ Shifted(m)", distributions=[shifted])
    assert open_ended.solution == {}
    assert "only approached" in open_ended.text(columns=1000)


def test_the_public_form_of_ridge_evaluates():
    estimate = model("y ~ Normal(w @ x, 1); w ~ Normal(0, t)").solution["w"]
    design, y = np.array([[1, 2], [3, 1], [0, 4]]), np.array([[1], [2], [5]])
    sized = estimate.subs({name: {"n": 3, "d": 2, "lam": 7}[name.name] for name in estimate.atoms(sp.Symbol)})
    given = {name: sp.ImmutableMatrix({"X": design, "y": y}[name.name]) for name in sized.atoms(sp.MatrixSymbol)}
    expected = np.linalg.solve(design.T @ design + 7 * np.eye(2), design.T @ y)
    np.testing.assert_allclose(np.array(sized.subs(given).doit().as_explicit(), float), expected)


def test_a_weighted_sum_gives_weighted_estimates():
    problem, share = Problem.of(model("y ~ Poisson(m)").derivation), sp.Symbol("share", nonnegative=True)
    (y,) = problem.per_row
    domains = problem.domains | {share: PROBABILITY}
    weighted = replace(problem, row=share * problem.row, per_row=problem.per_row | {share}, domains=domains)
    assert solve(weighted).stages[0].value == SumOver(share * y, ROWS) / SumOver(share, ROWS)
