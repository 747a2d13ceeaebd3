"""Check each step's claim without any of the algebra that made it.

Every claim is tested at 50 digits on small random data sets, and on a row in each case of its formulas. SymPy then
tries to prove it, and the check says "symbolic" only if it did.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import sympy as sp

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.base.multiprecision import mp
from whyloss.derive.distributions.laws import Law, Shifted
from whyloss.derive.maps.plates import OVER_ROWS, ROW_COUNT
from whyloss.derive.model.assumptions import Assumptions, Factor
from whyloss.derive.model.totals import EVIDENCE, MaxOver, MinOver, ProductOver, SumOver
from whyloss.derive.steps.derivation import Check, Move
from whyloss.derive.symbolic import functions as fn
from whyloss.derive.symbolic.calculus import derivative, symbols_of
from whyloss.derive.symbolic.cases import Case, Test, cases_of
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.precise import Point, Undefined
from whyloss.derive.symbolic.sampling import Values

DIGITS = 50
_GUARD_DIGITS = 40
_ROWS, _DATA_SETS, _SETTINGS = 3, 2, 3
_FRESH_STARTS = 12
_LARGEST_PROOF = 400
_REDUCTIONS = {SumOver: mp.fsum, ProductOver: mp.fprod, MinOver: min, MaxOver: max}


class Instance:
    """A data set and a value of the unknowns. Row r also supplies element r of each unknown vector."""

    def __init__(self, rows: list[Values], definitions: Mapping[sp.Symbol, sp.Expr]) -> None:
        self.points = [Point(row | {ROW_COUNT: len(rows), EVIDENCE: 0.375}) for row in rows]
        self.rows, self.definitions = rows, definitions

    def value(self, form: sp.Expr, row: int = 0) -> Any:
        point = self.points[row]
        for node in form.atoms(fn.Auxiliary) & self.definitions.keys():
            point.known[node] = point(self.definitions[node])
        for node in form.atoms(*_REDUCTIONS) - point.known.keys():
            values = [self.value(node.args[0], other) for other in range(len(self.points))]
            point.known[node] = _REDUCTIONS[node.func](values)
        return point(form)


def _stated_density(law: Law, y: sp.Expr) -> sp.Expr:
    """The density of y by the change-of-variable formula itself, with none of the laws' own algebra."""
    value = sp.Dummy(real=True)
    if law.stated is not law:
        return _stated_density(law.stated, law.subject(y)) * sp.Abs(sp.diff(law.subject(y), y))
    if isinstance(law, Shifted):
        noise = sp.Dummy(real=True)
        line = sp.Poly(law.signal + law.factor * noise - value, noise)
        root = -line.nth(0) / line.nth(1)
        return law.noise.density(root.xreplace({value: y})) * sp.Abs(derivative(root, value))
    return law.density(y)


class StepChecker:
    def __init__(
        self, assumptions: Assumptions, factors: Mapping[sp.Symbol, Factor], lambdas: Mapping[sp.Symbol, sp.Expr]
    ) -> None:
        self.assumptions, self.factors, self.lambdas = assumptions, factors, lambdas
        self.definitions: dict[sp.Symbol, sp.Expr] = {symbol: factor.density for symbol, factor in factors.items()}
        self.sampler = assumptions.sampler()
        self.free = sorted(self.sampler.domains, key=lambda symbol: symbol not in assumptions.variables)
        self.sought: set[Case] = set()
        self.unreached: list[Case] = []
        with mp.workdps(DIGITS + _GUARD_DIGITS):
            self.data_sets = [self._data_set(number) for number in range(_DATA_SETS)]
            self.starts = [row for instances in self.data_sets for row in instances[0].rows]
            self._visit(sp.Tuple(*self.definitions.values()))

    def _finite(self, row: Values) -> bool:
        """Whether every density is positive and finite."""
        try:
            return all(0 < Point(row)(factor.density) < mp.inf for factor in self.factors.values())
        except Undefined:
            return False

    def _usable(self, row: Values) -> bool:
        return self.sampler.allows(row) and self._finite(row)

    def _reach(self, case: Case, allowed: Callable[[Values], bool]) -> Values | None:
        """Where the domains are thought to rule the case out, one start is enough to put that to the test."""
        first, *others = sorted(self.starts, key=lambda row: not case.holds(row))
        if (found := case.reached(first, self.free, allowed)) or case.is_ruled_out(self.assumptions.knowledge):
            return found
        if any(factor.density.has(fn.INFINITE) for factor in self.factors.values()):  # which no search would reach
            unbounded = (row | {one: math.inf} for row in self.starts for one in self.free if one in case.symbols)
            if found := next((row for row in unbounded if case.holds(row) and allowed(row)), None):
                return found
        fresh = (self.sampler.draw() for _ in range(_FRESH_STARTS))
        return next(filter(None, (case.reached(start, self.free, allowed) for start in chain(others, fresh))), None)

    def _visit(self, formula: sp.Basic) -> None:
        """Add data sets of one row until each case is met.

        The settings of one take in every case that the unknowns can choose, since a constant must be the same in all.
        """
        cases, variables = cases_of(formula), self.assumptions.variables
        for case in cases:
            if case in self.sought:
                continue
            self.sought.add(case)
            if (row := self._reach(case, self._usable)) is None:
                # Where the density is zero there is nothing to check.
                if not (case.is_ruled_out(self.assumptions.knowledge) or self._reach(case, self.sampler.allows)):
                    self.unreached.append(case)
                continue
            settings = [row]
            with suppress(WhylossError):  # a support that moves with the unknowns may leave this row outside
                settings.append(self._row({s: value for s, value in row.items() if s not in variables}, 100))
            for other in cases:
                if other.symbols & variables and not any(map(other.holds, settings)):
                    settings += filter(None, [other.reached(row, self.free[: len(variables)], self._usable)])
            self.sought.update(other for other in cases if any(map(other.holds, settings)))
            self.data_sets.append([Instance([setting], self.definitions) for setting in settings])

    def _row(self, fixed: Values, attempts: int) -> Values:
        for _ in range(50):
            if self._finite(row := self.sampler.draw(fixed, attempts)):
                return row
        raise WhylossError(
            "The density is zero or undefined wherever it was tried. Check the distribution's arguments."
        )

    def _rows(self, fixed: list[Values], attempts: int) -> list[Values]:
        slots = [slot for factor in self.assumptions.factors for slot in (*factor.slots, *factor.given)]
        elements = {slot.symbol for slot in slots if slot.map.plates}
        first = self._row(fixed[0], attempts)
        shared = {symbol: value for symbol, value in first.items() if symbol not in self.assumptions.per_row | elements}
        return [first, *(self._row(shared | row, attempts) for row in fixed[1:])]

    def _data_set(self, number: int) -> list[Instance]:
        """Several values of the unknowns, all on the same data."""
        y, listed = self.assumptions.response, self.assumptions.response_domain.values
        rows = self._rows(
            [{y: float(listed[(row + number) % len(listed)])} if listed else {} for row in range(_ROWS)], 400
        )
        data = [
            {symbol: value for symbol, value in row.items() if symbol not in self.assumptions.variables} for row in rows
        ]
        settings = [rows]
        for _ in range(20):
            if len(settings) < _SETTINGS:
                try:
                    settings.append(self._rows(data, 100))
                except WhylossError:  # a support that moves with the unknowns may leave these data outside
                    continue
        return [Instance(setting, self.definitions) for setting in settings]

    def _premise(self, before: Move | None, move: Move) -> sp.Expr:
        """What the step starts from. The first steps start from the statements themselves."""
        likelihood = self.assumptions.likelihood
        if move.goal == "density":
            return _stated_density(likelihood.law, likelihood.variable) if before is None else likelihood.density
        if move.goal == "maximise":
            posterior = before is not None and before.goal == "maximise"
            joint = sp.S.One
            for symbol, factor in self.factors.items():
                if posterior or factor in self.assumptions.observed:
                    joint *= symbol if factor.index is None else ProductOver(symbol, factor.index)
            return joint / EVIDENCE if posterior else joint
        assert before is not None
        return -sp.log(before.form) if before.goal == "maximise" else before.form

    def check(self, before: Move | None, move: Move) -> Check:
        self.definitions.update(self.lambdas)
        premise = self._premise(before, move)
        factor = move.factor if move.relation == "same minimiser" else sp.S.One
        with mp.workdps(DIGITS + _GUARD_DIGITS):
            self._visit(move.form)
            multiples = [factor, *(value for name, value in self.lambdas.items() if move.form.has(name))]
            fault = next(filter(None, map(self._sign_fault, multiples)), None)
            fault = fault or self._counterexample(premise, factor, move)
        if fault:
            return Check(move.relation, "numeric", False, fault)
        if move.assumed:
            return Check(move.relation, "assumed", True, "assumed")
        unreached = tuple(map(str, self.unreached))
        gaps = f"; no test point was found where {', or where '.join(unreached)}" if unreached else ""
        if self._proves(factor * premise, move):
            return Check(move.relation, "symbolic", True, "proved symbolically" + gaps, unreached)
        return Check(move.relation, "numeric", True, f"checked numerically at {DIGITS} digits{gaps}", unreached)

    def _sign_fault(self, factor: sp.Expr) -> str | None:
        """The rules take signs from interval arithmetic, so values that would refute it are sought as well."""
        if not self.assumptions.knowledge.positive(factor) or symbols_of(factor) & self.assumptions.variables:
            return f"the factor {factor} is not a positive constant"
        of_one_row = factor.xreplace({ROW_COUNT: sp.S.One})
        if not of_one_row.is_positive:
            refuting = self._reach(Case((Test(sp.Le(of_one_row, 0, evaluate=False), True),)), self.sampler.allows)
            if refuting is not None:
                where = ", ".join(f"{symbol} = {refuting[symbol]:g}" for symbol in self.free if factor.has(symbol))
                return f"the factor {factor} is not positive at {where or 'all'}"
        return None

    def _counterexample(self, premise: sp.Expr, factor: sp.Expr, move: Move) -> str | None:
        for instances in self.data_sets:
            for row in range(len(instances[0].rows) if move.goal == "density" else 1):
                try:
                    pairs = [
                        (one.value(factor) * one.value(premise, row), one.value(move.form, row)) for one in instances
                    ]
                except Undefined:
                    return "the new form has no value at a point where the density has one"
                offset = 0 if move.relation == "equal" else pairs[0][1] - pairs[0][0]
                size = max(abs(value) for pair in pairs for value in pair) + (move.goal == "minimise")
                for old, new in pairs:
                    if not abs(new - old - offset) <= size * mp.mpf(10) ** -DIGITS:
                        return f"{mp.nstr(new, 12)} stands where {mp.nstr(old + offset, 12)} should"
        return None

    def _proves(self, premise: sp.Expr, move: Move) -> bool:
        if premise == move.form:
            return True
        sides = [self._by_index(side.xreplace(dict(self.lambdas))) for side in (premise, move.form)]
        if sides[0] is None or sides[1] is None:
            return False
        for index in sides[0].keys() | sides[1].keys():
            gap = sides[0].get(index, sp.S.Zero) - sides[1].get(index, sp.S.Zero)
            if not self._vanishes(gap, move.relation != "equal"):
                return False
        return True

    def _by_index(self, form: sp.Expr) -> dict[sp.Symbol | None, sp.Expr] | None:
        """A sum of sums as {index: typical term}, by log Π = Σ log and linearity; None for any other shape."""
        form = form.replace(lambda e: isinstance(e, sp.log) and e.has(ProductOver), sp.expand_log)
        form = form.replace(
            lambda e: isinstance(e, sp.log) and isinstance(e.args[0], ProductOver),
            lambda e: SumOver(sp.log(e.args[0].args[0]), e.args[0].args[1]),
        )
        sums = {node: sp.Dummy() for node in form.atoms(SumOver)}
        linear = form.xreplace(sums)
        found: dict[sp.Symbol | None, sp.Expr] = {None: linear.xreplace(dict.fromkeys(sums.values(), sp.S.Zero))}
        for node, stand_in in sums.items():
            coefficient, (body, index) = derivative(linear, stand_in), node.args
            if symbols_of(coefficient) & (
                {*sums.values(), index}
                | (self.assumptions.per_row if OVER_ROWS in self.assumptions.plates_of(index) else set())
            ):
                return None
            found[index] = found.get(index, sp.S.Zero) + coefficient * body
        return found

    def _vanishes(self, gap: sp.Expr, up_to_constant: bool) -> bool:
        def settled(expr: sp.Expr) -> bool:
            return expr == 0 or (up_to_constant and not symbols_of(expr) & self.assumptions.variables)

        if settled(gap):
            return True
        gap = gap.xreplace(self.definitions).replace(
            lambda e: isinstance(e, (fn.sigmoid, fn.Phi)) and e.args[0].could_extract_minus_sign(),
            lambda e: 1 - e.func(-e.args[0]),
        )
        if settled(gap) or tree_size(gap) > _LARGEST_PROOF:
            return settled(gap)
        y, listed = self.assumptions.response, self.assumptions.response_domain.values
        if cases := sorted(gap.atoms(sp.Piecewise), key=sp.default_sort_key):
            if listed and gap.has(y):
                return all(self._vanishes(gap.xreplace({y: value}), up_to_constant) for value in listed)
            condition = cases[0].args[0].cond
            # A constant that differs between cases is no constant if the unknowns choose the case.
            loose = up_to_constant and not symbols_of(condition) & self.assumptions.variables
            return all(self._vanishes(gap.xreplace({condition: truth}), loose) for truth in (sp.true, sp.false))
        return settled(self._expanded(gap))

    def _expanded(self, gap: sp.Expr) -> sp.Expr:
        """SymPy's own expansion, once each sum that the domains make positive is known to it as such."""
        gap = gap.replace(fn.sigmoid, lambda t: 1 / (1 + sp.exp(-t))).replace(
            sp.loggamma, lambda a: sp.log(sp.gamma(a))
        )
        knowledge = self.assumptions.knowledge
        opaque = {
            node: sp.Function(f"positive{number}", positive=True)(*sorted(symbols_of(node), key=str))
            for number, node in enumerate(gap.atoms(sp.Add, sp.Symbol, sp.binomial, sp.factorial, sp.gamma, sp.beta))
            if symbols_of(node) and not node.is_positive and knowledge.nonnegative(node)
            if any(
                node in (factor, factor.as_base_exp()[0])
                for log in gap.atoms(sp.log)
                for factor in sp.Mul.make_args(log.args[0])
            )
        }
        expanded = sp.expand_log(gap.xreplace(opaque)).xreplace({stand_in: node for node, stand_in in opaque.items()})
        whole = {
            node: sp.Function(f"whole{number}")(*sorted(symbols_of(node), key=str))
            for number, node in enumerate(expanded.atoms(sp.Pow))
            if symbols_of(node) and node.base.is_Add
        }
        return sp.expand_mul(expanded.xreplace(whole))
