"""Jensen's lower bound on a likelihood that sums over a class, as checked steps."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import sympy as sp

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.maps.forms import SumAlong
from whyloss.derive.maps.plates import OVER_ROWS, ROWS, Plate
from whyloss.derive.model.assumptions import Assumptions, Variable
from whyloss.derive.model.totals import SumOver
from whyloss.derive.steps.derivation import Check, Derivation, Move, Step
from whyloss.derive.steps.rules import FailedStep
from whyloss.derive.steps.step_checks import DIGITS
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.symbolic.precise import Point, Undefined

JOINT = Auxiliary("joint", positive=True)  # the density of a row and a class
RESPONSIBILITY = Auxiliary("r", positive=True)
_ROWS, _CLASSES, _TRIALS, _DRAWS = 3, 3, 4, 200
Table = Sequence[Sequence[Mapping[sp.Symbol, Any]]]  # by row, then by class


def latent_class(assumptions: Assumptions) -> Variable | None:
    """The one latent variable, if it is a row's class."""
    classes = [one for one in assumptions.observations if one.symbol in assumptions.latent and one.levels]
    return classes[0] if len(classes) == len(assumptions.latent) == 1 and not assumptions.variational else None


def moves(over: Plate) -> tuple[Move, ...]:
    def across(body: sp.Expr) -> sp.Expr:
        return SumAlong(body, over.index, over.size)

    r, ratio = RESPONSIBILITY, sp.Mul(JOINT, 1 / RESPONSIBILITY, evaluate=False)
    expected, entropy = (SumOver(across(r * sp.log(part)), ROWS) for part in (JOINT, r))
    found = (
        Move("sum out", "the class is not seen", SumOver(sp.log(across(JOINT)), ROWS), assumed=True),
        Move(
            "responsibilities",
            "multiply and divide by any shares that sum to 1",
            SumOver(sp.log(across(sp.Mul(r, ratio, evaluate=False))), ROWS),
        ),
        Move("Jensen", "the logarithm is concave", SumOver(across(r * sp.log(JOINT / r)), ROWS), "lower bound"),
        Move("split the logarithm", "the second sum holds no unknown", expected - entropy),
    )
    return tuple(replace(move, goal="maximise") for move in found)


def best_responsibility(over: Plate) -> sp.Expr:
    """The one at which the bound touches the log-likelihood."""
    return JOINT / SumAlong(JOINT, over.index, over.size)


def bound_steps(derivation: Derivation) -> tuple[Step, ...]:
    """Empty unless the latent variable is a class."""
    assumptions = derivation.assumptions
    if (label := latent_class(assumptions)) is None or (over := label.levels) is None:
        return ()
    listed = moves(over)
    checks = check_moves(listed, best_responsibility(over), _joint_densities(assumptions))
    densities = {
        JOINT: sp.exp(-sp.Add(*_whole_nll(derivation, label, over))),
        RESPONSIBILITY: sp.IndexedBase(Auxiliary(RESPONSIBILITY.name))[OVER_ROWS.index, over.index],
    }
    return tuple(
        Step(**vars(move), check=check, assumptions=assumptions, densities=densities)
        for move, check in zip(listed, checks, strict=True)
    )


def _whole_nll(derivation: Derivation, label: Variable, over: Plate) -> list[sp.Expr]:
    """Each factor's part of -log of the joint density, at a fixed class."""
    parts = []
    for term in derivation.observed:
        part = term.nll.xreplace(term.factor.forms).xreplace({label.symbol: over.index})
        for plate in term.factor.plates[1:]:
            part = SumAlong(part, plate.index, plate.size)
        parts.append(part)
    return parts


def _joint_densities(assumptions: Assumptions) -> Callable[[], Any]:
    """Draws values of the model's own joint density."""
    sampler, joint = assumptions.sampler(seed=3), sp.Mul(*(factor.density for factor in assumptions.observed))

    def draw() -> Any:
        for _ in range(_DRAWS):
            with suppress(Undefined):
                if 0 < (value := Point(sampler.draw())(joint)) < mp.inf:
                    return value
        raise FailedStep("The joint density is zero or undefined wherever it was tried. Please report the model.")

    return draw


def check_moves(listed: Sequence[Move], best: sp.Expr, draw: Callable[[], Any]) -> list[Check]:
    """A lower bound must lie below the form before it, and must reach it at the `best` responsibilities."""
    with mp.workdps(2 * DIGITS):
        for _ in range(_TRIALS):
            table = [_with_shares([{JOINT: draw()} for _ in range(_CLASSES)], draw) for _ in range(_ROWS)]
            tight = [[cell | {RESPONSIBILITY: _value(best, table, row, cell)} for cell in row] for row in table]
            for before, move in zip(listed, listed[1:], strict=False):
                gap, gap_at_best = (_value(before.form, one) - _value(move.form, one) for one in (table, tight))
                allowed = (1 + abs(_value(before.form, table))) * mp.mpf(10) ** -DIGITS
                miss = -gap if move.relation == "lower bound" else abs(gap)
                if miss > allowed or abs(gap_at_best) > allowed:
                    raise FailedStep(f"The step {move.rule!r} failed its check. Please report the model.")
    tested = f"tested at {DIGITS} digits on {_TRIALS} data sets"
    return [
        Check(move.relation, "assumed", True, "the law of total probability")
        if move.assumed
        else Check(move.relation, "numeric", True, tested)
        for move in listed
    ]


def _with_shares(row: list[dict[sp.Symbol, Any]], draw: Callable[[], Any]) -> list[dict[sp.Symbol, Any]]:
    sizes = [1 + abs(mp.log(draw())) for _ in row]
    return [cell | {RESPONSIBILITY: size / mp.fsum(sizes)} for cell, size in zip(row, sizes, strict=True)]


def _value(form: sp.Expr, table: Table, row: Sequence[Mapping] = (), cell: Mapping | None = None) -> Any:
    if isinstance(form, SumOver):
        return mp.fsum(_value(form.args[0], table, own) for own in table)
    if isinstance(form, SumAlong):
        return mp.fsum(_value(form.args[0], table, row, own) for own in row)
    if not form.has(SumOver, SumAlong):
        return Point(cell or {})(form)
    names = sp.symbols(f"part:{len(form.args)}")
    return Point({name: _value(part, table, row, cell) for name, part in zip(names, form.args, strict=True)})(
        form.func(*names)
    )
