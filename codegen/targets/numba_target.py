"""The numba module: compiled loops do the work on the rows, and numpy's functions do the rest."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import sympy as sp

from whyloss.codegen.kernels.totals import totals_in
from whyloss.codegen.targets import numpy_target
from whyloss.codegen.targets.formulas import Formula, Prior
from whyloss.codegen.targets.library import PRIMITIVE_FILES, RUNTIME, Library, Routine, names_used
from whyloss.codegen.targets.numpy_lines.arguments import Arguments
from whyloss.codegen.targets.numpy_target import context, definitions, runtime
from whyloss.codegen.targets.plan import Plan
from whyloss.codegen.targets.printer import Printer
from whyloss.codegen.targets.rendering import render
from whyloss.codegen.targets.respelling import renamed, respelled
from whyloss.derive.maps.slots import Slot

_ARITHMETIC_WORK, _FUNCTION_WORK, _QUADRATURE_WORK = 1, 2, 700
_OWN = {
    **{f"np.{name}": f"_{name}_scalar" for name in ("exp", "expm1", "log", "log1p", "logaddexp", "tanh")},
    **{f"special.{name}": f"_{name}_scalar" for name in ("erf", "erfc", "gammaln", "digamma", "ive")},
}
_UNCOMPILED = "A row here holds vectors, so this is the numpy module: numba has no loop of single numbers to compile."
_NOTE = "numba compiles each loop at its first call, and keeps it on disk if this module was imported from a file."
_ON_NODES = {"np.where": "_where", "_across": "np.float64", "_over_nodes": "np.sum"}


@cache
def _primitives() -> list[Routine]:
    return [one for one in Library.of(RUNTIME / name for name in PRIMITIVE_FILES).routines if one.is_function]


@cache
def _spellings(on_nodes: bool) -> dict[str, str]:
    """The compiled names. The primitives gain a suffix, since a module may use numpy's too."""
    suffixed = {routine.name: f"{routine.name}_scalar" for routine in _primitives()}
    return suffixed | (_ON_NODES if on_nodes else _OWN | {"np.where": "_where"})


def _choice(condition: str, if_true: str, if_false: str, arguments: Sequence[str]) -> str:
    listed = ", ".join(arguments)
    return f"{if_true}({listed}) if {condition} else {if_false}({listed})"


@cache
def _compiled_primitives() -> tuple[Routine, ...]:
    return tuple(map(_compiled, _primitives()))


def _compiled(routine: Routine) -> Routine:
    """A primitive for one row at a time: on a single number, or on all the nodes of a quadrature rule at once."""
    on_nodes = "_across" in names_used(routine.source) or routine.name.startswith("_node_")
    spellings = _spellings(on_nodes)

    def spelling(node: ast.expr, part: Callable[[ast.expr], str]) -> str | None:
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "_branch":
            condition, if_true, if_false, *arguments = map(part, node.args)
            return _choice(condition, if_true, if_false, arguments)
        return spellings.get(ast.unparse(node)) if isinstance(node, (ast.Name, ast.Attribute)) else None

    routine = renamed(respelled(routine, spelling), {routine.name: spellings[routine.name]})
    return replace(routine, source=f"@{'_called' if on_nodes else '_inlined'}\n{routine.source}")


class _Scalars(Printer):
    """Prints a kernel for one row at a time."""

    def call(self, function: str, *arguments: str) -> str:
        return super().call(_spellings(on_nodes=False).get(function, function), *arguments)

    def branch(self, condition: str, if_true: str, if_false: str, arguments: Sequence[str]) -> str:
        return _choice(condition, if_true, if_false, arguments)


def write(plan: Plan) -> str:
    if not plan.layout.scalar_rows:
        return plan.module(f'"""{plan.docstring}\n\n{_UNCOMPILED}\n"""', definitions(plan), runtime())
    # numba compiles no sum or integral that lacks a closed form, so numpy's functions serve wherever one occurs.
    if totals_in(plan.row_loss.kernel((0, 1, 2))):
        return numpy_target.write(plan)
    loops = _Loops(plan)
    quick = {"loops": loops, "arguments": Arguments(plan, "_quickly_shaped")}
    own = Library.written(render("code/numba.py.j2", **context(plan) | quick))
    if totals_in(plan.nll.kernel((0,))):
        own = replace(own, routines=tuple(routine for routine in own.routines if routine.name != "nll"))
    on_host = definitions(plan, {"data_term": "_unfused_term"} if loops.fuses else {})
    compiled = Library.of(RUNTIME / "compiled" / name for name in ("scalars.py", "loops.py", "threads.py"))
    library = runtime() | compiled | Library(_compiled_primitives(), {})
    # A decorator must be defined before the functions that it is applied to.
    decorators = Library(tuple(routine for routine in library.routines if routine.name == "_compiled"), {})
    return plan.module(f'"""{plan.docstring}\n\n{_NOTE}\n"""', decorators | own | on_host, library)


class _Loops:
    """The pieces that `templates/code/numba.py.j2` lays out."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self._ours = plan, plan.names.ours
        self._scalars = _Scalars(plan.names, plan.assumptions.per_row)

    def kernel(self, formula: Formula, name: str, orders: Sequence[int], doc: str) -> str:
        *cases, whole = self._scalars.functions(name, formula.kernel(orders), formula.inputs, doc)
        return "\n\n\n".join(f"@_inlined\n{function}" for function in [whole, *reversed(cases)])

    def work(self, kernel: str) -> int:
        """Roughly what a row costs. It only decides from how many rows threads pay."""
        return _ARITHMETIC_WORK + _work(kernel, {routine.name: routine.source for routine in _compiled_primitives()})

    def validity(self, formula: Formula) -> str:
        return self._scalars(formula.valid)

    @property
    def fuses(self) -> bool:
        """Whether one loop can take the rows from the unknowns to the gradient."""
        return self.plan.assumptions.specified and self.plan.layout.is_plain and not self.plan.summaries

    @property
    def compiled_priors(self) -> Sequence[Prior]:
        """The priors, if J is the data term plus terms in one weight at a time.

        On small data, numpy would spend longer on such a prior than the fused loop spends on the rows.
        """
        plan = self.plan
        elementwise = all(slot.is_element for prior in plan.priors for slot in prior.term.factor.slots)
        is_plain = self.fuses and not (plan.several_unknowns or plan.ranges) and plan.scale == 1
        return plan.priors if is_plain and elementwise else ()

    def _offset(self, unknown: sp.Symbol) -> str:
        return self.plan.span(unknown) if self.plan.several_unknowns else "0"

    @property
    def offset_lines(self) -> list[str]:
        """Where each unknown starts in the flat array, which must end at `size`."""
        plan, lines, end = self.plan, [], "0"
        if not plan.several_unknowns:
            return [f"{self._ours('size')} = {plan.sizes()[0]}"]
        for unknown, size in zip(plan.assumptions.unknowns, plan.sizes(), strict=True):
            lines.append(f"{plan.span(unknown.symbol)} = {end}")
            end = f"{plan.span(unknown.symbol)} + {size}"
        return [*lines, f"{self._ours('size')} = {end}"]

    def _multiply(self, slot: Slot, vector: str, per_row: str, backward: bool) -> str:
        tile = [self.plan.layout.designs[slot.row], self._ours("first"), self._ours("count")]
        return f"_multiply({', '.join([*tile, vector, self._offset(slot.unknown), per_row, str(backward)])})"

    @property
    def forward_lines(self) -> list[str]:
        """From the unknowns to the terms of a tile's rows."""
        plan, rows = self.plan, self._ours("rows")
        lines, inputs = [], [f"{plan.response}[{rows}]"]
        for slot in plan.layout.slots:
            if slot.is_predictor:
                inputs.append(plan.names(slot.symbol))
                lines.append(self._multiply(slot, plan.unknowns, inputs[-1], backward=False))
            else:
                inputs.append(f"{plan.unknowns}[{self._offset(slot.unknown)}]")
        inputs += [f"_at({name}, {rows})" for name in plan.spelled(plan.layout.data_constants)]
        passed = ["np.int64(0)", self._ours("count"), self._ours("terms"), *inputs]
        return [*lines, f"{self._ours('valid')} = _slope_loop({', '.join(passed)})"]

    @property
    def backward_lines(self) -> list[str]:
        """From their slopes to the gradient."""
        totals, lines = self._ours("totals"), []
        for position, slot in enumerate(self.plan.layout.slots, 1):
            slopes = f"{self._ours('terms')}[{position}]"
            if slot.is_predictor:
                lines.append(self._multiply(slot, totals, slopes, backward=True))
            else:
                lines.append(f"{totals}[{self._offset(slot.unknown)}] += _sum({slopes}, {self._ours('count')})")
        return lines


def _work(code: str, routines: Mapping[str, str]) -> int:
    """Roughly what the calls in some compiled code cost. numpy's own functions are called only on quadrature nodes."""
    work = 0
    for name in (ast.unparse(node.func) for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)):
        if name in routines:
            work += _work(routines[name], routines)
        elif name in ("np.exp", "np.expm1", "np.log1p"):
            work += _QUADRATURE_WORK
        elif name.endswith("_scalar"):
            work += _FUNCTION_WORK
    return work
