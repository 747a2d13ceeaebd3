"""The numpy statements of a module whose unknowns or responses are vectors, matrices or indexed by labels."""

import textwrap
from collections.abc import Iterable, Sequence
from functools import cached_property

import sympy as sp

from whyloss.codegen.kernels.ranges import ROW, bounds_on
from whyloss.codegen.kernels.row_terms import satisfied
from whyloss.codegen.targets.formulas import Formula
from whyloss.codegen.targets.graph import Graph, Program, aligned
from whyloss.codegen.targets.numpy_lines.arguments import Arguments
from whyloss.codegen.targets.plan import Operand, Plan
from whyloss.codegen.targets.printer import Printer, text
from whyloss.derive.maps.plates import CLASS_COUNT, OVER_ROWS, Plate, over_columns
from whyloss.derive.model.assumptions import Constant, Variable
from whyloss.derive.symbolic.domains import REAL, Requirement


def _tuple(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def _axes(plates: Iterable[Plate]) -> str:
    return _tuple([text(str(plate.size)) for plate in plates])


class Arrays:
    """The pieces that `templates/code/numpy_arrays.py.j2` lays out."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.graph, self._arguments = plan, Graph(plan), Arguments(plan)
        self.sizes, self.latent = plan.sizes_name, plan.layout.latent_class
        self._seen = [one for one in plan.observations if one != self.latent]
        self._formulas: dict[str, Formula] = {}

    # The mathematics

    def row_body(self, whole_density: bool, constants: Sequence[Constant]) -> list[str]:
        plan = self.plan
        moving = [operand.symbol for operand in plan.operands]
        inputs = [*moving, *(one.symbol for one in (*plan.observations, *constants))]
        values = Arguments(plan, spell=lambda one: f"_value({plan.names(one)})" if one in moving else plan.names(one))
        bounds = bounds_on(plan.ranges, ROW, inputs)
        guards = values.required(plan.checks.in_range([one for one in bounds if not one.for_curvature], ()))
        if narrower := values.required(plan.checks.in_range([one for one in bounds if one.for_curvature], ())):
            guards += [f"if _order({', '.join(plan.spelled(moving))}) == 2:", *(f"    {line}" for line in narrower)]
        program = self.graph.row_program(whole_density, share_apart=True)
        result = f"{program.share}, {program.result}" if self.latent else program.result
        return [*guards, *self._statements(program), f"return {result}"]

    def prior_body(self, whole_density: bool) -> list[str]:
        """From the flat array to the priors' total."""
        plan, lines, totals = self.plan, [self.split], []
        for prior in plan.priors:
            program, name = self.graph.prior_program(prior, whole_density), plan.names(prior.variable)
            losses, total = plan.names.ours("losses"), plan.names.ours(f"prior{prior.number}")
            factor = "" if whole_density else f"{plan.plain(prior.term.coefficient, as_factor=True)} * "
            lines += [*self._statements(program), f"{losses} = {program.result}"]
            lines.append(f"{total} = {factor}_prior_total({text(name)}, {losses}, {plan.covered(prior.variable)})")
            totals.append(total)
        return [*lines, f"return {' + '.join(totals)}"]

    def _statements(self, program: Program) -> list[str]:
        self._formulas |= {formula.name: formula for formula in program.formulas}
        return program.lines + self._arguments.required(program.checks)

    @property
    def formulas(self) -> list[tuple[Formula, tuple[int, ...]]]:
        """The kernels that the statements so far call, each with its orders of derivative."""
        return [
            (formula, (0, 1, 2) if (formula.factor.slots if formula.variables is None else formula.variables) else (0,))
            for formula in self._formulas.values()
        ]

    # The flat array

    @cached_property
    def unknowns(self) -> list[str]:
        return self.plan.spelled(self.plan.assumptions.unknowns)

    @property
    def split(self) -> str:
        head = ", ".join(self.unknowns) if len(self.unknowns) > 1 else _tuple(self.unknowns)
        return f"{head} = _split({self.plan.unknowns}, {self.sizes})"

    @property
    def flat_shapes(self) -> str:
        shapes = []
        for unknown in self.plan.assumptions.unknowns:
            sizes = [self.plan.size(plate) for plate in unknown.plates]
            if unknown.covariance:
                sizes[-2:] = [f"{sizes[-1]} * ({sizes[-1]} + 1) // 2"]
            shapes.append(_tuple(sizes))
        return f"[{', '.join(shapes)}]"

    @property
    def split_body(self) -> list[str]:
        plan, names = self.plan, self.unknowns
        head = ", ".join(names) if len(names) > 1 else _tuple(names)
        lines = [f"{head} = _pieces({plan.unknowns}, _shapes({self.sizes}))"]
        for unknown, name in zip(plan.assumptions.unknowns, names, strict=True):
            if unknown.covariance:
                lines.append(f"{name} = _as_root({text(name)}, {name}, {plan.size(unknown.plates[-1])})")
            elif unknown.simplex or unknown.increasing:
                lines.append(f"{name} = _as_{'simplex' if unknown.simplex else 'increasing'}({text(name)}, {name})")
            elif self.latent and unknown.domain != REAL:  # or the other classes would hide it
                holds = Printer(lambda _, name=name: f"_value({name})")  # type: ignore[misc]
                test = holds(satisfied([Requirement(unknown.symbol, unknown.domain, "")]))
                lines.append(f"_keep_within({test}, {text(name)}, {text(unknown.domain.phrase)})")
        return [*lines, f"return [{', '.join(names)}]"]

    @property
    def measured_unknowns(self) -> list[str]:
        """Convert the unknowns, each in its own shape, and note their sizes."""
        lines = [f"{self.sizes}: dict[str, int] = {{}}"]
        lines += [self._along(self.plan.names(one.symbol), one.plates) for one in self.plan.assumptions.unknowns]
        return lines + self._class_count(one.plates for one in self.plan.assumptions.unknowns)

    @property
    def pack_body(self) -> list[str]:
        lines, parts = self.measured_unknowns, []
        for unknown, name in zip(self.plan.assumptions.unknowns, self.unknowns, strict=True):
            lines += [f"_require_shares({text(name)}, {name})"] if unknown.simplex else []
            parts.append(f"_triangle_of({text(name)}, {name}).ravel()" if unknown.covariance else f"{name}.ravel()")
        return [*lines, f"return np.concatenate([{', '.join(parts)}])"]

    @property
    def by_name(self) -> str:
        """The unknowns, after `split`, as a dict."""
        values = (
            f"{text(unknown.symbol.name)}: {f'{name} @ {name}.swapaxes(-1, -2)' if unknown.covariance else name}"
            for unknown, name in zip(self.plan.assumptions.unknowns, self.unknowns, strict=True)
        )
        return "{" + ", ".join(values) + "}"

    # From the unknowns to the operands

    def operand_values(self, constants: Sequence[Constant]) -> list[str]:
        """The arguments of a row's function, after `split`."""
        plan = self.plan
        operands = [operand.map.array_code((), plan.spell) for operand in plan.operands]
        numbers = plan.spelled(constant for constant in constants if not constant.levels)
        return [*plan.spelled(plan.observations), *operands, *numbers, self.sizes]

    def index_lines(self, constants: Sequence[Constant]) -> list[str]:
        used = {label for operand in self.plan.operands for label in operand.map.labels}
        names = self.plan.spelled(one for one in (*self.plan.observations, *constants) if one.symbol in used)
        return [f"{name} = np.asarray({name}, dtype=np.intp)" for name in names]

    def call_on_rows(self, function: str, constants: Sequence[Constant], complete: bool = False) -> dict[str, str]:
        """The arguments of `_summed` and `_for_each_row`: the function, the data of each row, and how to group them."""
        plan = self.plan
        observed = plan.spelled(plan.observations if complete else self._seen)
        per_row = [*plan.designs, *observed, *plan.spelled(one for one in constants if one.per_row)]
        shared = [*plan.spelled(one for one in constants if not one.per_row), self.sizes]
        labels = plan.spelled(label for one in plan.operands if one.covariance for label in one.map.labels)
        by = next((label for label in labels if label in per_row), None)
        return {
            "losses": f"partial({function}, {', '.join(f'{name}={name}' for name in shared)})",
            "rows": "{" + ", ".join(f"{text(name)}: {name}" for name in per_row) + "}",
            "by": f", by={text(by)}" if by else "",
        }

    @property
    def class_parts(self) -> list[str]:
        """Each operand's value in the class that the latent variable names."""
        assert self.latent is not None
        parts = []
        for operand in self.plan.operands:
            index = ["...", self.plan.names(self.latent.symbol), *(":" for _ in operand.axes[1:])]
            parts.append(f"{operand.name}[{', '.join(index)}]" if operand.classes else operand.name)
        return parts

    @property
    def row_shapes(self) -> str:
        plan = self.plan
        shapes = {plan.names(one.symbol): one.plates[1:] for one in self._seen}
        shapes |= {operand.name: operand.axes for operand in plan.operands}
        listed = (f"{name}: {_tuple(['n', *(str(plate.size) for plate in axes)])}" for name, axes in shapes.items())
        return textwrap.fill(f"The shapes are {', '.join(listed)}. What all rows share may leave out n.", 110)

    @property
    def prior_symbols(self) -> set[sp.Symbol]:
        return {symbol for prior in self.plan.priors for symbol in prior.term.factor.law.free_symbols}

    @property
    def refusal(self) -> str:
        return f"_split({self.plan.unknowns}, {self.sizes})  # which refuses unknowns outside their domains"

    # Arguments

    def _along(self, name: str, plates: Sequence[Plate], least: int | None = None) -> str:
        optional = "" if least is None or least == len(plates) else f", least={least}"
        return f"{name} = _along({self.sizes}, {text(name)}, {name}, {_axes(plates)}{optional})"

    def _class_count(self, shapes: Iterable[Sequence[Plate]]) -> list[str]:
        """A plate such as the cutpoints, whose size is K - 1, gives K."""
        offsets = {plate.size for shape in shapes for plate in shape if not plate.size.is_Symbol}
        return [f'{self.sizes}["{CLASS_COUNT}"] = {self.sizes}["{size}"] + {CLASS_COUNT - size}' for size in offsets]

    def _constant(self, constant: Constant) -> list[str]:
        """A number may stand for a vector, or for every row."""
        name, plates = self.plan.names(constant.symbol), constant.plates
        if constant.levels:
            return [self._along(name, plates)]
        return [self._along(name, plates, len(plates) if len(plates) > 1 and not constant.per_row else 0)]

    def _domain_lines(self, variables: Iterable[Variable | Operand]) -> list[str]:
        lines = []
        for variable in variables:
            name, domain = self.plan.names(variable.symbol), variable.domain
            if domain != REAL and not isinstance(variable, Operand):
                lines += self._arguments.required([self.plan.checks.of(Requirement(variable.symbol, domain, ""))])
            if variable.simplex:
                lines.append(f"_require_shares({text(name)}, {name})")
            if variable.covariance and not isinstance(variable, Operand):
                lines.append(f"_root({text(name)}, {name})  # which refuses what is no covariance")
        return lines

    def _joint_lines(self, variables: Sequence[Variable]) -> list[str]:
        """What ties the observed variables and the constants together."""
        plan, plates, lines = self.plan, {one.symbol: one.plates for one in variables}, []
        for need in dict.fromkeys(need for factor in plan.assumptions.factors for need in factor.data_checks):
            if need.free_symbols <= plates.keys():
                every = list(
                    dict.fromkeys(plate for one in sorted(need.free_symbols, key=str) for plate in plates[one])
                )

                def spell(symbol: sp.Symbol, every: list[Plate] = every) -> str:
                    return aligned(plan.names(symbol), plates[symbol], every)

                lines += Arguments(plan, spell=spell).required([plan.checks.of(need)])
        return lines

    def _label_axes(self, variables: Iterable[Variable]) -> dict[str, str]:
        """The name of each label, and of the size that bounds it. Cutpoints bound the class that they order."""
        picked = {
            symbol
            for factor in self.plan.assumptions.observed
            for slot in factor.slots
            if slot.map.entrywise
            for symbol in slot.map.form.free_symbols
        }
        labels = (one for one in variables if one.levels or (one.symbol in picked and one in self._seen))
        return {self.plan.names(one.symbol): str(one.levels.size if one.levels else CLASS_COUNT) for one in labels}

    def _label_lines(self, variables: Iterable[Variable]) -> list[str]:
        axes = self._label_axes(one for one in variables if one.domain.integer)
        return [f"{name} = _labels({self.sizes}, {text(name)}, {name}, {text(axis)})" for name, axis in axes.items()]

    @property
    def _class_limit(self) -> list[str]:
        """A latent class whose law has a fixed number of outcomes has that many."""
        latent = self.latent
        if not (latent and latent.levels and latent.domain.upper.is_finite):
            return []
        size, count = self.plan.size(latent.levels), int(latent.domain.upper) + 1
        return [f'_require({size} == {count}, "The number of classes", {size}, "{count}")']

    @property
    def size_meanings(self) -> str:
        """What `sizes` may name: an axis, a label, or an unknown, for the axis that data are least able to give."""
        plan, meanings = self.plan, {}
        for variable in (*plan.assumptions.observations, *plan.assumptions.named):
            plates = [variable.levels] if variable.levels else [one for one in variable.plates if one != OVER_ROWS]
            hidden = [plate for plate in plates if plate.noun == "factor"] or plates
            if hidden and hidden[0].size.is_Symbol:
                meanings[variable.symbol.name] = hidden[0].size.name
        meanings |= {one.name: one.name for plate in plan.plates for one in plate.size.free_symbols}
        return "{" + ", ".join(f"{text(name)}: {text(axis)}" for name, axis in meanings.items()) + "}"

    def _data_shapes(self, observations: Sequence[Variable], constants: Sequence[Constant]) -> list[str]:
        plan, lines = self.plan, []
        for row, design in plan.layout.designs.items():
            lines += [self._along(design, [OVER_ROWS, over_columns(row)])] if design in plan.designs else []
        lines += [self._along(plan.names(one.symbol), one.plates or [OVER_ROWS]) for one in observations]
        return lines + [line for constant in constants for line in self._constant(constant)]

    def _settled(self, variables: Sequence[Variable], params: str) -> str:
        axes = self._label_axes(one for one in variables if one.domain.integer)
        labels = ", ".join(f"({text(axis)}, {name})" for name, axis in axes.items())
        return f"_settle_sizes({self.sizes}, [{labels}], _shapes, {params})"

    def whole_data(
        self,
        constants: Sequence[Constant],
        params: bool = True,
        complete: bool = False,
        weighted: bool = True,
    ) -> list[str]:
        """Convert and check the arguments of a function of the whole data, and find every size."""
        plan, arguments = self.plan, self._arguments
        variables = [*(plan.observations if complete else self._seen), *constants]
        lines = [f"{self.sizes} = _given_sizes({self.sizes}, _SIZE_NAMES)"]
        lines += self._data_shapes(variables[: len(variables) - len(constants)], constants)
        lines += self._domain_lines(variables) + self._joint_lines(variables)
        lines += [f'{plan.unknowns} = _array("{plan.unknowns}", {plan.unknowns}, (None,))'] if params else []
        lines += [self._settled(variables, plan.unknowns if params else "None"), *self._label_lines(variables)]
        lines += self._class_limit
        if not weighted:
            return lines
        weights = f'_shaped({text(plan.weights)}, {plan.weights}, ({self.sizes}["n"],))'
        return [*lines, f"{plan.weights} = None if {plan.weights} is None else {weights}", *arguments.weights_check]

    @property
    def size_sources(self) -> list[str]:
        """The arguments that show some size, which `unpack` may be given."""
        plan = self.plan
        variables = [*self._seen, *(one for one in plan.assumptions.constants if one.levels)]
        shown = self._label_axes(one for one in variables if one.domain.integer)
        names = plan.spelled(one for one in variables if len(one.plates) > 1 or plan.names(one.symbol) in shown)
        return [*plan.designs, *names]

    @property
    def unpack_body(self) -> list[str]:
        plan = self.plan
        variables = [*self._seen, *(one for one in plan.assumptions.constants if one.levels)]
        shapes = {design: [OVER_ROWS, over_columns(row)] for row, design in plan.layout.designs.items()}
        shapes |= {plan.names(one.symbol): list(one.plates) for one in variables}
        lines = [f"{self.sizes} = _given_sizes({self.sizes}, _SIZE_NAMES)"]
        for name in self.size_sources:
            lines += [f"if {name} is not None:", f"    {self._along(name, shapes[name] or [OVER_ROWS])}"]
        lines.append(f'{plan.unknowns} = _array("{plan.unknowns}", {plan.unknowns}, (None,))')
        return [*lines, self._settled(variables, plan.unknowns), self.split, f"return {self.by_name}"]

    def row_data(self, operands: bool = True) -> list[str]:
        """Convert and check the arguments of a per-row function. Any of them may leave out the axis of rows."""
        plan, lines = self.plan, [f"{self.sizes}: dict[str, int] = {{}}"]
        variables = [*self._seen, *plan.row_constants]
        for one in self._seen:
            plates = one.plates or [OVER_ROWS]
            lines.append(self._along(plan.names(one.symbol), plates, len(plates) - 1))
        for operand in plan.operands if operands else ():
            lines.append(self._along(operand.name, [OVER_ROWS, *operand.axes], len(operand.axes)))
        lines += [line for constant in plan.row_constants for line in self._constant(constant)]
        lines += self._domain_lines([*variables, *(plan.operands if operands else ())]) + self._joint_lines(variables)
        if operands:
            lines += self._class_count(operand.axes for operand in plan.operands)
            on_operands = {str(plate.size) for operand in plan.operands for plate in operand.axes}
            lines += self._class_limit + self._label_lines(
                one for one in variables if not one.levels or str(one.levels.size) in on_operands
            )
        return lines

    @property
    def entering_operands(self) -> list[str]:
        """A covariance enters as its root, and cutpoints out of order leave no class any room."""
        plan, lines = self.plan, []
        for operand in plan.operands:
            if operand.covariance:
                lines.append(f"{operand.name} = _root({text(operand.name)}, {operand.name})")
            elif operand.increasing:
                in_order = f"(np.diff(_value({operand.name})) > 0.0).all(-1, keepdims=True)"
                lines.append(f"{operand.name} = {operand.name} + np.where({in_order}, 0.0, np.nan)")
        return lines

    @property
    def mixture_feasibility(self) -> str | None:
        """Whether every class has its operands in their domains. One that has not must not simply drop out."""
        tests = []
        for operand in self.plan.operands:
            if operand.classes and operand.domain != REAL:
                holds = Printer(lambda _, name=operand.name: f"_value({name})")  # type: ignore[misc]
                test = holds(satisfied([Requirement(operand.symbol, operand.domain, "")]))
                tests.append(f"({test})" + "".join(".all(-1)" for _ in operand.axes))
        return " & ".join(tests) or None
