"""The bodies of a torch or JAX module's functions. They convert arguments and apply maps; terms do the rest."""

from collections.abc import Sequence
from functools import cached_property

import sympy as sp

from whyloss.codegen.stable.primitives import Group
from whyloss.codegen.targets.formulas import Formula, Prior
from whyloss.codegen.targets.networks.dialects import Dialect
from whyloss.codegen.targets.networks.terms import Term
from whyloss.codegen.targets.plan import Operand, Plan
from whyloss.codegen.targets.printer import text
from whyloss.derive.maps.predictors import Map
from whyloss.derive.maps.summaries import ENTRY, Summary
from whyloss.derive.model.assumptions import Constant


class Statements:
    """Each method gives one-line statements, which the template indents and breaks."""

    template = "code/networks.py.j2"

    def __init__(self, plan: Plan, dialect: type[Dialect]) -> None:
        self.plan, self.dialect, self.our = plan, dialect, plan.names.ours
        self.like, self.losses = self.our("like"), self.our("losses")
        self.row_constants = plan.spelled(plan.assumptions.likelihood_constants)
        self.operands = [operand.name for operand in plan.operands]
        self.context = [self.like] if dialect.is_eager else []  # what a term takes after its inputs
        self._terms: dict[tuple[object, ...], Term] = {}

    def term(self, formula: Formula) -> Term:
        """Where J drops nothing from a log-density, one term serves both."""
        key = formula.expr, formula.factor, formula.inputs
        if key not in self._terms:
            is_loss_of_rows = formula.factor is self.plan.assumptions.likelihood and formula.result == "loss"
            self._terms[key] = Term(self.plan, formula, self.dialect, in_float32=is_loss_of_rows)
        return self._terms[key]

    @property
    def terms(self) -> list[Term]:
        """Those that have been asked for so far."""
        return list(self._terms.values())

    @cached_property
    def brief(self) -> bool:
        """Whether the module is only `nll` of a smooth formula, which needs far less around it."""
        has_ends = bool(self.plan.assumptions.likelihood.law.ends)
        return self.plan.functions == ("nll",) and self.term(self.plan.nll).is_smooth and not has_ends

    # The per-row functions

    def rows(self, *others: str) -> list[str]:
        """Convert the operands, these other arguments and the constants."""
        plan = self.plan
        vectors = [operand.name for operand in plan.operands if operand.is_vector]
        first = [name for name in others if name == plan.response]
        names = [*first, *(name for name in self.operands if name not in vectors), *self.row_constants]
        lines = [f"{self.like} = _like({', '.join(dict.fromkeys([*self.operands, *names]))})"]
        names += [name for name in others if name not in names]
        lines += [f"{name} = _as_vectors({text(name)}, {name}, {self.like})" for name in vectors]
        passed = [f"{name}={name}" for name in names] + [f"{name}={name}[..., 0]" for name in vectors]
        rows_of = {name: self.our(f"rows_of_{name}") for name in vectors}
        assigned = [*names, *rows_of.values()]
        head = ", ".join(assigned) if len(assigned) > 1 else f"({assigned[0]},)"
        lines.append(f"{head} = _as_rows({self.like}, {', '.join(passed)})")
        return lines + [f"{name} = _on_rows({name}, {rows}, 1)" for name, rows in rows_of.items()]

    @property
    def summaries(self) -> list[str]:
        """From the vectors to the numbers through which a row sees them."""
        plan, y, lines = self.plan, self.plan.response, []
        for operand in (operand for operand in plan.operands if operand.is_vector):
            name, extra = operand.name, f" + {operand.extra_classes}" if operand.extra_classes else ""
            lines.append(f"{y} = _as_labels({y}, {name}.shape[-1]{extra})")
            if operand.increasing:
                lines.append(f"{name} = _in_order({name})")
            elif self._ignores_shifts(operand):
                lines.append(f"{name} = _centered({name})")
        return lines + [
            f"{plan.names(slot.symbol)} = {plan.code(slot.map, plan.operand_of(slot).name)}" for slot in plan.summaries
        ]

    def shortcut(self, term: Term) -> list[str]:
        """An eager library pays for each pass over the scores, so it has one routine for this pair of summaries."""
        plan, y, scores = self.plan, self.plan.response, self.operands[0]
        codes = [plan.code(slot.map, scores) for slot in plan.summaries]
        is_pair = codes == [f"_gather({scores}, {y})", f"_log_sum_exp({scores}, {y})"] and len(term.inputs) == 3
        if not (self.dialect.is_eager and is_pair and term.takes_any_summaries):
            return []
        general = f"partial({self.rows_name(term.formula)}, {self.like}={self.like})"
        fused = f"{self.losses} = _over_classes({term.name}, {general}, {y}, {scores})"
        return [fused, f"if {self.losses} is not None:", f"    return {self.losses}"]

    def _ignores_shifts(self, operand: Operand) -> bool:
        """Whether the loss stays the same when one number is added to all of a vector's entries."""
        slots = [slot for slot in self.plan.summaries if self.plan.operand_of(slot) == operand]
        slope = sum(self.plan.nll.expr.diff(slot.symbol) for slot in slots)
        follow_shifts = all(_follows_shifts(slot.map) for slot in slots)
        return follow_shifts and sp.expand(sp.together(slope).as_numer_denom()[0]) == 0

    @property
    def side_by_side(self) -> list[str]:
        """The operands as columns, to be joined along a last axis."""
        return [one.name if one.is_vector else f"{one.name}[..., None]" for one in self.plan.operands]

    @property
    def taken_apart(self) -> list[str]:
        """The arguments of `nll`, with the operands taken out of those joined columns. At most one is a vector."""
        operands, at = self.plan.operands, self.our("at")
        before = next((place for place, operand in enumerate(operands) if operand.is_vector), len(operands))
        after = len(operands) - 1 - before
        places = [*map(str, range(before)), f"{before or ''}:{-after or ''}", *map(str, range(-after, 0))]
        parts = {name: f"{at}[..., {place}]" for name, place in zip(self.operands, places, strict=False)}
        return [parts.get(name, name) for name in self.plan.signatures["nll"]]

    # The whole data

    def data(self, constants: Sequence[Constant], lambdas: Sequence[sp.Symbol] = ()) -> list[str]:
        """Convert the arguments of a function of the whole data."""
        plan, like = self.plan, self.like
        w, y, weights, rows = plan.unknowns, plan.response, plan.weights, f"len({plan.response})"
        size = None if plan.several_unknowns else plan.sizes()[0]
        lines = [f"{like} = _like({', '.join([w, *plan.designs, y])})", f"{y} = _as_column({text(y)}, {y}, {like})"]
        lines += [f"{name} = _as_matrix({text(name)}, {name}, {like}, {rows})" for name in plan.designs]
        lines.append(f"{w} = _cast(_as_column({', '.join(filter(None, [text(w), w, like, size]))}), {like})")
        lines += [
            f"if {weights} is not None:",
            f"    {weights} = _as_column({text(weights)}, {weights}, {like}, {rows})",
        ]
        for constant in constants:
            name = plan.names(constant.symbol)
            if constant.per_row or constant.is_scalar:
                passed = [text(name), name, like, rows] if constant.per_row else [text(name), name, like]
                lines.append(f"{name} = _as_constant({', '.join(passed)})")
            else:
                lines.append(f"{name} = _wide({name}, {like})")
        where, nan = self.dialect.name("np.where"), self.dialect.name("np.nan")
        for lam in plan.spelled(lambdas):
            lines += [
                f"{lam} = _as_constant({text(lam)}, {lam}, {like})",
                f"{lam} = {where}({lam} >= 0.0, {lam}, {nan})",
            ]
        if plan.several_unknowns:
            spans = ", ".join(plan.span(unknown.symbol) for unknown in plan.assumptions.unknowns)
            lines.append(f"{spans} = _spans({text(w)}, len({w}), {', '.join(map(str, plan.sizes()))})")
        return lines

    @property
    def operand_values(self) -> dict[str, str]:
        return {one.name: self.plan.code(one.map, self.plan.part(one.map.unknown)) for one in self.plan.operands}

    def total(self, whole_density: bool) -> list[str]:
        """The data's term and then each prior's, summed."""
        plan, like, total = self.plan, self.like, self.our("total")
        constants = self.row_constants if whole_density else plan.spelled(plan.layout.data_constants)
        arguments = ", ".join([plan.response, *self.operand_values.values(), *constants, *self.context])
        losses = f"{self.rows_name(plan.nll if whole_density else plan.row_loss)}({arguments})"
        lines = [
            f"{self.losses} = {losses}",
            f'{total} = _reduced({self.losses}, {plan.weights}, "sum", {self.losses})',
        ]
        if not whole_density:
            if plan.is_mean:
                count = f"len({plan.response}) if {plan.weights} is None else {plan.weights}"
                lines.append(f"{plan.total_weight} = _wide({count}, {like}).sum()")
            if plan.scale != 1:
                lines.append(f"{total} = {self._formula(plan.scale)} * {total}")
        for prior in plan.priors:
            lines += [line for line in [self._covered(prior)] if line != _last_like(line, lines)]
            formula = prior.nll if whole_density else prior.loss
            values = plan.prior_values(prior, self.our("covered"))
            passed = [f"_wide({values[one]}, {like})" if one in values else plan.names(one) for one in formula.inputs]
            has_factor = not whole_density and prior.term.coefficient != 1
            factor = f"{self._formula(prior.term.coefficient)} * " if has_factor else ""
            lines.append(
                f"{total} = {total} + {factor}{self.rows_name(formula)}({', '.join(passed + self.context)}).sum()"
            )
        return [*lines, f"return _cast({total}, {like})"]

    def rows_name(self, formula: Formula) -> str:
        """The function that gives a formula for each row, or for each element that a prior covers."""
        return f"_each{self.term(formula).name}"

    def _covered(self, prior: Prior) -> str:
        plan = self.plan
        span = [plan.span(prior.variable)] if plan.several_unknowns else []
        positions = ", ".join([plan.unpenalized, f"len({plan.unknowns})", *span])
        return f"{self.our('covered')} = {plan.unknowns}[_penalized({positions})]"

    def _formula(self, expr: sp.Expr) -> str:
        """A factor that is a formula in the constants."""
        show = self.dialect(self.plan, self.our("total"))
        computed = self.plan.computed(expr)
        return f"({show(computed)})" if computed.is_Add or isinstance(computed, Group) else show(computed)


def _follows_shifts(summary: Map) -> bool:
    """Whether it grows by c when all the entries do, as one entry or a logarithm of summed exponentials does."""
    assert isinstance(summary, Summary)
    return summary.picked is not None or summary.term(ENTRY) == summary.link(ENTRY) == sp.exp(ENTRY)


def _last_like(line: str, lines: Sequence[str]) -> str | None:
    """The last of these statements that assigns the same name."""
    head = line.partition(" = ")[0]
    return next((other for other in reversed(lines) if other.partition(" = ")[0] == head), None)
