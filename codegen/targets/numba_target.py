"""The numba module: the numpy module, with its work on the rows done by compiled loops."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import sympy as sp

from whyloss.codegen.kernels.kernel import Branch, Kernel
from whyloss.codegen.kernels.ranges import LOSS, bounds_on
from whyloss.codegen.kernels.row_validity import valid_row
from whyloss.codegen.targets.dialects import Dialect, primitives
from whyloss.codegen.targets.input_checks import call_lines
from whyloss.codegen.targets.library import RUNTIME, Library, Routine, names_used
from whyloss.codegen.targets.numpy_target import NumpyModule
from whyloss.codegen.targets.printer import LINE_LENGTH, wrapped
from whyloss.derive.maps.slots import Slot
from whyloss.derive.model.assumptions import Constant

_COMPILED_KERNELS = ("row_loss", "_nll", "_nll_derivatives")
_ARITHMETIC_WORK, _FUNCTION_WORK, _QUADRATURE_WORK = 1, 2, 700
_OWN = {
    **{f"np.{name}": f"_{name}_scalar" for name in ("exp", "expm1", "log", "log1p", "logaddexp", "tanh")},
    **{f"special.{name}": f"_{name}_scalar" for name in ("erf", "erfc", "gammaln", "digamma", "ive")},
}


class _Scalars(Dialect):
    """One row at a time."""

    suffix = "_scalar"
    spellings = _OWN | {"np.where": "_where"}

    def branch(self, condition: str, if_true: str, if_false: str, arguments: Sequence[str]) -> str:
        listed = ", ".join(arguments)
        return f"{if_true}({listed}) if {condition} else {if_false}({listed})"


class _Nodes(_Scalars):
    """One row, on all the nodes of a quadrature rule at once."""

    spellings = {"np.where": "_where", "_across": "np.float64", "_over_nodes": "np.sum"}


def _work(source: str, routines: Mapping[str, str]) -> int:
    """Roughly what the calls in some compiled code cost. It only decides from how many rows threads pay."""
    calls = re.findall(r"(?<!def )\b(\w+_scalar|np\.exp|np\.expm1|np\.log1p)\(", source)
    return sum(
        _work(routines[name], routines) if name in routines else _QUADRATURE_WORK if "." in name else _FUNCTION_WORK
        for name in calls
    )


def _nested(head: str, arguments: Sequence[str], depth: int) -> list[str]:
    """`head(arguments)`, that many levels inside a function's body."""
    indent, joined = "    " * depth, ", ".join(arguments)
    if len(line := f"{indent}{head}({joined})") <= LINE_LENGTH:
        return [line]
    pieces = textwrap.wrap(joined, LINE_LENGTH - len(indent) - 4, break_long_words=False)
    return [f"{indent}{head}(", *(f"{indent}    {piece}" for piece in pieces), f"{indent})"]


class NumbaModule(NumpyModule):
    """The pieces that `templates/code/numba.py.j2` lays out."""

    template = "code/numba.py.j2"
    pools = False  # its logarithms are vectorised

    def library(self) -> Library:
        shared, own = super().library(), Library.of(RUNTIME / name for name in ("numba_scalars.py", "numba_loops.py"))
        compiled = [self._compiled(routine) for routine in primitives().routines if routine.is_function]
        work = _ARITHMETIC_WORK + _work(self._row_loss_source, {one.name: one.source for one in compiled})
        loops = [
            replace(one, source=re.sub(r"\d+", str(work), one.source)) if one.name == "_ROW_WORK" else one
            for one in own.routines
        ]
        return Library((*shared.routines, *loops, *compiled), shared.imports | own.imports)

    @cached_property
    def _scalars(self) -> _Scalars:
        return _Scalars(self.names, self.assumptions.per_row)

    def _compiled(self, routine: Routine) -> Routine:
        on_nodes = "_across" in names_used(routine.source) or routine.name.startswith("_node_")
        routine = (_Nodes(self.names) if on_nodes else self._scalars).translated(routine)
        return replace(routine, source=f"@{'_called' if on_nodes else '_inlined'}\n{routine.source}")

    def kernel_source(
        self,
        name: str,
        kernel: Branch | Kernel,
        parameters: Sequence[sp.Symbol],
        doc: str,
        staged: bool,
        guard: Sequence[str] = (),
    ) -> list[str]:
        shared = (
            [] if name in _COMPILED_KERNELS else super().kernel_source(name, kernel, parameters, doc, staged, guard)
        )
        if shared and not (name.startswith("prior_loss") and self.compiled_priors):
            return shared
        about = {
            "row_loss": "One row's term of J, and its derivatives. The compiler drops what a loop does not store.",
            "_nll": "-log of one row's density.",
        }.get(name, doc)
        functions = self._scalars.functions(f"_{name.lstrip('_')}_scalar", kernel, parameters, about)
        if name == "row_loss":
            self._row_loss_source = "\n".join(functions)
        return shared + [f"@_inlined\n{function}" for function in functions]

    @property
    def pair_lines(self) -> list[str]:
        """On a few rows, converting the arguments would cost more than the loss: skip it where nothing needs it."""
        if not self.fuses:
            return super().pair_lines
        arguments = [self.y, *self.predictors, *self.spelled(self.likelihood_constants)]
        converted = [f"    {line}" for line in super().pair_lines]
        return [*call_lines("rows = _plain_rows", arguments), "if not rows:", *converted]

    def validity_lines(self, constants: Sequence[Constant]) -> list[str]:
        inputs = [self.layout.response, *(constant.symbol for constant in constants), *self.slots]
        valid = valid_row(self.assumptions, self.assumptions.likelihood, inputs, bounds_on(self.ranges, LOSS, inputs))
        return wrapped(f"return {self._scalars(valid)}", "")

    def row_guard(self, constants: Sequence[Constant]) -> list[str]:
        inputs = [self.layout.response, *(constant.symbol for constant in constants), *self.slots]
        return self.guard(LOSS, self.assumptions.likelihood, inputs)

    @property
    def fuses(self) -> bool:
        """Whether one loop can take the rows from the unknowns to the gradient."""
        return self.kinds <= {"linear", "scalar"}

    @cached_property
    def compiled_priors(self) -> list[tuple[str, str, list[str]]]:
        """(number, factor, constants) of each prior, if J is the data term plus terms in one weight at a time.

        On small data, numpy would spend longer on such a prior than the fused loop spends on the rows.
        """
        kinds = [[slot.kind for slot in term.factor.slots] for term in self.derivation.penalties]
        if not self.fuses or self.several or self.scale or self.ranges or any(kind != ["element"] for kind in kinds):
            return []
        return [
            (number, self.plain(term.coefficient), self.spelled(self.layout.prior_arguments(term, term.body)[1:]))
            for number, term in self.layout.numbered_priors
        ]

    def _offset(self, unknown: sp.Symbol) -> str:
        return self.span(unknown) if self.several else "0"

    @property
    def offset_lines(self) -> list[str]:
        """Where each unknown starts in the flat array, which must end at `size`."""
        lines, end = [], ""
        for unknown in self.assumptions.unknowns:
            width = "1" if unknown.is_scalar else f"{self.layout.designs[unknown.row]}.shape[1]"
            lines += [f"{self.span(unknown.symbol)} = {end or 0}"] * self.several
            end = f"{self.span(unknown.symbol)} + {width}" if self.several else width
        return [*lines, f"size = {end}"]

    @staticmethod
    def row_input_lines(inputs: Sequence[str]) -> list[str]:
        return _nested("inputs = ", [f"_at({name}, row)" for name in inputs], 1)

    def _multiply(self, slot: Slot, vector: str, per_row: str, backward: bool) -> list[str]:
        design, at = self.layout.designs[slot.row], self._offset(slot.unknown)
        return _nested("_multiply", [design, "first", "count", vector, at, per_row, str(backward)], 1 + backward)

    @property
    def forward_lines(self) -> list[str]:
        """From the unknowns to the terms of a tile's rows."""
        lines, inputs = [], [f"{self.y}[rows]"]
        for slot in self.layout.slots:
            inputs.append(self.names(slot.symbol) if slot.row else f"{self.w}[{self._offset(slot.unknown)}]")
            lines += self._multiply(slot, self.w, inputs[-1], False) if slot.row else []
        inputs += [f"_at({name}, rows)" for name in self.spelled(self.layout.data_constants)]
        return lines + _nested("valid = _slope_loop", ["np.int64(0)", "count", "terms", *inputs], 1)

    @property
    def backward_lines(self) -> list[str]:
        """From their slopes to the gradient."""
        lines = []
        for position, slot in enumerate(self.layout.slots, 1):
            if slot.row:
                lines += self._multiply(slot, "totals", f"terms[{position}]", True)
            else:
                lines += _nested(f"totals[{self._offset(slot.unknown)}] += _sum", [f"terms[{position}]", "count"], 2)
        return lines
