"""`solve` for a model whose unknowns are scalars and vectors of weights."""

from collections.abc import Iterable

import sympy as sp

from whyloss.codegen.targets.closed_forms.estimates import WORDS, EstimateWriter
from whyloss.codegen.targets.plan import Plan
from whyloss.codegen.targets.printer import Printer, text
from whyloss.derive.model.totals import SumOver
from whyloss.derive.solutions.results import Column, Estimate, LeastSquares, Pull, QuantileOver, Solution
from whyloss.derive.symbolic.calculus import symbols_of


class PlainWriter(EstimateWriter):
    def __init__(self, plan: Plan, solution: Solution) -> None:
        super().__init__(plan, solution)
        unknowns = plan.assumptions.unknowns
        self.unknowns = [unknown.symbol for unknown in unknowns]
        self.widths = {one.symbol: f"{plan.layout.designs[one.row]}.shape[1]" for one in unknowns if not one.is_scalar}

    def body(self) -> list[str]:
        plan = self.plan
        self._drop_priors_of_unpenalized_scalars()
        for stage in self.solution.stages:
            if isinstance(stage, Estimate):
                self._estimate(stage)
            elif isinstance(stage, LeastSquares):
                call = self._least_squares(stage)
                if len(self.unknowns) == 1:
                    return [*self.lines, f"return {call}"]
                self._unpack(stage, call)
        values = ", ".join(map(plan.names, self.unknowns))
        flat = f"np.hstack([{values}])" if self.widths else f"[{values}]"
        return [*self.lines, f'return _array("The estimate", {flat}, (None,))']

    # Positions in the flat array

    def _count(self, unknowns: Iterable[sp.Symbol]) -> str:
        """How many entries some unknowns have."""
        listed = list(unknowns)
        widths = [self.widths[name] for name in listed if name in self.widths]
        scalars = len(listed) - len(widths)
        return " + ".join([*widths, str(scalars)] if scalars or not widths else widths)

    def _span(self, unknown: sp.Symbol, among: list[sp.Symbol]) -> tuple[str, str]:
        place = among.index(unknown)
        return self._count(among[:place]), self._count(among[: place + 1])

    def _covered(self, unknown: sp.Symbol) -> str:
        """The positions of an unknown's entries that its prior covers."""
        span = [f"slice({', '.join(self._span(unknown, self.unknowns))})"] if self.unknowns[1:] else []
        return f"_penalized({', '.join([self.plan.unpenalized, self._count(self.unknowns), *span])})"

    def _drop_priors_of_unpenalized_scalars(self) -> None:
        """A prior is dropped by setting its λ to 0. The formulas cannot do without any other kind."""
        plan = self.plan
        for term in plan.derivation.penalties:
            if (variable := term.factor.variable) in self.widths:
                continue
            self.lines.append(f"if not len({self._covered(variable)}):")
            own_limits = set(term.factor.constraints) - set(plan.assumptions.likelihood.constraints)
            if term.coefficient in plan.derivation.lambdas and not own_limits:
                self.lines.append(f"    {plan.names(term.coefficient)} = np.float64(0.0)")
            else:
                message = f"This closed form holds only with the prior on {variable} in place."
                self.lines.append(f"    raise ValueError({text(message)})")

    # Least squares

    def _least_squares(self, block: LeastSquares) -> str:
        """The call that solves a block, once lines for its arguments have been added."""
        ours, among = self.plan.names.ours, list(block.unknowns)
        design = name = self._column(block.columns[0])
        if block.columns[1:] or block.columns[0].factor != 1:
            design, name = ours("design"), "the design"
            self.lines.append(f"{design} = np.column_stack([{', '.join(map(self._column, block.columns))}])")
        priors = [ours(f"prior{number}" if block.pulls[1:] else "prior") for number, _ in enumerate(block.pulls, 1)]
        for prior, pull in zip(priors, block.pulls, strict=True):
            self._prior(prior, pull, among, design)
        self.lines.append(f"{ours('row_weights')} = {self._row_weights(block.weight)}")
        arguments = [text(name), design, self._code(block.target), ours("row_weights")]
        if block.intercept is None:
            return f"_least_squares({', '.join([*arguments, *priors])})"
        place = self._span(block.intercept.unknown, among)[0]
        return f"_centred_least_squares({', '.join([*arguments, place, *priors])})"

    def _column(self, column: Column) -> str:
        values = f"np.broadcast_to({self._code(column.factor)}, {self.rows})"
        if column.row is None:
            return values
        design = self.plan.layout.designs[column.row]
        return design if column.factor == 1 else f"{values}[:, None] * {design}"

    def _prior(self, name: str, pull: Pull, among: list[sp.Symbol], design: str) -> None:
        root, center, covered = (
            self._code(sp.sqrt(pull.strength)),
            self._code(pull.center),
            self.plan.names.ours("covered"),
        )
        if pull.unknown in self.widths:
            outside = [one for one in self.unknowns[: self.unknowns.index(pull.unknown)] if one not in among]
            shift = f" - ({self._count(outside)})" if outside else ""
            self.lines.append(f"{covered} = {self._covered(pull.unknown)}{shift}")
        else:
            self.lines.append(f"{covered} = np.array([{self._span(pull.unknown, among)[0]}])")
        if pull.covariance is not None:
            matrix, whitener = self.plan.names(pull.covariance), self.plan.names.ours("whitener")
            covariance = f"_prior_array({text(matrix)}, {matrix}, len({covered}), 2)"
            self.lines.append(f"_, {whitener} = _whitened(np.zeros(len({covered})), 0.0, {covariance})")
            root, center = f"{root} * {whitener}", f"_prior_array({text(center)}, {center}, len({covered}), 1)"
        self.lines.append(f"{name} = _prior_rows({design}.shape[1], {covered}, {root}, {center})")

    def _unpack(self, block: LeastSquares, call: str) -> None:
        """Give each unknown of a block its name, and compute the predictors that later estimates use."""
        names, among = self.plan.names, list(block.unknowns)
        solved = names.ours("solved") if among[1:] else names(among[0])
        self.lines.append(f"{solved} = {call}")
        for column in block.columns:
            start, stop = self._span(column.unknown, among)
            if among[1:]:
                self.lines.append(f"{names(column.unknown)} = {solved}[{f'{start}:{stop}' if column.row else start}]")
            if column.row is not None and any(column.symbol in symbols_of(formula) for formula in self.formulas):
                design = self.plan.layout.designs[column.row]
                self.lines.append(f"{names(column.symbol)} = {design} @ {names(column.unknown)}")

    # Totals

    def _spelt(self, computed: sp.Expr) -> str:
        return Printer(self.plan.names, self.plan.assumptions.per_row)(computed)

    def _count_rows(self) -> None:
        counting = f"{self.plan.total_weight} = _total_weight({self.plan.weights}, {self.rows})"
        if counting not in self.lines:
            self.lines.append(counting)

    def _mean(self, subject: sp.Expr, weight: sp.Expr) -> str:
        return f"_average({self._code(subject)}, {self._weights(weight)}, {self.rows})"

    def _all_rows_meet(self, test: sp.Expr) -> str:
        return f"_present({self._spelt(test)}, {self.plan.weights}, {self.rows})"

    def _row_weights(self, factor: sp.Expr) -> str:
        return f"_weighted([{self._code(factor)}], {self.plan.weights}, {self.rows})[0]"

    def _weights(self, factor: sp.Expr) -> str:
        return self.plan.weights if factor == 1 else self._row_weights(factor)

    def _reduction(self, node: sp.Expr) -> str:
        body, rest = self._code(node.args[0]), f"{self.plan.weights}, {self.rows}"
        if isinstance(node, sp.atan2):
            return f"np.arctan2({body}, {self._code(node.args[1])})"
        if isinstance(node, QuantileOver):
            return f"_quantile({body}, {self._code(node.args[2])}, {self._weights(node.args[1])}, {self.rows})"
        if isinstance(node, SumOver):
            return f"{'_total_of_powers' if node.args[0].has(sp.Pow, sp.exp) else '_total'}({body}, {rest})"
        return f"_present({body}, {rest}).{WORDS[node.func]}()"
