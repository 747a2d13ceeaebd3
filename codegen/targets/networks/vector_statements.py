"""The bodies of the per-row functions of a torch or JAX module whose rows hold vectors, or several variables."""

import ast
from collections.abc import Callable, Iterable
from functools import cached_property

import sympy as sp

from whyloss.codegen.kernels.ranges import ROW, bounds_on
from whyloss.codegen.kernels.row_terms import satisfied
from whyloss.codegen.stable import primitives as p
from whyloss.codegen.targets.graph import Graph, aligned
from whyloss.codegen.targets.library import Routine
from whyloss.codegen.targets.networks.dialects import Dialect
from whyloss.codegen.targets.networks.terms import Term
from whyloss.codegen.targets.plan import Operand, Plan
from whyloss.codegen.targets.printer import text
from whyloss.codegen.targets.respelling import respelled
from whyloss.derive.maps.plates import CLASS_COUNT, OVER_ROWS, Plate
from whyloss.derive.model.assumptions import Variable
from whyloss.derive.symbolic.calculus import symbols_of
from whyloss.derive.symbolic.domains import REAL, Requirement

_ROUTINES = {"_entry": "_gather", "_log_sum_exp_but": "_log_sum_exp"}  # the graph's names for this target's own


class VectorStatements:
    """The graph of maps runs under the library's autodiff, in its widest dtype. Each formula in it is a kernel."""

    template = "code/networks_vectors.py.j2"
    brief = False

    def __init__(self, plan: Plan, dialect: type[Dialect]) -> None:
        self.plan, self.dialect, self.our = plan, dialect, plan.names.ours
        self.like, self.sizes, self.latent = self.our("like"), plan.sizes_name, plan.layout.latent_class
        self.operands, self.row_constants = [one.name for one in plan.operands], plan.spelled(plan.row_constants)
        self._seen = [one for one in plan.observations if one != self.latent]
        self._program = Graph(plan).row_program()
        variables = (*self._seen, *plan.row_constants)
        self._axes = {one.symbol: tuple(plate for plate in one.plates if plate != OVER_ROWS) for one in variables}
        self._axes |= {one.symbol: one.axes for one in plan.operands}
        self._bounds = bounds_on(plan.ranges, ROW, self._axes)

    # The mathematics

    @cached_property
    def terms(self) -> list[Term]:
        formulas = {formula.name: formula for formula in self._program.formulas}
        return [Term(self.plan, one, self.dialect, False, f"{name}_kernel") for name, one in formulas.items()]

    @property
    def density(self) -> list[str]:
        """From the arguments, with each covariance as its root, to each row's -log density."""
        program, result = self._program, self._expression(self._program.result)
        lines = [
            f"{name} = {self._expression(value)}" for name, value in (one.split(" = ", 1) for one in program.lines)
        ]
        if program.checks:
            result = f"_where_valid({self._printer()(p.All(*(check.holds for check in program.checks)))}, {result})"
        return [*lines, f"return {result}"]

    def confirmed(self, term: Term) -> list[str]:
        """The body of the function that applies a term's kernels, within the range that was confirmed."""
        call = f"_on_entries({self.our('kernels')}, {', '.join(f'{name}={name}' for name in term.inputs)})"
        if term.formula.bounds:
            call = f"_where_valid({term.printer()(p.All(*(one.condition() for one in term.formula.bounds)))}, {call})"
        return [term.listing(term.name), f"return {call}"]

    def _expression(self, code: str) -> str:
        """One of the graph's, with this target's routines."""

        def spelling(node: ast.expr, part: Callable[[ast.expr], str]) -> str | None:
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "np":
                return self.dialect.name(ast.unparse(node))
            if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
                return None
            function, arguments = node.func.id, [part(argument) for argument in node.args]
            if function == "_value":
                return arguments[0]
            if function == "_apply":
                function, *arguments = arguments
            elif function == "_root":
                arguments = arguments[1:]
            elif function == "_positions":
                arguments.append(self.operands[0])
            return f"{_ROUTINES.get(function, function)}({', '.join(arguments)})"

        return respelled(Routine("", code), spelling).source

    # Arguments

    @property
    def converted(self) -> list[str]:
        """Convert the arguments, check their shapes, and find every size."""
        plan, like, sizes, rows = self.plan, self.like, self.sizes, {}
        lines = [f"{like} = _like({', '.join([*self.operands, *plan.spelled(self._seen)])})"]
        lines.append(f"{sizes}: dict[str, int] = {{}}")
        shared = [one for one in plan.row_constants if not one.per_row]
        for symbol, axes in self._axes.items():
            name = plan.names(symbol)
            if any(one.symbol == symbol for one in shared):
                continue
            if axes:
                listed = ", ".join(text(str(plate.size)) for plate in axes)
                lines.append(f"{name} = _with_axes({sizes}, {text(name)}, {name}, {like}, {listed})")
            rows[name] = f"{name}[..., {', '.join('0' for _ in axes)}]" if axes else f"_wide({name}, {like})"
        offsets = {plate.size for one in plan.operands for plate in one.axes if not plate.size.is_Symbol}
        lines += [f'{sizes}["{CLASS_COUNT}"] = {sizes}["{size}"] + {CLASS_COUNT - size}' for size in offsets]
        for constant in shared:
            name = plan.names(constant.symbol)
            lines.append(f"{name} = _shared({', '.join([text(name), name, like, *map(plan.size, constant.plates)])})")
        passed = ", ".join(f"{name}={code}" for name, code in rows.items())
        lines.append(f"{self.our('rows')} = _as_rows({like}, {passed}, {plan.weights}={plan.weights})")
        counts = {plan.names(symbol): len(axes) for symbol, axes in self._axes.items()}
        for place, name in enumerate(rows):
            own = f"{self.our('rows')}[{place}]"
            lines.append(f"{name} = _on_rows({name}, {own}, {counts[name]})" if counts[name] else f"{name} = {own}")
        return [*lines, f"{plan.weights} = {self.our('rows')}[-1]"]

    @property
    def checked(self) -> list[str]:
        """Find which rows are valid, and fill what is not with numbers that can be computed on."""
        plan, lines, flags = self.plan, [], []
        arguments: list[Variable | Operand] = [*self._seen, *plan.operands, *plan.row_constants]
        for variable in arguments:
            name, axes = plan.names(variable.symbol), self._axes[variable.symbol]
            flags.append(flag := self.our(f"is_valid_{name}"))
            filler = f"_identity({plan.size(axes[-1])}, {name})" if variable.covariance else "0.0"
            lines += [f"{flag} = {self._own_test(variable)}", f"{name} = _cleared({name}, {flag}, {filler})"]
        needs = dict.fromkeys(need for term in plan.layout.observed for need in term.factor.data_checks)
        conditions = [satisfied([need]) for need in needs if need.free_symbols <= self._axes.keys()]
        conditions += [bound.condition() for bound in self._bounds if not bound.for_curvature]
        lines.append(f"{self.our('valid')} = {' & '.join([*flags, *map(self._in_all_entries, conditions)])}")
        if narrower := [self._in_all_entries(bound.condition()) for bound in self._bounds if bound.for_curvature]:
            lines.append(f"{self.our('is_confirmed')} = {' & '.join(narrower)}")
        return lines

    def _own_test(self, variable: Variable | Operand) -> str:
        """That it is finite and in its domain."""
        plan, symbol, axes = self.plan, variable.symbol, self._axes[variable.symbol]
        name, tests = plan.names(symbol), [p.Less(sp.Abs(symbol, evaluate=False), sp.oo)]
        if variable.domain != REAL:
            tests += satisfied([Requirement(symbol, variable.domain, "")]).args
        if variable.covariance:
            return f"_is_covariance({name}, {self.like})" + _over(axes[:-2])
        parts = [self._in_all_entries(p.All(*tests))]
        if variable.simplex:
            parts.append(f"_sums_to_one({name}, {self.like})" + _over(axes[:-1]))
        if levels := self._levels(variable):
            parts.append(f"({name} < {levels})")
        return " & ".join(parts)

    def _levels(self, variable: Variable | Operand) -> str | None:
        """The code of the number of classes, if this is a label that picks from a vector among the arguments."""
        slots = (slot for term in self.plan.layout.observed for slot in term.factor.slots if slot.map.entrywise)
        is_label = variable in self._seen and any(variable.symbol in slot.map.form.free_symbols for slot in slots)
        levels = getattr(variable, "levels", None)
        return (self.plan.size(levels) if levels else f'{self.sizes}["{CLASS_COUNT}"]') if is_label else None

    def _in_all_entries(self, condition: sp.Expr) -> str:
        symbols = sorted(symbols_of(condition), key=str)
        every = list(dict.fromkeys(plate for symbol in symbols for plate in self._axes[symbol]))
        printer = self._printer()
        printer.spell = lambda symbol: aligned(self.plan.names(symbol), self._axes[symbol], every)
        code = printer(condition)
        is_one_call = isinstance(ast.parse(code, mode="eval").body, ast.Call)
        return f"{code if is_one_call else f'({code})'}{_over(every)}"

    def _printer(self) -> Dialect:
        return self.dialect(self.plan, self.operands[0])

    @property
    def losses(self) -> list[str]:
        """From the checked arguments to each row's loss."""
        plan, lines, valid = self.plan, [], self.our("valid")
        for operand in plan.operands:
            if operand.covariance:
                lines.append(f"{operand.name} = _root({operand.name})")
            elif operand.increasing:
                lines.append(f"{operand.name} = _in_order({operand.name})")
            if operand.classes:
                lines.append(f"{operand.name} = _class_first({operand.name}, {len(operand.axes)}, {valid}.ndim)")
        passed = [*plan.spelled(plan.observations), *self.operands, *self.row_constants, self.sizes]
        loss = f"_row_density({', '.join(passed)})"
        if self.latent and self.latent.levels:
            classes = f"_positions({plan.size(self.latent.levels)}, {self.operands[0]})"
            lines.append(f"{plan.names(self.latent.symbol)} = _class_first({classes}, 1, {valid}.ndim)")
            loss = f"_mixed({loss})"
        if any(bound.for_curvature for bound in self._bounds):
            loss = f"_with_curvature_where({self.our('is_confirmed')}, {loss})"
        return [*lines, f"{self.our('losses')} = _where_valid({valid}, {loss})"]

    @property
    def shapes(self) -> str:
        """In words."""
        constants = [one.symbol for one in self.plan.row_constants]
        shapes = {self.plan.names(symbol): axes for symbol, axes in self._axes.items() if symbol not in constants}
        listed = (f"{name} ({', '.join(['...', *(str(one.size) for one in axes)])})" for name, axes in shapes.items())
        return f"The shapes are {', '.join(listed)}, where the rows' axes broadcast."

    def operand_shapes(self) -> list[str]:
        return [
            f"({''.join(f'{self.plan.size(plate)}, ' for plate in one.axes).rstrip()})" for one in self.plan.operands
        ]


def _over(axes: Iterable[Plate]) -> str:
    """The code that asks a condition to hold all along these last axes."""
    return "".join(".all(-1)" for _ in axes)
