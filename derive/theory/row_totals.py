"""Totals over the rows: how a sum of formulas comes down to them, and small data sets on which to check the result."""

from collections.abc import Iterable, Iterator

import sympy as sp

from whyloss.derive.base.multiprecision import mp
from whyloss.derive.maps.plates import OVER_ROWS, ROW_COUNT, ROWS
from whyloss.derive.model.assumptions import Assumptions
from whyloss.derive.model.totals import SumOver
from whyloss.derive.solutions.totals import REDUCTIONS
from whyloss.derive.steps.step_checks import Instance
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.domains import NON_NEGATIVE, POSITIVE, Requirement
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.symbolic.knowledge import Knowledge
from whyloss.derive.symbolic.sampling import Values
from whyloss.derive.symbolic.tidying import distributed


def has_plain_rows(assumptions: Assumptions) -> bool:
    """Whether each row is one observed number with a density of its own, with no label and nothing latent."""
    factor, *others = assumptions.observed
    simple = factor.plates in ((), (OVER_ROWS,)) and factor.law.is_likelihood and not factor.given
    return simple and not (others or factor.has_summaries or assumptions.labels or assumptions.latent)


def by_statistic(expr: sp.Expr, per_row: frozenset[sp.Symbol]) -> dict[sp.Expr, sp.Expr]:
    """A row's formula as a sum of statistics, each with a shared coefficient. A power such as (y - m)² stays whole."""
    found: dict[sp.Expr, sp.Expr] = {}
    for term in distributed(expr, lambda total: bool(symbols_of(total) & per_row)):
        coefficient, statistic = term.as_independent(*per_row, as_Add=False)
        if isinstance(statistic, sp.Piecewise) and not any(symbols_of(case.expr) & per_row for case in statistic.args):
            parts = _by_case(statistic)
        else:
            parts = {statistic: sp.S.One}
        for part, factor in parts.items():
            found[part] = found.get(part, sp.S.Zero) + coefficient * factor
    return {statistic: coefficient for statistic, coefficient in found.items() if coefficient != 0}


def _by_case(cases: sp.Piecewise) -> dict[sp.Expr, sp.Expr]:
    """Cases with shared values, as the last value plus a multiple of each other case's indicator."""
    *earlier, last = cases.args
    parts = {sp.S.One: last.expr}
    for chosen in earlier:
        indicator = sp.Piecewise(*((int(case is chosen), case.cond) for case in cases.args))
        parts[indicator] = chosen.expr - last.expr
    return parts


def over_rows(expr: sp.Expr, per_row: frozenset[sp.Symbol]) -> sp.Expr:
    """Σ expr, with all that the rows share taken out of the sums."""
    statistics = by_statistic(expr, per_row).items()
    return sp.Add(*(c * (ROW_COUNT if statistic == 1 else SumOver(statistic, ROWS)) for statistic, c in statistics))


def centred(expr: sp.Expr) -> sp.Expr:
    """Σt² as Σ(t - t̄)² + (Σt)²/n, wherever Σt stands beside it. What is left of the two then loses no digits."""
    totals = expr.atoms(SumOver)
    squares = {total: SumOver(total.args[0] ** 2, ROWS) for total in totals}
    return expr.xreplace(
        {
            square: SumOver((total.args[0] - total / ROW_COUNT) ** 2, ROWS) + total**2 / ROW_COUNT
            for total, square in squares.items()
            if square in totals and square != total
        }
    )


def outermost_totals(expr: sp.Basic) -> Iterator[sp.Expr]:
    if isinstance(expr, REDUCTIONS):
        yield expr
    else:
        for argument in expr.args:
            yield from outermost_totals(argument)


class NamedTotals:
    """A symbol for each total in some formulas, with the sign that its terms share."""

    def __init__(self, formulas: Iterable[sp.Expr], knowledge: Knowledge) -> None:
        found = sorted({total for formula in formulas for total in outermost_totals(formula)}, key=sp.default_sort_key)
        self.symbols = {total: Auxiliary(f"total{number}", real=True) for number, total in enumerate(found)}
        signs = [
            Requirement(sign * symbol, POSITIVE if knowledge.positive(sign * total.args[0]) else NON_NEGATIVE, "")
            for total, symbol in self.symbols.items()
            for sign in (1, -1)
            if knowledge.nonnegative(sign * total.args[0])
        ]
        self.knowledge = knowledge.given(*signs)

    def named(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(self.symbols)

    def spelt(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace({symbol: total for total, symbol in self.symbols.items()})

    def setting(self, rows: list[Values]) -> Values:
        """The first row's values, with those of the totals and of n."""
        instance = Instance(rows, {})
        totals = {symbol: instance.value(total) for total, symbol in self.symbols.items()}
        return rows[0] | totals | {ROW_COUNT: mp.mpf(len(rows))}


def small_data_set(assumptions: Assumptions, seed: int, size: int) -> list[Values]:
    """Rows that share their unknowns and their shared constants."""
    sampler = assumptions.sampler(seed)
    shared = {symbol: value for symbol, value in sampler.draw().items() if symbol not in assumptions.per_row}
    return [sampler.draw(shared) for _ in range(size)]
