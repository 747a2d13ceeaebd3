"""Say why there is no estimate, and what to do about it."""

from __future__ import annotations

from functools import partial

import numpy as np

from whyloss.derive.base.errors import WhylossError, listed
from whyloss.fitting.analysis.parameters import Parameters
from whyloss.fitting.data.rows import Block, Totals, dense, with_intercept
from whyloss.fitting.objective.hessians import MOST_FORMED
from whyloss.fitting.objective.problem import Problem
from whyloss.fitting.solvers.linear_algebra import cholesky
from whyloss.fitting.solvers.outcomes import Failure

_MOST_NAMED = 8


class UnboundedLikelihood(WhylossError):
    """`scalars` are the unknowns that run away, if the others' estimates do not depend on them."""

    scalars: list[str]


def _listed(names: list[str]) -> str:
    shown = names if len(names) <= _MOST_NAMED else [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} more"]
    return listed(shown)


def explained(failure: Failure, problem: Problem, parameters: Parameters, started: bool) -> WhylossError:
    structure = parameters.structure
    size = np.abs(np.nan_to_num(failure.direction))
    at = np.flatnonzero(size > size.max() * (1e-4 if failure.kind == "flat" else 0.02))
    names = [parameters.labels[position] for position in at]
    scalars = [parameters.labels[position] for position in at if position >= parameters.first_scalar]
    vectors = [
        name
        for name, span in parameters.spans.items()
        if name not in structure.scalars and any((span.start <= at) & (at < span.stop))
    ]
    prior = f"a prior, such as {vectors[0]} ~ Normal(0, sigma_{vectors[0]})" if vectors else "a prior"
    fix = f"Bind {scalars[0]} to a number or give it a prior" if scalars else f"Add {prior}"
    if failure.kind == "infeasible":
        labels = dict.fromkeys(need.label for factor in structure.assumptions.factors for need in factor.constraints)
        needs = f" These must hold in every row: the domains of {_listed(list(labels))}." if labels else ""
        found = (
            "The objective is not finite at the given start."
            if started
            else "Found no values at which the objective is finite."
        )
        return WhylossError(
            f"{found}{needs} Give {'other ' if started else ''}starting values (start, --start), and check the data."
        )
    if failure.kind == "edge":
        return WhylossError(
            f"The likelihood has no maximum, and may be unbounded: it rises all the way to an edge that "
            f"{failure.label} may not reach. "
            "Use a link that stays inside, such as exp, fix one unknown, or add a prior."
        )
    if failure.kind == "flat":
        return WhylossError(_flat(problem, parameters, at, names, scalars, prior))
    if failure.kind == "unbounded" and not names:
        error = UnboundedLikelihood(
            "The likelihood is unbounded: the density grows without limit at some rows, as it narrows on them or as "
            "an edge of its support closes in. Bind an unknown to a number or give it a prior, or use more rows."
        )
        error.scalars = []
        return error
    if failure.kind == "stalled" or not names:
        return WhylossError(
            f"No convergence: the search stopped at a point that is no optimum"
            f"{f', with a slope left in {_listed(names)}' if names else ''}. Give starting values nearer the answer "
            "(start, --start), rescale the data, or add a prior."
        )
    ends = [parameters.ends[int(failure.direction[position] > 0), position] for position in at]
    heading = _listed([f"{name} → {end:g}".replace("inf", "∞") for name, end in zip(names, ends, strict=True)])
    if failure.kind == "unbounded":
        error = UnboundedLikelihood(
            f"The likelihood is unbounded: it grows without limit as {heading}, because the model can fit some or all "
            f"rows exactly. {fix}, or use more rows or fewer unknowns."
        )
        error.scalars = scalars if set(names) <= set(structure.dispersions) else []
        return error
    if vectors and not scalars and structure.assumptions.response_domain.discrete:
        intercepts_only = set(at.tolist()) <= set(parameters.intercepts)
        remedy = "Check that the response varies" if intercepts_only else f"{fix}, or remove or merge those columns"
        return WhylossError(
            f"There is no finite estimate: the likelihood keeps rising as {heading}. This is separation, complete or "
            f"partial: these weights predict some rows perfectly. {remedy}."
        )
    return WhylossError(
        f"There is no finite estimate inside the domains: the likelihood keeps rising as {heading}. {fix}, or use the "
        "simpler model that this limit gives."
    )


def _grams(intercept: bool, block: Block) -> Totals:
    designs = (with_intercept(design) if intercept else design for design in block.designs)
    return [dense(design.T @ design) for design in designs]


def _collinear(problem: Problem) -> bool:
    if problem.space.size > MOST_FORMED or problem.loss.indexed or problem.loss.arrays:  # for all that can be told
        return True
    grams = problem.data.total(partial(_grams, problem.space.intercept))
    return any(not cholesky(gram).regularity > 1e-9 for gram in grams)


def _flat(
    problem: Problem, parameters: Parameters, at: np.ndarray, names: list[str], scalars: list[str], prior: str
) -> str:
    count, unknowns = problem.data.count, len(problem.space.free)
    if count < unknowns:
        return (
            f"The data cannot tell the unknowns apart: there are {unknowns} of them, and only {count} "
            f"row{'s' if count > 1 else ''}, so the columns are collinear. "
            f"Use more rows or fewer columns, or add {prior}."
        )
    if not (scalars or parameters.structure.has_cutpoints or _collinear(problem)):
        return (
            f"The data cannot pin down {_listed(names)}: the objective is flat, yet no columns are collinear. "
            f"There may be no finite estimate, as when some rows fit perfectly. Simplify the model, or add {prior}."
        )
    if len(names) == 1:
        return (
            f"The data cannot identify {names[0]}: the objective is flat in it"
            f"{'' if scalars else ', as when its column is constant or zero (collinear)'}. Remove it, or add {prior}."
        )
    if scalars:
        return (
            f"The data cannot tell {_listed(names)} apart: the objective is flat along a combination of them. "
            "Bind one of them to a number, give it a prior, or try other starting values."
        )
    intercept = ""
    if set(at.tolist()) & set(parameters.intercepts) and not parameters.structure.absorbed:
        intercept = " or the intercept (intercept=False, --no-intercept)"
    return (
        f"The data cannot tell {_listed(names)} apart, because their columns are collinear. Remove one of "
        f"them{intercept}, or add {prior}."
    )
