"""The numpy module. Other targets may take from it the functions that run on the host."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import sympy as sp

from whyloss.codegen.stable.primitives import QuadratureJet
from whyloss.codegen.targets.closed_form_code import solve_lines
from whyloss.codegen.targets.formulas import Formula
from whyloss.codegen.targets.library import PRIMITIVE_FILES, RUNTIME, Library
from whyloss.codegen.targets.numpy_lines.arguments import Arguments
from whyloss.codegen.targets.numpy_lines.arrays import Arrays
from whyloss.codegen.targets.numpy_lines.chain import Chain
from whyloss.codegen.targets.plan import Plan
from whyloss.codegen.targets.printer import ORDER, Printer, signature, text
from whyloss.codegen.targets.rendering import render
from whyloss.codegen.targets.wrapping import LINE_LENGTH, indented
from whyloss.derive.maps.plates import ROW_COUNT
from whyloss.derive.symbolic.domains import POSITIVE

_FILES = ("chain_rule.py", "summaries.py", "blocks.py", "cells.py", "least_squares.py", "arrays.py", "library_tails.py")
_VECTOR_FILES = ("vectors/tracking.py", "vectors/maps.py", "vectors/shapes.py", "vectors/totals.py")
_VALUES = "Values = Array | float  # a value for each row, or one for them all"


def write(plan: Plan) -> str:
    code = render("code/numpy_brief.py.j2", **context(plan)) if _is_brief(plan) else definitions(plan)
    return plan.module(f'"""{plan.docstring}\n"""', code, runtime())


def _is_brief(plan: Plan) -> bool:
    """Whether one short function can do all that was asked for, with no layers beneath it."""
    is_simple = plan.layout.is_plain and Chain(plan).lone_design and not any(prior.summary for prior in plan.priors)
    return bool(is_simple) and not plan.ranges and plan.functions == ("value_and_gradient",)


@cache
def runtime() -> Library:
    others = Library.of(RUNTIME / name for name in (*_FILES, *_VECTOR_FILES, *PRIMITIVE_FILES))
    return Library.of([RUNTIME / "inputs.py"]) | Library.written(_VALUES) | others


def definitions(plan: Plan, renamed: Mapping[str, str] | None = None) -> Library:
    """The module's own functions. Those in `renamed` are defined, and called, under other names."""
    names = renamed or {}
    given = context(plan) | {"named": lambda name: names.get(name, name)}
    found = Library.written(render("code/numpy.py.j2", **given) if plan.layout.scalar_rows else "")
    if not plan.layout.is_plain:
        found |= Library.written(render("code/numpy_arrays.py.j2", **given, arrays=Arrays(plan)))
    return found | Library.written(render("code/divergence.py.j2", **given) if plan.divergence else "")


def numpy_library(plan: Plan, renamed: Mapping[str, str] | None = None) -> Library:
    return definitions(plan, renamed) | runtime()


def context(plan: Plan) -> dict[str, Any]:
    """What the templates of modules that take numpy arrays can use."""
    return {
        "plan": plan,
        "our": plan.names,
        "arguments": Arguments(plan),
        "chain": Chain(plan),
        "signature": signature,
        "text": text,
        "kernel": lambda *arguments, **options: kernel_code(plan, *arguments, **options),
        "solve_lines": lambda: solve_lines(plan),
        "total_weight_checks": plan.checks.in_domain(ROW_COUNT, POSITIVE),
    }


class _NumpyPrinter(Printer):
    cuts_results = True

    def call(self, function: str, *arguments: str) -> str:
        if any(function == jet.routine for jet in QuadratureJet.__subclasses__()):
            return super().call("_in_batches", function, *arguments)
        return super().call(function, *arguments)


def kernel_code(
    plan: Plan,
    formula: Formula,
    name: str,
    orders: Sequence[int],
    variables: Sequence[sp.Symbol] | None = None,
    staged: bool = False,
) -> str:
    """A function that returns these orders of a formula's derivatives, in one flat tuple, within its confirmed range.

    A staged one takes first the order at which to stop.
    """
    elements = {slot.symbol for slot in (*formula.factor.slots, *formula.factor.inner_slots) if slot.map.plates}
    printer = _NumpyPrinter(plan.names, plan.assumptions.per_row | elements)

    def tests(for_curvature: bool) -> list[str]:
        bounds = [bound for bound in formula.bounds if bound.for_curvature == for_curvature]
        return list(indented(Arguments(plan).required(plan.checks.in_range(bounds, formula.factor.constraints))))

    guard = [line.removeprefix("    ") for line in tests(for_curvature=False)]
    if 2 in orders and (narrower := tests(for_curvature=True)):
        guard += [f"if {plan.names(ORDER)} == 2:", *narrower] if staged else [line[4:] for line in narrower]
    doc = kernel_docstring(plan, formula, orders, variables, staged)
    *cases, whole = printer.functions(name, formula.kernel(orders, variables), formula.inputs, doc, staged, guard)
    return "\n\n\n".join([whole, *reversed(cases)])


def kernel_docstring(
    plan: Plan, formula: Formula, orders: Sequence[int], variables: Sequence[sp.Symbol] | None, staged: bool
) -> str:
    moving = ", ".join(plan.spelled(variables or formula.variables or [slot.symbol for slot in formula.factor.slots]))
    if 0 not in orders:
        return f"The first and second derivatives of `{formula.name}` in {moving}."
    ending = "."
    if max(orders):
        ending = f", then its derivatives in {moving}" + (" up to `order`. Unchecked." if staged else ".")
    with_formula = f"{formula.about}, {plan.about.formula(formula.expr)}{ending}"
    return with_formula if len(with_formula) <= LINE_LENGTH - 10 else formula.about + ending


def formula_module(
    plan: Plan, formula: Formula, orders: Sequence[int], variables: Sequence[sp.Symbol] | None = None
) -> str:
    """A module whose one function is `formula`. With second derivatives, that takes first the order to stop at."""
    code = kernel_code(plan, formula, "formula", orders, variables, staged=max(orders) == 2)
    return (Library.written(code) | runtime()).module('"""One formula of a model."""', ["formula"])
