"""The totals that texts have names for: means, centred sums of products, and the residual sum of squares."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import sympy as sp

from whyloss.derive.maps.plates import ROW_COUNT, ROWS
from whyloss.derive.model.totals import SumOver
from whyloss.derive.solutions.totals import REDUCTIONS
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.functions import Auxiliary
from whyloss.derive.symbolic.tidying import as_polynomials, reading_cost, rebuilt

_LONGEST_SUBJECT = 3  # y², 1/y and log y go under a bar


@dataclass(frozen=True)
class Statistic:
    """`value` is in totals, and in the statistics before it."""

    kind: Literal["mean", "scatter", "residual squares"]
    subjects: tuple[sp.Expr, ...]  # what is averaged, or the two formulas whose deviations are multiplied
    weight: sp.Expr
    value: sp.Expr


def for_one_row(expr: sp.Expr) -> sp.Expr:
    """A formula in totals, for a single observation."""
    single = rebuilt(expr, lambda node: node.args[0] if isinstance(node, REDUCTIONS) else node)
    return single.xreplace({ROW_COUNT: sp.S.One})


class Statistics:
    """Rewrites formulas in named statistics, and lists those that it has used."""

    def __init__(self, formulas: Iterable[sp.Expr], per_row: frozenset[sp.Symbol], response: sp.Symbol) -> None:
        """The means from which any of `formulas` takes deviations are named wherever they occur."""
        self.per_row, self.response = per_row, response
        self.entries: dict[sp.Symbol, Statistic] = {}
        self._centres: dict[sp.Expr, sp.Expr] = {}  # Σ weight·x, as Σ weight times a mean
        for total in sorted(sp.Tuple(*formulas).atoms(SumOver), key=sp.default_sort_key):
            for term in sorted(total.args[0].atoms(sp.Mul), key=sp.default_sort_key):
                self._note_centre(term)

    def named(self, expr: sp.Expr, means: bool = True) -> sp.Expr:
        """With `means`, a plain sum that goes with the number of rows is written as a mean."""
        expr = rebuilt(expr.xreplace(self._centres), self._sum_of_products)
        totals = [total for total in sp.ordered(expr.atoms(SumOver)) if self._is_of_data_alone(total.args[0])]
        # A ratio of two sums is plainer as it is, and so is a lone sum of logarithms.
        if means and expr.has(ROW_COUNT) and any(total.args[0].is_Symbol for total in totals):
            expr = expr.xreplace({total: ROW_COUNT * self.mean(total.args[0]) for total in totals})
        forms = [expr, *(rebuilt(expr, partial(self._rearranged, how)) for how in (sp.factor_terms, sp.expand_mul))]
        return min(forms, key=reading_cost)

    def _is_of_data_alone(self, body: sp.Expr) -> bool:
        is_data = all(name in self.per_row and not isinstance(name, Auxiliary) for name in symbols_of(body))
        return is_data and (body.is_Symbol or tree_size(body) <= _LONGEST_SUBJECT)

    def _rearranged(self, how: Callable[[sp.Expr], sp.Expr], node: sp.Basic) -> sp.Basic:
        """Only a formula that holds a statistic has anything to gain."""
        worthwhile = (node.is_Add or node.is_Mul) and symbols_of(node) & self.entries.keys()
        return as_polynomials(node, how) if worthwhile else node

    def mean(self, subject: sp.Expr, weight: sp.Expr = sp.S.One) -> sp.Symbol:
        value = SumOver(weight * subject, ROWS) / (ROW_COUNT if weight == 1 else SumOver(weight, ROWS))
        return self._symbol(Statistic("mean", (subject,), weight, value))

    def used_in(self, *formulas: sp.Basic) -> list[sp.Symbol]:
        """The statistics that some formulas need, each after those that it needs itself."""
        needed = set().union(*map(symbols_of, formulas))
        for symbol, entry in reversed(self.entries.items()):
            if symbol in needed:
                needed |= symbols_of(entry.value)
        return [symbol for symbol in self.entries if symbol in needed]

    def spelt(self, expr: sp.Expr) -> sp.Expr:
        for symbol, entry in reversed(self.entries.items()):
            expr = expr.xreplace({symbol: entry.value})
        return expr

    def _symbol(self, statistic: Statistic) -> sp.Symbol:
        """It is named by its formula, so that every part of a document has the same symbol for it."""
        symbol = Auxiliary(f"statistic {statistic.value}", real=True)
        self.entries[symbol] = statistic
        return symbol

    def _note_centre(self, term: sp.Expr) -> None:
        above, below = sp.fraction(term.as_coeff_Mul()[1])
        if isinstance(above, SumOver) and (below == ROW_COUNT or isinstance(below, SumOver)):
            weight = sp.S.One if below == ROW_COUNT else below.args[0]
            subject = above.args[0] / weight
            if tree_size(subject) <= tree_size(above.args[0]) and not subject.has(SumOver, Auxiliary):
                self._centres[above] = below * self.mean(subject, weight)

    def _sum_of_products(self, node: sp.Basic) -> sp.Basic:
        if not isinstance(node, SumOver):
            return node
        differences, weight = [], sp.S.One
        for factor in sp.Mul.make_args(node.args[0]):
            base, power = factor.as_base_exp()
            if base.is_Add and power in (1, 2):
                differences += [base] * int(power)
            else:
                weight *= factor
        if len(differences) != 2:
            return node
        deviations = {
            one.subjects[0] - name: one.subjects[0] for name, one in self.entries.items() if one.kind == "mean"
        }
        if all(difference in deviations for difference in differences):
            subjects = sorted((deviations[one] for one in differences), key=lambda one: one.has(self.response))
            return self._symbol(Statistic("scatter", tuple(subjects), weight, node))
        varying = symbols_of(differences[0]) & self.per_row
        if differences[0] == differences[1] and self.response in varying and len(varying) > 1:
            return self._symbol(Statistic("residual squares", (), weight, node))
        return node
