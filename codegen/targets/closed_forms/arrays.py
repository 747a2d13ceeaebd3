"""`solve` for a model with arrays. Each formula is computed for all the entries of its unknown at once."""

from collections.abc import Sequence
from dataclasses import replace

import sympy as sp

from whyloss.codegen.targets.closed_forms.estimates import EstimateWriter
from whyloss.codegen.targets.plan import Plan
from whyloss.codegen.targets.printer import Printer, text
from whyloss.derive.maps.forms import SumAlong
from whyloss.derive.maps.plates import OVER_ROWS, ROW_COUNT, Plate
from whyloss.derive.model.totals import MaxOver, MinOver, SumOver
from whyloss.derive.solutions.arrays.readings import reading_of
from whyloss.derive.solutions.results import (
    ALL_ROWS,
    Column,
    Estimate,
    LeastSquares,
    QuantileOver,
    Scatter,
    Scope,
    Solution,
    Spread,
)
from whyloss.derive.solutions.statistics import Statistics
from whyloss.derive.symbolic.domains import Requirement


def aligned(code: str, own: Sequence[Plate], wanted: Sequence[Plate]) -> str:
    """An array over some plates, arranged to broadcast over the wanted ones."""
    order = [own.index(plate) for plate in wanted if plate in own]
    if order != sorted(order):
        code = f"{code}.transpose({', '.join(map(str, order))})"
    marks = [":" if plate in own else "None" for plate in wanted]
    marks = marks[marks.index(":") :] if order else []
    return f"{code}[{', '.join(marks)}]" if "None" in marks else code


class ArrayWriter(EstimateWriter):
    def __init__(self, plan: Plan, solution: Solution) -> None:
        super().__init__(plan, solution)
        assumptions = plan.assumptions
        self.unknowns = {unknown.symbol: unknown for unknown in assumptions.unknowns}
        self.plates = {one.symbol: one.plates for one in (*assumptions.named, *assumptions.observations)}
        self.lengths = {plate.size: plate for plates in self.plates.values() for plate in plates if plate != OVER_ROWS}
        factors = assumptions.observed
        self.slots = {slot.symbol: slot for factor in factors for slot in (*factor.slots, *factor.inner_slots)}
        self.uses_means = not plan.derivation.penalties  # a prior gives an estimate to a level that has no rows
        self.scope = Scope((OVER_ROWS,))
        self.cells = ""  # the name of the scope's cells
        self.shared: dict[object, str] = {}  # the names of what any scope may use again

    def body(self) -> list[str]:
        self._drop_priors_of_unpenalized_entries()
        for stage in self.solution.stages:
            assert stage.scope is not None
            self._enter(stage.scope)
            if isinstance(stage, Estimate):
                self._estimate(stage)
            elif isinstance(stage, LeastSquares):
                self._least_squares(stage)
            else:
                self._scatter(stage)
        packed = self.plan.packed({symbol: self.plan.names(symbol) for symbol in self.unknowns})
        return [*self.lines, f"return {packed}"]

    # Shapes

    def _length(self, plate: Plate) -> str:
        return self.rows if plate == OVER_ROWS else self.plan.size(plate)

    def _shape(self, plates: Sequence[Plate]) -> str:
        return "(" + ", ".join(map(self._length, plates)) + ("," if len(plates) == 1 else "") + ")"

    def _enter(self, scope: Scope) -> None:
        """From here on, totals are over the cells of each entry of this scope."""
        key = (scope.cells, scope.labels, scope.elements)
        if key not in self.shared:
            labels = [self.plan.names(label) for _, label in scope.labels]
            arguments = [self._shape(scope.cells), self.plan.weights]
            if labels:
                arguments += [f"[{', '.join(labels)}]", self._shape([plate for plate, _ in scope.labels])]
            if scope.elements:
                arguments.append("by_element=True")
            name = "_".join(["by", *labels, *("element" for _ in scope.elements)]) if scope.plates else "cells"
            self.shared[key] = self._new_line(name, f"_cells({', '.join(arguments)})")
        if self.cells != self.shared[key]:
            formulas = [formula for stage in self.solution.stages if stage.scope == scope for formula in stage.formulas]
            self.statistics = Statistics(formulas, self.plan.assumptions.per_row, self.plan.assumptions.response)
            self.locals = {}
        self.scope, self.cells = scope, self.shared[key]

    # Symbols

    def _array(self, symbol: sp.Symbol) -> tuple[str, tuple[Plate, ...]]:
        """The code of a symbol's values, and the plates that they run over."""
        plan = self.plan
        if symbol in self.plates:
            return plan.names(symbol), self.plates[symbol]
        if symbol in self.lengths:
            return self._length(self.lengths[symbol]), ()
        if symbol == ALL_ROWS:
            return f"_total_weight({plan.weights}, {self.rows})", ()
        if symbol == ROW_COUNT:
            return self.shared[self.cells], self.scope.plates
        if symbol in self.slots:
            return self._slot(symbol), self.slots[symbol].map.plates
        return plan.names(symbol), self.scope.plates if symbol in self.locals.values() else ()

    def _slot(self, symbol: sp.Symbol) -> str:
        """The value in each row of what an estimate gives it."""
        if symbol not in self.shared:
            read = reading_of(self.slots[symbol].map.form, self.plan.assumptions)
            assert read is not None
            code, _ = self._picked(self.plan.names(read.array), self.plates[read.array], read.labels)
            if read.row is not None:
                design = self._design(read.row)
                code = f'np.einsum("i...j,ij->i...", {code}, {design})' if read.labels else f"{design} @ {code}.T"
            self.shared[symbol] = self._new_line(symbol.name, code)
        return self.shared[symbol]

    def _design(self, row: sp.Symbol) -> str:
        return self.plan.names(row) if row in self.plates else self.plan.layout.designs[row]

    def _picked(
        self, code: str, plates: Sequence[Plate], labels: Sequence[tuple[Plate, sp.Symbol]]
    ) -> tuple[str, tuple[Plate, ...]]:
        """An array at each row's levels."""
        by_label = {plate: self.plan.names(label) for plate, label in labels if plate in plates}
        if not by_label:
            return code, tuple(plates)
        rest = [plate for plate in plates if plate not in by_label]
        return f"{aligned(code, plates, [*by_label, *rest])}[{', '.join(by_label.values())}]", (OVER_ROWS, *rest)

    def _over(self, wanted: Sequence[Plate], computed: sp.Expr) -> str:
        def spell(symbol: sp.Symbol) -> str:
            code, plates = self._array(symbol)
            if OVER_ROWS in wanted:
                code, plates = self._picked(code, plates, self.scope.labels)
            return aligned(code, plates, wanted)

        return Printer(spell, self.plan.assumptions.per_row)(computed)

    def _code_over(self, wanted: Sequence[Plate], expr: sp.Expr) -> str:
        return self._over(wanted, self.plan.computed(self._in_locals(expr)))

    def _in_cells(self, expr: sp.Expr) -> str:
        return self._code_over(self.scope.cells, expr)

    def _spelt(self, computed: sp.Expr) -> str:
        return self._over(self.scope.plates, computed)

    def _assign(self, unknown: sp.Symbol, code: str) -> None:
        self._store(unknown, code, self.scope.plates)

    def _store(self, unknown: sp.Symbol, code: str, plates: Sequence[Plate]) -> None:
        """An estimate is computed with its levels first, and kept in its unknown's own order."""
        name = self.plan.names(unknown)
        self.lines.append(f"{name} = {code}")
        if (arranged := aligned(name, plates, self.plates[unknown])) != name:
            self.lines.append(f"{name} = {arranged}")

    # Totals

    def _count_rows(self) -> None:
        if self.cells not in self.shared:
            self.shared[self.cells] = self._new_line(f"count_{self.cells}", f"_count_by({self.cells})")

    def _mean(self, subject: sp.Expr, weight: sp.Expr) -> str:
        factor = "" if weight == 1 else f", {self._in_cells(weight)}"
        return f"_average_by({self.cells}, {self._in_cells(subject)}{factor})"

    def _constraints(self) -> list[Requirement]:
        """In the scope's own terms, where an entry goes by the name of its array."""
        reads = {symbol: reading_of(slot.map.form, self.plan.assumptions) for symbol, slot in self.slots.items()}
        entries = {symbol: read.array for symbol, read in reads.items() if read and read.is_fixed_in(self.scope)}
        return [
            replace(need, expr=need.expr.xreplace(entries), domain=need.domain.substituted(entries))
            for need in super()._constraints()
        ]

    def _all_rows_meet(self, test: sp.Expr) -> str:
        return f"_total_by({self.cells}, ~({self._over(self.scope.cells, test)})) == 0.0"

    def _reduction(self, node: sp.Expr) -> str:
        first = node.args[0]
        if isinstance(node, sp.atan2):
            return f"np.arctan2({self._code(first)}, {self._code(node.args[1])})"
        if isinstance(node, SumAlong):
            axis = [plate.size for plate in self.scope.plates].index(node.args[2])
            return f"np.sum({self._code(first)}, axis={axis}, keepdims=True)"
        if isinstance(node, QuantileOver):
            level, factor = self._code(node.args[2]), self._in_cells(node.args[1])
            return f"_quantile_by({self.cells}, {self._in_cells(first)}, {level}, {factor})"
        if isinstance(node, MinOver):
            return f"-_max_by({self.cells}, {self._in_cells(-first)})"
        routine = {SumOver: "_total_by", MaxOver: "_max_by"}[node.func]
        return f"{routine}({self.cells}, {self._in_cells(first)})"

    def _drop_priors_of_unpenalized_entries(self) -> None:
        """An entry's prior is dropped by making its λ 0. The formulas cannot do without any other kind."""
        plan = self.plan
        for term in plan.derivation.penalties:
            unknown = self.unknowns[term.factor.variable]
            code = plan.covered(unknown.symbol)
            covered = self._new_line(f"covered_{plan.names(unknown.symbol)}", code)
            if term.coefficient in plan.derivation.lambdas and term.factor.plates == unknown.plates:
                self.lines.append(f"{plan.names(term.coefficient)} = {plan.names(term.coefficient)} * {covered}")
                self.plates[term.coefficient] = unknown.plates
            else:
                message = f"This closed form holds only with the prior on {unknown.symbol} in place."
                self.lines += [f"if not {covered}.all():", f"    raise ValueError({text(message)})"]

    # Least squares and covariances

    def _width(self, columns: Sequence[Column]) -> str:
        widths = [self._length(self.plates[column.unknown][-1]) for column in columns if column.row is not None]
        scalars = len(columns) - len(widths)
        return " + ".join([*widths, str(scalars)] if scalars or not widths else widths)

    def _column(self, column: Column) -> str:
        values = f"np.broadcast_to({self._code_over([OVER_ROWS], column.factor)}, {self.rows})"
        if column.row is None:
            return values
        return self._design(column.row) if column.factor == 1 else f"{values}[:, None] * {self._design(column.row)}"

    def _least_squares(self, block: LeastSquares) -> None:
        columns, entries = block.columns, self.scope.plates
        design = self._column(columns[0])
        if columns[1:]:
            design = self._new_line("design", f"np.column_stack([{', '.join(map(self._column, columns))}])")
        intercept = "None" if block.intercept is None else self._width(columns[: columns.index(block.intercept)])
        arguments = [self.cells, design, self._in_cells(block.target), self._in_cells(block.weight), intercept]
        for pull in block.pulls:
            place = block.unknowns.index(pull.unknown)
            along = OVER_ROWS if columns[place].row is None else self.plates[pull.unknown][-1]
            wanted = [*entries, Plate("coefficient", along.index, sp.S.One) if along == OVER_ROWS else along]
            parts = (self._code_over(wanted, part) for part in (pull.strength, pull.center))
            span = self._width(columns[:place]), self._width(columns[place : place + 1])
            arguments.append(f"_Pull({', '.join([*span, *parts])})")
        call = f"_least_squares_by({', '.join(arguments)})"
        solved = self._new_line("solved", call) if columns[1:] else call
        for place, column in enumerate(columns):
            start, stop = self._width(columns[:place]), self._width(columns[: place + 1])
            if column.row is None:
                self._store(column.unknown, f"{solved}[..., {start}]", entries)
            else:
                part = f"{solved}[..., {start} : {stop}]" if columns[1:] else solved
                self._store(column.unknown, part, [*entries, self.plates[column.unknown][-1]])

    def _scatter(self, stage: Scatter) -> None:
        assert stage.rows.gap is not None
        gaps = self._code_over([OVER_ROWS, stage.over], stage.rows.gap)
        parts = [f"_scatter_by({self.cells}, {gaps}, {self._in_cells(stage.rows.weight)})"]
        parts += [self._prior_scatter(prior, stage.over) for prior in stage.priors]
        scatter = self._new_line("scatter", " + ".join(parts))
        count = self._code(stage.count)
        if self.scope.plates:
            count = f"({count})[..., None, None]" if stage.count.is_Add else f"{count}[..., None, None]"
        elif stage.count.is_Add:
            count = f"({count})"
        name = self.plan.names(stage.unknown)
        self.lines.append(f"{name} = _nonsingular({text(name)}, {scatter} / {count})")

    def _prior_scatter(self, prior: Spread, over: Plate) -> str:
        if prior.gap is not None:
            gap = self._new_line("gap", self._code_over([*self.scope.plates, over], prior.gap))
            matrix = f"{gap}[..., None] * {gap}[..., None, :]"
        else:
            matrix = f"np.eye({self._length(over)})" if prior.matrix == 1 else self.plan.names(prior.matrix)
        if prior.weight == 1:
            return matrix
        return f"np.asarray({self._code(prior.weight)})[..., None, None] * {matrix}"
