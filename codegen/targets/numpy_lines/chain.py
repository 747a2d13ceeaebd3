"""The numpy statements that lead from the unknowns through the maps to the slots, and by the chain rule back."""

from collections.abc import Sequence
from functools import cached_property

import sympy as sp

from whyloss.codegen.kernels.kernel import Local
from whyloss.codegen.targets.formulas import Prior
from whyloss.codegen.targets.plan import Operand, Plan
from whyloss.codegen.targets.printer import Printer, text
from whyloss.derive.maps.slots import Slot
from whyloss.derive.maps.summaries import ENTRY, SUMMARY, Summary

_POSITIONS, _ENTRIES = Local("positions", real=True), Local("entries", real=True)


class Chain:
    def __init__(self, plan: Plan) -> None:
        self.plan, self._ours = plan, plan.names.ours

    # Forward

    def spans(self, widths: Sequence[str] | None = None) -> list[str]:
        """Cut the flat array into the unknowns."""
        plan = self.plan
        if not plan.several_unknowns:
            return []
        head = ", ".join(plan.span(unknown.symbol) for unknown in plan.assumptions.unknowns)
        sizes = ", ".join(map(str, plan.sizes(widths)))
        return [f"{head} = _spans({text(plan.unknowns)}, len({plan.unknowns}), {sizes})"]

    def _value(self, operand: Operand) -> str:
        return self.plan.code(operand.map, self.plan.part(operand.map.unknown))

    @property
    def operand_lines(self) -> list[str]:
        plan, lines = self.plan, self.spans()
        for operand in plan.operands:
            unknown, design = operand.map.unknown, plan.layout.designs.get(operand.map.row)
            if operand.is_vector and design:
                name = text(plan.names(unknown))
                lines.append(f"_require_whole_rows({name}, {plan.part(unknown)}, {design}.shape[1])")
            if operand.name != plan.unknowns:
                lines.append(f"{operand.name} = {self._value(operand)}")
        return lines

    def passed(self, names: Sequence[str]) -> list[str]:
        """A lone unknown has the name of the flat array, so its value is written where it is passed."""
        values = {one.name: self._value(one) for one in self.plan.operands if one.name == self.plan.unknowns}
        return [values.get(name, name) for name in names]

    @cached_property
    def vectors(self) -> list[str]:
        return [operand.name for operand in self.plan.operands if operand.is_vector]

    @property
    def summary_call(self) -> list[str]:
        plan = self.plan
        if not plan.summaries:
            return []
        names = plan.spelled(slot.symbol for slot in plan.summaries)
        head = ", ".join(names) if len(names) > 1 else f"({names[0]},)"
        return [f"{head} = _summaries({', '.join([plan.response, *self.vectors])})"]

    @property
    def summary_lines(self) -> list[str]:
        """The body of `_summaries`."""
        plan, y, lines = self.plan, self.plan.response, []
        for operand in (operand for operand in plan.operands if operand.is_vector):
            extra = f" + {operand.extra_classes}" if operand.extra_classes else ""
            lines.append(f"_require_class({text(y)}, {y}, {operand.name}.shape[-1]{extra})")
            if operand.increasing:
                lines.append(f"{operand.name} = _in_order({operand.name})")
        values = [plan.code(slot.map, plan.operand_of(slot).name) for slot in plan.summaries]
        return [*lines, f"return {', '.join(values)}" if len(values) > 1 else f"return ({values[0]},)"]

    # Backward

    @property
    def jacobian_parameters(self) -> list[str]:
        plan = self.plan
        operands = [operand.name for operand in plan.operands]
        return [plan.response, *operands, *plan.spelled(slot.symbol for slot in plan.summaries)]

    @property
    def jacobian_lines(self) -> list[str]:
        """The body of `_jacobians`."""
        plan, lines, records, opened = self.plan, list[str](), [], None
        for slot in plan.layout.slots:
            operand = plan.operand_of(slot)
            number = plan.operands.index(operand)
            if not isinstance(slot.map, Summary):
                records.append(f"_Jacobian({number}, np.ones((1, 1)))")
                continue
            if operand is not opened:
                opened = operand
                lines.append(f"{plan.names(_POSITIONS)}, {plan.names(_ENTRIES)} = _entries({operand.name})")
            slope, record = self._jacobian(slot, slot.map, number)
            lines.append(slope)
            records.append(record)
        return [*lines, f"return [{', '.join(records)}]"]

    def _jacobian(self, slot: Slot, summary: Summary, operand: int) -> tuple[str, str]:
        """The statement that gives a summary's slope in its entries, and its whole record, from the map's formulas."""
        plan, jacobian, included = self.plan, summary.jacobian, summary.includes(_POSITIONS)
        slope = Local(f"slope_of_{slot.symbol.name}", real=True)

        def code(formula: sp.Expr) -> str:
            value = plan.plain(formula.xreplace({ENTRY: _ENTRIES, SUMMARY: slot.symbol}))
            if included is sp.true or formula.xreplace({slope: 0}) == 0:
                return value
            return f"np.where({plan.plain(included.lhs)} {included.rel_op} {plan.plain(included.rhs)}, {value}, 0.0)"

        fields = [str(operand), plan.names(slope)]
        for field, formula in (("own", jacobian.own), ("shared", jacobian.shared)):
            if formula != 0:
                fields.append(f"{field}={code(formula.xreplace({jacobian.slope: slope}))}")
        return f"{plan.names(slope)} = {code(jacobian.slope)}", f"_Jacobian({', '.join(fields)})"

    @property
    def through_summaries(self) -> str:
        """Carry `rows` from the slots to the operands."""
        rows = self._ours("rows")
        return f"{rows} = _through_summaries({rows}, _jacobians({', '.join(self.jacobian_parameters)}))"

    @property
    def row_derivative_lines(self) -> list[str]:
        """From `terms`, a kernel's first and second derivatives in the slots, to what `nll_derivatives` returns."""
        plan, terms, rows = self.plan, self._ours("terms"), self._ours("rows")
        if len(plan.slots) == 1 and not plan.summaries:
            return [f"return {terms}[0], {terms}[1]"]
        lines = [f"{rows} = _named([np.nan, *{terms}], {len(plan.slots)})  # with no value"]
        if plan.summaries:
            lines += ['with np.errstate(all="ignore"):', f"    {self.through_summaries}"]
        return [*lines, f"return _side_by_side({rows})"]

    @property
    def lone_design(self) -> str | None:
        """The design matrix, if the model's only slot is that matrix times the whole flat array."""
        plan = self.plan
        (slot, *others), several = plan.layout.slots, plan.several_unknowns
        return None if others or several or slot.is_summary else plan.layout.designs.get(slot.row)

    @property
    def backward_lines(self) -> list[str]:
        """From `rows`, the derivatives in the slots, to the totals."""
        plan, rows, links = self.plan, self._ours("rows"), self._ours("links")
        ones = f"np.ones((len({plan.response}), 1))"

        def link(slot: Slot) -> str:
            design = plan.layout.designs.get(slot.row, ones)
            if isinstance(slot.map, Summary) and not slot.map.operand.per_row:
                design = f"_picks({plan.plain(slot.map.picked)}, len({plan.operand_of(slot).name}))"
            return f"_Link({plan.span(slot.unknown)}, {design})"

        slots, lines, gram = list(plan.layout.slots), [], ""
        if any(operand.is_vector and operand.map.per_row for operand in plan.operands):
            slots = list({slot.map.operand: slot for slot in slots}.values())
            lines, gram = [self.through_summaries], ", _block_gram"
        lines.append(f"{links} = [{', '.join(map(link, slots))}]")
        return [*lines, f"return _chain_rule({rows}, {links}, len({plan.unknowns}){gram})"]

    # Priors

    def covered(self, prior: Prior) -> str:
        plan = self.plan
        span = f", {plan.span(prior.variable)}" if plan.several_unknowns else ""
        return f"{self._ours('covered')} = _penalized({plan.unpenalized}, len({plan.unknowns}){span})"

    def prior_lines(self, whole_density: bool) -> list[str]:
        """Add each prior to `totals`: its term of J, or all of its negative log-density."""
        plan, lines, variable = self.plan, list[str](), None
        if len({prior.variable for prior in plan.priors}) > 1:
            lines.append(f"{plan.unpenalized} = list({plan.unpenalized})")  # an iterator could be read only once
        for prior in plan.priors:
            if prior.variable != variable:
                variable = prior.variable
                lines.append(self.covered(prior))
            lines += self.array_constants(prior) + self._added(prior, whole_density)
        return lines

    def array_constants(self, prior: Prior) -> list[str]:
        plan, size = self.plan, f"len({self._ours('covered')})"
        arrays = {plan.names(symbol): axes for symbol, axes in prior.term.factor.law.array_constants.items()}
        return [f"{name} = _prior_array({text(name)}, {name}, {size}, {axes})" for name, axes in arrays.items()]

    def _added(self, prior: Prior, whole_density: bool) -> list[str]:
        plan, totals, covered = self.plan, self._ours("totals"), self._ours("covered")
        elements, slots = f"{plan.unknowns}[{covered}]", prior.term.factor.slots
        values = plan.prior_values(prior, elements)
        formula = prior.nll if whole_density else prior.loss
        arguments = [values.get(symbol) or plan.names(symbol) for symbol in formula.inputs]
        if whole_density:
            losses = f"_{formula.name}({', '.join(arguments)})[0]"
            total = losses if prior.summary else f"np.broadcast_to({losses}, {covered}.shape).sum()"
            return [f"{totals}[0] += {total}"]
        terms = f"{formula.name}({', '.join([self._ours('order'), *arguments])})"
        added = f"{totals}, {plan.plain(prior.term.coefficient)}, {terms}"
        if prior.summary:
            entries, transform = plan.names(_ENTRIES), self._ours("transform")
            slope, record = self._jacobian(slots[0], prior.summary, 0)
            return [
                f"{entries}, {transform} = {prior.summary.transform_code(elements, Printer(plan.names))}",
                slope,
                f"_add_summary_prior({added}, {covered}, {record}, {transform})",
            ]
        if len(slots) == 1:
            return [f"_add_prior({added}, {covered})"]
        places = [covered if slot.unknown == prior.variable else f"{plan.span(slot.unknown)}.start" for slot in slots]
        return [f"_add_joint_prior({added}, {', '.join(places)})"]

    @property
    def penalty_extras(self) -> dict[str, str]:
        """What `penalty_term` takes after the penalty weights, each with its value."""
        plan, extras = self.plan, {}
        if plan.layout.penalty_needs_total_weight:
            extras[plan.total_weight] = plan.total_weight
        if plan.layout.penalty_needs_columns:
            widths = [f"{design}.shape[1]" for design in plan.designs]
            extras[self._ours("columns")] = f"({', '.join(widths)})" if len(widths) > 1 else f"({widths[0]},)"
        return extras

    def objective_lines(self, penalty_term: str = "penalty_term") -> list[str]:
        """From `totals`, the data term, to the return of J and its derivatives."""
        plan, totals, total, lines = self.plan, self._ours("totals"), self._ours("total"), []
        if plan.is_mean:
            lines.append(f"{plan.total_weight} = _total_weight({plan.weights}, len({plan.response}))")
        if plan.scale != 1:
            lines.append(f"{totals} = [{plan.plain(plan.scale)} * {total} for {total} in {totals}]")
        if not plan.priors:
            return [*lines, f"return {totals}"]
        constants = plan.spelled([*plan.layout.penalty_constants, *plan.layout.lambdas])
        passed = [self._ours("order"), plan.unknowns, *constants, *self.penalty_extras.values(), plan.unpenalized]
        return [*lines, f"return list(map(np.add, {totals}, {penalty_term}({', '.join(passed)})))"]

    @property
    def penalty_spans(self) -> list[str]:
        return self.spans([f"{self._ours('columns')}[{position}]" for position in range(len(self.plan.designs))])
