"""The body of a numpy module's `solve`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import sympy as sp

from whyloss.codegen.kernels.kernel import Local
from whyloss.codegen.kernels.row_terms import satisfied
from whyloss.codegen.targets.numpy_chain import Chain
from whyloss.codegen.targets.plan import Plan
from whyloss.codegen.targets.printer import Printer, text
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.model.totals import MaxOver, MinOver, SumOver
from whyloss.derive.solutions.results import Column, Edge, Estimate, LeastSquares, Pull, QuantileOver, Solution
from whyloss.derive.solutions.solver import solution_of
from whyloss.derive.solutions.statistics import Statistic, Statistics
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.domains import Requirement
from whyloss.derive.symbolic.expressions import tree_size
from whyloss.derive.symbolic.tidying import factored, rebuilt

_WORDS = {SumOver: "sum", MaxOver: "max", MinOver: "min", QuantileOver: "quantile", sp.atan2: "angle"}


def solve_lines(plan: Plan) -> list[str]:
    """Empty unless every unknown has a closed form."""
    solution = solution_of(plan.derivation)
    return _Writer(plan, solution).body() if solution.complete else []


class _Writer:
    def __init__(self, plan: Plan, solution: Solution) -> None:
        self.plan, self.solution, assumptions = plan, solution, plan.assumptions
        self.unknowns = [unknown.symbol for unknown in assumptions.unknowns]
        self.widths = {
            one.symbol: f"{plan.layout.designs[one.row]}.shape[1]" for one in assumptions.unknowns if not one.is_scalar
        }
        self.formulas = [formula for stage in solution.stages for formula in stage.formulas]
        self.statistics = Statistics(self.formulas, assumptions.per_row, assumptions.response)
        self.rows = f"len({plan.response})"
        self.lines: list[str] = []
        self.locals: dict[sp.Expr, sp.Symbol] = {}

    def body(self) -> list[str]:
        plan = self.plan
        self._drop_priors_of_unpenalized_scalars()
        for stage in self.solution.stages:
            if isinstance(stage, Estimate):
                self._estimate(stage)
            elif len(self.unknowns) == 1:
                returned = self._least_squares(stage)
                return [*self.lines, f"return {returned}"]
            else:
                self._unpack(stage, self._least_squares(stage))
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
            self.lines.append(f"{covered} = {self._covered(pull.unknown)}" + (f" - {len(outside)}" if outside else ""))
        else:
            self.lines.append(f"{covered} = np.array([{self._span(pull.unknown, among)[0]}])")
        if pull.covariance is not None:
            prior = next(one for one in self.plan.priors if one.summary and pull.covariance in one.summary.arguments)
            assert prior.summary is not None
            whitener = self.plan.names.ours("whitener")
            self.lines += Chain(self.plan).array_constants(prior)
            whitened = prior.summary.transform_code(f"np.zeros(len({covered}))", self.plan.plain)
            self.lines.append(f"_, {whitener} = {whitened}")
            root = f"{root} * {whitener}"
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

    # Scalars

    def _estimate(self, estimate: Estimate) -> None:
        """A condition on the data alone comes first, since the formula may have no value without it."""
        plan, unknown = self.plan, estimate.unknown
        before, after = sp.sift(estimate.conditions, lambda need: not need.expr.has(unknown), binary=True)
        for need in before:
            self._require(need)
        value = plan.plain(_without_cancellation(self._in_locals(self.statistics.named(estimate.value))))
        self.lines.append(f"{plan.names(unknown)} = {value}")
        if isinstance(estimate.argument, Edge) and not isinstance(estimate.value, (MaxOver, MinOver)):
            test = Printer(plan.names)(satisfied(list(self._constraints_met_by(estimate))))
            allowed = f"lambda {plan.names(unknown)}: _present({test}, {plan.weights}, {self.rows})"
            inwards = float(estimate.argument.inwards)
            self.lines.append(f"{plan.names(unknown)} = _inside({plan.names(unknown)}, {inwards}, {allowed})")
        for need in after:
            self._require(need)
        domain = plan.assumptions.domains[unknown]
        if not estimate.conditions and domain.lower.is_finite and not domain.lower_closed:
            self._require(Requirement(unknown, domain, ""))  # only underflow can break this

    def _constraints_met_by(self, estimate: Estimate) -> Iterator[Requirement]:
        """One side of each constraint at whose edge the estimate lies, in the form in which J tests it."""
        gaps = {need.expr for need in estimate.limits}
        for need in (need for factor in self.plan.assumptions.factors for need in factor.constraints):
            domain = replace(need.domain, integer=False)
            if need.expr - domain.lower in gaps:
                yield replace(need, domain=replace(domain, upper=sp.oo, upper_closed=False))
            if domain.upper - need.expr in gaps:
                yield replace(need, domain=replace(domain, lower=-sp.oo, lower_closed=False))

    def _require(self, need: Requirement) -> None:
        named = self.statistics.named(need.expr, means=False)
        expr = self._in_locals(named)
        test = Printer(self.plan.names)(satisfied([replace(need, expr=expr)]))
        subject = f"For the closed form, {self.plan.about.formula(self._in_words(named))}"
        self.lines.append(f"_require({test}, {text(subject)}, {self.plan.plain(expr)}, {text(need.domain.phrase)})")

    def _in_words(self, expr: sp.Expr) -> sp.Expr:
        def rule(node: sp.Basic) -> sp.Basic:
            if entry := self.statistics.entries.get(node):
                return sp.Function("mean")(*entry.subjects) if entry.kind == "mean" else self._in_words(entry.value)
            return sp.Function(_WORDS[node.func])(node.args[0]) if node.func in _WORDS else node

        return rebuilt(expr, rule)

    # Totals, as local variables

    def _code(self, expr: sp.Expr) -> str:
        return self.plan.plain(self._in_locals(expr))

    def _in_locals(self, expr: sp.Expr) -> sp.Expr:
        """`expr` in local names, once lines for those that are new have been added."""
        for symbol in self.statistics.used_in(expr):
            if symbol not in self.locals:
                self._define(symbol, *self._statistic(self.statistics.entries[symbol]))
        for node in sorted(expr.atoms(*_WORDS), key=lambda node: (tree_size(node), sp.default_sort_key(node))):
            if node not in self.locals:
                self._define(node, self._name(_WORDS[node.func], node.args[0]), self._reduction(node))
        expr = expr.xreplace(self.locals)
        counting = f"{self.plan.total_weight} = _total_weight({self.plan.weights}, {self.rows})"
        if expr.has(ROW_COUNT) and counting not in self.lines:
            self.lines.append(counting)
        return expr

    def _define(self, key: sp.Expr, name: str, code: str) -> None:
        taken = {self.plan.names(local) for local in self.locals.values()}
        name = self.plan.names.ours(name)
        self.locals[key] = Local(f"{name}_{len(taken) + 1}" if name in taken else name, real=True)
        self.lines.append(f"{self.plan.names(self.locals[key])} = {code}")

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

    def _row_weights(self, factor: sp.Expr) -> str:
        return f"_weighted([{self._code(factor)}], {self.plan.weights}, {self.rows})[0]"

    def _weights(self, factor: sp.Expr) -> str:
        return self.plan.weights if factor == 1 else self._row_weights(factor)

    def _statistic(self, statistic: Statistic) -> tuple[str, str]:
        """Its name, and its code."""
        if statistic.kind == "mean":
            (subject,) = statistic.subjects
            code = f"_average({self._code(subject)}, {self._weights(statistic.weight)}, {self.rows})"
            return self._name("mean", subject), code
        name = self._name("scatter", *statistic.subjects) if statistic.subjects else "residual_squares"
        return name, self._reduction(statistic.value)

    def _reduction(self, node: sp.Expr) -> str:
        body, rest = self._code(node.args[0]), f"{self.plan.weights}, {self.rows}"
        if isinstance(node, sp.atan2):
            return f"np.arctan2({body}, {self._code(node.args[1])})"
        if isinstance(node, QuantileOver):
            return f"_quantile({body}, {self._code(node.args[2])}, {self._weights(node.args[1])}, {self.rows})"
        if isinstance(node, SumOver):
            return f"{'_total_of_powers' if node.args[0].has(sp.Pow, sp.exp) else '_total'}({body}, {rest})"
        return f"_present({body}, {rest}).{_WORDS[node.func]}()"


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
