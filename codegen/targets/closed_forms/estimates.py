"""Scalar estimates as lines of code: their conditions, their totals as local variables, and their values."""

from collections.abc import Iterator
from dataclasses import replace

import sympy as sp

from whyloss.codegen.kernels.kernel import Local
from whyloss.codegen.kernels.row_terms import satisfied
from whyloss.codegen.targets.plan import Plan
from whyloss.codegen.targets.printer import text
from whyloss.derive.maps.forms import SumAlong
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.model.totals import MaxOver, MinOver, SumOver
from whyloss.derive.solutions.results import Edge, Estimate, QuantileOver, Solution
from whyloss.derive.solutions.statistics import Statistic, Statistics
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.domains import Requirement
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.tidying import factored, rebuilt

WORDS = {
    SumOver: "sum",
    MaxOver: "max",
    MinOver: "min",
    QuantileOver: "quantile",
    sp.atan2: "angle",
    SumAlong: "grand_total",
}


class EstimateWriter:
    """A subclass says how a total is computed."""

    def __init__(self, plan: Plan, solution: Solution) -> None:
        self.plan, self.solution = plan, solution
        self.rows = f"len({plan.response})"
        self.lines: list[str] = []
        self.locals: dict[sp.Expr, sp.Symbol] = {}
        self.taken: set[str] = set()
        self.formulas = [formula for stage in solution.stages for formula in stage.formulas]
        self.statistics = Statistics(self.formulas, plan.assumptions.per_row, plan.assumptions.response)
        self.uses_means = True

    def _spelt(self, computed: sp.Expr) -> str:
        """The code of a stable formula that stands outside every total."""
        raise NotImplementedError

    def _count_rows(self) -> None:
        raise NotImplementedError

    def _mean(self, subject: sp.Expr, weight: sp.Expr) -> str:
        raise NotImplementedError

    def _reduction(self, node: sp.Expr) -> str:
        raise NotImplementedError

    def _all_rows_meet(self, test: sp.Expr) -> str:
        """The code of an array that is all true if every row of any weight passes a test."""
        raise NotImplementedError

    def _estimate(self, estimate: Estimate) -> None:
        """A condition on the data alone comes first, since the formula may have no value without it."""
        plan, unknown = self.plan, estimate.unknown
        before, after = sp.sift(estimate.conditions, lambda need: not need.expr.has(unknown), binary=True)
        for need in before:
            self._require(need)
        value = self._in_locals(self.statistics.named(estimate.value, self.uses_means))
        self._assign(unknown, self._spelt(plan.computed(_without_cancellation(value))))
        if isinstance(estimate.argument, Edge) and not isinstance(estimate.value, (MaxOver, MinOver)):
            test = self._all_rows_meet(satisfied(list(self._constraints_met_by(estimate))))
            allowed = f"lambda {plan.names(unknown)}: {test}"
            inwards = float(estimate.argument.inwards)
            self.lines.append(f"{plan.names(unknown)} = _inside({plan.names(unknown)}, {inwards}, {allowed})")
        for need in after:
            self._require(need)
        domain = next(one.domain for one in plan.assumptions.unknowns if one.symbol == unknown)
        if not estimate.conditions and domain.lower.is_finite and not domain.lower_closed:
            self._require(Requirement(unknown, domain, ""))  # only underflow can break this

    def _assign(self, unknown: sp.Symbol, code: str) -> None:
        self.lines.append(f"{self.plan.names(unknown)} = {code}")

    def _constraints(self) -> list[Requirement]:
        return [need for factor in self.plan.assumptions.factors for need in factor.constraints]

    def _constraints_met_by(self, estimate: Estimate) -> Iterator[Requirement]:
        """One side of each constraint at whose edge the estimate lies, in the form in which J tests it."""
        gaps = {need.expr for need in estimate.limits}
        for need in self._constraints():
            domain = replace(need.domain, integer=False)
            if need.expr - domain.lower in gaps:
                yield replace(need, domain=replace(domain, upper=sp.oo, upper_closed=False))
            if domain.upper - need.expr in gaps:
                yield replace(need, domain=replace(domain, lower=-sp.oo, lower_closed=False))

    def _require(self, need: Requirement) -> None:
        named = self.statistics.named(need.expr, means=False)
        expr = self._in_locals(named)
        test = self._spelt(satisfied([replace(need, expr=expr)]))
        subject = f"For the closed form, {self.plan.about.formula(self._in_words(named))}"
        self.lines.append(f"_require({test}, {text(subject)}, {self._code(expr)}, {text(need.domain.phrase)})")

    def _in_words(self, expr: sp.Expr) -> sp.Expr:
        def rule(node: sp.Basic) -> sp.Basic:
            if entry := self.statistics.entries.get(node):
                return sp.Function("mean")(*entry.subjects) if entry.kind == "mean" else self._in_words(entry.value)
            return sp.Function(WORDS[node.func])(node.args[0]) if node.func in WORDS else node

        return rebuilt(expr, rule)

    # Totals, as local variables

    def _code(self, expr: sp.Expr) -> str:
        return self._spelt(self.plan.computed(self._in_locals(expr)))

    def _in_locals(self, expr: sp.Expr) -> sp.Expr:
        """`expr` in local names, once lines for those that are new have been added."""
        for symbol in self.statistics.used_in(expr):
            if symbol not in self.locals:
                self._define(symbol, *self._statistic(self.statistics.entries[symbol]))
        for node in sorted(expr.atoms(*WORDS), key=lambda node: (tree_size(node), sp.default_sort_key(node))):
            if node not in self.locals:
                self._define(node, self._name(WORDS[node.func], node.args[0]), self._reduction(node))
        expr = expr.xreplace(self.locals)
        if expr.has(ROW_COUNT):
            self._count_rows()
        return expr

    def _define(self, key: sp.Expr, name: str, code: str) -> None:
        self.locals[key] = Local(self._new_line(name, code), real=True)

    def _new_line(self, name: str, code: str) -> str:
        """Assign to a name that nothing else has, and return it."""
        name = self.plan.names.ours(name)
        name = f"{name}_{len(self.taken) + 1}" if name in self.taken else name
        self.taken.add(name)
        self.lines.append(f"{name} = {code}")
        return name

    def _name(self, word: str, *subjects: sp.Expr) -> str:
        """sum_y, or sum_log_y: the functions and the data that a total is made of."""
        per_row, parts = self.plan.assumptions.per_row, []
        for subject in subjects:
            if subject.is_Pow and subject.exp == 2:
                parts.append("squared")
            elif isinstance(subject, (sp.log, sp.sin, sp.cos, sp.exp, sp.Abs)):
                parts.append(subject.func.__name__.lower())
            parts += sorted(map(self.plan.names, symbols_of(subject) & per_row))
        return "_".join([word, *parts])

    def _statistic(self, statistic: Statistic) -> tuple[str, str]:
        """Its name, and its code."""
        if statistic.kind == "mean":
            (subject,) = statistic.subjects
            return self._name("mean", subject), self._mean(subject, statistic.weight)
        name = self._name("scatter", *statistic.subjects) if statistic.subjects else "residual_squares"
        return name, self._reduction(statistic.value)


def _without_cancellation(expr: sp.Expr) -> sp.Expr:
    """u + √D = (D - u²)/(√D - u), which is the accurate form of a quadratic's root where u is negative."""

    def rule(node: sp.Basic) -> sp.Basic:
        radicals = [term for term in node.args if _is_radical(term)] if node.is_Add else []
        if len(radicals) != 1:
            return node
        root, rest = radicals[0], node - radicals[0]
        return sp.Piecewise((node, rest >= 0), (factored(sp.expand(root**2 - rest**2)) / (root - rest), True))

    return rebuilt(expr, rule)


def _is_radical(term: sp.Expr) -> bool:
    factors = sp.Mul.make_args(term)
    has_root = any(factor.is_Pow and factor.exp == sp.S.Half and factor.base.is_Add for factor in factors)
    return has_root and not term.could_extract_minus_sign()
